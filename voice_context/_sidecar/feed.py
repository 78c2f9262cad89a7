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
        self._subscribers = 0
        self._watcher: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Watch even without subscribers: the watcher is also what adopts direct edits."""
        self._watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watcher, self._watcher = self._watcher, None
            watcher.cancel()
            await asyncio.wait([watcher])

    async def follow(self, after: int) -> AsyncGenerator[Event, None]:
        """Every event after the sequence number `after`, once and in order."""
        self._count_subscriber(1)
        try:
            async with aclosing(self._follow(after)) as events:
                async for event in events:
                    yield event
        finally:
            self._count_subscriber(-1)

    def _count_subscriber(self, change: int) -> None:
        """Watching promptly costs CPU even when idle, so it is done only for someone."""
        had_any, self._subscribers = self._subscribers > 0, self._subscribers + change
        if self._watcher and had_any != (self._subscribers > 0):
            self._watcher.cancel()
            self._watcher = asyncio.create_task(self._watch())

    async def _follow(self, after: int) -> AsyncGenerator[Event, None]:
        while True:
            grown = self._grown  # Taken before the read, so that a write during it is not missed.
            while events := await reading(next_events)(self._context._store, after):
                for event in events:
                    yield event
                after = events[-1].seq
            await grown.wait()

    async def _watch(self) -> None:
        async with aclosing(self._context.aio._changes(promptly=self._subscribers > 0)) as changes:
            async for _ in changes:
                self._grown.set()
                self._grown = asyncio.Event()
