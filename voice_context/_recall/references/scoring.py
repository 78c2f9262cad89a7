"""How well an item fits a request, by its words and, given a model, by its meaning."""

import math
from dataclasses import dataclass
from itertools import islice

from voice_context._recall.references import english
from voice_context._recall.references.hearing import FAINT, readings
from voice_context._recall.references.index import Entry, Index
from voice_context._recall.references.phrase import Request, Term

# The score. One telling word is worth about 1.
SORT = 0.5  # A word such as "email".
INCIDENTAL = 0.4  # A word that does not describe the item.
STATUS = 1.4  # Being cancelled says more than mentioning the word.
WHOLE_NAME = 0.6
HINTED_TYPE = 0.15
WRONG_TYPE = 0.6
OLD = 0.45  # For lying before the current stretch of work.
# The cost of a describing word that the item lacks.
MISSING = 0.15
MISSING_OF_FEW = 0.3  # A noun, when only one other word matched.
MISSING_OF_OLD = 0.5  # In a long history, something always fits in part.
SPECIFIC = 0.6
CONTRADICTING = 1.1  # It narrows down a word that the item has: "the *spring* newsletter".

# Resemblance, on the scale of cosine similarity.
WORDS = 0.05  # For each point that matching words add to the score.
LEANING = 0.02
OLD_UNRELATED = 0.25  # The best of a thousand texts is this much more similar by chance.

_CLEAR = 0.75  # The strength of a word that is the item's own, not just like it.
_PER_WORD = 25


@dataclass(slots=True)
class Fit:
    entry: Entry
    score: float
    resemblance: float
    """What the item has in common with the phrase, whatever speaks against it."""
    matched: frozenset[int]
    """The places of the terms that the item has."""
    complete: bool
    """Whether that includes every describing term."""
    contradicted: bool
    """Whether the phrase asks for another of the same kind."""


class Scorer:
    def __init__(self, request: Request, index: Index, recent: list[Entry]) -> None:
        self.request, self.index, self.recent = request, index, set(recent)
        self.readings = readings(request, index, recent)
        self.weights = {term.place: self._weight(term) for term in request.terms}

    def fit(self, entry: Entry, similarity: float) -> Fit:
        request, old, type = self.request, entry not in self.recent, entry.item.type
        strengths = {term.place: self.strength(term, entry) for term in request.terms}
        clear = {t.place for t in request.terms if t.describing and strengths[t.place] >= _CLEAR}
        matched = frozenset(
            place
            for place, strength in strengths.items()
            if strength > FAINT or (strength and clear & {place - 1, place + 1})
        )
        missing = [t for t in request.terms if t.describing and t.place not in matched]
        against = [t for t in missing if t.word.isdecimal() or clear.intersection(t.qualifies)]

        score = sum(self.weights[place] * strengths[place] for place in matched)
        score += WHOLE_NAME * self._names(entry, matched)
        score += HINTED_TYPE * (type == request.hint or (request.pending and entry.pending))
        score -= WRONG_TYPE * (request.type not in (None, type)) + OLD * old
        for term in missing:
            score -= CONTRADICTING if term in against else _doubt(term, len(matched), old)

        resemblance = similarity + WORDS * sum(self.weights[at] * s for at, s in strengths.items())
        resemblance += LEANING * (type == (request.type or request.hint or request.leaning))
        resemblance -= OLD_UNRELATED * old
        contradicted = bool(against) or (bool(matched) and any(t.specific for t in missing))
        return Fit(entry, score, resemblance, matched, not missing, contradicted)

    def strength(self, term: Term, entry: Entry) -> float:
        """How surely the item has this word: 1 if it is in the title as said."""
        item, best = entry.item, 0.0
        for word, strength in self.readings[term.place].items():
            if word in entry.words:
                best = max(best, strength * entry.words[word])
        statuses = english.STATUS_WORDS.get(term.word, ())
        if item.type != "result" and item.status in statuses:
            best = max(best, STATUS if item.status == statuses[0] else STATUS / 2)
        if item.version > 1 and term.word == str(self.request.version):
            return float(int(term.word) <= item.version)
        return best

    def candidates(self) -> set[Entry]:
        """Recent items, the last to use each word, and those that have the rare words together."""
        found, common = set(self.recent), []
        for words in self.readings.values():
            for word, strength in words.items():
                holders = self.index.postings[word]
                found.update(islice(reversed(holders), int(_PER_WORD * strength**3)))
                if strength == 1 and len(holders) > _PER_WORD:
                    common.append(holders)
        common.sort(key=len)
        shared = list(common[0]) if common else []
        for holders in common[1:]:
            if len(shared) > _PER_WORD:
                shared = [entry for entry in shared if entry in holders] or shared
        return found.union(shared[-_PER_WORD:])

    def _weight(self, term: Term) -> float:
        if term.is_sort or not term.describing:
            return SORT if term.is_sort else INCIDENTAL
        words = self.readings[term.place]
        holders = len(self.index.postings[max(words, key=words.__getitem__)]) if words else 1
        # A flat IDF: a long history must not make a word worthless for today's items.
        return max(0.7, 1 - 0.06 * math.log(holders))

    def _names(self, entry: Entry, matched: frozenset[int]) -> bool:
        """Whether the whole of a draft's name was said, and is more than its sort."""
        if not entry.name or (len(entry.name) == 1 and not self.request.description):
            return False
        return all(any(self.readings[at].get(w, 0) > 0.5 for at in matched) for w in entry.name)


def _doubt(term: Term, matches: int, old: bool) -> float:
    cost = MISSING_OF_OLD if old else MISSING_OF_FEW if term.named and matches < 2 else MISSING
    return max(cost, SPECIFIC * term.specific) * (SORT if term.is_sort else 1)
