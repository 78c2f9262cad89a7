"""The reply of `recent_context`."""

import logging
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

import orjson

from voice_context._base import limits
from voice_context._base.agent_status import current_statuses
from voice_context._base.records import SECTIONS, Item, Json, Window, entry_of
from voice_context._base.text import json_copy, printable, whole_start
from voice_context._base.times import day_and_time, from_epoch, local, spoken_age
from voice_context._language.tokens import count_tokens
from voice_context._memory.memory import Memory
from voice_context._recall.day import Entry
from voice_context._recall.recall import Recall
from voice_context._recall.scope import Scope
from voice_context._statefile.file import document
from voice_context._summaries.lines import EarlierTalk, Line, lines_among
from voice_context._voice import recalled
from voice_context._voice.compact import close_age
from voice_context._voice.notes import ALL_NOTES
from voice_context._voice.quotes import one_a_turn
from voice_context._voice.roster import kind_of, naming
from voice_context._voice.sentences import IN_PART, WIDTHS, tokens_in

if TYPE_CHECKING:
    from voice_context._recall.bearing import Bearing

log = logging.getLogger("voice_context")

NOTHING_YET = "no context recorded yet; ask the user what they mean rather than guess"
_CANDIDATE_TOKENS = 480  # With the window and the match, about what a roster takes.
_SURE_TOKENS = 150
_TALK_TOKENS, _TALK_AMONG_ITEMS_TOKENS = 400, 170
_BACKGROUND_TOKENS, _REPLY_TOKENS = 450, 850
_FEW = 5  # Candidates. With more, the items take the room.
_JUST_SAID = 2  # The words that the model asks about, and its "one moment".
_A_MOMENT = timedelta(minutes=1)
_NOTES, _LAST_TURNS = 12, 4
_ONLY_TALK = "There are no drafts or results, but there is earlier talk: search_history finds it."
_ALL_NOTES = f"expand_history with id {ALL_NOTES} lists every note."
_STALE = "This context was last updated {}. Say how old it is, or confirm it, before acting on it."
_UNKNOWN = "It is not known when this context was written. Confirm it before acting on it."


def recent_context(
    recall: Recall, about: object = None, keywords: object = None, *, session: str | None = None
) -> Json:
    """A live `session` does not wait for the embedding model: it gets what is ready."""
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
    about, keywords = as_words(about), as_words(keywords)
    if about or keywords:
        if "last_talk" in reply:  # What bears on the words needs the room more.
            reply["last_talk"] = reply["last_talk"][-2:]
        reply["match"] = {"status": "none", "items": [], "note": "History could not be read."}
        with memory.activity.tolerating("A reference was not resolved"):
            scope = Scope(
                session=session, held_turns=_JUST_SAID, held_since=memory.clock() - _A_MOMENT
            )
            bearing = recall.bearing(
                about, keywords, scope=scope, tokens=_TALK_TOKENS, wait_for_model=session is None
            )
            reply |= _about(bearing, memory.window(), memory.now())
            if not bearing.match.chosen:
                reply |= _background(memory, reply)
    log.info(
        "recent_context updated_at=%s drafts=%d pending=%d results=%d",
        reply.get("updated_at"),
        len(reply.get("active_drafts", ())),
        reply.get("pending_action") is not None,
        len(reply.get("last_results", ())),
    )
    return reply


def as_words(given: object) -> str:
    if isinstance(given, list):  # As some models send keywords.
        return " ".join(map(str, given))
    return "" if given is None else str(given).strip()


