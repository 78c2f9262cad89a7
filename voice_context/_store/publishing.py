"""Adopt, commit, publish: the steps that one write lock covers."""

import logging
import time
from datetime import datetime, timedelta
from pathlib import Path

from voice_context import _limits
from voice_context._errors import InputError
from voice_context._store import statefile
from voice_context._store.cleaning import Cleaner
from voice_context._store.faults import FAULTS, explain
from voice_context._store.journal import Journal
from voice_context._store.merge import Merge, plan
from voice_context._store.parsing import parse
from voice_context._store.statefile import Snapshot, StateFile
from voice_context._times import Clock, from_epoch

_ROUNDS = 10  # Edits caught in one publish. A later one waits, displaced, for the next writer.

log = logging.getLogger("voice_context")


def plan_edit(
    found: Snapshot, journal: Journal, cleaner: Cleaner, size: int, now: datetime
) -> tuple[Merge, int | None]:
    """The merge for a file, and the revision that it names. Raises InputError if it is broken."""
    edit = parse(found.content, cleaner, now + timedelta(seconds=_limits.CLOCK_SKEW_SECONDS))
    return plan(edit, from_epoch(found.modified), journal, size, now), edit.revision


class Publisher:
    def __init__(
        self, directory: Path, journal: Journal, cleaner: Cleaner, size: int, clock: Clock
    ) -> None:
        self._file = StateFile(directory)
        self._journal, self._cleaner, self._size, self._clock = journal, cleaner, size, clock
        self._published: bytes | None = None

    def adopt(self) -> None:
        """Take in what a crash left displaced, then the file itself."""
        self._adopt_displaced()
        if found := statefile.read(self._file.path):
            self._published = found.content
            # A broken file is dealt with once it is displaced; its editor may yet finish.
            self._adopt(found)

    def commit(self) -> None:
        """Raises only while nothing is committed: after that, the next writer can publish."""
        staged = self._stage_and_commit()
        try:
            for _ in range(_ROUNDS):
                if staged is None:
                    self._file.discard_displaced()
                    return
                self._file.publish()
                self._published = staged
                self._journal.db.execute("BEGIN IMMEDIATE")
                if self._adopt_displaced():
                    staged = self._stage_and_commit()
                else:
                    self._journal.db.commit()
                    staged = None
        except FAULTS as error:
            self._journal.db.rollback()
            problem = explain(error, self._file.directory)
            log.warning("Recorded, but the state file is behind the journal. %s", problem)

    def _stage_and_commit(self) -> bytes | None:
        journal, size = self._journal, self._size
        window = journal.new_revision(size) if journal.changed else journal.window(size)
        content = statefile.render(window) if window.updated_at else self._published
        if content is None or content == self._published:
            journal.db.commit()
            return None
        journal.mark_seen(content)
        self._file.stage(content)
        journal.db.commit()
        return content

    def _adopt_displaced(self) -> bool:
        """Whether the displaced file held an edit."""
        for attempt in range(10):
            found = statefile.read(self._file.displaced)
            if found is None or self._journal.has_seen(found.content):
                return False
            if (reason := self._adopt(found)) is None:
                return True
            if time.time() - found.modified > 1:
                break
            time.sleep(0.002 * attempt)  # An editor that writes in place may be halfway.
        now = self._clock()
        aside = self._file.set_aside(now, self._cleaner.masked)
        message = self._cleaner.masked(f"The state file was set aside as {aside.name}: {reason}.")
        log.warning("%s", message)
        self._journal.log("problem", now, {"message": message})
        return False

    def _adopt(self, found: Snapshot) -> str | None:
        """Merge a file into the journal, once. Returns why not, if it is broken."""
        journal = self._journal
        if journal.has_seen(found.content):
            return None
        try:
            merge, revision = plan_edit(found, journal, self._cleaner, self._size, self._clock())
        except InputError as error:
            return str(error).rstrip(".")
        journal.continue_from(revision or 0)
        merge.adopt(journal, self._size)
        journal.mark_seen(found.content)
        return None
