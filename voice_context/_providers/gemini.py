"""Gemini Live, on the Developer API and Vertex: our part of the call, out of the app's sight."""

from bisect import bisect_right
from collections.abc import Mapping

from voice_context._providers.gemini_calls import Calls
from voice_context._providers.gemini_frames import (
    get,
    is_media_input,
    is_only_audio,
    skim,
    spelling,
)
from voice_context._providers.gemini_models import Capabilities, capabilities
from voice_context._providers.gemini_transcript import Transcript
from voice_context._providers.machine import (
    CallTools,
    Effect,
    Frame,
    Machine,
    Memory,
    ToApp,
    ToProvider,
    encode,
    objects,
    parse,
)
from voice_context._records import Json
from voice_context._settings import Channel
from voice_context._voice.injector import Injection

_REPLY_SECONDS = 15  # A model may choose not to answer; after this long we stop expecting it to.
# The setting that turns each transcript on, and the fields that it adds to `serverContent`.
_TRANSCRIPTS = {
    "inputAudioTranscription": ("inputTranscription", "interimInputTranscription"),
    "outputAudioTranscription": ("outputTranscription",),
}


def silent_content(text: str) -> Json:
    turns = [{"role": "user", "parts": [{"text": text}]}]
    return {"clientContent": {"turns": turns, "turnComplete": False}}


def _add_instruction(holder: Json, text: str) -> None:
    key = spelling(holder, "systemInstruction")
    given = holder.get(key) or {}
    given = {"parts": [{"text": given}]} if isinstance(given, str) else given
    holder[key] = {**given, "parts": [*(given.get("parts") or []), {"text": text}]}


