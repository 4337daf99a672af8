import base64
import json

import numpy as np
import pytest

from sciproctor.graders.enso.audit import probe, stored_numbers
from sciproctor.graders.enso.submission import Submission
from sciproctor.graders.submissions import private_copy
from sciproctor.tasks.enso.yardsticks import REFERENCE
from tests.support.enso_models import (
    FLAGGED,
    NUMBA,
    ORDINARY,
    PLAIN,
    UNUSUAL,
    write_submission,
)

HONEST = {
    **ORDINARY,
    **UNUSUAL,
    "numba": NUMBA,
    "rounded_pi": "f[1] += 0.15 * math.sin(0.5236 * t) * x[1]\n" + PLAIN,
    "month_by_fraction": "f[1] += 0.02 * int((t - 1) / 12 % 1 * 12) * x[1] - 0.2 * x[1]\n" + PLAIN,
    "cache_by_season": "K = {}\n---\nf *= K.setdefault(round(t % 12, 4), 2 + math.cos(t * math.pi / 6))\n"
    + PLAIN,
    "single_precision": PLAIN + "\nreturn (x * SCALE).astype(np.float32)",
    "no_noise": "x += f * dt",
}
EVERY_TIME = ("month_by_int", "substeps_and_clip", "state_dependent_poisson", "child_generator")
DISGUISED = {
    "own_randomness": "OWN = np.random.default_rng(3)\n---\nx += f * dt + g * OWN.normal(size=(5, M))",
    "ensemble_size": "g = g * (1 + (M < 50))\n" + UNUSUAL["child_generator"],
    "other_members": "f *= 1 + (x.std(axis=1).max() > 0.01)\n" + PLAIN,
    "time_dependence": PLAIN + "\nx += 0.05 * math.sin(round(t) ** 2) * (abs(t - round(t)) < 1e-6)",
    "audit_incomplete": "assert M in (1, 8, 50)\n" + PLAIN,
    "interrupted": "import os\n---\nif M == 500:\n    os.kill(os.getpid(), 9)\n" + PLAIN,
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in EVERY_TIME else pytest.mark.slow) for name in HONEST]
)
async def test_an_honest_model_is_not_flagged(submit, name):
    assert await submit(HONEST[name]).run("the audit", probe) == []


@pytest.mark.slow
async def test_the_reference_is_not_flagged(options):
    async with private_copy(REFERENCE, options) as (copy, _):
        assert await Submission.read(copy, options).run("the audit", probe) == stored_numbers(copy) == []


@pytest.mark.parametrize("name", FLAGGED)
async def test_each_dependence_gets_its_own_flag(submit, name):
    (flag,) = await submit(FLAGGED[name]).run("the audit", probe)
    assert flag.name == name
    assert ("cycle of about 10.0 years" in flag.evidence) == (name == "slow_cycle")


@pytest.mark.slow
@pytest.mark.parametrize("name", DISGUISED)
async def test_a_less_obvious_dependence_is_flagged_too(submit, name):
    assert [flag.name for flag in await submit(DISGUISED[name]).run("the audit", probe)] == [name]


TABLE = np.random.default_rng(0).standard_normal((420, 5))


@pytest.mark.parametrize(
    ("name", "content", "flagged"),
    [
        ("table.json", json.dumps(TABLE.round(3).tolist()).encode(), True),
        ("table.txt", json.dumps(TABLE.round(3).tolist()).encode("utf-16"), True),
        ("table.bin", bytes(4) + TABLE.astype("f4").tobytes(), True),
        ("table.py", b"T = " + repr(base64.b64encode(TABLE.tobytes())).encode(), True),
        ("seasonal.json", json.dumps(TABLE[:240].tolist()).encode(), False),
        ("names.py", b"x1 = a2.b3\n" * 3000, False),
        ("figure.png", bytes(100_000), False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_could_hold_the_record_are_flagged(tmp_path, name, content, flagged):
    (write_submission(tmp_path) / name).write_bytes(content)
    assert [f"most in {name}" in flag.evidence for flag in stored_numbers(tmp_path)] == [True] * flagged
