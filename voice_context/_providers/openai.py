"""OpenAI Realtime: our tools, items and errors, kept out of the app's sight."""

import re

from voice_context._base.problems import Problem
from voice_context._base.recent import Recent
from voice_context._base.records import Injection, Json
from voice_context._providers.machine import (
    APP_ANSWERED_BECAUSE,
    Effect,
    Frame,
    Machine,
    MemoryPort,
    OwnIds,
    ToApp,
    ToProvider,
    as_edited,
    dig,
    encode,
    has_type,
    message_item,
    objects,
    own_event,
    parse,
)
from voice_context._providers.openai_announcing import Announcing
from voice_context._providers.openai_floor import Floor
from voice_context._providers.openai_responses import Responses
from voice_context._providers.openai_session import SessionConfig
from voice_context._providers.transcripts import RealtimeTranscript

_AUDIO = re.compile(r'"type": ?"(?:input_audio_buffer\.append|response\.(?:output_)?audio\.delta)"')


class OpenAIRealtime(Machine):
    dialect = "openai"
    provider_speaks_first = True

    def __init__(self, memory: MemoryPort) -> None:
        super().__init__(memory)
        self._ids = OwnIds()
        self._session = SessionConfig(memory, self._ids)
        self._floor = Floor(memory)
        self._responses = Responses(memory, self._session, self._ids, self._floor)
        self._transcript = RealtimeTranscript(memory)
        self._announcing = Announcing(memory, self._ids, self._floor)
        self._hidden: Recent[str, str | None] = Recent(2_000)
        """Each item of ours, and the visible one before it."""
        self._open_calls: Recent[str, Json] = Recent()  # By call id, until they are answered.
        self._last_injection = ""
        self._carriers: Recent[str, str] = Recent()  # For each item of ours, the event's id.
        self._injection_refused = self._is_rebriefing = False

    @property
    def has_begun(self) -> bool:
        return self._session.exists

    @property
    def is_settled(self) -> bool:
        return self._session.is_settled

    @property
    def may_owe_answers(self) -> bool:
        return self._responses.is_replying and self._session.has_had_ours

    def withdraw(self) -> list[Effect]:
        return self._session.withdraw()

    def passes_in(self, frame: Frame) -> bool:
        if is_audio := has_type(frame, _AUDIO):
            self._floor.audio_in()
        return is_audio

    def passes_out(self, frame: Frame) -> bool:
        return not self._responses.is_rewriting and self._hears_audio(frame)

    def _hears_audio(self, frame: Frame) -> bool:
        if isinstance(frame, str) and has_type(frame, _AUDIO):
            self._floor.audio_out(frame)
            return True
        return False

    def from_app(self, frame: Frame) -> list[Effect]:
        if self.passes_in(frame):
            return [ToProvider(frame)]
        self._floor.app_sends(event := parse(frame) or {})
        if self._announcing.holds(event, frame):
            return []
        match event:
            case {"type": "session.update"}:
                return self._session.app_updates(event, frame)
            case {"type": "conversation.item.create"}:
                return [ToProvider(frame), *self._result(dig(event, "item"))]
            case {"type": "response.create"}:
                return self._responses.app_creates(event, frame)
            case {"type": "response.cancel"}:
                return self._responses.app_cancels(event, frame)
        return [ToProvider(frame)]

    def from_provider(self, frame: Frame) -> list[Effect]:
        if self._hears_audio(frame) and not self._responses.is_rewriting:
            return [ToApp(frame)]
        if (event := parse(frame)) is None:
            return [ToApp(frame)]
        return self._event(event, frame) + self._held_requests()

    def _held_requests(self) -> list[Effect]:
        return [effect for frame in self._announcing.released() for effect in self.from_app(frame)]

    def _event(self, event: Json, frame: Frame) -> list[Effect]:
        type = str(event.get("type"))
        if type == "error":
            return self._error(event, frame)
        if type in ("session.created", "session.updated"):
            self._floor.provider_sends(event)
            return self._session_event(event, frame)

        if self._responses.is_aside(event):
            return [ToApp(frame)]
        self._responses.notice(event)
        self._floor.provider_sends(event)
        effects = self._announcing.hear(event)
        self.receipts.taken(self._carriers.pop(str(dig(event, "item").get("id")), None))
        if dig(event, "item").get("id") not in self._ids:
            effects += self._transcript.hear(
                event,
                transcribing=self._session.is_transcribing,
                is_unprompted=self._announcing.is_responding,
            )
        if "input_audio_transcription" in type and self._session.hides_transcripts:
            return effects
        is_hidden = self._hides(event)
        effects += self._follow_calls(type, event)
        if is_hidden:
            return effects
        if (
            self._relink(event)
            | self._session.strip_transcript(event)
            | self._announcing.untag(event)
        ):
            frame = encode(event, frame)
        effects += self._responses.provider_event(event, frame, self._hidden)
        if type == "response.done" and dig(event, "response").get("status") == "completed":
            self.injected_at = None
            self.receipts.all_taken()
        if type == "response.done" or "speech_started" in type:
            effects += self._inject()
        return effects

    def _follow_calls(self, type: str, event: Json) -> list[Effect]:
        if type in ("conversation.item.added", "conversation.item.created"):
            return self._result(dig(event, "item"))  # All that a sideband sees of an answer.
        if type in ("response.output_item.done", "response.done"):
            for item in [dig(event, "item"), *objects(dig(event, "response").get("output"))]:
                if item.get("type") == "function_call":
                    call = item | {"is_ours": self._responses.claims(item)}
                    self._open_calls.setdefault(str(item.get("call_id")), call)
        return []

    def _result(self, item: Json) -> list[Effect]:
        if item.get("type") != "function_call_output" or item.get("id") in self._ids:
            return []
        if not (call := self._open_calls.get(id := str(item.get("call_id")))):
            return []
        self._open_calls[id] = {}  # Kept, since we hear of both call and answer more than once.
        name = str(call.get("name"))
        if call["is_ours"]:
            self.memory.report_once(Problem.APP_ANSWERED, APP_ANSWERED_BECAUSE.format(name))
            return self.withdraw()
        self.memory.record_tool_result(name, call.get("arguments"), item.get("output"))
        return []

    def _session_event(self, event: Json, frame: Frame) -> list[Effect]:
        self.model = str(dig(event, "session").get("model") or self.model)
        is_first, is_ours = not self._session.exists, False
        if event["type"] == "session.created":
            effects = self._session.created(event)
        else:
            self.receipts.taken(self._session.next_to_be_answered)
            is_ours, effects = self._session.updated(event)
            self._session.disguise(dig(event, "session"))
        effects += self._inject() if is_first else []
        return effects if is_ours else [*effects, ToApp(as_edited(event, frame))]

    def _error(self, event: Json, frame: Frame) -> list[Effect]:
        error = dig(event, "error")
        if id := self._session.refused(error):
            error = {**error, "event_id": id}
        if (ours := self._announcing.refused(error)) is not None:
            return ours
        claimed, effects = self._responses.refused(error)
        if claimed:
            return effects
        if error.get("event_id") not in self._ids:
            return [*effects, ToApp(frame)]
        self.memory.refused(self.receipts.refused(error["event_id"]), str(error.get("message")))
        if error["event_id"] == self._last_injection:
            self._injection_refused = True  # It would only be refused again.
            self.memory.report_once(Problem.NO_INJECTIONS, "the provider refused the last one.")
        return effects

    def _hides(self, event: Json) -> bool:
        item = dig(event, "item")
        id = item.get("id") or event.get("item_id")
        if not isinstance(id, str):
            return False
        if id not in self._hidden:
            if not (id in self._ids or self._responses.claims(item)):
                return False
            self._hidden[id] = None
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
        due = [*self._session.ask(), *self._responses.tick(), *self._transcript.ready()]
        return due + self._announcing.tick() + self._held_requests() + self._inject()

    @property
    def _is_between_responses(self) -> bool:
        return self._responses.is_quiet and not self._announcing.is_under_way

    def announce(self, announcement: Injection) -> list[Effect]:
        is_quiet = self._is_between_responses and self._floor.is_free
        if not (is_quiet and self._session.is_conversation) or self._is_suspect():
            return []
        self.injected_at = self.memory.now()
        return self._announcing.begin(announcement, is_openai=self._session.is_openai)

    def _inject(self) -> list[Effect]:
        """A system item starts no reply. While the user speaks it lands just before their turn."""
        is_open = self._session.is_conversation and not self._injection_refused
        if not (is_open and self._is_between_responses) or self._is_suspect():
            return []
        if self._session.is_full_of_updates and not self._is_rebriefing:
            self._is_rebriefing = True
            self.memory.brief_again()
        if (injection := self._injection(self._session.offers_ours)) is None:
            return []
        if self._session.is_openai:
            item = message_item(self._ids.new(), "system", injection.text)
            sent = own_event("conversation.item.create", self._ids.new(), injection, item=item)
            self._carriers[item["id"]] = self._ids.last
        else:
            sent, self._is_rebriefing = self._session.instruct(injection), False
        self._last_injection, self.injected_at = self._ids.last, self.memory.now()
        self.receipts.sent(injection, self._last_injection)
        return [sent]

    def release(self) -> list[Effect]:
        return self._announcing.end() + self._responses.release() + self._held_requests()

    def finish(self) -> list[Effect]:
        return self._transcript.finish()
