"""Decides what to summarise next. It only reads."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from voice_context._compaction.lines import Line, line_of, lines_of
from voice_context._store import sessions, summaries
from voice_context._store.journal import Journal, new_id
from voice_context._store.summaries import Node

FRESH_TURNS = 12  # The end of a conversation that is still going stays as it was said.
_CHUNK_CHARACTERS = 4_000  # Some minutes of talk.
_CHUNK_TURNS = 60
_FAN = 6  # Children of a summary: minutes make an hour, hours a day.
_LEAF_TOKENS, _BRANCH_TOKENS = 250, 600
_QUIET_SECONDS = 1800


@dataclass(frozen=True)
class Job:
    node: Node
    """All but its text."""
    sources: list[str]
    lines: list[Line]
    tokens: int
    prior: Node | None = None


def sessions_to_cover(journal: Journal, now: datetime) -> list[tuple[str, bool]]:
    """Each session with turns to summarise, and whether it is over. A short history has none."""
    backlogs, live = summaries.backlogs(journal), sessions.live(journal)
    if sum(backlog.characters for backlog in backlogs) < _CHUNK_CHARACTERS:
        return []
    return [
        (
            session,
            session not in live
            and (session != backlogs[-1].session or now.timestamp() - last_at > _QUIET_SECONDS),
        )
        for session, _, last_at in backlogs
    ]


def next_leaf(journal: Journal, session: str, *, is_over: bool) -> Job | None:
    turns = summaries.uncovered(journal, session, _CHUNK_TURNS + FRESH_TURNS)
    if not (turns := turns if is_over else turns[:-FRESH_TURNS]):
        return None
    rows, floor = summaries.rows_of(journal, turns), sessions.floor(journal)
    is_set_aside = rows[turns[0].id] <= floor
    chunk, characters = [], 0
    for turn in turns:
        # No summary straddles a reset, as briefings must leave out what came before it.
        if (rows[turn.id] <= floor) != is_set_aside:
            break
        chunk.append(turn)
        characters += len(turn.text)
        if characters >= _CHUNK_CHARACTERS or len(chunk) == _CHUNK_TURNS:
            break
    else:
        if not is_over:
            return None
    node = Node(
        id=new_id("summary"),
        depth=0,
        session=session,
        first_at=chunk[0].at.timestamp(),
        last_at=chunk[-1].at.timestamp(),
        first_row=min(rows[turn.id] for turn in chunk),
        turns=len(chunk),
        method="",
        prior=None,
        text="",
    )
    earlier = [
        top
        for top in summaries.children(journal, None)
        if top.session == session and (top.first_row <= floor) == is_set_aside
    ]
    lines = [line_of(turn) for turn in chunk]
    return Job(node, [t.id for t in chunk], lines, _LEAF_TOKENS, earlier[-1] if earlier else None)


def next_branch(journal: Journal) -> Job | None:
    """A live session's summaries stay apart, so that no other briefing draws on them."""
    live, floor = sessions.live(journal), sessions.floor(journal)
    groups: dict[object, list[Node]] = defaultdict(list)
    for top in summaries.children(journal, None):
        groups[top.depth, top.session in live and top.session, top.first_row <= floor].append(top)
    # One more than is needed, so that the newest stays in detail.
    group = next((group[:_FAN] for group in groups.values() if len(group) > _FAN), None)
    if group is None:
        return None
    node = replace(
        group[0],
        id=new_id("summary"),
        depth=group[0].depth + 1,
        session=group[0].session if len({child.session for child in group}) == 1 else None,
        last_at=max(child.last_at for child in group),
        first_row=min(child.first_row for child in group),
        turns=sum(child.turns for child in group),
    )
    lines = [line for child in group for line in lines_of(child.text, child.at)]
    return Job(node, [child.id for child in group], lines, _BRANCH_TOKENS)
