"""The standing notes as lines, within a number of tokens. No I/O."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby

from voice_context._base.records import Authority, Item, Window
from voice_context._base.times import day_of
from voice_context._voice.sentences import (
    WIDTHS,
    caveats,
    cue,
    is_the_assistants,
    label,
    said,
    standing_note,
    tokens_in,
)

ALL_NOTES = "notes"
"""The id under which `expand_history` lists them."""

_FULL_LINE_TOKENS = 14  # The least that a note takes with its time.
_MISSES = 10  # Notes that may fail to fit before the rest are given up.
_PINNED_TOKENS = 3_000  # They are told whatever the budget, but a prompt cannot grow without end.
_PROMISE = timedelta(days=30)
_LEARNED = {
    False: "Learned from what the user said, by the day it was said:",
    True: "What the assistant promised, booked or told them:",
}


def foremost(notes: Sequence[Item]) -> list[Item]:
    """Those that deserve room most come first. One with a last day is about something to come."""

    def worth(note: Item) -> tuple[object, ...]:
        # People seldom say that a promise was kept, so an old one is the first to go.
        is_spent = is_the_assistants(note) and notes[-1].at - note.at > _PROMISE
        return note.is_pinned, note.authority, bool(note.until), not is_spent

    return sorted(notes, key=worth)[::-1]


def fitted_notes(
    window: Window, now: datetime, room: int, for_learned: int
) -> tuple[list[str], Sequence[Item]]:
    """The lines, and the notes in them: all, if need be under one date a day. Else the foremost.

    Pinned ones may go beyond `room`. The other learned ones stay within `for_learned` of it.
    """
    notes = [note for note in window.notes if said(note.title, 2 * WIDTHS[0])]

    def lines(kept: Sequence[Item], *, in_full: bool = False) -> list[str]:
        ids = {note.id for note in kept}
        learned = [n for n in notes if n.id in ids and n.authority == Authority.LEARNED]
        others = [n for n in notes if n.id in ids and n.authority > Authority.LEARNED]
        full = [standing_note(n, now, WIDTHS[0]) for n in others] if in_full else []
        return (full or _by_day(others, now)) + _learned(learned, now) + rest(len(kept))

    def rest(count: int) -> list[str]:
        left, how = window.note_count - count, f": call {{}} with id {ALL_NOTES}."
        return [cue(f"{left:,} more notes not listed", "expand_history", how)] if left > 0 else []

    def limit(note: Item) -> int:
        if note.is_pinned:
            return max(room, _PINNED_TOKENS)
        return min(room, for_learned) if note.authority == Authority.LEARNED else room

    is_few = sum(note.authority > Authority.LEARNED for note in notes) * _FULL_LINE_TOKENS <= room
    for in_full in (True, False) if is_few else (False,):
        if tokens_in(whole := lines(notes, in_full=in_full)) <= min([room, *map(limit, notes)]):
            return whole, notes
    kept, headings = list[Item](), set[str]()
    used, misses = tokens_in(rest(0)), 0
    for note in foremost(notes):
        *above, line = _parts(note, now)
        new = [f"{above[0]} {each}" not in headings for each in above]
        cost = tokens_in([line, *(each for each, is_new in zip(above, new, strict=True) if is_new)])
        if used + cost <= limit(note):
            kept.append(note)
            headings.update(f"{above[0]} {each}" for each in above)
            used += cost
        elif (misses := misses + 1) == _MISSES:
            break
    return (lines(kept) if kept or used <= room else []), kept


def _parts(note: Item, now: datetime) -> list[str]:
    """The headings that it stands under in the short form, and then its own text."""
    day, marks = day_of(note.at, now), caveats(note, now)
    if note.authority == Authority.HEARD:
        marks.insert(0, "heard by voice")
    text = said(note.title, 2 * WIDTHS[0]) + f" ({', '.join(marks)})" * bool(marks)
    if note.authority == Authority.LEARNED:
        return [_LEARNED[is_the_assistants(note)], f"{day}:", text]
    topic = label(note.fields.get("topic"))
    return [f"Notes of {day}:", f"{topic and f'{topic}: '}{text}"]


def _by_day(notes: Sequence[Item], now: datetime) -> list[str]:
    days = groupby((_parts(note, now) for note in notes), lambda parts: parts[0])
    return [line for day, group in days for line in (day, *(parts[1] for parts in group))]


def _learned(notes: Sequence[Item], now: datetime) -> list[str]:
    """There are many, so each day has one line."""
    lines: list[str] = []
    for of_the_assistant, heading in _LEARNED.items():
        parts = [_parts(n, now) for n in notes if is_the_assistants(n) == of_the_assistant]
        lines += [heading] * bool(parts)
        for day, group in groupby(parts, lambda each: each[1]):
            lines.append(" ".join([day, *(each[2] for each in group)]))
    return lines
