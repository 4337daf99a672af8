"""The host against a supervisor that says anything at all."""

import asyncio
import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sciproctor.core.errors import SandboxError
from sciproctor.sandbox.inside.frames import HEADER, MAX_DATA_BYTES, NUMBER, Kind, frame
from sciproctor.sandbox.link import Link

COMMAND = 1  # the channel of the first command


async def outcome(said):
    """What waiting for a command comes to when the supervisor says this and hangs up."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    _, supervisor = await asyncio.open_connection(sock=theirs)
    link = Link(reader.readexactly, writer, {80: Path("/nonexistent")}, patience_s=60)
    process = link.spawn(["true"], {}, "/")
    supervisor.write(said)
    supervisor.write_eof()
    try:
        return await asyncio.wait_for(process.wait(), 20)
    except SandboxError as error:
        return str(error)
    finally:
        supervisor.transport.abort()
        await link.close()


@pytest.mark.parametrize(
    "said",
    [
        pytest.param(HEADER.pack(Kind.DATA, COMMAND, 1 << 31), id="huge frame"),
        pytest.param(frame(Kind.DATA, COMMAND, bytes(MAX_DATA_BYTES)) * 11, id="past the window"),
        pytest.param(frame(Kind.CONNECT, 2, NUMBER.pack(22)), id="unlisted port"),
        pytest.param(frame(Kind.CONNECT, 2, NUMBER.pack(80)) * 2, id="channel in use"),
        pytest.param(
            b"".join(frame(Kind.CONNECT, 2 * n, NUMBER.pack(80)) for n in range(300)), id="too many"
        ),
        pytest.param(frame(Kind.EXIT, COMMAND, b"x"), id="short status"),
        pytest.param(frame(Kind.SPAWN, COMMAND), id="the host's word"),
        pytest.param(b"Welcome to the cluster!\n", id="a banner"),
    ],
)
async def test_nonsense_breaks_the_sandbox_and_nothing_else(said):
    assert "sent nonsense" in await outcome(said)


frames = st.builds(
    frame, st.integers(0, 13), st.integers(0, 3), st.binary(max_size=5) | st.just(NUMBER.pack(80))
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(frames, max_size=6), st.binary(max_size=20))
def test_any_stream_ends_in_a_status_or_an_error(said, tail):
    result = asyncio.run(outcome(b"".join(said) + tail))
    if isinstance(result, int):
        assert frame(Kind.EXIT, COMMAND, NUMBER.pack(result)) in b"".join(said) + tail
    else:
        assert result.startswith(("the sandbox sent nonsense", "the sandbox ended"))
