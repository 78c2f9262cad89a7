"""A card number that is given in parts is known as one only by its last."""

from collections.abc import Callable, Sequence

from voice_context._base.masking.card_numbers import card_at_start
from voice_context._base.masking.digit_runs import MASK, digit_runs
from voice_context._base.masking.number_shapes import numbers_in
from voice_context._base.masking.secret_numbers import Topic, card_ended_by
from voice_context._base.masking.secrets_in_talk import mask_turn, parts_in, topic_of

_LEAST_DIGITS = 3


def card_shown_by(
    role: str, text: str, before: Callable[[], Sequence[tuple[str, str]]]
) -> str | None:
    """The digits of a card that this turn, not yet masked, ends or gives whole."""
    for number in numbers_in(text):
        if not number.digits:
            continue
        if card := card_at_start(number.run.groups):
            kept = digit_runs(mask_turn(role, text, before))
            return None if any(card in run.digits for run in kept) else card  # An order's number.
        # First by the digits alone, since working out the topic is slow.
        if number.is_first and card_ended_by(number, Topic(parts=parts_in(role, before()))):
            return card_ended_by(number, topic_of(role, before()))
    return None


def without_parts(text: str, card: str) -> str:
    """Its last four digits alone are no secret."""
    for run in reversed([*digit_runs(text)]):
        if len(run.digits) >= _LEAST_DIGITS and 0 <= card.find(run.digits) < len(card) - 4:
            text = f"{text[: run.start]}{MASK}{text[run.end :]}"
    return text
