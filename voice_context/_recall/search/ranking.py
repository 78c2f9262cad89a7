"""Which documents are worth a closer look, and the score that orders them."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping

from voice_context._recall.search.evidence import LATER_SECONDS, Evidence
from voice_context._recall.search.question import Question
from voice_context._store import search_index
from voice_context._store.search_index import STRIDE, Document, Filters, is_talk
from voice_context._store.search_words import words

SEEDS = 40
FINALISTS = 60
# What a word is worth to the turns after and before the one that holds it.
A1, A2, B1, B2 = 0.5, 0.4, 0.35, 0.2
REPLY = 0.3
THREAD = 0.4
SPEAKER = 1.8
DAY = 3.0
LATER = 2.0
WHEN = 1.6
ASKS = 0.85
LENGTH = 0.15
OPENER = 1.1
MEANING = 1.0
FLOOR = 0.2
MCTX = 0.5
DATED = 0.1
ECHO = 0.0


def rank(
    db: sqlite3.Connection,
    question: Question,
    evidence: Evidence,
    meaning: Mapping[int, float],
    filters: Filters,
    limit: int,
) -> list[Document]:
    """Best first, and one document for each record. `meaning` holds cosines to the question."""
    own = _own_scores(evidence, max(SEEDS, limit))
    top = max(own.values(), default=1.0)
    for key, cosine in meaning.items():
        own[key] = own.get(key, 0) + top * MEANING * max(0, cosine - FLOOR)
    seeds = _best(own, evidence, max(SEEDS, limit))
    scores = _in_context(seeds, evidence)
    for key in scores:
        near = max(meaning.get(key, 0), MCTX * (meaning.get(key - 1, 0) + meaning.get(key, 0)))
        scores[key] += top * MEANING * max(0, near - FLOOR)
    threads: dict[int, float] = {}
    for key in sorted(scores, key=scores.__getitem__):
        threads[key // STRIDE] = scores[key]
    for key in scores:
        scores[key] += THREAD * threads[key // STRIDE] + DATED * top * (key in evidence.dated)

    # A seed is never crowded out by neighbours that turn out not to exist or not to fit.
    finalists = {*_best(scores, evidence, max(FINALISTS, limit)), *seeds[:limit]}
    documents = search_index.documents(db, finalists, filters)
    speakers = {document.speaker for document in documents.values()}
    named = {name for name in speakers if name and not evidence.names.isdisjoint(words(name))}
    scored = []
    for key, document in documents.items():
        score = scores[key]
        if (before := documents.get(key - 1)) and before.asks:
            score += REPLY * own.get(key - 1, 0)
        score *= _fit(document, question) * (SPEAKER if document.speaker in named else 1)
        scored.append((score, document.at, key))
    best: dict[str, Document] = {}
    for _, _, key in sorted(scored, reverse=True):
        best.setdefault(documents[key].record, documents[key])
    return list(best.values())[:limit]


def _own_scores(evidence: Evidence, wanted: int) -> dict[int, float]:
    """The weight of the words in each document that could be among the best."""
    hinted = evidence.spoken | evidence.dated
    seen: set[int] = set()
    promising: set[int] = set()
    for term in evidence.terms:
        # Documents with one word and nothing else for them all tie, so the last few will do.
        promising |= term.keys & seen
        promising.update(_last(term.keys & hinted, wanted), _last(term.keys, wanted))
        seen |= term.keys
    scores = dict.fromkeys(promising.union(_last(evidence.dated, wanted)), 0.0)
    if not scores:
        scores = dict.fromkeys(_last(evidence.spoken, wanted), 0.0)
    for term in evidence.terms:
        for key in term.keys & promising:
            scores[key] += term.weight
    return {key: score or 0.01 for key, score in scores.items()}


def _last(keys: set[int], count: int) -> Iterable[int]:
    return keys if len(keys) <= count else _distinct(sorted(keys, reverse=True), count)


def _best(scores: dict[int, float], evidence: Evidence, count: int) -> list[int]:
    boosted = dict(scores)
    for keys, factor in ((evidence.spoken, SPEAKER), (evidence.dated, DAY)):
        for key in keys.intersection(scores):
            boosted[key] *= factor
    latest_first = sorted(boosted, reverse=True)
    return _distinct(sorted(latest_first, key=boosted.__getitem__, reverse=True), count)


def _distinct(keys: Iterable[int], count: int) -> list[int]:
    """The first documents of `count` records: an item's many versions must not fill the list."""
    kept: list[int] = []
    of_item: dict[int, int] = defaultdict(int)
    for key in keys:
        if is_talk(key):
            count -= 1
        else:
            of_item[key // STRIDE] += 1
            if of_item[key // STRIDE] > 2:  # A version has up to two.
                continue
            count -= of_item[key // STRIDE] == 1
        kept.append(key)
        if not count:
            break
    return kept


def _in_context(seeds: list[int], evidence: Evidence) -> dict[int, float]:
    """Scores for the seeds and the turns around them. Each word counts once, where it is nearest."""
    shares = sorted([(B2, -2), (B1, -1), (A2, 2), (A1, 1)])
    talk = {key + step for key in seeds if is_talk(key) for step in (-2, -1, 0, 1, 2)}
    reach = talk.union([key + 2 for key in talk], [key - 2 for key in talk])
    scores = dict.fromkeys(talk.union(seeds), 0.0)
    for term in evidence.terms:
        holders = term.keys & reach
        nearest = {key + step: share for share, step in shares for key in holders}
        nearest.update(dict.fromkeys(term.keys.intersection(scores), 1.0))
        for key in nearest.keys() & scores.keys():
            scores[key] += term.weight * nearest[key]
    return scores


def _fit(document: Document, question: Question) -> float:
    """How likely a document of this kind and date is to be the answer, whatever its words."""
    fit: float = (min(document.size, 60) + 5) ** LENGTH
    if document.size > 100:
        fit *= (100 / document.size) ** 0.15
    if document.asks:
        fit *= ASKS
    if document.key % STRIDE < 2 and document.version is None:
        fit *= OPENER
    if question.asks_when and document.tells_time:
        fit *= WHEN
    if question.spans:
        if any(start <= document.at < end for start, end in question.spans):
            fit *= DAY
        elif any(end <= document.at < end + LATER_SECONDS for _, end in question.spans):
            fit *= LATER
    return fit
