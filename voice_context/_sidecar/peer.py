"""What the sidecar holds for one client while it is connected."""

from voice_context._compaction.attempts import TurnBudget
from voice_context._context import VoiceContext
from voice_context._errors import InputError
from voice_context._records import Json
from voice_context._session import Session
from voice_context._text import checked_label
from voice_context._voice.injector import Injection
from voice_context._voice.tools import Tools

SESSIONS = 100
UNCONFIRMED_INJECTIONS = 16


class Peer:
    """A client's sessions, and the injections that it may still confirm."""

    def __init__(self, context: VoiceContext, *, may_write: bool) -> None:
        self.context = context
        self.may_write = may_write
        self._sessions: dict[str, Session] = {}
        self._offers: dict[str, dict[int, Injection]] = {}
        self._last_offer = 0
        self._turns: dict[str, tuple[str, TurnBudget]] = {}

    def open_session(self, id: str | None, *, owner: bool) -> Session:
        if len(self._sessions) >= SESSIONS:
            raise InputError(f"This connection has {SESSIONS} open sessions. Close one first.")
        if id is not None and checked_label("session", id) in self._sessions:
            raise InputError("That session is already open. Close it, or choose another id.")
        session = self.context.session(id, owner=owner)
        self._sessions[session.id] = session
        self._offers[session.id] = {}
        return session

    def session(self, id: str) -> Session:
        if id not in self._sessions:
            raise InputError("That session is not open on this connection. Call open_session.")
        return self._sessions[id]

    def tools(self, session: str | None) -> Tools:
        """The session's tools; without a session, the owner's."""
        return self.context.tools if session is None else self.session(session).tools

    def turn_budget(self, session: str, turn: str) -> TurnBudget:
        """The same one for as long as the client names the same turn."""
        if session not in self._turns or self._turns[session][0] != turn:
            self._turns[session] = (turn, self.session(session).begin_turn())
        return self._turns[session][1]

    def offer(self, session: str, injection: Injection | None) -> Json | None:
        """The injection as the client sees it, with the id that confirms it."""
        if injection is None:
            return None
        self._last_offer += 1
        offers = self._offers[session]
        offers[self._last_offer] = injection
        if len(offers) > UNCONFIRMED_INJECTIONS:
            del offers[min(offers)]
        return {
            "id": self._last_offer,
            "kind": injection.kind,
            "text": injection.text,
            "tokens": injection.tokens,
        }

    def confirm(self, session: str, id: int) -> None:
        injector = self.session(session).injector
        if id not in self._offers[session]:
            raise InputError(f"Injection {id} is not waiting to be confirmed in that session.")
        injector.confirm(self._offers[session].pop(id))

    def close_session(self, id: str) -> None:
        self.session(id).close()
        del self._sessions[id], self._offers[id]
        self._turns.pop(id, None)

    def close(self) -> None:
        for id in list(self._sessions):
            self.close_session(id)
