"""A turn that was found, with the turns that it would mislead without."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from voice_context._base.text import is_question
from voice_context._journal.journal import Journal
from voice_context._journal.search import is_talk
from voice_context._language import english
from voice_context._language.words import stem, words
from voice_context._recall.scope import Scope
from voice_context._summaries.lines import Line, line_of
from voice_context._summaries.particulars import (
    LONGEST_CHARS,
    Reading,
    differ,
    read,
    spans_within,
    substance,
    takes_back,
)

_WHOLE_CHARS = 600  # Of a longer turn, only the sentences that matter are quoted.
_CURT_CHARS = 12  # "Yes." is in many prompts, and answers something else each time.
_RARE_WORDS, _RARE_USES = 3, 6  # A turn's words that are followed up, if so few turns have them.
_TAKERS, _CHANGES = 4, 2
_AROUND = (-1, 1, 2)
_ALIKE = 0.9  # What a later turn must share with the one that it may overrule.
_AS_WORDS = str.maketrans(dict.fromkeys("'’,.!?;:—", " "))
_CORRECTING = {cue.strip("^$,_") for cue in english.CHANGES | english.CONTRASTS} - {"so"}


@dataclass(frozen=True, slots=True)
class Quote:
    place: int
    """Turns that follow each other have places that do."""
    lines: tuple[Line, ...]
    """One turn's sentences, a line for each unbroken run."""
    gist: frozenset[str]
    """The sentences that it was found for."""
    asked_about: frozenset[str]
    """Those that have a word of the question."""


