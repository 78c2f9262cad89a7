"""`VoiceContext`'s operations, on a sidecar elsewhere."""

import asyncio
import os
import queue
import ssl
import threading
from collections.abc import AsyncGenerator, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from voice_context._api.call import Call, secret_call_id
from voice_context._api.context import VoiceContext
from voice_context._api.operations import OPERATIONS, AsyncVoiceContext, Operation, forward
from voice_context._api.parts import OPENERS
from voice_context._api.session import Session, Tools
from voice_context._api.writes import Unstored
from voice_context._base import limits
from voice_context._base.background import shared
from voice_context._base.errors import InputError
from voice_context._base.lazy import cached_property
from voice_context._base.records import Event, Json
from voice_context._base.settings import Settings
from voice_context._base.text import checked_label
from voice_context._memory.draft_files import read_draft
from voice_context._remote.call import RemoteAnonymousCall, RemoteCall, RemoteToolbox
from voice_context._remote.link import Link, apology

_SLOW_SECONDS = 600

# So that a type checker knows the operations, which are added below from their table.
if TYPE_CHECKING:
    _Operations = VoiceContext
else:
    _Operations = object


class RemoteContext(_Operations):
    """A client of `voice-context serve`. `url` and `token` are in its `sidecar.json`.

    It connects in the background and reconnects by itself. A write is retried for `write_seconds`
    and recorded once. A read gives up after `read_seconds`, so that a turn goes on without memory.
    With a token for anyone, `person` says whose memory it opens.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        read_seconds: float = 0.5,
        write_seconds: float = 15,
        ssl: ssl.SSLContext | None = None,
        capture_tools: list[str] | None = None,
        person: str | None = None,
    ) -> None:
        if urlsplit(url).scheme not in ("ws", "wss"):
            raise InputError("url must be the sidecar's rpc_url, like ws://127.0.0.1:8737/rpc.")
        if isinstance(capture_tools, str):  # Read letter by letter, its * would match every tool.
            raise InputError(f"capture_tools must be a list, like [{capture_tools!r:.80}].")

        def connect_for(person: str | None) -> Link:
            address = url if person is None else _naming(url, person)
            return Link(address, token, ssl, read_seconds, write_seconds)

        self._connect = partial(connect_for, person)
        self._link = link = self._connect()
        settings = Settings(capture_tools=capture_tools or [])

        def open_call(id: str | None, *, owner: bool, anonymous: bool = False) -> Call:
            if not (anonymous and owner is True):
                return RemoteCall(link, settings, id, owner=owner)
            first = RemoteCall(link, settings, id or secret_call_id(), owner=True, anonymous=True)
            return RemoteAnonymousCall(first, connect_for)

        OPENERS[self], self._unstored = open_call, Unstored()
        self.tools = Tools(RemoteToolbox(self._link), shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._unstored.flush()
        self._link.close()

    @cached_property
    def aio(self) -> AsyncVoiceContext:
        return AsyncVoiceContext(self, shared, self._link, self._watch_async)

    @property
    def paused(self) -> bool:
        return bool(self._link.read("_paused", {}))

    def session(self, id: str | None = None, *, owner: bool = True) -> Session:
        return Session(OPENERS[self](id, owner=owner), self._unstored)

    def watch(
        self, after: int | None = None, *, stop: threading.Event | None = None
    ) -> Iterator[Event]:
        """Yield events until `stop` is set, also across reconnects."""
        arrived: queue.SimpleQueue[Event] = queue.SimpleQueue()
        after = self._link.last_seq().result() if after is None else after

        def follow(stop: threading.Event) -> Iterator[Event]:
            with closing(self._connect()) as link:  # Its own, as a connection has one subscription.
                link.subscribe(arrived.put, after)
                while not stop.is_set():
                    with suppress(queue.Empty):
                        yield arrived.get(timeout=0.1)

        return follow(stop or threading.Event())

    def _watch_async(self, after: int | None) -> AsyncGenerator[Event, None]:
        now = self._link.last_seq() if after is None else None

        async def follow() -> AsyncGenerator[Event, None]:
            arrived, loop = asyncio.Queue[Event](), asyncio.get_running_loop()
            start = await asyncio.wrap_future(now) if now else after

            def arrive(event: Event) -> None:
                loop.call_soon_threadsafe(arrived.put_nowait, event)

            with closing(self._connect()) as link:
                link.subscribe(arrive, start)
                while True:
                    yield await arrived.get()

        return follow()

    def _perform(self, operation: Operation, given: Json) -> Any:
        return operation.result_from(self._send(operation, given))

    def _send(self, operation: Operation, given: Json) -> Any:
        if "path" in given:  # The sidecar never opens a path, so the file is read here.
            given["path"] = path = given["path"] and os.fspath(given["path"])
            if given.get("text") is None and path:
                given["text"] = read_draft(path, Path.cwd())[1]
        if isinstance(text := given.get("text"), str):
            given["text"] = text[: 2 * limits.KEPT_TEXT_CHARS]  # More would be cut or refused.
        if operation.name == "add_turn" and "session" in given:
            given["label"] = given.pop("session")
        if operation.takes_a_key:
            return self._link.record(operation.name, given)
        if operation.grant == "write":
            # Without a key, one whose reply was lost runs again, and gives the second run's count.
            return self._link.write(
                operation.name, given, _SLOW_SECONDS if operation.is_slow else None
            )
        otherwise = apology if operation.signature.return_annotation == Json else None
        return self._link.read(operation.name, given, otherwise)

    forward(OPERATIONS, vars(), _perform)


def _naming(url: str, person: str) -> str:
    checked_label("person", person)
    parts = urlsplit(url)
    query = [(name, value) for name, value in parse_qsl(parts.query) if name != "person"]
    return parts._replace(query=urlencode([*query, ("person", person)])).geturl()
