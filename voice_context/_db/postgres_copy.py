"""A copy in memory of what a call reads of one person, kept level with PostgreSQL.

Recall asks dozens of questions, and most depend on the answer before. However they were batched, a
distant database would take too long. So a turn fetches the rows that have changed, in one round
trip, and asks its questions here.

Writers need not know of it. Each row carries the id of the transaction that wrote it, which tells
what is new, and a count tells that something was deleted.

A copy takes about 200 kB, and 0.6 kB more for each short record.
"""

import itertools
import os
import sqlite3
import threading
import weakref
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from voice_context._db.backend import INDEXED, Row, Transaction
from voice_context._db.postgres import PostgreSQL
from voice_context._db.postgres_link import Statement
from voice_context._db.postgres_schema import SERVER_START, VERSION
from voice_context._db.sqlite import SQLiteTransaction
from voice_context._db.sqlite_connections import empty, holding_off_forks

# Of a longer history, the copy would take longer to fetch than the round trips that it saves.
_MOST_RECORDS, _MOST_IF_DISTANT = 5_000, 20_000
_BYTES_A_RECORD = 1_000
_MOST_GROWTH = 4  # Of text, by its words and their indexes.

_SMALL = ("state", "live_sessions", "agents")  # Fetched whole each time.
_LARGE = {
    "search_documents": "TRUE",
    "turns": "TRUE",
    "items": "TRUE",
    "summaries": "TRUE",
    "passages": "digest = ANY(ARRAY(SELECT passage FROM items WHERE passage IS NOT NULL))",
    "events": "kind IN ('reset', 'forgotten', 'resumed')",  # No call reads the rest of the log.
}

_LINEAGE = f"concat({SERVER_START}, (SELECT generation FROM state))"
_TEXT_BYTES = " + ".join(
    f"(SELECT coalesce(sum(octet_length(text)), 0) FROM {table} WHERE {_LARGE[table]})"
    for table in ("turns", "items", "passages")
)
_PLAN = f"""
    SELECT set_config('voice_context.fetch', CASE
        WHEN {_LINEAGE} = ? THEN 'changes'
        WHEN EXISTS (SELECT FROM search_documents OFFSET ?) THEN 'nothing'
        WHEN {_TEXT_BYTES} > ? THEN 'nothing' ELSE 'all' END, TRUE),
    {_LINEAGE}, pg_snapshot_xmin(pg_current_snapshot())::xid::text, ({VERSION}) || {SERVER_START},
    (SELECT last FROM numbers WHERE name = 'events')
"""
_FETCH = "(SELECT current_setting('voice_context.fetch'))"
_COUNTS = ", ".join(f"(SELECT count(*) FROM {t} WHERE {rows})" for t, rows in _LARGE.items())


class _Level(NamedTuple):
    """How far the copy has got."""

    lineage: str = ""
    horizon: str = "3"
    """Every transaction before this one had ended."""
    version: str | None = None


class _Turn(threading.local):
    began: int | None = None


class LocalCopy:
    """One for each context. Outside `at_once`, and for a long history, it asks the database."""

    def __init__(self, backend: PostgreSQL) -> None:
        self._backend, self._moments, self._turn = backend, itertools.count(), _Turn()
        self._is_too_long = False
        self.close()

    def close(self) -> None:
        self._pid, self._held = os.getpid(), _Held()

    @contextmanager
    def at_once(self) -> Iterator[None]:
        if self._pid != os.getpid():  # Another thread may have had its lock at the fork.
            self.close()
        outer, self._turn.began = self._turn.began, next(self._moments)
        try:
            yield
        finally:
            self._turn.began = outer

    def look_again(self) -> None:
        if self._turn.began is not None:
            self._turn.began = next(self._moments)

    def read(self) -> AbstractContextManager[Transaction]:
        return held.read() if (held := self._level_copy()) else self._backend.read()

    def version(self) -> Hashable:
        return held.level.version if (held := self._level_copy()) else self._backend.version()

    def _level_copy(self) -> "_Held | None":
        if (began := self._turn.began) is None or self._is_too_long:
            return None
        with (held := self._held).guard:
            # A fetch that another thread began after this turn did is as good as its own.
            while held.fetched_at < began and not self._is_too_long:
                self._fetch(held)
        return None if self._is_too_long else held

    def _fetch(self, held: "_Held") -> None:
        moment, was = next(self._moments), held.level
        most = _MOST_IF_DISTANT if self._backend.is_distant() else _MOST_RECORDS
        [(plan, *level, last_event)], counts, *rows = self._backend.read_at_once(
            [
                (_PLAN, [was.lineage, most, most * _BYTES_A_RECORD]),
                (f"SELECT {_COUNTS} WHERE {_FETCH} = 'changes'", ()),
                *(_changes(table, was.horizon) for table in (*_SMALL, *_LARGE)),
            ]
        )
        if plan == "nothing":
            self._is_too_long = True
            self.close()
            return
        tables = dict(zip((*_SMALL, *_LARGE), rows, strict=True))
        if plan == "all":
            held.start_with(tables, last_event)
        elif counts[0][0] > most or not held.add(tables, last_event, counts, most):
            held.level = was._replace(lineage="")  # So that the next fetch starts again.
            return
        held.level, held.fetched_at = _Level(*level), moment


