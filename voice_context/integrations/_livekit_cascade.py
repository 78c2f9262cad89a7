"""One LiveKit agent with a text LLM: the current block goes into each of its requests."""

import inspect
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from livekit.agents import Agent, ModelSettings, llm, utils

from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json
from voice_context._engines.messages import for_a_greeting, text_of, tool_calls_of, view
from voice_context._live.provider_call import ProviderCall

_OURS = "voice_context_"  # With its suffix, within OpenAI's 32 characters for an id.
_ANNOUNCEMENT = "announcement_"
_ID = "livekit_id"


def injected(role: llm.ChatRole, text: str) -> llm.ChatMessage:
    """Always under a fresh id, as Gemini ignores an edit to one that it has seen."""
    return llm.ChatMessage(id=utils.shortuuid(_OURS), role=role, content=[text])


def is_injection(item: llm.ChatItem) -> bool:
    return item.id.startswith(_OURS)


class Cascade:
    """Wraps `llm_node`. An edit in `on_user_turn_completed` would cost a second LLM call."""

    def __init__(self, agent: Agent, call: ProviderCall) -> None:
        self._agent, self._call = agent, call
        self._compacted = _Compacted(call) if call.compacts else None
        self._turn: str | None = None
        """The id of the user's message in the latest request."""
        self._unconfirmed: Injection | None = None
        self._inner, self._patched = agent.llm_node, vars(agent).get("llm_node")
        vars(agent)["llm_node"] = self._llm_node

    def detach(self) -> None:
        """An agent may go on to serve someone else."""
        vars(self._agent).pop("llm_node", None)
        if self._patched:
            vars(self._agent)["llm_node"] = self._patched

    def committed(self, message: llm.ChatMessage) -> None:
        """A preemptive request counts only once LiveKit has kept the words that it guessed."""
        if self._unconfirmed and message.id == self._turn:
            self._call.confirm(self._unconfirmed)
            self._unconfirmed = None

    async def announce(self, text: str) -> bool:
        """In this one request. As `instructions` it would be a late system message, which a strict
        chat template refuses."""
        request = self._agent.chat_ctx.copy()
        request.add_message(id=utils.shortuuid(_ANNOUNCEMENT), role="user", content=text)
        speech = await self._agent.session.generate_reply(chat_ctx=request, tool_choice="none")
        return bool(speech.chat_items)

    async def _llm_node(
        self, chat_ctx: llm.ChatContext, tools: list[llm.Tool], model_settings: ModelSettings
    ) -> Any:
        try:
            # In place: this is the reply's own copy, and the agent's edits to it must carry on
            # to the request after a tool call, as they do without us.
            chat_ctx.items = await self._prepared(chat_ctx.items)
        except Exception as error:
            self._call.has_problem(Problem.NO_ANSWER, type(error).__name__)
        reply = self._inner(chat_ctx, tools, model_settings)
        return await reply if inspect.isawaitable(reply) else reply

    async def _prepared(self, items: list[llm.ChatItem]) -> list[llm.ChatItem]:
        items = [_without_block(item) for item in items if not is_injection(item)]
        said = self._unanswered(items)
        if said and said.id != self._turn:
            if not self._is_guess(self._turn):  # Guesses at one turn share its cap.
                self._call.begin_turn()
            self._turn, self._unconfirmed = said.id, None
        if self._compacted:
            items = await self._compacted.of(items)
        talk = [i for i in items if i.type == "message" and i.role in ("user", "assistant")]
        prompt = [each.text_content or "" for each in talk]
        block = await self._call.block((said and said.text_content) or "", prompt)
        if block is None:
            return items
        if said and self._is_guess(said.id):
            self._unconfirmed = block
        else:
            self._call.confirm(block)
        return _with_block(items, block.text)

    def _unanswered(self, items: list[llm.ChatItem]) -> llm.ChatMessage | None:
        """The words that this request answers. Passing older ones would wake an idle call."""
        after_tool = False
        for item in reversed(items):
            if item.type != "message":
                after_tool |= item.type == "function_call_output"
            elif item.role == "assistant" and not after_tool:
                return None
            elif item.role == "user":
                is_summary = self._compacted and self._compacted.wrote(item)
                return None if is_summary or item.id.startswith(_ANNOUNCEMENT) else item
        return None

    def _is_guess(self, id: str | None) -> bool:
        kept = (item.id for item in reversed(self._agent.chat_ctx.items))
        return id is not None and id not in kept


class _Block(str):
    """Our part of a message. It is known by its type, since anyone could write its words."""


def _with_block(items: list[llm.ChatItem], text: str) -> list[llm.ChatItem]:
    """LiveKit's form of `with_block`. The message is copied, since the history shares it."""
    for place in reversed(range(len(items))):
        if (item := items[place]).type == "message" and item.role == "user":
            message = item.model_copy(update={"content": [_Block(f"{text}\n"), *item.content]})
            return [*items[:place], message, *items[place + 1 :]]
    place = len([*takewhile(_is_instruction, items)])
    message = injected("user", text if items[place:] else for_a_greeting(text))
    if place:  # LiveKit places later items by their time.
        message.created_at = items[place - 1].created_at
    return [*items[:place], message, *items[place:]]


def _without_block(item: llm.ChatItem) -> llm.ChatItem:
    """The request after a tool call is made from the one before."""
    if item.type != "message" or not any(isinstance(part, _Block) for part in item.content):
        return item
    theirs = [part for part in item.content if not isinstance(part, _Block)]
    return item.model_copy(update={"content": theirs})


def _is_instruction(item: llm.ChatItem) -> bool:
    if item.type == "message":
        return item.role in ("system", "developer")
    return item.type in ("agent_handoff", "agent_config_update")


class _Compacted:
    """What the model sees of one agent's history.

    The history itself is left whole: changing it would discard a preemptive reply.
    """

    def __init__(self, call: ProviderCall) -> None:
        self._call = call
        self._covered: set[str] = set()
        """The ids of the host's items that the engine has been through."""
        self._kept: list[llm.ChatItem] = []
        self._written: set[str] = set()
        """The ids of the kept items that the engine added."""

    async def of(self, items: list[llm.ChatItem]) -> list[llm.ChatItem]:
        head = list(takewhile(self._is_preamble, items))
        talk = self._as_last_time(items[len(head) :])
        given = [message for item in head + talk if (message := _message(item))]
        result = await self._call.compacted(given)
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
        return _is_instruction(item) and not self.wrote(item)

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
        for call in tool_calls_of(message):
            yield llm.FunctionCall(call_id=call["id"], **call["function"])
