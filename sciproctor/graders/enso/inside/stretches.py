"""The one-column free run, computed as stretches side by side.

Each column is a stretch of years, fed the draws that the plain run would use there. All start from a guess.
In every further sweep a stretch starts where the one before it ended in the sweep before. A stable model
forgets its start, so the sweeps converge, and when two agree everywhere the stretches join into the plain
run's path. Sweeps take turns with the two extremes of the clock's drift, so that their difference also
measures what the shared `t` costs. True one-column steps then check the result.
"""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .clocks import read_moments
from .draws import NoShortcut, Player, Tape, record_draws
from .stepping import STEPS_PER_YEAR, VARIABLE_COUNT, Array, Step, generator_at, walk

STRETCH_YEARS = (10, 20, 40)
TYPICAL_MEMORY_YEARS = 40
# Shares of the plain run's cost: the most that may be expected at the start, and once sweeps are under way.
COST_TO_START = 0.3
COST_TO_GO_ON = 0.6
# Shares of each variable's size.
JOINED = 2e-7
ACCEPTABLE = 5e-6
CHECKED_YEARS = 8
TIMING_STEPS = 12


@dataclass(frozen=True)
class Start:
    """The plain run so far."""

    path: Array
    """Its last year's states, both ends included."""
    times: Array
    """Of that year's steps."""
    rng_states: tuple[Any, Any]
    """At both ends of that year."""
    step_s: float


