"""What the page and the terminal show. It bypasses the tools, so looking leaves no trace."""

import re
from collections.abc import Callable, Collection
from datetime import datetime
from typing import TypeVar

from voice_context._api import call_views
from voice_context._api.call_views import EXCERPT_CHARS, excerpt_of
from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.agent_status import AgentStatus, recent_statuses
from voice_context._base.errors import InputError
from voice_context._base.limits import QUERY_CHARS, STALE_SECONDS
from voice_context._base.records import (
    FIELDS,
    Hit,
    Item,
    Json,
    ListName,
    Turn,
    Window,
)
from voice_context._base.text import shorten
from voice_context._base.times import from_epoch, iso
from voice_context._journal.journal import Journal
from voice_context._journal.summaries import Node
from voice_context._language.english import STOP_WORDS
from voice_context._language.words import stem, words
from voice_context._memory.learned import quote_of
from voice_context._voice.history import describe_history, expand_history
from voice_context._voice.lookup import record_behind

T = TypeVar("T")

PAGE_SIZE = 25
_PREVIEWED = 4
_NEIGHBOURS = 2
_LEAD_CHARS = 40
_HIT_CHARS = EXCERPT_CHARS // 3
_TYPES = {f"{type}s": type for type in FIELDS}


def window_of(context: VoiceContext) -> Window:
    return parts_of(context).memory.window()


def last_seq(context: VoiceContext) -> int:
    return parts_of(context).memory.store.last_seq()


def on_change(context: VoiceContext, ring: Callable[[], None]) -> Callable[[], None]:
    """Call `ring`, from another thread, after any process has written. Returns how to stop that."""
    return parts_of(context).watcher.listen(ring, promptly=False)


def history(context: VoiceContext, id: str | None, page: int) -> Json:
    """The outline of all talk, or one part of it."""
    if id:
        return expand_history(parts_of(context).recall, {"id": id, "page": page})
    return describe_history(parts_of(context).memory)


def state(context: VoiceContext, after: int | None) -> Json:
    """The page's first view, but of the timeline only what follows the event `after`."""
    memory = parts_of(context).memory
    window = memory.window()
    reply: Json = {
        "now": memory.clock().timestamp(),
        "stale_seconds": STALE_SECONDS,
        "paused": window.paused,
        "problem": window.problem,
        "from_journal": window.from_journal,
        "items": [item_view(item) for item in (*window.items, *window.notes[-_PREVIEWED:])],
        "also_pending": [item_view(item) for item in window.waiting[1:]],
        "agents": [],
        "totals": {},
        "sessions": [],
        "summaries": [],
        "timeline": {"generation": "", "whole": True, "total": 0, "tokens": 0, "entries": []},
    }
    if window.from_journal:
        with memory.store.snapshot() as journal:
            live, tops = memory.activity.live_sessions(journal), journal.summaries.tops()
            reply["items"] = [
                *map(item_view, _newest(journal, window, memory.settings.window_size))
            ]
            reply["totals"] = journal.items.counts(ended=False) | {
                "summary": len(tops),
                "live": len(live),
                "ever": sum(window.totals.values()),
            }
            agents = _agents(journal, memory.clock())
            reply["agents"] = [each.to_json() | {"news": each.news} for each in agents]
            reply["sessions"] = call_views.sessions(journal, live)
            reply["summaries"] = [*map(_summary, tops[-_PREVIEWED:])]
            reply["timeline"] = call_views.timeline(journal, after)
    return reply


def _newest(journal: Journal, window: Window, count: int) -> list[Item]:
    """By time alone, where the window prefers what was recorded on purpose. Oldest first."""
    ended = {(item.id, item.version) for item in window.ended}
    newest = window.of("action") + journal.items.last_shown("note", _PREVIEWED)
    for type in ("draft", "result"):
        # A direct edit may so far be only in the state file.
        edited = [item for item in window.of(type) if not journal.items.get(item.id, item.version)]
        stored = [
            item
            for item in journal.items.last_shown(type, count)
            if (item.id, item.version) not in ended and all(item.id != e.id for e in edited)
        ]
        newest += (stored + edited)[-count:]
    return newest


