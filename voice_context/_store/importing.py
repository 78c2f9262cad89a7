"""Reads an export into the journal. What is already there is skipped, so it can be run again."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from voice_context import _limits
from voice_context._errors import InputError
from voice_context._records import FIELDS, Item, ItemType, Json, Role, Status, Turn
from voice_context._store.exporting import FORMAT
from voice_context._store.journal import Journal, digest, value_digest
from voice_context._store.sql import dumps
from voice_context._store.store import Store
from voice_context._text import encoding_of
from voice_context._times import parse_time

_BATCH = 500  # Lines in one transaction, so that other writers get their turn.
_LINE_CHARS = 2_000_000

Time = Annotated[datetime, BeforeValidator(parse_time)]
Label = Annotated[str, Field(min_length=1, max_length=_limits.LABEL_CHARS)]


class _Header(BaseModel):
    type: Literal["voice-context"]
    format: int
    updated_at: Time | None = None
    extras: Json = {}


class _ItemLine(BaseModel):
    type: ItemType
    id: Label
    version: int = Field(1, ge=1, lt=2**31)
    status: Status
    ts: Time
    source: Label | None = None
    fields: Json
    shown: bool = True
    text: str | None = Field(None, max_length=2 * _limits.KEPT_TEXT_CHARS)


class _TurnLine(BaseModel):
    type: Literal["turn"]
    id: Label | None = None
    role: Role
    text: str = Field(max_length=2 * _limits.TURN_CHARS)
    ts: Time
    session: Label = "default"
    speaker: Label | None = None
    source: Label | None = None
    interrupted: bool = False


class _KeyLine(BaseModel):
    type: Literal["key"]
    digest: str = Field(pattern="^[0-9a-f]{32}$")
    record: Label | None


class _EventLine(BaseModel):
    type: Literal["event"]
    kind: Label
    ts: Time
    data: Json


Line = _Header | _ItemLine | _TurnLine | _KeyLine | _EventLine
_LINE: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])


def import_file(store: Store, path: Path, progress: Callable[[int, int], None]) -> int:
    """Returns how many records were new. A bad line refuses the file before anything is stored."""
    total = sum(1 for _ in _lines(store, path))
    lines, importer, done = _lines(store, path), _Importer(store), 0
    while batch := list(islice(lines, _BATCH)):
        with store.writing() as journal:
            for line in batch:
                importer.add(journal, line)
        done += len(batch)
        progress(done, total)
    return importer.added


def _lines(store: Store, path: Path) -> Iterator[Line]:
    number = 0
    try:
        with path.open("rb") as file:
            encoding = encoding_of(file.read(4)) or "utf-8"
        with path.open(encoding=encoding) as file:
            while text := file.readline(_LINE_CHARS + 1):
                number += 1
                if len(text) > _LINE_CHARS:
                    raise InputError(f"it is over {_LINE_CHARS:,} characters")
                if text := text.strip("\ufeff\x1a \t\n"):
                    yield _parse(store, text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except ValueError as error:
        reason = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"{first['loc'][-1] if first['loc'] else 'type'}: {first['msg']}"
        raise InputError(f"Nothing was imported. Line {number} of {path}: {reason}.") from None


def _parse(store: Store, text: str) -> Line:
    line = _LINE.validate_python(store.cleaner.json(orjson.loads(text), -_limits.NESTING))
    if isinstance(line, _Header) and line.format > FORMAT:
        raise InputError(f"it has format {line.format}; upgrade voice-context")
    if isinstance(line, _ItemLine):
        for name in FIELDS[line.type]:
            store.cleaner.optional(name, line.fields.get(name), 2 * _limits.FIELD_CHARS)
    return line


class _Importer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._events: Counter[bytes] | None = None
        self._unnamed: Counter[str] = Counter()
        self.added = 0

    def add(self, journal: Journal, line: Line) -> None:
        match line:
            case _Header():
                window = journal.window(1)
                if (extras := line.extras | window.extras) != window.extras:
                    journal.set_extras(extras)
                    journal.changed = True
                if line.updated_at and window.updated_at is None:
                    journal.touch(min(line.updated_at, self._store.clock()))
            case _ItemLine():
                self._item(journal, line)
            case _TurnLine():
                self._turn(journal, line)
            case _KeyLine():
                values = (bytes.fromhex(line.digest), line.record)
                journal.db.execute("INSERT OR IGNORE INTO write_keys VALUES (?, ?)", values)
            case _EventLine():
                self._event(journal, line)

    def _item(self, journal: Journal, line: _ItemLine) -> None:
        known = journal.item(line.id)
        if known and (known.version >= line.version or known.type != line.type):
            return
        fields: dict[str, Any] = line.model_dump(exclude={"ts", "shown", "text"})
        item = Item(**fields, at=min(line.ts, self._store.clock()))
        if item.is_approval and item.status == "active":
            item = replace(item, status="closed")  # No hook here would ever answer it.
        if item.type == "action" and item.status == "active":
            for other in journal.active_actions():  # Of two actions the later one wins.
                if other.at > item.at:
                    item = replace(item, status="superseded")
                else:
                    journal.retire(other, "superseded", item.at)
        journal.put(item, line.text)
        if not line.shown:
            query = "UPDATE items SET shown = 0 WHERE id = ? AND version = ?"
            journal.db.execute(query, (item.id, item.version))
        journal.touch(item.at)
        self.added += known is None

    def _turn(self, journal: Journal, line: _TurnLine) -> None:
        fields: dict[str, Any] = line.model_dump(exclude={"type", "id", "ts"})
        if (id := line.id) is None:
            # From another program. Someone may say "yes" twice in a second, so count repeats.
            content = value_digest([fields, line.ts])
            self._unnamed[content] += 1
            id = f"t-{value_digest([content, self._unnamed[content]])[:14]}"
        if journal.turn(id) is None:
            journal.put_turn(Turn(**fields, id=id, at=line.ts))
            self.added += 1

    def _event(self, journal: Journal, line: _EventLine) -> None:
        def name(kind: str, at: float) -> bytes:
            return digest(dumps([kind, round(at, 5)]).encode())  # Not its data: forget blanks that.

        if self._events is None:
            rows = journal.db.execute("SELECT kind, at FROM events WHERE record IS NULL")
            self._events = Counter(name(*row) for row in rows)
        if self._events[key := name(line.kind, line.ts.timestamp())]:
            self._events[key] -= 1
        else:
            journal.log(line.kind, line.ts, line.data)
