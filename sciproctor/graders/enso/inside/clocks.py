"""Which single `t` can stand for the same moment of many years.

Summing 0.1 drifts by up to 2e-7 months. A smooth model hardly feels that, but one that looks the month up
sees the month begin a step early in the years whose drift is on one side of a threshold.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .draws import NoShortcut
from .stepping import STEPS_PER_MONTH, STEPS_PER_YEAR, Array, Step

SAME_STEP = 1e-6  # as a share of each variable's size
PROBE_MEMBERS = 16
RANDOM_YEARS = 3
EARLY_YEARS = 50
"""Their drift is as small as a model's own rounding, so they are not probed. They are long forgotten by the
time that the run is scored, or else the stretches do not join."""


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
    order = EARLY_YEARS + np.argsort(drift[EARLY_YEARS:], kind="stable")
    ordered = times[order].tolist()
    first, last = probe.at(ordered[0]), probe.at(ordered[-1])
    below, above = 0, len(ordered) - 1
    checks = probe.rng.integers(len(ordered), size=RANDOM_YEARS).tolist()
    if is_split := not probe.same(first, last):
        while above - below > 1:
            middle = (below + above) // 2
            below, above = (
                (middle, above) if probe.same(probe.at(ordered[middle]), first) else (below, middle)
            )
        checks += range(max(0, below - 2), min(len(ordered), above + 3))
    if not all(probe.same(probe.at(ordered[rank]), first if rank < above else last) for rank in checks):
        raise NoShortcut("it depends on t beyond the annual cycle")
    if not is_split:
        return Moment((ordered[0], ordered[-1]))
    return Moment((ordered[0], ordered[below]), drift >= drift[order[above]], (ordered[above], ordered[-1]))
