"""What the commands, and no program, ask of a context: checking, moving and repairing history."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from voice_context._api.context import VoiceContext
from voice_context._base.errors import StoreError
from voice_context._base.records import Json, Window
from voice_context._base.settings import Settings
from voice_context._base.times import utc_now
from voice_context._db.sqlite import RESTORE as RESTORE
from voice_context._db.sqlite import VANISHED as VANISHED
from voice_context._db.sqlite import WRITE_LOCK_FILE as WRITE_LOCK_FILE
from voice_context._db.vectors import discard_vectors
from voice_context._journal.values import Selection
from voice_context._memory.forgetting import count_selected, erase
from voice_context._memory.memory import Memory

Progress = Callable[[int, int], None]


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


def health_of(directory: Path, settings: Settings) -> Health:
    """It changes nothing, and records nothing of what it finds."""
    memory = Memory(directory, settings, utc_now)
    memory.activity.is_quiet = True
    with closing(memory), memory.store.snapshot() as journal:

        def last(*kinds: str) -> datetime | None:
            return next((event.at for event in journal.events.newest(kinds, 1)), None)

        damage, problems = journal.damage(), journal.events.newest(["problem"], 5)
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
            last_delivery=last("tool_call", "injection"),
            problems=[(each.at, str(each.data.get("message", "Not named."))) for each in problems],
            records=records,
        )


def prepare(context: VoiceContext) -> None:
    context._memory.store.prepare()


def leave_reads_unrecorded(context: VoiceContext) -> None:
    context._memory.activity.logs_reads = False


def rebuild_index(context: VoiceContext) -> bool:
    if not context._memory.store.backend.exists():
        return False
    with context._memory.store.transaction() as journal:
        journal.reindex()
    discard_vectors(context.directory)
    return True


def count_to_forget(
    context: VoiceContext, id: str | None, session: str | None, before: datetime | None
) -> int:
    return count_selected(context._memory, Selection(id, session, before))


def erase_person(context: VoiceContext) -> int:
    context._compactor.stop()
    return erase(context._memory)


def export_lines(context: VoiceContext, replaces: Path | None = None) -> Iterator[Json]:
    from voice_context._memory import backups  # It loads the validator, which is slow.

    return backups.export(context._memory, replaces)


def import_from(context: VoiceContext, path: Path, progress: Progress) -> int:
    from voice_context._memory import backups

    return backups.import_file(context._memory, path, progress)


def restore_from(context: VoiceContext, path: Path, progress: Progress) -> Path | None:
    from voice_context._memory import backups

    return backups.restore(context._memory, path, progress)
