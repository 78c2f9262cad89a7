"""The one tokeniser. The search index stores what `words` gives, so changing that needs a
migration."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from voice_context._base.text import normalised
from voice_context._language import english
from voice_context._language.spoken_numbers import with_digits

PAUSE = ","
_ROOT_CHARS = 6

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: no spaces, or none before a word's endings.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af"
)
# Kept as text, which `re` compiles on first use: a hook that writes ASCII never pays for it.
_RUNS = f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)"
_ASCII_WORD = r"[a-z0-9]+(?:(?<=\b[a-z])(?:\+\+|#)(?![a-z0-9]))?"  # C++ and C# are not C.
# "e-mail" and "1,200". Bounded, or a list of numbers would be read again from each comma.
_JOINED = r"\b[A-Za-z]{1,3}-[A-Za-z]{2,12}\b|\b\d{1,3}(?:,\d{3}){1,20}+\b"
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if code < 0x80:
            folded = character if character.isalnum() or character in "+#" else " "
        elif 0x300 <= code < 0x900 and category == "Mn":
            folded = ""  # Accents, and the optional vowels of Hebrew and Arabic.
        elif category == "Cf" or 0xFE00 <= code <= 0xFE0F:
            folded = " " if character == "\u200b" else ""
        elif category == "So":
            folded = f" {character} "  # An emoji is a word.
        else:
            folded = _PLAIN.get(character, character) if category[0] in "LMN" else " "
        self[code] = folded
        return folded


_FOLDING = _Folding()


def words(text: str) -> list[str]:
    """Without case, accents or punctuation. Unspaced scripts give characters and their pairs."""
    joined = (re.sub("[-,]", "", each) for each in re.findall(_JOINED, text))
    return _folded_words(" ".join([text, *joined]))


def _folded_words(text: str) -> list[str]:
    if text.isascii():
        return re.findall(_ASCII_WORD, text.lower().replace("_", " "))
    text = re.sub("[™℠ʼʻ]", " ", text)  # Unicode would make letters of these.
    folded = normalised("NFKD", text).casefold().translate(_FOLDING)
    found: list[str] = []
    for unspaced, other in re.findall(_RUNS, normalised("NFC", folded)):
        if unspaced:
            found += unspaced
            found += (unspaced[n : n + 2] for n in range(len(unspaced) - 1))
        elif other.isascii():
            found += re.findall(_ASCII_WORD, other)
        else:
            found += re.findall("[^+#]+", other)
    return found


def roots(text: str) -> set[str]:
    """The words that say something, cut so that most endings of any language fall away."""
    telling = (word for word in words(text) if word not in english.STOP_WORDS)
    return {
        word if word.isdigit() else stem(word)[:_ROOT_CHARS]
        for word in telling
        if len(word) > 2 or word.isdigit() or (len(word) == 2 and is_unspaced(word))
    }


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(f"[{_UNSPACED}]", word) is not None


def is_abjad(word: str) -> bool:
    """Hebrew and Arabic write few vowels, and join small words to the front of the next."""
    return "\u0590" <= word[:1] <= "\u06ff"


def _tokens_of(clause: str) -> Iterator[str]:
    """For matching a name: "v2" is "v 2", and unspaced scripts give only their pairs."""
    found = _folded_words(clause)
    has_pairs = any(len(word) == 2 and is_unspaced(word) for word in found)
    for word in found:
        if word.isalpha() or not word.isascii():
            yield from [] if has_pairs and len(word) == 1 and is_unspaced(word) else [word]
        else:
            yield from re.findall(r"\d+(?:st|nd|rd|th)$|\d+|[a-z]+", word)


def spoken_words(text: str) -> list[str]:
    """The same words, with numbers as digits, without contractions, and `PAUSE` for punctuation."""
    if re.search(english.MAY_RESPELL, text := text.lower()):
        for pattern, replacement in english.RESPELLINGS:
            text = re.sub(pattern, replacement, text)
    clauses = re.split(r"[,;:?!—，；：？！]|\.(?!\w)", text)
    return with_digits([word for clause in clauses for word in (*_tokens_of(clause), PAUSE)][:-1])


@lru_cache(maxsize=50_000)
def stem(word: str, algorithm: str = "english") -> str:
    import Stemmer  # type: ignore[import-not-found]

    return str(Stemmer.Stemmer(algorithm, 0).stemWord(word))  # One is not safe to share.


@cache
def number_words() -> frozenset[str]:
    """In every language that the number parser knows."""
    from text_to_num.lang import LANG

    spelt = (each for language in LANG.values() for each in (*language.NUMBERS, *language.ZERO))
    return frozenset(word for each in spelt for word in words(each) if len(word) > 1) - {"et"}


def joined(first: str, second: str) -> str:
    """Two words as one, so that "guest house" meets "guesthouse" and "draft be" meets "Draft B"."""
    first = "v" if first == "version" else first
    return stem(first + ("1" if second == "one" else second))
