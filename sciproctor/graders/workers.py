"""Running one test of a submission: a task's worker script, in a sandbox of its own, called from the host.

A worker script is a standalone module of plain functions. Each takes keyword arguments and returns a
dictionary, both of JSON values and NumPy arrays. The submission is its working directory and on its import
path. The script shares its process with the submission, so send it nothing that the submission may not know:

    async def test(worker: Worker) -> float:
        answer = await worker.call("predict", inputs=inputs)
        return rmse(answer.array("outputs", targets.shape), targets)

    error = await run_test("the forecast", [SCRIPT], submission, options, test)
"""

import asyncio
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from sciproctor.core.errors import InvalidSubmission
from sciproctor.core.files import cache_dir
from sciproctor.core.registry import load_plugin
from sciproctor.core.units import format_duration
from sciproctor.graders.base import GradeOptions
from sciproctor.graders.calls import Interrupted, Worker
from sciproctor.graders.inside import wire
from sciproctor.graders.slots import cores_are_busy, slot
from sciproctor.sandbox.base import Mount, Sandbox, SandboxSpec
from sciproctor.sandbox.packages import add_packages

SCRATCH_LIFETIME_S = 30 * 86400

_SERVE_PACKAGE = "_proctor_serve"
_SCRIPT_PACKAGE = "_proctor_script"
_ONE_THREAD = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")

T = TypeVar("T")


@dataclass
class Workers:
    """What the workers of one grading have in common."""

    prose: Sequence[str] = ()
    may_have_opened_prose: bool = False
    idle: dict[tuple[Path, ...], list[tuple[Worker, AsyncExitStack]]] = field(default_factory=dict)
    """The warm ones, by their submission and script, each with what stops it."""


_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


@asynccontextmanager
async def workers_of_a_grading(prose: Sequence[str]) -> AsyncIterator[Workers]:
    """For every `run_test` within, which a task's grader calls without knowing of this."""
    token = _workers.set(workers := Workers(prose))
    try:
        yield workers
    finally:
        _workers.reset(token)
        await asyncio.gather(*(stop.aclose() for idle in workers.idle.values() for _, stop in idle))


async def run_test(
    name: str,
    script: Sequence[Path],
    submission: Path,
    options: GradeOptions,
    test: Callable[[Worker], Awaitable[T]],
    *,
    warm: bool = False,
) -> T:
    """Run `test` with a fresh worker, within the limits of `options`, once a core is free.

    `script` is the worker's file and then any that it imports, which it does relatively. `name` starts the
    reason of an `InvalidSubmission`. A test that runs out of time starts afresh, with all cores to itself.
    With `warm` the worker may be one that served another such test of this grading, and remembers it.
    """
    for alone in (False, True):
        deadline = None
        try:
            async with (
                slot(options, alone=alone),
                _lent(script, submission, options, warm and not alone) as worker,
                asyncio.timeout(options.time_limit) as deadline,
            ):
                return await test(worker)
        except TimeoutError:
            if not (deadline and deadline.expired()):
                raise
        except (InvalidSubmission, Interrupted) as error:
            raise type(error)(f"in {name}: {error}") from None
    limit = format_duration(options.time_limit)
    raise Interrupted(f"in {name}: it passed the time limit of {limit}, and again when it ran alone")


async def in_order(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run the jobs at once. If any fail, end the others and raise the failure of the first in the list."""

    async def start(job: Callable[[], Awaitable[T]]) -> T:
        return await job()

    tasks = [asyncio.create_task(start(job)) for job in jobs]
    try:
        return [await asyncio.shield(task) for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def in_turn(tests: Iterable[Callable[[], Awaitable[T]]], options: GradeOptions) -> list[T]:
    """As `in_order`, for `warm` tests, which should need few workers.

    At the start, and whenever one ends, only as many more begin as there are idle cores, or else one.
    """
    queue, ended, running = asyncio.Lock(), asyncio.Event(), 0

    async def queued(test: Callable[[], Awaitable[T]]) -> T:
        nonlocal running
        async with queue:
            while running and cores_are_busy(options):
                ended.clear()
                await ended.wait()
        running += 1
        try:
            return await test()
        finally:
            running -= 1
            ended.set()

    return await in_order(partial(queued, test) for test in tests)


@asynccontextmanager
async def _lent(
    script: Sequence[Path], submission: Path, options: GradeOptions, warm: bool
) -> AsyncIterator[Worker]:
    """A worker is kept only after a test that ended well, since it may otherwise still owe an answer."""
    shared = _workers.get()
    workers, is_kept = shared or Workers(), bool(shared and warm)
    idle = workers.idle.setdefault((submission, *script), [])
    if is_kept and idle:
        worker, stop = idle.pop()
    else:
        stop = AsyncExitStack()
        worker = await stop.enter_async_context(_worker(script, submission, options, workers.prose))
    async with stop:
        try:
            yield worker
        finally:
            workers.may_have_opened_prose |= worker._may_have_opened_prose
        if is_kept:
            idle.append((worker, stop.pop_all()))


@asynccontextmanager
async def _worker(
    script: Sequence[Path], submission: Path, options: GradeOptions, prose: Sequence[str]
) -> AsyncIterator[Worker]:
    backend = _backend(options.sandbox)
    added = await asyncio.to_thread(add_packages, backend, options.packages)
    with scratch_folder() as scratch:
        module = _copy_programs(script, scratch / "grader")
        if not backend.isolated:  # it cannot make the folder read-only, so no other test may share it
            submission = shutil.copytree(submission, scratch / "submission")
        spec = SandboxSpec(
            owner=f"grading-{secrets.token_hex(6)}",
            mounts=[Mount(scratch / "grader", "/grader"), Mount(submission, "/submission"), *added.mounts],
            workdir="/submission",
            memory_bytes=options.memory,
            hidden=options.hidden,
        )
        async with backend(spec) as sandbox:
            argv = ["python", "-B", "-P", "-m", f"{_SERVE_PACKAGE}.serve", module, str(options.memory)]
            process = await sandbox.spawn([*argv, *prose], env=_environment(sandbox))
            worker = Worker(
                process, options.memory, sandbox.enforced.memory_bytes if sandbox.enforced else None
            )
            await worker._greet()
            yield worker


@cache
def _backend(name: str) -> type[Sandbox]:
    backend: type[Sandbox] = load_plugin("sandbox", name, Sandbox)
    return backend


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Where private copies go: in the cache, since Docker in a virtual machine may not see `/tmp`."""
    folder = cache_dir() / "grading"
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.iterdir():  # by gradings that were killed
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > SCRATCH_LIFETIME_S:
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as name:
        yield Path(name)


def _copy_programs(script: Sequence[Path], folder: Path) -> str:
    """Copy server and script, under names that hide none of the submission's. Returns the script's."""
    shutil.copytree(Path(wire.__file__).parent, folder / _SERVE_PACKAGE, ignore=shutil.ignore_patterns("__*"))
    root = os.path.commonpath([file.parent for file in script])
    for file in script:
        target = folder / _SCRIPT_PACKAGE / file.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return ".".join([_SCRIPT_PACKAGE, *script[0].relative_to(root).with_suffix("").parts])


def _environment(sandbox: Sandbox) -> dict[str, str]:
    return {
        **{f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD},
        "VECLIB_MAXIMUM_THREADS": "1",
        "NUMBA_CACHE_DIR": sandbox.path("/tmp") + "/numba",
        "NUMBA_THREADING_LAYER": "workqueue",  # the one that survives a fork everywhere
        # Or glibc gives each large temporary array back to the system, and faults its pages in again.
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": sandbox.path("/grader"),
    }
