"""Tells a new connection where the last conversation stood. No I/O."""

import re
from collections.abc import Sequence
from datetime import datetime

from voice_context._frame import quoted
from voice_context._records import Turn
from voice_context._text import sentences, shorten
from voice_context._times import spoken_age
from voice_context._tokens import count_tokens

TURNS = 12
_TURN_CHARS = 220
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


def without_farewells(text: str) -> str:
    return " ".join(each for each in sentences(text) if not _FAREWELL.search(each))


def handover(turns: Sequence[Turn], now: datetime, room: int) -> list[str]:
    """The newest turns that fit in `room` tokens, under a heading; or nothing."""
    kept = [(turn, text) for turn in turns if (text := without_farewells(turn.text))]
    if not kept:
        return []
    age = spoken_age((now - kept[-1][0].at).total_seconds())
    heading = f"Part of the earlier talk ({age}), already dealt with:"
    room -= count_tokens(heading) + 1
    lines: list[str] = []
    for turn, text in reversed(kept):
        cut_off = " (interrupted)" if turn.interrupted else ""
        line = f"The {turn.role} said{cut_off} {quoted(shorten(text, _TURN_CHARS))}"
        if (room := room - count_tokens(line) - 1) < 0:
            break
        lines.insert(0, line)
    return [heading, *lines] if lines else []
