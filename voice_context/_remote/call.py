"""A call on a sidecar. Its requests are made from their table; here is what differs by distance."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, cast

from voice_context._api.anonymous import MovingCall
from voice_context._api.call import Call, Moment, call_id
from voice_context._api.operations import REQUESTS, Request, forward
from voice_context._base.background import shared
from voice_context._base.errors import InputError, VoiceContextError
from voice_context._base.masking.secrets import mask
from voice_context._base.problems import Problem, ProblemLog
from voice_context._base.records import Event, Injection, Json
from voice_context._base.settings import DEFAULT_ATTEMPTS, Settings
from voice_context._base.times import utc_now
from voice_context._engines.turn_budget import TurnBudget
from voice_context._remote.link import Link, OwnTime, apology, nothing
from voice_context._voice.tools import GUEST_REPLY, READING_TOOLS

_EACH_CONNECTION = 10**12  # Injections are numbered anew on each, so their ids here say which.
_NO_NEWS = ("turn", "injection", "tool_call", "problem", "session_started", "compaction")


@dataclass
class RemoteToolbox:
    link: Link
    session: str | None = None
    is_owners: bool = True
    report: Callable[[str, str, str], None] = lambda code, cause, lost: None

    def schemas(self) -> list[Json] | None:
        """The sidecar's. If it is away, the last that are known, so that a call can start."""
        if not self.is_owners:
            return []
        try:
            asyncio.get_running_loop()  # A loop must not wait.
        except RuntimeError:
            asked = self.link.read("list_tools", {"session": self.session}, nothing)
            return self.link.tools if asked is None else list(asked)
        return self.link.tools

    def answer(
        self, name: str, arguments: object, compact: bool = False, receipt: str | None = None
    ) -> Json:
        if not self.is_owners:
            return dict(GUEST_REPLY)
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        method, params = "call_tool", {"name": name, "arguments": given, "compact": bool(compact)}
        lost = receipt or os.urandom(4).hex()
        if self.session:
            method = REQUESTS["answer_tool"].wire_name
            params |= {"session": self.session, "receipt": lost}

        def give_up(error: VoiceContextError) -> Json:
            if not isinstance(error, InputError):  # The sidecar may yet answer, and log that.
                self.report(Problem.NO_ANSWER.code, str(error), lost)
            return apology(error)

        return dict(self.link.read(method, params, give_up, slow=str(name) not in READING_TOOLS))


class RemoteTurnBudget(TurnBudget):
    """The sidecar's engine compacts, under its cap. Without an answer the list stays as it is."""

    def __init__(self, call: Call) -> None:
        self._call, self._turn = call, os.urandom(8).hex()
        self._usage: Json | None = None
        self.attempts, self.max_attempts, self.retained = 0, DEFAULT_ATTEMPTS, None

    def preflight(self, messages: list[Any]) -> list[Any]:
        return self._compact("preflight", messages) or messages

    def before_request(self, messages: list[Any]) -> list[Any]:
        return self._compact("before_request", messages) or messages

    def after_overflow(self, messages: list[Any]) -> list[Any] | None:
        return self._compact("after_overflow", messages)

    def record_usage(self, usage: Any) -> None:
        usage = usage.model_dump() if hasattr(usage, "model_dump") else usage
        self._usage = dict(usage) if isinstance(usage, Mapping) else None

    def _compact(self, moment: Moment, messages: list[Any]) -> list[Any] | None:
        usage, self._usage = self._usage, None
        if not (reply := self._call.compact_messages(self._turn, moment, messages, usage, True)):
            return None
        self.attempts, self.max_attempts = reply["attempts"], reply["max_attempts"]
        self.retained = reply["retained"]
        return cast(list[Any] | None, reply["messages"])


class RemoteCall(Call):
    """The sidecar never hears of a guest's. After a reconnect the model is briefed again."""

    def __init__(
        self,
        link: Link,
        settings: Settings,
        id: str | None,
        *,
        owner: bool,
        anonymous: bool = False,
    ) -> None:
        self.id, self._link = call_id(id), link
        self._name: Json = {"session": self.id} | ({"anonymous": True} if anonymous else {})
        self.owner = self._is_open = owner is True
        self.settings, self.clock, self.workers = settings, utc_now, shared
        self.may_lose_replies, self._problems = True, ProblemLog(utc_now, mask)
        self.tools = self._remote_tools = RemoteToolbox(link, self.id, self.owner, self.report)
        if self.owner:
            link.open_session(self.id, self._name)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._link.close_session(self.id)

    def now(self) -> datetime:
        return OwnTime.now(UTC)

    def listen(self, ring: Callable[[], None]) -> Callable[[], None]:
        def hear(event: Event) -> None:
            if event.kind not in _NO_NEWS:
                ring()

        # The connection's events are not those of an anonymous call, which has no news.
        return (lambda: None) if "anonymous" in self._name else self._link.subscribe(hear)

    def begin_turn(self) -> TurnBudget:
        return RemoteTurnBudget(self)

    def report(self, code: str, cause: str, lost: str | None = None) -> None:
        # Logged here too, as the link may be the problem.
        if self._problems.is_news(Problem[code.upper()], cause, self.id) or lost:
            self._send(REQUESTS["report"], {"code": code, "cause": cause, "lost": lost})

    def answer_tool(
        self, name: str, receipt: str, arguments: Any = None, compact: bool = False
    ) -> Json:
        return self._remote_tools.answer(name, arguments, compact, receipt)

    def confirm_injection(self, id: int) -> None:
        self._send_about(id, "confirm_injection")

    def injection_sent(self, id: int, at: datetime) -> None:
        self.confirm_injection(id)  # Which a read token may send too.

    def injection_lost(self, id: int, code: str, cause: str) -> None:
        self._problems.is_news(Problem[code.upper()], cause, self.id)  # For this machine's log.
        self._send_about(id, "injection_lost", code=code, cause=cause)

    def _send_about(self, injection: int, request: str, **given: str) -> None:
        connection, id = divmod(injection, _EACH_CONNECTION)
        if connection == self._link.connections:
            self._send(REQUESTS[request], {"id": id, **given})

    def _send(self, request: Request, given: Json) -> Any:
        link, name, params = self._link, request.wire_name, given | self._name
        if request.manner == "stored" and self.owner:
            send = link.record if request.takes_a_key else link.write
            return request.result_from(send(name, params))
        if not self._is_open:
            return None
        if request.manner == "told":
            return link.tell(name, params)
        answer = request.result_from(link.read(name, params, nothing, slow=request.is_slow))
        if isinstance(answer, Injection):
            return replace(answer, id=link.connections * _EACH_CONNECTION + answer.id)
        return answer

    forward(REQUESTS, vars(), _send)


class RemoteAnonymousCall(MovingCall):
    """A connection is for one person, so once it is identified it moves to another."""

    def __init__(self, first: RemoteCall, connect_for: Callable[[str], Link]) -> None:
        super().__init__(first)
        self._connect_for = connect_for
        self._link: Link | None = None

    def identify(self, person: str) -> None:
        self._current.tools.schemas()  # A round trip, so that the sidecar has heard of the call.
        with ExitStack() as unused:
            link = unused.enter_context(closing(self._connect_for(person)))
            link.write("identify", {"call": self.id})
            if self._link is None:
                self._link = link
                unused.pop_all()
                self._move_to(RemoteCall(link, self.settings, self.id, owner=True))

    def clean_up(self) -> None:
        if self._link:
            self._link.close()
