"""The three ways that work leaves its caller: a backlog, a pool, and a thread of its own."""

import atexit
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from weakref import WeakSet

from voice_context._base import descriptors

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_MOST_THREADS = 256
_DESCRIPTORS_A_THREAD = 32
_STUCK_WHEN_BUSY_SECONDS = 1
_BACKLOG = 1_000  # Past it, entries are dropped: memory stays bounded.
_FLUSH_SECONDS = 2

_Job = tuple[Future[Any], Callable[[], object], Hashable]

_pools: "WeakSet[Pool]" = WeakSet()
_locks: WeakSet[threading.Lock] = WeakSet()
_ends_at = float("inf")

log = logging.getLogger("voice_context")


class TryAgain(Exception):
    """A job raises this to be run again in a second. Its lane waits, but no thread does."""


class Pool:
    """A few threads, and more only while those are stuck: one person's slow disk or lock must
    delay nobody else. Jobs of one lane run one at a time, in order.

    `ThreadPoolExecutor` cannot do that. With few threads, a few stuck jobs stop all the rest; with
    many, any burst starts them all for good. And a stuck one would keep Python from ending.
    """

    def __init__(self, name: str, threads: int, stuck_seconds: float) -> None:
        self._name, self._usual, self._stuck_seconds = name, threads, stuck_seconds
        self.reset()
        _pools.add(self)

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._ready: deque[_Job] = deque()
        self._lanes: dict[Hashable, deque[_Job]] = {}
        self._resting: deque[tuple[float, _Job]] = deque()
        self._threads = self._idle = self._begun = 0
        self._supervised = self._is_crowded = False

    def submit(self, work: Callable[[], T], lane: Hashable = None) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            if lane in self._lanes:
                self._lanes[lane].append((future, work, lane))
                return future
            if lane is not None:
                self._lanes[lane] = deque()
            self._offer((future, work, lane))
        return future

    def drain(self) -> None:
        """Wait, briefly, until nothing is left to do."""
        deadline = time.monotonic() + _flush_seconds()
        while self._ready or self._resting or self._threads > self._idle:
            if time.monotonic() > deadline:
                return
            time.sleep(0.002)

    def _offer(self, job: _Job) -> None:
        self._ready.append(job)
        self._changed.notify()
        if len(self._ready) <= self._idle:
            return
        if self._threads < self._usual:
            self._threads += self._start(self._work)
        elif not self._supervised:
            self._supervised = self._start(self._supervise)

    def _start(self, run: Callable[[], None]) -> bool:
        try:
            threading.Thread(target=run, name=f"voice-context-{self._name}", daemon=True).start()
        except RuntimeError as error:  # No more threads, or Python is shutting down.
            log.debug("Background work must wait: %s", error)
            return False
        return True

    def _supervise(self) -> None:
        waits = 0
        while True:
            begun = self._begun
            is_busy = _is_busy_for(self._stuck_seconds)
            with self._changed:
                while self._resting and self._resting[0][0] <= time.monotonic():
                    self._offer(self._resting.popleft()[1])
                    begun = -1
                if not (self._ready or self._resting):
                    self._supervised = self._is_crowded = False
                    return
                waits = waits + 1 if begun == self._begun else 0
                self._is_crowded = is_busy and not waits
                more = min(len(self._ready), self._threads or 1) if waits else 0
                if is_busy:  # They may only be waiting for the GIL, and more would make that worse.
                    more = min(more, waits * self._stuck_seconds >= _STUCK_WHEN_BUSY_SECONDS)
                for _ in range(more and min(more, self._room())):
                    self._threads += self._start(self._work)

    def _room(self) -> int:
        """For how many more threads. Each may open a journal, and so may other pools' threads."""
        most = self._usual + 1 + descriptors.free() // _DESCRIPTORS_A_THREAD
        return min(most, _MOST_THREADS) - self._threads

    def _work(self) -> None:
        begun = None
        while job := self._next(begun):
            begun = self._begun
            self._run(*job)
            del job  # An idle thread must not keep a context alive.

    def _run(self, future: Future[Any], work: Callable[[], object], lane: Hashable) -> None:
        try:
            if future.running() or future.set_running_or_notify_cancel():
                _settle(future, work)
        except TryAgain:
            with self._changed:
                self._resting.append((time.monotonic() + 1, (future, work, lane)))
                self._supervised = self._supervised or self._start(self._supervise)
            return
        with self._changed:
            if self._lanes.get(lane):
                self._offer(self._lanes[lane].popleft())
            else:
                self._lanes.pop(lane, None)

    def _next(self, begun: int | None) -> _Job | None:
        """`begun` is how many jobs had begun when this thread began its last."""
        with self._changed:
            is_one_of_several = begun not in (None, self._begun)
            if self._is_crowded and is_one_of_several and self._threads > self._usual:
                self._threads -= 1
                return None
            # One spare stays, or each job would wait anew while the usual ones are stuck.
            if not self._ready and (self._threads <= self._usual or not self._idle):
                self._idle += 1
                self._changed.wait(1)
                self._idle -= 1
            if not self._ready:
                self._threads -= 1
                return None
            self._begun += 1
            return self._ready.popleft()


