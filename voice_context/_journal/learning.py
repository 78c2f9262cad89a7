"""How far the learning model has read.

A turn's `learned` is 0 while it is due, 1 if only its call's summary must be made again, and 2 once
it has been read. It is `noted` if a note says what it does, or one made of it has ended. `tries`
counts the requests that it has been in, the last of them at `tried_at`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from voice_context._base.records import Turn
from voice_context._db.backend import Transaction
from voice_context._journal.state import State
from voice_context._journal.values import IS_TALK


class Unread(NamedTuple):
    """The turns of one session that are due."""

    session: str
    characters: int
    first_at: float
    last_at: float
    tries: int
    tried_at: float


@dataclass
class Learning:
    _tx: Transaction
    _state: State

    def unread(self, since: float = 0, cap: int = 2**30) -> list[Unread]:
        """Since the last reset and that time, the oldest first.

        Turns that have had `cap` tries come last and apart, so that they hold up no others.
        """
        is_stuck = f"tries >= {cap:d}"
        rows = self._tx.rows(
            "SELECT session, sum(length(text)), min(at), max(at), max(tries), max(tried_at) "
            f"FROM turns WHERE learned < 2 AND row + 0 > ? AND at + 0 >= ? AND {IS_TALK} "
            f"GROUP BY session, {is_stuck} ORDER BY {is_stuck}, min(at), min(row)",
            *(self._state.talk_floor, since),
        )
        return list(map(Unread._make, rows))

    def never_read(self, turns: Sequence[Turn]) -> set[str]:
        query = "SELECT id FROM turns WHERE id IN ? AND learned + 0 = 0 AND row + 0 > ?"
        return {id for (id,) in self._tx.rows(query, _ids(turns), self._state.talk_floor)}

    def noted(self, turns: Sequence[Turn]) -> set[str]:
        query = "SELECT id FROM turns WHERE id IN ? AND noted"
        return {id for (id,) in self._tx.rows(query, _ids(turns))} if turns else set()

    def count_try(self, turns: Sequence[Turn], at: float) -> None:
        query = "UPDATE turns SET tries = tries + 1, tried_at = ? WHERE id IN ?"
        self._tx.run(query, at, _ids(turns))

    def forget_tries(self, turns: Sequence[Turn]) -> None:
        self._tx.run("UPDATE turns SET tries = 0, tried_at = 0 WHERE id IN ?", _ids(turns))

    def finish(self, turns: Sequence[Turn]) -> None:
        query = "UPDATE turns SET learned = 2, tries = 0, tried_at = 0 WHERE id IN ?"
        self._tx.run(query, _ids(turns))

    def cover(self, ids: list[str]) -> None:
        if ids:
            self._tx.run("UPDATE turns SET noted = TRUE WHERE id IN ?", ids)

    def want_summary(self, session: str, first: datetime, last: datetime, now: float) -> None:
        self._tx.run(
            "UPDATE turns SET learned = 1, tried_at = ? "
            "WHERE session = ? AND at BETWEEN ? AND ? AND learned = 2",
            *(now, session, first.timestamp(), last.timestamp()),
        )

    def marks(self) -> dict[str, str]:
        """By id, what an export says of each turn that has been read."""
        rows = self._tx.stream("SELECT id, noted FROM turns WHERE learned > 0")
        return {id: "noted" if noted else "read" for id, noted in rows}


def _ids(turns: Sequence[Turn]) -> list[str]:
    return [turn.id for turn in turns]
