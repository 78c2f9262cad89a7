"""Decides what a live model should say unasked about coding agents. The host decides when."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from voice_context._base.agent_status import AgentStatus, recent_statuses
from voice_context._base.frame import as_announcement
from voice_context._base.problems import Problem
from voice_context._base.recent import Recent
from voice_context._base.records import Injection, Item, Window
from voice_context._language.tokens import count_tokens
from voice_context._memory.gate import Gate
from voice_context._voice import sentences
from voice_context._voice.injector import UNCONFIRMED

_FIRST_ID = 10**9  # Above those of injections, as both are confirmed in the same way.
_A_MOMENT = timedelta(seconds=2)  # For more to happen, or an answer from someone at the terminal.
_LONGEST_WAIT = timedelta(seconds=6)
_RECONNECT = timedelta(minutes=10)  # After this, the same id is another call.
_CLOSING_REPLY = timedelta(seconds=5)  # One hook records the reply, and then that it has finished.
_REPORTED = timedelta(minutes=10)  # A result that the agent recorded itself, as it worked.
_NAMED = 5
_ROOM = 320  # With the frame, within the 500 tokens that OpenAI Live takes.


@dataclass
class Announced:
    """What is no longer news in a call. It outlasts the call's connections."""

    looked_at: datetime
    old: Recent[object, None] = field(default_factory=Recent)
    """The `news` of each status, and the id of each result."""
    is_new: bool = True


class Announcer:
    """One for each connection. `calls` has what was announced, by call id or resumption handle."""

    def __init__(
        self, gate: Gate, is_live: Callable[[], bool], calls: Recent[str, Announced]
    ) -> None:
        self._gate, self._memory, self._is_live, self._calls = gate, gate.memory, is_live, calls
        self._guard, self._opened_at = threading.Lock(), gate.memory.clock()
        self._offers: Recent[int, tuple[Injection, list[object], Window]] = Recent(UNCONFIRMED)
        self._last_id = _FIRST_ID
        self._announced = Announced(self._opened_at)
        if self.is_on:
            self.carry_on(name := f"call {gate.logged_as}")
            self.leave_as(name)

    @property
    def is_on(self) -> bool:
        return self._memory.settings.announce and self._is_live()

    def leave_as(self, name: str) -> None:
        self._calls.pop(name, None)  # The oldest are dropped, which this no longer is.
        self._calls[name] = self._announced

    def carry_on(self, name: str) -> None:
        earlier = self._calls.get(name)
        if earlier and self._memory.clock() - earlier.looked_at < _RECONNECT:
            self._announced = earlier

    def awaits_agents(self) -> bool:
        """Whether an agent may yet have news for this call."""
        if not self.is_on:
            return False
        statuses = recent_statuses(self._memory.window().agents, self._memory.now())
        return any(not each.is_over for each in statuses)

    def next_announcement(self) -> Injection | None:
        with self._guard, self._gate.tolerating(Problem.NOT_INJECTED):
            if not (self.is_on and (window := self._gate.window()).from_journal):
                return None
            now = self._memory.now()
            due = self._due(window, now)
            if window.paused or not due:
                return None
            ages = [now - status.since for status in due]
            if min(ages) < _A_MOMENT and max(ages) < _LONGEST_WAIT:
                return None
            return self._offer(due, window, now)
        return None

    def has_offered(self, id: int) -> bool:
        return id in self._offers

    def confirm(self, id: int, at: datetime | None = None) -> None:
        with self._guard:
            announcement, covers, window = self._offers.pop(id)
            self._announced.old.update(dict.fromkeys(covers))
        data = {"kind": announcement.kind, "text": announcement.text, "tokens": announcement.tokens}
        self._gate.log("injection", data, window, at)

    def _due(self, window: Window, now: datetime) -> list[AgentStatus]:
        announced, statuses = self._announced, recent_statuses(window.agents, now)
        old = announced.old
        if announced.is_new:  # The briefing has these.
            old.update({s.news: None for s in statuses if s.since <= self._opened_at})
            old.update({r.id: None for r in window.of("result") if r.at <= self._opened_at})
        announced.looked_at, announced.is_new = now, False
        return [status for status in statuses if status.news and status.news not in old]

    def _result_of(self, status: AgentStatus, results: list[Item]) -> Item | None:
        """A result does not say which session it is from, so this goes by its project and time."""
        for result in reversed(results):
            age, project = status.since - result.at, result.fields.get("project")
            if result.captured:
                is_its = (result.source, project) == (status.agent, status.project)
                is_its &= age < _CLOSING_REPLY
            else:
                is_its = project in (None, status.project) and age < _REPORTED
            if is_its and age >= timedelta():
                return result
        return None

    def _offer(self, due: list[AgentStatus], window: Window, now: datetime) -> Injection:
        untold = [each for each in window.of("result") if each.id not in self._announced.old]
        results: dict[str, Item] = {}
        for status in sorted(due, key=lambda status: status.since):  # The first after it has it.
            if result := self._result_of(status, untold):
                results[status.id] = result
                untold.remove(result)

        def worded(width: int) -> list[str]:
            lines = []
            for status in due[:_NAMED]:
                lines.append(sentences.agent_line(status, now, width))
                if width and status.id in results:
                    lines.append(sentences.described(results[status.id], now, width))
            return lines

        lines = sentences.widest(worded, _ROOM) or worded(0)
        if others := len(due[_NAMED:]):
            lines.append(f"Other agents with news: {others}.")
        text = as_announcement(lines)
        covers: list[object] = [*(s.news for s in due), *(each.id for each in results.values())]
        # A host asks again and again while it waits, which must not push out the one that it sent.
        last = self._offers.get(self._last_id)
        if last and (last[0].text, last[1]) == (text, covers):
            return last[0]
        self._last_id = id = self._last_id + 1
        announcement = Injection(id=id, kind="announcement", text=text, tokens=count_tokens(text))
        self._offers[id] = (announcement, covers, window)
        return announcement
