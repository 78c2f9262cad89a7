"""The search index: its documents and the queries on them.

A document is a turn, the fields of an item's version, or those fields with the kept text. A thread
is a stretch of talk or all the versions of an item. A document's key is its thread's number times
`STRIDE` plus its place there, so the turns on either side of `key` are `key - 1` and `key + 1`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import orjson

from voice_context._base.records import Item, Turn
from voice_context._base.text import is_question
from voice_context._base.times import from_epoch
from voice_context._db.backend import NO_TESTS, Tests, Transaction
from voice_context._journal.values import CURRENT, PASSAGE, PINNED_RANK, TYPED, conditions
from voice_context._language import english
from voice_context._language.words import words

STRIDE = 1_000_000_007  # Not a power of two, which would make keys collide in a set.
SPEAKER = "@"  # Before each word of a speaker's name, to tell it from a mention.
_PAUSE_SECONDS = 3 * 3600  # After this, a session's next turn answers nothing before it.


class Document(NamedTuple):
    key: int
    record: str
    version: int | None
    at: float
    speaker: str | None
    size: int
    """In words."""
    asks: bool = False
    tells_time: bool = False


@dataclass(frozen=True, slots=True)
class Filters:
    since: datetime | None = None
    until: datetime | None = None
    session: str | None = None
    type: str | None = None

    def admit(self, item: Item) -> bool:
        return (
            self.session is None
            and self.type in (None, item.type)
            and (self.since or item.at) <= item.at <= (self.until or item.at)
        )


def is_talk(key: int) -> bool:
    """Threads of talk have even numbers, the others odd ones."""
    return key // STRIDE % 2 == 0


def field_text(item: Item) -> str:
    return " ".join(_values(item.fields))


def thread_of(key: int) -> int:
    return key // STRIDE


def place_in_thread(key: int) -> int:
    return key % STRIDE


_COLUMNS = ", ".join(Document._fields)


class SearchIndex:
    def __init__(self, tx: Transaction, today: str) -> None:
        self._tx, self._today, self._least_seq = tx, today, 0

    def add_turn(self, turn: Turn) -> None:
        thread, at, said = _session_thread(turn.session), turn.at.timestamp(), words(turn.text)
        # What was typed stands alone, as an item does, and its speaker is only a label.
        is_said = turn.source != TYPED
        key, seq = self._next(thread if is_said else turn.id, talk=is_said, at=at)
        speaker = turn.speaker if is_said else None
        asks = is_question(turn.text)
        tells_time = not english.TIME_WORDS.isdisjoint(said)
        document = Document(key, turn.id, None, at, speaker, len(said), asks, tells_time)
        name = [SPEAKER + word for word in words(speaker or "")]
        self._add(document, seq, "turn", thread, said + name)

    def add_item(self, item: Item, text: str | None) -> None:
        key, seq = self._next(item.id, talk=False)
        fields = [item.type, *words(field_text(item))]
        # The fields also stand alone, so that a long text does not weaken a match in the title.
        for n, held in enumerate([fields, fields + words(text)] if text else [fields]):
            document = Document(
                key + n, item.id, item.version, item.at.timestamp(), None, len(held)
            )
            self._add(document, seq + n, item.type, item.id, held)

    def _next(self, thread: str, *, talk: bool, at: float | None = None) -> tuple[int, int]:
        """The key and the number of a thread's next document."""
        own = "FROM search_documents WHERE thread = ? ORDER BY key DESC LIMIT 1"
        [(key, last_at, highest, seq)] = self._tx.rows(
            f"SELECT (SELECT key {own}), (SELECT at {own}), "
            "(SELECT coalesce(max(key), 0) FROM search_documents), "
            "(SELECT coalesce(max(seq), 0) FROM search_documents)",
            *(thread, thread),
        )
        seq = max(seq, self._least_seq)
        if key and (at is None or abs(at - last_at) < _PAUSE_SECONDS):
            return key + 1, seq + 1
        return (thread_of(highest) + (2 if is_talk(highest) == talk else 1)) * STRIDE, seq + 1

    def _add(self, document: Document, seq: int, type: str, thread: str, held: list[str]) -> None:
        distinct = " ".join(dict.fromkeys(held))
        self._tx.run(
            f"INSERT INTO search_documents ({_COLUMNS}, type, thread, words, seq) "
            f"VALUES ({'?, ' * 11}?)",
            *(*document, type, thread, distinct, seq),
        )
        self._tx.index_words("search_words", document.key, distinct)

    def move_to(self, item: Item) -> None:
        """For a version that changes nothing: the last one's documents now stand for it."""
        query = "UPDATE search_documents SET version = ?, at = ? WHERE thread = ? AND version = ?"
        self._tx.run(query, item.version, item.at.timestamp(), item.id, item.version - 1)

    def keep_counting(self) -> None:
        """Before the newest documents go: whoever has read up to those must get the next."""
        self._least_seq = self.last_seq()

    def remove(self, ids: list[str]) -> None:
        """This reads every document's row, so pass all the ids at once."""
        query = "DELETE FROM search_documents WHERE record IN ? RETURNING key, words"
        self._tx.unindex_words("search_words", self._tx.rows(query, ids))

    def keys_of(self, records: Collection[tuple[str, int | None]]) -> set[int]:
        """For the ids of turns with None, and of items with a version."""
        query = "SELECT key, record, version FROM search_documents WHERE record IN ?"
        rows = self._tx.rows(query, list({id for id, _ in records}))
        return {key for key, id, version in rows if (id, version) in records}

    def any_before(self, moment: datetime) -> bool:
        """Any record but a pinned note that stands."""
        pinned = "SELECT 1 FROM items WHERE id = d.record AND version = d.version"
        query = (
            f"SELECT 1 FROM search_documents AS d WHERE at < ? "
            f"AND NOT EXISTS ({pinned} AND status = 'active' AND {CURRENT} AND rank > ?) LIMIT 1"
        )
        return bool(self._tx.rows(query, moment.timestamp(), self._today, PINNED_RANK))

    def clear(self) -> None:
        self._tx.run("DELETE FROM search_documents")
        self._tx.drop_unused_words("search_words")

    def problem(self, records: int) -> str | None:
        [(indexed,)] = self._tx.rows("SELECT count(DISTINCT record) FROM search_documents")
        if indexed != records:
            return f"it holds {indexed:,} of {records:,} records"
        # A full check would be a write, so ask for a few documents at each end instead.
        for order in ("ASC", "DESC"):
            query = f"SELECT key, words FROM search_documents ORDER BY key {order} LIMIT 20"
            for key, held in self._tx.rows(query):
                if held and not self._tx.holding(
                    "search_words", [held.split()[:1]], 1, of_key=(" AND key = ?", [key])
                ):
                    return "some records cannot be found by their words"
        return None

    def last_seq(self) -> int:
        """Grows by one with each document."""
        return int(self._tx.rows("SELECT coalesce(max(seq), 0) FROM search_documents")[0][0])

    def holding(self, groups: Sequence[Sequence[str]], filters: Filters, limit: int) -> list[int]:
        """Keys of the last documents that fit the filters and hold a word of every group."""
        return self._tx.holding("search_words", groups, limit, of_document=_tests(filters))

    def holding_among(self, words: Sequence[str], limit: int, *, talk: bool) -> list[int]:
        """Keys of the last turns, or else items, that hold all the words."""
        groups, kind = [[word] for word in words], f" AND key / {STRIDE} % 2 = ?"
        return self._tx.holding("search_words", groups, limit, of_key=(kind, [int(not talk)]))

    def seq_of(self, key: int) -> int:
        return int(self._tx.rows("SELECT seq FROM search_documents WHERE key = ?", key)[0][0])

    def last_in_thread(self, key: int) -> int:
        query = "SELECT max(key) FROM search_documents WHERE key < ?"
        return int(self._tx.rows(query, (thread_of(key) + 1) * STRIDE)[0][0])

    def between(self, start: float, end: float, filters: Filters, limit: int) -> list[int]:
        tests, values = _tests(filters)
        query = (
            f"SELECT key FROM search_documents WHERE at >= ? AND at < ?{tests} "
            "ORDER BY at DESC LIMIT ?"
        )
        return [key for (key,) in self._tx.rows(query, start, end, *values, limit)]

    def newest(self, filters: Filters) -> Iterator[Document]:
        tests, values = _tests(filters)
        query = (
            f"SELECT {_COLUMNS} FROM search_documents WHERE TRUE{tests} ORDER BY at DESC, key DESC"
        )
        return map(Document._make, self._tx.stream(query, *values))

    def newest_with_words(self, filters: Filters, limit: int) -> list[tuple[Document, list[str]]]:
        tests, values = _tests(filters)
        query = (
            f"SELECT {_COLUMNS}, words FROM search_documents WHERE TRUE{tests} "
            "ORDER BY at DESC, key DESC LIMIT ?"
        )
        rows = self._tx.rows(query, *values, limit)
        return [(Document._make(row), held.split()) for *row, held in rows]

    def words_of(self, keys: list[int]) -> dict[int, list[str]]:
        rows = self._tx.rows("SELECT key, words FROM search_documents WHERE key IN ?", keys)
        return {key: held.split() for key, held in rows}

    def words_since(self, seq: int) -> Iterator[list[str]]:
        rows = self._tx.stream("SELECT words FROM search_documents WHERE seq > ?", seq)
        return (held.split() for (held,) in rows)

    def last_of(self, session: str, count: int, since: datetime | None = None) -> list[int]:
        """The keys of a session's last turns, as far as they are from that time on."""
        last = "SELECT key, at FROM search_documents WHERE thread = ? ORDER BY key DESC LIMIT ?"
        query, start = (
            f"SELECT key FROM ({last}) d WHERE at >= ?",
            since.timestamp() if since else 0.0,
        )
        return [key for (key,) in self._tx.rows(query, _session_thread(session), count, start)]

    def last_of_all(self, sessions: Collection[str], count: int) -> list[int]:
        query = "SELECT key FROM search_documents WHERE thread IN ? ORDER BY key + 0 DESC LIMIT ?"
        threads = [*map(_session_thread, sessions)]
        return [key for (key,) in self._tx.rows(query, threads, count)] if threads else []

    def last_call(self, filters: Filters, other_than: str | None) -> Filters | None:
        """The filters, narrowed to the last stretch of talk that fits them in another session."""
        tests, values = _tests(replace(filters, type="turn"))
        query = (
            f"SELECT key, thread FROM search_documents WHERE thread <> ?{tests} "
            f"AND key / {STRIDE} % 2 = 0 ORDER BY at DESC, key DESC LIMIT 1"
        )
        own = "" if other_than is None else _session_thread(other_than)
        for key, thread in self._tx.rows(query, own, *values):
            query = "SELECT min(at) FROM search_documents WHERE key BETWEEN ? AND ?"
            [(start,)] = self._tx.rows(query, key - place_in_thread(key), key)
            since = from_epoch(start - 1)
            session = thread.removeprefix(_session_thread(""))
            return replace(filters, since=max(since, filters.since or since), session=session)
        return None

    def documents(self, keys: Collection[int], filters: Filters) -> dict[int, Document]:
        tests, values = _tests(filters)
        # Apart, or the filters' indexes would tempt the planner away from the keys.
        rows = f"SELECT * FROM search_documents WHERE key IN ? LIMIT {len(keys)}"
        query = f"SELECT {_COLUMNS} FROM ({rows}) d WHERE TRUE{tests}"
        return {row[0]: Document._make(row) for row in self._tx.rows(query, list(keys), *values)}

    def added_since(self, seq: int) -> Iterator[tuple[int, str]]:
        """Each later document's key, and its start as prose."""
        return self._prose("seq > ? ORDER BY seq", seq, 2_000)

    def texts(self, keys: list[int]) -> Iterator[tuple[int, str]]:
        return self._prose("key IN ?", keys, 20_000)

    def _prose(self, condition: str, value: object, chars: int) -> Iterator[tuple[int, str]]:
        rows = self._tx.stream(
            f"SELECT key, turns.speaker, substr(turns.text, 1, {chars}), items.fields, "
            "CASE WHEN (SELECT version FROM search_documents WHERE key = d.key - 1) = d.version "
            f"THEN substr(coalesce(items.text, {PASSAGE}), 1, {chars}) END "
            "FROM search_documents AS d LEFT JOIN turns ON d.type = 'turn' AND turns.id = record "
            "LEFT JOIN items ON items.id = record AND items.version = d.version "
            f"WHERE {condition}",
            value,
        )
        for key, speaker, said, fields, text in rows:
            if fields is None:
                yield key, f"{speaker}: {said}" if speaker else said or ""
            else:
                yield key, text or ". ".join(_values(orjson.loads(fields)))


def _tests(filters: Filters) -> Tests:
    if (filters.since, filters.until, filters.session, filters.type) == (None,) * 4:
        return NO_TESTS  # A search asks for each of its words.
    thread = None if filters.session is None else _session_thread(filters.session)
    span = {"at >= ?": filters.since, "at <= ?": filters.until}
    return conditions(span | {"thread = ?": thread, "type = ?": filters.type})


def _session_thread(session: str) -> str:
    return f"session {session}"


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            is_evidence = name == "evidence" and isinstance(inner, dict) and "turn" in inner
            yield from () if is_evidence else _values(inner)  # Only ids.
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
