"""The replies of the three history tools, in sizes that can be spoken."""

import math
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from voice_context._base.errors import InputError
from voice_context._base.records import Hit, Item, Json, Turn
from voice_context._base.text import printable, shorten, whole_start
from voice_context._base.times import day_and_time, from_epoch, iso, spoken_age
from voice_context._journal.journal import Journal
from voice_context._journal.summaries import Node
from voice_context._language.words import words
from voice_context._memory.memory import Memory
from voice_context._recall.recall import Recall
from voice_context._voice.notes import ALL_NOTES
from voice_context._voice.recent import aged, as_words
from voice_context._voice.sentences import WIDTHS, standing_note

_HITS = 5
_PAGE_CHARS = 900  # About a minute of speech.
_NEIGHBOURS = 2
_EXCERPT_CHARS = 300
_GIST_CHARS = 140
_TOPICS = 8
_SOURCES_A_PAGE, _NOTES_A_PAGE = 8, 50
_NOTE = (
    "Summaries are a compaction of talk and can be out of date: recent_context has each item's "
    "status, and expand_history walks down to what was said."
)


def search_history(recall: Recall, arguments: Mapping[str, Any], session: str | None) -> Json:
    now = recall.memory.now()

    def hours_ago(name: str) -> datetime | None:
        hours = _number(arguments, name, 0)  # Models fill in 0 for what they mean to leave out.
        return now - timedelta(hours=min(hours, 400_000)) if hours > 0 else None

    def is_set(name: str) -> bool:
        return str(arguments.get(name)).lower() == "true"

    query, type = str(arguments.get("query", "")), arguments.get("type") or None
    since, until = hours_ago("newer_than_hours"), hours_ago("older_than_hours")
    if day := arguments.get("day"):
        since, until = _day(str(day), now)
    last_call, this_call = is_set("last_call"), is_set("this_call_only")
    keywords = as_words(arguments.get("keywords"))
    if not ("query" in arguments or keywords or since or until or last_call or this_call or type):
        raise InputError("The argument query is missing. Give it, or a day, hours or last_call.")
    search = partial(
        recall.search,
        query,
        keywords=keywords,
        since=since,
        until=until,
        session=session if this_call and not last_call else None,
        asking=session,
        last_call=last_call,
        recap=bool(since or until or (this_call and not (query or keywords))),
        wait_for_model=session is None,
    )
    hits = search(_HITS + 1, type=type)
    # One summary as well, for the wider picture. It must not push out what was really said.
    wider = search(1, type="summary") if hits and type is None else []
    entries = [
        aged(hit.to_json() | {"text": _excerpt(hit, f"{query} {keywords}")}, hit.at, now)
        for hit in hits[:_HITS] + wider
    ]
    if not hits:
        return {"hits": [], "note": "Nothing was found. Try other words, or say so."}
    more = " There are more hits: narrow the search." if len(hits) > _HITS else ""
    return {"hits": entries, "note": f"These are excerpts; expand_history gives the rest.{more}"}


def _day(name: str, now: datetime) -> tuple[datetime, datetime]:
    """Its first and last moments."""
    from voice_context._language.spoken_time import spoken_times

    for time in spoken_times(" ".join(words(name)), now):
        if not time.is_age:
            start, end = time.spans[0]
            return from_epoch(start), from_epoch(end - 0.001)
    raise InputError(f"day must be a date as YYYY-MM-DD, not {name!r:.40}.")


def _excerpt(hit: Hit, query: str) -> str:
    from voice_context._recall.search.hits import passage
    from voice_context._recall.search.question import parse_question

    if len(hit.text) <= _EXCERPT_CHARS:
        return hit.text
    part = passage(hit.text, parse_question(query, hit.at).weights)
    return (
        f"{hit.text.partition(' — ')[0][:_EXCERPT_CHARS]} {part}"
        if hit.status and part.startswith("…")
        else part
    )


def expand_history(recall: Recall, arguments: Mapping[str, Any]) -> Json:
    memory, id = recall.memory, str(arguments.get("id", "")).strip()[:1_000]
    page, now = max(int(_number(arguments, "page", 1)), 1), memory.now()
    version = min(int(_number(arguments, "version", 0)), 10**9)
    window = memory.window()
    with memory.store.snapshot() as journal:
        if id.casefold() == ALL_NOTES and window.note_count and not journal.items.draft(id):
            return _notes(journal, window.note_count, page, now)
        if len(id) > 6 and len(whole := journal.ids_starting(id)) == 1:
            id = whole[0]
        if turn := journal.turns.get(id):
            return _around(journal, turn, page, now)
        if node := journal.summaries.get(id):
            return expand_summary(journal, node, page, now)
        stored = journal.items.get(id) or journal.items.draft(id)
        # The window comes first, as it holds direct edits that the journal does not have yet.
        wanted = stored.id if stored else id
        item = next((i for i in (*window.items, *window.ended) if i.id == wanted), stored)
        item = item or _titled(recall, id)
        if item is None:
            raise InputError("Nothing has that id. Take one from recent_context or search_history.")
        chosen = journal.items.get(item.id, version) if 0 < version != item.version else item
        if chosen is None:
            raise InputError(f"That item has versions 1 to {item.version}.")
        stored = journal.items.get(item.id)
        kept = min(chosen.version, stored.version) if stored else 0
        return _of_item(chosen, journal.items.text(chosen.id, kept), page, now)


