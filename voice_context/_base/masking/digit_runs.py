"""Finds numbers that are given digit by digit, as numerals of any script or as words."""

import re
from collections.abc import Iterator
from functools import cache

MASK = "[masked]"

_ZERO_TO_NINE = (
    "zero one two three four five six seven eight nine",
    "null eins zwei drei vier fünf sechs sieben acht neun",
    "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "zéro un deux trois quatre cinq six sept huit neuf",
    "zero uno due tre quattro cinque sei sette otto nove",
    "zero um dois três quatro cinco seis sete oito nove",
    "nul een twee drie vier vijf zes zeven acht negen",
    "ноль один два три четыре пять шесть семь восемь девять",
)
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_DIGITS_OF = {
    **{word: str(n) for row in _ZERO_TO_NINE for n, word in enumerate(row.split()) if word != "um"},
    **{word: str(n) for n, word in enumerate(_TEENS.split(), 10)},
    **{word: f"{n}0" for n, word in enumerate(_TENS.split(), 2)},
    "oh": "0",
    "zwo": "2",
    "hundred": "00",
    "thousand": "000",
    "double": "",
    "triple": "",
}
_REPEATS = {"double": 2, "triple": 3}
_HAN = "〇一二三四五六七八九零幺"
_FROM_HAN = str.maketrans(_HAN, "012345678901")

SSN_SHAPE = r"[0-8](?<![\w./+-].)\d\d(?<!000|666)-(?!00)\d\d-(?!0000)\d{4}(?![\w-])"
HESITATION = r"(?:u+[hm]+|e+r+m*|e+h+m*|a+h+|h+m+|m+h*m+|ä+h*m*|euh+|э+)"
# Scripts without spaces do not count as letters here: they touch the numbers beside them.
_TOKEN = rf"""(?P<whole>\[masked\]|{SSN_SHAPE}) | \d\d?(?:[/:]\d{{2,4}})++(?!\d)
    | [\dA-Za-z_À-ӿ]++ | [{_HAN}]++"""
_PAUSE = rf"(?i)[\ ,.…、，–-]{{0,4}}+(?:(?:{HESITATION}|dash|then)[\ ,.…]{{1,4}}+){{0,3}}"


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """On first use, because hooks import the masking and most never need most of it."""
    return re.compile(pattern, re.VERBOSE)


class Run:
    """One number, or a mask that stands where something was. A mask has no groups."""

    __slots__ = ("end", "groups", "start")

    def __init__(self, start: int, end: int, groups: list[str]) -> None:
        self.start, self.end, self.groups = start, end, groups

    @property
    def digits(self) -> str:
        return "".join(self.groups)


def _digits_of(word: str) -> str | None:
    if word.isdecimal():
        return word if word.isascii() else "".join(str(int(digit)) for digit in word)
    return word.translate(_FROM_HAN) if word[0] in _HAN else _DIGITS_OF.get(word)


def _goes_on(run: Run, last: str, word: str, pause: str) -> bool:
    if pause == " and " and last in ("hundred", "thousand"):
        return word.isalpha()
    if len(pause) > 40 or not compiled(_PAUSE).fullmatch(pause):
        return False
    if last.isalpha() and word.isdecimal() and len(word) > 2 and len(run.groups) == 1:
        return False  # "The new one, 4821"
    # "4821, 500 dollars" is two numbers, but a card's second group has four or six digits.
    after_a_whole_code = len(run.groups) == 1 and last.isdecimal() and len(last) > 3
    return not (after_a_whole_code and pause in (", ", ". ") and len(word) not in (4, 6))


def _extend(groups: list[str], last: str, word: str, digits: str) -> None:
    fills_zeros = last == "hundred" or (last.endswith("ty") and len(digits) == 1)
    if last == "thousand" and word.isalpha():
        groups[-1] = digits  # Right for "four thousand eight hundred", and near enough otherwise.
    elif fills_zeros and word.isalpha() and digits[:1] not in ("", "0"):  # "forty eight"
        groups[-1] = groups[-1][: -len(digits)] + digits
    else:
        groups.append(digits * _REPEATS.get(last, 1))


def digit_runs(text: str) -> Iterator[Run]:
    run, last = None, ""
    for token in compiled(_TOKEN).finditer(text):
        word = token[0].lower()
        if token["whole"]:
            if run:
                yield run
            run = None
            yield Run(*token.span(), [] if word == MASK else word.split("-"))
        elif (digits := _digits_of(word)) is not None:
            if run and _goes_on(run, last, word, text[run.end : token.start()]):
                _extend(run.groups, last, word, digits)
                run.end = token.end()
            else:
                if run:
                    yield run
                run = Run(*token.span(), [digits])
            last = word
    if run:
        yield run
