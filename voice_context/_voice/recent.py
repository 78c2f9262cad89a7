"""The reply of `recent_context`."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING

import orjson

from voice_context._base import limits
from voice_context._base.agent_status import AgentStatus, current_statuses
from voice_context._base.problems import Problem
from voice_context._base.records import FIELDS, SECTIONS, Item, Json, Turn, Window, entry_of
from voice_context._base.text import json_copy, printable, whole_start
from voice_context._base.times import day_and_time, day_of, from_epoch, iso, spoken_age
from voice_context._language.tokens import count_tokens
from voice_context._memory.activity import still_talking
from voice_context._memory.gate import Gate
from voice_context._memory.memory import Memory
from voice_context._recall.day import Entry
from voice_context._recall.recall import Recall
from voice_context._recall.scope import Scope
from voice_context._statefile.file import document
from voice_context._summaries.lines import EarlierTalk, Line, lines_among
from voice_context._voice import recalled
from voice_context._voice.forms import Form, close_age, lean
from voice_context._voice.lookup import in_a_line
from voice_context._voice.notes import ALL_NOTES, foremost
from voice_context._voice.quotes import one_a_turn
from voice_context._voice.roster import kind_of, naming
from voice_context._voice.sentences import IN_PART, WIDTHS, own_summary, tokens_in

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
_NOTES = 12
_LAST_TURNS, _LAST_TURNS_WHEN_ASKED = 4, 2  # What bears on the words needs the room more.
_UNREADABLE = "The context could not be read. Ask the user what they mean."
_ONLY_TALK = "There are no drafts or results, but there is earlier talk: search_history finds it."
_ALL_NOTES = f"expand_history with id {ALL_NOTES} lists every note."
_STALE = "This context was last updated {}. Say how old it is, or confirm it, before acting on it."
_UNKNOWN = "It is not known when this context was written. Confirm it before acting on it."


@dataclass(frozen=True)
class _Present:
    """How things stand, whatever was asked."""

    window: Window
    statuses: list[AgentStatus]
    last_talk: list[list[Line]] | None
    """What may be quoted of each turn. None where there is no talk, or items say more."""


_NOTHING_READ = _Present(Window(problem=_UNREADABLE), [], None)


@dataclass(frozen=True)
class _Meant:
    """What bears on the person's words."""

    status: str
    items: list[tuple[Item, Json]]
    """Each with what was said about it."""
    candidates: list[str]
    left_out: int
    talk: list[str]


def recent_context(
    recall: Recall, gate: Gate, about: object, keywords: object, *, short: bool = False
) -> Json:
    """A live call does not wait for the embedding model: it gets what is ready."""
    session = gate.session
    memory, about, keywords = recall.memory, as_words(about), as_words(keywords)
    present = _NOTHING_READ
    reply: Json = {"error": present.window.problem}
    with gate.tolerating(Problem.STORE_FAULT):
        present = _present(memory, _LAST_TURNS_WHEN_ASKED if about or keywords else _LAST_TURNS)
        reply = _worded(present, Form(memory, short=short))
    if about or keywords:
        if short:
            reply.pop("more", None)  # The match has its own count.
        reply["match"] = {"status": "none", "items": [], "note": "History could not be read."}
        with gate.tolerating(Problem.NOT_RECALLED):
            scope = Scope(
                session=session, held_turns=_JUST_SAID, held_since=memory.clock() - _A_MOMENT
            )
            bearing = recall.bearing(
                about, keywords, scope=scope, tokens=_TALK_TOKENS, wait_for_model=session is None
            )
            meant = _meant(bearing, memory.window(), memory.now())
            reply |= _match(meant, present.window, Form(memory, short=short))
            if not bearing.match.chosen:
                # Sized by the long form, so that both give the same answer.
                long = Form(memory, short=False)
                reply |= _background(
                    memory, _worded(present, long) | _match(meant, present.window, long)
                )
    if log.isEnabledFor(logging.INFO):
        log.info(
            "recent_context updated_at=%s drafts=%d pending=%d results=%d",
            present.window.updated_at and iso(present.window.updated_at),
            *(len(present.window.of(type)) for type in SECTIONS),
        )
    return reply


