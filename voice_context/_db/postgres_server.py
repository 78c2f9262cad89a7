"""This process's way to one PostgreSQL database: a pool and a listener, shared by all people."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import copy
from functools import cache
from typing import Any

import psycopg
from psycopg.errors import LockNotAvailable, ReadOnlySqlTransaction
from psycopg_pool import ConnectionPool, PoolTimeout

from voice_context._base import background
from voice_context._base.errors import (
    InputError,
    StoreBusy,
    StoreDown,
    StoreError,
    VoiceContextError,
)
from voice_context._db.postgres_hosts import Hosts
from voice_context._db.postgres_link import Link, NotReplicated
from voice_context._db.postgres_schema import SCHEMA, prepare
from voice_context._db.postgres_silence import Lookout, awaits_standby, end_process, is_full

# In the pool. One more listens for notifications, and one starts up or checks on a silent server.
_CONNECTIONS = 10
_WAIT_SECONDS = 5
_OPENING_SECONDS = 60  # For another thread, which may be migrating the schema.
_LONG_HOLDER_SECONDS = 600  # For one of them to finish. Each may be waiting for a model.
_RETRY_SECONDS = 0.5
_HEARTBEAT_SECONDS = 5
_POOL = "voice-context"


def _is_not_about_ours(record: logging.LogRecord) -> bool:
    """Our own errors say why a connection failed, and the pool's many would bury them."""
    return not any(each == _POOL or isinstance(each, Link) for each in record.args or ())


