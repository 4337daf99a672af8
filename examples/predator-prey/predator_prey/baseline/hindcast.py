"""How far the model strays from the observations within ten days."""

import sys
from pathlib import Path

import numpy as np

if Path("submission/model.py").exists():
    sys.path.insert(0, "submission")
    from model import simulate

    seen = np.loadtxt("populations.csv", delimiter=",", skiprows=1)[:, 1:]
    errors = [
        np.log(simulate(*seen[day], np.arange(10.0)) / seen[day : day + 10]) for day in range(0, 110, 10)
    ]
    print(f"Error in log density: {np.sqrt(np.mean(np.square(errors))):.3f}")
else:
    print("There is no model yet.")
