"""The harness's own files: where they are cached, and writing them so that a crash leaves old or new."""

import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """Where datasets, runtimes and agent programs are kept: `SCIPROCTOR_CACHE`, or the user's cache."""
    return Path(os.environ.get("SCIPROCTOR_CACHE") or platformdirs.user_cache_dir("sciproctor")).absolute()


def write_atomic(path: Path, content: bytes | str) -> None:
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock between processes, waiting for it if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Have `build` fill the empty `folder`, unless it has been filled before, by this process or another.

    The folder is built in place, since installed programs remember their path. A marker beside it says
    that the build finished, so a half-built folder is started again.
    """
    marker = folder.with_name(folder.name + ".done")
    if marker.exists() and folder.is_dir():
        return folder
    with locked(folder.with_name(folder.name + ".lock")):
        if not (marker.exists() and folder.is_dir()):
            marker.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            marker.touch()
    return folder
