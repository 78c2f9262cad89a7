"""An app and a provider that cost little CPU, so that two cores can load a sidecar fully."""

import asyncio
import base64
import json
import re

from websockets.utils import accept_key, apply_mask

from voice_context._sidecar.wire import Large, Wire

AUDIO = base64.b64encode(bytes(range(240)) * 4).decode()  # 20 ms at 24 kHz
APPEND = json.dumps({"type": "input_audio_buffer.append", "audio": AUDIO})
DELTA = json.dumps({"type": "response.output_audio.delta", "item_id": "a", "delta": AUDIO})
CREATED = json.dumps({"type": "session.created", "session": {"object": "realtime.session"}})


def frame(payload, *, masked, first=0x81):
    """A mask of zeros leaves the payload as it is."""
    payload = payload.encode() if isinstance(payload, str) else payload
    size, bit = len(payload), 0x80 * masked
    length = (
        bytes([bit | size])
        if size < 126
        else bytes([bit | 126]) + size.to_bytes(2)
        if size < 2**16
        else bytes([bit | 127]) + size.to_bytes(8)
    )
    return bytes([first]) + length + bytes(4 * masked) + payload


class Peer(asyncio.Protocol):
    """One end of a connection. It reads a head, and then frames if `listen` was called."""

    def __init__(self):
        self.head, self.wire, self.received = asyncio.Future(), None, 0
        self._start, self.closed = b"", asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self.closed.set()
        if self.wire:
            self.wire.end()
        if not self.head.done():
            self.head.set_result("")

    def data_received(self, data):
        if not self.head.done():
            head, is_whole, data = (self._start + data).partition(b"\r\n\r\n")
            self._start = head
            if is_whole:
                self.head.set_result(head.decode())
        self.received += len(data)
        if self.wire:
            self.wire.feed(data)

    def listen(self, *, is_client):
        def control(whole):
            if whole[0] == 0x89 and len(whole) > 2 and not is_client:  # The relay's own ping.
                self.write(frame(apply_mask(whole[6:], whole[2:6]), masked=False, first=0x8A))
            elif whole[0] == 0x88:
                self.transport.close()

        self.wire = Wire(
            self.transport, is_client=is_client, is_open=lambda: True, control=control, fail=print
        )

    async def until(self, mark):
        """The size of all that came before a message with this mark."""
        size = 0
        while (message := await self.wire.receive()) is not None:
            if isinstance(message, str) and mark in message:
                return size
            size += len(message.data if isinstance(message, Large) else message)
        raise ConnectionError("The call ended.")

    def write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)

    def accept(self, head):
        key = accept_key(re.search(r"(?i)sec-websocket-key: (\S+)", head)[1])
        self.write(f"HTTP/1.1 101 OK\r\n{_UPGRADE}Sec-WebSocket-Accept: {key}\r\n\r\n".encode())


_UPGRADE = "Connection: Upgrade\r\nUpgrade: websocket\r\n"


async def connected(port):
    loop = asyncio.get_running_loop()
    return (await loop.create_connection(Peer, "127.0.0.1", port))[1]


async def dial(port, path, *, listens=False, headers=""):
    """None if the call is refused."""
    peer = await connected(port)
    if listens:
        peer.listen(is_client=True)
    key = f"Sec-WebSocket-Key: {'A' * 22}==\r\nSec-WebSocket-Version: 13\r\n"
    peer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{_UPGRADE}{key}{headers}\r\n".encode())
    if " 101 " in await peer.head:
        return peer
    peer.transport.close()
    return None


async def every_frame(peers, send):
    """Calls `send(peer, count)` for each of them every 20 ms, and not for all at once."""
    loop, count = asyncio.get_running_loop(), 0
    start = loop.time()
    while True:
        for peer in peers[count % 10 :: 10]:
            send(peer, count // 10)
        count += 1
        await asyncio.sleep(max(start + count * 0.002 - loop.time(), 0))


_TOPICS = ("the invoice for March", "my booking in Porto", "the dentist on Friday", "Dana's refund")


def events_of_turn(number):
    """By the frame before which they come. A turn takes 400 frames, which is eight seconds."""
    heard, reply = {"item_id": f"u{number}"}, {"item_id": f"a{number}", "response_id": f"r{number}"}
    question = f"Could you check {_TOPICS[number % 4]} again, and tell me about point {number}?"
    words = f"Yes, I have looked at {_TOPICS[number % 4]}. {'It is all in order now. ' * 3}".split()
    said = {"id": f"a{number}", "role": "assistant", "content": [{"transcript": " ".join(words)}]}
    transcription = "conversation.item.input_audio_transcription"
    events = {
        0: {"type": "input_audio_buffer.speech_started", **heard},
        120: {"type": "input_audio_buffer.speech_stopped", **heard},
        121: {"type": "input_audio_buffer.committed", **heard},
        122: {"type": "response.created", "response": {"id": f"r{number}"}},
        140: {"type": f"{transcription}.completed", "transcript": question, **heard},
        340: {
            "type": "response.done",
            "response": {"id": f"r{number}", "status": "completed", "output": [said]},
        },
    }
    for at, word in enumerate(question.split()):
        events[123 + at] = {"type": f"{transcription}.delta", "delta": f" {word}", **heard}
    for at, word in enumerate(words):
        delta = {"type": "response.output_audio_transcript.delta", "delta": f" {word}", **reply}
        events[141 + 7 * at] = delta
    return {at: frame(json.dumps(event), masked=False) for at, event in events.items()}
