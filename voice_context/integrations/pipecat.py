"""Memory for a Pipecat pipeline: a cascade, Gemini Live, OpenAI Realtime or OpenAI Live.

The tests pin Pipecat 1.15. They have also passed on 1.19, with a dummy in place of its resampler.
"""

import asyncio
from typing import Any

from voice_context._api.context import VoiceContext
from voice_context._base.extras import install_command, is_a
from voice_context._base.problems import Problem
from voice_context._engines.messages import text_of, view
from voice_context._live.call import speaker_among
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.gemini_messages import members
from voice_context._providers.machine import objects, tool_names
from voice_context._providers.openai_live_tools import ONLY_RESPONSES_CALL_TOOLS
from voice_context._remote.context import RemoteContext

try:
    from pipecat.frames.frames import (
        Frame,
        FunctionCallResultFrame,
        LLMContextFrame,
        LLMFullResponseEndFrame,
        LLMMessagesAppendFrame,
        LLMSetToolsFrame,
        StartFrame,
        TranscriptionFrame,
        UserTurnResponseCancelFrame,
    )
except ModuleNotFoundError as error:
    raise ImportError(f"Pipecat is not installed. Run: {install_command('pipecat')}") from error
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import AdapterType, ToolsSchema
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    AssistantTurnStoppedMessage,
    LLMContextAggregatorPair,
    UserTurnMessageAddedMessage,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.llm_service import FunctionCallParams, LLMService

from voice_context.integrations._pipecat_block import BlockView
from voice_context.integrations._pipecat_floor import Floor
from voice_context.integrations._pipecat_live import channel_to

__all__ = ["VoiceMemory"]


