"""The contexts of the people whom the sidecar is serving, and each one's share of it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from voice_context._api.context import VoiceContext
from voice_context._base.background import off_loop
from voice_context._live import calls_ended

IDLE = 16
EACH = 10

log = logging.getLogger(__name__)


class People:
    """A context is open while it is in use, and the last few stay for a caller who reconnects.

    Use it on the loop only.
    """

    def __init__(self, own: VoiceContext) -> None:
        self._own = own
        self._open: dict[str, VoiceContext] = {}  # The longest idle comes first.
        self._uses: dict[str, Counter[str]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def over_share(self, person: str | None, use: str) -> str | None:
        """Why this person may not have one more of `use`, a plural such as "calls"."""
        if person in self._uses and self._uses[person][use] >= EACH:
            return f"This person already has {EACH} {use}. End one first."
        return None

    @contextmanager
    def using(self, person: str | None, use: str) -> Iterator[VoiceContext]:
        """None is whoever holds the sidecar's own tokens."""
        if person is None:
            yield self._own
            return
        if person not in self._open:
            self._open[person] = self._own._for_person(person)
        (uses := self._uses.setdefault(person, Counter()))[use] += 1
        try:
            yield self._open[person]
        finally:
            uses[use] -= 1
            if not uses.total():
                del self._uses[person]
                self._open[person] = self._open.pop(person)
                self._keep_idle(IDLE)

    async def close(self) -> None:
        self._keep_idle(0)
        await asyncio.gather(calls_ended(self._own), *self._closing)

    def _keep_idle(self, most: int) -> None:
        idle = [person for person in self._open if person not in self._uses]
        for person in idle[: max(len(idle) - most, 0)]:
            self._closing.add(task := asyncio.create_task(_close(self._open.pop(person))))
            task.add_done_callback(self._closing.discard)


async def _close(context: VoiceContext) -> None:
    try:
        await calls_ended(context)
        await off_loop(context.close, context._lane)  # After the writes that are under way.
    except Exception as error:
        log.warning("A person's context was not closed: %s", error)
