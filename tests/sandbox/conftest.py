import tempfile
from pathlib import Path

import pytest

from sciproctor.sandbox.base import Mount, SandboxSpec
from tests.support.machine import backend
from tests.support.sandboxes import BACKENDS


@pytest.fixture(params=BACKENDS)
def backend_name(request):
    return request.param


@pytest.fixture
def run(tmp_path):
    """A run's folder, with a name that trips careless quoting."""
    folder = tmp_path / 'Niño 3,4: "run"'
    for name in ("workspace", "home", "frozen", "data"):
        (folder / name).mkdir(parents=True)
    (folder / "frozen/check.py").write_text("frozen")
    (folder / "data/sst.txt").write_text("warm")
    return folder


@pytest.fixture
def workspace(run):
    return run / "workspace"


@pytest.fixture
def make(backend_name, run):
    """Makes a sandbox that is laid out like a run's."""
    kind = backend(backend_name)

    def make(*more_mounts, **settings):
        mounts = [
            Mount(run / "workspace", "/workspace", writable=True),
            Mount(run / "home", "/home/agent", writable=True),
            Mount(run / "data", "/data"),
            *more_mounts,
        ]
        settings = {"owner": str(run), "workdir": "/workspace", "home": "/home/agent", **settings}
        return kind(SandboxSpec(mounts=mounts, **settings))

    return make


@pytest.fixture
async def sandbox(make):
    async with make() as started:
        yield started


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short, as a socket's path must be
        yield Path(folder, "socket")
