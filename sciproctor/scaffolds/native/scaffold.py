"""The tool loop. Its requests only ever grow at the end, so the gateway can have them cached."""

from typing import Any

from sciproctor.core.errors import InputError, ModelRefusal
from sciproctor.proxy.gateway.interface import ModelClient
from sciproctor.record.calls import stow
from sciproctor.record.events import ToolRan
from sciproctor.scaffolds.base import Desk, Scaffold, Turn, TurnEnd
from sciproctor.scaffolds.native.compaction import compact
from sciproctor.scaffolds.native.conversation import Conversation
from sciproctor.scaffolds.native.texts import text
from sciproctor.scaffolds.native.tools import Tool, offered_tools, run_tool

_MAX_UNFINISHED_REPLIES = 3


class NativeScaffold(Scaffold):
    """A compact tool loop for any LiteLLM model: a shell, files, images and the web."""

    calls_from_sandbox = False
    _conversation: Conversation | None = None

    async def turn(self, turn: Turn, desk: Desk) -> TurnEnd:
        if (model := desk.model) is None:
            raise InputError("the native scaffold needs a model")
        if self._conversation is None:
            self._conversation = Conversation.restore(
                () if turn.fresh else desk.log.history(), desk.log.blobs
            )
        conversation = self._conversation
        conversation.prompt(turn.prompt, turn.fresh)
        tools = offered_tools(vision=model.traits.vision, web=desk.web)
        unfinished = 0
        while conversation.messages[-1]["role"] != "assistant" and unfinished < _MAX_UNFINISHED_REPLIES:
            conversation.reply(await _ask(conversation, model, tools, desk))
            unfinished = 0 if conversation.unanswered else unfinished + 1
            await _answer_calls(conversation, tools, desk)
        return TurnEnd()


async def _ask(
    conversation: Conversation, model: ModelClient, tools: list[type[Tool]], desk: Desk
) -> dict[str, Any]:
    def request() -> dict[str, Any]:
        messages = [{"role": "system", "content": text("system", web=desk.web)}, *conversation.messages]
        return {"messages": messages, "tools": [tool.definition() for tool in tools]}

    if conversation.tokens >= model.traits.compact_at and conversation.replies:
        await compact(conversation, model, desk, request())
    try:
        return await model.chat(request())
    except ModelRefusal:
        if not conversation.replies:
            raise
    # Too long, or holding something that the provider rejects: either way it is never sent again.
    await compact(conversation, model, desk, None)
    return await model.chat(request())


async def _answer_calls(conversation: Conversation, tools: list[type[Tool]], desk: Desk) -> None:
    blobs = desk.log.blobs
    for call in list(conversation.unanswered):
        result = await run_tool(tools, call.name, call.arguments, desk)
        ran = ToolRan(
            call_id=call.id,
            output=stow(result.output, blobs),
            image=blobs.put(result.image) if result.image else None,
            failed=result.failed,
            time_left_s=round(desk.time_left()),
        )
        conversation.result(desk.log.append(ran))
