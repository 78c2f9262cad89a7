"""What the person's words recall in a speech-to-speech call, and how much of that may be sent."""

from datetime import datetime, timedelta

from voice_context._base.records import Window
from voice_context._recall.recall import Recall
from voice_context._recall.scope import Scope
from voice_context._voice import recalled

_HEARD, _HEARD_SECONDS = 3, 60  # The person's last words, and how long they are worth answering.
_HELD_TURNS = 500
# Each update stays in the model's window and is billed again with every reply.
_TOKENS_A_MINUTE, _TOKENS_AT_ONCE = 60, 1_200


class Reminders:
    """One for each injector, under whose lock it runs."""

    def __init__(self, recall: Recall, session: str) -> None:
        self._recall, self._session = recall, session
        self._heard: dict[str, datetime] = {}
        self._paid_until = recall.memory.clock()
        """What has been sent, as the time that it takes to earn those tokens."""

    def hear(self, said: str, now: datetime) -> None:
        self._heard = dict([*self._heard.items(), (said, now)][-_HEARD:])

    def allowance(self, now: datetime) -> int:
        owed = max((self._paid_until - now) / timedelta(minutes=1), 0)
        return _TOKENS_AT_ONCE - int(owed * _TOKENS_A_MINUTE)

    def due(
        self, window: Window, now: datetime, room: int, shown: frozenset[str], held_since: datetime
    ) -> tuple[str, recalled.Recalled] | None:
        """Some words, and a clear hit for them that is not among what has been `shown`."""
        scope = Scope(
            session=self._session, held_turns=_HELD_TURNS, held_since=held_since, is_unasked=True
        )
        for said, at in reversed(list(self._heard.items())):
            if room > 0 and (now - at).total_seconds() < _HEARD_SECONDS:
                day = self._recall.day(window)
                bearing = self._recall.bearing(
                    said, scope=scope, tokens=room, day=day, wait_for_model=False
                )
                if (untold := recalled.untold(bearing, now, room, shown)).items or untold.quotes:
                    return said, untold
            del self._heard[said]
        return None

    def sent(self, said: str, tokens: int, now: datetime) -> None:
        self._heard.pop(said, None)
        self._paid_until = max(self._paid_until, now) + timedelta(minutes=tokens / _TOKENS_A_MINUTE)
