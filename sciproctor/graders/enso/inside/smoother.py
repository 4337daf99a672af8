"""The ensemble Kalman smoother's arithmetic. For a stranger's exact score it runs on the host."""

import numpy as np

from .stepping import Array

MEMBERS = 500
LAG_MONTHS = 3
INITIAL_SPREAD = 0.1  # of each variable's scale
OBSERVATION_ERROR = 0.05


class Smoother:
    def __init__(self, record: Array, scales: Array, rows: list[int], seed: int) -> None:
        """It observes these `rows` of the state."""
        self._rows, scale = np.array(rows), scales[:, None]
        self._observed, self._error = record[:, rows, None], OBSERVATION_ERROR * scale[rows]
        self.rng = np.random.default_rng(seed)
        """The model draws from it too."""
        self.estimates = np.zeros_like(record)
        self._ensembles = np.empty((LAG_MONTHS + 1, len(scale), MEMBERS))
        self.ensemble: Array = self._ensembles[-1]
        """Of the latest month, from which the model goes on."""
        self.ensemble[:] = record[0, :, None] + INITIAL_SPREAD * scale * self.rng.standard_normal(
            self.ensemble.shape
        )

    @np.errstate(all="ignore")
    def update(self, month: int, ensemble: Array) -> bool:
        """Correct the model's ensemble for a month, and those before it. Returns whether they are finite."""
        self._ensembles[:-1], self._ensembles[-1] = self._ensembles[1:], ensemble
        stacked = self._ensembles[-1 - month :].reshape(-1, MEMBERS)
        forecast = self.ensemble.take(self._rows, axis=0)
        noise = self._error * self.rng.standard_normal(forecast.shape)
        spread = forecast - forecast.sum(axis=1, keepdims=True) / MEMBERS
        try:
            gain = np.linalg.solve(spread @ spread.T + noise @ noise.T, spread @ stacked.T).T
        except np.linalg.LinAlgError:
            gain = np.full((len(stacked), len(forecast)), np.nan)
        stacked += gain @ (self._observed[month] + noise - forecast)
        means = (stacked.sum(axis=1) / MEMBERS).reshape(-1, len(ensemble))
        self.estimates[month + 1 - len(means) : month + 1] = means
        return bool(np.isfinite(means).all())
