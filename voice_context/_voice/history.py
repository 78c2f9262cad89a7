"""The replies of `search_history` and `expand_history`, in sizes that can be spoken."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from voice_context._errors import InputError
from voice_context._recall.recall import Recall
from voice_context._records import Hit, Item, Json, Turn
from voice_context._store import sessions, summaries
from voice_context._store.journal import Journal
from voice_context._text import shorten
from voice_context._voice.outline import EXCERPT_CHARS, brief, expand_summary
from voice_context._voice.recent import aged

_HITS = 5
_PAGE_CHARS = 900  # About a minute of speech.
_NEIGHBOURS = 2


def search_history(recall: Recall, arguments: Mapping[str, Any], session: str | None) -> Json:
    now = recall.store.clock()

    def hours_ago(name: str) -> datetime | None:
        hours = _number(arguments, name, 0)  # Models fill in 0 for what they mean to leave out.
        return now - timedelta(hours=min(hours, 400_000)) if hours > 0 else None

    query, type = str(arguments.get("query", "")), arguments.get("type") or None
    search = partial(
        recall.search,
        query,
        since=hours_ago("newer_than_hours"),
        until=hours_ago("older_than_hours"),
        session=session if str(arguments.get("this_call_only")).lower() == "true" else None,
        patient=session is None,
    )
    hits = search(_HITS + 1, type=type)
    # One summary as well, for the wider picture. It must not push out what was really said.
    wider = search(1, type="summary") if hits and type is None else []
    entries = [
        aged(hit.to_json() | {"text": _excerpt(hit, query)}, hit.at, now)
        for hit in hits[:_HITS] + wider
    ]
    if not hits:
        return {"hits": [], "note": "Nothing was found. Try other words, or say so."}
    more = " There are more hits: narrow the search." if len(hits) > _HITS else ""
    return {"hits": entries, "note": f"These are excerpts; expand_history gives the rest.{more}"}


def _excerpt(hit: Hit, query: str) -> str:
    from voice_context._recall.search.hits import passage
    from voice_context._recall.search.question import parse

    if len(hit.text) <= EXCERPT_CHARS:
        return hit.text
    part = passage(hit.text, parse(query, hit.at).weights)
    return f"{shorten(hit.text, 60)} {part}" if hit.status and part.startswith("…") else part


def expand_history(recall: Recall, arguments: Mapping[str, Any]) -> Json:
    store, id = recall.store, str(arguments.get("id", "")).strip()[:1_000]
    page, now = max(int(_number(arguments, "page", 1)), 1), store.clock()
    version = min(int(_number(arguments, "version", 0)), 10**9)
    window = store.window()
    with store.reading() as journal:
        if turn := journal.turn(id):
            return _around(journal, turn, page, now)
        if node := summaries.node(journal, id):
            return expand_summary(journal, node, page, now)
        stored = journal.item(id) or journal.draft(id)
        # The window comes first, as it holds direct edits that the journal does not have yet.
        wanted = stored.id if stored else id
        item = next((i for i in (*window.items, *window.ended) if i.id == wanted), stored)
        item = item or next((i for i in window.items if i.title.casefold() == id.casefold()), None)
        if item is None:
            raise InputError("Nothing has that id. Take one from recent_context or search_history.")
        chosen = journal.item(item.id, version) if 0 < version != item.version else item
        if chosen is None:
            raise InputError(f"That item has versions 1 to {item.version}.")
        kept = min(chosen.version, stored.version) if stored else 0
        return _of_item(chosen, journal.text(chosen.id, kept), page, now)


def _of_item(item: Item, text: str | None, page: int, now: datetime) -> Json:
    reply = aged(item.to_json(), item.at, now)
    return reply | (paged(text, page) if text else {"note": "No further text was kept for it."})


def _around(journal: Journal, turn: Turn, page: int, now: datetime) -> Json:
    reply = aged({key: value for key, value in turn.to_json().items() if value}, turn.at, now)
    reply |= paged(turn.text, page)
    if page == 1:
        before, after = sessions.neighbours(journal, turn, _NEIGHBOURS)
        reply |= {"before": [*map(brief, before)], "after": [*map(brief, after)]}
        reply["note"] = "To read further back or on, expand the first or the last of these."
    return reply


def paged(text: str, page: int) -> Json:
    pages = _pages(text)
    if page > len(pages):
        raise InputError(f"That text has pages 1 to {len(pages)}.")
    reply = {"text": pages[page - 1], "page": page, "pages": len(pages)}
    if page < len(pages):
        reply["more"] = f"Call expand_history with page {page + 1} for what follows."
    return reply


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
