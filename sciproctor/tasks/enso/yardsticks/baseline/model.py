"""A linear stochastic model whose drift and noise depend on the month. See model_card.md."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class ENSOModel:
    def __init__(self, params: dict[str, Any]) -> None:
        self._drift = np.array(params["drift"])
        self._noise = np.array(params["noise"])
        self._steps: dict[float, list[tuple[Array, Array]]] = {}

    def step(self, state: Array, dt: float, t: float, rng: np.random.Generator) -> Array:
        if dt not in self._steps:
            self._steps[dt] = [self._trapezoid(month, dt) for month in range(12)]
        carry, kick = self._steps[dt][math.floor(t + dt / 2 - 1) % 12]  # 0 from mid-January to mid-February
        after: Array = carry.dot(state) + kick.dot(rng.standard_normal(state.shape))
        return after

    def _trapezoid(self, month: int, dt: float) -> tuple[Array, Array]:
        """What one step multiplies the state and the noise by."""
        half = self._drift[month] * dt / 2
        implicit = np.linalg.inv(np.eye(5) - half)
        return implicit @ (np.eye(5) + half), implicit @ self._noise[month] * math.sqrt(dt)
