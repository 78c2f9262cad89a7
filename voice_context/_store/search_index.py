"""The search index: its documents and the queries on them. Callers hold the transaction.

A document is a turn, the fields of an item's version, or those fields with the kept text. A thread
is a stretch of talk or all the versions of an item. A document's key is its thread's number times
`STRIDE` plus its place there, so ranking knows what is next to what from keys alone.
"""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import orjson

from voice_context._records import Item, Turn
from voice_context._store.search_words import words
from voice_context._store.sql import LISTED, dumps

STRIDE = 1_000_000_007  # Not a power of two, which would make keys collide in a set.
SPEAKER = "@"  # Before each word of a speaker's name, to tell it from a mention.
_PAUSE_SECONDS = 3 * 3600  # After this, a session's next turn answers nothing before it.
_TIME_WORDS = frozenset(
    """yesterday today tonight tomorrow ago last next recently since week weeks weekend month months
    year years monday tuesday wednesday thursday friday saturday sunday""".split()  # noqa: SIM905
)


class Document(NamedTuple):
    key: int
    record: str
    version: int | None
    at: float
    speaker: str | None
    size: int
    """In words."""
    asks: bool
    tells_time: bool


@dataclass(frozen=True, slots=True)
class Filters:
    since: datetime | None = None
    until: datetime | None = None
    session: str | None = None
    type: str | None = None

    def sql(self) -> tuple[str, list[object]]:
        """Conditions to append to a WHERE clause, and their values."""
        tests = {
            " AND at >= ?": self.since and self.since.timestamp(),
            " AND at <= ?": self.until and self.until.timestamp(),
            " AND thread = ?": None if self.session is None else _session_thread(self.session),
            " AND type = ?": self.type,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return "".join(given), list(given.values())

    def admit(self, item: Item) -> bool:
        return (
            self.session is None
            and self.type in (None, item.type)
            and (self.since or item.at) <= item.at <= (self.until or item.at)
        )


def is_talk(key: int) -> bool:
    """Threads of talk have even numbers, the others odd ones."""
    return key // STRIDE % 2 == 0


def field_text(item: Item) -> str:
    return " ".join(_values(item.fields))


def add_turn(db: sqlite3.Connection, turn: Turn) -> None:
    thread, at, said = _session_thread(turn.session), turn.at.timestamp(), words(turn.text)
    last = _last_of(db, thread)
    key = last[0] + 1 if last and abs(at - last[1]) < _PAUSE_SECONDS else _new_thread(db, talk=True)
    asks, tells_time = turn.text.rstrip().endswith(("?", "？")), not _TIME_WORDS.isdisjoint(said)
    document = Document(key, turn.id, None, at, turn.speaker, len(said), asks, tells_time)
    _add(db, document, "turn", thread, said + [SPEAKER + w for w in words(turn.speaker or "")])


def add_item(db: sqlite3.Connection, item: Item, text: str | None) -> None:
    last = _last_of(db, item.id)
    first = last[0] + 1 if last else _new_thread(db, talk=False)
    fields = [item.type, *words(field_text(item))]
    # The fields also stand alone, so that a long text does not weaken a match in the title.
    for key, held in enumerate([fields, fields + words(text)] if text else [fields], first):
        at = item.at.timestamp()
        document = Document(key, item.id, item.version, at, None, len(held), False, False)
        _add(db, document, item.type, item.id, held)


def remove(db: sqlite3.Connection, ids: Collection[str]) -> None:
    """Take these records, with all their versions, out of the index and leave no word behind.

    It rewrites the whole index, so pass all the ids at once. The caller changes the generation,
    and after the commit truncates the write-ahead log, which still holds the old pages.
    """
    query = f"DELETE FROM search_documents WHERE record IN {LISTED}"
    if db.execute(query, (dumps(list(ids)),)).rowcount:
        # FTS5's 'delete' only adds a marker that spells the word out again.
        db.execute("INSERT INTO search_words (search_words) VALUES ('rebuild')")


def last_seq(db: sqlite3.Connection) -> int:
    """Grows by one with each document."""
    return int(db.execute("SELECT coalesce(max(seq), 0) FROM search_documents").fetchone()[0])


def holding(
    db: sqlite3.Connection, groups: Sequence[Sequence[str]], filters: Filters, limit: int
) -> list[int]:
    """Keys of the last documents that fit the filters and hold a word of every group."""
    tests, values = filters.sql()
    join = "CROSS JOIN search_documents ON key = search_words.rowid" if tests else ""
    return _keys(
        db,
        f"SELECT search_words.rowid AS key FROM search_words {join} "
        f"WHERE search_words MATCH ?{tests} ORDER BY search_words.rowid DESC LIMIT ?",
        (_expression(groups), *values, limit),
    )


def seq_of(db: sqlite3.Connection, key: int) -> int:
    return int(db.execute("SELECT seq FROM search_documents WHERE key = ?", (key,)).fetchone()[0])


def last_in_thread(db: sqlite3.Connection, key: int) -> int:
    query = "SELECT max(key) FROM search_documents WHERE key < ?"
    return int(db.execute(query, ((key // STRIDE + 1) * STRIDE,)).fetchone()[0])


def between(
    db: sqlite3.Connection, start: float, end: float, filters: Filters, limit: int
) -> list[int]:
    tests, values = filters.sql()
    query = f"SELECT key FROM search_documents WHERE at >= ? AND at < ?{tests} ORDER BY at DESC"
    return _keys(db, f"{query} LIMIT ?", (start, end, *values, limit))


def newest(db: sqlite3.Connection, filters: Filters) -> Iterator[Document]:
    tests, values = filters.sql()
    query = f"{_SELECT} WHERE 1{tests} ORDER BY at DESC, key DESC"
    return map(Document._make, db.execute(query, values))


def fitting(db: sqlite3.Connection, filters: Filters) -> list[int]:
    tests, values = filters.sql()
    return _keys(db, f"SELECT key FROM search_documents WHERE 1{tests}", values)


def documents(
    db: sqlite3.Connection, keys: Collection[int], filters: Filters
) -> dict[int, Document]:
    tests, values = filters.sql()
    query = (
        f"SELECT {_COLUMNS} FROM {LISTED} CROSS JOIN search_documents ON key = value WHERE 1{tests}"
    )
    rows = db.execute(query, (dumps(list(keys)), *values))
    return {row[0]: Document._make(row) for row in rows}


def added_since(db: sqlite3.Connection, seq: int) -> Iterator[tuple[int, str]]:
    """Each later document's key, and its start as prose."""
    rows = db.execute(
        "SELECT key, turns.speaker, substr(turns.text, 1, 2000), items.fields, "
        "CASE WHEN (SELECT version FROM search_documents WHERE key = d.key - 1) = d.version "
        "THEN substr(items.text, 1, 2000) END FROM search_documents AS d "
        "LEFT JOIN turns ON d.type = 'turn' AND turns.id = record "
        "LEFT JOIN items ON items.id = record AND items.version = d.version "
        "WHERE seq > ? ORDER BY seq",
        (seq,),
    )
    for key, speaker, said, fields, text in rows:
        if fields is None:
            yield key, f"{speaker}: {said}" if speaker else said or ""
        else:
            yield key, text or ". ".join(_values(orjson.loads(fields)))


_COLUMNS = ", ".join(Document._fields)
_SELECT = f"SELECT {_COLUMNS} FROM search_documents"


def _session_thread(session: str) -> str:
    return f"session {session}"


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _values(inner)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _last_of(db: sqlite3.Connection, thread: str) -> tuple[int, float] | None:
    query = "SELECT key, at FROM search_documents WHERE thread = ? ORDER BY key DESC LIMIT 1"
    row: tuple[int, float] | None = db.execute(query, (thread,)).fetchone()
    return row


def _new_thread(db: sqlite3.Connection, *, talk: bool) -> int:
    last: int = db.execute("SELECT coalesce(max(key), 0) FROM search_documents").fetchone()[0]
    return (last // STRIDE + (2 if is_talk(last) == talk else 1)) * STRIDE


def _add(
    db: sqlite3.Connection, document: Document, type: str, thread: str, held: list[str]
) -> None:
    distinct = " ".join(dict.fromkeys(held))
    db.execute(
        f"INSERT INTO search_documents ({_COLUMNS}, type, thread, words, seq) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*document, type, thread, distinct, last_seq(db) + 1),
    )
    db.execute("INSERT INTO search_words (rowid, words) VALUES (?, ?)", (document.key, distinct))


def _expression(groups: Sequence[Sequence[str]]) -> str:
    # Quoted, a word is never syntax; and `words` lets no quote mark through.
    return " AND ".join("(" + " OR ".join(f'"{word}"' for word in group) + ")" for group in groups)


def _keys(db: sqlite3.Connection, query: str, values: Sequence[object]) -> list[int]:
    # One string for all of them is several times faster than a row for each.
    joined = db.execute(f"SELECT group_concat(key) FROM ({query})", values).fetchone()[0]
    keys: list[int] = orjson.loads(f"[{joined or ''}]")
    return keys
