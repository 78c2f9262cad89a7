"""What the index says of a question's words, speakers and dates."""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass

from voice_context._journal.search import SPEAKER, Filters, SearchIndex
from voice_context._recall.search.question import Question, forms
from voice_context._recall.search.spellings import Respeller, sound_alikes

_PER_WORD = 4_000  # The most documents fetched for one word.
_PER_WORD_HURRIED = 400  # So that a turn takes no longer as the history grows.
_HINTS = 4  # A speaker, a date or a pair of words gets this many times fewer.
_MOST_SPANS = 10
_NAME = 0.1  # A speaker's name in a text is mostly a greeting.


@dataclass(frozen=True, slots=True)
class Postings:
    weight: float
    keys: set[int]
    latest_first: list[int]
    word: str
    """The question's word that they are for. Empty if they only add to others."""
    uses: float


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
    total: int
    """Documents in all."""


def gather(
    index: SearchIndex,
    question: Question,
    filters: Filters,
    limit: int,
    forms_of: Callable[[str], list[str]],
    *,
    skipped: Set[int] = frozenset(),
    is_hurried: bool = False,
) -> Evidence:
    """The `skipped` documents count as not being there."""
    per_word = _PER_WORD_HURRIED if is_hurried else _PER_WORD
    per_hint = per_word // _HINTS
    names: set[str] = set()
    spoken: set[int] = set()
    as_speakers = [SPEAKER + word for word in question.weights]  # Most questions name nobody.
    for word in question.weights if index.holding([as_speakers], filters, 1) else ():
        if keys := index.holding([[SPEAKER + word]], filters, per_hint):
            names.add(word)
            if len(keys) < per_hint or names == question.weights.keys():
                spoken.update(keys)
    dated: set[int] = set()
    for start, end in question.spans[:_MOST_SPANS]:
        dated.update(index.between(start, end, filters, per_hint))
    total = index.last_seq()
    sought = {w: n for w, n in question.weights.items() if not (is_hurried and w in names)}
    terms = _terms(index, sought, names, filters, limit, total, skipped, per_word)
    exact = {word: term.keys for word, term in terms.items()}
    respeller = Respeller(index, question, filters, exact)
    respeller.add_all(names, forms_of, is_hurried=is_hurried)
    for word in respeller.unknown:
        if alike := sound_alikes(word):
            keys = index.holding([[SPEAKER + each for each in alike]], filters, per_hint)
            names.update(alike if keys else ())
            spoken.update(keys)
    found = list(terms.values())
    for term in respeller.terms:
        if keys := sorted(term.keys - skipped, reverse=True):
            weight = term.share * rarity(term.uses, total)
            found.append(Postings(weight, set(keys), keys, term.word, term.uses))
    return Evidence(found, names, spoken - skipped, dated - skipped, respeller.found, total)


def rarity(count: float, total: int) -> float:
    return math.log(1 + (total - count + 0.5) / (count + 0.5))


def _terms(
    index: SearchIndex,
    weights: dict[str, float],
    names: set[str],
    filters: Filters,
    limit: int,
    total: int,
    skipped: Set[int],
    per_word: int,
) -> dict[str, Postings]:
    terms: dict[str, Postings] = {}
    cut = []
    for word, share in weights.items():
        share = _NAME if word in names else share
        cap = max(int(per_word * share), limit) + len(skipped)
        held = index.holding([forms(word)], filters, cap)
        if keys := [key for key in held if key not in skipped] if skipped else held:
            count = float(len(keys))
            if len(held) == cap:
                cut.append(word)
                # Take it to be as common before these documents as among them.
                count *= total / max(total - index.seq_of(keys[-1]) + 1, count)
            terms[word] = Postings(share * rarity(count, total), set(keys), keys, word, count)
    weightiest = sorted(terms, key=lambda word: -terms[word].weight)[:2]
    for word in cut:
        # A common word's older uses matter only beside a weighty word, so only those are fetched.
        partners = [form for other in weightiest if other != word for form in forms(other)]
        if partners and word not in names:
            beside = index.holding([forms(word), partners], filters, per_word // _HINTS)
            terms[word].keys.update(set(beside) - skipped)
    return terms
