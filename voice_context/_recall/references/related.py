"""Words of the same subject: "flower" and "lily". Weaker evidence than a synonym.

The table is derived from the embedding model all-MiniLM-L6-v2 (Apache 2.0 licence) by
`benchmarks/data/relate_words.py`. A line is a stem, then its neighbours, each ending in one digit:
the similarity in tenths.
"""

import gzip
from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("related.txt.gz")


def related(word: str) -> dict[str, float]:
    """The stems near a stem, and how near: above 0, which is chance, and at most 1."""
    return {other[:-1]: (int(other[-1]) - 2) / 7 for other in _table().get(word, "").split()}


def is_everyday(word: str) -> bool:
    return bool(_table().get(word))


@cache
def _table() -> dict[str, str]:
    lines = gzip.decompress(TABLE.read_bytes()).decode().splitlines()
    return dict(line.split(" ", 1) for line in lines)
