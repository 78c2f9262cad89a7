"""How alike two English words sound over a poor line."""

import re
from functools import lru_cache

import jellyfish
from rapidfuzz import fuzz

_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"t?ch|sh|dg|j|[ts]i(?=on)", "S"),
        (r"[pt]h", "f"),
        (r"c(?=[eiy])", "s"),
        (r"qu", "kw"),
        (r"x", "ks"),
        (r"gh|h|^k(?=n)|^w(?=r)|(?<=..[^aeiou])e$|(?<=[aeiou])[rw](?![aeiouy])", ""),
        (r"([aeiou])[aeiouy]+", r"\1"),
    ]
]
# Recognition mostly confuses sounds that differ only in voicing, or are both nasal.
_CONFUSED = str.maketrans("bdgcqvzmy", "ptkkkfsni")
_DOUBLED = re.compile(r"(.)\1+")
_PER_MISSING_LETTER = 0.03  # Short words are alike by chance.


@lru_cache(maxsize=50_000)
def sound(word: str) -> str:
    """The consonants. Empty for what has no English sound, or must be exact, as numbers must."""
    return jellyfish.metaphone(word) if word.isascii() and word.isalpha() else ""


@lru_cache(maxsize=50_000)
def outline(word: str) -> str:
    """Vowels and consonants, with those that are easily confused made the same."""
    if not sound(word):
        return ""
    for pattern, replacement in _SPELLINGS:
        word = pattern.sub(replacement, word)
    return _DOUBLED.sub(r"\1", word.translate(_CONFUSED))


@lru_cache(maxsize=20_000)
def likeness(heard: str, meant: str) -> float:
    """At most 1, by spelling, consonants and outline together."""
    ratios = (
        fuzz.ratio(heard, meant)
        + fuzz.ratio(sound(heard), sound(meant))
        + 2 * fuzz.ratio(outline(heard), outline(meant))
    )
    return ratios / 400 - _PER_MISSING_LETTER * max(7 - min(len(heard), len(meant)), 0)
