"""The truth, which stays on the host: a Rosenzweig-MacArthur system whose rates are drawn from a seed."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

OBSERVED_DAYS = 120
SAMPLES_A_DAY = 3
NOISE_SD = 0.15
"""Of a sample's log density."""
SPOILT_SHARE = 0.1
LEAD_DAYS = np.arange(31.0)
TRIALS = 12
LARGEST_DISTURBANCE = 3
_TYPICAL_RATES = np.array([0.8, 10.0, 1.0, 3.0, 0.6, 0.27])


@dataclass(frozen=True)
class Pond:
    samples: np.ndarray
    """By day, species and sample. NaN where it was spoilt."""
    trials: dict[str, np.ndarray]
    """For each score, the true densities by trial, day and species."""


def make_pond(seed: int) -> Pond:
    rng = np.random.default_rng(seed)
    rates = _TYPICAL_RATES * rng.uniform(0.9, 1.1, len(_TYPICAL_RATES))
    history = _simulate(rates, np.array([4.0, 2.0]), np.arange(OBSERVED_DAYS + 3.0 * TRIALS))
    samples = history[:OBSERVED_DAYS, :, None] * rng.lognormal(0, NOISE_SD, (OBSERVED_DAYS, 2, SAMPLES_A_DAY))
    spoilt = rng.random(samples.shape) < SPOILT_SHARE
    spoilt[:, :, 0] &= ~spoilt[:, :, 1:].all(axis=2)  # every day keeps a sample
    later = history[OBSERVED_DAYS::3]
    starts = {
        "forecast": later,
        "disturbance": later * LARGEST_DISTURBANCE ** rng.uniform(-1, 1, later.shape),
    }
    return Pond(
        np.where(spoilt, np.nan, samples.round(6)),
        {
            name: np.array([_simulate(rates, start, LEAD_DAYS) for start in each])
            for name, each in starts.items()
        },
    )


def _simulate(rates: np.ndarray, start: np.ndarray, days: np.ndarray) -> np.ndarray:
    growth, capacity, attack, half_saturation, efficiency, death = rates

    def log_tendency(_: float, logs: np.ndarray) -> list[float]:
        prey, predators = np.exp(logs)
        eaten = attack / (half_saturation + prey)
        return [growth * (1 - prey / capacity) - eaten * predators, efficiency * eaten * prey - death]

    return np.exp(
        solve_ivp(log_tendency, (0, days[-1]), np.log(start), t_eval=days, rtol=1e-8, atol=1e-10).y.T
    )
