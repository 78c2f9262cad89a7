"""Applies `retention_days` to one person: before each read, after each write, and in a sweep."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from voice_context._base import limits
from voice_context._base.background import fork_safe_lock
from voice_context._base.errors import StoreBusy, StoreError
from voice_context._base.problems import Problem
from voice_context._journal.journal import Journal
from voice_context._memory.forgetting import expire
from voice_context._memory.memory import Memory

_DAY = 86_400
_READERS_WAIT_SECONDS, _REST_SECONDS = 0.2, 1


def with_retention(memory: Memory, days: float | None) -> Memory:
    """Without this, a memory shows all that it holds, as `doctor` and `restore` need."""
    memory.store.retention = Retention(memory, days) if days else None
    return memory


class Retention:
    def __init__(self, memory: Memory, days: float) -> None:
        self._memory, self.days, self._period = memory, days, timedelta(days=days)
        # Else a call that is expiring turn by turn would cost a deletion for each of them.
        self._lead = min(self._period / 1_000, timedelta(hours=1))
        self._guard, self._thread, self._rests_until = fork_safe_lock(), 0, 0.0
        self.overdue: str | None = None
        """Why expired records are still there. A call is told nothing meanwhile."""

    def is_due(self, journal: Journal) -> bool:
        if self._thread == threading.get_ident():
            return False  # These are the reads that the deletion itself makes.
        if not (is_due := journal.search.any_before(self._horizon())):
            self.overdue = None
        return is_due

    def clear_for_a_reader(self) -> None:
        """Never raises. It waits only briefly for a writer, and leaves the slow part for later."""
        if time.monotonic() < self._rests_until:
            return
        try:
            with self._alone(_REST_SECONDS):
                if self._expired(_READERS_WAIT_SECONDS):
                    self._memory.activity.later(self._memory.store.backend.scrub)
        except StoreError as error:
            self.overdue = f"expired records must be erased first. {error}"
            self._rests_until = time.monotonic() + _REST_SECONDS

    def apply(self, *, trusts_clock: bool = False) -> None:
        """Never raises."""
        with self._memory.activity.tolerating(Problem.RETENTION_HELD):
            with self._alone(limits.LOCK_SECONDS):
                has_deleted = self._expired(limits.LOCK_SECONDS, trusts_clock=trusts_clock)
            if has_deleted:
                self._memory.store.backend.scrub()

    def _horizon(self) -> datetime:
        return self._memory.clock() - self._period

    @contextmanager
    def _alone(self, timeout: float) -> Iterator[None]:
        if not self._guard.acquire(timeout=timeout):
            raise StoreBusy("That is under way.")
        self._thread = threading.get_ident()
        try:
            yield
        finally:
            self._thread = 0
            self._guard.release()

    def _expired(self, timeout: float, *, trusts_clock: bool = False) -> bool:
        """Whether it deleted anything."""
        memory, horizon = self._memory, self._horizon()
        with memory.store.snapshot() as journal:
            is_log_due = journal.events.first_logged_at() < horizon.timestamp()
            if not (is_log_due or journal.search.any_before(horizon)):
                return False
        if not trusts_clock and (why := self._why_held(timeout)):
            self.overdue = why
            memory.activity.report(Problem.RETENTION_HELD, why)
            return False
        expire(memory, horizon + self._lead, timeout)
        self.overdue = None
        return True

    def _why_held(self, timeout: float) -> str | None:
        """A clock that has jumped would erase everything, so it must first keep to that date."""
        with self._memory.store.transaction(timeout) as journal:
            state = journal.state
            if (jump := journal.now - (state.trusted_at or 0)) <= _DAY:
                return None
            if state.held_since is None or not 0 <= journal.now - state.held_since < jump:
                state.held_since = journal.now
            if journal.now - state.held_since >= _DAY:
                return None
        return (
            f"retention is on hold for a day, as the clock is {jump / _DAY:.0f} days past its last "
            "use. If the date is right and you cannot wait, run `voice-context forget --before "
            f"{self.days:g}d`, which also takes pinned notes."
        )
