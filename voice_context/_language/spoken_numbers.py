"""The one reader of number words: "twenty five thousand", "ten forty-six", "one oh four six"."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from voice_context._language import english

_OTHER_LANGUAGES = ("de", "es", "fr", "pt", "ru")


def with_digits(words: list[str]) -> list[str]:
    """A lone "one" stays a word, since it is mostly a pronoun."""
    if english.NUMERALS.isdisjoint(words):
        return words
    out: list[str] = []
    start = 0
    while start < len(words):
        end = start
        while end < len(words) and _continues(words, start, end):
            end += 1
        run = words[start:end]
        out.append(_digits(run) if run and run != ["one"] else words[start])
        start = max(end, start + 1)
    return out


def _continues(words: list[str], start: int, at: int) -> bool:
    word, following = words[at], words[at + 1] if at + 1 < len(words) else ""
    if word == "one" and at == start and at and words[at - 1] in ("the", "that", "this"):
        return following in english.SCALES  # "The one two hours ago".
    if word.isdecimal():
        return at == start and len(word) <= 3 and following in english.SCALES  # "25 million".
    if word in english.MULTIPLES:
        return following in english.NUMBERS or following == "oh"
    if word == "and":
        return at > start and words[at - 1] in english.SCALES and following in english.NUMBERS
    if word in ("oh", "o"):
        return at > start
    return word in english.NUMBERS or word in english.SCALES


def _digits(run: list[str]) -> str:
    if any(word in english.SCALES for word in run):
        total = part = 0
        for word in run:
            if word == "hundred":
                part = (part % 100 or 1) * 100
            elif word in english.SCALES:
                total, part = total + (part or 1) * english.SCALES[word], 0
            else:
                part += int(word) if word.isdecimal() else english.NUMBERS.get(word, 0)
        return str(total + part)
    digits = ""
    for before, word in pairwise(["", *run]):
        value = english.NUMBERS.get(word, 0)
        if english.NUMBERS.get(before, 0) >= 20 and 0 < value < 10:
            digits = digits[:-1] + str(value)
        elif word not in english.MULTIPLES:
            digits += str(value) * english.MULTIPLES.get(before, 1)
    return digits


def in_other_languages(text: str) -> Iterator[str]:
    """The text with digits for its number words, as each language reads it. This is slow."""
    from text_to_num.transforms import alpha2digit

    for language in _OTHER_LANGUAGES:
        with suppress(KeyError):  # Its German parser trips over some odd runs of words.
            yield alpha2digit(text, language)


def ways_to_say(digits: str) -> list[list[str]]:
    """The English words of each: as an amount, digit by digit, in pairs, and as "25 million"."""
    number = int(digits)
    ways = [_spelt(number), [word for digit in digits for word in _spelt(int(digit))]]
    if len(digits) == 4:
        ways.append(_spelt(number // 100) + _spelt(number % 100))
    whole = [(name, size) for name, size in english.SCALES.items() if number % size == 0]
    return ways + [[str(number // size), name] for name, size in whole[:1]]


def _spelt(number: int) -> list[str]:
    """The words that a number cannot be said without."""
    for name, size in english.SCALES.items():
        if number >= size:
            count, rest = divmod(number, size)
            return [*(_spelt(count) if count > 1 else []), name, *_spelt(rest)]
    parts = [number] if number < 20 else [number - number % 10, number % 10]
    return [word for word, value in english.NUMBERS.items() if value and value in parts]
