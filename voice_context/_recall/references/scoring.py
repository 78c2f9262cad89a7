"""How well an item fits: to rank it, and to know whether a match may be claimed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from voice_context._language import english
from voice_context._language.words import PAUSE, is_unspaced, joined, spoken_words, stem
from voice_context._recall.day import gives_a_name
from voice_context._recall.references.index import Candidate, Index, name_of, stems_of
from voice_context._recall.references.phrase import Phrase, Term, is_content

# What each signal adds to an item's score, in log odds: without the embedding model, and with it.
# Fitted by `benchmarks/data/fit_references.py`; refit after changing what a signal means.
WEIGHTS: dict[str, tuple[float, float]] = {
    "base": (-1.3, -2.8),
    # A word that the item has.
    "same": (2.0, 1.2),
    "alike": (0.4, 0.2),  # Misheard, or in another form.
    "label": (4.2, 3.8),  # A number or a letter.
    "status": (4.0, 3.8),
    "remark": (3.5, 3.7),  # The person used it just after the item appeared.
    "sort": (1.6, 0.4),  # A word such as "email".
    "incidental": (1.3, 0.8),  # A word that is only said about the item.
    "share": (1.7, 3.9),  # Of the describing words, the part that it has.
    "whole name": (2.8, 3.0),
    # A describing word that the item lacks.
    "no label": (-6.2, -5.5),
    "no sort": (-1.1, -1.4),
    "no proper name": (-3.3, -2.6),
    "no qualifier": (-2.3, -2.3),  # It narrows down a word that the item has: "the *spring* menu".
    "no word of another": (-0.7, -1.0),  # Another item has it.
    "no other word": (-0.3, -0.2),
    # The form of the sentence.
    "definite": (0.4, 0.0),  # A word that the item has comes after "the", "that" or the like.
    "question": (0.2, 0.1),  # The same, in a question.
    "doubted": (-1.4, -1.3),  # "Did you…?" leaves open whether there is such an item.
    "own affairs": (-0.6, -0.4),  # A statement with "I" in it.
    "presumed": (0.7, 0.8),  # "The one where…" takes for granted that there is one.
    "wrong type": (-1.9, -1.0),
    # The item lies before the current stretch of work, where something always fits in part.
    "old": (-1.2, -0.9),
    "old, in part": (-1.9, -2.1),
    # Meaning, as cosine similarity.
    "similarity": (0, 5.8),
    "lead": (0, 9.5),  # Over the other items.
}

_MOST_KEYWORDS = 24
_SHARED_REMARK = 0.9  # What a remark counts for an item that it did not follow directly.
_MOST_LEAD = 0.25  # Beyond this, meaning would overrule words.


@dataclass(slots=True)
class Fit:
    candidate: Candidate
    signals: dict[str, float]
    matched: frozenset[int]
    """The places of the terms that the item has."""
    complete: bool
    """Whether that includes every describing term."""
    score: float
    """The log odds that the phrase means this item rather than nothing recorded."""


class Scorer:
    def __init__(self, request: Phrase, index: Index) -> None:
        self.request, self.index, self.recent = request, index, set(index.stretch)
        self.readings = {term.place: index.readings(term.word) for term in request.terms}
        for place, (first, second) in enumerate(pairwise(request.words)):
            # "Guest house" is "guesthouse", but "update D" is not "updated".
            if PAUSE not in (first, second) and (pair := joined(first, second)) != stem(first):
                for at in self.readings.keys() & {place, place + 1}:
                    self.readings[at].setdefault(pair, 1)
        self._sought = {word for readings in self.readings.values() for word in readings}

    def ranks(self, keywords: str) -> dict[Candidate, float]:
        """The rarity of the words that each item has. Nothing here depends on the language."""
        guessed = dict.fromkeys(filter(is_content, spoken_words(keywords)))
        ranks: dict[Candidate, float] = defaultdict(float)
        words = [(term.word, self.readings[term.place]) for term in self.request.terms]
        words += [(word, self.index.readings(word)) for word in list(guessed)[:_MOST_KEYWORDS]]
        sought = {each for _, readings in words for each in readings}
        holders = [
            each
            for each in self.index.all
            if not (sought.isdisjoint(each.words) and sought.isdisjoint(each.remarked))
        ]
        for word, readings in words:
            worth = {each: n * self.index.rarity(each) for each, n in readings.items()}
            for candidate in holders:
                if held := worth.keys() & candidate.words:
                    ranks[candidate] += _substance(word) * max(map(worth.__getitem__, held))
                elif held := worth.keys() & candidate.remarked:
                    share = 1 if candidate.entry.remarks else _SHARED_REMARK
                    ranks[candidate] += share * _substance(word) * max(map(worth.__getitem__, held))
        return ranks

    def fits(self, similar: Mapping[str, float]) -> list[Fit]:
        """Best first. `similar` has cosines by id."""
        # Against the fourth nearest, so that two or three equally near items all stand out.
        usual = min(sorted(similar.values(), reverse=True)[:4], default=0)
        by_status = any(term.word in english.STATUS_WORDS for term in self.request.terms)
        fits = [
            self._fit(each, similar.get(each.item.id), usual)
            for each in self.index.all
            if by_status
            or similar.get(each.item.id, -1) > usual
            or not self._sought.isdisjoint(each.words)
            or self._nicknames(each)
        ]
        return sorted(fits, key=lambda fit: (round(fit.score, 6), fit.candidate.order))[::-1]

    def strength(self, term: Term, candidate: Candidate) -> float:
        """How surely the item has this word."""
        item, readings = candidate.item, self.readings[term.place]
        of_results = "result" in (item.type, self.request.type)  # Every result is "finished".
        if not of_results and item.status in english.STATUS_WORDS.get(term.word, ()):
            return 1
        if item.version > 1 and term.word == str(self.request.version):
            return int(term.word) <= item.version
        return max(map(readings.__getitem__, readings.keys() & candidate.words), default=0)

    def _nicknames(self, candidate: Candidate) -> frozenset[str]:
        """Only a remark that names can claim a match: most are about something else, and in a
        call the phrase itself is one."""
        if self._sought.isdisjoint(candidate.remarked):
            return frozenset()
        said = stems_of(turn.text for turn in candidate.entry.remarks if gives_a_name(turn.text))
        return frozenset(word for word in said if not self.index.knows(word))

    def _fit(self, candidate: Candidate, similarity: float | None, usual: float) -> Fit:
        request, signals = self.request, defaultdict[str, float](float, base=1)
        nicknames, description = self._nicknames(candidate), request.description
        strengths = {term.place: self.strength(term, candidate) for term in request.terms}
        telling = [term for term in description if len(term.word) > 3 or is_unspaced(term.word)]
        remarked = {term.place for term in telling if stem(term.word) in nicknames}
        matched = frozenset(place for place in strengths if strengths[place] or place in remarked)
        clear = {t.place for t in request.terms if t.describing and t.place in matched}
        for term in request.terms:
            if strength := strengths[term.place]:
                worth = _substance(term.word) * self.index.rarity(stem(term.word))
                name = _evidence(term, strength, self._is_label(term, clear))
                signals[name] += 1 if name == "label" else worth
            elif term.place in remarked:
                signals["remark"] = 1
            elif term.describing:
                name = self._lack(term, clear)
                signals[name] += 1 if name == "no label" else _substance(term.word)
        lacking = [term for term in request.terms if term.describing and term.place not in matched]
        subject = {t.place: _substance(t.word) for t in description if not t.is_sort}
        covered = sum(subject[place] for place in matched & subject.keys())
        signals["share"] = covered / sum(subject.values()) if subject else 0
        signals["whole name"] = self._says_name(candidate)
        signals["definite"] = any(term.definite for term in request.terms if term.place in matched)
        signals["question"] = request.is_question and signals["definite"]
        signals["doubted"] = bool(lacking) and request.words[0] in english.WHETHER
        signals["own affairs"] = not request.is_question and "i" in request.words
        signals["presumed"] = request.pointed and request.sort is None
        signals["wrong type"] = request.type not in (None, candidate.item.type)
        if candidate not in self.recent:
            signals["old, in part" if lacking else "old"] = 1
        if similarity is not None:
            # Meaning speaks only for the part of the description that words leave open.
            unmatched = 1 - signals["share"]
            signals["similarity"] = unmatched * similarity
            signals["lead"] = unmatched * max(min(similarity - usual, _MOST_LEAD), -_MOST_LEAD)
        score = sum(WEIGHTS[name][similarity is not None] * n for name, n in signals.items())
        unexplained = any(_substance(term.word) == 1 for term in lacking)
        if unexplained and not request.is_english and not signals["whole name"]:
            score = min(score, 0)  # We cannot tell whether that word describes another item.
        return Fit(candidate, signals, matched, not lacking, score)

    def _says_name(self, candidate: Candidate) -> bool:
        """Whether the whole of a draft's name was said, and is more than its sort."""
        name = name_of(candidate.item)
        return len(name) > (not self.request.description) and self._sought.issuperset(name)

    def _is_label(self, term: Term, clear: set[int]) -> bool:
        """A number or letter that names: "draft *B*", "*1046*", but not "add *two* bullets"."""
        if not (term.word.isdecimal() or (len(term.word) == 1 and term.word.isascii())):
            return False
        alone = len(term.word) > 2 and clear <= {term.place}
        return self.request.pointed or term.place - 1 in clear or alone

    def _lack(self, term: Term, clear: set[int]) -> str:
        """What it says that an item lacks this word, given the places of those that it has."""
        if self._is_label(term, clear):
            return "no label"
        if term.is_sort:
            return "no sort"
        if term.proper:
            return "no proper name"
        if not clear.isdisjoint(term.qualifies):
            return "no qualifier"
        if self.index.knows(stem(term.word)):
            return "no word of another"
        return "no other word"


def _evidence(term: Term, strength: float, is_label: bool) -> str:
    if term.is_sort:
        return "sort"
    if not term.describing:
        return "incidental"
    if is_label:
        return "label"
    if term.word in english.STATUS_WORDS:
        return "status"
    return "same" if strength == 1 else "alike"


def _substance(word: str) -> float:
    """In any language the shortest words say the least. Unspaced scripts come in pairs."""
    if len(word) > 3:
        return 1
    return 0.7 if len(word) == 3 or is_unspaced(word) else 0.3
