"""The score that orders documents, and the few that are worth scoring."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from voice_context._journal.search import Document, Filters, SearchIndex, is_talk, thread_of
from voice_context._language import english
from voice_context._language.words import words
from voice_context._recall.search.evidence import Evidence
from voice_context._recall.search.question import Question
from voice_context._recall.semantic import COSINE_FLOOR

_SEEDS = 20  # The best by their own words, which bring in the turns around them.
_FINALISTS = 30
_FIRST_USES = 2  # Of the rarest word. What was later asked about it must not bury the fact.
_SAYS_NOTHING = english.STOP_WORDS | english.SMALL_TALK | english.FRAMING_WORDS | english.FILLERS

# Shares of a score, added to it. Credit from nearby turns gains three points of recall between two
# people (LoCoMo), which is what a call is, and loses five in meetings of four (QMSum).
_NEARBY = ((-2, 0.25), (-1, 0.4), (2, 0.4), (1, 0.6))  # A word's worth so many turns on; ascending.
_REPLY = 0.3  # Of a question's score, for the turn that answers it.
_THREAD = 0.6  # Of the best score in the same stretch of talk.
_DATED = 0.2  # Of the best score of all, for being from the named days.
_MEANING = 3.0  # Of the best score of all, for each unit of cosine above the floor.

# Factors.
_BY_SPEAKER = 1.8  # The factor for a turn by someone whom the question names,
_ON_THE_DAY = 3.0  # and for a document from a day that it names.
_WORDLESS = 0.001  # The score of a document that has only its speaker or date for it.
_TELLS_WHEN = 1.6
_ASKS = 0.85

_AT_ONCE = 2  # Within so many turns, a correction need not name its subject.


class Ranked(NamedTuple):
    document: Document
    score: float


def rank(
    index: SearchIndex,
    question: Question,
    evidence: Evidence,
    cosines: Mapping[int, float],
    filters: Filters,
    limit: int,
    *,
    is_hurried: bool = False,
    with_context: bool = True,
) -> list[Ranked]:
    """Best first, and one document for each record.

    In a hurry fewer are scored, and later versions and corrections are left to the caller.
    Context is a turn that has nothing for it but the turns around it.
    """
    wanted = limit if is_hurried else max(_SEEDS, limit)
    rarest = max(evidence.terms, key=lambda term: term.weight, default=None)
    first_uses = list(filter(is_talk, rarest.latest_first[-_FIRST_USES:])) if rarest else []
    own = _own_scores(evidence, wanted, first_uses)
    top = max(own.values(), default=1.0)
    meaning = {
        key: top * _MEANING * (cosine - COSINE_FLOOR)
        for key, cosine in cosines.items()
        if cosine > COSINE_FLOOR
    }
    for key, score in meaning.items():
        own[key] = own.get(key, 0) + score
    for_the_day = top * (1 if question.only_a_day else _DATED)
    for key in evidence.dated.intersection(own):
        own[key] += for_the_day
    seeds = _best(own, evidence, wanted)
    scores = _in_context(seeds + first_uses, evidence, meaning)
    threads = {thread_of(key): scores[key] for key in sorted(scores, key=scores.__getitem__)}
    for key in scores:
        scores[key] += _THREAD * threads[thread_of(key)] + for_the_day * (key in evidence.dated)

    # A seed is never crowded out by neighbours that turn out not to exist or not to fit.
    count = limit * 3 // 2 if is_hurried else max(_FINALISTS, limit)
    finalists = {*_best(scores, evidence, count), *seeds[: 2 * limit], *first_uses}
    documents = index.documents(finalists, filters)
    speakers = {document.speaker for document in documents.values()}
    named = {name for name in speakers if name and not evidence.names.isdisjoint(words(name))}
    for key, document in documents.items():
        if (before := documents.get(key - 1)) and before.asks:
            scores[key] += _REPLY * own.get(key - 1, 0)
        scores[key] *= _fit(document, question) * (_BY_SPEAKER if document.speaker in named else 1)
    order = sorted(documents, key=lambda key: (scores[key], documents[key].at, key), reverse=True)
    if not with_context:
        order = [key for key in order if key in own or any(key in t.keys for t in evidence.terms)]
    # The first hit is never only a neighbour: it may be the only one that is read.
    first = [key for key in order if key in own][:1]
    ranked: dict[str, Document] = {}
    for key in first + order:
        ranked.setdefault(documents[key].record, documents[key])
    said = index.words_of([document.key for document in ranked.values()])
    found = _repeats_last(list(ranked.values()), said)
    if question.spans or is_hurried:
        return [Ranked(one, scores[one.key]) for one in found[:limit]]
    found = _correction_first(found, said, evidence)
    return [
        Ranked(_current(index, one, evidence, filters), scores[one.key]) for one in found[:limit]
    ]


def _repeats_last(ranked: list[Document], said: Mapping[int, list[str]]) -> list[Document]:
    """A turn that says what a better one says comes after all that say something else."""
    firsts: dict[object, Document] = {}
    for each in ranked:
        gist = each.record if each.version else frozenset(said[each.key]) - _SAYS_NOTHING
        firsts.setdefault(gist or each.record, each)
    return list(dict.fromkeys([*firsts.values(), *ranked]))


def _current(
    index: SearchIndex, document: Document, evidence: Evidence, filters: Filters
) -> Document:
    """An item's latest version, unless this earlier one has a word that the latest has lost."""
    if document.version is None:
        return document
    key = index.last_in_thread(document.key)
    if any(document.key in term.keys and key not in term.keys for term in evidence.terms):
        return document
    return index.documents([key], filters).get(key, document)


