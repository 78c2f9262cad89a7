"""What `doctor` asks of the journal."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime, timedelta

import orjson

from voice_context._store import search_index, summaries, vectors
from voice_context._store.store import Store
from voice_context._times import from_epoch


@dataclass(frozen=True)
class Health:
    damage: str | None
    index_problem: str | None
    last_write: datetime | None
    last_delivery: datetime | None
    problems: list[tuple[datetime, str]]
    """Of the last day, newest first."""
    records: int


def inspect(store: Store) -> Health:
    with store.reading() as journal:
        db = journal.db

        def last(*kinds: str) -> datetime | None:
            marks = ", ".join("?" * len(kinds))
            query = f"SELECT at FROM events WHERE kind IN ({marks}) ORDER BY seq DESC LIMIT 1"
            row = db.execute(query, kinds).fetchone()
            return from_epoch(row[0]) if row else None

        verdict = db.execute("PRAGMA quick_check(1)").fetchone()[0]
        problems = db.execute(
            "SELECT at, data FROM events WHERE kind = 'problem' AND at > ? "
            "ORDER BY seq DESC LIMIT 5",
            ((store.clock() - timedelta(days=1)).timestamp(),),
        )
        count = "SELECT (SELECT count(*) FROM turns) + (SELECT count(*) FROM items WHERE latest)"
        records = db.execute(count).fetchone()[0]
        return Health(
            damage=None if verdict == "ok" else verdict,
            index_problem=_index_problem(db, records),
            last_write=last("draft", "action", "result", "turn"),
            last_delivery=last("tool_call", "injection"),
            problems=[(from_epoch(at), orjson.loads(data)["message"]) for at, data in problems],
            records=records,
        )


def _index_problem(db: sqlite3.Connection, records: int) -> str | None:
    try:
        query = "SELECT count(DISTINCT record) FROM search_documents"
        if (indexed := db.execute(query).fetchone()[0]) != records:
            return f"it holds {indexed:,} of {records:,} records"
        # FTS5's own check is a write, so ask it for a few documents at each end instead.
        for order in ("ASC", "DESC"):
            query = f"SELECT key, words FROM search_documents ORDER BY key {order} LIMIT 20"
            for key, words in db.execute(query).fetchall():
                match = "SELECT 1 FROM search_words WHERE search_words MATCH ? AND rowid = ?"
                if words and not db.execute(match, (f'"{words.split()[0]}"', key)).fetchone():
                    return "some records cannot be found by their words"
    except sqlite3.DatabaseError as error:
        return str(error)
    return None


def rebuild_index(store: Store) -> None:
    with store.recording() as journal:
        journal.db.execute("DELETE FROM search_documents")
        journal.db.execute("INSERT INTO search_words (search_words) VALUES ('rebuild')")
        for turn in journal.turns("1 ORDER BY row"):
            search_index.add_turn(journal.db, turn)
        for item in journal.items("1 ORDER BY row"):
            search_index.add_item(journal.db, item, journal.text(item.id, item.version))
        summaries.reindex(journal)
        journal.start_generation()
    vectors.discard(store.directory)