def as_words(given: object) -> str:
    if isinstance(given, list):  # As some models send keywords.
        return " ".join(map(str, given))
    return "" if given is None else str(given).strip()


def _meant(bearing: "Bearing", window: Window, now: datetime) -> _Meant:
    match = bearing.match
    shown = {item.id for item in (*window.items, *window.actions, *_notes_in(window))}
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
    items: list[tuple[Item, Json]] = []
    for entry in match.entries:
        # Any other remark may be about anything, unless it has the words that were asked for.
        remarks = [
            quoted[turn] for turn in (*entry.remarks, *entry.shared_remarks) if turn in quoted
        ]
        if named := naming(entry.remarks):
            items.append((entry.item, {"remarks": [named[1]]}))
        else:
            items.append((entry.item, {"said_next": remarks} if remarks else {}))
    left_out = sum(window.totals.values()) - len(shown) - len(lines)
    return _Meant(match.status, items, lines, left_out, one_a_turn(talk, now))


def _match(meant: _Meant, window: Window, form: Form) -> Json:
    items = []
    for item, said in meant.items:
        if form.is_short and any((each.id, each.at) == (item.id, item.at) for each in window.items):
            # The reply has it in full already, and `talk` has what was said next.
            title = FIELDS[item.type][0]
            named = {"remarks": said.get("remarks"), title: item.fields.get(title)}
            items.append(form.record({"id": item.id, "type": item.type, **named}))
        else:
            items.append(form.dated(item.to_json(), item.at) | said)
    match = {"status": meant.status, "items": json_copy(items), "candidates": meant.candidates}
    if meant.left_out > 0:
        match["more"] = f"{meant.left_out:,} not shown: try other keywords, or search_history."
    return {"match": match} | ({"talk": meant.talk} if meant.talk else {})


def _background(memory: Memory, reply: Json) -> Json:
    """As in a block, since a fact that is needed may share no word with the question."""
    from voice_context._summaries.extractive import condense

    room = min(_REPLY_TOKENS - count_tokens(orjson.dumps(reply).decode()), _BACKGROUND_TOKENS)
    if room < _BACKGROUND_TOKENS // 4:
        return {}
    with memory.store.snapshot() as journal:
        live = still_talking(journal, memory.activity.live_sessions(journal))
    past, _ = EarlierTalk(memory).for_briefing(live)
    now, shown = memory.now(), reply.get("talk", ())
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
        age = close_age((now - item.at).total_seconds())
        short = line = f"{kind_of(item)}, {age}{in_a_line(title)}"
        if summary := _start(own_summary(item), WIDTHS[1]):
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


def _present(memory: Memory, turns: int) -> _Present:
    window = memory.window()
    statuses = current_statuses(window.agents, memory.now()) if window.agents else []
    if not (window.updated_at or window.problem):
        talk = _last_talk(memory, turns) if memory.store.last_seq() else None
    elif window.notes and not window.items:
        talk = _last_talk(memory, turns) or None
    else:
        talk = None
    return _Present(window, statuses, talk)


def _last_talk(memory: Memory, count: int) -> list[list[Line]] | None:
    from voice_context._voice.handover import LOOKED_AT, last_words

    with memory.store.snapshot() as journal:
        if journal.turns.last() is None:
            return None
        live, now = still_talking(journal, memory.activity.live_sessions(journal)), memory.now()
        turns = journal.turns.last_talk(live, from_epoch(0), now, LOOKED_AT)
        last = lines_among(journal, (), now, turns)
    return last_words(last)[-count:]


def _worded(present: _Present, form: Form) -> Json:
    window, statuses, talk = present.window, present.statuses, present.last_talk
    if window.updated_at:
        reply = _items(window, form) | _freshness(window, window.updated_at, form)
    elif window.problem:
        reply = {"error": window.problem}
    elif talk is not None:
        reply = {"note": _ONLY_TALK}
    else:
        reply = {} if statuses else {"note": NOTHING_YET}
    if statuses:
        reply["agents"] = [form.dated(status.to_json(), status.since) for status in statuses]
    if talk is not None:
        reply["last_talk"] = [_turn(turn, runs, form) for runs in talk if (turn := runs[0].turn)]
    return reply


