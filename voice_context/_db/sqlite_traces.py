"""Removes what a journal file still holds of deleted rows, while others go on writing.

`secure_delete` zeroes a deleted row, but not the word index's record of it, nor the copies that
SQLite left in a page's unused space when it moved the row earlier. `VACUUM` and FTS5's `rebuild`
would remove both, but each holds up every writer for as long as the history takes to rewrite.
"""

import sqlite3
import struct
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from io import FileIO

from voice_context._base import limits
from voice_context._db.backend import INDEXED, WordIndex

Writing = Callable[[], AbstractContextManager[sqlite3.Connection]]

_ROWS_A_STEP = {"search_words": 2_000, "summary_words": 200}
_ORDER_OF_WRITING = {"search_words": "seq", "summary_words": "row"}
# https://www.sqlite.org/fileformat.html#b_tree_pages. The first byte of any other page is zero.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_LOCK_PAGE_AT = 2**30


def rebuild_in_steps(index: WordIndex, writing: Writing) -> None:
    """Fill a new index beside the old one, which it replaces in the last step."""
    (table, key), order = INDEXED[index], _ORDER_OF_WRITING[index]
    fresh, begun_in, done = f"fresh_{index}", None, 0
    while True:
        with writing() as db:
            [(generation,)] = db.execute("SELECT generation FROM state")
            if generation != begun_in:  # At first, or if more has been deleted meanwhile.
                [(sql,)] = db.execute("SELECT sql FROM sqlite_master WHERE name = ?", [index])
                db.execute(f"DROP TABLE IF EXISTS {fresh}")
                db.execute(f"CREATE VIRTUAL TABLE {fresh} {sql[sql.index('USING') :]}")
                begun_in, done = generation, 0
            step = f"SELECT * FROM {table} WHERE {order} > ? ORDER BY {order} LIMIT ?"
            values = [done, _ROWS_A_STEP[index]]
            db.execute(
                f"INSERT INTO {fresh} (rowid, words) SELECT {key}, words FROM ({step}) ORDER BY 1",
                values,
            )
            [(done, count)] = db.execute(f"SELECT max({order}), count(*) FROM ({step})", values)
            if count < _ROWS_A_STEP[index]:
                db.execute(f"DROP TABLE {index}")
                db.execute(f"ALTER TABLE {fresh} RENAME TO {index}")
                return
        time.sleep(limits.OTHERS_TURN_SECONDS)


def zero_unused_space(db: sqlite3.Connection, file: FileIO) -> None:
    """Between the pointers and the rows of each page. SQLite never reads those bytes.

    Call it in a write transaction with an empty log, so that nothing else can write to the file,
    and commit a change afterwards, so that other connections drop the pages that they have cached.
    """
    [(size,)], [(pages,)] = db.execute("PRAGMA page_size"), db.execute("PRAGMA page_count")
    for at in range(size, size * pages, size):  # The first page has only the schema.
        file.seek(at)
        if at == _LOCK_PAGE_AT or not (header := _HEADER_BYTES.get((page := file.read(size))[0])):
            continue
        rows, end = struct.unpack_from(">HH", page, 3)
        start = header + 2 * rows
        if (unused := page[start : end or size]) != (zeros := bytes(len(unused))):
            file.seek(at + start)
            file.write(zeros)
    db.execute("PRAGMA shrink_memory")  # This connection's own cached pages.
