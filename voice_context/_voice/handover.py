"""Tells a model what was said earlier, and where the last conversation stood. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from voice_context._compaction.extractive import condense
from voice_context._compaction.lines import Line, line_of
from voice_context._frame import quoted
from voice_context._records import Turn
from voice_context._text import sentences, shorten
from voice_context._times import spoken_age
from voice_context._tokens import count_tokens

TURNS = 12
_TURN_CHARS = 220
_TAIL_TOKENS = 100  # When there is also an earlier past to make room for.
_COMPACTED = (
    "Earlier talk, compacted, oldest first; later lines and the statuses above overrule it. "
    "search_history has the detail."
)
# Told that the last call ended in "bye", models hang up; a warning does not stop them.
_FAREWELL = re.compile(
    r"\b(?:(?:good\W?)?bye+|good\W?night|farewell|take care(?! of)|cheerio|sign(?:ing)? off(?! on)"
    r"|(?:see|catch) (?:you|ya)(?= (?:later|soon|then|around|next|tomorrow|on|at|in)\b|\W*$)"
    r"|(?:talk|speak|chat)(?: to you| with you)? (?:later|soon|tomorrow)"
    r"|hang(?:ing)? up|(?:end|ending|leave|close|stop) (?:the|this|our) (?:call|session|chat)"
    r"|that(?:.s| is|.ll be| will be) (?:all|it|everything)(?= for|,|\W*$)|disconnect\W*$"
    r"|we(?:.re| are) (?:all )?done(?= here| for|\W*$)|(?:gotta|got to|have to) (?:go|run)\W*$"
    r"|have an? \w+ (?:day|one|night|evening|weekend|afternoon)|until next time"
    r"|adi[oó]s|hasta (?:luego|mañana)|au revoir|à bientôt|tsch[üu]ss|auf wieder\w+|ciao|tchau"
    r"|arrivederci|до свидания)\b|再见|再見|拜拜|さようなら|またね|안녕히",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[,;:—–]| - | and (?=(?:good\W?)?bye|see you|talk )", re.IGNORECASE)
_COURTESY = re.compile(
    r"(?:\W|\b(?:ok|okay|all|right|alright|then|thanks?|you|so|very|much|great|a|lot)\b)*+",
    re.IGNORECASE,
)


def without_farewells(text: str) -> str:
    return " ".join(filter(None, map(_without_farewell, sentences(text))))


def _without_farewell(sentence: str) -> str:
    """Only its clause goes: "Cancel the migration, bye" must keep the cancellation."""
    if not _FAREWELL.search(sentence):
        return sentence
    clauses = (clause.strip() for clause in _CLAUSE_END.split(sentence))
    kept = [each for each in clauses if len(each.split()) > 1 and not _FAREWELL.search(each)]
    return ", ".join(each for each in kept if not _COURTESY.fullmatch(each))


def earlier_talk(past: Sequence[Line], last: Sequence[Turn], now: datetime, room: int) -> list[str]:
    """What mattered in all of the `past`, then the `last` turns, within `room` tokens."""
    tail, quoted_from = _tail(last, now, min(room, _TAIL_TOKENS) if past else room)
    rest = [line_of(turn) for turn in last[:quoted_from]]
    lines = sorted([*past, *rest], key=lambda line: line.at)
    return digest(lines, now, room - count_tokens("\n".join(tail)) - 1) + tail


def _tail(turns: Sequence[Turn], now: datetime, room: int) -> tuple[list[str], int]:
    """The newest turns that fit, under a heading, and the index of the first of them."""
    if not turns:
        return [], 0
    age = spoken_age((now - turns[-1].at).total_seconds())
    heading = f"Where the talk stood ({age}), already dealt with:"
    room -= count_tokens(heading) + 1
    lines: list[str] = []
    first = len(turns)
    for turn in reversed(turns):
        if text := without_farewells(turn.text):
            cut_off = " (interrupted)" if turn.interrupted else ""
            line = f"The {turn.role} said{cut_off} {quoted(_both_ends(text))}"
            if (room := room - count_tokens(line) - 1) < 0:
                break
            lines.insert(0, line)
        first -= 1
    return ([heading, *lines] if lines else []), first


def _both_ends(text: str) -> str:
    """A long turn often ends in what was decided."""
    if len(text) <= _TURN_CHARS:
        return text
    return f"{shorten(text, _TURN_CHARS // 3)} {text[-_TURN_CHARS * 2 // 3 :].split(' ', 1)[-1]}"


def digest(lines: Sequence[Line], now: datetime, room: int) -> list[str]:
    lines = [replace(line, text=text) for line in lines if (text := without_farewells(line.text))]
    tokens = room - count_tokens(_COMPACTED)
    # Quote marks and dates take room too, so try again with less until it all fits.
    while tokens > 0 and (kept := condense(lines, tokens)):
        worded, dated = [_COMPACTED], ""
        for line in kept:
            if dated != (dated := spoken_age((now - line.at).total_seconds())):
                worded.append(f"From {dated}:")
            worded.append(quoted(str(line)))
        if (excess := count_tokens("\n".join(worded)) - room) <= 0:
            return worded
        lines, tokens = kept, count_tokens("\n".join(map(str, kept))) - excess
    return []
