"""The documents' embeddings, kept in step with the journal."""

import heapq
import sqlite3
import threading

from voice_context._recall.semantic import Semantic
from voice_context._store import search_index
from voice_context._store.search_index import SPEAKER, Filters
from voice_context._store.search_words import words
from voice_context._store.store import Store

_NEAREST = 200


class Meaning:
    def __init__(self, store: Store, semantic: Semantic) -> None:
        self._store, self._semantic = store, semantic
        self._lock = threading.Lock()
        self._index = semantic.new_index()
        self._generation: int | None = None
        self._seq = 0

    def nearest(self, query: str, filters: Filters, *, patient: bool) -> dict[int, float]:
        """The cosines of the documents nearest to the query; none if there is no model."""
        with self._lock, self._store.reading() as journal:
            if (generation := journal.generation()) != self._generation:
                self._index.abandon()
                self._index, self._generation, self._seq = self._semantic.new_index(), generation, 0
            for key, text in search_index.added_since(journal.db, self._seq):
                self._index.add(key, text)
            self._seq, index = search_index.last_seq(journal.db), self._index
            query = _without_speakers(journal.db, query) or query
        # Outside the lock and the transaction, as this may wait for the model.
        if (near := index.similarities(query, patient=patient)) is None:
            return {}
        if filters == Filters():
            return dict(near.top(_NEAREST))
        with self._store.reading() as journal:
            keys = search_index.fitting(journal.db, filters)
        cosines = ((key, cosine) for key in keys if (cosine := near.of(key)) is not None)
        return dict(heapq.nlargest(_NEAREST, cosines, key=lambda pair: pair[1]))


def _without_speakers(db: sqlite3.Connection, query: str) -> str:
    """A name would draw the query towards greetings, and ranking already counts it."""

    def is_name(part: str) -> bool:
        names = [SPEAKER + word for word in words(part)[:1]]
        return bool(names and search_index.holding(db, [names], Filters(), 1))

    return " ".join(part for part in query.split() if not is_name(part))
