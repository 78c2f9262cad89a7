"""Records what each session of a coding agent is doing."""

from collections.abc import Sequence
from dataclasses import replace

from voice_context._base import limits
from voice_context._base.agent_status import AgentState, AgentStatus, host_name
from voice_context._base.processes import process_stat
from voice_context._base.text import shorten, whole_start
from voice_context._memory.gate import Gate
from voice_context._memory.memory import Memory

_TEXT_CHARS, _OPTIONS = 300, 8


class Statuses:
    def __init__(self, memory: Memory, agent: str) -> None:
        self._memory, self._agent = memory, agent

    def get(self, session: str) -> AgentStatus | None:
        with self._memory.store.snapshot() as journal:
            return journal.agents.get(session)

    def set(
        self,
        session: str,
        state: AgentState,
        *,
        request: str | None = None,
        question: str | None = None,
        options: Sequence[str] = (),
        reason: str | None = None,
        pid: int | None = None,
        approvals: Sequence[str] = (),
        turn_is_over: bool = False,
    ) -> None:
        """Without a `request` the last one stays. A repeat only shows that the agent lives."""
        stat = process_stat(pid) if pid else None
        with self._memory.store.publishing() as journal:
            now, last = self._memory.clock(), journal.agents.get(session)
            asked = self._cut(request) or (last.request if last else None)
            if request and Gate(self._memory).refusal(journal, now):
                asked = None  # Nor the last one, which it is no longer working on.
            status = AgentStatus(
                id=session,
                agent=self._agent,
                project=self._memory.settings.project,
                state=state,
                request=asked,
                question=self._cut(question),
                options=tuple(filter(None, map(self._cut, options[:_OPTIONS]))),
                reason=self._cut(reason),
                since=now,
                seen=now,
                process=(host_name(), pid) if pid else None,
                started=stat.started if stat else None,
                approvals=tuple(approvals),
                turn_is_over=turn_is_over,
            )
            if last and request is None and replace(last, since=now).to_json() == status.to_json():
                status = replace(status, since=last.since)
            else:
                journal.events.add("agent", now, status.to_json())
            journal.agents.put(status)
            journal.changed = True

    def end(self, session: str, reason: str) -> AgentState | None:
        """Its turn or its session was ended from outside. Returns the state that this leaves."""
        with self._memory.store.publishing() as journal:
            now, status = self._memory.clock(), journal.agents.get(session)
            if status and not status.is_over:
                journal.agents.put(status := replace(status.ended(reason, now), seen=now))
                journal.events.add("agent", now, status.to_json())
                journal.changed = True
        return status.state if status else None

    def _cut(self, text: str | None) -> str | None:
        """Masked first, as half of a secret is no longer recognised."""
        clean = self._memory.cleaner.optional("text", text and text[: limits.FIELD_CHARS])
        return clean and (
            whole_start(text := " ".join(clean.split()), _TEXT_CHARS) or shorten(text, _TEXT_CHARS)
        )
