"""Meaning beside words: optional, lazily loaded, and never on a writer's path.

A patient caller, such as a command, waits for the model and for a modest backlog. A live call does
not: it gets what is ready, and the rest is done in the background.
"""

import atexit
import threading
import time
from typing import TYPE_CHECKING

from voice_context._store import vectors
from voice_context._store.background import Worker
from voice_context._store.journal import digest
from voice_context._store.store import Store

if TYPE_CHECKING:
    from voice_context._recall.embedder import Embedder
    from voice_context._recall.vector_index import Matrix, Similarities

_PATIENT_SECONDS = 15
_LIVE_SECONDS = 0.03
_SLICE_SECONDS = 0.25
_BATCH = 200

_models: dict[str, "Embedder | str"] = {}  # Or why it is missing. Shared by every context.
_loading = threading.Lock()
_worker: Worker[None] = Worker("indexing")  # However many contexts there are, they take one core.
_exiting = threading.Event()


@atexit.register
def _stop() -> None:
    """A thread that is inside the model when Python ends would abort the process."""
    _exiting.set()
    _worker.flush()


class Semantic:
    def __init__(self, store: Store) -> None:
        self.store, self.name = store, store.settings.semantic_model
        self._warned = False

    def new_index(self) -> "Index":
        return Index(self)

    def embedder(self, *, patient: bool) -> "Embedder | None":
        if self.name not in _models and patient:
            with _loading:
                _models[self.name] = _models.get(self.name) or _load(self.name)
        model = _models.get(self.name)
        if not isinstance(model, str):
            return model
        if not self._warned:
            self._warned = True
            self.store.report(f"Going on without semantic search: {model}")
        return None


def _load(name: str) -> "Embedder | str":
    try:
        from voice_context._recall.embedder import Embedder

        embedder = Embedder(name)
        embedder.embed("test")
    except ImportError:
        return 'install the extra, with `pip install ".[semantic]"` in the checkout.'
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        return f"the model {name} cannot be loaded ({reason}). Check the semantic_model setting."
    return embedder


class Index:
    def __init__(self, semantic: Semantic) -> None:
        self._semantic = semantic
        self._waiting: list[tuple[int, str]] = []
        self._matrix: Matrix | None = None
        self._embedding, self._is_behind = threading.Lock(), False

    def add(self, key: int, text: str) -> None:
        self._waiting.append((key, text))

    def similarities(self, query: str, *, patient: bool = True) -> "Similarities | None":
        embedder = self._semantic.embedder(patient=patient)
        if embedder and self._waiting:
            waits = patient and not self._is_behind  # Once for each backlog is enough.
            self._work(embedder, _PATIENT_SECONDS if waits else _LIVE_SECONDS, wait=waits)
            self._is_behind = bool(self._waiting) and (waits or self._is_behind)
        if self._waiting and (embedder or self._semantic.name not in _models):
            _worker.add(self._catch_up, None)
        matrix = self._matrix
        return matrix.compare(embedder.embed(query)) if embedder and matrix else None

    def _catch_up(self, _: list[None]) -> None:
        with self._semantic.store.tolerating("Semantic indexing stopped"):
            embedder = None if _exiting.is_set() else self._semantic.embedder(patient=True)
            if embedder and self._waiting:
                self._work(embedder, _SLICE_SECONDS, wait=True)
                _worker.add(self._catch_up, None)  # After any other index has had its turn.
            else:
                self._is_behind = False

    def abandon(self) -> None:
        self._waiting = []

    def _work(self, embedder: "Embedder", seconds: float, *, wait: bool) -> None:
        """Newest first, as that is what people ask about."""
        from voice_context._recall.vector_index import Matrix

        if not self._embedding.acquire(blocking=wait):
            return
        try:
            matrix, deadline = self._matrix or Matrix(), time.monotonic() + seconds
            while self._waiting and time.monotonic() < deadline:
                self._batch(embedder, matrix, deadline)
                self._matrix = matrix
        finally:
            self._embedding.release()

    def _batch(self, embedder: "Embedder", matrix: "Matrix", deadline: float) -> None:
        directory, model = self._semantic.store.directory, self._semantic.name
        waiting, end = self._waiting, len(self._waiting)  # `add` may append meanwhile.
        batch = waiting[max(end - _BATCH, 0) : end][::-1]
        digests = [digest(f"{model}\n{text}".encode()) for _, text in batch]
        known, done = vectors.load(directory, digests), 0
        new: dict[bytes, bytes] = {}
        for (key, text), name in zip(batch, digests, strict=True):
            if name not in known:
                if new and time.monotonic() > deadline:
                    break
                known[name] = new[name] = embedder.embed(text).tobytes()
            matrix.put(key, known[name])
            done += 1
        del waiting[end - done : end]
        if new:
            vectors.save(directory, new)
