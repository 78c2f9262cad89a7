"""The only two things that a voice model may write: a note, and withdrawing its own call's talk."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from voice_context._base.errors import InputError
from voice_context._base.records import VOICE, Json, Role, Turn
from voice_context._base.text import checked
from voice_context._journal.values import wording_of
from voice_context._language import english
from voice_context._memory.forgetting import forget_these
from voice_context._memory.gate import Gate
from voice_context._memory.writer import Writer

_TEXT_CHARS, _TOPIC_CHARS = 400, 80
_NOTES_AN_HOUR = 30
_LATE = timedelta(seconds=20)  # How long after the tool call its transcript may still come.
_TURNS_LOOKED_AT = _RESULTS_LOOKED_AT = 20
_REPLACED = "It replaced that note. If both hold, remember that one again, under another topic."
_ONLY_A_CLAIM = "It is kept only as the user's claim. The written note stands."
_THE_REST = "is still remembered, and you cannot erase it. If the user meant that, tell them so."
_ERASED = (
    "Only the user's last remark in this call and your reply are erased. Do not repeat them. "
    f"All that was said before, or in another call, {_THE_REST}"
)
_NOTHING_BEFORE = (
    "This call had no remark before the request, so only the request is left out of memory. "
    f"All that was said in another call {_THE_REST}"
)


class VoiceNotes:
    """One for each call."""

    def __init__(self, gate: Gate, awaits_transcript: Callable[[], bool] = bool) -> None:
        self._gate, self._memory, self._session = gate, gate.memory, gate.session
        self._awaits_transcript = awaits_transcript
        self._late_until: datetime | None = None
        self._spared: str | None = None
        """The id of the person's last turn that the last request left."""

    def remember(self, arguments: Json) -> Json:
        text = checked("text", arguments["text"], _TEXT_CHARS)
        topic = checked("topic", arguments.get("topic", ""), _TOPIC_CHARS)
        writer, now = Writer(self._memory, self._gate), self._memory.clock()
        with self._memory.store.snapshot() as journal:  # Across calls: a redial is no fresh start.
            ages = [now - note.at for note in journal.items.voice_notes(_NOTES_AN_HOUR)]
        if sum(abs(age) < timedelta(hours=1) for age in ages) >= _NOTES_AN_HOUR:
            raise InputError("That was not noted: there have been too many notes just now.")
        note = writer.add_note(text, topic, writer.stamp(None, VOICE, None), call=self._session)
        with self._memory.store.snapshot() as journal:
            earlier = journal.items.replaced_by(note)[:1]
            gone = [n.title for n in earlier if journal.items.last_change(n)[0] == note.at]
            written = [n for n in journal.items.rivals_of(note) if n.authority > note.authority]
        reply: Json = {"noted": note.title, "id": note.id}
        if gone := [title for title in gone if wording_of(title) != wording_of(note.title)]:
            reply |= {"replaced": gone, "note": _REPLACED}
        if written and note.status == "active":
            reply |= {"written": [each.title for each in written], "note": _ONLY_A_CLAIM}
        return reply

    def forget_that(self) -> Json:
        """The request is itself the person's last turn, so the exchange before it goes too."""
        if (session := self._session) is None:
            raise InputError("This works only during a call.")
        is_late = self._awaits_transcript()
        with self._gate.transaction() as journal:
            turns = journal.turns.closing(session, _TURNS_LOOKED_AT)
            # Models repeat calls, and each must not erase one more exchange.
            is_asked_anew = is_late and self._late_until is None
            if self._spared and self._spared == _last_remark(turns) and not is_asked_anew:
                return {"withdrawn": 0, "note": _ERASED}
            start = _start_of_exchange(before := _before_request(turns, is_late=is_late))
            gone = turns[start:]
            since = gone[0].at if gone else self._memory.clock() - _LATE
            journal.turns.withhold(session, since.timestamp(), journal.now)
            items = journal.items.voice_notes(_NOTES_AN_HOUR)
            items += journal.items.shown("result", _RESULTS_LOOKED_AT)
            items = [i for i in items if i.fields.get("call") == session and i.at >= since]
        if is_late:
            self._late_until = self._memory.clock() + _LATE
        count = forget_these(self._memory, gone, items)
        self._spared = _last_remark(turns[:start])
        return {"withdrawn": count, "note": _ERASED if _last_remark(before) else _NOTHING_BEFORE}

    def withdraws(self, role: Role) -> bool:
        """Whether this is the late transcript of a request to forget, which may hold it all."""
        if role != "user" or self._late_until is None:
            return False
        until, self._late_until = self._late_until, None
        return self._memory.clock() < until


def _last_remark(turns: list[Turn]) -> str | None:
    return next((turn.id for turn in reversed(turns) if turn.role == "user"), None)


def _before_request(turns: list[Turn], *, is_late: bool) -> list[Turn]:
    """Once the model has said "Sure", only its words tell a request from a remark."""
    roles = [turn.role for turn in turns[-2:]]
    if roles == ["user", "assistant"] and not is_late:
        return turns[:-2] if re.search(english.OFF_THE_RECORD, turns[-2].text) else turns
    return turns[:-1] if roles[-1:] == ["user"] else turns


def _start_of_exchange(turns: list[Turn]) -> int:
    """Where the person's last remark begins. A recogniser may have split it into several turns."""
    start = max((n for n, turn in enumerate(turns) if turn.role == "user"), default=len(turns))
    while (
        0 < start < len(turns)
        and turns[start - 1].role == "user"
        and timedelta(0) < turns[start].at - turns[start - 1].at < timedelta(seconds=5)
    ):
        start -= 1
    return start
