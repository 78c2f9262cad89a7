"""Masks the numbers that are secrets: by their name, their shape, or the question they answer."""

import re
from collections.abc import Callable
from typing import NamedTuple

from voice_context._base.masking.card_numbers import card_at_start, may_start_a_card
from voice_context._base.masking.digit_runs import MASK, compiled
from voice_context._base.masking.number_names import THINGS, Kind, kind_of, names_in, subject
from voice_context._base.masking.number_shapes import (
    AMOUNT,
    SENTENCE_END,
    Number,
    has_secret_shape,
    numbers_in,
)
from voice_context._base.masking.talk_words import (
    COPULAS,
    ORDINARY,
    PAYING,
    PREPOSITIONS,
    SAME_VALUE,
    content_words,
    words_of,
)


class Topic(NamedTuple):
    """What the turns before say about a number that comes now."""

    kind: Kind | None = None
    requested: bool = False  # Asked for in so many words, and not just mentioned.
    answered: bool = False
    parts: tuple[str, ...] = ()  # The digits that ended the speaker's last turns.
    known: frozenset[str] = frozenset()  # Numbers that were stored as harmless.
    choices: frozenset[str] = frozenset()  # The keys of a menu that waits for its answer.


_CUES = ("pin", "code", "otp", "cvv", "cvc", "ssn", "social")
_IN_A_LIST = ("", "and", "or")
_LENGTHS = {
    Kind.CODE: range(4, 11),
    Kind.CVV: range(3, 11),
    Kind.SSN: range(9, 11),
    Kind.CARD: range(4, 27),
    Kind.PASSWORD: range(4, 27),
}
_ANSWER_LENGTHS = _LENGTHS | {Kind.CODE: range(2, 9), Kind.CVV: range(3, 9), Kind.SSN: range(3, 10)}
_SAID_OF_SOMETHING = r"""\b(?:my|your|our|the|his|her|their)
    \ (?!(?:new\ |old\ )?(?:one|code|digits|number|rest|answer|other|last|next|first)\b)
    (?:\w{1,20}\ ){0,2}\w{1,20}(?:\ is|\ was|'s)\W*$"""

_BEFORE_A_VERB = r"(?:^|[.!?]|\b(?:please|you|just))\ ?$"
_PINNED_WHERE = r"\ (?:to|onto|on|at)\ (?:the|my|your|our|this|that)\ (?!key|phone|card|account)"


def _shields(name: str, between: str) -> bool:
    """It takes a plain statement to keep a card's or an SSN's shape: not "charge the order to"."""
    words = words_of(between)
    if compiled(rf"\d|\w.*(?:{SENTENCE_END})").search(between) or compiled(PAYING).search(between):
        return False
    if name in THINGS:
        return (
            len(between) < 10 and not compiled(r"[,.!?]").search(between) and set(words) <= COPULAS
        )
    return not content_words(between) or (len(words) < 8 and words[-1] in COPULAS)


def _links(name: re.Match[str], number: Number) -> bool:
    """Whether the words between a name and a number say that the one is the other."""
    between = name.string[name.end() :]
    words, content = words_of(between), content_words(between)
    closes_clause = not content_words(number.clause()[1])
    if kind_of(name) is Kind.IDENTIFIER and has_secret_shape(number):
        return _shields(name[0], between)
    if not content:
        if name[0] != "pin" or number.after_capitals or between.strip() or closes_clause:
            return True
        # Also a verb and a mark on a map: "pin 2024 results".
        lead = name.string[: name.start()]
        if compiled(_BEFORE_A_VERB).search(lead) and compiled(_PINNED_WHERE).match(number.after):
            return False
        owned = lead.endswith(("my ", "your ", "the ", "new "))
        return owned or words_of(number.after)[0] in ORDINARY
    if len(content) > 6 or compiled(SENTENCE_END).search(between):
        return False
    since_content = words[len(words) - words[::-1].index(content[-1]) :]
    describes = words[0] in PREPOSITIONS or words[0] in ("that", "which", "i", "you", "we")
    if not describes and compiled(_SAID_OF_SOMETHING).search(between):
        return False
    if kind_of(name) is Kind.CARD and not describes:  # Much else is said of a card.
        return content[0] in ("starts", "begins", "starting", "beginning")
    if not COPULAS.isdisjoint(since_content):
        return words[0] in ORDINARY or "is" not in words  # Not "the PIN reader is".
    is_year = bool(compiled(r"(?:19|20)\d\d").fullmatch(number.digits))
    if content[-1] in ("to", "from"):  # "Change the PIN to"
        return (closes_clause or number.after == " to ") and kind_of(name) is not Kind.CARD
    if content[-1] in PREPOSITIONS or not closes_clause or is_year:
        return False
    # "The PIN for the garage: ", or a language whose "is" is not known.
    return len(words) < 5 if describes else len(words) < 3 and words[0] not in ORDINARY


def name_of(number: Number) -> Kind | None:
    names = names_in(number.before)
    if names and _links(names[-1], number):
        # "The PIN for room 1204", and "pay the order by card".
        if len(number.digits) > 12 or not number.before[names[-1].end() :].strip(" #"):
            return kind_of(names[-1])
        ends = compiled(SENTENCE_END).finditer(number.before, 0, names[-1].start())
        start = max((end.end() for end in ends), default=0)
        return subject([name for name in names if name.start() >= start])
    if said := compiled(r"\ (?:is|was|that's|as)\ (?:my|the|your)\ ").match(number.after):
        names = names_in(number.after[said.end() :])
        if names and names[0].start() < 10:
            return subject(names)
    return None


