"""Summaries as a model or a person walks them: the outline, and one step down."""

from datetime import datetime

from voice_context._errors import InputError
from voice_context._records import Json, Turn
from voice_context._store import sessions, summaries
from voice_context._store.journal import Journal
from voice_context._store.store import Store
from voice_context._store.summaries import Node
from voice_context._text import shorten
from voice_context._times import from_epoch, iso, spoken_age

EXCERPT_CHARS = 300
_GIST_CHARS = 140
_SOURCES_A_PAGE = 8
_NOTE = (
    "Summaries are a compaction of talk and can be out of date: recent_context has each item's "
    "status, and expand_history walks down to what was said."
)


def describe_history(store: Store) -> Json:
    now = store.clock()
    with store.reading() as journal:
        tops, count = summaries.children(journal, None), summaries.count_uncovered(journal)
        latest = sessions.last_turn(journal)
    reply: Json = {
        "summaries": [_heading(node, now) for node in tops],
        "turns_not_summarised": count,
    }
    if latest:
        reply["last_turn"] = brief(latest)
    return reply | {"note": _NOTE if latest else "No talk has been recorded."}


def expand_summary(journal: Journal, node: Node, page: int, now: datetime) -> Json:
    sources = (
        [_heading(child, now) for child in summaries.children(journal, node.id)]
        if node.depth
        else [brief(turn) for turn in summaries.turns_of(journal, node.id)]
    )
    pages = -(-len(sources) // _SOURCES_A_PAGE)
    if page > pages:
        raise InputError(f"That summary has pages 1 to {pages}.")
    reply = _heading(node, now) | ({"text": node.text} if page == 1 else {})
    reply |= {"sources": sources[(page - 1) * _SOURCES_A_PAGE :][:_SOURCES_A_PAGE]}
    reply |= {"page": page, "pages": pages, "note": _NOTE}
    if page < pages:
        reply["more"] = f"Call expand_history with page {page + 1} for what follows."
    return reply


def brief(turn: Turn) -> Json:
    entry = {"id": turn.id, "type": "turn", "speaker": turn.speaker or turn.role}
    cut_off = {"interrupted": True} if turn.interrupted else {}
    return entry | {"text": shorten(turn.text, EXCERPT_CHARS)} | cut_off


def _heading(node: Node, now: datetime) -> Json:
    return {
        "id": node.id,
        "type": "summary",
        "depth": node.depth,
        "from": iso(from_epoch(node.first_at)),
        "ts": iso(node.at),
        "age": spoken_age((now - node.at).total_seconds()),
        "turns": node.turns,
        "text": shorten(" ".join(node.text.split()), _GIST_CHARS),
    }
