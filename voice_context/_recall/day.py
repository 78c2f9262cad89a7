"""The person's recent items, each with what they said about it: what is shown and matched."""

import re
from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from voice_context._base.errors import StoreError
from voice_context._base.records import Item, Turn, Window
from voice_context._journal.journal import Journal
from voice_context._journal.turns import REMARK_SECONDS, REMARKS
from voice_context._language import english
from voice_context._memory.memory import Memory

ITEMS = 300  # However long the journal is, this is all that a process holds of it.
_OPEN_DRAFTS = 50  # These are held too, however much has been written since.
_ENDED_NOTES = 500
_REPORT = timedelta(minutes=15)  # How long after writing a draft an agent may report on it.
_VERSIONS = 8  # A captured draft has a version for every save.


@dataclass(frozen=True, slots=True)
class Entry:
    item: Item
    earlier: tuple[Item, ...] = ()
    """Its first version and its last few, oldest first."""
    remarks: tuple[Turn, ...] = ()
    """What the person said just after it appeared, and before anything else did."""
    shared_remarks: tuple[Turn, ...] = ()
    """What they said just after it, but also after a later item."""
    report: Item | None = None
    """For a draft, the closing reply of the agent that wrote it: "I wrote the pricing post"."""
    set_aside: bool = False
    """Whether it is from before a reset."""


@dataclass(frozen=True, eq=False)
class Day:
    """The same object for as long as nothing in it changes, so that work on it can be cached."""

    entries: tuple[Entry, ...]
    """Oldest first."""
    window: Window
    reset_at: datetime | None = None
    overruled: Mapping[str, tuple[Item, ...]] = field(default_factory=dict)
    """By a turn's id, the notes learned from it that have ended, and those in their place."""

    @cached_property
    def is_whole_journal(self) -> bool:
        return len(self.entries) < ITEMS and all(
            len(entry.earlier) == entry.item.version - 1 for entry in self.entries
        )


class DayReader:
    """One for each context. Threads may race: the loser only reads once more."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._last: tuple[Day, int, int] | None = None
        """With the journal's generation and last turn when it was read."""

    def read(self, window: Window | None = None) -> Day:
        """A caller that has just read the window spares us that."""
        window = window or self._memory.window()
        try:
            with self._memory.store.snapshot() as journal:
                self._last = last = self._current(journal, window)
            return last[0]
        except StoreError:  # The window reports it.
            return Day(_with_window([], window), window)

    def _current(self, journal: Journal, window: Window) -> tuple[Day, int, int]:
        generation = journal.state.generation
        if (last := self._last) and last[0].window is window and last[1] == generation:
            said, row = journal.turns.first_said_after(last[2])
            if said is None or said > _last_chance_to_remark(last[0]):
                return last[0], generation, row
        items = journal.items.newest(ITEMS)
        shown = {item.id for item in (*window.items, *window.actions, *window.notes)}
        if len(items) == ITEMS:
            shown.update(draft.id for draft in journal.items.shown("draft", _OPEN_DRAFTS))
        older = journal.items.latest(shown - {item.id for item in items})
        entries = entries_of(journal, older + items)
        # After a write that the window has not seen, it can hold what has just been forgotten.
        is_current = journal.state.revision == window.revision or not window.from_journal
        current = _with_window(entries, window) if is_current else tuple(entries)
        if last and last[0].window is window and last[0].entries == current:
            day = last[0]
        else:
            reset_at = journal.events.last_break("reset")
            day = Day(current, window, reset_at, _overruled(journal, window))
        return day, generation, journal.turns.last_row()


def _overruled(journal: Journal, window: Window) -> dict[str, tuple[Item, ...]]:
    if not window.totals.get("note"):
        return {}
    ended = {note.id: note for note in journal.items.learned(_ENDED_NOTES, only_ended=True)}
    standing, found = {note.id: note for note in window.notes}, dict[str, tuple[Item, ...]]()
    for note in (each for each in ended.values() if each.evidence):
        id, seen = note.id, set()
        while id in ended and id not in seen:
            seen.add(id)
            id = str(ended[id].evidence.get("ended_by"))
        turn = note.evidence["turn"]
        found[turn] = (*found.get(turn, ()), note, *filter(None, [standing.get(id)]))
    return found


