"""Drafts, actions, results and notes: one row for each version."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile
from typing import Any

import orjson

from voice_context._base import limits
from voice_context._base.records import LEARNED, VOICE, Authority, Item, ItemType, Json, Status
from voice_context._base.times import from_epoch
from voice_context._db.backend import Transaction
from voice_context._journal.events import Events
from voice_context._journal.search import SearchIndex
from voice_context._journal.state import State
from voice_context._journal.values import (
    CURRENT,
    PASSAGE,
    PINNED_RANK,
    Selection,
    conditions,
    dumps,
    identity_of,
    keep_passage,
    wording_of,
)

_COLUMNS = "id, type, status, at, fields, source, version"
_TEXT = f"coalesce(text, {PASSAGE})"  # Format 1 kept a text in its row.
_BEST_FIRST = "ORDER BY rank DESC, row DESC"
_ALL = 2**31
_LEARNED_RANK = -1e10  # However many there are, they push out no other note.


def rank_of(item: Item) -> float:
    """Who gets a place in the window: the newest, but a deliberate entry until it is stale."""
    if item.authority == Authority.LEARNED and not item.is_pinned:
        return item.at.timestamp() + _LEARNED_RANK
    head_starts = 2 if item.is_approval else 0 if item.captured else 1
    return item.at.timestamp() + head_starts * limits.STALE_SECONDS + item.is_pinned * PINNED_RANK


def named_versions(wanted: Collection[tuple[str, int]]) -> tuple[str, list[str], list[str]]:
    """A condition for these versions, and its values."""
    names = [f"{id}:{version}" for id, version in wanted]
    return "id IN ? AND id || ':' || version IN ?", list({id for id, _ in wanted}), names


def _item(row: Sequence[Any]) -> Item:
    id, type, status, at, fields, source, version = row
    at, fields = from_epoch(at), orjson.loads(fields)
    return Item(
        id=id, type=type, status=status, at=at, fields=fields, source=source, version=version
    )


def _origin(item: Item) -> tuple[object, object]:
    return item.source, item.fields.get("project")


def _listed(ended: bool) -> str:
    """It takes today's date."""
    is_open = f"(status = 'active' AND {CURRENT} OR type = 'result')"
    return f"latest AND ({is_open} OR {ended})"


