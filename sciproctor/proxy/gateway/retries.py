"""What is done about each kind of fault: wait and retry, hand it to the scaffold, or suspend the run."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, stop_never
from tenacity.stop import stop_base

from sciproctor.core.errors import ModelRefusal, ProctorError, RunSuspended
from sciproctor.proxy.gateway.faults import ProviderFault
from sciproctor.proxy.gateway.interface import RunControl

FIRST_BACKOFF_S = 1
MAX_BACKOFF_S = 60
MAX_FAILURES = 10
"""Of one request, while the preflight call succeeds."""
PREFLIGHT_ATTEMPTS = 8
PREFLIGHT_CONNECTIONS = 3
"""A server that is not there is more likely a wrong address than an outage, so it gets fewer."""

_ADVICE = {
    "quota": "the credit or quota for {model} is exhausted; top it up, then resume",
    "bad_key": "the provider refuses the key for {model}; set a valid one, then resume",
    "forbidden": "the provider denies access to {model}",
    "unknown_model": "the provider does not know {model}; check its name and api_base",
    "connection": "the provider of {model} cannot be reached; check api_base and the network",
}

T = TypeVar("T")


class Retries:
    def __init__(self, model: str, control: RunControl, probe: Callable[[], Awaitable[bool]]) -> None:
        self._model, self._control, self._probe = model, control, probe
        self._random = random.Random()

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` until it is answered. Raises `ModelRefusal` or `RunSuspended`."""
        attempts = 0

        async def admitted() -> T:
            nonlocal attempts
            attempts += 1
            await self._control.admit()
            # Probing first means that an outage which has just ended is not blamed on the request.
            last_chance = attempts % MAX_FAILURES == 0 and await self._probe_fault() is None
            try:
                return await attempt()
            except ProviderFault as fault:
                if last_chance and fault.passes:
                    what = f"this request failed {MAX_FAILURES} times, though the provider answers others"
                    raise ModelRefusal(f"{what}: {fault.message}") from None
                raise

        try:
            return await self._waiting(admitted, stop_never)
        except ProviderFault as fault:
            raise await self._verdict(fault) from None

    async def preflight(self) -> bool:
        """The probe's result, with a few retries. Raises `RunSuspended`."""
        try:
            return await self._waiting(self._probe, stop_after_attempt(PREFLIGHT_ATTEMPTS) | _Unreachable())
        except ProviderFault as fault:
            raise self._suspension(fault) from None

    async def _waiting(self, attempt: Callable[[], Awaitable[T]], stop: stop_base) -> T:
        fault: ProviderFault

        def how_long(state: RetryCallState) -> float:
            nonlocal fault
            fault = _fault_of(state)
            ceiling = min(MAX_BACKOFF_S, FIRST_BACKOFF_S << min(state.attempt_number - 1, 16))
            if fault.reset_s and state.attempt_number == 1:
                return fault.reset_s
            # Short stated waits that do not help would use up a request's attempts in a moment.
            return max(fault.reset_s or 0, ceiling * self._random.uniform(0.5, 1))

        async def credited(seconds: float) -> None:
            await self._control.wait(float(seconds), fault.cause, fault.message)

        passes = retry_if_exception(lambda error: isinstance(error, ProviderFault) and error.passes)
        retrying = AsyncRetrying(retry=passes, wait=how_long, sleep=credited, stop=stop, reraise=True)
        return await retrying(attempt)

    async def _verdict(self, fault: ProviderFault) -> ProctorError:
        """For a fault that waiting cannot mend."""
        if fault.cause in ("quota", "bad_key"):
            return self._suspension(fault)
        # These are also the answers to one request that is moderated, or has an image that no server takes.
        if fault.cause in ("forbidden", "unknown_model") and await self._probe_fault():
            return self._suspension(fault)
        return ModelRefusal(fault.message, context_overflow=fault.cause == "context_overflow")

    async def _probe_fault(self) -> ProviderFault | None:
        try:
            await self._probe()
        except ProviderFault as fault:
            return fault
        return None

    def _suspension(self, fault: ProviderFault) -> RunSuspended:
        advice = _ADVICE.get(fault.cause, "a trial call of {model} failed").format(model=self._model)
        status = f"HTTP {fault.status}: " if fault.status else ""
        return RunSuspended(f"{advice} ({status}{fault.message})")


class _Unreachable(stop_base):
    def __call__(self, state: RetryCallState) -> bool:
        return _fault_of(state).cause == "connection" and state.attempt_number >= PREFLIGHT_CONNECTIONS


def _fault_of(state: RetryCallState) -> ProviderFault:
    fault = state.outcome and state.outcome.exception()
    assert isinstance(fault, ProviderFault)
    return fault
