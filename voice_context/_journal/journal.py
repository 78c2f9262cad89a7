"""One person's journal, within one transaction."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal

from voice_context._base import limits
from voice_context._base.lazy import cached_property
from voice_context._base.records import SECTIONS, Event, Item, Turn, Window
from voice_context._base.times import from_epoch
from voice_context._db.backend import Transaction
from voice_context._journal.events import Agents, Events
from voice_context._journal.forgets import Forgets
from voice_context._journal.items import Items
from voice_context._journal.learning import Learning
from voice_context._journal.search import SearchIndex
from voice_context._journal.state import Revisions, State, read_state, save_state, stored_form
from voice_context._journal.summaries import Summaries
from voice_context._journal.turns import Turns

_AGENTS = 12
_NOTES = 200  # More than any briefing holds.


class Journal:
    def __init__(self, tx: Transaction, today: str, now: float = 0) -> None:
        """`today` is the person's date, in ISO 8601. A writer gives `now`."""
        self._tx, self._today, self.now = tx, today, now
        self._saved: list[object] | None = None
        self.changed = False
        """Whether the window has changed since the last revision."""
        self.events, self.search = Events(tx), SearchIndex(tx, today)
        self.summaries, self.agents, self.forgets = Summaries(tx), Agents(tx), Forgets(tx)

    @cached_property
    def items(self) -> Items:
        return Items(self._tx, self.state, self.events, self.search, self.now, self._today)

    @cached_property
    def turns(self) -> Turns:
        return Turns(self._tx, self.state, self.events, self.search, self.now)

    @cached_property
    def learning(self) -> Learning:
        return Learning(self._tx, self.state)

    @cached_property
    def revisions(self) -> Revisions:
        return Revisions(self._tx, self.state, self.items.get)

    @cached_property
    def state(self) -> State:
        self._saved = stored_form(state := read_state(self._tx))
        return state

    def save(self) -> None:
        if self._saved is not None and (values := stored_form(self.state)) != self._saved:
            save_state(self._tx, values)
            self._saved = values

    def commit(self) -> None:
        self.save()
        self._tx.commit()

    def roll_back(self) -> None:
        """Undo all since the last commit. Nothing more is saved."""
        self._saved = None
        self._tx.roll_back()

    def damage(self) -> str | None:
        return self._tx.damage()

    def window(self, size: int) -> Window:
        state = self.state
        return Window(
            revision=state.revision,
            updated_at=None if state.updated_at is None else from_epoch(state.updated_at),
            dated=state.dated,
            items=tuple(item for type in SECTIONS for item in self.items.shown(type, size)),
            totals=dict(state.totals),
            extras=state.extras,
            paused=state.paused,
            erasures=state.erasures,
        )

    def whole_window(self, size: int) -> Window:
        """With all that readers get and the state file does not show."""
        notes = self.items.shown("note", _NOTES)
        return replace(
            self.window(size),
            ended=self.items.ended(),
            actions=tuple(self.items.active_actions()),
            agents=self.agents.newest(_AGENTS),
            notes=tuple(notes),
            note_count=len(notes) if len(notes) < _NOTES else self.items.standing_notes(),
        )

    def touch(self, at: datetime, *, dated: bool = True) -> None:
        """The window changed at this time."""
        self.changed, last = True, self.state.updated_at or 0
        if last <= at.timestamp() or last > self.now + limits.CLOCK_SKEW_SECONDS:
            self.state.updated_at, self.state.dated = at.timestamp(), dated

    def events_after(self, seq: int, limit: int) -> list[Event]:
        """Each event about a record, with that record."""
        events = []
        for event, id in self.events.after(seq, limit):
            version = event.data.get("version")
            record = id and (self.items.get(id, version) if version else self.turns.get(id))
            events.append(replace(event, data=record.to_json() | event.data) if record else event)
        return events

    def ids_starting(self, start: str) -> list[str]:
        """Of items, turns and summaries; two at most."""
        tables = ("items", "turns", "summaries")
        query = " UNION ".join(f"SELECT id FROM {t} WHERE id >= ? AND id < ?" for t in tables)
        return [id for (id,) in self._tx.rows(f"{query} LIMIT 2", *(start, f"{start}g") * 3)]

    def count(self, table: Literal["items", "turns", "write_keys"]) -> int:
        return int(self._tx.rows(f"SELECT count(*) FROM {table}")[0][0])

    def has_records(self) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM turns) OR EXISTS (SELECT 1 FROM items)"
        return bool(self._tx.rows(query)[0][0])

    def keyed(self, key: bytes) -> tuple[str | None] | None:
        """The id that a write with this key recorded, if there was such a write."""
        rows = self._tx.rows("SELECT record FROM write_keys WHERE digest = ?", key)
        return rows[0] if rows else None

    def remember_key(self, key: bytes, id: str | None) -> None:
        self._tx.run("DELETE FROM write_keys WHERE digest = ?", key)
        self._tx.run("INSERT INTO write_keys (digest, record) VALUES (?, ?)", key, id)

    def write_keys(self) -> Iterator[tuple[bytes, str | None]]:
        return self._tx.stream("SELECT digest, record FROM write_keys ORDER BY digest")

    def delete(self, turns: list[Turn], versions: list[Item]) -> None:
        """With their keys, their events and their words in the index."""
        ids = [turn.id for turn in turns] + list({item.id for item in versions})
        self.turns.delete(turns, remarks_on=versions)
        survivors = self.items.delete(versions)
        gone = list(set(ids) - {item.id for item in survivors})
        self._tx.run("DELETE FROM write_keys WHERE record IN ?", gone)
        self.events.delete_about(ids, keep={(item.id, item.version) for item in survivors})
        self.search.remove(ids)
        for item in survivors:
            self.search.add_item(item, self.items.text(item.id, item.version))

    def retract(self, turns: list[Turn]) -> None:
        """Guesses that are about to be corrected. Unlike forgotten talk, they may be said again."""
        if turns:
            self.turns.make_way(turns)
            self.search.keep_counting()
            self.delete(turns, [])

    def reword(self, turns: list[Turn]) -> None:
        """Each keeps its id, its key and its fingerprint, so no retry or list brings it again."""
        self.search.keep_counting()
        self.search.remove([turn.id for turn in turns])
        for turn in turns:
            self._tx.run("UPDATE turns SET text = ? WHERE id = ?", turn.text, turn.id)
            self.search.add_turn(turn)

    def drop_unused_passages(self) -> None:
        self._tx.run(
            "DELETE FROM passages WHERE digest NOT IN (SELECT passage FROM items WHERE passage "
            "IS NOT NULL UNION SELECT passage FROM events WHERE passage IS NOT NULL)"
        )

    def reindex(self) -> None:
        self.search.clear()
        for turn in list(self.turns.everything()):
            self.search.add_turn(turn)
        for item, _, text in list(self.items.everything()):
            self.search.add_item(item, text)
        self._tx.drop_unused_words("summary_words")
        self.state.start_generation()
