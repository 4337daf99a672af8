"""Running a campaign from the main thread, and what each way of stopping it does."""

import secrets
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sciproctor.campaign.cluster import Cluster, connected, require_dask
from sciproctor.campaign.coordinator import POLL_S, Coordinator
from sciproctor.campaign.folder import CampaignFolder
from sciproctor.campaign.runs import CampaignRun
from sciproctor.core.errors import InputError
from sciproctor.record.lease import Lease, RunInUse

SUSPEND_WITHIN_S = 30
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def conduct(folder: CampaignFolder, scheduler: str | None, say: Callable[[str], None]) -> list[CampaignRun]:
    """Do all that is left to do, and return the runs as they then stand.

    Ctrl-C and SIGTERM suspend the runs. So does a closed terminal, unless they are on another cluster.
    """
    require_dask()
    with ExitStack() as stack:
        client = stack.enter_context(connected(scheduler))
        lease = _take_charge(stack, folder)
        runs = folder.runs(save=True)
        if others := [run.name for run in runs if run.cell is None]:
            say(
                f"{len(others)} run(s) here are not in the file, such as {others[0]}. Only their cost counts."
            )
        beacon = stack.enter_context(_beacon(folder.office))
        cluster = Cluster(client, folder.campaign, beacon, say)
        cluster.open(folder.campaign.cores)
        coordinator = Coordinator(folder.campaign, runs, cluster, beacon, say)
        received = stack.enter_context(_signals())
        try:
            while not received and coordinator.step():
                cluster.wait(POLL_S)
                lease.check()
        finally:
            if scheduler is None or set(received) - {signal.SIGHUP}:
                _suspend(runs, say)
    for run in runs:
        run.refresh()
    return runs


def _take_charge(stack: ExitStack, folder: CampaignFolder) -> Lease:
    folder.office.mkdir(parents=True, exist_ok=True)
    try:
        return stack.enter_context(Lease(folder.office))
    except RunInUse as error:
        raise InputError(f"the campaign is already running: {error}") from None


@contextmanager
def _beacon(office: Path) -> Iterator[Path]:
    """A file that a worker sees only if it shares the file system. Gradings stop when it goes."""
    for stale in office.glob("*.beacon"):
        stale.unlink()
    beacon = office / f"{secrets.token_hex(8)}.beacon"
    beacon.touch()
    try:
        yield beacon
    finally:
        beacon.unlink(missing_ok=True)


@contextmanager
def _signals() -> Iterator[list[int]]:
    received: list[int] = []
    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    for number, handler in before.items():
        if number != signal.SIGHUP or handler != signal.SIG_IGN:  # `nohup` ignores it
            signal.signal(number, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _suspend(runs: list[CampaignRun], say: Callable[[str], None]) -> None:
    ordered = [run for run in runs if run.desk.order_file.exists()]
    for run in ordered:
        run.desk.cancel()
    if ordered:
        say(f"Suspending {len(ordered)} run(s).")
    give_up = time.monotonic() + SUSPEND_WITHIN_S
    while any(run.desk.is_claimed() for run in ordered) and time.monotonic() < give_up:
        time.sleep(POLL_S / 5)
