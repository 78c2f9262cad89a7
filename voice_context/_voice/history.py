"""The replies of `search_history` and `expand_history`, in sizes that can be spoken."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from voice_context._errors import InputError
from voice_context._recall.recall import Recall
from voice_context._records import Item, Json, Turn
from voice_context._store import sessions
from voice_context._store.journal import Journal
from voice_context._text import shorten
from voice_context._voice.recent import aged

_HITS = 5
_EXCERPT_CHARS = 300
_PAGE_CHARS = 900  # About a minute of speech.
_NEIGHBOURS = 2


def search_history(recall: Recall, arguments: Mapping[str, Any], session: str | None) -> Json:
    now = recall.store.clock()

    def hours_ago(name: str) -> datetime | None:
        hours = _number(arguments, name, 0)  # Models fill in 0 for what they mean to leave out.
        return now - timedelta(hours=min(hours, 400_000)) if hours > 0 else None

    hits = recall.search(
        str(arguments.get("query", "")),
        _HITS + 1,
        since=hours_ago("newer_than_hours"),
        until=hours_ago("older_than_hours"),
        session=session if str(arguments.get("this_call_only")).lower() == "true" else None,
        type=arguments.get("type") or None,
        patient=session is None,
    )
    entries = [
        aged(hit.to_json() | {"text": shorten(hit.text, _EXCERPT_CHARS)}, hit.at, now)
        for hit in hits[:_HITS]
    ]
    if not hits:
        return {"hits": [], "note": "Nothing was found. Try other words, or say so."}
    more = " There are more hits: narrow the search." if len(hits) > _HITS else ""
    return {"hits": entries, "note": f"These are excerpts; expand_history gives the rest.{more}"}


def expand_history(recall: Recall, arguments: Mapping[str, Any]) -> Json:
    store, id = recall.store, str(arguments.get("id", "")).strip()[:1_000]
    page, now = max(int(_number(arguments, "page", 1)), 1), store.clock()
    version = min(int(_number(arguments, "version", 0)), 10**9)
    unadopted = next((item for item in store.window().items if item.id == id), None)
    with store.reading() as journal:
        if turn := journal.turn(id):
            return _around(journal, turn, page, now)
        if (item := journal.item(id) or journal.draft(id) or unadopted) is None:
            raise InputError("Nothing has that id. Take one from recent_context or search_history.")
        chosen = journal.item(item.id, version) if version > 0 else item
        if chosen is None:
            raise InputError(f"That item has versions 1 to {item.version}.")
        return _of_item(chosen, journal.text(chosen.id, chosen.version), page, now)


def _of_item(item: Item, text: str | None, page: int, now: datetime) -> Json:
    reply = aged(item.to_json(), item.at, now)
    return reply | (paged(text, page) if text else {"note": "No further text was kept for it."})


def _around(journal: Journal, turn: Turn, page: int, now: datetime) -> Json:
    def brief(other: Turn) -> Json:
        entry = {"id": other.id, "speaker": other.speaker or other.role}
        cut_off = {"interrupted": True} if other.interrupted else {}
        return entry | {"text": shorten(other.text, _EXCERPT_CHARS)} | cut_off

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
