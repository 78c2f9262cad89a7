"""Reads the words of a chat completion as it passes."""

import asyncio

from voice_context._base.large_json import STEP_BYTES, Data, StandIns, pieces
from voice_context._base.limits import RELAY_FRAME_BYTES
from voice_context._engines.messages import text_of
from voice_context._providers.machine import dig, objects, parse

_EVENTS_STEP_BYTES = STEP_BYTES // 8  # Each line is parsed by itself.
_MOST_CHARS = 1_000_000  # Ten times the longest turn.


class Reply:
    def __init__(self) -> None:
        self.is_whole = False
        self._words: list[str] = []
        self._room, self._line = _MOST_CHARS, bytearray()

    @property
    def text(self) -> str:
        return "".join(self._words)

    async def hear_events(self, chunk: bytes) -> None:
        """The next bytes of a stream, which may end anywhere."""
        for count, piece in enumerate(pieces([chunk], _EVENTS_STEP_BYTES)):
            if count:
                await asyncio.sleep(0)
            *ends, start = piece.split(b"\n")
            for end in ends:
                line, self._line = self._line, bytearray()
                line += end
                if line.startswith(b"data:"):
                    del line[:5]
                    self.is_whole |= line[:20].strip() == b"[DONE]"
                    await self._hear(line, "delta")
            if len(self._line) < RELAY_FRAME_BYTES:
                self._line += start

    async def hear_all(self, content: Data) -> None:
        await self._hear(content, "message")
        self.is_whole = True

    async def _hear(self, data: Data, key: str) -> None:
        readable = await StandIns().shortened(data) if len(data) > STEP_BYTES else bytes(data)
        for choice in objects(dig(parse(readable)).get("choices")):
            if not choice.get("index"):  # Of several, a platform speaks the first.
                said = dig(choice, key)
                heard = text_of(said) or said.get("refusal") or dig(said, "audio").get("transcript")
                if words := str(heard or "")[: self._room]:
                    self._words.append(words)
                    self._room -= len(words)
                self.is_whole |= bool(choice.get("finish_reason"))
