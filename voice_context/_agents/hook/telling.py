"""What the agent is told, and that it is told each thing once."""

import os
import re

from voice_context._agents.hook import status
from voice_context._agents.hook.run import HookRun, tag
from voice_context._base.locate import may_have_a_database

_REBRIEF_SECONDS = 600
_POLL_SECONDS = 5  # For talk that another machine puts into a database.
_LOCK_SECONDS = 3


def at_start(run: HookRun) -> str | None:
    run.markers.remove(f"compacted-{run.session}")  # Or a resumed session is told twice.
    return _tell(run, everything=True, at_work=status.last(run) == "working")


def at_prompt(run: HookRun) -> str | None:
    if _is_for_someone_else(run):
        return None
    # Gemini has no event after a compaction, and announces only that it may compact. So the
    # next prompt carries the briefing, though not every prompt.
    compacted, briefed = f"compacted-{run.session}", f"briefed-{run.session}"
    is_due = run.markers.get(compacted) == "manual" or run.markers.age(briefed) > _REBRIEF_SECONDS
    if is_due and run.markers.has(compacted):
        run.markers.remove(compacted)
        run.markers.put(briefed)
        return _tell(run, everything=True)
    return _tell(run, at_work=run.event.is_notice)


def delegates(run: HookRun) -> None:
    """Until that tool call ends, tool events are a subagent's."""
    run.markers.put(_delegation(run))


def _delegation(run: HookRun) -> str:
    return f"turn-{run.session}-delegating-{tag(sorted(run.event.arguments.items()))}"


def at_tool(run: HookRun) -> str | None:
    """Only where the main agent will read it. The store is opened only if the doorbell has rung."""
    event = run.event
    if event.tool == run.agent.delegating_tool:
        run.markers.remove(_delegation(run))
    if event.was_interrupted or not _may_have_news(run):
        return None
    is_a_subagents = run.markers.names(f"turn-{run.session}-delegating-")
    return None if is_a_subagents or _is_for_someone_else(run) else _tell(run, at_work=True)


def _is_for_someone_else(run: HookRun) -> bool:
    """Whoever asked is not to hear the person's talk."""
    return run.marked("withheld") or run.excludes()


def _may_have_news(run: HookRun) -> bool:
    if not run.settings.get("brief_agent_on_talk", True):
        return False
    match run.markers.get(marker := f"listening-{run.session}").split(" "):
        case [_, _, "polls"] if run.markers.age(marker) > _POLL_SECONDS:
            return True
        case [bell, rung, _]:
            return not run.markers.has(bell) or run.markers.get(bell) != rung
    return bool(run.turn_began())


def _tell(run: HookRun, *, everything: bool = False, at_work: bool = False) -> str | None:
    if run.event.from_subagent:  # It would use up what the main agent is to hear.
        return None
    if not (os.path.isdir(run.directory) or may_have_a_database(run.directory)):
        return None
    memory, markers, marker = run.memory, run.markers, f"heard-{run.session}"
    # Hooks of parallel tool calls run at once.
    with markers.lock(f"telling-{run.session}", _LOCK_SECONDS):
        if not markers.has(memory.doorbell):
            markers.put(memory.doorbell, os.urandom(8).hex())
        rung = markers.get(memory.doorbell)  # First, so that what is said meanwhile rings again.
        how = "polls" if memory.has_distant_writers else "waits"
        heard = {*markers.get(marker).split(), *_own_notes(run)}
        try:
            if everything:
                with_talk = not _is_for_someone_else(run)
                text, told = memory.briefing(heard, at_work=at_work, with_talk=with_talk)
            else:
                text, told = memory.news(heard, at_work=at_work, own_session=run.event.session)
            markers.put(marker, " ".join(told), essential=bool(told))
        except BaseException:
            rung = rung if how == "polls" else ""  # Try again, but spare a database that is away.
            raise
        finally:
            markers.put(f"listening-{run.session}", f"{memory.doorbell} {rung} {how}")
    return text


def _own_notes(run: HookRun) -> list[str]:
    """Those that this very tool call has written or shown."""
    event = run.event
    is_ours = event.is_our_tool or any(step.ours() is not None for step in event.steps)
    return re.findall(r"\bn-[0-9a-f]{14}\b", "\n".join(event.output())) if is_ours else []
