"""The registry of the sidecar's live calls, however each reached it, and their limits."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.upkeep import erase_anonymous_call
from voice_context._base.person import PersonKey
from voice_context._base.problems import NAME_CALLERS, Problem
from voice_context._base.settings import why_no_zone
from voice_context._sidecar.access import Caller, TurnedAway, Unready
from voice_context._sidecar.load import Load
from voice_context._sidecar.people import People
from voice_context._sidecar.revocations import Revocations

Way = Literal["relay", "sideband", "rpc", "chat"]

MOST: dict[Way, int] = {"relay": 500, "sideband": 500}
"""The calls whose frames we carry. JSON-RPC and the chat proxy have limits of their own."""
ANONYMOUS_SECONDS = 30
"""How long after its end an anonymous call can still reconnect, or be identified."""

_GOODBYE_SECONDS = 1


@dataclass(eq=False)
class Place:
    """One call's, from before it connects until it has ended."""

    context: VoiceContext
    way: Way
    id: str | None
    """The app's own, or for a sideband the provider's."""
    is_anonymous: bool
    leave: Callable[[], Awaitable[object]] | None = None
    """How the sidecar lets go of it when it stops."""
    cut_off: Callable[[], None] = lambda: None
    """How it is left to go on without memory."""


class Calls:
    """Use it on the loop only."""

    def __init__(self, own: VoiceContext, people: People, revocations: Revocations) -> None:
        self._own, self._people, self._revocations = own, people, revocations
        self._writes = parts_of(own).workers.writes
        self._is_closed = False
        self._to_erase: dict[PersonKey, asyncio.TimerHandle] = {}
        self.live: set[Place] = set()
        self.load = Load(lambda: sum(each.way in MOST for each in self.live))

    @contextmanager
    def admitted(
        self, caller: Caller, way: Way, id: str | None, *, anonymous: bool
    ) -> Iterator[Place]:
        """Raises `TurnedAway`."""
        if self._is_closed:
            raise Unready("The sidecar is stopping.")
        if why := self.load.why_full():
            raise Unready(why)
        # Webhooks are retried, and two of us would both answer.
        if way == "sideband" and any((each.way, each.id) == (way, id) for each in self.live):
            raise TurnedAway(409, "That call already has a memory.")
        with self._people.using(caller, "calls" if way in MOST else None) as context:
            if way in MOST and sum(each.way == way for each in self.live) >= MOST[way]:
                raise TurnedAway(503, f"The sidecar already has {MOST[way]} {way} calls.")
            self.live.add(place := Place(context, way, id, anonymous))
            self._report(caller, place)
            try:
                with self._revocations.watching(caller.claims, lambda: place.cut_off()):
                    yield place
            finally:
                self.live.remove(place)
                if anonymous and id:
                    self._erase_soon(
                        PersonKey.of_anonymous(id, is_a_backends=caller.claims.is_for_anyone)
                    )

    async def close(self) -> None:
        """Take no more, and leave those that are under way."""
        self._is_closed = True
        if leaving := [asyncio.ensure_future(each.leave()) for each in self.live if each.leave]:
            await asyncio.wait(leaving, timeout=_GOODBYE_SECONDS)

    async def erase_ended(self) -> None:
        """As the sidecar stops: the anonymous calls that were still being kept."""
        if self._to_erase:
            await asyncio.to_thread(self._writes.drain)  # Until then they are live.
        for call in list(self._to_erase):
            self._erase(call)

    def _report(self, caller: Caller, place: Place) -> None:
        if why := why_no_zone(caller.timezone):
            activity = parts_of(place.context).memory.activity
            activity.report(Problem.BAD_SETTING, f"for the person's time zone, {why}.")
        # A backend that gives an id for its call means to identify it.
        is_meant = place.way == "rpc" or (caller.claims.is_for_anyone and place.id)
        if place.is_anonymous and not is_meant:
            parts_of(self._own).memory.activity.report(Problem.ANONYMOUS, NAME_CALLERS)

    def _erase_soon(self, call: PersonKey) -> None:
        if call in self._to_erase:
            self._to_erase[call].cancel()
        loop = asyncio.get_running_loop()
        self._to_erase[call] = loop.call_later(ANONYMOUS_SECONDS, self._erase, call)

    def _erase(self, call: PersonKey) -> None:
        """If this fails, a later sweep finds it."""
        self._to_erase.pop(call).cancel()
        self._writes.submit(partial(erase_anonymous_call, self._own, call))
