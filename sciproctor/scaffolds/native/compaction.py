"""Replacing a long conversation with the task, the model's summary and the agent's notes."""

from typing import Any

from sciproctor.core.errors import ModelRefusal
from sciproctor.proxy.gateway.interface import ModelClient
from sciproctor.record.events import Compacted
from sciproctor.record.transcript import call_text
from sciproctor.record.wire import item_parts, reply_parts
from sciproctor.sandbox.commands import run_command
from sciproctor.scaffolds.base import Desk
from sciproctor.scaffolds.native.conversation import Conversation
from sciproctor.scaffolds.native.texts import text

_NOTES_BYTES = 24_000
_SHORTEST_TRANSCRIPT_CHARS = 2000


async def compact(
    conversation: Conversation, model: ModelClient, desk: Desk, request: dict[str, Any] | None
) -> None:
    """`request` is the conversation as it would be sent next, or None if the provider has refused that."""
    summary = await _summary_in_place(model, request) if request else ""
    summary = summary or await _summary_of_text(model, conversation)
    most = min(_NOTES_BYTES, model.traits.compact_at)
    notes = await run_command(desk.sandbox, ["cat", "NOTES.md"], timeout_s=10, max_bytes=most)
    message = text(
        "compacted",
        task=conversation.task,
        summary=summary,
        notes=notes.output if notes.status == 0 else "",
        time_left_s=desk.time_left(),
    )
    desk.log.append(Compacted(message=message))
    conversation.replace(message)


async def _summary_in_place(model: ModelClient, request: dict[str, Any]) -> str:
    """Ask within the conversation, which the provider has cached."""
    question = {"role": "user", "content": text("summarise", transcript="")}
    try:
        return _said(await model.chat({**request, "messages": [*request["messages"], question]}))
    except ModelRefusal:
        return ""


async def _summary_of_text(model: ModelClient, conversation: Conversation) -> str:
    """Ask about the conversation as plain text: as much of its end as the provider will take."""
    parts = item_parts("chat", conversation.messages)
    whole = "\n\n".join(f"{part.kind}: {part.text or call_text(part.arguments)}" for part in parts)
    size = min(len(whole), 2 * model.traits.compact_at)
    while True:
        question = {"role": "user", "content": text("summarise", transcript=whole[-size:])}
        try:
            return _said(await model.chat({"messages": [question]}))
        except ModelRefusal as refusal:
            size //= 2
            if not refusal.context_overflow or size < _SHORTEST_TRANSCRIPT_CHARS:
                raise


def _said(response: dict[str, Any]) -> str:
    parts = reply_parts("chat", response)
    if any(part.kind == "call" for part in parts):
        return ""  # it went on working instead
    return "\n".join(part.text for part in parts if part.kind == "assistant").strip()
