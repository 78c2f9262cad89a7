"""Other ways in which a query's words may have been written down.

The index holds only stems, in no order. So each spelling names stems that narrow the documents
down, and a test of their text.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice, pairwise
from typing import NamedTuple

from voice_context._journal.search import Filters, SearchIndex
from voice_context._language import english
from voice_context._language.words import is_unspaced, number_words, stem, with_digits, words
from voice_context._recall.search.question import Question

_TOKEN = r"[^\s!-/:-@\[-`{-~’“”„«»¿¡…।،]+"  # `\w` would split a word at an Indic vowel sign.
_COMPOUND = r"[^\W_]+(?:[-_./][^\W_]+)+"
_NUMBER = r"\b\d{1,3}(?:[,. ]\d{3}){1,3}\b|\b\d{1,12}\b"
_STEMMERS = """
arabic czech danish dutch finnish french german greek hindi hungarian indonesian italian norwegian
polish portuguese romanian russian serbian spanish swedish turkish
"""
_NUMBER_LANGUAGES = ("en", "de", "es", "fr", "pt", "ru")
_SCALES = {"billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
_SHORTEST_ROOT = 4
_SHORTEST_START = 5
_MOST_VARIANTS = 40
_MOST_SPELLINGS = 12  # Of each kind.
_PER_SPELLING = 100  # The most texts read to check one.
_FEW = 5
_LOOSE = 0.6  # The worth of a word that is only like the one asked for.
_FORM = 0.8  # And of one that seems to be the same word in another form.
_PER_COMPOUND = 500


@dataclass(frozen=True, slots=True)
class Spelling:
    stands_for: Sequence[str]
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
        self,
        index: SearchIndex,
        question: Question,
        filters: Filters,
        exact: dict[str, set[int]],
        forms_of: Callable[[str], list[str]],
    ) -> None:
        self._forms_of = forms_of
        self._index, self._question, self._filters, self._exact = index, question, filters, exact
        self.terms: list[Respelt] = []
        self.found: set[str] = set()
        self.unknown: list[str] = []

    def add_all(self, names: set[str], *, is_hurried: bool) -> None:
        """In a hurry, stemmers are left out, and only what may be a name is sounded out."""
        text, said, weights = self._question.text, self._question.said, self._question.weights
        topic = self._question.topic - names
        is_english = self._is_english(topic)
        pairs = [pair for pair in pairwise(said) if topic.issuperset(pair)][:_MOST_SPELLINGS]
        whole = list(islice(_compounds(text), _MOST_SPELLINGS))
        if not whole and len(topic) <= 3:  # A recogniser writes `edge-cache` as two words.
            together = [(a, b) for a, b in pairs if len(self._keys(a) & self._keys(b)) > 1]
            whole = [_in_a_row(pair, "-_./") for pair in together]
        for spelling in whole:  # On top of what its parts count.
            self._add(self._matching([spelling], _PER_COMPOUND), 1, "")
        if pairs and self._index.holding([[a + b for a, b in pairs]], self._filters, 1):
            for pair in pairs:
                self._stand_in([Spelling(pair, [["".join(pair)]], lambda _: " ")], 1)
        if not self._question.spans or not is_english or len(topic) < 3:
            # Reading number words in every language is slow.
            only_english = is_english or (is_hurried and number_words().isdisjoint(said))
            ways = list(islice(_numbers(text, said, is_english=only_english), 24))
            for meant in dict.fromkeys(tuple(way.stands_for) for way in ways):
                self._stand_in([way for way in ways if tuple(way.stands_for) == meant], 1)
        for word in islice(filter(topic.__contains__, weights), 2 * _MOST_SPELLINGS):
            if word.isdecimal():
                self._add_forms(word, 1)
            elif len(word) > 2 and not (is_unspaced(word) or (is_english and word.isascii())):
                self._add_forms(word, _FORM)
        for token, word in islice(self._doubtful(topic, is_english), _MOST_SPELLINGS):
            ways = [] if is_hurried else [*_inflected(token)]
            if word in self.unknown if is_hurried else len(self._keys(word)) < _FEW:
                ways += [*_split(word), *_sounding_like(word)]
            self._stand_in(ways, _LOOSE)

    def _add_forms(self, word: str, share: float) -> None:
        if forms := self._forms_of(word):
            own = self._keys(word)
            keys = set(self._index.holding([forms], self._filters, _PER_COMPOUND))
            self._add(keys - own, share * self._question.weights[word], word, len(keys | own))
            self.found.update(forms)

    def _is_english(self, topic: frozenset[str]) -> bool:
        """Bare keywords are taken to be in the language of the texts that hold them."""
        if self._question.sounds_english:
            return True
        if not (topic and self._question.text.isascii()):
            return False
        return bool(self._index.holding([list(topic), english.ONLY_ENGLISH], self._filters, 1))

    def _doubtful(self, topic: frozenset[str], is_english: bool) -> Iterator[tuple[str, str]]:
        """Each as it was written and as it is indexed. The index knows English words' forms."""
        for token in dict.fromkeys(re.findall(_TOKEN, self._question.text)):
            word = token.lower() if token.isascii() else "".join(words(token))
            if word in topic and not word.isdecimal() and not is_unspaced(word):
                uses, is_name = len(self._keys(word)), not token.islower()
                if not uses and (is_name or len(topic) <= 3):
                    self.unknown.append(word)
                if not (is_english and token.isascii() and uses >= (_FEW if is_name else 1)):
                    yield token.lower(), word

    def _keys(self, word: str) -> set[int]:
        return self._exact.get(word, set())

    def _stand_in(self, ways: list[Spelling], share: float) -> None:
        """Count these spellings for each word that they stand for, where it is missing."""
        weights = self._question.weights
        meant = [word for word in ways[0].stands_for if word in weights] if ways else []
        if not meant:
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
        if held := words(" ".join(parts)):
            for find in (_finder([name], " "), _finder(parts, " -_./")):
                yield Spelling(held, [[word] for word in held], find)


