"""The unit that summaries are made of and from."""

import re
from dataclasses import dataclass
from datetime import datetime

from voice_context._records import Turn

_SPOKEN = re.compile(r"([^\s:][^:]{0,39}): (.+)")


@dataclass(frozen=True, slots=True)
class Line:
    """A turn, or a line of a summary."""

    speaker: str | None
    text: str
    at: datetime

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


def line_of(turn: Turn) -> Line:
    return Line((turn.speaker or turn.role).replace(":", "")[:40], turn.text, turn.at)


def lines_of(summary: str, at: datetime) -> list[Line]:
    """A summary's text as lines again."""
    texts = (text for line in summary.splitlines() if (text := line.strip().lstrip("-*• ")))
    return [
        Line(spoken[1], spoken[2], at)
        if (spoken := _SPOKEN.fullmatch(text))
        else Line(None, text, at)
        for text in texts
    ]
