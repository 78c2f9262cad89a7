"""One event with all that surrounds it: the project, the agent's turn, the rules, the store."""

import os
from functools import cached_property

from voice_context._agents.hook import deadline
from voice_context._agents.hook.events import Event
from voice_context._agents.hook.markers import Markers, tag
from voice_context._agents.hook.rules import Rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from voice_context._store.capture import Capture
    from voice_context._store.store import Store

    Fact = Literal["chat", "used-tools", "edited", "reported", "excluded"]


class Scene:
    def __init__(
        self, agent: str, event: Event, directory: str, root: str | None, project: str | None
    ) -> None:
        self.agent, self.event, self.directory, self._project = agent, event, directory, project
        self.cwd = os.path.realpath(event.cwd or root or os.getcwd())
        home = os.path.realpath(os.path.dirname(directory))
        if root:
            self.root = os.path.realpath(os.path.expanduser(root))
        else:
            self.root = home if inside(self.cwd, home) else self.cwd
        self._at_home = self.root == home
        self.markers = Markers(directory)
        self.session = tag(agent, event.session)

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.directory, self.markers)

    def place(self, path: str, folder: str = "") -> str:
        """The one absolute name of a file that the agent named."""
        folder, path = os.path.expanduser(folder), os.path.expanduser(path)
        return os.path.realpath(os.path.join(self.cwd, folder, path))

    def relative(self, place: str) -> str:
        """As patterns see it: from the project's root, if it is below that."""
        path = os.path.relpath(place, self.root) if inside(place, self.root) else place
        return path.replace(os.sep, "/")

    def shown(self, place: str) -> str:
        """Readers resolve a relative path beside the state directory, so only that may be one."""
        return self.relative(place) if self._at_home else place

    def begin_turn(self) -> None:
        for name in self.markers.names(f"turn-{self.session}-"):
            self.markers.remove(name)
        self.markers.put(f"turn-{self.session}")

    def turn_began(self) -> float:
        """When the last prompt came, or 0."""
        return self.markers.time(f"turn-{self.session}")

    def note(self, fact: "Fact") -> None:
        """Remember something about this turn until the next prompt."""
        if not self.noted(fact):
            self.markers.put(f"turn-{self.session}-{fact}", essential=fact == "excluded")

    def noted(self, fact: "Fact") -> bool:
        return self.markers.has(f"turn-{self.session}-{fact}")

    def excludes(self, *texts: str) -> bool:
        """Whether this is work for someone else."""
        here = (self.cwd, f"{self.relative(self.cwd)}/")
        return self.noted("excluded") or self.rules.excludes(*here, self.event.prompt, *texts)

    @cached_property
    def store(self) -> "Store":
        deadline.allow(0)  # On a busy machine loading is slow, but it is not a wait.
        from pathlib import Path

        from voice_context._settings import load_settings
        from voice_context._store.store import Store
        from voice_context._times import utc_now

        directory = Path(self.directory)
        settings = load_settings(directory, {"project": self._project} if self._project else {})
        deadline.allow()
        return Store(directory, settings, utc_now)

    @property
    def capture(self) -> "Capture":
        store = self.store
        from voice_context._store.capture import Capture

        deadline.allow()
        return Capture(store, source=self.agent)

    def opening(self, text: str) -> str:
        """The start of a text, masked before any rewording or cut can disguise a secret."""
        from voice_context._text import storable

        return self.store.cleaner.masked(storable(text[:20_000]))

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()


def inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def key(*parts: object) -> str:
    """The same for every delivery of one event."""
    from hashlib import sha256

    return sha256(ascii(parts).encode()).hexdigest()
