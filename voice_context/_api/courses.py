"""How each call went, read from the log: when it began, and why it had less than full memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from voice_context._base.problems import Problem
from voice_context._base.records import Json
from voice_context._journal.journal import Journal
from voice_context._memory.activity import is_held

WAS_PAUSED = (
    "Memory was paused during this call. While it is paused, no talk is recorded and nothing is "
    "injected."
)

_KINDS = ("session_started", "session_ended", "problem", "not_injecting")


@dataclass
class Course:
    began: float | None = None
    paused_at: float | None = None
    """When it first met a pause."""
    problems: list[Json] = field(default_factory=list)
    not_injecting: str | None = None
    """Its host's reason for sending no injections."""

    @property
    def was_refused(self) -> bool:
        return any(each.get("code") == Problem.CALL_REFUSED.code for each in self.problems)

    def why_untold(self, until: float | None = None) -> str | None:
        """What is known to have kept injections from it, up to that time. It never guesses."""
        if self.paused_at is not None and (until is None or self.paused_at <= until):
            return WAS_PAUSED
        return "The call was refused." if self.was_refused else self.not_injecting


def courses(journal: Journal, calls: Sequence[str]) -> dict[str, Course]:
    """One for each of these, or without any for every call."""
    log = [*journal.events.dated(_KINDS, calls), *journal.events.dated(["paused", "resumed"])]
    found = defaultdict(Course, {id: Course() for id in calls})
    connections: dict[str, int] = defaultdict(int)  # Of the calls that have not ended.
    pauses: dict[str, float] = {}  # The first that each call has met since it connected.
    is_paused = False
    for at, _, kind, data in sorted(log):
        id = data.get("session")
        if kind in ("paused", "resumed"):
            if is_paused := kind == "paused":
                pauses = dict.fromkeys(connections, at) | pauses
        elif not isinstance(id, str):
            continue
        elif kind == "session_started":
            found[id].began = found[id].began or at
            connections[id] += 1
            if is_paused:
                found[id].paused_at = found[id].paused_at or at
        elif kind == "session_ended":
            if paused_at := pauses.pop(id, None):
                found[id].paused_at = found[id].paused_at or paused_at
            connections[id] -= 1
            if connections[id] <= 0:
                del connections[id]
        elif kind == "problem":
            found[id].problems.append(data)
        else:
            found[id].not_injecting = str(data.get("message"))
    # A call whose process was killed has no end, and was not there for later pauses.
    for lease in journal.events.leases() if pauses else ():
        if lease.session in pauses and is_held(lease):
            course = found[lease.session]
            course.paused_at = course.paused_at or pauses[lease.session]
    for course in found.values():
        if course.was_refused:
            course.paused_at = None
    return dict(found)
