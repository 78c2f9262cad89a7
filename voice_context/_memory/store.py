"""One person's journal with its optional mirror: transactions, and the window that readers get."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import tzinfo
from typing import TYPE_CHECKING

from voice_context._base import limits
from voice_context._base.errors import StoreBusy, StoreError
from voice_context._base.files import Snapshot
from voice_context._base.records import Event, Window
from voice_context._base.times import Clock
from voice_context._db.backend import Backend, Copy, Transaction
from voice_context._db.sqlite import nothing_stored
from voice_context._journal.events import STATUSES_KEPT
from voice_context._journal.journal import Journal
from voice_context._memory.departed import departed, see_off, without
from voice_context._statefile.mirror import Mirror

if TYPE_CHECKING:
    from voice_context._memory.retention import Retention

_LONGEST_STEP_SECONDS = 360 * 86_400  # That the clock can move on between writes and be trusted.

_in_process: dict[str, set[Callable[[], None]]] = {}
_paused_as_of: dict[str, tuple[float, bool]] = {}
"""Of each journal that was ever seen paused. It outlasts a context, which a sidecar may close."""


class Store:
    def __init__(
        self,
        backend: Backend,
        mirror: Mirror | None,
        window_size: int,
        clock: Clock,
        last_erased: Callable[[Transaction], float | None] = lambda within: None,
        zone: tzinfo | None = None,
        name: str | None = None,
        copy: Copy | None = None,
    ) -> None:
        self.backend, self.mirror, self.clock = backend, mirror, clock
        self._size, self._last_erased, self._zone = window_size, last_erased, zone
        self._name, self._copy, self._reader = name, copy, copy or backend
        self._cached: tuple[object, Window] = (None, Window())
        self._without_departed: tuple[object, Window] = (None, Window())
        self.retention: Retention | None = None
        self.on_news_for_agents: Callable[[], None] = lambda: None
        self.on_departure: Callable[[], None] = lambda: None
        """A reader has found an agent gone, so `catch_up` has work."""

    def today(self) -> str:
        return self.clock().astimezone(self._zone).date().isoformat()

    def close(self) -> None:
        self.backend.close()
        if self._copy:
            self._copy.close()

    @property
    def was_paused(self) -> bool:
        """When this process last read or wrote it. For whoever must not wait to find out."""
        return _paused_as_of.get(self.backend.name, (0, False))[1]

    def at_once(self) -> AbstractContextManager[None]:
        """For what a turn waits for: all the reads inside share one round trip to a database.

        They may not see what is written meanwhile, and of the log they see only the breaks.
        """
        return self._copy.at_once() if self._copy else nullcontext()

    @contextmanager
    def snapshot(self) -> Iterator[Journal]:
        """A consistent view. Empty if there is no journal yet.

        It waits for no writer, unless records have expired: those are erased first.
        """
        with self._reader.read() as tx:
            journal, retention = Journal(tx, self.today()), self.retention
            if not (retention and retention.is_due(journal)):
                yield journal
                return
        retention.clear()
        if self._copy:
            self._copy.look_again()
        with self._reader.read() as tx:
            yield Journal(tx, self.today())

    def erase_expired(self) -> None:
        """As each snapshot does first. Never raises."""
        if self.retention:
            with suppress(StoreError), self.snapshot():
                pass

    @contextmanager
    def transaction(self, timeout: float = limits.LOCK_SECONDS) -> Iterator[Journal]:
        """For what the window does not show, such as turns."""
        began = time.monotonic()
        with self.backend.write(timeout) as tx:
            journal = Journal(tx, self.today(), now := self.clock().timestamp())
            state = journal.state
            self._saw_paused(began, state.paused)  # Also if the write is then refused.
            before = (state.revision, state.paused, state.erasures)
            if state.trusted_at is None:  # A new journal, perhaps in place of an erased one.
                state.trusted_at, state.erased_at = now, self._last_erased(tx)
            elif 600 <= now - state.trusted_at <= _LONGEST_STEP_SECONDS:
                state.trusted_at = now
            if self.retention:
                state.retention_days = self.retention.days
            yield journal
            if before[2] != state.erasures and state.name and not journal.has_records():
                state.name = None
            elif self._name and not state.name and journal.has_records():
                state.name = self._name
            journal.save()
        if before[1] != state.paused:
            self._saw_paused(time.monotonic(), state.paused)
        if self._copy and before[2] != state.erasures:
            self._copy.close()  # Else the words would stay in memory until the next read.
        if journal.events.has_news_for_agents:
            self.on_news_for_agents()
        if before != (state.revision, state.paused, state.erasures):
            for ring in list(_in_process.get(self.backend.name, ())):
                ring()

    @contextmanager
    def publishing(self, timeout: float = limits.LOCK_SECONDS) -> Iterator[Journal]:
        """A transaction that first adopts direct edits of the state file, and then publishes it."""
        with self.transaction(timeout) as journal:
            if self.mirror:
                with self.mirror.kept_level(journal):
                    see_off(journal, journal.agents.with_approvals())
                    yield journal
            else:
                yield journal
                journal.state.revision += journal.changed

    def on_own_change(self, ring: Callable[[], None]) -> Callable[[], None]:
        """Call `ring` as soon as this process changes the window. Returns how to stop that."""
        _in_process.setdefault(self.backend.name, set()).add(ring)

        def stop() -> None:
            (rings := _in_process.get(self.backend.name, set())).discard(ring)
            if not rings:
                _in_process.pop(self.backend.name, None)

        return stop

    def prepare(self) -> None:
        """Create the journal and adopt a found file now, so that any fault shows at once."""
        self.backend.stay_connected()
        with self.transaction():
            pass
        self.catch_up(limits.LOCK_SECONDS)

    def catch_up(self, timeout: float = 0) -> None:
        """See off killed agents, adopt a direct edit, or publish a file that is missing or behind.

        A broken file is left for the next writer, as someone may be in the middle of fixing it.
        """
        # Without a file, only an agent that readers know of is worth asking the database.
        if not (self.mirror or self._cached[1].agents) or (window := self.window()).problem:
            return
        if departed(window.agents):
            with suppress(StoreError), self.publishing(timeout) as journal:
                see_off(journal, journal.agents.newest(STATUSES_KEPT))
            return
        if self.mirror is None or window.updated_at is None:
            return
        with self.snapshot() as journal:
            if self.mirror.is_level(journal, window):
                return
        with suppress(StoreBusy), self.publishing(timeout):  # Else the lock's holder will do it.
            pass

    def has_vanished(self) -> bool:
        """Whether the state file comes from a journal that is no longer there."""
        with self.snapshot() as journal:
            return bool(self.mirror and not journal.state.revision and self.mirror.revision())

    def window(self) -> Window:
        """The current state, with any unadopted edit merged in memory. Never raises."""
        window = self._as_stored()
        if not (window.agents and (gone := departed(window.agents))):
            return window
        if (known := self._without_departed)[0] != (window, gone):
            self._without_departed = known = (window, gone), without(window, gone)
            self.on_departure()
        return known[1]

    def _as_stored(self) -> Window:
        began = time.monotonic()
        self.erase_expired()  # What is cached may have expired since.
        # The file comes first: the journal then knows any revision that it can be.
        found = self.mirror.read() if self.mirror else None
        cached_key, window = self._cached
        try:
            if (key := (found, self._reader.version(), self.today())) != cached_key:
                with self.snapshot() as journal:
                    window = self._merged(journal, found)
        except StoreError as error:
            if (key := (found, str(error), self.today())) != cached_key:
                with nothing_stored() as tx:
                    window = self._merged(Journal(tx, self.today()), found)
                window = replace(window, problem=str(error), from_journal=False, vanished=False)
        self._cached = (key, window)
        if window.from_journal:
            self._saw_paused(began, window.paused)
        return window

    def _saw_paused(self, as_of: float, paused: bool) -> None:
        known = _paused_as_of.get(self.backend.name)
        if (as_of >= known[0]) if known else paused:
            _paused_as_of[self.backend.name] = (as_of, paused)

    def _merged(self, journal: Journal, found: Snapshot | str | None) -> Window:
        window = journal.whole_window(self._size)
        if self.mirror is None or found is None:
            return window
        return self.mirror.preview(journal, window, found, last_good=self._cached[1])

    def events(self, after: int, limit: int) -> list[Event]:
        if not self.backend.exists():
            return []
        with self.snapshot() as journal:
            return journal.events_after(after, limit)

    def last_seq(self) -> int:
        if not self.backend.exists():
            return 0
        with self.snapshot() as journal:
            return journal.events.last_seq()
