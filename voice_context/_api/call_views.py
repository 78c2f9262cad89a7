"""Calls as the page and the terminal show them: what was said and told, and what went wrong."""

import orjson

from voice_context._base.records import (
    Event,
    Json,
    Turn,
)
from voice_context._base.text import shorten
from voice_context._base.times import from_epoch, iso
from voice_context._journal.journal import Journal
from voice_context._journal.turns import CallSpan
from voice_context._language.tokens import count_tokens
from voice_context._memory.activity import FORGOTTEN, WHILE_PAUSED

EXCERPT_CHARS = 600
_OPENING_TURNS = 4
_TIMELINE_ENTRIES = 100
_TURNS_A_SESSION = 60
_SESSIONS = 8
_TOLD = ("injection", "tool_call", "compaction", "paused", "resumed", "reset", "problem")
_BLANKS = {
    FORGOTTEN: "Blanked, because it may have quoted something that was later forgotten.",
    WHILE_PAUSED: "Not recorded, because the memory was paused.",
}


def timeline(journal: Journal, after: int | None) -> Json:
    """`whole` says that entries and totals replace those that the page has, rather than add."""
    last = journal.events.last_seq()
    start = after if after is not None and after <= last else 0
    seqs, tokens = told(journal, after=start)
    return {
        "seq": last,
        "generation": str(journal.state.generation),  # Too large for a JavaScript number.
        "whole": start != after,
        "total": len(seqs),
        "tokens": tokens,
        "entries": [*map(entry, journal.events.these(seqs[:_TIMELINE_ENTRIES]))],
    }


def told(
    journal: Journal, call: str | None = None, until: float = 1e12, after: int = 0
) -> tuple[list[int], int]:
    """The numbers of the timeline's entries, newest first, and their tokens in all."""
    log = journal.events.log(_TOLD, call, until, after)
    sizes = {seq: _tokens(kind, data) for seq, kind, data in log}
    return list(sizes), sum(sizes.values())


def _tokens(kind: str, data: Json) -> int:
    if kind == "tool_call" and data.get("reply") and not why_blank(data):
        return count_tokens(orjson.dumps(data["reply"]).decode())
    return data["tokens"] if isinstance(data.get("tokens"), int) else 0


def why_blank(data: Json) -> str | None:
    reply = data.get("reply")
    left = reply.get("note") if isinstance(reply, dict) else data.get("text", data.get("message"))
    return _BLANKS.get(str(left))


def entry(event: Event) -> Json:
    tokens = _tokens(event.kind, event.data)
    return event.to_json() | {"tokens": tokens, "blank": why_blank(event.data)}


def problems_by_call(journal: Journal) -> dict[str, list[str]]:
    """Of each call that had any, newest first."""
    problems: dict[str, dict[str, None]] = {}
    for *_, data in journal.events.log(["problem"]):
        if isinstance(call := data.get("session"), str):
            problems.setdefault(call, {})[why_blank(data) or str(data.get("message"))] = None
    return {call: list(messages) for call, messages in problems.items()}


def sessions(journal: Journal, live: set[str]) -> list[Json]:
    """The live ones, and the one that spoke last, which may have ended or never been opened.

    The last to start is there too if it had problems, which may be why it has no transcript.
    """
    latest, problems = (
        [turn.session] if (turn := journal.turns.last()) else [],
        problems_by_call(journal),
    )
    for started in journal.events.newest(["session_started"], 1) if problems else ():
        if (last := str(started.data.get("session"))) in problems and last not in latest:
            latest.insert(0, last)
    ids = sorted(live, key=lambda id: (id not in latest, id))[:_SESSIONS]
    return [
        {
            "id": id,
            "live": id in live,
            "total": journal.turns.count(id),
            "turns": [*map(excerpt_of, journal.turns.closing(id, _TURNS_A_SESSION))],
            "problems": problems.get(id, []),
        }
        for id in [*sorted(ids), *(id for id in latest if id not in live)]
    ]


def summaries_by_call(journal: Journal) -> dict[str, str]:
    """The latest of each that a model wrote, whether it was learning or only summarising."""
    learned = {
        str(e.data.get("session")): str(e.data.get("text")) for e in journal.events.call_summaries()
    }
    return journal.summaries.of_calls() | learned


def listed_call(journal: Journal, call: CallSpan, live: set[str]) -> Json:
    opening = journal.turns.page(call.id, _OPENING_TURNS, 0)
    first = min(opening, key=lambda turn: turn.role != "user", default=None)
    return {
        "id": call.id,
        "live": call.id in live,
        "from": iso(from_epoch(call.first_at)),
        "ts": iso(from_epoch(call.last_at)),
        "turns": call.turns,
        "opening": shorten(first.text, 200) if first else "",
    }


def excerpt_of(turn: Turn) -> Json:
    text = shorten(turn.text, EXCERPT_CHARS)
    return turn.to_json() | {"text": text, "cut": text != turn.text}
