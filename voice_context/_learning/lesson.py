"""Stores what a model made of a stretch of talk, as far as the talk bears it out."""

import re
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

from voice_context._base.masking.secrets import MASK
from voice_context._base.records import LEARNED, Authority, Item, Json, Turn
from voice_context._base.text import shorten, whole_start
from voice_context._base.times import iso, local, written_day
from voice_context._journal.events import CALL_SUMMARY
from voice_context._journal.journal import Journal
from voice_context._journal.values import new_id
from voice_context._language import english
from voice_context._language.words import roots, stem, words
from voice_context._learning.answer import Answer, Change
from voice_context._learning.evidence import Evidence, Talk
from voice_context._learning.stretch import Stretch
from voice_context._memory.learned import span_of
from voice_context._memory.memory import Memory

_NOTE_CHARS, _SUMMARY_CHARS = 400, 600
_ENDED_BLINDLY = 3
_PINNED = 20  # They are always told, so a model that pins everything must not fill the briefing.
_STANDING = 10_000


class Lesson:
    """The quotes are checked when it is made, which needs no lock."""

    def __init__(self, memory: Memory, stretch: Stretch, shown: list[Item], answer: Answer) -> None:
        self._memory, self._stretch, self._shown = memory, stretch, shown
        self._talk, self._now = Talk(stretch.talk), memory.now()
        changes = [*answer.additions, *answer.retractions]
        checked = [pair for change in changes if (pair := self._checked(change))]
        # In spoken order, so that of two changes to one note the later stands.
        self._changes = sorted(checked, key=lambda pair: stretch.turns.index(pair[1].turn))
        summary = memory.cleaner.cleaned(answer.summary.replace("<summary>", ""))
        self._summary = whole_start(summary, _SUMMARY_CHARS) or shorten(summary, _SUMMARY_CHARS)

    def _checked(self, change: Change) -> tuple[Change, Evidence] | None:
        ends = [n for n in change.ends if 1 <= n <= len(self._shown)]
        text = self._memory.cleaner.cleaned(change.text)
        if (change.text and not words(text)) or MASK in text or len(text) > _NOTE_CHARS:
            return None
        about = " ".join([text, *(self._shown[n - 1].title for n in ends)])
        evidence = self._talk.evidence_for(change.quote, about)
        if not evidence or evidence.is_a_suggestion or not self._talk.supports(evidence, text):
            return None
        return replace(change, text=self._dated(text, evidence.turn), ends=ends), evidence

    def _dated(self, text: str, turn: Turn) -> str:
        """For a model that has not done this itself."""

        def day(found: re.Match[str]) -> str:
            days = english.DAYS_AWAY[found["day"].lower().removeprefix("the ")]
            on = "" if found["lead"] else "On " if found["day"][0].isupper() else "on "
            said_on = local(turn.at, self._now).date()
            return f"{found['lead'] or on}{written_day(said_on + timedelta(days))}"

        return re.sub(english.RELATIVE_DAY, day, text)

    def is_outdated(self, journal: Journal) -> bool:
        """Whether something that the model read has since been forgotten."""
        turns, prior = self._stretch.turns, self._stretch.prior
        return (
            len(journal.turns.these([turn.id for turn in turns])) < len(turns)
            or len(journal.items.latest([note.id for note in self._shown])) < len(self._shown)
            or bool(prior and not journal.events.these([prior.seq]))
        )

    def store(self, journal: Journal) -> None:
        fresh = journal.learning.never_read(self._stretch.turns)
        changes = [
            (change, evidence)
            for change, evidence in self._changes
            if evidence.turn.id in fresh and not journal.forgets.is_barred(evidence.turn)
        ]
        # By the turn that is quoted, the notes that would end on words that are not about them.
        blind = Counter(
            evidence.turn
            for change, evidence in changes
            for n in change.ends
            if not self._is_about(self._shown[n - 1], change, evidence)
        )
        notebook, noted = _Notebook(journal, self._memory), []
        for change, evidence in changes:
            named = (self._shown[n - 1] for n in change.ends)
            ends = [n for n in named if self._may_end(n, change, evidence, blind[evidence.turn])]
            if change.text:
                notebook.add(self._note(change, evidence), ends)
            if change.text or notebook.retract(ends, evidence.turn):
                noted += self._talk.covered_by(change.text, evidence)
        journal.learning.finish(self._stretch.turns, noted)
        self._store_summary(journal)

    def _may_end(self, note: Item, change: Change, evidence: Evidence, blind: int) -> bool:
        """A wrong number must not cost an allergy, nor a list of all numbers everything."""
        is_about_it = self._is_about(note, change, evidence)
        if note.is_pinned and note.authority == Authority.LEARNED:
            return is_about_it and evidence.is_the_persons
        return is_about_it or blind <= _ENDED_BLINDLY

    def _is_about(self, note: Item, change: Change, evidence: Evidence) -> bool:
        said = roots(change.text) | self._talk.roots_of(evidence.exchange)
        are_numbers = all(re.search(r"\d{3}", text) for text in (note.title, change.text))
        return are_numbers or not said.isdisjoint(roots(note.title))

    def _note(self, change: Change, evidence: Evidence) -> Item:
        turn, text = evidence.turn, change.text
        behind = self._talk.turns_behind(text, evidence)
        behind += self._talk.notes_behind(text, self._shown)
        source = {"turn": turn.id, "role": turn.role, "span": list(evidence.span)}
        fields = {
            "text": text,
            "call": turn.session,
            "pinned": change.pinned and evidence.is_the_persons,
            "until": change.until and str(change.until),
            "evidence": _given(source | {"draws_on": " ".join(behind)}),
        }
        return Item(
            id=new_id("note"),
            type="note",
            status="active",
            at=turn.at,
            fields=_given(fields),
            source=LEARNED,
        )

    def _store_summary(self, journal: Journal) -> None:
        turns, prior = self._stretch.turns, self._stretch.prior
        before = prior.data if prior else {}
        # Without a new one, the last is carried on, so that it still ends with the call.
        if not (text := self._summary or before.get("text")):
            return
        behind = self._talk.notes_behind(text, self._shown) + before.get("draws_on", "").split()
        data = {
            "session": turns[0].session,
            "text": text,
            "from": iso(span_of(prior)[1] if prior else turns[0].at),
            "ended": self._stretch.ends_the_call,
        }
        journal.events.delete([prior.seq] if prior else [])
        drawn = _given({"draws_on": " ".join(dict.fromkeys(behind))})
        journal.events.add(CALL_SUMMARY, turns[-1].at, data | drawn)


