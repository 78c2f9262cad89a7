"""OpenAI Realtime: our tools, items and errors, kept out of the app's sight."""

import os
import re

from voice_context._providers.machine import (
    Effect,
    Frame,
    Machine,
    Memory,
    Problem,
    ToApp,
    ToProvider,
    dig,
    encode,
    parse,
)
from voice_context._providers.openai_responses import Responses
from voice_context._providers.openai_session import SessionConfig
from voice_context._providers.openai_transcript import Transcript
from voice_context._records import Json

_AUDIO = re.compile(r'"type": ?"(?:input_audio_buffer\.append|response\.(?:output_)?audio\.delta)"')
_EDGE = 200
_HIDDEN_ITEMS = 2_000


def _is_audio(frame: Frame) -> bool:
    """Looks only at the ends of the frame, where the type is, and never at the audio between."""
    return isinstance(frame, str) and bool(
        _AUDIO.search(frame, 0, _EDGE) or _AUDIO.search(frame, max(len(frame) - _EDGE, 0))
    )


class OpenAIRealtime(Machine):
    provider_speaks_first = True

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._prefix, self._count = f"vc_{os.urandom(4).hex()}_", 0
        self._session = SessionConfig(memory, self._event)
        self._responses = Responses(memory, self._session, self._event, self._new_id)
        self._transcript = Transcript(memory)
        self._hidden: dict[str, str | None] = {}  # An item of ours, and the visible one before it.
        self._last_injection = ""
        self._injection_refused = False

    def _new_id(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"  # Well within the provider's 32 characters.

    def _is_ours(self, id: object) -> bool:
        return isinstance(id, str) and id.startswith(self._prefix)

    def _event(self, type: str, fields: Json) -> Json:
        """Tagged, so that an error about it can be told from an error about the app's."""
        return {"type": type, "event_id": self._new_id(), **fields}

    def from_app(self, frame: Frame) -> list[Effect]:
        event = ({} if _is_audio(frame) else parse(frame)) or {}
        match event:
            case {"type": "session.update"}:
                changed = self._session.extend_update(event)
                return [ToProvider(encode(event, frame) if changed else frame)]
            case {"type": "response.create"}:
                return self._responses.app_creates(event, frame)
            case {"type": "response.cancel"}:
                return self._responses.app_cancels(event, frame)
        return [ToProvider(frame)]

    def from_provider(self, frame: Frame) -> list[Effect]:
        if _is_audio(frame) and not self._responses.is_rewriting:
            return [ToApp(frame)]
        if (event := parse(frame)) is None:
            return [ToApp(frame)]
        type = str(event.get("type"))
        if type == "error":
            return self._error(event, frame)
        if type in ("session.created", "session.updated"):
            return self._session_event(event, frame)

        if self._responses.is_aside(event):
            return [ToApp(frame)]
        self._responses.notice(event)
        effects = self._transcript.hear(event, transcribing=self._session.is_transcribing)
        if "input_audio_transcription" in type and self._session.hides_transcripts:
            return effects
        if self._hides(event):
            return effects
        changed = self._relink(event)
        changed |= self._session.strip_transcript(event)
        effects += self._responses.provider_event(event, frame, changed, self._hidden)
        return (
            effects + self._inject()
            if type == "response.done" or "speech_started" in type
            else effects
        )

    def _session_event(self, event: Json, frame: Frame) -> list[Effect]:
        self.model = str(dig(event, "session").get("model") or self.model)
        if event["type"] == "session.created":
            own = [ToProvider(encode(update)) for update in self._session.created(event)]
            return [*own, *self._inject(), ToApp(frame)]
        if self._session.updated(event):
            return []
        shown = encode(event, frame) if self._session.disguise(event) else frame
        late = [] if self._session.exists else self._session.created(event)
        return [*(ToProvider(encode(update)) for update in late), ToApp(shown)]

    def _error(self, event: Json, frame: Frame) -> list[Effect]:
        error = dig(event, "error")
        if id := self._session.refused(error):
            error = {**error, "event_id": id}
        claimed, effects = self._responses.refused(error)
        if claimed:
            return effects
        if not self._is_ours(error.get("event_id")):
            return [*effects, ToApp(frame)]
        if error["event_id"] == self._last_injection:
            self._injection_refused = True  # It would only be refused again.
        message = f"The provider refused one of our events: {error.get('message')}"
        return [*effects, Problem(message)]

    def _hides(self, event: Json) -> bool:
        item = dig(event, "item")
        id = item.get("id") or event.get("item_id")
        if not isinstance(id, str):
            return False
        if id not in self._hidden:
            if not (self._is_ours(id) or self._responses.claims(item)):
                return False
            self._hidden[id] = None
            if len(self._hidden) > _HIDDEN_ITEMS:
                del self._hidden[next(iter(self._hidden))]
        if "previous_item_id" in event:
            self._relink(event)
            self._hidden[id] = event["previous_item_id"]
        self._responses.skip(event)
        return True

    def _relink(self, event: Json) -> bool:
        """Apps that mirror the conversation reject a predecessor that they never saw."""
        previous = event.get("previous_item_id")
        if not isinstance(previous, str) or previous not in self._hidden:
            return False
        event["previous_item_id"] = self._hidden[previous]
        return True

    def answered(self, replies: list[Json]) -> list[Effect]:
        return self._responses.answered(replies)

    def tick(self) -> list[Effect]:
        return [*self._responses.tick(), *self._transcript.ready(), *self._inject()]

    def _inject(self) -> list[Effect]:
        """A system item starts no reply. While the user speaks it lands just before their turn."""
        if (
            not self._session.is_conversation
            or not self._responses.is_quiet
            or self._injection_refused
            or self.memory.is_suspect(self.model)
            or (injection := self.memory.injection()) is None
        ):
            return []
        event = self._event(
            "conversation.item.create", {"item": system_item(self._new_id(), injection.text)}
        )
        self._last_injection, self.injected_at = event["event_id"], self.memory.now()
        return [ToProvider(encode(event), injection)]

    def release(self) -> list[Effect]:
        return self._responses.release()

    def finish(self) -> list[Effect]:
        return self._transcript.finish()


def system_item(id: str, text: str) -> Json:
    content = [{"type": "input_text", "text": text}]
    return {"id": id, "type": "message", "role": "system", "content": content}
