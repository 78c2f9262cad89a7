"""SQLite connections, shared by every context in the process.

Only a few stay open while idle, so that hundreds of directories need no more descriptors than one.
"""

import os
import sqlite3
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from voice_context._store.migrations import migrate

_IDLE_LIMIT = 16
_READ_PATIENCE_MS = 100  # WAL readers only ever wait out another process's recovery or close.

# The inode tells a journal from one that has since been moved aside or deleted.
Address = tuple[str, int]

_idle: deque[tuple[Address, sqlite3.Connection]] = deque()
_inherited: list[object] = []
_guard = threading.Lock()


def take(address: Address) -> sqlite3.Connection:
    with _guard:
        for entry in _idle:
            if entry[0] == address:
                _idle.remove(entry)
                return entry[1]
    release(address[0], keep=address)
    return _connect(address[0])


def give_back(address: Address, db: sqlite3.Connection) -> None:
    with _guard:
        _idle.appendleft((address, db))
        surplus = _idle.pop() if len(_idle) > _IDLE_LIMIT else None
    if surplus:
        surplus[1].close()


@contextmanager
def borrowed(address: Address) -> Iterator[sqlite3.Connection]:
    """A connection for one transaction, which is rolled back unless it was committed."""
    db = take(address)
    try:
        yield db
    finally:
        db.rollback()
        give_back(address, db)


def begin_writing(db: sqlite3.Connection, patience: float) -> None:
    db.execute(f"PRAGMA busy_timeout = {int(patience * 1000)}")
    try:
        db.execute("BEGIN IMMEDIATE")
    finally:
        db.execute(f"PRAGMA busy_timeout = {_READ_PATIENCE_MS}")


def release(path: str, keep: Address | None = None) -> None:
    with _guard:
        entries = [entry for entry in _idle if entry[0][0] == path and entry[0] != keep]
        for entry in entries:
            _idle.remove(entry)
    for _, db in entries:
        db.close()


def create(path: str) -> None:
    """Build the journal under another name, so that nobody ever opens half of one."""
    release(path)
    staged = f"{path}.new"
    for leftover in (staged, *(f"{n}-{end}" for n in (staged, path) for end in ("wal", "shm"))):
        Path(leftover).unlink(missing_ok=True)
    # The mode is set before SQLite opens it: closing the file later would drop SQLite's locks.
    os.close(os.open(staged, os.O_CREAT | os.O_WRONLY, 0o600))
    _connect(staged).close()
    os.replace(staged, path)


def empty() -> closing[sqlite3.Connection]:
    """A journal in memory, for reading a directory that has no usable one."""
    db = sqlite3.connect(":memory:", isolation_level=None)
    migrate(db)
    return closing(db)


def _connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"file:{quote(os.fsencode(Path(path).as_posix()))}?mode=rw",
        uri=True,
        timeout=_READ_PATIENCE_MS / 1000,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")
        migrate(db)
        db.execute("PRAGMA journal_mode = WAL")
    except BaseException:
        db.close()
        raise
    return db


def _after_fork() -> None:
    global _guard
    _guard = threading.Lock()
    _inherited.extend(_idle)  # A child may neither use nor close its parent's connections.
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