class _Notebook:
    """The standing notes, as one lesson changes them."""

    def __init__(self, journal: Journal, memory: Memory) -> None:
        self._journal, self._expires = journal, bool(memory.settings.retention_days)
        self._standing = {note.id: note for note in journal.items.shown("note", _STANDING)}

    def add(self, note: Item, named: list[Item]) -> None:
        twins = [each for each in self._standing.values() if _gist(each) == _gist(note)]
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
            note = replace(note, fields=_given(note.fields | marks))
            self._standing[note.id] = self._journal.items.put(note)
            self._journal.touch(note.at)

    def retract(self, named: list[Item], turn: Turn) -> bool:
        notes = [self._standing[each.id] for each in named if each.id in self._standing]
        notes = [n for n in notes if n.authority == Authority.LEARNED and n.at <= turn.at]
        for note in notes:
            self._journal.items.retire(self._standing.pop(note.id), "closed", turn.at, by=turn.id)
            self._journal.touch(turn.at)
        return bool(notes)

    def _end(self, notes: list[Item], at: datetime, by: str) -> None:
        for note in notes:
            self._journal.items.retire(self._standing.pop(note.id), "superseded", at, by=by)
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


def _gist(note: Item) -> list[str]:
    return [stem(word) for word in words(note.title) if word not in english.LEFT_OUT_OF_NOTES]


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
