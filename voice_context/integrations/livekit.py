"""Memory for a LiveKit `AgentSession`. docs/frameworks.md is the manual."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from voice_context._api.context import VoiceContext
from voice_context._base.errors import InputError
from voice_context._base.extras import install_command
from voice_context._base.problems import Problem
from voice_context._live.call import speaker_among
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.openai_live_tools import ONLY_RESPONSES_CALL_TOOLS
from voice_context._remote.context import RemoteContext

try:
    from livekit.agents import (
        Agent,
        AgentSession,
        ConversationItemAddedEvent,
        FunctionToolsExecutedEvent,
        UserInputTranscribedEvent,
        llm,
        utils,
    )
except ImportError as error:
    raise ImportError(
        f"The LiveKit integration needs livekit-agents. Run: {install_command('livekit')}"
    ) from error

from voice_context.integrations._livekit_announcing import Announcing
from voice_context.integrations._livekit_cascade import Cascade
from voice_context.integrations._livekit_realtime import OpenAILive, Realtime

__all__ = ["add_memory"]

_TRANSCRIPTS = 50  # Of one turn.


def add_memory(
    session: AgentSession[Any],
    context: VoiceContext | RemoteContext,
    *,
    session_id: str | None = None,
    owner: bool = True,
    anonymous: bool = False,
    compact: bool = False,
) -> "MemoryToolset":
    """Give every agent of a session the tools and injections, and record what is said.

    Call it before `session.start`. The session closes the toolset that is returned; `context`
    stays yours to close. An `anonymous` caller has a memory of this call only, until the toolset's
    `identify` names them.
    """
    if session.agent_state != "initializing":
        raise InputError("Call add_memory before session.start.")
    if any(isinstance(tool, MemoryToolset) for tool in session.tools):
        raise InputError("This session already has memory. Call add_memory once.")
    call = ProviderCall(
        context, session_id=session_id, owner=owner, anonymous=anonymous, compact=compact
    )
    return MemoryToolset(session, call)


class MemoryToolset(llm.Toolset):
    """A session's toolset, because LiveKit keeps those across handoffs and closes them last."""

    _takes_tools = True

    def __init__(self, session: AgentSession[Any], call: ProviderCall) -> None:
        tools = map(self._tool, call.declarations("json-schema"))
        super().__init__(id="voice_context", tools=list(tools))
        self._session, self._call = session, call
        self._pipeline: Cascade | Realtime | None = None
        self._announcing: Announcing | None = None
        self._heard: list[UserInputTranscribedEvent] = []  # A message does not say who spoke.
        # Not `tools.append`: that list is the caller's own, and other calls may share it.
        session._tools = [*session.tools, self]  # noqa: SLF001
        session.on("conversation_item_added", self._on_item)
        session.on("user_input_transcribed", self._on_transcript)
        session.on("function_tools_executed", self._on_tools)
        if self not in session.tools:
            call.has_problem(Problem.NO_TOOLS, "this version of LiveKit does not let us add them.")
            session.once("close", self._close_soon)

    @property
    def tools(self) -> Sequence[llm.Tool | llm.Toolset]:
        return super().tools if self._takes_tools else []

    async def identify(self, person: str) -> bool:
        """As `LiveCall.identify`."""
        return await self._call.identify(person)

    def _close_soon(self, _event: object) -> None:
        self._closing = asyncio.create_task(self.aclose())

    def _tool(self, declaration: dict[str, Any]) -> llm.Tool:
        async def answer(raw_arguments: dict[str, object]) -> str:
            reply = await self._call.call_tool(declaration["name"], raw_arguments)
            if isinstance(self._pipeline, Realtime) and not self._pipeline.takes_injections:
                reply = await self._call.with_notes(reply)
            return json.dumps(reply, ensure_ascii=False)  # LiveKit would send a dict's repr.

        return llm.function_tool(answer, raw_schema=declaration)

    def _on_transcript(self, event: UserInputTranscribedEvent) -> None:
        if event.is_final and event.speaker_id and event.transcript.strip():
            self._heard = [*self._heard[-_TRANSCRIPTS:], event]

    def _speaker_of(self, text: str) -> str | None:
        """By its words, since a turn may be typed, or dropped before it becomes a message."""
        heard, self._heard = self._heard, []
        return speaker_among(each.speaker_id for each in heard if each.transcript.strip() in text)

    def _on_item(self, event: ConversationItemAddedEvent) -> None:
        item = event.item
        if item.type == "agent_handoff":  # The first agent gets one too, before its `on_enter`.
            self._follow(self._session.current_agent)
        elif item.type == "message" and (item.role == "user" or item.role == "assistant"):
            text = item.text_content or ""
            speaker = self._speaker_of(text) if item.role == "user" else None
            if item.role == "user" and item.transcript_confidence is None and not speaker:
                self._call.record_typed(text, key=item.id)
            else:
                self._call.record(
                    item.role, text, speaker=speaker, interrupted=item.interrupted, key=item.id
                )
            if isinstance(self._pipeline, Cascade):
                self._pipeline.committed(item)

    def _on_tools(self, event: FunctionToolsExecutedEvent) -> None:
        for call, output in event.zipped():
            if output.output and not output.is_error:
                self._call.record_tool_result(call.name, call.arguments, output.output)

    def _follow(self, agent: Agent) -> None:
        if self._pipeline:
            self._pipeline.detach()
            self._call.reset()  # The next agent starts from a context of its own.
        model = agent.llm if utils.is_given(agent.llm) else self._session.llm
        self._takes_tools = True
        if not isinstance(model, llm.RealtimeModel):
            self._pipeline = Cascade(agent, self._call)
        elif OpenAILive.drives(model):
            self._pipeline = OpenAILive(self._session, agent, model, self._call)
            if self.tools and not model.capabilities.mutable_tools:
                self._takes_tools = False  # With any tool, LiveKit would refuse to start it.
                self._call.has_problem(Problem.NO_TOOLS, ONLY_RESPONSES_CALL_TOOLS)
        else:
            self._pipeline = Realtime(self._session, agent, model, self._call)
        self._announcing = self._announcing or Announcing(self._session, self._call, self._announce)

    async def _announce(self, text: str) -> bool:
        return self._pipeline is not None and await self._pipeline.announce(text)

    async def aclose(self) -> None:
        if self._announcing:
            self._announcing.close()
            self._announcing = None
        self._session.off("conversation_item_added", self._on_item)
        self._session.off("user_input_transcribed", self._on_transcript)
        self._session.off("function_tools_executed", self._on_tools)
        self._session._tools = [t for t in self._session.tools if t is not self]  # noqa: SLF001
        if self._pipeline:
            self._pipeline.detach()
            self._pipeline = None
        await self._call.aclose()
