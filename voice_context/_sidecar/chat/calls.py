"""Which call a chat request is of. No platform says when one ends, so they end by going idle."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import TypeVar

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.proxied import heir_of_call, proxied_call_of
from voice_context._base.errors import StoreError
from voice_context._base.problems import NAME_CALLERS, Problem
from voice_context._engines.alignment import likeliest
from voice_context._engines.pieces import Piece
from voice_context._live.call import calls_ended
from voice_context._live.chat_call import ChatCall
from voice_context._sidecar.access import Caller, TurnedAway
from voice_context._sidecar.calls import Calls
from voice_context._sidecar.chat.request import ChatRequest
from voice_context._sidecar.people import EACH, People

MOST = 500

_LOOKUP_SECONDS = 0.8
_TICK_SECONDS = 0.5
_DRAINED_SECONDS = 30  # Of quiet, after which a stopping sidecar waits no longer for a call.

T = TypeVar("T")
_Whose = tuple[object, bool]


@dataclass(eq=False)
class Open:
    call: ChatCall
    caller: Caller
    admission: ExitStack
    requests: int = 0
    """Under way."""
    streams: bool = False
    wants_data: bool = False
    """As its last turn did."""


class ChatCalls:
    """Use it on the loop only. To end a call loses nothing: its next request opens it again."""

    def __init__(self, own: VoiceContext, people: People, calls: Calls) -> None:
        self._own, self._people, self._calls = parts_of(own), people, calls
        self._open: dict[_Whose, dict[str, Open]] = defaultdict(dict)

    def known(self, caller: Caller, request: ChatRequest) -> Open | None:
        """By its id, or else by its history."""
        theirs = self._of(caller)
        if id := _id_of(caller, request):
            return theirs.get(id)
        if caller.is_nobody:  # Two strangers can say the same.
            return None
        in_order = sorted(theirs.values(), key=lambda each: each.call.asked_at)
        calls = [(each.call.id, each.call.talk, self._quiet(each)) for each in in_order]
        return theirs.get(likeliest(calls, request.talk) or "")

    def is_aside(self, caller: Caller, request: ChatRequest) -> bool:
        """Whether it is about a call, and no turn of one."""
        if request.wants_data and (known := self.known(caller, request)):
            return not known.wants_data
        if not request.is_lone:
            return False
        theirs = self._of(caller)
        named = theirs.get(_id_of(caller, request) or "")
        if named and named.streams and not request.is_streamed:
            return True
        candidates = [named] if caller.is_nobody else theirs.values()
        return any(request.quotes(each.call.talk[-8:]) for each in candidates if each)

    async def open_for(self, caller: Caller, request: ChatRequest) -> Open | None:
        """None if it gets no memory. Raises `TurnedAway` if there is no room for it."""
        known, id, owner = self.known(caller, request), _id_of(caller, request), caller
        if known and (id or not _has_missed_a_turn(known.call.talk, request.talk)):
            return known
        if _is_first_turn(request):  # A later one may be of a call that a refusal would end.
            self._calls.refuse_if_unready("chat")
        if caller.is_nobody and id is None:  # All that it may remember is in the request.
            self._own.memory.activity.report(Problem.ANONYMOUS, NAME_CALLERS)
            return None
        # Another sidecar may have had the call so far.
        has_id = id is not None
        if id is None:
            id = await self._look_up(caller, partial(proxied_call_of, talk=request.talk))
        elif caller.is_nobody:
            heir = await self._look_up(caller, partial(heir_of_call, id=id, talk=request.talk))
            if heir:
                owner = replace(caller, person=heir[0], timezone=heir[1], is_nobody=False)
        # Another request of the call may have come meanwhile.
        known = self._of(caller).get(id) if id else self.known(caller, request)
        return known or self._admit(caller, owner, id, has_id=has_id)

    async def end_idle(self) -> None:
        """Until it is cancelled."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            most = _DRAINED_SECONDS if self._calls.is_draining else inf
            idle_seconds = min(self._own.settings.idle_seconds, most)
            for each in self._all():
                if not each.requests and self._quiet(each) >= idle_seconds:
                    self._end(each)

    def close(self) -> None:
        for each in self._all():
            self._end(each)

    async def _look_up(self, caller: Caller, find: Callable[[VoiceContext], T]) -> T | None:
        with self._people.using(caller, None) as context:
            try:
                async with asyncio.timeout(_LOOKUP_SECONDS):
                    await calls_ended(context)  # Their last exchanges may be on the way.
                    return await self._own.workers.run(partial(find, context))
            except (TimeoutError, StoreError):
                cause = "the store did not say whether its call began on another sidecar."
                parts_of(context).memory.activity.report(Problem.NO_ANSWER, cause)
                return None

    def _admit(self, caller: Caller, owner: Caller, id: str | None, *, has_id: bool) -> Open:
        """The `owner` is the caller, unless an anonymous call has been identified."""
        if caller.person:
            self._make_room([*self._of(caller).values()], EACH)
        self._make_room(self._all(), MOST)
        with ExitStack() as admission:
            admitted = self._calls.admitted(
                owner, "chat", id, anonymous=owner.is_nobody, is_new=False
            )
            place = admission.enter_context(admitted)
            call = ChatCall(place.context, id, anonymous=place.is_anonymous, has_id=has_id)
            place.take(call)
            admission.callback(call.end, None)
            opened = self._open[_whose(caller)][call.id] = Open(call, caller, admission.pop_all())
        place.cut_off = partial(self._end, opened)
        return opened

    def _make_room(self, calls: list[Open], most: int) -> None:
        if len(calls) >= most:
            if not (resting := [each for each in calls if not each.requests]):
                raise TurnedAway(503, f"{most} calls are waiting for the model already.")
            self._end(max(resting, key=self._quiet))

    def _end(self, ending: Open) -> None:
        theirs = self._open[whose := _whose(ending.caller)]
        if theirs.get(ending.call.id) is ending:
            del theirs[ending.call.id]
        if not theirs:
            del self._open[whose]
        ending.admission.close()

    def _of(self, caller: Caller) -> dict[str, Open]:
        return self._open.get(_whose(caller), {})

    def _all(self) -> list[Open]:
        return [each for theirs in self._open.values() for each in theirs.values()]

    def _quiet(self, each: Open) -> float:
        return (self._own.clock() - each.call.asked_at).total_seconds()


def _whose(caller: Caller) -> _Whose:
    return caller.person, caller.has_no_memory


def _is_first_turn(request: ChatRequest) -> bool:
    return sum(each.role == "user" for each in request.talk) <= 1


def _has_missed_a_turn(known: list[Piece], talk: list[Piece]) -> bool:
    asked = [each for each in talk[-8:] if each.role == "user"]
    return len(asked) > 1 and asked[-2] not in known[-8:]


def _id_of(caller: Caller, request: ChatRequest) -> str | None:
    return caller.call or request.call_id(must_be_secret=caller.is_nobody)
