"""The calls that the ENSO graders make. `load` comes first.

Every test starts a process, so what only one of them needs is imported when it does.
"""

import time
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from .stepping import (
    STEPS_PER_YEAR,
    VARIABLE_COUNT,
    Array,
    Step,
    checked_step,
    clock,
    load_model,
    monthly_means,
    walk,
)

LEAD_IN_YEARS = 4
"""Plain steps before the shortcut is tried. They compile the model, time it and give a true start."""
SHORTCUT_GRACE_S = 30

_model: Any
_step: Step
_run: Iterator[dict[str, Any]]


def load(params: dict[str, Any]) -> None:
    global _model, _step
    np.seterr(all="ignore")
    _model = load_model(params)
    _step = checked_step(_model)


def begin_free_run(years: int, seed: int, offset: int, shortcut: bool) -> None:
    """Its first year, which shows that the model works at all."""
    global _run
    _run = _free_run(years, seed, offset, shortcut)
    next(_run)


def finish_free_run() -> dict[str, Any]:
    return next(_run)


def _free_run(years: int, seed: int, offset: int, shortcut: bool) -> Iterator[dict[str, Any]]:
    """One member from rest. `months` is NaN from the first year that is not finite.

    `error` is each variable's measured error, if the run was computed side by side. If it could not be,
    `why_plain` says why.
    """
    from .forks import ForkFailed, in_fork
    from .memory import fingerprint
    from .planning import Start
    from .stretches import side_by_side

    times = clock(0.0, years * STEPS_PER_YEAR - 1) + offset
    path = np.full((len(times) + 1, VARIABLE_COUNT), np.nan)
    path[0] = 0.0
    state, rng = np.zeros((VARIABLE_COUNT, 1)), np.random.default_rng(seed)
    error, why_plain, year_s = np.zeros(VARIABLE_COUNT), "it did not stay finite", []
    for year in range(years):
        first, last = year * STEPS_PER_YEAR, (year + 1) * STEPS_PER_YEAR
        rng_state, began = rng.bit_generator.state, time.process_time()
        state = walk(_step, state, times[first:last], rng, path[first + 1 : last + 1])
        year_s.append(time.process_time() - began)
        if year == 0:
            yield {}
        if not np.isfinite(path[first : last + 1]).all():
            path[first:] = np.nan
            break
        if shortcut and year + 1 == LEAD_IN_YEARS:
            rng_states = rng_state, rng.bit_generator.state
            step_s, kept = min(year_s) / STEPS_PER_YEAR, partial(fingerprint, _model)
            start = Start(path[first : last + 1], times[first:last], rng_states, step_s, kept)
            limit_s = SHORTCUT_GRACE_S + 3 * start.step_s * (len(times) - last)
            try:
                path[last + 1 :], error = in_fork(partial(side_by_side, _step, start, times[last:]), limit_s)
                why_plain = ""
                break
            except ForkFailed as failure:
                why_plain = str(failure)
    yield {"months": monthly_means(path), "error": error, "why_plain": why_plain}


def advance(state: Array, times: Array, seed: int, rng_state: Any) -> dict[str, Any]:
    """Step an ensemble once from each of `times`."""
    rng = _generator(seed)
    rng.bit_generator.state = rng_state
    for t in times.tolist():
        state = _step(state, t, rng)
    return {"state": state, "rng_state": rng.bit_generator.state}


@cache
def _generator(seed: int) -> np.random.Generator:
    """One for the whole test, since a model may keep it or spawn others from it."""
    return np.random.default_rng(seed)


def forecast(start: Array, members: int, times: Array, seed: int) -> dict[str, Any]:
    """The monthly means of an ensemble's mean, from members that all start alike."""
    state, rng = np.tile(start[:, None], members), np.random.default_rng(seed)
    path = np.empty((len(times) + 1, *state.shape))
    path[0] = state
    for index, t in enumerate(times.tolist(), start=1):
        path[index] = state = _step(state, t, rng)
    return {"months": monthly_means(path.mean(axis=2))}


def audit(scales: Array) -> dict[str, Any]:
    from .probes import findings

    return {"findings": findings(_model, _step, scales)}
