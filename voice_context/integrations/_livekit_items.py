"""Our notes among LiveKit's chat items, and those items as the engine's messages."""

from collections.abc import Awaitable, Callable, Iterator
from itertools import takewhile
from typing import Any

from livekit.agents import llm, utils

from voice_context._compaction.messages import calls_of, text_of, view
from voice_context._records import Json

_NOTE = "voice_context_"  # With its suffix, within OpenAI's 32 characters for an id.
_ID = "livekit_id"


def note(role: llm.ChatRole, text: str) -> llm.ChatMessage:
    """Always under a fresh id, as Gemini ignores an edit to one that it has seen."""
    return llm.ChatMessage(id=utils.shortuuid(_NOTE), role=role, content=[text])


def is_note(item: llm.ChatItem) -> bool:
    return item.id.startswith(_NOTE)


class Compacted:
    """What the model sees of one agent's history.

    The history itself is left whole: changing it would discard a preemptive reply.
    """

    def __init__(self, compact: Callable[[list[Json]], Awaitable[list[Json]]]) -> None:
        self._compact = compact
        self._covered: set[str] = set()
        """The ids of the host's items that the engine has been through."""
        self._kept: list[llm.ChatItem] = []
        self._written: set[str] = set()
        """The ids of the kept items that the engine added."""

    async def of(self, items: list[llm.ChatItem]) -> list[llm.ChatItem]:
        head = list(takewhile(self._is_preamble, items))
        talk = self._as_last_time(items[len(head) :])
        given = [message for item in head + talk if (message := _message(item))]
        result = await self._compact(given)
        if result is given:
            return head + talk
        originals, fixed = {item.id: item for item in talk}, {item.id for item in head}
        # The instructions stay the host's, which may change them on any turn.
        instructions = [(m["role"], m["content"]) for m in given if m[_ID] in fixed]
        self._kept = [
            item
            for message in map(view, result)
            if message
            and message.get(_ID) not in fixed
            and (message["role"], message.get("content")) not in instructions
            for item in _items(message, originals.get(message.get(_ID, "")))
        ]
        self._covered |= originals.keys() - self._written
        self._written = {item.id for item in self._kept} - self._covered
        return head + self._kept

    def wrote(self, item: llm.ChatItem) -> bool:
        """A summary may have the user's role, but is not their turn."""
        return item.id in self._written

    def _is_preamble(self, item: llm.ChatItem) -> bool:
        if item.type == "message":
            return item.role in ("system", "developer") and not self.wrote(item)
        return item.type in ("agent_handoff", "agent_config_update")

    def _as_last_time(self, talk: list[llm.ChatItem]) -> list[llm.ChatItem]:
        present = {item.id for item in talk}
        if present.isdisjoint(self._covered):  # The host has started afresh.
            self._covered, self._kept, self._written = set(), [], set()
            return talk
        # What is no longer present was for one request, such as the words of a discarded guess.
        kept = [item for item in self._kept if item.id in present or item.id in self._written]
        seen = self._covered | self._written
        return kept + [item for item in talk if item.id not in seen]


def _message(item: llm.ChatItem) -> Json | None:
    if item.type == "message":
        content: Any = item.text_content or ""
        if media := [{"type": part.type} for part in _media(item)]:
            content = [{"type": "text", "text": content}, *media]
        return {"role": item.role, "content": content, _ID: item.id}
    if item.type == "function_call":
        function = {"name": item.name, "arguments": item.arguments}
        call = {"id": item.call_id, "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call], _ID: item.id}
    if item.type == "function_call_output":
        return {"role": "tool", "content": item.output, "tool_call_id": item.call_id, _ID: item.id}
    return None


def _media(item: llm.ChatMessage) -> list[llm.ImageContent | llm.AudioContent]:
    return [p for p in item.content if isinstance(p, llm.ImageContent | llm.AudioContent)]


def _items(message: Json, original: llm.ChatItem | None) -> Iterator[llm.ChatItem]:
    """The original wherever possible, as it holds images and providers' signatures."""
    text = text_of(message)
    if original and (original.type == "function_call" or _message(original) == message):
        yield original
    elif original and original.type == "message":
        yield original.model_copy(update={"content": [text, *_media(original)]})
    elif original:
        yield original.model_copy(update={"output": text})
    elif message["role"] == "tool":
        yield llm.FunctionCallOutput(call_id=message["tool_call_id"], output=text, is_error=False)
    else:
        if text:
            yield llm.ChatMessage(role=message["role"], content=[text])
        for call in calls_of(message):
            yield llm.FunctionCall(call_id=call["id"], **call["function"])
