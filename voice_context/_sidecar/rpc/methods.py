"""The JSON-RPC methods: each operation of a context, each request of a call, and a few more.

Methods that start with an underscore ship with our own page and client, and change with them.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field

from voice_context._api import views
from voice_context._api.call import Call, secret_call_id
from voice_context._api.context import VoiceContext
from voice_context._api.note_form import Seen, save_note
from voice_context._api.operations import OPERATIONS, REQUESTS, Grant, Order, checked_arguments
from voice_context._api.parts import parts_of
from voice_context._api.people import Census, anonymous_problems, is_a_stranger
from voice_context._api.session import Session, Tools
from voice_context._api.upkeep import (
    briefing_for,
    erase_person,
    export_lines,
    identify_call,
    reading_tools,
)
from voice_context._base import limits
from voice_context._base.errors import InputError
from voice_context._base.names import person_option, spelt_out
from voice_context._base.person import PersonKey
from voice_context._base.recent import Recent
from voice_context._base.records import Json, ListName, Role, Turn
from voice_context._base.settings import ToolName
from voice_context._base.text import checked_label
from voice_context._providers.registry import Api
from voice_context._sidecar.access import Caller
from voice_context._sidecar.calls import Calls
from voice_context._sidecar.relay.door import RelayOptions
from voice_context._sidecar.relay.sideband import attach_for
from voice_context._sidecar.rpc.jsonrpc import Code, RpcError, RpcRequest
from voice_context._sidecar.rpc.operators import ask_census
from voice_context._sidecar.tokens import is_name
from voice_context._voice.tools import Dialect

_LONGEST_WAIT_SECONDS = 365 * 86_400
SESSIONS = 100

NAME_SOMEONE = (
    "This connection names nobody. With a token for anyone, connect with the header "
    "Voice-Context-Person, or with ?person= in the URL."
)

F = TypeVar("F", bound=Callable[..., Any])
Number = Annotated[int | None, Field(ge=0, lt=2**63)]
Page = Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class Method:
    function: Callable[..., Any]
    grant: Grant
    order: Order
    of: str
    """Whose method it is: the `context`, the `call` that `session` names, or the `client`."""
    is_in_two_steps: bool = False
    """It runs on the loop as it arrives, and returns a function that does the rest in its turn."""


METHODS = {name: Method(e.method, e.grant, e.order, "context") for name, e in OPERATIONS.items()}
METHODS |= {e.wire_name: Method(e.method, e.grant, e.order, "call") for e in REQUESTS.values()}


def _method(
    name: str = "", *, grant: Grant = "read", order: Order = "reads", in_two_steps: bool = False
) -> Callable[[F], F]:
    def add(function: F) -> F:
        METHODS[name or function.__name__] = Method(function, grant, order, "client", in_two_steps)
        return function

    return add


def _needs_no_memory(method: Method, name: str, params: object) -> bool:
    """What a token for anyone can do before it names someone, such as carry anonymous calls."""
    is_in_a_call = isinstance(params, dict) and params.get("session") is not None
    return (
        method.of == "call"
        or name in ("open_session", "close_session", "attach", "list_tools", "list_people")
        or name in ("_page.whose", "_page.people")
        or (name in ("add_turn", "call_tool") and is_in_a_call)
    )


def _name_in(context: VoiceContext) -> str | None:
    return parts_of(context).memory.name


def _with_what_opens(reply: Json) -> Json:
    """A program can store under a name that no request can give."""
    for entry in reply["entries"]:
        name = entry["person"]
        entry["opens"] = is_name(name) and PersonKey.of(name).hex() == entry["id"]
    return reply


@dataclass(frozen=True)
class Subscription:
    """A result that the connection also acts on: it sends the events after `after`, or none."""

    after: int | None


class _Open(NamedTuple):
    call: Call
    session: Session
    """One for all its requests, since it keeps in order the turns that wait."""
    admission: ExitStack


class Client:
    """What the sidecar holds for one connection: whose it is, and its sessions."""

    def __init__(
        self, context: VoiceContext, caller: Caller, calls: Calls, relaying: RelayOptions
    ) -> None:
        self.context, self._caller = context, caller
        self._may_write = caller.claims.grant == "write"
        self._calls, self._relaying = calls, relaying
        self._sessions: dict[str, _Open] = {}
        self._last_dated: Recent[str, datetime] = Recent()

    def prepare(self, request: RpcRequest) -> tuple[Order, Callable[[], object]]:
        """In the order of arrival: check a request, and give the work to do in its turn."""
        if (method := METHODS.get(request.method)) is None:
            public = ", ".join(name for name in METHODS if name[0] != "_")
            raise RpcError(Code.METHOD_NOT_FOUND, f"No such method. There are: {public}.")
        if method.grant == "write" and not self._may_write:
            raise RpcError(Code.FORBIDDEN, f"{request.method} needs the write token.")
        params = request.params or {}
        if self._caller.has_no_memory and not _needs_no_memory(method, request.method, params):
            raise RpcError(Code.FORBIDDEN, NAME_SOMEONE)
        subject: object = self.context if method.of == "context" else self
        if method.of == "call" and isinstance(params, dict):
            params = dict(params)
            # What comes late for an anonymous call must not land in this connection's memory.
            is_anonymous = params.pop("anonymous", False) or self._caller.has_no_memory
            may_be_over = method.order == "writes" and not is_anonymous
            subject = self._call(params.pop("session", None), may_be_over=may_be_over)
            if "seconds_ago" in params:
                params["at"] = self._dated(subject.id, params.pop("seconds_ago"))
        given = checked_arguments(method.function, params)
        if isinstance(subject, Call) and request.method == "confirm_injection":
            now = parts_of(self.context).clock()  # It may yet wait behind a slow read.
            return method.order, partial(subject.injection_sent, given["id"], now)
        work = partial(getattr(subject, method.function.__name__), **given)
        return method.order, work() if method.is_in_two_steps else work

    def close(self) -> None:
        for id in list(self._sessions):
            self.close_session(id)()

    def _call(self, id: object, *, may_be_over: bool = False) -> Call:
        """What our own client stores may outlast its call. It never opens a guest's."""
        if isinstance(id, str) and id in self._sessions:
            return self._sessions[id].call
        if isinstance(id, str) and may_be_over:
            return Call(parts_of(self.context), id, owner=True, is_over=True)
        raise InputError(
            "Give a session that is open on this connection. Call open_session, or give add_turn "
            "the call's id as its label."
        )

    def _session(self, id: str) -> Session:
        return self._sessions[self._call(id).id].session

    def _dated(self, call: str, seconds_ago: object) -> datetime:
        """Never before the call's last, as rounding and the network's delays could make it."""
        if not (isinstance(seconds_ago, int) and 0 <= seconds_ago <= _LONGEST_WAIT_SECONDS):
            raise InputError("seconds_ago is not the age of a turn. Check the worker's clock.")
        at = parts_of(self.context).clock() - timedelta(seconds=seconds_ago)
        self._last_dated[call] = at = max(at, self._last_dated.get(call, at))
        return at

    def _refuse_unless_for_anyone(self) -> None:
        if not self._caller.claims.is_for_anyone:
            raise RpcError(Code.FORBIDDEN, "Listing people needs a token from `token --anyone`.")

    def _tools(self, session: str | None) -> Tools:
        if session is not None:
            return self._session(session).tools
        return self.context.tools if self._may_write else reading_tools(self.context)

    @_method(grant="write", order="writes", in_two_steps=True)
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
            return partial(self.context.add_turn, role, text, label, speaker, **turn)
        return partial(self._session(session).add_turn, role, text, speaker, **turn)

    @_method()
    def list_tools(self, format: Dialect = "json-schema", session: str | None = None) -> list[Json]:
        return self._tools(session).declarations(format)

    @_method(order="none", in_two_steps=True)  # An engine's tool may be slow.
    def call_tool(
        self,
        name: str,
        arguments: Json | str | None = None,
        session: str | None = None,
        compact: bool = False,
    ) -> Callable[[], Json]:
        return partial(self._tools(session).call, name, arguments, compact=compact)

    @_method(in_two_steps=True)
    def open_session(
        self, session: str | None = None, owner: bool = True, anonymous: bool = False
    ) -> Callable[[], Json]:
        if len(self._sessions) >= SESSIONS:
            raise InputError(f"This connection has {SESSIONS} open sessions. Close one first.")
        session = None if session is None else checked_label("session", session)
        if session in self._sessions:
            raise InputError("That session is already open. Close it, or choose another id.")
        if anonymous := owner and (anonymous or self._caller.has_no_memory):
            # Else it could open someone else's by its id.
            if not self._may_write or self._caller.claims.person:
                why = "An anonymous call needs the sidecar's write token, or one for anyone."
                raise RpcError(Code.FORBIDDEN, why)
            session = session or secret_call_id()
        with ExitStack() as admission:
            admitted = self._calls.admitted(self._caller, "rpc", session, anonymous=anonymous)
            place = admission.enter_context(admitted)
            place.call = call = parts_of(self.context).open_call(
                session, owner=owner, anonymous=anonymous, may_write=self._may_write
            )
            self._sessions[call.id] = _Open(call, Session(call), admission.pop_all())
        return lambda: {"session": call.id, "owner": call.owner}

    @_method(in_two_steps=True)
    def close_session(self, session: str) -> Callable[[], None]:
        call = self._call(session)
        self._sessions.pop(session).admission.close()

        def close() -> None:
            call.close()
            call.workers.writes.submit(call.clean_up, call)

        return close

    @_method(grant="write", order="writes")
    def identify(self, call: str) -> Json:
        """The call may be on any sidecar that shares the place."""
        if self._caller.is_nobody:
            raise RpcError(Code.FORBIDDEN, NAME_SOMEONE)
        id = checked_label("call", call)
        moved = identify_call(self.context, id, with_zone=bool(self._caller.timezone))
        return {"call": id, "moved": moved}

    @_method()
    def briefing(self, tools: list[ToolName] | None = None) -> Json:
        """For a model that has those of our `tools`."""
        told = briefing_for(self.context, tools or ())
        return {"text": told.text if told else "", "tokens": told.tokens if told else 0}

    @_method(order="none")  # It can be long.
    def export(self) -> list[Json]:
        return list(export_lines(self.context))

    @_method(grant="write", order="writes")
    def erase(self) -> int:
        if parts_of(self.context).settings.person is None:
            why = "erase is for a named person. For the memory that has no name, use forget."
            raise RpcError(Code.FORBIDDEN, why)
        return erase_person(self.context)

    @_method(order="none")
    def list_people(
        self, after: str = "", limit: Annotated[int, Field(ge=1, le=limits.HITS)] = 100
    ) -> Json:
        self._refuse_unless_for_anyone()
        return Census(self.context).by_id(after, limit)

    @_method(grant="write", order="none")  # It waits for the provider.
    async def attach(
        self,
        call_id: str,
        api_key: str,
        api: Api = "realtime",
        inject: bool = True,
        transcribe: bool = False,
        tools: bool = True,
    ) -> None:
        """It takes no URL: the sidecar connects only to its own upstream."""
        given = {"api_key": api_key, "api": api, "inject": inject, "transcribe": transcribe}
        await attach_for(self._calls, self._relaying, self._caller, call_id, tools=tools, **given)

    @_method()
    def subscribe(self, after: Number = None) -> Subscription:
        return Subscription(self._last_seq() if after is None else after)

    @_method()
    def unsubscribe(self) -> Subscription:
        return Subscription(None)

    @_method()
    def _last_seq(self) -> int:
        return views.last_seq(self.context)

    @_method()
    def _paused(self) -> bool:
        return self.context.paused

    # The page's own. It changes everything else through the public operations.

    @_method("_page.save_note", grant="write", order="writes")
    def page_save_note(
        self,
        text: str,
        topic: str | None = None,
        id: str | None = None,
        version: Number = None,
        has_ended: bool = False,
        rivals: list[str] | None = None,
    ) -> Json:
        return save_note(self.context, text, topic, Seen(id, version, has_ended, rivals or ()))

    @_method("_page.whose")
    def page_whose(self) -> Json:
        """It reads nothing, so the page can say this while the store is down."""
        name = None if self._caller.has_no_memory else _name_in(self.context)
        return {
            "person": name and spelt_out(name),
            "option": name and person_option(name),
            "is_operator": self._caller.claims.is_for_anyone,
        }

    @_method("_page.people", order="none")
    async def page_people(
        self, search: Annotated[str, Field(max_length=limits.QUERY_CHARS)] = "", page: Page = 1
    ) -> Json:
        self._refuse_unless_for_anyone()
        named = (each.context for each in self._calls.live if not each.is_anonymous)
        calling = set(filter(None, map(_name_in, named)))

        def listing(census: Census) -> Json:
            return _with_what_opens(census.listing(search, page, calling)) | {
                "anonymous_problems": anonymous_problems(self.context),
                "now": parts_of(self.context).clock().timestamp(),
            }

        return await ask_census(self.context, listing)

    @_method("_page.similar", order="none")
    async def page_similar(self) -> Json:
        self._refuse_unless_for_anyone()
        name = _name_in(self.context) or ""
        return _with_what_opens(await ask_census(self.context, lambda each: each.similar(name)))

    @_method("_page.state")
    def page_state(self, after: Number = None) -> Json:
        state = views.state(self.context, after)
        return state | {
            "person": self.page_whose()["person"],
            "may_write": self._may_write,
            "solo": parts_of(self.context).is_solo,
            "is_a_stranger": state["from_journal"] and is_a_stranger(self.context),
        }

    @_method("_page.find")
    def page_find(
        self, phrase: str, limit: Annotated[int, Field(ge=1, lt=limits.HITS)] = 12
    ) -> Json:
        return views.find(self.context, phrase, limit)

    @_method("_page.record")
    def page_record(self, id: str, version: Number = None) -> Json:
        return views.record(self.context, id, version)

    @_method("_page.listing")
    def page_listing(
        self,
        name: ListName,
        page: Page = 1,
        ended: bool = False,
        call: str | None = None,
        turn: str | None = None,
        around: str | None = None,
        keep: list[int] | None = None,
    ) -> Json:
        return views.listing(
            self.context,
            name,
            page,
            ended=ended,
            call=call,
            turn=turn,
            around=around,
            keep=keep or (),
        )
