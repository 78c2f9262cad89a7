"""Our own reading and writing of frames, against websockets'."""

import asyncio

import pytest
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State

from voice_context._base.limits import RELAY_FRAME_BYTES
from voice_context._sidecar.wire import Large, Wire


class Line:
    """The transport and the library, as a server's wire sees them."""

    def __init__(self):
        self.is_paused, self.written, self.controls, self.failures = False, [], [], []
        self.write = self.written.append
        self.wire = Wire(
            self,
            is_client=False,
            is_open=lambda: True,
            control=self.controls.append,
            fail=lambda code, reason: self.failures.append(code),
        )

    def is_closing(self):
        return False

    def pause_reading(self):
        self.is_paused = True

    def resume_reading(self):
        self.is_paused = False


def sent(opcode, data, fin=True, mask=True):
    return Frame(opcode, data, fin).serialize(mask=mask)


@pytest.mark.parametrize("size", [1, 3, 1_001, 10**6])
async def test_messages_come_whole_and_in_order_however_they_are_cut(size):
    line, long, ping = Line(), "é😀".encode() * 6_000, sent(Opcode.PING, b"?")
    data = sent(Opcode.TEXT, b"") + sent(Opcode.TEXT, long[:3], fin=False) + ping
    data += sent(Opcode.CONT, long[3:], fin=False) + sent(Opcode.CONT, b"")
    data += sent(Opcode.BINARY, b"\xff" * 200) + sent(Opcode.TEXT, "é".encode())
    for at in range(0, len(data), size):
        line.wire.feed(data[at : at + size])
    received = [await line.wire.receive() for _ in range(4)]
    assert received == ["", Large(bytearray(long), True), b"\xff" * 200, "é"]
    assert (line.controls, line.failures) == ([ping], [])


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (sent(Opcode.TEXT, b"\xff"), 1007),
        (sent(Opcode.TEXT, b"a" * 70_000 + b"\xc3"), 1007),
        (sent(Opcode.TEXT, b"a", mask=False), 1002),
        (sent(Opcode.CONT, b"a"), 1002),
        (sent(Opcode.TEXT, b"a", fin=False) + sent(Opcode.TEXT, b"a"), 1002),
        (b"\xc1\x80" + bytes(4), 1002),
        (b"\x89\xfe\x01\x00" + bytes(4), 1002),
        (
            sent(Opcode.TEXT, b"a", fin=False)
            + b"\x80\xff"
            + RELAY_FRAME_BYTES.to_bytes(8)
            + bytes(4),
            1009,
        ),
    ],
    ids=["bad", "cut", "unmasked", "stray", "nested", "reserved", "long ping", "too large"],
)
async def test_a_bad_frame_fails_the_connection_and_nothing_after_it_is_read(data, code):
    (line := Line()).wire.feed(data + sent(Opcode.TEXT, b"next"))
    await asyncio.sleep(0)
    line.wire.end()
    assert (line.failures, await line.wire.receive()) == ([code], None)


async def test_a_flood_is_read_a_little_at_a_time():
    (line := Line()).wire.feed(sent(Opcode.PING, b"") * 5_000)
    assert line.is_paused and len(line.controls) < 100
    while line.is_paused:
        await asyncio.sleep(0)
    assert len(line.controls) == 5_000


async def test_nothing_overtakes_by_the_shortcut_and_a_slow_reader_stops_the_sender():
    line, order = Line(), []
    line.wire.shortcut = lambda message: message == "audio" and not order.append(message)
    receiving = asyncio.ensure_future(line.wire.receive())
    await asyncio.sleep(0)
    line.wire.feed(b"".join(sent(Opcode.TEXT, m) for m in (b"audio", b"event", b"audio", b"end")))
    order.append(await receiving)
    order.append(await line.wire.receive())
    assert order == ["audio", "event", "audio", "end"]
    for _ in range(20):
        line.wire.feed(sent(Opcode.BINARY, bytes(10_000)))
    assert line.is_paused
    for _ in range(20):
        await line.wire.receive()
    assert not line.is_paused


async def test_a_large_message_goes_out_whole_in_steps_even_if_its_sender_is_cancelled():
    line, large = Line(), bytes(range(256)) * 12_000
    sending = asyncio.ensure_future(line.wire.send([large[:5], large[5:]], is_text=False))
    await asyncio.sleep(0)
    sending.cancel()
    assert len(line.written) == 1 and not line.wire.is_free
    await line.wire.send([b"next"], is_text=True)
    app = ClientProtocol(None, state=State.OPEN, max_size=None)
    app.receive_data(b"".join(line.written))
    *fragments, last = app.events_received()
    assert b"".join(each.data for each in fragments) == large and last.data == b"next"
