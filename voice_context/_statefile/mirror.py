"""Keeps the state file level with the journal, in both directions."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from voice_context._base import limits
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import InputError, StoreError
from voice_context._base.files import Snapshot, read_file
from voice_context._base.lazy import cached_property
from voice_context._base.locate import STATE_FILE
from voice_context._base.problems import Problem
from voice_context._base.records import Item, Window
from voice_context._base.text import decode
from voice_context._base.times import Clock, from_epoch
from voice_context._db.sqlite import VANISHED, explain
from voice_context._journal.journal import Journal
from voice_context._journal.values import dumps
from voice_context._statefile.file import StateFile, render
from voice_context._statefile.merge import Merge, plan
from voice_context._statefile.parsing import parse

_ROUNDS = 10  # Edits caught in one publish. A later one waits, displaced, for the next writer.

log = logging.getLogger("voice_context")


@dataclass(frozen=True)
class Mirror:
    directory: Path
    cleaner: Cleaner
    size: int
    clock: Clock

    @cached_property
    def _path(self) -> str:
        return os.path.join(self.directory, STATE_FILE)

    def read(self) -> Snapshot | str | None:
        """The file, or why it cannot be read."""
        try:
            return read_file(self._path)
        except OSError as error:
            return error.strerror or str(error)

    def revision(self) -> int:
        """The one that the file names, or 0."""
        found = self.read()
        start = found.content[:100] if isinstance(found, Snapshot) else b""
        named = re.search(rb'"revision": (\d{1,15})\b', start)
        return int(named[1]) if named else 0

    def is_level(self, journal: Journal, window: Window) -> bool:
        found = read_file(self._path)
        # By revision, not content: two processes with different window sizes must not take turns.
        start = b'{\n  "revision": %d,' % window.revision
        return bool(
            found and found.content.startswith(start) and journal.revisions.has_seen(found.content)
        )

    def preview(
        self, journal: Journal, window: Window, found: Snapshot | str, last_good: Window
    ) -> Window:
        """The window as it will be once the file is adopted."""
        if isinstance(found, Snapshot):
            if journal.revisions.has_seen(found.content):
                return window
            try:
                merge, revision = self.plan(found, journal)
                vanished = bool(revision and not window.revision)
                return replace(merge.preview(window, self.size), vanished=vanished)
            except InputError as error:
                found = self.cleaner.masked(str(error)).rstrip(".")
        is_current = last_good.from_journal and last_good.revision == window.revision
        if is_current and last_good.updated_at:  # It may hold an unadopted edit.
            window = replace(last_good, paused=window.paused, erasures=window.erasures)
        return replace(
            window, problem=f"{STATE_FILE} cannot be read: {found}. Fix it, or write to replace it."
        )

    def plan(self, found: Snapshot, journal: Journal) -> tuple[Merge, int | None]:
        """The merge for a file, and the revision that it names. A broken one is an InputError."""
        now = self.clock()
        latest = now + timedelta(seconds=limits.CLOCK_SKEW_SECONDS)
        edit = parse(found.content, self.cleaner, latest)
        return plan(edit, from_epoch(found.modified), journal, self.size, now), edit.revision

    @contextmanager
    def kept_level(self, journal: Journal) -> Iterator[None]:
        """Under the write lock: adopt any edit, let the caller write, commit, publish."""
        publisher = _Publisher(self, journal)
        publisher.adopt()
        yield
        publisher.commit()

    def remove_copies(self, items: list[Item], before: datetime | None) -> None:
        """State files that were set aside as broken, if they hold these items or are older."""
        signs = {sign for item in items for sign in (item.id, dumps(item.title)[1:-1]) if sign}
        for path in StateFile(self.directory).broken_copies():
            found = read_file(path)
            text = decode(found.content) if found else ""
            too_old = found and before and found.modified < before.timestamp()
            if too_old or any(sign in text for sign in signs):
                path.unlink(missing_ok=True)


class _Publisher:
    def __init__(self, mirror: Mirror, journal: Journal) -> None:
        self._mirror, self._journal, self._file = mirror, journal, StateFile(mirror.directory)
        self._published: bytes | None = None
        self._seen: bytes | None = None
        """The last content that the journal was found to know, to spare asking again."""

    def adopt(self) -> None:
        """Take in what a crash left displaced, then the file itself."""
        self._adopt_displaced()
        if found := read_file(self._file.path):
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
                if self._adopt_displaced():
                    staged = self._stage_and_commit()
                else:
                    self._journal.commit()
                    staged = None
        except (OSError, StoreError) as error:
            self._journal.roll_back()
            problem = explain(error, self._file.directory) if isinstance(error, OSError) else error
            log.warning("Recorded, but the state file is behind the journal. %s", problem)

    def _stage_and_commit(self) -> bytes | None:
        journal = self._journal
        journal.state.revision += journal.changed
        window = journal.window(self._mirror.size)
        if journal.changed:
            journal.revisions.add(window)
            journal.changed = False
        content = render(window) if window.updated_at else self._published
        if content is None or content == self._published:
            journal.commit()
            return None
        journal.revisions.mark_seen(content)
        self._file.stage(content)
        journal.commit()
        return content

    def _adopt_displaced(self) -> bool:
        """Whether the displaced file held an edit."""
        for attempt in range(10):
            found = read_file(self._file.displaced)
            if found is None or self._has_seen(found):
                return False
            if (reason := self._adopt(found)) is None:
                return True
            if time.time() - found.modified > 1:
                break
            time.sleep(0.002 * attempt)  # An editor that writes in place may be halfway.
        aside = self._file.set_aside(self._mirror.clock(), self._mirror.cleaner.masked)
        self._report(f"The state file was set aside as {aside.name}: {reason}.")
        return False

    def _has_seen(self, found: Snapshot) -> bool:
        if found.content != self._seen and self._journal.revisions.has_seen(found.content):
            self._seen = found.content
        return found.content == self._seen

    def _report(self, cause: str) -> None:
        data = Problem.STORE_FAULT.to_json(self._mirror.cleaner.masked(cause))
        log.warning("%(message)s (%(code)s)", data)
        self._journal.events.add("problem", self._mirror.clock(), data)

    def _adopt(self, found: Snapshot) -> str | None:
        """Merge a file into the journal, once. Returns why not, if it is broken."""
        journal = self._journal
        if self._has_seen(found):
            return None
        try:
            merge, revision = self._mirror.plan(found, journal)
        except InputError as error:
            return str(error).rstrip(".")
        if revision and journal.state.revision == 0:
            self._report(VANISHED)
            journal.state.revision = revision  # So that none of its revisions is mistaken.
        merge.adopt(journal, self._mirror.size)
        journal.revisions.mark_seen(found.content)
        return None
