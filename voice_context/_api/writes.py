"""What one call has still to store: in order, and waiting out a fault in the store."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from voice_context._api.call import Call
from voice_context._base.background import TryAgain, wait_briefly
from voice_context._base.errors import Hopeless, InputError, StoreError
from voice_context._base.problems import Problem
from voice_context._base.records import Json

_BACKLOG = 1_000
_KEEP_SECONDS = 600  # How long each waits, unless it has a keeper.

log = logging.getLogger("voice_context")


def may_mend(error: Exception) -> bool:
    return isinstance(error, StoreError) and not isinstance(error, Hopeless)


@dataclass(eq=False)
class Write:
    method: str
    """Of `Call`."""
    given: Callable[[], Json]
    """Its arguments, which may be too slow to work out on the loop."""
    before: tuple[tuple[str, str], ...] = ()
    """The last turns before it, in whose light it is masked."""
    known: int = 0
    """Of a chat request: how many messages at its start need not wait on disk."""
    lost: Problem = Problem.NOT_RECORDED
    since: float = field(default_factory=time.monotonic)
    is_done: bool = False
    is_given_up: bool = False
    """By the call, as it is now its keeper's alone."""


class Writes:
    def __init__(self, call: Call) -> None:
        self.call, self.is_over = call, False
        self.waiting: deque[Write] = deque()
        self.keeper: Callable[[Writes], None] | None = None
        """Told on the loop of each write. It keeps on disk those that have to wait."""
        self.lost = 0
        """For lack of room, or for a fault that waiting cannot mend."""

    def add(self, write: Write) -> Future[None] | None:
        call, stored = self.call, None
        if len(self.waiting) >= _BACKLOG:
            self.lost += 1
            call.report(write.lost.code, f"{_BACKLOG:,} turns are waiting for the store.")
        elif call.owner:
            self.waiting.append(write)
            stored = call.workers.writes.submit(self._patiently(write), call)
        if self.keeper:
            self.keeper(self)
        return stored

    def _patiently(self, write: Write) -> Callable[[], None]:
        deadline: float | None = None

        def attempt() -> None:
            nonlocal deadline
            deadline = deadline or time.monotonic() + _KEEP_SECONDS
            try:
                if not write.is_given_up:
                    getattr(self.call, write.method)(**write.given())
                    write.is_done = True
            except Exception as error:
                if may_mend(error) and (self.keeper or time.monotonic() < deadline):
                    self.call.report(Problem.RECORD_WAITING.code, str(error))
                    raise TryAgain from None
                self.lost += not isinstance(error, InputError)
                self.call.report(write.lost.code, str(error))
            self.waiting.popleft()

        return attempt


class Unstored:
    """The turns that wait in a context's sessions, which may have closed."""

    def __init__(self) -> None:
        self._turns: set[Future[None]] = set()

    def add(self, stored: Future[None]) -> None:
        self._turns.add(stored)
        stored.add_done_callback(self._turns.discard)

    def flush(self) -> None:
        """The store may be back already, and the process about to end."""
        if left := wait_briefly(self._turns.copy()):
            log.warning("Turns that still wait for the store, and may be lost: %d.", left)
