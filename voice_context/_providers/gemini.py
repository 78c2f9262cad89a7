"""Gemini Live, on the Developer API and Vertex: our part of the call, out of the app's sight."""

from bisect import bisect_right

from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json
from voice_context._providers import gemini_messages as messages
from voice_context._providers.gemini_messages import get, is_media_input, is_only_audio, members
from voice_context._providers.gemini_tool_calls import ToolCalls, TurnEnds
from voice_context._providers.lull import Lull
from voice_context._providers.machine import (
    CallTools,
    Delivered,
    Effect,
    Frame,
    Machine,
    MemoryPort,
    ToApp,
    ToProvider,
    as_edited,
    encode,
    parse,
)
from voice_context._providers.transcripts import GeminiTranscript

_REPLY_SECONDS = 15  # A model may choose not to answer; after this long we stop expecting it to.
# The setting that turns each transcript on, and the fields that it adds to `serverContent`.
_TRANSCRIPTS = {
    "inputAudioTranscription": ("inputTranscription", "interimInputTranscription"),
    "outputAudioTranscription": ("outputTranscription",),
}
_UNTRANSCRIBED = (
    "the call has no input transcription. Turn it on in the setup, or use --transcribe."
)
_MAY_TELL_OF_US = ("toolCall", "toolCallCancellation", "sessionResumptionUpdate")
_GOES_ON = ("setupComplete", "serverContent", "toolCall")  # Nothing else acknowledges our frames.


