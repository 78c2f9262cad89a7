"""Who has the floor in an OpenAI Realtime call. Generation outruns playback, so that is timed."""

from voice_context._base.recent import Recent
from voice_context._base.records import Json
from voice_context._providers.lull import Lull
from voice_context._providers.machine import MemoryPort, dig, objects

_TOOL_SECONDS = 120  # An app need not answer a call at all.
_PCM_RATE, _G711_RATE = 24_000, 8_000


def _bytes_a_second(settings: Json) -> int | None:
    """Of a session's or a response's audio, if it says."""
    format = dig(settings, "audio", "output", "format")
    if not (name := str(format.get("type") or settings.get("output_audio_format") or "")):
        return None
    if "g711" in name or name.endswith(("pcmu", "pcma")):
        return _G711_RATE
    return 2 * (rate if isinstance(rate := format.get("rate"), int) and rate > 0 else _PCM_RATE)


class Floor:
    def __init__(self, memory: MemoryPort) -> None:
        self._now, self.lull = memory.now, Lull(memory.now)
        self.user_speaks = False
        self._is_playing = self._is_push_to_talk = False
        self.speech_interrupts = True
        self._session_rate = self._rate = 2 * _PCM_RATE
        self._calls: Recent[object, float] = Recent(100)  # Until when each is waited for.

    @property
    def is_free(self) -> bool:
        awaits_tool = any(self._now() < until for until in self._calls.values())
        return self.lull.has_come and not (self.user_speaks or self._is_playing or awaits_tool)

    def audio_in(self) -> None:
        if self._is_push_to_talk:  # Nothing else says that the button is down.
            self.lull.sound()

    def audio_out(self, frame: str) -> None:
        """By the length of its base64, which is not read."""
        start = frame.find('"', frame.find('"delta"') + len('"delta"')) + 1
        self.lull.sound(max(frame.find('"', start) - start, 0) * 3 / 4 / self._rate)

    def app_sends(self, event: Json) -> None:
        match event.get("type"):
            case "response.create" if dig(event, "response").get("conversation") != "none":
                self.lull.expect_reply()
            case "conversation.item.create" | "input_audio_buffer.commit":
                self.lull.sound()  # Its request for a reply may be next.

    def provider_sends(self, event: Json) -> None:
        match event.get("type"):
            case "session.created" | "session.updated":
                session = dig(event, "session")
                self._session_rate = _bytes_a_second(session) or self._session_rate
                heard = dig(session, "audio", "input") or session
                # Another server may detect turns whatever its session says.
                is_openai = session.get("object") == "realtime.session"
                self._is_push_to_talk = is_openai and heard.get("turn_detection", {}) is None
                detection = dig(heard, "turn_detection") or dig(session, "turn_detection")
                self.speech_interrupts = detection.get("interrupt_response") is not False
            case "input_audio_buffer.speech_started":
                self.user_speaks = True
                if self.speech_interrupts:
                    self.lull.cut()
            case "input_audio_buffer.speech_stopped" | "input_audio_buffer.committed":
                self.user_speaks = False
                self.lull.expect_reply()
            case "input_audio_buffer.cleared":
                self.user_speaks = False
                self.lull.sound()
            case "conversation.item.truncated":
                self.lull.cut()
            case "output_audio_buffer.started":
                self._is_playing = True
            case "output_audio_buffer.stopped" | "output_audio_buffer.cleared":
                self._is_playing = False
                self.lull.cut()
            case "conversation.item.added" | "conversation.item.created":
                self._added(dig(event, "item"))
            case "response.created":
                self._rate = _bytes_a_second(dig(event, "response")) or self._session_rate
            case "response.done":
                self.lull.replied()
                for item in objects(dig(event, "response").get("output")):
                    is_whole = item.get("status") != "incomplete"
                    if item.get("type") == "function_call" and is_whole:
                        self._calls.setdefault(item.get("call_id"), self._now() + _TOOL_SECONDS)

    def _added(self, item: Json) -> None:
        if item.get("type") == "function_call_output":
            self._calls[item.get("call_id")] = 0  # Kept, as it can come before its response ends.
            self.lull.expect_reply()
        elif item.get("role") == "user":
            self.lull.sound()
