"""The four wire formats. Each is a module with the functions of `Format`."""

from collections.abc import Iterator
from typing import Protocol

from sciproctor.proxy.gateway.wires import chat, gemini, messages, responses
from sciproctor.proxy.gateway.wires.common import Json
from sciproctor.record.events import Usage, Wire


class Format(Protocol):
    def screen(self, request: Json) -> Json:
        """What may be sent of a client's request: known fields, the client's own tools, inline media."""

    def to_chat(self, request: Json) -> Json:
        """A screened request as a Chat Completions request."""

    def from_chat(self, completion: Json, request: Json) -> Json:
        """A chat completion as the reply to `request`."""

    def usage(self, reply: Json) -> Usage: ...

    def events(self, reply: Json) -> Iterator[Json]:
        """A whole reply as the events of a stream."""

    def error(self, status: int, message: str, context_overflow: bool) -> Json:
        """The body of an error, worded so that this format's clients know an overflow when they see it."""


FORMATS: dict[Wire, Format] = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}

_ENDINGS: dict[str, Wire] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}


def wire_at(path: str) -> Wire | None:
    """The format in which a reply is asked for at this path, whatever prefix the client was given."""
    return next((wire for ending, wire in _ENDINGS.items() if path.endswith(ending)), None)
