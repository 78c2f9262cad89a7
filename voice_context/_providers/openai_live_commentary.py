"""Announcements on OpenAI Live: commentary, which its model puts into speech."""

from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json
from voice_context._providers.lull import Lull
from voice_context._providers.machine import Delivered, Effect, MemoryPort, OwnIds, dig

_ANSWER_SECONDS = 5  # The model hears much that it does not answer.


class Commentary:
    """Audio flows both ways all the time, so only the transcripts say that someone speaks."""

    def __init__(self, memory: MemoryPort) -> None:
        self._memory, self._ids, self._lull = memory, OwnIds(), Lull(memory.now)
        self._unanswered: Injection | None = None

    @property
    def is_free(self) -> bool:
        return self._lull.has_come

    def event(self, announcement: Injection) -> Json:
        self._unanswered = announcement
        self._lull.expect_reply()
        event = {"type": "session.commentary.append", "delegation_id": None}
        return event | {"event_id": self._ids.new(), "content": announcement.text}

    def sent(self, event_id: object) -> bool:
        return event_id in self._ids

    def hear(self, event: Json, cause: str) -> list[Effect]:
        """`cause` is the id of the client's event that it answers."""
        error, is_ours = dig(event, "error"), self.sent(cause)
        match event.get("type"):
            case "session.started":
                self._lull.sound()
            case "session.input_transcript.delta":
                self._lull.expect_reply(_ANSWER_SECONDS)
            case "session.output_transcript.delta":
                self._lull.replied()
            case "session.delegation.created" | "response.event":
                self._lull.expect_reply()
            case "error" if is_ours:
                self._memory.report_once(Problem.PROVIDER_REFUSED, str(error.get("message")))
                self._lull.failed()
            case "session.commentary.appended" if is_ours and self._unanswered:
                announcement, self._unanswered = self._unanswered, None
                self._lull.succeeded()
                return [Delivered(announcement)]
        return []
