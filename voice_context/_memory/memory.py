"""The parts that make one person's memory, and where it is kept."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import InputError, StoreError
from voice_context._base.extras import install_command
from voice_context._base.locate import PERSON_PREFIX
from voice_context._base.problems import Problem
from voice_context._base.records import Window
from voice_context._base.settings import Settings
from voice_context._base.text import checked
from voice_context._base.times import Clock
from voice_context._db.backend import Backend
from voice_context._db.sqlite import VANISHED, SQLite
from voice_context._memory.activity import Activity
from voice_context._memory.store import Store
from voice_context._statefile.mirror import Mirror

if TYPE_CHECKING:
    from voice_context._memory.gate import Gate

_NAME_CHARS = 10_000


class Memory:
    def __init__(self, root: Path, settings: Settings, clock: Clock) -> None:
        self.directory, self.settings, self.clock = _home_of(root, settings), settings, clock
        self.project_folder = root.parent
        self.cleaner = Cleaner(settings.mask_secrets)
        size, has_file = settings.window_size, settings.database is None
        mirror = Mirror(self.directory, self.cleaner, size, clock) if has_file else None
        self.store = Store(_backend_of(root, settings), mirror, size, clock)
        if days := settings.retention_days:
            self.store.longest_step = min(max(2 * days, 30), 180) * 86_400
        self.activity = Activity(self.store, self.cleaner, clock)
        self.talk_listeners: list[Callable[[int], None]] = []

    def talk_changed(self, turns: int) -> None:
        """So that whatever is made of talk, such as summaries, catches up with this many turns."""
        for listener in self.talk_listeners:
            listener(turns)

    def now(self) -> datetime:
        """The clock, in the person's zone if one is set. `zone_of` reads that back."""
        return self.clock().astimezone(self.settings.zone or UTC)

    def window(self, gate: "Gate | None" = None) -> Window:
        """The store's, with any trouble reported."""
        window = self.store.window()
        if window.problem or window.vanished:
            self.activity.report(Problem.STORE_FAULT, window.problem or VANISHED, gate)
        return window

    def close(self) -> None:
        self.activity.flush()
        self.store.backend.close()


def _digest(person: object) -> bytes:
    """It stands for the name everywhere, so any name is safe, and none is stored."""
    if person is None:
        return bytes(16)
    checked("person", person, _NAME_CHARS)
    if not person:  # It must not mean "everyone without a name".
        raise InputError("person must not be empty.")
    return hashlib.sha256(str(person).encode(errors="surrogatepass")).digest()[:16]


def _home_of(root: Path, settings: Settings) -> Path:
    if settings.person is None:
        return root
    return root / f"{PERSON_PREFIX}{_digest(settings.person).hex()}"


def _backend_of(root: Path, settings: Settings) -> Backend:
    if settings.database is None:
        return SQLite(_home_of(root, settings))
    try:
        from voice_context._db.postgres import PostgreSQL
    except ImportError as error:
        raise StoreError(
            f"A database needs the extra `postgres`: run `{install_command('postgres')}`."
        ) from error
    return PostgreSQL(settings.database, _digest(settings.person))
