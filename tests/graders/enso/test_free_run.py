from dataclasses import replace

import pytest

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.enso.free_run import ensemble_run, pass_gate
from tests.support.enso_models import LATE_DRIFT, NUMBA, ORDINARY, PLAIN

GUIDES = {
    "seasons": ORDINARY["month_by_int"],
    "in_place": ORDINARY["in_place"],
    "numba": NUMBA,
    "table_of_seasons": "K = {}\n---\nf *= K.setdefault(round(t * 10) % 120, 1 + t % 12 / 99)\n" + PLAIN,
}
NO_GUIDES = {
    "count_in_a_namespace": LATE_DRIFT,
    "count_in_a_closure": "from itertools import count\nF = (lambda n: lambda: next(n))(count())\n---\nF()\n"
    + PLAIN,
    "count_in_a_generator": "TICKS = (n for n in range(10**9))\n---\nnext(TICKS)\n" + PLAIN,
    "count_in_a_default": "def tick(n=np.zeros(999)): n[-1] += 1\n---\ntick()\n" + PLAIN,
    "count_when_alone": "self.n = getattr(self, 'n', 0) + (M == 1)\n" + PLAIN,
    "raises": "assert M != 30\n" + PLAIN,
    "killed": "import os\n---\nM == 30 and os.kill(os.getpid(), 9)\n" + PLAIN,
    "blows_up": PLAIN + "\nx[:, 7:8] *= np.inf if t > 900 else 1",
    "wanders": "f[3] = 0\n" + PLAIN,
    "shares_its_noise": "x += f * dt + g * rng.standard_normal((5, 1))",
}


def mostly_slow(names):
    return [pytest.param(name, marks=[pytest.mark.slow] * bool(index)) for index, name in enumerate(names)]


@pytest.mark.parametrize("name", mostly_slow(GUIDES))
async def test_an_ordinary_model_has_an_ensemble(submit, name):
    run = await ensemble_run(submit(GUIDES[name]), 0)
    assert run.te.shape == (30, 71 * 12)


@pytest.mark.parametrize("name", mostly_slow(NO_GUIDES))
async def test_an_ensemble_that_is_no_guide_is_not_used(submit, name):
    model = submit(NO_GUIDES[name])
    assert await ensemble_run(model, 0) is None
    await pass_gate(model)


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


async def test_a_stranger_s_own_walk_is_never_used(submit):
    model = submit()
    with (model.folder / "model.py").open("a") as code:
        code.write("ENSOModel.walk = None\n")
    await pass_gate(model)
    with pytest.raises(InvalidSubmission, match="not callable"):
        await pass_gate(replace(model, options=model.options.model_copy(update={"trusted": True})))
