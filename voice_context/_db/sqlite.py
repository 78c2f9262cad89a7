"""The journal as an SQLite file in the state directory."""

import errno
import os
import re
import sqlite3
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import get_args

import orjson

from voice_context._base import descriptors, limits
from voice_context._base.errors import StoreBusy, StoreDamaged, StoreError
from voice_context._base.files import file_lock
from voice_context._base.locate import JOURNAL_FILE
from voice_context._db import sqlite_connections as connections
from voice_context._db.backend import NO_TESTS, Row, Tests, Transaction, WordIndex
from voice_context._db.folders import SIGNAL_FILE
from voice_context._db.sqlite_schema import migrate
from voice_context._db.sqlite_traces import rebuild_in_steps, zero_unused_space
from voice_context._db.vectors import discard_vectors

WRITE_LOCK_FILE = ".lock"
REPLACED_FILE = "journal.replaced-{}.sqlite3"
RESTORING_PREFIX = ".restoring-"

_FAULTS = (OSError, sqlite3.Error, orjson.JSONDecodeError)
_CHECKPOINT_TRIES = 50  # Each waits a tenth of a second for readers.
_SCRUB_SECONDS = 600
RESTORE = "Run `voice-context restore BACKUP`, with an export or a copy of the journal."
VANISHED = (
    f"The journal is missing or empty, though the state file was written from one. All but that "
    f"file's few items is gone. {RESTORE} Without one, go on: a new journal starts from the file."
)
_LACKS = r"no such (module|function|tokenizer|table: json_)|syntax error"


def explain(error: BaseException, directory: Path, file: str = JOURNAL_FILE) -> StoreError:
    code = getattr(error, "sqlite_errorname", "") or ""
    number = getattr(error, "errno", None)
    if isinstance(error, TimeoutError) or code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return StoreBusy(
            f"Another process has kept {directory} locked for too long. "
            "Try again, or end the process that is stuck."
        )
    if descriptors.ran_out(error):
        advice = descriptors.shortage()
    elif number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or code == "SQLITE_FULL":
        advice = f"The disk that holds {directory} is full. Free some space and try again."
    elif code.startswith("SQLITE_IOERR"):
        advice = (
            f"The disk that holds {directory} is full or failing ({error}). "
            "Free some space or check the disk, and try again."
        )
    elif isinstance(error, NotADirectoryError | FileExistsError):
        advice = f"{directory} is not a directory. Choose another with --dir or VOICE_CONTEXT_DIR."
    elif number in (errno.EACCES, errno.EPERM, errno.EROFS) or code.startswith(
        ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")
    ):
        advice = (
            f"{directory} is read-only or belongs to someone else. Fix its permissions, "
            "or choose another with --dir or VOICE_CONTEXT_DIR."
        )
        if any(name.startswith("CODEX_SANDBOX") for name in os.environ):
            advice = (
                f"Codex's sandbox does not allow writing to {directory}. Use the voice-context "
                "MCP tools, or ask the user to run `voice-context init --codex` and restart Codex."
            )
    elif isinstance(error, OSError):
        advice = f"Cannot use {directory}: {error}. Fix that, or choose another with --dir."
    elif re.search(_LACKS, str(error)):
        advice = (
            f"This Python's SQLite, {sqlite3.sqlite_version}, lacks a feature ({error}). It must "
            "be 3.35 or newer, with FTS5 and JSON. Use another Python, such as python.org's or "
            "uv's. The journal is unharmed: leave it where it is."
        )
    elif file != JOURNAL_FILE:
        advice = f"{directory / file} is damaged ({error}). Delete it, and revoke tokens again."
    else:
        advice = (
            f"The journal {directory / JOURNAL_FILE} is damaged ({error}). {RESTORE} Without "
            "one, move it aside with its -wal and -shm files: the next write starts a new one from "
            "the state file."
        )
    return (StoreDamaged if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) else StoreError)(
        advice
    )


