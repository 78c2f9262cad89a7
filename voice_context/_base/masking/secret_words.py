"""Masks passwords and codes with letters in them, where talk gives them as an answer."""

import re
from collections.abc import Callable

from voice_context._base.masking.digit_runs import MASK, compiled
from voice_context._base.masking.number_names import Kind, names_in, subject
from voice_context._base.masking.secret_numbers import Topic
from voice_context._base.masking.talk_words import (
    COPULAS,
    ORDINARY,
    SAME_VALUE,
    content_words,
    plain,
    words_of,
)

_LONGEST_ANSWER = 200
_REACH = 80
_WITH_LETTERS = (Kind.PASSWORD, Kind.CODE)
# Letters and digits together, but not a number with its unit, such as "1990s" or "1080p".
_MIXED = r"""(?<![!-~])["'(]?(?!\d+[a-z]{1,4}\b|\[masked)(?=[!-~]{0,40}?\d)(?=[!-~]{0,40}?[A-Za-z])
    (?P<value>[\w!@\#$%^&*+=-]{5,64}+(?:\.\w[\w!@\#$%^&*+=-]{0,40}+){0,3}+)(?![\w/])"""
_PIECE = r"""[^\s,;"“”]+"""
_SAYS_IT_AGAIN = COPULAS | {"meant", "mean", "heard", "said", "try"}
# These make a sentence of the word before them: "Afraid not", "Nice try", "Drop it".
_ENDS_A_PHRASE = r"\ (?:not|no|non|it|that|this|you|me|so|now|try)\b(?!'s|\ is)"


def _mask_mixed(text: str, topic: Callable[[], Topic]) -> str:
    def masked(match: re.Match[str]) -> str:
        start = match.start("value")
        lead = plain(text[max(0, start - _REACH) : start])
        if start >= _REACH and COPULAS.isdisjoint(words_of(lead[-25:])):
            return match[0]
        names = names_in(lead)
        between = lead[names[-1].end() :] if names else ""
        if names and not content_words(between) and not COPULAS.isdisjoint(words_of(between)):
            kind = subject(names[-1:])
        elif not names and start < _REACH and len(content_words(lead.replace(MASK, ""))) < 2:
            again = not content_words(lead) or compiled(SAME_VALUE).search(
                plain(text[:_LONGEST_ANSWER])
            )
            kind = topic().kind if again or not topic().answered else None
        else:
            return match[0]
        return text[match.start() : start] + MASK if kind in _WITH_LETTERS else match[0]

    return compiled("(?a)" + _MIXED).sub(masked, text)


def _is_ordinary(piece: str) -> bool:
    return ORDINARY.issuperset(words_of(plain(piece))) and not any(map(str.isdigit, piece))


def _mask_plain(role: str, text: str, topic: Callable[[], Topic]) -> str:
    """A reply of a few words, none of which belongs in a sentence."""
    if len(text) > _LONGEST_ANSWER or MASK in text:
        return text
    pieces = list(compiled(_PIECE).finditer(text))
    telling = [n for n, piece in enumerate(pieces) if not _is_ordinary(piece[0])]
    if not telling:
        return text
    value = pieces[telling[0] : telling[-1] + 1]
    start, end = value[0].start(), value[-1].start() + len(value[-1][0].rstrip(".?。"))
    lead, words = plain(text[:start]), [piece[0] for piece in value if len(piece[0]) > 1]
    if len(words) > 5 or any(map(_is_ordinary, words)):
        return text
    if set(content_words(lead)) - {"password", "passphrase"}:
        return text
    lead_words = words_of(lead)
    introduced = bool(lead_words) and lead_words[-1] in _SAYS_IT_AGAIN
    set_apart = not lead_words or lead.rstrip(' "“').endswith((",", ".", ":"))
    set_apart |= bool(lead_words) and lead_words[-1] in ("it", "yes", "yeah", "sure", "ok", "okay")
    if not (introduced or set_apart) or content_words(plain(text[end:])):
        return text
    said = text[start:end]
    if len(said) == 1 and said.isdecimal():
        return text  # `mask_key_press` has decided, knowing the menu.
    if not any(map(str.isdigit, said)):
        # In a script without case the sentence's small words are not known, and passwords are rare.
        caseless = said.lower() == said.upper()
        if caseless or (not introduced and compiled(_ENDS_A_PHRASE).match(plain(text[end:]))):
            return text
    asked = topic()
    if asked.kind is not Kind.PASSWORD or names_in(plain(said)):
        return text
    if asked.answered:
        is_password = introduced and bool(compiled(SAME_VALUE).search(plain(text)))
    else:
        is_password = asked.requested and role == "user" and not text.rstrip().endswith("?")
    return text[:start] + MASK + text[end:] if is_password else text


def mask_words(role: str, text: str, topic: Callable[[], Topic]) -> str:
    return _mask_plain(role, _mask_mixed(text, topic), topic)