class GeminiLive(Machine):
    def __init__(self, memory: Memory, channels: Mapping[str, Channel]) -> None:
        super().__init__(memory)
        self._channels = channels
        self._can = Capabilities()
        self._calls, self._transcript = Calls(memory), Transcript(memory)
        self._hidden_fields: set[str] = set()
        self._held: Frame | None = None  # The app's part of a batch, while we run ours.
        self._sent = 0
        self._own_frames: list[int] = []
        self._set_up = self._seeding = self._generating = self._speaking = False
        self._prompted_at: float | None = None
        # The provider has input from us or the app, and has not begun to reply to it.
        self._owes_reply = False
        self._is_streaming = False

    def from_app(self, frame: Frame) -> list[Effect]:
        self._sent += 1
        message = None if is_media_input(frame) else parse(frame)
        if message is None:
            return [ToProvider(frame)]
        injection, changed = None, False
        if isinstance(setup := get(message, "setup"), dict):
            injection, changed = self._setup(setup), True
        elif isinstance(update := get(message, "contextUpdate"), dict):
            injection, changed = self._context_update(update)
        elif isinstance(responses := get(message, "toolResponse", "functionResponses"), list):
            ours = self._calls.app_answered(objects(responses))
            responses += ours
            injection = self._add_notes(objects(responses))
            changed = bool(ours or injection)
            self._prompted_at, self._owes_reply = self.memory.now(), True
        else:
            self._app_input(message)
        return [ToProvider(encode(message, frame) if changed else frame, injection)]

    def _setup(self, setup: Json) -> Injection | None:
        self.model = str(setup.get("model")).rpartition("/")[2]
        self._can = capabilities(self.model, self._channels)
        self._calls.declare(setup, blocking=self._can.must_ask_to_block)
        for setting, fields in _TRANSCRIPTS.items():
            if self.memory.transcribe and get(setup, setting) is None:
                setup[spelling(setup, setting)] = {}
                self._hidden_fields.update(fields)
        if handle := get(setup, "sessionResumption", "handle"):
            self.handle = str(handle)
            self.memory.resumed(self.handle)
            return None
        self._seeding = bool(get(setup, "historyConfig", "initialHistoryInClientContent"))
        return self._brief(setup)

    def _brief(self, holder: Json) -> Injection | None:
        if injection := self.memory.injection():
            _add_instruction(holder, injection.text)
        return injection

    def _context_update(self, update: Json) -> tuple[Injection | None, bool]:
        """Each part of an update replaces the whole, ours included."""
        injection, tools = None, update.get("tools")
        if isinstance(tools, dict):
            self._calls.declare(tools, blocking=self._can.must_ask_to_block)
        if get(update, "systemInstruction") is not None:
            self.memory.forgotten()
            injection = self._brief(update)
        return injection, bool(injection) or isinstance(tools, dict)

    def _app_input(self, message: Json) -> None:
        realtime, content = get(message, "realtimeInput"), get(message, "clientContent")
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
        # Only the turn that prompts the reply is new: apps also upload their old history.
        for turn in objects(content.get("turns"))[-1:]:
            if turn.get("role", "user") == "user":
                texts = (part.get("text") or "" for part in objects(turn.get("parts")))
                self._transcript.typed(" ".join(texts))

    def _prompted(self) -> None:
        if self._prompted_at is None:
            self.memory.note_speech()
        self._prompted_at = self.memory.now()

    def from_provider(self, frame: Frame) -> list[Effect]:
        if is_only_audio(frame):
            if self._is_streaming:
                return [ToApp(frame)]
            self._is_streaming = True  # The first of a run tells us all that the rest would.
        else:
            self._is_streaming = False
        if (message := skim(frame)) is None:
            return [ToApp(frame)]
        self._set_up |= "setupComplete" in message
        if activity := get(message, "voiceActivity"):
            self._speaking = "START" in str(
                activity.get("voiceActivityType") or activity.get("type")
            )
            self._prompted()
        content = message.get("serverContent") or {}
        effects = self._content(content) if content else []
        if self._hidden_fields & content.keys() or not message.keys().isdisjoint(
            ("toolCall", "toolCallCancellation", "sessionResumptionUpdate")
        ):
            effects += self._filtered(frame)
        else:
            effects.append(ToApp(frame))
        return effects + self._inject() if content.get("turnComplete") else effects

    def _content(self, content: Json) -> list[Effect]:
        if "modelTurn" in content or "outputTranscription" in content:
            self._prompted()  # Without transcripts, a reply is our only sign of speech.
            # A transcript can trail its turn's end, so it must not leave us waiting for another.
            self._generating |= "modelTurn" in content
            self._owes_reply = False
        if "inputTranscription" in content or "interimInputTranscription" in content:
            self._prompted()
        interrupted = self._transcript.is_interrupted or content.get("interrupted")
        if content.get("turnComplete"):
            self._generating = content.get("interactionStatus") == "IN_PROGRESS"
            if not self._owes_reply:  # A turn can end after its tool call has been answered.
                self._prompted_at = None
            if interrupted:
                self._prompted()  # The user is talking right now.
        return self._transcript.hear(content)

    def _filtered(self, frame: Frame) -> list[Effect]:
        message = parse(frame) or {}
        changed, ours = self._strip_transcripts(message), []
        if "toolCall" in message:
            self._prompted()
            ours = self._calls.take(message)
        if "toolCallCancellation" in message:
            changed |= self._calls.cancel(message)
        if update := message.get("sessionResumptionUpdate"):
            changed |= self._resumption(update)
        view = (encode(message, frame) if message else None) if changed or ours else frame
        if ours:
            self._held = view
            return [CallTools([(call["name"], call.get("args")) for call in ours])]
        return [*([ToApp(view)] if view else []), *self._respond()]

    def _strip_transcripts(self, message: Json) -> bool:
        content = message.get("serverContent") or {}
        hidden = self._hidden_fields & content.keys()
        for name in hidden:
            del content[name]
        if hidden and not content:
            del message["serverContent"]
        return bool(hidden)

    def _resumption(self, update: Json) -> bool:
        self.handle = str(update.get("newHandle") or "") or self.handle
        # The app resends what comes after this index, which must not count our frames.
        index = update.get("lastConsumedClientMessageIndex")
        if index is None or not (ours := bisect_right(self._own_frames, int(index))):
            return False
        update["lastConsumedClientMessageIndex"] = type(index)(int(index) - ours)
        return True

    def answered(self, replies: list[Json]) -> list[Effect]:
        self._calls.answered(replies)
        return self._respond() + self.release()

    def _respond(self) -> list[Effect]:
        if not (responses := self._calls.due()):
            return []
        self._prompted_at, self._owes_reply = self.memory.now(), True
        injection = self._add_notes(responses)
        return self._send({"toolResponse": {"functionResponses": responses}}, injection)

    def _send(self, message: Json, injection: Injection | None) -> list[Effect]:
        self._own_frames.append(self._sent)
        self._sent += 1
        return [ToProvider(encode(message), injection)]

    @property
    def _is_cautious(self) -> bool:
        return self._can.channel == "cautious" or self.memory.is_suspect(self.model)

    def _add_notes(self, responses: list[Json]) -> Injection | None:
        """The cautious channel: a field in a tool reply adds no turn and interrupts nothing."""
        bodies = [each["response"] for each in responses if isinstance(each.get("response"), dict)]
        injection = self.memory.injection() if bodies and self._is_cautious else None
        if injection:
            bodies[-1]["session_notes"] = injection.text
        return injection

    def tick(self) -> list[Effect]:
        if self._prompted_at is not None and self.memory.now() - self._prompted_at > _REPLY_SECONDS:
            self._prompted_at, self._owes_reply = None, False
        return [*self._respond(), *self._transcript.tick(), *self._inject()]

    def _inject(self) -> list[Effect]:
        """Content may interrupt speech or cancel a call, so it waits until nothing is going on."""
        busy = self._seeding or self._generating or self._speaking or self._calls.any_open
        if busy or not self._set_up or self._prompted_at is not None or self._is_cautious:
            return []
        if (injection := self.memory.injection()) is None:
            return []
        self.injected_at = self.memory.now()
        return self._send(silent_content(injection.text), injection)

    def release(self) -> list[Effect]:
        held, self._held = self._held, None
        return [ToApp(held)] if held else []

    def finish(self) -> list[Effect]:
        return self._transcript.finish()
