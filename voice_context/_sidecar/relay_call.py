"""One relayed call: the thin shell that carries frames between two sockets and a state machine."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import EXTERNAL_CLOSE_CODES

from voice_context._providers.machine import (
    CallTools,
    Effect,
    Frame,
    Machine,
    ToApp,
    ToProvider,
)
from voice_context._sidecar.relay_memory import CallMemory

_TICK_SECONDS = 0.2
_GREETING_SECONDS = 1

Close = tuple[int, str]


class _Outbox:
    """Keeps frames in the order that the machine gave them, whichever task sends them."""

    def __init__(self, send: Callable[[Any], Awaitable[None]]) -> None:
        self.waiting: deque[Effect] = deque()
        self._send, self._turn = send, asyncio.Lock()

    async def flush(self) -> None:
        async with self._turn:
            while self.waiting:
                await self._send(self.waiting.popleft())


class Call:
    def __init__(
        self,
        app: WebSocket,
        provider: ClientConnection,
        machine: Machine | None,
        memory: CallMemory | None,
    ) -> None:
        """Without a machine and a memory it only passes frames on."""
        self._app, self._provider, self._machine, self._memory = app, provider, machine, memory
        self._to_app, self._to_provider = _Outbox(self._send_app), _Outbox(self._send_provider)
        self._greeted = asyncio.Event()

    async def run(self) -> None:
        """Until either side closes; then closes the other in the same way."""
        from_app = asyncio.create_task(self._read_app())
        from_provider = asyncio.create_task(self._read_provider())
        tasks = [from_app, from_provider, asyncio.create_task(self._tick())]
        try:
            await asyncio.wait([from_app, from_provider], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            ended = next((t for t in (from_app, from_provider) if t.done()), None)
            code, reason = ended.result() if ended else (1001, "")
            # Before the other side hears of it: an app may reconnect at once.
            if self._machine and self._memory:
                self._queue(
                    self._safely(self._machine.release) + self._safely(self._machine.finish)
                )
                self._memory.end(self._machine, code if ended is from_provider else None)
            await asyncio.gather(*tasks, return_exceptions=True)
            if ended is from_provider:
                await self._to_app.flush()
                await self._close_app(code, reason)
            await self._close_provider(code, reason)

    async def go_away(self) -> None:
        await self._close_app(1001, "The voice-context relay is stopping")

    async def _read_app(self) -> Close:
        step = self._machine.from_app if self._machine else None
        if self._machine and self._machine.provider_speaks_first:
            # So that our tools and briefing are in place before the app can ask for a reply.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._greeted.wait(), _GREETING_SECONDS)
        while (message := await self._app.receive())["type"] == "websocket.receive":
            frame = message.get("text")
            frame = message["bytes"] if frame is None else frame
            await self._carry(step, ToProvider, frame)
        # The server reports a dropped connection as 1005 without a reason.
        return (message["code"], message["reason"] or "") if "reason" in message else (1006, "")

    async def _read_provider(self) -> Close:
        step = self._machine.from_provider if self._machine else None
        try:
            while True:
                frame = await self._provider.recv()
                await self._carry(step, ToApp, frame)
                self._greeted.set()
        except ConnectionClosed as closed:
            return (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (1006, "")

    async def _tick(self) -> None:
        while self._machine:
            await asyncio.sleep(_TICK_SECONDS)
            await self._perform(self._safely(self._machine.tick))

    async def _carry(
        self,
        step: Callable[[Frame], list[Effect]] | None,
        unchanged: Callable[[Frame], Effect],
        frame: Frame,
    ) -> None:
        try:
            effects = step(frame) if step else [unchanged(frame)]
        except Exception as error:
            effects = [*self._after_fault(error), unchanged(frame)]
        await self._perform(effects)

    def _safely(self, step: Callable[[], list[Effect]]) -> list[Effect]:
        try:
            return step()
        except Exception as error:
            return self._after_fault(error)

    def _after_fault(self, error: Exception) -> list[Effect]:
        """The machine stays on: our tools are declared, and only it can answer them."""
        with suppress(Exception):
            if self._machine and self._memory:
                self._memory.fault(error)
                return self._machine.release()
        return []

    def _queue(self, effects: list[Effect]) -> CallTools | None:
        calls = None
        for effect in effects:
            if isinstance(effect, ToProvider):
                self._to_provider.waiting.append(effect)
            elif isinstance(effect, ToApp):
                self._to_app.waiting.append(effect)
            elif isinstance(effect, CallTools):
                calls = effect
            elif self._memory:
                self._memory.take(effect)
        return calls

    async def _perform(self, effects: list[Effect]) -> None:
        calls = self._queue(effects)
        # Only the outboxes that were added to: a stalled direction must not stall the other.
        kinds = set(map(type, effects))
        if ToProvider in kinds:
            await self._to_provider.flush()
        if ToApp in kinds:
            await self._to_app.flush()
        if calls and (machine := self._machine) and self._memory:
            replies = await self._memory.call_tools(calls)
            await self._perform(self._safely(lambda: machine.answered(replies)))

    # A failed send is not an ending: that side's reader reports how it closed.
    async def _send_app(self, effect: ToApp) -> None:
        kind = "text" if isinstance(effect.frame, str) else "bytes"
        with suppress(Exception):
            await self._app.send({"type": "websocket.send", kind: effect.frame})

    async def _send_provider(self, effect: ToProvider) -> None:
        with suppress(ConnectionClosed):
            await self._provider.send(effect.frame)
            if effect.carries and self._memory:
                self._memory.delivered(effect.carries)

    async def _close_app(self, code: int, reason: str) -> None:
        with suppress(Exception):  # It may be gone already.
            if code == 1005:
                await self._app.send({"type": "websocket.close", "code": None})
            elif _can_send(code):
                await self._app.close(code, reason)
            # Otherwise returning drops the connection, just as the provider did.

    async def _close_provider(self, code: int, reason: str) -> None:
        if code == 1005:
            await self._provider.close(None)  # type: ignore[arg-type]
        elif _can_send(code):
            await self._provider.close(code, reason)
        else:
            self._provider.transport.abort()


def _can_send(code: int) -> bool:
    return code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000
