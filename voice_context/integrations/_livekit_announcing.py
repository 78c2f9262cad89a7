"""Announcements in a LiveKit session: a reply that nobody asked for, between turns."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from livekit.agents import AgentSession, UserStateChangedEvent

from voice_context._live.provider_call import ProviderCall


class Announcing:
    """`announce` has the current agent's model say it, and gives whether that is done with."""

    def __init__(
        self,
        session: AgentSession[Any],
        call: ProviderCall,
        announce: Callable[[str], Awaitable[bool]],
    ) -> None:
        self._session, self._announce, self._lull = session, announce, call.lull()
        session.on("agent_state_changed", self._on_agent_state)
        session.on("user_state_changed", self._on_user_state)
        self._task = asyncio.create_task(call.keep_announcing(self._speak))

    def close(self) -> None:
        self._session.off("agent_state_changed", self._on_agent_state)
        self._session.off("user_state_changed", self._on_user_state)
        self._task.cancel()

    def _on_agent_state(self, _event: object) -> None:
        self._lull.replied()

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        if event.old_state == "speaking":
            self._lull.expect_reply()

    async def _speak(self, text: str) -> bool:
        if not (self._lull.has_come and is_between_turns(self._session)):
            return False
        self._lull.failed()  # Until we know better, as it may raise.
        if is_spoken := await self._announce(text):
            self._lull.succeeded()
        return is_spoken


def is_between_turns(session: AgentSession[Any]) -> bool:
    items = session.current_agent.chat_ctx.items
    last = items[-1] if items else None
    awaits_reply = last and last.type == "function_call_output" and last.reply_required
    return (
        session.agent_state == "listening"
        and session.user_state != "speaking"
        and session.current_speech is None
        and not awaits_reply
    )
