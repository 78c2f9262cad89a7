"""The parts that make one person's memory, and where it is kept."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import StoreError
from voice_context._base.extras import install_command
from voice_context._base.person import PersonKey
from voice_context._base.problems import Problem
from voice_context._base.records import Window
from voice_context._base.settings import Settings
from voice_context._base.times import Clock
from voice_context._db.backend import Backend, Commons, Copy, Transaction
from voice_context._db.commons import DirectoryCommons
from voice_context._db.sqlite import VANISHED, SQLite
from voice_context._journal.values import digest
from voice_context._memory.activity import Activity
from voice_context._memory.doorbell import Doorbell
from voice_context._memory.store import Store
from voice_context._statefile.mirror import Mirror

if TYPE_CHECKING:
    from voice_context._memory.gate import Gate

TURNS_BETWEEN_LOOKS = 10
"""After so many, whatever is made of talk looks whether anything is due."""


class Memory:
    def __init__(self, root: Path, settings: Settings, clock: Clock) -> None:
        self.root, self.settings, self.clock = root, settings, clock
        self.person = PersonKey.of(settings.person)
        self.directory, self.project_folder = root / self.person.folder, root.parent
        self.cleaner = Cleaner(settings.mask_secrets)
        size, has_file = settings.window_size, settings.database is None
        mirror = Mirror(self.directory, self.cleaner, size, clock) if has_file else None
        backend, self.commons, copy = self._opened()
        self.name = settings.person if isinstance(settings.person, str) else None
        """None if they have none, or only its digest is known."""
        name = self.name and json.dumps(self.name)
        self.store = Store(
            backend, mirror, size, clock, self.last_erased, settings.zone, name, copy
        )
        self.activity = Activity(self.store, self.cleaner, clock)
        self.doorbell = Doorbell(root, self.person)
        self.store.on_news_for_agents = self.doorbell.ring
        self.store.on_departure = partial(self.activity.later, self.store.catch_up)
        self.talk_listeners: list[Callable[[int], None]] = []

    def of(self, person: PersonKey) -> "Memory":
        """Another's in the same place, to look after it."""
        return Memory(self.root, replace(self.settings, person=person), self.clock)

    def apply_retention(self) -> None:
        """After a write. Never raises."""
        if self.store.retention:
            self.store.retention.after_a_write()

    def refuse_if_overdue(self, *, for_a_model: bool = True) -> None:
        """Raises `StoreError` while expired records cannot be erased.

        If it is only that the clock is in doubt, a person may still look.
        """
        if retention := self.store.retention:
            self.store.erase_expired()
            if (why := retention.overdue) and (for_a_model or not retention.doubts_clock):
                raise StoreError(why)

    def tidy(self, *, trusts_clock: bool = False) -> None:
        """Finish a deletion that was cut short, and erase all that has expired."""
        if self.store.retention:
            self.store.retention.sweep(trusts_clock=trusts_clock)
        else:
            self.store.backend.scrub()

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
        self.store.close()

    @property
    def erasure_mark(self) -> str:
        """The key in the commons under which this person's erasures are dated."""
        return f"erased {digest(self.person).hex()}"

    def last_erased(self, within: Transaction | None = None) -> float | None:
        return max(map(float, self.commons.marks(self.erasure_mark, within)), default=None)

    def _opened(self) -> tuple[Backend, Commons, Copy | None]:
        if (url := self.settings.database) is None:
            return SQLite(self.directory), DirectoryCommons(self.root), None
        try:
            from voice_context._db.postgres import DatabaseCommons, PostgreSQL
            from voice_context._db.postgres_copy import LocalCopy
        except ImportError as error:
            raise StoreError(
                f"A database needs the extra `postgres`: run `{install_command('postgres')}`."
            ) from error
        backend = PostgreSQL(url, self.person)
        return backend, DatabaseCommons(url), LocalCopy(backend)
