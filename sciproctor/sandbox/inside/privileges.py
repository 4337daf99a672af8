"""What the supervisor gives up, and how it guards itself, before it runs anything. Linux only."""

import ctypes
import os
from contextlib import suppress

_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 4, 15, 24, 36
_CLONE_NEWUSER = 0x10000000
_CAPABILITY_VERSION = 0x20080522


def guard_self() -> None:
    """Adopt orphans, shut other processes out of our memory and streams, and drop the name `python`."""
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
    _call("prctl", _PR_SET_NAME, b"supervisor", 0, 0, 0)


def leave_root(uid: int) -> None:
    """Become `uid`, with no capabilities, in a user namespace whose files are root's outside it.

    The group is left unmapped, which makes the kernel refuse any further user namespace.
    """
    _call("unshare", _CLONE_NEWUSER)
    with open("/proc/self/uid_map", "w") as file:
        file.write(f"{uid} 0 1")
    for capability in range(64):
        with suppress(OSError):  # past the last that this kernel has
            _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
