"""One LiveKit agent with a speech-to-speech model: notes are added between turns."""

import asyncio
import logging
from typing import Any

from livekit.agents import Agent, AgentSession, UserStateChangedEvent, llm

from voice_context.integrations._bridge import Bridge
from voice_context.integrations._livekit_items import is_note, note

log = logging.getLogger("voice_context")


class Realtime:
    def __init__(
        self, session: AgentSession[Any], agent: Agent, model: llm.RealtimeModel, bridge: Bridge
    ) -> None:
        self._session, self._agent, self._model, self._bridge = session, agent, model, bridge
        self._connection: llm.RealtimeSession[Any] | None = None
        self._delivered: set[str] = set()
        session.on("user_state_changed", self._on_user_state)
        session.on("agent_state_changed", self._notice_loss)
        self._task = asyncio.create_task(bridge.inject_forever(self._send))

    def detach(self) -> None:
        self._task.cancel()
        self._session.off("user_state_changed", self._on_user_state)
        self._session.off("agent_state_changed", self._notice_loss)
        if self._connection:
            self._connection.off("session_reconnected", self._notice_loss)

    @property
    def takes_notes(self) -> bool:
        """If not, they go with our tools' replies."""
        if self._is_gemini and not self._bridge.takes_content(self._model.model):
            return False
        return self._model.capabilities.mutable_chat_context

    @property
    def _is_gemini(self) -> bool:
        return "gemini" in f"{self._model.provider} {self._model.model}".lower()

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        if event.new_state == "speaking":
            self._bridge.note_speech()

    def _notice_loss(self, _event: object) -> None:
        """OpenAI's plugin reconnects without system items, and an app may trim the context."""
        if self._connection and not self._delivered <= _ids(self._connection.chat_ctx):
            self._delivered = set()
            self._bridge.reset()

    async def _send(self, text: str) -> bool:
        if not (self.takes_notes and self._is_quiet() and (connection := self._connect())):
            return False
        # A note that failed or was lost must not be uploaded along with this one.
        known = _ids(connection.chat_ctx)
        items = [i for i in self._agent.chat_ctx.items if not is_note(i) or i.id in known]
        message = note("user" if self._is_gemini else "system", text)  # Gemini drops "system".
        try:
            await self._agent.update_chat_ctx(
                llm.ChatContext([*items, message]), exclude_invalid_function_calls=False
            )
        except llm.RealtimeError as error:
            log.warning("The notes were not delivered, and will be sent again: %s", error)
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
            self._connection.on("session_reconnected", self._notice_loss)
        return self._connection


def _ids(context: llm.ChatContext) -> set[str]:
    return {item.id for item in context.items}
