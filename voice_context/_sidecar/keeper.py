"""Keeps talk on disk while it waits for the store, so that it outlasts its call and the process."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from voice_context._api.parts import Parts
from voice_context._api.waiting import (
    Waiting,
    for_the_disk,
    history_marks,
    history_without,
    read_waiting,
    store_waiting,
    waiting_files,
    without_cards,
)
from voice_context._api.writes import Write, Writes
from voice_context._base.background import Pool
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import Hopeless, StoreDown, StoreError
from voice_context._base.problems import Problem
from voice_context._base.records import Json

_TICK_SECONDS = 0.5
_SLOW_SECONDS = 0.5  # A write that has taken this long goes to disk as well.
_RELEASE_SECONDS = 30  # After this long, an ended call's memory and threads are let go.
_LAST_CHANCE_SECONDS = 1

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass
class _Copy:
    path: Path | None = None
    writes: dict[Write, tuple[str, Json]] = field(default_factory=dict)
    forgotten: set[bytes] = field(default_factory=set)
    """Messages that `forget` has taken out of the file. The host's history still has them."""
    seems_paused: bool = False


class Keeper:
    """Use it on the loop only."""

    def __init__(self, own: Parts) -> None:
        self._own, self._cleaner = own, Cleaner(own.settings.mask_secrets)
        self._calls: dict[Writes, _Copy] = {}
        self._left: dict[Path, int] = dict.fromkeys(waiting_files(own.root), 1)
        """The files that no call looks after, and how many writes each is known to have."""
        self._copying = asyncio.Lock()
        self._threads = Pool("keeper", threads=2, stuck_seconds=1)
        """The sidecar's others may all be stuck."""
        self.lost = 0
        """Writes that were neither stored nor kept."""

    def look_after(self, writes: Writes) -> None:
        writes.keeper = self.look_after  # One can come after its call has ended.
        self._calls.setdefault(writes, _Copy())

    @property
    def waiting(self) -> int:
        in_calls = sum(not write.is_given_up for each in self._calls for write in [*each.waiting])
        return in_calls + sum(self._left.values())

    @property
    def ended_calls(self) -> int:
        """Those that still have something to store."""
        return sum(each.is_over and bool(each.waiting) for each in self._calls)

    async def follow(self) -> None:
        """Until it is cancelled."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            for writes in self._calls:
                writes.call.look_for_a_resume()
            await asyncio.shield(self._copy_all(is_stopping=False))

    async def store_left(self) -> None:
        """Until it is cancelled. One file at a time, so that an outage costs one thread."""
        for path in [*self._left]:
            await self._apart(partial(self._count, path))
        while True:
            for path in sorted(self._left):
                try:
                    await self._apart(partial(self._store, path))
                    del self._left[path]
                except Exception as error:
                    self._report(Problem.RECORD_WAITING, error)
                    if isinstance(error, StoreDown):
                        break
            await asyncio.sleep(2 * _TICK_SECONDS)

    async def close(self) -> None:
        """Once every call has ended. What is neither stored nor on disk then counts as `lost`."""
        deadline = time.monotonic() + _LAST_CHANCE_SECONDS
        await self._copy_all(is_stopping=False)  # First, in case we are killed.
        while time.monotonic() < deadline and any(map(self._may_yet_be_stored, self._calls)):
            await asyncio.sleep(0.005)
        await self._copy_all(is_stopping=True)
        if self._left:
            folder = next(iter(self._left)).parent
            log.warning("Turns that wait in %s for the next start: %d.", folder, self.waiting)

    def _may_yet_be_stored(self, writes: Writes) -> bool:
        return bool(writes.waiting) and self._calls[writes].path is None

    async def _copy_all(self, *, is_stopping: bool) -> None:
        async with self._copying:
            for writes, copy in [*self._calls.items()]:
                await self._copy(writes, copy, is_stopping=is_stopping)
                if is_stopping or (writes.is_over and not (writes.waiting or copy.path)):
                    del self._calls[writes]
                    self.lost, writes.lost = self.lost + writes.lost, 0

    async def _copy(self, writes: Writes, copy: _Copy, *, is_stopping: bool) -> None:
        waiting = [each for each in writes.waiting.copy() if not each.is_given_up]
        waited = time.monotonic() - waiting[0].since if waiting else 0
        if not (copy.path or waited >= _SLOW_SECONDS or (is_stopping and waiting)):
            return
        try:
            await self._apart(partial(self._save, writes, waiting, copy))
        except Exception as error:
            self._report(Problem.STORE_FAULT, error)
            if not is_stopping:
                return
            self.lost += sum(each not in copy.writes for each in waiting)
        # They may have resumed unseen, and only the store can say.
        if is_stopping or (writes.is_over and waited >= _RELEASE_SECONDS and not copy.seems_paused):
            for each in waiting:
                each.is_given_up = True
            if copy.path:
                self._left[copy.path] = len(copy.writes)
            copy.path, copy.writes = None, {}

    def _report(self, problem: Problem, error: Exception) -> None:
        # Only our own errors' words: another's could quote what was said.
        cause = error if isinstance(error, StoreError) else type(error).__name__
        self._own.memory.activity.report(problem, str(cause))

    async def _apart(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(work))

    # On a thread.

    def _save(self, writes: Writes, waiting: list[Write], copy: _Copy) -> None:
        origin = writes.call.origin() if waiting else None
        copy.seems_paused = bool(origin and origin.seems_paused)
        if not origin or origin.seems_paused:
            if copy.path:
                _remove(copy.path)
            copy.path, copy.writes = None, {}
        elif waiting != [*copy.writes]:
            _give_up_the_forgotten(copy)
            kept = self._for_the_disk([each for each in waiting if not each.is_given_up], copy)
            content = Waiting(origin, [*kept.values()])
            content.save(path := copy.path or content.new_path(self._own.root))
            copy.path, copy.writes = path, kept

    def _for_the_disk(self, writes: list[Write], copy: _Copy) -> dict[Write, tuple[str, Json]]:
        kept, cards = {}, set[str]()
        for write in writes:
            if write in copy.writes:
                given = copy.writes[write][1]
            else:
                given = for_the_disk(write.given(), write.before, write.known, self._cleaner, cards)
            kept[write] = history_without(given, copy.forgotten)
        return {w: (w.method, without_cards(g, cards) if cards else g) for w, g in kept.items()}

    def _count(self, path: Path) -> None:
        with suppress(StoreError):  # It is reported when its turn comes.
            self._left[path] = len(waiting.writes) if (waiting := read_waiting(path)) else 0

    def _store(self, path: Path) -> None:
        if waiting := read_waiting(path):
            try:
                store_waiting(self._own, waiting)
            except Hopeless as error:
                self.lost += len(waiting.writes)
                self._own.memory.activity.report(Problem.NOT_RECORDED, str(error))
            _remove(path)


def _give_up_the_forgotten(copy: _Copy) -> None:
    """`forget` and `erase` take words out of the file, and we must not put them back."""
    if copy.path:
        file = read_waiting(copy.path)
        there = {_identity(*each): each[1] for each in file.writes} if file else {}
        for write, (method, given) in copy.writes.items():
            if (left := there.get(_identity(method, given))) is None:
                write.is_given_up = True
            elif left != given:
                copy.forgotten |= {*history_marks(given)} - {*history_marks(left)}


def _identity(method: str, given: Json) -> str:
    return repr((method, given | {"talk": None}))


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot delete {path}: {error.strerror}.") from None