@dataclass
class Items:
    _tx: Transaction
    _state: State
    _events: Events
    _search: SearchIndex
    _now: float
    _today: str
    changes: int = 0
    """How many this transaction has written or ended."""

    def _where(self, condition: str, *values: object) -> list[Item]:
        rows = self._tx.rows(f"SELECT {_COLUMNS} FROM items WHERE {condition}", *values)
        return [self._as_of_today(_item(row)) for row in rows]

    def _as_of_today(self, item: Item) -> Item:
        """Expiry is never stored, so a clock that was wrong for a while loses nothing."""
        has_expired = item.status == "active" and self.is_past(item)
        return replace(item, status="expired") if has_expired else item

    def is_past(self, item: Item) -> bool:
        return item.until is not None and str(item.until) < self._today

    def get(self, id: str, version: int | None = None) -> Item | None:
        condition = "id = ? AND version <= ? ORDER BY version DESC LIMIT 1"
        found = self._where(condition, id, version or _ALL - 1)
        return found[0] if found and version in (None, found[0].version) else None

    def text(self, id: str, version: int) -> str | None:
        rows = self._tx.rows(f"SELECT {_TEXT} FROM items WHERE id = ? AND version = ?", id, version)
        return rows[0][0] if rows else None

    def shown(self, type: ItemType, size: int) -> list[Item]:
        best = f"SELECT row FROM items WHERE shown AND type = ? AND {CURRENT} {_BEST_FIRST} LIMIT ?"
        count = 1 if type == "action" else size
        return self._where(f"row IN ({best}) ORDER BY placed, row", type, self._today, count)

    def last_shown(self, type: ItemType, count: int) -> list[Item]:
        """Whatever their rank, oldest first."""
        condition = f"latest AND shown AND type = ? AND {CURRENT} ORDER BY placed DESC, row DESC"
        return self._where(f"{condition} LIMIT ?", type, self._today, count)[::-1]

    def active_actions(self) -> list[Item]:
        """The most pressing first: approvals, then those recorded on purpose, then the newest."""
        return self._where(f"shown AND type = 'action' {_BEST_FIRST}")

    def rivals_of(self, item: Item) -> list[Item]:
        """What a new note or action takes the place of. An action without a project is for all."""
        if item.type == "note":
            identity = identity_of("note", item.fields)
            condition = "type = 'note' AND identity IN ? AND status = 'active' AND id <> ?"
            found = self._where(condition, [identity, wording_of(item.title)], item.id)
            # A learned note has no topic, so it is known by its words.
            return [
                note
                for note in found
                if note.status == "active"
                if note.source == LEARNED or identity_of("note", note.fields) == identity
                if not (note.evidence and item.evidence and note.until != item.until)
            ]
        project = item.fields.get("project")
        return [
            action
            for action in self.active_actions()
            if not action.is_approval and project in (None, action.fields.get("project"))
        ]

    def replaced_by(self, note: Item) -> list[Item]:
        """The note whose place this one took, the one whose place that took, and so on."""
        first = self.versions(note.id, -1)[0]
        identity = identity_of("note", first.fields)
        condition = (
            "type = 'note' AND identity = ? AND latest AND (at, row) < "
            "(SELECT at, row FROM items WHERE id = ? AND version = ?) ORDER BY at DESC, row DESC"
        )

        def before(version: Item) -> list[Item]:
            earlier = self._where(condition, identity, version.id, version.version)
            within_reach = (each for each in earlier if each.authority <= version.authority)
            return list(takewhile(lambda each: each.status == "superseded", within_reach))

        # One that was brought back took the place of what had replaced it.
        return (identity_of("note", note.fields) == identity and before(note)) or before(first)

    def learned(self, count: int = _ALL - 1, *, only_ended: bool = False) -> list[Item]:
        """Every version that the background model wrote, newest first."""
        condition = f"type = 'note' AND source = ? AND (status <> 'active' OR {not only_ended})"
        return self._where(f"{condition} ORDER BY row + 0 DESC LIMIT ?", LEARNED, count)

    def ended(self) -> tuple[Item, ...]:
        return tuple(self._where("ended_in IS NOT NULL ORDER BY ended_in DESC LIMIT 20"))

    def namesakes(self, type: ItemType, fields: Json, since: int = 0) -> list[Item]:
        """Versions with the same identity written after revision `since`, newest first."""
        condition = "type = ? AND identity = ? AND written_in > ? ORDER BY row DESC LIMIT 50"
        return self._where(condition, type, identity_of(type, fields), since)

    def drafts_named(self, name: str) -> list[Item]:
        """Those that have this name now, newest first."""
        condition = "type = 'draft' AND identity = ? AND latest ORDER BY row DESC"
        return self._where(condition, identity_of("draft", {"name": name}))

    def draft(self, name: str) -> Item | None:
        return next(iter(self.drafts_named(name)), None)

    def voice_notes(self, count: int) -> list[Item]:
        condition = "type = 'note' AND source = ? ORDER BY at + 0 DESC LIMIT ?"
        return self._where(condition, VOICE, count)

    def standing_notes(self) -> int:
        query = f"SELECT count(*) FROM items WHERE shown AND type = 'note' AND {CURRENT}"
        return int(self._tx.rows(query, self._today)[0][0])

    def counts(self, *, ended: bool) -> dict[str, int]:
        query = f"SELECT type, count(*) FROM items WHERE {_listed(ended)} GROUP BY type"
        return dict(self._tx.rows(query, self._today))

    def page(self, type: ItemType, limit: int, offset: int = 0, *, ended: bool) -> list[Item]:
        """Newest first."""
        order = "ORDER BY placed DESC, row DESC LIMIT ? OFFSET ?"
        condition = f"{_listed(ended)} AND type = ? {order}"
        return self._where(condition, self._today, type, limit, offset)

    def versions(self, id: str, since: int = 0) -> list[Item]:
        return self._where("id = ? AND written_in > ? ORDER BY version", id, since)

    def these_versions(self, wanted: Collection[tuple[str, int]]) -> list[Item]:
        condition, *values = named_versions(wanted)
        return self._where(f"{condition} ORDER BY version", *values) if wanted else []

    def latest(self, ids: Collection[str]) -> list[Item]:
        condition = "id IN ? AND latest = TRUE ORDER BY placed + 0, row"
        return self._where(condition, list(ids)) if ids else []

    def newest(self, count: int, until: float = 1e12) -> list[Item]:
        """The latest version of the last items, oldest first."""
        condition = "latest AND placed <= ? ORDER BY placed DESC, row DESC LIMIT ?"
        return self._where(condition, until, count)[::-1]

    def following(self, count: int, since: float) -> list[Item]:
        return self._where("latest AND placed > ? ORDER BY placed, row LIMIT ?", since, count)

    def set_aside(self, ids: Collection[str], reset_at: datetime) -> set[str]:
        """Those of these items that a reset took out of injections."""
        query = "SELECT id FROM items WHERE id IN ? AND latest = TRUE AND NOT shown AND at + 0 <= ?"
        return {id for (id,) in self._tx.rows(query, list(ids), reset_at.timestamp())}

    def last_change(self, item: Item) -> tuple[datetime, bool]:
        """When the item was last written or ended, and whether by an edit of the file."""
        query = "SELECT changed_at, changed_in_file FROM items WHERE id = ? AND latest"
        [(at, in_file)] = self._tx.rows(query, item.id)
        return from_epoch(at), bool(in_file)

    def selected(self, selection: Selection) -> list[Item]:
        tests, values = conditions({"id = ?": selection.id, "at < ?": selection.before})
        if selection.session is None:
            return self._where(f"TRUE{tests}", *values)
        made = self._where(f"type IN ('note', 'result'){tests}", *values)
        return [item for item in made if item.fields.get("call") == selection.session]

    def everything(self) -> Iterator[tuple[Item, bool, str | None]]:
        """Each version in the order of writing, whether it is shown, and its text."""
        query = f"SELECT {_COLUMNS}, shown, {_TEXT} FROM items ORDER BY row"
        return ((_item(row), bool(shown), text) for *row, shown, text in self._tx.stream(query))

    def put(self, item: Item, text: str | None = None, *, in_file: bool = False) -> Item:
        """Add an item, or a new version of one, which keeps the old text unless given its own."""
        is_repeat = False
        # An import lacks the versions that were forgotten, so the last may be older, or gone.
        if item.version > 1 and (last := self.get(item.id)):
            last_text = self.text(item.id, item.version - 1)
            text = text or last_text
            follows = last.version + 1 == item.version
            is_repeat = follows and (last.fields, last_text) == (item.fields, text)
            self._tx.run(
                "UPDATE items SET latest = FALSE, shown = FALSE, status = 'superseded', "
                "ended_in = NULL WHERE id = ? AND version = ?",
                *(item.id, last.version),
            )
        else:
            self._state.totals[item.type] = self._state.totals.get(item.type, 0) + 1
        if item.captured and item.type != "action":
            self._make_room_for_others(item)
        shown = item.status == ("done" if item.type == "result" else "active")
        placed = self._place(at := item.at.timestamp())
        self._tx.run(
            f"INSERT INTO items ({_COLUMNS}, identity, passage, shown, changed_at, "
            "changed_in_file, rank, placed, written_in, until, latest, after_turn) "
            f"VALUES ({'?, ' * 16}TRUE, (SELECT coalesce(max(row), 0) FROM turns))",
            *(item.id, item.type, item.status, at, dumps(item.fields), item.source, item.version),
            *(identity_of(item.type, item.fields), keep_passage(self._tx, text), shown, at),
            *(in_file, rank_of(item) + placed - at, placed, self._state.revision + 1),
            item.until and str(item.until),
        )
        if is_repeat:
            self._search.move_to(item)
        else:
            self._search.add_item(item, text)
        self._log(item, item.at)
        return self._as_of_today(item)

    def _make_room_for_others(self, item: Item) -> None:
        """While several agents write, only the newest capture of each keeps its full rank."""
        best = self._where(f"shown AND type = ? {_BEST_FIRST} LIMIT 20", item.type)
        captures = [each for each in best if each.captured]
        own = [each.id for each in captures if _origin(each) == _origin(item)]
        if own and len(own) < len(captures):
            query = "UPDATE items SET rank = placed - ? WHERE id IN ? AND latest = TRUE"
            self._tx.run(query, limits.STALE_SECONDS, own)

    def _place(self, at: float) -> float:
        """What is written now comes after what a fast clock dated in the future."""
        [(last,)] = self._tx.rows("SELECT max(placed) FROM items WHERE latest")
        is_ahead = last and last > self._now + limits.CLOCK_SKEW_SECONDS
        return float(last) if is_ahead and abs(at - self._now) < limits.CLOCK_SKEW_SECONDS else at

    def set_text(self, item: Item, text: str) -> None:
        query = "UPDATE items SET passage = ? WHERE id = ? AND version = ?"
        self._tx.run(query, keep_passage(self._tx, text), item.id, item.version)
        self._search.add_item(item, text)

    def set_ended_by(self, note: Item, id: str | None) -> Item:
        """The note that replaced a learned one, or the turn that took it back."""
        if not note.evidence:
            return note
        evidence = {k: v for k, v in (note.evidence | {"ended_by": id}).items() if v is not None}
        note = replace(note, fields=note.fields | {"evidence": evidence})
        query = "UPDATE items SET fields = ? WHERE id = ? AND version = ?"
        self._tx.run(query, dumps(note.fields), note.id, note.version)
        return note

    def retire(
        self,
        item: Item,
        status: Status,
        at: datetime,
        *,
        in_file: bool = False,
        by: str | None = None,
    ) -> Item:
        """Take an item out of the window, with the status that it ends in."""
        item = self.set_ended_by(item, by)
        self._tx.run(
            "UPDATE items SET shown = FALSE, status = ?, changed_at = ?, changed_in_file = ?, "
            "ended_in = CASE WHEN ? THEN ? ELSE ended_in END WHERE id = ? AND version = ?",
            *(status, at.timestamp(), in_file, status != item.status, self._state.revision + 1),
            *(item.id, item.version),
        )
        self._log(retired := replace(item, status=status), at)
        return retired

    def reinstate(self, item: Item, at: datetime) -> None:
        self.set_ended_by(item, None)
        self._tx.run(
            "UPDATE items SET shown = TRUE, status = 'active', changed_at = ?, ended_in = NULL "
            "WHERE id = ? AND version = ?",
            *(at.timestamp(), item.id, item.version),
        )
        self._log(replace(item, status="active"), at)

    def retire_all(self, at: datetime) -> None:
        self._tx.run(
            "UPDATE items SET shown = FALSE, changed_at = ?, changed_in_file = FALSE, "
            "status = CASE type WHEN 'result' THEN status ELSE 'closed' END, "
            "ended_in = CASE type WHEN 'result' THEN ended_in ELSE ? END WHERE shown",
            *(at.timestamp(), self._state.revision + 1),
        )
        self._state.start_generation()  # No event names each item.

    def hide(self, item: Item) -> None:
        query = "UPDATE items SET shown = FALSE WHERE id = ? AND version = ?"
        self._tx.run(query, item.id, item.version)

    def hide_overflow(self, type: ItemType, size: int) -> None:
        """Keep what has been pruned from moving up into a gap that an editor made on purpose."""
        rest = f"SELECT row FROM items WHERE shown AND type = ? {_BEST_FIRST} LIMIT {_ALL} OFFSET ?"
        self._tx.run(f"UPDATE items SET shown = FALSE WHERE row IN ({rest})", type, size)

    def delete(self, versions: list[Item]) -> list[Item]:
        """Returns the other versions of those items that are left."""
        condition, ids, names = named_versions([(item.id, item.version) for item in versions])
        self._tx.run(f"DELETE FROM items WHERE {condition}", ids, names)
        # The newest version of a draft can outlive older ones, but not the other way round.
        self._tx.run(
            "DELETE FROM items WHERE id IN ? AND id NOT IN (SELECT id FROM items WHERE latest)", ids
        )
        self._state.totals = self.counts(ended=True)
        return self._where("id IN ? ORDER BY row", ids)

    def _log(self, item: Item, at: datetime) -> None:
        self.changes += 1
        self._events.add(item.type, at, {"version": item.version, "status": item.status}, item.id)
