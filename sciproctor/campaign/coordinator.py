"""Seeing a campaign's runs and gradings through. It keeps nothing that the runs' folders do not say."""

import asyncio
import secrets
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from sciproctor.campaign.budget import CampaignBudget, Grant
from sciproctor.campaign.cluster import Cluster, open_cluster
from sciproctor.campaign.design import Campaign
from sciproctor.campaign.folder import CampaignFolder
from sciproctor.campaign.job import GradingJob, JobInterrupted, RunJob
from sciproctor.campaign.runs import CampaignRun, spending_of, why_ungraded
from sciproctor.campaign.worker import Capacity
from sciproctor.core.concurrency import first_of
from sciproctor.core.errors import InputError, ProctorError
from sciproctor.core.text import one_line
from sciproctor.core.trees import read_tree
from sciproctor.graders.base import GradeOptions
from sciproctor.record.events import AnyEvent
from sciproctor.record.folder import RunFolder
from sciproctor.record.inbox import STOPPED, stop_requested
from sciproctor.record.lease import Lease, RunInUse
from sciproctor.record.results import Result
from sciproctor.record.seal import SEAL_NAME, seal
from sciproctor.results.grading import grade_run

POLL_S = 0.5
MAX_INTERRUPTIONS = 6
"""In a row, of one run or grading. The pauses between a run's double, and add up to a lease's life."""
PROGRESS_S = 60
"""A run that used this much eligible time between two interruptions starts the count afresh."""
START_WITHIN_S = 30
"""Dask may queue a run behind another for hours, so one that has not started by then is submitted again.

It doubles each time, for workers that are merely slow.
"""
SUSPEND_WITHIN_S = 30
GRADINGS_AT_ONCE = 64
RESULTS_KEPT = 2000


async def coordinate(
    folder: CampaignFolder,
    scheduler: str | None,
    signals: Sequence[int],
    say: Callable[[str], None],
    on_event: Callable[[CampaignRun, AnyEvent], None],
) -> list[CampaignRun]:
    """Do all that is left to do, and return the runs as they then stand.

    Cancelling this suspends the runs, unless they are on another cluster and only the terminal has closed.
    `on_event` hears what the runs log from now on.
    """
    stopped = asyncio.Event()

    async def work() -> list[CampaignRun]:
        async with AsyncExitStack() as stack:
            lease, marker = _take_charge(stack, folder.office)
            runs = folder.runs(save=True)
            if others := [run.name for run in runs if run.cell is None]:
                say(
                    f"{len(others)} run(s), such as {others[0]}, are not in the file. Only their cost counts."
                )
            for run in runs:
                run.on_event = partial(on_event, run)
            cluster = await stack.enter_async_context(open_cluster(scheduler, folder.campaign, marker, say))
            working, asked = Coordinator(folder.campaign, runs, cluster, marker, say).run(lease), False
            try:
                asked = await first_of(working, stopped.wait(), _stop_is_asked(folder.office)) == STOPPED
            finally:
                marker.unlink(missing_ok=True)
                if asked or scheduler is None or set(signals) - {signal.SIGHUP}:
                    await _suspend(runs, say)
        for run in runs:
            run.refresh()
        return runs

    working = asyncio.create_task(work())
    while not working.done():
        try:
            await asyncio.wait([working])
        except asyncio.CancelledError:
            stopped.set()
    return working.result()


async def _stop_is_asked(office: Path) -> str:
    await stop_requested(office)
    return STOPPED


def _take_charge(stack: AsyncExitStack, office: Path) -> tuple[Lease, Path]:
    """A worker sees the marker only if it shares the file system. Gradings stop when it goes."""
    office.mkdir(parents=True, exist_ok=True)
    try:
        lease = stack.enter_context(Lease(office))
    except RunInUse as error:
        raise InputError(f"the campaign is already running: {error}") from None
    for stale in office.glob("*.marker"):
        stale.unlink()
    (marker := office / f"{secrets.token_hex(8)}.marker").touch()
    return lease, marker


