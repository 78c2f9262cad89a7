"""The one step that deletes records, and with them all that was made from them."""

import logging
import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypeVar

from voice_context._base import limits
from voice_context._base.errors import StoreDamaged
from voice_context._base.records import Item, Turn
from voice_context._base.times import from_epoch
from voice_context._journal.journal import Journal
from voice_context._journal.search import field_text
from voice_context._memory import learned
from voice_context._memory.memory import Memory
from voice_context._memory.quoting import Blanker
from voice_context._memory.store import Store
from voice_context._memory.typed import drop_requests
from voice_context._memory.waiting import drop_from_histories

_ASKED_BEFORE_SECONDS = 600  # Words can be in the log before the turn that has them is stored.
_ENTRIES_A_STEP, _ROWS_A_STEP = 50, 500

T = TypeVar("T")

log = logging.getLogger("voice_context")


class Doomed(NamedTuple):
    turns: list[Turn]
    items: list[Item]
    entries: Sequence[int] = ()
    """The numbers of the log entries that go whole."""
    texts: Sequence[str] = ()
    """Of whatever `finish` deletes, which a log may quote too."""
    finish: Callable[[Journal], None] = lambda journal: None
    is_expiry: bool = False
    """Each note then expires by its own time, or is spared for its pin."""

    @property
    def ids(self) -> set[str]:
        return {turn.id for turn in self.turns} | {item.id for item in self.items}


Choose = Callable[[Journal], Doomed]
"""It only reads, and is asked more than once."""


def delete_with_derived(memory: Memory, choose: Choose, before: datetime | None = None) -> set[str]:
    """Returns the ids that lost all or some of their versions. `scrub` must follow.

    Copies of the state file from `before` that time go too, whatever they hold.
    """
    store = memory.store
    doomed = _delete(store, choose)
    if store.mirror:
        store.mirror.remove_copies(doomed.items, before)
    # An anonymous call is emptied as it is identified, and what still waits must follow it.
    if not memory.person.is_anonymous:
        drop_from_histories(memory.root, memory.person, doomed.turns)
    # What the removed summaries covered besides is summarised anew.
    if doomed.turns or doomed.entries:
        with store.snapshot() as journal:
            if journal.turns.last():
                memory.talk_changed(sys.maxsize)
    return doomed.ids


def mask_card_parts(memory: Memory, journal: Journal, turns: list[Turn], card: str) -> None:
    """In those of these turns that prove to hold parts of that card's number."""
    from voice_context._base.masking.card_parts import without_parts

    masked = {turn: without_parts(turn.text, card) for turn in turns}
    if not (old := [turn for turn, text in masked.items() if text != turn.text]):
        return
    blanker = _blanker(journal, doomed := Doomed(old, []))
    _blank(journal, blanker, _quoting(journal, blanker, doomed, memory.clock()))
    journal.summaries.delete(journal.summaries.above(old))
    journal.reword([replace(turn, text=masked[turn]) for turn in old])
    journal.drop_unused_passages()
    journal.state.start_generation()
    journal.state.erasures += 1  # So that `scrub` clears the file.


def with_learned(journal: Journal, doomed: Doomed) -> Doomed:
    """Also the notes and the summaries of calls that the background model made of these."""
    notes = [] if doomed.is_expiry else learned.notes_from(journal, doomed.turns, doomed.items)
    items = [*doomed.items, *notes]
    summaries = learned.summaries_from(journal, doomed.turns, [] if doomed.is_expiry else items)

    def finish(journal: Journal) -> None:
        doomed.finish(journal)
        if not doomed.is_expiry:
            learned.undo(journal, doomed.turns, items, summaries)

    entries = list(dict.fromkeys([*doomed.entries, *(each.seq for each in summaries)]))
    return doomed._replace(items=items, entries=entries, finish=finish)


def in_replaced_journals(memory: Memory, choose: Choose, *, deletes: bool) -> set[str]:
    """The ids that are chosen in the journals that `restore` has set aside."""
    ids: set[str] = set()
    for backend in memory.store.backend.replaced():
        with closing(backend):
            try:
                with (store := Store(backend, None, 1, memory.clock)).snapshot() as journal:
                    ids |= (doomed := choose(journal)).ids
                if deletes and (doomed.ids or doomed.entries):
                    _delete(store, choose)
                if deletes:
                    backend.scrub()
            except StoreDamaged:
                if deletes:
                    log.warning(
                        "%s was deleted: it is damaged, and may hold the words.", backend.name
                    )
                    backend.destroy()
    return ids


