"""The registry of the sidecar's live calls, however each reached it, and their limits."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from voice_context._api.context import VoiceContext
from voice_context._sidecar.people import People, TurnedAway

Way = Literal["relay", "sideband", "rpc"]

MOST: dict[Way, int] = {"relay": 500, "sideband": 500}
"""The calls whose frames we carry. A JSON-RPC connection has a limit of its own."""

_GOODBYE_SECONDS = 1


@dataclass(eq=False)
class Place:
    """One call's, from before it connects until it has ended."""

    context: VoiceContext
    way: Way
    providers_id: str | None
    leave: Callable[[], Awaitable[object]] | None = None
    """How the sidecar lets go of it when it stops."""


class Calls:
    """Use it on the loop only."""

    def __init__(self, people: People) -> None:
        self._people, self._is_closed = people, False
        self.live: set[Place] = set()

    @contextmanager
    def admitted(
        self, person: str | None, way: Way, providers_id: str | None = None
    ) -> Iterator[Place]:
        """Raises `TurnedAway`."""
        if self._is_closed:
            raise TurnedAway(503, "The sidecar is stopping.")
        # Webhooks are retried, and two of us would both answer.
        if providers_id and any(each.providers_id == providers_id for each in self.live):
            raise TurnedAway(409, "That call already has a memory.")
        with self._people.using(person, "calls" if way in MOST else None) as context:
            if way in MOST and sum(each.way == way for each in self.live) >= MOST[way]:
                raise TurnedAway(503, f"The sidecar already has {MOST[way]} {way} calls.")
            self.live.add(place := Place(context, way, providers_id))
            try:
                yield place
            finally:
                self.live.remove(place)

    async def close(self) -> None:
        """Take no more, and leave those that are under way."""
        self._is_closed = True
        if leaving := [asyncio.ensure_future(each.leave()) for each in self.live if each.leave]:
            await asyncio.wait(leaving, timeout=_GOODBYE_SECONDS)
