"""Trying something on a copy of this process, so that the model's own state stays as it was."""

import math
import os
import pickle
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class ForkFailed(Exception):
    """The copy raised, crashed or ran out of time."""


class ForkKilled(ForkFailed):
    """For which the machine may be to blame."""


def in_fork(work: Callable[[], T], time_limit_s: float) -> T:
    """What `work` returns in a child process. The pickle that carries it never leaves the sandbox."""
    if threading.active_count() > 1:
        raise ForkFailed("the model runs threads of its own")
    reader, writer = os.pipe()
    try:
        child = os.fork()
    except OSError as error:
        raise ForkFailed(f"no process could be started ({error.strerror})") from None
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(math.ceil(time_limit_s))
            with open(writer, "wb") as pipe:
                pickle.dump(_outcome(work), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    try:
        with open(reader, "rb") as pipe:
            problem, value = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        problem, value = "the model crashed", None
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if problem is not None and -status in (signal.SIGALRM, signal.SIGKILL):
        raise ForkKilled("the model hung or was killed")
    if problem is not None:
        raise ForkFailed(problem)
    result: T = value
    return result


def _outcome(work: Callable[[], T]) -> tuple[str | None, T | None]:
    try:
        return None, work()
    except BaseException as error:
        is_ours = type(error).__module__.startswith(str(__package__))
        return str(error) if is_ours else f"the model raised {type(error).__name__}", None
