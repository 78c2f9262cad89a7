"""The queries on items, turns and revisions. Callers hold the transaction."""

import hashlib
import os
import sqlite3
import unicodedata
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import orjson

from voice_context._limits import STALE_SECONDS
from voice_context._records import (
    SECTIONS,
    Event,
    Item,
    ItemType,
    Json,
    Status,
    Turn,
    Window,
    title_of,
)
from voice_context._store import search_index
from voice_context._store.sql import dumps
from voice_context._times import from_epoch

ITEM_COLUMNS = "id, type, status, at, fields, source, version"
TURN_COLUMNS = "id, role, text, at, session, speaker, source, interrupted"
HEARD_TURNS = 10_000


@dataclass(frozen=True)
class Revision:
    """What one published file held."""

    number: int
    updated_at: datetime | None
    items: list[Item]
    forgotten: set[str]
    extras: dict[str, str]
    """A digest for each unknown top-level key."""


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def mark_of(role: str, text: str) -> bytes:
    return digest(f"{role}\n{text}".encode())[:8]


def write_key(operation: str, key: str) -> bytes:
    return digest(f"{operation}\n{key}".encode())


def value_digest(value: object) -> str:
    return digest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hex()


def new_id(type: str) -> str:
    return f"{type[0]}-{os.urandom(7).hex()}"


def identity_of(type: ItemType, fields: Json) -> str:
    """What makes two entries the same thing, when no id says so."""
    name = " ".join(unicodedata.normalize("NFKC", title_of(type, fields)).casefold().split())
    if type == "result" and name:
        return f"{name}\n{fields.get('task_id', '')}"
    return name or value_digest(fields)


def rank_of(item: Item) -> float:
    """Who gets a place in the window: the newest, but a deliberate entry until it is stale."""
    head_starts = 2 if item.is_approval else 0 if item.captured else 1
    return item.at.timestamp() + head_starts * STALE_SECONDS


def as_item(row: tuple[Any, ...]) -> Item:
    id, type, status, at, fields, source, version = row
    return Item(
        id=id,
        type=type,
        status=status,
        at=from_epoch(at),
        fields=orjson.loads(fields),
        source=source,
        version=version,
    )


def as_turn(row: tuple[Any, ...]) -> Turn:
    id, role, text, at, session, speaker, source, interrupted = row
    return Turn(
        id=id,
        role=role,
        text=text,
        at=from_epoch(at),
        session=session,
        speaker=speaker,
        source=source,
        interrupted=bool(interrupted),
    )


