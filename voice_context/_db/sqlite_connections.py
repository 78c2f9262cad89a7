"""SQLite connections, shared by every context in the process.

Only a few stay open while idle, so that hundreds of directories need no more descriptors than one.
Those that are watched are in steady use, and keep theirs as far as the process's limit allows.
"""

import os
import sqlite3
import struct
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from io import FileIO
from pathlib import Path
from urllib.parse import quote

from voice_context._base import descriptors
from voice_context._base.errors import StoreError
from voice_context._db import folders
from voice_context._db.sqlite_schema import is_current, migrate

_IDLE_LIMIT = 16
_EACH_WATCHED = 3  # A call reads, writes and watches at once.
_LIMIT_FOR_ONE_MORE = 64  # A connection takes five descriptors, so these take under a tenth.
_READ_PATIENCE_MS = 100  # WAL readers only ever wait out another process's recovery or close.
_FORK_SECONDS = 2
_UNWRITABLE = ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_IOERR", "SQLITE_FULL")
# The bytes that SQLite locks to say "in use", in the journal and in its shared memory.
_IN_USE = {"": (0x40000002, 510), "-shm": (128, 1)}

# The inode tells a journal from one that has since been moved aside or deleted.
Address = tuple[str, int]

_idle: deque[tuple[Address, sqlite3.Connection]] = deque()
_open: Counter[Address] = Counter()
_pins: dict[Address, list[int]] = {}
_files: dict[Address, FileIO] = {}
_closing: set[Address] = set()
_in_memory: set[object] = set()
_guard = threading.Condition()


def take(address: Address) -> sqlite3.Connection:
    with _guard:
        for entry in _idle:
            if entry[0] == address:
                _idle.remove(entry)
                return entry[1]
        _guard.wait_for(lambda: address not in _closing)
        _open[address] += 1
    release(address[0], keep=address)
    db = None
    try:
        db = _connect(address[0])
        _pin(address)
    except BaseException:
        _close(address, db)
        raise
    return db


