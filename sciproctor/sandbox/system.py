"""The part of the host that a sandbox without an image sees: its programs, its libraries and Python.

Nothing is shown unless it is listed here, and what is private is covered wherever it lies in that list.
"""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sciproctor.core.files import cache_dir
from sciproctor.sandbox.base import Mount
from sciproctor.sandbox.runtime import base_python

_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_SYSTEM = (
    *(f"/{name}" for name in _PROGRAM_FOLDERS),
    *(f"/usr/{name}" for name in (*_PROGRAM_FOLDERS, "include", "share")),
    *(
        f"/etc/{name}"
        for name in ("alternatives", "fonts", "ld.so.cache", "os-release", "protocols", "services")
    ),
    *(
        f"/etc/{name}"
        for name in ("ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "crypto-policies")
    ),
)


@dataclass(frozen=True)
class SystemView:
    links: dict[str, str]
    """Symbolic links to make, such as /bin on a system that keeps its programs in /usr."""
    shown: list[Path]
    """Read-only, at the same path as on the host."""
    covered: list[Path]
    """Folders within those that are to look empty."""


def system_view(mounts: Sequence[Mount] = ()) -> SystemView:
    present = [*(Path(name) for name in _SYSTEM if os.path.exists(name)), *_interpreter()]
    # Followed, a link such as lib64 would show a folder a second time, without its covers.
    aliases = [path for path in present if path.is_symlink() and not path.is_relative_to("/etc")]
    shown = _outermost(path for path in present if path not in aliases)
    links = {str(path): os.readlink(path) for path in aliases if not _within(path, shown)}
    private = [path.resolve() for path in _private_folders(shown) if path.is_dir()]
    for mount in mounts:  # a run's folder lies among other runs
        if not _within(mount.source, private):
            private += [
                root / mount.source.relative_to(root).parts[0]
                for root in shown
                if root in mount.source.parents
            ]
    needed = [*shown, base_python(), Path(sysconfig.get_path("stdlib")).resolve()]
    covered = [
        path for path in private if _within(path, shown) and not any(_within(n, [path]) for n in needed)
    ]
    return SystemView(links, shown, _outermost(covered))


def _interpreter() -> list[Path]:
    """The base interpreter and its libraries, without the programs that have been installed beside it."""
    prefixes = {Path(prefix).resolve() for prefix in (sys.base_prefix, sys.base_exec_prefix)}
    folders = [prefix / name for prefix in sorted(prefixes) for name in ("lib", "lib64")]
    return [base_python(), *(f for f in folders if f.is_dir())]


def _private_folders(shown: Iterable[Path]) -> list[Path]:
    package = Path(__file__).parent.parent
    folders = [package, package.parent, Path(sys.prefix), cache_dir(), *map(Path, site.getsitepackages())]
    for root in shown:
        if root.name.startswith("lib"):
            folders += root.glob("python*/*-packages")
    return folders


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        if not _within(path, kept):
            kept.append(path)
    return kept
