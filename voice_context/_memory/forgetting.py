"""The only code that deletes: `forget`, and the retention setting."""

import math
import re
import sys
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise

from voice_context._base.errors import InputError
from voice_context._base.records import Item, Json, Turn
from voice_context._journal.journal import Journal
from voice_context._journal.search import Filters
from voice_context._journal.values import Selection, dumps
from voice_context._language.words import stem, words
from voice_context._memory.activity import blanked
from voice_context._memory.memory import Memory

_SWEEP_SECONDS = 3600
_ASKED_BEFORE_SECONDS = 600  # A tool call can be logged before the turn that caused it.
_QUOTED = re.compile(r'"([^"\n]*)"')
_OUR_KEYS = frozenset(["note", "more", "age", "ts", "from", "type", "status", "updated_at"])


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
    return _forget(memory, [_as_stored(memory, selection)])


def forget_these(memory: Memory, ids: list[str]) -> int:
    return _forget(memory, [Selection(id) for id in ids]) if ids else 0


def _forget(memory: Memory, selections: list[Selection]) -> int:
    """Several selections are all by id."""
    memory.activity.flush()  # What is still queued afterwards is blanked unread.
    selection, store = selections[0], memory.store
    with store.publishing() as journal:
        turns = [turn for each in selections for turn in journal.turns.selected(each)]
        items = [item for each in selections for item in journal.items.selected(each)]
        ids = [*(turn.id for turn in turns), *{item.id for item in items}]
        texts, since = _texts(journal, turns, items)
        # A model's summary may have the same thing in other words.
        summaries = journal.summaries.remove_above(turns)
        texts += [node.text for node in summaries if node.is_by_a_model]
        journal.delete(turns, items)
        texts += _delete_unnamed(journal, selection)
        _blank_holders(journal, texts, ids, since - _ASKED_BEFORE_SECONDS)
        journal.drop_unused_passages()
        journal.revisions.drop_empty()
        journal.state.start_generation()
        journal.state.erasures += 1
        journal.changed |= bool(items)
        if ids:
            journal.events.add("forgotten", memory.clock(), {"records": len(ids)})
    if store.mirror:
        store.mirror.remove_copies(items, selection.before)
    store.backend.scrub()
    memory.on_talk(sys.maxsize if turns else 0)
    return len(ids)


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
    with memory.activity.tolerating("Old records were not removed"):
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
                f"Retention is on hold: the clock is {jump:.0f} days past its last use. If the "
                f"date is right, run `voice-context forget --before {days:g}d` once."
            )
        elif due:
            forget(memory, Selection(before=before))


def _texts(journal: Journal, turns: list[Turn], items: list[Item]) -> tuple[list[str], float]:
    """All that these turns and versions say, and the time of the first."""
    texts = [turn.text for turn in turns]
    for item in items:
        texts += [*map(str, item.fields.values()), journal.items.text(item.id, item.version) or ""]
    times = [turn.at.timestamp() for turn in turns] + [item.at.timestamp() for item in items]
    # One that is dated in the future was written while a clock was wrong, at any time.
    return texts, min(times) if times and max(times) <= journal.now else 0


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


def _blank_holders(
    journal: Journal, texts: Collection[str], ids: Collection[str], since: float
) -> None:
    """Blank the entries that can hold any of these texts, whole, cut or reworded.

    Call it once the records have left the search index. An entry can hold a text if it shares two
    words in a row with it, or one that no record has any more. A tool's arguments are the model's
    own paraphrase of the person, so for them any longer word will do.
    """
    said = [words(text) for text in texts]
    single = {word for each in said for word in each}
    pairs = {pair for each in said for pair in pairwise(each) if max(map(len, pair)) > 3}
    whole = {tuple(each) for each in said if each}
    stems = {stem(word) for word in single if len(word) > 3}
    starts = {id[:7] for id in ids}

    @cache
    def is_gone(word: str) -> bool:
        return not journal.search.holding([[word]], Filters(), 1)

    @cache
    def quotes(text: str) -> bool:
        held = words(text)
        return (
            text[:7] in starts
            or tuple(held) in whole
            or not pairs.isdisjoint(pairwise(held))
            or any(map(is_gone, single.intersection(held)))
        )

    def asks(text: str) -> bool:
        return quotes(text) or not stems.isdisjoint(map(stem, words(text)))

    holders = [
        (event.seq, blanked(event.kind, data))
        for event in journal.events.without_record(since)
        if event.kind in ("injection", "tool_call", "problem") and (data := event.data)
        if _any(quotes, [_QUOTED.findall(str(data.get("text"))), data.get("reply")])
        or _any(asks, data.get("arguments"))
        or any(map(is_gone, single.intersection(_quoted_by_an_error(data))))
    ]
    for seq, data in holders:
        journal.events.rewrite(seq, data)


def _quoted_by_an_error(data: Json) -> list[str]:
    return words(" ".join(re.findall(r"""['"](.*)['"]""", str(data.get("message", "")))))


def _any(test: Callable[[str], bool], value: object) -> bool:
    return any(map(test, _strings(value)))


def _strings(value: object) -> Iterator[str]:
    """All but our own wording."""
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if key not in _OUR_KEYS]
    if isinstance(value, list):
        for inner in value:
            yield from _strings(inner)
    elif value is not None:
        yield str(value)
