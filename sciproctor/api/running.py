"""Setting an agent the exam, and going on with one that stopped."""

import os
import re
import secrets
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, overload

import psutil

from sciproctor.api.common import PathLike, Paths, Progress, as_list, as_path, dataset_name, given, own_errors
from sciproctor.api.grading import grade_checkpoints
from sciproctor.core.agent import Prices, parse_prices
from sciproctor.core.concurrency import block_on
from sciproctor.core.config import validate
from sciproctor.core.errors import InputError, StoppedBySignal
from sciproctor.graders.base import GradeOptions
from sciproctor.phases.launch import create_run, drive_until_stopped, moved_inputs, plan_resume
from sciproctor.phases.plan import Plan, RunRequest, SettingsWithPrompts, resolve, with_prompts
from sciproctor.phases.rerun import TurnComparison, rerun_turns
from sciproctor.record.events import AnyEvent
from sciproctor.record.folder import INFO_NAME, RunFolder, is_run, require_unused
from sciproctor.record.settings import RunSettings
from sciproctor.views.notifications import Notifier
from sciproctor.views.progress import RunProgress


@overload
def run(*, show_prompts: Literal[True], **options: Any) -> SettingsWithPrompts: ...
@overload
def run(*, dry_run: Literal[False] = False, **options: Any) -> RunFolder: ...
@overload
def run(*, dry_run: Literal[True], **options: Any) -> RunSettings: ...
@own_errors  # type: ignore[misc]
def run(
    *,
    agent: PathLike = "native",
    agent_version: str | None = None,
    model: str | None = None,
    api_base: str | None = None,
    api_key_env: str | None = None,
    reasoning_effort: str | None = None,
    context_window: int | None = None,
    prices: str | Sequence[float] | None = None,
    task: str = "enso",
    data: PathLike | None = None,
    condition: Paths = "offline",
    paper: Paths | None = None,
    budget: str | float | None = None,
    max_cost: float | None = None,
    max_turns: int | None = None,
    limit: Mapping[str, object] | None = None,
    sandbox: str = "auto",
    cpus: float | None = None,
    memory: str | int | None = None,
    disk: str | int | None = None,
    out: PathLike | None = None,
    notify: str | Sequence[str] | None = None,
    grade: bool = True,
    dry_run: bool = False,
    show_prompts: bool = False,
    progress: bool = True,
) -> RunFolder | RunSettings:
    """Set an agent the exam, grade what it builds, and return the run.

    The keywords are the flags of `sciproctor run`. A time is text such as `"30m"`, or seconds. `prices` is
    `(input, output)`, and `limit` a dictionary such as `{"attempts": 2}`. With `dry_run` nothing starts, and
    the resolved settings are returned; `show_prompts` is a dry run that also gives their `prompts`, by phase.
    `condition` may be a list, to combine several. `notify` is one or more of Apprise's URLs.

    A run that suspends, as at its cost limit, is returned like any other: see its `status()`. Ctrl-C
    suspends the run and then raises `KeyboardInterrupt`.
    """
    if out:
        require_unused(as_path(out))
    request = RunRequest(
        agent=os.fspath(agent),
        agent_version=agent_version,
        model=given(id=model, reasoning_effort=reasoning_effort, context_window=context_window)
        | route_flags(api_base, api_key_env, prices),
        task=task,
        data=dataset_name(data),
        papers=[Path(each) for each in as_list(paper)],
        condition=condition or (),
        limits={**(limit or {}), **given(budget=budget, max_turns=max_turns)},
        max_cost=max_cost,
        sandbox=sandbox,
        cpus=cpus,
        memory=memory,
        disk=disk,
    )
    settings, shown = resolve(request), Progress(progress)
    notifier = Notifier(as_list(notify), shown.say)
    if dry_run or show_prompts:
        return with_prompts(settings) if show_prompts else settings
    folder, plan = create_run(settings, as_path(out) if out else new_folder(settings))
    return drive_and_grade(folder, plan, {}, api_key_env, grade, shown, notifier, settings.is_trusted)


