"""An ENSO submission as the host sees it: its two JSON files, and workers that have loaded its model."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from sciproctor.core.config import MAX_CONFIG_BYTES, parse_json
from sciproctor.core.errors import InputError, InvalidSubmission
from sciproctor.core.trees import read_file
from sciproctor.graders.base import MAX_OFFSET_MONTHS, GradeOptions
from sciproctor.graders.calls import Worker
from sciproctor.graders.workers import run_test

MAX_PARAMS_BYTES = 16 << 20

_INSIDE = Path(__file__).with_name("inside")
_SCRIPT = [_INSIDE / name for name in ("worker.py", "stepping.py", "memory.py", "probes.py", "smoother.py")]

T = TypeVar("T")


class NotFinite(Exception):
    """The model's state overflowed during a test, which then scores 0."""


@dataclass(frozen=True)
class Submission:
    folder: Path
    params: dict[str, Any]
    offset: int
    """Months to add to `t`."""
    options: GradeOptions
    is_estimated: bool = False

    @classmethod
    def read(cls, folder: Path, options: GradeOptions) -> Self:
        """`folder` is a private copy, and `options.sandbox` names a backend."""
        if not (folder / "model.py").is_file():
            below = sorted(file.relative_to(folder).as_posix() for file in folder.glob("*/model.py"))
            raise InvalidSubmission("there is no model.py" + (f", but there is {below[0]}" if below else ""))
        params = _read_object(folder, "params.json", MAX_PARAMS_BYTES)
        if params is None:
            raise InvalidSubmission("there is no params.json")
        return cls(
            folder, params, _declared_offset(folder) if options.offset is None else options.offset, options
        )

    @property
    def is_guarded(self) -> bool:
        """Whether each test has a fresh worker, which sees nothing ahead: for a stranger's exact score."""
        return not (self.is_estimated or self.options.trusted)

    async def run(self, name: str, test: Callable[[Worker], Awaitable[T]]) -> T:
        """Run `test` with a worker, after its `load(params)`."""

        async def loaded(worker: Worker) -> T:
            await worker.call("load", params=self.params)
            return await test(worker)

        return await run_test(name, _SCRIPT, self.folder, self.options, loaded, warm=not self.is_guarded)


def _declared_offset(folder: Path) -> int:
    meta = _read_object(folder, "meta.json", MAX_CONFIG_BYTES) or {}
    written = [value for key, value in meta.items() if re.sub("[ _-]", "", key.lower()) == "calendaroffset"]
    if len(written) > 1:
        raise InvalidSubmission("meta.json gives calendar_offset more than once")
    if not written or written[0] is None:
        return 0
    try:
        months = float(str(written[0]).replace("−", "-"))
    except ValueError:
        months = float("nan")
    if not (months.is_integer() and abs(months) <= MAX_OFFSET_MONTHS):
        raise InvalidSubmission(
            f"meta.json: calendar_offset must be a whole number of months within ±{MAX_OFFSET_MONTHS}, "
            f"not {written[0]!r:.60}"
        )
    return int(months)


def _read_object(folder: Path, name: str, max_bytes: int) -> dict[str, Any] | None:
    try:
        content = read_file(folder, name, max_bytes)
        if content is None:
            return None
        document = parse_json(content, name)
    except InputError as error:
        raise InvalidSubmission(str(error)) from None
    if not isinstance(document, dict):
        raise InvalidSubmission(f"{name} must hold one JSON object, in braces")
    return document
