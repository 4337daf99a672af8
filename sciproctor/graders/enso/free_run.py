"""The tests that let the model run free: the gate, the statistics' run, and an ensemble to estimate it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.calls import Interrupted, Worker
from sciproctor.graders.enso.audit import probe
from sciproctor.graders.enso.references import VARIABLES, Array
from sciproctor.graders.enso.statistics import BLOCK_YEARS, RUN_YEARS, SPIN_UP_YEARS
from sciproctor.graders.enso.submission import Submission

GATE_YEARS = 50
ENSEMBLE_MEMBERS = 30
ENSEMBLE_SPIN_UP_YEARS = 19
"""Each member then runs for one of the statistics' blocks, so the sample has the long run's size."""
MAX_DRIFT = 0.2
"""Of a variable's mean or sd from the ensemble's first half to its second, as a share of its sd."""
MIN_VARIANCE_BETWEEN_MEMBERS = 0.5


@dataclass(frozen=True)
class FreeRun:
    months: Array
    """By member, month and variable."""
    spin_up_years: int = SPIN_UP_YEARS

    @property
    def scored(self) -> Array:
        return self.months[:, 12 * self.spin_up_years :]

    @property
    def te(self) -> Array:
        return self.scored[:, :, VARIABLES.index("TE")]

    @property
    def tc(self) -> Array:
        return self.scored[:, :, VARIABLES.index("TC")]

    def blow_up_year(self) -> int | None:
        broken = np.flatnonzero(~np.isfinite(self.months).all(axis=(0, 2)))
        return (int(broken[0]) + 1) // 12 + 1 if len(broken) else None


async def pass_gate(submission: Submission) -> None:
    test = partial(_run, submission, GATE_YEARS, 0, submission.offset)
    year = (await submission.run("the validity gate", test)).blow_up_year()
    if year and year <= GATE_YEARS:
        problem = f"the state is not finite in year {year} of a {GATE_YEARS}-year free run"
        raise InvalidSubmission(f"in the validity gate: {problem}")


async def long_run(submission: Submission, seed: int) -> FreeRun:
    """The statistics' run, step by step."""
    return await submission.run("the free run", partial(_run, submission, RUN_YEARS, seed, 0))


async def ensemble_run(submission: Submission, seed: int) -> FreeRun | None:
    """Many short runs in place of the long one. None if they, or the audit, show that they are no guide."""
    years = ENSEMBLE_SPIN_UP_YEARS + BLOCK_YEARS

    async def test(worker: Worker) -> FreeRun | None:
        if seed == 0 and await probe(worker):
            return None
        answer = await worker.call("free_ensemble", years=years, members=ENSEMBLE_MEMBERS, seed=seed)
        months = answer.array("months", [ENSEMBLE_MEMBERS, 12 * years, len(VARIABLES)])
        return None if answer.value("keeps_state", bool) else FreeRun(months, ENSEMBLE_SPIN_UP_YEARS)

    try:
        run = await submission.run("the ensemble", test)
    except (InvalidSubmission, Interrupted):  # it is no published test, so it proves nothing
        return None
    return run if run and not run.blow_up_year() and _has_settled(run.scored) else None


@np.errstate(all="ignore")
def _has_settled(months: Array) -> bool:
    """Whether the members have parted from each other, and their climate has stopped changing."""
    half = 12 * (BLOCK_YEARS // 2)
    early, late, variance = months[:, :half], months[:, -half:], months.var(axis=(0, 1))
    drifts = [np.abs(moment(early, axis=(0, 1)) - moment(late, axis=(0, 1))) for moment in (np.mean, np.std)]
    have_parted = months.var(axis=0).mean(axis=0) >= MIN_VARIANCE_BETWEEN_MEMBERS * variance
    return bool(have_parted.all() and np.all(drifts <= MAX_DRIFT * np.sqrt(variance)))


async def _run(submission: Submission, years: int, seed: int, offset: int, worker: Worker) -> FreeRun:
    trusted = submission.options.trusted
    answer = await worker.call("free_run", years=years, seed=seed, offset=offset, trusted=trusted)
    return FreeRun(answer.array("months", [12 * years, len(VARIABLES)])[None])
