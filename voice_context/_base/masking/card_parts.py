"""A card number that is given in parts is known as one only by its last."""

from collections.abc import Callable, Sequence

from voice_context._base.masking.card_numbers import card_at_start
from voice_context._base.masking.digit_runs import MASK, digit_runs
from voice_context._base.masking.number_shapes import Number, numbers_in
from voice_context._base.masking.secret_numbers import Topic, card_ended_by, name_of
from voice_context._base.masking.secrets_in_talk import mask_turn, parts_in, topic_of
from voice_context._base.masking.talk_words import content_words

_LEAST_DIGITS = 3
_BEYOND_CHANCE_DIGITS = 6


def card_shown_by(
    role: str, text: str, before: Callable[[], Sequence[tuple[str, str]]]
) -> str | None:
    """The digits of a card that this turn, not yet masked, ends or gives whole."""
    for number in numbers_in(text):
        if card := card_at_start(number.run.groups):
            kept = digit_runs(mask_turn(role, text, before))
            if not any(card in run.digits for run in kept):  # Else it is an order's number.
                return card
        elif (
            number.is_first
            and number.digits
            and not _is_something_else(number)  # One in ten of any digits pass a card's check.
            # First by the digits alone, since working out the topic is slow.
            and card_ended_by(number, Topic(parts=parts_in(role, before())))
            and (card := card_ended_by(number, topic_of(role, before())))
        ):
            return card
    return None


def without_parts(text: str, card: str) -> str:
    for number in reversed([*numbers_in(text)]):
        if _is_part(number, card):
            text = f"{text[: number.run.start]}{MASK}{text[number.run.end :]}"
    return text


def _is_part(number: Number, card: str) -> bool:
    """Its last four digits alone are no secret, and it has some short numbers by chance."""
    length = len(number.digits)
    if length < _LEAST_DIGITS or not 0 <= card.find(number.digits) < len(card) - 4:
        return False
    if length == _LEAST_DIGITS and any(map(content_words, number.clause())):
        return False
    return length >= _BEYOND_CHANCE_DIGITS or not _is_something_else(number)


def _is_something_else(number: Number) -> bool:
    """By the words beside it: a price, an address, an order's number."""
    return number.is_quantity() or bool((name := name_of(number)) and not name.is_secret)
