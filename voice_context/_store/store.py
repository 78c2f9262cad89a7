"""One state directory: its transactions, and the window that readers get."""

import atexit
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from voice_context import _limits
from voice_context._errors import InputError, StoreError
from voice_context._locate import JOURNAL_FILE, STATE_FILE
from voice_context._records import Event, Json, Window
from voice_context._settings import Settings
from voice_context._store import connections, sessions, statefile
from voice_context._store.background import Worker
from voice_context._store.cleaning import Cleaner
from voice_context._store.faults import FAULTS, explain
from voice_context._store.journal import Journal
from voice_context._store.lock import file_lock
from voice_context._store.migrations import migrate
from voice_context._store.publishing import Publisher, plan_edit
from voice_context._store.statefile import Snapshot
from voice_context._times import Clock

SIGNAL_FILE = ".changed"
WRITE_LOCK_FILE = ".lock"

Note = tuple[str, datetime, Json]

# Records what readers did, so that they need not wait for the write lock.
recorder: Worker[Note] = Worker("notes")
atexit.register(recorder.flush)

log = logging.getLogger("voice_context")


class Store:
    def __init__(self, directory: Path, settings: Settings, clock: Clock) -> None:
        self.directory, self.settings, self.clock = directory, settings, clock
        self.cleaner = Cleaner(settings.mask_secrets)
        self.on_talk: Callable[[int], None] = lambda turns: None
        """Told how many turns have been added, so that they get summarised."""
        self._journal_path = os.path.join(directory, JOURNAL_FILE)
        self._file_path = os.path.join(directory, STATE_FILE)
        self._cached: tuple[object, Window] = (None, Window())
        self._reported: dict[str, datetime] = {}

    def close(self) -> None:
        self.flush_notes()
        connections.release(self._journal_path)

    @contextmanager
    def reading(self) -> Iterator[Journal]:
        """A consistent view that waits for no writer. Empty if there is no journal yet."""
        try:
            address = self._address()
            with connections.borrowed(address) if address else connections.empty() as db:
                db.execute("BEGIN")
                yield Journal(db)
        except FAULTS as error:
            raise explain(error, self.directory) from error

    @contextmanager
    def recording(self, patience: float = _limits.LOCK_SECONDS) -> Iterator[Journal]:
        """A transaction for what the state file does not show, such as turns."""
        try:
            self.make_directory()
            with file_lock(self.directory / WRITE_LOCK_FILE, patience):
                if (address := self._address()) is None:
                    connections.create(self._journal_path)
                    address = (self._journal_path, os.stat(self._journal_path).st_ino)
                with connections.borrowed(address) as db:
                    migrate(db)  # A newer release may have upgraded it since we connected.
                    connections.begin_writing(db, patience)
                    yield Journal(db)
                    db.commit()
        except FAULTS as error:
            raise explain(error, self.directory) from error
        self.signal()

    def signal(self) -> None:
        """Wake the watchers. SQLite's own files change before a commit is visible, too early."""
        with suppress(OSError):
            descriptor = os.open(self.directory / SIGNAL_FILE, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, b"\n")
            finally:
                os.close(descriptor)

    @contextmanager
    def writing(self, patience: float = _limits.LOCK_SECONDS) -> Iterator[Journal]:
        """A transaction that first adopts direct edits and then publishes the file."""
        with self.recording(patience) as journal:
            size = self.settings.window_size
            publisher = Publisher(self.directory, journal, self.cleaner, size, self.clock)
            publisher.adopt()
            yield journal
            publisher.commit()

    def make_directory(self) -> None:
        if not os.path.isdir(self.directory):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def prepare(self) -> None:
        """Create the journal and adopt a found file now, so that any fault shows at once."""
        with self.recording():
            pass
        self.catch_up(_limits.LOCK_SECONDS)

    def catch_up(self, patience: float = 0) -> None:
        """Adopt a direct edit, or publish again a file that is missing or behind.

        A broken file is left for the next writer, as someone may be in the middle of fixing it.
        """
        window = self.window()
        if window.problem or window.updated_at is None:
            return
        try:
            found = statefile.read(self._file_path)
            with self.reading() as journal:
                if found and journal.has_seen(found.content) and _shows(found, window):
                    return
            with self.writing(patience):
                pass
        except OSError as error:
            raise explain(error, self.directory) from error
        except StoreError as error:
            if not isinstance(error.__cause__, TimeoutError):  # The lock's holder will do it.
                raise

    def window(self) -> Window:
        """The current state, with any unadopted edit merged in memory. Never raises or waits."""
        found, unreadable = None, None
        try:
            # The file comes first: the journal then knows any revision that it can be.
            found = statefile.read(self._file_path)
        except OSError as error:
            unreadable = error.strerror or str(error)
        try:
            key = (found, unreadable, self._stamp())
            cached_key, window = self._cached
            if key != cached_key:
                with self.reading() as journal:
                    window = self._merged(journal, found, unreadable)
                self._cached = (key, window)
        except (StoreError, *FAULTS) as error:
            fault = error if isinstance(error, StoreError) else explain(error, self.directory)
            cached_key, window = self._cached
            if (key := (found, unreadable, str(fault))) != cached_key:
                with connections.empty() as db:
                    window = self._merged(Journal(db), found, unreadable)
                window = replace(window, problem=str(fault), from_journal=False)
                self._cached = (key, window)
        if window.problem:
            self.report(window.problem)
        return window

    def _merged(self, journal: Journal, found: Snapshot | None, unreadable: str | None) -> Window:
        size = self.settings.window_size
        window = replace(journal.window(size), ended=journal.ended())
        if found and not journal.has_seen(found.content):
            try:
                merge, _ = plan_edit(found, journal, self.cleaner, size, self.clock())
                return merge.preview(window, size)
            except InputError as error:
                unreadable = self.cleaner.masked(str(error)).rstrip(".")
        if unreadable is None:
            return window
        last_good = self._cached[1]
        if (
            last_good.updated_at
            and last_good.from_journal
            and last_good.revision == window.revision
        ):
            window = replace(last_good, paused=window.paused)  # It may hold an unadopted edit.
        problem = f"{STATE_FILE} cannot be read: {unreadable}. Fix it, or write to replace it."
        return replace(window, problem=problem)

    def _address(self) -> connections.Address | None:
        try:
            return self._journal_path, os.stat(self._journal_path).st_ino
        except FileNotFoundError:
            return None

    def _stamp(self) -> object:
        # Spelled out, not through `reading`: every tool call and injection passes here.
        if (address := self._address()) is None:
            return None
        db = connections.take(address)
        try:
            return address, Journal(db).stamp()
        finally:
            connections.give_back(address, db)

    def events(self, after: int, limit: int) -> list[Event]:
        if self._address() is None:
            return []
        with self.reading() as journal:
            return journal.events(after, limit)

    def last_seq(self) -> int:
        if self._address() is None:
            return 0
        with self.reading() as journal:
            return journal.last_seq()

    def note(self, kind: str, data: Json) -> None:
        """Add an event to the live view, later and from another thread."""
        if kind.startswith("session_"):
            sessions.track_here(self.directory, kind, data["session"])
        recorder.add(self._record_notes, (kind, self.clock(), data))

    def flush_notes(self) -> None:
        recorder.flush()

    def _record_notes(self, notes: list[Note]) -> None:
        starts = any(kind == "session_started" for kind, _, _ in notes)
        if not starts and not os.path.isdir(self.directory):
            return  # Reading never creates a directory, nor brings back a deleted one.
        with self.recording() as journal:
            for kind, at, data in notes:
                data = self.cleaner.json(data, -_limits.NESTING)
                journal.log(kind, at, data)
                sessions.track(journal, kind, data.get("session"), at)
        # A model is being served, perhaps with no writer about. An edit must be dated while it is
        # new: the next one moves `updated_at`, and would make an old action look fresh.
        self.catch_up()

    def report(self, message: str, session: str | None = None) -> None:
        """Say in the log and the live view that we are degraded; the same thing once a minute."""
        now = self.clock()
        self._reported = {
            said: at for said, at in self._reported.items() if now - at < timedelta(minutes=1)
        }
        if message not in self._reported:
            self._reported = {**self._reported, message: now}
            log.warning("%s", self.cleaner.masked(message))
            self.note("problem", {"message": message, "session": session})

    @contextmanager
    def tolerating(self, consequence: str, session: str | None = None) -> Iterator[None]:
        """Report any fault inside and go on: none may end a call."""
        try:
            yield
        except Exception as error:
            log.debug("%s", consequence, exc_info=True)
            self.report(f"{consequence}: {str(error) or type(error).__name__}", session)


def _shows(found: Snapshot, window: Window) -> bool:
    # By revision, not content: two processes with different window sizes must not take turns.
    return found.content.startswith(b'{\n  "revision": %d,' % window.revision)
