"""A live conversation on a sidecar. As with a local one, no fault in it raises."""

import asyncio
import logging
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, cast

from voice_context._api.session import SessionBase
from voice_context._base.background import off_loop
from voice_context._base.records import Event, Json, NewTurn, Turn
from voice_context._engines.turn_budget import DEFAULT_ATTEMPTS, TurnBudget
from voice_context._remote.link import Link, apology, nothing
from voice_context._voice.injector import Injection
from voice_context._voice.tools import GUEST_REPLY, QUICK_TOOLS, Dialect, declare

_EACH_CONNECTION = 10**12  # Injections are numbered anew on each, so their numbers say which.
_NO_NEWS = ("turn", "injection", "tool_call", "problem", "session_started", "compaction")

log = logging.getLogger("voice_context")


class RemoteTools:
    def __init__(
        self, link: Link, session: str | None, *, allowed: bool, lane: Hashable = None
    ) -> None:
        self._lane = lane
        self._link, self._session, self._allowed = link, session, allowed

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each["name"] for each in self.declarations("json-schema"))

    def declarations(self, dialect: Dialect) -> list[Json]:
        """The sidecar's. If it is away, this release's usual ones, so that a call can start."""
        if not self._allowed:
            return []
        try:
            asyncio.get_running_loop()  # A loop must not wait, so it gets the last that are known.
            known = self._link.tools
        except RuntimeError:
            known = self._link.read(
                "list_tools", {"session": self._session}, lambda _: self._link.tools
            )
        return declare(dialect, known)

    def call(
        self, name: str, arguments: Mapping[str, Any] | str | None = None, *, compact: bool = False
    ) -> Json:
        if not self._allowed:
            return dict(GUEST_REPLY)
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        params: Json = {"name": name, "arguments": given, "session": self._session}
        params["compact"] = compact or None  # An older sidecar does not know it.
        return dict(self._link.read("call_tool", params, apology, slow=name not in QUICK_TOOLS))

    async def call_async(
        self, name: str, arguments: Mapping[str, Any] | str | None = None, *, compact: bool = False
    ) -> Json:
        lane = None if name in QUICK_TOOLS else self._lane
        return await off_loop(partial(self.call, name, arguments, compact=compact), lane)


class RemoteInjector:
    """After a reconnect the model is briefed again, as the sidecar no longer knows what it had."""

    def __init__(self, link: Link, session: str, *, allowed: bool) -> None:
        self._link, self._in, self._allowed = link, {"session": session}, allowed

    def next_injection(self) -> Injection | None:
        return self._offer("next_injection")

    def current_block(
        self, about: str | None = None, prompt: Sequence[str | None] | None = None
    ) -> Injection | None:
        return self._offer(
            "current_block", about=about, prompt=None if prompt is None else [*prompt]
        )

    def confirm(self, injection: Injection) -> None:
        connection, id = divmod(injection._number, _EACH_CONNECTION)
        if connection == self._link.connections:
            self._tell("confirm_injection", id=id)

    def note_speech(self) -> None:
        self._tell("note_speech")

    def reset(self) -> None:
        self._tell("reset_injector")

    def _note_turn(self, text: str) -> None:
        """The sidecar notes a turn when it records it."""

    def _continue(self, earlier: object) -> None:
        """The model is briefed again, which does no harm."""

    def _tell_ahead(self) -> None:
        self._tell("_tell_ahead")

    def _tell(self, method: str, **params: object) -> None:
        if self._allowed:
            self._link.tell(method, self._in | params)

    def _offer(self, method: str, **params: object) -> Injection | None:
        if not (self._allowed and (offer := self._link.read(method, self._in | params, nothing))):
            return None
        number = self._link.connections * _EACH_CONNECTION + offer["id"]
        return Injection(offer["kind"], offer["text"], offer["tokens"], {}, number)


class RemoteTurnBudget(TurnBudget):
    """The sidecar's engine compacts, under its cap. Without an answer the list stays as it is."""

    def __init__(self, link: Link, session: str, *, allowed: bool) -> None:
        self._link, self._allowed = link, allowed
        self._params: Json = {"session": session, "turn": os.urandom(8).hex()}
        self.attempts, self.max_attempts, self.retained = 0, DEFAULT_ATTEMPTS, None

    def preflight(self, messages: list[Any]) -> list[Any]:
        return self._compact("preflight", messages) or messages

    def before_request(self, messages: list[Any]) -> list[Any]:
        return self._compact("before_request", messages) or messages

    def after_overflow(self, messages: list[Any]) -> list[Any] | None:
        return self._compact("after_overflow", messages)

    def record_usage(self, usage: Any) -> None:
        usage = usage.model_dump() if hasattr(usage, "model_dump") else usage
        self._params["usage"] = dict(usage) if isinstance(usage, Mapping) else None

    def _compact(self, moment: str, messages: list[Any]) -> list[Any] | None:
        params = self._params | {"moment": moment, "messages": messages}
        self._params["usage"] = None
        reply = self._allowed and self._link.read("_compact", params, nothing, slow=True)
        if not reply:
            return None
        self.attempts, self.max_attempts, self.retained = reply["counts"]
        return cast(list[Any] | None, reply["messages"])


class RemoteSession(SessionBase):
    """The sidecar never hears of a guest's."""

    def __init__(self, link: Link, id: str | None, *, owner: bool) -> None:
        super().__init__(id, owner=owner, is_over_a_network=True)
        self._link = link
        self.tools = RemoteTools(link, self.id, allowed=self.owner, lane=self)
        self.injector = RemoteInjector(link, self.id, allowed=self.owner)
        if self.owner:
            link.open_session(self.id)

    def close(self) -> None:
        if self._live:
            self._live = self.injector._allowed = False
            self._link.close_session(self.id)

    def begin_turn(self) -> RemoteTurnBudget:
        return RemoteTurnBudget(self._link, self.id, allowed=self.owner)

    def _store_turn(self, turn: NewTurn) -> Turn | None:
        record = self._link.record("_add_turn", turn._asdict() | {"session": self.id})
        return Turn._from_json(record) if record else None

    def _keep_result(
        self, subject: str, text: str, at: datetime | None, source: str | None
    ) -> None:
        result = {"session": self.id, "subject": subject, "text": text, "source": source}
        self._link.record("_keep_result", result)

    def _mark_interrupted(self, id: str) -> None:
        self._link.write("_mark_interrupted", {"session": self.id, "id": id})

    def _report(self, message: str) -> None:
        log.warning("%s", message)
        self.injector._tell("_report", message=message)

    def _listen(self, ring: Callable[[], None]) -> Callable[[], None]:
        def hear(event: Event) -> None:
            is_ours = (event.data.get("session"), event.data.get("role")) == (self.id, "user")
            if is_ours or event.kind not in _NO_NEWS:  # The person's words may recall something.
                ring()

        return self._link.subscribe(hear)

    def _now(self) -> None:
        return None
