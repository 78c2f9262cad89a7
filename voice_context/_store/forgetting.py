"""The only code that deletes: `forget`, and the retention setting."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from voice_context._errors import InputError, StoreError
from voice_context._records import Item
from voice_context._store import search_index, statefile, summaries, vectors
from voice_context._store.journal import Journal
from voice_context._store.sql import LISTED, dumps
from voice_context._store.store import Store
from voice_context._text import decode

FORGOTTEN = "(forgotten)"
_SWEEP_SECONDS = 3600
_CHECKPOINT_TRIES = 50  # Each waits a tenth of a second for readers.


@dataclass(frozen=True)
class Selection:
    """Records that fit every part that is given."""

    id: str | None = None
    session: str | None = None
    before: datetime | None = None

    def __post_init__(self) -> None:
        if self.id is None and self.session is None and self.before is None:
            raise InputError("Say what to forget: an id, a session, or a time to forget before.")
        if self.before is not None and not getattr(self.before, "tzinfo", None):
            raise InputError(
                f"before must be a datetime with a time zone, not {self.before!r:.80}."
            )

    def sql(self, session_column: str, id_column: str = "id") -> tuple[str, list[object]]:
        tests = {
            f"{id_column} = ?": self.id,
            f"{session_column} = ?": self.session,
            "at < ?": self.before and self.before.timestamp(),
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join(given), list(given.values())


def _find(journal: Journal, selection: Selection) -> tuple[list[str], list[Item]]:
    """The ids of turns, and the versions of items."""
    tests, values = selection.sql("session")
    turns = [id for (id,) in journal.db.execute(f"SELECT id FROM turns WHERE {tests}", values)]
    tests, values = selection.sql("NULL")
    return turns, journal.items(tests, *values)


def count(store: Store, selection: Selection) -> int:
    store.catch_up()
    with store.reading() as journal:
        turns, items = _find(journal, selection)
    return len(turns) + len({item.id for item in items})


def forget(store: Store, selection: Selection) -> int:
    """Returns how many records lost all or some of their versions."""
    store.flush_notes()  # A reply that is about to be recorded may hold the text.
    with store.writing() as journal:
        turns, items = _find(journal, selection)
        ids = [*turns, *{item.id for item in items}]
        _blank_deliveries(journal, ids, selection)
        _delete(journal, ids, turns, items)
        journal.start_generation()
        journal.changed |= bool(items)
        if ids:
            journal.log("forgotten", store.clock(), {"records": len(ids)})
    vectors.discard(store.directory)
    _remove_copies(store.directory, items, selection.before)
    _empty_log(store)
    store.on_talk(sys.maxsize if turns else 0)
    return len(ids)


def _blank_deliveries(journal: Journal, ids: list[str], selection: Selection) -> None:
    """Whatever a model was given since the first of these may quote it, cut or reworded."""
    tests, values = selection.sql("json_extract(data, '$.session')", id_column="NULL")
    journal.db.execute(f"DELETE FROM events WHERE record IS NULL AND {tests}", values)
    journal.db.execute(
        "UPDATE events SET data = CASE kind "
        "WHEN 'injection' THEN json_set(data, '$.text', ?) "
        "ELSE json_set(data, '$.arguments', json('{}'), '$.reply', json(?)) END "
        "WHERE kind IN ('injection', 'tool_call') "
        f"AND (at >= (SELECT min(at) FROM events WHERE record IN {LISTED}) "
        f"OR seq >= (SELECT min(seq) FROM events WHERE record IN {LISTED}))",
        (FORGOTTEN, dumps({"note": FORGOTTEN}), dumps(ids), dumps(ids)),
    )


def _delete(journal: Journal, ids: list[str], turns: list[str], items: list[Item]) -> None:
    db = journal.db
    summaries.remove_above(journal, turns)
    db.execute(f"DELETE FROM turns WHERE id IN {LISTED}", (dumps(turns),))
    versions = [(item.id, item.version) for item in items]
    db.executemany("DELETE FROM items WHERE id = ? AND version = ?", versions)
    # The newest version of a draft can outlive older ones, but not the other way round.
    orphans = f"id IN {LISTED} AND id NOT IN (SELECT id FROM items WHERE latest)"
    db.execute(f"DELETE FROM items WHERE {orphans}", (dumps(ids),))
    survivors = journal.items(f"id IN {LISTED} ORDER BY row", dumps(ids))
    gone = list(set(ids) - {item.id for item in survivors})
    db.execute(f"DELETE FROM write_keys WHERE record IN {LISTED}", (dumps(gone),))
    db.execute(
        f"DELETE FROM events WHERE record IN {LISTED} AND NOT EXISTS (SELECT 1 FROM items "
        "WHERE id = record AND version = json_extract(data, '$.version'))",
        (dumps(ids),),
    )
    totals = db.execute("SELECT type, count(*) FROM items WHERE latest GROUP BY type")
    db.execute("UPDATE state SET totals = ?", (dumps(dict(totals)),))
    search_index.remove(db, ids)
    for item in survivors:
        search_index.add_item(db, item, journal.text(item.id, item.version))


def _remove_copies(directory: Path, items: list[Item], before: datetime | None) -> None:
    """State files that were set aside as broken."""
    marks = {mark for item in items for mark in (item.id, dumps(item.title)[1:-1]) if mark}
    for path in statefile.StateFile(directory).broken_copies():
        found = statefile.read(path)
        text = decode(found.content) if found else ""
        too_old = found and before and found.modified < before.timestamp()
        if too_old or any(mark in text for mark in marks):
            with suppress(FileNotFoundError):
                os.unlink(path)


def _empty_log(store: Store) -> None:
    """Deleted pages are zeroed, but the write-ahead log still has them as they were."""
    with store.recording() as journal:
        journal.db.commit()
        for _ in range(_CHECKPOINT_TRIES):
            if not journal.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return
    raise StoreError(
        "The records are gone, but a program that is reading the journal keeps their text in its "
        "log. Close that program and run the same forget again."
    )


def apply_retention(store: Store) -> None:
    """Forget what has outlived `retention_days`. It looks once an hour, and never raises."""
    if (days := store.settings.retention_days) is None:
        return
    now, stamp = store.clock(), store.directory / ".swept"
    with store.tolerating("Old records were not removed"):
        if stamp.exists() and 0 <= now.timestamp() - stamp.stat().st_mtime < _SWEEP_SECONDS:
            return
        stamp.touch(0o600)
        os.utime(stamp, (now.timestamp(),) * 2)
        selection = Selection(before=now - timedelta(days=days))
        with store.reading() as journal:
            query = "SELECT 1 FROM events WHERE at < ? LIMIT 1"
            due = journal.db.execute(query, selection.sql("NULL")[1]).fetchone()
        if due:
            forget(store, selection)
