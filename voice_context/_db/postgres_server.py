"""This process's way to one PostgreSQL database: a pool and a listener, shared by all people."""

import atexit
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cache
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from voice_context._base import background
from voice_context._base.errors import (
    InputError,
    StoreBusy,
    StoreDown,
    StoreError,
    VoiceContextError,
)
from voice_context._db.postgres_schema import SCHEMA, prepare

Connection = psycopg.Connection[Any]

_CONNECTIONS = 10
_WAIT_SECONDS = 5
_RETRY_SECONDS = 0.5
_IS_FULL = re.compile("too many (clients|connections)|connection slots")  # It comes with no code.
# So that a server that has vanished without a word is noticed. The URL's own values win.
_PATIENCE = {"connect_timeout": 5, "keepalives_idle": 15, "tcp_user_timeout": 15_000}


def server_at(url: str) -> "Server":
    with _making:
        return _server(url, os.getpid())


@cache
def _server(url: str, pid: int) -> "Server":
    """A forked child must neither use nor close its parent's connections."""
    return Server(url)


_making = background.fork_safe_lock()


class Server:
    def __init__(self, url: str) -> None:
        given = _parsed(url)
        self.name = f"{given.get('host', '')}:{given.get('port', 5432)}/{given.get('dbname', '')}"
        self._options: dict[str, Any] = _PATIENCE | {"application_name": "voice-context"} | given
        self._options |= {"autocommit": True, "client_encoding": "utf8", "prepare_threshold": None}
        self._pid, self._guard = os.getpid(), threading.Lock()
        self._pool: ConnectionPool[Connection] | None = None
        self._failure: tuple[float, VoiceContextError] | None = None
        self._bells: dict[threading.Event, str] = {}
        self._listening, self._is_listening = threading.Lock(), False
        self.is_pooled = False
        """Whether a pooler is in between, so that nothing may outlast a transaction."""
        self.long_holders = threading.Semaphore(_CONNECTIONS // 3)
        """For those that keep a connection while they need another."""

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        pool, db = self._borrow()
        try:
            yield db
        except psycopg.Error as error:
            raise self.explain(error) from error
        finally:
            with suppress(psycopg.Error):
                db.rollback()
            pool.putconn(db)

    def explain(self, error: psycopg.Error) -> VoiceContextError:
        if isinstance(error, psycopg.errors.ProgramLimitExceeded):  # Retrying would not help.
            return InputError(
                "A session's name or an id is too long for PostgreSQL's indexes. Keep it within "
                "2,500 bytes of UTF-8."
            )
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return StoreBusy("Another worker has kept this person locked for too long. Try again.")
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            remedy = f"The role needs CREATE on the database, or must own the schema {SCHEMA}."
        else:
            remedy = (
                "Check the server and the `database` setting. A write with a key can be retried."
            )
        kind = StoreDown if isinstance(error, psycopg.OperationalError) else StoreError
        return kind(f"PostgreSQL at {self.name} cannot be used: {cause}. {remedy}")

    def _borrow(self) -> tuple[ConnectionPool[Connection], Connection]:
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            pool = self._pool if self._pool and not self._failure else self._open()
            with suppress(PoolTimeout):  # In short waits, so that an outage is told at once.
                db = pool.getconn(0.1)
                with suppress(psycopg.OperationalError):
                    # With no round trip: a stopped server has sent a last word, and hung up.
                    db.pgconn.consume_input()
                    db.pgconn.consume_input()
                    return pool, db
                db.close()
                pool.putconn(db)
        raise StoreBusy(f"No connection to PostgreSQL at {self.name} came free. Try again.")

    def _open(self) -> ConnectionPool[Connection]:
        """At first, and after a failure: one caller tries, and the others share its answer."""
        if not self._guard.acquire(blocking=False):
            if failure := self._failure:
                raise copy(failure[1])
            self._guard.acquire()
        try:
            if (failure := self._failure) and time.monotonic() - failure[0] < _RETRY_SECONDS:
                raise copy(failure[1])
            if failure or not self._pool:
                with self._failing(), psycopg.connect(**self._options) as db:
                    prepare(db)
                    # A pooler greets its clients with a process id of its own making.
                    [(pid,)] = db.execute("SELECT pg_backend_pid()")
                    self.is_pooled = pid != db.info.backend_pid
                self._failure = None
            self._pool = self._pool or self._new_pool()
            return self._pool
        finally:
            self._guard.release()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            explained = self.explain(error)
            if not (self._pool and _IS_FULL.search(str(error))):  # Else ours still work.
                self._failure = (time.monotonic(), explained)
            raise explained from None

    def _new_pool(self) -> ConnectionPool[Connection]:
        server = self

        class Reporting(Connection):
            @classmethod
            def connect(cls, *arguments: Any, **options: Any) -> Self:
                with server._failing():
                    db = super().connect(*arguments, **options)
                # Through a pooler, a statement's name could stand for another client's statement.
                db.prepare_threshold, db.prepared_max = None if server.is_pooled else 0, 300
                return db

        atexit.register(self._close)
        return ConnectionPool(
            connection_class=Reporting,
            kwargs=self._options | {"cursor_factory": psycopg.RawCursor},
            min_size=0,
            max_size=_CONNECTIONS,
            max_idle=60,
            reconnect_timeout=0,  # The next caller tries again.
            num_workers=2,
            open=True,
        )

    def _close(self) -> None:
        if self._pool and self._pid == os.getpid():
            background.drain_all()
            self._pool.close(1)

    @contextmanager
    def bell(self, owner: str) -> Iterator[threading.Event]:
        """It is set when any worker has written for this person."""
        with self._listening:
            self._bells[bell := threading.Event()] = owner
            if not self._is_listening:
                self._is_listening = True
                background.on_own_thread(self._listen, "listen")
        try:
            yield bell
        finally:
            del self._bells[bell]

    def _listen(self) -> None:
        while True:
            if self._pool and not self.is_pooled:
                with suppress(psycopg.Error), psycopg.connect(**self._options) as db:
                    db.execute(f"LISTEN {SCHEMA}")
                    self._ring(None)  # For what was written while nobody listened.
                    while self._bells:
                        for notice in db.notifies(timeout=1):
                            self._ring(notice.payload)
            with self._listening:
                if not self._bells:
                    self._is_listening = False
                    return
            time.sleep(_RETRY_SECONDS)

    def _ring(self, owner: str | None) -> None:
        for bell, whose in self._bells.copy().items():
            if owner in (None, whose):
                bell.set()


def _parsed(url: str) -> dict[str, Any]:
    """A password with an unescaped @ or / would end up in the host, and so in error messages."""
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url)
        place = f"{given.get('host', '')}{given.get('dbname', '')}"
        if "@" not in place and not str(given.get("port", "")).strip("0123456789,"):
            return given
    raise InputError(
        "database must be a URL like postgresql://user:password@host/name. Percent-encode any "
        "@, / or % in the password."
    )
