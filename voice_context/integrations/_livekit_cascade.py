"""One LiveKit agent with a text LLM: the current block goes into each of its requests."""

import inspect
import logging
from typing import Any

from livekit.agents import Agent, ModelSettings, llm

from voice_context._voice.injector import Injection
from voice_context.integrations._bridge import Bridge
from voice_context.integrations._livekit_items import Compacted, is_note, note

log = logging.getLogger("voice_context")


class Cascade:
    """Wraps `llm_node`. An edit in `on_user_turn_completed` would cost a second LLM call."""

    def __init__(self, agent: Agent, bridge: Bridge) -> None:
        self._agent, self._bridge = agent, bridge
        self._compacted = Compacted(bridge.compacted) if bridge.compacts else None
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
            self._bridge.confirm(self._unconfirmed)
            self._unconfirmed = None

    async def _llm_node(
        self, chat_ctx: llm.ChatContext, tools: list[llm.Tool], model_settings: ModelSettings
    ) -> Any:
        try:
            # In place: this is the reply's own copy, and the agent's edits to it must carry on
            # to the request after a tool call, as they do without us.
            chat_ctx.items = await self._prepared(chat_ctx.items)
        except Exception:
            log.exception("This turn goes on without memory")
        reply = self._inner(chat_ctx, tools, model_settings)
        return await reply if inspect.isawaitable(reply) else reply

    async def _prepared(self, items: list[llm.ChatItem]) -> list[llm.ChatItem]:
        items = [item for item in items if not is_note(item)]
        said = self._unanswered(items)
        if said and said.id != self._turn:
            if not self._is_guess(self._turn):  # Guesses at one turn share its cap.
                self._bridge.begin_turn()
            self._turn, self._unconfirmed = said.id, None
        if self._compacted:
            items = await self._compacted.of(items)
        block = await self._bridge.block((said and said.text_content) or "")
        if block is None:
            return items
        if said and self._is_guess(said.id):
            self._unconfirmed = block
        else:
            self._bridge.confirm(block)
        # As late as possible, for the provider's cache, but the user has the last word.
        place = next((n for n, i in enumerate(items) if said and i.id == said.id), len(items))
        message = note("system", block.text)
        if place:  # LiveKit places later items by their time.
            message.created_at = items[place - 1].created_at
        return [*items[:place], message, *items[place:]]

    def _unanswered(self, items: list[llm.ChatItem]) -> llm.ChatMessage | None:
        """The words that this request answers. Passing older ones would wake an idle call."""
        after_tool = False
        for item in reversed(items):
            if item.type != "message":
                after_tool |= item.type == "function_call_output"
            elif item.role == "assistant" and not after_tool:
                return None
            elif item.role == "user":
                return None if self._compacted and self._compacted.wrote(item) else item
        return None

    def _is_guess(self, id: str | None) -> bool:
        return id is not None and all(
            item.id != id for item in reversed(self._agent.chat_ctx.items)
        )
