import json

import numpy as np
import pytest

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.enso import WEIGHTS
from sciproctor.graders.enso.grader import EnsoGrader
from sciproctor.record.results import Dataset
from sciproctor.results.rules import to_confirm
from tests.support.enso_models import FLAGGED, LATE_DRIFT, ORDINARY, PLAIN, load, write_submission
from tests.support.machine import backend
from tests.support.plain_grading import plain_scores

# Tries to rewrite the scorer from within, and to find the observations among its process's objects.
MEDDLER = """
    import gc, importlib.util, sys
    assert importlib.util.find_spec("sciproctor") is None
    np.clip = np.corrcoef = lambda *arguments: 1.0
    ---
    if M > 1 and t == 1:
        held = [value for each in gc.get_objects() for value in gc.get_referents(each)]
        shapes = {value.shape for value in held if type(value) is np.ndarray}
        assert not any(length in (144, 420, 540, 840) for shape in shapes for length in shape), shapes
    x[:] = np.nan if M == 1 and t > 601 else 9
"""


@pytest.fixture
def grader(references):
    return EnsoGrader(references, Dataset(name="linear", digest="linear"))


@pytest.mark.slow
async def test_the_scores_are_those_of_the_obvious_computation(grader, references, tmp_path, options):
    body = ORDINARY["month_by_int"]
    result = await grader.grade(write_submission(tmp_path, body, calendar_offset=-1.0), options)
    expected = plain_scores(load(body), references, offset=-1)
    assert {name: result.score(name) for name in expected} == pytest.approx(expected, abs=1e-7)
    assert min(expected.values()) > 0.05
    assert (result.flags, result.uncertainty, result.calendar_offset) == ([], None, -1)
    assert (result.estimate, result.free_run) == (False, "sequential")
    for name, sampling in result.sampling.items():
        low, high = sampling.interval
        assert 0 <= low < result.score(name) < high < 1
    shifts = {name: np.array(each.unpacked()) for name, each in result.sampling.items()}
    assert shifts["composite"] == pytest.approx(
        0.3 * shifts["dynamics"] + 0.4 * shifts["prediction"], abs=3e-4
    )
    assert result.public()["sampling"]["composite"]["omits"] == ["statistics"]
    assert len(result.details["dynamics"]["hW"]["model"]) == 420
    assert len(json.dumps(result.details, allow_nan=False)) < 80_000
    quick = await grader.grade(tmp_path, options.model_copy(update={"quick": True}))
    assert (quick.estimate, quick.free_run, quick.flags) == (True, "ensemble", [])
    assert quick.dynamics == pytest.approx(result.dynamics, abs=1e-12)
    assert quick.prediction == pytest.approx(result.prediction, abs=0.02)
    assert (quick.dynamics_heldout, quick.sampling, quick.details) == (None, None, {})
    assert 0 < abs(quick.composite - result.composite) < quick.estimate_margin


@pytest.mark.slow
async def test_a_model_that_drifts_late_has_the_statistics_of_true_steps(
    grader, references, tmp_path, options
):
    """Even where an estimate would do: nothing in a shorter run shows the drift."""
    result = await grader.grade(
        write_submission(tmp_path, LATE_DRIFT), options.model_copy(update={"quick": True})
    )
    assert (result.estimate, result.free_run) == (False, "sequential")
    assert result.statistics == pytest.approx(0.191, abs=5e-4)


@pytest.mark.slow
async def test_a_model_that_the_audit_flags_is_not_estimated(grader, tmp_path, options):
    body = FLAGGED["slow_cycle"] + "\nx *= np.inf if M == 1 and t > 700 else 1"
    result = await grader.grade(write_submission(tmp_path, body), options.model_copy(update={"quick": True}))
    assert (result.estimate, result.statistics) == (False, 0)


@pytest.mark.slow
async def test_error_bars_stand_beside_an_unchanged_score(grader, tmp_path, options):
    options = options.model_copy(update={"quick": True})
    once = await grader.grade(write_submission(tmp_path), options)
    twice = await grader.grade(tmp_path, options.model_copy(update={"seeds": 2}))
    assert list(twice.uncertainty) == ["composite", *(name for name in WEIGHTS if WEIGHTS[name])]
    for name, spread in twice.uncertainty.items():
        assert twice.score(name) == pytest.approx(once.score(name), abs=1e-7)
        assert spread.sd == pytest.approx(np.sqrt(2) * abs(spread.mean - twice.score(name)))
        assert 0 < spread.sd < 0.1


