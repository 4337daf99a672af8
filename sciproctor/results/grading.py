"""Grading a run: every checkpoint, the task's yardsticks beside them, and which checkpoint is the result."""

import asyncio
import copy
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sciproctor.core.errors import InputError
from sciproctor.core.trees import TreeTooLarge, read_tree
from sciproctor.core.units import format_size
from sciproctor.graders.base import STANDARD_MEMORY_BYTES, GradeOptions, Grader
from sciproctor.graders.slots import job_count
from sciproctor.graders.submissions import grade_submission, invalid_result
from sciproctor.graders.workers import in_order
from sciproctor.record.folder import RunFolder
from sciproctor.record.results import CHANGED_FLAG, EXTRA_MEMORY_FLAG, Flag, Result, RunScores
from sciproctor.record.state import CheckpointState, RunState
from sciproctor.results.mechanism import find_mechanism, known_mechanism
from sciproctor.results.rules import better_of, is_own_grading, run_scores, to_confirm, with_sandbox
from sciproctor.results.summary import summarize_run
from sciproctor.tasks.base import Task, load_task


@dataclass(frozen=True)
class Graded:
    """One more submission has been graded."""

    label: str
    result: Result
    done: int
    total: int
    is_poorer: bool = False
    """Whether the run keeps an earlier and better grading in its place."""
    is_final: bool = False

    def __str__(self) -> str:
        return f"[{self.done}/{self.total}] {self.label}{' (final)' * self.is_final}: {self.result.brief()}"


OnGraded = Callable[[Graded], None]
GradeFolder = Callable[[Path, GradeOptions, bool], Awaitable[Result]]
"""Given a submission, the options, and whether it is trusted."""


async def grade_run(
    run: RunFolder,
    options: GradeOptions,
    *,
    data: str | None = None,
    progress: OnGraded | None = None,
    elsewhere: GradeFolder | None = None,
    simplify: bool = False,
) -> RunScores:
    """Grade the checkpoints that exist, and save the scores if they are the run's own.

    The final, best and last valid checkpoints are exact, and the others may be estimates. Where the saved
    scores hold a better grading, that is kept and returned. Scores on other data, at another offset, `quick`
    or bypassing the cache are not the run's own. `elsewhere` grades each folder in place of this machine.
    A finished run's mechanism is found if a known one made the data, or with `simplify`.
    """
    state = await asyncio.to_thread(run.state)
    task, grader = await asyncio.to_thread(task_and_grader, run, data, state)
    yardsticks = await asyncio.to_thread(task.yardsticks) if state.checkpoints else {}
    if state.checkpoints and not elsewhere:
        options = await asyncio.to_thread(with_sandbox, run, options)
    is_own = is_own_grading(run, grader.dataset, options)
    saved = await asyncio.to_thread(saved_scores, run) if is_own else None
    grading = _Grading(grader, options, len(state.checkpoints) + len(yardsticks), progress, saved, elsewhere)
    jobs: list[Callable[[], Awaitable[Any]]] = [
        partial(grading.curve, run, state.checkpoints),
        partial(grading.yardsticks, yardsticks),
    ]
    # The tests of the task's own models take turns, so a slow yardstick would hold such a final score up.
    results, beside = [await job() for job in jobs] if options.trusted else await in_order(jobs)
    flags = [*state.flags, *grading.flags.values()]
    scores = run_scores(results, beside, run.settings.condition.name, flags, task.noise)
    if not is_own:
        return scores
    scores.mechanism_due = bool(grader.mechanism and state.finished)
    scores = await asyncio.to_thread(_save, run, scores, task.noise)
    if (grader.mechanism or simplify) and state.finished and not (scores.mechanism or elsewhere):
        scores.mechanism, scores.mechanism_due = await find_mechanism(run, task, scores, options), False
        scores = await asyncio.to_thread(_save, run, scores, task.noise)
    return scores


async def checkpoint_grader(
    run: RunFolder, options: GradeOptions, *, data: str | None = None
) -> Callable[[CheckpointState], Awaitable[Result]]:
    """Estimates single checkpoints, as `grade_run` would."""
    _, grader = await asyncio.to_thread(task_and_grader, run, data)
    options = await asyncio.to_thread(with_sandbox, run, options)
    return partial(_Grading(grader, options).checkpoint, run, quick=True)


