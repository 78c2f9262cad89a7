"""What the background model made of some talk, and how that is undone when the talk goes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from voice_context._base.records import Authority, Event, Item, Json, Turn
from voice_context._base.times import from_epoch, parse_time
from voice_context._journal.journal import Journal
from voice_context._language.words import roots

_TURNS_BEFORE = 3  # Of a heard note: the remark that it came from is among these.


def quote_of(note: Item, turn: Turn) -> str:
    """A note keeps only the place of its words, so that a pinned one does not keep them too."""
    match note.evidence.get("span"):
        case [int(start), int(end)]:
            return turn.text[start:end]
    return turn.text


def notes_from(journal: Journal, turns: Sequence[Turn], items: Sequence[Item]) -> list[Item]:
    """Those that quote one of the turns, or have a word from any of these records."""
    gone = {turn.id for turn in turns} | {item.id for item in items if item.type == "note"}
    if not gone:
        return []
    known, found = {(item.id, item.version) for item in items}, []
    for note in journal.items.learned()[::-1]:  # A note draws only on what came before it.
        sources = {note.evidence.get("turn"), *_drawn_on(note.evidence)}
        if (note.id, note.version) not in known and not gone.isdisjoint(sources):
            found.append(note)
            gone.add(note.id)
    return found


def summaries_from(journal: Journal, turns: Sequence[Turn], items: Sequence[Item]) -> list[Event]:
    notes, times = {item.id for item in items if item.type == "note"}, defaultdict(list)
    for turn in turns:
        times[turn.session].append(turn.at)

    def is_reached(summary: Event) -> bool:
        session, first, last = span_of(summary)
        has_a_turn = any(first <= at <= last for at in times.get(session, ()))
        is_drawn = not notes.isdisjoint(_drawn_on(summary.data))
        return has_a_turn or is_drawn or _tells(summary, items)

    return [*filter(is_reached, journal.events.call_summaries())] if turns or notes else []


def _tells(summary: Event, items: Sequence[Item]) -> bool:
    """Whether it has words of a note that was learned along with it."""
    session, first, last = span_of(summary)
    own = (n for n in items if n.evidence and n.fields.get("call") == session)
    said = " ".join(note.title for note in own if first <= note.at <= last)
    return bool(said) and not roots(said).isdisjoint(roots(str(summary.data.get("text"))))


def span_of(summary: Event) -> tuple[str, datetime, datetime]:
    """Its call, and the times between which the turns that it covers were said."""
    first = parse_time(summary.data.get("from")) or summary.at
    return str(summary.data.get("session")), first, summary.at


def undo(
    journal: Journal, turns: Sequence[Turn], items: Sequence[Item], summaries: Sequence[Event]
) -> None:
    """Before these are deleted: what they ended stands again, and their calls get new summaries."""
    said, reset_at = {turn.id for turn in turns}, journal.events.last_break("reset")
    # The talk of these stays, so a new summary would only tell them again.
    on_their_own = [] if turns else items
    for summary in summaries:
        if not _tells(summary, on_their_own):
            journal.learning.want_summary(*span_of(summary), journal.now)
    notes = {item.id: item for item in items if item.type == "note"}
    if not (turns or notes):
        return
    bar_from_learning(journal, items)
    for note in (each for each in notes.values() if each.evidence):
        journal.forgets.add(1e12 if note.is_pinned else note.at.timestamp(), id=note.id)
    for note in journal.items.learned(only_ended=True):
        ender, seen = str(note.evidence.get("ended_by")), {note.id}
        while ender in notes.keys() - seen and (later := notes[ender].evidence.get("ended_by")):
            seen.add(ender)
            ender = str(later)
        if note.id in notes or (reset_at and note.at <= reset_at):
            continue
        if ender in said or (ender in notes and notes[ender].status == "active"):
            journal.items.reinstate(note, from_epoch(journal.now))
        elif len(seen) > 1:
            journal.items.set_ended_by(note, ender)


def bar_from_learning(journal: Journal, notes: Sequence[Item]) -> None:
    """These are being closed or forgotten, so the talk that they came from must not bring them."""
    for note in notes:
        said: list[Turn] = []
        if note.evidence:
            said += journal.turns.these([note.evidence["turn"]]).values()
            journal.learning.cover([note.evidence["turn"]])
        elif note.authority == Authority.HEARD and (call := note.fields.get("call")):
            before = journal.turns.leading_to(str(call), note.at, _TURNS_BEFORE)
            said += [turn for turn in before if turn.role == "user"][-1:]
        for turn in said:
            journal.forgets.bar(turn)


def _drawn_on(record: Json) -> list[str]:
    return str(record.get("draws_on", "")).split()
