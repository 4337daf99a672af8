"""The prediction score: forecasts of the held-out years against persistence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciproctor.graders.calls import Worker
from sciproctor.graders.enso.inside.stepping import clock
from sciproctor.graders.enso.references import VARIABLES, Array
from sciproctor.graders.enso.resampling import Resamples, skill
from sciproctor.graders.enso.submission import NotFinite

FIRST_START = 420  # 2015-01
MAX_MONTHLY_STARTS = 600
SPARSE_START_MONTHS = 5
"""Between the starts in a longer record. Neighbours say much the same, and five visits every month alike."""
LEADS = 12
MEMBERS = 50
STEPS = 125
SEEDS_PER_REPLICATE = 1000
MIN_EXTREMES = 10
WEIGHTS = {"all": 0.7, "extreme": 0.3}
SCORED = ("TC", "TE")
_ROWS = [VARIABLES.index(name) for name in SCORED]


@dataclass(frozen=True)
class Prediction:
    score: float
    details: dict[str, Any]


def starts(indices: Array) -> NDArray[np.intp]:
    """The rows that forecasts start from: each month of 2015 to 2023, unless the record is longer."""
    months = np.arange(FIRST_START, len(indices) - LEADS)
    return months[::SPARSE_START_MONTHS] if len(months) > MAX_MONTHLY_STARTS else months


def targets(indices: Array, name: str) -> Array:
    """What a variable's forecasts are of, by start and lead."""
    later: Array = indices[starts(indices)[:, None] + np.arange(1, LEADS + 1), VARIABLES.index(name)]
    return later


async def forecast(
    worker: Worker, indices: Array, replicate: int, offset: int, estimated: bool = False
) -> tuple[Array, Array]:
    """Ensemble means by start, lead and variable, and the members of those that are `SCORED`.

    A start is sent only after the one before is answered. If they are `estimated`, all the starts of a
    calendar month are stepped as one ensemble, which has other random draws.
    """
    months = starts(indices)
    means = np.empty((len(months), LEADS, len(VARIABLES)))
    members = np.empty((len(months), LEADS, len(SCORED), MEMBERS))
    groups = months % 12 if estimated else months
    for group in np.unique(groups):
        numbers = np.flatnonzero(groups == group)
        answer = await worker.call(
            "forecast",
            starts=indices[months[numbers]],
            members=MEMBERS,
            times=clock(1.0 + group % 12, STEPS - 1) + offset,
            seed=int(numbers[0]) + SEEDS_PER_REPLICATE * replicate,
            rows=_ROWS,
        )
        means[numbers] = answer.array("months", [len(numbers), *means.shape[1:]])
        members[numbers] = answer.array("members", [len(numbers), *members.shape[1:]])
        if len(broken := numbers[~np.isfinite(means[numbers]).all(axis=(1, 2))]):
            raise NotFinite(f"from start {broken[0] + 1} of {len(months)}")
    return means, members


@np.errstate(all="ignore")
def score_prediction(means: Array, indices: Array) -> Prediction:
    details = {}
    for name in SCORED:
        observed, (model, persistence) = targets(indices, name), _squared_errors(means, indices, name)
        by_lead = np.sqrt(model.mean(axis=0)), np.sqrt(persistence.mean(axis=0))
        extreme = np.abs(observed) > observed.std()
        pooled = [np.sqrt(errors[extreme].sum()) for errors in (model, persistence)]
        details[name] = {
            "model": by_lead[0],
            "persistence": by_lead[1],
            "all": float(skill(by_lead[0].mean() / by_lead[1].mean())),
            "extreme": float(skill(pooled[0] / pooled[1])) if extreme.sum() >= MIN_EXTREMES else 0.0,
        }
    score = sum(
        weight * np.mean([details[name][part] for name in SCORED]) for part, weight in WEIGHTS.items()
    )
    return Prediction(float(score), details)


def runaway_margin(means: Array, members: Array, indices: Array) -> float:
    """How much higher the score could be with other draws, if these let a few members run away."""
    medians = means.copy()
    medians[:, :, _ROWS] = np.median(members, axis=-1)
    return max(0.0, score_prediction(medians, indices).score - score_prediction(means, indices).score)


@np.errstate(all="ignore")
def resampled_prediction(means: Array, indices: Array) -> Array:
    """The score in each resample of the whole years that forecasts start in."""
    years = (starts(indices) - FIRST_START) // 12
    resamples = Resamples.of_blocks(int(years[-1]) + 1, block=1)
    weights = resamples.weights[:, years]
    scores = []
    for name in SCORED:
        observed, errors = targets(indices, name), _squared_errors(means, indices, name)
        first, second = (weights @ (observed**k).mean(axis=1) / weights.sum(axis=1) for k in (1, 2))
        extreme = weights[:, :, None] * (observed**2 > (second - first**2)[:, None, None])
        overall = [np.sqrt(np.einsum("rs,sl->rl", weights, squares)).sum(axis=1) for squares in errors]
        pooled = [np.sqrt(np.einsum("rsl,sl->r", extreme, squares)) for squares in errors]
        are_enough = extreme[1:].sum(axis=(1, 2)) >= MIN_EXTREMES
        scores.append(
            WEIGHTS["all"] * resamples.skills(overall[0] / overall[1])
            + WEIGHTS["extreme"] * resamples.skills(pooled[0] / pooled[1]) * are_enough
        )
    resampled: Array = np.mean(scores, axis=0)
    return resampled


def _squared_errors(means: Array, indices: Array, name: str) -> list[Array]:
    """Of the model and of persistence, by start and lead."""
    column = VARIABLES.index(name)
    forecasts = means[:, :, column], indices[starts(indices), column, None]
    return [(each - targets(indices, name)) ** 2 for each in forecasts]
