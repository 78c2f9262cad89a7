"""Memory for a LiveKit `AgentSession`. docs/frameworks.md is the manual."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from voice_context._api.context import VoiceContext
from voice_context._base.errors import InputError
from voice_context._base.extras import install_command
from voice_context._base.problems import Problem
from voice_context._live.call import speaker_among
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.openai_live import (
    ACKNOWLEDGEMENT_SECONDS,
    ONLY_RESPONSES_CALL_TOOLS,
    appends,
)
from voice_context._remote.context import RemoteContext

try:
    from livekit.agents import (
        Agent,
        AgentSession,
        ConversationItemAddedEvent,
        FunctionToolsExecutedEvent,
        UserInputTranscribedEvent,
        UserStateChangedEvent,
        llm,
        utils,
    )
except ImportError as error:
    raise ImportError(
        f"The LiveKit integration needs livekit-agents. Run: {install_command('livekit')}"
    ) from error

from voice_context.integrations._livekit_cascade import Cascade, injected, is_injection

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
        self._pipeline: Cascade | _Realtime | None = None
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
            if isinstance(self._pipeline, _Realtime) and not self._pipeline.takes_injections:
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
        elif _OpenAILive.drives(model):
            self._pipeline = _OpenAILive(self._session, agent, model, self._call)
            if self.tools and not model.capabilities.mutable_tools:
                self._takes_tools = False  # With any tool, LiveKit would refuse to start it.
                self._call.has_problem(Problem.NO_TOOLS, ONLY_RESPONSES_CALL_TOOLS)
        else:
            self._pipeline = _Realtime(self._session, agent, model, self._call)
            if self.tools and not self._pipeline.takes_injections:
                cause = f"we know no silent channel to {model.model}."
                self._call.has_problem(Problem.ONLY_IN_REPLIES, cause)

    async def aclose(self) -> None:
        self._session.off("conversation_item_added", self._on_item)
        self._session.off("user_input_transcribed", self._on_transcript)
        self._session.off("function_tools_executed", self._on_tools)
        self._session._tools = [t for t in self._session.tools if t is not self]  # noqa: SLF001
        if self._pipeline:
            self._pipeline.detach()
            self._pipeline = None
        await self._call.aclose()


class _Realtime:
    """One agent with a speech-to-speech model: injections are added between turns."""

    def __init__(
        self, session: AgentSession[Any], agent: Agent, model: llm.RealtimeModel, call: ProviderCall
    ) -> None:
        self._session, self._agent, self._model, self._call = session, agent, model, call
        self._connection: llm.RealtimeSession[Any] | None = None
        self._delivered: set[str] = set()
        self._undo = ExitStack()
        if self._is_gemini:
            call.tell_ahead()
        self._listen(session, "user_state_changed", self._on_user_state)
        self._listen(session, "agent_state_changed", self._notice_loss)
        self._undo.callback(asyncio.create_task(call.keep_informed(self._send)).cancel)

    def _listen(self, emitter: Any, event: str, handler: Callable[[Any], None]) -> None:
        emitter.on(event, handler)
        self._undo.callback(emitter.off, event, handler)

    def detach(self) -> None:
        self._undo.close()

    @property
    def takes_injections(self) -> bool:
        """If not, they go with our tools' replies."""
        if self._is_gemini and not self._call.takes_content(self._model.model):
            return False
        return self._model.capabilities.mutable_chat_context

    @property
    def _is_gemini(self) -> bool:
        return "gemini" in f"{self._model.provider} {self._model.model}".lower()

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        if event.new_state == "speaking":
            self._call.note_speech()

    def _notice_loss(self, _event: object) -> None:
        """OpenAI's plugin reconnects without system items, and an app may trim the context."""
        if self._connection and not self._delivered <= _ids(self._connection.chat_ctx):
            self._delivered = set()
            self._call.reset()

    async def _send(self, text: str) -> bool:
        if not (self.takes_injections and self._is_quiet() and (connection := self._connect())):
            return False
        # One that failed or was lost must not be uploaded along with this one.
        known = _ids(connection.chat_ctx)
        items = [i for i in self._agent.chat_ctx.items if not is_injection(i) or i.id in known]
        message = injected("user" if self._is_gemini else "system", text)  # Gemini drops "system".
        try:
            await self._agent.update_chat_ctx(
                llm.ChatContext([*items, message]), exclude_invalid_function_calls=False
            )
        except llm.RealtimeError as error:
            self._call.has_problem(Problem.NOT_INJECTED, f"{error}. It will be sent again.")
            return False
        if message.id not in _ids(connection.chat_ctx):  # A refusal is only logged.
            return False
        self._delivered.add(message.id)
        return True

    def _is_quiet(self) -> bool:
        """Content that reaches Gemini during a turn interrupts it."""
        session, items = self._session, self._agent.chat_ctx.items
        last = items[-1] if items else None
        awaits_reply = last and last.type == "function_call_output" and last.reply_required
        return (
            session.agent_state == "listening"
            and session.user_state != "speaking"
            and session.current_speech is None
            and not awaits_reply
        )

    def _connect(self) -> llm.RealtimeSession[Any] | None:
        if self._connection is None:
            try:
                self._connection = self._agent.realtime_llm_session
            except RuntimeError:  # The agent is still starting.
                return None
            self._listen(self._connection, "session_reconnected", self._notice_loss)
        return self._connection


class _OpenAILive(_Realtime):
    """Its chat context cannot change, but it takes silent thinking, even while someone speaks."""

    _duplex: Any = None
    _busy_until = 0.0

    @staticmethod
    def drives(model: object) -> bool:
        kinds = type(getattr(model, "duplex_model", None)).__mro__  # The base class is private.
        return any(each.__name__ == "GPTLiveModel" for each in kinds)

    @property
    def takes_injections(self) -> bool:
        return True

    def _on_event(self, event: dict[str, Any]) -> None:
        if event.get("type") == "session.delegation.created":
            self._busy_until = time.monotonic() + ACKNOWLEDGEMENT_SECONDS

    def _notice_reconnect(self, _event: object) -> None:
        self._call.reset()  # LiveKit carries the talk over to a new session, but not thinking.

    async def _send(self, text: str) -> bool:
        if self._duplex is None:
            try:
                self._duplex = self._agent.duplex_session
            except RuntimeError:  # The agent is still starting.
                return False
            self._listen(self._duplex, "openai_server_event_received", self._on_event)
            self._listen(self._duplex, "session_reconnected", self._notice_reconnect)
        if self._duplex.session_id is None or time.monotonic() < self._busy_until:
            return False
        for piece in appends(text):
            self._duplex.append_thinking(piece)
        return True


def _ids(context: llm.ChatContext) -> set[str]:
    return {item.id for item in context.items}
