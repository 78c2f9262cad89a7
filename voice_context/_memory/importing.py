"""Adds a file's records to a journal, each once however often the file is imported."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from voice_context._base import limits
from voice_context._base.errors import InputError
from voice_context._base.masking.secrets import MASK
from voice_context._base.recent import Recent
from voice_context._base.records import OUR_ID, Event, Item, Turn
from voice_context._base.text import text_reader
from voice_context._journal.forgets import covered_by
from voice_context._journal.journal import Journal
from voice_context._journal.values import digest, dumps, value_digest
from voice_context._memory.export_lines import (
    EventLine,
    ExportLine,
    Header,
    ItemLine,
    KeyLine,
    TurnLine,
    checked_length,
    lines_in,
)
from voice_context._memory.memory import Memory
from voice_context._memory.rivals import in_place_of

_BATCH = 500  # Lines in one transaction, so that other writers get their turn.
_NOT_SAID = {"type", "id", "ts", "learned"}  # Of a turn's line.

Progress = Callable[[int, int], None]


class Imported(NamedTuple):
    new: int
    blank: int
    """Turns without words, which were left out."""
    forgotten: int
    """Records of one of our exports that have since been forgotten here, and stay so."""


def import_file(memory: Memory, path: Path, progress: Progress) -> Imported:
    """A bad line refuses the file before anything is stored."""
    try:
        with path.open("rb") as stored:  # Only its size: a device may never end.
            file = text_reader(stored.read(path.stat().st_size), "strict")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    total = checked_length(lines_in(file, path, memory.cleaner), path, memory.clock())
    file.seek(0)
    lines, importer, done = lines_in(file, path, memory.cleaner), _Importer(memory), 0
    while batch := list(islice(lines, _BATCH)):
        with memory.store.publishing() as journal:
            for line in batch:
                importer.add(journal, line)
        done += len(batch)
        progress(done, total)
    return Imported(importer.new, importer.blank, len(importer.forgotten))


class _Importer:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._events: Counter[bytes] | None = None
        self._unnamed: Counter[str] = Counter()
        self._said: Recent[str, list[tuple[str, str]]] = Recent()
        self._last_ids: dict[str, str] = {}
        self._is_covered: Callable[[Item | Turn | Event], bool] | None = None
        """For one of our exports. Another file may be a corrected copy of what was forgotten."""
        self._turns = self.new = self.blank = 0
        self.forgotten: set[str] = set()

    def add(self, journal: Journal, line: ExportLine) -> None:
        match line:
            case Header():
                marks = journal.forgets.everything()
                self._is_covered = covered_by(marks) if marks else None
                window = journal.window(1)
                if (extras := line.extras | window.extras) != window.extras:
                    journal.state.extras = extras
                    journal.changed = True
                if line.updated_at and window.updated_at is None:
                    journal.touch(self._dated(line.updated_at))
            case ItemLine():
                self._item(journal, line)
            case TurnLine():
                self._turn(journal, line)
            case KeyLine():
                if not journal.keyed(key := bytes.fromhex(line.digest)):
                    journal.remember_key(key, line.record)
            case EventLine():
                if line.kind == "reset":
                    self._reset(journal, line.ts)
                event = Event(seq=0, kind=line.kind, at=line.ts, data=line.data)
                # Any entry may quote a record that was left out.
                if not (self.forgotten or (self._is_covered and self._is_covered(event))):
                    self._event(journal, line)

    def _dated(self, given: datetime | None) -> datetime:
        now = self._memory.clock()
        return min(given or now, now)

    def _own_id(self, line: ItemLine | TurnLine) -> str:
        """For a record without an id, or whose id another record has. Someone may say "yes" twice
        in a second, so repeats are counted."""
        left_out = _NOT_SAID if isinstance(line, TurnLine) else {"id", "ts"}
        fields = line.model_dump(exclude=left_out)
        content = value_digest([fields, line.ts])
        self._unnamed[content] += 1
        return f"{line.type[0]}-{value_digest([content, self._unnamed[content]])[:14]}"

    def _stays_forgotten(self, record: Item | Turn) -> bool:
        if is_forgotten := bool(self._is_covered and self._is_covered(record)):
            self.forgotten.add(record.id)
        return is_forgotten

    def _item(self, journal: Journal, line: ItemLine) -> None:
        id = line.id or self._own_id(line)
        if _is_anothers(journal, id, line):
            id = self._own_id(line)
        if (known := journal.items.get(id)) and known.version >= line.version:
            # A journal that started again from the state file has the item, but not its text.
            same = known.fields == line.fields and known.version == line.version
            if same and line.text and not journal.items.text(known.id, known.version):
                journal.items.set_text(known, line.text)
            return
        fields: dict[str, Any] = line.model_dump(include={"type", "version", "source", "fields"})
        status = line.status or ("done" if line.type == "result" else "active")
        item = Item(**fields, id=id, status=status, at=self._dated(line.ts))
        if self._stays_forgotten(item):
            return
        if item.is_approval and item.status == "active":
            item = replace(item, status="closed")  # No hook here would ever answer it.
        if item.type in ("action", "note") and item.status == "active":
            in_place_of(journal, item, line.text, is_dated=True)
        else:
            journal.items.put(item, line.text)
        if not line.shown:
            journal.items.hide(item)
        journal.touch(item.at)
        self.new += known is None

    def _turn(self, journal: Journal, line: TurnLine) -> None:
        if not line.text.strip():
            self.blank += 1
            return
        before = self._said.get(line.session, [])
        line.text = self._memory.cleaner.turn(line.role, line.text, before.copy)
        self._said[line.session] = [*before, (line.role, line.text)][-limits.TURNS_IN_VIEW :]
        fields: dict[str, Any] = line.model_dump(exclude=_NOT_SAID)
        id = line.id or ""
        if line.ts is None and not OUR_ID.fullmatch(id):
            # Undated, the same "yes" with the same number is told only by what came before it.
            id = f"t-{value_digest([fields, self._last_ids.get(line.session)])[:14]}"
        turn = Turn(**fields, id=id or self._own_id(line), at=self._dated(line.ts))
        known = journal.turns.get(turn.id)
        # Other programs number each conversation's turns from the start.
        is_foreign = not OUR_ID.fullmatch(turn.id)
        if is_foreign and (
            not _is_same(known, turn, line) if known else journal.items.get(turn.id)
        ):
            turn = replace(turn, id=self._own_id(line))
            known = journal.turns.get(turn.id)
        self._last_ids[line.session] = turn.id
        if known is None and self._stays_forgotten(turn):
            return
        self._turns += 1
        if known is None:
            journal.turns.add(turn)
            if line.learned:
                journal.learning.finish([turn])
                journal.learning.cover([turn.id] * (line.learned == "noted"))
            self.new += 1

    def _reset(self, journal: Journal, at: datetime) -> None:
        """Not again, and another memory's must not hide talk that this one had already."""
        last = journal.events.last_break("reset")
        if (last is None or last < at) and journal.count("turns") <= self._turns:
            journal.turns.set_aside_until(at)

    def _event(self, journal: Journal, line: EventLine) -> None:
        def name(kind: str, at: float) -> bytes:
            return digest(dumps([kind, round(at, 5)]).encode())  # Not its data: forget blanks that.

        if self._events is None:
            known = journal.events.without_record()
            self._events = Counter(name(event.kind, event.at.timestamp()) for event in known)
        if self._events[key := name(line.kind, line.ts.timestamp())]:
            self._events[key] -= 1
        else:
            journal.events.add(line.kind, line.ts, line.data)


def _is_same(known: Turn, turn: Turn, line: TurnLine) -> bool:
    is_dated_alike = known.at == turn.at or turn.at != line.ts  # Else it was dated on import.
    is_masked = known.at == turn.at and MASK in known.text + turn.text
    is_worded_alike = known.text == turn.text or is_masked
    return (known.session, known.role) == (turn.session, turn.role) and (
        is_dated_alike and is_worded_alike
    )


def _is_anothers(journal: Journal, id: str, line: ItemLine) -> bool:
    if (known := journal.items.get(id)) and known.type != line.type:
        return True
    if OUR_ID.fullmatch(id):
        return False
    if known is None:
        return journal.turns.get(id) is not None
    twin = journal.items.get(id, line.version)
    texts = {journal.items.text(id, line.version), line.text} - {None}
    return bool(twin and (twin.fields != line.fields or len(texts) > 1))
