"""Which stored words each spoken word may have been, and how surely."""

from bisect import bisect_left
from itertools import pairwise
from typing import Literal, NamedTuple

from rapidfuzz import fuzz, process

from voice_context._recall.references import english
from voice_context._recall.references.index import Index
from voice_context._recall.references.phrase import Request
from voice_context._recall.references.related import related
from voice_context._recall.references.sounds import likeness, outline, sound
from voice_context._recall.references.synonyms import SYNONYMS
from voice_context._recall.references.words import PAUSE, joined, stem


class Reading(NamedTuple):
    strength: float
    kind: Literal["same", "alike", "synonym", "faint", "related", "status"]


Readings = dict[str, Reading]

FAINT = 0.3
"""A reading no stronger than this is a clue, but does not show that the item has the word."""

_SYNONYM = 0.74
_RELATIVE = 0.7
_ALIKE = 0.72  # The likeness from which one word passes for another,
_UNLIKE = 0.5  # and below which it says nothing.


def readings(request: Request, index: Index) -> dict[int, Readings]:
    """For the place of each term, the stems that it can match."""
    nearby = index.stretch().words
    found: dict[int, Readings] = {}
    unheard = set()
    for term in request.terms:
        word = stem(term.word)
        # Someone who uses an item's own word hardly means another item's synonym for it.
        strength = _SYNONYM if word not in nearby and term.describing else _SYNONYM / 2
        options = dict.fromkeys(SYNONYMS.get(word, ()), Reading(strength, "synonym"))
        if word not in nearby and term.describing:
            near = {w: Reading(FAINT * s, "related") for w, s in related(word).items()}
            options = {w: reading for w, reading in near.items() if w in nearby} | options
            if not term.is_sort:
                unheard.add(term.place)
                _merge(options, _alike(word, index))
                _merge(options, _relatives(word, index.stretch().spellings))
        if word.isdecimal() and len(word) >= 3 and not index.knows(word):
            _merge(options, _longer_numbers(word, index))
        found[term.place] = options | {word: Reading(1, "same")}
    for place, (first, second) in enumerate(pairwise(request.words)):
        places = [at for at in (place, place + 1) if at in found]
        # "Update D" is not "updated".
        if places and PAUSE not in (first, second) and joined(first, second) != stem(first):
            pair = {joined(first, second): Reading(1, "same")}
            if unheard.intersection(places) and not {first, second} & english.DETERMINERS:
                pair |= _alike_together(first, second, index)
            for at in places:
                _merge(found[at], pair)
    return {at: {w: r for w, r in words.items() if index.knows(w)} for at, words in found.items()}


def _alike(word: str, index: Index) -> Readings:
    """Recent words may be roughly alike. Among all the others, too many would be by chance."""
    if len(word) < 3 or not sound(word):
        return {}
    stretch = index.stretch()
    close = process.extract(
        outline(word), stretch.outlines, scorer=fuzz.ratio, score_cutoff=55, limit=8
    )
    others = {stretch.spellings[at] for *_, at in close} | index.by_sound.get(sound(word), set())
    alike = {}
    for other in others - {word}:
        if (like := likeness(word, other)) >= _ALIKE:
            alike[other] = Reading(0.9 * like, "alike")
        elif like > _UNLIKE:
            alike[other] = Reading(FAINT * (like - _UNLIKE) / (_ALIKE - _UNLIKE), "faint")
    return alike


def _alike_together(first: str, second: str, index: Index) -> Readings:
    """A pair must not resemble a word merely because one half of it does."""
    word, halves = joined(first, second), (stem(first), stem(second))
    return {
        other: reading
        for other, reading in _alike(word, index).items()
        if not any(len(h) > 2 and h in index.stretch().words and h in other for h in halves)
        and all(likeness(word, other) > likeness(half, other) + 0.05 for half in halves)
    }


def _relatives(word: str, spellings: list[str]) -> Readings:
    """Longer words that start with this one: "photo" and "photographer"."""
    if len(word) < 4 or not word.isalpha():
        return {}
    start = bisect_left(spellings, word)
    longer = [other for other in spellings[start : start + 5] if other.startswith(word)]
    return dict.fromkeys(longer, Reading(_RELATIVE, "alike"))


def _longer_numbers(number: str, index: Index) -> Readings:
    """Recognition drops one of a doubled digit: "401" for "forty-four oh one"."""
    longer = {number[: n + 1] + number[n:] for n in range(len(number))}
    tasks = [other for other in longer if joined("task", other) in index.stretch().words]
    return dict.fromkeys(tasks, Reading(_RELATIVE, "alike"))


def _merge(into: Readings, more: Readings) -> None:
    for word, reading in more.items():
        into[word] = max(reading, into.get(word, reading))
