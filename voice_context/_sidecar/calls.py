"""The registry of the sidecar's live calls, however each reached it, and their limits."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from voice_context._api.call import Call
from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.upkeep import erase_anonymous_call
from voice_context._base.measures import measure
from voice_context._base.person import PersonKey
from voice_context._base.problems import NAME_CALLERS, Problem, id_for_the_log
from voice_context._base.settings import why_no_zone
from voice_context._live.provider_call import ProviderCall
from voice_context._sidecar.access import Caller, TurnedAway, Unready
from voice_context._sidecar.keeper import Keeper
from voice_context._sidecar.line import Line
from voice_context._sidecar.load import Load
from voice_context._sidecar.people import People
from voice_context._sidecar.refusals import Refusals
from voice_context._sidecar.revocations import Revocations

Way = Literal["relay", "sideband", "rpc", "chat"]

MOST: dict[Way, int] = {"relay": 500, "sideband": 500}
"""The calls whose frames we carry. JSON-RPC and the chat proxy have limits of their own."""
STOPPING = "The sidecar is stopping."
ANONYMOUS_SECONDS = 30
"""How long after its end an anonymous call can still reconnect, or be identified."""

_GOODBYE_SECONDS = 1
_LEAVING_SECONDS = 5  # A sideband first takes our tools back.
_MAY_GO_ELSEWHERE = "Behind a load balancer, another sidecar may have taken it."
_PROVIDERS_REASONS = {
    401: "Check the app's API key.",
    403: "Check what the app's API key may use.",
    429: "Check the account's credit and limits.",
    502: "It could not be reached.",
}

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Place:
    """One call's, from before it connects until it has ended."""

    context: VoiceContext
    caller: Caller
    way: Way
    id: str | None
    """The app's own, or for a sideband the provider's."""
    is_anonymous: bool
    keeper: Keeper
    since: float = field(default_factory=time.monotonic)
    call: Call | None = None
    """Once it has connected."""
    ending: Callable[[], str] = lambda: "closed"
    leave: Callable[[], Awaitable[object]] | None = None
    """How the sidecar lets go of it when it stops."""
    cut_off: Callable[[], None] = lambda: None
    """How it is left to go on without memory."""
    problems: list[tuple[Problem, str]] = field(default_factory=list)
    """Those that were known before it connected."""

    def take(self, call: ProviderCall) -> None:
        self.call, self.cut_off = call.writes.call, call.cut_off
        self.keeper.look_after(call.writes)
        for problem in self.problems:
            call.has_problem(*problem)
        self.ending = lambda: f"provider:{call.providers_code}" if call.providers_code else "closed"


def log_refusal(way: Way, status: int, why: str) -> None:
    """`why` must be our own words: a provider's can quote a key."""
    measure("calls_refused", str(status))
    log.warning("Call refused: way=%s status=%d why=%r", way, status, why)


@contextmanager
def logging_refusal(way: Way) -> Iterator[None]:
    try:
        yield
    except TurnedAway as why:
        if not why.is_logged:
            why.is_logged = True
            log_refusal(way, why.response.status_code, str(why))
        raise


