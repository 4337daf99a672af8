"""Resamples of a record, the same for every model, from which the sampling intervals come.

docs/intervals.md has the method, and `benchmarks/coverage.py` measures how often the intervals hold.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from sciproctor.graders.enso.references import Array

SCHEME = "enso-1"
"""Changes whenever the resamples do, since results are paired only under one scheme."""
RESAMPLES = 400
QUANTILE = 0.975


@dataclass(frozen=True)
class Resamples:
    weights: Array
    """How often each resample holds each item. The first row, of ones, is the record itself."""
    widening: float
    """Resamples of a few blocks vary less than new records would. This makes up for it, as in Student's t."""

    @classmethod
    @cache
    def of_blocks(cls, items: int, block: int) -> Self:
        """Runs of `block` items from anywhere in the record, whose end is joined to its start."""
        from scipy.special import ndtri, stdtrit  # slow to import, and only a grading gets here

        firsts = np.random.default_rng([items, block]).integers(items, size=(RESAMPLES, -(-items // block)))
        drawn = (firsts[:, :, None] + np.arange(block)).reshape(RESAMPLES, -1)[:, :items] % items
        weights = np.array([np.ones(items), *(np.bincount(row, minlength=items) for row in drawn)])
        blocks = items / block
        widening = stdtrit(blocks - 1, QUANTILE) / ndtri(QUANTILE) * math.sqrt(blocks / (blocks - 1))
        return cls(weights, float(widening))

    @np.errstate(all="ignore")
    def skills(self, ratios: Array) -> Array:
        """The skill in each resample, from the ratio of two errors under each row of `weights`."""
        own, resampled = ratios[0], ratios[1:]
        return skill(own * (resampled / own) ** self.widening if 0 < own < np.inf else resampled)


def skill(ratio: Array) -> Array:
    """From the ratio of a model's error to that of having no model. An undefined one shows no skill."""
    clipped: Array = np.clip(np.nan_to_num(1 - ratio), 0, 1)
    return clipped
