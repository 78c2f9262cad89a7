"""Masks the secrets of a turn, read with the turns before it.

Earlier turns are seen as they were stored, so a secret that was given is known only by its mask.
"""

from collections.abc import Callable, Sequence
from functools import cache

from voice_context._base.masking.digit_runs import MASK, compiled, digit_runs
from voice_context._base.masking.key_presses import mask_key_press, menu_choices
from voice_context._base.masking.number_names import THINGS, Kind, names_in, subject
from voice_context._base.masking.number_shapes import SENTENCE_END
from voice_context._base.masking.secret_numbers import Topic, mask_numbers
from voice_context._base.masking.secret_words import mask_words
from voice_context._base.masking.secrets import mask_keys, mask_named_values
from voice_context._base.masking.talk_words import (
    PAYING,
    REQUESTS,
    SAME_VALUE,
    content_words,
    plain,
    words_of,
)

_TAIL_CHARS = 600  # What is answered stands at the end of a turn.
_SENTENCE = rf"(?s).+?(?:{SENTENCE_END}|$)"
# A question about a secret that does not ask for it.
_ABOUT_IT = r"""^\W*(?:did|does|is|was|has|are|were|have|would|do\ you\ want|why|where|who)\b
    |\b(?:reset|forgot\w*|change|never|don't)\ (?:\w{1,12}\ ){0,3}?(?:your|the)\ pass"""
_START_OVER = r"\b(?:again|once\ more|one\ more\ time|repeat|re-?enter|retry)\b"
_MOST_PASSES = 4
_LAST_PART = r"\b(?:last|final)\ (?:four|4)\b(?!.*\ of\ )"


def _after_sentence(topic: Topic, role: str, sentence: str) -> Topic:
    is_question = sentence.endswith(("?", "？", "؟"))
    asks = is_question or not REQUESTS.isdisjoint(words_of(sentence.replace("you need", "")))
    same_value = compiled(SAME_VALUE).search(sentence)
    is_open = bool(topic.kind and topic.kind.is_secret and topic.requested and not topic.answered)
    in_parts = topic.answered and topic.kind in (Kind.CARD, Kind.SSN, Kind.UNKNOWN_SECRET)
    if in_parts and asks and compiled(_LAST_PART).search(sentence):
        return topic
    names = names_in(sentence)
    kind = subject(names)
    if kind is Kind.IDENTIFIER and all(name[0] in THINGS for name in names):
        kind = Kind.QUANTITY  # "How will you pay for the order?" must not shield a card number.
    if kind:
        unnamed = sentence[: names[0].start()] + sentence[names[0].end() :]
        asks |= content_words(unnamed) in ([], ["your"])  # "And your password"
        explains = not asks or (same_value and not is_question)
        if is_open and explains and kind in (Kind.CARD, Kind.IDENTIFIER, Kind.QUANTITY):
            return topic  # "It is printed on your card."
        requested = asks and role != "user" and not compiled(_ABOUT_IT).search(sentence)
        return Topic(kind, requested)
    if topic.kind is Kind.IDENTIFIER and compiled(PAYING).search(sentence):
        return Topic()
    if role == "user":
        return topic
    if same_value:
        if topic.kind is not Kind.PASSWORD:
            return topic._replace(requested=topic.requested or asks)
        return topic._replace(answered=False) if compiled(_START_OVER).search(sentence) else topic
    content = content_words(sentence.replace(MASK, ""))
    moves_on = len(content) > (0 if asks else 1 if topic.answered else 4)
    return Topic() if moves_on and (asks or not is_open) else topic


def _after_turn(topic: Topic, role: str, text: str) -> Topic:
    before = topic
    for sentence in compiled(_SENTENCE).findall(text):
        topic = _after_sentence(topic, role, sentence.strip())
        if MASK in sentence:
            if not (topic.kind and topic.kind.is_secret):
                bare = len(content_words(sentence.replace(MASK, ""))) < 2
                topic = Topic(Kind.UNKNOWN_SECRET) if bare else topic
            topic = topic._replace(answered=True)
        elif topic.kind is Kind.IDENTIFIER and any(len(r.digits) > 2 for r in digit_runs(sentence)):
            topic = topic._replace(answered=True)
    # "That did not work for me. Try again."
    if topic.kind is None and compiled(SAME_VALUE).search(text[-40:]):
        return before
    return topic


def parts_in(role: str, turns: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    parts: list[str] = []
    for speaker, text in turns:
        runs = list(digit_runs(text))
        if speaker == role and runs and not content_words(text[runs[-1].end :]):
            parts.append(runs[-1].digits)
        elif len(content_words(text)) > 2 and not compiled(SAME_VALUE).search(text):
            parts = []
    return tuple(parts)


def topic_of(role: str, stored: Sequence[tuple[str, str]]) -> Topic:
    turns = [(speaker, plain(text[-_TAIL_CHARS:])) for speaker, text in stored]
    topic = Topic()
    choices: set[str] = set()
    for speaker, text in turns:
        topic = _after_turn(topic, speaker, text)
        choices = set() if speaker == "user" else choices | menu_choices(text)
    known = frozenset(run.digits for _, text in turns for run in digit_runs(text))
    return topic._replace(parts=parts_in(role, turns), known=known, choices=frozenset(choices))


def mask_turn(role: str, text: str, before: Callable[[], Sequence[tuple[str, str]]]) -> str:
    """All that `mask` does, decided with the turns before.

    `before` gives the last few turns as stored, oldest first, as (role, text). It is called at most
    once, and only for a text with a number in it or one that could be a password.
    """
    topic = cache(lambda: topic_of(role, before()))
    text = mask_key_press(text, topic)
    # A new mask changes what the words beside it are read with, so go on until none is added.
    for _ in range(_MOST_PASSES):
        masked = mask_words(role, mask_named_values(mask_numbers(mask_keys(text), topic)), topic)
        if masked == text:
            break
        text = masked
    return text