class Journal:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.changed = False
        """Whether the window has changed since the last revision."""

    def stamp(self) -> tuple[int, int]:
        """Differs whenever the window does."""
        row: tuple[int, int] = self.db.execute("SELECT revision, paused FROM state").fetchone()
        return row

    def generation(self) -> int:
        """Differs once anything has been deleted, so that indexes in memory start again."""
        return int(self.db.execute("SELECT generation FROM state").fetchone()[0])

    def start_generation(self) -> None:
        self.db.execute("UPDATE state SET generation = random()")

    def paused(self) -> bool:
        return bool(self.stamp()[1])

    def window(self, size: int) -> Window:
        revision, updated_at, dated, paused, totals, extras = self.db.execute(
            "SELECT revision, updated_at, dated, paused, totals, extras FROM state"
        ).fetchone()
        return Window(
            revision=revision,
            updated_at=None if updated_at is None else from_epoch(updated_at),
            dated=bool(dated),
            items=tuple(item for type in SECTIONS for item in self.shown(type, size)),
            totals=orjson.loads(totals),
            extras=orjson.loads(extras),
            paused=bool(paused),
        )

    def shown(self, type: ItemType, size: int) -> list[Item]:
        size = 1 if type == "action" else size
        best = "SELECT row FROM items WHERE shown AND type = ? ORDER BY rank DESC, row DESC LIMIT ?"
        return self.items(f"row IN ({best}) ORDER BY at, row", type, size)

    def active_actions(self) -> list[Item]:
        """The pending action first, then any that approvals overlay."""
        return self.items("shown AND type = 'action' ORDER BY rank DESC, row DESC")

    def ended(self) -> tuple[Item, ...]:
        return tuple(self.items("ended_in IS NOT NULL ORDER BY ended_in DESC LIMIT 20"))

    def items(self, condition: str, *values: object) -> list[Item]:
        query = f"SELECT {ITEM_COLUMNS} FROM items WHERE {condition}"
        return [as_item(row) for row in self.db.execute(query, values)]

    def item(self, id: str, version: int | None = None) -> Item | None:
        if version is None:
            found = self.items("id = ? ORDER BY version DESC LIMIT 1", id)
        else:
            found = self.items("id = ? AND version = ?", id, version)
        return found[0] if found else None

    def namesakes(
        self, type: ItemType, fields: Json, since: int = 0, limit: int = 50
    ) -> list[Item]:
        """Versions with the same identity written after revision `since`, newest first."""
        return self.items(
            "type = ? AND identity = ? AND written_in > ? ORDER BY row DESC LIMIT ?",
            *(type, identity_of(type, fields), since, limit),
        )

    def draft(self, name: str) -> Item | None:
        """The draft that has this name now."""
        found = self.items(
            "type = 'draft' AND identity = ? AND latest ORDER BY row DESC LIMIT 1",
            identity_of("draft", {"name": name}),
        )
        return found[0] if found else None

    def versions(self, id: str, since: int = 0) -> list[Item]:
        return self.items("id = ? AND written_in > ? ORDER BY version", id, since)

    def last_change(self, item: Item) -> tuple[datetime, bool]:
        """When the item was last written or ended, and whether by an edit of the file."""
        at, in_file = self.db.execute(
            "SELECT changed_at, changed_in_file FROM items WHERE id = ? AND latest", (item.id,)
        ).fetchone()
        return from_epoch(at), bool(in_file)

    def text(self, id: str, version: int) -> str | None:
        query = "SELECT text FROM items WHERE id = ? AND version = ?"
        row = self.db.execute(query, (id, version)).fetchone()
        return row[0] if row else None

    def put(self, item: Item, text: str | None = None, *, in_file: bool = False) -> Item:
        """Add an item, or a new version of one, which keeps the old text unless given its own."""
        superseded = 0
        if item.version > 1:
            text = text or self.text(item.id, item.version - 1)
            # An import lacks the versions that were forgotten, so the last may be older, or gone.
            superseded = self.db.execute(
                "UPDATE items SET latest = 0, shown = 0, status = 'superseded', ended_in = NULL "
                "WHERE id = :id AND version = (SELECT max(version) FROM items WHERE id = :id)",
                {"id": item.id},
            ).rowcount
        if not superseded:
            self.count(item.type, 1)
        shown = item.status == ("done" if item.type == "result" else "active")
        self.db.execute(
            f"INSERT INTO items ({ITEM_COLUMNS}, identity, text, shown, changed_at, "
            "changed_in_file, rank, latest, written_in) "
            "SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, revision + 1 FROM state",
            (
                *(item.id, item.type, item.status, item.at.timestamp(), dumps(item.fields)),
                *(item.source, item.version, identity_of(item.type, item.fields), text, shown),
                *(item.at.timestamp(), in_file, rank_of(item)),
            ),
        )
        search_index.add_item(self.db, item, text)
        self._log_item(item, item.at)
        return item

    def count(self, type: ItemType, change: int) -> None:
        totals = orjson.loads(self.db.execute("SELECT totals FROM state").fetchone()[0])
        totals[type] = totals.get(type, 0) + change
        self.db.execute("UPDATE state SET totals = ?", (dumps(totals),))

    def retire(self, item: Item, status: Status, at: datetime, *, in_file: bool = False) -> Item:
        """Take an item out of the window, with the status that it ends in."""
        self.db.execute(
            "UPDATE items SET shown = 0, status = ?, changed_at = ?, changed_in_file = ?, "
            "ended_in = CASE WHEN ? THEN (SELECT revision + 1 FROM state) ELSE ended_in END "
            "WHERE id = ? AND version = ?",
            (status, at.timestamp(), in_file, status != item.status, item.id, item.version),
        )
        retired = replace(item, status=status)
        self._log_item(retired, at)
        return retired

    def retire_all(self, at: datetime) -> None:
        self.db.execute(
            "UPDATE items SET shown = 0, changed_at = ?, changed_in_file = 0, "
            "status = iif(type = 'result', status, 'closed'), "
            "ended_in = iif(type = 'result', NULL, (SELECT revision + 1 FROM state)) WHERE shown",
            (at.timestamp(),),
        )
        self.start_generation()  # No event names each item, so indexes must start again.

    def hide_overflow(self, type: ItemType, size: int) -> None:
        """Keep what has been pruned from moving up into a gap that an editor made on purpose."""
        self.db.execute(
            "UPDATE items SET shown = 0 WHERE row IN (SELECT row FROM items "
            "WHERE shown AND type = ? ORDER BY rank DESC, row DESC LIMIT -1 OFFSET ?)",
            (type, size),
        )

    def touch(self, at: datetime, *, dated: bool = True) -> None:
        """Note that the window changed at this time."""
        self.changed = True
        self.db.execute(
            "UPDATE state SET dated = CASE WHEN coalesce(updated_at, 0) <= :at THEN :dated "
            "ELSE dated END, updated_at = max(coalesce(updated_at, 0), :at)",
            {"at": at.timestamp(), "dated": dated},
        )

    def set_extras(self, extras: Json) -> None:
        self.db.execute("UPDATE state SET extras = ?", (dumps(extras),))

    def set_paused(self, paused: bool, at: datetime) -> None:
        query = "UPDATE state SET paused = :paused WHERE paused != :paused"
        if self.db.execute(query, {"paused": paused}).rowcount:
            self.log("paused" if paused else "resumed", at, {})

    def continue_from(self, revision: int) -> None:
        """Number a new journal's revisions after a found file's, so that none is mistaken."""
        self.db.execute("UPDATE state SET revision = ? WHERE revision = 0", (revision,))

    def new_revision(self, size: int) -> Window:
        self.changed = False
        self.db.execute("UPDATE state SET revision = revision + 1")
        window = self.window(size)
        held = {
            "updated_at": window.updated_at and window.updated_at.timestamp(),
            "items": {item.id: item.version for item in window.items},
            "extras": {key: value_digest(value) for key, value in window.extras.items()},
        }
        self.db.execute("INSERT INTO revisions VALUES (?, ?)", (window.revision, dumps(held)))
        return window

    def revision(self, number: int) -> Revision | None:
        row = self.db.execute("SELECT held FROM revisions WHERE revision = ?", (number,)).fetchone()
        if row is None:
            return None
        held = orjson.loads(row[0])
        items = {id: self.item(id, version) for id, version in held["items"].items()}
        return Revision(
            number=number,
            updated_at=held["updated_at"] and from_epoch(held["updated_at"]),
            items=[item for item in items.values() if item],
            forgotten={id for id, item in items.items() if item is None},
            extras=held["extras"],
        )

    def has_seen(self, content: bytes) -> bool:
        query = "SELECT 1 FROM seen_files WHERE digest = ?"
        return self.db.execute(query, (digest(content),)).fetchone() is not None

    def mark_seen(self, content: bytes) -> None:
        self.db.execute("INSERT OR IGNORE INTO seen_files VALUES (?)", (digest(content),))

    def keyed(self, key: bytes) -> tuple[str | None] | None:
        """The id that a write with this key recorded, if there was such a write."""
        query = "SELECT record FROM write_keys WHERE digest = ?"
        row: tuple[str | None] | None = self.db.execute(query, (key,)).fetchone()
        return row

    def remember_key(self, key: bytes, id: str | None) -> None:
        self.db.execute("INSERT INTO write_keys VALUES (?, ?)", (key, id))

    def put_turn(self, turn: Turn, *, spoken: bool = True) -> Turn:
        added = self.db.execute(
            f"INSERT INTO turns ({TURN_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(turn.id, turn.role, turn.text, turn.at.timestamp()),
                *(turn.session, turn.speaker, turn.source, turn.interrupted),
            ),
        )
        self.mark_heard(turn, added.lastrowid, spoken=spoken)
        search_index.add_turn(self.db, turn)
        self.log("turn", turn.at, {}, turn.id)
        return turn

    def mark_heard(self, turn: Turn, row: int | None, *, spoken: bool) -> None:
        self.db.execute(
            "INSERT INTO heard VALUES (NULL, ?, ?, ?, ?)",
            (digest(turn.session.encode()), mark_of(turn.role, turn.text), row, spoken),
        )
        self.db.execute("DELETE FROM heard WHERE row <= last_insert_rowid() - ?", (HEARD_TURNS,))

    def mark_interrupted(self, id: str) -> None:
        self.db.execute("UPDATE turns SET interrupted = 1 WHERE id = ?", (id,))

    def turns(self, condition: str, *values: object) -> list[Turn]:
        query = f"SELECT {TURN_COLUMNS} FROM turns WHERE {condition}"
        return [as_turn(row) for row in self.db.execute(query, values)]

    def turn(self, id: str) -> Turn | None:
        return next(iter(self.turns("id = ?", id)), None)

    def log(self, kind: str, at: datetime, data: Json, record: str | None = None) -> None:
        self.db.execute(
            "INSERT INTO events (kind, at, record, data) VALUES (?, ?, ?, ?)",
            (kind, at.timestamp(), record, dumps(data)),
        )

    def _log_item(self, item: Item, at: datetime) -> None:
        self.log(item.type, at, {"version": item.version, "status": item.status}, item.id)

    def events(self, after: int, limit: int) -> list[Event]:
        query = "SELECT seq, kind, at, record, data FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        events = []
        for seq, kind, at, id, stored in self.db.execute(query, (after, limit)).fetchall():
            data = orjson.loads(stored)
            if id and (
                record := self.turn(id) if kind == "turn" else self.item(id, data["version"])
            ):
                data = record.to_json() | data
            events.append(Event(seq=seq, kind=kind, at=from_epoch(at), data=data))
        return events

    def last_seq(self) -> int:
        row = self.db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'events'").fetchone()
        return int(row[0]) if row else 0
