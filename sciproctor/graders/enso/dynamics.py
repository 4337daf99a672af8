"""The dynamics score: can the model, as an ensemble Kalman smoother, recover what it is not shown?"""

from collections.abc import Sequence

import numpy as np

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.calls import GARBLED, Worker
from sciproctor.graders.enso.inside.stepping import STEPS_PER_MONTH, clock
from sciproctor.graders.enso.references import SCALES, VARIABLES, Array
from sciproctor.graders.enso.resampling import Resamples, skill
from sciproctor.graders.enso.submission import NotFinite

MEMBERS = 500
LAG_MONTHS = 3
UNSCORED_MONTHS = 24
BLOCK_MONTHS = 36
"""Of the resamples: about as long as ENSO remembers."""
MIN_BLOCKS = 5
INITIAL_SPREAD = 0.1  # of each variable's scale
OBSERVATION_ERROR = 0.05
SHOWN = (("TC", "TE"), ("hW", "u", "tau"))
"""What each of the two tests observes."""
PUBLISHED_MONTHS = slice(0, 420)  # 1980-01 to 2014-12
HELD_OUT_MONTHS = slice(396, 540)  # 2013-01 to 2024-12


async def smooth(
    worker: Worker, record: Array, shown: Sequence[Sequence[str]], seed: int, offset: int
) -> Array:
    """Each month's estimate of all variables, for each test of `shown`.

    The worker learns of a month only after it has forecast it. Tests that share a worker share its calls too.
    """
    smoothers = [_Smoother(record, names, seed) for names in shown]
    times = clock(0.0, STEPS_PER_MONTH * len(record) - 1).reshape(-1, STEPS_PER_MONTH) + offset
    for month in range(len(record)):
        states = np.array([each.ensembles[-1] for each in smoothers])
        forecasts = await _advance(worker, states, times[month], seed, [each.rng for each in smoothers])
        for each, forecast in zip(smoothers, forecasts, strict=True):
            each.update(month, forecast)
    return np.array([each.estimates for each in smoothers])


class _Smoother:
    def __init__(self, record: Array, shown: Sequence[str], seed: int) -> None:
        self._rows, scale = np.array([VARIABLES.index(name) for name in shown]), np.array(SCALES)[:, None]
        self._observed, self._error = record[:, self._rows, None], OBSERVATION_ERROR * scale[self._rows]
        self.rng, self.estimates = np.random.default_rng(seed), np.empty_like(record)
        self.ensembles = np.empty((LAG_MONTHS + 1, len(scale), MEMBERS))
        """Of the latest months, the current one last."""
        spread = INITIAL_SPREAD * scale * self.rng.standard_normal((len(scale), MEMBERS))
        self.ensembles[-1] = record[0, :, None] + spread

    @np.errstate(all="ignore")
    def update(self, month: int, ensemble: Array) -> None:
        """Correct the model's ensemble for a month, and those before it, by perturbed observations."""
        self.ensembles[:-1], self.ensembles[-1] = self.ensembles[1:], ensemble
        stacked = self.ensembles[-1 - month :].reshape(-1, MEMBERS)
        forecast = ensemble.take(self._rows, axis=0)
        noise = self._error * self.rng.standard_normal(forecast.shape)
        spread = forecast - forecast.sum(axis=1, keepdims=True) / MEMBERS
        try:
            gain = np.linalg.solve(spread @ spread.T + noise @ noise.T, spread @ stacked.T).T
        except np.linalg.LinAlgError:
            gain = np.full((len(stacked), len(forecast)), np.nan)
        stacked += gain @ (self._observed[month] + noise - forecast)
        means = (stacked.sum(axis=1) / MEMBERS).reshape(-1, len(VARIABLES))
        if not np.isfinite(means).all():
            raise NotFinite(f"in month {month + 1}")
        self.estimates[month + 1 - len(means) : month + 1] = means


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


async def _advance(
    worker: Worker, states: Array, times: Array, seed: int, generators: Sequence[np.random.Generator]
) -> Array:
    """The model and each smoother share one generator, so its state travels there and back."""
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
