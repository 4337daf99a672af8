"""Running one command in any sandbox, with limits on its time and output."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sciproctor.core.errors import SandboxError
from sciproctor.sandbox.base import Process, Sandbox

DEFAULT_OUTPUT_BYTES = 30_000


@dataclass(frozen=True)
class Completed:
    status: int | None
    """None if the command ran out of time."""
    output: str


class CappedOutput:
    """Keeps the start and the end of a stream, however long it gets."""

    def __init__(self, max_bytes: int) -> None:
        self._half = max_bytes // 2
        self._head = self._tail = b""
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._half :]

    def text(self) -> str:
        cut = self._total - len(self._head) - len(self._tail)
        mark = f"\n[... {cut:,} bytes cut ...]\n".encode() if cut else b""
        return (self._head + mark + self._tail).decode(errors="replace")


async def run_command(
    sandbox: Sandbox,
    argv: Sequence[str],
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    timeout_s: float | None = None,
    max_bytes: int = DEFAULT_OUTPUT_BYTES,
) -> Completed:
    """Run `argv` until it exits. Its background jobs live on, unless it times out or is cancelled."""
    process = await sandbox.spawn(argv, env=env, cwd=cwd)
    output = CappedOutput(max_bytes)
    feeding = asyncio.create_task(_feed(process, stdin))
    status = None
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while data := await process.read():
                    output.add(data)
                status = await process.wait()
    finally:
        feeding.cancel()
        if status is None:
            with suppress(SandboxError):
                await process.kill()
    return Completed(status, output.text())


async def _feed(process: Process, data: bytes) -> None:
    with suppress(SandboxError):  # the reader reports it
        if data:
            await process.write(data)
        await process.close_input()
