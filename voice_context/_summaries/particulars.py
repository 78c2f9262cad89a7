"""What a sentence holds, and how likely it is to be worth remembering. No I/O.

Names, numbers and rare words count in any language. English cues only tilt the choice, and spot a
change of mind.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from voice_context._base.text import is_question, sentence_spans
from voice_context._language import english
from voice_context._language.speech import quotable_spans
from voice_context._language.words import is_unspaced, number_words, stem, words

# What each sign adds to a sentence's worth, in log odds. Tuned on the callers, decisions and QMSum
# benchmarks together.
WEIGHTS = {
    "the person's": 1.3,
    "answer": 1.5,  # To a question that is not routine.
    "bare answer": 2.0,  # "Penicillin." It is as good as a name.
    "opens its turn": 0.5,
    "long turn": 1.5,
    "question": -0.3,
    "greeting": -1.6,  # An assistant's first turn.
    "recent": 0.8,  # It keeps an old value from being shown without the new.
    "change": 2.8,
    "commitment": 1.4,
    "spelt figure": 0.6,
    "story": -0.3,
    "shared": 0.3,
    "chat": -2.8,
    "ragged": -1.0,
    "length": -1.4,  # For the logarithm of the words that it takes, with those that it needs.
    # These count only for words that no chosen sentence has yet.
    "name": 2.4,
    "number": 3.5,
    "rare words": 2.0,
    "theme": 2.5,  # Words that one call keeps coming back to, outside small talk.
}
_CUES = {
    "commitment": english.COMMITMENTS,
    "spelt figure": english.FIGURES,
    "story": english.STORY,
    "shared": english.SHARED,
}
_PLAIN = english.STOP_WORDS | english.FRAMING_WORDS | english.EVERYDAY | english.SMALL_TALK
LONGEST_CHARS = 1_000  # A longer sentence is never worth its room.
_ENDS_CHARS, _ENDS_SENTENCES = 4_000, 60  # Of a very long turn, only so much of each end is read.
_FEWEST_WORDS = 4
_DIGITS_IN_A_ROW = 3  # So many number words are a number, even where each is also another word.
_ROUTINE_CALLS = 4  # A word that so many calls have is not about any one of them.
_ROUTINE_TURNS = 5  # A name that so many turns have is a way of addressing someone.
_CAPITALISED = r"(?<=[^\W_][ ,:'’-])[^\W\d_a-z]\w{2,}|(?<=, )[^\W\d_a-z]\w{2,}|[ァ-ー]{3,}"


@dataclass(frozen=True, slots=True)
class Reading:
    """What one sentence holds, whatever was said around it."""

    start: int
    end: int
    size: int
    """In words."""
    subjects: frozenset[str]
    """Stems of its content words."""
    names: frozenset[str]
    numbers: frozenset[str]
    signs: frozenset[str]
    chat: int
    """Signs of small talk."""
    contrasts: bool
    """It may take something back, if it shares a subject with something earlier."""
    is_fragment: bool

    @property
    def changes(self) -> bool:
        return "change" in self.signs

    @property
    def objects(self) -> bool:
        """It may take back what its turn said before, even without a cue: "No, don't do that."."""
        return self.changes or (self.contrasts and not self.chat and len(self.subjects) <= 2)

    @property
    def asks(self) -> bool:
        return "question" in self.signs


def read(text: str) -> tuple[Reading, ...]:
    """Its quotable sentences."""
    if len(text) <= LONGEST_CHARS:
        return _read_short(text)
    if len(text) <= 2 * _ENDS_CHARS:
        return _read(text, quotable_spans(text))
    last = len(text) - _ENDS_CHARS
    return _read(text, spans_within(text, 0, _ENDS_CHARS) + spans_within(text, last, len(text)))


def spans_within(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Of the quotable sentences that surely lie whole in this part."""
    whole = sentence_spans(text[start:end])
    whole = whole[bool(start) : len(whole) - (end < len(text))]
    if not whole:
        return []
    start, end = start + whole[0][0], start + whole[-1][1]
    return [(start + a, start + b) for a, b in quotable_spans(text[start:end])]


def _read(text: str, spans: list[tuple[int, int]]) -> tuple[Reading, ...]:
    if len(spans) > 2 * _ENDS_SENTENCES and len(text) > LONGEST_CHARS:
        spans = spans[:_ENDS_SENTENCES] + spans[-_ENDS_SENTENCES:]
    return tuple(_reading(text[a:b], a) for a, b in spans if b - a <= LONGEST_CHARS)


@lru_cache(maxsize=1_500)  # Each call's briefing reads the same turns again.
def _read_short(text: str) -> tuple[Reading, ...]:
    return _read(text, quotable_spans(text))


def takes_back(text: str) -> bool:
    return any(each.changes for each in read(text))


def differ(earlier: Reading, later: Reading) -> bool:
    """Whether the later has another number for a number, or another name for a name."""
    numbers = earlier.numbers and later.numbers - earlier.numbers
    return bool(numbers or (earlier.names and later.names - earlier.names))


def subjects_of(found: Iterable[str]) -> frozenset[str]:
    """An unspaced script gives its pairs of characters."""
    content = set(found) - _PLAIN
    return frozenset(
        stem(word)
        for word in content
        if (len(word) == 2 if is_unspaced(word) else len(word) > 2 or word.isdecimal())
    )


