"""The one place that decides whether a call may record. All that a call stores passes here."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime

from voice_context._base import limits
from voice_context._base.errors import InputError, StoreError
from voice_context._base.measures import Tally, measure
from voice_context._base.problems import Problem
from voice_context._base.records import Json, Window
from voice_context._journal.journal import Journal
from voice_context._memory.activity import WHILE_PAUSED, blanked
from voice_context._memory.memory import Memory
from voice_context._memory.waiting import Origin

_GUEST = "Nothing of a guest's call is recorded."
_PAUSED = "Memory is paused, so nothing is being recorded."
_ERASED = "This person's memory was erased, so no more of this call is recorded."
_WITHHELD = "That part of the call is off the record."
_ID_SHUT_SECONDS = 86_400


class NotRecorded(InputError):
    """The gate is shut. Its message says why."""


class Identified(StoreError):
    """This anonymous call has been given to a person, so it must record there."""


class Gate:
    """One for each call. Without a `session` it is for talk that is in no call, such as a
    transcript that is handed in."""

    def __init__(
        self,
        memory: Memory,
        session: str | None = None,
        *,
        owner: bool = True,
        continues: str | None = None,
        logged_as: str | None = None,
        opened_at: float | None = None,
    ) -> None:
        """`continues` is the id of an earlier call that this may be the rest of."""
        self.memory, self.session, self.is_owners = memory, session, owner
        self.logged_as = logged_as or session
        self._continues, self._is_erased = continues, False
        self._opened_at = opened_at or time.time()
        self.tally = Tally()

    def refusal(self, journal: Journal, at: datetime, *, despite_pause: bool = False) -> str | None:
        """Why something from that moment may not be stored. It may have waited in a queue.

        `despite_pause` is for what is known to be from before any pause that holds now.
        """
        if not self.is_owners:
            return _GUEST
        if self.is_erased(journal):
            return _ERASED
        if journal.state.paused and not despite_pause:
            return _PAUSED
        return _WITHHELD if self.session and journal.turns.is_withheld(self.session, at) else None

    def origin(self) -> Origin | None:
        """For talk that is to wait on disk. None if the gate is shut for good."""
        if not (self.is_owners and self.session) or self._is_erased:
            return None
        memory, settings = self.memory, self.memory.settings
        if not settings.database:  # A journal that is locked can still be read.
            memory.store.window()
        whose = (memory.person, memory.name, settings.timezone, bool(settings.database))
        return Origin(*whose, self.session, self._opened_at, memory.store.was_paused)

    def look_for_a_resume(self) -> None:
        """In the background. Once the store is away it is too late, and `origin` must be right."""
        if self.memory.store.was_paused:
            self.memory.activity.later(self._look_at_pause)

    def _look_at_pause(self) -> None:
        self.memory.store.window()

    def is_erased(self, journal: Journal) -> bool:
        """Whether all of its memory was erased, or moved, while this call was under way."""
        if (erased_at := journal.state.erased_at) and not self._is_erased:
            age = time.time() - erased_at
            if self.session and self._opened_at <= erased_at:
                self._is_erased = age > -limits.CLOCK_SKEW_SECONDS  # Not by a fast clock.
            elif self._continues and age < _ID_SHUT_SECONDS:
                self._is_erased = journal.turns.was_erased(self._continues)
        return self._is_erased

    def was_paused(self, journal: Journal, since: int | None = None) -> bool:
        """Now, or at any time after the event `since`: for talk whose time is not known."""
        has_resumed = since is not None and journal.events.any_after(since, "resumed")
        return journal.state.paused or has_resumed

    def was_shut_since(self, journal: Journal, since: datetime) -> bool:
        """By a pause or an erasure that is over."""
        resumed_at = journal.events.last_break("resumed")
        seconds = (self.memory.clock() - since).total_seconds()
        was_erased = time.time() - (journal.state.erased_at or 0) < seconds
        return was_erased or (resumed_at is not None and resumed_at >= since)

    def follow_if_identified(self, journal: Journal) -> None:
        if journal.state.heir and self.is_erased(journal):
            raise Identified("The call has just been identified. Try again.")

    @contextmanager
    def transaction(
        self, at: datetime | None = None, *, publishing: bool = False, despite_pause: bool = False
    ) -> Iterator[Journal]:
        """Raises `NotRecorded` unless what happened `at` that moment, or now, may be stored."""
        if not self.is_owners:  # Before the store is touched, which would create it.
            raise NotRecorded(_GUEST)
        store = self.memory.store
        with store.publishing() if publishing else store.transaction() as journal:
            if why := self.refusal(journal, at or self.memory.clock(), despite_pause=despite_pause):
                self.follow_if_identified(journal)
                raise NotRecorded(why)
            yield journal

    # The call's log, which is written later so that a read never waits for it.

    def log(
        self, kind: str, data: Json, read_in: Window | None = None, at: datetime | None = None
    ) -> None:
        """If it quotes stored text, `read_in` is the window from before that was read."""
        data = data | {"session": self.logged_as}
        if kind == "injection":
            self.tally.tokens += data["tokens"]
            measure("injected_tokens", data["kind"], data["tokens"])
        elif kind == "problem":
            self.tally.problems.add(data["code"])
        if read_in and read_in.paused:
            data, read_in = blanked(kind, data, WHILE_PAUSED), None

        def screened(journal: Journal, at: datetime) -> Json | None:
            if self.is_erased(journal):
                return None
            erasures = journal.state.erasures
            return blanked(kind, data) if read_in and read_in.erasures != erasures else data

        if self.is_owners:
            self.memory.activity.add(kind, screened, at)

    def report(self, problem: Problem, cause: str) -> None:
        self.memory.activity.report(problem, cause, self)

    def tolerating(self, problem: Problem) -> AbstractContextManager[None]:
        return self.memory.activity.tolerating(problem, self)

    def window(self) -> Window:
        """Before anything is read for the model. Trouble in the store is reported as this call's.

        Raises `StoreError` while the journal has records that have expired.
        """
        self.memory.refuse_if_overdue()
        return self.memory.window(self)
