"""Text as the search index sees it. Changing this needs a migration that indexes again."""

import re
import unicodedata

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: no spaces, or none before a word's endings.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af"
)
# Kept as text, which `re` compiles on first use: a hook that writes ASCII never pays for it.
_RUNS = f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)"
_ASCII_WORD = r"[a-z0-9]+(?:(?<=\b[a-z])(?:\+\+|#)(?![a-z0-9]))?"  # C++ and C# are not C.
_JOINED = r"\b[A-Za-z]{1,3}-[A-Za-z]{2,12}\b|\b\d{1,3}(?:,\d{3})++\b"  # e-mail, 1,200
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
    text = " ".join([text, *(re.sub("[-,]", "", each) for each in re.findall(_JOINED, text))])
    if text.isascii():
        return re.findall(_ASCII_WORD, text.lower().replace("_", " "))
    text = re.sub("[™℠ʼʻ]", " ", text)  # Unicode would make letters of these.
    folded = unicodedata.normalize("NFKD", text).casefold().translate(_FOLDING)
    found: list[str] = []
    for unspaced, other in re.findall(_RUNS, unicodedata.normalize("NFC", folded)):
        if unspaced:
            found += unspaced
            found += (unspaced[n : n + 2] for n in range(len(unspaced) - 1))
        elif other.isascii():
            found += re.findall(_ASCII_WORD, other)
        else:
            found += re.findall("[^+#]+", other)
    return found


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(f"[{_UNSPACED}]", word) is not None
