"""OpenAI Chat Completions. The other formats are translated into this one when the model speaks another."""

from collections.abc import Iterator
from typing import Any

from sciproctor.proxy.gateway.wires.common import REMOVED, Json, is_inline, pick, text_part
from sciproctor.record.events import Usage

_FIELDS = (
    *("max_tokens", "max_completion_tokens", "temperature", "top_p", "stop", "seed", "response_format"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "verbosity", "prompt_cache_key"),
)
REASONING_FIELDS = ("reasoning_content", "thinking_blocks", "reasoning_items", "reasoning_details")
_MESSAGE_FIELDS = ("role", "name", "tool_call_id", "cache_control", *REASONING_FIELDS)
_KINDS_OF_REASONING = ("thinking", "redacted_thinking", "reasoning")


def screen(request: Json) -> Json:
    screened = {**pick(request, _FIELDS), "messages": [_message(message) for message in request["messages"]]}
    if tools := [_tool(tool) for tool in request.get("tools") or () if tool.get("type") == "function"]:
        screened |= {"tools": tools, **pick(request, ["parallel_tool_calls"])}
        choice = request.get("tool_choice")
        if choice in ("auto", "none", "required"):
            screened["tool_choice"] = choice
        elif isinstance(choice, dict) and choice.get("type") == "function":
            screened["tool_choice"] = pick(choice, ["type", "function"])
    return screened


def _tool(tool: Json) -> Json:
    function = pick(tool["function"], ["name", "description", "parameters", "strict"])
    return {**pick(tool, ["type", "cache_control"]), "function": function}


def _message(message: Json) -> Json:
    screened = {**pick(message, _MESSAGE_FIELDS), "content": _content(message.get("content"))}
    for name in screened.keys() & {"thinking_blocks", "reasoning_items"}:
        screened[name] = [block for block in screened[name] if block.get("type") in _KINDS_OF_REASONING]
    if calls := message.get("tool_calls"):
        screened["tool_calls"] = [pick(call, ["id", "type", "function", "cache_control"]) for call in calls]
    return screened


def _content(content: Any) -> Any:
    return content if content is None or isinstance(content, str) else [_part(part) for part in content]


def _part(part: Json) -> Json:
    kind = part.get("type")
    if kind == "text":
        return pick(part, ["type", "text", "cache_control"])
    if kind == "image_url":
        image = part[kind] if isinstance(part[kind], dict) else {"url": part[kind]}
        if is_inline(image.get("url")):
            return {**pick(part, ["type", "cache_control"]), kind: pick(image, ["url", "detail"])}
    if kind == "file" and is_inline(part[kind].get("file_data")):
        return {**pick(part, ["type", "cache_control"]), kind: pick(part[kind], ["file_data", "filename"])}
    return text_part(REMOVED)


def to_chat(request: Json) -> Json:
    return request


def from_chat(completion: Json, request: Json) -> Json:
    return completion


def usage(reply: Json) -> Usage:
    counts = reply.get("usage") or {}
    details = counts.get("prompt_tokens_details") or {}
    read = details.get("cached_tokens") or counts.get("cache_read_input_tokens") or 0
    written = counts.get("cache_creation_input_tokens") or details.get("cache_write_tokens") or 0
    return Usage(
        input=max(0, (counts.get("prompt_tokens") or 0) - read - written),
        cache_read=read,
        cache_write=written,
        output=counts.get("completion_tokens") or 0,
        reasoning=(counts.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


def events(reply: Json) -> Iterator[Json]:
    head = {**pick(reply, ["id", "created", "model"]), "object": "chat.completion.chunk"}
    for choice in reply["choices"]:
        delta = dict(choice["message"])
        calls = delta.pop("tool_calls", None) or ()
        deltas = [
            {"role": "assistant", **pick(delta, ["reasoning", *REASONING_FIELDS])},
            pick(delta, ["content", "refusal"]),
        ]
        deltas += [{"tool_calls": [{**call, "index": index}]} for index, call in enumerate(calls)]
        for piece in filter(None, deltas):
            yield {**head, "choices": [{"index": 0, "delta": piece, "finish_reason": None}]}
        yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {**head, "choices": [], "usage": reply.get("usage")}


def error(status: int, message: str, context_overflow: bool) -> Json:
    if context_overflow:
        message = f"The input exceeds the context window: over the model's maximum context length. {message}"
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = "context_length_exceeded" if context_overflow else None
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
