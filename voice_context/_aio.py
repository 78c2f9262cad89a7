"""`VoiceContext` for event loops."""

import asyncio
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING

from voice_context._records import Event
from voice_context._store.watching import changes, next_events
from voice_context._threads import reading, writing

if TYPE_CHECKING:
    from voice_context._context import VoiceContext


class AsyncVoiceContext:
    """Each method takes the arguments of its namesake on the context."""

    def __init__(self, context: "VoiceContext") -> None:
        self.add_draft = writing(context.add_draft)
        self.close_draft = writing(context.close_draft)
        self.set_pending = writing(context.set_pending)
        self.clear_pending = writing(context.clear_pending)
        self.add_result = writing(context.add_result)
        self.add_turn = writing(context.add_turn)
        self.pause = writing(context.pause)
        self.resume = writing(context.resume)
        self.close = writing(context.close)
        self.recent_context = reading(context.recent_context)
        self.search = reading(context.search)
        self._store = context._store
        self.compact = writing(context.compact)
        self.reset = writing(context.reset)
        self.forget = writing(context.forget)

    def watch(self, after: int | None = None) -> AsyncGenerator[Event, None]:
        """Yield events from every process until cancelled or closed."""
        return self._follow(self._store.last_seq() if after is None else after)

    async def _follow(self, after: int) -> AsyncGenerator[Event, None]:
        async with aclosing(self._changes()) as signals:
            async for _ in signals:
                while events := await reading(next_events)(self._store, after):
                    for event in events:
                        yield event
                    after = events[-1].seq

    async def _changes(self, *, promptly: bool = True) -> AsyncGenerator[None, None]:
        loop = asyncio.get_running_loop()
        changed, stop = asyncio.Event(), threading.Event()

        def wait() -> None:
            try:
                for _ in changes(self._store, stop, promptly=promptly):
                    loop.call_soon_threadsafe(changed.set)
            except RuntimeError:  # The loop closed under us.
                pass

        thread = threading.Thread(target=wait, name="voice-context-watch", daemon=True)
        thread.start()
        try:
            while True:
                await changed.wait()
                changed.clear()
                yield
        finally:
            stop.set()