def substance(word: str) -> float:
    """Length stands in for a list of each language's common words."""
    return 0.5 if is_unspaced(word) else min(len(word), 9) / 6


def _reading(text: str, start: int) -> Reading:
    found = words(text)
    cues = {*found, *map("_".join, pairwise(["^", *found, "$"]))}
    if ", so " in text:
        cues.add(english.CONSEQUENCE)
    subjects, warm, asks = subjects_of(found), len(cues & english.SMALL_TALK), is_question(text)
    if len(subjects) <= 1 and not cues.isdisjoint(english.CHANGES_IF_BARE):
        cues.add(english.RETRACTION)
    held = {
        "change": warm < 2 and not cues.isdisjoint(english.CHANGES),
        "question": asks,
        "ragged": text[0].islower() or text[-1].isalnum(),
    } | {name: not cues.isdisjoint(kind) for name, kind in _CUES.items()}
    numbers = _numbers(found)
    subjects -= {stem(word) for each in numbers if " " in each for word in each.split()}
    capitalised = (word for word in re.findall(_CAPITALISED, text) if _is_name(word))
    return Reading(
        start=start,
        end=start + len(text),
        size=len(found),
        subjects=subjects,
        names=subjects & {stem(part) for word in capitalised for part in words(word)[-1:]},
        numbers=numbers,
        signs=frozenset(name for name, holds in held.items() if holds),
        chat=warm + ("!" in text),
        contrasts=not asks and not cues.isdisjoint(english.CONTRASTS),
        is_fragment=_is_fragment(text, found),
    )


def _is_name(word: str) -> bool:
    return word[0].isupper() or "ァ" <= word[0] <= "ー"  # Japanese writes many names in katakana.


def _numbers(found: list[str]) -> frozenset[str]:
    numbers = {word for word in found if not word.isalpha() and re.search(r"\d", word)}
    numbers.update(word for word in found if len(word) == 2 and word.isnumeric())  # As in 十八.
    run: list[str] = []
    for word in [*found, ""] if not number_words().isdisjoint(found) else ():
        if word in number_words():
            run.append(word)
            continue
        if len(word) != 1:  # As in "treinta y cuatro".
            numbers.update([" ".join(run)] if len(run) >= _DIGITS_IN_A_ROW else [])
            run = []
    return frozenset(numbers)


def _is_fragment(text: str, found: list[str]) -> bool:
    """Too short, cut off at either end, or the same few words over and over."""
    unspaced = not text.isascii() and any(map(is_unspaced, found))
    return (
        len(found if unspaced else text.split()) < _FEWEST_WORDS
        or text[0] == "…"
        or text[-1] in ",-—"
        or (text[-1].isalpha() and found[-1] in english.DANGLING)
        or len(set(found)) <= len(found) / 2
    )


class Vocabulary:
    """How the words of some talk are spread over its turns and calls."""

    def __init__(self, turns: Sequence[tuple[object, Sequence[Reading]]]) -> None:
        """Each turn comes with whatever tells its call from the others."""
        self.turns: Counter[str] = Counter()
        calls: dict[str, set[object]] = defaultdict(set)
        named, serious = Counter[str](), Counter[str]()
        for call, said in turns:
            self.turns.update(subjects := {word for each in said for word in each.subjects})
            serious.update(() if any(each.chat for each in said) else subjects)
            named.update({word for each in said for word in each.names})
            for word in subjects:
                calls[word].add(call)
        self.calls = {word: len(each) for word, each in calls.items()}
        # Where capitals are common, as in German, they say less.
        self._name_worth = min(1.0, 0.1 * self.turns.total() / max(named.total(), 1))
        numbered = sum(any(each.numbers for each in said) for _, said in turns)
        self._number_worth = min(1.0, 0.25 * max(len(turns), 20) / max(numbered, 1))  # The same.
        self._rarity = {w: substance(w) / n / self.turns[w] ** 0.5 for w, n in self.calls.items()}
        self._theme = {
            w: substance(w) * max(serious[w] / n - 1, 0) ** 2 for w, n in self.calls.items()
        }
        self._covered: set[str] = set()

    def is_routine(self, said: Reading) -> bool:
        usual = sum(self.calls[word] >= _ROUTINE_CALLS - 1 for word in said.subjects)
        return 2 * usual > len(said.subjects) or not said.subjects

    def cover(self, said: Reading) -> None:
        self._covered |= said.subjects | said.numbers

    def news_in(self, said: Reading) -> float:
        """What its words are worth, but for those that are covered already."""
        new = said.subjects - self._covered
        has_name = any(self.turns[word] < _ROUTINE_TURNS for word in said.names & new)
        numbers = said.numbers - self._covered
        has_number = any(self.calls.get(word, 0) < _ROUTINE_CALLS for word in numbers)
        return (
            WEIGHTS["name"] * has_name * self._name_worth
            + WEIGHTS["number"] * has_number * self._number_worth
            + WEIGHTS["rare words"] * math.log1p(sum(map(self._rarity.__getitem__, new)))
            + WEIGHTS["theme"]
            * math.log1p(sum(map(self._theme.__getitem__, new)) / (said.size + 6))
        )