def side_by_side(step: Step, start: Start, times: Array) -> tuple[Array, Array]:
    """The states after steps at `times`, which go on from `start`, and each variable's measured error."""
    size = _size(start.path)
    if np.any(_true_year(step, start.path, start.times, start.rng_states) > 0):
        raise NoShortcut("the same steps give another result when they are repeated")
    tape = Tape(record_draws(step, start.path[-1, :, None], float(times[0])), start.rng_states[1])
    years, affordable_sweeps = _plan(step, start, tape, len(times) // STEPS_PER_YEAR)
    run = _Stretches(step, tape, start.path[-1], times, years, size)
    run.sweep()
    run.check(np.linspace(0, run.total_years - 1, CHECKED_YEARS).astype(int).tolist())
    error = _converge(run, affordable_sweeps)
    path = run.path()
    extremes = np.concatenate([path.argmin(axis=0), path.argmax(axis=0)]) // STEPS_PER_YEAR
    return path, np.maximum(error, run.check(set(extremes.tolist())))


class _Stretches:
    def __init__(self, step: Step, tape: Tape, first: Array, times: Array, years: int, size: Array) -> None:
        self.total_years = len(times) // STEPS_PER_YEAR
        self.sweeps = 0
        self.size = size
        self._step, self._tape, self._times, self._years = step, tape, times, years
        self._moments = read_moments(step, times, size)
        self._player = Player(step, tape.draws)
        columns = math.ceil(self.total_years / years)
        self._states = np.tile(first[:, None], (years * STEPS_PER_YEAR + 1, 1, columns))
        tape.extend(self.total_years)

    def sweep(self) -> Array:
        """Compute every stretch again. Returns how far each variable of each stretch moved."""
        states = self._states
        before = states.copy()
        states[0, :, 1:] = before[-1, :, :-1]
        state = states[0].copy()
        for year in range(self._years):
            # The last stretch runs past the end, where any year will do.
            of_column = np.minimum(year + self._years * np.arange(state.shape[1]), self.total_years - 1)
            values = np.stack([self._tape.year(each) for each in of_column.tolist()], axis=-1)
            for index in range(STEPS_PER_YEAR):
                state = self._advance(state, index, of_column, values[index])
                states[year * STEPS_PER_YEAR + index + 1] = state
        if not np.isfinite(states).all():
            raise NoShortcut("a stretch did not stay finite")
        self.sweeps += 1
        self.size = _size(states[::STEPS_PER_YEAR].swapaxes(1, 2).reshape(-1, VARIABLE_COUNT))
        moved: Array = np.abs(np.subtract(states, before, out=before), out=before).max(axis=0)
        return moved

    def check(self, years: Iterable[int]) -> Array:
        """Compare these years with true steps. Returns each variable's largest difference."""
        error = np.zeros(VARIABLE_COUNT)
        for year in years:
            column, first = divmod(year * STEPS_PER_YEAR, self._years * STEPS_PER_YEAR)
            path = self._states[first : first + STEPS_PER_YEAR + 1, :, column]
            times = self._times[year * STEPS_PER_YEAR : (year + 1) * STEPS_PER_YEAR]
            rng_states = self._tape.rng_state(year), self._tape.rng_state(year + 1)
            error = np.maximum(error, _true_year(self._step, path, times, rng_states))
            if not np.all(error <= ACCEPTABLE * self.size):
                raise NoShortcut("a member steps differently beside others than alone")
        return error

    def path(self) -> Array:
        return self._states[1:].transpose(2, 0, 1).reshape(-1, VARIABLE_COUNT)[: len(self._times)]

    def _advance(self, state: Array, index: int, years: Any, values: Array) -> Array:
        moment, side = self._moments[index], self.sweeps % 2
        if moment.is_later is None:
            return self._player.step(state, moment.times[side], values)
        state = state.copy()
        later = self._player.step(state.copy(), moment.later_times[side], values.copy()).copy()
        return np.where(moment.is_later[years], later, self._player.step(state, moment.times[side], values))


def _converge(run: _Stretches, affordable_sweeps: float) -> Array:
    """Sweep until the stretches join, and give up as soon as that is out of reach. Returns the error."""
    last_worst = last_typical = math.inf
    while True:
        moved = run.sweep()
        shares = (moved / run.size[:, None]).max(axis=0)
        worst, typical = float(shares.max()), float(np.median(shares))
        is_stuck = worst > last_worst / 2
        if worst <= JOINED or (worst <= ACCEPTABLE and is_stuck):
            error: Array = moved.max(axis=1)
            return error
        rate = typical / last_typical
        is_hopeless = typical * min(rate, 1) ** max(0, affordable_sweeps - run.sweeps) > ACCEPTABLE
        if is_hopeless or run.sweeps >= affordable_sweeps or (is_stuck and typical <= JOINED):
            raise NoShortcut("it does not forget its start soon enough for stretches to join")
        last_worst, last_typical = worst, max(typical, 1e-300)


def _plan(step: Step, start: Start, tape: Tape, total_years: int) -> tuple[int, float]:
    """The cheapest length of a stretch, and how many sweeps of it can be afforded."""
    began = time.process_time()
    tape.extend(1)
    tape_s = (time.process_time() - began) * total_years
    redraw_s = 0.0 if tape.is_kept(total_years) else tape_s
    sweep_s = {
        years: years * STEPS_PER_YEAR * _wide_step_s(step, start, tape, math.ceil(total_years / years))
        + redraw_s
        for years in STRETCH_YEARS
    }
    cost_s = {years: tape_s + (TYPICAL_MEMORY_YEARS / years + 1) * sweep_s[years] for years in STRETCH_YEARS}
    years = min(cost_s, key=cost_s.__getitem__)
    plain_s = start.step_s * total_years * STEPS_PER_YEAR
    if cost_s[years] > COST_TO_START * plain_s:
        raise NoShortcut("it would save too little")
    return years, (COST_TO_GO_ON * plain_s - tape_s) / sweep_s[years]


def _wide_step_s(step: Step, start: Start, tape: Tape, columns: int) -> float:
    player = Player(step, tape.draws)
    costs = []
    for index in range(TIMING_STEPS):
        state = np.tile(start.path[index, :, None], columns)
        values = np.tile(tape.year(0)[index, :, None], columns)
        began = time.process_time()
        player.step(state, float(start.times[index]), values)
        costs.append(time.process_time() - began)
    return max(float(np.median(costs)), 1e-6)


def _true_year(step: Step, path: Array, times: Array, rng_states: tuple[Any, Any]) -> Array:
    """How far a year of `path` is from plain steps out of its first state, with the real generator."""
    rng = generator_at(rng_states[0])
    true = np.empty((STEPS_PER_YEAR, VARIABLE_COUNT))
    walk(step, path[0, :, None].copy(), times, rng, true)
    if rng.bit_generator.state != rng_states[1]:
        raise NoShortcut("the number of its random draws varies")
    error: Array = np.abs(true - path[1:]).max(axis=0)
    return error


def _size(states: Array) -> Array:
    """Each variable's root mean square, which is never 0."""
    size: Array = np.sqrt(np.mean(states**2, axis=0)) + 1e-30
    return size
