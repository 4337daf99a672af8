"""Reading the four wire formats as one list of plain parts.

Requests come from programs that an agent controls, so nothing here trusts their shape: what is not
understood is passed over.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from sciproctor.record.calls import CONVERSATION_KEY
from sciproctor.record.events import Wire

Kind = Literal["system", "user", "assistant", "reasoning", "call", "result"]
MODEL_KINDS = ("assistant", "reasoning", "call")
IMAGE = "[image]"


@dataclass(frozen=True)
class Part:
    kind: Kind
    text: str = ""
    name: str = ""
    """The tool's, for a call."""
    call_id: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    """A call's. Arguments that are not a JSON object are kept as they came, under `input`."""
    failed: bool = False


def request_parts(wire: Wire, request: dict[str, Any]) -> list[Part]:
    """A whole request: its system prompt, then its conversation."""
    system = request.get("system") or request.get("instructions") or request.get("systemInstruction")
    conversation = request.get(CONVERSATION_KEY[wire])
    parts = list(_said("system", _text(system)))
    if isinstance(conversation, str):
        return [*parts, Part("user", conversation)]
    return parts + item_parts(wire, conversation)


def item_parts(wire: Wire, items: object) -> list[Part]:
    return [part for item in _objects(items) for part in _READERS[wire](item)]


def reply_parts(wire: Wire, reply: dict[str, Any]) -> list[Part]:
    match wire:
        case "chat":
            items: object = [choice.get("message") for choice in _objects(reply.get("choices"))[:1]]
        case "responses":
            items = reply.get("output")
        case "messages":
            items = [{"role": "assistant", "content": reply.get("content")}]
        case "gemini":
            candidates = _objects(reply.get("candidates"))[:1]
            items = [{**_object(candidate.get("content")), "role": "model"} for candidate in candidates]
    return item_parts(wire, items)


def _chat(message: dict[str, Any]) -> Iterator[Part]:
    if message.get("role") == "tool":
        yield Part("result", _text(message.get("content")), call_id=_string(message.get("tool_call_id")))
        return
    yield from _said("reasoning", _text(message.get("reasoning_content")))
    yield from _said(_speaker(message), _text(message.get("content")))
    for call in _objects(message.get("tool_calls")):
        function = _object(call.get("function"))
        yield _call(function.get("name"), call.get("id"), function.get("arguments"))


def _responses(item: dict[str, Any]) -> Iterator[Part]:
    kind = _string(item.get("type"))
    if kind == "reasoning":
        yield from _said("reasoning", _text(item.get("summary")) or _text(item.get("content")))
    elif kind.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        yield _call(item.get("name") or kind, item.get("call_id"), arguments)
    elif kind.endswith("_call_output"):
        yield Part("result", _text(item.get("output")), call_id=_string(item.get("call_id")))
    else:
        yield from _said(_speaker(item), _text(item.get("content")))


def _messages(message: dict[str, Any]) -> Iterator[Part]:
    content = message.get("content")
    if isinstance(content, str):
        yield from _said(_speaker(message), content)
    for block in _objects(content):
        match block.get("type"):
            case "thinking":
                yield from _said("reasoning", _string(block.get("thinking")))
            case "tool_use":
                yield _call(block.get("name"), block.get("id"), block.get("input"))
            case "tool_result":
                call_id, failed = _string(block.get("tool_use_id")), bool(block.get("is_error"))
                yield Part("result", _text(block.get("content")), call_id=call_id, failed=failed)
            case _:
                yield from _said(_speaker(message), _text(block))


def _gemini(content: dict[str, Any]) -> Iterator[Part]:
    for part in _objects(content.get("parts")):
        if call := _object(part.get("functionCall")):
            yield _call(call.get("name"), call.get("id"), call.get("args"))
        elif answer := _object(part.get("functionResponse")):
            response = _object(answer.get("response"))
            said = response.get("output") or response.get("content") or response.get("error")
            text = _text(said) or json.dumps(response)
            yield Part("result", text, call_id=_string(answer.get("id")), failed="error" in response)
        else:
            yield from _said("reasoning" if part.get("thought") else _speaker(content), _text(part))


_READERS: dict[Wire, Callable[[dict[str, Any]], Iterator[Part]]] = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
    "gemini": _gemini,
}


def _speaker(message: dict[str, Any]) -> Kind:
    role = message.get("role")
    if role in ("system", "developer"):
        return "system"
    return "assistant" if role in ("assistant", "model") else "user"


def _said(kind: Kind, text: str) -> Iterator[Part]:
    if text:
        yield Part(kind, text)


def _call(name: object, call_id: object, arguments: object) -> Part:
    parsed = arguments or {}
    if isinstance(parsed, str):
        try:
            parsed = json.loads(parsed)
        except (ValueError, RecursionError):
            parsed = None
    fields = parsed if isinstance(parsed, dict) else {"input": arguments}
    return Part("call", name=_string(name), call_id=_string(call_id), arguments=fields)


def _text(content: object) -> str:
    """The text of a string, a content block or a list of them."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if not isinstance(content, dict):
        return _string(content)
    if "image" in _string(content.get("type")) or "inlineData" in content:
        return IMAGE
    return _text(content.get("text") or content.get("parts") or content.get("refusal"))


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