def _in_context(
    seeds: list[int], evidence: Evidence, meaning: dict[int, float]
) -> dict[int, float]:
    """Scores for the seeds and the turns around them. A word counts once, where it is nearest."""
    talk = {key + step for key in filter(is_talk, seeds) for step in (-2, -1, 0, 1, 2)}
    reach = talk.union([key + 2 for key in talk], [key - 2 for key in talk])
    scores = dict.fromkeys(talk.union(seeds), 0.0)
    by_word: dict[object, dict[int, float]] = {}  # Its other spellings are the same word.
    for term in evidence.terms:
        holders = term.keys & reach
        nearest = {key + step: share for step, share in _NEARBY for key in holders}
        nearest.update(dict.fromkeys(term.keys.intersection(scores), 1.0))
        counted = by_word.setdefault(term.word or id(term), {})
        for key in nearest.keys() & scores.keys():
            if (more := term.weight * nearest[key] - counted.get(key, 0)) > 0:
                scores[key] += more
                counted[key] = term.weight * nearest[key]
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
        fit *= _ASKS if document.asks else 1
        fit *= _TELLS_WHEN if question.asks_when and document.tells_time else 1
    if any(start <= document.at < end for start, end in question.spans):
        fit *= _ON_THE_DAY
    return fit


def _own_scores(evidence: Evidence, wanted: int, also: list[int]) -> dict[int, float]:
    """The weight of the question's words in each document that could be among the best."""
    hinted = evidence.spoken | evidence.dated
    promising = {*_last(evidence.dated, wanted), *also}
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


def _best(scores: dict[int, float], evidence: Evidence, count: int) -> list[int]:
    """Best first; of equals, the later."""
    boosted = dict(scores)
    for keys, factor in ((evidence.spoken, _BY_SPEAKER), (evidence.dated, _ON_THE_DAY)):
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
        record = (True, key) if is_talk(key) else (False, thread_of(key))
        of_record[record] += 1
        if len(of_record) > count:
            break
        if of_record[record] <= 2:  # One version has up to two.
            kept.append(key)
    return kept


def _correction_first(
    ranked: list[Document], said: Mapping[int, list[str]], evidence: Evidence
) -> list[Document]:
    """What was said later about the same thing goes before what it corrects."""
    if not ranked or (first := ranked[0]).version is not None or first.asks:
        return ranked
    subject = [term.keys for term in evidence.terms if first.key in term.keys]
    values = _values(said[first.key])

    def corrects(later: Document) -> bool:
        is_anothers = first.key in evidence.spoken and later.key not in evidence.spoken
        if later.version is not None or later.asks or is_anothers:
            return False
        has_cue = not english.CORRECTING.isdisjoint(said[later.key])
        differs = bool(values and _values(said[later.key]) - values)
        if subject and all(later.key in keys for keys in subject):
            return has_cue or differs
        return has_cue and differs and 0 < later.key - first.key <= _AT_ONCE

    last = max([first, *filter(corrects, ranked)], key=lambda each: (each.at, each.key))
    return [last, *(each for each in ranked if each != last)]


def _values(held: list[str]) -> set[str]:
    return {word for word in held if word in english.FIGURES or word.isdecimal()}
