"""A call that names nobody: it has a memory of its own talk, until it is identified or ends."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from voice_context._api.call import Call, call_id
from voice_context._api.operations import REQUESTS, Request, forward
from voice_context._base.errors import StoreError
from voice_context._base.measures import Tally
from voice_context._base.person import PersonKey
from voice_context._base.problems import Problem
from voice_context._base.records import Json
from voice_context._engines.turn_budget import TurnBudget
from voice_context._memory.gate import Identified
from voice_context._memory.handles import is_anothers, keep_handle
from voice_context._memory.identifying import hand_over, heir_of
from voice_context._memory.sweeping import erase_if_over
from voice_context._memory.waiting import Origin

if TYPE_CHECKING:
    from voice_context._api.parts import Parts

Ring = Callable[[], None]


class MovingCall(Call):
    """Stands for one call and then for another, so that its host holds the same one throughout."""

    def __init__(self, first: Call) -> None:
        self._current, self._moving = first, threading.RLock()
        self._rings: dict[Ring, Ring] = {}
        """Each listener, and how it stops listening to the current call."""
        self._tells_ahead = self._is_closed = False
        self.id, self.owner, self.tools = first.id, first.owner, self
        self.settings, self.clock, self.workers = first.settings, first.clock, first.workers
        self.may_lose_replies, self._connected_at = first.may_lose_replies, first.clock()

    def _follow(self) -> None:
        """Move on, if someone else has identified the call."""

    def _may_store(self) -> bool:
        return True

    def _move_to(self, call: Call) -> None:
        with self._moving:
            call.holds_talk((self.clock() - self._connected_at).total_seconds() + 1)
            left, self._current = self._current, call
            if self._tells_ahead:
                call.tell_ahead()
            for ring, stop in self._rings.copy().items():
                stop()
                self._rings[ring] = call.listen(ring)
                ring()
            if self._is_closed:
                call.close()
        left.close()

    def close(self) -> None:
        with self._moving:
            self._is_closed = True
            self._current.close()

    def now(self) -> datetime:
        return self._current.now()

    def listen(self, ring: Ring) -> Ring:
        def stop() -> None:
            with self._moving:
                self._rings.pop(ring)()

        with self._moving:
            self._rings[ring] = self._current.listen(ring)
        return stop

    def tell_ahead(self) -> None:
        self._tells_ahead = True
        self._current.tell_ahead()

    def reset_injector(self) -> None:
        self._connected_at = self.clock()
        self._current.reset_injector()

    def begin_turn(self) -> TurnBudget:
        return self._current.begin_turn()

    def schemas(self) -> list[Json] | None:
        return self._current.tools.schemas()

    def answer(self, name: str, arguments: object, compact: bool = False) -> Json:
        self._follow()
        return self._current.tools.answer(name, arguments, compact)

    def _pass_on(self, request: Request, given: Json) -> Any:
        if request.manner == "asked":
            self._follow()
        elif request.manner == "stored" and not self._may_store():
            return None
        with suppress(Identified):
            return getattr(self._current, request.name)(**given)
        self._follow()
        return getattr(self._current, request.name)(**given)

    forward(REQUESTS, vars(), _pass_on)


class AnonymousCall(MovingCall):
    def __init__(self, beside: "Parts", id: str | None) -> None:
        # On a sidecar, an app's own id for the call lets it reconnect, and be identified by any
        # other sidecar. A program has the call itself, and may give every call the same id.
        self._outlasts_us = beside.is_served and id is not None
        id = call_id(id)
        known_as = id if self._outlasts_us else os.urandom(16).hex()
        self._key = PersonKey.of_anonymous(known_as, is_a_backends=beside.is_a_backends)
        # Calls without ids cannot be told apart, and each must be able to resume itself.
        self._holder = self._key if self._outlasts_us else PersonKey.of_anonymous("")
        self._handle: str | None = None
        self._beside, self._is_cut_off = beside, False
        self._own = beside.of(self._key, beside.settings.timezone)
        self._own.memory.activity.belongs_to_a_stranger(beside.memory.activity)
        self._heirs: Parts | None = None
        super().__init__(Call(self._own, id, owner=True))
        self._first = self._current

    def identify(self, person: str) -> None:
        to = self._beside.of(PersonKey.of(person), self._beside.settings.timezone)
        try:
            hand_over(self._own.memory, self.id, to.memory)
        finally:
            to.close()
        self._follow()

    def cut_off(self) -> None:
        with self._moving:
            self._is_cut_off = True
            self._current.cut_off()

    def origin(self) -> Origin | None:
        """Only a call with an id can have been identified without our hearing of it."""
        return self._current.origin() if self._heirs or self._outlasts_us else None

    def look_for_a_resume(self) -> None:
        self._current.look_for_a_resume()

    def tallies(self) -> list[Tally]:
        return [tally for call in {self._first, self._current} for tally in call.tallies()]

    def keep_handle(self, handle: str) -> None:
        self._handle = handle
        keep_handle(self._own.memory, self._holder, handle)

    def may_resume(self, handle: str) -> bool:
        return not is_anothers(self._own.memory, self._holder, handle)

    def _may_store(self) -> bool:
        """Whoever has paused the memory that a call would otherwise get expects no recording."""
        self._follow()
        return bool(
            self._heirs or self._beside.is_a_backends or not self._beside.memory.window().paused
        )

    def clean_up(self) -> None:
        for parts in filter(None, (self._own, self._heirs)):
            parts.close()
        if not self._outlasts_us:
            with self._beside.memory.activity.tolerating(Problem.STORE_FAULT):
                erase_if_over(self._beside.memory, self._key)

    def _follow(self) -> None:
        if self._heirs:
            return
        heir = None
        with suppress(StoreError), self._own.memory.store.snapshot() as journal:
            heir = heir_of(journal) if self._first.is_erased(journal) else None
        with self._moving:
            if heir and not (self._heirs or self._is_cut_off):
                person, zone = heir
                self._heirs = self._own.of(person, zone or self._own.settings.timezone)
                self._move_to(Call(self._heirs, self.id, owner=True))
                self._holder = person
                if self._handle:
                    self.keep_handle(self._handle)
