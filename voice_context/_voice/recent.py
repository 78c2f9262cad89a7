"""The reply of `recent_context`."""

import logging
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import orjson

from voice_context._base import limits
from voice_context._base.agent_status import current_statuses
from voice_context._base.records import SECTIONS, Json, Window, entry_of
from voice_context._base.text import both_ends, count_tokens, json_copy, printable, shorten
from voice_context._base.times import day_and_time, from_epoch, local, spoken_age
from voice_context._memory.memory import Memory
from voice_context._recall.day import Entry
from voice_context._recall.recall import Recall
from voice_context._statefile.file import document
from voice_context._voice.compact import close_age
from voice_context._voice.roster import REMARK_CHARS, WIDTH, Detail, remarks_at, widen
from voice_context._voice.sentences import has_ended

if TYPE_CHECKING:
    from voice_context._recall.references import Match

log = logging.getLogger("voice_context")

NOTHING_YET = "no context recorded yet; ask the user what they mean rather than guess"
_CANDIDATE_TOKENS = 480  # With the window and the match, about what a roster takes.
_SURE_TOKENS = 150
_NOTES, _LAST_TURNS = 12, 4
_ONLY_TALK = "There are no drafts or results, but there is earlier talk: search_history finds it."
_STALE = "This context was last updated {}. Say how old it is, or confirm it, before acting on it."
_UNKNOWN = "It is not known when this context was written. Confirm it before acting on it."


def recent_context(
    recall: Recall, about: object = None, keywords: object = None, *, wait_for_model: bool = True
) -> Json:
    """A live call does not `wait_for_model`: it gets the embeddings that are ready."""
    memory = recall.memory
    reply: Json = {"error": "The context could not be read. Ask the user what they mean."}
    with memory.activity.tolerating("The context could not be read"):
        window, now = memory.window(), memory.now()
        is_empty = not (window.updated_at or window.problem)
        reply = _without_items(memory, now) if is_empty else _reply(window, now)
        if statuses := window.agents and current_statuses(window.agents, now):
            reply["agents"] = [aged(status.to_json(), status.since, now) for status in statuses]
            if reply.get("note") == NOTHING_YET:
                del reply["note"]
        if window.notes and not window.items and (talk := _last_talk(memory, now)):
            reply["last_talk"] = talk
    if isinstance(keywords, list):  # As some models send them.
        keywords = " ".join(map(str, keywords))
    about, keywords = ("" if each is None else str(each).strip() for each in (about, keywords))
    if about or keywords:
        reply["match"] = {"status": "none", "items": [], "note": "History could not be read."}
        with memory.activity.tolerating("A reference was not resolved"):
            match = recall.resolve(about, keywords, wait_for_model=wait_for_model)
            reply["match"] = _match(match, memory.window(), memory.now())
    log.info(
        "recent_context updated_at=%s drafts=%d pending=%d results=%d",
        reply.get("updated_at"),
        len(reply.get("active_drafts", ())),
        reply.get("pending_action") is not None,
        len(reply.get("last_results", ())),
    )
    return reply


def _match(match: "Match", window: Window, now: datetime) -> Json:
    items = []
    for entry in match.entries:
        items.append(aged(entry.item.to_json(), entry.item.at, now))
        if remarks := [*entry.remarks[-3:], *entry.shared_remarks[:1]]:
            items[-1]["remarks"] = [both_ends(turn.text, REMARK_CHARS) for turn in remarks]
    shown = {item.id for item in (*window.items, *window.actions, *window.notes[-_NOTES:])}
    others = [entry for entry in match.others if entry.item.id not in shown]
    room = _SURE_TOKENS if match.status == "match" else _CANDIDATE_TOKENS
    lines = _candidates(others, now, room)
    reply: Json = {"status": match.status, "items": json_copy(items)}
    listed = len(shown | {entry.item.id for entry in match.entries}) + len(lines)
    reply["candidates"] = lines
    if (left := sum(window.totals.values()) - listed) > 0:
        reply["more"] = f"{left:,} not shown: try other keywords, or search_history."
    return reply


