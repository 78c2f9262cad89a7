"""Tells a statement that takes long from a server that is gone, by asking on a new connection."""

import re
import threading
import time
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

import psycopg

from voice_context._base.background import on_own_thread
from voice_context._db.postgres_hosts import Hosts
from voice_context._db.postgres_link import Link, NotReplicated, Silent

_SILENT_SECONDS = 3  # Before the server is asked.
_TRAVEL_SECONDS = 1  # For a statement or an answer that is on its way.
_STANDBY_SECONDS = 5
_LONGEST_SECONDS = 3_600  # Even for a statement that is running.
_IS_FULL = re.compile("too many (clients|connections)|connection slots")  # It comes with no code.

_OURS = "FROM pg_stat_activity WHERE usename = session_user AND datname = current_database()"
_STARTED = "extract(epoch FROM backend_start)::float8"
_AT_WORK = f"""
    SELECT pid, {_STARTED}, coalesce(extract(epoch FROM now() - xact_start), 0)::float8,
        wait_event IS NOT DISTINCT FROM 'SyncRep'
    {_OURS} AND wait_event_type IS DISTINCT FROM 'Client' AND pid <> pg_backend_pid()
"""
_AWAITS_STANDBY = f"""
    SELECT 1 {_OURS} AND wait_event = 'SyncRep' AND query_start < now() - ? * interval '1 second'
"""
# One that awaits a standby is spared: ending it would show a write that may yet be lost.
_END = f"""
    SELECT pg_terminate_backend(pid) {_OURS} AND pid = ? AND {_STARTED} = ?
    AND wait_event IS DISTINCT FROM 'SyncRep'
"""


class _Work(NamedTuple):
    pid: int
    process_began: float
    seconds: float
    awaits_standby: bool


class _Answer(NamedTuple):
    at: float
    work: list[_Work] | psycopg.Error


class Lookout:
    """All who wait at one time share one question."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts, self._guard = hosts, threading.Lock()
        self._asked: tuple[float, Future[_Answer]] | None = None

    def check(self, link: Link, since: float, *, is_suspect: bool) -> None:
        """Raises unless it is worth waiting on. It never waits itself: the answer may come."""
        now = time.monotonic()
        if now - since < (_TRAVEL_SECONDS if is_suspect else _SILENT_SECONDS):
            return
        if now - since > _LONGEST_SECONDS:
            raise psycopg.OperationalError("a statement has run for an hour")
        asked_at, question = self._question()
        if not question.done():
            return
        answered_at, work = question.result()
        if isinstance(work, psycopg.Error):
            if answered_at > since and _is_gone(work):
                raise Silent
            return
        if asked_at < since + _TRAVEL_SECONDS:
            return
        if link.process:
            ours = [each for each in work if each[:2] == link.process]
        else:  # Behind a pooler, any that is old enough may be ours.
            ours = [each for each in work if each.seconds >= asked_at - since - _TRAVEL_SECONDS]
        if not ours and now - answered_at > _TRAVEL_SECONDS:
            raise Silent
        if asked_at - since > _STANDBY_SECONDS and any(each.awaits_standby for each in ours):
            raise NotReplicated

    def raise_if_gone(self) -> None:
        work = self._question()[1].result().work
        if isinstance(work, psycopg.Error) and _is_gone(work):
            raise Silent

    def _question(self) -> tuple[float, Future[_Answer]]:
        """An answer stands for long enough that all can act on it."""
        with self._guard:
            now, last = time.monotonic(), self._asked and self._asked[1]
            if not self._asked or (
                last and last.done() and now - last.result().at > 2 * _TRAVEL_SECONDS
            ):
                self._asked = now, on_own_thread(self._ask, "lookout")
            return self._asked

    def _ask(self) -> _Answer:
        work: list[_Work] | psycopg.Error
        try:
            with closing(self._hosts.connect()) as link:
                work = list(map(_Work._make, link.rows(_AT_WORK)))
        except psycopg.Error as error:
            work = error
        return _Answer(time.monotonic(), work)


def _is_gone(error: psycopg.Error) -> bool:
    """A server that is full, or that refuses the question, is alive."""
    return isinstance(error, psycopg.OperationalError) and not is_full(error)


def is_full(error: psycopg.Error) -> bool:
    return bool(_IS_FULL.search(str(error)))


def awaits_standby(link: Link) -> bool:
    """Whether any worker's commit has done so for longer than is usual."""
    return bool(link.rows(_AWAITS_STANDBY, float(_TRAVEL_SECONDS)))


def end_process(link: Link, process: tuple[int, float]) -> None:
    """Of a connection that went silent. The server may not know, and would keep its locks."""
    link.rows(_END, *process)
