"""Masks a secret that comes one digit a turn, as a keypad reports it."""

from collections.abc import Callable

from voice_context._base.masking.digit_runs import MASK, compiled, digit_runs
from voice_context._base.masking.number_names import Kind
from voice_context._base.masking.secret_numbers import Topic
from voice_context._base.masking.talk_words import content_words, plain, words_of

_LONGEST_REPORT = 40
_BEFORE_A_CHOICE = r"""\b(?:press|dial|say|option|drücken\ sie(?:\ die)?|pulse|marque|oprima|tapez)
    \ $"""
_AFTER_A_CHOICE = r"\ (?:for|if|to(?!\ \w+[ -]digit)|für|para|pour)\b"


def menu_choices(text: str) -> set[str]:
    """The keys that a lower-case prompt offers: "press 1", "2 for billing"."""
    return {
        run.digits
        for run in digit_runs(text)
        if not text.startswith((" digit", " at a time"), run.end)  # "Say one digit at a time"
        and (
            compiled(_BEFORE_A_CHOICE).search(text, 0, run.start)
            or compiled(_AFTER_A_CHOICE).match(text, run.end)
        )
    }


def mask_key_press(text: str, topic: Callable[[], Topic]) -> str:
    runs = list(digit_runs(text)) if len(text) <= _LONGEST_REPORT else []
    if len(runs) != 1 or len(runs[0].digits) != 1:
        return text
    run = runs[0]
    lead, written, tail = text[: run.start], plain(text[run.start : run.end]), text[run.end :]
    # A digit's name is also an ordinary word: "one moment", "that one", "oh".
    other_words = content_words if written.isdecimal() else words_of
    if written == "oh" or other_words(plain(lead)) or words_of(plain(tail)):
        return text
    asked = topic()
    if not (asked.kind and asked.kind.is_secret) or run.digits in asked.choices:
        return text
    # A card or a password is often just talked about; a code that is named is mostly wanted.
    is_secret = asked.requested or asked.answered or asked.kind in (Kind.CODE, Kind.CVV)
    return lead + MASK + tail if is_secret else text
