"""A call that was refused leaves a trace in the memory of the person who made it."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta

from voice_context._api.call import call_id
from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.problems import Problem
from voice_context._sidecar.access import Caller
from voice_context._sidecar.people import People

# In a minute. A sidecar that refuses calls for its load has no time to store each.
ALIKE, IN_ALL = 3, 30


class Refusals:
    """Use it on the loop only, and only for a caller whose token is good."""

    def __init__(self, own: VoiceContext, people: People) -> None:
        self._own, self._people = parts_of(own), people
        self._since = self._own.clock()
        self._noted: Counter[tuple[object, str]] = Counter()

    def note(self, caller: Caller, cause: str) -> None:
        """`cause` must be our own words: a provider's can quote a key."""
        if caller.claims.grant == "read" or not self._has_room((caller.person, cause)):
            return
        if caller.is_nobody:
            self._own.memory.activity.report(Problem.CALL_REFUSED, cause)
            return
        with suppress(Exception), self._people.using(caller, None) as context:  # It is in the log.
            # Not under the app's id for it, which may be that of a call that is under way.
            parts_of(context).memory.activity.session_refused(call_id(None), cause)

    def _has_room(self, kind: tuple[object, str]) -> bool:
        if not timedelta() <= (now := self._own.clock()) - self._since < timedelta(minutes=1):
            self._since, self._noted = now, Counter()
        has_room = self._noted[kind] < ALIKE and self._noted.total() < IN_ALL
        if has_room:
            self._noted[kind] += 1
        return has_room
