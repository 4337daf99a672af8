"""Whether a free run can be computed side by side, and whether that pays. Each trial is cheap, so that a
model for which it cannot loses little time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .clocks import Moment, read_moments
from .draws import NoShortcut, Player, Tape, record_draws
from .stepping import STEPS_PER_YEAR, VARIABLE_COUNT, Array, Step, generator_at, walk

STRETCH_YEARS = (10, 20, 40)
SHORTEST_MEMORY_YEARS = 20
TRIAL_MEMBERS = 7
SLOWEST_HALVING_YEARS = 10
TIMING_STEPS = 12
# Shares of the plain run's cost: the most that may be expected at the start, and once sweeps are under way.
COST_TO_START = 0.5
COST_TO_GO_ON = 0.9
# Shares of each variable's size.
HALF_FORGOTTEN = 5e-4
"""Forgetting to the square of this is what joins the stretches, and takes twice as long."""
ACCEPTABLE = 5e-6

REMEMBERS = "it does not forget its start soon enough for stretches to join"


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
    fingerprint: Callable[[], object]
    """Of what the model keeps between calls."""


@dataclass(frozen=True)
class Plan:
    tape: Tape
    moments: list[Moment]
    years: int
    """Of each stretch."""
    affordable_sweeps: float


def plan_stretches(step: Step, start: Start, times: Array) -> Plan:
    size, kept = size_of(start.path), start.fingerprint()
    if np.any(_true_year(step, start.path, start.times, start.rng_states) > 0):
        raise NoShortcut("the same steps give another result when they are repeated")
    if start.fingerprint() != kept:
        raise NoShortcut("it keeps count of something between calls")
    tape = Tape(record_draws(step, start.path[-1, :, None], float(times[0])), start.rng_states[1])
    costs = _Costs(step, start, tape, len(times) // STEPS_PER_YEAR)
    costs.best_length(SHORTEST_MEMORY_YEARS)
    moments = read_moments(step, times, size)
    years = costs.best_length(_memory_years(step, start, tape, times, size))
    return Plan(tape, moments, years, (COST_TO_GO_ON * costs.plain_s - costs.tape_s) / costs.sweep_s[years])


def check_year(step: Step, path: Array, times: Array, rng_states: tuple[Any, Any], size: Array) -> Array:
    """Each variable's largest difference between a year of one column and true steps, which must be small."""
    error = _true_year(step, path, times, rng_states)
    if not np.all(error <= ACCEPTABLE * size):
        raise NoShortcut("a member steps differently beside others than alone")
    return error


class _Costs:
    """Processor seconds, which other work on the machine hardly changes."""

    def __init__(self, step: Step, start: Start, tape: Tape, total_years: int) -> None:
        self.plain_s = start.step_s * total_years * STEPS_PER_YEAR
        self.tape_s = total_years * min(_seconds(partial(tape.extend, year + 1)) for year in range(3))
        redraw_s = 0.0 if tape.is_kept(total_years) else self.tape_s
        self.sweep_s = {
            years: redraw_s + years * STEPS_PER_YEAR * _wide_step_s(step, start, tape, total_years // years)
            for years in STRETCH_YEARS
        }

    def best_length(self, memory_years: float) -> int:
        cost_s = {years: (math.ceil(memory_years / years) + 1) * each for years, each in self.sweep_s.items()}
        years = min(cost_s, key=cost_s.__getitem__)
        if self.tape_s + cost_s[years] > COST_TO_START * self.plain_s:
            raise NoShortcut("it would save too little")
        return years


def _wide_step_s(step: Step, start: Start, tape: Tape, columns: int) -> float:
    player = Player(step, tape.draws)
    costs = [
        _seconds(partial(player.step, np.tile(state[:, None], columns), t, np.tile(values[:, None], columns)))
        for state, t, values in zip(
            start.path[:TIMING_STEPS], start.times.tolist(), tape.year(0), strict=False
        )
    ]
    return max(float(np.median(costs)), 1e-6)


def _memory_years(step: Step, start: Start, tape: Tape, times: Array, size: Array) -> float:
    """How long members that start apart need to become one under the same draws.

    The first year is as wide as a sweep, and is checked against true steps.
    """
    player, by_year = Player(step, tape.draws), times.reshape(-1, STEPS_PER_YEAR)
    picks = np.random.default_rng(0).integers(len(start.path), size=len(by_year) // min(STRETCH_YEARS))
    state = start.path[picks].T.copy()
    for year, year_times in enumerate(by_year):
        tape.extend(year + 1)
        values = np.tile(tape.year(year)[:, :, None], state.shape[1])
        path = [state[:, 0].copy()]
        for t, drawn in zip(year_times.tolist(), values, strict=True):
            state = player.step(state, t, drawn)
            path.append(state[:, 0].copy())
        if year == 0:
            check_year(step, np.array(path), year_times, (tape.rng_state(0), tape.rng_state(1)), size)
            state = state[:, :TRIAL_MEMBERS].copy()
        spread = np.max(np.ptp(state, axis=1) / np.maximum(size, size_of(np.array(path))))
        if spread <= HALF_FORGOTTEN:
            return 2 * (year + 1)
        if not spread <= 8 * 0.5 ** (year / SLOWEST_HALVING_YEARS):
            break
    raise NoShortcut(REMEMBERS)


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _true_year(step: Step, path: Array, times: Array, rng_states: tuple[Any, Any]) -> Array:
    """How far a year of `path` is from plain steps out of its first state, with the real generator."""
    rng = generator_at(rng_states[0])
    true = np.empty((STEPS_PER_YEAR, VARIABLE_COUNT))
    walk(step, path[0, :, None].copy(), times, rng, true)
    if rng.bit_generator.state != rng_states[1]:
        raise NoShortcut("the number of its random draws varies")
    error: Array = np.abs(true - path[1:]).max(axis=0)
    return error


def size_of(states: Array) -> Array:
    """Each variable's root mean square, which is never 0."""
    size: Array = np.sqrt(np.mean(states**2, axis=0)) + 1e-30
    return size
