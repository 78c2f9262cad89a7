"""Talk as a model is shown it: whole sentences, each under its own date and with its speaker."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import groupby

from voice_context._base.frame import quoted
from voice_context._base.records import Turn
from voice_context._base.text import is_question, printable, sentence_spans, sentences
from voice_context._base.times import day_and_time, day_of
from voice_context._language.speech import quotable_spans
from voice_context._summaries.lines import Line
from voice_context._voice.sentences import IN_PART

_NAME_CHARS = 24
_STRETCH = timedelta(hours=1)  # Of recent talk under one time of day.
_TIMED = timedelta(days=2)  # For older talk, the day is enough.


def speaker_of(turn: Turn) -> str:
    """The role comes first, so that no name can pose as another."""
    return _speaker(turn.role, turn.speaker, turn.interrupted)


@lru_cache(maxsize=200)
def _speaker(role: str, name: str | None, interrupted: bool) -> str:
    details = []
    if name:
        # A transport's id for someone need only tell them from the others.
        name = name if len(name) <= _NAME_CHARS else f"{name[:4]}…{name[-4:]}"
        details.append(quoted(name)[1:-1].translate(str.maketrans("():", "   ")).strip())
    details += ["interrupted"] * interrupted
    return f"{role} ({', '.join(details)})" if details else role


def quotable(text: str, width: int, holds: Callable[[str], bool] = bool) -> list[str]:
    """The whole text if it is short and has no farewell; else each short sentence that `holds`."""
    spans = quotable_spans(text)
    if len(text) <= width and spans == sentence_spans(text):
        return [text]
    return [text[a:b] for a, b in spans if b - a <= width and holds(text[a:b])]


def _date_line(at: datetime, now: datetime) -> str:
    return day_of(at, now) + (f", from {at:%H:%M}:" if now - at < _TIMED else ":")


def _is_same_stretch(start: datetime, at: datetime, now: datetime) -> bool:
    return at.date() == start.date() and (at - start <= _STRETCH or now - at >= _TIMED)


def worded(lines: Sequence[Line], now: datetime) -> list[str]:
    """Lines of turns, in spoken order and the person's zone. What was not said in a row has quotes
    of its own."""
    shown: list[str] = []
    start, asked = None, False
    for turn, group in groupby(lines, lambda line: line.turn):
        runs = list(group)
        if start is None or not _is_same_stretch(start, runs[0].at, now):
            shown.append(_date_line(start := runs[0].at, now))
        elif asked and not runs[0].follows:
            shown.append("…")  # Or it would pass for the answer.
        if turn:
            said = " ".join(quoted(run.text) for run in runs)
            shown.append(f"{speaker_of(turn)}: {said}{IN_PART * runs[0].is_part}")
        asked = is_question(runs[-1].text)
    return shown


def one_a_turn(lines: Sequence[Line], now: datetime) -> list[str]:
    """For a tool's reply, where each string stands alone and needs no quote marks."""
    shown = []
    for turn, runs in groupby(lines, lambda line: line.turn):
        if turn:
            when = (day_and_time if now - turn.at < _TIMED else day_of)(turn.at, now)
            parts = list(runs)
            text = printable(" … ".join(run.text for run in parts)) + IN_PART * parts[0].is_part
            shown.append(f"{when}, {speaker_of(turn)}: {text}")
    return shown


def sentences_in(lines: Sequence[Line]) -> frozenset[str]:
    return frozenset(sentence for line in lines for sentence in sentences(line.text))
