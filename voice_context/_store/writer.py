"""The writing operations: check the input, then change the journal."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar, cast

from voice_context import _limits
from voice_context._errors import InputError
from voice_context._records import Item, ItemType, Json, Role, Status, Turn
from voice_context._store import places, sessions
from voice_context._store.forgetting import apply_retention
from voice_context._store.journal import Journal, identity_of, new_id, write_key
from voice_context._store.store import Store
from voice_context._text import checked_label
from voice_context._times import iso

Record = TypeVar("Record", bound=Item | Turn | None)


@dataclass(frozen=True)
class Stamp:
    """The arguments that every writer takes."""

    at: datetime | None
    source: str | None
    key: str | None


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._clean = store.cleaner

    def stamp(self, at: object, source: object, key: object) -> Stamp:
        return Stamp(
            at=None if at is None else self._checked_time(at),
            source=self._clean.optional("source", source, _limits.LABEL_CHARS) or None,
            key=None if key is None else checked_label("key", key),
        )

    def _checked_time(self, at: object) -> datetime:
        if not isinstance(at, datetime) or at.utcoffset() is None or at.year <= 1970:
            raise InputError(f"at must be a datetime after 1970 with a time zone, not {at!r:.80}.")
        now = self._store.clock()
        if at > now + timedelta(seconds=_limits.CLOCK_SKEW_SECONDS):
            raise InputError(f"at is in the future ({at}; it is now {iso(now)}). Check its zone.")
        return at.astimezone(UTC)

    def add_draft(
        self, name: str, summary: object, path: object, text: object, stamp: Stamp
    ) -> Item:
        if isinstance(path, os.PathLike):
            path = os.fspath(path)
        name = self._clean.required("name", name, _limits.LABEL_CHARS)
        given = {
            "name": name,
            "summary": self._clean.optional("summary", summary),
            "path": self._clean.optional("path", path),
            "captured": "",
        }
        place = None
        if text is None and path:
            place, text = places.read_draft(str(path), self._store.directory.parent)
        body = self._clean.body(text)

        def write(journal: Journal, at: datetime) -> Item:
            earlier = self._same_draft(journal, name, place)
            draft = self.item("draft", given, at, stamp, earlier)
            if place:
                places.remember(journal, place, draft)
            if not (earlier and _predates(stamp, earlier)):
                return journal.put(draft, body)
            # It arrived late: keep it, but behind the newer version.
            newer_text = journal.text(earlier.id, earlier.version)
            journal.put(draft, body)
            journal.put(replace(earlier, version=draft.version + 1), newer_text)
            return replace(draft, status="superseded")

        return self.once("add_draft", stamp, write)

    def _same_draft(self, journal: Journal, name: str, place: Path | None) -> Item | None:
        """The draft of this name, or the one that a hook made of this file."""
        named = self._named(journal, name)
        if place is None or (named and not named.captured):
            return named
        captured = places.draft_at(journal, place, self._store.directory.parent)
        return captured if captured and captured.captured else None

    def _named(self, journal: Journal, name: str) -> Item | None:
        """Another project's draft of that name is another draft."""
        project = self._store.settings.project
        drafts = [
            draft
            for draft in journal.items(
                "type = 'draft' AND identity = ? AND latest ORDER BY row DESC",
                identity_of("draft", {"name": name}),
            )
            if not project or draft.fields.get("project") in (None, project)
        ]
        return min(drafts, key=lambda d: (d.status != "active", d.captured), default=None)

    def close_draft(self, name: str, stamp: Stamp) -> Item:
        name = self._clean.required("name", name, _limits.LABEL_CHARS)

        def write(journal: Journal, at: datetime) -> Item:
            draft = self._named(journal, name) or journal.item(name)
            if draft is None or draft.type != "draft":
                names = ", ".join(repr(item.title) for item in journal.shown("draft", 10))
                raise InputError(f"There is no draft named {name!r}. Active: {names or 'none'}.")
            return journal.retire(draft, "closed", at) if draft.status == "active" else draft

        return self.once("close_draft", stamp, write)

    def set_pending(self, what: str, kind: object, where: object, stamp: Stamp) -> Item:
        given = {
            "kind": self._clean.optional("kind", kind, _limits.LABEL_CHARS) or "other",
            "what": self._clean.required("what", what),
            "where": self._clean.optional("where", where),
        }

        def write(journal: Journal, at: datetime) -> Item:
            action, others = self.item("action", given, at, stamp), journal.active_actions()
            if any(_predates(stamp, other) for other in others):  # Of two, the later one wins.
                return journal.put(replace(action, status="superseded"))
            for other in others:
                journal.retire(other, "superseded", at)
            return journal.put(action)

        return self.once("set_pending", stamp, write)

    def clear_pending(self, outcome: Status, id: object, stamp: Stamp) -> Item | None:
        if outcome not in ("done", "cancelled"):
            raise InputError(f"outcome must be 'done' or 'cancelled', not {outcome!r:.80}.")
        wanted = None if id is None else checked_label("id", id)

        def write(journal: Journal, at: datetime) -> Item | None:
            current = next((a for a in journal.active_actions() if wanted in (None, a.id)), None)
            if current is None or (wanted is None and _predates(stamp, current)):
                return None
            return journal.retire(current, outcome, at)

        return self.once("clear_pending", stamp, write)

    def add_result(self, subject: str, task_id: object, text: object, stamp: Stamp) -> Item:
        given = {
            "task_id": self._clean.optional("task_id", task_id, _limits.LABEL_CHARS),
            "subject": self._clean.required("subject", subject),
        }
        body = self._clean.body(text)

        def write(journal: Journal, at: datetime) -> Item:
            return journal.put(self.item("result", given, at, stamp), body)

        return self.once("add_result", stamp, write)

    def spoken_text(self, text: object) -> str:
        return self._clean.optional("text", "" if text is None else text, _limits.TURN_CHARS) or ""

    def add_turn(
        self, role: Role, text: str, session: str, speaker: object, interrupted: bool, stamp: Stamp
    ) -> Turn | None:
        if role not in ("user", "assistant"):
            raise InputError(f"role must be 'user' or 'assistant', not {role!r:.80}.")
        turn = Turn(
            id=new_id("turn"),
            role=role,
            text=self.spoken_text(text),
            at=stamp.at or self._store.clock(),
            session=self._clean.required("session", session, _limits.LABEL_CHARS),
            speaker=self._clean.optional("speaker", speaker, _limits.LABEL_CHARS) or None,
            source=stamp.source,
            interrupted=bool(interrupted),
        )
        if not turn.text:
            return None
        with self._store.recording() as journal:
            if journal.paused():
                return None
            kept = _keyed(journal, "add_turn", stamp, journal.turn, lambda: journal.put_turn(turn))
        apply_retention(self._store)
        self._store.on_talk(1)
        return kept

    def mark_interrupted(self, id: str) -> None:
        with self._store.recording() as journal:
            journal.mark_interrupted(id)

    def set_paused(self, paused: bool) -> None:
        with self._store.recording() as journal:
            journal.set_paused(paused, self._store.clock())

    def reset(self) -> None:
        with self._store.writing() as journal:
            now = self._store.clock()
            journal.retire_all(now)
            sessions.set_aside_talk(journal)
            journal.touch(now)
            journal.log("reset", now, {})

    def item(
        self, type: ItemType, given: Json, at: datetime, stamp: Stamp, earlier: Item | None = None
    ) -> Item:
        """A new item, or the next version of `earlier`. None keeps a field and "" clears it."""
        given = {**given, "project": self._store.settings.project}
        fields = dict(earlier.fields) if earlier else {}
        fields |= {name: value for name, value in given.items() if value is not None}
        return Item(
            id=earlier.id if earlier else new_id(type),
            type=type,
            status="done" if type == "result" else "active",
            at=at,
            fields={
                name: value for name, value in fields.items() if value != "" or name not in given
            },
            source=stamp.source,
            version=earlier.version + 1 if earlier else 1,
        )

    def once(
        self, operation: str, stamp: Stamp, write: Callable[[Journal, datetime], Record]
    ) -> Record:
        with self._store.writing() as journal:
            now = self._store.clock()  # Under the lock, so that times follow the order of writes.

            def write_and_touch() -> Record:
                before = journal.db.total_changes
                record = write(journal, stamp.at or now)
                if journal.db.total_changes != before:
                    journal.touch(stamp.at or now)
                return record

            record = _keyed(journal, operation, stamp, journal.item, write_and_touch)
        apply_retention(self._store)
        return record


def _predates(stamp: Stamp, item: Item) -> bool:
    """By whole seconds, as times often come in them."""
    return stamp.at is not None and stamp.at < item.at.replace(microsecond=0)


def _keyed(
    journal: Journal,
    operation: str,
    stamp: Stamp,
    load: Callable[[str], object],
    write: Callable[[], Record],
) -> Record:
    """Write, unless this key has been used: then give what that write recorded."""
    if stamp.key is None:
        return write()
    key = write_key(operation, stamp.key)
    if earlier := journal.keyed(key):
        return cast(Record, load(earlier[0]) if earlier[0] else None)
    record = write()
    journal.remember_key(key, getattr(record, "id", None))
    return record
