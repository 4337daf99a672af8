"""What the supervisor gives up, and how it guards itself, before it runs anything. Linux only."""

import ctypes
import os
import sys
from contextlib import suppress

_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 4, 15, 24, 36
_PR_SET_NO_NEW_PRIVS = 38
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_REMOUNT_READ_ONLY = 0x102F  # MS_BIND, REMOUNT, NOEXEC, NODEV, NOSUID and RDONLY
_CAPABILITY_VERSION = 0x20080522


def guard_self() -> None:
    """Adopt orphans, shut other processes out of our memory and streams, and drop the name `python`."""
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
    _call("prctl", _PR_SET_NAME, b"supervisor", 0, 0, 0)


def become(uid: int) -> None:
    """Become `uid`, with no capabilities, in a user namespace whose files stay ours outside it.

    The group is left unmapped, which makes the kernel refuse any further user namespace.
    """
    outside = os.getuid()
    # Root outside may change the kernel's settings without any capability, unless they are read-only.
    seal_proc = outside == 0 and not os.statvfs("/proc/sys").f_flag & os.ST_RDONLY
    try:
        _call("unshare", _CLONE_NEWUSER | (_CLONE_NEWNS if seal_proc else 0))
    except OSError as error:
        if outside:
            return  # an ordinary user already
        sys.exit(f"cannot give up root without a user namespace ({error.strerror}); run as an ordinary user")
    with open("/proc/self/uid_map", "w") as file:
        file.write(f"{uid} {outside} 1")
    if seal_proc:
        _call("mount", None, b"/proc", None, ctypes.c_ulong(_REMOUNT_READ_ONLY), None)
    for capability in range(64):
        with suppress(OSError):  # past the last that this kernel has
            _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