def _is_busy_for(seconds: float) -> bool:
    """Sleeps, and tells whether the process, or the machine, had no time to spare meanwhile."""
    began, used = time.monotonic(), time.process_time()
    time.sleep(seconds)
    return time.process_time() - used > 0.7 * seconds or time.monotonic() - began > 1.3 * seconds


class Workers:
    """The threads on which calls wait. A sidecar has its own, and a library's contexts share."""

    def __init__(self, name: str) -> None:
        self.reads = Pool(f"{name}-reads", threads=4, stuck_seconds=0.03)
        self.writes = Pool(f"{name}-writes", threads=2, stuck_seconds=0.03)
        """Apart, so that no read queues behind them."""

    async def run(self, work: Callable[[], T], lane: Hashable = None) -> T:
        """Work in a `lane` is taken for a write."""
        import asyncio  # Slow to load, and a hook has no loop.

        pool = self.reads if lane is None else self.writes
        return await asyncio.wrap_future(pool.submit(work, lane))


shared = Workers("shared")
unhurried = Pool("backlog", threads=2, stuck_seconds=0.2)


def wrap_up() -> None:
    """The process is ending. Its brief waits now share one deadline, lest they add up."""
    global _ends_at
    _ends_at = time.monotonic() + _FLUSH_SECONDS


def _flush_seconds() -> float:
    return max(min(_FLUSH_SECONDS, _ends_at - time.monotonic()), 0)


def wait_briefly(futures: Iterable[Future[Any]]) -> int:
    """Returns how many are not done."""
    return len(wait(futures, _flush_seconds()).not_done)


@atexit.register
def drain_all() -> None:
    """Python must not end under a thread that writes or imports."""
    for pool in sorted(_pools, key=lambda pool: pool is unhurried):  # The others add to it.
        pool.drain()


class Backlog(Generic[T]):
    """Calls `task` in the background with the entries that have gathered."""

    def __init__(self, task: Callable[[list[T]], None]) -> None:
        self._task, self._pid = task, os.getpid()
        self._entries: deque[T] = deque()
        self._last: Future[None] | None = None

    def add(self, entry: T) -> None:
        if self._pid != os.getpid():  # What a child inherits is its parent's to do.
            self._pid, self._entries, self._last = os.getpid(), deque(), None
        if len(self._entries) < _BACKLOG:
            self._entries.append(entry)
        if (last := self._last) is None or last.running() or last.done():
            self._last = unhurried.submit(self._run, self)

    def flush(self) -> None:
        """Wait, briefly, until it is done."""
        if self._last and self._pid == os.getpid():
            wait_briefly([self._last])

    def cancel(self) -> None:
        """Drop what is waiting, and wait briefly for a run that has begun."""
        self._entries.clear()
        self.flush()

    def _run(self) -> None:
        try:
            if entries := [self._entries.popleft() for _ in range(len(self._entries))]:
                self._task(entries)
        except Exception as error:
            log.warning("Background work failed: %s", error)


def on_this_loop(callback: Callable[[], None]) -> Callable[[], None]:
    """The callback in a form that any thread may call."""
    import asyncio

    loop = asyncio.get_running_loop()

    def call() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(callback)

    return call


async def is_set_within(event: "asyncio.Event", seconds: float) -> bool:
    import asyncio

    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):  # On 3.11, `wait_for` can swallow a cancellation.
            await event.wait()
    return event.is_set()


def on_own_thread(work: Callable[[], T], name: str) -> Future[T]:
    """For other people's code. If it hangs, it neither uses up a pool nor blocks the exit."""
    future: Future[T] = Future()
    name = f"voice-context-{name}"
    threading.Thread(target=_settle, args=(future, work), name=name, daemon=True).start()
    return future


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except TryAgain:
        raise
    except BaseException as error:
        future.set_exception(error)


def fork_safe_lock() -> threading.Lock:
    """One that a child finds free, although a thread of its parent held it at the fork."""
    _locks.add(lock := threading.Lock())
    return lock


def _after_fork() -> None:
    for pool in _pools:
        pool.reset()
    for lock in _locks:
        if lock.locked():
            lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
