"""Writes that hooks make unasked. They give way to what was recorded on purpose."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from voice_context import _limits
from voice_context._records import APPROVAL, Item, ItemType, Json, Status
from voice_context._store import places
from voice_context._store.journal import Journal
from voice_context._store.store import Store
from voice_context._store.writer import Record, Stamp, Writer
from voice_context._text import shorten

# An agent that records a paste and then copies its text has done one thing, not two.
_SAME_PASTE = timedelta(minutes=2)
_DRAFTS_CHECKED = 50


class Capture:
    def __init__(self, store: Store, source: str) -> None:
        self._store, self._source, self._writer = store, source, Writer(store)

    def _fields(self, **given: str | None) -> Json:
        """Cut to fit rather than refused: nobody is there to read an error."""
        clean, limit = self._store.cleaner, _limits.LABEL_CHARS
        texts = {
            name: clean.optional(name, v and v[: 2 * limit], 2 * limit) for name, v in given.items()
        }
        return {name: text and shorten(text, limit) for name, text in texts.items()} | {
            "captured": True
        }

    def _body(self, text: str | None) -> str | None:
        return self._store.cleaner.body(text and text[: _limits.GIVEN_TEXT_CHARS])

    def draft(self, place: Path, path: str, name: str, summary: str | None, text: str) -> Item:
        place, body = Path(os.path.realpath(place)), self._body(text)
        given = self._fields(name=name, summary=summary or "", path=path)
        stamp = self._writer.stamp(None, self._source, None)

        def write(journal: Journal, at: datetime) -> Item:
            earlier = places.draft_at(journal, place, self._store.directory.parent)
            if earlier and journal.text(earlier.id, earlier.version) == body:
                return earlier
            fields = given
            if earlier and not earlier.captured:
                fields = {"summary": earlier.fields.get("summary") or given["summary"]}
            draft = journal.put(self._writer.item("draft", fields, at, stamp, earlier), body)
            places.remember(journal, place, draft)
            return draft

        return self._once("draft", stamp, write)

    def result(
        self, subject: str, text: str | None, *, task_id: str | None = None, key: str
    ) -> Item:
        return self._add("result", self._fields(task_id=task_id, subject=subject), text, key)

    def reply(self, subject: str, text: str, *, key: str, new_work: bool) -> Item:
        """Without `new_work`, saying what the newest result says adds nothing."""
        given, body = self._fields(subject=subject), self._body(text)
        stamp = self._writer.stamp(None, self._source, key)

        def write(journal: Journal, at: datetime) -> Item:
            result = self._writer.item("result", given, at, stamp)
            for last in journal.items("type = 'result' AND latest ORDER BY row DESC LIMIT 1"):
                same = _timeless(journal.text(last.id, last.version)) == _timeless(body)
                if (
                    same
                    and not new_work
                    and last.fields.get("project") == result.fields.get("project")
                ):
                    return last
            return journal.put(result, body)

        return self._once("captured result", stamp, write)

    def approval(self, what: str, where: str | None, *, key: str) -> Item | None:
        """Shown in place of the pending action, which stays active beneath it."""
        return self._add("action", self._fields(kind=APPROVAL, what=what, where=where), None, key)

    def answered(self, id: str, outcome: Status = "done") -> Item | None:
        def write(journal: Journal, at: datetime) -> Item | None:
            approval = journal.item(id)
            active = approval and approval.status == "active"
            return journal.retire(approval, outcome, at) if approval and active else None

        return self._once("answered", self._writer.stamp(None, self._source, None), write)

    def clipboard(self, what: str, text: str | None, *, key: str) -> Item:
        given, body = self._fields(kind="paste", what=what), self._body(text)
        stamp = self._writer.stamp(None, self._source, key)

        def write(journal: Journal, at: datetime) -> Item:
            action = self._writer.item("action", given, at, stamp)
            beneath = [each for each in journal.active_actions() if not each.is_approval]
            if any(not each.captured and at - each.at < _SAME_PASTE for each in beneath):
                return journal.put(replace(action, status="superseded"), body)
            for each in beneath:
                journal.retire(each, "superseded", at)
            return journal.put(action, body)

        return self._once("clipboard", stamp, write)

    def _add(self, type: ItemType, given: Json, text: str | None, key: str) -> Item:
        stamp, body = self._writer.stamp(None, self._source, key), self._body(text)

        def write(journal: Journal, at: datetime) -> Item:
            return journal.put(self._writer.item(type, given, at, stamp), body)

        return self._once(f"captured {type}", stamp, write)

    def close_missing_drafts(self) -> None:
        """For a caller with nothing to write. It takes the lock only if there is a need."""
        if any(map(self._missing_file, self._store.window().of("draft"))):
            self._once("tidy", self._writer.stamp(None, self._source, None), lambda *_: None)

    def _once(
        self, operation: str, stamp: Stamp, write: Callable[[Journal, datetime], Record]
    ) -> Record:
        """No event reliably tells of a rename or a deletion, so every write looks for them."""

        def tidy_and_write(journal: Journal, at: datetime) -> Record:
            for draft in journal.shown("draft", _DRAFTS_CHECKED):
                place = self._missing_file(draft)
                # A path that was masked, cut or imported never named a file here.
                known = place and places.draft_at(journal, place, self._store.directory.parent)
                if known and known.id == draft.id:
                    journal.retire(draft, "closed", at)
            return write(journal, at)

        return self._writer.once(operation, stamp, tidy_and_write)

    def _missing_file(self, draft: Item) -> Path | None:
        path = draft.fields.get("path")
        if not (draft.captured and isinstance(path, str)):
            return None
        place = self._store.directory.parent / path
        try:
            place.stat()
        except (FileNotFoundError, NotADirectoryError):
            return Path(os.path.realpath(place))
        except (OSError, ValueError):
            pass  # Out of reach is not gone.
        return None


def _timeless(text: str | None) -> str:
    """A loop that says the same on every pass, but for the time, has said it once."""
    return re.sub(r"\d\d?:\d\d(:\d\d)?|(?i:pass|iteration|cycle|tick) #?\d+", "", text or "")
