"""Injections for Pipecat's speech-to-speech services, which ignore edits to the context.

`LLMMessagesAppendFrame` will not do. It is dropped without a word while the service connects,
stays in the app's history, and makes Gemini end an extra turn after the next tool result. So we
send on the service's connection, which takes some of its private state: all of that is here.
"""

# ruff: noqa: SLF001

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from pipecat.frames.frames import (
    Frame,
    FunctionCallResultFrame,
    FunctionCallsStartedFrame,
    InterruptionFrame,
    LLMFullResponseEndFrame,
    TranscriptionFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
)
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator

from voice_context._base.extras import is_a
from voice_context._base.frame import news_and_request
from voice_context._base.problems import Problem
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.machine import OwnIds
from voice_context.integrations._pipecat_floor import Floor

_SEND_SECONDS = 5
_REPLY_SECONDS = 5  # A reply that has not begun by then is not coming.
_BEFORE_A_REPLY = (
    FunctionCallResultFrame,
    FunctionCallsStartedFrame,
    InterruptionFrame,
    TranscriptionFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
)


class Channel(ABC):
    takes_tools = True

    def __init__(self, llm: Any, assistant: LLMAssistantAggregator, call: ProviderCall) -> None:
        self._llm, self._assistant, self._call = llm, assistant, call
        self._known: object = None
        self._held_until = 0.0
        self.works = True
        """False once the private state turns out to be missing."""

    def observe(self, frame: Frame) -> None:
        """Takes every frame that leaves the service."""
        with suppress(AttributeError):  # A newer Pipecat. `send` says so.
            self._reconnected()

    async def send(self, text: str) -> bool:
        """False if the moment is wrong or the send failed, so that it is offered again."""
        if not self.works:
            return False
        try:
            if self._reconnected() or self._connection() is None:
                return False
            is_calling = self._assistant.has_synchronous_function_calls_in_progress
            if is_calling or self._busy() or time.monotonic() < self._held_until:
                return False
            async with asyncio.timeout(_SEND_SECONDS):
                await self._send(text)
        except AttributeError as error:
            self._call.has_problem(Problem.ONLY_IN_REPLIES, f"this Pipecat differs: {error}")
            self.works = False
            return False
        except Exception as error:
            cause = f"sending met a {type(error).__name__}, and will be tried again."
            self._call.has_problem(Problem.NOT_INJECTED, cause)
            return False
        return True

    async def announce(self, text: str, floor: Floor) -> bool:
        """As `send`, but the model is to say it."""
        if not self.works or self._connection() is None or self._busy():
            return False
        floor.take()
        return await self._announce(text, floor)

    def _hold(self, seconds: float) -> None:
        self._held_until = time.monotonic() + seconds

    def _reconnected(self) -> bool:
        connection = self._connection()
        if connection is None or connection is self._known:
            return False
        before, self._known = self._known, connection
        if before is not None:
            self._call.reset()  # Even a resumed session may lack our last injection.
            return True
        self._connected()
        return False

    def _connected(self) -> None:  # noqa: B027
        """The first context has just been uploaded."""

    @abstractmethod
    def _connection(self) -> object:
        """None until the first context has been uploaded to it."""

    def _busy(self) -> bool:
        return False

    @abstractmethod
    async def _send(self, text: str) -> None: ...

    @abstractmethod
    async def _announce(self, text: str, floor: Floor) -> bool: ...


class _OpenAI(Channel):
    def __init__(self, llm: Any, assistant: LLMAssistantAggregator, call: ProviderCall) -> None:
        super().__init__(llm, assistant, call)
        self._item_id: str | None = None
        self._is_announcing = False
        self._one_at_a_time = asyncio.Lock()
        self._arrived = asyncio.Event()
        llm.add_event_handler("on_conversation_item_created", self._created)

    def _connection(self) -> object:
        llm = self._llm
        ready = llm._api_session_ready and not llm._llm_needs_conversation_setup
        return llm._websocket if ready else None

    def _busy(self) -> bool:
        return bool(self._llm._response_active or self._is_announcing)

    async def _send(self, text: str) -> None:
        await self._add(text)

    async def _add(self, text: str) -> str:
        from pipecat.services.openai.realtime import events  # Loaded already, by the service.

        content = [events.ItemContent(type="input_text", text=text)]
        item = events.ConversationItem(type="message", role="system", content=content)
        async with self._one_at_a_time:
            self._item_id = item.id
            self._arrived.clear()
            await self._llm.send_client_event(events.ConversationItemCreateEvent(item=item))
            await self._arrived.wait()  # The service swallows a failed send.
        return item.id

    async def _announce(self, text: str, floor: Floor) -> bool:
        """The news stays, for the person's next question, and the request to speak does not."""
        from pipecat.services.openai.realtime import events

        connection, ids, is_spoken, self._is_announcing = self._connection(), [], False, True
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                for part in news_and_request(text):
                    ids.append(await self._add(part))
            if floor.is_ours and not self._llm._response_active:
                await self._llm._create_response()
                is_spoken = await floor.has_spoken()
        finally:
            self._is_announcing = False
            if self._connection() is connection:  # To Pipecat, an unknown item is a fatal error.
                for id in ids[1:] if is_spoken else ids:
                    delete = events.ConversationItemDeleteEvent(item_id=id)
                    await self._llm.send_client_event(delete)
        return is_spoken

    async def _created(self, _: object, item_id: str, item: object) -> None:
        if item_id == self._item_id:
            self._arrived.set()


