"""Putting a chat request into the shape that the most servers accept, and that their caches reward."""

from collections.abc import Iterator
from typing import Any

from sciproctor.proxy.gateway.wires.common import Json, text_part

_MARKER = "cache_control"
_SYSTEM_ROLES = ("system", "developer")


def shape(request: Json, *, cache_markers: bool) -> Json:
    """A copy with one system message, no media in tool results, and cache markers only if they are needed."""
    turns = list(_with_media_apart(_with_one_system(request["messages"])))
    if not cache_markers:
        tools = {"tools": [_unmarked(tool) for tool in request["tools"]]} if "tools" in request else {}
        return {**request, **tools, "messages": [_plain(turn) for turn in turns]}
    if not any(_MARKER in part for turn in turns for part in (turn, *turn["content"])):
        _mark(turns)
    return {**request, "messages": [turn if turn["content"] else _plain(turn) for turn in turns]}


def _parts(content: Any) -> list[Json]:
    parts = [text_part(content)] if isinstance(content, str) else content or []
    return [part for part in parts if part.get("text") != ""]


def _with_one_system(turns: list[Json]) -> list[Json]:
    """Many chat templates allow a system message only at the start."""
    turns = [{**turn, "content": _parts(turn.get("content"))} for turn in turns]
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


def _unmarked(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key != _MARKER}


def _plain(turn: Json) -> Json:
    parts = [_unmarked(part) for part in turn["content"]]
    if any(part["type"] != "text" for part in parts):
        return {**_unmarked(turn), "content": parts}
    text = "\n\n".join(part["text"] for part in parts)
    return {**_unmarked(turn), "content": None if turn.get("tool_calls") and not text else text}


def _mark(turns: list[Json]) -> None:
    """Mark the system prompt, the end of this request, and the end of the one before it."""
    said = [n for n, turn in enumerate(turns) if turn["content"] and turn["role"] != "assistant"]
    last_reply = max((n for n, turn in enumerate(turns) if turn["role"] == "assistant"), default=0)
    for n in {*said[:1], *[n for n in said if n < last_reply][-1:], *said[-1:]}:
        *rest, last = turns[n]["content"]
        turns[n] = {**turns[n], "content": [*rest, {**last, _MARKER: {"type": "ephemeral"}}]}
