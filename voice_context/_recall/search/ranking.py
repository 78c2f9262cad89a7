"""The score that orders documents."""

import sqlite3
from collections.abc import Mapping

from voice_context._recall.search.candidates import DAY, LATER, SPEAKER, best, own_scores
from voice_context._recall.search.evidence import LATER_SECONDS, Evidence
from voice_context._recall.search.question import Question
from voice_context._store import search_index
from voice_context._store.search_index import STRIDE, Document, Filters, is_talk
from voice_context._store.search_words import words

_SEEDS = 20  # The best by their own words, which bring in the turns around them.
_FINALISTS = 40

# Shares of a score, added to it.
_NEARBY = ((-2, 0.25), (-1, 0.4), (2, 0.4), (1, 0.6))  # A word's worth so many turns on; ascending.
_REPLY = 0.3  # Of a question's score, for the turn that answers it.
_THREAD = 0.6  # Of the best score in the same stretch of talk.
_DATED = 0.2  # Of the best score of all, for being from the named days.
_MEANING = 3.0  # Of the best score of all, for each unit of cosine above the floor.
_COSINE_FLOOR = 0.15  # Unrelated texts reach this.

# Factors.
_TELLS_WHEN = 1.6
_ASKS = 0.85
_OPENS = 1.2  # News comes at the start of a conversation.


def rank(
    db: sqlite3.Connection,
    question: Question,
    evidence: Evidence,
    cosines: Mapping[int, float],
    filters: Filters,
    limit: int,
) -> list[Document]:
    """Best first, and one document for each record."""
    wanted = max(_SEEDS, limit)
    own = own_scores(evidence, wanted)
    top = max(own.values(), default=1.0)
    meaning = {
        key: top * _MEANING * (cosine - _COSINE_FLOOR)
        for key, cosine in cosines.items()
        if cosine > _COSINE_FLOOR
    }
    for key, score in meaning.items():
        own[key] = own.get(key, 0) + score
    for_the_day = top * (1 if question.only_a_day else _DATED)
    for key in evidence.dated.intersection(own):
        own[key] += for_the_day
    seeds = best(own, evidence, wanted)
    scores = _in_context(seeds, evidence, meaning)
    threads = {key // STRIDE: scores[key] for key in sorted(scores, key=scores.__getitem__)}
    for key in scores:
        scores[key] += _THREAD * threads[key // STRIDE] + for_the_day * (key in evidence.dated)

    # A seed is never crowded out by neighbours that turn out not to exist or not to fit.
    finalists = {*best(scores, evidence, max(_FINALISTS, limit)), *seeds[: 2 * limit]}
    documents = search_index.documents(db, finalists, filters)
    speakers = {document.speaker for document in documents.values()}
    named = {name for name in speakers if name and not evidence.names.isdisjoint(words(name))}
    scored = []
    for key, document in documents.items():
        score = scores[key]
        if (before := documents.get(key - 1)) and before.asks:
            score += _REPLY * own.get(key - 1, 0)
        score *= _fit(document, question) * (SPEAKER if document.speaker in named else 1)
        scored.append((score, document.at, key))
    order = [key for _, _, key in sorted(scored, reverse=True)]
    # The first hit is never only a neighbour: it may be the only one that is read.
    first = [key for key in order if key in own][:1]
    ranked: dict[str, Document] = {}
    for key in first + order:
        ranked.setdefault(documents[key].record, documents[key])
    found = list(ranked.values())[:limit]
    return found if question.spans else [_current(db, one, evidence, filters) for one in found]


def _current(
    db: sqlite3.Connection, document: Document, evidence: Evidence, filters: Filters
) -> Document:
    """An item's latest version, unless this earlier one has a word that the latest has lost."""
    if document.version is None:
        return document
    key = search_index.last_in_thread(db, document.key)
    if any(document.key in term.keys and key not in term.keys for term in evidence.terms):
        return document
    return search_index.documents(db, [key], filters).get(key, document)


def _in_context(
    seeds: list[int], evidence: Evidence, meaning: dict[int, float]
) -> dict[int, float]:
    """Scores for the seeds and the turns around them. A word counts once, where it is nearest."""
    talk = {key + step for key in filter(is_talk, seeds) for step in (-2, -1, 0, 1, 2)}
    reach = talk.union([key + 2 for key in talk], [key - 2 for key in talk])
    scores = dict.fromkeys(talk.union(seeds), 0.0)
    for term in evidence.terms:
        holders = term.keys & reach
        nearest = {key + step: share for step, share in _NEARBY for key in holders}
        nearest.update(dict.fromkeys(term.keys.intersection(scores), 1.0))
        for key in nearest.keys() & scores.keys():
            scores[key] += term.weight * nearest[key]
    for key in scores if meaning else ():
        here = meaning.get(key, 0)
        scores[key] += max(here, (here + meaning.get(key - 1, 0)) / 2)
    return scores


def _fit(document: Document, question: Question) -> float:
    """How likely a document of this kind and date is to be the answer, whatever its words."""
    # A very long text holds some of the words by chance; a very short turn says little.
    fit: float = min(1, 100 / (document.size + 1)) ** 0.15
    if document.version is None:
        fit *= min(1, (document.size + 5) / 40) ** 0.08
        fit *= _OPENS if document.key % STRIDE < 2 else 1
        fit *= _ASKS if document.asks else 1
        fit *= _TELLS_WHEN if question.asks_when and document.tells_time else 1
    if question.spans:
        if any(start <= document.at < end for start, end in question.spans):
            fit *= DAY
        elif any(end <= document.at < end + LATER_SECONDS for _, end in question.spans):
            fit *= LATER
    return fit