async def _suspend(runs: list[CampaignRun], say: Callable[[str], None]) -> None:
    going = [run for run in runs if run.job.spec_file.exists()]
    for run in going:
        run.job.cancel()
    if going:
        say(f"Suspending {len(going)} run(s).")
    give_up = time.monotonic() + SUSPEND_WITHIN_S
    while any(run.job.is_claimed() for run in going) and time.monotonic() < give_up:
        await asyncio.sleep(POLL_S / 5)


class Coordinator:
    def __init__(
        self,
        campaign: Campaign,
        runs: list[CampaignRun],
        cluster: Cluster,
        marker: Path,
        say: Callable[[str], None],
    ) -> None:
        self._campaign, self._runs, self._cluster = campaign, runs, cluster
        self._marker, self._say = marker, say
        self._waiting: dict[CampaignRun, asyncio.Future[Grant | str]] = {}
        self._going: set[CampaignRun] = set()
        self._grading: set[CampaignRun] = set()
        self._over = {run: asyncio.Event() for run in runs}
        self._results: dict[tuple[object, ...], asyncio.Task[Result]] = {}

    async def run(self, lease: Lease) -> None:
        async def all_runs() -> None:
            await asyncio.gather(*map(self._see_through, self._runs))

        await first_of(all_runs(), self._keep_admitting(lease))

    async def _keep_admitting(self, lease: Lease) -> NoReturn:
        while True:
            await self._cluster.survey(self._campaign.cores)
            lease.check()
            self._admit()
            await asyncio.sleep(POLL_S)

    def _admit(self) -> None:
        """Runs that have begun go first. None starts while one is graded, so that scores come early."""
        budget = CampaignBudget(self._campaign.file, (each.committed_usd for each in spending_of(self._runs)))
        for run in self._going:
            budget.add(run.provider, run.spent, run.cost_limit)
        paying, wanted, refusals = sum(run.provider is not None for run in self._waiting), 0, {}
        for run in sorted(self._waiting, key=lambda run: (run.folder is None, run.repeat)):
            places = self._cluster.places(run.settings)
            grant = budget.admit(run.provider, run.spent, waiting=paying, places=places)
            if isinstance(grant, str):
                refusals[run] = grant
                continue
            budget.add(run.provider, run.spent, grant.max_cost)
            paying -= run.provider is not None
            if wanted or self._grading or len(self._going) >= places:
                wanted += 1
            else:
                self._going.add(run)
                run.cost_limit = grant.max_cost
                self._waiting.pop(run).set_result(grant)
        self._cluster.ask_for(
            wanted and (wanted + len(self._going)) * self._campaign.cores - len(self._going)
        )
        for run, reason in refusals.items() if not (wanted or self._going) else ():
            self._waiting.pop(run).set_result(reason)

    async def _see_through(self, run: CampaignRun) -> None:
        await self._wait_for_others(run)
        if run.beginning and run.folder is None:
            await self._over[run.beginning].wait()
            if not run.beginning.state.finished:
                run.problem = run.problem or "its shared beginning has not finished"
        while run.is_due and not run.problem:
            self._waiting[run] = asyncio.get_running_loop().create_future()
            spent, grant = run.spent, await self._waiting[run]
            if isinstance(grant, str):
                run.problem = grant
                break
            run.refresh()
            if not (run.live or run.problem or run.state.finished or run.spent != spent):  # nobody was at it
                await self._drive(run, grant)
            await self._wait_for_others(run)
        self._over[run].set()
        if run.cell and run.folder and not (run.problem or run.is_graded(run.scores())):
            self._grading.add(run)
            await self._grade(run, run.folder)
            self._grading.remove(run)
        if run.problem:
            self._say(f"{run.name}: {run.problem}")

    async def _wait_for_others(self, run: CampaignRun) -> None:
        run.take_back()
        if run.live:
            self._say(f"{run.name}: still going, so it is waited for")
            self._going.add(run)
        while run.live:
            await asyncio.sleep(POLL_S)
            run.take_back()
        self._going.discard(run)

    async def _drive(self, run: CampaignRun, grant: Grant) -> None:
        assert run.cell
        before_s = run.state.eligible_s
        try:
            with run.job.claim():
                token = run.job.place(run.cell.settings, grant.max_cost)
            origin = (run.beginning.path, run.fork_at) if run.beginning else None
            job = RunJob(run.path, token, self._campaign.key_variables, origin)
            driving = self._cluster.perform(
                "run", job, self._cluster.needs(run.settings), run.job.path / "run.log"
            )
            await first_of(driving, self._follow(run))
        except TimeoutError:
            run.late_starts += 1
            self._say(f"{run.name}: no worker has started it, so it is submitted again")
        except RunInUse:
            return
        except JobInterrupted:
            run.take_back()
            run.interruptions = 1 + run.interruptions * (run.state.eligible_s - before_s < PROGRESS_S)
            if run.interruptions > MAX_INTERRUPTIONS:
                run.problem = f"interrupted {run.interruptions} times without getting on"
            elif not run.state.finished:
                self._say(f"{run.name}: interrupted; it will go on from where it was")
                await asyncio.sleep(2 ** (run.interruptions - 1))
        except ProctorError as error:
            run.problem = one_line(str(error), 1000)
        else:
            run.take_back()
            state, message = run.state_and_reason()
            if run.state.finished or state == "cost_limit":
                self._say(f"{run.name}: {state}: {message}")
            else:
                run.problem = message

    async def _follow(self, run: CampaignRun) -> NoReturn:
        """Keep its cost up to date. Raises `TimeoutError` once it has been without a process for long."""
        seen, was_live, verb = time.monotonic(), False, "resumed" if run.folder else "started"
        while time.monotonic() < seen + START_WITHIN_S * 2 ** min(run.late_starts, 4):
            await asyncio.sleep(POLL_S)
            run.refresh()
            if run.live and not was_live:
                self._say(f"{run.name}: {verb}")
            seen, was_live = time.monotonic() if run.live else seen, run.live
        raise TimeoutError

    async def _grade(self, run: CampaignRun, folder: RunFolder) -> None:
        """A grading that is cut short is tried once more, and then left for the next command."""
        sandbox = self._campaign.file.run.sandbox if folder.info.isolated else folder.settings.sandbox
        options = GradeOptions(sandbox=sandbox, jobs=GRADINGS_AT_ONCE)
        try:
            if not (run.path / SEAL_NAME).exists():  # its harness died just before sealing
                with Lease(run.path):
                    await asyncio.to_thread(seal, folder)
            for _ in range(2):
                scores = await grade_run(folder, options, elsewhere=partial(self._result, run, folder))
                if run.is_graded(scores):
                    score = f"final score {scores.brief()}" if scores.final else "nothing was submitted"
                    self._say(f"{run.name}: {score}, cost {run.state.spending.cost_text}")
                    return
            run.problem = why_ungraded(scores)
        except (ProctorError, OSError) as error:
            run.problem = f"grading failed: {one_line(str(error), 1000)}"

    async def _result(
        self, run: CampaignRun, folder: RunFolder, submission: Path, options: GradeOptions, trusted: bool
    ) -> Result:
        """What has been graded once, for any run, is not sent again."""
        tree, dataset = await asyncio.to_thread(read_tree, submission), folder.info.dataset
        key = (
            tree.digest(),
            dataset.digest,
            options.quick,
            options.sandbox,
            None if trusted else folder.info.packages,
        )
        if key not in self._results:
            job = GradingJob(run.path, tree, options.model_copy(update={"jobs": None}), trusted, self._marker)
            self._results[key] = asyncio.create_task(self._perform(job, run.job.path / "grading.log"))
            for old in list(self._results)[:-RESULTS_KEPT]:
                del self._results[old]
        try:
            result = await asyncio.shield(self._results[key])
        except ProctorError:
            self._results.pop(key, None)
            raise
        if result.is_interrupted:
            self._results.pop(key, None)
        return result.model_copy(update={"dataset": dataset}, deep=True)

    async def _perform(self, job: GradingJob, log: Path) -> Result:
        for _ in range(MAX_INTERRUPTIONS + 1):
            with suppress(JobInterrupted):
                return await self._cluster.perform("grade", job, Capacity(1), log)
        raise ProctorError(f"it was interrupted {MAX_INTERRUPTIONS + 1} times")
