"""Injections on OpenAI Live: silent thinking, in pieces that the provider takes."""

import re

from voice_context._base.frame import CLOSING, OPENING, framed
from voice_context._base.records import Injection, Json
from voice_context._language.tokens import count_tokens
from voice_context._providers.machine import MemoryPort, OwnIds
from voice_context._providers.receipts import Receipts

_ACKNOWLEDGEMENT_SECONDS = 2  # An append cancels the "one moment" that follows a delegation.
# The provider takes 500 by its own count, which for some scripts is several times ours.
_PIECE_TOKENS = (450, 225, 112)
_SMALLER_SECONDS, _RETRY_SECONDS = 2, 30  # After a refusal; and once they cannot be smaller.


def appends(text: str, tokens: int = _PIECE_TOKENS[0]) -> list[str]:
    """An injection in pieces, each in a frame of its own."""
    if count_tokens(text) <= tokens:
        return [text]
    body = text.removeprefix(OPENING).removesuffix(CLOSING).strip()
    middle = len(body) // 2
    breaks = [found.start() for found in re.finditer("\n" if "\n" in body else " ", body)]
    cut = min(breaks, key=lambda at: abs(at - middle), default=middle)
    halves = body[:cut], body[cut:].lstrip()
    return [piece for half in halves for piece in appends(framed([half]), tokens)]


class Thinking:
    """One call's appends, whichever host sends them."""

    def __init__(self, memory: MemoryPort, receipts: Receipts) -> None:
        self._memory, self._receipts, self._ids = memory, receipts, OwnIds()
        self._sizes = [*_PIECE_TOKENS]
        self._held_until = self._refused_until = 0.0

    @property
    def is_held(self) -> bool:
        return self._memory.now() < max(self._held_until, self._refused_until)

    def delegated(self) -> None:
        self._held_until = self._memory.now() + _ACKNOWLEDGEMENT_SECONDS

    def events(self, text: str, of: Injection | None) -> list[Json]:
        event = {"type": "session.thinking.append", "delegation_id": None}
        pieces = appends(text, self._sizes[0])
        ids = [self._ids.new() for _ in pieces]
        self._receipts.sent(of, *ids)
        return [event | {"event_id": id, "content": p} for id, p in zip(ids, pieces, strict=True)]

    def sent(self, event_id: object) -> bool:
        return event_id in self._ids

    def refused(self, event_id: object, message: str) -> None:
        """Its code for a piece that is too long is not documented, so any refusal may mean that."""
        self._memory.refused(self._receipts.refused(event_id), message)
        if (now := self._memory.now()) < self._refused_until:
            return  # Another piece of the same injection.
        self._refused_until = now + (_SMALLER_SECONDS if self._sizes[1:] else _RETRY_SECONDS)
        self._sizes = self._sizes[1:] or self._sizes
        self._memory.brief_again()
