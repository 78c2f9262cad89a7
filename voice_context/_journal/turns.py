"""What was said: by conversation, as remarks on items, and as fingerprints."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from voice_context._base import limits
from voice_context._base.records import CHAT_PROXY, LEARNED, MESSAGE_LIST, Item, Turn
from voice_context._base.times import from_epoch
from voice_context._db.backend import Transaction
from voice_context._journal.events import Events
from voice_context._journal.items import named_versions
from voice_context._journal.search import SearchIndex
from voice_context._journal.state import State
from voice_context._journal.values import IS_TALK, TYPED, Selection, conditions, digest, fingerprint

WITHHELD_SECONDS = 7 * 86_400  # Longer than any call, and the longest that talk waits on disk.
FINGERPRINTS_KEPT = 10_000
REMARK_SECONDS = 300

_NAMES = ("id", "role", "text", "at", "session", "speaker", "source", "interrupted")
_COLUMNS = ", ".join(f"turns.{name}" for name in _NAMES)
REMARKS = 3  # The person's first turns after an item. A name is seldom given in the very first.
_LOOKED_AT = 500  # The newest turns, among which a finished conversation is sought.
# A learned note has the time of its evidence, but was not there to be remarked on.
_REMARKABLE = f"NOT (items.type = 'note' AND coalesce(items.source, '') = '{LEARNED}')"
_NEWEST_FIRST = "ORDER BY at DESC, row DESC"


def _turn(row: Sequence[Any]) -> Turn:
    known = dict(zip(_NAMES, row, strict=True))
    known.update(at=from_epoch(known["at"]), interrupted=bool(known["interrupted"]))
    return Turn(**known)


class CallSpan(NamedTuple):
    id: str
    first_at: float
    last_at: float
    turns: int = 0


class Heard(NamedTuple):
    """A turn's fingerprint."""

    row: int
    mark: bytes
    turn: Turn | None
    """None if it has been forgotten."""
    is_open: bool
    """Whether a host's list may still correct it: it came from one, and nothing is made of it."""

    @property
    def id(self) -> tuple[int, bytes]:
        return self.row, self.mark


