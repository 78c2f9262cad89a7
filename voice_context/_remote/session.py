"""A live conversation on a sidecar. As with a local one, no fault in it raises."""

import asyncio
import logging
import os
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

from voice_context._errors import StoreError
from voice_context._records import Json, Role, Turn
from voice_context._remote.calls import Calls, apology, nothing, turn_of
from voice_context._text import checked_label
from voice_context._voice.injector import Injection
from voice_context._voice.tools import GUEST_REPLY, Dialect, declare

_EACH_CONNECTION = 10**12  # Injections are numbered anew on each, so their numbers say which.

log = logging.getLogger("voice_context")


class RemoteTools:
    def __init__(self, calls: Calls, session: str | None, *, allowed: bool) -> None:
        self._calls, self._session, self._allowed = calls, session, allowed

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each["name"] for each in self.declarations("json-schema"))

    def declarations(self, dialect: Dialect) -> list[Json]:
        """This release's own, so that a call can start while the sidecar is away."""
        return declare(dialect) if self._allowed else []

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Json:
        if not self._allowed:
            return dict(GUEST_REPLY)
        return dict(self._calls.read_or(apology, "call_tool", self._params(name, arguments)))

    async def call_async(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Json:
        if not self._allowed:
            return dict(GUEST_REPLY)
        params = self._params(name, arguments)
        return dict(await self._calls.read_or_async(apology, "call_tool", params))

    def _params(self, name: str, arguments: Mapping[str, Any] | str | None) -> Json:
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        return {"name": name, "arguments": given, "session": self._session}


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
        if not self._allowed:
            return None
        return self._injection(self._calls.read_or(nothing, method, params))

    async def _offer_async(self, method: str, params: Json) -> Injection | None:
        if not self._allowed:
            return None
        return self._injection(await self._calls.read_or_async(nothing, method, self._in | params))

    def _injection(self, offer: Json | None) -> Injection | None:
        if not offer:
            return None
        number = self._calls.link.connections * _EACH_CONNECTION + offer["id"]
        return Injection(offer["kind"], offer["text"], offer["tokens"], (), number)


class RemoteTurnBudget:
    """The sidecar's engine compacts, under its cap. Without an answer the list stays as it is."""

    def __init__(self, calls: Calls, session: str, *, allowed: bool) -> None:
        self._calls, self._allowed = calls, allowed
        self._params: Json = {"session": session, "turn": os.urandom(8).hex()}

    def preflight(self, messages: list[Any]) -> list[Any]:
        return self._compact("preflight", messages) or messages

    def before_request(self, messages: list[Any]) -> list[Any]:
        return self._compact("before_request", messages) or messages

    after_tool_result = before_request

    def after_overflow(self, messages: list[Any]) -> list[Any] | None:
        return self._compact("after_overflow", messages)

    async def preflight_async(self, messages: list[Any]) -> list[Any]:
        return await self._compact_async("preflight", messages) or messages

    async def before_request_async(self, messages: list[Any]) -> list[Any]:
        return await self._compact_async("before_request", messages) or messages

    after_tool_result_async = before_request_async

    async def after_overflow_async(self, messages: list[Any]) -> list[Any] | None:
        return await self._compact_async("after_overflow", messages)

    def record_usage(self, usage: Any) -> None:
        usage = usage.model_dump() if hasattr(usage, "model_dump") else usage
        self._params["usage"] = dict(usage) if isinstance(usage, Mapping) else None

    def _compact(self, moment: str, messages: list[Any]) -> list[Any] | None:
        if not self._allowed:
            return None
        params = self._request(moment, messages)
        shorter: list[Any] | None = self._calls.read_or(nothing, "compact_messages", params)
        return shorter

    async def _compact_async(self, moment: str, messages: list[Any]) -> list[Any] | None:
        if not self._allowed:
            return None
        params = self._request(moment, messages)
        shorter = await self._calls.read_or_async(nothing, "compact_messages", params)
        return None if shorter is None else list(shorter)

    def _request(self, moment: str, messages: list[Any]) -> Json:
        params, self._params["usage"] = {**self._params, "moment": moment}, None
        return params | {"messages": messages}


class RemoteSession:
    """The sidecar never hears of a guest's."""

    def __init__(self, calls: Calls, id: str | None, *, owner: bool) -> None:
        self.id = checked_label("session", id) if id is not None else f"call-{os.urandom(4).hex()}"
        self.owner = self._live = owner is True
        self._calls = calls
        self._writes: set[Future[Any]] = set()
        self.tools = RemoteTools(calls, self.id, allowed=self.owner)
        self.injector = RemoteInjector(calls, self.id, allowed=self.owner)
        if self.owner:
            calls.link.open_session(self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._live:
            self._live = False
            self._calls.link.close_session(self.id, after=self._writes.copy())

    def begin_turn(self) -> RemoteTurnBudget:
        return RemoteTurnBudget(self._calls, self.id, allowed=self.owner)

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
        with suppress(StoreError):
            return turn_of(self._start(role, text, speaker, interrupted, at, source, key).result())
        return None

    async def add_turn_async(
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
        write = self._start(role, text, speaker, interrupted, at, source, key)
        ended = asyncio.gather(asyncio.wrap_future(write), return_exceptions=True)
        await asyncio.shield(ended)
        with suppress(StoreError):
            return turn_of(write.result())
        return None

    def _start(
        self,
        role: Role,
        text: str,
        speaker: str | None,
        interrupted: bool,
        at: datetime | None,
        source: str | None,
        key: str | None,
    ) -> Future[Any]:
        """The link carries turns in order, and goes on trying if the caller stops waiting."""
        write: Future[Any] = Future()
        if not self.owner:
            write.set_result(None)
            return write
        fields = {"role": role, "text": text, "speaker": speaker, "interrupted": interrupted}
        write = self._calls.start_record("add_turn", fields | {"session": self.id}, at, source, key)
        self._writes.add(write)
        write.add_done_callback(self._ended)
        return write

    def _ended(self, write: Future[Any]) -> None:
        self._writes.discard(write)
        if isinstance(error := write.exception(), StoreError):
            log.warning("A turn was not recorded: %s", error)
