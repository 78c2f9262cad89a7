"""What a protocol's state machine and the relay around it agree on."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import orjson

from voice_context._base.frame import is_an_apps_prompt
from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json, Role
from voice_context._base.settings import Channel
from voice_context._base.text import parse_json
from voice_context._providers.receipts import Receipts
from voice_context._voice.injector import without_cues
from voice_context._voice.tools import Dialect

Frame = str | bytes

OF_A_SESSION, OF_A_RESPONSE = (b"session",), (b"response",)
"""What a frame has under these keys, a machine may keep for as long, and send again."""

_EDGE = 200


@dataclass(slots=True)
class ToApp:
    frame: Frame


@dataclass(slots=True)
class ToProvider:
    frame: Frame
    carries: Injection | None = None
    """To be confirmed once the frame is sent."""


@dataclass(slots=True)
class CallTools:
    """Run these and give the replies to `answered`, before any further provider frame."""

    calls: list[tuple[str, Json | str | None]]


@dataclass(slots=True)
class Said:
    role: Role
    text: str
    at: float
    interrupted: bool = False
    key: str | None = None
    """How a later `CutOff` names this turn."""


@dataclass(slots=True)
class CutOff:
    """A reply that was already reported turns out to have been interrupted."""

    key: str


@dataclass(slots=True)
class Delivered:
    """The provider has taken up an announcement, so it is to be confirmed."""

    announcement: Injection


Effect = ToApp | ToProvider | CallTools | Said | CutOff | Delivered


@dataclass(kw_only=True)
class MemoryPort:
    """All that a machine knows of the world outside its frames."""

    declarations: list[Json]
    now: Callable[[], float]
    injection: Callable[[], Injection | None] = lambda: None
    """Ask only at a moment when it can be sent."""
    drop_cues: Callable[[Injection], None] = lambda injection: None
    """It goes without its cues to call our tools, and must be logged so."""
    note_speech: Callable[[], None] = lambda: None
    brief_again: Callable[[], None] = lambda: None
    """The briefing has been overwritten, so the next injection must be another."""
    resumed: Callable[[str], None] = lambda handle: None
    """The connection continues the one that was given this handle."""
    is_suspect: Callable[[str], bool] = lambda model: False
    """Whether this model has lately closed a call just after an injection."""
    record_tool_result: Callable[[str, object, object], None] = lambda name, given, result: None
    """The app has answered a call of one of its own tools."""
    report: Callable[[Problem, str], None] = lambda problem, cause: None
    not_delivered: Callable[[Injection, Problem, str], None] = lambda injection, problem, why: None
    injects: bool = False
    transcribe: bool = False
    sideband: bool = False
    """A second socket on a call that is under way: there is no app on it, and nothing to hide."""
    app_types_prompts: bool = True
    gemini_channels: Mapping[str, Channel] = field(default_factory=dict)
    _reported: set[tuple[Problem, str]] = field(default_factory=set)

    def report_once(self, problem: Problem, cause: str) -> None:
        """What is wrong with a call tends to be wrong at every turn."""
        if (problem, cause) not in self._reported:
            self._reported.add((problem, cause))
            self.report(problem, cause)

    def refused(self, injection: Injection | None, message: str) -> None:
        """The provider has refused an event of ours, which carried this."""
        if injection:
            self._reported.add((Problem.PROVIDER_REFUSED, message))
            self.not_delivered(injection, Problem.PROVIDER_REFUSED, message)
        else:
            self.report_once(Problem.PROVIDER_REFUSED, message)

    def is_the_persons(self, typed: str) -> bool:
        return not (self.app_types_prompts and is_an_apps_prompt(typed, self.report_once))

    def ours_beside(self, tools: object) -> list[Json]:
        """Our declarations, for a list of the app's. A name that the app uses is the app's."""
        taken = tool_names(tools)
        return [tool for tool in self.declarations if tool["name"] not in taken]

    def is_ours(self, tool: Json) -> bool:
        """For a tool that the provider shows, which an app may have declared under our name."""
        ours = [(each["name"], each.get("description")) for each in self.declarations]
        return (tool.get("name"), tool.get("description")) in ours


class Machine:
    """One connection. A frame that needs no change comes back as the very same object."""

    dialect: Dialect = "json-schema"
    provider_speaks_first = False
    waits_for_silence = False
    """Whether an injection can be sent only while the person is not speaking."""

    def __init__(self, memory: MemoryPort) -> None:
        self.memory = memory
        self.model = ""
        self.handle: str | None = None
        """The latest handle for resuming this connection."""
        self.issued_handle = ""
        """The same, but only if the provider gave it on this connection."""
        self.may_resume = True
        """False if the handle that the app offers came from someone else's call."""
        self.injected_at: float | None = None
        """When we last sent a frame that was only an injection, unless that has proved harmless."""
        self.receipts = Receipts(memory.now)
        self.is_over = False
        """The provider has said that the call has ended."""
        self.is_beside_call = memory.sideband
        """The call began without this socket, and goes on after it."""

    @property
    def has_begun(self) -> bool:
        """Whether the provider has taken the call. It may accept a socket only to close it."""
        return True

    @property
    def is_settled(self) -> bool:
        """Whether the provider has shown its session, with each change of ours to its tools."""
        return True

    @property
    def may_owe_answers(self) -> bool:
        """Whether the model is in a response that has called our tools, or still could."""
        return False

    def withdraw(self) -> list[Effect]:
        """Take our tools out of the session for good."""
        return []

    def _injection(self, has_tools: bool) -> Injection | None:
        """A model that lacks our tools is not told to call them."""
        injection = self.memory.injection()
        if has_tools or injection is None or not injection.lines:  # A remote one has only text.
            return injection
        self.memory.drop_cues(injection)
        return without_cues(injection)

    def _is_suspect(self, problem: Problem = Problem.NO_INJECTIONS) -> bool:
        """Whether its model is under suspicion for what it did to another call. If so, say so."""
        is_suspect = self.memory.is_suspect(self.model)
        if is_suspect and self.memory.injects:
            cause = f"{self.model or 'its model'} lately closed a call just after an injection."
            self.memory.report_once(problem, cause)
        return is_suspect

    def prepare_for(self, frame: Frame) -> bool:
        """Called before `from_app`. True if this frame is the one chance to carry an injection,
        so that one is worth waiting for."""
        return False

    def handle_in(self, frame: Frame) -> str | None:
        """The one with which this frame of the app's asks to resume an earlier connection."""
        return None

    def passes_in(self, frame: Frame) -> bool:
        """True if this is the app's audio, which has now been noted and is to pass unchanged.

        It may be tried in place of `prepare_for` and `from_app`. False changes nothing.
        """
        return False

    def passes_out(self, frame: Frame) -> bool:
        """The same for the provider's."""
        return False

    def from_app(self, frame: Frame) -> list[Effect]:
        return [ToProvider(frame)]

    def from_provider(self, frame: Frame) -> list[Effect]:
        return [ToApp(frame)]

    def answered(self, replies: list[Json]) -> list[Effect]:
        return []

    def tick(self) -> list[Effect]:
        """Time has passed: inject if the moment is safe, and give up on what is overdue."""
        return []

    def announce(self, announcement: Injection) -> list[Effect]:
        """Have the model say this, if nobody is speaking. It is offered until it is `Delivered`."""
        return []

    def release(self) -> list[Effect]:
        """Let go of every held frame, after a fault or at the end of the call."""
        return []

    def finish(self) -> list[Effect]:
        """The call is over: report what was said and not yet reported."""
        return []


