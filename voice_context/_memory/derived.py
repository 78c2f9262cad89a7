"""The one step that deletes records, and with them all that was made from them."""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from voice_context._base.records import Item, Json, Turn
from voice_context._journal.journal import Journal
from voice_context._journal.search import Filters
from voice_context._language.words import stem, words
from voice_context._memory.activity import blanked
from voice_context._memory.memory import Memory

_ASKED_BEFORE_SECONDS = 600  # A tool call can be logged before the turn that caused it.
_QUOTED = re.compile(r'"([^"\n]*)"')
_OUR_KEYS = frozenset(["note", "more", "age", "ts", "from", "type", "status", "updated_at"])


class Doomed(NamedTuple):
    turns: list[Turn]
    items: list[Item]
    texts: Sequence[str] = ()
    """Of whatever else has gone, which a log may quote too."""


def delete_with_derived(
    memory: Memory, choose: Callable[[Journal], Doomed], before: datetime | None = None
) -> int:
    """Returns how many records lost all or some of their versions.

    Copies of the state file from `before` that time go too, whatever they hold.
    """
    memory.activity.flush()  # What is still queued afterwards is blanked unread.
    store = memory.store
    with store.publishing() as journal:
        turns, items, others = choose(journal)
        ids = [*(turn.id for turn in turns), *{item.id for item in items}]
        texts, since = _texts(journal, turns, items)
        # A model's summary may have the same thing in other words.
        summaries = journal.summaries.remove_above(turns)
        texts += [*others, *(node.text for node in summaries if node.is_by_a_model)]
        journal.delete(turns, items)
        _blank_holders(journal, texts, ids, since - _ASKED_BEFORE_SECONDS)
        journal.drop_unused_passages()
        journal.revisions.drop_empty()
        journal.state.start_generation()  # Caches, embeddings and engines start again.
        journal.state.erasures += 1
        journal.changed |= bool(items)
        has_gaps = bool(turns and journal.turns.last())
        if ids:
            journal.events.add("forgotten", memory.clock(), {"records": len(ids)})
    if store.mirror:
        store.mirror.remove_copies(items, before)
    store.backend.scrub()
    if has_gaps:  # What the removed summaries covered besides is summarised anew.
        memory.talk_changed(sys.maxsize)
    return len(ids)


def _texts(journal: Journal, turns: list[Turn], items: list[Item]) -> tuple[list[str], float]:
    """All that these turns and versions say, and the time of the first."""
    texts = [turn.text for turn in turns]
    for item in items:
        texts += [*map(str, item.fields.values()), journal.items.text(item.id, item.version) or ""]
    times = [turn.at.timestamp() for turn in turns] + [item.at.timestamp() for item in items]
    # One that is dated in the future was written while a clock was wrong, at any time.
    return texts, min(times) if times and max(times) <= journal.now else 0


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