class Exchanges:
    """For one question. Turns go by their keys in the search index."""

    def __init__(
        self,
        journal: Journal,
        now: datetime,
        scope: Scope,
        sought: Set[str],
        holders: Mapping[str, Set[int]],
        skipped: Set[int],
    ) -> None:
        """`sought` has the stems of the question's words, and `holders` the turns with each."""
        self._journal, self._now, self._scope = journal, now, scope
        self._sought, self._holders, self._tried = sought, holders, set(skipped)
        self._rows: dict[int, int] = {}
        self.lines: dict[int, Line] = {}
        """Those that are loaded, and that the scope admits."""

    def has_around(self, key: int) -> bool:
        return self._tried.issuperset(key + step for step in _AROUND if is_talk(key + step))

    def load(self, keys: Sequence[int], around: int = 0) -> None:
        """These turns, and those `around` the first so many."""
        near = {*keys, *(key + step for key in keys[:around] if is_talk(key) for step in _AROUND)}
        if not (wanted := {key for key in near if is_talk(key)} - self._tried):
            return
        self._tried |= wanted
        scope = self._scope
        for key, (row, turn) in self._journal.turns.indexed(
            wanted, self._journal.state.talk_floor
        ).items():
            is_held = len(turn.text) > _CURT_CHARS and turn.text in scope.held_texts
            if not is_held and turn.session not in (scope.others or ()):
                self.lines[key], self._rows[key] = self._bounded(line_of(turn, self._now)), row

    def _bounded(self, line: Line) -> Line:
        """Of a long turn, the sentences around the question's longest word: reading is costly."""
        if len(text := line.text) <= LONGEST_CHARS:
            return line
        places = map(text.lower().find, sorted(self._sought, key=lambda word: (-len(word), word)))
        start = max(next((at for at in places if at >= 0), 0) - LONGEST_CHARS // 3, 0)
        spans = spans_within(text, start, start + LONGEST_CHARS)
        return replace(line, text=text[spans[0][0] : spans[-1][1]] if spans else "", is_part=True)

    def bears(self, key: int) -> bool:
        """Whether it has a word of the question itself, and is not just near one that has."""
        return any(key in keys for keys in self._holders.values())

    def says_something(self, key: int) -> bool:
        if self.bears(key) or self._answers(key):
            return True
        said = read(self.lines[key].text)
        return len(_subjects(said)) > 1 or bool(_values(said))

    def states(self, key: int) -> bool:
        """Whether it says anything that could change: an assistant's routine does not."""
        said = read(self.lines[key].text)
        is_statement = self.lines[key].is_persons and not all(each.asks for each in said)
        return is_statement or bool(_values(said))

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
        if (reply := self.lines.get(key + 1)) and _awaits(reply, line, said, telling):
            keys.add(key + 1)
        for after in (key + 1, key + 2):
            later = self.lines.get(after)
            if later and _may_correct(later.text) and any(map(_corrects, read(later.text)[:2])):
                keys.add(after)
        return keys

    def changes_of(self, key: int) -> list[int]:
        """The later turns that may have overruled this one, and then each other."""
        changes = [key]
        while len(changes) <= _CHANGES and (change := self._change_of(changes[-1])):
            changes.append(change)
        return changes[1:]

    def _change_of(self, key: int) -> int | None:
        takers = [each for each in self._takers(key).most_common(_TAKERS) if each[1] >= _ALIKE / 2]
        self.load([other for other, _ in takers])
        worth = {other: n * self._overrules(other, key, n) for other, n in takers}
        if (most := max(worth.values(), default=0)) < _ALIKE:
            return None
        self.load([change := max(other for other, n in worth.items() if n >= 0.7 * most)], around=1)
        return change

    def quote(self, key: int) -> Quote | None:
        line = self.lines[key]
        said = read(line.text)
        places = [n for n, each in enumerate(said) if self._has_sought(each) or each.changes]
        if len(line.text) <= _WHOLE_CHARS:
            gist = [each for n, each in enumerate(said) if n in places or _values([each])]
            spans = [(each.start, each.end) for each in said]
        else:
            best = sorted(places, key=lambda n: (len(self._sought & said[n].subjects), n))[-2:]
            kept = {n + step for n in best for step in (0, 1)} or {0, len(said) - 1}
            kept.update([n for n, each in enumerate(said) if each.objects][-2:])
            gist = [each for n, each in enumerate(said) if n in kept]
            spans = [(each.start, each.end) for each in gist]
            line = replace(line, is_part=line.is_part or len(gist) < len(said))
        texts = frozenset(line.text[each.start : each.end] for each in gist)
        asked = frozenset(line.text[s.start : s.end] for s in gist if self._has_sought(s))
        return Quote(self._rows[key], tuple(line.runs(spans)), texts, asked) if spans else None

    def _has_sought(self, said: Reading) -> bool:
        return not self._sought.isdisjoint(said.subjects)

    def _answers(self, key: int) -> bool:
        before = self.lines.get(key - 1)
        return bool(before and is_question(before.text) and self.lines[key].is_persons)

    def _takers(self, key: int) -> Counter[int]:
        """The later turns that have this one's rare words, by how much they share."""
        text = self.lines[key].text
        said = read(text)
        found = {word: keys for word, keys in self._holders.items() if key in keys}
        telling = found.keys() | _values(said)
        if values := _values(each for each in said if not each.chat):  # "Wow, Mel!" has none.
            rare = sorted(_subjects(said) - telling, key=lambda word: (-len(word), word))
            spelt = {stem(word): word for word in words(text)}
            unsought = [w for w in (*sorted(values), *rare) if w in spelt and w not in found]
            for word in unsought[:_RARE_WORDS]:
                keys = self._journal.search.holding_among([spelt[word]], _RARE_USES + 1, talk=True)
                found[word] = set(keys if len(keys) <= _RARE_USES else ())
        takers = Counter[int]()
        for word, held in found.items():
            worth = (2 if word in telling else substance(word)) / min(
                len(held) or 1, _RARE_USES
            ) ** 0.5
            takers.update(
                dict.fromkeys(
                    sorted(k for k in held if k > key and is_talk(k))[-_RARE_USES:], worth
                )
            )
        return takers

    def _overrules(self, later: int, key: int, alike: float) -> float:
        old, new = self.lines[key], self.lines.get(later)
        if new is None or new.at < old.at or not (alike >= _ALIKE or _may_correct(new.text)):
            return 0
        if takes_back(new.text):
            return 2
        stated = [each for each in read(new.text) if not each.asks]
        if any(differ(one, other) for one in read(old.text) for other in stated):
            return 1
        # In any language, the person may be calling it off: "I'm not going to Seville after all."
        return bool(new.is_persons and stated and new.call != old.call)


def _awaits(reply: Line, line: Line, said: Sequence[Reading], telling: Sequence[Reading]) -> bool:
    """Whether what is `telling` in a line is settled only by the reply."""
    if any(each.asks for each in said[-2:] if each in telling):
        return True
    if said[-1].asks:  # "I can do the fifth. Does that suit you?" may have been refused.
        return len(said[-1].subjects) <= 2 and bool(_values(telling) or not line.is_persons)
    if not (reply.is_persons and said[-1] in telling and (opening := read(reply.text)[:1])):
        return False
    return _subjects(opening) <= _values(opening)  # "The second one", though nobody asked.


def _may_correct(text: str) -> bool:
    """A quick look, which spares most turns being read."""
    found = text[:_WHOLE_CHARS].lower().translate(_AS_WORDS).split()
    cues = [*found, *map("_".join, pairwise(found))]
    return not _CORRECTING.isdisjoint(cues)


def _subjects(said: Iterable[Reading]) -> frozenset[str]:
    return frozenset[str]().union(*(each.subjects for each in said))


def _values(said: Iterable[Reading]) -> frozenset[str]:
    return frozenset[str]().union(*(each.names | each.numbers for each in said))


def _corrects(said: Reading) -> bool:
    """Also "Actually, make that Friday"."""
    has_figure = _values([said]) or "spelt figure" in said.signs
    return said.changes or bool(said.contrasts and has_figure and len(said.subjects) <= 3)
