"""Other ways in which a query's words may have been written down.

The index holds only stems, in no order. So each spelling names stems that narrow the documents
down, and a test of their text.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice, pairwise
from typing import NamedTuple

from voice_context._journal.search import Filters, SearchIndex
from voice_context._language import english
from voice_context._language.spoken_numbers import in_other_languages, ways_to_say, with_digits
from voice_context._language.words import is_unspaced, number_words, words
from voice_context._recall.search.question import Question

_COMPOUND = r"[^\W_]+(?:[-_./][^\W_]+)+"
_NUMBER = r"\b\d{1,3}(?:[,. ]\d{3}){1,3}\b|\b\d{1,12}\b"
_SHARED_START = 4  # Letters. Without them, the index could not say where to look.
_ALIKE = 72  # Of 100: from here on, one spelling passes for another.
_MOST_VARIANTS = 40
_MOST_SPELLINGS = 12  # Of each kind.
_PER_SPELLING = 100  # The most texts read to check one.
_PER_COMPOUND = 500
_FEW = 5
_LOOSE = 0.6  # The worth of a word that is only like the one asked for.
_FORM = 0.8  # And of one that seems to be the same word in another form.


class Spelling(NamedTuple):
    groups: Sequence[Sequence[str]]
    find: Callable[[str], str | None]
    """Takes a text in lower case, and gives the part that is spelt so."""


class Respelt(NamedTuple):
    keys: set[int]
    share: float
    uses: int
    """Of the commonest spelling."""
    word: str


class Respeller:
    """Finds the documents that have the question's words in another spelling."""

    def __init__(
        self, index: SearchIndex, question: Question, filters: Filters, exact: dict[str, set[int]]
    ) -> None:
        self._index, self._question, self._filters, self._exact = index, question, filters, exact
        self.terms: list[Respelt] = []
        self.found: set[str] = set()
        self.unknown: list[str] = []

    def add_all(
        self, names: set[str], forms_of: Callable[[str], list[str]], *, is_hurried: bool
    ) -> None:
        """In a hurry, near spellings are left out, and only what may be a name is sounded out."""
        question = self._question
        topic = [word for word in question.weights if word in question.topic and word not in names]
        is_english = self._is_english(topic)
        self._add_compounds(topic)
        if not question.spans or not is_english or len(topic) < 3:
            only_english = is_english or (is_hurried and number_words().isdisjoint(question.said))
            for said, digits in islice(_numbers(question, only_english), _MOST_SPELLINGS):
                self._stand_in(said, [*_number(digits, said)], 1)
        for word in topic[: 2 * _MOST_SPELLINGS]:
            if word.isdecimal():
                self._add_words(word, forms_of(word), 1)
            elif len(word) > 2 and not (is_unspaced(word) or (is_english and word.isascii())):
                self._add_words(word, forms_of(word), _FORM)
        for word in islice(self._doubtful(topic, is_english), _MOST_SPELLINGS):
            if word in self.unknown if is_hurried else len(self._keys(word)) < _FEW:
                self._stand_in([word], [*_split(word), *_sounding_like(word)], _LOOSE)
            # In English, too many words start like a short one: "car", "card", "cargo".
            if not is_hurried and len(word) > (3 if is_english and word.isascii() else 2):
                self._add_words(word, self._spelt_like(word), _LOOSE)

    def _is_english(self, topic: list[str]) -> bool:
        """Bare keywords are taken to be in the language of the texts that hold them."""
        if self._question.sounds_english:
            return True
        if not (topic and self._question.text.isascii()):
            return False
        return bool(self._index.holding([topic, english.ONLY_ENGLISH], self._filters, 1))

    def _add_compounds(self, topic: list[str]) -> None:
        pairs = [(a, b) for a, b in pairwise(self._question.said) if a in topic and b in topic]
        pairs = pairs[:_MOST_SPELLINGS]
        whole = list(islice(_compounds(self._question.text), _MOST_SPELLINGS))
        if not whole and len(topic) <= 3:  # A recogniser writes `edge-cache` as two words.
            together = [(a, b) for a, b in pairs if len(self._keys(a) & self._keys(b)) > 1]
            whole = [_in_a_row(pair, "-_./") for pair in together]
        for spelling in whole:  # On top of what its parts count.
            self._add(self._matching([spelling], _PER_COMPOUND), 1, "")
        if pairs and self._index.holding([[a + b for a, b in pairs]], self._filters, 1):
            for pair in pairs:
                self._stand_in(pair, [Spelling([["".join(pair)]], lambda _: " ")], 1)

    def _doubtful(self, topic: list[str], is_english: bool) -> Iterator[str]:
        """The index knows English words' forms, so of those only the rare are in doubt."""
        names = words(" ".join(each for each in self._question.text.split() if not each.islower()))
        for word in topic:
            if not word.isdecimal() and not is_unspaced(word):
                uses = len(self._keys(word))
                if not uses and (word in names or len(topic) <= 3):
                    self.unknown.append(word)
                if not (is_english and word.isascii() and uses >= (_FEW if word in names else 1)):
                    yield word

    def _spelt_like(self, word: str) -> list[str]:
        """Stored words that differ only towards the end: misheard, or in another form."""
        if re.search(r"\d", word):  # An id that is nearly right is another id.
            return []
        start = word[: max(_SHARED_START, len(word) // 2)]
        keys = set(self._index.holding([[start + "*"]], self._filters, _PER_SPELLING))
        if not (keys := keys - self._keys(word)):
            return []
        from rapidfuzz import fuzz, process  # Slow to import, and most searches never need it.

        held = set[str]().union(*self._index.words_of(list(keys)).values())
        near = sorted(each for each in held - english.STOP_WORDS if each.startswith(start))
        alike = process.extract(word, near, scorer=fuzz.ratio, score_cutoff=_ALIKE)
        return [other for other, _, _ in alike]

    def _keys(self, word: str) -> set[int]:
        return self._exact.get(word, set())

    def _add_words(self, word: str, others: list[str], share: float) -> None:
        if others:
            own = self._keys(word)
            keys = set(self._index.holding([others], self._filters, _PER_COMPOUND))
            self._add(keys - own, share * self._question.weights[word], word, len(keys | own))
            self.found.update(others)

    def _stand_in(self, said: Sequence[str], ways: list[Spelling], share: float) -> None:
        """Count these spellings for each word that was said, where it is missing."""
        weights = self._question.weights
        if not (meant := [word for word in said if word in weights]):
            return
        exact = set.intersection(*map(self._keys, meant))
        found = exact.union(*(term.keys for term in self.terms if [term.word] == meant))
        if keys := self._matching(ways, _PER_SPELLING, found):
            for word in dict.fromkeys(meant):
                own = self._keys(word)
                self._add(keys - own, share * weights[word], word, len(own))
            if len(meant) > 1:  # Both spellings go before a text that has the words scattered.
                as_asked = self._matching([_in_a_row(meant, " -")], _PER_SPELLING)
                self._add(keys | as_asked, 1, "")

    def _matching(self, ways: list[Spelling], cap: int, known: Collection[int] = ()) -> set[int]:
        matching = set()
        for way in ways:
            keys = self._index.holding(way.groups, self._filters, cap + len(known))
            if new := [key for key in keys if key not in known and key not in matching][:cap]:
                for key, text in self._index.texts(new):
                    if part := way.find(text.lower()):
                        matching.add(key)
                        self.found.update(words(part))
        return matching

    def _add(self, keys: set[int], share: float, word: str, others: int = 0) -> None:
        """A document counts once for a word, however many ways it is found."""
        keys = keys.difference(*(term.keys for term in self.terms if word and term.word == word))
        if keys:
            self.terms.append(Respelt(keys, share, max(len(keys), others), word))


def _compounds(query: str) -> Iterator[Spelling]:
    """`edge-cache` as written, and with any mark or a space between its parts."""
    for name in dict.fromkeys(re.findall(_COMPOUND, query.lower())):
        parts = re.split("[-_./]", name)
        if groups := [[word] for word in words(" ".join(parts))]:
            yield Spelling(groups, partial(_first_held, [name]))
            yield Spelling(groups, _in_a_row(parts, " -_./").find)


def _in_a_row(parts: Sequence[str], marks: str) -> Spelling:
    """With one of the marks between them."""
    phrases = [mark.join(parts) for mark in marks]
    return Spelling([[part] for part in parts], partial(_first_held, phrases))


def _split(word: str) -> Iterator[Spelling]:
    """For "database", "data base"."""
    if cuts := range(3, min(len(word), 24) - 2):
        groups = [[word[:cut] for cut in cuts], [word[cut:] for cut in cuts]]
        pairs = [word[:cut] + mark + word[cut:] for cut in cuts for mark in " -"]
        yield Spelling(groups, partial(_first_held, pairs))


def _sounding_like(word: str) -> Iterator[Spelling]:
    if variants := sound_alikes(word):
        yield Spelling([variants], lambda text: min({*words(text)} & {*variants} or {""}))


@lru_cache(maxsize=2_000)
def sound_alikes(word: str) -> list[str]:
    """With one or two letter groups exchanged for others that sound the same."""
    if not (word.isascii() and word.isalpha() and 3 <= len(word) <= 16):
        return []
    near = _exchanged(word)
    # In a short word, a second exchange makes another word.
    far = (each for one in near if len(word) > 6 for each in _exchanged(one))
    variants = dict.fromkeys([*near, *far])
    kept = (each for each in variants if each != word and each not in english.STOP_WORDS)
    return list(kept)[:_MOST_VARIANTS]


def _exchanged(word: str) -> list[str]:
    return [
        word[: found.start()] + other + word[found.end() :]
        for pattern, others in _sounds()
        for found in pattern.finditer(word)
        for other in others or [found[0][0] * (3 - len(found[0]))]
        if other != found[0]
    ]


@cache
def _sounds() -> list[tuple[re.Pattern[str], list[str]]]:
    return [(re.compile(pattern), others.split()) for pattern, others in english.SAME_SOUNDS]


def _numbers(question: Question, only_english: bool) -> Iterator[tuple[list[str], str]]:
    """The words that say each number, and its digits."""
    for written in dict.fromkeys(re.findall(_NUMBER, question.text)):
        yield words(written), re.sub(r"\D", "", written)
    others = [] if only_english else in_other_languages(question.text[:300])
    seen = set(question.said)
    for reading in (with_digits(question.said), *map(words, others)):
        for digits in (word for word in reading if word.isdecimal() and word not in seen):
            seen.add(digits)
            yield [word for word in question.said if word not in reading], digits


def _number(digits: str, said: list[str]) -> Iterator[Spelling]:
    """In digits, in groups of three, and in English words."""
    if len(digits) > 12 or not digits.isascii():
        return
    if said != [digits]:
        yield Spelling([[digits]], lambda _: digits)
    if len(parts := f"{int(digits):,}".split(",")) > 1:
        yield _in_a_row(parts, ",. \u00a0\u202f")

    def find(text: str) -> str | None:
        return " ".join(said) if digits in with_digits(words(text)) else None

    for way in dict.fromkeys(map(frozenset, ways_to_say(digits))):
        if not way.issubset(said):
            yield Spelling([[word] for word in way], find)


def _first_held(phrases: list[str], text: str) -> str | None:
    """As whole words. Compiling a pattern is slower."""
    for phrase in phrases:
        for before, after in pairwise(text.split(phrase)):
            if not (before[-1:].isalnum() or after[:1].isalnum()):
                return phrase
    return None
