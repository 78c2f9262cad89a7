"""How alike two English words sound over a poor line."""

import re
from functools import lru_cache

import jellyfish
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

# From spelling to one letter for each sound. Capitals are the sounds that have no letter.
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^(?:k(?=n)|w(?=r)|p(?=[sn]))|(?<=m)[bn]$|(?<=[aeiou])g(?=n)", ""),
        (r"t?ch|t(?=ur[ei])", "C"),
        (r"sh|[tsc]i(?=[oa][nlu])", "S"),
        (r"dge?|g(?=[ey])|j", "J"),
        (r"ph", "f"),
        (r"th", "T"),
        (r"c(?=[eiy])", "s"),
        (r"qu", "kw"),
        (r"x", "ks"),
        (r"[cq]", "k"),
        (r"igh", "ai"),
        (r"(?<=.)g?h", ""),
        (r"ng", "N"),
        (r"(?<=[^aeiou])le$", "el"),
        (r"(?<=[aeiouy][^aeiouy])e(?=[sd]?$)|(?<=[aeiouy][^aeiouy]{2})e$", ""),
        (r"(?<=[^aeiou])y|e[ea]|ie", "i"),
        (r"(?<=[aeiou])[wy](?![aeiou])", ""),
        (r"oo|ou", "u"),
        (r"([aeiou])[aeiou]+", r"\1"),
        (r"(.)\1+", r"\1"),
    ]
]
# Each sound as its manner, its place and itself, so that similar sounds are few edits apart.
# Faint sounds are shorter, as they are easily dropped.
_FEATURES = str.maketrans(
    dict(
        pair.split(":")
        for pair in """
        p:P1p b:P1b t:P2t d:P2d k:P3k g:P3g f:F1f v:F1v T:F1T s:F2s z:F2s S:F4S C:F4C J:F4J
        m:NNm n:NNn N:NNN l:Ll w:Lw a:VAa o:VAo u:VAu e:VEe i:VEi
        """.split()  # noqa: SIM905
    )
)
# Recognition mostly confuses sounds that differ only in voicing, or are both nasal.
_CONFUSED = str.maketrans("bdgvzmNCJTy", "ptkfsnnSSfi")
_PER_MISSING_LETTER = 0.01  # Short words are alike by chance.


@lru_cache(maxsize=50_000)
def sound(word: str) -> str:
    """The consonants. Empty for what has no English sound, or must be exact, as numbers must."""
    return jellyfish.metaphone(word) if word.isascii() and word.isalpha() else ""


@lru_cache(maxsize=50_000)
def outline(word: str) -> str:
    """Vowels and consonants, with those that are easily confused made the same."""
    return _spoken(word).translate(_CONFUSED)


@lru_cache(maxsize=20_000)
def likeness(heard: str, meant: str) -> float:
    """At most 1, by spelling, consonants and the features of each sound together."""
    if not sound(heard) or not sound(meant):
        return 0
    features = [_spoken(word).translate(_FEATURES) for word in (heard, meant)]
    ratios = (
        fuzz.ratio(heard, meant)
        + fuzz.ratio(sound(heard), sound(meant))
        + 200 * Levenshtein.normalized_similarity(*features)
    )
    return ratios / 400 - _PER_MISSING_LETTER * max(7 - min(len(heard), len(meant)), 0)


@lru_cache(maxsize=50_000)
def _spoken(word: str) -> str:
    if not sound(word):
        return ""
    for pattern, replacement in _SPELLINGS:
        word = pattern.sub(replacement, word)
    return word
