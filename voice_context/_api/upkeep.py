"""What our shells, and no program, ask of a context, such as checking and moving history."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from voice_context._api.call_views import last_delivery
from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.session import Tools
from voice_context._base.errors import StoreError
from voice_context._base.person import PersonKey
from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json, Window
from voice_context._base.settings import Settings
from voice_context._base.times import utc_now
from voice_context._db.sqlite import RESTORE as RESTORE
from voice_context._db.sqlite import VANISHED as VANISHED
from voice_context._db.sqlite import WRITE_LOCK_FILE as WRITE_LOCK_FILE
from voice_context._db.vectors import discard_vectors
from voice_context._journal.values import Selection
from voice_context._learning.learner import NO_MODEL as NO_MODEL
from voice_context._learning.learner import waiting
from voice_context._memory.forgetting import count_selected, erase
from voice_context._memory.gate import Gate
from voice_context._memory.identifying import find_and_hand_over
from voice_context._memory.memory import Memory
from voice_context._memory.sweeping import erase_if_over, sweep
from voice_context._voice.injector import Teller
from voice_context._voice.toolbox import Toolbox

if TYPE_CHECKING:
    from voice_context._memory.backups import Restored
    from voice_context._memory.importing import Imported, Progress


@dataclass(frozen=True)
class Health:
    damage: str | None
    has_vanished: bool
    index_problem: str | None
    window: Window
    last_write: datetime | None
    last_delivery: datetime | None
    problems: list[tuple[datetime, str]]
    """The last few, newest first."""
    records: int
    last_anonymous: datetime | None
    """When a call last named nobody."""
    has_talk: bool
    calls_to_learn: int


def health_of(directory: Path, settings: Settings) -> Health:
    """It changes nothing, and records nothing of what it finds."""
    memory = Memory(directory, settings, utc_now)
    memory.activity.is_quiet = True
    has_talk = _has_talk(memory)
    with closing(memory), memory.store.snapshot() as journal:

        def last(*kinds: str) -> datetime | None:
            return next((event.at for event in journal.events.newest(kinds, 1)), None)

        damage, problems = journal.damage(), journal.events.newest(["problem"], 100)
        anonymous = [each for each in problems if each.data.get("code") == Problem.ANONYMOUS.code]
        problems = [each for each in problems if each not in anonymous][:5]
        records = journal.count("turns") + sum(journal.state.totals.values())
        try:
            index_problem = journal.search.problem(records)
        except StoreError as error:
            index_problem = str(error.__cause__ or error)
        return Health(
            damage=damage,
            has_vanished=memory.store.has_vanished(),
            index_problem=index_problem,
            window=memory.window(),
            last_write=last("draft", "action", "result", "note", "turn"),
            last_delivery=last_delivery(journal),
            problems=[(each.at, str(each.data.get("message", "Not named."))) for each in problems],
            records=records,
            last_anonymous=anonymous[0].at if anonymous else None,
            has_talk=has_talk,
            calls_to_learn=len(journal.learning.unread()),
        )


def prepare(context: VoiceContext) -> None:
    parts_of(context).memory.store.prepare()


def leave_reads_unrecorded(context: VoiceContext) -> None:
    parts_of(context).memory.activity.logs_reads = False


def reading_tools(context: VoiceContext) -> Tools:
    """For a caller that may not write, or has writers of its own."""
    parts = parts_of(context)
    return Tools(Toolbox(parts.recall, Gate(parts.memory)), parts.workers)


def rebuild_index(context: VoiceContext) -> bool:
    if not parts_of(context).memory.store.backend.exists():
        return False
    with parts_of(context).memory.store.transaction() as journal:
        journal.reindex()
    discard_vectors(context.directory)
    return True


def count_to_forget(
    context: VoiceContext, id: str | None, session: str | None, before: datetime | None
) -> int:
    return count_selected(parts_of(context).memory, Selection(id, session, before))


def calls_to_learn(context: VoiceContext) -> int:
    memory = parts_of(context).memory
    with memory.store.snapshot() as journal:
        return len(journal.learning.unread()) if memory.settings.learn_notes else 0


def has_talk(context: VoiceContext) -> bool:
    """In this memory, or probably in another person's beside it. Never raises."""
    return _has_talk(parts_of(context).memory)


def named_people_beside(context: VoiceContext) -> int:
    """For the memory that has no name, which a user may take to hold them all."""
    memory = parts_of(context).memory
    return 0 if any(memory.person) else len(memory.commons.people(anonymous=False))


def _has_talk(memory: Memory) -> bool:
    with suppress(StoreError):
        with memory.store.snapshot() as journal:
            if journal.turns.last():
                return True
        return not any(memory.person) and bool(memory.commons.people(anonymous=False))
    return False


def learn_what_waits(context: VoiceContext, stop: threading.Event) -> None:
    """For everyone whose talk was left unread, as by a restart or a model that was down."""
    parts = parts_of(context)
    with suppress(StoreError):  # The calls report an outage.
        for person, zone in waiting(parts.memory):
            if not stop.is_set():
                with closing(parts.of(person, zone or None)) as theirs:
                    theirs.learner.look()


def erase_person(context: VoiceContext) -> int:
    parts_of(context).compactor.stop()
    return erase(parts_of(context).memory)


def identify_call(context: VoiceContext, id: str, *, with_zone: bool) -> int:
    """Give a sidecar's anonymous call to this context's person. Returns how many records moved."""
    memory = parts_of(context).memory
    return find_and_hand_over(id, memory, memory.settings.timezone if with_zone else None)


def briefing_for(context: VoiceContext, tools: Sequence[str]) -> Injection | None:
    """For a call that we will not see. Raises `StoreError`."""
    parts = parts_of(context)
    if not (window := (gate := Gate(parts.memory)).window()).from_journal:
        raise StoreError(window.problem)
    teller = Teller(parts.recall, gate, lambda: True)
    teller.tools = tools
    if briefing := teller.next_injection():
        teller.confirm(briefing.id)
    return briefing


def erase_anonymous_call(context: VoiceContext, call: PersonKey) -> None:
    erase_if_over(parts_of(context).memory, call)


def sweep_place(context: VoiceContext, stop: threading.Event, *, is_forced: bool) -> None:
    sweep(parts_of(context).memory, stop, is_forced=is_forced)


def export_lines(context: VoiceContext, replaces: Path | None = None) -> Iterator[Json]:
    from voice_context._memory import backups  # It loads the validator, which is slow.

    return backups.export(parts_of(context).memory, replaces)


def import_from(context: VoiceContext, path: Path, progress: "Progress") -> "Imported":
    from voice_context._memory.importing import import_file

    return import_file(parts_of(context).memory, path, progress)


def restore_from(context: VoiceContext, path: Path, progress: "Progress") -> "Restored":
    from voice_context._memory import backups

    return backups.restore(parts_of(context).memory, path, progress)
