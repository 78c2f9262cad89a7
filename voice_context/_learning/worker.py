"""The lease that lets one worker, of any process, learn from a person's talk.

A lock would do, but in PostgreSQL it holds a connection for as long as the model takes.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import orjson

from voice_context._base.agent_status import host_name
from voice_context._base.errors import StoreBusy
from voice_context._journal.events import Lease
from voice_context._journal.journal import Journal
from voice_context._journal.values import dumps
from voice_context._memory.activity import LEASE_SECONDS, is_held_elsewhere
from voice_context._memory.memory import Memory

_POLL_SECONDS = 0.02

_working: set[str] = set()  # The ids of this process's workers.


class _Lost(Exception):
    """The person was erased, or the lease lapsed and another worker has it."""


class Worker:
    def __init__(self, memory: Memory) -> None:
        self._store, self._id = memory.store, os.urandom(8).hex()
        self._seconds = memory.settings.summariser.timeout_seconds + LEASE_SECONDS

    def is_taken(self) -> bool:
        with self._store.snapshot() as journal:
            return _is_held(journal)

    @contextmanager
    def leased(self, timeout: float) -> Iterator[None]:
        """Raises `StoreBusy`. The block is left early if the lease is lost."""
        _working.add(self._id)
        try:
            deadline = time.monotonic() + timeout
            while not self._took_it():
                if time.monotonic() >= deadline:
                    raise StoreBusy("Another worker is still learning. Try again.")
                time.sleep(_POLL_SECONDS)
            try:
                with suppress(_Lost):
                    yield
            finally:
                with suppress(_Lost), self.transaction() as journal:
                    journal.state.learner = None
        finally:
            _working.discard(self._id)

    @contextmanager
    def transaction(self, *, publishing: bool = False) -> Iterator[Journal]:
        """It renews the lease."""
        if not self._store.backend.exists():  # Writing would bring the person's place back.
            raise _Lost
        with self._store.publishing() if publishing else self._store.transaction() as journal:
            if (lease := _lease_in(journal)) is None or lease.session != self._id:
                raise _Lost
            self._renew(journal)
            yield journal

    def _took_it(self) -> bool:
        if not self._store.backend.exists():
            return True  # There is nothing left to read.
        if self.is_taken():
            return False
        with self._store.transaction() as journal:
            if is_free := not _is_held(journal):
                self._renew(journal)
            return is_free

    def _renew(self, journal: Journal) -> None:
        lease = Lease(self._id, host_name(), os.getpid(), time.time() + self._seconds)
        journal.state.learner = dumps(list(lease))


def _lease_in(journal: Journal) -> Lease | None:
    return Lease(*orjson.loads(journal.state.learner)) if journal.state.learner else None


def _is_held(journal: Journal) -> bool:
    if (lease := _lease_in(journal)) is None:
        return False
    return (lease.session in _working and lease.pid == os.getpid()) or is_held_elsewhere(lease)
