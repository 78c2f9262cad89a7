"""The tree of summaries. Every turn and summary points at the one summary that covers it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple

from voice_context._base.records import Turn
from voice_context._base.times import from_epoch
from voice_context._db.backend import Transaction
from voice_context._journal.search import Filters
from voice_context._journal.values import IS_TALK, conditions
from voice_context._language.words import words

_BY_A_MODEL = ("detailed", "bullets")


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
    quotes: tuple[str, ...] | None = None
    """The ids of the turns beneath it that are most worth quoting. Format 2 did not keep them."""

    @property
    def is_by_a_model(self) -> bool:
        return self.method in _BY_A_MODEL

    @property
    def at(self) -> datetime:
        return from_epoch(self.last_at)


class Unsummarised(NamedTuple):
    """The turns of one session that no summary covers."""

    session: str
    characters: int
    last_at: float
    turns: int


_NAMES = [each.name for each in fields(Node)]
_COLUMNS = ", ".join(_NAMES)


def _node(row: Sequence[Any]) -> Node:
    known = dict(zip(_NAMES, row, strict=True))
    if known["quotes"] is not None:
        known["quotes"] = tuple(known["quotes"].split())
    return Node(**known)


class Summaries:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def _where(self, condition: str, *values: object) -> list[Node]:
        rows = self._tx.rows(f"SELECT {_COLUMNS} FROM summaries WHERE {condition}", *values)
        return list(map(_node, rows))

    def get(self, id: str) -> Node | None:
        return next(iter(self._where("id = ?", id)), None)

    def tops(self) -> list[Node]:
        """Oldest first."""
        return self._where("parent IS NULL ORDER BY first_at, first_row")

    def children(self, id: str) -> list[Node]:
        return self._where("parent = ? ORDER BY first_at, first_row", id)

    def of_calls(self) -> dict[str, str]:
        """By session, a model's last summary of it, which has merged in the ones before."""
        query = (
            "SELECT session, text FROM summaries WHERE depth = 0 AND method IN ? ORDER BY first_at"
        )
        return dict(self._tx.rows(query, list(_BY_A_MODEL)))

    def unsummarised(self) -> list[Unsummarised]:
        """The session that spoke last comes last."""
        rows = self._tx.rows(
            "SELECT session, sum(length(text)), max(at), count(*) FROM turns WHERE summary IS NULL "
            f"AND {IS_TALK} GROUP BY session ORDER BY max(at), max(row)"
        )
        return list(map(Unsummarised._make, rows))

    def add(self, new: Node, sources: list[str]) -> bool:
        """False, and nothing stored, if a source has since been forgotten or covered."""
        table, pointer = ("summaries", "parent") if new.depth else ("turns", "summary")
        free = f"id IN ? AND coalesce({pointer}, '') = ''"
        [(count,)] = self._tx.rows(f"SELECT count(*) FROM {table} WHERE {free}", sources)
        if count != len(sources) or (new.prior and not self.get(new.prior)):
            return False
        self._tx.run(f"UPDATE {table} SET {pointer} = ? WHERE {free}", new.id, sources)
        held = " ".join(words(new.text))
        query = (
            f"INSERT INTO summaries ({_COLUMNS}, words) VALUES ({'?, ' * len(_NAMES)}?) "
            "RETURNING row"
        )
        [(row,)] = self._tx.rows(query, *astuple(new)[:-1], " ".join(new.quotes or ()), held)
        self._tx.index_words("summary_words", row, held)
        return True

    def without_quotes(self) -> Node | None:
        """One that an earlier release made, and whose children have theirs."""
        return next(iter(self._where("quotes IS NULL ORDER BY depth LIMIT 1")), None)

    def set_quotes(self, id: str, quotes: Sequence[str]) -> None:
        self._tx.run("UPDATE summaries SET quotes = ? WHERE id = ?", " ".join(quotes), id)

    def above(self, turns: list[Turn]) -> list[Node]:
        """Every summary that these turns' words can have reached."""
        rows = self._tx.rows("SELECT summary FROM turns WHERE id IN ?", [turn.id for turn in turns])
        reached, new = set[str](), {id for (id,) in rows if id}
        while new:
            reached |= new
            query = (
                "SELECT parent FROM summaries WHERE id IN ? "
                "UNION SELECT id FROM summaries WHERE prior IN ?"
            )
            new = {id for (id,) in self._tx.rows(query, list(new), list(new)) if id} - reached
        return self._where("id IN ?", list(reached))

    def delete(self, nodes: list[Node]) -> None:
        ids = [node.id for node in nodes]
        self._tx.run("UPDATE turns SET summary = NULL WHERE summary IN ?", ids)
        self._tx.run("UPDATE summaries SET parent = NULL WHERE parent IN ?", ids)
        rows = self._tx.rows("DELETE FROM summaries WHERE id IN ? RETURNING row, words", ids)
        self._tx.unindex_words("summary_words", rows)

    def matching(self, sought: Sequence[str], limit: int, filters: Filters) -> list[Node]:
        """Those with the rarest words first, and the closer view. Without words, the newest."""
        span = {"last_at >= ?": filters.since, "first_at <= ?": filters.until}
        tests, values = conditions(span | {"session = ?": filters.session})
        if not sought:
            return self._where(f"TRUE{tests} ORDER BY row DESC LIMIT ?", *values, limit)
        scores: dict[int, float] = defaultdict(float)
        for word in sought:
            for row in (holders := self._tx.holding("summary_words", [[word]], 2_000)):
                scores[row] += 1 / math.log(len(holders) + 1)
        query = f"SELECT row, depth, id FROM summaries WHERE row IN ?{tests}"
        rows = self._tx.rows(query, list(scores), *values)
        rows.sort(key=lambda each: (-scores[each[0]], each[1], -each[0]))
        return [node for *_, id in rows[:limit] if (node := self.get(id))]
