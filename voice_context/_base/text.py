"""Text on its way in (decoding, checks) and on its way out (sentences, cutting)."""

import io
import re
import unicodedata
from itertools import pairwise
from typing import Any, Literal

import orjson

from voice_context._base import limits
from voice_context._base.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_MARKS_IN_A_ROW = 30  # Unicode's own bound for "stream-safe" text (UAX #15).
_COMBINING_CHARS = 200  # More than a letter and so many marks can decompose to.
# In JSON text: some of it that is sound, and then any escapes that are half a character.
_PAIR, _HALF = rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", rb"\\ud[89a-f][0-9a-f]{2}"
_UP_TO_HALF = rb"(?is)((?:[^\\]{1,500}|%b|(?!%b)\\.){0,500}+)((?:(?!%b)%b){0,500}+)" % (
    (_PAIR, _HALF) * 2
)
_STEP_CHARS = 20_000  # A call into C keeps the GIL, and so every call's audio waits for it.
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,40}m")
# A pause, written as an ellipsis, ends nothing. Nor does a line break in the middle of a sentence.
_SENTENCE_END = (
    r"""(?:(?<!\.)\.|[!?؟۔।॥։።။។])["'”’»)]?(?=\s)|[。！？](?![。！？」』”）])"""
    r"|(?=\n[ \t]*(?:\n|[-*•] |\d{1,2}[.)] ))"
)
# A full stop after these may not end a sentence: "Dr.", "J.", "p.m.", "3. März" and "bzw.".
_SHORT_FORM = (
    r"\b(?:[^\W\da-zа-я][a-zа-я]{0,3}|\w|\d\d|approx|ca"
    r"|[b-df-hj-np-tv-xz]{2,3}|[aeiou][b-df-hj-np-tv-xz]{3})\Z"
)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def text_reader(data: bytes, errors: Literal["replace", "strict"]) -> io.TextIOWrapper:
    """Text as editors save it, with "\\n" for every line ending."""
    import chardet  # Slow to load.

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)
    # It names no encoding for plain ASCII with a colour code or a Ctrl+Z.
    return io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8", errors)


def decode(data: bytes) -> str:
    return text_reader(data, "replace").read().lstrip("\ufeff")


def storable(text: str) -> str:
    """In one Unicode form, without colour codes or what SQLite and JSON cannot carry."""
    text = _COLOUR_CODE.sub("", text.rstrip("\0"))
    return normalised("NFC", "".join([_UNSTORABLE.sub("\ufffd", each) for each in _steps(text)]))


def _steps(text: str) -> list[str]:
    return [text[at : at + _STEP_CHARS] for at in range(0, len(text), _STEP_CHARS)]


class _Marks(dict[int, str]):
    """A table for `str.translate`: "m" for what decomposes to a combining mark, else a space."""

    def __missing__(self, code: int) -> str:
        is_mark = unicodedata.combining(unicodedata.normalize("NFKD", chr(code))[0])
        self[code] = "m" if is_mark else " "
        return self[code]


_MARKS = _Marks()


def normalised(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """`unicodedata.normalize` in linear time; alone, it sorts a run of marks in quadratic time.

    A run longer than any language has is broken up by U+034F, which is invisible and meant for it.
    """
    if text.isascii():
        return text
    if form != "NFC":  # This ligature becomes 18 letters; its 100th repeat tells nothing new.
        text = text.replace("\ufdfa", " ", max(text.count("\ufdfa") - 100, 0))
    done, run, last = [], "", ""
    for step in _steps(text):
        marks = run + step.translate(_MARKS)
        runs = re.finditer(f"m{{{_MARKS_IN_A_ROW}}}(?=m)", marks)
        cuts = [0, *(each.end() - len(run) for each in runs), len(step)]
        in_a_row = len(marks) - len(marks.rstrip("m"))
        run = "m" * (in_a_row and (in_a_row - 1) % _MARKS_IN_A_ROW + 1)
        # The end of one step may yet combine with the start of the next.
        last = unicodedata.normalize(
            form, last + "\u034f".join(step[a:b] for a, b in pairwise(cuts))
        )
        done.append(last[:-_COMBINING_CHARS])
        last = last[-_COMBINING_CHARS:]
    return "".join(done) + last


def parse_json(frame: str | bytes | bytearray) -> Any:
    """Reads half a character, which JavaScript leaves when it cuts text, as U+FFFD.

    Raises ValueError for anything else that is not JSON.
    """
    try:
        return orjson.loads(frame)
    except orjson.JSONDecodeError:
        if isinstance(frame, str):
            frame = re.sub("[\ud800-\udfff]", "\ufffd", frame).encode()
    # Each match takes a whole stretch of sound text, so that there are few of them.
    return orjson.loads(re.sub(_UP_TO_HALF, _mended, frame))


def _mended(found: re.Match[bytes]) -> bytes:
    return found[1] + b"\\ufffd" * (len(found[2]) // 6)


def json_copy(value: object) -> Any:
    """The quickest deep copy. Raises TypeError for what JSON cannot carry."""
    return orjson.loads(orjson.dumps(value))


def printable(text: str) -> str:
    """One line that cannot move the cursor or reverse the text around it."""
    return _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends. In doubt two stay together, which is still whole."""
    has_capitals, cuts = not text.islower(), [0]
    for found in re.finditer(_SENTENCE_END, text):
        start, end = found.span()
        following = text[end : end + 5].lstrip()
        if found[0] and found[0][0] in ".!?" and has_capitals and following[:1].islower():
            continue  # As after a quoted question.
        before = text[max(start - 7, 0) : start]
        if found[0] == "." and (following[:1].isdigit() or re.search(_SHORT_FORM, before)):
            continue
        cuts.append(end)
    parts = ((start, text[start:end]) for start, end in pairwise([*cuts, len(text)]))
    return [
        (start + len(part) - len(part.lstrip()), start + len(part.rstrip()))
        for start, part in parts
        if part.strip()
    ]


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def whole_start(text: str, limit: int) -> str:
    """As many whole sentences from the start as fit in `limit` characters, which may be none."""
    if len(text) <= limit:
        return text
    ends = (end for _, end in sentence_spans(text[: limit + 5]) if end <= limit)
    return text[: max(ends, default=0)]


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？", "؟"))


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
    if label := checked(name, value, limits.LABEL_CHARS).strip():
        return label
    raise InputError(f"{name} must not be empty.")
