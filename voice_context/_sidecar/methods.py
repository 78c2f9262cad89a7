"""The JSON-RPC methods. Each is a model of its parameters that knows how to carry itself out."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from voice_context._records import HitType, Item, Json, Role, Turn
from voice_context._sidecar import page_data
from voice_context._sidecar.jsonrpc import Code, Request, RpcError
from voice_context._sidecar.peer import Peer

BoundWrite = Callable[[], Item | Turn | None]


class Method(BaseModel):
    # Strict, so that `"owner": "no"` or a misspelt name is refused rather than guessed at.
    model_config = ConfigDict(strict=True, extra="forbid")


class Read(Method):
    """Never takes the store's lock. The read token is enough, but for `CompactMessages`."""

    @abstractmethod
    def run(self, peer: Peer) -> object:
        """The result. This runs on a thread, after the connection's earlier reads."""


class Write(Method):
    """May wait for the store's lock. Needs the write token."""

    @abstractmethod
    def bind(self, peer: Peer) -> BoundWrite:
        """The call to make when its turn comes, by which time its session may have closed."""


class Record(Write):
    at: AwareDatetime | None = Field(default=None, strict=False)  # JSON has no datetime type.
    source: str | None = None
    key: str | None = None


class AddDraft(Record):
    name: str
    summary: str | None = None
    path: str | None = None
    text: str | None = None

    def bind(self, peer: Peer) -> BoundWrite:
        # Any text but None keeps the writer from opening `path`, which came over the network.
        self.text = self.text or ""
        return partial(peer.context.add_draft, **dict(self))


class CloseDraft(Record):
    name: str

    def bind(self, peer: Peer) -> BoundWrite:
        return partial(peer.context.close_draft, **dict(self))


class SetPending(Record):
    what: str
    kind: str = "other"
    where: str | None = None

    def bind(self, peer: Peer) -> BoundWrite:
        return partial(peer.context.set_pending, **dict(self))


class ClearPending(Record):
    outcome: Literal["done", "cancelled"] = "done"
    id: str | None = None

    def bind(self, peer: Peer) -> BoundWrite:
        return partial(peer.context.clear_pending, **dict(self))


class AddResult(Record):
    subject: str
    task_id: str | None = None
    text: str | None = None

    def bind(self, peer: Peer) -> BoundWrite:
        return partial(peer.context.add_result, **dict(self))


class AddTurn(Record):
    role: Role
    text: str
    session: str | None = None
    label: str = "default"
    speaker: str | None = None
    interrupted: bool = False

    def bind(self, peer: Peer) -> BoundWrite:
        # An unknown session is an error, not a label: it may be a guest's from before a reconnect.
        turn = self.model_dump(exclude={"session", "label"})
        if self.session is None:
            return partial(peer.context.add_turn, session=self.label, **turn)
        return partial(peer.session(self.session).add_turn, **turn)


class Pause(Write):
    def bind(self, peer: Peer) -> BoundWrite:
        return peer.context.pause


class Resume(Write):
    def bind(self, peer: Peer) -> BoundWrite:
        return peer.context.resume


class RecentContext(Read):
    about: str | None = None

    def run(self, peer: Peer) -> Json:
        return peer.context.recent_context(self.about)


class Search(Read):
    query: str
    limit: int = 10
    since: AwareDatetime | None = Field(default=None, strict=False)
    until: AwareDatetime | None = Field(default=None, strict=False)
    session: str | None = None
    type: HitType | None = None

    def run(self, peer: Peer) -> list[Json]:
        return [hit.to_json() for hit in peer.context.search(**dict(self))]


class ListTools(Read):
    format: Literal["gemini", "openai", "json-schema"] = "json-schema"
    session: str | None = None

    def run(self, peer: Peer) -> list[Json]:
        return peer.tools(self.session).declarations(self.format)


class CallTool(Read):
    name: str
    arguments: Json | str | None = None  # OpenAI hands them over as a JSON string.
    session: str | None = None

    def run(self, peer: Peer) -> Json:
        return peer.tools(self.session).call(self.name, self.arguments)


class OpenSession(Read):
    session: str | None = None
    owner: bool = True

    def run(self, peer: Peer) -> Json:
        session = peer.open_session(self.session, owner=self.owner)
        return {"session": session.id, "owner": session.owner}


class InSession(Read):
    session: str


