"""Choosing the few documents that are worth a closer look."""

from collections import Counter
from collections.abc import Iterable

from voice_context._recall.search.evidence import Evidence
from voice_context._store.search_index import STRIDE, is_talk

SPEAKER = 1.8  # The factor for a turn by someone whom the question names,
DAY = 3.0  # for a document from a day that it names,
LATER = 2.0  # and for one from shortly after.
_WORDLESS = 0.001  # The score of a document that has only its speaker or date for it.


def own_scores(evidence: Evidence, wanted: int) -> dict[int, float]:
    """The weight of the question's words in each document that could be among the best."""
    hinted = evidence.spoken | evidence.dated | evidence.later
    promising = set(_last(evidence.dated, wanted))
    seen: set[int] = set()
    for term in evidence.terms:
        promising |= term.keys & seen
        seen |= term.keys
        # Documents with one word and nothing else for them all tie, so the last few will do.
        promising.update(_first(term.latest_first, wanted), _last(term.keys & hinted, wanted))
    if len(promising) < wanted:
        promising.update(_last(evidence.spoken, wanted))
    scores = dict.fromkeys(promising, _WORDLESS)
    for term in evidence.terms:
        for key in term.keys & promising:
            scores[key] += term.weight
    return scores


def best(scores: dict[int, float], evidence: Evidence, count: int) -> list[int]:
    """Best first; of equals, the later."""
    boosted = dict(scores)
    for keys, factor in (
        (evidence.spoken, SPEAKER),
        (evidence.dated, DAY),
        (evidence.later, LATER),
    ):
        for key in keys.intersection(scores):
            boosted[key] *= factor
    latest_first = sorted(boosted, reverse=True)
    return _first(sorted(latest_first, key=boosted.__getitem__, reverse=True), count)


def _last(keys: set[int], count: int) -> Iterable[int]:
    return keys if len(keys) <= count else _first(sorted(keys, reverse=True), count)


def _first(keys: list[int], count: int) -> list[int]:
    """The first documents of `count` records: an item's many versions must not fill the list."""
    if all(map(is_talk, kept := keys[:count])):
        return kept
    kept = []
    of_record: Counter[tuple[bool, int]] = Counter()
    for key in keys:
        record = (True, key) if is_talk(key) else (False, key // STRIDE)
        of_record[record] += 1
        if len(of_record) > count:
            break
        if of_record[record] <= 2:  # One version has up to two.
            kept.append(key)
    return kept