def _fits_name(number: Number, kind: Kind, in_talk: bool) -> bool:
    digits = number.digits
    if kind is Kind.CARD:
        # Four digits straight after "card" are its last four.
        is_start = len(digits) > 4 or not compiled(r"(?:card|visa|amex)\W*$").search(number.before)
        if not (in_talk and is_start and may_start_a_card(digits)):
            return False
    lengths = _ANSWER_LENGTHS[kind] if in_talk and kind is Kind.SSN else _LENGTHS[kind]
    return len(digits) in lengths and not number.is_quantity()


def _is_an_answer(number: Number, topic: Topic) -> bool:
    """Whether the number is given by itself, and not as part of a sentence about other things."""
    lead, tail = number.clause()
    lead_words = words_of(lead)
    if lead_words and lead_words[-1] in PREPOSITIONS - {"by"} and not lead.endswith(" it to "):
        return False
    if compiled(_SAID_OF_SOMETHING).search(lead):
        return False
    others = len(content_words(lead)) + len(content_words(tail))
    spelled = len(number.run.groups) > 2 and max(map(len, number.run.groups)) == 1
    if len(number.digits) < 3:
        return not others and not content_words(number.after) and "'m" not in lead_words
    if not others or spelled:
        return True
    if topic.answered:
        return others < 4 and bool(compiled(SAME_VALUE).search(f"{number.before}0{number.after}"))
    if not topic.requested:
        return others < 2 and (topic.kind is not Kind.CARD or len(number.digits) > 4)
    return others < 4 or not content_words(lead) or not COPULAS.isdisjoint(lead_words[-2:])


def _fits_topic(number: Number, topic: Topic) -> bool:
    kind, digits = topic.kind, number.digits
    if kind is None or not kind.is_secret:
        return False
    if compiled(AMOUNT).fullmatch(number.written) and (topic.answered or not topic.requested):
        return False
    if kind is Kind.UNKNOWN_SECRET or (topic.answered and kind in (Kind.CARD, Kind.SSN)):
        fits = len(digits) < 27  # A later part.
    else:
        fits = len(digits) in _ANSWER_LENGTHS[kind]
        fits &= kind is not Kind.CARD or len(digits) > 12 or may_start_a_card(digits)
        fits &= len(digits) > 2 or topic.requested
    return fits and _is_an_answer(number, topic)


def _is_secret_in_context(number: Number, topic: Topic) -> bool:
    if has_secret_shape(number):
        corrected = not topic.answered or compiled(SAME_VALUE).search(number.before)
        by_itself = len(content_words(number.before)) < 3 and _is_an_answer(number, topic)
        paying = compiled(PAYING).search(number.before)
        asked_for = topic.kind is Kind.IDENTIFIER and corrected and by_itself and not paying
        return not (asked_for or number.digits in topic.known)
    return bool(card_ended_by(number, topic)) or _fits_topic(number, topic)


def card_ended_by(number: Number, topic: Topic) -> str | None:
    """The digits of a card whose first parts ended the speaker's last turns."""
    if number.is_first and topic.kind is not Kind.IDENTIFIER:
        for n in range(len(topic.parts)):
            earlier = "".join(topic.parts[n:])
            if len(earlier) < 16 and (card := card_at_start([earlier, *number.run.groups])):
                return card
    return None


def _follows_on(number: Number) -> bool:
    """Straight after a secret: "4821, no sorry, 4828", or "from 4821 to 4828"."""
    if content_words(number.before) in (["to"], ["or"], ["new", "one"], ["old", "one"]):
        return not number.is_quantity()
    corrected = compiled(SAME_VALUE).search(number.before) and len(content_words(number.before)) < 2
    return bool(corrected) and not number.is_quantity()


def mask_numbers(text: str, topic: Callable[[], Topic] | None = None) -> str:
    """`topic` is given for a turn of talk, and called only for a number that it could decide."""
    kept, position, after_secret, identifier_length = [], 0, False, 0
    for number in numbers_in(text):
        if not number.digits:
            after_secret, identifier_length = False, 0
            continue
        shaped = has_secret_shape(number)
        cued = any(cue in number.before or cue in number.after for cue in _CUES)
        name = name_of(number) if topic or shaped or cued else None
        if len(number.digits) == identifier_length and number.before.strip(" ,") in _IN_A_LIST:
            name = Kind.IDENTIFIER
        identifier_length = len(number.digits) if name is Kind.IDENTIFIER else 0
        if name is Kind.IDENTIFIER:
            secret = False
        elif name:
            secret = shaped or (name.is_secret and _fits_name(number, name, bool(topic)))
        elif after_secret and len(number.digits) in range(3, 11) and _follows_on(number):
            secret = True
        elif topic and (shaped or not number.is_quantity()):
            secret = _is_secret_in_context(number, topic())
        else:
            secret = shaped
        if secret:
            kept += [text[position : number.run.start], MASK]
            position = number.run.end
        after_secret = secret
    return "".join([*kept, text[position:]])