class GeminiLive(Machine):
    dialect = "gemini"
    waits_for_silence = True
    may_be_locked = False

    def __init__(self, memory: MemoryPort) -> None:
        super().__init__(memory)
        self._has_tools = True
        self._can = messages.Capabilities()
        self._tool_calls, self._transcript = ToolCalls(memory), GeminiTranscript(memory)
        self._turn_ends = TurnEnds()
        self._may_add = self._is_vertex = False
        self._resumes: str | None = None
        self._hidden_fields: set[str] = set()
        self._held: Frame | None = None  # The app's part of a batch, while we run ours.
        self._sent = 0
        self._own_frames: list[int] = []
        self._set_up = self._seeding = self._generating = self._speaking = False
        self._prompted_at: float | None = None
        # The provider has input from us or the app, and has not begun to reply to it.
        self._owes_reply = False
        self._is_streaming = self._has_sent_media = False
        self._lacks_transcription = False
        self._lull = Lull(memory.now)  # Gemini ends a turn only once it will have been played.
        self._announcing: Injection | None = None  # Sent, and not yet taken up.

    @property
    def has_begun(self) -> bool:
        return self._set_up

    # From the app.

    def prepare_for(self, frame: Frame) -> bool:
        message = None if is_media_input(frame) else parse(frame)
        if get(message, "contextUpdate", "systemInstruction") is not None:
            self.memory.brief_again()
            return True
        is_only_channel = self._is_cautious and get(message, "toolResponse") is not None
        return is_only_channel or get(message, "setup") is not None

    def handle_in(self, frame: Frame) -> str | None:
        handle = get(parse(frame), "setup", "sessionResumption", "handle")
        return str(handle) if handle else None

    def passes_in(self, frame: Frame) -> bool:
        self._sent += (is_media := is_media_input(frame))
        self._has_sent_media |= is_media
        return is_media

    def from_app(self, frame: Frame) -> list[Effect]:
        if self.passes_in(frame):
            return [ToProvider(frame)]
        self._sent += 1
        message = parse(frame) or {}
        if self._sent == 1:
            injection = self._setup(get(message, "setup"))
        elif isinstance(update := get(message, "contextUpdate"), dict) and self._may_add:
            injection = self._context_update(update)
        elif isinstance(answer := get(message, "toolResponse"), dict):
            injection = self._app_answers(answer)
        else:
            self._app_input(message)
            return [ToProvider(frame)]
        self.receipts.sent(injection)
        return [ToProvider(as_edited(message, frame) if message else frame, injection)]

    def _setup(self, setup: Json) -> Injection | None:
        path, _, self.model = str(get(setup, "model") or "").rpartition("/")
        if not self.may_resume:
            del get(setup, "sessionResumption")["handle"]
            cause = "its resumption handle is not known to be from this person's call."
            self.memory.report_once(Problem.NOT_RESUMED, cause)
        if why := messages.why_untouchable(setup):
            self.memory.report_once(Problem.PASSED_THROUGH, f"{why}.")
            return None
        self._may_add, self._is_vertex = True, path.startswith(("projects/", "publishers/"))
        self._can = messages.capabilities(self.model, self.memory.gemini_channels)
        self._report_limits()
        self._declare(setup)
        for setting, fields in _TRANSCRIPTS.items():
            if self.memory.transcribe and get(setup, setting) is None:
                setup[messages.spelling(setup, setting)] = {}
                self._hidden_fields.update(fields)
        self._lacks_transcription = get(setup, "inputAudioTranscription") is None
        if handle := get(setup, "sessionResumption", "handle"):
            self.handle = self._resumes = str(handle)
            if not get(setup, "systemInstruction"):
                return None  # Ours alone could replace the one that the app gave earlier.
        else:
            self._seeding = bool(get(setup, "historyConfig", "initialHistoryInClientContent"))
        return self._brief(setup)

    def _declare(self, holder: Json) -> None:
        if why := messages.why_no_tools(holder.get("tools"), vertex=self._is_vertex):
            self.memory.report_once(Problem.NO_TOOLS, f"{why}.")
        else:
            self._tool_calls.declare(holder, blocking=self._can.must_ask_to_block)
        self._has_tools = not why

    def _report_limits(self) -> None:
        if self.may_be_locked:
            cause = "an ephemeral token can lock the setup, and the relay cannot see if it does."
            self.memory.report_once(Problem.MAY_BE_LOCKED, cause)
        if self._can.channel == "content":
            self._is_suspect(Problem.ONLY_IN_REPLIES)
        elif self.memory.injects:
            cause = f"{self.model} is not known to take silent content (see `doctor --model`)."
            self.memory.report_once(Problem.ONLY_IN_REPLIES, cause)

    def _brief(self, holder: Json) -> Injection | None:
        if not messages.knows_instruction(get(holder, "systemInstruction")):
            cause = "the app's new instruction has an unknown shape, so it has no briefing."
            self.memory.report_once(Problem.NOT_INJECTED, cause)
            return None
        if injection := self._injection(self._has_tools):
            messages.add_instruction(holder, injection.text)
        return injection

    def _context_update(self, update: Json) -> Injection | None:
        """Each part of an update replaces the whole, ours included."""
        tools = update.get("tools")
        if isinstance(tools, dict) and tools.keys() <= {"tools"}:
            self._declare(tools)
        elif tools is not None:
            cause = "the app's `contextUpdate` has an unknown shape."
            self.memory.report_once(Problem.NO_TOOLS, cause)
        return None if get(update, "systemInstruction") is None else self._brief(update)

    def _app_answers(self, answer: Json) -> Injection | None:
        key = messages.spelling(answer, "functionResponses")
        if ours := self._tool_calls.app_answered(members(answer, key)):
            answer[key] = [*messages.listed(answer.get(key)), *ours]
        return self._answering(members(answer, key))

    def _app_input(self, message: Json) -> None:
        realtime, content = get(message, "realtimeInput"), get(message, "clientContent")
        turns = members(content, "turns")
        if any(turn.get("role") == "system" for turn in turns):
            self.memory.brief_again()  # On Vertex this replaces the instruction.
        if get(realtime, "activityStart") is not None:
            self._speaking = True
            self._prompted()
        if get(realtime, "activityEnd") is not None:
            self._speaking, self._owes_reply = False, True
            self._prompted()
        if text := get(realtime, "text"):
            self._transcript.typed(text)
            self._owes_reply = True
            self._prompted()
        if not get(content, "turnComplete"):
            return
        if self._seeding:
            self._seeding = False
            return
        self._owes_reply = True
        self._prompted()
        self._transcript.asked()
        # Only the turn that prompts the reply is new: apps also upload their old history.
        if turns and (turns[-1].get("role") or "user") == "user":
            for part in members(turns[-1], "parts"):
                self._transcript.typed(part.get("text"))

    def _prompted(self) -> None:
        if self._prompted_at is None:
            self.memory.note_speech()
        self._prompted_at = self.memory.now()

    # From the provider.

    def passes_out(self, frame: Frame) -> bool:
        return self._is_streaming and is_only_audio(frame)

    def from_provider(self, frame: Frame) -> list[Effect]:
        if is_only_audio(frame):
            if self._is_streaming:
                return [ToApp(frame)]
            self._is_streaming = True  # The first of a run tells us all that the rest would.
        else:
            self._is_streaming = False
        if (message := messages.skim(frame)) is None:
            return [ToApp(frame)]
        if not message.keys().isdisjoint(_GOES_ON):
            self.receipts.all_taken()
        if "setupComplete" in message:
            self._set_up = True
            self._lull.sound()
            if self._resumes or self.may_be_locked:
                # It may have kept another instruction, so our briefing does not count as told.
                self.memory.brief_again()
            if self._resumes:
                self.memory.resumed(self._resumes)
        if activity := get(message, "voiceActivity"):
            kind = activity.get("voiceActivityType") or activity.get("type")
            self._speaking = "START" in str(kind)
            self._prompted()
        content = message.get("serverContent") or {}
        effects = self._content(content) if content else []
        hides = self._turn_ends.is_hiding or self._hidden_fields & content.keys()
        if hides or not message.keys().isdisjoint(_MAY_TELL_OF_US):
            effects += self._filtered(frame)
        else:
            effects.append(ToApp(frame))
        return effects + self._inject() if content.get("turnComplete") else effects

    def _content(self, content: Json) -> list[Effect]:
        self._turn_ends.see(content)
        self._lull.sound()
        if has_replied := "modelTurn" in content or "outputTranscription" in content:
            self._prompted()  # Without transcripts, a reply is our only sign of speech.
            # A transcript can trail its turn's end, so it must not leave us waiting for another.
            self._generating |= "modelTurn" in content
            self._owes_reply &= self._turn_ends.is_hiding
        if "inputTranscription" in content or "interimInputTranscription" in content:
            self._prompted()
            self._lacks_transcription = False  # A token's locked setup may have turned it on.
        if content.get("turnComplete") and self._lacks_transcription and self._has_sent_media:
            self.memory.report_once(Problem.NO_TRANSCRIPT, _UNTRANSCRIBED)
        interrupted = self._transcript.is_interrupted or content.get("interrupted")
        if content.get("turnComplete") or content.get("interactionStatus") == "IDLE":
            self._generating = content.get("interactionStatus") == "IN_PROGRESS"
            if not self._owes_reply:  # A turn can end after its tool call has been answered.
                self._prompted_at = None
            if interrupted:
                self._prompted()  # The user is talking right now.
        return [*self._transcript.hear(content), *(self._said() if has_replied else [])]

    def _filtered(self, frame: Frame) -> list[Effect]:
        message = parse(frame) or {}
        ours = []
        if message.get("toolCall"):
            self._prompted()
            self._transcript.called_a_tool()
            ours = self._tool_calls.take(message)
            self._turn_ends.called(only_ours="toolCall" not in message)
        changed = self._strip_content(message, frame)
        if "toolCallCancellation" in message:
            changed |= self._tool_calls.cancel(message)
        if update := message.get("sessionResumptionUpdate"):
            changed |= self._resumption(update)
        view = (encode(message, frame) if message else None) if changed or ours else frame
        if ours:
            self._held = view
            return [CallTools([(call["name"], call.get("args")) for call in ours])]
        return [*([ToApp(view)] if view else []), *self._respond()]

    def _strip_content(self, message: Json, frame: Frame) -> bool:
        content = message.get("serverContent") or {}
        hidden = (self._hidden_fields & content.keys()) | self._turn_ends.hide(content, frame)
        for name in hidden:
            del content[name]
        if hidden and not content:
            del message["serverContent"]
        return bool(hidden)

    def _resumption(self, update: Json) -> bool:
        if handle := update.get("newHandle"):
            self.handle = self.issued_handle = str(handle)
        # The app resends what comes after this index, which must not count our frames.
        index = update.get("lastConsumedClientMessageIndex")
        if index is None or not (ours := bisect_right(self._own_frames, int(index))):
            return False
        update["lastConsumedClientMessageIndex"] = type(index)(int(index) - ours)
        return True

    # From us.

    def answered(self, replies: list[Json]) -> list[Effect]:
        self._tool_calls.answered(replies)
        return self._respond() + self._release_batch()

    def _respond(self) -> list[Effect]:
        if not (responses := self._tool_calls.due()):
            return []
        injection = self._answering(responses)
        return self._send({"toolResponse": {"functionResponses": responses}}, injection)

    def _send(self, message: Json, injection: Injection | None) -> list[Effect]:
        self._own_frames.append(self._sent)
        self._sent += 1
        self.receipts.sent(injection)
        return [ToProvider(encode(message), injection)]

    @property
    def _is_cautious(self) -> bool:
        return self._can.channel == "cautious" or self.memory.is_suspect(self.model)

    def _answering(self, responses: list[Json]) -> Injection | None:
        """Tool replies are about to be sent, which is when the cautious channel gets its news.

        A field in one of them adds no turn and interrupts nothing.
        """
        self._prompted_at, self._owes_reply = self.memory.now(), True
        self._transcript.asked()
        free = [
            each
            for each in responses
            if isinstance(body := each.get("response"), dict) and "session_notes" not in body
        ]
        injection = None
        if (
            free
            and self._is_cautious
            and self._may_add
            and (injection := self._injection(self._has_tools))
        ):
            free[-1]["response"] = {**free[-1]["response"], "session_notes": injection.text}
        return injection

    def tick(self) -> list[Effect]:
        ending = []
        if self._prompted_at is not None and self.memory.now() - self._prompted_at > _REPLY_SECONDS:
            self._prompted_at, self._owes_reply = None, False
            ending = self._release_ending() + self._said()  # It has chosen to say nothing.
        return [*ending, *self._respond(), *self._transcript.ready(), *self._inject()]

    @property
    def _is_quiet(self) -> bool:
        """Any input may interrupt speech or cancel a call, so ours waits for this."""
        busy = self._seeding or self._generating or self._speaking or self._tool_calls.any_open
        return self._set_up and not busy and self._prompted_at is None

    def announce(self, announcement: Injection) -> list[Effect]:
        """As realtime text, which every model answers, also on the cautious channel."""
        if self._announcing or not (self._may_add and self._is_quiet and self._lull.has_come):
            return []
        self._prompted_at, self._owes_reply = self.memory.now(), True
        self._announcing = announcement
        self._transcript.asked()
        return self._send({"realtimeInput": {"text": announcement.text}}, None)

    def _said(self) -> list[Effect]:
        """Not when it is sent: a connection that ends before the reply leaves it to the next."""
        announcement, self._announcing = self._announcing, None
        if announcement is None:
            return []
        self._lull.sound()
        return [Delivered(announcement)]

    def _inject(self) -> list[Effect]:
        if not self._is_quiet or self._is_cautious:
            return []
        if (injection := self._injection(self._has_tools)) is None:
            return []
        self.injected_at = self.memory.now()
        return self._send(messages.silent_content(injection.text), injection)

    def release(self) -> list[Effect]:
        return self._release_batch() + self._release_ending()

    def _release_ending(self) -> list[Effect]:
        ending = self._turn_ends.overdue()
        return [ToApp(ending)] if ending else []

    def _release_batch(self) -> list[Effect]:
        held, self._held = self._held, None
        return [ToApp(held)] if held else []

    def finish(self) -> list[Effect]:
        return [*self._transcript.finish()]


class GeminiLiveConstrained(GeminiLive):
    """With an ephemeral token. Google ignores whatever part of a setup the token has locked."""

    may_be_locked = True
