"""The whole journal as JSON Lines, and back. docs/storage.md gives the format."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from voice_context._base import limits
from voice_context._base.errors import InputError, StoreError
from voice_context._base.files import read_file
from voice_context._base.locate import JOURNAL_FILE
from voice_context._base.records import FIELDS, Item, ItemType, Json, Role, Status, Turn
from voice_context._base.text import parse_json, text_reader
from voice_context._base.times import iso, parse_time
from voice_context._db.sqlite import VANISHED, SQLite
from voice_context._journal.journal import Journal
from voice_context._journal.values import digest, dumps, value_digest
from voice_context._memory.memory import Memory

FORMAT = 2
_SQLITE = b"SQLite format 3\0"
_BATCH = 500  # Lines in one transaction, so that other writers get their turn.
_LINE_CHARS = 2_000_000

Time = Annotated[datetime, BeforeValidator(parse_time)]
Label = Annotated[str, Field(min_length=1, max_length=limits.LABEL_CHARS)]


class _Header(BaseModel):
    type: Literal["voice-context"]
    format: int
    lines: int | None = None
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
    text: str | None = Field(None, max_length=2 * limits.KEPT_TEXT_CHARS)


class _TurnLine(BaseModel):
    type: Literal["turn"]
    id: Label | None = None
    role: Role
    text: str = Field(max_length=2 * limits.TURN_CHARS)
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


ExportLine = _Header | _ItemLine | _TurnLine | _KeyLine | _EventLine
_LINE: TypeAdapter[ExportLine] = TypeAdapter(Annotated[ExportLine, Field(discriminator="type")])


def export(memory: Memory, replaces: Path | None = None) -> Iterator[Json]:
    """One consistent snapshot. The first line says how many follow."""
    if memory.store.has_vanished():
        raise StoreError(VANISHED)
    with suppress(StoreError):  # On a full disk, what the journal has is what matters.
        memory.store.catch_up()
    memory.activity.flush()
    if not memory.store.backend.exists():
        if memory.settings.database or memory.settings.person:
            raise InputError("There is no history of that person. Check --person.")
        raise InputError(f"There is no history in {memory.directory}. Check --dir.")
    with memory.store.snapshot() as journal:
        records = journal.count("items") + journal.count("turns") + journal.count("write_keys")
        lines, window = records + journal.events.count_without_record(), journal.window(1)
        if replaces and _is_a_better_backup(replaces, journal, records):
            raise InputError(
                f"{replaces} was not replaced: it has more than the journal. {VANISHED}"
            )
        yield {
            "type": "voice-context",
            "format": FORMAT,
            "lines": lines,
            "updated_at": window.updated_at,
            "extras": window.extras,
        }
        for item, shown, text in journal.items.everything():
            known = {name: getattr(item, name) for name in ("type", "id", "version", "status")}
            details = {"ts": item.at, "source": item.source, "fields": item.fields}
            yield known | details | {"shown": shown, "text": text}
        for turn in journal.turns.everything():
            yield turn.to_json() | {"ts": turn.at}
        for key, record in journal.write_keys():
            yield {"type": "key", "digest": key.hex(), "record": record}
        for event in journal.events.without_record():
            yield {"type": "event", "kind": event.kind, "ts": event.at, "data": event.data}


def _is_a_better_backup(path: Path, journal: Journal, records: int) -> bool:
    """A nightly export must not overwrite the last one from before the journal vanished."""
    problems = journal.events.newest(["problem"], 1_000)
    if not (path.is_file() and any(VANISHED in str(e.data.get("message")) for e in problems)):
        return False
    with path.open("rb") as file:
        return sum(not line.startswith(b'{"type":"event"') for line in file) - 1 > records


def restore(memory: Memory, backup: Path, progress: Callable[[int, int], None]) -> Path | None:
    """Put an export or a copy of a journal in this one's place, even while others use it.

    Returns where the old journal now is.
    """
    if memory.settings.database:
        raise InputError("`restore` replaces a journal file. With a database, use `import`.")
    path, backend = memory.directory / JOURNAL_FILE, SQLite(memory.directory)
    aside = path.with_name(f"journal.replaced-{memory.clock():%Y%m%dT%H%M%S}.sqlite3")
    if not backup.is_file() or (path.exists() and backup.samefile(path)):
        raise InputError(f"{backup} is not a backup file. Nothing was changed.")
    backend.make_directory()
    with tempfile.TemporaryDirectory(dir=memory.directory, prefix=".restoring-") as folder:
        new = Memory(Path(folder), replace(memory.settings, person=None), memory.clock)
        try:
            if (found := read_file(backup, len(_SQLITE))) and found.content.startswith(_SQLITE):
                SQLite(new.directory).start_from(backup)
            else:
                import_file(new, backup, progress)
            with new.store.transaction() as journal:
                if damage := journal.damage():
                    raise StoreError(damage)
                published = memory.store.mirror.revision() if memory.store.mirror else 0
                journal.state.revision = max(journal.state.revision, published)
                journal.state.paused |= memory.store.window().paused
                journal.state.start_generation()
        except StoreError as error:
            cause = error.__cause__ or error
            raise InputError(
                f"{backup} cannot be restored: {cause}. Nothing was changed."
            ) from None
        finally:
            new.close()
        backend.replace_with(SQLite(new.directory), aside)
    with memory.store.publishing():  # What the state file has gained since comes back too.
        pass
    return aside if aside.exists() else None


def import_file(memory: Memory, path: Path, progress: Callable[[int, int], None]) -> int:
    """Returns how many records were new. A bad line refuses the file before anything is stored."""
    try:
        with path.open("rb") as stored:  # Only its size: a device may never end.
            file = text_reader(stored.read(path.stat().st_size), "strict")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    total = _checked_length(_lines(memory, file, path), path, memory.clock())
    file.seek(0)
    lines, importer, done = _lines(memory, file, path), _Importer(memory), 0
    while batch := list(islice(lines, _BATCH)):
        with memory.store.publishing() as journal:
            for line in batch:
                importer.add(journal, line)
        done += len(batch)
        progress(done, total)
    return importer.added


def _checked_length(lines: Iterator[ExportLine], path: Path, now: datetime) -> int:
    """An export's first line says how many follow. Several exports may have been joined."""
    total, owed, latest = 0, 0, now + timedelta(days=1)
    for total, line in enumerate(lines, 1):
        if isinstance(line, _Header):
            if owed > 0:
                break
            # Our own export must import even if a clock ran fast while it was being written.
            owed, latest = (line.lines or 0) + 1, now + timedelta(days=3 * 365)
        elif isinstance(line, _TurnLine | _ItemLine) and line.ts > latest:
            raise InputError(
                f"Nothing was imported. Record {total} of {path} is dated {iso(line.ts)}, in the "
                "future. Correct its ts, or this machine's clock."
            )
        owed -= 1
    if not total:
        raise InputError(f"Nothing was imported: {path} is empty.")
    if owed > 0:
        raise InputError(
            f"Nothing was imported: {path} is cut short, with {owed:,} lines missing. Export it "
            'again, or to take what is there, remove "lines" from its first line.'
        )
    return total


