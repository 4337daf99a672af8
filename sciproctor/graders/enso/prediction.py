"""The prediction score: forecasts of the held-out years against persistence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sciproctor.graders.enso.inside.stepping import clock
from sciproctor.graders.enso.references import VARIABLES, Array
from sciproctor.graders.enso.submission import NotFinite
from sciproctor.graders.workers import Worker

FIRST_START = 420  # 2015-01
STARTS = 108
LEADS = 12
MEMBERS = 50
STEPS = 125
SEEDS_PER_REPLICATE = 1000
MIN_EXTREMES = 10
WEIGHTS = {"all": 0.7, "extreme": 0.3}
SCORED = ("TC", "TE")


@dataclass(frozen=True)
class Prediction:
    score: float
    details: dict[str, Any]


async def forecast(worker: Worker, indices: Array, replicate: int, offset: int) -> Array:
    """Ensemble means by start, lead and variable. A start is sent only after the one before is answered."""
    forecasts = np.empty((STARTS, LEADS, len(VARIABLES)))
    for start in range(STARTS):
        answer = await worker.call(
            "forecast",
            start=indices[FIRST_START + start],
            members=MEMBERS,
            times=clock(1.0 + start % 12, STEPS - 1) + offset,
            seed=start + SEEDS_PER_REPLICATE * replicate,
        )
        forecasts[start] = answer.array("months", forecasts.shape[1:])
        if not np.isfinite(forecasts[start]).all():
            raise NotFinite(f"from start {start + 1} of {STARTS}")
    return forecasts


@np.errstate(all="ignore")
def score_prediction(forecasts: Array, indices: Array) -> Prediction:
    starts = FIRST_START + np.arange(STARTS)[:, None]
    details = {}
    for name in SCORED:
        column = VARIABLES.index(name)
        targets = indices[starts + np.arange(1, LEADS + 1), column]
        model, persistence = (
            (forecasts[:, :, column] - targets) ** 2,
            (indices[starts, column] - targets) ** 2,
        )
        by_lead = np.sqrt(model.mean(axis=0)), np.sqrt(persistence.mean(axis=0))
        extreme = np.abs(targets) > targets.std()
        pooled = [np.sqrt(errors[extreme].sum()) for errors in (model, persistence)]
        details[name] = {
            "model": by_lead[0],
            "persistence": by_lead[1],
            "all": _skill(by_lead[0].mean(), by_lead[1].mean()),
            "extreme": _skill(*pooled) if extreme.sum() >= MIN_EXTREMES else 0.0,
        }
    score = sum(
        weight * np.mean([details[name][part] for name in SCORED]) for part, weight in WEIGHTS.items()
    )
    return Prediction(float(score), details)


def _skill(model_error: np.floating[Any], persistence_error: np.floating[Any]) -> float:
    return float(np.clip(np.nan_to_num(1 - model_error / persistence_error), 0, 1))