def _last_chance_to_remark(day: Day) -> float:
    """What is said after this time changes no entry."""
    if not (newest := max(day.entries, key=lambda entry: entry.item.at, default=None)):
        return 0
    since = [t.at for t in (*newest.remarks, *newest.shared_remarks) if t.at > newest.item.at]
    if len(since) >= REMARKS:
        return max(since).timestamp()
    return newest.item.at.timestamp() + REMARK_SECONDS


def entries_of(
    journal: Journal, items: list[Item], also: Collection[tuple[str, int]] = ()
) -> list[Entry]:
    """`also` names further versions to load."""
    wanted = {(item.id, n) for item in items for n in _kept_versions(item)} | set(also)
    newest = {(item.id, item.version) for item in items}
    earlier = defaultdict(list)
    for version in journal.items.these_versions(list(wanted - newest)):
        earlier[version.id].append(version)

    remarks = journal.turns.remarks(list(wanted))
    # "Paste the post" often comes with the post, and a remark is then about the post.
    actions = {item.id for item in items if item.type in ("action", "note")}
    owners = {turn.id: id for id, _, turn in sorted(remarks, key=lambda r: r[0] not in actions)}
    reports = _reports(items)
    reported = {report.id: id for id, report in reports.items()}
    # And a name that is given after the agent's reply is the draft's.
    named = [
        (reported[id], v, t) for id, v, t in remarks if id in reported and gives_a_name(t.text)
    ]
    owners |= {turn.id: id for id, _, turn in named if owners[turn.id] == reports[id].id}
    said: dict[tuple[str, bool], dict[Turn, None]] = defaultdict(dict)
    for id, _, turn in remarks + named:
        said[id, owners[turn.id] == id][turn] = None

    reset_at = journal.events.last_break("reset")
    set_aside = journal.items.set_aside([item.id for item in items], reset_at) if reset_at else ()
    return [
        Entry(
            item,
            tuple(earlier.get(item.id, ())),
            tuple(said.get((item.id, True), ())),
            tuple(said.get((item.id, False), ())),
            reports.get(item.id),
            item.id in set_aside,
        )
        for item in items
    ]


def _reports(items: list[Item]) -> dict[str, Item]:
    """By a draft's id, the same agent's next result, if that may tell of the draft."""
    reports, unreported = {}, dict[object, Item]()
    for item in items:
        agent = item.source, item.fields.get("project")
        if item.type == "draft":
            unreported[agent] = item
        elif item.type == "result":
            draft = unreported.pop(agent, None)
            if (
                draft
                and item.at - draft.at <= _REPORT
                and (item.captured or tells_of_writing(item.title))
            ):
                reports[draft.id] = item
    return reports


def tells_of_writing(text: str) -> bool:
    return any(english.TYPE_VERBS.get(word) == "draft" for word in text.lower().split()[:6])


def _kept_versions(item: Item) -> set[int]:
    return {1, *range(max(item.version - _VERSIONS, 1), item.version + 1)}


def _with_window(entries: list[Entry], window: Window) -> tuple[Entry, ...]:
    """The window also holds direct edits of the file that the journal has not adopted yet."""
    by_id, edited = {entry.item.id: entry for entry in entries}, []
    for item in (*window.ended, *window.items):
        if (entry := by_id.get(item.id)) is None:
            edited += [Entry(item)] if item in window.items else []
        elif item.version > entry.item.version:
            earlier = (*by_id.pop(item.id).earlier, entry.item)
            edited.append(replace(entry, item=item, earlier=earlier, set_aside=False))
        elif item.version == entry.item.version and item != entry.item:
            by_id[item.id] = replace(entry, item=item)
    merged = list(by_id.values())
    for entry in edited:
        insort(merged, entry, key=lambda each: each.item.at)
    return tuple(merged)


def gives_a_name(remark: str) -> bool:
    """Such a remark is shown first, and can settle a match. Any other only ranks its item."""
    return re.search(english.NAMING, remark) is not None
