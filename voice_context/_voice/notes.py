"""The standing notes as lines, within a number of tokens. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from voice_context._base.records import VOICE, Item, Window
from voice_context._base.times import day_of
from voice_context._voice.sentences import WIDTHS, cue, label, said, standing_note, tokens_in

ALL_NOTES = "notes"
"""The id under which `expand_history` lists them."""

_FULL_LINE_TOKENS = 14  # The least that a note takes with its time.


def fitted_notes(window: Window, now: datetime, room: int) -> tuple[list[str], Sequence[Item]]:
    """The lines, and the notes in them: all, if need be under one date a day.

    If they do not fit even so, the pinned ones and then the newest.
    """
    notes = [note for note in window.notes if said(note.title, 2 * WIDTHS[0])]

    def rest(count: int) -> list[str]:
        left, how = window.note_count - count, f": call {{}} with id {ALL_NOTES}."
        return [cue(f"{left:,} more notes not listed", "expand_history", how)] if left > 0 else []

    if len(notes) * _FULL_LINE_TOKENS <= room:
        lines = [standing_note(note, now, WIDTHS[0]) for note in notes] + rest(len(notes))
        if tokens_in(lines) <= room:
            return lines, notes
    kept: list[Item] = []
    spare = room - tokens_in(rest(0))
    days: set[str] = set()
    for note in sorted(notes, key=lambda note: note.is_pinned)[::-1]:
        is_new_day = (day := day_of(note.at, now)) not in days
        if (cost := tokens_in(_by_day([note], now)[not is_new_day :])) <= spare:
            kept.append(note)
            days.add(day)
            spare -= cost
        elif spare < _FULL_LINE_TOKENS:
            break
    kept.sort(key=notes.index)
    return (_by_day(kept, now) + rest(len(kept)) if spare >= 0 else []), kept


def _by_day(notes: Sequence[Item], now: datetime) -> list[str]:
    lines, day = [], ""
    for note in notes:
        if day != (day := day_of(note.at, now)):
            lines.append(f"Notes of {day}:")
        topic, heard = label(note.fields.get("topic")), " (heard by voice)" * (note.source == VOICE)
        lines.append(f"{topic and f'{topic}: '}{said(note.title, 2 * WIDTHS[0])}{heard}")
    return lines
