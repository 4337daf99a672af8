"""Real runs of the toy exam against a scripted provider."""

import subprocess
import time
from contextlib import contextmanager

from sciproctor.phases.engine import drive
from sciproctor.phases.launch import create_run
from sciproctor.phases.plan import RunRequest, resolve
from sciproctor.record.folder import RunFolder, is_run
from sciproctor.record.transcript import Transcript
from tests.support.cli import COMMAND
from tests.support.machine import any_sandbox


def toy_run(folder, provider, *, model="openai/scripted", settings=None, limits=None, **request):
    """A new run and its plan, to be driven in this process."""
    request = {"task": "toy", "sandbox": any_sandbox(), **request}
    model = {"id": model, "api_base": provider.api_base(model), **(settings or {})}
    limits = {"max_turns": 1, **(limits or {})}
    return create_run(resolve(RunRequest(model=model, limits=limits, **request)), folder / "run")


async def sit(folder, provider, **options):
    run, plan = toy_run(folder, provider, **options)
    state = await drive(run, plan)
    assert state.ended.state == "complete", state.ended.message
    assert provider.errors == []
    return run


def entries(run, kind, phase=None):
    return [entry for entry in Transcript(run).read() if entry.kind == kind and phase in (None, entry.phase)]


def events(run, kind):
    """Of a run that may not exist yet."""
    return [event for event in RunFolder.open(run).events() if isinstance(event, kind)] if is_run(run) else []


def model_flags(provider, model="openai/scripted"):
    return ["--model", model, "--api-base", provider.api_base(model)]


@contextmanager
def started(*arguments, **options):
    """The real command in the background. It is killed at the end, if it still runs."""
    command = [*COMMAND, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process=None, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process is None or process.poll() is None or condition(), process.stdout.read()
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