def _turn(turn: Turn, runs: list[Line], form: Form) -> Json:
    entry: Json = {"id": turn.id, "role": turn.role, "text": " … ".join(run.text for run in runs)}
    details = {"speaker": turn.speaker, "interrupted": turn.interrupted}
    return form.dated(entry | {name: value for name, value in details.items() if value}, turn.at)


def _items(window: Window, form: Form) -> Json:
    template, times = _timeless(window, form.is_short)
    reply: Json = orjson.loads(template)  # The quickest deep copy.
    pending = [reply["pending_action"]] if window.pending else []
    entries = [*reply["active_drafts"], *pending, *reply["last_results"]]
    for entry, at in zip(entries, times, strict=True):
        entry["age"] = form.spoken(seconds := (form.now - at).total_seconds())
        if seconds >= limits.STALE_SECONDS:
            entry["stale"] = True
            if form.is_short:  # Which day it was, for the person.
                entry.setdefault("when", day_and_time(at, form.now))
    if len(window.actions) > 1:
        others = [form.dated(entry_of(action), action.at) for action in window.waiting[1:]]
        reply["also_pending"] = json_copy(others)
    if notes := _notes_in(window):
        reply["notes"] = json_copy([_note(note, form) for note in notes])
    return reply


@lru_cache(maxsize=8)
def _notes_in(window: Window) -> list[Item]:
    """All that are pinned, and the foremost of the rest. Oldest first."""
    ranked = foremost(window.notes)
    ids = {note.id for n, note in enumerate(ranked) if n < _NOTES or note.is_pinned}
    return [note for note in window.notes if note.id in ids]


def _note(note: Item, form: Form) -> Json:
    entry = form.record(entry_of(note)) | {"when": day_and_time(note.at, form.now)}
    if not note.evidence:
        return entry
    if form.is_short:  # There are many, and expand_history finds one by its text.
        entry = {name: entry[name] for name in ("text", "until", "claim") if name in entry}
        entry["when"] = day_of(note.at, form.now)
    return entry | {"said_by": note.evidence.get("role")}


def _freshness(window: Window, updated_at: datetime, form: Form) -> Json:
    age = (form.now - updated_at).total_seconds()
    reply: Json
    if not window.dated or age < -limits.CLOCK_SKEW_SECONDS:
        reply = {"freshness": "unknown", "note": _UNKNOWN}
    else:
        hours = round(max(age, 0) / 3600, 1)
        reply = {"updated_at": spoken_age(age)} if form.is_short else {"age_hours": hours}
        if age >= limits.STALE_SECONDS:
            reply.update(stale=True, note=_STALE.format(spoken_age(age)))
    if window.problem:
        reply["warning"] = f"This is the last good state. {window.problem}"
    return reply


@lru_cache(maxsize=8)
def _timeless(window: Window, is_short: bool) -> tuple[bytes, list[datetime]]:
    """What stays the same until the window changes, and the time of each entry in it."""
    reply = _short_document(window) if is_short else document(window)
    if left_out := _outside(window):
        reply["more"] = (
            f"Not shown: {left_out}, older or finished. Pass `about`, or search_history."
        )
        reply["more"] += f" {_ALL_NOTES}" * (window.note_count > len(_notes_in(window)))
    times = [item.at for type in SECTIONS for item in window.of(type)]
    return orjson.dumps(reply), times


def _short_document(window: Window) -> Json:
    """Its items have no ids, as expand_history finds them by their titles."""
    reply: Json = {"updated_at": None}
    for type, section in SECTIONS.items():
        entries = [lean(entry_of(item) | {"id": None}) for item in window.of(type)]
        reply[section] = next(iter(entries), None) if type == "action" else entries
    return reply


def _outside(window: Window) -> str:
    """Such as "2 drafts, 1 result"; empty if the window shows everything."""
    counts = {type: window.totals.get(type, 0) - len(window.of(type)) for type in SECTIONS}
    counts["action"] -= max(len(window.waiting) - 1, 0)
    counts["note"] = window.note_count - len(_notes_in(window))
    return ", ".join(f"{n} {type}{'s' * (n > 1)}" for type, n in counts.items() if n > 0)
