"""Text on its way in (decoding, checks) and on its way to a terminal."""

import codecs
import re
import unicodedata

from voice_context import _limits
from voice_context._errors import InputError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,40}m")
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[。！？])|\n")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def encoding_of(data: bytes) -> str | None:
    """UTF-16 or UTF-32, if the first four bytes show it."""
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), None)
    if encoding is None and len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return encoding


def decode(data: bytes, *, partial: bool = False) -> str:
    """Read text as editors save it. `partial` allows it to stop inside a character."""
    encoding = encoding_of(data)
    try:
        text = codecs.getincrementaldecoder(encoding or "utf-8")().decode(data, final=not partial)
    except UnicodeDecodeError:
        text = data.decode(encoding or "cp1252", errors="replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def storable(text: str) -> str:
    """In one Unicode form, without colour codes or what SQLite and JSON cannot carry."""
    text = _UNSTORABLE.sub("\ufffd", _COLOUR_CODE.sub("", text.rstrip("\0")))
    return unicodedata.normalize("NFC", text)


def printable(text: str) -> str:
    """One line that cannot move the cursor or reverse the text around it."""
    return _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, cut at a word where there is one, and marked as cut."""
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit * 2 // 3, limit)
    return text[: space if space > 0 else limit - 1].rstrip() + "…"


def checked(name: str, value: object, limit: int) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {type(value).__name__}.")
    if len(value) > limit:
        raise InputError(f"{name} has {len(value):,} characters; the limit is {limit:,}.")
    return storable(value)


def checked_label(name: str, value: object) -> str:
    if label := checked(name, value, _limits.LABEL_CHARS).strip():
        return label
    raise InputError(f"{name} must not be empty.")
