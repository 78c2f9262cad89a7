"""OpenAI's Live API: injections as silent thinking, and our tools on its Responses backend."""

import re

from voice_context._base.frame import CLOSING, OPENING, framed
from voice_context._base.problems import Problem
from voice_context._base.recent import Recent
from voice_context._base.records import Json, Role
from voice_context._language.tokens import count_tokens
from voice_context._providers.machine import (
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
    objects,
    own_event,
    parse,
    remove_tools,
    tool_names,
)
from voice_context._providers.transcripts import LiveTranscript

ONLY_RESPONSES_CALL_TOOLS = (
    "on OpenAI Live, only `responses` delegation can call a tool. Injections and transcripts do "
    "not depend on that."
)
ACKNOWLEDGEMENT_SECONDS = 2  # An append cancels the "one moment" that follows a delegation.

_APPEND_TOKENS = 450  # The provider takes 500, and our count is an estimate.
_RETRY_SECONDS = 30  # After a refused append.
_JOINS = 3  # Tries in a row to add our tools: each brings another `session.updated`.
_AUDIO = re.compile(r'"type": ?"session\.(?:input_audio\.append|output_audio\.delta)"')
# These wait for the app too.
_OTHER_CALLS = ("custom_tool_call", "computer_call", "apply_patch_call", "mcp_approval_request")
_SPEAKERS: dict[str, Role] = {
    "session.input_transcript.delta": "user",
    "session.output_transcript.delta": "assistant",
}


def appends(text: str) -> list[str]:
    """An injection in pieces that the provider takes, each in a frame of its own."""
    if count_tokens(text) <= _APPEND_TOKENS:
        return [text]
    body = text.removeprefix(OPENING).removesuffix(CLOSING).strip("\n")
    middle = len(body) // 2
    breaks = [found.start() for found in re.finditer("\n", body)]
    cut = min(breaks, key=lambda at: abs(at - middle), default=middle)
    return appends(framed([body[:cut]])) + appends(framed([body[cut:].lstrip("\n")]))


def _event_in(frame: Frame) -> Json:
    return {} if has_type(frame, _AUDIO) else parse(frame) or {}


