"""What `run` and `resume` share: driving a run with its progress on show, and telling how it ended."""

import asyncio
import re
import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import typer

from sciproctor.cli.output import console, print_json
from sciproctor.core.settings import RunSettings
from sciproctor.core.text import printable
from sciproctor.graders.base import GradeOptions
from sciproctor.phases.launch import drive_until_stopped
from sciproctor.phases.plan import Plan
from sciproctor.record.folder import RunFolder
from sciproctor.record.status import status_of
from sciproctor.views.progress import RunProgress
from sciproctor.views.standing import render_settings, render_status


def new_folder(settings: RunSettings) -> Path:
    agent = re.sub(r"[^\w.-]+", "-", settings.agent.name)[:40]
    return Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{agent}-{secrets.token_hex(2)}")


def show_plan(settings: RunSettings, *, as_json: bool) -> None:
    if as_json:
        print_json(settings.model_dump(mode="json"))
    else:
        console().print(render_settings(settings))


def drive_and_show(
    run: RunFolder, plan: Plan, changes: Mapping[str, Any], *, grade: bool, as_json: bool
) -> None:
    errors = console(stderr=True)
    name = printable(shlex.quote(str(_shortest(run.path))))
    errors.print(f"Run {name}  (follow it with: sciproctor watch {name})", soft_wrap=True)
    with RunProgress(run, errors) as progress:
        state = drive_until_stopped(run, plan, changes=changes, on_event=progress.show)
    status = status_of(state, driven=False)
    graded = grade and state.finished and bool(state.checkpoints)
    options = GradeOptions(sandbox=run.settings.sandbox)
    if as_json:
        if graded:
            from sciproctor.phases.scoring import grade_run

            asyncio.run(grade_run(run, options))
        scores = run.scores() if graded else None
        print_json(
            {"run": str(run.path), **status.model_dump(), "scores": scores.public() if scores else None}
        )
    else:
        console().print(render_status(run.settings, status))
        if graded:
            from sciproctor.cli.grade import grade_and_show

            grade_and_show(run, options)
    if not state.finished:
        flag = " --max-cost USD" if status.state == "cost_limit" else ""
        errors.print(f"Nothing is lost. To go on: sciproctor resume {name}{flag}", soft_wrap=True)
    elif not state.checkpoints and status.state == "complete":
        errors.print("The agent submitted nothing, so there is nothing to grade.")
    if status.state != "complete":
        raise typer.Exit(1)


def _shortest(path: Path) -> Path:
    with suppress(ValueError):
        return path.relative_to(Path.cwd())
    return path
