"""Grading a folder with any task's grader: the private copy, the cache, and faults as invalid results."""

import asyncio
import hashlib
import json
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from sciproctor.core.errors import InputError, InvalidSubmission
from sciproctor.core.files import cache_dir, write_atomic
from sciproctor.core.trees import Tree, TreeTooLarge, digest_of, read_tree
from sciproctor.graders.base import GradeOptions, Grader
from sciproctor.graders.calls import Interrupted, OutOfMemory
from sciproctor.graders.workers import scratch_folder, workers_of_a_grading
from sciproctor.record.results import GradedWith, Result
from sciproctor.sandbox.choose import choose_backend

CACHE_FORMAT = 2


async def grade_submission(
    grader: Grader, folder: Path, options: GradeOptions, *, trusted: bool = False
) -> Result:
    """The folder's result. Only a `trusted` one may run without isolation when the sandbox is `auto`."""
    backend = await asyncio.to_thread(choose_backend, options.sandbox, trusted=trusted)
    settled = {"sequential": not options.quick, "hidden": grader.hidden, "trusted": trusted}
    options = options.model_copy(update={"sandbox": backend.name, **settled})
    try:
        tree = await asyncio.to_thread(_read, folder)
    except TreeTooLarge as error:
        return invalid_result(grader, str(error))
    runtime = await asyncio.to_thread(backend.prepare)
    hashes = tree.hashes()
    whole, less_prose = (
        _digest(digest_of(each), grader.task, grader.version, grader.dataset.digest)
        for each in (hashes, {name: "" if name in grader.prose else value for name, value in hashes.items()})
    )

    def entry(source: str, quick: bool) -> Path:
        deciding = options.model_dump(include={"sandbox", "offset", "seeds", "memory", "trusted"})
        key = _digest(CACHE_FORMAT, source, deciding, quick, dict(runtime), *options.packages)
        return cache_dir() / "results" / f"{key}.json"

    recalled = (_recall(entry(source, options.quick)) for source in (whole, less_prose))
    if not (result := next(filter(None, recalled), None) if options.cached else None):
        async with workers_of_a_grading(grader.prose) as workers:
            result = await _grade_copy(grader, tree, options, whole)
        source = whole if workers.may_have_opened_prose else less_prose
        if options.cached and not result.is_interrupted:
            _keep(entry(source, options.quick), result)
            if options.quick and result.status == "scored" and not result.estimate:
                _keep(entry(source, quick=False), result)
    if result.graded_with:
        result.graded_with.source = whole
    return _with_skipped(result.model_copy(update={"dataset": grader.dataset}), tree.skipped)


@asynccontextmanager
async def private_copy(
    folder: Path, options: GradeOptions, *, trusted: bool = False
) -> AsyncIterator[tuple[Path, GradeOptions]]:
    """What `run_test` needs, for work other than grading: a copy, and options that name a backend."""
    backend = await asyncio.to_thread(choose_backend, options.sandbox, trusted=trusted)
    with _written(await asyncio.to_thread(_read, folder)) as copy:
        yield copy, options.model_copy(update={"sandbox": backend.name, "trusted": False})


def invalid_result(grader: Grader, reason: str) -> Result:
    return Result(status="invalid", reason=reason, task=grader.task, dataset=grader.dataset)


def _with_skipped(result: Result, skipped: list[str]) -> Result:
    """Add to an invalid result's reason what was left out of the copy, which may be the cause."""
    if result.status != "invalid" or not skipped:
        return result
    names = ", ".join(skipped[:5]) + (", …" if len(skipped) > 5 else "")
    reason = f"{result.reason} (links and unreadable or special files are left out: {names})"
    return result.model_copy(update={"reason": reason})


async def _grade_copy(grader: Grader, tree: Tree, options: GradeOptions, source: str) -> Result:
    how = GradedWith(source=source, seeds=options.seeds, memory=options.memory)
    with _written(tree) as copy:
        try:
            result = await grader.grade(copy, options)
        except (Interrupted, MemoryError) as error:
            ours = "the scorer itself ran out of memory on this machine"
            reason = ours if isinstance(error, MemoryError) else str(error)
            result = Result(status="pending", reason=reason, task=grader.task, dataset=grader.dataset)
        except InvalidSubmission as error:
            result = invalid_result(grader, str(error))
            how.out_of_memory = isinstance(error, OutOfMemory)
    return result.model_copy(update={"graded_with": how})


def _read(folder: Path) -> Tree:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder" if folder.exists() else f"{folder} does not exist")
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"cannot read {folder}: permission denied")
    return read_tree(folder.resolve())


@contextmanager
def _written(tree: Tree) -> Iterator[Path]:
    with scratch_folder() as scratch:
        tree.write(scratch / "submission")
        yield scratch / "submission"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _keep(entry: Path, result: Result) -> None:
    with suppress(OSError):  # a full cache must not lose the result
        entry.parent.mkdir(exist_ok=True)
        write_atomic(entry, result.model_dump_json())


def _recall(entry: Path) -> Result | None:
    try:
        return Result.model_validate_json(entry.read_bytes())
    except (OSError, ValueError):
        return None
