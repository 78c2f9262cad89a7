"""How well an item fits the words of a request. One telling word is worth about 1."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from voice_context._recall.references import english
from voice_context._recall.references.hearing import FAINT, readings
from voice_context._recall.references.index import Entry, Index
from voice_context._recall.references.phrase import Request, Term

Meaning = Callable[[Entry], float | None]

SORT = 0.5  # What a word such as "email" is worth.
INCIDENTAL = 0.4  # What a word is worth that does not describe the item.
MISSING = 0.15  # The cost of a describing word that the item lacks,
CONTRADICTING = 1.1  # and of one that narrows down a word that it has: "the *spring* newsletter".
MISSING_OF_FEW = 0.3
SPECIFIC = 0.6
WORDS = 0.05
CONTRADICTED = 0.4
SHARED = 0.2
WHOLE_NAME = 0.6
WRONG_TYPE = 0.6
HINTED_TYPE = 0.15
OLD = 0.45  # The cost of lying before the current stretch of work,
OLD_MISSING = 0.5  # where so much has been said that a partial fit means little.
MEANING = 1.5  # For each unit of cosine similarity above that of unrelated texts.
UNRELATED = 0.35
OLD_UNRELATED = 0.25

_CLEAR = 0.75  # The strength of a word that is the item's own, not just like it.
_PER_WORD = 25


@dataclass(slots=True)
class Fit:
    entry: Entry
    score: float
    meant: float
    """The same by meaning, for when words settle nothing."""
    resemblance: float
    """What it has in common with the phrase, whatever speaks against it. Orders the guesses."""
    matched: frozenset[int]
    """The places of the terms that the item has."""
    complete: bool
    """Whether that includes every describing term."""


class Scorer:
    def __init__(self, request: Request, index: Index, recent: list[Entry]) -> None:
        self.request, self.index, self.recent = request, index, set(recent)
        self.readings = readings(request, index, recent)
        self.weights = {term.place: self._weight(term) for term in request.terms}

    def _weight(self, term: Term) -> float:
        if term.is_sort or not term.describing:
            return SORT if term.is_sort else INCIDENTAL
        words = self.readings[term.place]
        holders = len(self.index.postings[max(words, key=words.__getitem__)]) if words else 1
        # A flat IDF: a long history must not make a word worthless for today's items.
        return max(0.7, 1 - 0.06 * math.log(holders))

    def candidates(self) -> set[Entry]:
        """Recent items, the last to use each word, and those that have the rare words together."""
        found = set(self.recent)
        postings = [self.index.postings[w] for words in self.readings.values() for w in words]
        for holders in postings:
            found.update(islice(reversed(holders), _PER_WORD))
        exact = [
            self.index.postings[word]
            for words in self.readings.values()
            for word, strength in words.items()
            if strength == 1 and len(self.index.postings[word]) > _PER_WORD
        ]
        exact.sort(key=len)
        shared = list(exact[0])[-2000:] if exact else []
        for holders in exact[1:]:
            if len(shared) > _PER_WORD:
                shared = [entry for entry in shared if entry in holders] or shared
        return found.union(shared[-_PER_WORD:])

    def strength(self, term: Term, entry: Entry) -> float:
        item, best = entry.item, 0.0
        for word, strength in self.readings[term.place].items():
            if word in entry.words:
                best = max(best, strength * entry.words[word])
        statuses = english.STATUS_WORDS.get(term.word, ())
        if item.type != "result" and item.status in statuses:
            best = max(best, 1 if item.status == statuses[0] else 0.6)
        if item.version > 1 and term.word == str(self.request.version):
            return float(int(term.word) <= item.version)
        return best

    def fit(self, entry: Entry, similarity: float | None) -> Fit:
        request, old = self.request, entry not in self.recent
        strengths = {term.place: self.strength(term, entry) for term in request.terms}
        clear = {t.place for t in request.terms if t.describing and strengths[t.place] >= _CLEAR}
        matched = frozenset(
            place
            for place, strength in strengths.items()
            if strength > FAINT or (strength and clear & {place - 1, place + 1})
        )
        score = sum(self.weights[place] * strengths[place] for place in matched)
        named = bool(entry.name) and entry.name <= self._said(matched)
        if named and (len(entry.name) > 1 or request.description):
            score += WHOLE_NAME
        missing = [t for t in request.terms if t.describing and t.place not in matched]
        exact = {place for place in matched if strengths[place] >= _CLEAR}
        doubt = OLD_MISSING if old else MISSING if len(matched) > 1 else MISSING_OF_FEW
        contradicted = False
        for term in missing:
            if term.word.isdecimal() or exact.intersection(term.qualifies):
                score, contradicted = score - CONTRADICTING, True
            else:
                score -= max(doubt, SPECIFIC * term.specific) * (SORT if term.is_sort else 1)
        if request.type and entry.item.type != request.type:
            score -= WRONG_TYPE
        if entry.item.type == request.hint or (request.pending and is_pending(entry)):
            score += HINTED_TYPE
        score -= OLD * old
        resemblance = WORDS * sum(self.weights[at] * strengths[at] for at in strengths)
        resemblance += (similarity or 0) - OLD_UNRELATED * old
        meant = -math.inf
        if similarity is not None:
            meant = resemblance - CONTRADICTED * contradicted
            meant -= SHARED * bool(exact and any(term.specific for term in missing))
            if missing:
                score += MEANING * (similarity - UNRELATED)
        return Fit(entry, score, meant, resemblance, matched, not missing)

    def _said(self, places: Iterable[int]) -> set[str]:
        return {word for place in places for word in self.readings[place]}


def is_pending(entry: Entry) -> bool:
    return entry.item.type == "action" and entry.item.status == "active"
