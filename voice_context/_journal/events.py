"""The log of all that happened, which conversations are live, and what agents are doing."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import orjson

from voice_context._base.agent_status import AgentStatus
from voice_context._base.frame import CLOCK
from voice_context._base.records import Event, Json
from voice_context._base.times import from_epoch
from voice_context._db.backend import Transaction
from voice_context._journal.values import PASSAGE, dumps, keep_passage

Break = Literal["reset", "forgotten", "resumed"]

CALL_SUMMARY = "call_summary"
STATUSES_KEPT = 50

_LATELY = 500
_COLUMNS = f"seq, kind, at, data, {PASSAGE}"
_A_BREAK = "kind IN ('reset', 'forgotten', 'resumed')"  # As its index has it.
_WAITS = """(replace(status, '"approvals":["', '') <> status)"""


def _event(row: Sequence[Any]) -> Event:
    seq, kind, at, stored, passage = row
    data = orjson.loads(stored)
    whole = data | {"text": passage + data["text"]} if passage else data
    return Event(seq=seq, kind=kind, at=from_epoch(at), data=whole)


def has_ended(ends: dict[str, float], session: str, last_spoke_at: float) -> bool:
    """Given `ended_lately`. A last turn may come just after the end; a later one is new talk."""
    return ends.get(session, 0) >= last_spoke_at - 60


class Dated(NamedTuple):
    """An event without its long text. They sort in the order in which they happened."""

    at: float
    seq: int
    kind: str
    data: Json


class Lease(NamedTuple):
    session: str
    host: str
    pid: int
    until: float


class Events:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.has_news_for_agents = False
        """Whether this transaction has brought words that a coding agent may have to hear."""

    def add(self, kind: str, at: datetime, data: Json, record: str | None = None) -> None:
        """An event about a `record` points at it, so that its text is stored once."""
        self.has_news_for_agents |= kind in ("note", "resumed")
        data, passage = self._split(kind, data)
        query = "INSERT INTO events (kind, at, record, data, passage) VALUES (?, ?, ?, ?, ?)"
        self._tx.run(query, kind, at.timestamp(), record, dumps(data), passage)

    def _split(self, kind: str, data: Json) -> tuple[Json, bytes | None]:
        """Up to the time of day, a block is the same for many turns."""
        if kind == "injection" and (end := str(data.get("text")).rfind(f"\n{CLOCK}")) > 0:
            return data | {"text": data["text"][end:]}, keep_passage(self._tx, data["text"][:end])
        return data, None

    def has_lately(self, kind: str, at: datetime, data: Json) -> bool:
        """Whether just this is among the last entries."""
        query = "SELECT 1 FROM events WHERE seq > ? AND kind = ? AND at = ? AND data = ? LIMIT 1"
        stored = dumps(self._split(kind, data)[0])
        return bool(self._tx.rows(query, self.last_seq() - _LATELY, kind, at.timestamp(), stored))

    def last_seq(self) -> int:
        return self._tx.last_number("events")

    def after(self, seq: int, limit: int) -> list[tuple[Event, str | None]]:
        """Each with the id of its record."""
        query = f"SELECT {_COLUMNS}, record FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        return [(_event(row), id) for *row, id in self._tx.rows(query, seq, limit)]

    def last_break(self, kind: Break) -> datetime | None:
        query = f"SELECT at FROM events WHERE {_A_BREAK} AND kind = ? ORDER BY seq + 0 DESC LIMIT 1"
        return next((from_epoch(at) for (at,) in self._tx.rows(query, kind)), None)

    def any_after(self, seq: int, *kinds: Break) -> bool:
        query = f"SELECT 1 FROM events WHERE {_A_BREAK} AND kind = ? AND seq + 0 > ? LIMIT 1"
        return any(self._tx.rows(query, kind, seq) for kind in kinds)

    def newest(self, kinds: Sequence[str], count: int) -> list[Event]:
        query = f"SELECT {_COLUMNS} FROM events WHERE kind IN ? ORDER BY seq DESC LIMIT ?"
        return list(map(_event, self._tx.rows(query, list(kinds), count)))

    def log(self, kinds: Sequence[str]) -> Iterator[tuple[int, str, Json]]:
        """The number, kind and data of each event, newest first, without their long texts."""
        return ((seq, kind, data) for _, seq, kind, data in self.dated(kinds))

    def dated(
        self, kinds: Sequence[str], sessions: Sequence[str] = (), after: int = 0
    ) -> Iterator[Dated]:
        """The last that was stored comes first. That need not be the last that happened."""
        query = "SELECT at, seq, kind, data FROM events WHERE seq > ? AND kind IN ?"
        values: list[object] = [after, list(kinds)]
        if sessions:  # The two databases share no way to look into JSON.
            has_it = "replace(data, ?, '') <> data"
            query += f" AND ({' OR '.join([has_it] * len(sessions))})"
            values += [f'"session":{dumps(each)}' for each in sessions]
        for at, seq, kind, stored in self._tx.stream(f"{query} ORDER BY seq DESC", *values):
            data = orjson.loads(stored)
            if not sessions or data.get("session") in sessions:
                yield Dated(at, seq, kind, data)

    def call_summaries(self) -> list[Event]:
        """Oldest first."""
        query = f"SELECT {_COLUMNS} FROM events WHERE kind = '{CALL_SUMMARY}' ORDER BY seq"
        return list(map(_event, self._tx.rows(query)))

    def ended_lately(self) -> dict[str, float]:
        """When each call ended, of those among the last entries."""
        query = "SELECT data, at FROM events WHERE seq > ? AND kind = 'session_ended' ORDER BY seq"
        rows = self._tx.rows(query, self.last_seq() - _LATELY)
        return {str(orjson.loads(data).get("session")): at for data, at in rows}

    def these(self, seqs: list[int]) -> list[Event]:
        query = f"SELECT {_COLUMNS} FROM events WHERE seq IN ? ORDER BY seq DESC"
        return list(map(_event, self._tx.rows(query, seqs))) if seqs else []

    def without_record(self, before: float = 1e12) -> Iterator[Event]:
        query = f"SELECT {_COLUMNS} FROM events WHERE record IS NULL AND at < ? ORDER BY seq"
        return map(_event, self._tx.stream(query, before))

    def quoting(self, since: float, after: int = 0) -> Iterator[Event]:
        """Those after that number which can hold words that were stored `since` that time.

        A model can ask about something before it is stored, so that means every tool call.
        """
        query = (
            f"SELECT {_COLUMNS} FROM events WHERE seq > ? AND (kind = 'tool_call' "
            "OR kind IN ('injection', 'problem') AND at >= ?) ORDER BY seq"
        )
        return map(_event, self._tx.stream(query, after, since))

    def count_without_record(self) -> int:
        return int(self._tx.rows("SELECT count(*) FROM events WHERE record IS NULL")[0][0])

    def any_logged_before(self, time: datetime) -> bool:
        """Among the first entries: they are nearly in order, and not indexed.

        Older ones about records do not count towards those, since pinned notes keep theirs.
        """
        at = time.timestamp()
        first = "SELECT at FROM events WHERE record IS NULL OR at >= ? ORDER BY seq LIMIT 200"
        return bool(self._tx.rows(f"SELECT 1 FROM ({first}) e WHERE at < ? LIMIT 1", at, at))

    def last_at(self) -> float:
        return float(
            sum(at for (at,) in self._tx.rows("SELECT at FROM events ORDER BY seq DESC LIMIT 1"))
        )

    def rewrite(self, event: Event, data: Json) -> None:
        data, passage = self._split(event.kind, data)
        query = "UPDATE events SET data = ?, passage = ? WHERE seq = ?"
        self._tx.run(query, dumps(data), passage, event.seq)

    def delete(self, seqs: list[int]) -> None:
        self._tx.run("DELETE FROM events WHERE seq IN ?", seqs)

    def delete_about(self, ids: list[str], keep: set[tuple[str, int]]) -> None:
        rows = self._tx.rows("SELECT seq, record, data FROM events WHERE record IN ?", ids)
        self.delete(
            [seq for seq, id, data in rows if (id, orjson.loads(data).get("version")) not in keep]
        )

    def leases(self) -> list[Lease]:
        query = "SELECT id, host, pid, lease_until FROM live_sessions"
        return list(map(Lease._make, self._tx.rows(query)))

    def renew(self, lease: Lease, at: datetime) -> None:
        self.end_lease(lease)
        self._tx.run(
            "INSERT INTO live_sessions (id, host, pid, lease_until, started_at) "
            "VALUES (?, ?, ?, ?, ?)",
            *(*lease, at.timestamp()),
        )

    def end_lease(self, lease: Lease) -> None:
        """And any that has lapsed, as its process was killed."""
        query = (
            "DELETE FROM live_sessions WHERE (id = ? AND host = ? AND pid = ?) OR lease_until < ?"
        )
        self._tx.run(query, lease.session, lease.host, lease.pid, time.time())


class Agents:
    """The last status of each session of a coding agent."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def newest(self, count: int) -> tuple[AgentStatus, ...]:
        """One that has an action open is never left out."""
        query = f"SELECT status FROM agents ORDER BY {_WAITS} DESC, seen DESC, id LIMIT ?"
        statuses = (_status(stored) for (stored,) in self._tx.rows(query, count))
        return tuple(sorted(statuses, key=lambda status: status.seen, reverse=True))

    def with_approvals(self) -> list[AgentStatus]:
        rows = self._tx.rows(f"SELECT status FROM agents WHERE {_WAITS}")
        return [_status(stored) for (stored,) in rows]

    def get(self, id: str) -> AgentStatus | None:
        rows = self._tx.rows("SELECT status FROM agents WHERE id = ?", id)
        return _status(rows[0][0]) if rows else None

    def put(self, status: AgentStatus) -> None:
        kept = "SELECT id FROM agents ORDER BY seen DESC LIMIT ?"
        query = f"DELETE FROM agents WHERE id = ? OR id NOT IN ({kept})"
        self._tx.run(query, status.id, STATUSES_KEPT)
        query = "INSERT INTO agents (id, seen, status) VALUES (?, ?, ?)"
        self._tx.run(query, status.id, status.seen.timestamp(), dumps(status))

    def before(self, at: float) -> list[AgentStatus]:
        rows = self._tx.rows("SELECT status FROM agents WHERE seen < ?", at)
        return [_status(stored) for (stored,) in rows]

    def delete_before(self, at: float) -> None:
        self._tx.run("DELETE FROM agents WHERE seen < ?", at)


def _status(stored: str) -> AgentStatus:
    known = orjson.loads(stored)
    known |= {name: datetime.fromisoformat(known[name]) for name in ("since", "seen")}
    known |= {name: tuple(known.get(name, ())) for name in ("options", "approvals")}
    known["process"] = known["process"] and tuple(known["process"])
    return AgentStatus(**known)
