"""OpenAI's Live API: injections as silent thinking, and our tools on its Responses backend."""

import re
from dataclasses import dataclass, field

from voice_context._base.problems import Problem
from voice_context._base.recent import Recent
from voice_context._base.records import Injection, Json, Role
from voice_context._providers.machine import (
    APP_ANSWERED_BECAUSE,
    CallTools,
    Effect,
    Frame,
    Machine,
    MemoryPort,
    OwnIds,
    ToApp,
    ToProvider,
    as_edited,
    call_output,
    dig,
    encode,
    has_type,
    own_event,
    parse,
    remove_tools,
)
from voice_context._providers.openai_live_commentary import Commentary
from voice_context._providers.openai_live_thinking import Thinking
from voice_context._providers.openai_live_tools import BackendTools
from voice_context._providers.transcripts import LiveTranscript

_AUDIO = re.compile(r'"type": ?"session\.(?:input_audio\.append|output_audio\.delta)"')
# These wait for the app too.
_OTHER_CALLS = ("custom_tool_call", "computer_call", "apply_patch_call", "mcp_approval_request")
_OUTPUTS_MISSING = "function_call_outputs_required"
_APP_SECONDS = 1  # For the app to continue a response that called its tools and ours.
_SPEAKERS: dict[str, Role] = {
    "session.input_transcript.delta": "user",
    "session.output_transcript.delta": "assistant",
}


def _event_in(frame: Frame) -> Json:
    return {} if has_type(frame, _AUDIO) else parse(frame) or {}


@dataclass
class _Batch:
    """The calls that a delegation waits on."""

    has_ours: bool = False
    has_apps: bool = False
    call_ids: set[str] = field(default_factory=set)


