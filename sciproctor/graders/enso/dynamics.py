"""The dynamics score: can the model, as an ensemble Kalman smoother, recover what it is not shown?"""

from collections.abc import Sequence

import numpy as np

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.calls import GARBLED, Worker
from sciproctor.graders.enso.inside.smoother import Smoother
from sciproctor.graders.enso.inside.stepping import STEPS_PER_MONTH, clock
from sciproctor.graders.enso.references import SCALES, VARIABLES, Array
from sciproctor.graders.enso.resampling import Resamples, skill
from sciproctor.graders.enso.submission import NotFinite

UNSCORED_MONTHS = 24
BLOCK_MONTHS = 36
"""Of the resamples: about as long as ENSO remembers."""
MIN_BLOCKS = 5
SHOWN = (("TC", "TE"), ("hW", "u", "tau"))
"""What each of the two tests observes."""
PUBLISHED_MONTHS = slice(0, 420)  # 1980-01 to 2014-12
HELD_OUT_MONTHS = slice(396, 540)  # 2013-01 to 2024-12


async def smooth(
    worker: Worker, record: Array, shown: Sequence[str], seed: int, offset: int, at_once: bool = False
) -> Array:
    """Each month's estimate of all variables.

    The worker learns of a month only after it has forecast it, unless it is given the record `at_once`.
    """
    rows, scales = [VARIABLES.index(name) for name in shown], np.array(SCALES)
    times = clock(0.0, STEPS_PER_MONTH * len(record) - 1).reshape(-1, STEPS_PER_MONTH) + offset
    if at_once:
        answer = await worker.call("smooth", record=record, scales=scales, rows=rows, times=times, seed=seed)
        if month := answer.value("broken_month", int):
            raise NotFinite(f"in month {month}")
        return answer.array("estimates", record.shape)
    smoother = Smoother(record, scales, rows, seed)
    for month in range(len(record)):
        forecast = await _advance(worker, smoother.ensemble, times[month], seed, smoother.rng)
        if not smoother.update(month, forecast):
            raise NotFinite(f"in month {month + 1}")
    return smoother.estimates


@np.errstate(all="ignore")
def explained(estimate: Array, observed: Array) -> float:
    """The share of a variable's variance that its estimate explains."""
    estimate, observed = estimate[UNSCORED_MONTHS:], observed[UNSCORED_MONTHS:]
    return float(skill(np.mean((estimate - observed) ** 2) / observed.var()))


@np.errstate(all="ignore")
def resampled_explained(estimate: Array, observed: Array) -> Array:
    """That share in each resample of the scored months."""
    estimate, observed = estimate[UNSCORED_MONTHS:], observed[UNSCORED_MONTHS:]
    resamples = Resamples.of_blocks(len(observed), min(BLOCK_MONTHS, len(observed) // MIN_BLOCKS))
    # Not by BLAS, which would wake threads that then spin on the tests' cores.
    sums = np.einsum("si,ri->sr", [(estimate - observed) ** 2, observed, observed**2], resamples.weights)
    error, mean, square = sums / len(observed)
    return resamples.skills(error / (square - mean**2))


async def _advance(
    worker: Worker, ensemble: Array, times: Array, seed: int, rng: np.random.Generator
) -> Array:
    """The model and the smoother share one generator, so its state travels there and back."""
    answer = await worker.call(
        "advance", state=ensemble, times=times, seed=seed, rng_state=rng.bit_generator.state
    )
    try:
        rng.bit_generator.state = answer.value("rng_state", dict)
    except (ValueError, TypeError, LookupError, OverflowError):
        raise InvalidSubmission(GARBLED) from None
    if not rng.bit_generator.state["state"]["inc"] % 2:  # a short cycle, on which drawing might never end
        raise InvalidSubmission(GARBLED)
    return answer.array("state", ensemble.shape)