def give_back(address: Address, db: sqlite3.Connection) -> None:
    most = _IDLE_LIMIT
    if len(_idle) >= most:
        most += min(_EACH_WATCHED * folders.watched(), descriptors.limit() // _LIMIT_FOR_ONE_MORE)
    with _guard:
        _idle.appendleft((address, db))
        surplus = [_idle.pop() for _ in range(len(_idle) - most)]
        _guard.notify_all()
    for entry in surplus:
        _close(*entry)


@contextmanager
def borrowed(address: Address, *, to_read: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection for one transaction, which is rolled back unless it was committed."""
    try:
        db = take(address)
    except sqlite3.OperationalError as error:
        is_unwritable = error.sqlite_errorname.startswith(_UNWRITABLE)
        if not (to_read and is_unwritable) or descriptors.ran_out(error):
            raise
        with closing(_connect_without_writing(address[0])) as db:
            yield db
        return
    try:
        yield db
    finally:
        db.rollback()
        give_back(address, db)


def file_at(address: Address) -> FileIO:
    """For one who has borrowed a connection. Closing it sooner would drop SQLite's locks."""
    with _guard:
        if address not in _files:
            _files[address] = FileIO(address[0], "r+")
        return _files[address]


def begin_writing(db: sqlite3.Connection, timeout: float) -> None:
    db.execute(f"PRAGMA busy_timeout = {int(timeout * 1000)}")
    try:
        db.execute("BEGIN IMMEDIATE")
    finally:
        db.execute(f"PRAGMA busy_timeout = {_READ_PATIENCE_MS}")


def release(path: str, keep: Address | None = None) -> None:
    with _guard:
        entries = [entry for entry in _idle if entry[0][0] == path and entry[0] != keep]
        for entry in entries:
            _idle.remove(entry)
    for entry in entries:
        _close(*entry)


def create(path: str, copy_of: Path | None = None) -> None:
    """Build the journal under another name, so that nobody ever opens half of one."""
    release(path)
    staged = f"{path}.new"
    for leftover in (staged, *(f"{n}-{end}" for n in (staged, path) for end in ("wal", "shm"))):
        Path(leftover).unlink(missing_ok=True)
    # The mode is set before SQLite opens it: closing the file later would drop SQLite's locks.
    os.close(os.open(staged, os.O_CREAT | os.O_WRONLY, 0o600))
    if copy_of:
        with closing(_opened(copy_of, "mode=ro")) as old, closing(_opened(staged)) as new:
            if not old.execute("SELECT 1 FROM sqlite_master WHERE name = 'heard'").fetchone():
                raise StoreError("it is a database, but not a journal of ours")
            old.backup(new)
    _connect(staged).close()
    os.replace(staged, path)


def empty() -> closing[sqlite3.Connection]:
    """A journal in memory, for reading a directory that has no usable one."""
    db = sqlite3.connect(":memory:", isolation_level=None)
    if hasattr(db, "deserialize"):  # Since SQLite 3.36.
        db.deserialize(_empty_image())
    migrate(db)
    return closing(db)


@cache
def _empty_image() -> bytes:
    """A first call reads many times before it has a journal, and making the tables is slow."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrate(db)
        return db.serialize()


def _opened(path: str | Path, options: str = "mode=rw") -> sqlite3.Connection:
    return sqlite3.connect(
        f"file:{quote(os.fsencode(Path(path).as_posix()))}?{options}",
        uri=True,
        timeout=_READ_PATIENCE_MS / 1000,
        isolation_level=None,
        check_same_thread=False,
    )


def _connect(path: str) -> sqlite3.Connection:
    db = _opened(path)
    try:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")
        migrate(db)
        db.execute("PRAGMA journal_mode = WAL")
    except BaseException:
        db.close()
        raise
    return db


def _connect_without_writing(path: str) -> sqlite3.Connection:
    """On a full or read-only disk SQLite cannot make the file that its readers share."""
    has_log = os.path.exists(log := f"{path}-wal") and os.path.getsize(log)
    unlocked = "win32-none" if sys.platform == "win32" else "unix-none"
    db = _opened(path, f"mode=ro&vfs={unlocked}" if has_log else "immutable=1")
    db.execute("PRAGMA locking_mode = EXCLUSIVE")  # The log's index is then kept in memory.
    if is_current(db):
        return db
    with closing(db):
        db.backup(copy := sqlite3.connect(":memory:", isolation_level=None))
    migrate(copy)
    return copy


def _pin(address: Address) -> None:
    """Repeat SQLite's "in use" locks in a form that outlasts a fork, or a copy of the files.

    SQLite's own vanish when the process closes any descriptor of the file. Another process would
    then take itself for the last, and delete the log that we go on writing to.
    """
    if sys.platform != "linux":
        return
    import fcntl

    with _guard:
        if address in _pins:
            return
        _pins[address] = []
        try:
            for suffix, (start, length) in _IN_USE.items():
                _pins[address].append(descriptor := os.open(address[0] + suffix, os.O_RDONLY))
                lock = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, start, length, 0)
                fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)
        except OSError as error:  # Not every file system has such locks.
            if descriptors.ran_out(error):
                raise


def _close(address: Address, db: sqlite3.Connection | None) -> None:
    """The last one writes the log back to the disk, which other journals must not wait for."""
    with _guard:
        _guard.wait_for(lambda: address not in _closing)
        _closing.add(address)
        if _open[address] == 1:
            for descriptor in _pins.pop(address, ()):
                os.close(descriptor)
    try:
        if db:
            db.close()
    finally:
        with _guard:
            _closing.discard(address)
            _open[address] -= 1
            if not _open[address]:
                del _open[address]
                if file := _files.pop(address, None):
                    file.close()
            _guard.notify_all()


@contextmanager
def holding_off_forks() -> Iterator[None]:
    """Around work on a database in memory: a child would find SQLite's own locks held."""
    with _guard:
        _in_memory.add(work := object())
    try:
        yield
    finally:
        with _guard:
            _in_memory.discard(work)
            _guard.notify_all()


def _before_fork() -> None:
    """A child must inherit no connection: SQLite would believe that it held the parent's locks."""
    _guard.acquire()
    _guard.wait_for(lambda: _open.total() == len(_idle) and not _in_memory, _FORK_SECONDS)
    while _idle:
        _close(*_idle.pop())


def _in_child() -> None:
    global _guard
    _guard = threading.Condition()
    _closing.clear()
    _in_memory.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _guard.release(), after_in_child=_in_child
    )
