"""A seasonal stochastic model of ENSO. model_card.md says where its coefficients come from.

    dx = drift(x, t) dt + (1 + noise_growth · x) noise(t) dW

The units are physical, and time is in months. Each table of params.json has a row for each equation.

- `drift`: by the term that a coefficient multiplies: a variable, a product such as `TE*hW`, or `1`.
- `noise`: by the independent white noises `dW1` to `dW5`.
- `noise_growth`: by the variable that the equation's noise grows with.
- `limits`: products and the noise see each variable held within these, so that neither can run away.

A coefficient of `drift` or `noise` is a list: of 1, cos a, sin a, cos 2a and sin 2a, with a = 2πt/12.
Whatever is left out is 0.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Params = dict[str, Any]

VARIABLES = ("TC", "TE", "hW", "u", "tau")
NOISES = ("dW1", "dW2", "dW3", "dW4", "dW5")
DT = 0.1  # months; the coefficients are those of an Euler–Maruyama step of this length
STEPS_PER_YEAR = 120


def step_times(steps: int) -> Array:
    return np.arange(steps, dtype=np.float64) * np.float64(DT)


def seasons(t: Array) -> Array:
    """By time and harmonic."""
    a = 2 * np.pi * t / 12
    return np.column_stack([np.ones(len(a)), np.cos(a), np.sin(a), np.cos(2 * a), np.sin(2 * a)])


def through_the_year(table: Params, terms: Sequence[str]) -> Array:
    """A table's coefficients by step of the year, equation and term."""
    waves = seasons(step_times(STEPS_PER_YEAR))
    values = np.zeros((STEPS_PER_YEAR, len(VARIABLES), len(terms)))
    for row, name in enumerate(VARIABLES):
        for column, term in enumerate(terms):
            harmonics = table.get(name, {}).get(term, [])
            values[:, row, column] = waves[:, : len(harmonics)] @ harmonics
    return values


class ENSOModel:
    def __init__(self, params: Params) -> None:
        drift, growth, limits = params["drift"], params.get("noise_growth", {}), params.get("limits", {})
        products = sorted({term for row in drift.values() for term in row if "*" in term})
        pairs = [[VARIABLES.index(name) for name in term.split("*")] for term in products]
        self._left, self._right = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        self._low, self._high = np.array([limits.get(v, (-np.inf, np.inf)) for v in VARIABLES]).T[:, :, None]
        self._growth = np.array([[growth.get(row, {}).get(v, 0.0) for v in VARIABLES] for row in VARIABLES])
        self._is_multiplicative = bool(growth)
        self._is_nonlinear = bool(products) or any("1" in row for row in drift.values())
        linear, square, constant = (DT * through_the_year(drift, x) for x in (VARIABLES, products, ["1"]))
        self._kicks = math.sqrt(DT) * through_the_year(params["noise"], NOISES)
        self._tables = list(zip(np.eye(len(VARIABLES)) + linear, square, constant, strict=True))

    def step(self, state: Array, dt: float, t: float, rng: np.random.Generator) -> Array:
        """Steps of `DT`, of which the last may be cut short."""
        while dt > 1.001 * DT:
            state, dt, t = self.step(state, DT, t, rng), dt - DT, t + DT
        moment = round(t / DT) % STEPS_PER_YEAR
        after, noise = self._parts(state, moment, self._kicks[moment].dot(rng.standard_normal(state.shape)))
        if dt < 0.999 * DT:
            return state + (after - state) * (dt / DT) + noise * math.sqrt(dt / DT)
        return after + noise

    def walk(self, state: Array, times: Array, rng: np.random.Generator, path: Array) -> Array:
        """Fill `path` as a `step` of `DT` from each of `times` would, but draw all the noise at once."""
        moments = np.rint(times / DT).astype(int) % STEPS_PER_YEAR
        kicks = self._kicks[moments] @ rng.standard_normal(path.shape)
        for moment, kick, row in zip(moments.tolist(), kicks, path, strict=True):
            state = np.add(*self._parts(state, moment, kick), row)
        return state

    def _parts(self, state: Array, moment: int, noise: Array) -> tuple[Array, Array]:
        """Where the drift takes a state, and the noise as that state scales it."""
        carry, square, constant = self._tables[moment]
        after: Array = carry.dot(state)
        if self._is_nonlinear or self._is_multiplicative:
            held = np.minimum(np.maximum(state, self._low), self._high)
            if self._is_nonlinear:
                after += square.dot(held.take(self._left, 0) * held.take(self._right, 0)) + constant
            if self._is_multiplicative:
                noise += noise * self._growth.dot(held)
        return after, noise