@own_errors
def resume(
    run: PathLike,
    *,
    max_cost: float | None = None,
    api_base: str | None = None,
    api_key_env: str | None = None,
    prices: str | Sequence[float] | None = None,
    data: PathLike | None = None,
    paper: Paths | None = None,
    salvage: bool = False,
    notify: str | Sequence[str] | None = None,
    grade: bool = True,
    progress: bool = True,
) -> RunFolder:
    """Go on with a run that was stopped or died, in the same conversation and with the same clock.

    `data` and `paper` say where its dataset and papers are now. `salvage` goes on without what its folder
    has lost, and flags the run.
    """
    folder, shown = RunFolder.open(run), Progress(progress)
    notifier = Notifier(as_list(notify), shown.say)
    changes = given(max_cost=max_cost) | route_flags(api_base, api_key_env, prices)
    changes |= moved_inputs(folder, dataset_name(data), [*map(Path, as_list(paper))])
    plan = plan_resume(folder, changes, salvage=salvage)
    return drive_and_grade(folder, plan, changes, api_key_env, grade, shown, notifier)


@own_errors
def rerun(run: PathLike, *, sandbox: str = "auto", progress: bool = True) -> list[TurnComparison]:
    """Run the recorded replies again in a fresh sandbox, and say of each turn whether it ends the same."""
    turns: list[TurnComparison] = []
    shown = Progress(progress)

    def note(turn: TurnComparison) -> None:
        turns.append(turn)
        shown.say(str(turn))

    block_on(rerun_turns(RunFolder.open(run), sandbox, note))
    return turns


def route_flags(
    base: str | None, variable: str | None, prices: str | Sequence[float] | None
) -> dict[str, Any]:
    if variable is not None and not os.environ.get(variable, "").strip():  # not echoed: it may be the key
        raise InputError("--api-key-env: give the name of an environment variable that is set, with no $")
    return given(api_base=base, api_key_env=variable, prices=None if prices is None else _prices(prices))


def _prices(prices: str | Sequence[float]) -> dict[str, float]:
    if isinstance(prices, str):
        return parse_prices(prices)
    named = (
        dict(zip(Prices.model_fields, prices, strict=False)) if isinstance(prices, list | tuple) else prices
    )
    return validate(Prices, named, "prices").model_dump(exclude_none=True)


def new_folder(settings: RunSettings) -> Path:
    agent = re.sub(r"[^\w.-]+", "-", settings.agent.name)[:40]
    return Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{agent}-{secrets.token_hex(2)}")


def drive_and_grade(
    run: RunFolder,
    plan: Plan,
    changes: Mapping[str, Any],
    key: str | None,
    grade: bool,
    shown: Progress,
    notifier: Notifier,
    trusted: bool = False,
) -> RunFolder:
    """A run is `trusted` only if the task's own code made all of it just now. A stored one may be forged."""
    if key and plan.settings.agent.model:
        from sciproctor.proxy.gateway.keys import allow_key

        allow_key(plan.settings.agent.model)
    shown.say(f"Run {_quoted(run)}  (follow it with: sciproctor watch {_quoted(run)})")
    signals: list[int] = []
    with notifier, _held_open(run) as where, notifier.reporting(lambda: RunFolder(where(), run.info)):
        with RunProgress(run, shown) as live:
            watch_waits = notifier.watch_waits(run.path.name)

            def listen(event: AnyEvent) -> None:
                live.show(event)
                watch_waits(event)

            state = drive_until_stopped(run, plan, changes, signals, listen)
        run = RunFolder(where(), run.info)
        if state.ended and not state.finished:
            flag = " --max-cost USD" * (state.ended.state == "cost_limit")
            shown.say(f"To go on: sciproctor resume {_quoted(run)}{flag}")
        if signals:
            raise StoppedBySignal(run)
        if state.finished and state.checkpoints and grade:
            grade_checkpoints(run, GradeOptions(sandbox=run.settings.sandbox, trusted=trusted), None, shown)
        elif state.ended and state.ended.state == "complete" and not state.checkpoints:
            shown.say("The agent submitted nothing, so there is nothing to grade.")
    return run


@contextmanager
def _held_open(run: RunFolder) -> Iterator[Callable[[], Path]]:
    """Gives a way to tell where the run's folder is, even after it has been moved."""
    with (run.path / INFO_NAME).open("rb") as file:

        def where() -> Path:
            if is_run(run.path):
                return run.path
            found = (Path(entry.path) for entry in psutil.Process().open_files() if entry.fd == file.fileno())
            return next(found, run.path / INFO_NAME).parent

        yield where


def _quoted(run: RunFolder) -> str:
    path = run.path
    with suppress(ValueError, OSError):
        path = path.relative_to(Path.cwd())
    return shlex.quote(str(path))
