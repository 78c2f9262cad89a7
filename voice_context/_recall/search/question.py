"""A spoken question taken apart."""

import re
from dataclasses import dataclass
from datetime import datetime

from voice_context._language.english import FORMS, FRAMING_WORDS, LAST_CALL, RECAPPING, STOP_WORDS
from voice_context._language.spoken_time import Span, spoken_times
from voice_context._language.words import is_unspaced, words

_MINOR = 0.3
_MOST_WORDS = 64  # Each costs a query.


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    said: list[str]
    weights: dict[str, float]
    """The words to look for, and how much each counts."""
    topic: frozenset[str]
    """Those of them that are no date, and do not just frame the question."""
    guessed: frozenset[str]
    """The keywords."""
    spans: list[Span]
    asks_when: bool
    only_a_day: bool
    """It has a date and little else: "what did we talk about yesterday?"."""
    has_topic: bool
    """False if it only asks what was said or decided."""
    recap_of: Span | None
    """The time that a question without a topic asks about."""
    asks_last_call: bool

    @property
    def sounds_english(self) -> bool:
        return 4 * sum(word in STOP_WORDS for word in self.said) > len(self.said)


def parse_question(query: str, now: datetime, keywords: str = "") -> Question:
    """`keywords` are further words to look for. No time is read from them."""
    said = words(query)
    spans: list[Span] = []
    date_words: set[str] = set()
    recap_of = None
    for time in spoken_times(text := " ".join(said), now):
        leeway = min(time.slack, max(time.slack / 3, 43_200)) * time.is_age
        spans += [(start - leeway, end + leeway) for start, end in time.spans]
        date_words.update(text[slice(*time.place)].split())
        is_subject = text.endswith(("about ", "for "), 0, time.place[0])
        if not is_subject and (time.looks_back or not date_words.issuperset(said)):
            recap_of = spans[-len(time.spans)]
    last_call = re.search(LAST_CALL, text)
    frame = date_words.union(last_call[0].split() if last_call else ())
    guessed = words(keywords)
    has_topic = any(not (w in STOP_WORDS or w in RECAPPING or w in frame) for w in said + guessed)
    # Only stop words? Then they are what is looked for: "to be or not to be".
    kept = [word for word in said + guessed if word not in STOP_WORDS] or said + guessed
    weights = {word: _MINOR if word in date_words or _is_minor(word) else 1.0 for word in kept}
    best = sorted(weights, key=lambda word: (-weights[word], -len(word)))[:_MOST_WORDS]
    asks_when = "when" in said[:3] or "how long" in text
    return Question(
        text=f"{query} {keywords}".strip(),
        said=said + guessed,
        weights={word: weights[word] for word in best},
        topic=frozenset(word for word in best if weights[word] == 1),
        guessed=frozenset(guessed),
        spans=spans,
        asks_when=asks_when,
        only_a_day=bool(spans) and 1 not in weights.values() and not date_words.issuperset(said),
        has_topic=has_topic,
        recap_of=None if has_topic else recap_of,
        asks_last_call=bool(last_call) and not has_topic,
    )


def forms(word: str) -> tuple[str, ...]:
    return FORMS.get(word, (word,))


def _is_minor(word: str) -> bool:
    return word in FRAMING_WORDS or (len(word) == 1 and is_unspaced(word))