class OpenAILive(Machine):
    dialect = "openai"
    attaches = False

    def __init__(self, memory: MemoryPort) -> None:
        super().__init__(memory)
        self._ids, self._transcript = OwnIds(), LiveTranscript(memory)
        self._is_running = self._must_ask = memory.sideband or self.attaches
        self._held_until = 0.0
        self._ours: set[str] = set()  # The names of our tools that the session has.
        self._app_has_declared, self._joins = False, 0
        self._hidden: Recent[str, None] = Recent()  # The item ids of our calls.
        self._running: Json | None = None  # Our call, until it is answered.
        self._app_calls: Recent[str, Json] = Recent()
        self._held: list[Effect] = []
        self._responding: set[str] = set()  # Delegations, by id.
        self._stopped: dict[str, bool] = {}  # Those that made calls, and whether any is the app's.

    def _send(self, type: str, **fields: object) -> ToProvider:
        """The id tells the provider's answer from one to the app, and says what it answers."""
        return own_event(type, f"{self._ids.new()}_{type.split('.')[1]}", None, **fields)

    def from_app(self, frame: Frame) -> list[Effect]:
        match event := _event_in(frame):
            case {"type": "session.start" | "session.update"}:
                self._add_tools(event)
                frame = as_edited(event, frame)
            case {"type": "response.item.create", "item": {"call_id": str(id), "output": output}}:
                if call := self._app_calls.pop(id, None):
                    name = str(call.get("name"))
                    self.memory.record_tool_result(name, call.get("arguments"), output)
            case {"type": "response.create"}:
                self._stopped = {d: a for d, a in self._stopped.items() if d in self._responding}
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
        shown: list[Effect] = [] if cause in self._ids else [ToApp(frame)]
        match type:
            case "response.event":
                return self._backend(str(event.get("delegation_id")), dig(event, "event"), frame)
            case "session.started" | "session.updated" | "session.closed":
                self.is_over |= type == "session.closed"
                self._is_running = not self.is_over
                effects = self._session(dig(event, "session")) if self._is_running else []
                backend = dig(event, "session", "delegation", "responses")
                if shown and remove_tools(backend, self._ours):
                    shown = [ToApp(encode(event, frame))]
                return effects + self._inject() + shown
            case "session.thinking.appended":
                return shown
            case "session.delegation.created":
                self._hold_injections(ACKNOWLEDGEMENT_SECONDS)
            case "error" if not shown:
                if cause.endswith("thinking"):
                    self._hold_injections(_RETRY_SECONDS)
                    self.memory.brief_again()
                self.memory.report_once(Problem.PROVIDER_REFUSED, str(error.get("message")))
                return []
            case _ if type in _SPEAKERS:
                self._transcript.hear(_SPEAKERS[type], event)
                return [ToApp(frame), *self._transcript.ready()]
        return [ToApp(frame)]

    # Declaring our tools.

    def _no_tools(self, why: str) -> None:
        self.memory.report_once(Problem.NO_TOOLS, f"{why}.")

    def _beside(self, tools: list[Json], backend: Json) -> list[Json]:
        if backend.get("tool_choice") == "required":  # The call that it requires is the app's.
            return []
        # Not strict, or the backend would have to fill in every optional argument.
        return [{**tool, "strict": False} for tool in self.memory.ours_beside(tools)]

    def _add_tools(self, event: Json) -> None:
        backend = dig(event, "session", "delegation", "responses")
        tools = backend.get("tools")
        if tools is None and backend and "model" in event["session"]:
            tools = []  # A new session. An update or a fork keeps the tools that it had.
        if isinstance(tools, list):
            ours = self._beside(tools, backend)
            self._app_has_declared, self._ours = True, tool_names(ours)
            if ours:
                backend["tools"] = tools + ours

    def _session(self, session: Json) -> list[Effect]:
        self.model = str(session.get("model") or self.model)
        if not self.memory.declarations:
            return []
        if dig(session, "delegation").get("type") != "responses":
            self.memory.report_once(Problem.NO_TOOLS, ONLY_RESPONSES_CALL_TOOLS)
            return []
        backend = dig(session, "delegation", "responses")
        effects = [] if self._app_has_declared else self._join(backend)
        choice = backend.get("tool_choice")
        if choice == "required" and not self._ours:
            self._no_tools(
                'with tool_choice "required", the model could call ours in place of the app\'s'
            )
        elif choice not in (None, "auto", "required"):
            self._no_tools("its tool_choice rules them out")
        return effects

    def _join(self, backend: Json) -> list[Effect]:
        """Add ours to tools that were declared elsewhere. A fork may have them already."""
        tools = objects(backend.get("tools"))
        self._ours = tool_names([tool for tool in tools if self.memory.is_ours(tool)])
        if not (missing := self._beside(tools, backend)):
            self._joins = 0
            return []
        if any(tool.get("type") not in ("function", "web_search") for tool in tools):
            self._no_tools(
                "we would have to declare its hosted tools again, and the provider may not show "
                "all of their settings"
            )
            return []
        self._ours |= tool_names(missing)
        if self._joins == _JOINS:
            self._no_tools("the session keeps losing them")
            return []
        self._joins += 1
        delegation = {"type": "responses", "responses": {"tools": tools + missing}}
        return [self._send("session.update", session={"delegation": delegation})]

    # Answering them.

    def _backend(self, delegation: str, event: Json, frame: Frame) -> list[Effect]:
        type, item = event.get("type"), dig(event, "item")
        if item.get("type") == "function_call":
            is_ours = not item.get("namespace") and str(item.get("name")) in self._ours
            is_made = type == "response.output_item.done" and item.get("status") != "incomplete"
            if is_made:
                self._stopped[delegation] = self._stopped.get(delegation) or not is_ours
            if is_ours:
                self._hidden[str(item.get("id"))] = None
                self._running = item if is_made else None
                return [CallTools([(item["name"], item.get("arguments"))])] if is_made else []
            if is_made:
                self._app_calls[str(item.get("call_id"))] = item
        elif str(event.get("item_id", "")) in self._hidden:
            return []
        elif item.get("type") in _OTHER_CALLS:
            self._stopped[delegation] = True
        elif type == "response.created":
            self._responding.add(delegation)
            self._stopped.pop(delegation, None)
        elif type in ("response.completed", "response.failed", "response.incomplete"):
            self._responding.discard(delegation)
            if type != "response.completed":  # The provider discards its calls.
                self._stopped.pop(delegation, None)
            # One request continues them all, so if the app owes one, that will do for ours too.
            if self._stopped and not self._responding and not any(self._stopped.values()):
                self._stopped = {}
                return [ToApp(frame), self._send("response.create")]
        return [ToApp(frame)]

    def answered(self, replies: list[Json]) -> list[Effect]:
        if not self._running:
            return self.release()
        output = call_output(self._running, replies[0])
        return [self._send("response.item.create", item=output), *self.release()]

    # Injections.

    def tick(self) -> list[Effect]:
        # Nothing else tells a second socket how the session is set up.
        ask, self._must_ask = self._must_ask, False
        asked = [self._send("session.update", session={})] if ask else []
        return [*asked, *self._transcript.ready(), *self._inject()]

    def _hold_injections(self, seconds: float) -> None:
        self._held_until = max(self._held_until, self.memory.now() + seconds)

    def _inject(self) -> list[Effect]:
        if not self._is_running or self.memory.now() < self._held_until:
            return []
        if self._is_suspect() or (injection := self.memory.injection()) is None:
            return []
        *first, last = (
            self._send("session.thinking.append", delegation_id=None, content=piece)
            for piece in appends(injection.text)
        )
        self.injected_at = self.memory.now()
        return [*first, ToProvider(last.frame, injection)]

    def release(self) -> list[Effect]:
        held, self._held, self._running = self._held, [], None
        return held

    def finish(self) -> list[Effect]:
        return self._transcript.ready(is_over=True)


class OpenAILiveAttached(OpenAILive):
    """The app's own sideband, through the relay."""

    attaches = True
