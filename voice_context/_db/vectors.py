"""Embeddings that have been computed before, by a digest of model and text.

They are only a cache, in a file of their own, so that indexing never takes the writers' lock.
"""

import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

VECTORS_FILE = "vectors.sqlite3"

log = logging.getLogger("voice_context")


def load_vectors(directory: Path, digests: Sequence[bytes]) -> dict[bytes, bytes]:
    query = f"SELECT digest, vector FROM vectors WHERE digest IN ({','.join('?' * len(digests))})"
    with _if_possible(), _opened(directory) as db:
        return dict(db.execute(query, digests))
    return {}


def save_vectors(directory: Path, vectors: dict[bytes, bytes]) -> None:
    with _if_possible(), _opened(directory) as db, db:
        db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())


def discard_vectors(directory: Path) -> None:
    for suffix in ("", "-journal"):
        (directory / f"{VECTORS_FILE}{suffix}").unlink(missing_ok=True)


@contextmanager
def _opened(directory: Path) -> Iterator[sqlite3.Connection]:
    path = directory / VECTORS_FILE
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    try:
        with closing(sqlite3.connect(path, timeout=0.05)) as db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)")
            yield db
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # Damaged, not just busy or full.
            discard_vectors(directory)
        raise


@contextmanager
def _if_possible() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        log.debug("The embedding cache was not used: %s", error)
