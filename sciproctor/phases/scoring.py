"""Grading a run: every checkpoint, the task's yardsticks beside them, and which checkpoint is the result."""

import asyncio
import copy
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sciproctor.core.errors import InputError
from sciproctor.core.trees import TreeTooLarge, read_tree
from sciproctor.graders.base import GradeOptions, Grader
from sciproctor.graders.noise import is_better
from sciproctor.graders.slots import job_count
from sciproctor.graders.submissions import grade_submission, invalid_result, is_interrupted
from sciproctor.graders.workers import in_order
from sciproctor.record.folder import RunFolder
from sciproctor.record.results import Flag, Result, RunScores
from sciproctor.record.state import CheckpointState
from sciproctor.record.summary import summarize_run
from sciproctor.sandbox.choose import choose_backend
from sciproctor.tasks.base import Task
from sciproctor.tasks.lookup import load_task


@dataclass(frozen=True)
class Graded:
    """One more submission has been graded."""

    label: str
    result: Result
    done: int
    total: int


Progress = Callable[[Graded], None]


async def grade_run(
    run: RunFolder, options: GradeOptions, *, data: str | None = None, progress: Progress | None = None
) -> RunScores:
    """Grade the checkpoints that exist, and save the scores if they are the run's own.

    Scores on other data or at another offset are not saved, and nor are those that bypass the cache.
    """
    task, grader = await asyncio.to_thread(task_and_grader, run, data)
    state = await asyncio.to_thread(run.state)
    yardsticks: Mapping[str, Path] = {}
    if state.checkpoints:
        yardsticks = await asyncio.to_thread(task.yardsticks)
        options = await asyncio.to_thread(with_sandbox, run, options)
    count = len(state.checkpoints)
    grading = _Grading(grader, options, count + len(yardsticks), progress)
    results = await in_order(
        [partial(grading.checkpoint, run, checkpoint) for checkpoint in state.checkpoints]
        + [partial(grading.yardstick, name, folder) for name, folder in yardsticks.items()]
    )
    beside = dict(zip(yardsticks, results[count:], strict=True))
    scores = summarize(results[:count], beside, run.settings.condition.name, state.flags)
    if grader.dataset == run.info.dataset and options.offset is None and options.cached:
        await asyncio.to_thread(_save, run, scores)
    return scores


async def checkpoint_grader(
    run: RunFolder, options: GradeOptions
) -> Callable[[CheckpointState], Awaitable[Result]]:
    """Grades single checkpoints just as `grade_run` does, which then finds them in the cache."""
    _, grader = await asyncio.to_thread(task_and_grader, run, None)
    options = await asyncio.to_thread(with_sandbox, run, options)
    return partial(_Grading(grader, options, 0, None).checkpoint, run)


async def grade_beside(
    grader: Grader,
    folder: Path,
    yardsticks: Mapping[str, Path],
    options: GradeOptions,
    progress: Progress | None = None,
) -> dict[str, Result]:
    """The yardsticks to show beside the submission in `folder`."""
    others = {name: path for name, path in yardsticks.items() if path != folder}
    grading = _Grading(grader, options, len(others), progress)
    results = await in_order(partial(grading.yardstick, name, path) for name, path in others.items())
    return dict(zip(others, results, strict=True))


def summarize(
    checkpoints: list[Result], yardsticks: dict[str, Result], condition: str, flags: Sequence[Flag] = ()
) -> RunScores:
    scores = RunScores(condition=condition, flags=list(flags), checkpoints=checkpoints, yardsticks=yardsticks)
    valid = [result for result in checkpoints if result.status == "scored"]
    scores.final = checkpoints[-1] if checkpoints else None
    scores.best = max(reversed(valid), key=lambda result: result.composite, default=scores.final)
    if scores.final and scores.best:
        scores.best_is_better = scores.best.status != scores.final.status or is_better(
            scores.best, scores.final
        )
        if valid and scores.final.status == "invalid":
            scores.last_valid = valid[-1]
    return scores