class VoiceMemory(FrameProcessor):
    """Gives `llm` the tools and injections, and records what is said. Put it just before `llm`.

    One serves one call. A guest (`owner=False`) is told nothing, and nothing is recorded.
    An `anonymous` caller has a memory of this call only, until `identify` names them.
    `compact=True` keeps a cascade's message list short.
    """

    def __init__(
        self,
        context: VoiceContext | RemoteContext,
        llm: LLMService[Any],
        aggregators: LLMContextAggregatorPair,
        *,
        session_id: str | None = None,
        owner: bool = True,
        anonymous: bool = False,
        compact: bool = False,
    ) -> None:
        super().__init__()
        self._llm = llm
        user, self._assistant = aggregators.user(), aggregators.assistant()
        self._history: LLMContext = user.context
        # A full-duplex service is not flagged as realtime, but no text model decides on turns.
        service = llm.service_metadata_frame()
        self._live = service.is_realtime_service or service.user_turn_strategies is not None
        compact = compact and not self._live
        self._call = ProviderCall(
            context, session_id=session_id, owner=owner, anonymous=anonymous, compact=compact
        )
        self._channel = channel_to(llm, self._assistant, self._call)
        self._tools = list(map(self._schema, self._call.declarations("json-schema")))
        if self._tools and self._channel and not self._channel.takes_tools:
            self._tools = []
            self._call.has_problem(Problem.NO_TOOLS, ONLY_RESPONSES_CALL_TOOLS)
        if owner and self._live and not self._channel:
            cause = f"we know no silent channel to this {type(llm).__name__} once it has begun."
            self._call.has_problem(Problem.ONLY_IN_REPLIES, cause)
        self._block, self._uploaded = BlockView(), False
        self._speakers: list[str] = []  # Of the turn under way: its message does not say.
        self._withdrawn_at = 0  # A frame's id; they count up.
        self._injecting: asyncio.Task[None] | None = None
        self._announcing: asyncio.Task[None] | None = None
        self._floor, self._announcement = Floor(self._call.lull()), 0  # Its frame's id.
        self._compacting: asyncio.Task[None] | None = None

        # Events, not frames: the request after a tool result reaches the LLM from downstream,
        # and an interruption or a hang-up drops the frames that carry a turn.
        llm.add_event_handler("on_before_process_frame", self._before_llm)
        llm.add_event_handler("on_before_push_frame", self._after_llm)
        user.add_event_handler("on_before_process_frame", self._before_user_aggregator)
        user.add_event_handler("on_user_turn_started", self._user_started)
        user.add_event_handler("on_user_turn_message_added", self._user_said)
        self._assistant.add_event_handler("on_assistant_turn_stopped", self._assistant_said)

    async def identify(self, person: str) -> bool:
        """As `LiveCall.identify`."""
        return await self._call.identify(person)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, StartFrame):
            self._compact_soon()
            if self._channel:
                self._injecting = self.create_task(self._call.keep_informed(self._channel.send))
            if self._channel or not self._live:
                self._announcing = self.create_task(self._call.keep_announcing(self._announce))
        elif isinstance(frame, UserTurnResponseCancelFrame):
            self._withdrawn_at = frame.id
        elif isinstance(frame, LLMContextFrame) and frame.speculation:
            await self._prepare(frame)
            if self._withdrawn_at > frame.id:
                return  # The withdrawal overtook it, so the LLM would go on to speak this reply.
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        for task in (self._injecting, self._announcing, self._compacting):
            if task:
                await self.cancel_task(task)
        self._block.hide(self._history)
        _remove_tools(self._history, self._tools)
        await self._call.aclose()

    # What the model is given.

    async def _before_llm(self, _: object, frame: Frame) -> None:
        if isinstance(frame, LLMContextFrame):
            self._block.llm_task = asyncio.current_task()
            self._floor.lull.expect_reply()
            if not frame.speculation and frame.id != self._announcement:
                await self._prepare(frame)

    async def _announce(self, text: str) -> bool:
        if not self._floor.is_free or self._assistant.has_function_calls_in_progress:
            return False
        if self._channel:
            return await self._channel.announce(text, self._floor)
        # A context of its own, so that the request is not left in the app's history.
        request = LLMContext([*self._history.get_messages()], self._history.tools)
        request.add_message({"role": "user", "content": text})
        if isinstance(request.tools, ToolsSchema):  # Some services need them for the history.
            request.set_tool_choice("none")
        frame = LLMContextFrame(request)
        self._announcement = frame.id
        self._floor.take()
        await self.push_frame(frame)
        return await self._floor.has_spoken()

    async def _prepare(self, frame: LLMContextFrame) -> None:
        try:
            await self._add_memory(frame)
        except Exception as error:
            self._call.has_problem(Problem.NO_ANSWER, type(error).__name__)

    async def _add_memory(self, frame: LLMContextFrame) -> None:
        if not (self._live and self._uploaded):  # The first upload may still be under way.
            self._block.hide(frame.context)
        frame.context.set_tools(self._with_tools(frame.context.tools))
        # A live service uploads only its first context, and answers it. With no message of the
        # app's to answer, it would answer ours.
        has_prompt = any(_role(message) != "system" for message in frame.context.get_messages())
        seed = has_prompt and not (self._uploaded or self._channel)
        self._uploaded = True
        if self._live and not seed:
            return
        block = await self._call.block(_user_words(frame.context), _talk_in(frame.context))
        if block:
            self._block.show(frame.context, block.text)
            if not frame.speculation:
                self._call.confirm(block)

    async def _after_llm(self, _: object, frame: Frame) -> None:
        if isinstance(frame, LLMFullResponseEndFrame):
            self._block.hide(self._history)
        elif isinstance(frame, FunctionCallResultFrame):
            self._tool_returned(frame)
        self._floor.observe(frame)
        if self._channel:
            self._channel.observe(frame)

    def _tool_returned(self, frame: FunctionCallResultFrame) -> None:
        is_final = frame.properties is None or frame.properties.is_final
        # A result leaves as two frames, one in each direction.
        is_second = frame.id > (frame.broadcast_sibling_id or 0)
        if is_second and is_final and frame.error is None and frame.result is not None:
            self._call.record_tool_result(frame.function_name, frame.arguments, frame.result)

    def _schema(self, tool: dict[str, Any]) -> FunctionSchema:
        properties = tool["parameters"].get("properties", {})
        required = tool["parameters"].get("required", [])
        return FunctionSchema(
            tool["name"], tool["description"], properties, required, handler=self._call_tool
        )

    def _with_tools(self, tools: Any) -> Any:
        # Tools in the context hide those given to a service's constructor.
        return _with_tools(tools or _constructors_tools(self._llm), self._tools) or tools

    async def _call_tool(self, params: FunctionCallParams) -> None:
        reply = await self._call.call_tool(params.function_name, dict(params.arguments))
        if self._live and not (self._channel and self._channel.works):
            reply = await self._call.with_notes(reply)
        await params.result_callback(reply)

    # What is said.

    async def _before_user_aggregator(self, _: object, frame: Frame) -> None:
        if isinstance(frame, LLMSetToolsFrame):
            frame.tools = self._with_tools(frame.tools)
        elif isinstance(frame, TranscriptionFrame) and frame.text.strip():
            self._speakers.append(frame.user_id)
        elif isinstance(frame, LLMMessagesAppendFrame):
            await self._appended(frame)

    async def _appended(self, frame: LLMMessagesAppendFrame) -> None:
        """Typed input, or the history that an app puts back after a reconnect."""
        talk = [message for message in frame.messages if _role(message) in ("user", "assistant")]
        is_prompt = frame.run_llm or (frame.run_llm is None and len(talk) == 1)
        new = _last_user_turn(talk)
        old = talk[: new.start] if is_prompt and new.stop == len(talk) else talk
        if any(map(_user_text, old)):
            said = [{"role": _role(each), "content": text_of(view(each))} for each in old]
            self._call.record_history(said)
        for text in filter(None, map(_user_text, talk[len(old) :])):
            await self._user_started()
            self._call.record_typed(text)

    async def _user_started(self, *_: object) -> None:
        self._call.note_speech()
        self._call.begin_turn()

    async def _user_said(self, _: object, message: UserTurnMessageAddedMessage) -> None:
        self._call.note_speech()  # Gemini Live does not say when a turn starts.
        heard, self._speakers = [message.user_id, *self._speakers], []
        self._call.record("user", message.content, speaker=speaker_among(heard))

    async def _assistant_said(self, _: object, message: AssistantTurnStoppedMessage) -> None:
        if message.content:
            self._call.record("assistant", message.content, interrupted=message.interrupted)
        self._compact_soon()

    # Compaction runs between turns: no request waits for it, and speculative ones gain too.

    def _compact_soon(self) -> None:
        if self._call.compacts and (self._compacting is None or self._compacting.done()):
            self._compacting = self.create_task(self._compact_history())

    async def _compact_history(self) -> None:
        if self._assistant.has_function_calls_in_progress:
            return  # Pipecat has yet to write their results into the list.
        before = [*self._history.get_messages()]
        after = await self._call.compacted(before)
        if after is not before:
            _replace_start(self._history, before, after)


