"""What the common words of a sentence say about it, beyond the cues: a fitted table.

`benchmarks/data/fit_wording.py` writes the table. A line is a word or a pair of words, a tab, and
its weight in tenths. Other words count only by their form, so that no subject is favoured.
"""

from collections.abc import Container
from functools import cache
from itertools import pairwise
from pathlib import Path

TABLE = Path(__file__).with_name("wording.tsv")
_ENDINGS = ("ing", "ed", "ly", "s")
_MOST = 3.0  # Or a long sentence would win by its many small words.


def tilt(words: list[str], mark: str) -> float:
    """Above zero for what reads like a decision, below for small talk. `mark` ends the sentence."""
    table = _table()
    tenths = sum([table.get(feature, 0) for feature in features(words, mark, table)])
    return min(tenths / 10, _MOST)


def features(words: list[str], mark: str, common: Container[str]) -> set[str]:
    forms = [word if word in common else _form(word) for word in words]
    return {*forms, *map(" ".join, pairwise(forms)), mark if mark in "!?" else "."}


def _form(word: str) -> str:
    if word.isdecimal():
        return "#"
    return next((f"*{ending}" for ending in _ENDINGS if word.endswith(ending)), "*")


@cache
def _table() -> dict[str, int]:
    rows = (line.split("\t") for line in TABLE.read_text("utf-8").splitlines())
    return {feature: int(weight) for feature, weight in rows}
