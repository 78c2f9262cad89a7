"""Each protocol's transcripts, made into whole turns in the order that they were spoken."""

from dataclasses import dataclass

from voice_context._base.limits import TURN_CHARS
from voice_context._base.problems import Problem
from voice_context._base.records import Json, Role
from voice_context._providers.gemini_messages import get, members
from voice_context._providers.machine import CutOff, Effect, MemoryPort, Said, dig, objects

_PATIENCE_SECONDS = 15  # For a reply or a transcript, before other turns go ahead without it.
_PAUSE_MS = 800  # Ends a turn, as in Pipecat and LiveKit.
_QUIET_SECONDS = 2  # The same on our clock, which also sees the network's delays.
_TOO_SOON_SECONDS = 0.5  # After a reply, for new words to have been said and transcribed.
_TEXT_DELTAS = {
    f"response.{name}.delta"
    for name in ("output_audio_transcript", "output_text", "audio_transcript", "text")
}


def _longer(text: str, more: str) -> str:
    """Well past the longest turn that is stored it stops growing, or it would hold up the audio."""
    return text + more[: max(2 * TURN_CHARS - len(text), 0)]


@dataclass
class _Overdue:
    """The prompt of a reply that has ended, or the rest of it, which may yet be transcribed."""

    at: float
    begins_by: float
    is_whole: bool


class GeminiTranscript:
    """It comes as fragments, with no ids and in no set order."""

    def __init__(self, memory: MemoryPort) -> None:
        self._memory = memory
        self._prompt = self._spoken = self._written = ""
        # Heard during the reply: the end of the prompt, or the user breaking in.
        self._undecided = ""
        self._prompt_finished = self._prompt_is_late = self.is_interrupted = False
        self._prompt_at = self._heard_at = 0.0
        self._reply_at: float | None = None
        self._overdue: _Overdue | None = None
        self._is_asked = False

    def asked(self) -> None:
        """The next reply is to something other than speech, so no transcript is owed for it."""
        self._is_asked = True

    def called_a_tool(self) -> None:
        """Like a reply, that shows the words before it to have been new."""
        self._overdue = None

    def typed(self, text: object) -> None:
        self.asked()
        self._overdue = None
        if not (isinstance(text, str) and self._memory.is_the_persons(text)):
            return
        if self._reply_at is None:
            self._heard(f" {text}", finished=True)
        else:  # Unlike a transcript it is never late, so it belongs to the next exchange.
            self._settle()
            self._undecided = _longer(self._undecided, f" {text}")
            self._prompt_finished, self._heard_at = True, self._memory.now()

    def hear(self, content: Json) -> list[Said]:
        late = self._late()
        if heard := get(content, "inputTranscription"):
            self._heard(heard.get("text") or "", finished=bool(heard.get("finished")))
            late += self._late()
        parts = members(content, "modelTurn", "parts")
        spoken = get(content, "outputTranscription", "text") or ""
        if parts or spoken:
            if self._reply_at is None:
                self._reply_at, self._prompt_is_late = self._memory.now(), not self._prompt
                self._overdue = None  # What is answered at once was new.
            self._spoken = _longer(self._spoken, spoken)
            written = "".join(p.get("text") or "" for p in parts if not p.get("thought"))
            self._written = _longer(self._written, written)
            if self._prompt_is_late and not self.is_interrupted:
                self._settle()
        self.is_interrupted |= bool(content.get("interrupted"))
        return late + self._exchange() if get(content, "turnComplete") else late

    def _late(self, *, is_over: bool = False) -> list[Said]:
        """Words that came just after a reply, and get none of their own, were its prompt."""
        overdue = self._overdue
        if not (overdue and self._prompt and self._prompt_at <= overdue.begins_by):
            return []
        has_ended = overdue.is_whole and (self._prompt_finished or is_over)
        if not has_ended and self._memory.now() - self._heard_at < _QUIET_SECONDS:
            return []
        text = " ".join(self._prompt.split())
        self._prompt, self._prompt_finished, self._overdue = "", False, None
        return [Said("user", text, overdue.at)] if text else []

    def _still_to_come(self) -> _Overdue | None:
        if self._reply_at is None or self.is_interrupted or self._prompt_finished:
            return None
        now, just_before = self._memory.now(), self._reply_at - 0.001
        if self._prompt:
            return _Overdue(max(self._prompt_at, just_before), now + _TOO_SOON_SECONDS, False)
        return None if self._is_asked else _Overdue(just_before, now + _QUIET_SECONDS, True)

    def _heard(self, text: str, *, finished: bool) -> None:
        self._heard_at = self._memory.now()
        if self._reply_at is not None:
            self._undecided = _longer(self._undecided, text)
            if finished and not self._prompt and not self.is_interrupted:
                self._settle()
                self._prompt_finished = True
            return
        if not self._prompt:
            self._prompt_at = self._heard_at
        self._prompt = _longer(self._prompt, f" {text}" if self._prompt_finished else text)
        self._prompt_finished = finished

    def _settle(self) -> None:
        """The model went on, so what was heard meanwhile is the tail of its prompt."""
        if not self._prompt_finished and self._undecided:
            if not self._prompt:
                self._prompt_at = self._reply_at or self._heard_at
            self._prompt, self._undecided = self._prompt + self._undecided, ""

    def _exchange(self) -> list[Said]:
        if not self.is_interrupted:
            self._settle()
        turns = [Said("user", " ".join(self._prompt.split()), self._prompt_at)]
        if self._reply_at is not None:
            reply = (self._spoken or self._written).strip()
            turns.append(Said("assistant", reply, self._reply_at, self.is_interrupted))
        self._overdue = self._still_to_come()
        self._is_asked &= self._reply_at is None  # A turn can end at a tool call, without a reply.
        self._prompt, self._prompt_at = self._undecided, self._memory.now()
        self._undecided = self._spoken = self._written = ""
        self._reply_at, self._prompt_finished, self.is_interrupted = None, False, False
        return [turn for turn in turns if turn.text]

    def ready(self) -> list[Said]:
        """Speech that has got no reply is a turn by itself. And a reply ends only once it has
        been played, which a working agent should not wait for."""
        now = self._memory.now()
        if not self._prompt:
            return []
        if self._reply_at is None:
            is_unanswered = now - self._heard_at > _PATIENCE_SECONDS
            return self._late() or (self._exchange() if is_unanswered else [])
        if self.is_interrupted or now - max(self._heard_at, self._reply_at) < _QUIET_SECONDS:
            return []
        self._settle()
        prompt, self._prompt, self._prompt_finished = self._prompt, "", True
        return [Said("user", text, self._prompt_at)] if (text := " ".join(prompt.split())) else []

    def finish(self) -> list[Said]:
        self.is_interrupted = self._reply_at is not None
        return self._late(is_over=True) + self._exchange() + self._exchange()