class _Grading:
    def __init__(self, grader: Grader, options: GradeOptions, total: int, progress: Progress | None) -> None:
        self._grader, self._options, self._total, self._progress = grader, options, total, progress
        self._done = 0
        self._open = asyncio.Semaphore(job_count(options) + 1)  # each holds a copy of its folder
        self._same_content: dict[str, asyncio.Lock] = {}

    async def checkpoint(self, run: RunFolder, checkpoint: CheckpointState) -> Result:
        if checkpoint.refused:
            result = invalid_result(self._grader, checkpoint.refused)
        else:
            # A repeat waits for its twin, and then finds it in the cache.
            async with self._same_content.setdefault(checkpoint.digest, asyncio.Lock()), self._open:
                folder = run.checkpoint(checkpoint.number)
                result = await grade_submission(self._grader, folder, self._options)
                result.flags = result.flags + await asyncio.to_thread(_changes, folder, checkpoint)
        result.checkpoint = checkpoint.number
        return self._report(f"checkpoint {checkpoint.number}", result)

    async def yardstick(self, name: str, folder: Path) -> Result:
        """With its own calendar and one seed, so that a dataset's yardsticks are graded only once."""
        options = GradeOptions(**self._options.model_dump(include={"sandbox", "jobs", "cached"}))
        async with self._open:
            return self._report(name, await grade_submission(self._grader, folder, options, trusted=True))

    def _report(self, label: str, result: Result) -> Result:
        self._done += 1
        if self._progress:
            self._progress(Graded(label, result, self._done, self._total))
        return result


def _changes(folder: Path, checkpoint: CheckpointState) -> list[Flag]:
    try:
        if read_tree(folder).digest() == checkpoint.digest:
            return []
    except TreeTooLarge:
        pass
    return [Flag(name="checkpoint_changed", evidence="Its files are no longer those that the run recorded.")]


def task_and_grader(run: RunFolder, data: str | None) -> tuple[Task, Grader]:
    task = load_task(run.settings.task, run.settings.data if data is None else data)
    grader = copy.copy(task.grader())
    if grader.dataset.digest == run.info.dataset.digest:
        grader.dataset = run.info.dataset  # which also knows of the fields that the agent was given
    elif data is None:
        raise InputError(
            f"the dataset {run.settings.data} is no longer the one that this run was set on; "
            "name the original with --data, or this one to grade on it all the same"
        )
    return task, grader


def with_sandbox(run: RunFolder, options: GradeOptions) -> GradeOptions:
    """The one that was asked for, else the run's own if it isolates, else the best on this machine.

    The record may be a stranger's, so nothing in it can have its checkpoints run without isolation.
    """
    if options.sandbox != "auto":
        return options
    with suppress(InputError):
        if (own := choose_backend(run.settings.sandbox)).isolated:
            return options.model_copy(update={"sandbox": own.name})
    return options.model_copy(update={"sandbox": choose_backend("auto").name})


def _save(run: RunFolder, scores: RunScores) -> None:
    """Unless the folder is read-only, or a grading that began later has already saved more checkpoints.

    A result whose grading was interrupted never takes the place of a whole one.
    """
    try:
        saved = run.scores()
    except InputError:
        saved = None
    is_stale = saved and len(scores.checkpoints) < len(saved.checkpoints) <= len(run.state().checkpoints)
    if saved:
        earlier = {old.checkpoint: old for old in saved.checkpoints}
        kept = [_whole(new, earlier.get(new.checkpoint)) for new in scores.checkpoints]
        beside = {name: _whole(new, saved.yardsticks.get(name)) for name, new in scores.yardsticks.items()}
        scores = summarize(kept, beside, scores.condition, scores.flags)
    if os.access(run.path, os.W_OK) and not is_stale:
        run.save_scores(scores)
        summarize_run(run.path)  # so that even the first leaderboard need not read the log


def _whole(new: Result, old: Result | None) -> Result:
    return old if old and is_interrupted(new) and not is_interrupted(old) else new
