"""Memory for a Pipecat pipeline: a cascade, Gemini Live or OpenAI Realtime."""

import asyncio
import logging
from typing import Any

try:
    from pipecat.frames.frames import (
        Frame,
        LLMContextFrame,
        LLMFullResponseEndFrame,
        LLMMessagesAppendFrame,
        LLMSetToolsFrame,
        StartFrame,
        UserTurnResponseCancelFrame,
    )
except ModuleNotFoundError as error:
    raise ImportError('Pipecat is not installed. Run: pip install ".[pipecat]"') from error
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    AssistantTurnStoppedMessage,
    LLMContextAggregatorPair,
    UserTurnMessageAddedMessage,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.llm_service import FunctionCallParams, LLMService

from voice_context.integrations import _pipecat_context as edit
from voice_context.integrations._bridge import Bridge, Context
from voice_context.integrations._pipecat_live import channel_to

__all__ = ["VoiceMemory"]

log = logging.getLogger("voice_context")


class VoiceMemory(FrameProcessor):
    """Gives `llm` the tools and the notes, and records what is said. Put it just before `llm`.

    One serves one call. A guest (`owner=False`) is told nothing, and nothing is recorded.
    `compact=True` keeps a cascade's message list short.
    """

    def __init__(
        self,
        context: Context,
        llm: LLMService[Any],
        aggregators: LLMContextAggregatorPair,
        *,
        session_id: str | None = None,
        owner: bool = True,
        compact: bool = False,
    ) -> None:
        super().__init__()
        self._llm = llm
        user, self._assistant = aggregators.user(), aggregators.assistant()
        self._history: LLMContext = user.context
        self._live = llm.service_metadata_frame().is_realtime_service
        compact = compact and not self._live
        self._bridge = Bridge(context, session_id=session_id, owner=owner, compact=compact)
        self._channel = channel_to(llm, self._assistant, self._bridge)
        self._tools = [edit.schema(each, self._call_tool) for each in self._bridge.declarations]
        self._uploaded = False
        self._withdrawn_at = 0  # A frame's id; they count up.
        self._injecting: asyncio.Task[None] | None = None
        self._compacting: asyncio.Task[None] | None = None

        # Events, not frames: the request after a tool result reaches the LLM from downstream,
        # and an interruption or a hang-up drops the frames that carry a turn.
        llm.add_event_handler("on_before_process_frame", self._before_llm)
        llm.add_event_handler("on_before_push_frame", self._after_llm)
        user.add_event_handler("on_before_process_frame", self._before_user_aggregator)
        user.add_event_handler("on_user_turn_started", self._user_started)
        user.add_event_handler("on_user_turn_message_added", self._user_said)
        self._assistant.add_event_handler("on_assistant_turn_stopped", self._assistant_said)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, StartFrame):
            self._compact_soon()
            if self._channel:
                self._injecting = self.create_task(self._bridge.inject_forever(self._channel.send))
        elif isinstance(frame, UserTurnResponseCancelFrame):
            self._withdrawn_at = frame.id
        elif isinstance(frame, LLMContextFrame) and frame.speculation:
            await self._prepare(frame)
            if self._withdrawn_at > frame.id:
                return  # The withdrawal overtook it, so the LLM would go on to speak this reply.
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        for task in (self._injecting, self._compacting):
            if task:
                await self.cancel_task(task)
        edit.remove_block(self._history)
        edit.remove_tools(self._history, self._tools)
        await self._bridge.aclose()

    # What the model is given.

    async def _before_llm(self, _: object, frame: Frame) -> None:
        if isinstance(frame, LLMContextFrame) and not frame.speculation:
            await self._prepare(frame)

    async def _prepare(self, frame: LLMContextFrame) -> None:
        try:
            await self._add_memory(frame)
        except Exception:
            log.exception("This turn goes on without memory")

    async def _add_memory(self, frame: LLMContextFrame) -> None:
        frame.context.set_tools(self._with_tools(frame.context.tools))
        # A live service uploads only its first context, and answers it. With no message of the
        # app's to answer, it would answer ours.
        seed = not (self._uploaded or self._channel) and edit.has_prompt(frame.context)
        self._uploaded = True
        if self._live and not seed:
            return
        block = await self._bridge.block(edit.user_words(frame.context))
        edit.remove_block(frame.context)
        if block:
            edit.add_block(frame.context, block.text)
            if not frame.speculation:
                self._bridge.confirm(block)

    async def _after_llm(self, _: object, frame: Frame) -> None:
        if isinstance(frame, LLMFullResponseEndFrame):
            edit.remove_block(self._history)  # So that nothing saves or summarises it.
        if self._channel:
            self._channel.observe(frame)

    def _with_tools(self, tools: Any) -> Any:
        # Tools in the context hide those given to a live service's constructor.
        theirs = tools or getattr(self._llm, "_service_tools", list)()
        return edit.with_tools(theirs, self._tools) or tools

    async def _call_tool(self, params: FunctionCallParams) -> None:
        reply = await self._bridge.call_tool(params.function_name, dict(params.arguments))
        if self._live and not (self._channel and self._channel.works):
            reply = await self._bridge.with_notes(reply)
        await params.result_callback(reply)

    # What is said.

    async def _before_user_aggregator(self, _: object, frame: Frame) -> None:
        if isinstance(frame, LLMSetToolsFrame):
            frame.tools = self._with_tools(frame.tools)
        elif isinstance(frame, LLMMessagesAppendFrame):  # Typed input.
            for text in filter(None, map(edit.user_text, frame.messages)):
                await self._user_started()
                self._bridge.record("user", text)

    async def _user_started(self, *_: object) -> None:
        self._bridge.note_speech()
        self._bridge.begin_turn()

    async def _user_said(self, _: object, message: UserTurnMessageAddedMessage) -> None:
        self._bridge.note_speech()  # Gemini Live does not say when a turn starts.
        self._bridge.record("user", message.content)

    async def _assistant_said(self, _: object, message: AssistantTurnStoppedMessage) -> None:
        if message.content:
            self._bridge.record("assistant", message.content, interrupted=message.interrupted)
        self._compact_soon()

    # Compaction runs between turns: no request waits for it, and speculative ones gain too.

    def _compact_soon(self) -> None:
        if self._bridge.compacts and (self._compacting is None or self._compacting.done()):
            self._compacting = self.create_task(self._compact_history())

    async def _compact_history(self) -> None:
        if self._assistant.has_function_calls_in_progress:
            return  # Pipecat has yet to write their results into the list.
        before = edit.without_block(self._history)
        after = await self._bridge.compacted(before)
        if after is not before:
            edit.replace_start(self._history, before, after)
