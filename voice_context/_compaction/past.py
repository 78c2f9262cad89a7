"""All earlier talk, as far as it has been summarised. It only reads, and waits for no model."""

from collections.abc import Collection

from voice_context._compaction.lines import Line, line_of, lines_of
from voice_context._records import Turn
from voice_context._store import sessions, summaries
from voice_context._store.store import Store
from voice_context._store.summaries import Node

_BACKLOG_TURNS = 700  # As far back as we look while summarising is behind.


class Past:
    def __init__(self, store: Store) -> None:
        self._store = store

    def lines(self, session: str) -> list[Line]:
        """One session's summaries and then its turns, oldest first."""
        with self._store.reading() as journal:
            floor = sessions.floor(journal)
            nodes = [top for top in summaries.children(journal, None) if top.session == session]
            turns = summaries.uncovered(journal, session, _BACKLOG_TURNS, newest=True)
            rows = summaries.rows_of(journal, turns)
        turns = [turn for turn in turns if rows[turn.id] > floor]
        return _merged([node for node in nodes if node.first_row > floor], turns)

    def for_briefing(self, own: str | None, quoted: Collection[str] = ()) -> list[Line]:
        """Every session's since the last reset, but for the `quoted` turns, by id.

        For the session `own`, others that are live are left out.
        """
        with self._store.reading() as journal:
            floor = sessions.floor(journal)
            others = sessions.live(journal) - {own} if own else set()
            nodes = summaries.children(journal, None)
            turns = summaries.lately_uncovered(journal, floor, _BACKLOG_TURNS)
        return _merged(
            [node for node in nodes if node.first_row > floor and node.session not in others],
            [turn for turn in turns if turn.session not in others and turn.id not in quoted],
        )


def _merged(nodes: list[Node], turns: list[Turn]) -> list[Line]:
    lines = [line for node in nodes for line in lines_of(node.text, node.at)]
    return sorted([*lines, *map(line_of, turns)], key=lambda line: line.at)
