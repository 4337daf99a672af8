"""The path that every model call takes: screen it, send it, wait out the provider's faults, log it."""

import asyncio
import json
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any

from sciproctor.core.agent import ModelSettings
from sciproctor.core.errors import ModelRefusal, RecordError
from sciproctor.core.text import one_line
from sciproctor.proxy.gateway.continuity import STATE_KEY, Continuity
from sciproctor.proxy.gateway.faults import ProviderFault
from sciproctor.proxy.gateway.interface import ModelTraits, RunControl
from sciproctor.proxy.gateway.keys import MIN_SECRET_CHARS, MIN_SECRET_CHARS_IN_REPLIES, Redactor
from sciproctor.proxy.gateway.pricing import cost_of
from sciproctor.proxy.gateway.probe import probe_request
from sciproctor.proxy.gateway.retries import Retries
from sciproctor.proxy.gateway.server import serve
from sciproctor.proxy.gateway.shaping import shape
from sciproctor.proxy.gateway.traits import find_route, model_traits
from sciproctor.proxy.gateway.upstream import Upstream
from sciproctor.proxy.gateway.wires import FORMATS
from sciproctor.proxy.gateway.wires.common import Json, present
from sciproctor.record.calls import CallWriter
from sciproctor.record.events import CallFailed, Notice, Probed, Usage, Wire
from sciproctor.record.log import EventLog
from sciproctor.record.wire import reply_parts

MAX_MESSAGE_CHARS = 2000
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class _Answer:
    reply: Json
    usage: Usage
    cost_usd: float | None
    duration_s: float


