"""What the index says of a question's words, speakers and dates."""

import math
from dataclasses import dataclass

from voice_context._journal.search import SPEAKER, Filters, SearchIndex
from voice_context._recall.search.question import Question, forms
from voice_context._recall.search.spellings import Respeller, sound_alikes

_PER_WORD = 4_000  # The most documents fetched for one word,
_PER_HINT = 1_000  # and for a speaker, a date or a pair of words.
_MOST_SPANS = 10
_NAME = 0.1  # A speaker's name in a text is mostly a greeting.


@dataclass(frozen=True, slots=True)
class Postings:
    weight: float
    keys: set[int]
    latest_first: list[int]


@dataclass(frozen=True, slots=True)
class Evidence:
    terms: list[Postings]
    names: set[str]
    """The question's words that name a speaker."""
    spoken: set[int]
    """What they said, unless that is too much to narrow anything down."""
    dated: set[int]
    """What is from the named days."""
    respelt: set[str]
    """The words that were found in place of the question's."""


def gather(index: SearchIndex, question: Question, filters: Filters, limit: int) -> Evidence:
    names: set[str] = set()
    spoken: set[int] = set()
    for word in question.weights:
        if keys := index.holding([[SPEAKER + word]], filters, _PER_HINT):
            names.add(word)
            if len(keys) < _PER_HINT or names == question.weights.keys():
                spoken.update(keys)
    dated: set[int] = set()
    for start, end in question.spans[:_MOST_SPANS]:
        dated.update(index.between(start, end, filters, _PER_HINT))
    total = index.last_seq()
    terms = _terms(index, question, names, filters, limit, total)
    respeller = Respeller(index, question, filters, {w: term.keys for w, term in terms.items()})
    respeller.add_all(names)
    for word in respeller.unknown:
        if alike := sound_alikes(word):
            keys = index.holding([[SPEAKER + each for each in alike]], filters, _PER_HINT)
            names.update(alike if keys else ())
            spoken.update(keys)
    found = list(terms.values())
    for term in respeller.terms:
        weight = term.share * _rarity(term.uses, total)
        found.append(Postings(weight, term.keys, sorted(term.keys, reverse=True)))
    return Evidence(found, names, spoken, dated, respeller.found)


def _rarity(count: float, total: int) -> float:
    return math.log(1 + (total - count + 0.5) / (count + 0.5))


def _terms(
    index: SearchIndex,
    question: Question,
    names: set[str],
    filters: Filters,
    limit: int,
    total: int,
) -> dict[str, Postings]:
    terms: dict[str, Postings] = {}
    cut = []
    for word, share in question.weights.items():
        share = _NAME if word in names else share
        cap = max(int(_PER_WORD * share), limit)
        if keys := index.holding([forms(word)], filters, cap):
            count = float(len(keys))
            if count == cap:
                cut.append(word)
                # Take it to be as common before these documents as among them.
                count *= total / max(total - index.seq_of(keys[-1]) + 1, count)
            terms[word] = Postings(share * _rarity(count, total), set(keys), keys)
    weightiest = sorted(terms, key=lambda word: -terms[word].weight)[:2]
    for word in cut:
        # A common word's older uses matter only beside a weighty word, so only those are fetched.
        partners = [form for other in weightiest if other != word for form in forms(other)]
        if partners and word not in names:
            beside = index.holding([forms(word), partners], filters, _PER_HINT)
            terms[word].keys.update(beside)
    return terms
