"""Calls as the page and the terminal show them: what was said and told, and what went wrong."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

import orjson

from voice_context._api.courses import WAS_PAUSED, Course, courses
from voice_context._base.errors import InputError
from voice_context._base.records import (
    Event,
    Json,
    Turn,
)
from voice_context._base.text import shorten
from voice_context._base.times import from_epoch, iso
from voice_context._journal.events import Dated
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
    log = [*journal.events.dated(_TOLD, after=start)]
    if start and _splits_a_loss(journal, log):
        start, log = 0, [*journal.events.dated(_TOLD)]
    shown = _Shown(journal, log)
    return {
        "seq": last,
        "generation": str(journal.state.generation),  # Too large for a JavaScript number.
        "whole": start != after or start == 0,
        "total": len(shown.seqs),
        "tokens": shown.tokens,
        "entries": shown.entries(shown.seqs[:_TIMELINE_ENTRIES]),
    }


def _splits_a_loss(journal: Journal, news: list[Dated]) -> bool:
    """Whether the page may have half of one already: the injection, or a late reply's problem."""
    if _losses(news):
        return True
    replies = {_receipt(each.data) for each in news if each.kind == "tool_call"}
    return bool(replies) and not replies.isdisjoint(_losses(journal.events.dated(["problem"])))


def told_list(
    journal: Journal, cut: Callable[[list[int]], list[int]], call: str | None, turn: str | None
) -> Json:
    """The page that `cut` chooses: of all calls, of one, or of that of a `turn` up to then."""
    until = None
    if turn is not None:
        if (said := journal.turns.get(turn)) is None:
            raise InputError("There is no turn with that id.")
        call, until = said.session, said.at.timestamp()
    calls = [] if call is None else [call]
    shown = _Shown(journal, [*journal.events.dated(_TOLD, calls)], until)
    course = None if call is None else courses(journal, calls)[call]
    return {
        "tokens": shown.tokens,
        "entries": shown.entries(cut(shown.seqs)),
        "why_nothing": course.why_untold(until) if course else None,
    }


def last_delivery(journal: Journal) -> datetime | None:
    lost = _losses(journal.events.dated(["problem"]))
    log = journal.events.dated(["injection", "tool_call"])
    return next((from_epoch(e.at) for e in log if _receipt(e.data) not in lost), None)


class _Shown:
    """Entries in the order in which they happened, newest first.

    What was lost is shown with its problem, and is no part of what was told `until`.
    """

    def __init__(self, journal: Journal, log: list[Dated], until: float | None = None) -> None:
        self._journal, self._lost = journal, _losses(log)
        sent = {_receipt(each.data) for each in log if "receipt" in each.data}
        log = [each for each in log if str(each.data.get("lost")) not in sent]
        if until is not None:
            log = [each for each in log if each.at <= until and not self._why_lost(each.data)]
        self.seqs = [each.seq for each in sorted(log, reverse=True)]
        self.tokens = sum(_tokens(e.kind, e.data) for e in log if not self._why_lost(e.data))

    def entries(self, seqs: list[int]) -> list[Json]:
        events = sorted(self._journal.events.these(seqs), key=lambda each: seqs.index(each.seq))
        return [*map(self._entry, events)]

    def _entry(self, event: Event) -> Json:
        why_lost = self._why_lost(event.data)
        return event.to_json() | {
            "at": event.at.timestamp(),  # `ts` has only whole seconds.
            "tokens": 0 if why_lost else _tokens(event.kind, event.data),
            "blank": why_blank(event.data),
            "undelivered": why_lost,
        }

    def _why_lost(self, data: Json) -> str | None:
        return self._lost.get(_receipt(data))


def _receipt(told: Json) -> str:
    return str(told.get("receipt"))


def _losses(log: Iterable[Dated]) -> dict[str, str]:
    """Why injections and replies were not delivered, by their receipts."""
    return {str(each.data["lost"]): _message(each.data) for each in log if "lost" in each.data}


def _tokens(kind: str, data: Json) -> int:
    if kind == "tool_call" and data.get("reply") and not why_blank(data):
        return count_tokens(orjson.dumps(data["reply"]).decode())
    return data["tokens"] if isinstance(data.get("tokens"), int) else 0


def why_blank(data: Json) -> str | None:
    reply = data.get("reply")
    left = reply.get("note") if isinstance(reply, dict) else data.get("text", data.get("message"))
    return _BLANKS.get(str(left))


def _message(problem: Json) -> str:
    return why_blank(problem) or str(problem.get("message"))


def problems_by_call(journal: Journal, calls: Sequence[str]) -> dict[str, list[str]]:
    """Newest first."""
    return {id: _problems(course) for id, course in courses(journal, calls).items()}


def _problems(course: Course) -> list[str]:
    messages = dict.fromkeys(map(_message, reversed(course.problems)))
    return [*[WAS_PAUSED] * (course.paused_at is not None), *messages]


def sessions(journal: Journal, live: set[str]) -> list[Json]:
    """The live ones, and the one that spoke last, which may have ended or never been opened.

    The last to start is there too if it had problems, which may be why it has no transcript.
    """
    latest = [turn.session] if (turn := journal.turns.last()) else []
    started = [str(e.data.get("session")) for e in journal.events.newest(["session_started"], 1)]
    if not (candidates := [*latest, *started, *sorted(live)[:_SESSIONS]]):
        return []
    known = courses(journal, candidates)
    latest = [*(id for id in started if id not in latest and _problems(known[id])), *latest]
    ids = sorted(live, key=lambda id: (id not in latest, id))[:_SESSIONS]

    def card(id: str) -> Json:
        course = known[id]
        turns = journal.turns.closing(id, _TURNS_A_SESSION)
        first = [each.at.timestamp() for each in journal.turns.page(id, 1, 0)]
        began = min(filter(None, [course.began, *first]), default=None)
        return {
            "id": id,
            "from": began and iso(from_epoch(began)),
            "live": id in live,
            "refused": course.was_refused,
            "total": journal.turns.count(id),
            "turns": [*map(excerpt_of, turns)],
            "problems": _problems(course),
            "why_untold": course.why_untold(),
        }

    return [*map(card, [*sorted(ids), *(id for id in latest if id not in live)])]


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
