"""What every framework's translator needs from a session, on its event loop.

Nothing here raises or blocks the loop, and a read has a deadline.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, Literal, TypeVar

from voice_context._context import VoiceContext
from voice_context._providers.gemini_models import capabilities
from voice_context._records import Json, Role
from voice_context._remote.context import RemoteContext
from voice_context._remote.session import RemoteInjector
from voice_context._threads import reading
from voice_context._voice.injector import Injection
from voice_context._voice.tools import UNAVAILABLE_REPLY

Context = VoiceContext | RemoteContext
T = TypeVar("T")

_READ_SECONDS = 1
_SLOW_SECONDS = 3  # For a tool call or a compaction.
_POLL_SECONDS = 0.25
_YIELD_SECONDS = 0.02
_BACKLOG = 1_000

log = logging.getLogger("voice_context")

# With the framework, not during a call's first turn, which would wait for them.
for _module in ("_recall.references", "_recall.search", "_voice.handover"):
    import_module(f"voice_context.{_module}")


class Bridge:
    def __init__(
        self,
        context: Context,
        *,
        session_id: str | None = None,
        owner: bool = True,
        compact: bool = False,
    ) -> None:
        self._session = context.session(session_id, owner=owner)
        self._injector = self._session.injector
        self.declarations = self._session.tools.declarations("json-schema")
        local = context._store if isinstance(context, VoiceContext) else None
        self._channels = local.settings.gemini_channels if local else {}
        # A sidecar dates a turn itself: this machine's clock may not agree with its own.
        self._clock = local.clock if local else None
        self.compacts = compact and self._session.owner  # An engine may keep what it is shown.
        self._is_local = local is not None
        self.begin_turn()
        self._injector_order, self._record_order = asyncio.Lock(), asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | str | None) -> Json:
        reply = await _within(_SLOW_SECONDS, self._session.tools.call_async(name, arguments))
        return reply or dict(UNAVAILABLE_REPLY)

    def note_speech(self) -> None:
        self._tell(self._injector.note_speech)

    def confirm(self, injection: Injection) -> None:
        self._tell(partial(self._injector.confirm, injection))

    def reset(self) -> None:
        self._tell(self._injector.reset)

    def record(
        self, role: Role, text: str, *, interrupted: bool = False, key: str | None = None
    ) -> None:
        at = self._clock() if self._clock else None
        add = partial(
            self._session.add_turn_async, role, text, interrupted=interrupted, at=at, key=key
        )

        async def in_order() -> None:
            async with self._record_order:
                if role == "user":  # Its block is being composed now; do not compete with that.
                    await asyncio.sleep(_YIELD_SECONDS)
                await add()

        if len(self._tasks) < _BACKLOG:
            self._later(in_order() if self._is_local else add())  # A link keeps the order itself.

    async def block(self, user_text: str) -> Injection | None:
        """The whole current block, with the item that these words refer to."""
        return await self._ask("current_block", about=user_text)

    async def inject_forever(self, send: Callable[[str], Awaitable[bool]]) -> None:
        """`send` returns False if it is not a safe moment; the text is then offered again."""
        while True:
            injection = await self._ask("next_injection")
            if injection is not None:
                was_sent = await _within(None, send(injection.text))
                if was_sent:
                    self.confirm(injection)
            await asyncio.sleep(_POLL_SECONDS)

    def takes_content(self, model: str) -> bool:
        return capabilities(model.rpartition("/")[2], self._channels).channel == "content"

    async def with_notes(self, reply: Json) -> Json:
        """For a model that takes no mid-call content: a tool reply with what is due."""
        if (injection := await self._ask("next_injection")) is None:
            return reply
        self.confirm(injection)
        return {**reply, "session_notes": injection.text}

    def begin_turn(self) -> None:
        self._turn, self._is_first_request = self._session.begin_turn(), True

    async def compacted(self, messages: list[Any]) -> list[Any]:
        """The very same list if nothing changed."""
        if not self.compacts:
            return messages
        is_first, self._is_first_request = self._is_first_request, False
        step = self._turn.preflight_async if is_first else self._turn.before_request_async
        shorter = await _within(_SLOW_SECONDS, step(messages))
        return shorter if shorter and shorter != messages else messages

    async def aclose(self) -> None:
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=_SLOW_SECONDS)
            if self._tasks and not self._is_local:  # The link goes on with these turns.
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks)
        finally:
            self._session.close()

    async def _ask(
        self, method: Literal["current_block", "next_injection"], **params: str
    ) -> Injection | None:
        await asyncio.sleep(0)  # What was queued before this goes first.
        if isinstance(self._injector, RemoteInjector):
            answer = self._injector._offer_async(method, params)
        else:
            answer = self._use_injector(partial(getattr(self._injector, method), **params))
        return await _within(_READ_SECONDS, answer)

    def _tell(self, news: Callable[[], None]) -> None:
        if self._is_local:
            self._later(self._use_injector(news))
        else:
            news()  # It only queues a message.

    async def _use_injector(self, use: Callable[[], T]) -> T:
        async with self._injector_order:
            return await reading(use)()

    def _later(self, work: Awaitable[object]) -> None:
        task = asyncio.create_task(_within(None, work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _within(seconds: float | None, work: Awaitable[T]) -> T | None:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except Exception as error:
        log.warning("The turn goes on without memory: %s", str(error) or type(error).__name__)
        return None
