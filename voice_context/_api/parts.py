"""What stands behind a `VoiceContext`. Its users never see this; our own shells declare a need."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

from voice_context._api.call import Call
from voice_context._base.background import Workers
from voice_context._base.recent import Recent
from voice_context._base.settings import Settings
from voice_context._base.times import Clock
from voice_context._memory.memory import Memory
from voice_context._memory.watching import Watcher
from voice_context._memory.writer import Writer
from voice_context._recall.recall import Recall
from voice_context._summaries.compactor import Compactor
from voice_context._voice.injector import Teller

if TYPE_CHECKING:
    from voice_context._api.context import VoiceContext


@dataclass
class Parts:
    root: Path
    settings: Settings
    clock: Clock
    engine: object
    summariser: Callable[[str, int], str] | None
    workers: Workers

    def __post_init__(self) -> None:
        self.memory = memory = Memory(self.root, self.settings, self.clock)
        self.writer, self.watcher, self.recall = Writer(memory), Watcher(memory), Recall(memory)
        self.compactor = Compactor(memory, self.summariser)
        memory.talk_listeners.append(self.compactor.count_turns)
        self.lane: Hashable = memory.store.backend.name
        """One person's writes wait for each other, and so take one thread between them."""
        self.resumable: Recent[str, Teller] = Recent(100)
        """What each call had been told, by the provider's handle for resuming it."""

    def open_call(self, id: str | None, *, owner: bool) -> Call:
        return Call(self, id, owner=owner)

    def close(self) -> None:
        self.memory.activity.flush()  # First, as what it stores can wake the compactor.
        self.compactor.stop()
        self.recall.stop()
        self.memory.close()


class OpensCalls(Protocol):
    """All that a remote context has behind it too."""

    def open_call(self, id: str | None, *, owner: bool) -> Call: ...


_behind: WeakKeyDictionary[object, Any] = WeakKeyDictionary()


def put_behind(context: object, parts: OpensCalls) -> None:
    _behind[context] = parts


def parts_of(context: "VoiceContext") -> Parts:
    parts: Parts = _behind[context]
    return parts


def open_call(context: object, id: str | None, *, owner: bool) -> Call:
    """On a local or a remote context."""
    opener: OpensCalls = _behind[context]
    return opener.open_call(id, owner=owner)