def paging(total: int, page: int) -> Json:
    pages = max(-(-total // PAGE_SIZE), 1)
    return {"total": total, "page": min(page, pages), "pages": pages, "page_size": PAGE_SIZE}


def listing(
    context: VoiceContext,
    name: ListName,
    page: int = 1,
    *,
    ended: bool = False,
    call: str | None = None,
    turn: str | None = None,
    around: str | None = None,
    keep: Collection[int] = (),
) -> Json:
    """One page of a list, with the total of all. A page past the end gives the last one.

    `told` can be narrowed to a `call`, or to what the call of a `turn` had been told by then.
    The entries to `keep` stay when newer ones push them off the page.
    For `turns`, the page is the one that holds the turn `around`, if that is given.
    """
    memory = parts_of(context).memory
    memory.store.catch_up()  # A draft may so far be only in the state file.
    reply: Json = {}

    def start(total: int) -> int:
        reply.update(paging(total, page))
        return int(reply["page"] - 1) * PAGE_SIZE

    def cut(whole: list[T]) -> list[T]:
        return whole[start(len(whole)) :][:PAGE_SIZE]

    def cut_but_keep(seqs: list[int]) -> list[int]:
        later = seqs[start(len(seqs)) :]
        return later[:PAGE_SIZE] + [seq for seq in later[PAGE_SIZE:] if seq in keep]

    with memory.store.snapshot() as journal:
        if type := _TYPES.get(name):
            offset = start(journal.items.counts(ended=ended).get(type, 0))
            entries = [*map(item_view, journal.items.page(type, PAGE_SIZE, offset, ended=ended))]
        elif name == "calls":
            live = memory.activity.live_sessions(journal)
            calls, summaries = cut(journal.turns.calls()), call_views.summaries_by_call(journal)
            problems = call_views.problems_by_call(journal, [each.id for each in calls])
            entries = [
                call_views.listed_call(journal, each, live)
                | {"summary": summaries.get(each.id), "problems": problems[each.id]}
                for each in calls
            ]
        elif name == "agents":
            entries = cut([each.to_json() for each in _agents(journal, memory.clock())])
        elif name == "summaries":
            entries = [*map(_summary, cut(journal.summaries.tops()[::-1]))]
        elif name == "turns":
            if call is None:
                raise InputError("Turns are listed by call. Give one of the calls' ids.")
            if around is not None:
                page = journal.turns.count_before(around) // PAGE_SIZE + 1
            offset = start(journal.turns.count(call))
            entries = [each.to_json() for each in journal.turns.page(call, PAGE_SIZE, offset)]
            reply["problems"] = call_views.problems_by_call(journal, [call])[call]
            reply["summary"] = call_views.summaries_by_call(journal).get(call)
        else:
            reply |= call_views.told_list(journal, cut_but_keep, call, turn)
            entries = reply["entries"]
    return reply | {"entries": entries}


def find(context: VoiceContext, phrase: str, limit: int = 12) -> Json:
    """The item that the phrase refers to, and the places where its words occur.

    Only those are hits. The turns beside a hit, and a summary, come apart from them as context.

    Like a live call, this never waits for the embedding model: the page's updates queue behind it.
    """
    recall = parts_of(context).recall
    match = recall.resolve(phrase, wait_for_model=False)
    hits = recall.search(phrase, limit + 1, with_context=False, wait_for_model=False)
    summary = recall.search(phrase, 1, type="summary", wait_for_model=False) if hits else []
    sought = {stem(word) for word in words(phrase[:QUERY_CHARS]) if word not in STOP_WORDS}
    shown, found = hits[:limit], {hit.id for hit in hits}
    with recall.memory.store.snapshot() as journal:
        beside = {
            id: journal.turns.neighbours(said, 1)
            for id, said in journal.turns.these([hit.id for hit in shown]).items()
        }

    def context_of(hit: Hit) -> list[Json]:
        before, after = beside.get(hit.id, ([], []))
        return [
            turn.to_json() | {"text": shorten(turn.text, _HIT_CHARS), "is_before": turn in before}
            for turn in before + after
            if turn.id not in found
        ]

    return {
        "status": match.status,
        "items": [item_view(entry.item) for entry in match.entries],
        "hits": [_hit(hit, sought) | {"context": context_of(hit)} for hit in shown],
        "summaries": [_hit(hit, sought) for hit in summary],
        "more": len(hits) > limit,
    }


def record(context: VoiceContext, id: str, version: int | None) -> Json:
    """An item with its text, a summary with its sources, or a turn among its neighbours."""
    memory = parts_of(context).memory
    window = memory.window()
    with memory.store.snapshot() as journal:
        match record_behind(journal, window, id, version):
            case Turn() as turn:
                before, after = journal.turns.neighbours(turn, _NEIGHBOURS)
                turns = [*map(excerpt_of, before), turn.to_json(), *map(excerpt_of, after)]
                return {"id": id, "type": "turn", "session": turn.session, "sources": turns}
            case Node() as node:
                sources = [*map(_summary, journal.summaries.children(id))]
                sources += map(Turn.to_json, journal.turns.under(id))
                return _summary(node) | {"text": node.text, "sources": sources}
            case Item() as item:
                versions = [(each.version, iso(each.at)) for each in journal.items.versions(id, -1)]
                text = journal.items.text(id, item.version)
                return (
                    item_view(item)
                    | {"text": text, "versions": versions}
                    | _evidence(journal, item)
                )
    raise InputError("That record is no longer there.")


def _evidence(journal: Journal, note: Item) -> Json:
    """The words that a learned note came from, among their neighbours, and what ended it."""
    if not note.evidence:
        return {}
    found: Json = {"sources": []}
    if turn := journal.turns.get(note.evidence["turn"]):
        before, after = journal.turns.neighbours(turn, 1)
        found["sources"] = [*map(excerpt_of, before), turn.to_json(), *map(excerpt_of, after)]
        found["quote"] = quote_of(note, turn)
    ender = str(note.evidence.get("ended_by"))
    if later := journal.items.get(ender) or journal.turns.get(ender):
        found["ended_by"] = {
            "id": ender,
            "text": later.title if isinstance(later, Item) else later.text,
        }
    return found


def _agents(journal: Journal, now: datetime) -> list[AgentStatus]:
    return recent_statuses(journal.agents.newest(1_000), now)


def _hit(hit: Hit, sought: set[str]) -> Json:
    """With its words that match, and cut so that the first of them is in sight."""
    held = dict.fromkeys(re.findall(r"\w+", hit.text))
    marks = [word for word in held if not sought.isdisjoint(map(stem, words(word)))]
    first = re.search(rf"\b{marks[0]}\b", hit.text) if marks else None
    start = hit.text.rfind(" ", 0, max(first.start() - _LEAD_CHARS, 0)) + 1 if first else 0
    text = "…" * bool(start) + shorten(hit.text[start:], _HIT_CHARS)
    return hit.to_json() | {"text": text, "marks": marks}


def item_view(item: Item) -> Json:
    # The fields stay apart, since a direct edit can give an item keys of any name.
    names = ("id", "type", "status", "title", "fields", "source", "version", "is_approval")
    return {name: getattr(item, name) for name in names} | {"ts": iso(item.at)}


def _summary(node: Node) -> Json:
    return {
        "id": node.id,
        "type": "summary",
        "from": iso(from_epoch(node.first_at)),
        "ts": iso(node.at),
        "session": node.session,
        "turns": node.turns,
        "text": shorten(node.text, EXCERPT_CHARS),
    }
