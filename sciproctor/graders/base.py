"""The grader interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from sciproctor.core.config import Settings
from sciproctor.core.units import Duration, Size, format_size
from sciproctor.record.results import Dataset, Result

MAX_OFFSET_MONTHS = 1200
MIN_MEMORY_BYTES = 256 << 20
STANDARD_MEMORY_BYTES = 4 << 30
MAX_MEMORY_BYTES = 4096 << 30


class GradeOptions(Settings):
    sandbox: str = "auto"
    offset: int | None = Field(None, ge=-MAX_OFFSET_MONTHS, le=MAX_OFFSET_MONTHS)
    """Months to shift the submission's calendar by, in place of the offset that it declares."""
    seeds: int = Field(1, ge=1, le=1000)
    sequential: bool = False
    """Estimate nothing, not even the checkpoints of a run that cannot be its best."""
    quick: bool = False
    """Let the grader estimate what is slow to compute. It then sets the result's `estimate`."""
    time_limit: Duration = 30 * 60
    """For each test."""
    memory: Size = STANDARD_MEMORY_BYTES
    """For each test."""
    jobs: int | None = Field(None, ge=1, le=4096)
    """How many tests may run at once. By default, one for each core."""
    cached: bool = True
    """Whether results are taken from the cache and kept in it."""
    packages: tuple[str, ...] = ()
    """What the run's condition added to the sandbox, which its submissions may import."""
    hidden: Sequence[Path] = ()
    """The grader's `hidden`, on its way to the sandbox."""
    trusted: bool = False
    """For the task's own models, whose tests may share a worker and see the record."""

    @model_validator(mode="after")
    def _is_quick_or_exact(self) -> Self:
        if self.quick and self.sequential:
            raise ValueError("--quick estimates and --sequential forbids that; choose one")
        return self

    @field_validator("memory")
    @classmethod
    def _holds_a_worker(cls, memory: int) -> int:
        if not MIN_MEMORY_BYTES <= memory <= MAX_MEMORY_BYTES:
            raise ValueError(
                f"must be from {format_size(MIN_MEMORY_BYTES)} to {format_size(MAX_MEMORY_BYTES)}"
            )
        return memory


class Grader(ABC):
    """Scores submissions against one dataset's references."""

    task: str
    dataset: Dataset
    version: str
    """Changes whenever a score could. It is part of the key under which results are cached."""
    mechanism: str | None = None
    """Of the model that made the data, as the task's `simplify` names it. None unless it is known."""
    hidden: Sequence[Path] = ()
    """Where the truth is kept. A submission cannot read these paths, even among the system's own files."""
    prose: Sequence[str] = ()
    """Files that the grader never reads. Submissions that differ only in these are graded once, unless
    their code opens one."""

    @abstractmethod
    async def grade(self, submission: Path, options: GradeOptions) -> Result:
        """Score a private copy of a submission. `options.sandbox` names a backend, never `auto`.

        A submission at fault raises `InvalidSubmission`; a fault of the harness raises anything else.
        """