class _Database:
    """Closed as soon as nobody reads it. A connection alone would wait for the collector."""

    def __init__(self) -> None:
        self.db = _new_copy()
        weakref.finalize(self, holding_off_forks()(self.db.close)).atexit = False


class _Held:
    def __init__(self) -> None:
        self.guard, self.level, self.fetched_at = threading.RLock(), _Level(), -1
        self._copy: _Database

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self.guard, holding_off_forks():
            copy = self._copy  # A read inside this one may replace it.
            yield SQLiteTransaction(copy.db, Path())

    def start_with(self, tables: dict[str, list[Row]], last_event: int | None) -> None:
        with holding_off_forks():
            copy = _Database()
            with copy.db as db:
                _put(db, tables, last_event)
                _index_words(db)
            self._copy = copy

    def add(
        self, tables: dict[str, list[Row]], last_event: int | None, counts: list[Row], most: int
    ) -> bool:
        """False, with nothing changed, if that does not give those counts, or is too much."""
        held = ", ".join(f"(SELECT count(*) FROM {table})" for table in _LARGE)
        with holding_off_forks(), self._copy.db as db:
            _put(db, tables, last_event)
            [(size,)] = db.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
            fits = size <= _MOST_GROWTH * most * _BYTES_A_RECORD
            if not (is_level := fits and db.execute(f"SELECT {held}").fetchall() == counts):
                db.rollback()
        return is_level


def _put(db: sqlite3.Connection, tables: dict[str, list[Row]], last_event: int | None) -> None:
    db.execute("BEGIN")
    for table, rows in tables.items():
        if table in _SMALL:
            db.execute(f"DELETE FROM {table}")
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            db.executemany(f"REPLACE INTO {table} ({_columns()[table]}) VALUES ({marks})", rows)
    db.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
    db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [last_event or 0])


def _changes(table: str, horizon: str) -> Statement:
    query = f"SELECT {_columns()[table]} FROM {table}"
    if table in _SMALL:
        return query, ()
    is_new = f"{_FETCH} = 'all' OR age(xmin) BETWEEN 0 AND (SELECT age(?::xid))"
    return f"{query} WHERE {_FETCH} <> 'nothing' AND {_LARGE[table]} AND ({is_new})", [horizon]


def _index_words(db: sqlite3.Connection) -> None:
    """All at once, which is quicker, and from then on as rows come and are replaced."""
    db.execute("PRAGMA recursive_triggers = ON")
    for index, (table, key) in INDEXED.items():
        db.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
        db.execute(
            f"CREATE TRIGGER {index}_in AFTER INSERT ON {table} BEGIN "
            f"INSERT INTO {index} (rowid, words) VALUES (new.{key}, new.words); END"
        )
        db.execute(
            f"CREATE TRIGGER {index}_out AFTER DELETE ON {table} BEGIN INSERT INTO {index} "
            f"({index}, rowid, words) VALUES ('delete', old.{key}, old.words); END"
        )


def _new_copy() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA temp_store = MEMORY")  # Nothing of a person's reaches this machine's disk.
    db.deserialize(_schema())
    return db


@cache
def _schema() -> bytes:
    with empty() as db:
        db.execute("ALTER TABLE state DROP COLUMN scrubbed")  # It is about a file.
        # A query for what is not copied must fail, and not find nothing.
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            if not table.startswith(("sqlite_", *_SMALL, *_LARGE, *INDEXED)):
                db.execute(f"DROP TABLE {table}")
        return db.serialize()


@cache
@holding_off_forks()
def _columns() -> dict[str, str]:
    query = "SELECT group_concat(name, ', ') FROM pragma_table_info(?)"
    with closing(_new_copy()) as db:
        return {table: db.execute(query, [table]).fetchone()[0] for table in (*_SMALL, *_LARGE)}
