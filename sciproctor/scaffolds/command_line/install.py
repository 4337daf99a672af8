"""Installing an agent's programs: once, in a sandbox that has a network and no secrets."""

import asyncio
import hashlib
import json
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sciproctor.core.errors import ProctorError
from sciproctor.core.files import build_once, cache_dir
from sciproctor.core.units import format_duration
from sciproctor.sandbox.base import Mount, Sandbox, SandboxSpec
from sciproctor.sandbox.commands import run_command
from sciproctor.sandbox.runtime import announce_build
from sciproctor.scaffolds.command_line.program import Program

PROGRAMS = "/opt/agent"
CONDA = "/opt/agent-conda"
INSTALL_TIME_S = 30 * 60
INSIDE = Path(__file__).parent / "inside"
_SCRATCH = "/home/install"
_RATTLER = "py-rattler==0.30.0"
_SHOWN_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class _Step:
    """Fills one cached folder, which the sandbox sees at `target`."""

    name: str
    target: str
    script: Callable[[Callable[[str], str]], str]
    """A shell script, given the function that says what a mounted path is called inside."""


async def install_program(program: Program, backend: type[Sandbox]) -> list[Mount]:
    """Read-only mounts of the program and its conda packages, installed now unless they are cached."""
    steps = []
    if program.conda:
        steps.append(_Step("conda", CONDA, lambda path: _conda_script(program.conda, path)))
    if program.install:
        name = re.sub(r"[^\w.-]", "", Path(program.first_turn[0]).name)[:40]
        steps.append(_Step(name or "agent", PROGRAMS, lambda path: program.install_script(path(PROGRAMS))))
    runtime = await asyncio.to_thread(backend.prepare)
    identity = [backend.name, runtime.get("platform"), runtime.get("python")]
    mounts: list[Mount] = []
    for step in steps:
        identity.append(step.script(str))
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        mount = Mount(cache_dir() / "agents" / f"{step.name}-{digest}", step.target)
        await _build_once(step, backend, [*mounts, replace(mount, writable=True)])
        mounts.append(mount)
    return mounts


def bin_folders(program: Program, sandbox: Sandbox) -> list[str]:
    present = ((PROGRAMS, program.install), (CONDA, program.conda))
    return [sandbox.path(f"{folder}/bin") for folder, wanted in present if wanted]


def _conda_script(specs: Sequence[str], path: Callable[[str], str]) -> str:
    fetch = shlex.join([f"{path(_SCRATCH)}/fetch_conda.py", path(CONDA), *specs])
    return f'python -m pip install -q --target "$HOME/lib" {_RATTLER}\nPYTHONPATH="$HOME/lib" python {fetch}'


async def _build_once(step: _Step, backend: type[Sandbox], mounts: Sequence[Mount]) -> None:
    """`build_once` blocks, so it has a thread; the work stays in this task, where it can be cancelled."""
    loop = asyncio.get_running_loop()
    wanted = loop.create_future()
    built: Future[None] = Future()

    def build(_: Path) -> None:
        loop.call_soon_threadsafe(wanted.set_result, None)
        built.result()

    cached = loop.run_in_executor(None, build_once, mounts[-1].source, build)
    try:
        await asyncio.wait([wanted, cached], return_when=asyncio.FIRST_COMPLETED)
        if wanted.done():
            await _run(step, backend, mounts)
            built.set_result(None)
        await cached
    finally:
        cached.cancel()
        built.cancel()


async def _run(step: _Step, backend: type[Sandbox], mounts: Sequence[Mount]) -> None:
    announce_build(f"the agent's programs ({step.name})")
    folder = mounts[-1].source
    await asyncio.to_thread(backend.reap, str(folder))
    with _scratch(folder.with_name(f"{folder.name}.scratch")) as scratch:
        spec = SandboxSpec(str(folder), [*mounts, scratch], workdir=_SCRATCH, home=_SCRATCH, network=True)
        async with backend(spec) as sandbox:
            bins = "".join(f"{sandbox.path(mount.target)}/bin:" for mount in reversed(mounts))
            done = await run_command(
                sandbox,
                ["sh", "-ec", f'PATH={shlex.quote(bins)}"$PATH"\n{step.script(sandbox.path)}'],
                env=_environment(sandbox, step),
                timeout_s=INSTALL_TIME_S,
                max_bytes=_SHOWN_OUTPUT_BYTES,
            )
    if done.status != 0:
        late = f"took over {format_duration(INSTALL_TIME_S)}"
        how = late if done.status is None else f"failed with status {done.status}"
        raise ProctorError(f"installing {step.name} {how}:\n{done.output.strip()}")


@contextmanager
def _scratch(folder: Path) -> Iterator[Mount]:
    """HOME for an install script and its downloads. A killed harness may have left one behind."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    try:
        shutil.copy(INSIDE / "fetch_conda.py", folder)
        yield Mount(folder, _SCRATCH, writable=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _environment(sandbox: Sandbox, step: _Step) -> dict[str, str]:
    """The sandbox adds the host's proxy, registry addresses and certificate authorities."""
    return {
        "TMPDIR": sandbox.path(_SCRATCH),  # /tmp may be small, and is memory
        "NPM_CONFIG_PREFIX": sandbox.path(step.target),
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    }
