"""Finding, halting and ending the processes of a sandbox."""

import os
import resource
import signal
import subprocess
import sys
import time
from collections import Counter, namedtuple
from collections.abc import Callable, Iterator
from contextlib import suppress

LINUX = sys.platform == "linux"
SETTLE_S = 3.0
"""How long to wait for signals to take effect. Only a process stuck in the kernel takes longer."""

# Each command is tagged with a value of RLIMIT_LOCKS, which Linux no longer uses. Unlike a process group
# or a variable, the tag survives setsid, double forks and a cleared environment.
_TAG_LIMIT = 10
_TAG_BASE = 1 << 30

Entry = namedtuple("Entry", "parent group state resident_bytes")
Table = dict[int, Entry]


def tag_children(channel: int) -> None:
    """Tag the processes that are started from now on."""
    if LINUX:
        with suppress(ValueError, OSError):
            resource.setrlimit(_TAG_LIMIT, (_TAG_BASE + channel, resource.getrlimit(_TAG_LIMIT)[1]))


def channel_of(pid: int) -> int | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return resource.prlimit(pid, _TAG_LIMIT)[0] - _TAG_BASE
    return None


def send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


class Processes:
    """Everything that this process has started, directly or not."""

    def __init__(self) -> None:
        self.groups: set[int] = set()
        """The commands' process groups, by which orphans are found where they cannot be adopted."""
        self._halted: dict[int, None] = {}  # parents first

    def table(self) -> Table:
        """Parents come before their children."""
        table = _read_proc() if LINUX else _read_ps()
        self.groups &= {entry.group for entry in table.values()}
        own = os.getpid()
        return _with_descendants(table, lambda _, entry: entry.parent == own or entry.group in self.groups)

    def halt(self) -> None:
        # Parents halt first and resume last, or a shell would see its job stop and take that for Ctrl-Z.
        for _ in _until_settled():
            running = {pid: entry for pid, entry in self.table().items() if entry.state not in "TtZX"}
            fresh = [pid for pid, entry in running.items() if pid not in self._halted or entry.state != "D"]
            if not fresh:
                return
            for pid in running:
                self._halted[pid] = None
                send(pid, signal.SIGSTOP)

    def resume(self) -> None:
        while self._halted:
            send(self._halted.popitem()[0], signal.SIGCONT)

    def kill(self, chosen: Callable[[int, Entry], bool]) -> None:
        """End the `chosen` processes and their descendants."""
        for _ in _until_settled():
            doomed = _with_descendants(self.table(), chosen)
            for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none sees another die and reacts
                for pid in doomed:
                    send(pid, number)
            if all(entry.state == "Z" for entry in doomed.values()):
                return

    def enforce(self, memory_bytes: int | None, max_processes: int) -> tuple[int | None, str] | None:
        """End whatever is past a limit. Returns the channel that it belonged to, and the limit's name."""
        table = self.table()
        if len(table) > max_processes:
            [(channel, _)] = Counter(map(channel_of, table)).most_common(1)
            self.kill(lambda pid, _: channel_of(pid) == channel)
            return channel, "process"
        if memory_bytes and sum(entry.resident_bytes for entry in table.values()) > memory_bytes:
            shares = {pid: _own_bytes(pid, entry) for pid, entry in table.items()}
            if sum(shares.values()) > memory_bytes:
                largest = max(shares, key=shares.__getitem__)
                channel = channel_of(largest)
                self.kill(lambda pid, _: pid == largest)
                return channel, "memory"
        return None


def _until_settled() -> Iterator[None]:
    deadline = time.monotonic() + SETTLE_S
    yield
    yield
    while time.monotonic() < deadline:
        time.sleep(0.001)
        yield


def _with_descendants(table: Table, chosen: Callable[[int, Entry], bool]) -> Table:
    children: dict[int, list[int]] = {}
    for pid, entry in table.items():
        children.setdefault(entry.parent, []).append(pid)
    picked = {pid for pid, entry in table.items() if chosen(pid, entry)}
    queue = [pid for pid in picked if table[pid].parent not in picked]
    found: Table = {}
    for pid in queue:
        if pid not in found:
            found[pid] = table[pid]
            queue += children.get(pid, [])
    return found


def _stat(path: str) -> list[bytes]:
    with open(path + "/stat", "rb", buffering=0) as file:
        return file.read(4096).rpartition(b") ")[2].split()


def _read_proc() -> Table:
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            fields = _stat("/proc/" + name)
            state, threads = fields[0].decode(), int(fields[17])
            if threads > 1 and state in "TZ":  # that is the state of the first thread only
                state = _busiest_thread(name)
            resident = int(fields[21]) * resource.getpagesize()
            table[int(name)] = Entry(int(fields[1]), int(fields[2]), state, resident)
    return table


def _busiest_thread(pid: str) -> str:
    states = set()
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError, IndexError):
            states.add(_stat(f"/proc/{pid}/task/{thread}")[0].decode())
    return next((state for state in "RSDT" if state in states), "Z")


def _read_ps() -> Table:
    columns = [part for name in ("pid", "ppid", "pgid", "state", "rss") for part in ("-o", name + "=")]
    with subprocess.Popen(["/bin/ps", "-A", *columns], stdout=subprocess.PIPE, text=True) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return {
        int(pid): Entry(int(parent), int(group), state[0].replace("U", "D"), int(kib) << 10)
        for pid, parent, group, state, kib in rows
        if int(pid) != ps.pid
    }


def _own_bytes(pid: int, entry: Entry) -> int:
    """A process's share of the memory that files do not back, so that forked workers count once."""
    with suppress(OSError), open(f"/proc/{pid}/smaps_rollup") as file:
        shares = [int(line.split()[1]) << 10 for line in file if line.startswith(("Pss_Anon", "Pss_Shmem"))]
        if shares:
            return sum(shares)
    return int(entry.resident_bytes)
