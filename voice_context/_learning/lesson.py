"""Stores what a model made of a stretch of talk, as far as the talk bears it out."""

import re
from collections import Counter
from dataclasses import replace
from datetime import timedelta

from voice_context._base.masking.secrets import MASK
from voice_context._base.records import LEARNED, Authority, Item, Turn
from voice_context._base.text import shorten, whole_start
from voice_context._base.times import iso, local, written_day
from voice_context._journal.events import CALL_SUMMARY
from voice_context._journal.journal import Journal
from voice_context._journal.values import new_id
from voice_context._language import english
from voice_context._language.words import roots, words
from voice_context._learning.answer import Answer, Change
from voice_context._learning.evidence import GAP, Evidence, Talk
from voice_context._learning.notebook import Notebook, without_blanks
from voice_context._learning.stretch import Stretch
from voice_context._memory.learned import span_of
from voice_context._memory.memory import Memory

_NOTE_CHARS, _SUMMARY_CHARS = 400, 600
_ENDED_BLINDLY = 2  # On one turn that shares no word with them. More is a model that guesses.
_LONG_NUMBER = r"(?:\d[ -]?){7}"  # Such as a phone number.


class Lesson:
    """The quotes are checked when it is made, which needs no lock."""

    def __init__(self, memory: Memory, stretch: Stretch, shown: list[Item], answer: Answer) -> None:
        self._memory, self._stretch, self._shown = memory, stretch, shown
        self._talk, self._now = Talk(stretch.talk), memory.now()
        uses = Counter(root for note in shown for root in roots(note.title))
        self._in_most_notes = {root for root, n in uses.items() if n > max(2, len(shown) / 2)}
        changes = [*answer.additions, *answer.retractions]
        checked = [pair for change in changes if (pair := self._checked(change))]
        self._changes = sorted(checked, key=lambda pair: stretch.turns.index(pair[1].turn))
        texts = [note.title for note in shown] + [change.text for change, _ in checked]
        quoted = {evidence.turn for change, evidence in checked if change.text}
        self._covered = [turn.id for turn in self._talk.covered_by(texts, quoted)]
        summary = memory.cleaner.cleaned(answer.summary.replace("<summary>", ""))
        self._summary = whole_start(summary, _SUMMARY_CHARS) or shorten(summary, _SUMMARY_CHARS)

    def _checked(self, change: Change) -> tuple[Change, Evidence] | None:
        ends = [n for n in change.ends if 1 <= n <= len(self._shown)]
        text = self._memory.cleaner.cleaned(change.text)
        is_whole = MASK not in text and not re.search(GAP, text) and len(text) <= _NOTE_CHARS
        if change.text and not (words(text) and is_whole):
            return None
        about = " ".join([text, *(self._shown[n - 1].title for n in ends)])
        evidence = self._talk.evidence_for(change.quote, about)
        if evidence and evidence.only_suggests(text):
            evidence = self._talk.answer_to(evidence, text)
        if not evidence or self._talk.is_invented(text, evidence, self._shown):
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
        notebook = Notebook(journal, self._memory)
        for change, evidence in changes:
            named = (self._shown[n - 1] for n in change.ends)
            ends = [n for n in named if self._may_end(n, change, evidence, blind[evidence.turn])]
            if change.text:
                notebook.add(self._note(change, evidence, ends), ends)
            else:
                notebook.retract(ends, evidence.turn)
        journal.learning.finish(self._stretch.turns)
        journal.learning.cover(self._covered)
        self._store_summary(journal)

    def _may_end(self, note: Item, change: Change, evidence: Evidence, blind: int) -> bool:
        """A wrong number must not cost an allergy, nor a list of all numbers everything."""
        if note.authority > Authority.LEARNED:
            return True  # It stands in any case, and makes the new note a claim.
        if not evidence.is_the_persons:
            # It may move a booking. Any other of the person's facts changes only on their word.
            news = (roots(change.text) - roots(note.title)) or roots(note.title)
            is_backed = not news.isdisjoint(self._talk.said_by_the_person())
            is_its_own = note.until or note.evidence.get("role") == "assistant"
            if note.is_pinned or not (is_its_own or is_backed):
                return False
        is_about_it = self._is_about(note, change, evidence)
        return is_about_it or (not note.is_pinned and blind <= _ENDED_BLINDLY)

    def _is_about(self, note: Item, change: Change, evidence: Evidence) -> bool:
        said = (roots(change.text) - self._in_most_notes) | self._talk.roots_of(evidence.exchange)
        are_numbers = all(re.search(_LONG_NUMBER, text) for text in (note.title, change.text))
        return are_numbers or not said.isdisjoint(roots(note.title))

    def _note(self, change: Change, evidence: Evidence, replaced: list[Item]) -> Item:
        turn, text = evidence.turn, change.text
        behind = self._talk.turns_behind(text, evidence)
        behind += self._talk.notes_behind(text, self._shown, replaced)
        source = {"turn": turn.id, "role": turn.role, "span": list(evidence.span)}
        fields = {
            "text": text,
            "call": turn.session,
            "pinned": change.pinned and evidence.is_the_persons,
            "until": change.until and str(change.until),
            "evidence": without_blanks(source | {"draws_on": " ".join(behind)}),
        }
        return Item(
            id=new_id("note"),
            type="note",
            status="active",
            at=turn.at,
            fields=without_blanks(fields),
            source=LEARNED,
        )

    def _store_summary(self, journal: Journal) -> None:
        turns, prior = self._stretch.turns, self._stretch.prior
        before = prior.data if prior else {}
        # Without a new one, the last is carried on, so that it still ends with the call.
        if not (text := self._summary or before.get("text")):
            return
        behind = self._talk.notes_behind_summary(text, self._shown)
        behind += str(before.get("draws_on", "")).split()
        data = {
            "session": turns[0].session,
            "text": text,
            "from": iso(span_of(prior)[1] if prior else turns[0].at),
            "ended": self._stretch.ends_the_call,
        }
        journal.events.delete([prior.seq] if prior else [])
        drawn = without_blanks({"draws_on": " ".join(dict.fromkeys(behind))})
        journal.events.add(CALL_SUMMARY, turns[-1].at, data | drawn)
