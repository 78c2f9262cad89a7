"""The writing operations: check the input, then change the journal."""

import logging
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from voice_context._base import limits
from voice_context._base.errors import InputError
from voice_context._base.frame import without_frames
from voice_context._base.masking.secrets import MASK
from voice_context._base.records import ForeignPath, Item, ItemType, Json, Role, Status, Turn
from voice_context._base.text import checked, checked_label
from voice_context._base.times import from_epoch, iso
from voice_context._journal.journal import Journal
from voice_context._journal.values import digest, new_id
from voice_context._language.speech import spoken
from voice_context._memory.corrections import Seen
from voice_context._memory.draft_files import draft_at, read_draft, remember_file
from voice_context._memory.gate import Gate
from voice_context._memory.learned import bar_from_learning
from voice_context._memory.memory import Memory
from voice_context._memory.rivals import in_place_of, predates

Record = TypeVar("Record", bound=Item | Turn | None)

log = logging.getLogger("voice_context")


@dataclass(frozen=True)
class Stamp:
    """The arguments that every writer takes."""

    at: datetime | None
    source: str | None
    key: str | None

    def key_for(self, operation: str) -> bytes | None:
        return None if self.key is None else digest(f"{operation}\n{self.key}".encode())


class Writer:
    """With a `gate` it writes for a call, and raises `NotRecorded` if that may not."""

    def __init__(self, memory: Memory, gate: Gate | None = None) -> None:
        self._memory, self._gate = memory, gate
        self._clean = memory.cleaner

    def stamp(self, at: object, source: object, key: object) -> Stamp:
        return Stamp(
            at=None if at is None else self._checked_time(at),
            source=self._clean.optional("source", source, limits.LABEL_CHARS) or None,
            key=None if key is None else checked_label("key", key),
        )

    def _checked_time(self, at: object) -> datetime:
        if not isinstance(at, datetime) or at.utcoffset() is None or at.year <= 1970:
            raise InputError(f"at must be a datetime after 1970 with a time zone, not {at!r:.80}.")
        now = self._memory.clock()
        if at > now + timedelta(seconds=limits.CLOCK_SKEW_SECONDS):
            raise InputError(f"at is in the future ({at}; it is now {iso(now)}). Check its zone.")
        return at.astimezone(UTC)

    def add_draft(
        self, name: str, summary: object, path: object, text: object, stamp: Stamp
    ) -> Item:
        if isinstance(path, os.PathLike):
            path = os.fspath(path)
        given_name, name = name, self._clean.required("name", name, limits.LABEL_CHARS)
        given = {
            "name": name,
            "summary": self._clean.optional("summary", summary),
            "path": self._clean.optional("path", path),
            "captured": "",
        }
        place = None
        if text is None and path and not isinstance(path, ForeignPath):
            place, text = read_draft(str(path), self._memory.project_folder)
        body = self._clean.body(text)

        def write(journal: Journal, at: datetime) -> Item:
            earlier = self._same_draft(journal, name, place)
            draft = self.item("draft", given, at, stamp, earlier)
            if place:
                remember_file(journal, place, draft)
            if not (earlier and predates(stamp.at, earlier)):
                return journal.items.put(draft, body)
            # It arrived late: keep it, but behind the newer version.
            newer_text = journal.items.text(earlier.id, earlier.version)
            journal.items.put(draft, body)
            journal.items.put(replace(earlier, version=draft.version + 1), newer_text)
            return replace(draft, status="superseded")

        draft = self.once("add_draft", stamp, write)
        return _told_of_masks(draft, [given_name, summary, path, text], [*given.values(), body])

    def _same_draft(self, journal: Journal, name: str, place: Path | None) -> Item | None:
        """The draft of this name, or the one that a hook made of this file."""
        named = self._named(journal, name)
        if place is None or (named and not named.captured):
            return named
        captured = draft_at(journal, place, self._memory.project_folder)
        return captured if captured and captured.captured else None

    def _named(self, journal: Journal, name: str) -> Item | None:
        """Another project's draft of that name is another draft."""
        project = self._memory.settings.project
        drafts = [
            draft
            for draft in journal.items.drafts_named(name)
            if not project or draft.fields.get("project") in (None, project)
        ]
        return min(drafts, key=lambda d: (d.status != "active", d.captured), default=None)

    def close_draft(self, name: str, stamp: Stamp) -> Item:
        name = self._clean.required("name", name, limits.LABEL_CHARS)

        def write(journal: Journal, at: datetime) -> Item:
            draft = self._named(journal, name) or journal.items.get(name)
            notes = [] if draft else journal.items.namesakes("note", {"topic": name})
            standing = (note for note in notes if note.status == "active")
            draft = draft or max(standing, key=lambda note: note.authority, default=None)
            if draft is None or draft.type not in ("draft", "note"):
                names = ", ".join(repr(item.title) for item in journal.items.shown("draft", 10))
                raise InputError(f"There is no draft named {name!r}. Active: {names or 'none'}.")
            if draft.status != "active":
                return draft
            bar_from_learning(journal, [draft])
            return journal.items.retire(draft, "closed", at)

        return self.once("close_draft", stamp, write)

    def set_pending(self, what: str, kind: object, where: object, stamp: Stamp) -> Item:
        given = {
            "kind": self._clean.optional("kind", kind, limits.LABEL_CHARS) or "other",
            "what": self._clean.required("what", what),
            "where": self._clean.optional("where", where),
        }

        def write(journal: Journal, at: datetime) -> Item:
            action = self.item("action", given, at, stamp)
            return in_place_of(journal, action, is_dated=stamp.at is not None)

        action = self.once("set_pending", stamp, write)
        return _told_of_masks(action, [what, kind, where], given.values())

    def clear_pending(self, outcome: Status, id: object, stamp: Stamp) -> Item | None:
        if outcome not in ("done", "cancelled"):
            raise InputError(f"outcome must be 'done' or 'cancelled', not {outcome!r:.80}.")
        wanted = None if id is None else checked_label("id", id)

        def write(journal: Journal, at: datetime) -> Item | None:
            actions = journal.items.active_actions()
            current = {a.id: a for a in actions}.get(wanted) if wanted else self._own(actions)
            if current is None or (wanted is None and predates(stamp.at, current)):
                return None
            return journal.items.retire(current, outcome, at)

        return self.once("clear_pending", stamp, write)

    def _own(self, actions: list[Item]) -> Item | None:
        """Not an approval: the command that says "done" may itself have been waiting for one."""
        if (project := self._memory.settings.project) is None:
            return min(actions, key=lambda action: action.is_approval, default=None)
        ours = [
            a for a in actions if not a.is_approval and a.fields.get("project") in (project, None)
        ]
        return min(ours, key=lambda action: "project" not in action.fields, default=None)

    def add_result(self, subject: str, task_id: object, text: object, stamp: Stamp) -> Item:
        given = {
            "task_id": self._clean.optional("task_id", task_id, limits.LABEL_CHARS),
            "subject": self._clean.required("subject", subject),
        }
        body = self._clean.body(text)

        def write(journal: Journal, at: datetime) -> Item:
            return journal.items.put(self.item("result", given, at, stamp), body)

        result = self.once("add_result", stamp, write)
        return _told_of_masks(result, [subject, task_id, text], [*given.values(), body])

    def add_note(
        self,
        text: str,
        topic: object,
        stamp: Stamp,
        *,
        call: str | None = None,
        pinned: object = False,
        until: object = None,
        seen: Seen | None = None,
    ) -> Item:
        """A person's edit says what they have `seen`, and may be a note's next version."""
        if not isinstance(pinned, bool):
            raise InputError(f"pinned must be true or false, not {pinned!r:.80}.")
        given = {
            "text": self._clean.required("text", text),
            "topic": self._clean.optional("topic", topic, limits.LABEL_CHARS) or "",
            "call": call or "",
            "pinned": pinned or None,
            "until": self._clean.day("until", until),
            # Whoever corrects a note vouches for it.
            "claim": "",
            "evidence": "",
        }

        def write(journal: Journal, at: datetime) -> Item:
            note = self.item("note", given, at, stamp, seen.earlier(journal) if seen else None)
            if seen:
                seen.refuse_other_rivals(journal, note)
            return in_place_of(journal, note, is_dated=stamp.at is not None)

        return _told_of_masks(self.once("add_note", stamp, write), [text, topic], given.values())

    def checked_text(self, text: object) -> str:
        """Of a turn. It is not yet masked, which is the slow part."""
        return checked("text", "" if text is None else text, limits.TURN_CHARS)

    def spoken_text(self, text: object) -> str:
        return self._clean.cleaned(self.checked_text(text))

    def checked_turn(
        self, role: Role, text: str, session: str, speaker: object, interrupted: bool, stamp: Stamp
    ) -> tuple[Turn, bytes | None, str | None]:
        """With its key, as the journal keeps that, and the digits of any card that it shows."""
        if role not in ("user", "assistant"):
            raise InputError(f"role must be 'user' or 'assistant', not {role!r:.80}.")
        said = without_frames(self.checked_text(text)).strip()
        at = stamp.at or self._memory.clock()
        session = self._clean.required("session", session, limits.LABEL_CHARS)

        @cache
        def earlier() -> list[tuple[str, str]]:
            with self._memory.store.snapshot() as journal:
                turns = journal.turns.leading_to(session, at, limits.TURNS_OF_A_CARD)
            return [(turn.role, turn.text) for turn in turns]

        words = spoken(said) if role == "assistant" else said
        turn = Turn(
            id=new_id("turn"),
            role=role,
            text=self._clean.turn(role, words, lambda: earlier()[-limits.TURNS_IN_VIEW :]),
            at=at,
            session=session,
            speaker=self._clean.optional("speaker", speaker, limits.LABEL_CHARS) or None,
            source=stamp.source,
            interrupted=bool(interrupted),
        )
        _count_masks([text], [turn.text])
        return turn, stamp.key_for("add_turn"), self._clean.card_shown_by(role, words, earlier)

    def add_turn(self, turn: Turn, key: bytes | None, card: str | None = None) -> Turn | None:
        if not turn.text:
            return None
        gate = self._gate or Gate(self._memory, continues=turn.session)
        with gate.transaction(turn.at) as journal:
            kept = _keyed(journal, key, journal.turns.get, lambda: journal.turns.add(turn))
            if card:  # Loaded only now, for a hook's sake.
                from voice_context._memory.derived import mask_card_parts

                turns = journal.turns.leading_to(turn.session, turn.at, limits.TURNS_OF_A_CARD + 1)
                mask_card_parts(self._memory, journal, turns, card)
        if card:
            self._memory.activity.later(self._memory.tidy)
        self._memory.apply_retention()
        self._memory.talk_changed(1)
        return kept

    def set_paused(self, paused: bool) -> None:
        with self._memory.store.transaction() as journal:
            if journal.state.paused == paused:
                return
            journal.state.paused = paused
            journal.events.add("paused" if paused else "resumed", from_epoch(journal.now), {})
            if paused:
                journal.turns.withhold(None, journal.now, None)
            else:
                journal.turns.stop_withholding()

    def reset(self) -> None:
        with self._memory.store.publishing() as journal:
            now = self._memory.clock()
            journal.items.retire_all(now)
            journal.turns.set_aside()
            journal.agents.delete_before(math.inf)
            journal.touch(now)
            journal.events.add("reset", now, {})

    def item(
        self, type: ItemType, given: Json, at: datetime, stamp: Stamp, earlier: Item | None = None
    ) -> Item:
        """A new item, or the next version of `earlier`. None keeps a field and "" clears it."""
        given = {**given, "project": self._memory.settings.project}
        fields = dict(earlier.fields) if earlier else {}
        fields |= {name: value for name, value in given.items() if value is not None}
        kept = {name: value for name, value in fields.items() if value != "" or name not in given}
        return Item(
            id=earlier.id if earlier else new_id(type),
            type=type,
            status="done" if type == "result" else "active",
            at=at,
            fields=kept,
            source=stamp.source,
            version=earlier.version + 1 if earlier else 1,
        )

    def once(
        self, operation: str, stamp: Stamp, write: Callable[[Journal, datetime], Record]
    ) -> Record:
        gate, store = self._gate, self._memory.store
        with gate.transaction(stamp.at, publishing=True) if gate else store.publishing() as journal:
            now = self._memory.clock()  # Under the lock, so that times follow the order of writes.

            def write_and_touch() -> Record:
                before = journal.items.changes
                record = write(journal, stamp.at or now)
                if journal.items.changes != before:
                    journal.touch(stamp.at or now)
                return record

            record = _keyed(journal, stamp.key_for(operation), journal.items.get, write_and_touch)
        self._memory.apply_retention()
        return record


def _count_masks(given: Iterable[object], kept: Iterable[object]) -> int:
    before, after = (sum(str(text).count(MASK) for text in texts) for texts in (given, kept))
    if after > before:
        log.warning(
            "What looked like a secret was stored as %s (%d in all). To keep such text, turn off "
            "the mask_secrets setting.",
            MASK,
            after - before,
        )
    return max(after - before, 0)


def _told_of_masks(item: Item, given: Iterable[object], kept: Iterable[object]) -> Item:
    return replace(item, masked=_count_masks(given, kept))


def _keyed(
    journal: Journal, key: bytes | None, load: Callable[[str], object], write: Callable[[], Record]
) -> Record:
    """Write, unless this key has been used: then give what that write recorded."""
    if key is None:
        return write()
    if earlier := journal.keyed(key):
        return cast(Record, load(earlier[0]) if earlier[0] else None)
    record = write()
    journal.remember_key(key, getattr(record, "id", None))
    return record