class CloseSession(InSession):
    def run(self, peer: Peer) -> None:
        peer.close_session(self.session)


class NoteSpeech(InSession):
    def run(self, peer: Peer) -> None:
        peer.session(self.session).injector.note_speech()


class NextInjection(InSession):
    def run(self, peer: Peer) -> Json | None:
        return peer.offer(self.session, peer.session(self.session).injector.next_injection())


class CurrentBlock(InSession):
    about: str | None = None

    def run(self, peer: Peer) -> Json | None:
        return peer.offer(
            self.session, peer.session(self.session).injector.current_block(self.about)
        )


class CompactMessages(InSession):
    """It records what it drops, in the background, so it needs the write token."""

    turn: str
    moment: Literal["preflight", "before_request", "after_tool_result", "after_overflow"]
    messages: list[Any]
    usage: Json | None = None

    def run(self, peer: Peer) -> list[Any] | None:
        budget = peer.turn_budget(self.session, self.turn)
        budget.record_usage(self.usage)
        shorter: list[Any] | None = getattr(budget, self.moment)(self.messages)
        return None if shorter == self.messages else shorter


class ConfirmInjection(InSession):
    id: int

    def run(self, peer: Peer) -> None:
        peer.confirm(self.session, self.id)


class ResetInjector(InSession):
    def run(self, peer: Peer) -> None:
        peer.session(self.session).injector.reset()


@dataclass(frozen=True)
class Subscription:
    """A result that the connection also acts on: it sends the events after `after`, or none."""

    after: int | None


class Subscribe(Read):
    after: int | None = Field(default=None, ge=0, lt=2**63)

    def run(self, peer: Peer) -> Subscription:
        return Subscription(peer.context._store.last_seq() if self.after is None else self.after)


class Unsubscribe(Read):
    def run(self, peer: Peer) -> Subscription:
        return Subscription(None)


class PageState(Read):
    after: int | None = Field(default=None, ge=0, lt=2**63)

    def run(self, peer: Peer) -> Json:
        return page_data.state(peer.context._store, self.after) | {"may_write": peer.may_write}


class PageFind(Read):
    phrase: str

    def run(self, peer: Peer) -> Json:
        return page_data.find(peer.context._recall, self.phrase)


class PageRecord(Read):
    id: str
    version: int | None = Field(default=None, ge=1, lt=2**63)

    def run(self, peer: Peer) -> Json:
        return page_data.record(peer.context._store, self.id, self.version)


METHODS: dict[str, type[Read | Write]] = {
    "add_draft": AddDraft,
    "close_draft": CloseDraft,
    "set_pending": SetPending,
    "clear_pending": ClearPending,
    "add_result": AddResult,
    "add_turn": AddTurn,
    "pause": Pause,
    "resume": Resume,
    "recent_context": RecentContext,
    "search": Search,
    "list_tools": ListTools,
    "call_tool": CallTool,
    "open_session": OpenSession,
    "close_session": CloseSession,
    "note_speech": NoteSpeech,
    "next_injection": NextInjection,
    "current_block": CurrentBlock,
    "confirm_injection": ConfirmInjection,
    "reset_injector": ResetInjector,
    "compact_messages": CompactMessages,
    "subscribe": Subscribe,
    "unsubscribe": Unsubscribe,
}
# Private: these ship with the page, and change with it.
_PAGE_METHODS: dict[str, type[Read]] = {
    "_page.state": PageState,
    "_page.find": PageFind,
    "_page.record": PageRecord,
}


def method_of(request: Request, *, may_write: bool) -> Read | Write:
    """The requested method with its parameters checked. Raises `RpcError`."""
    method = METHODS.get(request.method) or _PAGE_METHODS.get(request.method)
    if method is None:
        raise RpcError(Code.METHOD_NOT_FOUND, f"No such method. There are: {', '.join(METHODS)}.")
    if issubclass(method, Write | CompactMessages) and not may_write:
        raise RpcError(Code.FORBIDDEN, f"{request.method} needs the write token.")
    try:
        return method.model_validate(request.params or {})
    except ValidationError as error:
        takes = f"{request.method} takes {', '.join(method.model_fields) or 'no parameters'}"
        raise RpcError(Code.INVALID_PARAMS, f"{_first_problem(error)}. {takes}.") from None


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    if not problem["loc"]:
        return "Give the parameters by name, in an object"
    return f"{problem['loc'][0]!r:.80}: {problem['msg']}"