@dataclass
class _Turn:
    role: Role
    at: float
    text: str = ""
    final: bool = False
    interrupted: bool = False


class RealtimeTranscript:
    """OpenAI Realtime's, in which the user's words can come after the reply to them."""

    def __init__(self, memory: MemoryPort) -> None:
        self._memory = memory
        self._slots: dict[str, _Turn] = {}
        self._typed: dict[str, _Turn] = {}  # The last item, if the user typed it.
        self._detected = False
        self._untranscribed_at: float | None = None  # Some servers transcribe without being asked.

    def hear(self, event: Json, *, transcribing: bool, is_unprompted: bool) -> list[Effect]:
        """While the model speaks unprompted, what is typed still waits for its own reply."""
        type, id, now = event.get("type"), str(event.get("item_id")), self._memory.now()
        match type:
            case "input_audio_buffer.speech_started":
                self._detected = True
                self._memory.note_speech()
            case "input_audio_buffer.committed":
                if not self._detected:  # The app does its own turn detection.
                    self._memory.note_speech()
                self._detected, self._typed = False, {}
                if transcribing:
                    self._slots.setdefault(id, _Turn("user", now))
                elif self._untranscribed_at is None:
                    self._untranscribed_at = now
            case "conversation.item.input_audio_transcription.completed":
                self._untranscribed_at = None
                slot = self._slots.setdefault(id, _Turn("user", now))
                slot.text, slot.final = str(event.get("transcript") or ""), True
            case "conversation.item.input_audio_transcription.failed":
                self._slots.pop(id, None)
                error = dig(event, "error")
                cause = error.get("code") or error.get("type") or "no reason given"
                self._unheard(f"the provider's transcription failed ({cause}).")
            case "conversation.item.added" | "conversation.item.created":
                if not is_unprompted or dig(event, "item").get("role") == "user":
                    self._added(dig(event, "item"), now)
            case "conversation.item.truncated":
                if id not in self._slots:
                    return [CutOff(id)]  # Generation outruns playback.
                self._slots[id].interrupted = True
            case "response.created" if self._typed and not is_unprompted:
                # Only text that prompts a reply is new: apps also upload their old history.
                self._slots, self._typed = self._slots | self._typed, {}
                self._memory.note_speech()
            case "response.done":
                self._replied(dig(event, "response"), now)
            case _ if type in _TEXT_DELTAS:
                slot = self._slots.setdefault(id, _Turn("assistant", now))
                slot.text = _longer(slot.text, str(event.get("delta")))
        return self.ready()

    def _added(self, item: Json, now: float) -> None:
        if item.get("role") == "user":
            text = " ".join(filter(None, (p.get("text") for p in objects(item.get("content")))))
            if self._memory.is_the_persons(text):
                turn = _Turn("user", now, text, True)
                self._typed = {str(item.get("id")): turn} if text else {}
        elif item.get("role") == "assistant":
            self._typed = {}

    def _replied(self, response: Json, now: float) -> None:
        for item in objects(response.get("output")):
            words = (p.get("transcript") or p.get("text") for p in objects(item.get("content")))
            if text := " ".join(filter(None, words)):
                self._slots.setdefault(str(item.get("id")), _Turn("assistant", now)).text = text
        for slot in self._slots.values():
            if slot.role == "assistant" and not slot.final:
                slot.final = True
                slot.interrupted |= response.get("status", "completed") != "completed"

    def ready(self) -> list[Effect]:
        self._check_transcription(_PATIENCE_SECONDS)
        turns: list[Effect] = []
        for id, slot in list(self._slots.items()):
            if slot.final:
                turns.append(self._take(id))
            elif slot.role == "assistant" or self._memory.now() - slot.at < _PATIENCE_SECONDS:
                break
            elif self._memory.now() - slot.at > 20 * _PATIENCE_SECONDS:
                del self._slots[id]  # Until now it kept its time for a late transcript.
                self._unheard("the provider sent no transcript of a turn.")
        return turns

    def finish(self) -> list[Effect]:
        for slot in self._slots.values():
            slot.interrupted |= not slot.final
        self._check_transcription(0)
        return [self._take(id) for id in list(self._slots)]

    def _check_transcription(self, patience: float) -> None:
        since = self._untranscribed_at
        if since is not None and self._memory.now() - since >= patience:
            self._untranscribed_at = None
            advice = "Turn it on in the session, or use --transcribe (in `attach`, transcribe)."
            self._unheard(f"the call has no input transcription. {advice}")

    def _unheard(self, why: str) -> None:
        self._memory.report_once(Problem.NO_TRANSCRIPT, why)

    def _take(self, id: str) -> Said:
        slot = self._slots.pop(id)
        return Said(slot.role, slot.text, slot.at, slot.interrupted, id)


