"""What readers did and what went wrong, recorded later so that a read never waits for a write."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from voice_context._base.agent_status import host_name, is_running
from voice_context._base.background import Backlog, fork_safe_lock
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import StoreBusy, StoreDown
from voice_context._base.problems import Problem, ProblemLog
from voice_context._base.records import Json
from voice_context._base.times import Clock
from voice_context._journal.events import Lease
from voice_context._journal.journal import Journal
from voice_context._memory.store import Store
from voice_context._memory.unstored import try_again_soon

if TYPE_CHECKING:
    from voice_context._memory.gate import Gate

FORGOTTEN, WHILE_PAUSED = "(forgotten)", "(not recorded while paused)"
LEASE_SECONDS = 90

_RETRIES = 30
_MOST_KEPT = 200  # Entries of one person's that wait out an outage,
_KEEP_SECONDS = 3_600  # and for how long.
_TELLING = ("problem", "session_started", "session_ended")  # These are the last to be dropped.

log = logging.getLogger("voice_context")


class _Entry(NamedTuple):
    kind: str
    at: datetime
    data: Callable[[Journal, datetime], Json | None]
    """Asked when its turn comes: what may be stored of it by then."""
    may_be_stored: bool = False
    """By a commit whose answer was lost."""


def blanked(kind: str, data: Json, reason: str = FORGOTTEN) -> Json:
    if kind == "tool_call":
        return data | {"arguments": {}, "reply": {"note": reason}}
    return data | {"text" if kind == "injection" else "message": reason}


class Activity:
    def __init__(self, store: Store, cleaner: Cleaner, clock: Clock) -> None:
        self._store, self._cleaner, self._clock = store, cleaner, clock
        self._backlog = Backlog[_Entry | None](self._record)
        self._kept: list[_Entry] = []
        self._kept_by, self._kept_until = 0, 0.0
        self._writes = Backlog(self._each_once)
        self._is_starting = False
        """A session has started, and its journal may not have been created yet."""
        self._problems = ProblemLog(clock, cleaner.masked)
        self.is_quiet = False
        """For `doctor`: looking at a problem must not record it as another."""
        self._also_reports_to: Activity | None = None
        self.logs_reads = True
        """Not in a coding agent's process: what that reads is no delivery to a voice model."""

    def belongs_to_a_stranger(self, beside: "Activity") -> None:
        """An anonymous call's: nobody looks at its own log, and its id is a secret."""
        self._also_reports_to, self._problems.has_secret_ids = beside, True

    def add(
        self,
        kind: str,
        data: Callable[[Journal, datetime], Json | None],
        at: datetime | None = None,
    ) -> None:
        if kind == "session_started":
            self._is_starting = True
        self._backlog.add(_Entry(kind, at or self._clock(), data))

    def later(self, write: Callable[[], None]) -> None:
        """Another write that its caller must not wait for. `flush` waits for it too."""
        self._writes.add(write)

    def flush(self) -> None:
        self._writes.flush()
        self._backlog.flush()

    def report(
        self, problem: Problem, cause: str, gate: "Gate | None" = None, lost: str | None = None
    ) -> None:
        """Say in the log and the live view that we are degraded.

        `lost` is the `receipt` in the entry of an injection or reply that the model did not get.
        """
        session = gate.logged_as if gate else None
        is_news = not self.is_quiet and self._problems.is_news(problem, cause, session)
        if not (is_news or lost):
            return
        if is_news and self._also_reports_to:
            self._also_reports_to.add("problem", lambda *_: problem.to_json(cause))
        if gate:
            gate.log("problem", problem.to_json(cause, session) | ({"lost": lost} if lost else {}))
        else:
            self.add("problem", lambda *_: problem.to_json(cause))

    @contextmanager
    def tolerating(self, problem: Problem, gate: "Gate | None" = None) -> Iterator[None]:
        """Report any fault inside and go on: none may end a call."""
        try:
            yield
        except Exception as error:
            log.debug("%s", problem.value, exc_info=True)
            self.report(problem, str(error) or type(error).__name__, gate)

    def session_opened(self, gate: "Gate") -> None:
        self._problems.begin(gate.logged_as)
        gate.log("session_started", {})
        _leases.hold(self._store.backend.name, str(gate.logged_as), self._renew_lease)

    def session_closed(self, gate: "Gate") -> None:
        gate.log("session_ended", {})
        _leases.release(self._store.backend.name, str(gate.logged_as), self._renew_lease)

    def session_refused(self, session: str, cause: str) -> None:
        """It is listed among the calls, but was never live."""
        self.add("session_started", lambda *_: {"session": session})
        self.add("problem", lambda *_: Problem.CALL_REFUSED.to_json(cause, session))
        self.add("session_ended", lambda *_: {"session": session})

    def _renew_lease(self, session: str) -> None:
        """Bring its lease in line with whether it is open. That is no part of its record."""

        def lease(journal: Journal, at: datetime) -> None:
            held = Lease(session, host_name(), os.getpid(), time.time() + LEASE_SECONDS)
            if session in self._own():
                journal.events.renew(held, at)
            else:
                journal.events.end_lease(held)

        self.add("lease", lease)

    def live_sessions(self, journal: Journal) -> set[str]:
        """This process's are known at once: the journal hears too late for a call that follows."""
        elsewhere = filter(is_held_elsewhere, journal.events.leases())
        return {lease.session for lease in elsewhere} | self._own()

    def _own(self) -> set[str]:
        return _leases.of(self._store.backend.name)

    def _record(self, new: list[_Entry | None]) -> None:
        kept, self._kept = self._kept if self._kept_by == os.getpid() else [], []
        if not (entries := [*kept, *filter(None, new)]):
            return
        try:
            self._store_all(entries)
        except (StoreDown, StoreBusy) as error:
            if any(new):
                self._kept_by, self._kept_until = os.getpid(), time.monotonic() + _KEEP_SECONDS
            if not kept:
                log.warning("A call's log waits to be stored: %s", error)
            if time.monotonic() < self._kept_until:
                self._kept = _most_telling(entries)
                try_again_soon(self._try_again)

    def _try_again(self) -> None:
        self._backlog.add(None)

    def _store_all(self, entries: list[_Entry]) -> None:
        starts = any(entry.kind == "session_started" for entry in entries)
        if not self._store.backend.is_erased():
            self._is_starting = False
        elif not starts:
            return  # Reading never creates a directory, nor brings back a deleted one.
        for _ in range(_RETRIES):
            with suppress(StoreBusy), self._store.transaction() as journal:
                for entry in entries:
                    self._write(journal, entry)
                entries[:] = (entry._replace(may_be_stored=True) for entry in entries)
                break
        self._is_starting = False
        # A model is being served, perhaps with no writer about. An edit must be dated while it is
        # new: the next one moves `updated_at`, and would make an old action look fresh.
        self._store.catch_up()

    def _write(self, journal: Journal, entry: _Entry) -> None:
        if (data := entry.data(journal, entry.at)) is not None:
            event = (entry.kind, entry.at, self._cleaner.record(data))
            if not (entry.may_be_stored and journal.events.has_lately(*event)):
                journal.events.add(*event)

    def _each_once(self, writes: list[Callable[[], None]]) -> None:
        if self._is_starting or not self._store.backend.is_erased():
            for write in dict.fromkeys(writes):
                write()


