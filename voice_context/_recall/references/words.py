"""Text as comparable words: the same treatment for what was stored and what was said."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

from voice_context._recall.references.numbers import with_digits

PAUSE = ","

# Scripts written without spaces are compared by pairs of characters.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0dff])"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|(\d+(?:st|nd|rd|th)\b|\d+|{_LETTER}+)|[,;:?!—]|\.(?!\w)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\b(that|which|who) (\w+)n['’]t\b", r"\1 \2 not"),
        (r"\b(i|we) haven['’]t\b", r"\1 have not"),
        (r"\bwhat['’]s\b", "what is"),
        (r"(?:\bca|\bwo)?n['’]t\b", ""),  # "Wasn't there…" excludes nothing.
        (r"['’](?:s|re|ve|ll|d|m)\b", ""),
        (r"(?<=\d),(?=\d{3})", ""),
        (r"\b(dr|mr|mrs|ms)\.", r"\1 "),
        (r"\b(e|to|write)[- ](mail|do(?= list| item)|up)\b", r"\1\2"),
    ]
]
# Most stored text needs none.
_MAY_REWRITE = re.compile(r"['’]|,\d|[- ](?:mail|do|up)\b|\b(?:dr|mrs?|ms)\. ")
_BRITISH = re.compile(r"(?<=\w{3})(?:our(?=s?$|ed$|ite|ful|hood)|is(?=e[sdr]?$|ing$|ation))")

_stemmer = Stemmer.Stemmer("english")
_stemming = threading.Lock()  # A stemmer keeps state between calls.


def split(text: str) -> list[str]:
    """Lower-case words without accents, numbers as digits, and `PAUSE` for punctuation."""
    if text.isascii():
        text = text.lower()
    else:
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", text)
    if _MAY_REWRITE.search(text):
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    words: list[str] = []
    for unspaced, word in _TOKEN.findall(text):
        if unspaced:
            words += [unspaced[n : n + 2] for n in range(max(len(unspaced) - 1, 1))]
        else:
            words.append(word or PAUSE)
    return with_digits(words)


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    word = _BRITISH.sub(lambda found: "or" if found[0] == "our" else "iz", word)
    with _stemming:
        return str(_stemmer.stemWord(word))


def joined(first: str, second: str) -> str:
    """Two words as one, so that "guest house" meets "guesthouse" and "draft be" meets "Draft B"."""
    first = "v" if first == "version" else first
    return stem(first + ("1" if second == "one" else second))
