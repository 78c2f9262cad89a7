"""The tree of summaries. Every turn and summary points at the one summary that covers it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from typing import NamedTuple

from voice_context._records import Turn
from voice_context._store.journal import Journal
from voice_context._store.search_words import words
from voice_context._store.sql import LISTED, dumps
from voice_context._times import from_epoch


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    id: str
    depth: int
    session: str | None
    """None if it covers several."""
    first_at: float
    last_at: float
    first_row: int
    """Of its first turn, to tell whether it is from before a reset."""
    turns: int
    method: str
    prior: str | None
    """The summary that a model was shown while writing this one, and may have copied from."""
    text: str

    @property
    def at(self) -> datetime:
        return from_epoch(self.last_at)


class Backlog(NamedTuple):
    """The turns of one session that no summary covers."""

    session: str
    characters: int
    last_at: float


_COLUMNS = ", ".join(field.name for field in fields(Node))


def _nodes(journal: Journal, condition: str, *values: object) -> list[Node]:
    rows = journal.db.execute(f"SELECT {_COLUMNS} FROM summaries WHERE {condition}", values)
    return [Node(**dict(zip(_COLUMNS.split(", "), row, strict=True))) for row in rows]


def node(journal: Journal, id: str) -> Node | None:
    return next(iter(_nodes(journal, "id = ?", id)), None)


def children(journal: Journal, id: str | None) -> list[Node]:
    """Oldest first. Those of None are the top of the tree."""
    return _nodes(journal, "parent IS ? ORDER BY first_at, first_row", id)


def turns_of(journal: Journal, id: str) -> list[Turn]:
    return journal.turns("summary = ? ORDER BY at, row", id)


def backlogs(journal: Journal) -> list[Backlog]:
    """The session that spoke last comes last."""
    rows = journal.db.execute(
        "SELECT session, sum(length(text)), max(at) FROM turns WHERE summary IS NULL "
        "GROUP BY session ORDER BY max(at), max(row)"
    )
    return [Backlog(*row) for row in rows]


def uncovered(journal: Journal, session: str, count: int, *, newest: bool = False) -> list[Turn]:
    """The oldest or newest turns of a session that no summary covers, in spoken order."""
    order = "at DESC, row DESC" if newest else "at, row"
    turns = journal.turns(
        f"summary IS NULL AND session = ? ORDER BY {order} LIMIT ?", session, count
    )
    return turns[::-1] if newest else turns


def lately_uncovered(journal: Journal, floor: int, count: int) -> list[Turn]:
    """Those among the last `count` turns of all sessions, in spoken order."""
    last = "(SELECT max(row) FROM turns)"
    condition = f"+summary IS NULL AND row > max(?, {last} - ?) ORDER BY at, row"
    return journal.turns(condition, floor, count)


def count_uncovered(journal: Journal) -> int:
    return int(journal.db.execute("SELECT count(*) FROM turns WHERE summary IS NULL").fetchone()[0])


def rows_of(journal: Journal, turns: Sequence[Turn]) -> dict[str, int]:
    query = f"SELECT id, row FROM turns WHERE id IN {LISTED}"
    return dict(journal.db.execute(query, (dumps([turn.id for turn in turns]),)))


def add(journal: Journal, new: Node, sources: Sequence[str]) -> bool:
    """False, and nothing stored, if a source has since been forgotten or covered."""
    table, pointer = ("summaries", "parent") if new.depth else ("turns", "summary")
    free = f"id IN {LISTED} AND +{pointer} IS NULL"
    ids = dumps(list(sources))
    (count,) = journal.db.execute(f"SELECT count(*) FROM {table} WHERE {free}", (ids,)).fetchone()
    if count != len(sources) or (new.prior and not node(journal, new.prior)):
        return False
    journal.db.execute(f"UPDATE {table} SET {pointer} = ? WHERE {free}", (new.id, ids))
    held, marks = " ".join(words(new.text)), ", ".join("?" * len(fields(Node)))
    query = f"INSERT INTO summaries ({_COLUMNS}, words) VALUES ({marks}, ?)"
    row = journal.db.execute(query, (*astuple(new), held)).lastrowid
    journal.db.execute("INSERT INTO summary_words (rowid, words) VALUES (?, ?)", (row, held))
    return True


def remove_above(journal: Journal, turn_ids: Sequence[str]) -> None:
    """Delete every summary that these turns' words can have reached. They will be made again."""
    rows = journal.db.execute(
        "WITH RECURSIVE reached (id) AS ("
        f"SELECT summary FROM turns WHERE id IN {LISTED} "
        "UNION SELECT parent FROM summaries JOIN reached USING (id) "
        "UNION SELECT summaries.id FROM summaries JOIN reached ON prior = reached.id"
        ") SELECT id FROM reached WHERE id IS NOT NULL",
        (dumps(list(turn_ids)),),
    )
    if ids := [id for (id,) in rows]:
        for statement in (
            f"UPDATE turns SET summary = NULL WHERE summary IN {LISTED}",
            f"UPDATE summaries SET parent = NULL WHERE parent IN {LISTED}",
            f"DELETE FROM summaries WHERE id IN {LISTED}",
        ):
            journal.db.execute(statement, (dumps(ids),))
        reindex(journal)


def reindex(journal: Journal) -> None:
    journal.db.execute("INSERT INTO summary_words (summary_words) VALUES ('rebuild')")


def matching(
    journal: Journal,
    sought: Sequence[str],
    limit: int,
    since: datetime | None,
    until: datetime | None,
    session: str | None,
) -> list[Node]:
    """Best first; without words, the newest."""
    fits = (
        "last_at >= coalesce(?1, last_at) AND first_at <= coalesce(?2, first_at) "
        "AND (?3 IS NULL OR session = ?3)"
    )
    values = (since and since.timestamp(), until and until.timestamp(), session, limit)
    if not sought:
        return _nodes(journal, f"{fits} ORDER BY row DESC LIMIT ?4", *values)
    rows = journal.db.execute(
        "SELECT id FROM summary_words CROSS JOIN summaries ON row = summary_words.rowid "
        f"WHERE summary_words MATCH ?5 AND {fits} ORDER BY rank LIMIT ?4",
        (*values, " OR ".join(f'"{word}"' for word in sought)),
    )
    return [found for (id,) in rows.fetchall() if (found := node(journal, id))]