class _OpenAILive(Channel):
    def __init__(self, llm: Any, assistant: LLMAssistantAggregator, call: ProviderCall) -> None:
        super().__init__(llm, assistant, call)
        self.takes_tools = isinstance(getattr(llm, "_delegation", None), llm.ResponsesDelegation)
        llm.add_event_handler("on_delegation_created", self._delegated)
        llm.add_event_handler("on_session_started", self._started)
        self._thinking, self._commentary_id = call.thinking(), ""
        with suppress(AttributeError):  # Its error frames do not say whose event was refused.
            self._pass_on, llm._handle_evt_error = llm._handle_evt_error, self._error

    async def _error(self, event: Any) -> None:
        id = event.error.client_event_id or event.client_event_id
        if self._thinking.sent(id):
            self._thinking.refused(id, str(event.error.message))
        elif id and id == self._commentary_id:
            self._call.has_problem(Problem.PROVIDER_REFUSED, str(event.error.message))
        else:
            await self._pass_on(event)

    async def _started(self, *_: object) -> None:
        with suppress(AttributeError):
            self._reconnected()  # No frame says so.

    async def _delegated(self, *_: object) -> None:
        self._thinking.delegated()

    def _busy(self) -> bool:
        return self._thinking.is_held

    def _connection(self) -> object:
        return self._llm._websocket if self._llm._session_started else None

    async def _send(self, text: str) -> None:
        from pipecat.services.openai.live import events  # Loaded already, by the service.

        for event in self._thinking.events(text, self._call.being_sent):
            await self._llm.send_client_event(events.SessionThinkingAppendEvent(**event))

    async def _announce(self, text: str, floor: Floor) -> bool:
        from pipecat.services.openai.live import events

        event = events.SessionCommentaryAppendEvent(content=text, delegation_id=None)
        self._commentary_id = event.event_id = OwnIds().new()
        await self._llm.send_client_event(event)
        return True


class _Gemini(Channel):
    """Content may interrupt the model, so it waits until nobody speaks and no reply is owed."""

    def __init__(self, llm: Any, assistant: LLMAssistantAggregator, call: ProviderCall) -> None:
        super().__init__(llm, assistant, call)
        call.tell_ahead()

    def observe(self, frame: Frame) -> None:
        super().observe(frame)
        if isinstance(frame, LLMFullResponseEndFrame):
            self._hold(0)
        elif isinstance(frame, _BEFORE_A_REPLY):
            self._hold(_REPLY_SECONDS)

    def _connected(self) -> None:
        if self._llm._inference_on_context_initialization:
            self._hold(_REPLY_SECONDS)

    def _connection(self) -> object:
        llm = self._llm
        return llm._session if llm._ready_for_realtime_input and not llm._disconnecting else None

    def _busy(self) -> bool:
        llm = self._llm
        speaking = llm._bot_is_responding or llm._user_is_speaking or llm._user_transcription_buffer
        return bool(speaking)

    async def _send(self, text: str) -> None:
        turn = {"role": "user", "parts": [{"text": text}]}
        await self._llm._session.send_client_content(turns=[turn], turn_complete=False)

    async def _announce(self, text: str, floor: Floor) -> bool:
        self._hold(_REPLY_SECONDS)
        await self._llm._session.send_realtime_input(text=text)
        return True


def channel_to(llm: Any, assistant: LLMAssistantAggregator, call: ProviderCall) -> Channel | None:
    """None for a cascade, and for a live model that is not known to take injections mid-call."""
    if is_a(llm, "OpenAIRealtimeLLMService"):
        return _OpenAI(llm, assistant, call)
    if is_a(llm, "OpenAILiveLLMService"):
        return _OpenAILive(llm, assistant, call)
    if is_a(llm, "GeminiLiveLLMService"):
        model = str(llm.settings.model)
        return _Gemini(llm, assistant, call) if call.takes_content(model) else None
    return None
