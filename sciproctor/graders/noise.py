"""Whether one result beats another by more than the grader's noise."""

import math

from sciproctor.record.results import Result

NOISE_WIDTH = 2
"""A gap is beyond the noise when it exceeds this many standard deviations of the difference."""


def is_better(one: Result, other: Result) -> bool | None:
    """Of two scored results. None if the noise of either was not measured."""
    if not (one.uncertainty and other.uncertainty):
        return None
    ours, theirs = one.uncertainty["composite"], other.uncertainty["composite"]
    gap = min(one.composite - other.composite, ours.mean - theirs.mean)
    return gap > NOISE_WIDTH * math.hypot(ours.sd, theirs.sd)