# The context's messages.


def _role(message: object) -> str | None:
    return view(message).get("role")


def _user_text(message: object) -> str:
    return text_of(view(message)) if _role(message) == "user" else ""


def _last_user_turn(messages: list[Any]) -> slice:
    """A turn with pauses in it is several messages."""
    end = len(messages)
    while end and _role(messages[end - 1]) != "user":
        end -= 1
    start = end
    while start and _role(messages[start - 1]) == "user":
        start -= 1
    return slice(start, end)


def _user_words(context: LLMContext) -> str:
    """What this request answers. Words answered already must not wake an idle call."""
    messages = context.get_messages()
    turn = _last_user_turn(messages)
    since = [_role(message) for message in messages[turn.stop :]]
    if "assistant" in since and since[-1] != "tool":
        return ""
    return " ".join(map(_user_text, messages[turn]))


def _talk_in(context: LLMContext) -> list[str]:
    messages = map(view, context.get_messages())
    return [text_of(each) for each in messages if each.get("role") in ("user", "assistant")]


def _replace_start(context: LLMContext, old: list[Any], new: list[Any]) -> None:
    """Keeps what was added meanwhile. Does nothing if the app has rewritten the list."""
    messages = context.get_messages()
    if messages[: len(old)] == old:
        context.set_messages([*new, *messages[len(old) :]])


# Our tools among the app's.


def _constructors_tools(llm: object) -> object:
    if is_a(llm, "GoogleLLMService"):
        return getattr(llm, "_tools", None)
    return getattr(llm, "_service_tools", list)()


def _with_tools(theirs: Any, ours: list[FunctionSchema]) -> ToolsSchema | None:
    """The app's tools and ours, or None if there is nothing to add. The app's win a name."""
    if not isinstance(theirs, ToolsSchema):
        listed = list(theirs or [])
        standard = [each for each in listed if isinstance(each, FunctionSchema) or callable(each)]
        native = [each for each in listed if each not in standard]
        theirs = ToolsSchema(standard, dict.fromkeys(AdapterType, native) if native else None)
    taken = {each.name for each in theirs.standard_tools} | _native_names(theirs)
    if not (missing := [each for each in ours if each.name not in taken]):
        return None
    return _changed(theirs, [*theirs.standard_tools, *missing])


def _native_names(tools: ToolsSchema) -> set[str]:
    """Of those in a provider's own form: Gemini's, or either of OpenAI's."""
    native = [tool for each in (tools.custom_tools or {}).values() for tool in objects(each)]
    grouped = [each for tool in native for each in members(tool, "functionDeclarations")]
    return tool_names([*native, *grouped, *(tool.get("function") for tool in native)])


def _remove_tools(context: LLMContext, ours: list[FunctionSchema]) -> None:
    """They answer for this caller, and the context may go on to serve another."""
    if isinstance(tools := context.tools, ToolsSchema):
        kept = [each for each in tools.standard_tools if not any(each is our for our in ours)]
        if len(kept) < len(tools.standard_tools):
            context.set_tools(_changed(tools, kept))


def _changed(tools: ToolsSchema, standard: list[FunctionSchema]) -> ToolsSchema:
    # A plain function loses its handler unless it is passed as a function again.
    functions = {each.name: each.function for each in tools.direct_functions}
    return ToolsSchema([functions.get(each.name, each) for each in standard], tools.custom_tools)
