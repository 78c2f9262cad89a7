"""The replies of the three history tools, in sizes that can be spoken."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from voice_context._base.errors import InputError
from voice_context._base.records import Hit, Item, Json, Turn
from voice_context._base.text import shorten, whole_start
from voice_context._base.times import day_and_time, from_epoch, iso
from voice_context._journal.journal import Journal
from voice_context._journal.summaries import Node
from voice_context._language.words import words
from voice_context._memory.learned import quote_of
from voice_context._memory.memory import Memory
from voice_context._recall.recall import Recall
from voice_context._voice.forms import Form
from voice_context._voice.lookup import item_shown_as, record_behind
from voice_context._voice.notes import ALL_NOTES
from voice_context._voice.recent import as_words
from voice_context._voice.sentences import WIDTHS, standing_note

_HITS = 5
_PAGE_CHARS = 900  # About a minute of speech.
_NEIGHBOURS = 2
_EXCERPT_CHARS = 300
_GIST_CHARS = 140
_TOPICS = 8
_SOURCES_A_PAGE, _NOTES_A_PAGE = 8, 50
_HINT = (
    "Summaries are a compaction of talk and can be out of date: recent_context has each item's "
    "status, and expand_history walks down to what was said."
)


def search_history(
    recall: Recall, arguments: Mapping[str, Any], session: str | None, *, short: bool
) -> Json:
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
    form = Form(recall.memory, short=short)
    entries = [
        form.dated(hit.to_json() | {"text": _excerpt(hit, f"{query} {keywords}")}, hit.at)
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


def expand_history(recall: Recall, arguments: Mapping[str, Any], *, short: bool = False) -> Json:
    memory, id = recall.memory, str(arguments.get("id", "")).strip()[:1_000]
    page = max(int(_number(arguments, "page", 1)), 1)
    version = min(int(_number(arguments, "version", 0)), 10**9)
    window = memory.window()
    with memory.store.snapshot() as journal:
        form = Form(memory, journal, short=short)
        if len(id) > 6 and len(whole := journal.ids_starting(id)) == 1:
            id = whole[0]
        record = record_behind(journal, window, id)
        if record is None and (draft := journal.items.draft(id)):
            record = record_behind(journal, window, draft.id)
        if record is None and id.casefold() == ALL_NOTES and window.note_count:
            return _of_notes(journal, window.note_count, page, form)
        match record:
            case Turn() as turn:
                return _of_turn(journal, turn, page, form)
            case Node() as node:
                return _of_summary(journal, node, page, form)
            case Item() as item:
                return _of_item(journal, item, version, page, form)
    # Between snapshots: it reads too, and must not wait for a second connection.
    if shown := item_shown_as(recall, id):
        with memory.store.snapshot() as journal:
            return _of_item(journal, shown, version, page, Form(memory, journal, short=short))
    raise InputError("Nothing has that id. Take one from recent_context or search_history.")


def _of_notes(journal: Journal, count: int, page: int, form: Form) -> Json:
    """Oldest first, since a briefing has the newest."""
    paging = _paging("list", page, -(-count // _NOTES_A_PAGE), form)
    notes = journal.items.shown("note", count)[(page - 1) * _NOTES_A_PAGE :][:_NOTES_A_PAGE]
    return {"notes": [standing_note(note, form.now, WIDTHS[0]) for note in notes], **paging}


def _of_item(journal: Journal, latest: Item, version: int, page: int, form: Form) -> Json:
    item = journal.items.get(latest.id, version) if 0 < version != latest.version else latest
    if item is None:
        raise InputError(f"That item has versions 1 to {latest.version}.")
    # A direct edit that the journal does not have yet keeps the text of the version before.
    stored = journal.items.get(item.id)
    text = journal.items.text(item.id, min(item.version, stored.version) if stored else 0)
    rest = _paged(text, page, form) if text else {"note": "No further text was kept for it."}
    if turn := item.evidence and journal.turns.get(item.evidence["turn"]):
        quote = {"quote": quote_of(item, turn), "sources": [_turn_entry(turn, form)]}
        rest = quote | {
            "note": "It was learned from this turn. Expand that for the talk around it."
        }
    return form.dated(item.to_json(), item.at) | rest


def _of_turn(journal: Journal, turn: Turn, page: int, form: Form) -> Json:
    reply = form.dated({key: value for key, value in turn.to_json().items() if value}, turn.at)
    reply |= _paged(turn.text, page, form)
    if page == 1:
        before, after = journal.turns.neighbours(turn, _NEIGHBOURS)
        reply["before"] = [_turn_entry(each, form) for each in before]
        reply["after"] = [_turn_entry(each, form) for each in after]
        reply["note"] = "To read further back or on, expand the first or the last of these."
    return reply


def _of_summary(journal: Journal, node: Node, page: int, form: Form) -> Json:
    sources = journal.summaries.children(node.id) if node.depth else journal.turns.under(node.id)
    paging = _paging("summary", page, -(-len(sources) // _SOURCES_A_PAGE), form)
    reply = _summary_entry(journal, node, form) | ({"text": node.text} if page == 1 else {})
    reply["sources"] = [
        _summary_entry(journal, each, form) if isinstance(each, Node) else _turn_entry(each, form)
        for each in sources[(page - 1) * _SOURCES_A_PAGE :][:_SOURCES_A_PAGE]
    ]
    return reply | paging | {"note": _HINT}


def _paged(text: str, page: int, form: Form) -> Json:
    pages = _pages(text)
    paging = _paging("text", page, len(pages), form)
    return {"text": pages[page - 1], **paging}


def _paging(what: str, page: int, pages: int, form: Form) -> Json:
    if page > pages:
        raise InputError(f"That {what} has pages 1 to {pages}.")
    if pages == 1 and form.is_short:
        return {}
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


def describe_history(memory: Memory, *, short: bool = False) -> Json:
    with memory.store.snapshot() as journal:
        form = Form(memory, journal, short=short)
        reply: Json = {
            "summaries": [_summary_entry(journal, top, form) for top in journal.summaries.tops()],
            "turns_not_summarised": sum(each.turns for each in journal.summaries.unsummarised()),
        }
        if latest := journal.turns.last():
            return reply | {"last_turn": _turn_entry(latest, form), "note": _HINT}
    return reply | {"note": "No talk has been recorded."}


def _turn_entry(turn: Turn, form: Form) -> Json:
    entry = {"id": turn.id, "type": "turn", "speaker": turn.speaker or turn.role}
    cut_off = {"interrupted": True} if turn.interrupted else {}
    return form.record(entry | {"text": _start(turn.text)} | cut_off)


def _start(text: str) -> str:
    """Only a first sentence that is itself too long is cut."""
    start = whole_start(text, _EXCERPT_CHARS)
    return f"{start} …" if start and start != text else shorten(text, _EXCERPT_CHARS)


def _summary_entry(journal: Journal, node: Node, form: Form) -> Json:
    entry = {
        "id": node.id,
        "type": "summary",
        "depth": node.depth,
        "from": iso(from_epoch(node.first_at)),
        "ts": iso(node.at),
        "age": form.age(node.at),
        "when": day_and_time(node.at, form.now),
        "turns": node.turns,
        "text": _about(journal, node),
    }
    return form.record(entry)


def _about(journal: Journal, node: Node) -> str:
    """Topics and no statements: a plan quoted here may be cancelled in another stretch."""
    from voice_context._summaries.extractive import topics

    ids = () if node.is_by_a_model else node.quotes or ()
    turns = journal.turns.these(ids)
    said = tuple(turns[id].text for id in ids if id in turns)
    found = topics(node.text, said, _TOPICS)
    return shorten(f"About: {', '.join(found)}", _GIST_CHARS) if found else "Small talk"
