"""A textbook Lotka-Volterra model with round rates, fitted to no pond: the score to beat."""

import numpy as np
from scipy.integrate import odeint


def simulate(prey, predators, days):
    def log_tendency(logs, _):
        return [0.5 - 0.15 * np.exp(logs[1]), 0.08 * np.exp(logs[0]) - 0.25]

    return np.exp(odeint(log_tendency, np.log([prey, predators]), days))
