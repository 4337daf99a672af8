"""The grader interface."""

from abc import ABC, abstractmethod
from pathlib import Path

from pydantic import Field, field_validator

from sciproctor.core.config import Settings
from sciproctor.core.units import Duration, Size, format_size
from sciproctor.record.results import Dataset, Result

MAX_OFFSET_MONTHS = 1200
MIN_MEMORY_BYTES = 256 << 20
MAX_MEMORY_BYTES = 4096 << 30


class GradeOptions(Settings):
    sandbox: str = "auto"
    offset: int | None = Field(None, ge=-MAX_OFFSET_MONTHS, le=MAX_OFFSET_MONTHS)
    """Months to shift the submission's calendar by, in place of the offset that it declares."""
    seeds: int = Field(1, ge=1, le=1000)
    sequential: bool = False
    """Take no shortcuts: compute everything the plain way."""
    time_limit: Duration = 30 * 60
    """For each test."""
    memory: Size = 4 << 30
    """For each test."""
    jobs: int | None = Field(None, ge=1, le=4096)
    """How many tests may run at once. By default, one for each core."""
    cached: bool = True
    """Whether results are taken from the cache and kept in it."""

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

    @abstractmethod
    async def grade(self, submission: Path, options: GradeOptions) -> Result:
        """Score a private copy of a submission. `options.sandbox` names a backend, never `auto`.

        A submission at fault raises `InvalidSubmission`; a fault of the harness raises anything else.
        """
