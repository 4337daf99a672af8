"""What the wire formats share."""

import json
import math
import secrets
from collections.abc import Iterable
from typing import Any

from sciproctor.record.events import Wire

Json = dict[str, Any]

REMOVED = "[Removed by the gateway: only text and inline images or documents reach the model.]"
MALFORMED = "malformed_arguments"
NO_PARAMETERS = {"type": "object", "properties": {}}
END_OF_CHAT_STREAM = b"data: [DONE]\n\n"


class BrokenReply(Exception):
    """A stream ended early, or held an error. `body` is the provider's error, if it sent one."""

    def __init__(self, body: Json | None = None) -> None:
        super().__init__("the stream ended before the reply was complete")
        self.body = body


def pick(source: Json, names: Iterable[str]) -> Json:
    return {name: source[name] for name in names if source.get(name) is not None}


def present(**fields: Any) -> Json:
    return pick(fields, fields)


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def is_inline(url: object) -> bool:
    """Whether this is a data URL. Its start is checked for `://` too, which some readers search for."""
    return isinstance(url, str) and url.startswith("data:") and "://" not in url


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def media_part(url: str) -> Json:
    """A data URL as part of a chat message."""
    if url.startswith("data:image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url, "filename": "document"}}


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    function = present(name=name, description=description, parameters=parameters or NO_PARAMETERS)
    return {"type": "function", "function": function}


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def arguments_of(call: Json) -> Json:
    """A chat tool call's arguments as an object. Malformed ones are kept as text, for the tool to refuse."""
    text = call["function"].get("arguments") or "{}"
    try:
        arguments = _FINITE_JSON.decode(text)
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {MALFORMED: text}


def _finite(text: str) -> float:
    """Python reads `NaN` and `Infinity`, which no client or provider would take back."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number")
    return number


_FINITE_JSON = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def json_schema_format(schema: Json | None, name: str = "reply") -> Json | None:
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}} if schema else None


def server_sent(wire: Wire, event: Json) -> bytes:
    name = f"event: {event['type']}\n" if wire in ("messages", "responses") else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