def _most_telling(entries: list[_Entry]) -> list[_Entry]:
    """In their order. Of each kind the newest stay."""
    worth = sorted(range(len(entries)), key=lambda n: entries[n].kind in _TELLING)
    return [entries[n] for n in sorted(worth[-_MOST_KEPT:])]


class _Leases:
    """The sessions that are open in this process. One thread renews them all."""

    def __init__(self) -> None:
        self._held: list[tuple[str, str, Callable[[str], None]]] = []
        self._timer: threading.Timer | None = None
        self._guard = fork_safe_lock()

    def of(self, store: str) -> set[str]:
        return {session for name, session, _ in self._held.copy() if name == store}

    def hold(self, store: str, session: str, renew: Callable[[str], None]) -> None:
        with self._guard:
            self._held.append((store, session, renew))
            if not (self._timer and self._timer.is_alive()):
                self._schedule()
        renew(session)

    def release(self, store: str, session: str, renew: Callable[[str], None]) -> None:
        with self._guard:
            self._held.remove((store, session, renew))
            if not self._held and self._timer:
                self._timer.cancel()
                self._timer = None
        renew(session)

    def _schedule(self) -> None:
        self._timer = threading.Timer(LEASE_SECONDS / 3, self._renew)
        self._timer.name, self._timer.daemon = "voice-context-leases", True
        with suppress(RuntimeError):  # Python is shutting down.
            self._timer.start()

    def _renew(self) -> None:
        with self._guard:
            for _, session, renew in self._held:
                renew(session)
            if self._held:
                self._schedule()


_leases = _Leases()


def still_talking(journal: Journal, live: set[str]) -> set[str]:
    """Of live sessions, those whose talk no other call is shown.

    No platform tells the chat proxy that a call has ended, and the next must not wait for that.
    """
    return live - journal.turns.through_the_proxy(live)


def is_held(lease: Lease) -> bool:
    is_ours = (lease.host, lease.pid) == (host_name(), os.getpid())
    return lease.until > time.time() if is_ours else is_held_elsewhere(lease)


def is_held_elsewhere(lease: Lease) -> bool:
    if lease.until < time.time():
        return False
    if lease.host != host_name():
        return True
    # On this machine a killed process need not be waited out.
    return lease.pid != os.getpid() and is_running(lease.pid) is not False