class SQLite:
    def __init__(self, directory: Path, file: str = JOURNAL_FILE) -> None:
        self.directory, self.path = directory, os.path.join(directory, file)
        self.name = os.path.realpath(self.path)

    def stay_connected(self) -> None:
        """A file opens at once."""

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def is_erased(self) -> bool:
        return not os.path.isdir(self.directory)

    @contextmanager
    def read(self) -> Iterator["SQLiteTransaction"]:
        with self._explained():
            address = self._address()
            lent = connections.borrowed(address, to_read=True) if address else connections.empty()
            with lent as db:
                db.execute("BEGIN")
                yield SQLiteTransaction(db, self.directory)

    @contextmanager
    def write(self, timeout: float) -> Iterator["SQLiteTransaction"]:
        with self._explained():
            self.make_directory()
            with self._write_lock(timeout):
                if (address := self._address()) is None:
                    connections.create(self.path)
                    address = (self.path, os.stat(self.path).st_ino)
                with connections.borrowed(address) as db:
                    migrate(db)  # A newer release may have upgraded it since we connected.
                    connections.begin_writing(db, timeout)
                    yield SQLiteTransaction(db, self.directory)
                    db.commit()
        self._signal()

    def version(self) -> Hashable:
        # Spelled out, not through `read`: every tool call and injection passes here.
        try:
            if (address := self._address()) is None:
                return None
            with connections.borrowed(address, to_read=True) as db:
                return address, *db.execute("SELECT revision, paused, erasures FROM state")
        except _FAULTS as error:
            raise explain(error, self.directory) from error

    @contextmanager
    def lock(self, name: str, timeout: float) -> Iterator[None]:
        with self._explained(), file_lock(self.directory / f".{name}", timeout):
            yield

    def scrub(self) -> None:
        if self._unscrubbed() is None:
            return
        with self.lock("scrubbing", _SCRUB_SECONDS):
            if (generation := self._unscrubbed()) is None:
                return
            discard_vectors(self.directory)
            self._remove_abandoned_restores()
            for index in get_args(WordIndex):
                rebuild_in_steps(index, self._writing)
            for _ in range(_CHECKPOINT_TRIES):
                if self._wiped(generation):
                    return
                time.sleep(0.01)  # Writers get their turn.
        raise StoreError(
            "The records are gone, but a program that is reading the journal keeps their text in "
            "its log. Close that program: the next call or forget then removes it."
        )

    def _unscrubbed(self) -> int | None:
        """The journal's generation, if a deletion has left traces in it."""
        if not self.exists():
            return None
        with self.read() as transaction:
            rows = transaction.rows("SELECT generation FROM state WHERE scrubbed < erasures")
        return rows[0][0] if rows else None

    def _wiped(self, generation: int) -> bool:
        """The write-ahead log has pages as they were, so it must be emptied first."""
        with self._writing() as db:
            db.commit()
            if db.execute("PRAGMA auto_vacuum").fetchone()[0]:  # Its pages cannot be told apart.
                db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return False
            connections.begin_writing(db, limits.LOCK_SECONDS)
            if os.path.getsize(f"{self.path}-wal"):  # Some other program has written.
                return False
            zero_unused_space(db, connections.file_at((self.path, os.stat(self.path).st_ino)))
            # Either way the row changes. If more has been deleted meanwhile, that is still due.
            done = "CASE generation WHEN ? THEN erasures ELSE scrubbed - 1 END"
            db.execute(f"UPDATE state SET scrubbed = {done}", [generation])
        return True

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        if not self.exists():
            raise StoreError(f"{self.path} has been removed.")
        with self.write(limits.LOCK_SECONDS) as transaction:
            yield transaction.db

    def _remove_abandoned_restores(self) -> None:
        import shutil

        if folders := list(self.directory.glob(f"{RESTORING_PREFIX}*")):
            with suppress(StoreBusy), self.lock("restore", 0):
                for folder in folders:
                    shutil.rmtree(folder, ignore_errors=True)

    def replaced(self) -> list["SQLite"]:
        paths = self.directory.glob(REPLACED_FILE.format("*"))
        return [SQLite(self.directory, path.name) for path in paths]

    def destroy(self) -> None:
        import shutil

        with self._explained(), suppress(FileNotFoundError):
            self.close()
            if os.path.basename(self.path) != JOURNAL_FILE:
                for suffix in ("-wal", "-shm", ""):
                    Path(self.path + suffix).unlink(missing_ok=True)
                return
            # Moved first, as a watcher in another process may put a file back meanwhile.
            doomed = self.directory.with_name(f".erased-{os.urandom(4).hex()}")
            shutil.rmtree(self.directory.rename(doomed))

    def close(self) -> None:
        connections.release(self.path)

    def make_directory(self) -> None:
        if not os.path.isdir(self.directory):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def start_from(self, copy: Path) -> None:
        with self._explained():
            connections.create(self.path, copy_of=copy)

    def replace_with(self, other: "SQLite", aside: Path) -> None:
        """Take over that journal, which is closed, and move this one `aside`."""
        with self._explained(), self._write_lock(limits.LOCK_SECONDS):
            self.close()
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    os.replace(f"{self.path}{suffix}", f"{aside}{suffix}")
            os.replace(other.path, self.path)

    def _write_lock(self, timeout: float) -> AbstractContextManager[None]:
        return file_lock(os.path.join(self.directory, WRITE_LOCK_FILE), timeout)

    def _address(self) -> connections.Address | None:
        try:
            return self.path, os.stat(self.path).st_ino
        except FileNotFoundError:
            return None

    def _signal(self) -> None:
        """Wake the watchers. SQLite's own files change before a commit is visible, too early."""
        path = os.path.join(self.directory, SIGNAL_FILE)
        with suppress(OSError), FileIO(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(b"\n")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            raise explain(error, self.directory) from error


@contextmanager
def nothing_stored() -> Iterator[Transaction]:
    """An empty journal, for reading the state file when the real one is unusable."""
    with connections.empty() as db:
        yield SQLiteTransaction(db, Path())


class SQLiteTransaction:
    def __init__(self, db: sqlite3.Connection, directory: Path) -> None:
        self.db, self._directory, self._committed = db, directory, False

    def rows(self, sql: str, *values: object) -> list[Row]:
        try:
            return list(self.stream(sql, *values))
        except sqlite3.Error as error:
            raise explain(error, self._directory) from error

    def stream(self, sql: str, *values: object) -> Iterator[Row]:
        if self._committed:
            self.db.execute("BEGIN IMMEDIATE")
            self._committed = False
        if "IN ?" in sql:
            sql = sql.replace("IN ?", "IN (SELECT value FROM json_each(?))")
            values = tuple(orjson.dumps(v).decode() if type(v) is list else v for v in values)
        return self.db.execute(sql, values)

    def run(self, sql: str, *values: object) -> None:
        self.rows(sql, *values)

    def lateral(self, table: str, choice: str) -> str:
        return f"CROSS JOIN {table} WHERE {table}.row IN (SELECT row FROM {table} WHERE {choice})"

    def last_number(self, table: str) -> int:
        return sum(n for (n,) in self.rows("SELECT seq FROM sqlite_sequence WHERE name = ?", table))

    def index_words(self, index: WordIndex, key: int, words: str) -> None:
        self.run(f"INSERT INTO {index} (rowid, words) VALUES (?, ?)", key, words)

    def unindex_words(self, index: WordIndex, rows: Sequence[Row]) -> None:
        # This only adds a marker that spells the words out again. `scrub` removes both.
        query = f"INSERT INTO {index} ({index}, rowid, words) VALUES ('delete', ?, ?)"
        for row in sorted(rows):
            self.run(query, *row)

    def drop_unused_words(self, index: WordIndex) -> None:
        self.run(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")

    def holding(
        self,
        index: WordIndex,
        groups: Sequence[Sequence[str]],
        limit: int,
        of_key: Tests = NO_TESTS,
        of_document: Tests = NO_TESTS,
    ) -> list[int]:
        # Quoted, a word is never syntax; and the tokeniser lets no quote mark through.
        either = ('("' + '" OR "'.join(group) + '")' for group in groups)
        wanted = " AND ".join(either).replace('*"', '"*')
        join = f"CROSS JOIN search_documents ON key = {index}.rowid" if of_document[0] else ""
        # One string for all of them is several times faster than a row for each.
        [(joined,)] = self.rows(
            f"SELECT group_concat(key) FROM (SELECT {index}.rowid AS key FROM {index} {join} "
            f"WHERE {index} MATCH ?{of_key[0]}{of_document[0]} "
            f"ORDER BY {index}.rowid DESC LIMIT ?)",
            *(wanted, *of_key[1], *of_document[1], limit),
        )
        keys: list[int] = orjson.loads(f"[{joined or ''}]")
        return keys

    def damage(self) -> str | None:
        [(verdict,)] = self.rows("PRAGMA quick_check(1)")
        return None if verdict == "ok" else str(verdict)

    def commit(self) -> None:
        try:
            self.db.commit()
        except sqlite3.Error as error:
            raise explain(error, self._directory) from error
        self._committed = True

    def roll_back(self) -> None:
        self.db.rollback()
