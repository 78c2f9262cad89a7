"""What stands behind a `VoiceContext`. Our own shells may ask for it, and users never see it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from voice_context._api.anonymous import AnonymousCall
from voice_context._api.call import Call
from voice_context._base.background import Workers
from voice_context._base.recent import Recent
from voice_context._base.settings import Settings
from voice_context._base.times import Clock
from voice_context._learning.learner import Learner
from voice_context._memory.memory import Memory
from voice_context._memory.model import BackgroundModel
from voice_context._memory.retention import with_retention
from voice_context._memory.sweeping import sweep_now_and_then
from voice_context._memory.watching import Watcher
from voice_context._memory.writer import Writer
from voice_context._recall.recall import Recall
from voice_context._summaries.compactor import Compactor
from voice_context._voice.announcer import Announced
from voice_context._voice.injector import Teller


@dataclass
class Parts:
    root: Path
    settings: Settings
    clock: Clock
    engine: object
    summariser: Callable[[str, int], str] | None
    workers: Workers
    is_served: bool = False
    """By a sidecar, which sweeps the place itself."""
    is_a_backends: bool = False
    """Reached with a token for anyone."""

    def __post_init__(self) -> None:
        self.memory = memory = Memory(self.root, self.settings, self.clock)
        with_retention(memory, self.settings.retention_days)
        self.writer, self.watcher, self.recall = Writer(memory), Watcher(memory), Recall(memory)
        self.model = model = BackgroundModel(memory, self.summariser)
        # A model that learns has read the talk, and is not paid to read it again.
        summarises = model.exists and not self.settings.learn_notes
        self.compactor = Compactor(memory, model if summarises else None)
        self.learner = Learner(memory, model, lambda: self.is_served)
        memory.talk_listeners += [self.compactor.count_turns, self.learner.count_turns]
        self.lane: Hashable = memory.store.backend.name
        """One person's writes wait for each other, and so take one thread between them."""
        self.resumable: Recent[str, Teller] = Recent(100)
        """What each call had been told, by the provider's handle for resuming it."""
        self.announced: Recent[str, Announced] = Recent(200)

    @property
    def is_solo(self) -> bool:
        """Whether a sidecar's own URL opens this memory."""
        return self.settings.solo or self.settings.person is not None

    def of(self, person: object, timezone: str | None) -> "Parts":
        """Another's, in the same place and with the same settings."""
        return replace(self, settings=replace(self.settings, person=person, timezone=timezone))

    def open_call(
        self, id: str | None, *, owner: bool, anonymous: bool = False, may_write: bool = True
    ) -> Call:
        if anonymous and owner is True:
            return AnonymousCall(self, id)
        return Call(self, id, owner=owner, may_write=may_write)

    def tidy_soon(self) -> None:
        """As a call starts: finish a deletion that was cut short, and see to those who are away."""
        self.memory.activity.later(self.memory.tidy)
        if not self.is_served:
            sweep_now_and_then(self.memory)

    def close(self) -> None:
        self.memory.activity.flush()  # First, as what it stores can wake the compactor.
        self.learner.close()
        self.compactor.stop()
        self.recall.stop()
        self.memory.close()


PARTS: WeakKeyDictionary[object, Parts] = WeakKeyDictionary()
OPENERS: WeakKeyDictionary[object, Callable[..., Call]] = WeakKeyDictionary()
"""How a local or a remote context opens a call, as `Parts.open_call` does."""


def parts_of(context: object) -> Parts:
    return PARTS[context]