@dataclass
class Turns:
    _tx: Transaction
    _state: State
    _events: Events
    _search: SearchIndex
    _now: float
    _free_rows: list[int] = field(default_factory=list)

    def _where(self, condition: str, *values: object) -> list[Turn]:
        rows = self._tx.rows(f"SELECT {_COLUMNS} FROM turns WHERE {condition}", *values)
        return list(map(_turn, rows))

    def add(self, turn: Turn, *, spoken: bool = True) -> Turn:
        values = {name: getattr(turn, name) for name in _NAMES} | {"at": turn.at.timestamp()}
        if self._free_rows:
            values["row"] = self._free_rows.pop(0)
        marks = ", ".join("?" * len(values))
        self._tx.run(f"INSERT INTO turns ({', '.join(values)}) VALUES ({marks})", *values.values())
        self._search.add_turn(turn)
        if turn.source != TYPED:
            self.add_fingerprint(turn, spoken=spoken)
            self._events.add("turn", turn.at, {}, turn.id)
            self._events.has_news_for_agents |= turn.role == "user"
        return turn

    def set_details(self, turn: Turn) -> None:
        query = "UPDATE turns SET speaker = ?, source = ?, interrupted = ? WHERE id = ?"
        self._tx.run(query, turn.speaker, turn.source, turn.interrupted, turn.id)

    def mark_interrupted(self, id: str) -> None:
        self._tx.run("UPDATE turns SET interrupted = TRUE WHERE id = ?", id)

    def selected(self, selection: Selection) -> list[Turn]:
        id, session, before = selection.id, selection.session, selection.before
        tests, values = conditions({"id = ?": id, "session = ?": session, "at < ?": before})
        return self._where(f"TRUE{tests}", *values)

    def delete(self, turns: list[Turn], *, remarks_on: list[Item]) -> None:
        """What was said of items that are about to go must not pass to the item before."""
        remarks = self.remarks([(item.id, item.version) for item in remarks_on])
        self._tx.run("UPDATE turns SET detached = TRUE WHERE id IN ?", [t.id for *_, t in remarks])
        self._tx.run("DELETE FROM turns WHERE id IN ?", [turn.id for turn in turns])

    def everything(self) -> Iterator[Turn]:
        return map(_turn, self._tx.stream(f"SELECT {_COLUMNS} FROM turns ORDER BY row"))

    def get(self, id: str) -> Turn | None:
        return next(iter(self._where("id = ?", id)), None)

    def these(self, ids: Collection[str]) -> dict[str, Turn]:
        return {turn.id: turn for turn in self._where("id IN ?", list(ids))} if ids else {}

    def indexed(self, keys: Collection[int], after_row: int) -> dict[int, tuple[int, Turn]]:
        """With their rows, by their keys in the search index."""
        documents = f"SELECT key, record FROM search_documents WHERE key IN ? LIMIT {len(keys)}"
        query = (
            f"SELECT key, turns.row, {_COLUMNS} FROM ({documents}) d "
            "LEFT JOIN turns ON turns.id = record"
        )
        rows = self._tx.rows(query, list(keys))
        return {key: (row, _turn(turn)) for key, row, *turn in rows if row and row > after_row}

    def rows_of(self, turns: Sequence[Turn]) -> dict[str, int]:
        query = "SELECT id, row FROM turns WHERE id IN ?"
        return dict(self._tx.rows(query, [turn.id for turn in turns])) if turns else {}

    def last(self) -> Turn | None:
        return next(iter(self._where(f"{IS_TALK} ORDER BY row DESC LIMIT 1")), None)

    def last_row(self, others: Collection[str] = ()) -> int:
        """Of a turn that is not of the `others`."""
        query = "SELECT row FROM turns WHERE NOT session IN ? ORDER BY row DESC LIMIT 1"
        return sum(row for (row,) in self._tx.rows(query, ["", *others]))

    def any_before(self, session: str, moment: datetime) -> bool:
        query = "SELECT 1 FROM turns WHERE session = ? AND at < ? LIMIT 1"
        return bool(self._tx.rows(query, session, moment.timestamp()))

    def set_aside(self) -> None:
        """No briefing will draw on what has been said so far."""
        self._state.talk_floor = self.last_row()

    def set_aside_until(self, moment: datetime) -> None:
        """As if `set_aside` had been called at that time."""
        ((later,),) = self._tx.rows("SELECT min(row) FROM turns WHERE at > ?", moment.timestamp())
        floor = self.last_row() if later is None else later - 1
        self._state.talk_floor = max(self._state.talk_floor, floor)

    def closing(self, session: str, count: int) -> list[Turn]:
        """A conversation's last turns, in spoken order."""
        return self._where(f"session = ? {_NEWEST_FIRST} LIMIT ?", session, count)[::-1]

    def calls(self) -> list[CallSpan]:
        """Newest first, with those that have no transcript."""
        query = f"SELECT session, min(at), max(at), count(*) FROM turns WHERE {IS_TALK} GROUP BY 1"
        calls = {row[0]: CallSpan(*row) for row in self._tx.rows(query)}
        query = "SELECT data, min(at), max(at) FROM events WHERE kind = ? GROUP BY data"
        for data, first, last in self._tx.rows(query, "session_started"):
            if isinstance(id := orjson.loads(data).get("session"), str):
                calls.setdefault(id, CallSpan(id, first, last))
        return sorted(calls.values(), key=lambda call: (call.last_at, call.id), reverse=True)

    def count(self, session: str) -> int:
        return int(self._tx.rows("SELECT count(*) FROM turns WHERE session = ?", session)[0][0])

    def leading_to(self, session: str, at: datetime, count: int) -> list[Turn]:
        """A conversation's last turns up to that moment, in spoken order."""
        condition = f"session = ? AND at <= ? {_NEWEST_FIRST} LIMIT ?"
        return self._where(condition, session, at.timestamp(), count)[::-1]

    def page(self, session: str, limit: int, offset: int) -> list[Turn]:
        return self._where("session = ? ORDER BY at, row LIMIT ? OFFSET ?", session, limit, offset)

    def count_before(self, id: str) -> int:
        """In its conversation. 0 if there is no such turn."""
        query = (
            "SELECT count(*) FROM turns WHERE session = (SELECT session FROM turns WHERE id = ?) "
            "AND (at, row) < (SELECT at, row FROM turns WHERE id = ?)"
        )
        return int(self._tx.rows(query, id, id)[0][0])

    def recent(self, since: datetime, count: int) -> list[Turn]:
        """The last turns of every conversation, live ones too, in spoken order."""
        condition = f"row > ? AND {IS_TALK} ORDER BY row DESC LIMIT ?"
        turns = self._where(condition, self._state.talk_floor, count)
        return sorted((turn for turn in turns[::-1] if turn.at >= since), key=lambda turn: turn.at)

    def through_the_proxy(self, sessions: Collection[str]) -> set[str]:
        query = "SELECT DISTINCT session FROM turns WHERE session IN ? AND source = ?"
        rows = self._tx.rows(query, list(sessions), CHAT_PROXY) if sessions else []
        return {session for (session,) in rows}

    def last_talk(self, others: set[str], since: datetime, now: datetime, count: int) -> list[Turn]:
        """The closing turns of the latest conversation that is not one of the `others`."""
        latest = now.timestamp() + limits.CLOCK_SKEW_SECONDS  # Not what a fast clock dated.
        span = (self._state.talk_floor, since.timestamp(), latest)
        fits = f"row > ? AND at BETWEEN ? AND ? {_NEWEST_FIRST}"
        talk = f"SELECT session, at, row FROM turns WHERE {IS_TALK}"
        newest = f"{talk} ORDER BY row DESC LIMIT {_LOOKED_AT}"
        for (session,) in self._tx.rows(f"SELECT session FROM ({newest}) t WHERE {fits}", *span):
            if session not in others:
                return self._where(f"session = ? AND {fits} LIMIT ?", session, *span, count)[::-1]
        return []

    def neighbours(self, turn: Turn, count: int) -> tuple[list[Turn], list[Turn]]:
        """The turns just before and just after this one in its conversation, in spoken order."""

        def beside(sign: str, order: str) -> list[Turn]:
            return self._where(
                f"session = ? AND (at, row) {sign} (SELECT at, row FROM turns WHERE id = ?) "
                f"ORDER BY at {order}, row {order} LIMIT ?",
                *(turn.session, turn.id, count),
            )

        return beside("<", "DESC")[::-1], beside(">", "ASC")

    # What summaries cover.

    def under(self, summary: str) -> list[Turn]:
        return self._where("summary = ? ORDER BY at, row", summary)

    def uncovered(self, session: str, count: int, *, newest: bool = False) -> list[Turn]:
        """The oldest or newest turns of a session that no summary covers, in spoken order."""
        order = _NEWEST_FIRST if newest else "ORDER BY at, row"
        turns = self._where(f"summary IS NULL AND session = ? {order} LIMIT ?", session, count)
        return turns[::-1] if newest else turns

    def unlearned(self, session: str, since: float, most_tries: int, count: int) -> list[Turn]:
        """The oldest since a reset that the learning model has yet to read, in spoken order."""
        due = "learned < 2 AND session = ? AND at >= ? AND tries <= ? AND row + 0 > ?"
        values = (session, since, most_tries, self._state.talk_floor, count)
        return self._where(f"{due} ORDER BY at, row LIMIT ?", *values)

    def lately(self, others: Collection[str], count: int, uncovered: int) -> list[Turn]:
        """The last turns since a reset that are not of the `others`: `count` of them, and beyond
        those any that no summary covers among the last `uncovered`."""
        condition = f"row > ? AND {IS_TALK} AND NOT session IN ? ORDER BY row DESC LIMIT ?"
        query = f"SELECT summary, {_COLUMNS} FROM turns WHERE {condition}"
        rows = self._tx.rows(query, self._state.talk_floor, ["", *others], uncovered)
        return [_turn(row) for n, (summary, *row) in enumerate(rows) if n < count or not summary]

    # What the person said just after an item appeared.

    def remarks(self, wanted: Collection[tuple[str, int]]) -> list[tuple[str, int, Turn]]:
        """For these versions, in the order that they appeared: the id, version and each remark."""
        condition, *values = named_versions(wanted)
        first = self._tx.lateral(
            "turns",
            f"role = 'user' AND {IS_TALK} AND at BETWEEN item.at AND item.at + ? "
            "AND (at > item.at OR row > item.after_turn) ORDER BY at, row LIMIT ?",
        )
        query = (
            f"SELECT item.id, item.version, {_COLUMNS} FROM "
            f"(SELECT id, version, at, row, after_turn FROM items "
            f"WHERE {condition} AND {_REMARKABLE}) item "
            f"{first} AND NOT detached ORDER BY item.at, item.row, turns.at, turns.row"
        )
        rows = self._tx.rows(query, *values, REMARK_SECONDS, REMARKS) if wanted else []
        return [(id, version, _turn(turn)) for id, version, *turn in rows]

    def remarked_on(self, ids: Collection[str]) -> dict[str, list[tuple[str, int]]]:
        """For each of these turns that is a remark, the versions that it follows, nearest first."""
        last = self._tx.lateral(
            "items",
            f"at BETWEEN turns.at - ? AND turns.at AND {_REMARKABLE} "
            "AND (at < turns.at OR after_turn < turns.row) ORDER BY at DESC, row DESC LIMIT ?",
        )
        query = f"SELECT items.id, version FROM turns {last} AND turns.id IN ? AND role = 'user'"
        near = self._tx.rows(query, REMARK_SECONDS, REMARKS, list(ids)) if ids else []
        found = defaultdict(list)
        for id, version, turn in reversed(self.remarks(near)):
            if turn.id in ids:
                found[turn.id].append((id, version))
        return found

    def first_said_after(self, row: int) -> tuple[float | None, int]:
        """The earliest time of the person's turns after this row, and the last row of all."""
        query = "SELECT min(CASE role WHEN 'user' THEN at END), max(row) FROM turns WHERE row > ?"
        [(first, last)] = self._tx.rows(query, row)
        return first, last or row

    # Spans of talk that must not be recorded, even if it arrives late.

    def withhold(self, session: str | None, since: float, until: float | None) -> None:
        self._tx.run("DELETE FROM withheld WHERE until < ?", self._now - WITHHELD_SECONDS)
        query = "INSERT INTO withheld (session, since, until) VALUES (?, ?, ?)"
        self._tx.run(query, session and digest(session.encode()), since, until)

    def stop_withholding(self) -> None:
        self._tx.run("UPDATE withheld SET until = ? WHERE until IS NULL", self._now)

    def set_erased(self, sessions: Iterable[str]) -> None:
        """Those that were live at the last erasure."""
        self._tx.run("DELETE FROM withheld WHERE until = ?", math.inf)
        for session in sessions:
            self.withhold(session, 0, math.inf)

    def was_erased(self, session: str) -> bool:
        query = "SELECT 1 FROM withheld WHERE session = ? AND until = ?"
        return bool(self._tx.rows(query, digest(session.encode()), math.inf))

    def is_withheld(self, session: str, at: datetime) -> bool:
        query = (
            "SELECT until FROM withheld WHERE (session IS NULL OR session = ?) "
            "AND since < ? AND ? < until AND until < ?"
        )
        spans = self._tx.rows(query, digest(session.encode()), *[at.timestamp()] * 2, math.inf)
        # One that ends in the future was dated by a fast clock, and must not silence the present.
        if wrong := [until for (until,) in spans if self._now + 1 < until]:
            self._tx.run("DELETE FROM withheld WHERE until BETWEEN ? AND ?", min(wrong), max(wrong))
        return len(spans) > len(wrong)

    # Fingerprints outlive `forget`, so that a host's message list cannot undo it.

    def add_fingerprint(self, turn: Turn, *, spoken: bool) -> None:
        """A turn that is not stored counts as forgotten."""
        self._tx.run(
            "INSERT INTO heard (session, mark, turn, spoken) "
            "VALUES (?, ?, (SELECT row FROM turns WHERE id = ?), ?)",
            *(digest(turn.session.encode()), fingerprint(turn.role, turn.text), turn.id, spoken),
        )
        query = "DELETE FROM heard WHERE row <= (SELECT max(row) FROM heard) - ?"
        self._tx.run(query, FINGERPRINTS_KEPT)

    def last_with(self, fingerprints: Iterable[bytes]) -> dict[bytes, tuple[int, str | None]]:
        """The row and session of the newest turn with each; 0 and None if it was forgotten."""
        query = (
            "SELECT coalesce(turns.row, 0), turns.session FROM heard "
            "LEFT JOIN turns ON turns.row = turn WHERE mark = ? ORDER BY heard.row DESC LIMIT 1"
        )
        return {each: row for each in fingerprints for row in self._tx.rows(query, each)}

    def heard_in(self, session: str, count: int) -> list[Heard]:
        """The last of one conversation, in the order stored."""
        last = "SELECT row, mark, turn FROM heard WHERE session = ? ORDER BY row DESC LIMIT ?"
        is_open = "summary IS NULL AND learned = 0 AND turns.row > ? AND source IN ?"
        query = (
            f"SELECT h.row, mark, {is_open}, {_COLUMNS} FROM ({last}) h "
            "LEFT JOIN turns ON turns.row = turn ORDER BY h.row"
        )
        values = (self._state.talk_floor, [MESSAGE_LIST, CHAT_PROXY], digest(session.encode()))
        return [
            Heard(row, mark, _turn(turn) if turn[0] else None, bool(is_open))
            for row, mark, is_open, *turn in self._tx.rows(query, *values, count)
        ]

    def make_way(self, turns: list[Turn]) -> None:
        """Before they go. The next turns take their rows, since a gap reads as talk left out."""
        rows = self.rows_of(turns)
        self._free_rows = sorted(rows.values())
        for turn in turns:
            query = "DELETE FROM heard WHERE mark = ? AND turn = ?"
            self._tx.run(query, fingerprint(turn.role, turn.text), rows[turn.id])
        if self.remarked_on(rows.keys()):  # Readers look for new remarks only in new rows.
            self._state.start_generation()

    def spoken_fingerprints(self, but_for: str | None = None) -> list[list[bytes]]:
        """Those of each conversation, in order."""
        talks = defaultdict(list)
        query = "SELECT session, mark FROM heard WHERE spoken AND session <> ? ORDER BY row"
        for session, each in self._tx.rows(query, digest((but_for or "").encode())):
            talks[session].append(each)
        return list(talks.values())
