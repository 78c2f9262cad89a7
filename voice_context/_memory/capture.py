"""What hooks record unasked: items, which give way to deliberate ones."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from voice_context._base import limits
from voice_context._base.records import APPROVAL, Item, ItemType, Json, Status
from voice_context._base.text import shorten
from voice_context._journal.journal import Journal
from voice_context._memory.draft_files import draft_at, remember_file
from voice_context._memory.gate import Gate
from voice_context._memory.memory import Memory
from voice_context._memory.writer import Record, Stamp, Writer

# An agent that records a paste and then copies its text has done one thing, not two.
_SAME_PASTE = timedelta(minutes=2)
_DRAFTS_CHECKED = 50


class Capture:
    def __init__(self, memory: Memory, source: str, gate: Gate | None = None) -> None:
        self._memory, self._source, self._writer = memory, source, Writer(memory, gate)

    def _fields(self, **given: str | None) -> Json:
        """Cut to fit rather than refused: nobody is there to read an error."""
        clean, limit = self._memory.cleaner, limits.LABEL_CHARS
        fields: Json = {}
        for name, value in given.items():
            text = clean.optional(name, value and value[: 2 * limit], 2 * limit)
            fields[name] = text and shorten(text, limit)
        return fields | {"captured": True}

    def _body(self, text: str | None) -> str | None:
        return self._memory.cleaner.body(text and text[: limits.GIVEN_TEXT_CHARS])

    def draft(self, place: Path, path: str, name: str, summary: str | None, text: str) -> Item:
        place, body = Path(os.path.realpath(place)), self._body(text)
        given = self._fields(name=name, summary=summary or "", path=path)
        stamp = self._writer.stamp(None, self._source, None)

        def write(journal: Journal, at: datetime) -> Item:
            earlier = draft_at(journal, place, self._memory.project_folder)
            if earlier and journal.items.text(earlier.id, earlier.version) == body:
                return earlier
            fields = given
            if earlier and not earlier.captured:
                fields = {"summary": earlier.fields.get("summary") or given["summary"]}
            draft = journal.items.put(self._writer.item("draft", fields, at, stamp, earlier), body)
            remember_file(journal, place, draft)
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
            for last in [] if new_work else journal.items.page("result", 1, ended=True):
                if _gist(last, journal.items.text(last.id, last.version)) == _gist(result, body):
                    return last
            return journal.items.put(result, body)

        return self._once("captured result", stamp, write)

    def tool_result(
        self, subject: str, text: str, call: str, at: datetime | None, key: str | None
    ) -> None:
        given, body = self._fields(subject=subject, call=call), self._body(text)
        stamp = self._writer.stamp(at, self._source, key)

        def write(journal: Journal, at: datetime) -> None:
            journal.items.put(self._writer.item("result", given, at, stamp), body)

        self._writer.once("tool result", stamp, write)

    def approval(self, what: str, where: str | None, *, key: str) -> Item | None:
        """Shown in place of the pending action, which stays active beneath it."""
        return self._add("action", self._fields(kind=APPROVAL, what=what, where=where), None, key)

    def answered(self, id: str, outcome: Status = "done") -> Item | None:
        def write(journal: Journal, at: datetime) -> Item | None:
            approval = journal.items.get(id)
            active = approval and approval.status == "active"
            return journal.items.retire(approval, outcome, at) if approval and active else None

        return self._once("answered", self._writer.stamp(None, self._source, None), write)

    def clipboard(self, what: str, text: str | None, *, key: str) -> Item:
        given, body = self._fields(kind="paste", what=what), self._body(text)
        stamp = self._writer.stamp(None, self._source, key)

        def write(journal: Journal, at: datetime) -> Item:
            action = self._writer.item("action", given, at, stamp)
            beneath = journal.items.rivals_of(action)
            if any(not each.captured and at - each.at < _SAME_PASTE for each in beneath):
                return journal.items.put(replace(action, status="superseded"), body)
            for each in beneath:
                journal.items.retire(each, "superseded", at)
            return journal.items.put(action, body)

        return self._once("clipboard", stamp, write)

    def _add(self, type: ItemType, given: Json, text: str | None, key: str) -> Item:
        stamp, body = self._writer.stamp(None, self._source, key), self._body(text)

        def write(journal: Journal, at: datetime) -> Item:
            return journal.items.put(self._writer.item(type, given, at, stamp), body)

        return self._once(f"captured {type}", stamp, write)

    def close_missing_drafts(self) -> None:
        """For a caller with nothing to write. It takes the lock only if there is a need."""
        if any(map(self._missing_file, self._memory.window().of("draft"))):
            self._once("tidy", self._writer.stamp(None, self._source, None), lambda *_: None)

    def _once(
        self, operation: str, stamp: Stamp, write: Callable[[Journal, datetime], Record]
    ) -> Record:
        """No event reliably tells of a rename or a deletion, so every write looks for them."""

        def tidy_and_write(journal: Journal, at: datetime) -> Record:
            for draft in journal.items.shown("draft", _DRAFTS_CHECKED):
                place = self._missing_file(draft)
                # A path that was masked, cut or imported never named a file here.
                known = place and draft_at(journal, place, self._memory.project_folder)
                if known and known.id == draft.id:
                    journal.items.retire(draft, "closed", at)
            return write(journal, at)

        return self._writer.once(operation, stamp, tidy_and_write)

    def _missing_file(self, draft: Item) -> Path | None:
        path = draft.fields.get("path")
        if not (draft.captured and isinstance(path, str)):
            return None
        place = self._memory.project_folder / path
        try:
            place.stat()
        except (FileNotFoundError, NotADirectoryError):
            return Path(os.path.realpath(place))
        except (OSError, ValueError):
            pass  # Out of reach is not gone.
        return None


def _gist(result: Item, text: str | None) -> tuple[object, str]:
    """A loop that says the same on every pass, but for the time, has said it once."""
    times = r"\d\d?:\d\d(:\d\d)?|(?i:pass|iteration|cycle|tick) #?\d+"
    return result.fields.get("project"), re.sub(times, "", f"{result.title}\n{text or ''}")
