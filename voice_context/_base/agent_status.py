"""What one session of a coding agent is doing, and when that can no longer be believed."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Literal

from voice_context._base.processes import process_stat
from voice_context._base.times import iso

AgentState = Literal[
    "working", "waiting for approval", "waiting for an answer", "finished", "stopped"
]

KILLED, INTERRUPTED = "its process has ended", "it was interrupted"
HERMES = "hermes"
"""Also the source of its exchanges, which its memory provider stores as talk."""

_SILENT = timedelta(minutes=30)  # A working agent's hooks show a sign of life far more often.
_LISTED = timedelta(hours=12)
_OVER_LISTED = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentStatus:
    id: str
    agent: str
    project: str | None
    state: AgentState
    request: str | None
    question: str | None
    options: tuple[str, ...]
    reason: str | None
    since: datetime
    seen: datetime
    process: tuple[str, int] | None
    """Its host and process id, where the hook could tell."""
    started: str | None = None
    """When that process started, which tells it from a later one with the same id."""
    approvals: tuple[str, ...] = ()
    """The ids of the actions that it waits for."""
    turn_is_over: bool = False
    """Whether it asked in its closing reply, so that nothing is left undone if it quits."""

    @property
    def is_over(self) -> bool:
        return self.state in ("finished", "stopped")

    @property
    def news(self) -> str | None:
        """Differs for each thing that the person should hear of once.

        The same words at another time are news again. An end that no hook dated keeps the time of
        the status before: that is news for a kill, but not for a quit after a closing question.
        """
        if self.state == "working" or self.reason == INTERRUPTED:
            return None
        return f"{self.id} {self.since.timestamp()} {self.state == 'stopped'}"

    def is_alive(self) -> bool | None:
        """Its process. None if that cannot be known here."""
        host, pid = self.process or ("", 0)
        if host != host_name():
            return None
        if (running := is_running(pid)) and (stat := process_stat(pid)):
            return stat.state not in "ZX" and self.started in (None, stat.started)
        return running

    def ended(self, reason: str, at: datetime) -> "AgentStatus":
        """As it is once its session has ended."""
        left = replace(self, question=None, options=(), approvals=())
        if self.turn_is_over:
            return replace(left, state="finished")
        return replace(left, state="stopped", reason=reason, since=at)

    def to_json(self) -> dict[str, Any]:
        names = ("agent", "project", "state", "request", "question", "reason")
        known = {name: getattr(self, name) for name in names} | {"options": list(self.options)}
        return {name: value for name, value in known.items() if value} | {"ts": iso(self.since)}


def typed_session(agent: str, id: str) -> str:
    """Where the turns are that were typed to this session of an agent."""
    return f"{agent}-{id}"


def recent_statuses(statuses: Sequence[AgentStatus], now: datetime) -> list[AgentStatus]:
    """Those that need the person come first. No event tells of a killed agent."""
    recent = [_checked(each, now) for each in statuses if now - each.seen < _LISTED]
    return sorted(recent, key=urgency)


def current_statuses(statuses: Sequence[AgentStatus], now: datetime) -> list[AgentStatus]:
    """For a model, which is spared all but the last few of those that have ended."""
    recent = recent_statuses(statuses, now)
    over = [each for each in recent if each.is_over]
    return [each for each in recent if each not in over[_OVER_LISTED:]]


def urgency(status: AgentStatus) -> tuple[bool, bool]:
    """A sort key: those that wait for the person, then those at work, then the rest."""
    return not status.state.startswith("waiting"), status.state != "working"


def _checked(status: AgentStatus, now: datetime) -> AgentStatus:
    if status.is_over:
        return status
    if (is_alive := status.is_alive()) is False:
        return status.ended(KILLED, status.seen)
    if status.state == "working" and now - status.seen > _SILENT:
        doubt = "may be in a long command or interrupted" if is_alive else "may have been killed"
        return status.ended(f"it has gone silent, and {doubt}", status.seen)
    return status


@cache
def host_name() -> str:
    """Where a process id means the same: a sandbox or container can see other processes."""
    import platform

    namespace = "/proc/self/ns/pid"
    return platform.node() + (os.readlink(namespace) if os.path.exists(namespace) else "")


def is_running(pid: int) -> bool | None:
    """None on Windows, where asking would end the process."""
    if sys.platform == "win32":
        return None
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
