"""Reading each kind of stream that LiteLLM returns into one whole reply."""

import json
from collections.abc import AsyncIterator
from typing import Any

from sciproctor.proxy.gateway.library import litellm
from sciproctor.proxy.gateway.wires import gemini, messages, responses
from sciproctor.proxy.gateway.wires.common import Json, present

_JOINED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}
# Reasons for which a server gives up on a reply, and which LiteLLM turns into a normal stop.
_FAILED_ENDINGS = (
    *("error", "network_error", "insufficient_system_resource"),
    *("malformed_function_call", "malformed_response"),
)


async def _read_chat(stream: Any) -> Json:
    chunks, endings = [], _watch_endings(stream)
    try:
        async for chunk in stream:
            chunks.append(chunk)
    except Exception as error:
        # LiteLLM reports a stream of nothing but usage as one that ended early.
        if "before a finish_reason" not in str(error) or not (
            usage := _usage_without_choices(stream, chunks)
        ):
            raise
        return {"choices": [], "usage": usage}
    reply: Json = litellm().stream_chunk_builder(chunks).model_dump(exclude_none=True)
    if failure := _failed_ending(stream, reply, endings):
        return {**reply, "choices": [], "failure": failure}
    if not getattr(stream, "received_any_finish_reason", True) and not any(
        map(_says_something, reply["choices"])
    ):
        return {**reply, "choices": []}
    for choice in reply["choices"][:1]:
        for call in choice["message"].get("tool_calls", ()):
            call["function"] = {"name": "", "arguments": "", **call["function"]}
        choice["message"] |= {"content": choice["message"].get("content") or None}
        choice["message"] |= present(reasoning_details=_reasoning_details(chunks) or None)
    return reply


def _watch_endings(stream: Any) -> list[object]:
    """A list that fills with the finish reasons as the server words them, which LiteLLM's parser drops."""
    endings: list[object] = []
    source: Any = getattr(stream, "completion_stream", None)
    parse: Any = getattr(source, "chunk_parser", None)

    def noting(chunk: Any) -> Any:
        choices = chunk.get("choices") if isinstance(chunk, dict) else None
        endings.extend(filter(None, (choice.get("finish_reason") for choice in choices or ())))
        return parse(chunk)

    if parse:
        source.chunk_parser = noting
    return endings


def _failed_ending(stream: Any, reply: Json, endings: list[object]) -> str | None:
    fields = (choice.get("provider_specific_fields") or {} for choice in reply["choices"])
    kept = (field.get("native_finish_reason") for field in fields)
    reasons = map(str, [*endings, *kept, getattr(stream, "received_finish_reason", None)])
    return next((reason for reason in reasons if reason.lower() in _FAILED_ENDINGS), None)


def _says_something(choice: Json) -> bool:
    return any(value for key, value in choice["message"].items() if key != "role")


def _usage_without_choices(stream: Any, delivered: list[Any]) -> Json | None:
    usages = [chunk.usage for chunk in getattr(stream, "chunks", ()) if getattr(chunk, "usage", None)]
    said = any(_says_something({"message": c.delta.model_dump()}) for k in delivered for c in k.choices)
    return usages[-1].model_dump(exclude_none=True) if usages and not said else None


def _reasoning_details(chunks: list[Any]) -> list[Json]:
    """OpenRouter's signed reasoning, which arrives in pieces that LiteLLM does not put together."""
    details: list[Json] = []
    deltas = (choice.delta for chunk in chunks for choice in chunk.choices)
    for piece in (piece for delta in deltas for piece in getattr(delta, "reasoning_details", None) or ()):
        field, last = _JOINED_DETAILS.get(piece.get("type")), details[-1] if details else {}
        if (
            field
            and not last.get("signature")
            and all(last.get(k) == piece.get(k) for k in ("type", "index"))
        ):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {key: value for key, value in piece.items() if value} | {field: text}
        else:
            details.append(dict(piece))
    return details


async def _read_responses(stream: Any) -> Json:
    return responses.assemble([event.model_dump(mode="json", exclude_none=True) async for event in stream])


async def _read_messages(stream: Any) -> Json:
    return messages.assemble(await _events(stream))


async def _read_gemini(stream: Any) -> Json:
    return gemini.assemble(await _events(stream))


async def _events(stream: AsyncIterator[bytes]) -> list[Json]:
    lines = b"".join([chunk async for chunk in stream]).splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith((b"data: {", b"data:{"))]


READERS = {
    "chat": _read_chat,
    "responses": _read_responses,
    "messages": _read_messages,
    "gemini": _read_gemini,
}
