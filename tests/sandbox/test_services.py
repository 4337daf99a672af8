"""Ports inside a sandbox that lead to the host's services."""

import asyncio
import socket

import pytest
from aiohttp import web

from sciproctor.core.errors import SandboxError
from tests.support.sandboxes import python, shell, until


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def test_http_reaches_the_service_and_a_dropped_request_is_seen(make, socket_path, port):
    arrived, dropped = [], []

    async def answer(request):
        if request.path == "/quick":
            return web.Response(text=f"{len(await request.read())} bytes")
        arrived.append(request)
        try:
            await asyncio.Future()
        finally:
            dropped.append(request)

    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True))
    await runner.setup()
    await web.UnixSite(runner, socket_path).start()
    async with make(services={port: socket_path}) as sandbox:
        slow = await sandbox.spawn(["curl", f"http://127.0.0.1:{port}/slow"])
        await until(lambda: arrived)
        post = f"head -c 900000 /dev/zero | curl -sS --data-binary @- http://localhost:{port}/quick"
        assert await shell(sandbox, post) == "900000 bytes"
        await slow.kill()
        await until(lambda: dropped)
    await runner.cleanup()


async def test_many_and_large_connections_with_half_close(make, socket_path, port):
    async def reverse(reader, writer):
        writer.write((await reader.read())[::-1])
        await writer.drain()
        writer.close()

    client = f"""
import random, socket
from concurrent.futures import ThreadPoolExecutor
def send(size):
    data, connection = random.Random(size).randbytes(size), socket.create_connection(("127.0.0.1", {port}))
    connection.sendall(data)
    return data, connection
def check(data, connection):
    connection.shutdown(socket.SHUT_WR)
    with connection, connection.makefile("rb") as reply:
        return reply.read() == data[::-1]
with ThreadPoolExecutor(3) as pool:
    print(sum(pool.map(lambda size: check(*send(size)), [5_000_000, 3_000_000, 0])))
print(sum(check(*sent) for sent in [send(size) for size in range(300)]))  # more than are carried at once
"""
    async with (
        await asyncio.start_unix_server(reverse, socket_path),
        make(services={port: socket_path}) as sandbox,
    ):
        assert await python(sandbox, client) == "3\n300\n"


async def test_a_service_that_is_down_closes_the_connection(make, socket_path, port):
    async with make(services={port: socket_path}) as sandbox:
        client = f"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(1))"
        assert await python(sandbox, client) == "b''\n"


@pytest.mark.parametrize("backend_name", ["local"])
async def test_a_taken_port_is_named(make, socket_path, port):
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(SandboxError, match=f"port {port}: Address"),
    ):
        await make(services={port: socket_path}).start()