def _lines(memory: Memory, file: TextIO, path: Path) -> Iterator[ExportLine]:
    number = 0
    try:
        while text := file.readline(_LINE_CHARS + 1):
            number += 1
            if len(text) > _LINE_CHARS:
                raise InputError(f"it is over {_LINE_CHARS:,} characters")
            if text := text.strip("\ufeff\x1a \t\n"):
                yield _parse(memory, text)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except ValueError as error:
        reason = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"{first['loc'][-1] if first['loc'] else 'type'}: {first['msg']}"
        raise InputError(f"Nothing was imported. Line {number} of {path}: {reason}.") from None


def _parse(memory: Memory, text: str) -> ExportLine:
    line = _LINE.validate_python(memory.cleaner.json(parse_json(text), -limits.NESTING))
    if isinstance(line, _Header) and line.format > FORMAT:
        raise InputError(f"it has format {line.format}; upgrade voice-context")
    if isinstance(line, _ItemLine):
        for name in FIELDS[line.type]:
            memory.cleaner.optional(name, line.fields.get(name), 2 * limits.FIELD_CHARS)
    return line


class _Importer:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._events: Counter[bytes] | None = None
        self._unnamed: Counter[str] = Counter()
        self.added = 0

    def add(self, journal: Journal, line: ExportLine) -> None:
        match line:
            case _Header():
                window = journal.window(1)
                if (extras := line.extras | window.extras) != window.extras:
                    journal.state.extras = extras
                    journal.changed = True
                if line.updated_at and window.updated_at is None:
                    journal.touch(min(line.updated_at, self._memory.clock()))
            case _ItemLine():
                self._item(journal, line)
            case _TurnLine():
                self._turn(journal, line)
            case _KeyLine():
                if not journal.keyed(key := bytes.fromhex(line.digest)):
                    journal.remember_key(key, line.record)
            case _EventLine():
                self._event(journal, line)

    def _item(self, journal: Journal, line: _ItemLine) -> None:
        known = journal.items.get(line.id)
        if known and (known.version >= line.version or known.type != line.type):
            # A journal that started again from the state file has the item, but not its text.
            same = known.fields == line.fields and known.version == line.version
            if same and line.text and not journal.items.text(known.id, known.version):
                journal.items.set_text(known, line.text)
            return
        fields: dict[str, Any] = line.model_dump(exclude={"ts", "shown", "text"})
        item = Item(**fields, at=min(line.ts, self._memory.clock()))
        if item.is_approval and item.status == "active":
            item = replace(item, status="closed")  # No hook here would ever answer it.
        if item.type in ("action", "note") and item.status == "active":
            for other in journal.items.rivals_of(item):  # Of two the later one stands.
                if other.at > item.at:
                    item = replace(item, status="superseded")
                else:
                    journal.items.retire(other, "superseded", item.at)
        journal.items.put(item, line.text)
        if not line.shown:
            journal.items.hide(item)
        journal.touch(item.at)
        self.added += known is None

    def _turn(self, journal: Journal, line: _TurnLine) -> None:
        fields: dict[str, Any] = line.model_dump(exclude={"type", "id", "ts"})
        if (id := line.id) is None:
            # From another program. Someone may say "yes" twice in a second, so count repeats.
            content = value_digest([fields, line.ts])
            self._unnamed[content] += 1
            id = f"t-{value_digest([content, self._unnamed[content]])[:14]}"
        if journal.turns.get(id) is None:
            journal.turns.add(Turn(**fields, id=id, at=min(line.ts, self._memory.clock())))
            self.added += 1

    def _event(self, journal: Journal, line: _EventLine) -> None:
        def name(kind: str, at: float) -> bytes:
            return digest(dumps([kind, round(at, 5)]).encode())  # Not its data: forget blanks that.

        if self._events is None:
            known = journal.events.without_record()
            self._events = Counter(name(event.kind, event.at.timestamp()) for event in known)
        if self._events[key := name(line.kind, line.ts.timestamp())]:
            self._events[key] -= 1
        else:
            journal.events.add(line.kind, line.ts, line.data)
