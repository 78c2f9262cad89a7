"""The one step that deletes records, and with them all that was made from them."""

import math
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from voice_context._base import limits
from voice_context._base.errors import StoreBusy, StoreError
from voice_context._base.records import Item, Turn
from voice_context._base.times import from_epoch
from voice_context._journal.journal import Journal
from voice_context._journal.search import field_text
from voice_context._journal.summaries import Node
from voice_context._memory.memory import Memory
from voice_context._memory.quoting import Blanker
from voice_context._memory.store import Store

_ASKED_BEFORE_SECONDS = 600  # Words can be in the log before the turn that has them is stored.
_ENTRIES_A_STEP = 50


class Doomed(NamedTuple):
    turns: list[Turn]
    items: list[Item]
    entries: Sequence[int] = ()
    """The numbers of the log entries that go whole."""
    texts: Sequence[str] = ()
    """Of whatever `finish` deletes, which a log may quote too."""
    finish: Callable[[Journal], None] = lambda journal: None

    @property
    def ids(self) -> set[str]:
        return {turn.id for turn in self.turns} | {item.id for item in self.items}


Choose = Callable[[Journal], Doomed]
"""It only reads, and is asked more than once."""


def delete_with_derived(
    memory: Memory,
    choose: Choose,
    before: datetime | None = None,
    timeout: float = limits.LOCK_SECONDS,
) -> int:
    """Returns how many records lost all or some of their versions. `scrub` must follow.

    Copies of the state file from `before` that time go too, whatever they hold.
    """
    store = memory.store
    doomed = _delete(store, choose, timeout)
    if store.mirror:
        store.mirror.remove_copies(doomed.items, before)
    for backend in store.backend.replaced():
        try:
            _delete(Store(backend, None, 1, memory.clock), choose, timeout)
            backend.scrub()
            backend.close()
        except StoreBusy:
            raise
        except StoreError:  # It is damaged, so the words can be taken out in no other way.
            backend.destroy()
    if doomed.turns:  # What the removed summaries covered besides is summarised anew.
        with store.snapshot() as journal:
            if journal.turns.last():
                memory.talk_changed(sys.maxsize)
    return len(doomed.ids)


def _delete(store: Store, choose: Choose, timeout: float) -> Doomed:
    """Writers wait for little of it: the log, which may be long, is gone through beforehand."""
    store.catch_up()
    with store.snapshot() as journal:
        expected, read_to = choose(journal), journal.events.last_seq()
        blanker = _blanker(journal, expected, journal.summaries.above(expected.turns))
        quoting = _quoting(journal, blanker, expected, store.clock())
    for start in range(0, len(quoting), _ENTRIES_A_STEP):
        with store.transaction(timeout) as journal:
            _blank(journal, blanker, quoting[start : start + _ENTRIES_A_STEP])

    with store.publishing(timeout) as journal:
        doomed = choose(journal)
        summaries = journal.summaries.above(doomed.turns)
        if (doomed.turns, doomed.items) != (expected.turns, expected.items):
            blanker = _blanker(journal, doomed, summaries)
            read_to = max(read_to - _ENTRIES_A_STEP, 0)  # An entry may have preceded its turn.
        _blank(journal, blanker, _quoting(journal, blanker, doomed, store.clock(), read_to))
        doomed.finish(journal)
        journal.summaries.delete(summaries)
        journal.events.delete(list(doomed.entries))
        journal.delete(doomed.turns, doomed.items)
        journal.drop_unused_passages()
        journal.revisions.drop_empty()
        journal.state.start_generation()  # Caches, embeddings and engines start again.
        journal.state.erasures += 1
        journal.changed |= bool(doomed.items)
        if doomed.ids:
            journal.events.add("forgotten", from_epoch(journal.now), {"records": len(doomed.ids)})
    return doomed


def _blanker(journal: Journal, doomed: Doomed, summaries: list[Node]) -> Blanker:
    said = [turn.text for turn in doomed.turns]
    # A model's summary may have the same thing in other words.
    said += [node.text for node in summaries if node.is_by_a_model]
    for item in doomed.items:
        said += [item.title, str(item.fields.get("summary", ""))]
        said.append(journal.items.text(item.id, item.version) or "")
    others = [*doomed.texts, *map(field_text, doomed.items)]
    others += {turn.speaker for turn in doomed.turns if turn.speaker}
    records: set[tuple[str, int | None]] = {(turn.id, None) for turn in doomed.turns}
    records |= {(item.id, item.version) for item in doomed.items}
    return Blanker(said, others, journal.search.keys_of(records))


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
