"""Makes summaries in the background, off every read and write.

A summary is written with no lock held, and stored only if its sources are still free. So a crash
loses at most some work, and two processes cannot cover a turn twice.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from voice_context._base.background import Backlog, fork_safe_lock
from voice_context._base.errors import StoreBusy
from voice_context._base.lazy import cached_property
from voice_context._base.problems import Problem
from voice_context._base.times import from_epoch, local
from voice_context._journal.events import has_ended
from voice_context._journal.journal import Journal
from voice_context._journal.summaries import Node
from voice_context._journal.values import new_id
from voice_context._memory.memory import TURNS_BETWEEN_LOOKS, Memory
from voice_context._memory.model import BackgroundModel
from voice_context._summaries.lines import WORTH_A_MODEL, Line, dated, heading, line_of, quoted_by

if TYPE_CHECKING:
    from voice_context._summaries.summarising import Summarising

_WAIT_SECONDS = 600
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
    talk: list[Line]
    """The turns to choose its quotes from."""
    written: list[str]
    """What a model is asked to summarise."""
    prior: Node | None = None


def _tokens_of(node: Node) -> int:
    return _BRANCH_TOKENS if node.depth else _LEAF_TOKENS


def sessions_to_cover(
    journal: Journal, live: set[str], now: datetime, *, each_call: bool
) -> list[tuple[str, bool]]:
    """Each session with turns to summarise, and whether it is over.

    A short history has none, unless a model is there to summarise `each_call` as it ends.
    """
    backlogs = journal.summaries.unsummarised()
    is_long = sum(backlog.characters for backlog in backlogs) >= _CHUNK_CHARACTERS
    ended = journal.events.ended_lately() if each_call and backlogs else {}
    due = []
    for session, characters, last_at, _ in backlogs:
        has_lapsed = session != backlogs[-1].session or now.timestamp() - last_at > _QUIET_SECONDS
        is_over = (has_lapsed or has_ended(ended, session, last_at)) and session not in live
        if is_long or (each_call and is_over and characters >= WORTH_A_MODEL):
            due.append((session, is_over))
    return due


def next_leaf(journal: Journal, session: str, now: datetime, *, is_over: bool) -> Job | None:
    turns = journal.turns.uncovered(session, _CHUNK_TURNS + FRESH_TURNS)
    if not (turns := turns if is_over else turns[:-FRESH_TURNS]):
        return None
    rows, floor = journal.turns.rows_of(turns), journal.state.talk_floor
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
        for top in journal.summaries.tops()
        if top.session == session and (top.first_row <= floor) == is_set_aside
    ]
    lines = [line_of(turn, now) for turn in chunk]
    written = [*map(str, dated(lines))]
    return Job(node, [t.id for t in chunk], lines, written, earlier[-1] if earlier else None)


def next_branch(journal: Journal, live: set[str], now: datetime) -> Job | None:
    """A live session's summaries stay apart, so that no other briefing draws on them."""
    floor = journal.state.talk_floor
    groups: dict[object, list[Node]] = defaultdict(list)
    for top in journal.summaries.tops():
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
    written = [line for child in group for line in _written(child, now)]
    return Job(node, [child.id for child in group], quoted_by(journal, group, now), written)


def _written(node: Node, now: datetime) -> list[str]:
    span = heading(local(from_epoch(node.first_at), now), local(node.at, now))
    return [str(span), *node.text.splitlines()]


def _ids(lines: list[Line]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(line.turn.id for line in lines if line.turn))


class Compactor:
    def __init__(self, memory: Memory, model: BackgroundModel | None) -> None:
        self._memory, self._model = memory, model
        self._turns, self._stopped = 0, False
        self._backlog = Backlog(self._run_in_background)
        self._storing = fork_safe_lock()

    @cached_property
    def _summarising(self) -> "Summarising":
        from voice_context._summaries.summarising import Summarising

        return Summarising(self._memory, self._model)

    def count_turns(self, count: int) -> None:
        self._turns, self._stopped = self._turns + count, False
        if self._turns >= TURNS_BETWEEN_LOOKS:
            self._turns = 0
            self._backlog.add(None)

    def stop(self) -> None:
        """Nothing is stored once this returns. It waits only briefly for a model."""
        with self._storing:
            self._stopped = True
        self._backlog.cancel()

    def _run_in_background(self, _: list[None]) -> None:
        # If another process has the lock, it is doing this work.
        with self._memory.activity.tolerating(Problem.NOT_SUMMARISED), suppress(StoreBusy):
            if self._model:  # The end of a call may be waiting there.
                self._memory.activity.flush()
            if not self._stopped:
                self._run(timeout=0)

    def run(self) -> int:
        self._stopped = False
        self._memory.activity.flush()  # An engine may have turns waiting there.
        return self._run(_WAIT_SECONDS)

    def _run(self, timeout: float) -> int:
        memory, made, now = self._memory, 0, self._memory.now()
        memory.refuse_if_overdue()
        with memory.store.snapshot() as journal:
            live = memory.activity.live_sessions(journal)
            due = sessions_to_cover(journal, live, now, each_call=bool(self._model))
            if not (due or journal.summaries.without_quotes() or next_branch(journal, live, now)):
                return 0
        with memory.store.backend.lock("summarising", timeout):
            while not self._stopped:
                if self._added_quotes(now):
                    continue
                with memory.store.snapshot() as journal:
                    job = next_branch(journal, memory.activity.live_sessions(journal), now)
                    while due and not job:
                        if not (job := next_leaf(journal, due[0][0], now, is_over=due[0][1])):
                            due.pop(0)
                if job is None:
                    break
                made += self._carry_out(job)
        return made

    def _added_quotes(self, now: datetime) -> bool:
        """To one summary of format 2, if any is left. Its text stays as it is."""
        from voice_context._summaries.extractive import condense

        with self._memory.store.snapshot() as journal:
            if (node := journal.summaries.without_quotes()) is None:
                return False
            talk = [line_of(turn, now) for turn in journal.turns.under(node.id)]
            talk += quoted_by(journal, journal.summaries.children(node.id), now)
        quotes = _ids(condense(talk, _tokens_of(node)))
        with self._storing:
            if not self._stopped:
                with self._memory.store.transaction() as journal:
                    journal.summaries.set_quotes(node.id, quotes)
        return True

    def _carry_out(self, job: Job) -> bool:
        prior, tokens = job.prior.text if job.prior else None, _tokens_of(job.node)
        summary = self._summarising.summarise(job.talk, tokens, prior=prior, written=job.written)
        node = replace(
            job.node, text=summary.text, method=summary.method, quotes=_ids(summary.quotes)
        )
        node = replace(node, prior=job.prior.id if job.prior and node.is_by_a_model else None)
        with self._storing:
            if self._stopped:
                return False
            with self._memory.store.transaction() as journal:
                return journal.summaries.add(node, job.sources)
