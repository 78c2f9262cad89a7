"""What the people in one state directory share. PostgreSQL has its own in postgres.py."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from voice_context._base import limits
from voice_context._base.person import PersonKey
from voice_context._db.backend import Transaction
from voice_context._db.sqlite import explain

MARKS_FILE = ".marks.sqlite3"

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS marks (key TEXT, value TEXT, until REAL, PRIMARY KEY (key, value));
    CREATE INDEX IF NOT EXISTS marks_until ON marks (until);
"""


class DirectoryCommons:
    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / MARKS_FILE

    def people(self, *, anonymous: bool) -> list[PersonKey]:
        keys = (PersonKey.of_folder(each.name) for each in self._root.glob("*-*"))
        return [key for key in keys if key and key.is_anonymous == anonymous]

    def mark(self, key: str, value: str, until: float) -> bool:
        with self._opened() as db, db:
            db.execute("DELETE FROM marks WHERE until < ?", [time.time()])
            query = "INSERT OR IGNORE INTO marks VALUES (?, ?, ?)"
            return bool(db.execute(query, [key, value, until]).rowcount)

    def unmark(self, key: str, value: str) -> None:
        if self._path.exists():
            with self._opened() as db, db:
                db.execute("DELETE FROM marks WHERE key = ? AND value = ?", [key, value])

    def marks(self, key: str, within: Transaction | None = None) -> set[str]:
        if not self._path.exists():
            return set()
        with self._opened() as db:
            return {
                value for (value,) in db.execute("SELECT value FROM marks WHERE key = ?", [key])
            }

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self._path.exists():
                os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
            with closing(sqlite3.connect(self._path, timeout=limits.LOCK_SECONDS)) as db:
                db.executescript(_SCHEMA)
                yield db
        except (OSError, sqlite3.Error) as error:
            raise explain(error, self._root, MARKS_FILE) from error
