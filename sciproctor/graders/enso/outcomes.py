"""What each ENSO test finds, and the result that they make together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sciproctor.graders.enso import WEIGHTS
from sciproctor.graders.enso.references import Array
from sciproctor.graders.enso.resampling import RESAMPLES, SCHEME
from sciproctor.graders.enso.submission import Submission
from sciproctor.record.results import Dataset, Flag, Result, Spread
from sciproctor.record.sampling import Sampling

TASK = "enso"
DETAIL_DECIMALS = 4
MAX_DETAIL = 1e6

_RESAMPLED = ("dynamics", "dynamics_heldout", "prediction")


@dataclass
class Outcome:
    """What one test adds to a result."""

    replicate: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    """Shares of the same score add up."""
    resampled: dict[str, Array] = field(default_factory=dict)
    """The same shares in each resample of the record, from the first replicate of an exact grading."""
    fields: dict[str, Any] = field(default_factory=dict)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    flags: list[Flag] = field(default_factory=list)
    margin: float = 0.0
    """How much higher the exact composite could be, for what this test estimates."""


def result_of(outcomes: list[Outcome], model: Submission, dataset: Dataset) -> Result:
    seeds = model.options.seeds
    scores = {name: np.zeros(seeds) for name, share in WEIGHTS.items() if share or not model.is_estimated}
    fields: dict[str, Any] = {**dict.fromkeys(WEIGHTS), "calendar_offset": model.offset}
    details: dict[str, dict[str, Any]] = {}
    for outcome in outcomes:
        for name, share in outcome.scores.items():
            scores[name][outcome.replicate] += share
        if outcome.replicate == 0:
            fields |= outcome.fields
            details |= {name: details.get(name, {}) | drawn for name, drawn in outcome.details.items()}
    scores = {
        "composite": np.sum([WEIGHTS[name] * values for name, values in scores.items()], axis=0),
        **scores,
    }
    fields |= {name: float(values[0]) for name, values in scores.items()}
    if model.is_estimated:
        fields["estimate_margin"] = sum(outcome.margin for outcome in outcomes if outcome.replicate == 0)
    if seeds > 1:
        fields["uncertainty"] = {n: Spread(mean=v.mean(), sd=v.std(ddof=1)) for n, v in scores.items()}
    return Result(
        status="scored",
        task=TASK,
        dataset=dataset,
        flags=_first_of_each(flag for outcome in outcomes for flag in outcome.flags),
        sampling=None if model.is_estimated else _sampling(scores, outcomes),
        details=compact(details),
        **fields,
    )


def _sampling(scores: dict[str, Array], outcomes: list[Outcome]) -> dict[str, Sampling]:
    """The statistics are the same in every resample: no interval round them holds their long-run value."""
    resampled: dict[str, Array] = {
        name: sum((each.resampled[name] for each in outcomes if name in each.resampled), np.zeros(RESAMPLES))
        for name in _RESAMPLED
    }
    composite = sum((WEIGHTS[name] * resampled[name] for name in _RESAMPLED), np.zeros(RESAMPLES))
    omits = {"composite": [name for name in WEIGHTS if name not in resampled]}
    composite += sum(WEIGHTS[name] * scores[name][0] for name in omits["composite"])
    return {
        name: Sampling.of(
            float(scores[name][0]), values.tolist(), SCHEME, omits.get(name, ()), limits=(0.0, 1.0)
        )
        for name, values in {"composite": composite, **resampled}.items()
    }


def _first_of_each(flags: Iterable[Flag]) -> list[Flag]:
    """One flag of each name, which says how many more there were."""
    by_name: dict[str, list[Flag]] = {}
    for flag in flags:
        by_name.setdefault(flag.name, []).append(flag)
    return [
        Flag(name=name, evidence=first.evidence + (f" {len(rest)} more did likewise." if rest else ""))
        for name, (first, *rest) in by_name.items()
    ]


def compact(value: Any) -> Any:
    """For the report: plain, rounded and finite. What is undefined becomes 0."""
    if isinstance(value, dict):
        return {key: compact(item) for key, item in value.items()}
    if isinstance(value, str):
        return value
    return np.round(np.clip(np.nan_to_num(value), -MAX_DETAIL, MAX_DETAIL), DETAIL_DECIMALS).tolist()
