"""What the person typed to a coding agent, or picked among its options."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache

from voice_context._base.agent_status import HERMES, typed_session
from voice_context._base.frame import without_frames
from voice_context._base.records import Turn
from voice_context._base.text import shorten, storable
from voice_context._journal.events import STATUSES_KEPT
from voice_context._journal.journal import Journal
from voice_context._journal.values import TYPED, new_id
from voice_context._memory.gate import Gate, NotRecorded
from voice_context._memory.memory import Memory

_KEPT_CHARS = 4_000  # The rest of a longer prompt is mostly something pasted.
_LOOKED_AT = 20  # Answers to its questions can follow a prompt.


class Typed:
    def __init__(self, memory: Memory, agent: str) -> None:
        self._memory, self._agent = memory, agent

    def cleaned(self, text: str, question: str | None) -> str:
        """Masked as a turn is, with the `question` that it answers in view."""
        cleaner, before = self._memory.cleaner, [("assistant", question)] if question else []
        text = without_frames(storable(text[: 3 * _KEPT_CHARS])).strip()
        return shorten(cleaner.masked(cleaner.turn("user", text, before.copy)), _KEPT_CHARS)

    def add(self, id: str, cleaned: str, label: str) -> Turn | None:
        """None while paused, or for a loop's repeat of the session's last words."""
        memory, session = self._memory, typed_session(self._agent, id)
        turn = Turn(
            id=new_id("turn"),
            role="user",
            text=cleaned,
            at=memory.clock(),
            session=session,
            speaker=label,
            source=TYPED,
        )
        with suppress(NotRecorded), Gate(memory).transaction(turn.at) as journal:
            if cleaned and cleaned not in (last.text for last in journal.turns.closing(session, 1)):
                return journal.turns.add(turn)
        return None

    def was_shut_since(self, moment: datetime) -> bool:
        """For a prompt that is handed in only with its reply, when a pause may be over."""
        with self._memory.store.snapshot() as journal:
            return Gate(self._memory).was_shut_since(journal, moment)

    def give_way_to(self, talk: Turn, id: str) -> None:
        """A prompt of this session has now been stored as talk too."""
        start = talk.text[: _KEPT_CHARS // 2]
        with self._memory.store.transaction() as journal:
            typed = journal.turns.closing(typed_session(self._agent, id), _LOOKED_AT)
            journal.retract([turn for turn in typed if turn.text[: _KEPT_CHARS // 2] == start])

    def take_back(self, turn_id: str) -> None:
        """It has turned out to ask for excluded work."""
        with self._memory.store.publishing() as journal:
            turns = [*journal.turns.these([turn_id]).values()]
            drop_requests(journal, turns)
            journal.retract(turns)


def drop_requests(journal: Journal, going: list[Turn]) -> None:
    """A status and its log entries repeat the start of a prompt, so that goes with it."""
    if not (
        texts := [" ".join(turn.text.split()) for turn in going if turn.source in (TYPED, HERMES)]
    ):
        return

    @cache
    def repeats(request: str | None) -> bool:
        start = (request or "").rstrip("…")
        return bool(start) and any(text.startswith(start) for text in texts)

    log = journal.events.log(["agent"])
    journal.events.delete([seq for seq, _, data in log if repeats(str(data.get("request", "")))])
    for status in journal.agents.newest(STATUSES_KEPT):
        if repeats(status.request):
            journal.agents.put(replace(status, request=None))
            journal.changed = True
