"""What a protocol's state machine and the relay around it agree on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from voice_context._records import Json, Role
from voice_context._voice.injector import Injection

Frame = str | bytes


@dataclass(frozen=True, slots=True)
class ToApp:
    frame: Frame


@dataclass(frozen=True, slots=True)
class ToProvider:
    frame: Frame
    carries: Injection | None = None
    """To be confirmed once the frame is sent."""


@dataclass(frozen=True, slots=True)
class CallTools:
    """Run these and give the replies to `answered`, before any further provider frame."""

    calls: list[tuple[str, Json | str | None]]


@dataclass(frozen=True, slots=True)
class Said:
    role: Role
    text: str
    at: float
    interrupted: bool = False
    key: str | None = None
    """How a later `CutOff` names this turn."""


@dataclass(frozen=True, slots=True)
class CutOff:
    """A reply that was already reported turns out to have been interrupted."""

    key: str


@dataclass(frozen=True, slots=True)
class Problem:
    message: str


Effect = ToApp | ToProvider | CallTools | Said | CutOff | Problem


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """All that a machine knows of the world outside its frames."""

    declarations: list[Json]
    now: Callable[[], float]
    injection: Callable[[], Injection | None] = lambda: None
    """Ask only at a moment when it can be sent."""
    note_speech: Callable[[], None] = lambda: None
    forgotten: Callable[[], None] = lambda: None
    """The briefing has been overwritten, so the next injection must be another."""
    resumed: Callable[[str], None] = lambda handle: None
    """The connection continues the one that was given this handle."""
    is_suspect: Callable[[str], bool] = lambda model: False
    """Whether this model has lately closed a call just after an injection."""
    transcribe: bool = False


class Machine(ABC):
    """One connection. A frame that needs no change comes back as the very same object."""

    provider_speaks_first = False

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.model = ""
        self.handle: str | None = None
        """The latest handle for resuming this connection."""
        self.injected_at: float | None = None
        """When we last sent a frame that was only an injection."""

    @abstractmethod
    def from_app(self, frame: Frame) -> list[Effect]: ...

    @abstractmethod
    def from_provider(self, frame: Frame) -> list[Effect]: ...

    @abstractmethod
    def answered(self, replies: list[Json]) -> list[Effect]: ...

    @abstractmethod
    def tick(self) -> list[Effect]:
        """Time has passed: inject if the moment is safe, and give up on what is overdue."""

    @abstractmethod
    def release(self) -> list[Effect]:
        """Let go of every held frame, after a fault or at the end of the call."""

    @abstractmethod
    def finish(self) -> list[Effect]:
        """The call is over: report what was said and not yet reported."""


def parse(frame: Frame) -> Json | None:
    """None for anything but a JSON object; judging that is the other side's job."""
    try:
        message = orjson.loads(frame)
    except orjson.JSONDecodeError:
        return None
    return message if isinstance(message, dict) else None


def encode(message: Json, like: Frame = "") -> Frame:
    """As text or binary, whichever `like` is."""
    data = orjson.dumps(message)
    return data if isinstance(like, bytes) else data.decode()


def dig(value: object, *keys: str) -> Json:
    """The object under these keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
