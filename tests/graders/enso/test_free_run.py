import numpy as np
import pytest

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.enso.free_run import long_run, pass_gate
from sciproctor.graders.enso.statistics import score_statistics
from tests.support.enso_models import FLAGGED, HONEST_BUT_SEQUENTIAL, NUMBA, PLAIN, SIDE_BY_SIDE

UNEVEN, REMEMBERS, UNREPEATABLE = "random draws", "does not forget", "when they are repeated"
FALLING_BACK = {
    "counted_jumps": UNEVEN,
    "state_dependent_poisson": UNEVEN,
    "limit_cycle": REMEMBERS,
    "chaotic": REMEMBERS,
    "slow_cycle": "beyond the annual cycle",
    "hidden_state": UNREPEATABLE,
    "other_members": "beside others",
    "numba": "the model raised",
    "rare_rule_for_all": "beside others",
    "late_memory": "keeps count",
}
BODIES = {
    **HONEST_BUT_SEQUENTIAL,
    **FLAGGED,
    "numba": NUMBA,
    "late_memory": PLAIN + "\nself.n = getattr(self, 'n', 0) + 1\nx[1] += 0.001 * (self.n > 60_000)",
    "rare_rule_for_all": PLAIN + "\nx[0] *= 0.99 if x[4].max() > 1.6 else 1",
}


def worth_it(submission):
    """The same model, but slow in its first years, so that no load on the machine rules the shortcut out."""
    with (submission.folder / "model.py").open("a") as file:
        file.write(
            "\nquick = ENSOModel.step\n"
            "def slow(self, state, dt, t, rng):\n"
            "    sum(range(25_000 * (t < 47.95 and type(rng) is np.random.Generator and state.size == 5)))\n"
            "    return quick(self, state, dt, t, rng)\n"
            "ENSOModel.step = slow\n"
        )
    return submission


@pytest.mark.slow
@pytest.mark.parametrize("name", SIDE_BY_SIDE)
async def test_side_by_side_gives_the_plain_run_s_scores(submit, references, name):
    plain = await long_run(submit(SIDE_BY_SIDE[name], sequential=True), 0, references)
    fast = await long_run(worth_it(submit(SIDE_BY_SIDE[name])), 0, references)
    assert (plain.why_sequential, fast.why_sequential) == ("that was asked for", "")
    assert np.abs(fast.months - plain.months)[:, :2].max() <= fast.error_c < 1e-6
    expected, found = (score_statistics(run.te, run.tc, 0, references).groups for run in (plain, fast))
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", FALLING_BACK)
async def test_other_models_fall_back_undisturbed_by_the_attempt(submit, references, name):
    async def first_years(worker):
        await worker.call("begin_free_run", years=21, seed=0, offset=0, shortcut=False)
        answer = await worker.call("finish_free_run")
        return answer.array("months", [252, 5])[:240]

    model = worth_it(submit(BODIES[name]))
    run = await long_run(model, 0, references)
    assert FALLING_BACK[name] in run.why_sequential
    np.testing.assert_array_equal(run.months[:240], await model.run("it", first_years))


@pytest.mark.slow
async def test_a_value_on_a_threshold_sends_the_run_the_plain_way(submit, references):
    run = await long_run(worth_it(submit(PLAIN + "\nx[1] = 0.5 / 7.5")), 0, references)
    assert "within the shortcut's error" in run.why_sequential


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x += 1 if t < 30 else np.nan", "the state is not finite in year 3 of a 50-year free run"),
        ("return state[:, 0]", r"step returned the shape \(5,\) for a state of shape \(5, 1\)"),
        ("return None", "step returned NoneType, not an array of real numbers"),
        ("return state * 1j", "step returned complex128 values"),
        ("import no_such_package\n---\npass", r"ModuleNotFoundError.*no_such_package.*model.py, line 5"),
    ],
)
async def test_the_gate_says_what_is_wrong(submit, body, reason):
    with pytest.raises(InvalidSubmission, match=f"^in the validity gate: {reason}"):
        await pass_gate(submit(body))
