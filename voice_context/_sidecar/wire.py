"""A WebSocket's messages, read and written in small steps.

uvicorn and websockets keep the handshake, the pings and the close. But they copy, unmask and decode
a whole message at once, and take every frame that has come in one go, which stops all other calls.
Their way to each frame also costs more than all else that the relay does.
"""

import asyncio
import codecs
import struct
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from websockets.frames import CloseCode

from voice_context._base.large_json import READ_BYTES, STEP_BYTES, Part, pieces
from voice_context._base.limits import RELAY_FRAME_BYTES
from voice_context._base.randomness import random_bytes

try:
    from websockets.speedups import apply_mask
except ImportError:
    from websockets.utils import apply_mask

# https://www.rfc-editor.org/rfc/rfc6455#section-5.2
_FINAL = _MASKED = 0x80
_CONTINUATION, _TEXT, _BINARY, _CLOSE, _PING, _PONG = 0, 1, 2, 8, 9, 10
_CONTROL = (_FINAL | _CLOSE, _FINAL | _PING, _FINAL | _PONG)
_HEADER_BYTES = {126: 4, 127: 10}

_FRAMES_A_STEP = 64
_MESSAGE_COST = STEP_BYTES // 16  # As bytes, however short it is.
_WAITING_COST = 4 * STEP_BYTES


class Large(NamedTuple):
    """A message that is not decoded, since that could take long."""

    data: bytearray
    is_text: bool


Message = str | bytes | Large


