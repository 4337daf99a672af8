"""The calls that the ENSO graders make. `load` comes first."""

from functools import cache, partial
from typing import Any

import numpy as np

from .memory import fingerprint
from .probes import findings
from .smoother import Smoother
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
    year_path,
)

_model: Any = None
_step: Step


def load(params: dict[str, Any]) -> None:
    """A warm worker keeps its model: building another could meet what the first did to its module."""
    global _model, _step
    if _model is None:
        np.seterr(all="ignore")
        _model = load_model(params)
        _step = checked_step(_model)
    _generator.cache_clear()


def free_run(years: int, seed: int, offset: int, trusted: bool) -> dict[str, Any]:
    """One member from rest. `months` is NaN from the first year that is not finite.

    A `trusted` model may have a faster `walk` of its own through the same steps.
    """
    through = _model.walk if trusted and hasattr(_model, "walk") else partial(walk, _step)
    times = clock(0.0, years * STEPS_PER_YEAR - 1) + offset
    path = np.full((len(times) + 1, VARIABLE_COUNT), np.nan)
    path[0] = 0.0
    state, rng = np.zeros((VARIABLE_COUNT, 1)), np.random.default_rng(seed)
    for year in range(years):
        first, last = year * STEPS_PER_YEAR, (year + 1) * STEPS_PER_YEAR
        state = through(state, times[first:last], rng, path[first + 1 : last + 1, :, None])
        if not np.isfinite(path[first : last + 1]).all():
            path[first:] = np.nan
            break
    return {"months": monthly_means(path)}


def free_ensemble(years: int, members: int, seed: int) -> dict[str, Any]:
    """Many members from rest, and whether the model changed on the way or when it stepped one alone."""
    times, rng = clock(0.0, years * STEPS_PER_YEAR - 1), np.random.default_rng(seed)
    path = np.zeros((len(times) + 1, VARIABLE_COUNT, members))
    state, fingerprints = path[0].copy(), []
    # The first year lets the model compile, and fill any tables of the seasons.
    for first, last in ((0, STEPS_PER_YEAR), (STEPS_PER_YEAR, len(times))):
        state = walk(_step, state, times[first:last], rng, path[first + 1 : last + 1]).copy()
        alone = np.zeros((STEPS_PER_YEAR, VARIABLE_COUNT, 1))
        walk(_step, alone[0].copy(), times[:STEPS_PER_YEAR], rng, alone)
        fingerprints.append(fingerprint(_model))
    months = monthly_means(path.reshape(len(path), -1)).reshape(-1, VARIABLE_COUNT, members)
    return {"months": months.transpose(2, 0, 1), "keeps_state": fingerprints[0] != fingerprints[1]}


def advance(state: Array, times: Array, seed: int, rng_state: Any) -> dict[str, Any]:
    """Step an ensemble once from each of `times`."""
    rng = _generator(seed)
    rng.bit_generator.state = rng_state
    return {"state": _stepped(state, times, rng), "rng_state": rng.bit_generator.state}


def smooth(record: Array, scales: Array, rows: list[int], times: Array, seed: int) -> dict[str, Any]:
    """A whole smoother that observes these `rows`, and the first month that is not finite, or 0."""
    smoother = Smoother(record, scales, rows, seed)
    for month in range(len(record)):
        if not smoother.update(month, _stepped(smoother.ensemble.copy(), times[month], smoother.rng)):
            return {"broken_month": month + 1}
    return {"broken_month": 0, "estimates": smoother.estimates}


def _stepped(state: Array, times: Array, rng: np.random.Generator) -> Array:
    for t in times.tolist():
        state = _step(state, t, rng)
    return state


@cache
def _generator(seed: int) -> np.random.Generator:
    """One for the whole test, since a model may keep it or spawn others from it."""
    return np.random.default_rng(seed)


def forecast(starts: Array, members: int, times: Array, seed: int, rows: list[int]) -> dict[str, Any]:
    """By start, the monthly means of its ensemble's mean, and of each member's `rows`."""
    state, rng = np.repeat(starts.T, members, axis=1), np.random.default_rng(seed)
    path = np.empty((len(times) + 1, *state.shape))
    path[0] = state
    walk(_step, state, times, rng, path[1:])
    path = path.reshape(len(path), VARIABLE_COUNT, len(starts), members)
    return {"months": _by_start(path.mean(axis=3)), "members": _by_start(path.take(rows, axis=1))}


def _by_start(path: Array) -> Array:
    months = monthly_means(path.reshape(len(path), -1))
    return np.moveaxis(months.reshape(len(months), *path.shape[1:]), 2, 0)


def record_year(state: Array, year: int) -> dict[str, Any]:
    """Every state of one year of the simulation that reductions are fitted to."""
    return {"path": year_path(_step, state, year, _generator(0))}


def audit(scales: Array) -> dict[str, Any]:
    return {"findings": findings(_model, _step, scales)}