async def grade_yardsticks(task: Task, options: GradeOptions) -> dict[str, Result]:
    return await _Grading(task.grader(), options).yardsticks(task.yardsticks())


class _Grading:
    def __init__(
        self,
        grader: Grader,
        options: GradeOptions,
        total: int = 0,
        progress: OnGraded | None = None,
        saved: RunScores | None = None,
        elsewhere: GradeFolder | None = None,
    ) -> None:
        self._grader, self._options, self._total, self._progress = grader, options, total, progress
        self._saved = saved or RunScores(condition="")
        self.flags: dict[int, Flag] = {}
        """For the run as a whole, by the checkpoint that they concern."""
        self._done = 0
        self._final: int | None = None
        self._grade = elsewhere or self._grade_here
        self._open = asyncio.Semaphore(job_count(options) + 1)  # each holds a copy of its folder
        self._same_content: dict[str, asyncio.Lock] = {}

    async def _grade_here(self, folder: Path, options: GradeOptions, trusted: bool) -> Result:
        return await grade_submission(self._grader, folder, options, trusted=trusted)

    async def curve(self, run: RunFolder, checkpoints: Sequence[CheckpointState]) -> list[Result]:
        """From the final one backwards, and then exactly until no estimate could be best or last valid."""
        exact = self._exact_from_the_start(checkpoints)
        self._final = checkpoints[-1].number if checkpoints else None
        results = await in_order(
            partial(self.checkpoint, run, each, quick=_model_of(each) not in exact)
            for each in reversed(checkpoints)
        )
        results.reverse()
        while not self._options.quick:
            unsure = {result.checkpoint for result in to_confirm(results)}
            digests = {_model_of(each) for each in checkpoints if each.number in unsure} - exact
            if not digests:
                break
            exact |= digests
            due = {index: each for index, each in enumerate(checkpoints) if _model_of(each) in digests}
            self._total += len(due)
            again = await in_order(partial(self.checkpoint, run, each, quick=False) for each in due.values())
            for index, result in zip(due, again, strict=True):
                results[index] = result
        return results

    def _exact_from_the_start(self, checkpoints: Sequence[CheckpointState]) -> set[str]:
        """By model: the final checkpoint, and those whose saved score an estimate would be poorer than."""
        if self._options.quick:
            return set()
        numbers = {
            each.checkpoint for each in self._saved.checkpoints if each.is_exact or each.is_unconfirmed
        }
        return {
            _model_of(each)
            for each in checkpoints
            if self._options.sequential or each.number in numbers or each is checkpoints[-1]
        }

    async def checkpoint(self, run: RunFolder, checkpoint: CheckpointState, *, quick: bool) -> Result:
        folder = run.checkpoint(checkpoint.number)
        if checkpoint.refused:
            result = invalid_result(self._grader, checkpoint.refused)
        elif not folder.is_dir():  # lost, or dropped from a copy for being empty
            result = invalid_result(self._grader, "it holds no files")
            result.flags = changes(folder, checkpoint)
        else:
            # A repeat waits for its twin, and then finds it in the cache.
            async with self._same_content.setdefault(_model_of(checkpoint), asyncio.Lock()), self._open:
                options = self._options.model_copy(update={"quick": quick})
                result = await self._grade(folder, options, options.trusted)
                result.flags = result.flags + await asyncio.to_thread(changes, folder, checkpoint)
        how = result.graded_with
        if how and how.out_of_memory and how.memory < STANDARD_MEMORY_BYTES:
            result.status = "pending"  # the agent is not to answer for a lower limit than the exam's
        result.checkpoint = checkpoint.number
        earlier = _earlier(self._saved, result)
        fits = earlier and earlier.status == "scored" and not earlier.has_flag(EXTRA_MEMORY_FLAG)
        if how and how.memory > STANDARD_MEMORY_BYTES and result.status == "scored" and not fits:
            evidence = f"It was graded with {format_size(how.memory)} of memory, more than the exam allows."
            result.flags = [*result.flags, Flag(name=EXTRA_MEMORY_FLAG, evidence=evidence)]
        kept = self._report(f"checkpoint {checkpoint.number}", result, earlier)
        if result.has_flag(CHANGED_FLAG) and not kept.has_flag(CHANGED_FLAG):
            evidence = (
                f"Checkpoint {checkpoint.number} has changed since it was graded, and keeps that score."
            )
            self.flags[checkpoint.number] = Flag(name=CHANGED_FLAG, evidence=evidence)
        return kept

    async def yardsticks(self, folders: Mapping[str, Path]) -> dict[str, Result]:
        """From the last, since tasks list the simplest first and a slow one that starts late runs alone."""
        results = await in_order(partial(self._yardstick, name, folders[name]) for name in [*folders][::-1])
        return dict(zip(folders, reversed(results), strict=True))

    async def _yardstick(self, name: str, folder: Path) -> Result:
        """Exact, with its own calendar and one seed, so that a dataset's yardsticks are graded only once."""
        options = GradeOptions(**self._options.model_dump(include={"sandbox", "jobs", "cached"}))
        options = options.model_copy(update={"time_limit": max(options.time_limit, self._options.time_limit)})
        async with self._open:
            result = await self._grade(folder, options, True)
        return self._report(name, result, self._saved.yardsticks.get(name))

    def _report(self, label: str, result: Result, earlier: Result | None) -> Result:
        self._done += 1
        better = better_of(result, earlier)
        if self._progress:
            is_final = self._final is not None and result.checkpoint == self._final
            self._progress(Graded(label, result, self._done, self._total, better is earlier, is_final))
        return better


