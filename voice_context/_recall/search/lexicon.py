"""The words that a person's records hold outside English, to find a word's other forms.

Two words are forms of each other if they share a long enough run of letters in the right place.
That needs no grammar of any language.
"""

import math
import threading
import unicodedata
from collections.abc import Iterator

from voice_context._journal.search import SPEAKER, SearchIndex
from voice_context._language import english
from voice_context._language.words import is_abjad, is_unspaced

_RECORDS = 20_000  # The newest, so that starting up does not grow with the journal.
_SHARED = 0.7  # Of the shorter word.
_PART_LETTERS = 5  # Of a word that stands inside a compound.
_MOST_FORMS = 12
_ENGLISH = frozenset(english.ONLY_ENGLISH)


class Lexicon:
    """One for each context; safe across threads. It is read only once a query needs it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start(None)

    def _start(self, generation: int | None) -> None:
        self._generation, self._seq = generation, 0
        self._words: dict[str, set[str]] = {}
        """As they are indexed, by their spelling with plain digits."""
        self._listed = "\n"
        self._english: set[str] = set()
        """The index knows the forms of these, and too many of them only look alike."""

    def catch_up(self, index: SearchIndex, generation: int, last_seq: int) -> None:
        with self._lock:
            if generation != self._generation:
                self._start(generation)
            if last_seq <= self._seq:
                return
            found: set[str] = set()
            for held in index.words_since(max(self._seq, last_seq - _RECORDS)):
                found.update(held)
                if not _ENGLISH.isdisjoint(held):
                    self._english.update(filter(str.isascii, held))
            found -= self._english
            for word in found:
                if not (word.startswith(SPEAKER) or (is_unspaced(word) and not word.isdecimal())):
                    if (plain := plain_digits(word)) not in self._words:
                        self._listed += f"{plain}\n"
                    self._words[plain] = self._words.get(plain, set()) | {word}
            self._seq = last_seq

    def forms_of(self, word: str) -> list[str]:
        """The nearest in length first."""
        plain = plain_digits(word)
        if not plain.isalpha() and any(map(str.isdecimal, plain)):
            return sorted({plain, *self._words.get(plain, ())} - {word})
        lead, fewest = (3, 3) if is_abjad(word) else (0, 4)  # Letters before a run, and in it.
        starts = range(min(lead, len(word) - fewest) + 1)
        near = {each for n in starts for each in self._holding(word[n : n + fewest])}
        near.update(word[n:] for n in range(1, len(word)) if word[n:] in self._words)
        forms = [
            each for each in near - {word} - self._english if _are_forms(word, each, lead, fewest)
        ]
        return sorted(forms, key=lambda each: (abs(len(each) - len(word)), each))[:_MOST_FORMS]

    def _holding(self, letters: str) -> Iterator[str]:
        listed, end = self._listed, 0
        while (at := listed.find(letters, end)) >= 0:
            end = listed.index("\n", at)
            yield listed[listed.rindex("\n", 0, at) + 1 : end]


def plain_digits(word: str) -> str:
    if word.isascii() or word.isalpha():
        return word
    return "".join(str(unicodedata.decimal(each, each)) for each in word)


def _are_forms(one: str, other: str, lead: int, fewest: int) -> bool:
    short, long = sorted((one, other), key=len)
    if len(short) >= _PART_LETTERS and short in long and len(long) - len(short) >= 3:
        return True
    if len(long) > 2 * len(short) - 1 + lead:
        return False
    for n in range(lead + 1):
        # A run of three letters must be the whole word.
        needed = max(math.ceil(_SHARED * (len(short) - n)), min(max(len(short), fewest), 4))
        if len(run := short[n : n + needed]) == needed and run in long[: lead + needed]:
            return True
    return False
