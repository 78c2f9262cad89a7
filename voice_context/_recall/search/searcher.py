"""Answers one query, by its words and, with the extra, by its meaning."""

import math
import threading
from collections import Counter
from collections.abc import Set
from dataclasses import replace
from datetime import timedelta
from functools import cache

from voice_context._base.records import Hit
from voice_context._base.times import from_epoch
from voice_context._journal.journal import Journal
from voice_context._journal.search import SPEAKER, Document, Filters, SearchIndex
from voice_context._language import english
from voice_context._language.spoken_time import Span
from voice_context._language.words import is_unspaced, words
from voice_context._memory.memory import Memory
from voice_context._recall.search import hits
from voice_context._recall.search.evidence import Evidence, gather
from voice_context._recall.search.lexicon import Lexicon
from voice_context._recall.search.question import Question, parse_question
from voice_context._recall.search.ranking import Ranked, rank
from voice_context._recall.semantic import Semantic

_NEAREST = 200

# For a question without a topic.
_LOOKED_AT = 2_000
_FEWEST_WORDS = 2
_SETTLES = 2.0  # The factor for a turn that decides or corrects something,
_ASKS = 0.5  # and for a question.
_SETTLING = english.DECIDING | english.CORRECTING
_EMPTY = english.STOP_WORDS | english.FUNCTION_WORDS | english.FRAMING_WORDS


class Searcher:
    """One for each context; safe across threads."""

    def __init__(self, memory: Memory, semantic: Semantic | None) -> None:
        self._memory, self._lexicon = memory, Lexicon()
        self._vectors = DocumentVectors(memory, semantic) if semantic else None

    def search(
        self,
        query: str,
        limit: int,
        filters: Filters,
        *,
        keywords: str = "",
        asking: str | None = None,
        last_call: bool = False,
        recap: bool = False,
        with_context: bool = True,
        wait_for_model: bool,
    ) -> list[Hit]:
        """`asking` is the session that asks. With `recap`, no topic means the most telling.

        Context is what is found only through a hit: the turns around it, and an item remarked on.
        """
        question = parse_question(query, self._memory.now(), keywords)
        if last_call or (question.asks_last_call and filters.session is None):
            with self._memory.store.snapshot() as journal:
                if (call := journal.search.last_call(filters, asking)) is None:
                    return []
            filters, recap = call, True
        elif question.recap_of and not (recap and filters.since and filters.until):
            filters, recap = _within(filters, question.recap_of), True
        recap = recap and not question.has_topic
        if filters.type == "summary":
            return self._summaries([] if recap else list(question.weights), limit, filters)
        if recap:
            with self._memory.store.snapshot() as journal:
                found = hits.hits_of(journal, _most_telling(journal.search, filters, limit), ())
            return hits.with_status(found, self._memory.window())
        if not question.weights and filters == Filters():
            return []
        return self._best(question, limit, filters, with_context, wait_for_model)

    def cosines(
        self, question: Question, filters: Filters, wait_for_model: bool
    ) -> dict[int, float]:
        """Ask outside a snapshot, as this may wait for the model."""
        if not (self._vectors and question.weights):
            return {}
        return self._vectors.nearest(question.text, filters, wait_for_model=wait_for_model)

    def ranked(
        self,
        journal: Journal,
        question: Question,
        cosines: dict[int, float],
        filters: Filters,
        limit: int,
        *,
        skipped: Set[int] = frozenset(),
        is_hurried: bool = False,
        with_context: bool = True,
    ) -> tuple[list[Ranked], Evidence]:
        """Turns, notes and other items together, best first. A turn that waits `is_hurried`."""
        index = journal.search

        @cache
        def lexicon() -> Lexicon:
            self._lexicon.catch_up(index, journal.state.generation, index.last_seq())
            return self._lexicon

        def forms_of(word: str) -> list[str]:
            return lexicon().forms_of(word)

        evidence = gather(
            index, question, filters, limit, forms_of, skipped=skipped, is_hurried=is_hurried
        )
        cosines = {key: cosine for key, cosine in cosines.items() if key not in skipped}
        how = {"is_hurried": is_hurried, "with_context": with_context}
        return rank(index, question, evidence, cosines, filters, limit, **how), evidence

    def _best(
        self,
        question: Question,
        limit: int,
        filters: Filters,
        with_context: bool,
        wait_for_model: bool,
    ) -> list[Hit]:
        cosines = self.cosines(question, filters, wait_for_model)
        window, sought = self._memory.window(), set(question.weights)
        with self._memory.store.snapshot() as journal:
            documents = []
            if question.weights:
                ranked, evidence = self.ranked(
                    journal, question, cosines, filters, limit, with_context=with_context
                )
                documents = [each.document for each in ranked]
                sought |= evidence.respelt
            if not documents and not question.spans and not question.topic:
                documents = _newest(journal.search, filters, limit)  # "What did I just say?"
            found = hits.hits_of(journal, documents, sought)
            if with_context:
                found = hits.with_remarked(journal, found, filters)
            shown = filter(filters.admit, window.items)
            unadopted = [item for item in shown if not journal.items.get(item.id, item.version)]
        return hits.with_unadopted(hits.with_status(found, window), unadopted, question)[:limit]

    def _summaries(self, sought: list[str], limit: int, filters: Filters) -> list[Hit]:
        with self._memory.store.snapshot() as journal:
            nodes = journal.summaries.matching(sought, limit, filters)
        return [
            Hit(id=n.id, type="summary", text=n.text, at=n.at, session=n.session) for n in nodes
        ]


