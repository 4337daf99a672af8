"""Runs inside the sandbox: steps a submission and returns every state. `load` comes first."""

from typing import Any

import numpy as np

from ..inside.stepping import STEPS_PER_YEAR, Array, Step, checked_step, clock, load_model

_step: Step
_rng: np.random.Generator


def load(params: dict[str, Any]) -> None:
    global _step, _rng
    np.seterr(all="ignore")
    _step, _rng = checked_step(load_model(params)), np.random.default_rng(0)


def record_year(state: Array, year: int) -> dict[str, Any]:
    return {"path": year_path(_step, state, year, _rng)}


def year_path(step: Step, state: Array, year: int, rng: np.random.Generator) -> Array:
    """An ensemble's states through one year, both ends included."""
    path = np.empty((STEPS_PER_YEAR + 1, *state.shape))
    path[0], state = state, state.copy()
    for index, t in enumerate(clock(12.0 * year, STEPS_PER_YEAR - 1).tolist(), start=1):
        path[index] = state = step(state, t, rng)
    return path
