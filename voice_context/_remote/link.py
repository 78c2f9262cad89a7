"""A JSON-RPC connection that mends itself. One thread carries every link in the process."""

import asyncio
import itertools
import json
import logging
import os
import ssl
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

import orjson
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from voice_context._base import limits
from voice_context._base.errors import Hopeless, InputError, StoreError, VoiceContextError
from voice_context._base.large_json import values_in
from voice_context._base.records import Event, Json, from_json
from voice_context._base.text import json_copy, parse_json
from voice_context._base.times import utc_now

_INVALID_PARAMS, _FORBIDDEN, _STOPPING = -32602, -32001, -32002
_TOOLS_ID, _OPENING_ID = 0, -1
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.05, 2
# For websockets, which would log URLs and headers, and with them tokens and keys.
MUTE = logging.Logger("mute", logging.CRITICAL + 1)

log = logging.getLogger("voice_context")


class OwnTime(datetime):
    """An `at` by this machine's clock. It is sent as an age, since the sidecar's may not agree."""


@cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="voice-context-link", daemon=True).start()
    return loop


class Link:
    def __init__(
        self,
        url: str,
        token: str,
        tls: ssl.SSLContext | None,
        read_seconds: float,
        write_seconds: float,
    ) -> None:
        self._url, self._token, self._tls = url, token.strip(), tls
        self._read_seconds, self._write_seconds = read_seconds, write_seconds
        self.tools: list[Json] | None = None
        """What the sidecar declared when it was last reached."""
        self._closed = False
        self.connections = 0
        self._start()

    def _start(self) -> None:
        self._loop = _loop(os.getpid())
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._outbox: asyncio.Queue[bytes] | None = None
        self._connected = asyncio.Event()
        self._trouble: str | None = None
        self._refused = False
        self._sessions: dict[str, bytes] = {}  # To open again on each new connection.
        self._users: Counter[str] = Counter()  # A redial may overlap the call that it replaces.
        self._listeners: set[Callable[[Event], object]] = set()
        self._last_event: int | None = None
        self._running = asyncio.run_coroutine_threadsafe(self._keep_connected(), self._loop)

    def _live_loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is not _loop(os.getpid()):  # The thread did not survive a fork.
            self._start()
        return self._loop

    def close(self) -> None:
        self._closed = True
        loop = self._live_loop()
        loop.call_soon_threadsafe(self._running.cancel)
        loop.call_soon_threadsafe(self._wake)

    def read(
        self,
        method: str,
        params: Json,
        otherwise: Callable[[VoiceContextError], object] | None = None,
        *,
        slow: bool = False,
    ) -> Any:
        """Without `otherwise`, a failure is raised."""
        seconds = self._write_seconds if slow else self._read_seconds
        try:
            return self._submit(method, params, seconds).result()
        except VoiceContextError as error:
            if otherwise is None:
                raise
            return otherwise(error)

    def write(self, method: str, params: Json, seconds: float | None = None) -> Any:
        return self._submit(method, params, seconds or self._write_seconds, retry=True).result()

    def last_seq(self) -> Future[int]:
        """Asked now, so that the answer is from before any later write on this link."""
        return self._submit("_last_seq", {}, self._write_seconds, retry=True)

    def record(self, method: str, params: Json) -> Any:
        """Always with a key: the reply may be what was lost."""
        key = params.get("key")
        return self.write(method, params | {"key": os.urandom(16).hex() if key is None else key})

    def subscribe(
        self, listener: Callable[[Event], object], after: int | None = None
    ) -> Callable[[], None]:
        """Call `listener` with each event, on the link's thread. Returns how to stop that."""

        def start() -> None:
            if not self._listeners:
                self._last_event = after
                self._send(_encode("subscribe", {"after": after}, None))
            self._listeners.add(listener)

        def stop() -> None:
            self._listeners.discard(listener)
            if not self._listeners:
                self._send(_encode("unsubscribe", {}, None))

        self._soon(start)
        return partial(self._soon, stop)

    def _submit(
        self, method: str, params: Json, seconds: float, *, retry: bool = False
    ) -> Future[Any]:
        """The result, within `seconds`. Only a call with `retry` waits out a lost connection."""
        loop, id = self._live_loop(), next(self._ids)
        first = _encode(method, params, id)  # Here, so that the caller gets what it raises.

        def frame() -> bytes:
            return _encode(method, params, id) if isinstance(params.get("at"), OwnTime) else first

        return asyncio.run_coroutine_threadsafe(self._call(id, frame, seconds, retry), loop)

    async def _call(self, id: int, frame: Callable[[], bytes], seconds: float, retry: bool) -> Any:
        try:
            async with asyncio.timeout(seconds):
                reply = await self._exchange(id, frame, retry)
        except (TimeoutError, ConnectionError):
            trouble = "this client is closed" if self._closed else self._trouble
            reason = trouble or f"no answer in {seconds:g} s"
            host = urlsplit(self._url).netloc
            fault = Hopeless if self._closed or self._refused else StoreError
            raise fault(f"The sidecar at {host} cannot be reached: {reason}.") from None
        if error := reply.get("error"):
            faults = {_INVALID_PARAMS: InputError, _FORBIDDEN: Hopeless}
            raise faults.get(error["code"], StoreError)(error["message"])
        return reply["result"]

    def tell(self, method: str, params: Json) -> None:
        """Send in order with the calls, without waiting. It is dropped while there is no link."""
        self._soon(self._send, _encode(method, params, None))

    def open_session(self, id: str, params: Json) -> None:
        def open() -> None:
            self._users[id] += 1
            if id not in self._sessions:
                self._sessions[id] = _encode("open_session", params, _OPENING_ID)
                self._send(self._sessions[id])

        self._soon(open)

    def close_session(self, id: str) -> None:
        def close() -> None:
            self._users[id] -= 1
            if self._users[id] == 0:
                del self._users[id], self._sessions[id]
                self._send(_encode("close_session", {"session": id}, None))

        self._soon(close)

    def _soon(self, function: Callable[..., None], *arguments: object) -> None:
        # As a task, like a call, so that neither overtakes the other.
        async def run() -> None:
            function(*arguments)

        asyncio.run_coroutine_threadsafe(run(), self._live_loop())

    def _send(self, frame: bytes) -> None:
        if self._outbox:
            self._outbox.put_nowait(frame)

    async def _exchange(self, id: int, frame: Callable[[], bytes], retry: bool) -> Json:
        while not (self._closed or self._refused) and (retry or not self._trouble):
            if self._outbox is None:
                await self._connected.wait()
                continue
            reply: asyncio.Future[Json] = self._loop.create_future()
            self._replies[id] = reply
            self._outbox.put_nowait(frame())
            try:
                return await reply
            except ConnectionError:
                continue
            finally:
                del self._replies[id]
        raise ConnectionError

    async def _keep_connected(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._closed:
            try:
                async with self._connect() as socket:
                    await self._carry(socket)
            except Exception as error:
                pause = _FIRST_RETRY_SECONDS if isinstance(error, ConnectionClosed) else pause
                self._lose_touch(error)
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LAST_RETRY_SECONDS)

    def _connect(self) -> connect:
        is_local = urlsplit(self._url).hostname in ("127.0.0.1", "localhost", "::1")
        options: Json = {"ssl": self._tls} if self._tls else {}
        return connect(
            self._url,
            additional_headers={"Authorization": f"Bearer {self._token}"},
            proxy=None if is_local else True,
            max_size=limits.RELAY_FRAME_BYTES,
            ping_interval=5,
            ping_timeout=10,
            logger=MUTE,
            **options,
        )

    def _lose_touch(self, error: Exception) -> None:
        status = error.response.status_code if isinstance(error, InvalidStatus) else None
        was_refused, self._refused = self._refused, status in (401, 403)
        trouble = getattr(error, "strerror", None) or type(error).__name__
        if isinstance(error, ConnectionClosed):
            trouble = "the connection was lost"
        elif isinstance(error, InvalidStatus):  # The body says why, such as that the token expired.
            why = bytes(error.response.body).decode(errors="replace").strip().partition("\n")[0]
            what = "token" if self._refused else "connection"
            trouble = f"it refused the {what} with {status}, {why!r:.200}"
        # An expiry first shows as a lost connection, and only then as a refusal.
        if not self._trouble or (self._refused and not was_refused):
            log.warning("Going on without the sidecar, and trying again: %s.", trouble)
        self._trouble = trouble
        self._wake()

    def _wake(self) -> None:
        self._connected.set()
        self._connected = asyncio.Event()

    async def _carry(self, socket: ClientConnection) -> None:
        async def send() -> None:
            while True:
                await socket.send(await outbox.get(), text=True)

        outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._outbox = outbox
        for frame in (_encode("list_tools", {}, _TOOLS_ID), *self._sessions.values()):
            outbox.put_nowait(frame)
        if self._listeners:
            outbox.put_nowait(_encode("subscribe", {"after": self._last_event}, None))
        self._trouble, self._refused = None, False
        self.connections += 1
        self._wake()
        sending = asyncio.create_task(send())
        try:
            while True:
                message = orjson.loads(await socket.recv())
                if message.get("id") == _TOOLS_ID:
                    self.tools = message.get("result")
                elif message.get("id") == _OPENING_ID and (error := message.get("error")):
                    if error["code"] == _STOPPING:  # The next connection may reach another.
                        raise ConnectionRefusedError(None, "it is stopping")
                    log.warning("A call was not opened on the sidecar: %s", error["message"])
                elif message.get("method") == "event":
                    self._last_event = (event := from_json(Event, message["params"])).seq
                    for listener in self._listeners:
                        with suppress(RuntimeError):  # Its loop has closed.
                            listener(event)
                elif (reply := self._replies.get(message.get("id"))) and not reply.done():
                    reply.set_result(message)
        finally:
            self._outbox = None
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_exception(ConnectionError())
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)


