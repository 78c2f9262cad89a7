"""What the index says about a question's words, speakers and dates, at a bounded cost."""

import math
import sqlite3
from dataclasses import dataclass

from voice_context._recall.search.question import Question, forms
from voice_context._store import search_index
from voice_context._store.search_index import SPEAKER, Filters

POSTINGS = 1500  # The most documents that one query fetches.
LATER_SECONDS = 7 * 86_400  # What happened on a day is often told in the week after.
_MOST_SPANS = 10


@dataclass(frozen=True, slots=True)
class Term:
    weight: float
    keys: set[int]


@dataclass(frozen=True, slots=True)
class Evidence:
    terms: list[Term]
    """Weightiest first."""
    names: set[str]
    """The question's words that name a speaker."""
    spoken: set[int]
    """What those speakers said."""
    dated: set[int]
    """What is from the named days, or shortly after."""


def gather(db: sqlite3.Connection, question: Question, filters: Filters, limit: int) -> Evidence:
    cap = max(POSTINGS, limit)

    def holding(*groups: tuple[str, ...]) -> list[int]:
        return search_index.holding(db, groups, filters, cap)

    speakers = {word: keys for word in question.weights if (keys := holding((SPEAKER + word,)))}
    found = {word: keys for word in question.weights if (keys := holding(forms(word)))}
    total = search_index.last_seq(db)
    terms = []
    for word, keys in found.items():
        count = len(keys)
        if count == cap:
            count = search_index.count(db, forms(word))
            # Too common to list. Its older uses matter only beside another word of the question.
            others = [form for other in found.keys() - speakers - {word} for form in forms(other)]
            if word not in speakers and (others := others + [SPEAKER + name for name in speakers]):
                keys += holding(forms(word), tuple(others))
        rarity = math.log(1 + (total - count + 0.5) / (count + 0.5))
        share = NAME if word in speakers else question.weights[word]
        terms.append(Term(share * rarity**POWER, set(keys)))
    dated: set[int] = set()
    for start, end in question.spans[:_MOST_SPANS]:
        dated.update(search_index.between(db, start, end, filters, cap))
        dated.update(search_index.between(db, end, end + LATER_SECONDS, filters, cap))
    terms.sort(key=lambda term: -term.weight)
    return Evidence(terms, set(speakers), set().union(*speakers.values()), dated)


NAME = 0.1
POWER = 1.0
