"""One person's journal, as rows in a PostgreSQL database that many people and workers share."""

import itertools
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from functools import lru_cache
from uuid import UUID

import psycopg

from voice_context._base import limits
from voice_context._base.errors import StoreBusy, VoiceContextError
from voice_context._base.lazy import cached_property
from voice_context._base.person import ANONYMOUS_START, PersonKey
from voice_context._db.backend import INDEXED, NO_TESTS, Row, Tests, Transaction, WordIndex
from voice_context._db.postgres_link import Link, Statement
from voice_context._db.postgres_schema import MIGRATIONS, SCHEMA, SERVER_START, TABLES
from voice_context._db.postgres_server import Server, server_at
from voice_context._language.words import stem

_RECHECK_SECONDS = 3  # A notification can be lost.
_POLL_SECONDS = 1  # Behind a pooler, which passes none on.
_BATCH = 500
_STEM_CHARS = 100
_STEPS = len(MIGRATIONS)


class PostgreSQL:
    def __init__(self, url: str, person: bytes) -> None:
        self._url, self._owner = url, str(UUID(bytes=person))
        self.name = f"{self._server.name}/{self._owner}"

    @property
    def _server(self) -> Server:
        return server_at(self._url)

    def is_distant(self) -> bool:
        return self._server.is_distant()

    def stay_connected(self) -> None:
        self._server.stay_connected()

    def exists(self) -> bool:
        return self.version() is not None

    def is_erased(self) -> bool:
        return not self.exists()

    def read(self) -> AbstractContextManager["_Transaction"]:
        return self._transaction(self._to_read, to_write=False)

    @property
    def _to_read(self) -> list[Statement]:
        enter = (f"SELECT {SCHEMA}.enter(?, {_STEPS})", (self._owner,))
        return [("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()), enter]

    def read_at_once(self, queries: Sequence[Statement]) -> list[list[Row]]:
        """The rows of each, from one snapshot and in one round trip."""
        with self._server.connection() as db:
            return db.exchange([*self._to_read, *queries, ("COMMIT", ())])[2:-1]

    def write(self, timeout: float) -> AbstractContextManager["_Transaction"]:
        values = (self._owner, max(int(timeout * 1000), 1))
        enter = (f"SELECT {SCHEMA}.enter_to_write(?, {_STEPS}, ?)", values)
        begin = ("BEGIN ISOLATION LEVEL READ COMMITTED", ())
        return self._transaction([begin, enter], to_write=True)

    @contextmanager
    def _transaction(self, opening: list[Statement], *, to_write: bool) -> Iterator["_Transaction"]:
        with ExitStack() as ending:
            transaction = _Transaction(self._server, ending, opening, to_write)
            yield transaction
            transaction.commit()

    def version(self) -> Hashable:
        with self._server.connection() as db:
            query = f"SELECT {SCHEMA}.version_of(?, {_STEPS}) || {SERVER_START}"
            [(version,)] = db.rows(query, self._owner)
        return version  # type: ignore[no-any-return]

    def changes(self, stop: threading.Event, *, promptly: bool) -> Iterator[object]:
        """Yields once at the start, soon after any process has written, and now and then."""
        with (server := self._server).bell(self._owner) as bell:
            looked = -float(_RECHECK_SECONDS)
            while not stop.is_set():
                longest = _POLL_SECONDS if server.is_pooled else _RECHECK_SECONDS
                if time.monotonic() - looked > longest or bell.wait(0.5):
                    bell.clear()
                    looked = time.monotonic()
                    yield None
                    stop.wait(0.005 if promptly else 0.05)  # A burst is looked at once.

    @contextmanager
    def lock(self, name: str, timeout: float) -> Iterator[None]:
        # Held by a transaction, so that it ends with a killed worker and works behind a pooler.
        with self._server.long_held_connection() as db:
            wait = str(max(int(timeout * 1000), 1))
            locking: list[Statement] = [
                ("BEGIN", ()),
                ("SELECT set_config('lock_timeout', ?, TRUE)", [wait]),
                ("SET LOCAL idle_in_transaction_session_timeout = 0", ()),  # A model is slow.
                ("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", [f"{name} {self._owner}"]),
            ]
            try:
                db.exchange(locking)
            except psycopg.errors.LockNotAvailable:
                raise StoreBusy(f"Another worker is still {name}. Try again.") from None
            yield

    def scrub(self) -> None:
        """Dead rows, the write-ahead log and backups are beyond a client's reach."""

    def replaced(self) -> tuple[()]:
        return ()

    def destroy(self) -> None:
        with self.write(limits.LOCK_SECONDS) as transaction:
            for table in TABLES:
                transaction.run(f"DELETE FROM {table}")

    def close(self) -> None:
        """The connections are everyone's, and close when they have been idle for a while."""


class DatabaseCommons:
    def __init__(self, url: str) -> None:
        self._url = url

    def people(self, *, anonymous: bool) -> list[PersonKey]:
        span = [UUID(bytes=ANONYMOUS_START.ljust(16, end)) for end in (b"\0", b"\xff")]
        test = "BETWEEN" if anonymous else "NOT BETWEEN"
        rows = self._rows(f"SELECT person FROM {SCHEMA}.people WHERE person {test} ? AND ?", *span)
        return [PersonKey(person.bytes) for (person,) in rows if person.int]

    def mark(self, key: str, value: str, until: float) -> bool:
        self._rows(f"DELETE FROM {SCHEMA}.marks WHERE until < ?", time.time())
        query = f"INSERT INTO {SCHEMA}.marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        return bool(self._rows(query, key, value, until))

    def unmark(self, key: str, value: str) -> None:
        self._rows(f"DELETE FROM {SCHEMA}.marks WHERE key = ? AND value = ?", key, value)

    def marks(self, key: str, within: Transaction | None = None) -> set[str]:
        rows = within.rows if within else self._rows
        return {value for (value,) in rows(f"SELECT value FROM {SCHEMA}.marks WHERE key = ?", key)}

    def _rows(self, sql: str, *values: object) -> list[Row]:
        with server_at(self._url).connection(to_write=not sql.startswith("SELECT")) as db:
            return db.rows(sql, *values)


class _Transaction:
    """Statements wait until a result is needed, and then travel together."""

    def __init__(
        self, server: Server, ending: ExitStack, opening: list[Statement], to_write: bool
    ) -> None:
        self._server, self._ending, self._opening = server, ending, opening
        self._waiting: list[Statement] = []
        self._to_write, self._is_open, self._has_written = to_write, False, False
        self._failure: VoiceContextError | None = None
        self._cursors = itertools.count()

    @cached_property
    def _db(self) -> Link:
        """Not before it is needed: ten callers that each hold one and want another would stall."""
        return self._ending.enter_context(self._server.connection(to_write=self._to_write))

    def rows(self, sql: str, *values: object) -> list[Row]:
        self._refuse_after_a_failure()
        statements = [*([] if self._is_open else self._opening), *self._waiting, (sql, values)]
        self._waiting = []
        return self._exchange(statements)[-1]

    def _exchange(self, statements: list[Statement]) -> list[list[Row]]:
        db = self._db
        try:
            answers = db.exchange(statements)
        except psycopg.Error as error:
            self._failure = self._server.fault(db, error)
            raise copy(self._failure) from error
        self._is_open = db.is_in_transaction
        return answers

    def stream(self, sql: str, *values: object) -> Iterator[Row]:
        name = f"rows_{next(self._cursors)}"
        self._waiting.append((f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", values))
        while len(batch := self.rows(f"FETCH {_BATCH} FROM {name}")) == _BATCH:
            yield from batch
        yield from batch

    def run(self, sql: str, *values: object) -> None:
        self._waiting.append((sql, values))
        self._has_written = True

    def lateral(self, table: str, choice: str) -> str:
        # Written as for SQLite, the subquery would run for every pair of rows.
        return f"CROSS JOIN LATERAL (SELECT * FROM {table} WHERE {choice}) {table} WHERE TRUE"

    def last_number(self, table: str) -> int:
        return sum(n for (n,) in self.rows("SELECT last FROM numbers WHERE name = ?", table))

    def index_words(self, index: WordIndex, key: int, words: str) -> None:
        query = f"INSERT INTO {index} (stem, key) SELECT string_to_table(?, ' '), ?"
        self.run(query, " ".join({_stem(word) for word in words.split()}), key)

    def unindex_words(self, index: WordIndex, rows: Sequence[Row]) -> None:
        for key, words in rows:
            stems = list({_stem(word) for word in words.split()})
            self.run(f"DELETE FROM {index} WHERE stem IN ? AND key = ?", stems, key)

    def drop_unused_words(self, index: WordIndex) -> None:
        table, column = INDEXED[index]
        holder = f"SELECT 1 FROM {table} AS holder WHERE holder.{column} = {index}.key"
        self.run(f"DELETE FROM {index} WHERE NOT EXISTS ({holder})")

    def holding(
        self,
        index: WordIndex,
        groups: Sequence[Sequence[str]],
        limit: int,
        of_key: Tests = NO_TESTS,
        of_document: Tests = NO_TESTS,
    ) -> list[int]:
        holders, stems = [], []
        for group in groups:
            each = []
            for word in group:
                start = _stem(word.removesuffix("*"))
                test = "stem >= ? AND stem < ?" if word.endswith("*") else "stem = ?"
                stems += [start, f"{start}\U0010ffff"] if word.endswith("*") else [start]
                distinct = "DISTINCT " * word.endswith("*")
                each.append(f"SELECT {distinct}key FROM {index} WHERE {test}")
            holders.append(f"({' UNION '.join(each)})")
        tests = of_key[0]
        if of_document[0]:
            tests += (
                f" AND (SELECT TRUE FROM search_documents WHERE key = held.key{of_document[0]})"
            )
        [(keys,)] = self.rows(
            f"SELECT ARRAY(SELECT key FROM ({' INTERSECT '.join(holders)}) held "
            f"WHERE TRUE{tests} ORDER BY key DESC LIMIT ?)",
            *(*stems, *of_key[1], *of_document[1], limit),
        )
        return list(keys)

    def damage(self) -> None:
        """The server looks after its own files."""

    def commit(self) -> None:
        self._refuse_after_a_failure()  # COMMIT would not say.
        if self._to_write and self._is_open and not self._has_written:
            # A repeat of a write may have found one that no standby has yet. Only a commit that
            # has changed something waits for them.
            self.run("UPDATE state SET revision = revision")
        if self._is_open or self._waiting:
            self.rows("COMMIT")

    def _refuse_after_a_failure(self) -> None:
        if self._failure:
            raise copy(self._failure)

    def roll_back(self) -> None:
        self._waiting, self._failure = [], None
        self._exchange([("ROLLBACK", ())])


@lru_cache(maxsize=10_000)
def _stem(word: str) -> str:
    return stem(word, "porter")[:_STEM_CHARS] if len(word) > 2 else word  # As FTS5 does.
