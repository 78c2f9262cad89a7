"""Memory for a LiveKit `AgentSession`. docs/livekit.md is the manual."""

import asyncio
import json
import logging
from typing import Any

try:
    from livekit.agents import Agent, AgentSession, ConversationItemAddedEvent, llm, utils
except ImportError as error:
    raise ImportError(
        "The LiveKit integration needs livekit-agents. In the voice-context folder, run: "
        'pip install ".[livekit]"'
    ) from error

from voice_context._errors import InputError
from voice_context.integrations._bridge import Bridge, Context
from voice_context.integrations._livekit_cascade import Cascade
from voice_context.integrations._livekit_realtime import Realtime

__all__ = ["add_memory"]

log = logging.getLogger("voice_context")


def add_memory(
    session: AgentSession[Any],
    context: Context,
    *,
    session_id: str | None = None,
    owner: bool = True,
    compact: bool = False,
) -> llm.Toolset:
    """Give every agent of a session the tools and the notes, and record what is said.

    Call it before `session.start`. The session closes the toolset that is returned; `context`
    stays yours to close.
    """
    if session.agent_state != "initializing":
        raise InputError("Call add_memory before session.start.")
    if any(isinstance(tool, _Memory) for tool in session.tools):
        raise InputError("This session already has memory. Call add_memory once.")
    bridge = Bridge(context, session_id=session_id, owner=owner, compact=compact)
    return _Memory(session, bridge)


class _Memory(llm.Toolset):
    """A session's toolset, because LiveKit keeps those across handoffs and closes them last."""

    def __init__(self, session: AgentSession[Any], bridge: Bridge) -> None:
        super().__init__(id="voice_context", tools=list(map(self._tool, bridge.declarations)))
        self._session, self._bridge = session, bridge
        self._pipeline: Cascade | Realtime | None = None
        # Not `tools.append`: that list is the caller's own, and other calls may share it.
        session._tools = [*session.tools, self]
        session.on("conversation_item_added", self._on_item)
        if self not in session.tools:
            log.warning("In this LiveKit, the model gets notes but no memory tools.")
            session.once("close", self._close_soon)

    def _close_soon(self, _event: object) -> None:
        self._closing = asyncio.create_task(self.aclose())

    def _tool(self, declaration: dict[str, Any]) -> llm.Tool:
        async def call(raw_arguments: dict[str, object]) -> str:
            reply = await self._bridge.call_tool(declaration["name"], raw_arguments)
            if isinstance(self._pipeline, Realtime) and not self._pipeline.takes_notes:
                reply = await self._bridge.with_notes(reply)
            return json.dumps(reply, ensure_ascii=False)  # LiveKit would send a dict's repr.

        return llm.function_tool(call, raw_schema=declaration)

    def _on_item(self, event: ConversationItemAddedEvent) -> None:
        item = event.item
        if item.type == "agent_handoff":  # The first agent gets one too, before its `on_enter`.
            self._follow(self._session.current_agent)
        elif item.type == "message" and (item.role == "user" or item.role == "assistant"):
            text = item.text_content or ""
            self._bridge.record(item.role, text, interrupted=item.interrupted, key=item.id)
            if isinstance(self._pipeline, Cascade):
                self._pipeline.committed(item)

    def _follow(self, agent: Agent) -> None:
        if self._pipeline:
            self._pipeline.detach()
            self._bridge.reset()  # The next agent starts from a context of its own.
        model = agent.llm if utils.is_given(agent.llm) else self._session.llm
        if isinstance(model, llm.RealtimeModel):
            self._pipeline = Realtime(self._session, agent, model, self._bridge)
        else:
            self._pipeline = Cascade(agent, self._bridge)

    async def aclose(self) -> None:
        self._session.off("conversation_item_added", self._on_item)
        self._session._tools = [tool for tool in self._session.tools if tool is not self]
        if self._pipeline:
            self._pipeline.detach()
            self._pipeline = None
        await self._bridge.aclose()
