"""What the index says about a question's words, speakers and dates, at a bounded cost."""

import math
import sqlite3
from dataclasses import dataclass

from voice_context._recall.search.question import Question, forms
from voice_context._store import search_index
from voice_context._store.search_index import SPEAKER, Filters

LATER_SECONDS = 7 * 86_400  # What happened on a day is often told in the week after.
_PER_WORD = 4_000  # The most documents fetched for one word,
_PER_HINT = 1_000  # and for a speaker, a date or a pair of words.
_MOST_SPANS = 10
_NAME = 0.1  # A speaker's name in a text is mostly a greeting.


@dataclass(frozen=True, slots=True)
class Term:
    weight: float
    keys: set[int]
    latest_first: list[int]


@dataclass(frozen=True, slots=True)
class Evidence:
    terms: list[Term]
    names: set[str]
    """The question's words that name a speaker."""
    spoken: set[int]
    """What they said, unless that is too much to narrow anything down."""
    dated: set[int]
    """What is from the named days."""
    later: set[int]
    """What is from shortly after them."""


def gather(db: sqlite3.Connection, question: Question, filters: Filters, limit: int) -> Evidence:
    names: set[str] = set()
    spoken: set[int] = set()
    for word in question.weights:
        if keys := search_index.holding(db, [[SPEAKER + word]], filters, _PER_HINT):
            names.add(word)
            if len(keys) < _PER_HINT or names == question.weights.keys():
                spoken.update(keys)
    dated: set[int] = set()
    later: set[int] = set()
    for start, end in question.spans[:_MOST_SPANS]:
        dated.update(search_index.between(db, start, end, filters, _PER_HINT))
        later.update(search_index.between(db, end, end + LATER_SECONDS, filters, _PER_HINT))
    terms = _terms(db, question, names, filters, limit)
    return Evidence(terms, names, spoken, dated, later - dated)


def _terms(
    db: sqlite3.Connection, question: Question, names: set[str], filters: Filters, limit: int
) -> list[Term]:
    total = search_index.last_seq(db)
    terms: dict[str, Term] = {}
    cut = []
    for word, share in question.weights.items():
        share = _NAME if word in names else share
        cap = max(int(_PER_WORD * share), limit)
        if keys := search_index.holding(db, [forms(word)], filters, cap):
            count = float(len(keys))
            if count == cap:
                cut.append(word)
                # Take it to be as common before these documents as among them.
                count *= total / max(total - search_index.seq_of(db, keys[-1]) + 1, count)
            rarity = math.log(1 + (total - count + 0.5) / (count + 0.5))
            terms[word] = Term(share * rarity, set(keys), keys)
    weightiest = sorted(terms, key=lambda word: -terms[word].weight)[:2]
    for word in cut:
        # A common word's older uses matter only beside a weighty word, so only those are fetched.
        partners = [form for other in weightiest if other != word for form in forms(other)]
        if partners and word not in names:
            beside = search_index.holding(db, [forms(word), partners], filters, _PER_HINT)
            terms[word].keys.update(beside)
    return list(terms.values())
