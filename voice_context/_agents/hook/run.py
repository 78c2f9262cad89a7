"""One event with all that surrounds it: the project, the turn, the settings and the store."""

import json
import os
import re
import time
from binascii import crc32
from collections.abc import Iterable, Iterator
from functools import cached_property

from voice_context._agents.hook.events import HookEvent, strings
from voice_context._agents.hook.failures import set_deadline
from voice_context._agents.registry import Agent
from voice_context._base.locate import HOOKS_FOLDER, SETTINGS_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import Any, Literal

    from voice_context._api.coding_agent import AgentMemory

    Fact = Literal[
        "asked",
        "questioned",
        "used-tools",
        "acted",
        "edited",
        "reported",
        "withheld",
        "excluded",
    ]

_SETTINGS = (
    "draft_globs",
    "ignore_globs",
    "result_globs",
    "exclude_pattern",
    "brief_agent_on_talk",
)
_OF_THE_REQUEST = ("excluded", "withheld", "typed-")
_MARKER_SECONDS = 7 * 86_400
_PATH_CHARS = 1024


class HookRun:
    def __init__(
        self, agent: Agent, event: HookEvent, directory: str, root: str | None, project: str | None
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
        self.session = tag(agent.name, event.session)

    def place(self, path: str, folder: str = "") -> str:
        """The one absolute name of a file that the agent named."""
        folder, path = os.path.expanduser(folder), os.path.expanduser(path)
        return os.path.realpath(os.path.join(self.cwd, folder, path))

    def relative(self, place: str) -> str:
        """As patterns see it: from the root of the project or of its worktree, if below that."""
        path = self._from_root(place)
        if path.startswith((".claude/worktrees/", ".gemini/worktrees/")):
            return "".join(path.split("/", 3)[3:]) or "."
        return path

    def shown(self, place: str) -> str:
        """Readers resolve a relative path beside the state directory, so only that may be one."""
        return self._from_root(place) if self._at_home else place

    def _from_root(self, place: str) -> str:
        path = os.path.relpath(place, self.root) if inside(place, self.root) else place
        return path.replace(os.sep, "/")

    def begin_turn(self) -> None:
        """After a notice it is still the same request, so what was excluded stays so."""
        of_the_request = tuple(f"turn-{self.session}-{start}" for start in _OF_THE_REQUEST)
        for name in self.markers.names(f"turn-{self.session}-"):
            if not (self.event.is_notice and name.startswith(of_the_request)):
                self.markers.remove(name)
        self.markers.put(f"turn-{self.session}", essential=True)

    def turn_began(self) -> float:
        """When the last prompt came, or 0."""
        return self.markers.time(f"turn-{self.session}")

    def mark(self, fact: "Fact") -> None:
        """Remember something about this turn until the next prompt."""
        if not self.marked(fact):
            is_about_privacy = fact in ("excluded", "withheld")
            self.markers.put(f"turn-{self.session}-{fact}", essential=is_about_privacy)

    def marked(self, fact: "Fact") -> bool:
        return self.markers.has(f"turn-{self.session}-{fact}")

    @cached_property
    def settings(self) -> "dict[str, Any]":
        """Those that choose what is captured and told.

        Loading them would spend an idle event's time, so a marker holds them until they change.
        """
        path = os.path.join(os.path.dirname(self.directory), SETTINGS_FILE)
        sources = [_version(path), *(os.getenv(f"VOICE_CONTEXT_{n.upper()}") for n in _SETTINGS)]
        if not any(sources):
            return {}
        marker = f"settings-{tag(*sources)}"
        try:
            return dict(json.loads(self.markers.get(marker)))
        except ValueError:
            from pathlib import Path

            from voice_context._base.settings import load_settings

        loaded = load_settings(Path(self.directory), {})
        values = {name: getattr(loaded, name) for name in _SETTINGS}
        self.markers.put(marker, json.dumps(values))
        return values

    def excludes(self, *texts: str) -> bool:
        """Whether this is work for someone else."""
        here = (self.cwd, f"{self.relative(self.cwd)}/")
        return self.marked("excluded") or self._pattern_finds((*here, self.event.prompt, *texts))

    def was_shown_excluded_work(self) -> bool:
        """By this tool call. Work for others can be read without being written."""
        return self._pattern_finds(self._seen())

    def _pattern_finds(self, texts: Iterable[str]) -> bool:
        if not (pattern := self.settings.get("exclude_pattern")):
            return False
        return any(map(re.compile(pattern).search, filter(None, texts)))

    def _seen(self) -> Iterator[str]:
        arguments = strings(self.event.arguments)
        for text in (*arguments, *self.event.output()):
            yield text
            # Searches and listings give a path on each line.
            for line in text.replace(self.root + os.sep, "").split("\n"):
                yield line.removeprefix("./")
        names = {("", text) for text in arguments}
        for step in self.event.steps:
            names |= {(step.folder, word.rpartition("=")[2]) for word in (*step.words, step.source)}
        for folder, name in names:
            if 0 < len(name) < _PATH_CHARS and (folder + name).isprintable():
                place = self.place(name, folder)
                end = "/" if os.path.isdir(place) else ""
                yield from (place + end, self.relative(place) + end)

    @cached_property
    def agent_pid(self) -> int | None:
        """The parent beyond any shell, if it bears the agent's name or sent an earlier event too.

        Anything else may be a wrapper that ends when we do, and the agent would be taken for dead.
        """
        from voice_context._base.processes import described

        pid, marker = os.getppid(), f"process-{self.session}"
        while pid > 1 and (parent := described(pid)):
            if parent.name == self.agent.name or not parent.name.endswith("sh"):
                if self.markers.get(marker) == str(pid):
                    return pid
                self.markers.put(marker, str(pid))
                return pid if parent.name == self.agent.name else None
            pid = parent.parent
        return None

    @cached_property
    def memory(self) -> "AgentMemory":
        set_deadline(running=False)  # On a busy machine loading is slow, but it is not a wait.
        _ = self.agent_pid  # Now, as the agent may be killed while the store loads.
        from voice_context._api.coding_agent import AgentMemory

        memory = AgentMemory(self.directory, self._project or None, self.agent.name)
        set_deadline(running=True)
        return memory

    def opening(self, text: str) -> str:
        """The start of a text, masked before any rewording or cut can disguise a secret."""
        return self.memory.masked(text[:20_000])

    def close(self) -> None:
        if "memory" in vars(self):
            self.memory.close()


class Markers:
    """What one hook process leaves for the next: small files, with none of the agent's text."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._folder = os.path.join(directory, HOOKS_FOLDER)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def has(self, name: str) -> bool:
        return self.time(name) > 0

    def time(self, name: str) -> float:
        """When it was put, or 0."""
        return changed_at(self._path(name))

    def age(self, name: str) -> float:
        return time.time() - self.time(name)

    def get(self, name: str) -> str:
        try:
            with open(self._path(name), encoding="utf-8", errors="replace") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return ""

    def put(self, name: str, value: str = "", *, essential: bool = False) -> None:
        """Only an `essential` marker is worth creating a state directory for."""
        if not (essential or os.path.isdir(self._directory)):
            return
        for folder in (self._directory, self._folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        staged = os.path.join(self._folder, f".{os.urandom(4).hex()}")
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(value.encode())
        os.replace(staged, self._path(name))

    def remove(self, name: str) -> None:
        try:  # noqa: SIM105 (contextlib is slow to load)
            os.unlink(self._path(name))
        except (FileNotFoundError, NotADirectoryError):
            pass

    def lock(self, name: str, timeout: float) -> "AbstractContextManager[None]":
        from contextlib import nullcontext

        from voice_context._base.files import file_lock

        if not os.path.isdir(self._directory):
            return nullcontext()
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        return file_lock(self._path(name), timeout)

    def names(self, prefix: str = "") -> list[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return sorted(name for name in names if name.startswith(prefix))

    def sweep(self) -> None:
        for name in self.names():
            if self.age(name) > _MARKER_SECONDS and not name.startswith("fired-"):
                self.remove(name)


def _version(path: str) -> tuple[int, int, int] | None:
    """Another after each save. None if there is no such file."""
    status = os.stat(path) if os.path.isfile(path) else None
    return status and (status.st_mtime_ns, status.st_size, status.st_ino)


def changed_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0


def inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def tag(*parts: object) -> str:
    """A short name that is safe in a file name. hashlib is slow to load."""
    return f"{crc32(ascii(parts).encode()):08x}"


def key(*parts: object) -> str:
    """The same for every delivery of one event."""
    from hashlib import sha256

    return sha256(ascii(parts).encode()).hexdigest()