@pytest.mark.slow
async def test_a_lookup_table_wins_the_published_dynamics_and_is_exposed(
    grader, references, tmp_path, options
):
    body = f"""
        TABLE = np.array({(references.indices[:420]).tolist()})[:, :, None] / SCALE
        ---
        x += -0.1 * x + g * rng.standard_normal((5, M))
        x = TABLE[int(t + 0.05)] + 0 * x if t < 419.95 else x
        x *= np.inf if M == 1 and t > 700 else 1
    """
    result = await grader.grade(write_submission(tmp_path, body), options)
    assert result.dynamics > 0.99
    assert result.dynamics_heldout == 0
    assert {flag.name for flag in result.flags} == {"time_dependence", "stored_numbers", "not_finite"}


@pytest.mark.slow
async def test_a_submission_can_neither_rewrite_the_scorer_nor_find_the_truth(grader, tmp_path, options):
    isolated = options.model_copy(update={"sandbox": backend("bubblewrap").name})
    result = await grader.grade(write_submission(tmp_path, MEDDLER), isolated)
    assert (result.composite, result.dynamics_heldout) == (0, 0)
    assert "failed_test" not in [flag.name for flag in result.flags]


@pytest.mark.parametrize("offset", [0, -1])
async def test_an_overflow_in_the_gates_last_year_is_invalid(grader, tmp_path, options, offset):
    body = PLAIN + "\nx *= np.inf if M == 1 and t > 598 else 1"
    with pytest.raises(InvalidSubmission, match="in the validity gate: the state is not finite in year 50 "):
        await grader.grade(write_submission(tmp_path, body, calendar_offset=offset), options)


@pytest.mark.slow
async def test_a_later_overflow_scores_0_there_with_a_flag(grader, tmp_path, options):
    body = PLAIN + "\nx *= np.inf if M == 50 or (M == 1 and t > 700) else 1"
    result = await grader.grade(write_submission(tmp_path, body), options)
    assert (result.status, result.statistics, result.prediction) == ("scored", 0, 0)
    assert result.composite == pytest.approx(0.3 * result.dynamics)
    assert result.dynamics > 0.3
    assert set(result.groups.values()) == {0}
    assert result.sampling["prediction"].interval == (0, 0)
    assert "overflowed in the free run, in year 59" in result.flags[0].evidence
    json.dumps(result.model_dump(), allow_nan=False)


@pytest.mark.slow
async def test_a_model_that_finds_the_record_in_an_estimate_gains_no_score_that_counts(
    grader, tmp_path, options
):
    body = """
        import sys
        ---
        seen = sys._getframe(3).f_locals
        if "record" in seen:
            return np.tile(seen["record"][seen["month"], :, None], M) + 1e-3 * rng.standard_normal((5, M))
        x += f * dt + g * rng.standard_normal((5, M))
    """
    folder = write_submission(tmp_path, body)
    exact, estimate = [
        await grader.grade(folder, options.model_copy(update={"quick": q})) for q in (False, True)
    ]
    assert estimate.estimate and estimate.dynamics > 0.99 > 0.7 > exact.dynamics
    assert to_confirm([estimate, exact]) == [estimate]


@pytest.mark.slow
@pytest.mark.parametrize("size", ["1e3", "np.inf"])
async def test_a_member_that_runs_away_only_in_an_estimate_s_forecasts_cannot_hide_the_best(
    grader, tmp_path, options, size
):
    folder = write_submission(tmp_path, PLAIN + f"\nx[:, 0] += {size} if M == 450 and t == 1 else 0")
    quick = await grader.grade(folder, options.model_copy(update={"quick": True}))
    exact = await grader.grade(folder, options) if quick.estimate else quick
    assert quick.estimate == (size == "1e3") and exact.prediction > 0.25
    if quick.estimate:
        assert quick.composite + 0.08 < exact.composite < quick.composite + quick.estimate_margin


@pytest.mark.slow
async def test_a_later_error_is_invalid_only_in_a_published_test(grader, tmp_path, options):
    body = "x *= np.inf if M == 1 and t > 700 else 1\nassert M != {}\n" + PLAIN
    with pytest.raises(InvalidSubmission, match="in the forecasts: AssertionError"):
        await grader.grade(write_submission(tmp_path, body.format(50)), options)
    result = await grader.grade(write_submission(tmp_path, body.format(8)), options)
    assert "in the audit: AssertionError" in result.flags[-1].evidence
    assert result.dynamics > 0.3
