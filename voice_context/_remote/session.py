"""A live conversation on a sidecar. As with a local one, no fault in it raises."""

import logging
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from voice_context._errors import StoreError
from voice_context._records import Json, Role, Turn
from voice_context._remote.calls import Calls
from voice_context._text import checked_label
from voice_context._threads import reading, writing
from voice_context._voice.injector import Injection
from voice_context._voice.tools import GUEST_REPLY, Dialect, declare

_EACH_CONNECTION = 10**12  # Injections are numbered anew on each, so their numbers say which.

log = logging.getLogger("voice_context")


class RemoteTools:
    def __init__(self, calls: Calls, session: str | None, *, allowed: bool) -> None:
        self._calls, self._session, self._allowed = calls, session, allowed
        self.call_async = reading(self.call)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each["name"] for each in self.declarations("json-schema"))

    def declarations(self, dialect: Dialect) -> list[Json]:
        """This release's own, so that a call can start while the sidecar is away."""
        return declare(dialect) if self._allowed else []

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Json:
        if not self._allowed:
            return dict(GUEST_REPLY)
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        params = {"name": name, "arguments": given, "session": self._session}
        return self._calls.reply("call_tool", params)


class RemoteInjector:
    """After a reconnect the model is briefed again, as the sidecar no longer knows what it had."""

    def __init__(self, calls: Calls, session: str, *, allowed: bool) -> None:
        self._calls, self._in, self._allowed = calls, {"session": session}, allowed

    def next_injection(self) -> Injection | None:
        return self._offer("next_injection", self._in)

    def current_block(self, about: str | None = None) -> Injection | None:
        return self._offer("current_block", {**self._in, "about": about})

    def confirm(self, injection: Injection) -> None:
        connection, id = divmod(injection._number, _EACH_CONNECTION)
        if connection == self._calls.link.connections:
            self._tell("confirm_injection", {**self._in, "id": id})

    def note_speech(self) -> None:
        self._tell("note_speech", self._in)

    def reset(self) -> None:
        self._tell("reset_injector", self._in)

    def _tell(self, method: str, params: Json) -> None:
        if self._allowed:
            self._calls.link.tell(method, params)

    def _offer(self, method: str, params: Json) -> Injection | None:
        if not (self._allowed and (offer := self._calls.read_or_none(method, params))):
            return None
        number = self._calls.link.connections * _EACH_CONNECTION + offer["id"]
        return Injection(offer["kind"], offer["text"], offer["tokens"], (), number)


class RemoteTurnBudget:
    """The sidecar's engine compacts, under its cap. Without an answer the list stays as it is."""

    def __init__(self, calls: Calls, session: str) -> None:
        self._calls = calls
        self._params: Json = {"session": session, "turn": os.urandom(8).hex()}
        self.preflight_async = reading(self.preflight)
        self.before_request_async = self.after_tool_result_async = reading(self.before_request)
        self.after_overflow_async = reading(self.after_overflow)

    def preflight(self, messages: list[Any]) -> list[Any]:
        return self._compact("preflight", messages) or messages

    def before_request(self, messages: list[Any]) -> list[Any]:
        return self._compact("before_request", messages) or messages

    after_tool_result = before_request

    def after_overflow(self, messages: list[Any]) -> list[Any] | None:
        return self._compact("after_overflow", messages)

    def record_usage(self, usage: Any) -> None:
        usage = usage.model_dump() if hasattr(usage, "model_dump") else usage
        self._params["usage"] = dict(usage) if isinstance(usage, Mapping) else None

    def _compact(self, moment: str, messages: list[Any]) -> list[Any] | None:
        params, self._params["usage"] = {**self._params, "moment": moment}, None
        shorter: list[Any] | None = self._calls.read_or_none(
            "compact_messages", params | {"messages": messages}
        )
        return shorter


class RemoteSession:
    def __init__(self, calls: Calls, id: str | None, *, owner: bool) -> None:
        self.id = checked_label("session", id) if id is not None else f"call-{os.urandom(4).hex()}"
        self.owner = owner is True
        self._calls = calls
        self.tools = RemoteTools(calls, self.id, allowed=self.owner)
        self.injector = RemoteInjector(calls, self.id, allowed=self.owner)
        self.add_turn_async = writing(self.add_turn)
        calls.link.open_session(self.id, {"session": self.id, "owner": self.owner})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._calls.link.close_session(self.id)

    def begin_turn(self) -> RemoteTurnBudget:
        return RemoteTurnBudget(self._calls, self.id)

    def add_turn(
        self,
        role: Role,
        text: str,
        speaker: str | None = None,
        *,
        interrupted: bool = False,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Turn | None:
        if not self.owner:
            return None
        fields = {"role": role, "text": text, "speaker": speaker, "interrupted": interrupted}
        try:
            return self._calls.turn(fields | {"session": self.id}, at, source, key)
        except StoreError as error:
            log.warning("A turn was not recorded: %s", error)
            return None