def _within(filters: Filters, span: Span) -> Filters:
    start, end = (from_epoch(max(each, 1)) for each in span)
    end -= timedelta(milliseconds=1)
    since, until = max(filters.since or start, start), min(filters.until or end, end)
    return replace(filters, since=since, until=until)


def _newest(index: SearchIndex, filters: Filters, limit: int) -> list[Document]:
    found: dict[str, Document] = {}
    for document in index.newest(filters):
        if len(found) >= limit:
            break
        found.setdefault(document.record, document)
    return list(found.values())


def _most_telling(index: SearchIndex, filters: Filters, limit: int) -> list[Document]:
    """Each in turn adds the most of the stretch's frequent words that are not yet covered."""
    content: dict[Document, frozenset[str]] = {}
    worth: dict[Document, float] = {}
    records = set()
    for document, held in index.newest_with_words(filters, _LOOKED_AT):
        if document.record not in records:
            records.add(document.record)
            content[document] = frozenset(filter(_is_content, held))
            settles = not _SETTLING.isdisjoint(held)
            factor = _ASKS if document.asks else _SETTLES if settles else 1
            worth[document] = factor / math.sqrt(document.size + 20)
    # A line that only repeats counts once.
    counts = Counter(word for line in set(content.values()) for word in line)
    weights = {word: math.log(1 + count) for word, count in counts.items()}
    left = [each for each in content if len(content[each]) >= _FEWEST_WORDS] or list(content)
    chosen: list[Document] = []
    while left and len(chosen) < limit:
        best = max(
            left, key=lambda each: worth[each] * sum(map(weights.__getitem__, content[each]))
        )
        chosen.append(best)
        weights.update(dict.fromkeys(content[best], 0.0))
        left = [each for each in left if content[each] != content[best]]
    return chosen


def _is_content(word: str) -> bool:
    is_long = len(word) > 2 or word.isdecimal() or (len(word) == 2 and is_unspaced(word))
    return is_long and word not in _EMPTY and not word.startswith(SPEAKER)


class DocumentVectors:
    def __init__(self, memory: Memory, semantic: Semantic) -> None:
        self._memory, self._semantic = memory, semantic
        self._lock = threading.Lock()
        self._index = semantic.new_index()
        self._generation: int | None = None
        self._seq = 0

    def nearest(self, query: str, filters: Filters, *, wait_for_model: bool) -> dict[int, float]:
        """The cosines of the documents nearest to the query; none if there is no model."""
        with self._lock, self._memory.store.snapshot() as journal:
            if (generation := journal.state.generation) != self._generation:
                self._index.abandon()
                self._index, self._generation, self._seq = self._semantic.new_index(), generation, 0
            for key, text in journal.search.added_since(self._seq):
                self._index.add(key, text)
            self._seq, index = max(self._seq, journal.search.last_seq()), self._index
            query = _without_speakers(journal.search, query) or query
            among = None
            if filters != Filters():
                among = {document.key for document in journal.search.newest(filters)}
        # Outside the lock and the transaction, as this may wait for the model.
        return index.nearest(query, _NEAREST, among, wait_for_model=wait_for_model)


def _without_speakers(index: SearchIndex, query: str) -> str:
    """A name would draw the query towards greetings, and ranking already counts it."""

    def is_name(part: str) -> bool:
        names = [SPEAKER + word for word in words(part)[:1]]
        return bool(names and index.holding([names], Filters(), 1))

    return " ".join(part for part in query.split() if not is_name(part))
