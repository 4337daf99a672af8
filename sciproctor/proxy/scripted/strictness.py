"""The faults in a conversation for which real providers answer 400."""

import base64
import json
from collections.abc import Iterator

from sciproctor.proxy.scripted.replies import sign
from sciproctor.proxy.scripted.script import Request

# Gemini takes this in place of a signature, on calls that it did not make.
_UNSIGNED = "skip_thought_signature_validator"


def objections(request: Request) -> Iterator[str]:
    yield from _unpaired_calls(request)
    for arguments in _arguments(request):
        try:
            json.loads(arguments)
        except ValueError:
            yield f"the arguments of a tool call are not valid JSON: {arguments!r:.80}"
    for signed, signature in _signatures(request):
        if signature not in (sign(signed), _UNSIGNED, base64.b64encode(_UNSIGNED.encode()).decode()):
            yield f"the reasoning signature {signature!r:.80} is invalid"


def _unpaired_calls(request: Request) -> Iterator[str]:
    unanswered: list[str] = []
    answering = False
    for part in request.parts:
        call_id = "" if request.wire == "gemini" else part.call_id  # Gemini pairs them by their order
        if part.kind == "result":
            answering = True
            if call_id not in unanswered:
                yield f"the tool result {part.call_id!r} answers no call"
                return
            unanswered.remove(call_id)
        elif unanswered and (answering or part.kind == "user") and request.wire != "gemini":
            break
        elif part.kind == "call":
            answering = False
            unanswered.append(call_id)
    if unanswered:
        yield f"the tool call {unanswered[0]!r} is not followed by its result"


def _arguments(request: Request) -> Iterator[str]:
    if request.wire == "chat":
        for message in request.body["messages"]:
            yield from (call["function"]["arguments"] for call in message.get("tool_calls") or ())


def _signatures(request: Request) -> Iterator[tuple[str, str]]:
    for item in request.body.get("messages") or request.body.get("contents") or request.body["input"]:
        if not isinstance(item, dict):
            return
        if item.get("encrypted_content"):
            yield "".join(piece["text"] for piece in item["summary"]), item["encrypted_content"]
        for detail in item.get("reasoning_details", ()):
            yield detail.get("text", ""), detail.get("signature", "")
        for block in item["content"] if isinstance(item.get("content"), list) else item.get("parts", ()):
            if block.get("type") == "thinking":
                yield block["thinking"], block.get("signature", "")
            elif call := "thoughtSignature" in block and block.get(
                "functionCall", block.get("function_call")
            ):
                yield call["name"], block["thoughtSignature"]