def _in_a_row(said: Sequence[str], marks: str) -> Spelling:
    return Spelling(said, [[word] for word in said], _finder(said, marks))


def _split(word: str) -> Iterator[Spelling]:
    """For "database", "data base"."""
    if cuts := range(3, min(len(word), 24) - 2):
        groups = [[word[:cut] for cut in cuts], [word[cut:] for cut in cuts]]
        pairs = [word[:cut] + mark + word[cut:] for cut in cuts for mark in " -"]
        yield Spelling([word], groups, partial(_first_held, pairs))


def _sounding_like(word: str) -> Iterator[Spelling]:
    if variants := sound_alikes(word):
        yield Spelling([word], [variants], lambda text: min({*words(text)} & {*variants} or {""}))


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


def _inflected(token: str) -> Iterator[Spelling]:
    """Words that have this one's stem in some language. Stemmers need the accents."""
    if len(folded := words(token)) != 1 or not 3 <= len(token) <= 40:
        return
    word, stems = folded[0], _stems(token)
    start = word[: max(_SHORTEST_START, len(word) - 3)]
    roots = [root for each in {each for _, each in stems} for root in words(each)[:1]]
    usable = [each for each in roots if len(each) >= _SHORTEST_ROOT and word.startswith(each)]
    root = min([*usable, start], key=len)

    def is_form(other: str) -> bool:
        if not stems.isdisjoint(_stems(other)):
            return True
        # Stemmers miss some endings. English has too many words that only start alike.
        is_near = not (token + other).isascii() and len(other) <= len(token) + 3
        return is_near and len(start) >= _SHORTEST_START and "".join(words(other)).startswith(start)

    def find(text: str) -> str | None:
        alike = (each for each in re.findall(_TOKEN, text) if each[0] in (token[0], root[0]))
        return next(filter(is_form, alike), None)

    yield Spelling([word], [[root + "*"]], find)


@lru_cache(maxsize=5_000)
def _stems(token: str) -> frozenset[tuple[str, str]]:
    return frozenset((language, stem(token, language)) for language in _stemmers())


@cache
def _stemmers() -> set[str]:
    import Stemmer  # type: ignore[import-not-found]

    return set(_STEMMERS.split()).intersection(Stemmer.algorithms())


def _numbers(query: str, said: list[str], *, is_english: bool) -> Iterator[Spelling]:
    """Digits for a number in words, and English words for one in digits."""
    for written in dict.fromkeys(re.findall(_NUMBER, query)):
        digits = re.sub(r"\D", "", written)
        yield from _number(digits, words(written), in_digits=len(digits) > 3)
    readings = [with_digits(said)]
    if not is_english or "million" in said or "billion" in said:
        languages = _NUMBER_LANGUAGES[: 1 if is_english else None]
        readings += [words(_in_digits(query[:300], language)) for language in languages]
    seen = set(said)
    for reading in readings:
        replaced = [word for word in said if word not in reading]
        for digits in (word for word in reading if word.isdecimal() and word not in seen):
            seen.add(digits)
            yield from _number(digits, replaced, in_digits=True)


def _number(digits: str, stands_for: list[str], *, in_digits: bool) -> Iterator[Spelling]:
    if len(digits) > 12 or not digits.isascii():
        return
    parts = f"{int(digits):,}".split(",")
    if in_digits:
        yield Spelling(stands_for, [[digits]], lambda text: digits)
        if len(parts) > 1:
            grouped = _finder(parts, ",. \u00a0\u202f")
            yield Spelling(stands_for, [[part] for part in parts], grouped)

    def find(text: str) -> str | None:
        is_there = digits in with_digits(words(text))
        is_there = is_there or (len(parts) > 2 and digits in words(_in_digits(text, "en")))
        return " ".join(stands_for) if is_there else None

    # As an amount, digit by digit, or in pairs as a year is.
    one_by_one = [word for digit in digits for word in _spelt(int(digit)) if digit != "0"]
    in_pairs = _spelt(int(digits) // 100) + _spelt(int(digits) % 100) if len(digits) == 4 else []
    for way in dict.fromkeys(map(frozenset, (_spelt(int(digits)), one_by_one, in_pairs))):
        if way and not way.issubset(stands_for):
            yield Spelling(stands_for, [[word] for word in way], find)


def _spelt(number: int) -> list[str]:
    """The English words that a number cannot be said without."""
    for name, size in _SCALES.items():
        if number >= size:
            count, rest = divmod(number, size)
            return [*(_spelt(count) if count > 1 else []), name, *_spelt(rest)]
    parts = [number] if number < 20 else [number - number % 10, number % 10]
    return [word for word, value in english.NUMBERS.items() if value and value in parts]


def _in_digits(text: str, language: str) -> str:
    from text_to_num.transforms import alpha2digit

    try:
        return str(alpha2digit(text, language))
    except KeyError:  # Its German parser trips over some odd runs of words.
        return text


def _finder(parts: Sequence[str], marks: str) -> Callable[[str], str | None]:
    """For the parts with one of the marks between."""
    return partial(_first_held, [mark.join(parts) for mark in marks])


def _first_held(phrases: list[str], text: str) -> str | None:
    """As whole words. Compiling a pattern is slower."""
    for phrase in phrases:
        for before, after in pairwise(text.split(phrase)):
            if not (before[-1:].isalnum() or after[:1].isalnum()):
                return phrase
    return None