def _about(bearing: "Bearing", window: Window, now: datetime) -> Json:
    match = bearing.match
    shown = {item.id for item in (*window.items, *window.actions, *window.notes[-_NOTES:])}
    shown |= {entry.item.id for entry in match.entries}
    # What the search found, as by a draft's full text, goes before what is merely new.
    found = {find.item.id: Entry(find.item) for find in bearing.finds if find.item}
    others = (found | {entry.item.id: entry for entry in match.others}).values()
    others_left = [
        entry for entry in others if entry.item.id not in shown and _is_current(entry.item)
    ]
    room = _SURE_TOKENS if match.status == "match" else _CANDIDATE_TOKENS
    lines = _candidates(others_left, now, room)

    room = _TALK_AMONG_ITEMS_TOKENS if match.chosen or len(lines) > _FEW else _TALK_TOKENS
    finds = [find for find in bearing.finds if find.quotes]
    talk = recalled.fitted(finds, now, bearing.room(room) or _TALK_AMONG_ITEMS_TOKENS // 2, ()).talk
    quoted = {line.turn: line.text for line in talk}
    items = []
    for entry in match.entries:
        items.append(aged(entry.item.to_json(), entry.item.at, now))
        # Any other remark may be about anything, unless it has the words that were asked for.
        remarks = [
            quoted[turn] for turn in (*entry.remarks, *entry.shared_remarks) if turn in quoted
        ]
        if named := naming(entry.remarks):
            items[-1]["remarks"] = [named[1]]
        elif remarks:
            items[-1]["said_next"] = remarks
    reply: Json = {"status": match.status, "items": json_copy(items), "candidates": lines}
    if (left := sum(window.totals.values()) - len(shown) - len(lines)) > 0:
        reply["more"] = f"{left:,} not shown: try other keywords, or search_history."
    return {"match": reply} | ({"talk": one_a_turn(talk, now)} if talk else {})


def _background(memory: Memory, reply: Json) -> Json:
    """As in a block, since a fact that is needed may share no word with the question."""
    from voice_context._summaries.extractive import condense

    room = min(_REPLY_TOKENS - count_tokens(orjson.dumps(reply).decode()), _BACKGROUND_TOKENS)
    if room < _BACKGROUND_TOKENS // 4:
        return {}
    with memory.store.snapshot() as journal:
        live = memory.activity.live_sessions(journal)
    (past, _), now, shown = (
        EarlierTalk(memory).for_briefing(live),
        memory.now(),
        reply.get("talk", ()),
    )
    kept = condense(past, room, lambda lines: tokens_in(one_a_turn(lines, now)) + len(lines))
    turns = [turn for turn in one_a_turn(kept, now) if turn not in shown]
    return {"background": turns} if turns else {}


def _is_current(item: Item) -> bool:
    return item.type != "note" or item.status == "active"


def _candidates(entries: list[Entry], now: datetime, room: int) -> list[str]:
    """The first get their summaries, and the rest their titles, as far as there is room."""
    lines = []
    for entry in entries:
        item = entry.item
        if not (title := _start(item.title, 2 * WIDTHS[1])):
            continue
        short = line = f"{kind_of(item)}, {close_age((now - item.at).total_seconds())}: {title}"
        has_both = item.type == "draft" and item.fields.get("name") and item.fields.get("summary")
        if has_both and (summary := _start(str(item.fields["summary"]), WIDTHS[1])):
            line += f": {summary}"
        if named := naming(entry.remarks):
            line += f" (user then: {named[1]})"
        if not (fitting := [each for each in (line, short) if count_tokens(each) < room]):
            break
        lines.append(printable(fitting[0]))
        room -= count_tokens(fitting[0]) + 1
    return lines


def _start(text: str, width: int) -> str:
    start = whole_start(text, width)
    return start and start + IN_PART * (start != text)


def _as_json(talk: list[Line], now: datetime) -> list[Json]:
    entries: list[Json] = []
    for turn, runs in groupby(talk, lambda line: line.turn):
        if turn:
            entry: Json = {
                "id": turn.id,
                "role": turn.role,
                "text": " … ".join(run.text for run in runs),
            }
            details = {"speaker": turn.speaker, "interrupted": turn.interrupted}
            entry |= {name: value for name, value in details.items() if value}
            entries.append(aged(entry, turn.at, now))
    return entries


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
    from voice_context._voice.handover import LOOKED_AT, last_words

    with memory.store.snapshot() as journal:
        live = memory.activity.live_sessions(journal)
        turns = journal.turns.last_talk(live, from_epoch(0), now, LOOKED_AT)
        last = lines_among(journal, (), now, turns)
    return _as_json([run for runs in last_words(last)[-_LAST_TURNS:] for run in runs], now)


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
        reply["more"] += f" {_ALL_NOTES}" * (window.note_count > _NOTES)
    times = [item.at.timestamp() for type in SECTIONS for item in window.of(type)]
    return orjson.dumps(reply), times


def outside_window(window: Window) -> str:
    """Such as "2 drafts, 1 result"; empty if the window shows everything."""
    counts = {type: window.totals.get(type, 0) - len(window.of(type)) for type in SECTIONS}
    counts["action"] -= max(len(window.waiting) - 1, 0)
    counts["note"] = window.note_count - _NOTES
    return ", ".join(f"{n} {type}{'s' * (n > 1)}" for type, n in counts.items() if n > 0)
