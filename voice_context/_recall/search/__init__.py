"""Search over turns, items and kept texts. docs/search.md explains the ranking."""

from dataclasses import replace
from datetime import datetime

from voice_context._recall.search import hits
from voice_context._recall.search.evidence import gather
from voice_context._recall.search.meaning import Meaning
from voice_context._recall.search.question import Question, parse
from voice_context._recall.search.ranking import rank
from voice_context._recall.semantic import Semantic
from voice_context._records import Hit, Item
from voice_context._store import search_index
from voice_context._store.journal import Journal
from voice_context._store.search_index import Document, Filters
from voice_context._store.store import Store


class Searcher:
    """One for each context; safe across threads."""

    def __init__(self, store: Store, semantic: Semantic | None) -> None:
        self._store = store
        self._meaning = Meaning(store, semantic) if semantic else None

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        since: datetime | None = None,
        until: datetime | None = None,
        session: str | None = None,
        type: str | None = None,
        patient: bool = True,
    ) -> list[Hit]:
        filters = Filters(since, until, session, type)
        question = parse(query, self._store.clock())
        if not question.weights and filters == Filters():
            return []
        cosines = {}
        if self._meaning and question.weights:
            cosines = self._meaning.nearest(query, filters, patient=patient)
        window = self._store.window()
        shown = [item for item in window.items if filters.admit(item)]
        with self._store.reading() as journal:
            if question.weights:
                evidence = gather(journal.db, question, filters, limit)
                documents = rank(journal.db, question, evidence, cosines, filters, limit)
            else:
                documents = _newest(journal, filters, limit)
            if not documents and not question.spans and max(question.weights.values() or [1]) < 1:
                documents = _newest(journal, filters, limit)  # "What did I just say?"
            found = hits.hits_of(journal, documents, question.weights)
            unadopted = [item for item in shown if not journal.item(item.id, item.version)]
        ended = {(item.id, item.version): item.status for item in window.ended}
        found = [
            replace(hit, status=ended[key]) if (key := (hit.id, hit.version or 0)) in ended else hit
            for hit in found
        ]
        return _with_unadopted(found, unadopted, question)[:limit]


def _newest(journal: Journal, filters: Filters, limit: int) -> list[Document]:
    found: dict[str, Document] = {}
    for document in search_index.newest(journal.db, filters):
        if len(found) >= limit:
            break
        found.setdefault(document.record, document)
    return list(found.values())


def _with_unadopted(found: list[Hit], items: list[Item], question: Question) -> list[Hit]:
    """Add what is only in an edited file. It has no score, so it goes first or last."""
    if not items:
        return found
    first, last = [], []
    for item in sorted(items, key=lambda item: item.at, reverse=True):
        held = hits.held(f"{item.type} {search_index.field_text(item)}", question.weights)
        if 2 * sum(question.weights[word] for word in held) >= sum(question.weights.values()):
            first.append(hits.item_hit(item))
        elif held:
            last.append(hits.item_hit(item))
    merged: dict[str, Hit] = {}
    for hit in first + found + last:
        merged.setdefault(hit.id, hit)
    if question.weights:
        return list(merged.values())
    return sorted(merged.values(), key=lambda hit: hit.at, reverse=True)
