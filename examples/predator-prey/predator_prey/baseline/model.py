"""Each species grows at a rate that is linear in both densities."""

from pathlib import Path

import numpy as np
from scipy.integrate import odeint

RATES = np.loadtxt(Path(__file__).with_name("rates.txt"))
LARGEST_LOG_DENSITY = 4


def simulate(prey, predators, days):
    def log_tendency(logs, _):
        return np.r_[1, np.exp(np.minimum(logs, LARGEST_LOG_DENSITY))] @ RATES

    return np.exp(odeint(log_tendency, np.log([prey, predators]), days))