class OwnIds:
    """For our events and items, so that what answers them can be told from the app's."""

    def __init__(self) -> None:
        self._prefix, self._count, self.last = f"vc_{os.urandom(4).hex()}_", 0, ""

    def new(self) -> str:
        self._count += 1
        self.last = f"{self._prefix}{self._count}"  # Well within OpenAI's 32 characters.
        return self.last

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and id.startswith(self._prefix)


def has_type(frame: Frame, pattern: re.Pattern[str]) -> bool:
    """Looks only at the ends of the frame, where the type is, and never at the audio between."""
    return isinstance(frame, str) and bool(
        pattern.search(frame, 0, _EDGE) or pattern.search(frame, max(len(frame) - _EDGE, 0))
    )


def parse(frame: Frame) -> Json | None:
    """None for anything but a JSON object; judging that is the other side's job."""
    if frame[:_EDGE].lstrip()[:1] not in ("{", b"{", "", b""):
        return None  # At once: `parse_json` would go through all of it, trying to mend it.
    try:
        message = parse_json(frame)
    except ValueError:
        return None
    return message if isinstance(message, dict) else None


def encode(message: Json, like: Frame = "") -> Frame:
    """As text or binary, whichever `like` is."""
    data = orjson.dumps(message)
    return data if isinstance(like, bytes) else data.decode()


def as_edited(message: Json, frame: Frame) -> Frame:
    """The very frame, unless its message has been edited. It parses again, so not for audio."""
    return frame if message == parse(frame) else encode(message, frame)


def dig(value: object, *keys: str) -> Json:
    """The object under these keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def tool_names(tools: object) -> set[str]:
    return {str(tool.get("name")) for tool in objects(tools)}


# What OpenAI's two protocols share.

APP_ANSWERED_BECAUSE = (
    "{}. Ours are withdrawn from this call. Have the app ignore tools that it did not declare, or "
    "attach with tools=False."
)


def as_given(shown: list[Json], given: list[Json] | None) -> list[Json]:
    """The app's tools as it sent them, if these are the same. What is shown may lack secrets."""
    return given if given and tool_names(given) == tool_names(shown) else shown


def own_event(type: str, id: str, carries: Injection | None = None, **fields: object) -> ToProvider:
    return ToProvider(encode({"type": type, "event_id": id, **fields}), carries)


def message_item(id: str, role: str, text: str) -> Json:
    content = [{"type": "input_text", "text": text}]
    return {"id": id, "type": "message", "role": role, "content": content}


def call_output(call: Json, reply: Json) -> Json:
    return {"type": "function_call_output", "call_id": call.get("call_id"), "output": encode(reply)}


def remove_tools(settings: Json, names: set[str]) -> bool:
    """Returns whether it had any of them."""
    if has_any := not names.isdisjoint(tool_names(settings.get("tools"))):
        settings["tools"] = [t for t in objects(settings["tools"]) if t.get("name") not in names]
    return has_any
