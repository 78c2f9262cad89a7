"""A spoken question, taken apart."""

from dataclasses import dataclass
from datetime import datetime

from voice_context._recall.search.dates import Span, named_dates
from voice_context._recall.search.english import FORMS, FRAMING_WORDS, STOP_WORDS
from voice_context._store.search_words import is_unspaced, words

_MINOR = 0.3
_MOST_WORDS = 64  # Each costs a query.


@dataclass(frozen=True, slots=True)
class Question:
    weights: dict[str, float]
    """The words to look for, and how much each counts."""
    spans: list[Span]
    asks_when: bool
    only_a_day: bool
    """It has a date and no topic: "what did we talk about yesterday?"."""


def parse(query: str, now: datetime) -> Question:
    said = words(query)
    spans, date_words = named_dates(said, now)
    # Only stop words? Then they are what is looked for: "to be or not to be".
    kept = [word for word in said if word not in STOP_WORDS] or said
    weights = {word: _MINOR if word in date_words or _is_minor(word) else 1.0 for word in kept}
    best = sorted(weights, key=lambda word: (-weights[word], -len(word)))[:_MOST_WORDS]
    asks_when = "when" in said[:3] or "how long" in " ".join(said)
    only_a_day = bool(spans) and max(weights.values()) < 1 and not date_words.issuperset(said)
    return Question({word: weights[word] for word in best}, spans, asks_when, only_a_day)


def forms(word: str) -> tuple[str, ...]:
    return FORMS.get(word, (word,))


def _is_minor(word: str) -> bool:
    return word in FRAMING_WORDS or (len(word) == 1 and is_unspaced(word))
