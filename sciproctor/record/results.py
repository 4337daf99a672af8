"""Scores as they are stored and printed."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class Dataset(BaseModel):
    """Which data a run or a score rests on. Results are ranked together only if `digest` is the same."""

    name: str
    digest: str
    """Of the graders' references."""
    comparable: bool = False
    """Whether figures on it can be compared with the task's published ones."""
    notes: list[str] = []
    """Why not, and anything else a reader should know, such as which fields are stand-ins."""


class Flag(BaseModel):
    """Something that a reader of the score should know."""

    name: str
    evidence: str


class Spread(BaseModel):
    mean: float
    sd: float


class Result(BaseModel):
    """One graded submission. A task's own scores are further fields, named by its `Task.scores`."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    status: Literal["scored", "invalid"]
    reason: str | None = None
    composite: float = 0.0
    """0 when invalid."""
    flags: list[Flag] = []
    task: str
    dataset: Dataset
    uncertainty: dict[str, Spread] | None = None
    """Each score over the replicates, when more than one seed was asked for."""
    checkpoint: int | None = None
    details: dict[str, Any] = {}
    """What the task's report draws. It is stored, but left out of `--json`, and is no stable interface."""

    def score(self, name: str) -> float | None:
        value = getattr(self, name, None)
        return float(value) if isinstance(value, int | float) else None

    def public(self) -> dict[str, Any]:
        """As `--json` prints it."""
        absent = {name for name in ("reason", "uncertainty", "checkpoint") if getattr(self, name) is None}
        return self.model_dump(mode="json", exclude={"details", *absent})


class RunScores(BaseModel):
    """A run's `scores.json`."""

    format: Literal[1] = 1
    condition: str
    flags: list[Flag] = []
    """About the run as a whole, such as a sandbox that isolates nothing."""
    final: Result | None = None
    """The result of the run. None if there is no checkpoint."""
    best: Result | None = None
    best_is_better: bool | None = None
    """Whether `best` beats `final` by more than the grader's noise. None if the noise was not measured."""
    last_valid: Result | None = None
    """Only when `final` is invalid."""
    checkpoints: list[Result] = []
    yardsticks: dict[str, Result] = {}
    """The task's own models on the same data, such as `reference`."""

    def public(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {
            **self.model_dump(mode="json", include={"condition", "flags", "best_is_better"}),
            "final": self.final.public() if self.final else None,
            "best": self.best.public() if self.best else None,
            **({"last_valid": self.last_valid.public()} if self.last_valid else {}),
            "checkpoints": [result.public() for result in self.checkpoints],
            "yardsticks": {name: result.public() for name, result in self.yardsticks.items()},
        }


class Reduction(Result):
    """A submission refitted within one family of models, and graded."""

    family: str
    qualifies: bool
    path: str
    shortfalls: list[str] = []
    """Why it does not qualify."""


class Simplification(BaseModel):
    original: Result
    reductions: list[Reduction]
    family: str | None
    """The verdict: a family, `undecided`, or None when there is none."""
    explanation: str
