"""What `forget`, `erase` and retention choose to delete. Nothing else erases."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile

from voice_context._base.errors import InputError
from voice_context._base.records import Item, Turn
from voice_context._base.times import from_epoch
from voice_context._journal.journal import Journal
from voice_context._journal.turns import WITHHELD_SECONDS
from voice_context._journal.values import Selection, dumps, identity_of
from voice_context._memory.derived import (
    Choose,
    Doomed,
    delete_with_derived,
    in_replaced_journals,
    with_learned,
)
from voice_context._memory.memory import Memory
from voice_context._memory.waiting import drop_waiting, waiting_files

EVERYTHING = Selection(before=datetime(9999, 1, 1, tzinfo=UTC))

_CORRECTED_WITHIN = timedelta(hours=1)  # An older note is a fact that has changed since.


def count_selected(memory: Memory, selection: Selection) -> int:
    memory.store.catch_up()
    choose = partial(_selected, selection)
    with memory.store.snapshot() as journal:
        ids = with_learned(journal, choose(journal)).ids
    return len(ids | in_replaced_journals(memory, choose, deletes=False))


def forget(memory: Memory, selection: Selection) -> int:
    """Returns how many records lost all or some of their versions."""
    count = _for_good(memory, partial(_selected, selection), selection.before)
    # An anonymous call is emptied as it is identified, and what still waits must follow it.
    if selection.id is None and not memory.person.is_anonymous:
        drop_waiting(memory.root, memory.person, selection.session, selection.before)
    return count


def forget_these(
    memory: Memory, turns: list[Turn], items: list[Item], entries: Sequence[int] = ()
) -> int:
    """`entries` are the numbers of log entries."""

    def choose(journal: Journal) -> Doomed:
        still_there = journal.items.these_versions([(item.id, item.version) for item in items])
        said = journal.turns.these([turn.id for turn in turns]).values()
        return _by_id([*said], still_there)._replace(entries=entries)

    return _for_good(memory, choose) if turns or items or entries else 0


def expire(memory: Memory, before: datetime) -> None:
    """All from before that time but pinned notes. `scrub` must follow."""
    delete_with_derived(memory, _expired(before), before)


def expire_in_copies(memory: Memory, before: datetime) -> None:
    in_replaced_journals(memory, _expired(before), deletes=True)


def _expired(before: datetime) -> Choose:
    return partial(_selected, Selection(before=before), is_expiry=True)


def erase(memory: Memory) -> int:
    """Forget a whole person. A call that is under way goes on, and no more of it is recorded."""
    backend, erased_at = memory.store.backend, time.time()
    has_waiting = bool(waiting_files(memory.root, memory.person))
    if memory.settings.database or has_waiting:
        # It outlasts the person's rows, for a call that began while its worker could not reach
        # them, and so has no lease. In a directory, such a call gets the lock when we do.
        memory.commons.mark(memory.erasure_mark, str(erased_at), erased_at + WITHHELD_SECONDS)
    if not (has_waiting or backend.exists()):
        raise InputError("Nothing is stored for that person here. Names must match exactly.")
    memory.activity.flush()
    with memory.store.transaction() as journal:
        journal.state.erased_at = erased_at
        journal.turns.set_erased(live := memory.activity.live_sessions(journal))
    for copy in backend.replaced():
        copy.destroy()
    count = forget(memory, EVERYTHING)
    memory.activity.flush()
    with memory.store.transaction() as journal:
        journal.forgets.clear()  # Whoever is moved away and back again is imported whole.
        is_needed = live or memory.activity.live_sessions(journal) or journal.state.paused
    if not is_needed:  # Else the empty journal stays, to turn talk away.
        backend.destroy()
    return count


def _for_good(memory: Memory, choose: Choose, before: datetime | None = None) -> int:
    memory.activity.flush()  # What is still queued afterwards is blanked unread.
    ids = delete_with_derived(memory, choose, before)
    memory.store.backend.scrub()
    return len(ids | in_replaced_journals(memory, choose, deletes=True))


def _selected(selection: Selection, journal: Journal, *, is_expiry: bool = False) -> Doomed:
    turns, items = journal.turns.selected(selection), journal.items.selected(selection)
    if selection.id is not None:
        return _by_id(turns, [*items, *_earlier_wordings(journal, items)])
    if is_expiry:
        items = [item for item in items if not (item.is_pinned and item.status == "active")]

    # What has no id: log entries, talk still on its way, statuses and the file's own keys.
    session, state = selection.session, journal.state
    before = selection.before.timestamp() if selection.before else 1e12
    log = journal.events.without_record(before)
    entries = {e.seq: e.at for e in log if session in (None, e.data.get("session"))}
    texts = [] if session else [dumps(each.to_json()) for each in journal.agents.before(before)]
    if extras_go := not session and bool(state.extras) and (state.updated_at or 0) < before:
        texts.append(dumps(state.extras))

    def finish(journal: Journal) -> None:
        _reinstate_what_they_replaced(journal, items)
        journal.turns.withhold(session, 0, min(before, journal.now))
        if times := [*(turn.at for turn in turns), *(item.at for item in items), *entries.values()]:
            journal.forgets.add(max(times).timestamp(), session=session)
        _mark_pinned(journal, items)
        if session is None:
            journal.state.trusted_at, journal.state.held_since = journal.now, None  # Confirmed.
            journal.agents.delete_before(before)
        if extras_go:
            journal.state.extras, journal.changed = {}, True

    return Doomed(turns, items, list(entries), texts, finish, is_expiry=is_expiry)


def _by_id(turns: list[Turn], items: list[Item]) -> Doomed:
    def finish(journal: Journal) -> None:
        _reinstate_what_they_replaced(journal, items)
        for id, at in [(turn.id, turn.at) for turn in turns] + [(i.id, i.at) for i in items]:
            journal.forgets.add(at.timestamp(), id=id)
        _mark_pinned(journal, items)

    return Doomed(turns, items, finish=finish)


def _mark_pinned(journal: Journal, items: list[Item]) -> None:
    """Beyond any time, so that no mark for everything takes its place."""
    for note in (item for item in items if item.is_pinned):
        journal.forgets.add(1e12, id=note.id)


def _earlier_wordings(journal: Journal, versions: list[Item]) -> Iterator[Item]:
    """Of a note: those that it replaced, if they had its words or its writer had just made them."""
    if not versions or versions[0].type != "note":
        return
    first = min(versions, key=lambda each: each.version)

    def is_a_wording(note: Item) -> bool:
        texts = {identity_of("note", {"text": each.title}) for each in (note, first)}
        writers = {(each.source, each.fields.get("call")) for each in (note, first)}
        is_corrected = first.at - note.at < _CORRECTED_WITHIN and note.is_pinned <= first.is_pinned
        return len(texts) == 1 or (len(writers) == 1 and is_corrected)

    for note in takewhile(is_a_wording, journal.items.replaced_by(first)):
        yield from journal.items.versions(note.id, -1)


def _reinstate_what_they_replaced(journal: Journal, items: list[Item]) -> None:
    going = {(item.id, item.version) for item in items}
    for note in (item for item in items if item.type == "note" and item.status == "active"):
        earlier = [e for e in journal.items.replaced_by(note) if (e.id, e.version) not in going]
        # A written note may have ended both the one before it and a claim beside that.
        facts = [each for each in earlier if not each.fields.get("claim")]
        for last in {each.id: each for each in earlier[:1] + facts[:1]}.values():
            rivals = (r for r in journal.items.rivals_of(last) if r.authority == last.authority)
            if all((rival.id, rival.version) in going for rival in rivals):
                journal.items.reinstate(last, from_epoch(journal.now))
