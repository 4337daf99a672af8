"""The two tests that let the model run free: the validity gate and the long run behind the statistics."""

import asyncio
from dataclasses import dataclass
from functools import partial

import numpy as np

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.enso.references import VARIABLES, Array, References
from sciproctor.graders.enso.statistics import RUN_YEARS, SPIN_UP_YEARS, is_borderline
from sciproctor.graders.enso.submission import Submission
from sciproctor.graders.workers import Worker

GATE_YEARS = 50
MIN_ERROR_C = 1e-12


@dataclass(frozen=True)
class FreeRun:
    months: Array
    """A row for each month, a column for each variable."""
    error_c: float
    """The measured error of TE and TC."""
    why_sequential: str
    """Empty if the run was computed side by side."""

    @property
    def te(self) -> Array:
        return self.months[12 * SPIN_UP_YEARS :, VARIABLES.index("TE")]

    @property
    def tc(self) -> Array:
        return self.months[12 * SPIN_UP_YEARS :, VARIABLES.index("TC")]

    def blow_up_year(self) -> int | None:
        broken = np.flatnonzero(~np.isfinite(self.months).all(axis=1))
        return (int(broken[0]) + 1) // 12 + 1 if len(broken) else None


async def pass_gate(submission: Submission) -> None:
    test = partial(_run, years=GATE_YEARS, seed=0, offset=submission.offset, why_sequential="it is short")
    judge_gate(await submission.run("the validity gate", test))


def judge_gate(run: FreeRun) -> None:
    """`run` has seed 0 and the submission's offset, and may go on beyond the gate's years."""
    if (year := run.blow_up_year()) and year <= GATE_YEARS:
        problem = f"the state is not finite in year {year} of a {GATE_YEARS}-year free run"
        raise InvalidSubmission(f"in the validity gate: {problem}")


async def long_run(
    submission: Submission, seed: int, references: References, begun: asyncio.Event | None = None
) -> FreeRun:
    """The statistics' run: side by side where that provably gives the same score, and else step by step.

    `begun` is set once the model has come through a year.
    """

    async def attempt(why_sequential: str) -> FreeRun:
        test = partial(_run, years=RUN_YEARS, seed=seed, offset=0, why_sequential=why_sequential, begun=begun)
        return await submission.run("the free run", test)

    run = await attempt("that was asked for" if submission.options.sequential else "")
    if run.why_sequential or run.blow_up_year():
        return run
    if await asyncio.to_thread(is_borderline, run.te, run.tc, run.error_c, submission.offset, references):
        return await attempt("a value lies within the shortcut's error of one of the score's thresholds")
    return run


async def _run(
    worker: Worker,
    years: int,
    seed: int,
    offset: int,
    why_sequential: str,
    begun: asyncio.Event | None = None,
) -> FreeRun:
    await worker.call("begin_free_run", years=years, seed=seed, offset=offset, shortcut=not why_sequential)
    if begun:
        begun.set()
    answer = await worker.call("finish_free_run")
    error = answer.array("error", [len(VARIABLES)])[[VARIABLES.index("TE"), VARIABLES.index("TC")]]
    return FreeRun(
        answer.array("months", [12 * years, len(VARIABLES)]),
        max(MIN_ERROR_C, float(error.max())),
        why_sequential or answer.value("why_plain", str),
    )
