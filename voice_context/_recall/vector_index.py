"""Texts' vectors in memory, and their similarity to a query. Needs the `semantic` extra."""

import numpy as np

from voice_context._recall.embedder import Vectors


class Similarities:
    def __init__(self, keys: list[int], places: dict[int, int], scores: Vectors) -> None:
        self._keys, self._places, self._scores = keys, places, scores

    def of(self, key: int) -> float | None:
        """The cosine, or None for a text that is not embedded yet."""
        place = self._places.get(key, len(self._scores))
        return float(self._scores[place]) if place < len(self._scores) else None

    def top(self, count: int) -> list[tuple[int, float]]:
        scores = self._scores
        best = (
            np.argpartition(-scores, count)[:count] if count < len(scores) else range(len(scores))
        )
        return sorted(((self._keys[p], float(scores[p])) for p in best), key=lambda each: -each[1])


class Matrix:
    """One thread may add while others compare: a row is filled before it is counted."""

    def __init__(self) -> None:
        self._keys: list[int] = []
        self._places: dict[int, int] = {}
        self._rows: Vectors = np.empty((0, 0), np.float32)

    def put(self, key: int, data: bytes) -> None:
        vector = np.frombuffer(data, np.float32)
        place = self._places.get(key, len(self._keys))
        if place == len(self._rows):
            grown = np.empty((max(64, place * 2), len(vector)), np.float32)
            grown[:place] = self._rows if place else 0
            self._rows = grown
        self._rows[place] = vector
        if key not in self._places:
            self._places[key] = place
            self._keys.append(key)

    def compare(self, query: Vectors) -> Similarities:
        count = len(self._keys)
        scores = self._rows[:count] @ query if count else query[:0]
        return Similarities(self._keys, self._places, scores)
