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
    worker: Worker,
    record: Array,
    shown: Sequence[Sequence[str]],
    seed: int,
    offset: int,
    trusted: bool = False,
) -> Array:
    """Each month's estimate of all variables, for each test of `shown`.

    The worker learns of a month only after it has forecast it, unless its model is `trusted`.
    """
    rows, scales = [[VARIABLES.index(name) for name in names] for names in shown], np.array(SCALES)
    times = clock(0.0, STEPS_PER_MONTH * len(record) - 1).reshape(-1, STEPS_PER_MONTH) + offset
    if trusted:
        answer = await worker.call("smooth", record=record, scales=scales, rows=rows, times=times, seed=seed)
        if month := answer.value("broken_month", int):
            raise NotFinite(f"in month {month}")
        return answer.array("estimates", [len(rows), *record.shape])
    smoothers = [Smoother(record, scales, each, seed) for each in rows]
    for month in range(len(record)):
        forecasts = await _advance(worker, smoothers, times[month], seed)
        if not all(each.update(month, forecast) for each, forecast in zip(smoothers, forecasts, strict=True)):
            raise NotFinite(f"in month {month + 1}")
    return np.array([each.estimates for each in smoothers])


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
    error, mean, square = resamples.sums(np.array([(estimate - observed) ** 2, observed, observed**2])) / len(
        observed
    )
    return resamples.skills(error / (square - mean**2))


async def _advance(worker: Worker, smoothers: Sequence[Smoother], times: Array, seed: int) -> Array:
    """The model and each smoother share one generator, so its state travels there and back."""
    states, generators = np.array([each.ensemble for each in smoothers]), [each.rng for each in smoothers]
    sent = [rng.bit_generator.state for rng in generators]
    answer = await worker.call("advance", states=states, times=times, seed=seed, rng_states=sent)
    try:
        for rng, state in zip(generators, answer.value("rng_states", list), strict=True):
            rng.bit_generator.state = state
    except (ValueError, TypeError, LookupError, OverflowError):
        raise InvalidSubmission(GARBLED) from None
    # An even increment gives a short cycle, on which drawing might never end.
    if not all(rng.bit_generator.state["state"]["inc"] % 2 for rng in generators):
        raise InvalidSubmission(GARBLED)
    return answer.array("states", states.shape)
