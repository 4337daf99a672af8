"""Putting a chat request into the shape that the most servers accept, and that their caches reward."""

import json
from collections.abc import Iterator

from sciproctor.proxy.gateway.wires.common import MALFORMED, Json, arguments_of, text_part

UNSEEN = "[An image or document, which this model cannot read.]"
_MARKER = "cache_control"
_SYSTEM_ROLES = ("system", "developer")


def shape(request: Json, *, cache_markers: bool, blind: bool) -> Json:
    """A copy with one system message, no media in tool results, and cache markers only if they are needed."""
    mended = [_mended(turn, blind) for turn in request["messages"]]
    turns = list(_with_media_apart(_with_one_system(mended)))
    if not cache_markers:
        tools = {"tools": [_unmarked(tool) for tool in request["tools"]]} if "tools" in request else {}
        return {**request, **tools, "messages": [_plain(turn) for turn in turns]}
    if not any(_MARKER in part for turn in turns for part in (turn, *turn["content"])):
        _mark(turns)
    return {**request, "messages": [_plain(turn) if _is_simple(turn) else turn for turn in turns]}


def _mended(turn: Json, blind: bool) -> Json:
    """With its content as parts, and without what would be refused as long as it was in the history."""
    content = turn.get("content") or []
    parts = [text_part(content)] if isinstance(content, str) else [p for p in content if p.get("text") != ""]
    if blind:
        parts = [part if part["type"] == "text" else text_part(UNSEEN) for part in parts]
    calls = [_with_valid_arguments(call) for call in turn.get("tool_calls", ())]
    return {**turn, "content": parts, "tool_calls": calls} if calls else {**turn, "content": parts}


def _with_valid_arguments(call: Json) -> Json:
    arguments = arguments_of(call)
    if call["function"].get("arguments") and MALFORMED not in arguments:
        return call
    return {**call, "function": {**call["function"], "arguments": json.dumps(arguments)}}


def _with_one_system(turns: list[Json]) -> list[Json]:
    """Many chat templates allow a system message only at the start."""
    start = next((n for n, turn in enumerate(turns) if turn["role"] not in _SYSTEM_ROLES), len(turns))
    system = [part for turn in turns[:start] for part in turn["content"]]
    rest = [{**turn, "role": "user"} if turn["role"] in _SYSTEM_ROLES else turn for turn in turns[start:]]
    return [{"role": "system", "content": system}, *rest] if system else rest


def _with_media_apart(turns: list[Json]) -> Iterator[Json]:
    """Chat servers take images only from the user, so those of tools follow the last result."""
    media: list[Json] = []
    for turn, following in zip(turns, [*turns[1:], {}], strict=False):
        if turn["role"] == "tool":
            media += [part for part in turn["content"] if part["type"] != "text"]
            turn = {**turn, "content": [part for part in turn["content"] if part["type"] == "text"]}
        yield turn
        if media and following.get("role") != "tool":
            yield {"role": "user", "content": [text_part("Attached to the results above:"), *media]}
            media = []


def _is_simple(turn: Json) -> bool:
    """Whether its content is the same to a cache as a string, which LiteLLM handles much faster."""
    parts = turn["content"]
    return not parts or (len(parts) == 1 and _MARKER not in turn and _MARKER not in parts[0])


def _unmarked(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key != _MARKER} if _MARKER in fields else fields


def _plain(turn: Json) -> Json:
    texts = [part["text"] for part in turn["content"] if part["type"] == "text"]
    if len(texts) < len(turn["content"]):
        return {**_unmarked(turn), "content": [_unmarked(part) for part in turn["content"]]}
    text = "\n\n".join(texts)
    return {**_unmarked(turn), "content": None if turn.get("tool_calls") and not text else text}


def _mark(turns: list[Json]) -> None:
    """Mark the system prompt, the end of this request, and the end of the one before it."""
    said = [n for n, turn in enumerate(turns) if turn["content"] and turn["role"] != "assistant"]
    last_reply = max((n for n, turn in enumerate(turns) if turn["role"] == "assistant"), default=0)
    for n in {*said[:1], *[n for n in said if n < last_reply][-1:], *said[-1:]}:
        *rest, last = turns[n]["content"]
        turns[n] = {**turns[n], "content": [*rest, {**last, _MARKER: {"type": "ephemeral"}}]}