class OpenAILive(Machine):
    dialect = "openai"
    attaches = False

    def __init__(self, memory: MemoryPort) -> None:
        super().__init__(memory)
        self.is_beside_call |= self.attaches
        self._ids, self._transcript = OwnIds(), LiveTranscript(memory)
        self._tools, self._thinking = BackendTools(memory), Thinking(memory, self.receipts)
        self._commentary = Commentary(memory)
        self._is_running = self._must_ask = self.is_beside_call
        self._knows_session = False
        self._hidden: Recent[str, None] = Recent()  # The item ids of our calls.
        self._running: Json | None = None  # Our call, until it is answered.
        self._outputs: Recent[str, Json] = Recent()  # The calls that we answered, by event id.
        self._app_calls: Recent[str, Json] = Recent()
        self._held: list[Effect] = []
        self._responding: set[str] = set()  # Delegations, by id.
        self._stopped: dict[str, _Batch] = {}  # Those that made calls.
        self._continue_at: float | None = None

    @property
    def has_begun(self) -> bool:
        return self._knows_session or self.is_beside_call

    @property
    def is_settled(self) -> bool:
        return self._knows_session and not self._tools.is_changing

    @property
    def may_owe_answers(self) -> bool:
        is_busy = self._responding or self._running or self._continue_at is not None
        return bool(is_busy and self._tools.ours)

    def _send(self, type: str, **fields: object) -> ToProvider:
        """The id tells the provider's answer from one to the app, and says what it answers."""
        return own_event(type, f"{self._ids.new()}_{type.split('.')[1]}", None, **fields)

    def _set_tools(self, tools: list[Json] | None) -> list[Effect]:
        if tools is None:
            return []
        delegation = {"type": "responses", "responses": {"tools": tools}}
        return [self._send("session.update", session={"delegation": delegation})]

    def withdraw(self) -> list[Effect]:
        return self._set_tools(self._tools.withdraw())

    def passes_in(self, frame: Frame) -> bool:
        return has_type(frame, _AUDIO)

    def passes_out(self, frame: Frame) -> bool:
        return not self.memory.sideband and has_type(frame, _AUDIO)

    def from_app(self, frame: Frame) -> list[Effect]:
        match event := _event_in(frame):
            case {"type": "session.start" | "session.update"}:
                self._tools.add_to(event)
                frame = as_edited(event, frame)
            case {"type": "response.item.create", "item": {"call_id": str(id), "output": output}}:
                if call := self._app_calls.pop(id, None):
                    name = str(call.get("name"))
                    self.memory.record_tool_result(name, call.get("arguments"), output)
            case {"type": "response.create"}:
                self._continued()
                if self._running:  # The provider refuses to go on while a call has no output.
                    self._held.append(ToProvider(frame))
                    return []
        return [ToProvider(frame)]

    def from_provider(self, frame: Frame) -> list[Effect]:
        event = _event_in(frame)
        effects: list[Effect] = self._hear(event, frame) if event else [ToApp(frame)]
        return [e for e in effects if not isinstance(e, ToApp)] if self.memory.sideband else effects

    def _hear(self, event: Json, frame: Frame) -> list[Effect]:
        type, error = str(event.get("type")), dig(event, "error")
        cause = str(error.get("client_event_id") or event.get("client_event_id"))
        delivered = self._commentary.hear(event, cause)
        if self._commentary.sent(cause):
            return delivered
        is_ours = cause in self._ids or self._thinking.sent(cause)
        shown: list[Effect] = [] if is_ours else [ToApp(frame)]
        match type:
            case "response.event":
                delegation = str(event.get("delegation_id") or "")
                return self._backend(delegation, dig(event, "event"), frame)
            case "session.started" | "session.updated" | "session.closed":
                self.is_over |= type == "session.closed"
                self._is_running, self._knows_session = not self.is_over, True
                session = dig(event, "session")
                self.model = str(session.get("model") or self.model)
                effects = [] if self.is_over else self._set_tools(self._tools.see(session))
                backend = dig(session, "delegation", "responses")
                if shown and remove_tools(backend, self._tools.ours):
                    shown = [ToApp(encode(event, frame))]
                return effects + self._inject() + shown
            case "session.thinking.appended":
                self.receipts.taken(cause)
                return shown
            case "session.delegation.created":
                self._thinking.delegated()
            case "error" if is_ours:
                return self._refused(cause, error)
            case "error" if error.get("code") == _OUTPUTS_MISSING and self._continue_at is not None:
                return [*shown, *self._continue()]  # The app asked before our output was in.
            case _ if type in _SPEAKERS:
                self._transcript.hear(_SPEAKERS[type], event)
                return [ToApp(frame), *self._transcript.ready()]
        return [ToApp(frame)]

    def _refused(self, id: str, error: Json) -> list[Effect]:
        message = str(error.get("message"))
        if self._thinking.sent(id):
            self._thinking.refused(id, message)
        elif self.is_beside_call and (call := self._outputs.get(id)):
            # Others' outputs are not shown to us, so this is the only sign of one.
            self.memory.report_once(Problem.APP_ANSWERED, APP_ANSWERED_BECAUSE.format(call["name"]))
            return self.withdraw()
        elif not (self.is_beside_call and error.get("code") == _OUTPUTS_MISSING):
            if id.endswith("update"):
                self._knows_session, self._tools.is_changing = True, False
            self.memory.report_once(Problem.PROVIDER_REFUSED, message)
        return []

    # Answering our tools.

    def _backend(self, delegation: str, event: Json, frame: Frame) -> list[Effect]:
        type, item = event.get("type"), dig(event, "item")
        if item.get("type") == "function_call":
            is_ours = not item.get("namespace") and str(item.get("name")) in self._tools.ours
            is_made = type == "response.output_item.done" and item.get("status") != "incomplete"
            if is_made:
                batch = self._stopped.setdefault(delegation, _Batch())
                batch.has_ours |= is_ours
                batch.has_apps |= not is_ours
                batch.call_ids.add(str(item.get("call_id")))
            if is_ours:
                self._hidden[str(item.get("id"))] = None
                self._running = item if is_made else None
                return [CallTools([(item["name"], item.get("arguments"))])] if is_made else []
            if is_made:
                self._app_calls[str(item.get("call_id"))] = item
        elif str(event.get("item_id", "")) in self._hidden:
            return []
        elif item.get("type") in _OTHER_CALLS:
            self._stopped.setdefault(delegation, _Batch()).has_apps = True
        elif type == "response.created":
            if not delegation or delegation in self._stopped:  # Not a new question.
                self._responding.discard(delegation)
                self._continued()
            self._responding.add(delegation)
        elif type in ("response.completed", "response.failed", "response.incomplete"):
            self._responding.discard(delegation)
            if type != "response.completed":
                self._discard_calls(delegation)
            return [ToApp(frame), *self._ended()]
        return [ToApp(frame)]

    def _discard_calls(self, delegation: str) -> None:
        """As the provider does, which then refuses their outputs."""
        discarded = self._stopped.pop(delegation, _Batch()).call_ids
        for id, call in [*self._outputs.items()]:
            if call.get("call_id") in discarded:
                del self._outputs[id]

    def _ended(self) -> list[Effect]:
        batches = self._stopped.values()
        if self._responding or not any(batch.has_ours for batch in batches):
            return []
        if not any(batch.has_apps for batch in batches):
            return self._continue()
        # The app's request continues them all. But on another socket we cannot hold it back until
        # our output is in, and may not hear that it was refused.
        if self.is_beside_call:
            self._continue_at = self.memory.now() + _APP_SECONDS
        return []

    def _continue(self) -> list[Effect]:
        """If the app still owes an output, this is refused, and its own request will do."""
        self._stopped = {
            delegation: _Batch(has_apps=True)
            for delegation, batch in self._stopped.items()
            if batch.has_apps
        }
        self._continue_at = None
        return [self._send("response.create")]

    def _continued(self) -> None:
        self._stopped = {d: batch for d, batch in self._stopped.items() if d in self._responding}
        self._continue_at = None

    def answered(self, replies: list[Json]) -> list[Effect]:
        if not self._running:
            return self.release()
        sent = self._send("response.item.create", item=call_output(self._running, replies[0]))
        self._outputs[f"{self._ids.last}_item"] = self._running
        return [sent, *self.release()]

    def tick(self) -> list[Effect]:
        # Nothing else tells a second socket how the session is set up.
        ask, self._must_ask = self._must_ask, False
        due: list[Effect] = [self._send("session.update", session={})] if ask else []
        if self._continue_at is not None and self._continue_at <= self.memory.now():
            self._continue_at = None  # If a response is running, its end brings us back.
            due += [] if self._responding else self._continue()
        return [*due, *self._transcript.ready(), *self._inject()]

    def _inject(self) -> list[Effect]:
        if not self._is_running or self._thinking.is_held:
            return []
        ours = self._tools.ours if self._knows_session else self.memory.declarations
        has_tools = bool(ours) and not self._tools.is_withdrawn
        if self._is_suspect() or (injection := self._injection(has_tools)) is None:
            return []
        *first, last = map(encode, self._thinking.events(injection.text, injection))
        self.injected_at = self.memory.now()
        return [*map(ToProvider, first), ToProvider(last, injection)]

    def announce(self, announcement: Injection) -> list[Effect]:
        is_working = self._responding or self._running or self._stopped
        if is_working or not (self._is_running and self._commentary.is_free) or self._is_suspect():
            return []
        self.injected_at = self.memory.now()
        return [ToProvider(encode(self._commentary.event(announcement)))]

    def release(self) -> list[Effect]:
        held, self._held, self._running = self._held, [], None
        return held

    def finish(self) -> list[Effect]:
        return self._transcript.ready(is_over=True)


class OpenAILiveAttached(OpenAILive):
    """The app's own sideband, through the relay."""

    attaches = True
