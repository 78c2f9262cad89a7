"""A person's name as an operator reads, types and seeks it. Any string can be one."""

import heapq
import re
import shlex
import unicodedata
from collections.abc import Callable, Collection

from voice_context._base.text import normalised

# Letters and marks that draw nothing, spaces that a reader would miss, and our own escape.
_EASILY_MISSED = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]|\A | \Z|(?<= ) |<(?=U\+)"
)
_PHONE_NUMBER = re.compile(r"[\d\s()+./\u2010-\u2015-]+")
_WHOLE_NUMBER_DIGITS = 7
_COMPARED, _COMPARED_CHARS = 100, 60


def spelt_out(name: str) -> str:
    """Whole and on one line, with what cannot be seen written like `<U+202E>`."""
    missed = {found.start() for found in _EASILY_MISSED.finditer(name)}
    has_a_twin = normalised("NFC", name) != name  # Which looks the same, and is someone else.
    return "".join(
        f"<U+{ord(char):04X}>"
        if index in missed or not char.isprintable() or (has_a_twin and not char.isascii())
        else char
        for index, char in enumerate(name)
    )


def person_option(name: str) -> str | None:
    """To paste into a shell. None for a name that no command line can carry."""
    if spelt_out(name) == name:
        return f"--person {shlex.quote(name)}"
    if re.search("[\0\ud800-\udfff]", name):
        return None
    escaped = (chr(b) if bytes([b]).isalnum() else f"\\x{b:02x}" for b in name.encode())
    return f"--person $'{''.join(escaped)}'"


def folded(name: str) -> str:
    """Without case, accents, spaces or what cannot be seen."""
    plain = "".join(normalised("NFKD", name).casefold().split())
    if plain.isascii():
        return plain
    return "".join(c for c in plain if c.isprintable() and not unicodedata.combining(c))


def finder(text: str) -> Callable[[str], object]:
    """A test of whether a folded name has that text, or that number however it is punctuated."""
    sought = folded(text)
    if _PHONE_NUMBER.fullmatch(sought) and (digits := re.sub(r"\D", "", sought)):
        if len(digits.lstrip("0")) >= _WHOLE_NUMBER_DIGITS:
            digits = digits.lstrip("0")  # 020 7946 0958 is stored as +44 20 7946 0958.
        sought = "[()+./\u2010-\u2015-]*".join(digits)
    else:
        sought = re.escape(sought)
    return re.compile(sought).search


def nearest(text: str, names: Collection[str], count: int) -> list[str]:
    """Of folded names, those that may have been meant, best first."""
    from difflib import get_close_matches

    sought = folded(text)
    starts = range(min(len(sought), _COMPARED_CHARS))
    pairs = {sought[start : start + 2] for start in starts}
    # Comparing is slow, so only those with the most in common are compared.
    likely = heapq.nlargest(_COMPARED, names, lambda name: sum(map(name.__contains__, pairs)))
    close = get_close_matches(sought, likely, count)
    return list(dict.fromkeys([*close, *filter(finder(text), likely)]))[:count]
