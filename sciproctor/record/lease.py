"""Making sure that one process at most drives a run.

The driver holds a lock on the run's `lease` file, which the kernel releases the moment it dies. Locks are
not dependable between the machines of a cluster, so the file also names the driver's machine and is touched
every few seconds. Another machine takes the run for dead once the file has gone untouched for a minute.
"""

import fcntl
import json
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from sciproctor.core.errors import InputError, RecordError

LEASE_NAME = "lease"
RENEW_EVERY_S = 5.0
EXPIRES_AFTER_S = 60.0
_PATIENCE_S = 1.0  # readers hold the lock for an instant, to see whether it is free
_SIZE_BYTES = 512  # fixed, so that taking the lease needs no room on a full disk


class RunInUse(InputError):
    """Another process drives the run."""


class LeaseLost(RecordError):
    """Another machine took the run over while this process stood still."""


class Lease:
    def __init__(self, run: Path) -> None:
        self._run = run
        self._holder = {"host": socket.gethostname(), "pid": os.getpid(), "token": secrets.token_hex(8)}
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        self._file = os.open(self._run / LEASE_NAME, os.O_RDWR | os.O_CREAT, 0o666)
        give_up = time.monotonic() + _PATIENCE_S
        while not (free := _try_lock(self._file, fcntl.LOCK_EX)) and time.monotonic() < give_up:
            time.sleep(0.02)
        if not free or _held_elsewhere(self._run):
            os.close(self._file)
            holder = _read_holder(self._run)
            raise RunInUse(
                f"{self._run} is being driven by process {holder.get('pid')} on {holder.get('host')}"
            )
        self._write(self._holder)
        self._renewer.start()
        return self

    def check(self) -> None:
        """Raise `LeaseLost` if another process has taken the lease, even if it has since released it."""
        if _read_holder(self._run) not in (self._holder, {}):
            raise LeaseLost(f"another machine has taken over {self._run}")

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(OSError, LeaseLost):
            self.check()
            self._write({"released": True})
        os.close(self._file)

    def _write(self, holder: dict[str, Any]) -> None:
        os.pwrite(self._file, json.dumps(holder).encode().ljust(_SIZE_BYTES), 0)
        os.fsync(self._file)

    def _renew(self) -> None:
        while not self._released.wait(RENEW_EVERY_S):
            with suppress(OSError):
                os.utime(self._file)


def is_driven(run: Path) -> bool:
    """Whether a living process holds the run's lease."""
    try:
        with (run / LEASE_NAME).open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH) or _held_elsewhere(run)
    except OSError:
        return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # a file system without locks: go by the age of the lease here too
        holder = _parse(os.pread(descriptor, _SIZE_BYTES, 0))
        return not (holder.get("host") == socket.gethostname() and _is_fresh(os.fstat(descriptor)))
    return True


def _held_elsewhere(run: Path) -> bool:
    host = _read_holder(run).get("host")
    return host not in (None, socket.gethostname()) and _is_fresh((run / LEASE_NAME).stat())


def _is_fresh(status: os.stat_result) -> bool:
    return time.time() - status.st_mtime < EXPIRES_AFTER_S


def _read_holder(run: Path) -> dict[str, Any]:
    try:
        return _parse((run / LEASE_NAME).read_bytes())
    except OSError:
        return {}


def _parse(content: bytes) -> dict[str, Any]:
    try:
        holder = json.loads(content)
    except ValueError:
        return {}
    return holder if isinstance(holder, dict) else {}