def _candidates(entries: list[Entry], now: datetime, room: int) -> list[str]:
    @cache
    def line(n: int, detail: Detail) -> str:
        item, width = entries[n].item, WIDTH[detail]
        label = f"{item.status} {item.type}" if has_ended(item) else item.type
        text = shorten(item.title, width + 10)
        if item.type == "draft" and item.fields.get("name") and item.fields.get("summary"):
            text += f": {shorten(str(item.fields['summary']), width)}"
        if remarks := remarks_at(detail, entries[n].remarks):
            text += f" (user then: {' '.join(remarks)})"
        return printable(f"{label}, {close_age((now - item.at).total_seconds())}: {text}")

    @cache
    def cost(n: int, detail: Detail) -> int:
        return count_tokens(line(n, detail)) + 1

    details: list[Detail] = []
    while len(details) < len(entries) and room >= cost(len(details), Detail.SHORT):
        room -= cost(len(details), Detail.SHORT)
        details.append(Detail.SHORT)
    widen(details, cost, room)
    return [line(n, detail) for n, detail in enumerate(details)]


def aged(entry: Json, at: datetime, now: datetime) -> Json:
    entry = _add_age(entry, (now - at).total_seconds()) | {"when": day_and_time(at, now)}
    if entry["age"] == "1 day ago" and (local(now, now).date() - local(at, now).date()).days > 1:
        entry["age"] = "2 days ago"  # Or it would be taken for yesterday.
    return entry


def _add_age(entry: Json, seconds: float) -> Json:
    entry["age"] = spoken_age(seconds)
    if seconds >= limits.STALE_SECONDS:
        entry["stale"] = True
    return entry


def _without_items(memory: Memory, now: datetime) -> Json:
    if not memory.store.last_seq():
        return {"note": NOTHING_YET}
    with memory.store.snapshot() as journal:
        if journal.turns.last() is None:
            return {"note": NOTHING_YET}
    return {"note": _ONLY_TALK, "last_talk": _last_talk(memory, now)}


def _last_talk(memory: Memory, now: datetime) -> list[Json]:
    from voice_context._voice.handover import TURNS, worth_quoting

    with memory.store.snapshot() as journal:
        live = memory.activity.live_sessions(journal)
        last = journal.turns.last_talk(live, from_epoch(0), now, TURNS)
    return [
        aged({"id": turn.id, "role": turn.role, "text": text}, turn.at, now)
        | ({"interrupted": True} if turn.interrupted else {})
        for turn, text in zip(last, worth_quoting(last, 300), strict=True)
        if text
    ][-_LAST_TURNS:]


def _reply(window: Window, moment: datetime) -> Json:
    if window.updated_at is None:
        return {"error": window.problem}
    (template, times), now = _timeless(window), moment.timestamp()
    reply: Json = orjson.loads(template)  # The quickest deep copy.
    pending = [reply["pending_action"]] if reply["pending_action"] else []
    entries = [*reply["active_drafts"], *pending, *reply["last_results"]]
    for entry, at in zip(entries, times, strict=True):
        _add_age(entry, now - at)

    if len(window.actions) > 1:
        others = [aged(entry_of(action), action.at, moment) for action in window.waiting[1:]]
        reply["also_pending"] = json_copy(others)
    if window.notes:
        notes = [entry_of(n) | {"when": day_and_time(n.at, moment)} for n in window.notes[-_NOTES:]]
        reply["notes"] = json_copy(notes)
    age = now - window.updated_at.timestamp()
    if not window.dated or age < -limits.CLOCK_SKEW_SECONDS:
        reply.update(freshness="unknown", note=_UNKNOWN)
    else:
        reply["age_hours"] = round(max(age, 0) / 3600, 1)
        if age >= limits.STALE_SECONDS:
            reply.update(stale=True, note=_STALE.format(spoken_age(age)))
    if window.problem:
        reply["warning"] = f"This is the last good state. {window.problem}"
    return reply


@lru_cache(maxsize=8)
def _timeless(window: Window) -> tuple[bytes, list[float]]:
    """What stays the same until the window changes, and the time of each entry in it."""
    reply = document(window)
    if left_out := outside_window(window):
        reply["more"] = (
            f"Not shown: {left_out}, older or finished. Pass `about`, or search_history."
        )
    times = [item.at.timestamp() for type in SECTIONS for item in window.of(type)]
    return orjson.dumps(reply), times


def outside_window(window: Window) -> str:
    """Such as "2 drafts, 1 result"; empty if the window shows everything."""
    counts = {type: window.totals.get(type, 0) - len(window.of(type)) for type in SECTIONS}
    counts["action"] -= max(len(window.waiting) - 1, 0)
    counts["note"] = len(window.notes) - _NOTES
    return ", ".join(f"{n} {type}{'s' * (n > 1)}" for type, n in counts.items() if n > 0)
