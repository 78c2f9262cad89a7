"""uvicorn's and websockets' connections, changed so that none can keep the loop to itself."""

import asyncio
from typing import Any, cast

from starlette.websockets import WebSocket
from uvicorn._types import ASGIReceiveEvent, ASGISendEvent
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.asyncio.client import ClientConnection
from websockets.http11 import Request
from websockets.protocol import State

from voice_context._sidecar.wire import Large, Wire

_WIRE = "voice_context.wire"
_END_OF_HEAD = b"\r\n\r\n"
_LINES_A_STEP = 256
_LINES_STEP_BYTES = 2_048


def wire_of(socket: WebSocket) -> Wire:
    """Once that has no more to receive, the socket tells how it closed."""
    return cast(Wire, socket.scope["extensions"][_WIRE])


class _Events(asyncio.Queue[ASGIReceiveEvent]):
    """uvicorn's own, which are now only the opening and the close."""

    wire: Wire

    def put_nowait(self, item: ASGIReceiveEvent) -> None:
        super().put_nowait(item)
        if item["type"] == "websocket.disconnect":
            self.wire.end()


class AppSocket(WebSocketsSansIOProtocol):
    _has_begun = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.queue = events = _Events()
        self._wire = events.wire = Wire(
            self.transport,
            is_client=False,
            is_open=lambda: self.conn.state is State.OPEN,
            control=self._control,
            fail=self._fail,
        )

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if self.response.status_code == 101:
            cast(dict[str, Any], self.scope["extensions"])[_WIRE] = self._wire

    def data_received(self, data: bytes) -> None:
        if self.handshake_initiated:
            self._wire.feed(data)
        else:  # The HTTP server hands over the request by itself.
            super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._wire.read_rest()
        super().connection_lost(exc)

    def eof_received(self) -> None:
        self._wire.read_rest()

    def _control(self, frame: bytes) -> None:
        if not self.transport.is_closing():
            super().data_received(frame)

    def _fail(self, code: int, reason: str) -> None:
        if not self.transport.is_closing():
            self.conn.fail(code, reason)
            self.handle_parser_exception()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._wire.set_writable(False)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._wire.set_writable(True)

    async def receive(self) -> ASGIReceiveEvent:
        message = await self._wire.receive() if self._has_begun else None
        self._has_begun = True
        if message is None:
            return await super().receive()
        if isinstance(message, str):
            return {"type": "websocket.receive", "text": message}
        data = bytes(message.data) if isinstance(message, Large) else message
        return {"type": "websocket.receive", "bytes": data}

    async def send(self, message: ASGISendEvent) -> None:
        if message["type"] == "websocket.send" and not self._wire.is_free:
            text = message.get("text")  # It must not come between another's fragments.
            data = message.get("bytes") or b"" if text is None else text.encode()
            await self._wire.send([data], is_text=text is not None)
        else:
            await super().send(message)


class ProviderSocket(ClientConnection):
    _last_of_head = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.wire = Wire(
            self.transport,
            is_client=True,
            is_open=lambda: self.protocol.state is State.OPEN,
            control=self._control,
            fail=self._fail,
        )

    def data_received(self, data: bytes) -> None:
        if self.protocol.state is State.CONNECTING:  # The first frames may come with the answer.
            seen = self._last_of_head + data
            _, is_whole, rest = seen.partition(_END_OF_HEAD)
            self._last_of_head = seen[-3:]
            super().data_received(data[: len(data) - len(rest)])
            if not (is_whole and rest):
                return
            if self.protocol.state is State.CONNECTING:  # It is the body of a refusal.
                super().data_received(rest)
                return
            data = rest
        self.wire.feed(data)

    def _control(self, frame: bytes) -> None:
        super().data_received(frame)
        if self.protocol.close_rcvd:  # The provider may leave TCP open long after.
            self.wire.end()

    def eof_received(self) -> None:
        self.wire.read_rest()
        super().eof_received()

    def _fail(self, code: int, reason: str) -> None:
        self.protocol.fail(code, reason)
        self.send_data()
        self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.wire.read_rest()
        self.wire.end()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self.wire.set_writable(False)

    def resume_writing(self) -> None:
        super().resume_writing()
        self.wire.set_writable(True)

    async def recv(self, decode: bool | None = None) -> Any:
        if (message := await self.wire.receive()) is None:
            return await super().recv()  # It raises, with how it closed.
        return bytes(message.data) if isinstance(message, Large) else message


class _Flow(FlowControl):
    """Reading pauses while uvicorn wants that, or we are behind."""

    _is_held = _is_behind = False

    def pause_reading(self) -> None:
        self._is_held = True
        super().pause_reading()

    def resume_reading(self) -> None:
        self._is_held = False
        self.set_behind(self._is_behind)

    def set_behind(self, is_behind: bool) -> None:
        self._is_behind = is_behind
        if is_behind:
            super().pause_reading()
        elif not self._is_held:
            super().resume_reading()


class HttpSocket(H11Protocol):
    """A body in tiny chunks costs far more than its size, so that is taken a little at a time."""

    _unread = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = self._flow = _Flow(transport)

    def data_received(self, data: bytes) -> None:
        if self._unread:
            self._unread += data
        elif data.count(b"\r\n") <= _LINES_A_STEP:
            super().data_received(data)
        else:
            self._unread = data
            self._flow.set_behind(True)
            self._step()

    def _step(self) -> None:
        if self.transport.is_closing():
            return
        data, self._unread = self._unread[:_LINES_STEP_BYTES], self._unread[_LINES_STEP_BYTES:]
        super().data_received(data)
        if self._unread:
            self.loop.call_soon(self._step)
        elif not self.transport.is_closing():
            self._flow.set_behind(False)
