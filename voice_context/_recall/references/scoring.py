"""How well an item fits a request: a weighted sum of the signals that `weights.py` lists."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

from voice_context._recall.references import english, weights
from voice_context._recall.references.hearing import FAINT, Reading, readings
from voice_context._recall.references.index import Entry, Index, neighbours
from voice_context._recall.references.phrase import Request, Term
from voice_context._recall.references.related import is_everyday, related
from voice_context._recall.references.sounds import likeness
from voice_context._recall.references.words import joined, stem

Signals = dict[str, float]

_CLEAR = 0.75  # The strength of a word that is the item's own, not just like it.
_STATUS = 1.4  # Being cancelled says more than mentioning the word.
_MOST_LEAD = 0.25  # Beyond this, meaning would overrule words.
_PER_WORD = 25
_BY_CHANCE = 0.35  # The likeness that unrelated words often have.
_NOTHING = Reading(0, "faint")


@dataclass(slots=True)
class Words:
    """What follows from how each term was found in an item."""

    signals: Signals
    matched: dict[int, str]
    """The places of the terms that the item has, and the kind of each reading."""
    complete: bool
    """Whether that includes every describing term."""
    gaps: list[tuple[Term, Term]]
    """Each describing term that it lacks, or has only roughly, with a clear one near it."""


@dataclass(slots=True)
class Fit:
    entry: Entry
    score: float
    """The log odds that the phrase means this item rather than nothing recorded."""
    signals: Signals
    matched: dict[int, str]
    complete: bool

    def same_words(self, other: "Fit") -> bool:
        """Whether nothing that was said is found in one item and not in the other."""
        named = self.signals["whole name"] == other.signals["whole name"]
        return named and bool(self.matched) and self.matched == other.matched


class Scorer:
    def __init__(self, request: Request, index: Index) -> None:
        self.request, self.index, self.recent = request, index, index.stretch().members
        self.readings = readings(request, index)
        self._rarities = {term.place: self._rarity(term) for term in request.terms}
        self._sorts = {term.place for term in request.terms if term.is_sort}
        self._odd = {term.place for term in request.terms if not is_everyday(stem(term.word))}
        self._sought = {word for options in self.readings.values() for word in options}
        self._said = set(map(stem, request.words))
        self._by_words: dict[object, Words] = {}

    def fits(self, entries: set[Entry], similar: dict[Entry, float]) -> list[Fit]:
        # Against the fourth nearest, so that two or three equally near items all stand out.
        usual = min(sorted((similar.get(e, 0) for e in self.recent), reverse=True)[:4], default=0)
        return [self._fit(entry, similar.get(entry), usual) for entry in entries]

    def reading(self, term: Term, entry: Entry) -> Reading:
        """How surely the item has this word: 1 if it is in the title as said."""
        item, best, options = entry.item, _NOTHING, self.readings[term.place]
        for word in options.keys() & entry.words.keys():
            strength, kind = options[word]
            best = max(best, Reading(strength * entry.words[word], kind))
        statuses = english.STATUS_WORDS.get(term.word, ())
        if item.type != "result" and item.status in statuses:
            best = max(best, Reading(_STATUS / (1 + statuses.index(item.status)), "status"))
        if item.version > 1 and term.word == str(self.request.version):
            return Reading(int(term.word) <= item.version, "same")
        return best

    def candidates(self) -> set[Entry]:
        """Recent items, the last to use each word, and those that have the rare words together."""
        found, common = set(self.recent), []
        for words in self.readings.values():
            for word, (strength, _) in words.items():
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

    def _fit(self, entry: Entry, similarity: float | None, usual: float) -> Fit:
        request, type, old = self.request, entry.item.type, entry not in self.recent
        # All that `reading` looks at. Most candidates have the same few words, or none.
        shared = frozenset(
            [(word, entry.words[word]) for word in self._sought & entry.words.keys()]
        )
        key = (shared, type, entry.item.status, entry.item.version)
        if (words := self._by_words.get(key)) is None:
            heard = tuple(self.reading(term, entry) for term in request.terms)
            words = self._by_words[key] = self._words(heard)
        signals = words.signals | {
            "whole name": bool(words.matched) and self._names(entry, words.matched),
            "hinted type": type == request.hint or (request.pending and entry.pending),
            "likely type": type == request.leaning,
            "wrong type": request.type not in (None, type),
            "pending": entry.pending,
            "old": old,
            "old, in part": old and not words.complete,
        }
        if words.gaps and not old:
            signals |= self._in_place(entry, words)
        if similarity is not None:
            # Meaning speaks only for the part of the description that words leave open.
            unmatched = 1 - signals.get("share", 0)
            signals["similarity"] = unmatched * similarity
            signals["lead"] = unmatched * max(min(similarity - usual, _MOST_LEAD), -_MOST_LEAD)
        table = weights.CORE if similarity is None else weights.SEMANTIC
        score = sum([table[name] * value for name, value in signals.items() if value])
        return Fit(entry, score, signals, words.matched, words.complete)

    def _words(self, heard: tuple[Reading, ...]) -> Words:
        request, signals = self.request, defaultdict[str, float](float)
        pairs = list(zip(request.terms, heard, strict=True))
        clear = [term for term, reading in pairs if term.describing and reading.strength >= _CLEAR]
        matched: dict[int, str] = {}
        subject = {term.place for term in request.description} - self._sorts
        share, complete = 0.0, True
        for term, (strength, kind) in pairs:
            # Beside a clear word a rough likeness will do, above all for an odd word.
            odd = term.place in self._odd
            beside = kind == "faint" and any(abs(t.place - term.place) == 1 for t in clear)
            if strength > FAINT or (beside and strength > FAINT * (0.4 if odd else 0.8)):
                share += min(strength / _CLEAR, 1) / len(subject) if term.place in subject else 0
                matched[term.place] = kind
            elif term.describing:
                complete = False
                signals[lack := self._lack(term, clear)] += 1
                if (term.proper or lack == "no qualifier") and kind == "related":
                    continue  # "Autumn" is related to "spring", and no sign of it.
            if strength:
                name, value = self._evidence(term, Reading(strength, kind))
                signals[name] += value
        signals["base"] = 1
        signals["share"] = share
        signals["presumed"] = request.presumed
        signals["doubted"] = request.doubted and not complete
        gaps = [
            (term, other)
            for term, reading in pairs
            for other in clear
            if term.describing and reading.strength <= FAINT and abs(term.place - other.place) <= 2
        ]
        return Words({name: n for name, n in signals.items() if n}, matched, complete, gaps)

    def _in_place(self, entry: Entry, words: Words) -> Signals:
        """Compare a missing word with those that the item has in its place.

        With so few to compare, a rough likeness shows a slip: "the *poor* request". A word of the
        same subject shows that another item is meant: "the *spring* newsletter".
        """
        said = self.request.words
        like = rival = 0.0
        for term, clear in words.gaps:
            heard = [stem(term.word)]
            if term.place:
                heard.append(joined(said[term.place - 1], term.word))
            for word in neighbours(entry.item, stem(clear.word)) - self._said:
                like = max(like, *(likeness(each, word) for each in heard))
                rival = max(rival, related(heard[0]).get(word, 0))
        return {
            "alike in place": 0 if rival else max(like - _BY_CHANCE, 0) / (1 - _BY_CHANCE) * 2,
            "rival in place": rival,
        }

    def _evidence(self, term: Term, reading: Reading) -> tuple[str, float]:
        """What it says that an item has this word, or something like it."""
        strength, kind = reading
        if term.place in self._sorts:
            return "sort", strength
        if not term.describing:
            return "incidental", strength
        if _is_label(term):
            return "label", strength
        if term.amount:
            return "amount", strength
        odd = ", odd" if kind in ("alike", "faint") and term.place in self._odd else ""
        scale = 1 / FAINT if kind in ("faint", "related") else self._rarities[term.place]
        return kind + odd, strength * scale

    def _lack(self, term: Term, clear: list[Term]) -> str:
        """What it says that an item lacks this word, given those that it clearly has."""
        follows = self.request.pointed or any(other.place == term.place - 1 for other in clear)
        # Not "add *two* bullets", or "make the offer *500*".
        if _is_label(term) and (follows or (len(term.word) > 2 and not clear)):
            return "no label"
        if term.place in self._sorts:
            return "no sort, in part" if clear else "no sort"
        qualifies = [*term.qualifies, term.place + 1] if term.proper else term.qualifies
        if any(other.place in qualifies for other in clear):
            return "no qualifier, a name" if term.proper else "no qualifier"
        if term.specific:
            return "no proper name" if term.proper else "no such thing"
        if stem(term.word) in self.index.stretch().words:
            return "no word of another"
        if term.named and clear and not any(other.named for other in clear):
            return "no object"
        if any(term.place in other.qualifies for other in clear):
            return "no head"
        if term.place in self._odd:
            return "no odd word"
        return "no noun" if term.named else "no other word"

    def _rarity(self, term: Term) -> float:
        words = self.readings[term.place]
        holders = len(self.index.postings[max(words, key=words.__getitem__)]) if words else 1
        # A flat IDF: a long history must not make a word worthless for today's items.
        return max(0.7, 1 - 0.06 * math.log(holders))

    def _names(self, entry: Entry, matched: dict[int, str]) -> bool:
        """Whether the whole of a draft's name was said, and is more than its sort."""
        if not entry.name or (len(entry.name) == 1 and not self.request.description):
            return False
        if not self._sought.issuperset(entry.name):
            return False
        return all(
            any(self.readings[at].get(word, _NOTHING).strength > 0.5 for at in matched)
            for word in entry.name
        )


def _is_label(term: Term) -> bool:
    letter = len(term.word) == 1 and term.word.isascii()
    return (letter or term.word.isdecimal()) and not term.amount
