"""A turn that was found, with the turns that it would mislead without."""

from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass
from datetime import datetime

from voice_context._base.text import is_question
from voice_context._journal.journal import Journal
from voice_context._journal.search import is_talk
from voice_context._language.speech import quotable_spans
from voice_context._language.words import stem, words
from voice_context._recall.scope import Scope
from voice_context._summaries.lines import Line, line_of
from voice_context._summaries.particulars import Reading, differ, read, substance, takes_back

_WHOLE_CHARS = 450  # Of a longer turn, only the sentences that matter are quoted.
_CURT_CHARS = 12  # "Yes." is in many prompts, and answers something else each time.
_RARE_WORDS, _RARE_USES = 10, 6  # A turn's words that are followed up, if so few turns have them.
_TAKERS = 6
_ALIKE = 1.2  # What a later turn must share with the one that it may overrule.


@dataclass(frozen=True, slots=True)
class Quote:
    place: int
    """Turns that follow each other have places that do."""
    lines: tuple[Line, ...]
    """One turn's sentences, a line for each unbroken run."""
    gist: frozenset[str]
    """The sentences that it was found for."""


class Exchanges:
    """For one question. Turns go by their keys in the search index."""

    def __init__(
        self, journal: Journal, now: datetime, scope: Scope, sought: Set[str], skipped: Set[int]
    ) -> None:
        """`sought` has the stems of the question's words."""
        self._journal, self._now, self._scope = journal, now, scope
        self._sought, self._tried = sought, set(skipped)
        self.lines: dict[int, Line] = {}
        """Those that are loaded, and that the scope admits."""

    def load_around(self, keys: Iterable[int]) -> None:
        near = {key + step for key in filter(is_talk, keys) for step in (-1, 0, 1, 2)}
        if not (wanted := set(filter(is_talk, near)) - self._tried):
            return
        self._tried |= wanted
        scope = self._scope
        floor = self._journal.state.talk_floor if scope.is_unasked else 0
        for key, turn in self._journal.turns.indexed(wanted, floor).items():
            is_held = len(turn.text) > _CURT_CHARS and turn.text in scope.held_texts
            if not is_held and turn.session not in scope.others:
                self.lines[key] = line_of(turn, self._now)

    def bears(self, key: int) -> bool:
        """Whether it has a word of the question itself, and is not just near one that has."""
        return any(map(self._has_sought, read(self.lines[key].text)))

    def says_something(self, key: int) -> bool:
        said = read(self.lines[key].text)
        return (
            self.bears(key) or self._answers(key) or len(_subjects(said)) > 1 or bool(_values(said))
        )

    def is_particular(self, keys: Iterable[int]) -> bool:
        """Whether these turns have a name or a number."""
        return any(_values(read(self.lines[key].text)) for key in keys)

    def exchange(self, key: int) -> set[int]:
        """The turn, with its question or its answer, and with a correction that came at once."""
        line, before, keys = self.lines[key], self.lines.get(key - 1), {key}
        if not (said := read(line.text)):
            return keys
        telling = [each for each in said if self._has_sought(each)] or [said[0]]
        if before and self.bears(key):
            # "I've updated your cover" has the subject, but it was the person who gave the value.
            confirms = (
                before.is_persons
                and self.says_something(key - 1)
                and not (line.is_persons or _values(said))
            )
            if (self._answers(key) and said[0] in telling) or (
                confirms and not is_question(before.text)
            ):
                keys.add(key - 1)
        elif before and (self._answers(key) or self.bears(key - 1)):
            keys.add(key - 1)
        if reply := self.lines.get(key + 1):
            # "I can do the fifth. Does that suit you?" may have been refused.
            is_offer = len(said[-1].subjects) <= 2 and (_values(telling) or not line.is_persons)
            asks = any(each.asks for each in said[-2:] if each in telling) or (
                said[-1].asks and is_offer
            )
            # "The second one" follows a choice, even one that was not put as a question.
            opening = read(reply.text)[:1]
            if asks or (
                reply.is_persons
                and said[-1] in telling
                and not _subjects(opening) - _values(opening)
                and opening
            ):
                keys.add(key + 1)
        for after in (key + 1, key + 2):
            if after in self.lines and any(map(_corrects, read(self.lines[after].text)[:2])):
                keys.add(after)
        return keys

    def changes_of(self, keys: list[int]) -> dict[int, int]:
        """For each of these turns, a later one that may have overruled it: one that takes up its
        rare words again, and takes something back or has another name or number."""
        likeness = {key: self._takers(key) for key in keys}
        self.load_around(key for each in likeness.values() for key, _ in each.most_common(_TAKERS))
        changes = {}
        for key, takers in likeness.items():
            worth = {other: n * self._overrules(other, key) for other, n in takers.items()}
            if worth and (most := max(worth.values())) >= _ALIKE:
                changes[key] = max(other for other, n in worth.items() if n >= 0.7 * most)
        return changes

    def quote(self, key: int) -> Quote | None:
        line = self.lines[key]
        said = read(line.text)
        places = [n for n, each in enumerate(said) if self._has_sought(each) or each.changes]
        if len(line.text) <= _WHOLE_CHARS:
            gist = [each for n, each in enumerate(said) if n in places or _values([each])]
            spans = quotable_spans(line.text)
        else:
            best = sorted(places, key=lambda n: (len(self._sought & said[n].subjects), n))[-2:]
            kept = {n + step for n in best for step in (0, 1)} or {0, len(said) - 1}
            kept.update([n for n in places if said[n].changes][-1:])
            gist = [each for n, each in enumerate(said) if n in kept]
            spans = [(each.start, each.end) for each in gist]
        texts = frozenset(line.text[each.start : each.end] for each in gist)
        return Quote(key, tuple(line.runs(spans)), texts) if spans else None

    def _has_sought(self, said: Reading) -> bool:
        return not self._sought.isdisjoint(said.subjects)

    def _answers(self, key: int) -> bool:
        before = self.lines.get(key - 1)
        return bool(before and is_question(before.text) and self.lines[key].is_persons)

    def _takers(self, key: int) -> Counter[int]:
        """The later turns that have this one's rare words, by how much they share."""
        text = self.lines[key].text[: 2 * _WHOLE_CHARS]
        spelt, said = {stem(word): word for word in words(text)}, read(text)
        first = self._sought | _values(said)
        chosen = sorted(_subjects(said) & spelt.keys(), key=lambda w: (w not in first, -len(w), w))
        takers = Counter[int]()
        for word in chosen[:_RARE_WORDS]:
            keys = self._journal.search.holding_among([spelt[word]], _RARE_USES + 1, talk=True)
            if keys and (len(keys) <= _RARE_USES or word in self._sought):
                worth = (2 if word in first else substance(word)) / len(keys) ** 0.5
                takers.update({other: worth for other in keys if other > key})
        return takers

    def _overrules(self, later: int, key: int) -> float:
        old, new = self.lines[key], self.lines.get(later)
        if new is None or new.at < old.at:
            return 0
        if takes_back(new.text):
            return 2
        stated = [each for each in read(new.text) if not each.asks]
        return any(differ(one, other) for one in read(old.text) for other in stated)


def _subjects(said: Iterable[Reading]) -> frozenset[str]:
    return frozenset[str]().union(*(each.subjects for each in said))


def _values(said: Iterable[Reading]) -> frozenset[str]:
    return frozenset[str]().union(*(each.names | each.numbers for each in said))


def _corrects(said: Reading) -> bool:
    """Also "Actually, make that Friday"."""
    has_figure = _values([said]) or "spelt figure" in said.signs
    return said.changes or bool(said.contrasts and has_figure and len(said.subjects) <= 3)
