"""OpenAI Realtime's transcripts as turns in spoken order. The user's can come after the reply."""

from dataclasses import dataclass

from voice_context._providers.machine import CutOff, Effect, Memory, Said, dig, objects
from voice_context._records import Json, Role

_PATIENCE_SECONDS = 15  # For the user's transcript, before later turns go ahead without it.
_TEXT_DELTAS = {
    f"response.{name}.delta"
    for name in ("output_audio_transcript", "output_text", "audio_transcript", "text")
}


@dataclass
class _Slot:
    role: Role
    at: float
    text: str = ""
    final: bool = False
    interrupted: bool = False


class Transcript:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._slots: dict[str, _Slot] = {}
        self._typed: dict[str, _Slot] = {}  # The last item, if the user typed it.
        self._detected = False

    def hear(self, event: Json, *, transcribing: bool) -> list[Effect]:
        type, id, now = event.get("type"), str(event.get("item_id")), self._memory.now()
        response = dig(event, "response")
        match type:
            case "input_audio_buffer.speech_started":
                self._detected = True
                self._memory.note_speech()
            case "input_audio_buffer.committed":
                if not self._detected:  # The app does its own turn detection.
                    self._memory.note_speech()
                self._detected, self._typed = False, {}
                if transcribing:
                    self._slots.setdefault(id, _Slot("user", now))
            case "conversation.item.input_audio_transcription.completed":
                slot = self._slots.setdefault(id, _Slot("user", now))
                slot.text, slot.final = str(event.get("transcript") or ""), True
            case "conversation.item.input_audio_transcription.failed":
                self._slots.pop(id, None)
            case "conversation.item.added" | "conversation.item.created":
                self._added(dig(event, "item"), now)
            case "conversation.item.truncated":
                if id not in self._slots:
                    return [CutOff(id)]  # Generation outruns playback.
                self._slots[id].interrupted = True
            case "response.created" if self._typed:
                # Only text that prompts a reply is new: apps also upload their old history.
                self._slots, self._typed = self._slots | self._typed, {}
                self._memory.note_speech()
            case "response.done":
                self._replied(response, now)
            case _ if type in _TEXT_DELTAS:
                self._slots.setdefault(id, _Slot("assistant", now)).text += str(event.get("delta"))
        return self.ready()

    def _added(self, item: Json, now: float) -> None:
        if item.get("role") == "user":
            text = " ".join(filter(None, (p.get("text") for p in objects(item.get("content")))))
            self._typed = {str(item.get("id")): _Slot("user", now, text, True)} if text else {}
        elif item.get("role") == "assistant":
            self._typed = {}

    def _replied(self, response: Json, now: float) -> None:
        for item in objects(response.get("output")):
            parts = objects(item.get("content"))
            if text := " ".join(
                filter(None, (p.get("transcript") or p.get("text") for p in parts))
            ):
                self._slots.setdefault(str(item.get("id")), _Slot("assistant", now)).text = text
        for slot in self._slots.values():
            if slot.role == "assistant" and not slot.final:
                slot.final = True
                slot.interrupted |= response.get("status", "completed") != "completed"

    def ready(self) -> list[Effect]:
        turns: list[Effect] = []
        for id, slot in list(self._slots.items()):
            if slot.final:
                turns.append(self._take(id))
            elif slot.role == "assistant" or self._memory.now() - slot.at < _PATIENCE_SECONDS:
                break
            elif self._memory.now() - slot.at > 20 * _PATIENCE_SECONDS:
                del self._slots[id]  # Until now it kept its time for a late transcript.
        return turns

    def finish(self) -> list[Effect]:
        for slot in self._slots.values():
            slot.interrupted |= not slot.final
        return [self._take(id) for id in list(self._slots)]

    def _take(self, id: str) -> Said:
        slot = self._slots.pop(id)
        return Said(slot.role, slot.text, slot.at, slot.interrupted, id)
