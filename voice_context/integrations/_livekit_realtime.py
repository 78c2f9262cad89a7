"""One LiveKit agent with a speech-to-speech model: injections are added between turns."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from livekit.agents import Agent, AgentSession, UserStateChangedEvent, llm

from voice_context._base.extras import is_a
from voice_context._base.problems import Problem
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.machine import dig
from voice_context.integrations._livekit_announcing import is_between_turns
from voice_context.integrations._livekit_cascade import injected, is_injection


def _primary(model: llm.RealtimeModel) -> llm.RealtimeModel:
    """The one on which a session starts. A fallback adapter gives only its own name."""
    while isinstance(model, llm.RealtimeModelFallbackAdapter) and hasattr(model, "_models"):
        model = model._models[0]  # noqa: SLF001
    return model


def _active(connection: Any) -> Any:
    """The provider's own session. Calls that share an adapter may be on different models."""
    while isinstance(connection.realtime_model, llm.RealtimeModelFallbackAdapter):
        if not hasattr(connection, "_active"):
            break
        connection = connection._active  # noqa: SLF001
    return connection


class Realtime:
    def __init__(
        self, session: AgentSession[Any], agent: Agent, model: llm.RealtimeModel, call: ProviderCall
    ) -> None:
        self._session, self._agent, self._call = session, agent, call
        self._connection: llm.RealtimeSession[Any] | None = None
        self._inner: Any = None  # Behind a fallback adapter, it changes.
        self._delivered: set[str] = set()
        self._undo = ExitStack()
        self._take_up(_primary(model))
        self._listen(session, "user_state_changed", self._on_user_state)
        self._listen(session, "agent_state_changed", self._notice_loss)
        self._undo.callback(asyncio.create_task(call.keep_informed(self._send)).cancel)

    def _take_up(self, model: llm.RealtimeModel) -> None:
        self._model = model
        if self._is_gemini:
            self._call.tell_ahead()
        if not self.takes_injections and self._call.declarations("json-schema"):
            cause = f"we know no silent channel to {model.model}."
            self._call.has_problem(Problem.ONLY_IN_REPLIES, cause)

    def _listen(self, emitter: Any, event: str, handler: Callable[[Any], None]) -> None:
        emitter.on(event, handler)
        self._undo.callback(emitter.off, event, handler)

    def detach(self) -> None:
        self._undo.close()

    @property
    def takes_injections(self) -> bool:
        """If not, they go with our tools' replies."""
        if isinstance(self._model, llm.RealtimeModelFallbackAdapter):
            return False  # This LiveKit keeps the active model elsewhere.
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
        if (connection := self._connect()) and not self._delivered <= _ids(connection.chat_ctx):
            self._delivered = set()
            self._call.reset()

    async def _send(self, text: str) -> bool:
        if not ((connection := self._connect()) and self.takes_injections):
            return False
        if not is_between_turns(self._session):  # Content would interrupt Gemini.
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

    async def announce(self, text: str) -> bool:
        """LiveKit adds these instructions to the agent's own, for this one reply."""
        if self._is_gemini and not self._model.capabilities.mutable_chat_context:
            cause = f"LiveKit cannot have {self._model.model} make an announcement."
            self._call.has_problem(Problem.NOT_INJECTED, cause)
            return False
        if not self._keeps_requests:
            speech = await self._session.generate_reply(instructions=text, tool_choice="none")
            return bool(speech.chat_items)
        self._session.generate_reply(instructions=text)
        return True

    @property
    def _keeps_requests(self) -> bool:
        """If so, one whose reply is late or cut off must not be sent again."""
        return self._is_gemini

    def _connect(self) -> llm.RealtimeSession[Any] | None:
        """None while there is none, and when the model has just changed."""
        if self._connection is None:
            try:
                self._connection = self._agent.realtime_llm_session
            except RuntimeError:  # The agent is still starting.
                return None
            self._listen(self._connection, "session_reconnected", self._notice_loss)
        before, self._inner = self._inner, _active(self._connection)
        if self._inner.realtime_model is not self._model:
            self._take_up(self._inner.realtime_model)
        if before is None or before is self._inner:
            return self._connection
        # What the adapter replays has the role that the last model needed, which this may drop.
        self._delivered = set()
        self._call.reset()
        return None


class OpenAILive(Realtime):
    """Its chat context cannot change, but it takes silent thinking, even while someone speaks."""

    def __init__(
        self, session: AgentSession[Any], agent: Agent, model: llm.RealtimeModel, call: ProviderCall
    ) -> None:
        super().__init__(session, agent, model, call)
        self._thinking = call.thinking()
        self._duplex: Any = None

    @staticmethod
    def drives(model: llm.RealtimeModel) -> bool:
        duplex = getattr(model, "duplex_model", None)  # Its base class is private.
        return is_a(duplex, "GPTLiveModel")

    @property
    def takes_injections(self) -> bool:
        return True

    @property
    def _keeps_requests(self) -> bool:
        return True

    def _on_event(self, event: dict[str, Any]) -> None:
        error = dig(event, "error")
        if event.get("type") == "session.delegation.created":
            self._thinking.delegated()
        elif self._thinking.sent(id := error.get("client_event_id")):
            self._thinking.refused(id, str(error.get("message")))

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
        if self._duplex.session_id is None or self._thinking.is_held:
            return False
        for event in self._thinking.events(text, self._call.being_sent):
            self._duplex.send_event(event)
        return True


def _ids(context: llm.ChatContext) -> set[str]:
    return {item.id for item in context.items}
