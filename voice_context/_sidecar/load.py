"""How much more this process can carry."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from statistics import median_low
from typing import NamedTuple

from voice_context._base import descriptors
from voice_context._sidecar.interpreter import Collector

FEW_CALLS = 32
"""So many are never refused for want of CPU: if that is short, they are not the reason."""

_TICK_SECONDS, _IDLE_TICK_SECONDS = 0.25, 2
_TICKS = 16  # We go by their medians, so nothing counts that lasts under two seconds.
# Of a core: what we expect of a call until some have shown, and then at least half.
_CALL_SHARE = 0.006
_FULL_SHARE = 0.6  # Of the loop's thread. The store's threads need the rest.
_BUSY_SHARE = 0.7  # Of a core, for the whole process.
_LATE_SECONDS = 0.02
_CROWD = 4  # New calls in one tick.
_READY_AT = 0.85  # Of each bound, once it has been passed.
_UNREADY_SECONDS = 5  # At the least.
# For longer it takes fewer calls, or far less strain: near the bound, that goes up and down.
_WARY_SECONDS, _WARY_READY_AT = 60, 0.5
_SPARE_DESCRIPTORS = 200  # For the journals of the calls that we have, and for probes.
_COUNT_SECONDS = 1

_NO_CPU = "The sidecar carries all the calls that its core can. Start another sidecar."


class Clocks(NamedTuple):
    wall: Callable[[], float] = time.monotonic
    process: Callable[[], float] = time.process_time
    loop: Callable[[], float] = time.thread_time


class _Tick(NamedTuple):
    calls: int
    share: float
    """The loop's own, so that work in the background does not count as calls."""
    delay: float


class Load:
    """Use it on the loop only."""

    def __init__(
        self,
        calls: Callable[[], int],
        clocks: Clocks = Clocks(),  # noqa: B008
        free_descriptors: Callable[[], int] = descriptors.free,
    ) -> None:
        """`calls` counts those whose frames we carry, from the moment that each is admitted."""
        descriptors.raise_limit()
        self._calls, self._clocks, self._free_descriptors = calls, clocks, free_descriptors
        self.share = 0.0
        """Of one core, lately."""
        self.on_delay: Callable[[float], None] = lambda seconds: None
        """Told several times a second how long a frame that came just then had to wait."""
        self._ticks = deque([_Tick(0, 0, 0)] * _TICKS, _TICKS)
        self._read = [clock() for clock in clocks]
        self._counted_at, self._room = -float(_COUNT_SECONDS), 0.0
        self._why: str | None = None
        self._full_at, self._full_with = 0.0, 0

    async def follow(self, collector: Collector | None = None) -> None:
        """Until it is cancelled."""
        while True:
            await asyncio.sleep(pause := _TICK_SECONDS if self._calls() else _IDLE_TICK_SECONDS)
            if collector:
                collector.look(has_calls=bool(self._calls()))
            self.tick(pause)

    def tick(self, pause: float) -> None:
        """`pause` is how long it should have been since the last."""
        before, self._read = self._read, [clock() for clock in self._clocks]
        passed, by_process, by_loop = (
            now - then for now, then in zip(self._read, before, strict=True)
        )
        passed, delay = max(passed, pause), max(passed - pause, 0)
        self.share += (by_process / passed - self.share) * min(passed / 2, 1)
        # A crowd that is beginning makes frames late only until it has begun.
        is_crowd = (calls := self._calls()) > self._ticks[-1].calls + _CROWD
        tick = _Tick(calls, by_loop / passed, 0 if is_crowd else delay)
        # A late one is long, and counts as several.
        self._ticks += [tick] * min(round(passed / _TICK_SECONDS), _TICKS // 4)
        if calls:
            self.on_delay(delay)

    @property
    def is_busy(self) -> bool:
        return self.share > _BUSY_SHARE

    def why_full(self) -> str | None:
        """Why one more call would make the others late, or fail."""
        calls, now = self._calls(), self._clocks.wall()
        if self._why and calls >= FEW_CALLS and now - self._full_at < _UNREADY_SECONDS:
            return self._why
        bound, why = _READY_AT if self._why else 1, None
        is_wary = now - self._full_at < _WARY_SECONDS and calls > _READY_AT * self._full_with
        most_strain = _WARY_READY_AT if self._why and is_wary else bound
        if calls and calls + 1 > bound * self._room_for_sockets(calls, now):
            why = descriptors.shortage()
        elif calls >= FEW_CALLS and self._strain(calls + 1) > most_strain:
            why = _NO_CPU
        if why and not self._why:
            self._full_at, self._full_with = now, calls
        self._why = why
        return why

    def _room_for_sockets(self, calls: int, now: float) -> float:
        """How many calls there are descriptors for, at two each."""
        if now - self._counted_at >= _COUNT_SECONDS:
            spare = min(_SPARE_DESCRIPTORS, descriptors.limit() // 4)
            self._counted_at, self._room = now, calls + (self._free_descriptors() - spare) / 2
        return self._room

    def _strain(self, calls: int) -> float:
        """With so many calls. Above 1, they would be late."""
        shown, share, delay = map(median_low, zip(*self._ticks, strict=True))
        each = share / shown if shown >= FEW_CALLS else _CALL_SHARE
        expected = share + (calls - shown) * (max(each, _CALL_SHARE / 2) if calls > shown else each)
        # A slow or shared core never gives us our share, but shows in the delay.
        lateness = delay / _LATE_SECONDS if shown >= FEW_CALLS else 0
        return float(max(expected / _FULL_SHARE, lateness))
