"""Giving a provider back its signed reasoning and its call ids, through clients that cannot carry them.

Providers insist that a reply with tool calls comes back exactly as they sent it. Most clients have no place
for another provider's signatures, so the gateway keeps them under the reply's first call id. They are logged
with the reply too, and so outlast a resume.
"""

import re
from collections import OrderedDict

from sciproctor.proxy.gateway.wires.chat import REASONING_FIELDS
from sciproctor.proxy.gateway.wires.common import Json, new_id, pick
from sciproctor.record.calls import unstow
from sciproctor.record.events import ModelCall
from sciproctor.record.log import EventLog

STATE_KEY = "provider_state"
"""The field of a logged reply that holds what was kept."""
REMEMBERED_REPLIES = 5000

_SAFE_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)


class Continuity:
    def __init__(self, log: EventLog) -> None:
        self._states: OrderedDict[str, Json] = OrderedDict()
        for event in log.history():
            if isinstance(event, ModelCall) and STATE_KEY in event.reply:
                self._remember(unstow(event.reply[STATE_KEY], log.blobs))

    def keep(self, message: Json) -> Json | None:
        """Note what a chat reply needs back, and replace call ids that are repeated or unwieldy."""
        originals: Json = {}
        for call in message.get("tool_calls") or ():
            original = pick(call, ["id", "provider_specific_fields"])
            call.pop("provider_specific_fields", None)
            call_id = call.get("id") or ""
            if not _SAFE_ID.fullmatch(call_id) or call_id in self._states or call_id in originals:
                call["id"] = new_id("call")
            originals[call["id"]] = original
        if not originals:
            return None
        state = {
            "calls": originals,
            "message": pick(message, [*REASONING_FIELDS, "provider_specific_fields"]),
        }
        self._remember(state)
        return state

    def restore(self, turns: list[Json]) -> list[Json]:
        """The chat messages as the provider knows them."""
        restored, originals = [], Json()
        for turn in turns:
            calls = turn.get("tool_calls")
            if calls and (state := self._states.get(calls[0]["id"])):
                self._states.move_to_end(calls[0]["id"])
                originals = state["calls"]
                calls = [call | originals.get(call["id"], {}) for call in calls]
                turn = {**turn, **state["message"], "tool_calls": calls}
            elif "id" in (original := originals.get(turn.get("tool_call_id", ""), {})):
                turn = {**turn, "tool_call_id": original["id"]}
            restored.append(turn)
        return restored

    def _remember(self, state: Json) -> None:
        self._states[next(iter(state["calls"]))] = state
        if len(self._states) > REMEMBERED_REPLIES:
            self._states.popitem(last=False)
