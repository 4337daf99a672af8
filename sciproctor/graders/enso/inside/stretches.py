"""The one-column free run, computed as stretches side by side.

Each column is a stretch of years, fed the draws that the plain run would use there. All start from a guess.
In every further sweep a stretch starts where the one before it ended in the sweep before. A stable model
forgets its start, so the sweeps converge, and when two agree everywhere the stretches join into the plain
run's path. Sweeps take turns with the two extremes of the clock's drift, so that their difference also
measures what the shared `t` costs. True one-column steps then check the result.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .draws import NoShortcut, Player
from .planning import ACCEPTABLE, REMEMBERS, Plan, Start, check_year, plan_stretches, size_of
from .stepping import STEPS_PER_YEAR, VARIABLE_COUNT, Array, Step

JOINED = 2e-7  # of each variable's size


def side_by_side(step: Step, start: Start, times: Array) -> tuple[Array, Array]:
    """The states after steps at `times`, which go on from `start`, and each variable's measured error."""
    plan = plan_stretches(step, start, times)
    run = _Stretches(step, plan, start, times)
    run.sweep()
    error = _converge(run, plan.affordable_sweeps)
    path = run.path()
    extremes = np.concatenate([path.argmin(axis=0), path.argmax(axis=0)]) // STEPS_PER_YEAR
    # Each year of the sweep is checked in some column, since a rule about the whole ensemble hits them all.
    columns = np.linspace(0, run.total_years // plan.years - 1, plan.years).astype(int)
    spread = columns * plan.years + np.arange(plan.years)
    return path, np.maximum(error, run.check({*extremes.tolist(), *spread.tolist()}))


class _Stretches:
    def __init__(self, step: Step, plan: Plan, start: Start, times: Array) -> None:
        tape, years = plan.tape, plan.years
        self.total_years = len(times) // STEPS_PER_YEAR
        self.sweeps = 0
        self.size = size_of(start.path)
        self._step, self._tape, self._times, self._years = step, tape, times, years
        self._moments = plan.moments
        self._player = Player(step, tape.draws)
        columns = math.ceil(self.total_years / years)
        self._states = np.tile(start.path[-1, :, None], (years * STEPS_PER_YEAR + 1, 1, columns))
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
        self.size = size_of(states[::STEPS_PER_YEAR].swapaxes(1, 2).reshape(-1, VARIABLE_COUNT))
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
            error = np.maximum(error, check_year(self._step, path, times, rng_states, self.size))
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
            raise NoShortcut(REMEMBERS)
        last_worst, last_typical = worst, max(typical, 1e-300)