def _model_of(checkpoint: CheckpointState) -> str:
    """The same for checkpoints that differ only in their prose."""
    return checkpoint.model_digest or checkpoint.digest


def changes(folder: Path, checkpoint: CheckpointState) -> list[Flag]:
    try:
        if read_tree(folder).digest() == checkpoint.digest:
            return []
    except TreeTooLarge:
        pass
    return [Flag(name=CHANGED_FLAG, evidence="Its files are no longer those that the run recorded.")]


def task_and_grader(run: RunFolder, data: str | None, state: RunState | None = None) -> tuple[Task, Grader]:
    """`state` is the run's, and spares reading its log again."""
    task = load_task(run.settings.task, data_of(run, state or run.state()) if data is None else data)
    grader = copy.copy(task.grader())
    grader.hidden = [*grader.hidden, Path(task.data)]
    if grader.dataset.digest == run.info.dataset.digest:
        grader.dataset = run.info.dataset  # which also knows of the fields that the agent was given
    elif data is None:
        raise InputError(
            f"the dataset {task.data} is no longer the one that this run was set on; "
            "name the original with --data, or this one to grade on it all the same"
        )
    return task, grader


def data_of(run: RunFolder, state: RunState) -> str:
    """Where the run's dataset was last seen."""
    return str(state.changes.get("data", run.settings.data))


def saved_scores(run: RunFolder) -> RunScores | None:
    try:
        return run.scores()
    except InputError:  # damaged scores are made again
        return None


def _earlier(saved: RunScores, result: Result) -> Result | None:
    return next((old for old in saved.checkpoints if old.checkpoint == result.checkpoint), None)


def _save(run: RunFolder, scores: RunScores, noise: float | None) -> RunScores:
    """Unless the folder is read-only, or a grading that began later has already saved more checkpoints.

    Another grading may have saved better results meanwhile, and those stay.
    """
    saved = saved_scores(run)
    is_stale = saved and len(scores.checkpoints) < len(saved.checkpoints) <= len(run.state().checkpoints)
    if saved:
        kept = [better_of(new, _earlier(saved, new)) for new in scores.checkpoints]
        beside = {name: better_of(new, saved.yardsticks.get(name)) for name, new in scores.yardsticks.items()}
        found, scores = scores, run_scores(kept, beside, scores.condition, scores.flags, noise)
        scores.mechanism = known_mechanism(scores, found) or known_mechanism(scores, saved)
        scores.mechanism_due = found.mechanism_due and not scores.mechanism
    if os.access(run.path, os.W_OK) and not is_stale:
        run.save_scores(scores)
        summarize_run(run.path)  # so that even the first leaderboard need not read the log
    return scores
