"""Which learned notes stand, as changes that have passed their checks are made."""

from dataclasses import replace
from datetime import datetime

from voice_context._base.records import Authority, Item, Json, Status, Turn
from voice_context._journal.journal import Journal
from voice_context._journal.values import wording_of
from voice_context._language import english
from voice_context._language.words import stem
from voice_context._memory.memory import Memory

_PINNED = 20  # They are always told, so a model that pins everything must not fill the briefing.
_STANDING = 10_000


class Notebook:
    """The standing notes, as one lesson changes them."""

    def __init__(self, journal: Journal, memory: Memory) -> None:
        self._journal, self._expires = journal, bool(memory.settings.retention_days)
        self._standing = {note.id: note for note in journal.items.shown("note", _STANDING)}

    def add(self, note: Item, named: list[Item]) -> None:
        twins = [each for each in self._standing.values() if _is_twin(each, note, named)]
        ends = {each.id: self._standing[each.id] for each in named if each.id in self._standing}
        ends |= {twin.id: twin for twin in twins}
        own = [each for each in ends.values() if each.authority == Authority.LEARNED]
        if known := next((twin for twin in twins if not self._adds_to(twin, note)), None):
            # It was said again, which can still be what ends another.
            others = [each for each in own if each is not known and each.at <= note.at]
            self._end(others, note.at, known.id)
        elif self._was_closed(note):
            return
        elif later := next((each for each in own if each.at > note.at), None):
            late = self._journal.items.put(replace(note, status="superseded"))
            self._journal.items.set_ended_by(late, later.id)
            self._journal.learning.cover([note.evidence["turn"]])
        else:
            is_pinned = note.is_pinned or any(each.is_pinned for each in own)
            self._end(own, note.at, note.id)
            pins = sum(each.is_pinned and bool(each.evidence) for each in self._standing.values())
            marks = {
                "pinned": is_pinned and pins < _PINNED,
                "claim": any(
                    each.authority == Authority.WRITTEN or each.fields.get("claim")
                    for each in ends.values()
                ),
            }
            note = replace(note, fields=without_blanks(note.fields | marks))
            self._standing[note.id] = self._journal.items.put(note)
            self._journal.touch(note.at)

    def retract(self, named: list[Item], turn: Turn) -> None:
        notes = [self._standing[each.id] for each in named if each.id in self._standing]
        notes = [n for n in notes if n.authority == Authority.LEARNED and n.at <= turn.at]
        self._end(notes, turn.at, turn.id, "closed")

    def _end(self, notes: list[Item], at: datetime, by: str, status: Status = "superseded") -> None:
        for note in notes:
            self._journal.items.retire(self._standing.pop(note.id), status, at, by=by)
            self._journal.learning.cover([str(note.evidence.get("turn"))])
            self._journal.touch(at)

    def _adds_to(self, twin: Item, note: Item) -> bool:
        """Whether the same words are news. An assistant that reads a note back never is."""
        if twin.authority > Authority.LEARNED or note.at <= twin.at:
            return False
        if note.until not in (None, twin.until):
            return True
        would_expire = self._expires and not twin.is_pinned and (note.at - twin.at).days > 0
        is_stronger = note.is_pinned > twin.is_pinned or twin.evidence.get("role") != "user"
        return note.evidence["role"] == "user" and (is_stronger or would_expire)

    def _was_closed(self, note: Item) -> bool:
        """Since it was said; or at any time, if it is only the assistant who brings it up."""
        items = self._journal.items
        closed = (n for n in items.namesakes("note", note.fields, -1) if n.status == "closed")
        is_an_echo = note.evidence["role"] != "user" and not note.until
        return any(is_an_echo or items.last_change(each)[0] >= note.at for each in closed)


def _is_twin(standing: Item, new: Item, named: list[Item]) -> bool:
    """The same words for two days are two bookings, unless the model says that one was moved."""
    days = {standing.until, new.until} - {None}
    return _gist(standing.title) == _gist(new.title) and (len(days) < 2 or standing in named)


def _gist(text: str) -> list[str]:
    """It keeps signs, which tell blood type A+ from A-."""
    said = (word.strip(",;:.").removesuffix("'s") for word in wording_of(text).split())
    return [stem(word) for word in said if word not in english.LEFT_OUT_OF_NOTES]


def without_blanks(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
