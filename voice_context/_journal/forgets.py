"""What was forgotten, as digests and times, so that no backup brings it back.

A mark stands for one id, one session or everything, and covers records up to its time. Retention
spares pinned notes, so the mark for everything does too, and such a note gets one of its own.
"""

from collections.abc import Callable

from voice_context._base.records import Event, Item, Turn
from voice_context._db.backend import Transaction
from voice_context._journal.values import digest

_EVERYTHING = b"*"
_ROUNDING = 1e-5  # An export keeps microseconds.


def _mark(kind: str, name: object) -> bytes:
    return digest(f"{kind}\n{name}".encode())


class Forgets:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def add(self, until: float, *, id: str | None = None, session: str | None = None) -> None:
        """With neither, all up to that time is gone, so the marks of its parts can go too."""
        mark = _mark("id", id) if id else _mark("session", session) if session else _EVERYTHING
        if mark == _EVERYTHING:
            self._tx.run("DELETE FROM forgets WHERE until <= ?", until)
        self.take_over([(mark, until)])

    def bar(self, turn: Turn) -> None:
        """No note is learned from it again, even if a backup has it as unread."""
        self.take_over([(_mark("notes of", turn.id), turn.at.timestamp())])

    def is_barred(self, turn: Turn) -> bool:
        query = "SELECT 1 FROM forgets WHERE mark = ?"
        return bool(self._tx.rows(query, _mark("notes of", turn.id)))

    def everything(self) -> list[tuple[bytes, float]]:
        return self._tx.rows("SELECT mark, until FROM forgets")

    def take_over(self, marks: list[tuple[bytes, float]]) -> None:
        for mark, until in marks:
            self._tx.run("DELETE FROM forgets WHERE mark = ? AND until < ?", mark, until)
            query = "INSERT INTO forgets (mark, until) VALUES (?, ?) ON CONFLICT DO NOTHING"
            self._tx.run(query, mark, until)

    def clear(self) -> None:
        self._tx.run("DELETE FROM forgets")


def covered_by(marks: list[tuple[bytes, float]]) -> Callable[[Item | Turn | Event], bool]:
    ends = dict(marks)

    def is_covered(record: Item | Turn | Event) -> bool:
        if isinstance(record, Event):
            id, session = None, record.data.get("session")
        else:
            id = record.id
            session = record.session if isinstance(record, Turn) else record.fields.get("call")
        names = [_mark(kind, name) for kind, name in (("id", id), ("session", session)) if name]
        if not (isinstance(record, Item) and record.is_pinned and record.status == "active"):
            names.append(_EVERYTHING)
        return any(record.at.timestamp() < ends[n] + _ROUNDING for n in names if n in ends)

    return is_covered
