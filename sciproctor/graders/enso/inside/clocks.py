"""Which single `t` can stand for the same moment of many years.

Summing 0.1 drifts by up to 2e-7 months. A smooth model hardly feels that, but one that looks the month up
sees the month begin a step early in the years whose drift is on one side of a threshold.
"""

import bisect
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .draws import NoShortcut
from .stepping import STEPS_PER_MONTH, STEPS_PER_YEAR, Array, Step

SAME_STEP = 1e-6  # as a share of each variable's size
PROBE_MEMBERS = 16
RANDOM_YEARS = 3
ROUNDING_MONTHS = 2e-11
"""A drift this near to the threshold may be outweighed by the model's own rounding."""


@dataclass(frozen=True)
class Moment:
    """One step of the year. Each pair holds the two times that drift least and most among its years."""

    times: tuple[float, float]
    is_later: NDArray[np.bool_] | None = None
    """Which years the model sees as past a boundary, if it sees one here."""
    later_times: tuple[float, float] = (0.0, 0.0)


def read_moments(step: Step, times: Array, size: Array) -> list[Moment]:
    """`times` are those of whole years of steps, and `size` is a typical magnitude of each variable."""
    drift = (times - np.round(times * STEPS_PER_MONTH) / STEPS_PER_MONTH).reshape(-1, STEPS_PER_YEAR)
    by_year = times.reshape(-1, STEPS_PER_YEAR)
    probe = _Probe(step, size)
    return [_moment(probe, by_year[:, index], drift[:, index]) for index in range(STEPS_PER_YEAR)]


class _Probe:
    def __init__(self, step: Step, size: Array) -> None:
        self.rng = np.random.default_rng(0)
        self._step = step
        self._size = size[:, None]
        self._state = 2 * self._size * self.rng.standard_normal((len(size), PROBE_MEMBERS))
        self._noise = np.random.default_rng(1)
        self._noise_state = self._noise.bit_generator.state

    def at(self, t: float) -> Array:
        self._noise.bit_generator.state = self._noise_state
        return self._step(self._state.copy(), float(t), self._noise).copy()

    def same(self, one: Array, other: Array) -> bool:
        return bool(np.all(np.abs(one - other) <= SAME_STEP * self._size))


def _moment(probe: _Probe, times: Array, drift: Array) -> Moment:
    order = np.argsort(drift, kind="stable")
    first, last = probe.at(times[order[0]]), probe.at(times[order[-1]])
    if not (np.isfinite(first).all() and np.isfinite(last).all()):
        raise NoShortcut("a trial step was not finite")
    is_later = np.zeros(len(times), dtype=bool)
    checks = probe.rng.integers(len(times), size=RANDOM_YEARS).tolist()
    if not probe.same(first, last):
        ordered: list[float] = times[order].tolist()
        rank = bisect.bisect(ordered, False, key=lambda t: not probe.same(probe.at(t), first))
        is_later[order[rank:]] = True
        low, high = drift[order[rank - 1]] - ROUNDING_MONTHS, drift[order[rank]] + ROUNDING_MONTHS
        for year in np.flatnonzero((low < drift) & (drift < high)).tolist():
            after = probe.at(times[year])
            is_later[year] = not probe.same(after, first)
            _require_annual(not is_later[year] or probe.same(after, last))
    for year in checks:
        _require_annual(probe.same(probe.at(times[year]), last if is_later[year] else first))
    earlier, later = (times[order[is_later[order] == side]].tolist() for side in (False, True))
    if not later:
        return Moment((earlier[0], earlier[-1]))
    return Moment((earlier[0], earlier[-1]), is_later, (later[0], later[-1]))


def _require_annual(condition: bool) -> None:
    if not condition:
        raise NoShortcut("it depends on t beyond the annual cycle")
