"""The contexts of the people whom the sidecar is serving, and each one's share of it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from voice_context._api.context import ContextOf, VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.settings import why_no_zone
from voice_context._live.call import calls_ended
from voice_context._sidecar.access import Caller, TurnedAway

IDLE = 16
EACH = 10

_Key = tuple[object, str | None, bool]
"""A person, a time zone, and whether it is for a backend's anonymous calls."""

log = logging.getLogger(__name__)


class People:
    """A context is open while it is in use, and the last few stay for a caller who reconnects.

    Use it on the loop only.
    """

    def __init__(self, own: VoiceContext) -> None:
        self._own = own
        self._open: dict[_Key, VoiceContext] = {}  # The longest idle comes first.
        self._in_use: Counter[_Key] = Counter()
        self._shares: Counter[tuple[object, str | None]] = Counter()
        self._closing: set[asyncio.Task[None]] = set()

    @contextmanager
    def using(self, caller: Caller, use: str | None) -> Iterator[VoiceContext]:
        """For one more of `use`, a plural such as "calls". Raises `TurnedAway` past their share.

        A caller who names nobody gets the sidecar's own context, and has no limit.
        """
        own, person = parts_of(self._own), caller.person
        zone = None if caller.timezone is None or why_no_zone(caller.timezone) else caller.timezone
        is_a_backends = caller.has_no_memory
        if person is None and zone is None and not is_a_backends:
            yield self._own
            return
        self.refuse_past_share(caller, use)
        timezone = str(zone) if zone else own.settings.timezone
        if (key := (person, timezone, is_a_backends)) not in self._open:
            settings = replace(
                own.settings, person=person or own.settings.person, timezone=timezone
            )
            self._open[key] = ContextOf(
                replace(own, settings=settings, is_a_backends=is_a_backends)
            )
        self._in_use[key] += 1
        self._shares[person, use] += 1
        try:
            yield self._open[key]
        finally:
            self._in_use -= Counter([key])  # This leaves no zeros behind.
            self._shares -= Counter([(person, use)])
            if key not in self._in_use:
                self._open[key] = self._open.pop(key)
                self._keep_idle(IDLE)

    def refuse_past_share(self, caller: Caller, use: str | None) -> None:
        if caller.person and use and self._shares[caller.person, use] >= EACH:
            raise TurnedAway(429, f"This person already has {EACH} {use}. End one first.")

    async def close(self) -> None:
        self._keep_idle(0)
        await asyncio.gather(calls_ended(self._own), *self._closing)

    def _keep_idle(self, most: int) -> None:
        idle = [key for key in self._open if key not in self._in_use]
        for key in idle[: max(len(idle) - most, 0)]:
            self._closing.add(task := asyncio.create_task(_close(self._open.pop(key))))
            task.add_done_callback(self._closing.discard)


async def _close(context: VoiceContext) -> None:
    try:
        await calls_ended(context)
        parts = parts_of(context)
        await parts.workers.run(context.close, parts.lane)  # After the writes that are under way.
    except Exception as error:
        log.warning("A person's context was not closed: %s", error)