class Gateway:
    """The run's model: `chat` for scaffolds on the host, `serve` for programs in the sandbox."""

    def __init__(self, model: ModelSettings, log: EventLog, control: RunControl) -> None:
        self._model, self._log, self._control = model, log, control
        self._traits = model_traits(model)
        self._route = find_route(model)
        self._upstream = Upstream(model, self._route, self._traits)
        self._retries = Retries(model.id, control, self._probe)
        self._errors = Redactor(model, MIN_SECRET_CHARS)
        self._replies = Redactor(model, MIN_SECRET_CHARS_IN_REPLIES)
        self._continuity = Continuity(log)
        self._calls = CallWriter(log)

    @property
    def traits(self) -> ModelTraits:
        return self._traits

    async def preflight(self) -> None:
        """See that the model answers a request with a tool. Raises `RunSuspended`."""
        if not await self._retries.preflight():
            message = f"{self._model.id} called no tool when told to; is tool calling on at its server?"
            self._log.append(Notice(message=message))

    def serve(self, socket: Path) -> AbstractAsyncContextManager[None]:
        """Answer HTTP requests in all four wire formats on a unix socket."""
        return serve(socket, self.answer, self._report, self._traits, self._control)

    async def chat(self, request: Json) -> Json:
        return await self.answer("chat", request)

    async def answer(self, wire: Wire, request: Json, betas: str | None = None) -> Json:
        """The whole reply to a request, in its format. `betas` is the header `anthropic-beta`."""
        client = FORMATS[wire]
        spoken = self._spoken(wire)
        with self._refusing_malformed(wire):
            screened = sent = client.screen(_valid_unicode(request))
            if spoken == "chat":
                sent = self._shaped(client.to_chat(screened))
        answer = await self._retries.persist(partial(self._attempt, spoken, sent, betas))
        reply, state = answer.reply, None
        if spoken == "chat":
            state = self._continuity.keep(reply["choices"][0]["message"])
            reply = client.from_chat(reply, screened)
        logged = reply | present(**{STATE_KEY: state})
        self._calls.write(
            wire, request, logged, usage=answer.usage, cost_usd=answer.cost_usd, duration_s=answer.duration_s
        )
        await self._control.thawed()
        return reply

    def _spoken(self, wire: Wire) -> Wire:
        """The format in which a client's request is handed to LiteLLM."""
        if wire == "messages" and self._model.provider_options:
            return "chat"  # LiteLLM would drop the options from a request in Anthropic's own format
        return wire if wire == self._route.wire else "chat"

    def _shaped(self, request: Json) -> Json:
        restored = {**request, "messages": self._continuity.restore(request["messages"])}
        blind = not self._traits.vision and (self._model.vision is False or bool(self._route.entry))
        return shape(restored, cache_markers=self._traits.cache_markers, blind=blind)

    async def _probe(self) -> bool:
        """Whether the model calls a tool when told to. Raises `ProviderFault`."""
        answer = await self._attempt("chat", probe_request(), None)
        self._log.append(Probed(usage=answer.usage, cost_usd=answer.cost_usd))
        return any(part.kind == "call" for part in reply_parts("chat", answer.reply))

    async def _attempt(self, wire: Wire, request: Json, betas: str | None) -> _Answer:
        started = self._log.uptime()
        try:
            reply = self._replies.json(await self._upstream.send(wire, request, betas))
            usage = FORMATS[wire].usage(reply)
            cost = cost_of(usage, reply.get("usage") or {}, self._model.prices, self._route)
            if _is_empty(wire, reply):
                empty = _fault_of_empty(reply)
                empty.usage, empty.cost_usd = usage, cost if usage.prompt else 0.0
                raise empty
        except ProviderFault as fault:
            fault.message = one_line(self._errors.text(fault.message), MAX_MESSAGE_CHARS)
            fields = {
                name: getattr(fault, name) for name in ("cause", "status", "message", "usage", "cost_usd")
            }
            self._log.append(CallFailed(**fields, lost_s=self._since(started)))
            raise
        except asyncio.CancelledError:
            with suppress(RecordError):  # it must not take the place of the cancellation
                self._log.append(CallFailed(cause="abandoned", message="the client did not wait for a reply"))
            raise
        return _Answer(reply, usage, cost, self._since(started))

    def _report(self, error: Exception) -> None:
        """Log an error of the gateway's own, with the place where it arose."""
        place = traceback.extract_tb(error.__traceback__)[-1]
        text = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {error}"
        message = one_line(self._errors.text(text), MAX_MESSAGE_CHARS)
        with suppress(RecordError):  # the run's other writers meet the same fault, and suspend it
            self._log.append(CallFailed(cause="gateway_error", message=message))

    def _since(self, started: float) -> float:
        return round(self._log.uptime() - started, 3)

    @contextmanager
    def _refusing_malformed(self, wire: Wire) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            problem = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)
            message = f"this is not a valid request in the {wire} format: {one_line(problem)}"
            self._log.append(CallFailed(cause="bad_request", message=message))
            raise ModelRefusal(message) from None


def _valid_unicode(request: Json) -> Json:
    """A client that cuts a tool's output through an emoji leaves half of it, which no provider accepts."""
    if not _is_sound([request]):
        request = json.loads(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
    return request


def _is_sound(values: Iterable[Any]) -> bool:
    """Whether all are plain JSON in valid Unicode. Quicker than writing them out."""
    for value in values:
        kind = type(value)
        if kind is str:
            sound = value.isascii() or not _HALF_CHARACTER.search(value)
        elif kind is dict:
            sound = _is_sound((*value, *value.values()))
        else:
            sound = _is_sound(value) if kind is list else kind in (int, float, bool, NoneType)
        if not sound:
            return False
    return True


def _fault_of_empty(reply: Json) -> ProviderFault:
    if failure := reply.get("failure"):
        return ProviderFault("broken_stream", f"the server gave up on its reply: {failure}", status=200)
    return ProviderFault("empty_reply", "the reply has no choices", status=200)


def _is_empty(wire: Wire, reply: Json) -> bool:
    return (wire == "chat" and not reply.get("choices")) or (wire == "gemini" and not reply["candidates"])
