"""The JSON-RPC methods: every operation of the context, and what a connection adds to those.

Methods that start with an underscore ship with our own page and client, and change with them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial, wraps
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from voice_context._api import views
from voice_context._api.context import VoiceContext
from voice_context._api.operations import OPERATIONS, Order, parameters_of
from voice_context._api.session import Session
from voice_context._base import limits
from voice_context._base.errors import InputError
from voice_context._base.records import Json, ListName, Role, Turn
from voice_context._base.text import checked_label, printable, shorten
from voice_context._engines.turn_budget import TurnBudget
from voice_context._sidecar.relay.sideband import Api, Attach
from voice_context._sidecar.rpc.jsonrpc import Code, RpcError, RpcRequest
from voice_context._voice.injector import Injection
from voice_context._voice.tools import Dialect, Tools

SESSIONS = 100
UNCONFIRMED_INJECTIONS = 16

F = TypeVar("F", bound=Callable[..., Any])
Number = Annotated[int | None, Field(ge=0, lt=2**63)]
Moment = Literal["preflight", "before_request", "after_tool_result", "after_overflow"]


@dataclass(frozen=True)
class Method:
    function: Callable[..., Any]
    needs_write: bool
    order: Order


METHODS = {
    name: Method(op.method, op.grant == "write", op.order) for name, op in OPERATIONS.items()
}


def _method(
    name: str = "", *, needs_write: bool = False, order: Order = "reads"
) -> Callable[[F], F]:
    def add(function: F) -> F:
        METHODS[name or function.__name__] = Method(function, needs_write, order)
        return function

    return add


@dataclass(frozen=True)
class Subscription:
    """A result that the connection also acts on: it sends the events after `after`, or none."""

    after: int | None


class Client:
    """What the sidecar holds for one connection: its sessions, and the injections on offer.

    A method that is not a read only looks up its session, and returns a function. That does the
    work in its turn, by which time the session may have closed.
    """

    def __init__(self, context: VoiceContext, *, may_write: bool, attach: Attach) -> None:
        self._attach = attach
        self._context, self._may_write = context, may_write
        self._sessions: dict[str, Session] = {}
        self._offers: dict[str, dict[int, Injection]] = {}
        self._last_offer = 0
        self._turns: dict[str, tuple[str, TurnBudget]] = {}

    def prepare(self, request: RpcRequest) -> tuple[Order, Callable[[], object]]:
        """In the order of arrival: check a request, and give the call to make in its turn."""
        if (method := METHODS.get(request.method)) is None:
            public = ", ".join(name for name in METHODS if name[0] != "_")
            raise RpcError(Code.METHOD_NOT_FOUND, f"No such method. There are: {public}.")
        if method.needs_write and not self._may_write:
            raise RpcError(Code.FORBIDDEN, f"{request.method} needs the write token.")
        model = parameters_of(method.function)
        try:
            given = dict(model.model_validate(request.params or {}))
        except ValidationError as error:
            problem = error.errors()[0]
            cause = "Give the parameters by name, in an object"
            if problem["loc"]:
                cause = f"{problem['loc'][0]!r:.80}: {problem['msg']}"
            takes = f"{request.method} takes {', '.join(model.model_fields) or 'no parameters'}"
            raise RpcError(Code.INVALID_PARAMS, f"{cause}. {takes}.") from None
        if "path" in given:  # Any text but None keeps the writer from opening it.
            given["text"] = given["text"] or ""
        if (operation := OPERATIONS.get(request.method)) and operation.method is method.function:
            return method.order, partial(getattr(self._context, request.method), **given)
        call = partial(method.function, self, **given)
        return method.order, call if method.order == "reads" else call()

    def close(self) -> None:
        for id in list(self._sessions):
            self.close_session(id)

    def _session(self, id: str) -> Session:
        if id not in self._sessions:
            raise InputError("That session is not open on this connection. Call open_session.")
        return self._sessions[id]

    def _tools(self, session: str | None) -> Tools:
        tools = self._context.tools if session is None else self._session(session).tools
        return tools if self._may_write else tools._reading_only()

    @_method(needs_write=True, order="writes")
    def add_turn(
        self,
        role: Role,
        text: str,
        session: str | None = None,
        label: str = "default",
        speaker: str | None = None,
        interrupted: bool = False,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Callable[[], Turn | None]:
        turn: Json = {"interrupted": interrupted, "at": at, "source": source, "key": key}
        # An unknown session is an error, not a label: it may be a guest's from before a reconnect.
        if session is None:
            return partial(self._context.add_turn, role, text, label, speaker, **turn)
        return partial(self._session(session).add_turn, role, text, speaker, **turn)

    @_method(needs_write=True, order="writes")
    @wraps(add_turn, assigned=())
    def _add_turn(self, **turn: Any) -> Callable[[], Turn | None]:
        """Our client opens no guest's session, and its turns may outlast their call."""
        if turn["session"] not in self._sessions:
            turn |= {"session": None, "label": turn["session"]}
        add = self.add_turn(**turn)

        def add_or_raise() -> Turn | None:
            if (added := add()) is None:
                self._last_seq()  # A session hides an outage. This raises, so the client retries.
            return added

        return add_or_raise

    @_method(needs_write=True, order="writes")
    def _keep_result(
        self,
        session: str,
        subject: str,
        text: str,
        source: str | None = None,
        key: str | None = None,
    ) -> Callable[[], None]:
        if not (call := self._session(session)).owner:
            raise InputError("Nothing of a guest's session is recorded.")
        return partial(call._keep_result, subject, text, None, source, key)

    @_method(needs_write=True, order="writes")
    def _mark_interrupted(self, session: str, id: str) -> Callable[[], None]:
        return partial(self._session(session)._mark_interrupted, id)

    @_method()
    def list_tools(self, format: Dialect = "json-schema", session: str | None = None) -> list[Json]:
        return self._tools(session).declarations(format)

    @_method(order="none")  # An engine's tool may be slow.
    def call_tool(
        self,
        name: str,
        arguments: Json | str | None = None,
        session: str | None = None,
        compact: bool = False,
    ) -> Callable[[], Json]:
        return partial(self._tools(session).call, name, arguments, compact=compact)

    @_method()
    def open_session(self, session: str | None = None, owner: bool = True) -> Json:
        if len(self._sessions) >= SESSIONS:
            raise InputError(f"This connection has {SESSIONS} open sessions. Close one first.")
        if session is not None and checked_label("session", session) in self._sessions:
            raise InputError("That session is already open. Close it, or choose another id.")
        opened = self._context.session(session, owner=owner)
        self._sessions[opened.id], self._offers[opened.id] = opened, {}
        return {"session": opened.id, "owner": opened.owner}

    @_method()
    def close_session(self, session: str) -> None:
        self._session(session).close()
        del self._sessions[session], self._offers[session]
        self._turns.pop(session, None)

    @_method()
    def note_speech(self, session: str) -> None:
        self._session(session).injector.note_speech()

    @_method()
    def next_injection(self, session: str) -> Json | None:
        return self._offer(session, self._session(session).injector.next_injection())

    @_method()
    def current_block(
        self, session: str, about: str | None = None, prompt: list[str | None] | None = None
    ) -> Json | None:
        return self._offer(session, self._session(session).injector.current_block(about, prompt))

    def _offer(self, session: str, injection: Injection | None) -> Json | None:
        """The injection as the client sees it, with the id that confirms it."""
        if injection is None:
            return None
        self._last_offer = id = self._last_offer + 1
        (offers := self._offers[session])[id] = injection
        if len(offers) > UNCONFIRMED_INJECTIONS:
            del offers[min(offers)]
        return {
            "id": id,
            "kind": injection.kind,
            "text": injection.text,
            "tokens": injection.tokens,
        }

    @_method()
    def confirm_injection(self, session: str, id: int) -> None:
        injector = self._session(session).injector
        if id not in self._offers[session]:
            raise InputError(f"Injection {id} is not waiting to be confirmed in that session.")
        injector.confirm(self._offers[session].pop(id))

    @_method()
    def reset_injector(self, session: str) -> None:
        self._session(session).injector.reset()

    @_method()
    def _tell_ahead(self, session: str) -> None:
        self._session(session).injector._tell_ahead()

    @_method(needs_write=True)
    def _report(self, session: str, message: str) -> None:
        self._session(session)._report(shorten(message, limits.LABEL_CHARS))

    @_method(needs_write=True, order="none")  # It records what it drops.
    def compact_messages(
        self,
        session: str,
        turn: str,
        moment: Moment,
        messages: list[Any],
        usage: Json | None = None,
    ) -> Callable[[], list[Any] | None]:
        if session not in self._turns or self._turns[session][0] != turn:
            self._turns[session] = (turn, self._session(session).begin_turn())
        budget = self._turns[session][1]

        def compact() -> list[Any] | None:
            budget.record_usage(usage)
            shorter: list[Any] | None = getattr(budget, moment)(messages)
            return None if shorter == messages else shorter

        return compact

    @_method(needs_write=True, order="none")
    @wraps(compact_messages, assigned=())
    def _compact(self, **given: Any) -> Callable[[], Json]:
        compact, (_, turn) = self.compact_messages(**given), self._turns[given["session"]]
        return lambda: {
            "messages": compact(),
            "counts": [turn.attempts, turn.max_attempts, turn.retained],
        }

    @_method(needs_write=True, order="none")  # It waits for the provider.
    def attach(
        self,
        call_id: str,
        api_key: str,
        api: Api = "realtime",
        inject: bool = True,
        transcribe: bool = False,
    ) -> Callable[[], None]:
        """It takes no URL: the sidecar connects only to its own upstream."""
        return partial(self._attach, call_id, api_key, api, inject, transcribe)

    @_method()
    def subscribe(self, after: Number = None) -> Subscription:
        return Subscription(self._last_seq() if after is None else after)

    @_method()
    def unsubscribe(self) -> Subscription:
        return Subscription(None)

    @_method()
    def _last_seq(self) -> int:
        return views.last_seq(self._context)

    @_method()
    def _paused(self) -> bool:
        return self._context.paused

    # The page only reads with these. It changes things through the public operations.

    @_method("_page.state")
    def page_state(self, after: Number = None) -> Json:
        person = self._context._settings.person
        whose = {"may_write": self._may_write, "person": person and shorten(printable(person), 24)}
        return views.state(self._context, after) | whose

    @_method("_page.find")
    def page_find(
        self, phrase: str, limit: Annotated[int, Field(ge=1, lt=limits.HITS)] = 12
    ) -> Json:
        return views.find(self._context, phrase, limit)

    @_method("_page.record")
    def page_record(self, id: str, version: Number = None) -> Json:
        return views.record(self._context, id, version)

    @_method("_page.listing")
    def page_listing(
        self,
        name: ListName,
        page: Annotated[int, Field(ge=1)] = 1,
        ended: bool = False,
        call: str | None = None,
        turn: str | None = None,
    ) -> Json:
        return views.listing(self._context, name, page, ended=ended, call=call, turn=turn)
