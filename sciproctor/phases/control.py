"""The engine's side of the gateway: credited waits, and the limits on credit and cost."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from sciproctor.core.errors import ModelRefusal, ProctorError, RunSuspended
from sciproctor.core.units import format_cost, format_duration
from sciproctor.phases.clock import Clock
from sciproctor.record.events import WaitEnded, WaitStarted
from sciproctor.record.log import EventLog
from sciproctor.record.state import RunState

CREDIT_BUDGETS = 2
"""A run is suspended once it has waited this many times its budget since it was started or resumed."""


class Control:
    """Implements `RunControl`."""

    def __init__(self, log: EventLog, state: RunState, clock: Clock, max_cost: float | None) -> None:
        self._log = log
        self._state = state
        self._clock = clock
        self._max_cost = max_cost
        self._admitting = False
        self._errors: asyncio.Queue[ProctorError] = asyncio.Queue()

    @contextmanager
    def admitting(self) -> Iterator[None]:
        """The model answers only within this, so that no background job thinks on uncharged time."""
        self._admitting = True
        try:
            yield
        finally:
            self._admitting = False

    async def admit(self) -> None:
        await self._clock.thawed()
        if not self._admitting:
            raise ModelRefusal("the model cannot be called between turns")
        spent = self._state.spending.known_usd
        if self._max_cost is not None and spent >= self._max_cost:
            message = f"spent {format_cost(spent)}, and the limit is {format_cost(self._max_cost)}"
            raise RunSuspended(message, "cost_limit")

    async def wait(self, seconds: float, cause: str, message: str) -> None:
        async with self._clock.waiting():
            credited = self._state.paused_at(self._log.uptime()) - self._state.paused_at_start_s
            allowed = max(0.0, CREDIT_BUDGETS * self._state.budget_s - credited)
            started = self._log.append(WaitStarted(cause=cause, seconds=seconds, message=message))
            try:
                await asyncio.sleep(min(seconds, allowed))
            finally:
                self._log.append(WaitEnded(wait=started.seq))
            if seconds >= allowed:
                waited = format_duration(credited + allowed)
                raise RunSuspended(f"the provider has kept the run waiting for {waited} ({cause}): {message}")

    async def thawed(self) -> None:
        await self._clock.thawed()

    def abort(self, error: ProctorError) -> None:
        self._errors.put_nowait(error)

    async def aborted(self) -> NoReturn:
        raise await self._errors.get()
