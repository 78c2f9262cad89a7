"""The lines that summaries are made of and from, and all earlier talk as such lines."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby

from voice_context._base.records import Turn
from voice_context._base.times import local, written_day
from voice_context._journal.journal import Journal
from voice_context._journal.summaries import Node
from voice_context._language.speech import spoken
from voice_context._memory.memory import Memory

WORTH_A_MODEL = 800  # Characters.

_BACKLOG_TURNS = 700  # As far back as we look while summarising is behind.
_RECENT_TURNS = 400  # A briefing chooses among all of these, and what summaries quote of the rest.
_MOST_CHARS = 150_000
_SPEAKER_CHARS = 40


@dataclass(frozen=True, slots=True)
class Line:
    """A turn or a part of one; without a turn, a line that a model wrote or a heading."""

    speaker: str | None
    text: str
    at: datetime
    turn: Turn | None = field(default=None, compare=False)
    follows: bool = field(default=True, compare=False)
    """False if turns are missing between the line before and this one."""
    is_part: bool = field(default=False, compare=False)
    """Whether it is cut from a turn that is too long to be shown whole."""

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text

    @property
    def is_persons(self) -> bool:
        return self.turn is None or self.turn.role == "user"

    @property
    def call(self) -> object:
        """The same for the lines of one conversation."""
        return self.turn and self.turn.session, self.at.date()

    def replies_to(self, before: "Line") -> bool:
        return self.follows and self.call == before.call and self.speaker != before.speaker

    def runs(self, spans: Iterable[tuple[int, int]]) -> list["Line"]:
        """These sentences of it, in order. Only those that were said in a row share a line."""
        runs: list[tuple[int, int]] = []
        for start, end in spans:
            goes_on = (
                runs and start - runs[-1][1] < 5 and not self.text[runs[-1][1] : start].strip()
            )
            runs.append((runs.pop()[0] if goes_on else start, end))
        return [replace(self, text=self.text[start:end]) for start, end in runs]


def only(lines: Sequence[Line], is_kept: Callable[[Turn], bool]) -> list[Line]:
    """Those of these turns. What comes after a gap no longer `follows`."""
    kept = [bool(line.turn and is_kept(line.turn)) for line in lines]
    return [
        line if n == 0 or kept[n - 1] else replace(line, follows=False)
        for n, line in enumerate(lines)
        if kept[n]
    ]


def joined(lines: Iterable[Line]) -> str:
    return "\n".join(map(str, lines))


def dated(lines: Sequence[Line]) -> list[Line]:
    """Turns of several days get a line for each day, or "tomorrow" would change its meaning."""
    days = [[*day] for _, day in groupby(lines, lambda line: line.at.date())]
    if len(days) <= 1 or not all(line.turn for line in lines):
        return list(lines)
    return [line for day in days for line in (heading(day[0].at, day[0].at), *day)]


def heading(first: datetime, last: datetime) -> Line:
    """For a summary, which may be read in any year."""
    start, end = written_day(first), written_day(last)
    return Line(None, f"On {start}:" if start == end else f"From {start} to {end}:", last)


def line_of(turn: Turn, now: datetime, *, follows: bool = True) -> Line:
    """An interruption is marked with the speaker, so that it stays through every summary."""
    mark = " (interrupted)" if turn.interrupted else ""
    name = (turn.speaker or turn.role).replace(":", "")[: _SPEAKER_CHARS - len(mark)]
    # An earlier release stored a reply's markup.
    text = spoken(turn.text) if turn.role == "assistant" else turn.text
    return Line(name + mark, text, local(turn.at, now), turn, follows)


def lines_among(
    journal: Journal, quoted: Collection[str], now: datetime, also: Sequence[Turn] = ()
) -> list[Line]:
    """The turns with these ids and `also` those, in spoken order. A forgotten one leaves a gap."""
    turns = [*journal.turns.these(set(quoted) - {turn.id for turn in also}).values(), *also]
    rows = journal.turns.rows_of(turns)
    turns.sort(key=lambda turn: (turn.at, rows[turn.id]))
    return [
        line_of(turn, now, follows=rows[turn.id] == rows[before.id] + 1)
        for before, turn in zip(turns[:1] + turns, turns, strict=False)
    ]


def quoted_by(
    journal: Journal, nodes: Iterable[Node], now: datetime, also: Sequence[Turn] = ()
) -> list[Line]:
    """The turns that are most worth quoting beneath these summaries, and `also` those."""
    return lines_among(journal, [id for node in nodes for id in node.quotes or ()], now, also)


def unnoted(journal: Journal, lines: list[Line]) -> list[Line]:
    """Without the turns that a learned note says, or that no longer hold."""
    noted = journal.learning.noted([line.turn for line in lines if line.turn])
    return only(lines, lambda turn: turn.id not in noted) if noted else lines


def model_lines(node: Node) -> list[Line]:
    """A summary that a model wrote, without its bullets."""
    texts = (line.strip().lstrip("-*• ") for line in node.text.splitlines())
    return [Line(None, text, node.at) for text in texts if text]


class EarlierTalk:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def lines(self, session: str) -> list[Line]:
        """What stands for one session's summaries, and the turns that none covers, oldest first."""
        now = self._memory.now()
        with self._memory.store.snapshot() as journal:
            floor = journal.state.talk_floor
            nodes = [n for n in journal.summaries.tops() if n.first_row > floor]
            nodes = [node for node in nodes if node.session == session]
            turns = journal.turns.uncovered(session, _BACKLOG_TURNS, newest=True)
            rows = journal.turns.rows_of(turns)
            lines = quoted_by(journal, [node for node in nodes if not node.is_by_a_model], now)
        lines += [line for node in nodes if node.is_by_a_model for line in model_lines(node)]
        lines += [line_of(turn, now) for turn in turns if rows[turn.id] > floor]
        return sorted(lines, key=lambda line: line.at)

    def for_briefing(self, others: Collection[str]) -> tuple[list[Line], list[Node]]:
        """Turns, and the summaries that a model wrote, of every session but the `others` since
        the last reset. However long the history, there are only so many."""
        with self._memory.store.snapshot() as journal:
            floor = journal.state.talk_floor
            nodes = [n for n in journal.summaries.tops() if n.first_row > floor]
            nodes = [node for node in nodes if node.session not in others]
            turns = journal.turns.lately(others, _RECENT_TURNS, _BACKLOG_TURNS)
            lines = unnoted(journal, quoted_by(journal, nodes, self._memory.now(), turns))
        room, first = _MOST_CHARS, len(lines)
        while first and room > 0:
            first -= 1
            room -= len(lines[first].text)
        return lines[first:], [node for node in nodes if node.is_by_a_model]
