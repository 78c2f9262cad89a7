"""One connection to PostgreSQL. Any number of statements take one round trip, and no wait is blind.

psycopg's own cursors wait for as long as the kernel at the other end acknowledges, which that of a
frozen server does for ever. They also cost more than the server takes for a short statement.
"""

import itertools
import re
import selectors
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from voice_context._db.backend import Row

Statement = tuple[str, Sequence[object]]

ANSWER_SECONDS = 5
_TICK_SECONDS = 0.1
_MOST_PREPARED = 300
_READ, _WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # These take no file.
_Shape = tuple[str, tuple[int, ...]]
"""A statement's text, and the types of its values."""


class Silent(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("it has stopped answering")


class NotReplicated(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("writes are waiting for a synchronous standby, which does not answer")


def _give_up_soon(link: "Link", since: float) -> None:
    if time.monotonic() - since > ANSWER_SECONDS:
        raise Silent


class Link(psycopg.Connection[Any]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.on_silence: Callable[[Link, float], None] = _give_up_soon
        """Called again and again with the time when a wait began. It raises to end the wait."""
        self.process: tuple[int, float] | None = None
        """The id of the server's process, and when that began. Behind a pooler there is none."""
        self.era, self.round_trip = 0, 0.0
        self._names: dict[_Shape, bytes] = {}
        self._numbers = itertools.count()
        self._adapter = Transformer(self)
        self._selector = _Selector()
        self._selector.register(self.pgconn.socket, _READ)
        # A wait for a standby that someone cancels ends as a success, with only a warning.
        self._warned_by = warned_by = set[str | None]()
        self.add_notice_handler(lambda notice: warned_by.add(notice.source_function))

    @property
    def is_in_transaction(self) -> bool:
        return self.pgconn.transaction_status != TransactionStatus.IDLE

    @property
    def is_read_only(self) -> bool:
        return self.pgconn.parameter_status(b"default_transaction_read_only") == b"on"

    def rows(self, sql: str, *values: object) -> list[Row]:
        return self.exchange([(sql, values)])[0]

    def exchange(self, statements: Sequence[Statement]) -> list[list[Row]]:
        """The rows of each. After one that fails, the rest are not run."""
        db, adapter = self.pgconn, self._adapter
        if len(self._names) > _MOST_PREPARED and not self.is_in_transaction:
            self._names.clear()
            self.script("DEALLOCATE ALL")
        dumped = [self._dumped(*each) for each in statements]
        prepared: list[_Shape | None] = []  # For each result, what it is the preparation of.
        try:
            db.enter_pipeline_mode()
            for shape, values, formats in dumped:
                sql, types = shape
                if name := self._names.get(shape):
                    db.send_query_prepared(name, values, formats)
                # Through a pooler, a name could stand for another client's statement.
                elif self.process is None or sql.startswith(("DECLARE", "FETCH")):
                    db.send_query_params(_translated(sql), values, types, formats)
                else:
                    self._names[shape] = name = b"s%d" % next(self._numbers)
                    db.send_prepare(name, _translated(sql), types)
                    db.send_query_prepared(name, values, formats)
                    prepared.append(shape)
                prepared.append(None)
            db.pipeline_sync()
            results = self._results(ends_with=ExecStatus.PIPELINE_SYNC)
            db.exit_pipeline_mode()
        except BaseException:
            self.close()  # Nobody knows what is still to come on it.
            raise
        answers: list[list[Row]] = []
        for of, result in zip(prepared, results, strict=True):
            if of:
                if result.status != ExecStatus.COMMAND_OK:
                    del self._names[of]
            elif count := result.ntuples:
                adapter.set_pgresult(result)
                answers.append(adapter.load_rows(0, count, tuple))
            else:
                answers.append([])
        adapter.set_pgresult(None)
        self._raise_any_error(results)
        return answers

    def script(self, sql: str) -> None:
        """Statements without values or results."""
        try:
            self.pgconn.send_query(sql.encode())
            results = self._results(ends_with=None)
        except BaseException:
            self.close()
            raise
        self._raise_any_error(results)

    def notifications(self, seconds: float) -> list[str]:
        """What they carry. It waits so long for the first."""
        heard: list[str] = []
        for wait in (0, seconds):
            if not heard and self._selector.select(wait):
                self.pgconn.consume_input()
            heard += [each.extra.decode() for each in iter(self.pgconn.notifies, None)]
        return heard

    def _dumped(self, sql: str, values: Sequence[object]) -> tuple[_Shape, Any, Any]:
        if not values:
            return (sql, ()), None, None
        formats = [PyFormat.AUTO] * len(values)
        try:
            dumped = self._adapter.dump_sequence(values, formats)
        except psycopg.DataError:
            # PostgreSQL's text cannot hold NUL. None is stored, but a sought id may have one.
            given = [v.replace("\0", "\ufffd") if isinstance(v, str) else v for v in values]
            dumped = self._adapter.dump_sequence(given, formats)
        return (sql, self._adapter.types or ()), dumped, self._adapter.formats

    def _results(self, ends_with: ExecStatus | None) -> list[PGresult]:
        db, results = self.pgconn, list[PGresult]()
        try:
            if db.flush():
                self._send_the_rest()
            while True:
                while db.is_busy():
                    self._wait()
                    db.consume_input()
                result = db.get_result()
                if (result and result.status) == ends_with:
                    return results
                if result:
                    results.append(result)
                elif self.closed:
                    raise psycopg.OperationalError("the connection was lost")
        except psycopg.OperationalError:
            self._raise_any_error(results)  # The server may have said why it hung up.
            raise

    def _send_the_rest(self) -> None:
        socket = self.pgconn.socket
        self._selector.modify(socket, _READ | _WRITE)
        while self.pgconn.flush():
            self._wait()
            self.pgconn.consume_input()  # Or each side could wait for the other to read.
        self._selector.modify(socket, _READ)

    def _wait(self) -> None:
        since = time.monotonic()
        while not self._selector.select(_TICK_SECONDS):
            self.on_silence(self, since)

    def _raise_any_error(self, results: list[PGresult]) -> None:
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                error = psycopg.errors.error_from_result(result)
                raise error if error.sqlstate else psycopg.OperationalError(str(error))
        if "SyncRepWaitForLSN" in self._warned_by:
            self._warned_by.clear()
            raise NotReplicated


@lru_cache(maxsize=1_000)
def _translated(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql.replace("IN ?", "= ANY(?)")).encode()
