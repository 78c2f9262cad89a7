"""Keeps the index level with the journal, and answers from it."""

import threading
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

from voice_context._errors import StoreError
from voice_context._recall.references.choosing import Match, decide
from voice_context._recall.references.index import Entry, Index, text_of
from voice_context._recall.references.phrase import parse
from voice_context._records import Item, Window
from voice_context._store import catalogue
from voice_context._store.journal import Journal
from voice_context._store.store import Store

if TYPE_CHECKING:
    from voice_context._recall.semantic import Semantic


class Resolver:
    """One for each context. Safe across threads."""

    def __init__(self, store: Store, semantic: "Semantic | None") -> None:
        self._store, self._semantic = store, semantic
        self._lock = threading.Lock()
        self._start(None)

    def resolve(self, phrase: str, *, patient: bool = True) -> Match:
        """With `patient` off, the embedding model is used only as far as it is ready."""
        with self._lock:
            self._catch_up(self._store.window())
            request = parse(phrase, self._store.clock(), self._index.knows)
            vectors, index = self._vectors, self._index
            wanted = bool(request.description) or (bool(request.terms) and not request.pointed)
        # Outside the lock: a patient caller may wait for the model, and must hold up no other.
        near = vectors.similarities(request.text, patient=patient) if vectors and wanted else None

        def similar(entries: set[Entry]) -> dict[Entry, float]:
            if near is None:
                return {}
            nearest = {index.by_key[key] for key, _ in near.top(10) if key in index.by_key}
            return {e: s for e in entries | nearest if (s := near.of(e.key)) is not None}

        with self._lock:
            return decide(request, index, similar)

    def _start(self, generation: int | None) -> None:
        self._generation, self._seq = generation, 0
        self._index = Index()
        self._vectors = self._semantic.new_index() if self._semantic else None
        self._window: Window | None = None
        self._unadopted: dict[str, list[Item]] = {}
        """What the journal holds for each item that a direct edit has changed."""

    def _catch_up(self, window: Window) -> None:
        with suppress(StoreError), self._store.reading() as journal:  # The window reports a fault.
            if window is self._window and journal.generation() == self._generation:
                return
            self._undo_edits()
            self._read(journal)
            if journal.stamp()[0] != window.revision and window.from_journal:
                return  # A writer has just adopted whatever this window held.
        for item in (*window.ended, *window.items):
            entry = self._index.by_id.get(item.id)
            versions = entry.versions if entry else []
            if not versions or (item != versions[-1] and item.version >= versions[-1].version):
                self._unadopted.setdefault(item.id, versions)
                self._put([*(v for v in versions if v.version < item.version), item])
        self._window = window

    def _undo_edits(self) -> None:
        while self._unadopted:
            id, versions = self._unadopted.popitem()
            if versions:
                self._put(versions)
            else:
                self._index.remove(id)

    def _read(self, journal: Journal) -> None:
        if (generation := journal.generation()) != self._generation:
            if self._vectors:
                self._vectors.abandon()  # It may be waiting to embed what has been forgotten.
            self._start(generation)
        if self._seq:
            items = catalogue.changed_since(journal, self._seq)
        else:
            items = catalogue.everything(journal)
        by_id = defaultdict(list)
        for item in items:
            by_id[item.id].append(item)
        for versions in by_id.values():
            self._put(versions)
        self._seq = journal.last_seq()

    def _put(self, versions: list[Item]) -> None:
        if (entry := self._index.put(versions)) and self._vectors is not None:
            self._vectors.add(entry.key, text_of(entry.item))
