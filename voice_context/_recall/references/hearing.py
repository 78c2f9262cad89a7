"""Which stored words each spoken word may have been, and how surely."""

from bisect import bisect_left
from itertools import pairwise

from rapidfuzz import fuzz, process

from voice_context._recall.references import english
from voice_context._recall.references.index import Entry, Index
from voice_context._recall.references.phrase import Request
from voice_context._recall.references.synonyms import SYNONYMS
from voice_context._recall.references.words import PAUSE, joined, sound, stem

Readings = dict[str, float]

FAINT = 0.3
"""A likeness this weak counts only beside a word that was heard clearly."""

_FAINT_LIKENESS = 0.7
_SYNONYM = 0.74
_RELATIVE = 0.7
_SOUND_ALIKE = 0.85
_LEAST_LIKENESS = 0.72
_PER_MISSING_LETTER = 0.03  # Short words are alike by chance.


def readings(request: Request, index: Index, recent: list[Entry]) -> dict[int, Readings]:
    """For the place of each term, the stems that it can match."""
    nearby = {word for entry in recent for word in entry.words}
    spellings = sorted(nearby)
    found: dict[int, Readings] = {}
    unheard = set()
    for term in request.terms:
        word = stem(term.word)
        # Someone who uses an item's own word hardly means another item's synonym for it.
        strength = _SYNONYM if word not in nearby and term.describing else _SYNONYM / 2
        found[term.place] = dict.fromkeys(SYNONYMS.get(word, ()), strength)
        if word not in nearby and term.describing and not term.is_sort:
            unheard.add(term.place)
            _merge(found[term.place], _alike(word, index, spellings))
            _merge(found[term.place], dict.fromkeys(_relatives(word, spellings), _RELATIVE))
        found[term.place][word] = 1
    for place, (first, second) in enumerate(pairwise(request.words)):
        places = [at for at in (place, place + 1) if at in found]
        if places and PAUSE not in (first, second):
            word = joined(first, second)
            pair = {word: 1.0}
            if unheard.intersection(places) and not {first, second} & english.DETERMINERS:
                # A pair must not resemble a word merely because one half of it does.
                halves = stem(first), stem(second)
                pair |= {
                    other: strength
                    for other, strength in _alike(word, index, spellings).items()
                    if all(fuzz.ratio(word, other) > fuzz.ratio(h, other) + 5 for h in halves)
                    and not any(len(h) > 2 and h in nearby and h in other for h in halves)
                }
            for at in places:
                _merge(found[at], pair)
    return {at: {w: s for w, s in words.items() if index.knows(w)} for at, words in found.items()}


def _alike(word: str, index: Index, spellings: list[str]) -> Readings:
    """Recent words may be roughly alike. Among all the others, too many would be by chance."""
    if len(word) < 3 or not sound(word):
        return {}
    close = process.extract(word, spellings, scorer=fuzz.ratio, score_cutoff=45, limit=8)
    alike = {}
    for other in {other for other, _, _ in close} | index.by_sound.get(sound(word), set()):
        likeness = (fuzz.ratio(word, other) + fuzz.ratio(sound(word), sound(other))) / 200
        least = _LEAST_LIKENESS + _PER_MISSING_LETTER * max(7 - min(len(word), len(other)), 0)
        if likeness >= least and other != word:
            alike[other] = _SOUND_ALIKE * likeness
        elif other != word and (likeness >= _FAINT_LIKENESS or sound(other) == sound(word)):
            alike[other] = FAINT * likeness
    return alike


def _relatives(word: str, spellings: list[str]) -> list[str]:
    """Longer words that start with this one: "photo" and "photographer"."""
    if len(word) < 5 or not word.isalpha():
        return []
    start = bisect_left(spellings, word)
    return [other for other in spellings[start : start + 5] if other.startswith(word)]


def _merge(into: Readings, more: Readings) -> None:
    for word, strength in more.items():
        into[word] = max(strength, into.get(word, 0))
