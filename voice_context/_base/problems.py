"""Every way in which we go on with less than full memory. docs/calls.md lists the codes."""

import hashlib
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from enum import Enum, unique

from voice_context._base.measures import measure
from voice_context._base.times import Clock

NAME_CALLERS = (
    "If every call is yours, run serve --solo. If not, make a token with token --anyone --grant "
    "relay, and name each caller: /relay/TOKEN/for/PERSON/…"
)
HOW_TO_LEARN = (
    "To turn talk into notes, name a model under [summariser] in voice-context.toml, and run "
    "serve --learn or set learn_notes = true. That sends the talk to the model."
)

log = logging.getLogger("voice_context")


@unique
class Problem(Enum):
    """The name, in lower case, is its code. The value opens its message, and a cause follows."""

    # What is recorded.
    NOT_RECORDED = "Part of the call was not recorded"
    RECORD_WAITING = "Part of the call had to wait for the store"
    NO_TRANSCRIPT = "What the person says is not being recorded"
    TAKEN_FOR_A_PROMPT = "Typed text was taken for the app's own prompt, and not recorded"

    # Whose call it is.
    ANONYMOUS = "A call named nobody, so it remembers only its own talk"
    NOT_IDENTIFIED = "This call was not given to that person"
    REVOKED = "This call goes on without memory"
    NOT_RESUMED = "This call starts afresh, and is not resumed"

    # What the model is told.
    NO_ANSWER = "The turn goes on without memory"
    NOT_INJECTED = "Nothing was injected"
    NOT_DELIVERED = "An injection did not reach the model"
    NOT_RECALLED = "Nothing was recalled"
    NO_INJECTIONS = "This call gets no injections"
    ONLY_IN_REPLIES = "This call gets news only in tool replies"
    NO_TOOLS = "The model cannot call our tools"
    TOOL_FAILED = "A tool call failed"
    APP_ANSWERED = "The app answered one of our tools itself"

    # The provider's connection.
    CALL_REFUSED = "A call was refused"
    REQUEST_FAILED = "A request to the model failed"
    PASSED_THROUGH = "This call passes through unchanged, without memory"
    TOO_LARGE = "Part of a very large message passed unread"
    MAY_BE_LOCKED = "This call may not get our tools, briefing and --transcribe"
    PROVIDER_REFUSED = "The provider refused one of our events"
    CLOSED_ON_INJECTION = "The provider closed the call just after an injection"
    SIDEBAND_LOST = "If this call goes on, it has no memory until it is attached again"
    RELAY_FAULT = "The relay went on without memory"

    # A host's message list.
    NOT_COMPACTED = "Nothing was compacted"
    ENGINE_FAILED = "The context engine failed"
    BAD_SETTING = "A setting was not used"

    # The store, and work in the background.
    STORE_FAULT = "The store needs attention"
    NOT_WATCHED = "Changes are seen late"
    NOT_SUMMARISED = "Talk was not summarised"
    SUMMARISER_FAILED = "Summarised without the model"
    NOT_LEARNED = "Nothing was learned from some talk, which will be tried again"
    NO_SEMANTIC_SEARCH = "Going on without semantic search"
    RETENTION_HELD = "Old records were not removed"

    HOST = ""
    """What a host says in its own words, through `LiveCall.report`."""

    @property
    def code(self) -> str:
        return self.name.lower()

    def because(self, cause: str) -> str:
        return f"{self.value}: {cause}" if self.value else cause

    def to_json(self, cause: str, session: str | None = None) -> dict[str, str | None]:
        return {"session": session, "code": self.code, "message": self.because(cause)}


def id_for_the_log(call: str, *, is_secret: bool) -> str:
    """An anonymous call's id is a secret, as whoever has it can claim the call."""
    if is_secret:
        call = f"sha256:{hashlib.sha256(call.encode(errors='replace')).hexdigest()[:12]}"
    return f"{call!r:.80}"


class ProblemLog:
    def __init__(self, clock: Clock, masked: Callable[[str], str]) -> None:
        self._clock, self._masked = clock, masked
        self.has_secret_ids = False
        self._told: dict[tuple[str | None, str], datetime] = {}

    def begin(self, session: str | None) -> None:
        """A host may give every call the same id, and each is to be warned of."""
        self._told = {key: at for key, at in self._told.items() if key[0] != session}

    def is_news(self, problem: Problem, cause: str, session: str | None = None) -> bool:
        """News is logged. A message is news once a minute in each call. Outside any call, it is
        not news if a call has had it in that minute."""
        measure("problems", problem.code)
        now, message = self._clock(), problem.because(cause)
        recent = {key: at for key, at in self._told.items() if now - at < timedelta(minutes=1)}
        if (session, message) in recent:
            return False
        self._told = {(None, message): now} | recent | {(session, message): now}
        whose = f" in {id_for_the_log(session, is_secret=self.has_secret_ids)}" if session else ""
        log.warning("%s", self._masked(f"{message} ({problem.code}{whose})"))
        return True