def _dumps(request: Json) -> bytes:
    try:
        return orjson.dumps(request)
    except TypeError:
        # orjson refuses half a character. `json` escapes it, so that it can be mended.
        return orjson.dumps(parse_json(json.dumps(request, default=json_copy)))


def _encode(method: str, params: Json, id: int | None) -> bytes:
    given = {name: value for name, value in params.items() if value is not None}
    if isinstance(given.get("at"), OwnTime):
        given["seconds_ago"] = max(int((utc_now() - given.pop("at")).total_seconds()), 0)
    request = {"jsonrpc": "2.0", "method": method, "params": given}
    try:
        frame = _dumps(request if id is None else {**request, "id": id})
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{method} was given something that JSON cannot carry: {error}.") from None
    if len(frame) > limits.FRAME_BYTES:
        raise InputError(f"{method} is over the sidecar's limit of {limits.FRAME_BYTES:,} bytes.")
    if len(frame) > limits.FRAME_VALUES and values_in(frame) > limits.FRAME_VALUES:
        raise InputError(f"{method} is too large. {limits.TOO_MANY_VALUES}")
    return frame


def nothing(error: VoiceContextError) -> None:
    log.debug("Going on without memory: %s", error)


def apology(error: VoiceContextError) -> Json:
    """For a model: a failure is a reply too."""
    return {"error": f"{error} Go on without it."}
