"""From a phrase to a decision: gather the candidates, find those that fit equally, and then let
order or time pick."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from voice_context._base.background import fork_safe_lock
from voice_context._base.errors import StoreError
from voice_context._journal.journal import Journal
from voice_context._journal.search import Filters, thread_of
from voice_context._language import english
from voice_context._language.spoken_time import SpokenTime
from voice_context._language.words import spoken_words, stem, words
from voice_context._memory.memory import Memory
from voice_context._recall.day import Day, Entry, entries_of
from voice_context._recall.references.index import Candidate, Index, order_of, stems_of, texts_of
from voice_context._recall.references.phrase import Phrase, is_content, parse_phrase
from voice_context._recall.references.scoring import Scorer
from voice_context._recall.semantic import COSINE_FLOOR, Semantic

_NAMED = 3
_ENOUGH = 1.7  # The score below which nothing is claimed.
_MARGIN = 0.5  # Scores closer than this are a tie.
_MEANING = 5  # In ranking, a cosine of 1 counts like this many rare words.

# For items from before the day.
_MOST_WORDS = 16  # Each costs two queries.
_PER_WORD = 200
_OLDER = 12
_RARE_IN_TALK = 6  # A word that more turns have is no nickname.


@dataclass(frozen=True)
class Match:
    status: Literal["match", "ambiguous", "none"]
    entries: list[Entry]
    """Up to three, best first. Under `none`, only the nearest guesses."""
    chosen: int
    """How many of those are claimed."""
    others: list[Entry]
    """The rest of the day: the likelier first, and then the newer."""


class Resolver:
    """One for each context. Safe across threads."""

    def __init__(self, memory: Memory, semantic: Semantic | None) -> None:
        self._memory, self._semantic = memory, semantic
        self._index = lru_cache(maxsize=1)(lambda day: Index(day.entries))
        self._vectors = semantic.new_index() if semantic else None
        self._embedded: set[str] = set()
        self._adding = fork_safe_lock()

    def resolve(
        self, day: Day, phrase: str, keywords: str, *, wait_for_model: bool, guesses: bool = True
    ) -> Match:
        """With `wait_for_model` off, the embedding model is used only as far as it is ready.

        Without `guesses`, the match has only the items that it claims.
        """
        index, now, phrase = self._index(day), self._memory.now(), phrase or keywords
        request = parse_phrase(phrase, now, index.knows)
        if not day.is_whole_journal:  # The window reports a fault of the store.
            with suppress(StoreError), self._memory.store.snapshot() as journal:
                if older := _older(journal, day, request, keywords):
                    index = index.with_older(older)
                    request = parse_phrase(phrase, now, index.knows)
        similar = self._similar(day, phrase, wait_for_model) if request.describes else {}
        return Choice(request, index, similar).match(keywords, guesses=guesses)

    def _similar(self, day: Day, phrase: str, wait_for_model: bool) -> dict[str, float]:
        """The cosine of each item of the day, by id."""
        if self._semantic is None or self._vectors is None:
            return {}
        texts = {entry.item.id: ". ".join(texts_of(entry.item)[:2]) for entry in day.entries}
        with self._adding:
            if not self._embedded.issubset(texts.values()):  # One may have been forgotten.
                self._vectors.abandon()
                self._vectors, self._embedded = self._semantic.new_index(), set()
            vectors = self._vectors
            for text in texts.values():
                if text not in self._embedded:
                    self._embedded.add(text)
                    vectors.add(hash(text), text)
        cosines = vectors.nearest(phrase, len(texts), wait_for_model=wait_for_model)
        return {id: cosines[hash(text)] for id, text in texts.items() if hash(text) in cosines}


def _older(journal: Journal, day: Day, request: Phrase, keywords: str) -> list[Entry]:
    """From the search index, so that nothing is read in proportion to the journal."""
    said = [term.word for term in request.terms] + list(filter(is_content, spoken_words(keywords)))
    sought = list(dict.fromkeys(words(" ".join(said))))[:_MOST_WORDS]
    holders = {w: journal.search.holding_among([w], _PER_WORD, talk=False) for w in sought}
    common = [word for word in sought if len(holders[word]) == _PER_WORD]
    lists = [(keys, 1 / len(keys) ** 0.25) for keys in holders.values() if keys]
    if len(common) > 1:  # Each is too common to list, but together they may be rare.
        lists.append((journal.search.holding_among(common, _OLDER, talk=False), 1))
    scores, newest = Counter[int](), dict[int, int]()
    for keys, weight in lists:
        newest |= (threads := {thread_of(key): key for key in reversed(keys)})
        scores.update(dict.fromkeys(threads, weight))
    best = [newest[t] for t in sorted(scores, key=lambda t: (scores[t], t))[-_OLDER:]]

    talk = (journal.search.holding_among([word], _RARE_IN_TALK, talk=True) for word in sought)
    rare = [key for keys in talk if len(keys) < _RARE_IN_TALK for key in keys][:_OLDER]
    documents = journal.search.documents(best + rare, Filters()).values()
    wanted = {(d.record, d.version) for d in documents if d.version}
    turns = {document.record for document in documents if not document.version}
    wanted.update(*journal.turns.remarked_on(turns).values())
    if request.version:
        wanted |= {(id, request.version) for id, _ in wanted}
    ids = {id for id, _ in wanted}
    if when := request.when:
        around = journal.items.newest(_OLDER, when.spans[0][1])
        ids |= {item.id for item in around + journal.items.following(_OLDER, when.spans[0][1])}
    ids -= {e.item.id for e in day.entries if len(e.earlier) == e.item.version - 1}
    return entries_of(journal, journal.items.latest(ids), wanted) if ids else []


class Choice:
    def __init__(
        self, request: Phrase, index: Index, similar: Mapping[str, float] | None = None
    ) -> None:
        self.request, self.index, self.similar = request, index, similar or {}
        self.scorer = Scorer(request, index)
        self.excluded = {each for clause in request.excluded for each in self._ruled_out(clause)}
        fits = self.scorer.fits(self.similar)
        self.fits = [fit for fit in fits if fit.candidate not in self.excluded]

    def match(self, keywords: str, *, guesses: bool = True) -> Match:
        chosen = self.chosen()[:_NAMED]
        ranked = self._ranked(chosen, keywords) if guesses else chosen
        others = dict.fromkeys(ranked + self.index.day[::-1] if guesses else [])
        named = ranked[:_NAMED]
        return Match(
            "ambiguous" if len(chosen) > 1 else "match" if chosen else "none",
            [self._in_version(each) for each in named],
            len(chosen),
            [each.entry for each in others if each not in named],
        )

    def _ranked(self, chosen: list[Candidate], keywords: str) -> list[Candidate]:
        ranks = self.scorer.ranks(keywords)
        for each in self.index.day if self.similar else ():
            ranks[each] += _MEANING * max(self.similar.get(each.item.id, 0) - COSINE_FLOOR, 0)
        guesses = sorted(ranks.keys() - self.excluded, key=lambda c: (-ranks[c], -c.order))
        ranked = list(dict.fromkeys(chosen + [each for each in guesses if ranks[each]]))
        if self.request.type:  # "The draft we picked" is some draft, whatever else it says.
            ranked = list(dict.fromkeys(ranked + self._of_sort()[::-1][:_NAMED]))
        return ranked

    def chosen(self) -> list[Candidate]:
        """One item, several that fit equally, or none."""
        request = self.request
        if request.beside:
            return self._beside(*request.beside)
        described = self._described()
        counted = request.position is not None or request.when is not None
        if self._asks_what_waits(described) and not (counted and request.type):
            waiting = [each for each in self.index.all if each.pending][::-1]
            return [each for each in waiting if each in described] or waiting
        if described and (request.description or request.of_versions):
            return self._pick(described, bare=False)
        # "Two hours ago" points at something, but "I slept badly *last night*" does not.
        exact = request.when and request.when.is_age
        points = request.pointed or request.likely_type or exact
        if request.description and (not counted or not points or request.has_subject):
            return []
        if counted or points or request.sort or request.type or request.excluded:
            return self._pick(self._of_sort(), bare=True)
        return described

    def _described(self) -> list[Candidate]:
        fits = self.fits
        if when := self.request.when:
            timely = [fit for fit in fits if _distance(fit.candidate, when) <= when.slack]
            # A time may be part of the subject instead: "last month's open rate".
            if (timely and timely[0].complete) or not self.request.has_subject:
                fits = timely
        if self.request.type != "result":  # "I wrote the post" only tells of the post.
            told = {
                (report.id, fit.matched) for fit in fits if (report := fit.candidate.entry.report)
            }
            fits = [fit for fit in fits if (fit.candidate.item.id, fit.matched) not in told]
        if not fits:
            return []
        best, recent = fits[0], self.scorer.recent
        tied = [fit.candidate for fit in fits if best.score - fit.score < _MARGIN]
        if best.candidate in recent:
            tied = [each for each in tied if each in recent]
        # Two that fit alike share the odds that the phrase means something.
        return tied if best.score + math.log(min(len(tied), 2)) >= _ENOUGH else []

    def _asks_what_waits(self, described: list[Candidate]) -> bool:
        request = self.request
        if request.likely_type == "action" and (request.pending or not request.has_subject):
            return not request.sort and not any(each.item.status != "active" for each in described)
        if not request.pending or any(each.pending for each in described):
            return request.pending
        if request.sort or request.type in ("draft", "result"):
            return False
        if request.has_subject and english.OPEN_QUESTIONS.isdisjoint(request.words):
            return False  # "Is *the refund* still pending?" asks about nothing else.
        return not (described and len(self.fits[0].matched) > 1)

    def _of_sort(self) -> list[Candidate]:
        """The items that a bare "the draft" or "the email" can mean, recent ones if any."""
        request, sort = self.request, self.request.sort
        wanted = request.type or (None if sort else request.likely_type)
        for pool in [self.index.all] if request.when else [self.index.stretch, self.index.all]:
            pool = [c for c in pool if wanted in (None, c.item.type) and c not in self.excluded]
            if sort:  # A result that mentions an email is not one.
                pool = [each for each in pool if self.scorer.strength(sort, each)]
                pool = [each for each in pool if each.item.type == "draft"] or pool
            if pool:
                return sorted(pool, key=order_of)
        return []

    def _pick(self, pool: list[Candidate], *, bare: bool) -> list[Candidate]:
        request, position = self.request, self.request.position
        if pool and (when := request.when):
            distances = {each: _distance(each, when) for each in pool}
            least = min(distances.values())
            if bare and least > when.slack:
                return []
            pool = [each for each in pool if distances[each] <= least + 1]
            if position is None:
                return pool[::-1] if bare else pool
        if position is not None:
            versioned = [each for each in pool if each.entry.earlier]
            if versioned and (request.of_versions or len(pool) == 1):
                return versioned[-1:] if bare else versioned
            counts_within = not (request.sort and request.sort.is_sort)  # "The second verse".
            if len(pool) == 1 and not bare and (position in (0, -1) or counts_within):
                return pool
            pool = sorted(pool, key=lambda c: (c.times[0 if position >= 0 else -1], c.order))
            if position == english.MIDDLE:
                return pool[(len(pool) - 1) // 2 : len(pool) // 2 + 1]
            return pool[position:][:1] if -len(pool) <= position else []
        if not bare:
            return pool
        if request.excluded and request.sort:  # "The post, not the formal one" can leave a tie.
            return pool[::-1]
        return ([each for each in pool if each.item.status != "closed"] or pool)[-1:]

    def _beside(self, step: int, landmark: Phrase) -> list[Candidate]:
        marks = Choice(landmark, self.index).chosen()
        if len(marks) != 1:
            return []
        return [c for c in self._of_sort()[::step] if (c.order - marks[0].order) * step > 0][:1]

    def _ruled_out(self, clause: Phrase) -> list[Candidate]:
        # "Not the latest, the one before" has already been counted.
        if not clause.terms and (clause.position is None or self.request.position is not None):
            return []
        if clause.of_versions and not clause.description:  # It rules out a version, not an item.
            return []
        clause.type = clause.type or (None if clause.terms else self.request.type)
        for term in clause.terms:
            term.describing = True
        choice = Choice(clause, self.index)
        whole = [fit.candidate for fit in choice.fits if fit.complete and clause.position is None]
        return choice.chosen() + whole

    def _in_version(self, candidate: Candidate) -> Entry:
        """The latest version, unless another was asked for."""
        request, entry, position = self.request, candidate.entry, self.request.position
        versions = [*entry.earlier, entry.item]
        number = request.version
        names_one = request.of_versions or request.description or request.sort
        if not number and position is not None and names_one:
            number = position + 1 if position >= 0 else entry.item.version + position + 1
        if number is None and request.of_versions:
            said = set(map(stem, request.words))
            number = max(versions[::-1], key=lambda v: len(said & stems_of(texts_of(v)))).version
        return replace(entry, item=next((v for v in versions if v.version == number), entry.item))


def _distance(candidate: Candidate, when: SpokenTime) -> float:
    return min(map(when.distance, candidate.times))
