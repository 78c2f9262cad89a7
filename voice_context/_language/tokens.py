"""How many tokens a text takes, without a tokenizer: providers do not publish their voice models'.

The weights were fitted to o200k_base on talk and on translated messages in some fifty languages,
so that the estimate is a few percent high on talk. A text full of rare words can still take more.
 `python -m benchmarks.callers` shows the real sizes.
"""

import math
import re
from functools import lru_cache

from voice_context._language.english import STOP_WORDS

_LETTER = "a-zß-ɏḀ-ỿ"
# Tokens for each match, in an English line and in any other.
_LATIN = (
    (f"[A-ZÀ-Þ]?[{_LETTER}]+(?:'[a-z]{{1,2}}\\b)?|[A-ZÀ-Þ]{{1,2}}", 1, 1),  # A word,
    (f"(?<=[{_LETTER}]{{4}})[{_LETTER}]", 0, 0.26),  # each letter past its fourth,
    (f"(?<=[{_LETTER}]{{7}})[{_LETTER}]", 0.3, 0.2),  # again past its seventh,
    ("(?<=[^.!?:] )[A-Z][a-z]", 0.7, 0),  # a name,
    ("[A-Z](?![a-z])|(?<=[0-9])[a-z]", 0.25, 0.25),  # a letter of a code,
    ("[jkzxq]|[b-df-hj-np-tv-xz]{4}|aa|ii|uu", 0.05, 0.22),  # and an unusual spelling.
)
_MARKS = r"""[0-9]{1,3}| (?=[0-9])|[.,:;?!)。？！]?"[,:]?\n?|:\n|'(?![a-z])|[!-&(-/:-@\[-`{-~\n]"""
# Tokens for each character, up to a code point. Anything past the last is a symbol.
_RARE_SCRIPT, _SYMBOL = 2.2, 2.5
_CHARACTERS = (
    (0x7F, 0),
    (0xBF, 1),
    (0xFF, 0.3),  # Accents, on top of their words.
    (0x24F, 0.95),
    (0x36F, 1),
    (0x40F, 0.35),  # Greek.
    (0x44F, 0.27),  # Russian.
    (0x52F, 1.3),  # The rest of Cyrillic.
    (0x5FF, 0.38),  # Armenian and Hebrew.
    (0x6FF, 0.32),  # Arabic.
    (0x8FF, _RARE_SCRIPT),
    (0x97F, 0.44),  # Devanagari.
    (0x9FF, 0.52),  # Bengali.
    (0xA7F, 0.73),  # Gurmukhi.
    (0xAFF, 0.52),  # Gujarati.
    (0xB7F, 1.3),  # Odia.
    (0xD7F, 0.52),  # The scripts of southern India.
    (0xDFF, 0.73),  # Sinhala.
    (0xE7F, 0.52),  # Thai.
    (0xFFF, _RARE_SCRIPT),
    (0x10FF, 0.7),  # Burmese and Georgian.
    (0x177F, _RARE_SCRIPT),
    (0x17FF, 0.7),  # Khmer.
    (0x1DFF, _RARE_SCRIPT),
    (0x1EFF, 0.3),  # Vietnamese accents.
    (0x1FFF, _RARE_SCRIPT),
    (0x20CF, 1),  # Punctuation and currencies.
    (0x2FFF, 2),
    (0x303F, 1),
    (0x30FF, 0.75),  # Kana.
    (0xABFF, _RARE_SCRIPT),
    (0xD7AF, 0.87),  # Hangul.
    (0xFEFF, _RARE_SCRIPT),
    (0xFFEF, 1),
)
_EVERYDAY_HAN = (
    ("gb2312", b"\xd7\xf9", 0.9),
    ("shift_jis", b"\x98\x72", 1.1),
    ("big5", b"\xc6\x7e", 1.3),
)
_SPACED_WORD, _SPACED_WORD_TOKENS = "[\u0370-\u06ff]+", 0.45  # From Greek to Arabic.
_CHARS_A_TOKEN = 6  # At most, even in a run of spaces.


class _Costs(dict[str, float]):
    def __missing__(self, character: str) -> float:
        cost = next((n for last, n in _CHARACTERS if ord(character) <= last), _SYMBOL)
        if "\u4e00" <= character <= "\u9fff":  # National standards list the everyday ones first.
            codes = ((character.encode(name, "ignore"), last, n) for name, last, n in _EVERYDAY_HAN)
            cost = next((n for code, last, n in codes if b"" < code <= last), cost)
        self[character] = cost
        return cost


_COSTS = _Costs()


def count_tokens(text: str) -> int:
    """The count of several lines is the sum of their counts."""
    lines = text.splitlines(keepends=True)
    return sum(_in_short_line(line) if len(line) < 1_000 else _in_line(line) for line in lines)


def _in_line(line: str) -> int:
    said = re.findall("[a-z]{2,}", line.lower())
    is_english = 4 * sum(map(STOP_WORDS.__contains__, said)) >= len(said)
    total: float = len(re.findall(_MARKS, line))
    for pattern, english, other in _LATIN:
        if weight := english if is_english else other:
            total += len(re.findall(pattern, line)) * weight
    if not line.isascii():
        total += sum(map(_COSTS.__getitem__, line))
        total += len(re.findall(_SPACED_WORD, line)) * _SPACED_WORD_TOKENS
    return math.ceil(max(total, len(line) / _CHARS_A_TOKEN))


_in_short_line = lru_cache(maxsize=4_000)(_in_line)  # Fitting counts the same lines again.
