"""The lines that summaries are made of and from, and all earlier talk as such lines."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from voice_context._base.frame import framed, quoted
from voice_context._base.records import Turn
from voice_context._journal.summaries import Node
from voice_context._memory.memory import Memory

_SPOKEN = re.compile(r"([^\s:][^:]{0,39}): (.+)")
_BACKLOG_TURNS = 700  # As far back as we look while summarising is behind.
_COMPACTION = (
    "This is a compaction of earlier talk, so detail is missing; later lines overrule earlier "
    "ones. Find the original words with search_history, then expand_history."
)


@dataclass(frozen=True, slots=True)
class Line:
    """A turn, or a line of a summary."""

    speaker: str | None
    text: str
    at: datetime

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


def line_of(turn: Turn) -> Line:
    """An interruption is marked with the speaker, so that it stays through every summary."""
    mark = " (interrupted)" if turn.interrupted else ""
    name = (turn.speaker or turn.role).replace(":", "")[: 40 - len(mark)]
    return Line(name + mark, turn.text, turn.at)


def lines_of(summary: str, at: datetime) -> list[Line]:
    """A summary's text as lines again."""
    lines = []
    for line in summary.splitlines():
        if text := line.strip().lstrip("-*• "):
            spoken = _SPOKEN.fullmatch(text)
            lines.append(Line(spoken[1], spoken[2], at) if spoken else Line(None, text, at))
    return lines


def marked(text: str) -> str:
    """A summary as it is shown to a model."""
    # Indented, so that the end of one line and the start of the next cannot spell the closing.
    lines = (f"  {quoted(line)}" for line in text.splitlines() if line.strip())
    return framed([_COMPACTION, *lines])


class EarlierTalk:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def lines(self, session: str) -> list[Line]:
        """One session's summaries and then its turns, oldest first."""
        with self._memory.store.snapshot() as journal:
            floor = journal.state.talk_floor
            nodes = [top for top in journal.summaries.tops() if top.session == session]
            turns = journal.turns.uncovered(session, _BACKLOG_TURNS, newest=True)
            rows = journal.turns.rows_of(turns)
        turns = [turn for turn in turns if rows[turn.id] > floor]
        return _merged([node for node in nodes if node.first_row > floor], turns)

    def for_briefing(self, others: Collection[str], shown: Collection[str] = ()) -> list[Line]:
        """Every session's since the last reset, but for the `shown` turns, by id, and for the
        sessions in `others`."""
        with self._memory.store.snapshot() as journal:
            floor = journal.state.talk_floor
            nodes = journal.summaries.tops()
            turns = journal.turns.lately_uncovered(_BACKLOG_TURNS)
        return _merged(
            [node for node in nodes if node.first_row > floor and node.session not in others],
            [turn for turn in turns if turn.session not in others and turn.id not in shown],
        )


def _merged(nodes: list[Node], turns: list[Turn]) -> list[Line]:
    lines = [line for node in nodes for line in lines_of(node.text, node.at)]
    return sorted([*lines, *map(line_of, turns)], key=lambda line: line.at)
