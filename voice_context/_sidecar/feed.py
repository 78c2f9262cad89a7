"""One watcher of the journal, shared by every subscriber."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from voice_context._context import VoiceContext
from voice_context._records import Event
from voice_context._store.watching import next_events
from voice_context._threads import reading


class Feed:
    """The watcher only rings a bell. Each subscriber then reads the journal at its own pace,
    so there is no queue for a slow one to fill."""

    def __init__(self, context: VoiceContext) -> None:
        self._context = context
        self._grown = asyncio.Event()

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Watch even without subscribers: the watcher is also what adopts direct edits."""
        watcher = asyncio.create_task(self._watch(self._context.aio.watch()))
        try:
            yield
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])

    async def follow(self, after: int) -> AsyncGenerator[Event, None]:
        """Every event after the sequence number `after`, once and in order."""
        while True:
            grown = self._grown  # Taken before the read, so that a write during it is not missed.
            while events := await reading(next_events)(self._context._store, after):
                for event in events:
                    yield event
                after = events[-1].seq
            await grown.wait()

    async def _watch(self, events: AsyncGenerator[Event, None]) -> None:
        async with aclosing(events):
            async for _ in events:
                self._grown.set()
                self._grown = asyncio.Event()
