"""Fit a Lotka-Volterra model by regression. It knows nothing of predators having their fill."""

import shutil
from pathlib import Path

import numpy as np

seen = np.loadtxt("populations.csv", delimiter=",", skiprows=1)[:, 1:]
midway = np.sqrt(seen[1:] * seen[:-1])
rates = np.linalg.lstsq(np.c_[np.ones(len(midway)), midway], np.diff(np.log(seen), axis=0), rcond=None)[0]
Path("submission").mkdir(exist_ok=True)
np.savetxt("submission/rates.txt", rates)
shutil.copy(Path(__file__).with_name("model.py"), "submission")
print(rates)