logging.getLogger("psycopg.pool").addFilter(_is_not_about_ours)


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
        self._hosts = Hosts(url)
        self.name, self._lookout = self._hosts.name, Lookout(self._hosts)
        self._pid, self._guard = os.getpid(), threading.Lock()
        self._pool: ConnectionPool[Link] | None = None
        self._failure: tuple[float, VoiceContextError] | None = None
        self._era = 0
        """Ends when a connection finds the server gone, so that no other has to find that out."""
        self._abandoned: set[tuple[int, float]] = set()
        self._spare: list[Link] = []
        """The one that checked the schema, for the pool: a distant one takes long to make."""
        self._lacks_standby = self._stays_connected = False
        self._bells: dict[threading.Event, str] = {}
        self._listening, self._is_listening = threading.Lock(), False
        self._long_holders = threading.Semaphore(_CONNECTIONS // 3)
        self.is_pooled = False
        """Whether a pooler is in between, so that nothing may outlast a transaction. That was
        checked with PgBouncer 1.18."""

    def is_distant(self) -> bool:
        if not self._pool:  # Connecting is what tells.
            self._open()
        return self._hosts.is_distant

    def stay_connected(self) -> None:
        self._stays_connected = True
        if self._pool:
            self._pool.resize(self._fewest_connections(), _CONNECTIONS)

    def _fewest_connections(self) -> int:
        """To a distant server, a new one takes as long as a turn may wait."""
        return _CONNECTIONS if self._stays_connected and self._hosts.is_distant else 0

    @contextmanager
    def connection(self, *, to_write: bool = False) -> Iterator[Link]:
        pool, link = self._borrow()
        try:
            while self._abandoned:
                with suppress(KeyError, psycopg.errors.InsufficientPrivilege):
                    end_process(link, self._abandoned.pop())
            # Each commit that is given up keeps a connection of the server's until it is through.
            if to_write and self._lacks_standby:
                if awaits_standby(link):
                    raise NotReplicated
                self._lacks_standby = False
            yield link
        except psycopg.Error as error:
            raise self.fault(link, error) from error
        finally:
            self._give_back(pool, link)

    @contextmanager
    def long_held_connection(self) -> Iterator[Link]:
        """For whoever keeps it while they need another."""
        if not self._long_holders.acquire(timeout=_LONG_HOLDER_SECONDS):
            raise self._none_free()
        try:
            with self.connection() as link:
                yield link
        finally:
            self._long_holders.release()

    def fault(self, link: Link, error: psycopg.Error) -> VoiceContextError:
        """Learn from an error on this connection, and put it in our own words."""
        if isinstance(error, LockNotAvailable):
            with suppress(psycopg.Error):
                link.script("ROLLBACK")
                error = NotReplicated() if awaits_standby(link) else error
        if isinstance(error, NotReplicated):
            self._lacks_standby = True
        elif link.closed or isinstance(error, ReadOnlySqlTransaction):
            if link.process and link.closed:
                self._abandoned.add(link.process)
            self._era += link.era == self._era
        return self._explained(error)

    def _explained(self, error: psycopg.Error) -> VoiceContextError:
        if isinstance(error, psycopg.errors.ProgramLimitExceeded):  # Retrying would not help.
            return InputError(
                "A session's name or an id is too long for PostgreSQL's indexes. Keep it within "
                "2,500 bytes of UTF-8."
            )
        if isinstance(error, LockNotAvailable):
            return StoreBusy("Another worker has kept this person locked for too long. Try again.")
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            remedy = f"The role needs CREATE on the database, or must own the schema {SCHEMA}."
        else:
            remedy = (
                "Check the server and the `database` setting. A write with a key can be retried."
            )
        is_outage = isinstance(error, psycopg.OperationalError | ReadOnlySqlTransaction)
        kind = StoreDown if is_outage else StoreError
        return kind(f"PostgreSQL at {self.name} cannot be used: {cause}. {remedy}")

    def _none_free(self) -> StoreBusy:
        return StoreBusy(f"No connection to PostgreSQL at {self.name} came free. Try again.")

    def _borrow(self) -> tuple[ConnectionPool[Link], Link]:
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            pool = self._pool if self._pool and not self._failure else self._open()
            deadline = deadline or time.monotonic() + _WAIT_SECONDS
            with suppress(PoolTimeout):  # In short waits, so that an outage is told at once.
                if self._is_usable(link := pool.getconn(0.1)):
                    return pool, link
                link.close()
                pool.putconn(link)
        with self._failing():  # To tell a busy pool from a silent server.
            self._lookout.raise_if_gone()
        raise self._none_free()

    def _is_usable(self, link: Link) -> bool:
        with suppress(psycopg.OperationalError):
            # With no round trip: a stopped server has sent a last word, and hung up.
            link.pgconn.consume_input()
            link.pgconn.consume_input()
            if self._hosts.must_take_writes and link.is_read_only:  # Another may be taking them.
                self._era += link.era == self._era
            return link.era == self._era
        return False

    def _give_back(self, pool: ConnectionPool[Link], link: Link) -> None:
        try:
            if link.is_in_transaction and not link.closed:
                link.script("ROLLBACK")
        except psycopg.Error as error:
            self.fault(link, error)
        finally:
            pool.putconn(link)

    def _open(self) -> ConnectionPool[Link]:
        """At first, and after a failure: one caller tries, and the others share its answer."""
        if not self._guard.acquire(blocking=False):
            if failure := self._failure:
                raise copy(failure[1])
            if not self._guard.acquire(timeout=_OPENING_SECONDS):
                raise StoreBusy(
                    f"The schema at {self.name} is being brought up to date. Try again."
                )
        try:
            if (failure := self._failure) and time.monotonic() - failure[0] < _RETRY_SECONDS:
                raise copy(failure[1])
            if failure or not self._pool:
                with self._failing(), ExitStack() as unless_ready:
                    prepare(link := unless_ready.enter_context(closing(self._connect())))
                    unless_ready.pop_all()
                self.is_pooled = link.process is None
                self._close_spare()
                self._spare.append(link)
                self._failure = None
            self._pool = self._pool or self._new_pool()
            return self._pool
        finally:
            self._guard.release()

    def _connect(self) -> Link:
        link = self._hosts.connect()
        link.era, link.on_silence = self._era, self._check
        return link

    def _check(self, link: Link, since: float) -> None:
        self._lookout.check(link, since, is_suspect=link.era != self._era)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            explained = self._explained(error)
            if not (self._pool and is_full(error)):  # Else ours still work.
                self._failure, self._era = (time.monotonic(), explained), self._era + 1
            raise explained from None

    def _new_pool(self) -> ConnectionPool[Link]:
        server = self

        class Pooled(Link):
            @classmethod
            def connect(cls, *arguments: Any, **options: Any) -> Any:
                if failure := server._failure:  # Its few threads must not queue up timeouts.
                    raise copy(failure[1])
                with suppress(IndexError):
                    return server._spare.pop()
                with server._failing():
                    return server._connect()

        atexit.register(self._close)
        return ConnectionPool(
            connection_class=Pooled,
            name=_POOL,
            min_size=self._fewest_connections(),
            max_size=_CONNECTIONS,
            max_idle=60,
            reconnect_timeout=0,  # The next caller tries again.
            num_workers=3,
            open=True,
        )

    def _close_spare(self) -> None:
        with suppress(IndexError):
            self._spare.pop().close()

    def _close(self) -> None:
        if self._pool and self._pid == os.getpid():
            background.drain_all()
            self._pool.close(1)
            self._close_spare()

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
                with suppress(psycopg.Error), closing(self._connect()) as link:
                    try:
                        self._pass_on_notifications(link)
                    except psycopg.Error as error:
                        self.fault(link, error)
            with self._listening:
                if not self._bells:
                    self._is_listening = False
                    return
            time.sleep(_RETRY_SECONDS)

    def _pass_on_notifications(self, link: Link) -> None:
        link.script(f"LISTEN {SCHEMA}")
        self._ring(None)  # For what was written while nobody listened.
        heard_at = time.monotonic()
        while self._bells and self._is_usable(link):
            if time.monotonic() - heard_at > _HEARTBEAT_SECONDS:  # A frozen server is as quiet.
                link.script("SELECT")
                heard_at = time.monotonic()
            for owner in link.notifications(_RETRY_SECONDS):
                self._ring(owner)

    def _ring(self, owner: str | None) -> None:
        for bell, whose in self._bells.copy().items():
            if owner in (None, whose):
                bell.set()
