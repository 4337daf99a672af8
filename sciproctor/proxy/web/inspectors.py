"""Judging bodies in other processes, so that no document can stall or exhaust the one that runs the exam.

Run as a module, this is such a process. It reads the policy and then bodies, and answers each.
"""

import asyncio
import fcntl
import math
import os
import pickle
import resource
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import IO, Any

from sciproctor.proxy.web.bodies import Approval, Body, judge_body
from sciproctor.proxy.web.policy import Policy
from sciproctor.proxy.web.refusals import Refusal

MAX_INSPECTORS = 4
INSPECTOR_MEMORY_BYTES = 1536 << 20
_LENGTH_BYTES = 8
_PIPE_BYTES = 1 << 20
# Left alone, glibc gives back each page's memory and takes it again, which is a fifth of a check's time.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(8 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}


class Inspectors:
    """A few processes, started as needed and kept. One that is cancelled in mid-work is killed."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._slots = asyncio.Semaphore(MAX_INSPECTORS)
        self._idle: list[Process] = []

    async def judge(self, body: Body) -> Approval:
        async with self._slots:
            self._idle = [process for process in self._idle if process.returncode is None]
            fresh = not self._idle
            process = await _start() if fresh else self._idle.pop()
            try:
                verdict = await _ask(process, *([self._policy] if fresh else []), body)
            except (OSError, asyncio.IncompleteReadError):
                await _end(process)
                raise Refusal("unreadable", "the body could not be checked") from None
            except BaseException:
                await _end(process)
                raise
            if isinstance(verdict, Refusal) and verdict.rule == "too-large":
                await _end(process)  # gives back whatever memory the document took
            else:
                self._idle.append(process)
        if isinstance(verdict, Refusal):
            raise verdict
        return verdict

    async def close(self) -> None:
        while self._idle:
            await _end(self._idle.pop())


async def _start() -> Process:
    command, env = (sys.executable, "-P", "-m", __name__), _KEEP_MEMORY | os.environ
    return await asyncio.create_subprocess_exec(
        *command, env=env, stdin=PIPE, stdout=PIPE, limit=1 << 20, start_new_session=True
    )


async def _ask(process: Process, *messages: object) -> Approval | Refusal:
    assert process.stdin and process.stdout
    for message in messages:
        process.stdin.write(_frame(message))
    await process.stdin.drain()
    length = int.from_bytes(await process.stdout.readexactly(_LENGTH_BYTES))
    verdict: Approval | Refusal = pickle.loads(await process.stdout.readexactly(length))
    return verdict


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    assert process.stdin
    process.stdin.close()
    await process.communicate()


def _frame(message: object) -> bytes:
    data = pickle.dumps(message, protocol=5)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def _receive(source: IO[bytes]) -> Any:
    return pickle.loads(source.read(int.from_bytes(source.read(_LENGTH_BYTES))))


def _serve() -> None:
    with suppress(ValueError, OSError):  # macOS has no such limit, and a stricter one may be in force
        resource.setrlimit(resource.RLIMIT_AS, (INSPECTOR_MEMORY_BYTES, INSPECTOR_MEMORY_BYTES))
    if sys.platform == "linux":
        for pipe in (sys.stdin, sys.stdout):
            with suppress(OSError):  # a page then passes in one piece, not in turns of 64 KiB
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    policy: Policy = _receive(sys.stdin.buffer)
    while True:
        body = _receive(sys.stdin.buffer)
        signal.alarm(math.ceil(policy.web.timeout) + 1)  # ends this process if the harness has died meanwhile
        verdict: Approval | Refusal
        try:
            verdict = judge_body(policy, body)
        except Refusal as refusal:
            verdict = refusal.with_traceback(None)
        except Exception as error:
            verdict = Refusal("unreadable", "the body could not be checked", repr(error)[:200])
        signal.alarm(0)
        sys.stdout.buffer.write(_frame(verdict))
        sys.stdout.buffer.flush()
        del body, verdict


if __name__ == "__main__":
    with suppress(EOFError, pickle.UnpicklingError):
        _serve()
