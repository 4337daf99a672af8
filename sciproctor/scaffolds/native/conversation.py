"""The native scaffold's messages. They follow from the log, so a resumed run has the same conversation."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from sciproctor.core.units import format_duration
from sciproctor.record import events as ev
from sciproctor.record.blobs import Blobs
from sciproctor.record.calls import unstow
from sciproctor.record.wire import IMAGE
from sciproctor.scaffolds.native.texts import text

Message = dict[str, Any]

_CHARS_PER_TOKEN = 3  # on the safe side for numbers and code
_MAX_IMAGES = 20
_MAX_IMAGE_CHARS = 16 << 20
_NOT_SENT_BACK = ("annotations", "audio", "function_call", "images", "refusal")


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    """As the model wrote them."""


class Conversation:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._opening = self._latest_prompt = ""
        self._clear()

    def _clear(self) -> None:
        self.messages: list[Message] = []
        self.unanswered: list[Call] = []
        self.replies = 0
        self.tokens = 0
        """The size of the context: the provider's last count, and an estimate of what came after."""
        self._images_due: list[dict[str, Any]] = []

    @classmethod
    def restore(cls, events: Iterable[ev.AnyEvent], blobs: Blobs) -> Self:
        """The conversation as it stood before the log's last turn."""
        conversation = cls(blobs)
        turn: list[ev.AnyEvent] = []
        for event in events:
            if isinstance(event, ev.TurnStarted):
                for earlier in turn:
                    conversation._apply(earlier)
                turn.clear()
            if isinstance(event, ev.TurnStarted | ev.ModelCall | ev.ToolRan | ev.Compacted):
                turn.append(event)
        return conversation

    @property
    def task(self) -> str:
        """What the harness asked for: the opening prompt, and the latest if there was another."""
        return "\n\n".join(filter(None, [self._opening, self._latest_prompt]))

    def prompt(self, prompt: str, fresh: bool) -> None:
        if fresh:
            self._clear()
            self._opening, self._latest_prompt = prompt, ""
        else:
            self._latest_prompt = prompt
        for call in list(self.unanswered):
            self.result(ev.ToolRan(call_id=call.id, output=text("unanswered")))
        self._add({"role": "user", "content": prompt})

    def reply(self, response: dict[str, Any]) -> None:
        """Add the model's reply. Signatures and call ids go back to the provider exactly as they came."""
        choice = response["choices"][0]
        message = {
            key: value for key, value in choice["message"].items() if value and key not in _NOT_SENT_BACK
        }
        calls = message.get("tool_calls", [])
        self.unanswered = [
            Call(call["id"], call["function"].get("name") or "", call["function"].get("arguments") or "")
            for call in calls
        ]
        if calls:
            message["tool_calls"] = [_well_formed(call) for call in calls]
        self._add({"content": None if calls else "(no reply)", **message, "role": "assistant"})
        self.replies += 1
        usage = response.get("usage") or {}
        self.tokens = (usage.get("prompt_tokens") or 0) + (usage.get("completion_tokens") or 0) or self.tokens
        if not calls and choice.get("finish_reason") == "length":
            self._add({"role": "user", "content": text("unfinished")})

    def result(self, ran: ev.ToolRan) -> None:
        content = unstow(ran.output, self._blobs)
        if ran.time_left_s is not None:
            content += f"\n[{format_duration(ran.time_left_s)} left]"
        self._add({"role": "tool", "tool_call_id": ran.call_id, "content": content})
        del self.unanswered[:1]
        if ran.image:
            url = "data:image/png;base64," + base64.b64encode(self._blobs.get(ran.image)).decode()
            self._images_due.append({"type": "image_url", "image_url": {"url": url}})
        if self._images_due and not self.unanswered:  # few providers take an image in a tool's result
            self.messages.append({"role": "user", "content": self._images_due})
            self._images_due = []
            self._forget_old_images()

    def replace(self, message: str) -> None:
        self._clear()
        self._add({"role": "user", "content": message})

    def _apply(self, event: ev.AnyEvent) -> None:
        match event:
            case ev.TurnStarted():
                self.prompt(event.prompt, event.fresh)
            case ev.ModelCall():
                self.reply(unstow(event.reply, self._blobs))
            case ev.ToolRan():
                self.result(event)
            case ev.Compacted():
                self.replace(event.message)

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self.tokens += len(json.dumps(message, ensure_ascii=False)) // _CHARS_PER_TOKEN

    def _forget_old_images(self) -> None:
        """Providers limit a request's images. All old ones go at once, since each change spoils the cache."""
        shown = [message for message in self.messages if _images(message)]
        sizes = [len(image["image_url"]["url"]) for message in shown for image in _images(message)]
        if len(sizes) > _MAX_IMAGES or sum(sizes) > _MAX_IMAGE_CHARS:
            for message in shown[:-1]:
                message["content"] = IMAGE


def _images(message: Message) -> list[dict[str, Any]]:
    content = message["content"]
    return content if message["role"] == "user" and isinstance(content, list) else []


def _well_formed(call: dict[str, Any]) -> dict[str, Any]:
    """Arguments that are not a JSON object would make the provider refuse every later request."""
    function = call["function"]
    try:
        valid = isinstance(json.loads(function.get("arguments") or ""), dict)
    except (ValueError, RecursionError):
        valid = False
    repaired = {
        "name": function.get("name") or "unnamed",
        "arguments": function["arguments"] if valid else "{}",
    }
    return {**{key: value for key, value in call.items() if value is not None}, "function": repaired}
