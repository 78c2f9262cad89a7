"""What readers did and what went wrong, recorded later so that a read never waits for a write."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from voice_context._base import limits
from voice_context._base.agent_status import host_name, is_running
from voice_context._base.background import Backlog, fork_safe_lock
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import StoreBusy
from voice_context._base.records import Json
from voice_context._base.times import Clock
from voice_context._journal.events import Lease
from voice_context._journal.journal import Journal
from voice_context._memory.store import Store

FORGOTTEN = "(forgotten)"
LEASE_SECONDS = 90

_RETRIES = 30

log = logging.getLogger("voice_context")


class _Entry(NamedTuple):
    kind: str
    at: datetime
    data: Json
    erasures: int | None


def blanked(kind: str, data: Json, reason: str = FORGOTTEN) -> Json:
    if kind == "tool_call":
        return data | {"arguments": {}, "reply": {"note": reason}}
    return data | {"text" if kind == "injection" else "message": reason}


class Activity:
    def __init__(self, store: Store, cleaner: Cleaner, clock: Clock) -> None:
        self._store, self._cleaner, self._clock = store, cleaner, clock
        self._backlog = Backlog(self._record)
        self._writes = Backlog(_each_once)
        self._reported: dict[str, datetime] = {}
        self.is_quiet = False
        """For `doctor`: looking at a problem must not record it as another."""
        self.logs_reads = True
        """Not in a coding agent's process: what that reads is no delivery to a voice model."""

    def add(self, kind: str, data: Json, erasures: int | None = None) -> None:
        """If it quotes stored text, `erasures` is the window's count from before that was read."""
        self._backlog.add(_Entry(kind, self._clock(), data, erasures))

    def later(self, write: Callable[[], None]) -> None:
        """Another write that its caller must not wait for. `flush` waits for it too."""
        self._writes.add(write)

    def flush(self) -> None:
        self._writes.flush()
        self._backlog.flush()

    def report(self, message: str, session: str | None = None) -> None:
        """Say in the log and the live view that we are degraded; the same thing once a minute."""
        now = self._clock()
        self._reported = {
            said: at for said, at in self._reported.items() if now - at < timedelta(minutes=1)
        }
        if message not in self._reported and not self.is_quiet:
            self._reported = {**self._reported, message: now}
            log.warning("%s", self._cleaner.masked(message))
            self.add("problem", {"message": message, "session": session})

    @contextmanager
    def tolerating(self, consequence: str, session: str | None = None) -> Iterator[None]:
        """Report any fault inside and go on: none may end a call."""
        try:
            yield
        except Exception as error:
            log.debug("%s", consequence, exc_info=True)
            self.report(f"{consequence}: {str(error) or type(error).__name__}", session)

    def session_opened(self, session: str) -> None:
        _leases.hold(self, session)
        self.add("session_started", {"session": session})

    def session_closed(self, session: str) -> None:
        _leases.release(self, session)
        self.add("session_ended", {"session": session})

    def live_sessions(self, journal: Journal) -> set[str]:
        """This process's are known at once: the journal hears too late for a call that follows."""
        elsewhere = filter(_is_held_elsewhere, journal.events.leases())
        return {lease.session for lease in elsewhere} | self._own()

    def _own(self) -> set[str]:
        return _leases.of(self._store.backend.name)

    def _record(self, entries: list[_Entry]) -> None:
        starts = any(entry.kind == "session_started" for entry in entries)
        if not starts and self._store.backend.is_erased():
            return  # Reading never creates a directory, nor brings back a deleted one.
        for _ in range(_RETRIES):
            with suppress(StoreBusy), self._store.transaction() as journal:
                for entry in entries:
                    self._write(journal, entry)
                break
        # A model is being served, perhaps with no writer about. An edit must be dated while it is
        # new: the next one moves `updated_at`, and would make an old action look fresh.
        self._store.catch_up()

    def _write(self, journal: Journal, entry: _Entry) -> None:
        kind, at, data = entry.kind, entry.at, self._cleaner.json(entry.data, -limits.NESTING)
        if entry.erasures not in (None, journal.state.erasures):
            data = blanked(kind, data)
        if kind != "renewed":
            journal.events.add(kind, at, data)
        if kind == "session_ended":
            journal.events.end_lease(data["session"])
        elif kind in ("session_started", "renewed") and entry.data["session"] in self._own():
            until = time.time() + LEASE_SECONDS
            journal.events.renew(Lease(data["session"], host_name(), os.getpid(), until), at)


def _each_once(writes: list[Callable[[], None]]) -> None:
    for write in dict.fromkeys(writes):
        write()


class _Leases:
    """The sessions that are open in this process. One thread renews them all."""

    def __init__(self) -> None:
        self._held: list[tuple[Activity, str]] = []
        self._timer: threading.Timer | None = None
        self._guard = fork_safe_lock()

    def of(self, name: str) -> set[str]:
        return {id for activity, id in self._held.copy() if activity._store.backend.name == name}

    def hold(self, activity: Activity, session: str) -> None:
        with self._guard:
            self._held.append((activity, session))
            if not (self._timer and self._timer.is_alive()):
                self._schedule()

    def release(self, activity: Activity, session: str) -> None:
        with self._guard:
            self._held.remove((activity, session))
            if not self._held and self._timer:
                self._timer.cancel()
                self._timer = None

    def _schedule(self) -> None:
        self._timer = threading.Timer(LEASE_SECONDS / 3, self._renew)
        self._timer.name, self._timer.daemon = "voice-context-leases", True
        with suppress(RuntimeError):  # Python is shutting down.
            self._timer.start()

    def _renew(self) -> None:
        with self._guard:
            for activity, session in self._held:
                activity.add("renewed", {"session": session})
            if self._held:
                self._schedule()


_leases = _Leases()


def _is_held_elsewhere(lease: Lease) -> bool:
    if lease.until is not None and lease.until < time.time():
        return False
    if lease.host not in ("", host_name()):
        return True
    if lease.pid == os.getpid():
        return False
    running = is_running(lease.pid)  # On this machine a killed process need not be waited out.
    return lease.until is not None if running is None else running
