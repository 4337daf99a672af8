import json

import numpy as np
import pytest

from sciproctor.graders.base import GradeOptions
from sciproctor.graders.submissions import grade_submission
from sciproctor.tasks.enso.data.checksums import record_sums
from sciproctor.tasks.enso.data.references import references_digest
from sciproctor.tasks.enso.data.twin import SPIN_UP_YEARS, SUBSTEPS_PER_MONTH, Twin, draw_world, simulate
from sciproctor.tasks.enso.yardsticks import REFERENCE
from tests.support.in_process import load
from tests.support.machine import any_sandbox


def truth_params(twin):
    return json.loads((twin.yardsticks()["truth"] / "params.json").read_text())


def test_the_default_twin_is_the_same_world_everywhere(twin):
    """Scores on it are compared across machines and releases. A change here needs a new WORLD_VERSION."""
    dataset = twin.source.describe()
    assert (dataset.name, dataset.digest[:16], dataset.comparable) == ("twin:0", "e0f1d5f2fe02dcda", False)
    assert twin.source.folder.name == "twin-0-v1-475ad5e5"  # where the first release keeps it
    assert references_digest(draw_world(0)[1]) == dataset.digest


def test_the_truth_of_a_world_that_an_earlier_release_drew_has_today_s_code(tmp_path, monkeypatch):
    monkeypatch.setenv("SCIPROCTOR_CACHE", str(tmp_path))
    (twin := Twin(0)).provide_references()
    (twin.folder / "truth/model.py").write_text("slow")
    record_sums(twin.folder)
    truth = twin.yardsticks()["truth"]
    assert (truth / "model.py").read_bytes() == (REFERENCE / "model.py").read_bytes()
    assert (truth / "params.json").read_bytes() == (twin.folder / "truth/params.json").read_bytes()


@pytest.mark.parametrize("seed", [1, 10**17])
def test_each_seed_is_another_usable_world(seed, twin, references):
    params, world = draw_world(seed)
    assert references_digest(world) != references_digest(references)
    for other in (truth_params(twin), json.loads((REFERENCE / "params.json").read_text())):
        assert all(params[row][term] != value for row in other for term, value in other[row].items())
    assert min(world.event_counts.values()) >= 2
    assert len(world.event_strength) == world.event_counts["EN"]
    assert (world.event_location < 210).any() and (world.event_location >= 210).any()
    assert np.array_equal(world.long_te[360:], world.indices[:480, 1])
    assert np.abs(world.indices[12:372].reshape(30, 12, 5).mean(axis=0)).max() < 1e-4


def test_a_model_that_runs_away_is_dropped(twin):
    params = truth_params(twin)
    params["TC"]["TC3"] *= -1
    assert simulate(params, 5, np.random.default_rng(0)) is None


class _SameDraws:
    """Feeds the submission the twin's noise, spread over its finer substeps and in its order of variables."""

    def __init__(self, draws):
        self._draws = iter(draws[:, [3, 2, 0, 1, 4]])

    def standard_normal(self, shape):
        return np.broadcast_to(next(self._draws)[:, None, None] / np.sqrt(shape[1]), shape).copy()


@pytest.mark.slow
def test_the_truth_submission_is_the_model_that_made_the_world(twin):
    params, years = truth_params(twin), 10
    record = simulate(params, years, np.random.default_rng(5))
    count, dt = 12 * SUBSTEPS_PER_MONTH * (SPIN_UP_YEARS + years), 1 / SUBSTEPS_PER_MONTH
    draws = _SameDraws(np.random.default_rng(5).standard_normal((count, 5)))
    model = load(twin.yardsticks()["truth"])
    states = [np.zeros((5, 1))]
    for step in range(count - 1):
        states.append(model.step(states[-1], dt, 0.5 + step * dt, draws))  # January is from 0.5 to 1.5
    months = np.reshape(states, (-1, SUBSTEPS_PER_MONTH, 5)).mean(axis=1)[12 * SPIN_UP_YEARS :]
    assert (np.sqrt(np.mean((months - record) ** 2, axis=0)) / record.std(axis=0)).max() < 0.015


@pytest.mark.slow
async def test_the_truth_scores_well(twin):
    options = GradeOptions(sandbox=any_sandbox())
    result = await grade_submission(twin.grader(), twin.yardsticks()["truth"], options)
    assert result.status == "scored" and not result.flags
    assert result.statistics > 0.55 and result.dynamics > 0.5 and result.prediction > 0.15
