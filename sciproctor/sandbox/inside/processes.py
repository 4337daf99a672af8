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
from functools import partial

LINUX = sys.platform == "linux"
SETTLE_S = 3.0
"""How long to wait for signals to take effect. Only a process stuck in the kernel takes longer."""
MAX_SHELLS = 16

# Each command is tagged with a value of RLIMIT_LOCKS, which Linux no longer uses. Unlike a process group
# or a variable, the tag survives setsid, double forks and a cleared environment.
_TAG_LIMIT = 10
_TAG_BASE = 1 << 30

Entry = namedtuple("Entry", "parent group state resident_bytes")
Table = dict[int, Entry]
Choice = Callable[[int, Entry], bool]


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
        self._groups: set[int] = set()
        self._stopped_before: set[int] | None = None  # None unless halted

    def follow(self, group: int) -> None:
        """Where orphans cannot be adopted, they are found by their process group."""
        if not LINUX:
            self._groups.add(group)

    def forget_ended(self) -> None:
        """Call this often: the number of a group that has ended may be given to a stranger."""
        for group in list(self._groups):
            try:
                os.killpg(group, 0)
            except OSError:
                self._groups.remove(group)

    def table(self) -> Table:
        """Parents come before their children."""
        own, table = os.getpid(), _read_proc() if LINUX else _read_ps()
        return _with_descendants(table, lambda _, entry: entry.parent == own or entry.group in self._groups)

    def halt(self) -> None:
        table = self.table()
        if self._stopped_before is None:
            self._stopped_before = {pid for pid, entry in table.items() if entry.state == "T"}
        # Shells halt first and resume last, or one would see its job stop and take that for Ctrl-Z.
        shells = {e.parent for e in table.values() if e.parent in table and e.group != table[e.parent].group}
        for shell in [pid for pid in table if pid in shells and table[pid].state != "T"][:MAX_SHELLS]:
            _stop(partial(self._only, shell))
        if os.getpid() == 1:
            send(-1, signal.SIGSTOP)  # the whole namespace at once, which no fork can outrun
        _stop(self.table)

    def _only(self, pid: int) -> Table:
        return {found: entry for found, entry in self.table().items() if found == pid}

    def resume(self) -> None:
        if self._stopped_before is not None:
            for pid in reversed(self.table()):
                if pid not in self._stopped_before:
                    send(pid, signal.SIGCONT)
        self._stopped_before = None

    def kill(self, chosen: Choice) -> None:
        """End the `chosen` processes and their descendants."""
        # They stop first, so that none forks, or sees another die and reacts.
        doomed = _stop(lambda: _with_descendants(self.table(), chosen))
        for _ in _until_settled():
            if all(entry.state == "Z" for entry in doomed.values()):
                return
            for pid in doomed:
                send(pid, signal.SIGKILL)
            doomed = {
                pid: entry for pid, entry in self.table().items() if pid in doomed or chosen(pid, entry)
            }

    def enforce(self, memory_bytes: int | None, max_processes: int) -> None:
        """Past a limit, end the command with the most processes, or the process with the most memory."""
        table = self.table()
        if len(table) > max_processes:
            [(channel, _)] = Counter(map(channel_of, table)).most_common(1)
            self.kill(lambda pid, _: channel_of(pid) == channel)
        elif memory_bytes and sum(entry.resident_bytes for entry in table.values()) > memory_bytes:
            shares = {pid: _own_bytes(pid, entry) for pid, entry in table.items()}
            if sum(shares.values()) > memory_bytes:
                send(max(shares, key=shares.__getitem__), signal.SIGKILL)


def _stop(find: Callable[[], Table]) -> Table:
    """Stop what `find` finds, until it finds nothing that could run."""
    signalled: Table = {}
    for _ in _until_settled():
        found = find()
        # One that is waiting in the kernel (D) will meet the signal before it runs again.
        moving = [pid for pid, e in found.items() if e.state not in ("TtZXD" if pid in signalled else "TtZX")]
        if not moving:
            break
        for pid in moving:
            send(pid, signal.SIGSTOP)
        signalled = found
    return found


def _until_settled() -> Iterator[None]:
    deadline = time.monotonic() + SETTLE_S
    yield
    yield
    while time.monotonic() < deadline:
        time.sleep(0.001)
        yield


def _with_descendants(table: Table, chosen: Choice) -> Table:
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