@dataclass
class _LiveTurn(_Turn):
    heard_at: float = 0
    end_ms: object = None


class LiveTranscript:
    """OpenAI Live marks no turns, and both sides may speak at once. A pause ends a turn."""

    def __init__(self, memory: MemoryPort) -> None:
        self._memory = memory
        self._turns: list[_LiveTurn] = []  # In the order that they began.
        self._open: dict[Role, _LiveTurn] = {}

    def hear(self, role: Role, event: Json) -> None:
        if not isinstance(delta := event.get("delta"), str):
            return
        turn, start, now = self._open.get(role), event.get("start_ms"), self._memory.now()
        end = turn and turn.end_ms
        if not turn or (type(start) is int and type(end) is int and start - end > _PAUSE_MS):
            self._turns.append(turn := _LiveTurn(role, now))
            self._open[role] = turn
            if role == "user":
                self._memory.note_speech()
        turn.text, turn.heard_at, turn.end_ms = _longer(turn.text, delta), now, event.get("end_ms")

    def ready(self, *, is_over: bool = False) -> list[Effect]:
        since = self._memory.now() - _QUIET_SECONDS
        self._open = {r: t for r, t in self._open.items() if t.heard_at > since and not is_over}
        said: list[Effect] = []
        while self._turns and self._turns[0] is not self._open.get(self._turns[0].role):
            if text := (turn := self._turns.pop(0)).text.strip():
                said.append(Said(turn.role, text, turn.at))
        return said