def _notes(journal: Journal, count: int, page: int, now: datetime) -> Json:
    """Oldest first, since a briefing has the newest."""
    paging = _paging("list", page, -(-count // _NOTES_A_PAGE))
    notes = journal.items.shown("note", count)[(page - 1) * _NOTES_A_PAGE :][:_NOTES_A_PAGE]
    return {"notes": [standing_note(note, now, WIDTHS[0]) for note in notes], **paging}


def _titled(recall: Recall, shown: str) -> Item | None:
    """The item with this task id or title, even one cut short or inside a candidate's line."""

    def plain(text: object) -> str:
        return " ".join(re.findall(r"\w+", str(text).casefold()))

    match = recall.resolve(shown, wait_for_model=False)
    items = [entry.item for entry in (*match.entries, *match.others)]
    items.sort(key=lambda item: item.at, reverse=True)
    if not (whole := plain(shown)):
        return None
    exact = [i for i in items if whole in (plain(i.title), plain(i.fields.get("task_id", "")))]
    cut = [i for i in items if len(whole) > 11 and plain(i.title).startswith(whole)]
    line = "".join(re.split("(?: ago|just now): ", shown, maxsplit=1)[1:])
    begun = [i for i in items if i.title and line.startswith(printable(i.title)[:30].strip())]
    begun.sort(key=lambda i: not line.startswith(printable(i.title)[:60].strip()))
    return next(iter(exact + cut + begun), None)


def _of_item(item: Item, text: str | None, page: int, now: datetime) -> Json:
    reply = aged(item.to_json(), item.at, now)
    return reply | (_paged(text, page) if text else {"note": "No further text was kept for it."})


def _around(journal: Journal, turn: Turn, page: int, now: datetime) -> Json:
    reply = aged({key: value for key, value in turn.to_json().items() if value}, turn.at, now)
    reply |= _paged(turn.text, page)
    if page == 1:
        before, after = journal.turns.neighbours(turn, _NEIGHBOURS)
        reply |= {"before": [*map(brief, before)], "after": [*map(brief, after)]}
        reply["note"] = "To read further back or on, expand the first or the last of these."
    return reply


def _paged(text: str, page: int) -> Json:
    pages = _pages(text)
    paging = _paging("text", page, len(pages))
    return {"text": pages[page - 1], **paging}


def _paging(what: str, page: int, pages: int) -> Json:
    if page > pages:
        raise InputError(f"That {what} has pages 1 to {pages}.")
    more = {"more": f"Call expand_history with page {page + 1} for what follows."}
    return {"page": page, "pages": pages} | (more if page < pages else {})


def _pages(text: str) -> list[str]:
    """They end at a paragraph, else a sentence, else a word, and add up to the text."""
    pages, start = [], 0
    while len(text) - start > _PAGE_CHARS:
        low, high = start + _PAGE_CHARS // 2, start + _PAGE_CHARS
        breaks = (text.rfind(mark, low, high) for mark in ("\n\n", ". ", "。", "\n", " "))
        end = next((found + 1 for found in breaks if found >= 0), high)
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]


def _number(arguments: Mapping[str, Any], name: str, default: float) -> float:
    try:
        number = float(arguments.get(name) or default)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} must be a number.")
    return number


def describe_history(memory: Memory) -> Json:
    now = memory.now()
    with memory.store.snapshot() as journal:
        tops = journal.summaries.tops()
        count = sum(each.turns for each in journal.summaries.unsummarised())
        latest = journal.turns.last()
        outline = [_heading(journal, node, now) for node in tops]
    reply: Json = {
        "summaries": outline,
        "turns_not_summarised": count,
    }
    if latest:
        reply["last_turn"] = brief(latest)
    return reply | {"note": _NOTE if latest else "No talk has been recorded."}


def expand_summary(journal: Journal, node: Node, page: int, now: datetime) -> Json:
    sources = (
        [_heading(journal, child, now) for child in journal.summaries.children(node.id)]
        if node.depth
        else [brief(turn) for turn in journal.turns.under(node.id)]
    )
    reply = _heading(journal, node, now) | ({"text": node.text} if page == 1 else {})
    reply["sources"] = sources[(page - 1) * _SOURCES_A_PAGE :][:_SOURCES_A_PAGE]
    return reply | _paging("summary", page, -(-len(sources) // _SOURCES_A_PAGE)) | {"note": _NOTE}


def brief(turn: Turn) -> Json:
    entry = {"id": turn.id, "type": "turn", "speaker": turn.speaker or turn.role}
    cut_off = {"interrupted": True} if turn.interrupted else {}
    return entry | {"text": _start(turn.text)} | cut_off


def _start(text: str) -> str:
    """Only a first sentence that is itself too long is cut."""
    start = whole_start(text, _EXCERPT_CHARS)
    return f"{start} …" if start and start != text else shorten(text, _EXCERPT_CHARS)


def _heading(journal: Journal, node: Node, now: datetime) -> Json:
    return {
        "id": node.id,
        "type": "summary",
        "depth": node.depth,
        "from": iso(from_epoch(node.first_at)),
        "ts": iso(node.at),
        "age": spoken_age((now - node.at).total_seconds()),
        "when": day_and_time(node.at, now),
        "turns": node.turns,
        "text": _about(journal, node),
    }


def _about(journal: Journal, node: Node) -> str:
    """Topics and no statements: a plan quoted here may be cancelled in another stretch."""
    from voice_context._summaries.extractive import topics

    quoted = journal.turns.these(node.quotes or ())
    said = [quoted[id].text[:_PAGE_CHARS] for id in node.quotes or () if id in quoted]
    found = topics(node.text if node.is_by_a_model or not said else "\n".join(said), _TOPICS)
    return shorten(f"About: {', '.join(found)}", _GIST_CHARS) if found else "Small talk"