class Wire:
    def __init__(
        self,
        transport: asyncio.Transport,
        *,
        is_client: bool,
        is_open: Callable[[], bool],
        control: Callable[[bytes], None],
        fail: Callable[[int, str], None],
    ) -> None:
        """The library says whether it `is_open`, takes `control` frames, and can `fail` it."""
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._is_open, self._control, self._fail = is_open, control, fail
        self._masks = is_client
        self.shortcut: Callable[[str | bytes], bool] | None = None
        """Offered each message in its turn, before `receive`. True if it has dealt with it."""
        self._unread = b""
        self._is_resting = self._is_paused = self._has_ended = self._is_deaf = False
        self._inbox: deque[Message] = deque()
        self._waiting_cost = self._taken_cost = 0
        self._arrival: asyncio.Future[None] | None = None
        # The message and the frame that have partly come.
        self._message: Large | None = None
        self._missing, self._mask, self._is_final = 0, b"", False
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._outgoing: deque[Iterator[bytes]] = deque()
        self._may_write, self._is_sent = True, asyncio.Event()
        self._is_sent.set()

    # Reading.

    async def receive(self) -> Message | None:
        """None once it has closed."""
        while True:
            if self._inbox and self._taken_cost >= 2 * STEP_BYTES:
                self._taken_cost = 0
                await asyncio.sleep(0)
            while not self._inbox:
                if self._has_ended:
                    return None
                self._taken_cost, self._arrival = 0, self._loop.create_future()
                await self._arrival
            cost = _cost(message := self._inbox.popleft())
            self._taken_cost += cost
            self._waiting_cost -= cost
            self._regulate()
            if not self._takes_shortcut(message):
                return message

    def feed(self, data: bytes) -> None:
        self._unread += data
        if not self._is_resting:
            self._step()

    def end(self) -> None:
        """No more messages are taken. Those that have come can still be received."""
        self._has_ended = True
        self._wake()
        self._regulate()
        self._outgoing.clear()
        self._is_sent.set()

    def read_rest(self) -> None:
        """Before the library hears of the end, which over TLS can come while we rest."""
        self._read(len(self._unread))

    def _step(self) -> None:
        at, frames = self._read(_FRAMES_A_STEP)
        self._is_resting = frames == _FRAMES_A_STEP or at > STEP_BYTES
        if self._is_resting:
            self._loop.call_soon(self._step)
        self._regulate()

    def _read(self, most_frames: int) -> tuple[int, int]:
        """Returns how many bytes and frames."""
        data, at, frames = self._unread, 0, 0
        try:
            while at < len(data) and frames < most_frames and not self._is_deaf:
                read = self._read_payload if self._missing else self._read_frame
                if at == (at := read(data, at)):
                    break
                frames += 1
        except UnicodeDecodeError:
            self._refuse(CloseCode.INVALID_DATA, "invalid UTF-8")
        self._unread = b"" if self._is_deaf else data[at:]
        return at, frames

    def _regulate(self) -> None:
        is_full = self._waiting_cost > _WAITING_COST and not self._has_ended
        if self._is_paused != (self._is_resting or is_full) and not self._transport.is_closing():
            self._is_paused = not self._is_paused
            (self._transport.pause_reading if self._is_paused else self._transport.resume_reading)()

    def _read_frame(self, data: bytes, at: int) -> int:
        """Returns how far it has read, which is no further if more must come first."""
        if len(data) < at + 2:
            return at
        first, length, is_masked = data[at], data[at + 1] & ~_MASKED, data[at + 1] >= _MASKED
        mask_at = at + _HEADER_BYTES.get(length, 2)
        if len(data) < (start := mask_at + 4 * is_masked):
            return at
        if length in _HEADER_BYTES:
            length = int.from_bytes(data[at + 2 : mask_at])
        end, mask, message = start + length, data[mask_at:start], self._message
        if first in _CONTROL and length <= 125:
            if len(data) < end:
                return at
            self._control(data[at:end])
            self._is_deaf |= first == _FINAL | _CLOSE
            return end
        kind = first & ~_FINAL
        expected = (_CONTINUATION,) if message else (_TEXT, _BINARY)
        if kind not in expected or is_masked == self._masks:
            self._refuse(CloseCode.PROTOCOL_ERROR, "invalid frame")
        elif length + (len(message.data) if message else 0) > RELAY_FRAME_BYTES:
            self._refuse(CloseCode.MESSAGE_TOO_BIG, f"over {RELAY_FRAME_BYTES} bytes")
        elif first & _FINAL and not message and end <= len(data) and length <= STEP_BYTES:
            payload = apply_mask(data[start:end], mask) if mask else data[start:end]
            self._deliver(payload.decode() if kind == _TEXT else payload)
            return end
        else:
            self._message = message or Large(bytearray(), kind == _TEXT)
            self._missing, self._mask, self._is_final = length, mask, first >= _FINAL
            if not length:
                self._read_payload(data, start)
        return start

    def _read_payload(self, data: bytes, at: int) -> int:
        assert self._message
        payload, mask = data[at : at + self._missing], self._mask
        if mask:
            payload, turn = apply_mask(payload, mask), len(payload) % 4
            self._mask = mask[turn:] + mask[:turn]
        self._missing -= len(payload)
        is_whole, (gathered, is_text) = self._is_final and not self._missing, self._message
        if is_text:
            self._decoder.decode(payload, is_whole)  # Only to check it.
        gathered += payload
        if is_whole:
            message, self._message = self._message, None
            if len(gathered) > STEP_BYTES:
                self._deliver(message)
            else:
                self._deliver(gathered.decode() if is_text else bytes(gathered))
        return at + len(payload)

    def _deliver(self, message: Message) -> None:
        if self._has_ended:
            return
        is_awaited = self._arrival and not self._arrival.done()
        if is_awaited and self._takes_shortcut(message):
            return
        self._inbox.append(message)
        self._waiting_cost += _cost(message)
        self._wake()

    def _takes_shortcut(self, message: Message) -> bool:
        return bool(self.shortcut and not isinstance(message, Large) and self.shortcut(message))

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def _refuse(self, code: int, reason: str) -> None:
        self._is_deaf = True
        if self._is_open():
            self._fail(code, reason)
        else:
            self._transport.close()

    # Writing. On a closed socket it does nothing: that side's reader reports how it closed.

    @property
    def is_free(self) -> bool:
        """Whether `send_now` may be used."""
        return self._may_write and not self._outgoing

    def send_now(self, message: str | bytes) -> None:
        if isinstance(message, str):
            self._write(self._frame(_FINAL | _TEXT, message.encode()))
        else:
            self._write(self._frame(_FINAL | _BINARY, message))

    async def send(self, parts: list[Part], *, is_text: bool) -> None:
        """One message, in order. If this is cancelled, the message still goes out whole."""
        if self._has_ended:
            return
        self._outgoing.append(self._fragments(parts, _TEXT if is_text else _BINARY))
        if len(self._outgoing) == 1:
            self._is_sent.clear()
            self._send_more()
        await self._is_sent.wait()

    def set_writable(self, may_write: bool) -> None:
        self._may_write = may_write
        if may_write:
            self._loop.call_soon(self._send_more)

    def _send_more(self) -> None:
        written = 0
        while self._outgoing and self._may_write:
            if written > STEP_BYTES:
                self._loop.call_soon(self._send_more)
                return
            frame = next(self._outgoing[0])
            if frame[0] & _FINAL:
                self._outgoing.popleft()
            self._write(frame)
            written += len(frame) + _MESSAGE_COST
        if not self._outgoing:
            self._is_sent.set()

    def _fragments(self, parts: list[Part], kind: int) -> Iterator[bytes]:
        left = sum(map(len, parts))
        for piece in pieces(parts, READ_BYTES):
            left -= len(piece)
            yield self._frame(kind if left else kind | _FINAL, piece)
            kind = _CONTINUATION

    def _frame(self, first: int, payload: bytes) -> bytes:
        length, masked = len(payload), _MASKED if self._masks else 0
        if length < 126:
            header = struct.pack("!BB", first, masked | length)
        elif length < 2**16:
            header = struct.pack("!BBH", first, masked | 126, length)
        else:
            header = struct.pack("!BBQ", first, masked | 127, length)
        if self._masks:
            return header + (mask := random_bytes(4)) + apply_mask(payload, mask)
        return header + payload

    def _write(self, frame: bytes) -> None:
        if self._is_open() and not self._transport.is_closing():
            self._transport.write(frame)


def _cost(message: Message) -> int:
    return _MESSAGE_COST + len(message.data if isinstance(message, Large) else message)
