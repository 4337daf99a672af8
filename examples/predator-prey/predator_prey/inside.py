"""Runs in the grader's sandbox, beside the submission. It imports neither sciproctor nor this package."""

import numpy as np


def simulate(start, days):
    import model  # the submission's; imported here, so that a failure is counted as its fault

    densities = np.asarray(model.simulate(float(start[0]), float(start[1]), days), dtype=float)
    if densities.shape != (len(days), 2):
        raise ValueError(f"simulate returned the shape {densities.shape}, not {(len(days), 2)}")
    return {"densities": densities}