class Calls:
    """Use it on the loop only."""

    def __init__(self, own: VoiceContext, people: People, revocations: Revocations) -> None:
        self._own, self._people, self._revocations = own, people, revocations
        self._writes = parts_of(own).workers.writes
        self.is_draining = self.is_closed = False
        self._to_erase: dict[PersonKey, asyncio.TimerHandle] = {}
        self.live: set[Place] = set()
        self.requests = 0
        self.load = Load(lambda: self.count(*MOST))
        self.line, self.keeper = Line(), Keeper(parts_of(own))
        self._refusals = Refusals(own, people)

    def count(self, *ways: Way) -> int:
        return sum(each.way in ways for each in self.live)

    @contextmanager
    def awaited(self) -> Iterator[None]:
        """For a request that is no call, or not yet, but which a drain must not cut short."""
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    def why_unready(self, way: Way = "relay") -> str | None:
        if self.is_draining:
            return STOPPING
        if way in MOST and self.count(way) >= MOST[way]:
            return f"The sidecar already has {MOST[way]} {way} calls."
        return None if way == "rpc" else self.load.why_full()  # A session brings no audio.

    def refuse_if_unready(self, way: Way) -> None:
        if why := self.why_unready(way):
            raise Unready(why)

    @contextmanager
    def noting_refusal(self, caller: Caller, way: Way) -> Iterator[None]:
        """As `logging_refusal`, and in the caller's memory. Their token must be good."""
        try:
            with logging_refusal(way):
                yield
        except TurnedAway as why:
            cause = f"{why} {_MAY_GO_ELSEWHERE}" if isinstance(why, Unready) else str(why)
            self.note_refusal(caller, way, "the sidecar", why.response.status_code, cause)
            raise

    def refused_by_provider(self, place: Place, status: int) -> None:
        log_refusal(place.way, status, "The provider did not take it.")
        why = _PROVIDERS_REASONS.get(status, "")
        self.note_refusal(place.caller, place.way, "the provider", status, why)

    def note_refusal(self, caller: Caller, way: Way, who: str, status: int, why: str) -> None:
        if not self.is_closed:
            what = "its sideband" if way == "sideband" else "it"
            self._refusals.note(caller, f"{who} did not take {what} (HTTP {status}). {why}".strip())

    @contextmanager
    def admitted(
        self, caller: Caller, way: Way, id: str | None, *, anonymous: bool, is_new: bool = True
    ) -> Iterator[Place]:
        """Raises `TurnedAway`. One that is under way elsewhere would end if it were refused."""
        with ExitStack() as held:
            # Webhooks are retried, and two of us would both answer.
            if way == "sideband" and any((e.way, e.id) == (way, id) for e in self.live):
                with logging_refusal(way):
                    raise TurnedAway(409, "That call already has a memory.")
            # A chat request that gets no place is still passed on.
            with logging_refusal(way) if way == "chat" else self.noting_refusal(caller, way):
                if is_new or self.is_closed:
                    self.refuse_if_unready(way)
                share = "calls" if way in MOST else None
                context = held.enter_context(self._people.using(caller, share))
            self.live.add(place := Place(context, caller, way, id, anonymous, self.keeper))
            held.callback(self._end, caller, place)
            if way in MOST:
                # With time to spare, it is the store that is away, and calls must go on.
                self.line.begins(self.keeper.ended_calls if self.load.is_busy else 0)
            self._report(caller, place)
            with self._revocations.watching(caller.claims, lambda: place.cut_off()):
                yield place

    async def close(self) -> None:
        """Take no more, and leave those that are under way."""
        self.is_draining = self.is_closed = True
        if leaving := [asyncio.ensure_future(each.leave()) for each in self.live if each.leave]:
            await asyncio.wait(leaving, timeout=_GOODBYE_SECONDS)

    async def keep_talk(self) -> None:
        """As the sidecar stops. A call hands over its last words only as it ends."""
        deadline = time.monotonic() + _LEAVING_SECONDS
        while self.count(*MOST) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        await self.keeper.close()

    async def erase_ended(self) -> None:
        """As the sidecar stops: the anonymous calls that were still being kept."""
        if self._to_erase:
            await asyncio.to_thread(self._writes.drain)  # Until then they are live.
        for call in list(self._to_erase):
            self._erase(call)

    def _end(self, caller: Caller, place: Place) -> None:
        self.live.remove(place)
        if place.is_anonymous and place.id:
            is_a_backends = caller.claims.is_for_anyone
            self._erase_soon(PersonKey.of_anonymous(place.id, is_a_backends=is_a_backends))
        if call := place.call:
            tallies = call.tallies()
            measure("calls_ended", place.way)
            log.info(
                "Call ended: way=%s id=%s seconds=%.0f end=%s injected=%d problems=%s",
                *(
                    place.way,
                    id_for_the_log(call.id, is_secret=place.is_anonymous),
                    time.monotonic() - place.since,
                ),
                "stopped" if self.is_closed else place.ending(),
                sum(each.tokens for each in tallies),
                ",".join(sorted({code for each in tallies for code in each.problems})) or "none",
            )

    def _report(self, caller: Caller, place: Place) -> None:
        if why := why_no_zone(caller.timezone):
            place.problems.append((Problem.BAD_SETTING, f"for the person's time zone, {why}."))
            if place.way == "rpc":  # No `take` follows.
                parts_of(place.context).memory.activity.report(*place.problems[-1])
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
