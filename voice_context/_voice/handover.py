"""Tells a model what was said earlier, and where the last conversation stood. No I/O."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby

from voice_context._base.frame import quoted
from voice_context._base.records import Turn
from voice_context._base.text import both_ends, count_tokens, sentences, shorten
from voice_context._base.times import day_and_time, local
from voice_context._language import english
from voice_context._language.words import words
from voice_context._summaries.extractive import PHANTOM, condense, says_something, takes_back
from voice_context._summaries.lines import Line, line_of
from voice_context._voice.sentences import tokens_in

TURNS = 12
_TURN_CHARS, _READ_CHARS = 220, 4_000
_ANSWER_WORDS = 3
_TAIL_TOKENS = 100  # When there is also an earlier past to make room for.
_STRETCH = timedelta(hours=1)  # Of talk under one date.
_COMPACTED = (
    "Earlier talk, compacted, oldest first; later lines and the statuses above overrule it. "
    "search_history has the detail."
)


def without_farewells(text: str) -> str:
    return " ".join(filter(None, map(_without_farewell, sentences(text))))


def _without_farewell(sentence: str) -> str:
    """Only its clause goes: "Cancel the migration, bye" must keep the cancellation."""
    if not re.search(english.FAREWELL, sentence):
        return sentence
    kept = []
    for clause in re.split(english.CLAUSE_END, sentence):
        parts = [part.strip() for part in re.split(english.FAREWELL, clause)]
        if len(parts) > 1:  # A recogniser may write no comma.
            kept.append(" … ".join(filter(says_something, parts)))
        elif len(clause.split()) > 1 and not re.fullmatch(english.COURTESY, clause):
            kept.append(clause.strip())
    return ", ".join(filter(None, kept))


def worth_quoting(turns: Sequence[Turn], width: int) -> list[str]:
    """Each turn's words, shortened. Empty for a noise, or a recogniser's guess at silence."""
    said = [tuple(words(turn.text)) for turn in turns]
    times, texts = Counter(said), []
    for n, turn in enumerate(turns):
        answers = n > 0 and turns[n - 1].role != turn.role and turns[n - 1].text[-1] in "?？"
        is_echo = times[said[n]] >= PHANTOM and not takes_back(turn.text)
        is_noise = is_echo or english.NOISES.issuperset(said[n])
        is_answer = answers and len(said[n]) <= _ANSWER_WORDS
        texts.append("" if is_noise and not is_answer else _cut(turn.text, width))
    return texts


def _cut(text: str, width: int) -> str:
    """A plan at the start must not lose its cancellation in the middle."""
    text = without_farewells(text)
    if len(text) <= width:
        return text
    short, said = both_ends(text, width), sentences(text[:_READ_CHARS])
    change = next((each for each in reversed(said[1:-1]) if takes_back(each)), "")
    if change in short:
        return short
    return " … ".join(shorten(each, width // 2) for each in (said[0], change, sentences(text)[-1]))


def earlier_talk(past: Sequence[Line], last: Sequence[Turn], now: datetime, room: int) -> list[str]:
    """What mattered in all of the `past`, then the `last` turns, within `room` tokens."""
    tail, quoted_from = _tail(last, now, min(room, _TAIL_TOKENS) if past else room)
    rest = [line_of(turn) for turn in last[:quoted_from]]
    lines = sorted([*past, *rest], key=lambda line: line.at)
    return digest(lines, now, room - tokens_in(tail)) + tail


def _tail(turns: Sequence[Turn], now: datetime, room: int) -> tuple[list[str], int]:
    """The newest turns that fit, under a heading, and the index of the first of them."""
    if not turns:
        return [], 0
    heading = f"Where the talk stood ({day_and_time(turns[-1].at, now)}), already dealt with:"
    room -= tokens_in([heading])
    lines: list[str] = []
    first = len(turns)
    for turn, text in zip(turns[::-1], worth_quoting(turns, _TURN_CHARS)[::-1], strict=True):
        if text:
            cut_off = " (interrupted)" if turn.interrupted else ""
            line = f"The {turn.role} said{cut_off} {quoted(text)}"
            if (room := room - tokens_in([line])) < 0:
                break
            lines.insert(0, line)
        first -= 1
    return ([heading, *lines] if lines else []), first


def digest(lines: Sequence[Line], now: datetime, room: int) -> list[str]:
    """What mattered most, dated, within `room` tokens."""
    tokens = room - tokens_in([_COMPACTED])
    # What dates take and joined lines save shows only afterwards, so start with a little too much.
    tokens += tokens // 10
    while tokens > 0 and (lines := condense(lines, tokens)) and (worded := _dated(lines, now)):
        if (excess := tokens_in([_COMPACTED, *worded]) - room) <= 0:
            return [_COMPACTED, *worded]
        tokens = min(tokens, sum(count_tokens(f"{line}\n") for line in lines)) - excess
    return []


def _dated(lines: Sequence[Line], now: datetime) -> list[str]:
    """Under a date for each stretch of talk. A speaker is named once for lines in a row."""
    stretches: list[list[Line]] = []
    for line in lines:
        if text := without_farewells(line.text):
            if not stretches or not _is_same_stretch(stretches[-1][0].at, line.at, now):
                stretches.append([])
            stretches[-1].append(replace(line, text=text))
    worded = []
    for stretch in stretches:
        worded.append(f"From {day_and_time(stretch[0].at, now)}:")
        for speaker, run in groupby(stretch, lambda line: line.speaker):
            text = " … ".join(line.text for line in run)
            worded.append(quoted(f"{speaker}: {text}" if speaker else text))
    return worded


def _is_same_stretch(start: datetime, at: datetime, now: datetime) -> bool:
    return at - start <= _STRETCH and local(at, now).date() == local(start, now).date()