def _delete(store: Store, choose: Choose) -> Doomed:
    """In steps, between which writers get their turn. The log is read without the lock."""
    store.catch_up()
    with store.snapshot() as journal:
        expected, read_to = with_learned(journal, choose(journal)), journal.events.last_seq()
        blanker = _blanker(journal, expected)
        quoting = _quoting(journal, blanker, expected, store.clock())
    _in_steps(store, quoting, _ENTRIES_A_STEP, lambda journal, seqs: _blank(journal, blanker, seqs))
    # The newest stay for the last step, so that being cut short leaves something to ask for again.
    oldest = sorted(expected.turns, key=lambda turn: turn.at)[:-_ROWS_A_STEP]
    early: list[Item] = []

    def remove_turns(journal: Journal, turns: list[Turn]) -> None:
        part = with_learned(journal, Doomed(turns, [], is_expiry=expected.is_expiry))
        part.finish(journal)
        _remove(journal, part)
        early.extend(part.items)

    _in_steps(store, oldest, _ROWS_A_STEP, remove_turns)
    entries = expected.entries[:-_ROWS_A_STEP]
    _in_steps(store, entries, _ROWS_A_STEP, lambda journal, seqs: journal.events.delete(seqs))

    with store.publishing() as journal:
        doomed, known = with_learned(journal, choose(journal)), expected.ids
        _blank(journal, blanker, _quoting(journal, blanker, expected, store.clock(), read_to))
        if doomed.ids - known:  # Written meanwhile. An entry may have preceded its turn.
            blanker, since = _blanker(journal, doomed), max(read_to - _ENTRIES_A_STEP, 0)
            _blank(journal, blanker, _quoting(journal, blanker, doomed, store.clock(), since))
        doomed.finish(journal)
        _remove(journal, doomed)
        journal.drop_unused_passages()
        journal.revisions.drop_empty()
        journal.changed |= bool(doomed.items or early)
        doomed = doomed._replace(turns=[*oldest, *doomed.turns], items=[*early, *doomed.items])
        if ids := doomed.ids:
            journal.events.add("forgotten", from_epoch(journal.now), {"records": len(ids)})
    return doomed


def _in_steps(
    store: Store, work: Sequence[T], size: int, step: Callable[[Journal, list[T]], None]
) -> None:
    for start in range(0, len(work), size):
        with store.transaction() as journal:
            step(journal, list(work[start : start + size]))
        time.sleep(limits.OTHERS_TURN_SECONDS)


def _remove(journal: Journal, doomed: Doomed) -> None:
    journal.summaries.delete(journal.summaries.above(doomed.turns))
    journal.events.delete(list(doomed.entries))
    drop_requests(journal, doomed.turns)
    journal.delete(doomed.turns, doomed.items)
    journal.state.start_generation()  # Caches, embeddings and engines start again.
    journal.state.erasures += 1


def _blanker(journal: Journal, doomed: Doomed) -> Blanker:
    said = [turn.text for turn in doomed.turns]
    # A model's summary may have the same thing in other words.
    said += [node.text for node in journal.summaries.above(doomed.turns) if node.is_by_a_model]
    for item in doomed.items:
        said += [item.title, str(item.fields.get("summary", ""))]
        said.append(journal.items.text(item.id, item.version) or "")
    others = [*doomed.texts, *map(field_text, doomed.items)]
    others += {turn.speaker for turn in doomed.turns if turn.speaker}
    records: set[tuple[str, int | None]] = {(turn.id, None) for turn in doomed.turns}
    records |= {(item.id, item.version) for item in doomed.items}
    calls = {turn.session for turn in doomed.turns} | {i.fields.get("call") for i in doomed.items}
    return Blanker(said, others, journal.search.keys_of(records), calls - {None})


def _quoting(
    journal: Journal, blanker: Blanker, doomed: Doomed, now: datetime, after: int = 0
) -> list[int]:
    """The numbers of the entries to change."""
    times = [turn.at.timestamp() for turn in doomed.turns]
    times += [item.at.timestamp() for item in doomed.items]
    since = min(times, default=math.inf) - _ASKED_BEFORE_SECONDS
    # One that is dated in the future was written while a clock was wrong, at any time.
    if doomed.texts or max(times, default=0) > now.timestamp():
        since = 0
    going = set(doomed.entries)
    entries = journal.events.quoting(since, after) if since < math.inf else ()
    return [e.seq for e in entries if e.seq not in going and blanker.blanked(journal, e)]


def _blank(journal: Journal, blanker: Blanker, seqs: list[int]) -> None:
    for event in journal.events.these(seqs):  # Read again: another forget may have changed it.
        if data := blanker.blanked(journal, event):
            journal.events.rewrite(event, data)
