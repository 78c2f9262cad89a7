"""Meaning beside words: optional, lazily loaded, and never on a writer's path.

A command waits for the model and for a modest backlog. A live call does
not: it gets what is ready, and the rest is done in the background.

Every threshold on a cosine, here and in the rest of recall, suits the default model.
"""

import atexit
import os
import threading
import time
from collections.abc import Container
from typing import TYPE_CHECKING

from voice_context._base.background import unhurried
from voice_context._base.extras import install_command
from voice_context._base.problems import Problem
from voice_context._db.vectors import load_vectors, save_vectors
from voice_context._journal.values import digest
from voice_context._memory.memory import Memory

if TYPE_CHECKING:
    from voice_context._recall.embedder import Embedder, Matrix

COSINE_FLOOR = 0.15  # Unrelated texts reach this.
_PATIENT_SECONDS = 15
_LIVE_SECONDS = 0.03
_SLICE_SECONDS = 0.25
_BATCH = 200

_models: dict[str, "Embedder | str"] = {}  # Or why it is missing. Shared by every context.
_loading = threading.Lock()
_LANE = "indexing"  # However many contexts there are, they take one core.
_exiting = threading.Event()


@atexit.register
def _stop() -> None:
    """A thread that is inside the model when Python ends would abort the process."""
    _exiting.set()
    unhurried.drain()


class Semantic:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.name = memory, memory.settings.semantic_model
        self._warned = False

    def new_index(self) -> "VectorIndex":
        return VectorIndex(self)

    def embedder(self, *, wait_for_model: bool) -> "Embedder | None":
        if self.name not in _models and wait_for_model:
            with _loading:
                _models[self.name] = _models.get(self.name) or _load(self.name)
        model = _models.get(self.name)
        if not isinstance(model, str):
            return model
        if not self._warned:
            self._warned = True
            self.memory.activity.report(Problem.NO_SEMANTIC_SEARCH, str(model))
        return None


def _load(name: str) -> "Embedder | str":
    # The libraries read these switches as they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from voice_context._recall.embedder import Embedder

        embedder = Embedder(name)
        embedder.embed("test")
    except ImportError:
        return f"install the extra `semantic`, with `{install_command('semantic')}`."
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        return f"the model {name} cannot be loaded ({reason}). Check the semantic_model setting."
    return embedder


class VectorIndex:
    def __init__(self, semantic: Semantic) -> None:
        self._semantic = semantic
        self._waiting: list[tuple[int, str]] = []
        self._matrix: Matrix | None = None
        self._is_queued = False
        self._embedding, self._is_behind = threading.Lock(), False

    def add(self, key: int, text: str) -> None:
        self._waiting.append((key, text))

    def nearest(
        self, query: str, count: int, among: Container[int] | None = None, *, wait_for_model: bool
    ) -> dict[int, float]:
        """Cosines by key, best first, of what is embedded so far."""
        embedder = self._semantic.embedder(wait_for_model=wait_for_model)
        if embedder and self._waiting:
            waits = wait_for_model and not self._is_behind  # Once for each backlog is enough.
            self._work(embedder, _PATIENT_SECONDS if waits else _LIVE_SECONDS, wait=waits)
            self._is_behind = bool(self._waiting) and (waits or self._is_behind)
        if self._waiting and (embedder or self._semantic.name not in _models):
            self._catch_up_soon()
        matrix = self._matrix
        return matrix.nearest(embedder.embed(query), count, among) if embedder and matrix else {}

    def _catch_up_soon(self) -> None:
        if not self._is_queued:
            self._is_queued = True
            unhurried.submit(self._catch_up, _LANE)

    def _catch_up(self) -> None:
        self._is_queued = False
        with self._semantic.memory.activity.tolerating(Problem.NO_SEMANTIC_SEARCH):
            embedder = None if _exiting.is_set() else self._semantic.embedder(wait_for_model=True)
            if embedder and self._waiting:
                self._work(embedder, _SLICE_SECONDS, wait=True)
                self._catch_up_soon()  # After any other index has had its turn.
            else:
                self._is_behind = False

    def abandon(self) -> None:
        self._waiting = []

    def _work(self, embedder: "Embedder", seconds: float, *, wait: bool) -> None:
        """Newest first, as that is what people ask about."""
        from voice_context._recall.embedder import Matrix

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
        directory, model = self._semantic.memory.directory, self._semantic.name
        waiting, end = self._waiting, len(self._waiting)  # `add` may append meanwhile.
        batch = waiting[max(end - _BATCH, 0) : end][::-1]
        digests = [digest(f"{model}\n{text}".encode()) for _, text in batch]
        # With a database no worker keeps files, which `forget` on another could not reach.
        on_disk = self._semantic.memory.settings.database is None
        known, done = load_vectors(directory, digests) if on_disk else {}, 0
        new: dict[bytes, bytes] = {}
        for (key, text), name in zip(batch, digests, strict=True):
            if name not in known:
                if new and time.monotonic() > deadline:
                    break
                known[name] = new[name] = embedder.embed(text).tobytes()
            matrix.add(key, known[name])
            done += 1
        del waiting[end - done : end]
        if new and on_disk:
            save_vectors(directory, new)
