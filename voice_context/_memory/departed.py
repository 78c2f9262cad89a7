"""No event tells of a killed agent, so whoever finds its process gone ends what it waited for.

Readers get that at once, and the journal and the file follow.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from voice_context._base.agent_status import KILLED, AgentStatus
from voice_context._base.records import SECTIONS, Window
from voice_context._base.times import from_epoch
from voice_context._journal.journal import Journal


def departed(statuses: Iterable[AgentStatus]) -> list[AgentStatus]:
    return [status for status in statuses if not status.is_over and status.is_alive() is False]


def without(window: Window, gone: Sequence[AgentStatus]) -> Window:
    """As it will be after `see_off`."""
    ids = {id for status in gone for id in status.approvals}
    closed = [replace(action, status="closed") for action in window.actions if action.id in ids]
    items = [item for item in window.items if item.type != "action"]
    items += [action for action in window.waiting if action.id not in ids][:1]
    return replace(
        window,
        items=tuple(item for type in SECTIONS for item in items if item.type == type),
        actions=tuple(action for action in window.actions if action.id not in ids),
        ended=(*closed, *window.ended),
    )


def see_off(journal: Journal, statuses: Iterable[AgentStatus]) -> None:
    """`updated_at` stays: an action that returns is no fresher than it was."""
    now = from_epoch(journal.now)
    for status in departed(statuses):
        for approval in journal.items.latest(status.approvals):
            if approval.status == "active":
                journal.items.retire(approval, "closed", now)
        journal.agents.put(ended := status.ended(KILLED, status.seen))
        journal.events.add("agent", now, ended.to_json())
        journal.changed = True
