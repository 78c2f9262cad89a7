"""The contexts of the people whom the sidecar is serving, and each one's share of it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import PlainTextResponse

from voice_context._api.context import PersonsContext, VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.errors import InputError
from voice_context._live.call import calls_ended

IDLE = 16
EACH = 10

log = logging.getLogger(__name__)


class TurnedAway(InputError):
    """The sidecar has no room for this."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.response = PlainTextResponse(f"{why}\n", status)


class People:
    """A context is open while it is in use, and the last few stay for a caller who reconnects.

    Use it on the loop only.
    """

    def __init__(self, own: VoiceContext) -> None:
        self._own = own
        self._open: dict[str, VoiceContext] = {}  # The longest idle comes first.
        self._uses: dict[str, Counter[str | None]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @contextmanager
    def using(self, person: str | None, use: str | None) -> Iterator[VoiceContext]:
        """For one more of `use`, a plural such as "calls". Raises `TurnedAway` past their share.

        A `person` of None is whoever holds the sidecar's own tokens, and has no limit.
        """
        if person is None:
            yield self._own
            return
        if use and person in self._uses and self._uses[person][use] >= EACH:
            raise TurnedAway(429, f"This person already has {EACH} {use}. End one first.")
        if person not in self._open:
            self._open[person] = PersonsContext(self._own, person)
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
        parts = parts_of(context)
        await parts.workers.run(context.close, parts.lane)  # After the writes that are under way.
    except Exception as error:
        log.warning("A person's context was not closed: %s", error)
