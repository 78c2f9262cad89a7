"""What `forget`, `erase` and the retention setting choose to delete. Nothing else deletes."""

import math
from datetime import UTC, datetime, timedelta

from voice_context._base.errors import InputError
from voice_context._base.problems import Problem
from voice_context._base.records import Item, Turn
from voice_context._journal.journal import Journal
from voice_context._journal.values import Selection, dumps
from voice_context._memory.derived import Doomed, delete_with_derived
from voice_context._memory.memory import Memory

_SWEEP_SECONDS = 3600


def _as_stored(memory: Memory, selection: Selection) -> Selection:
    """Names are stored in one Unicode form, trimmed and masked."""
    id, session = (memory.cleaner.optional(n, getattr(selection, n)) for n in ("id", "session"))
    return Selection(id, session, selection.before)


def count_selected(memory: Memory, selection: Selection) -> int:
    memory.store.catch_up()
    selection = _as_stored(memory, selection)
    with memory.store.snapshot() as journal:
        turns, items = journal.turns.selected(selection), journal.items.selected(selection)
    return len(turns) + len({item.id for item in items})


def forget(memory: Memory, selection: Selection) -> int:
    """Returns how many records lost all or some of their versions."""
    selection = _as_stored(memory, selection)

    def choose(journal: Journal) -> Doomed:
        turns, items = journal.turns.selected(selection), journal.items.selected(selection)
        return Doomed(turns, items, _delete_unnamed(journal, selection))

    return delete_with_derived(memory, choose, selection.before)


def forget_these(memory: Memory, turns: list[Turn], items: list[Item]) -> int:
    return delete_with_derived(memory, lambda _: Doomed(turns, items)) if turns or items else 0


def erase(memory: Memory) -> int:
    """Forget a whole person. A call that is under way goes on, and no more of it is recorded."""
    if not memory.store.backend.exists():
        raise InputError("Nothing is stored for that person here. Names must match exactly.")
    memory.activity.flush()
    with memory.store.transaction() as journal:
        for session in (live := memory.activity.live_sessions(journal)):
            journal.turns.withhold(session, 0, math.inf)
    count = forget(memory, Selection(before=datetime(9999, 1, 1, tzinfo=UTC)))
    if not live:  # Else the empty journal stays, to turn that call's talk away.
        memory.activity.flush()
        memory.store.backend.destroy()
    return count


def apply_retention(memory: Memory) -> None:
    """Forget what has outlived `retention_days`. It looks once an hour, and never raises."""
    if (days := memory.settings.retention_days) is None:
        return
    now = memory.clock()
    with memory.activity.tolerating(Problem.RETENTION_HELD):
        with memory.store.snapshot() as journal:
            is_swept = 0 <= now.timestamp() - journal.state.swept_at < _SWEEP_SECONDS
            if is_swept or not journal.events.last_seq():
                return
        before = now - timedelta(days=days)
        with memory.store.transaction() as journal:
            journal.state.swept_at, due = journal.now, journal.events.any_before(before)
            jump = (journal.now - (journal.state.trusted_at or 0)) / 86_400
        if due and jump > 1:
            memory.activity.report(
                Problem.RETENTION_HELD,
                f"retention is on hold, as the clock is {jump:.0f} days past its last use. "
                f"If the date is right, run `voice-context forget --before {days:g}d` once.",
            )
        elif due:
            forget(memory, Selection(before=before))


def _delete_unnamed(journal: Journal, selection: Selection) -> list[str]:
    """What has no id: log entries, talk still on its way, the file's own keys. Returns texts."""
    if selection.id is not None:
        return []
    state, before = journal.state, selection.before.timestamp() if selection.before else 1e12
    events = journal.events.without_record(before=before)
    journal.events.delete(
        [e.seq for e in events if selection.session in (None, e.data.get("session"))]
    )
    journal.turns.withhold(selection.session, 0, min(before, journal.now))
    if selection.session is not None:
        return []
    state.trusted_at = journal.now  # This confirms the clock.
    texts = [dumps(status.to_json()) for status in journal.agents.delete_before(before)]
    if not state.extras or (state.updated_at or 0) >= before:
        return texts
    extras, state.extras, journal.changed = state.extras, {}, True
    return [*texts, dumps(extras)]
