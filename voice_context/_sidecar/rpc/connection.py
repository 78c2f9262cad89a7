"""One client's JSON-RPC conversation over a WebSocket."""

import asyncio
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from starlette.status import WS_1001_GOING_AWAY, WS_1009_MESSAGE_TOO_BIG
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_context._base.large_json import Data, Part
from voice_context._base.limits import FRAME_BYTES
from voice_context._sidecar.rpc import jsonrpc
from voice_context._sidecar.rpc.answering import Answerer, Outcome, reply_of
from voice_context._sidecar.rpc.jsonrpc import RpcError
from voice_context._sidecar.rpc.methods import Client
from voice_context._sidecar.sockets import wire_of
from voice_context._sidecar.wire import Large

UNANSWERED_MESSAGES = 1_000
GOODBYE_SECONDS = 1

T = TypeVar("T")

# Starlette and uvicorn raise RuntimeError for a send after either side has closed.
_CLOSED = (WebSocketDisconnect, RuntimeError)


class Connection:
    def __init__(self, socket: WebSocket, client: Client) -> None:
        self._socket, self._client, self._answerer = socket, client, Answerer(client)
        self._room = asyncio.Semaphore(UNANSWERED_MESSAGES)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._subscription: asyncio.Task[None] | None = None
        self._open = True

    async def serve(self) -> None:
        """Answer until the client leaves. What it sent before leaving is still carried out."""
        await self._socket.accept()
        try:
            while (message := await wire_of(self._socket).receive()) is not None:
                given = message.data if isinstance(message, Large) else message
                frame = given.encode() if isinstance(given, str) else given
                if len(frame) > FRAME_BYTES:  # The listener allows the relay's larger frames.
                    await self._socket.close(WS_1009_MESSAGE_TOO_BIG, f"Over {FRAME_BYTES} bytes.")
                    break
                await self._room.acquire()
                if answer := await self._start(frame):
                    answer.add_done_callback(lambda _: self._room.release())
                else:
                    self._room.release()
            self._stop_listening()
            self._spawn(self._answerer.close_sessions())
            await asyncio.wait(self._tasks)
        finally:
            self._abandon()

    async def go_away(
        self, code: int = WS_1001_GOING_AWAY, reason: str = "The sidecar is stopping."
    ) -> None:
        """Finish what is under way if that is quick, then tell the client why we are closing."""
        self._stop_listening()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=GOODBYE_SECONDS)
        self._abandon()
        with suppress(TimeoutError, *_CLOSED):
            async with asyncio.timeout(GOODBYE_SECONDS):
                await self._socket.close(code, reason)

    def _stop_listening(self) -> None:
        self._open = False
        self._subscribe(None)

    def _abandon(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._client.close()

    async def _start(self, frame: Data) -> asyncio.Task[None] | None:
        """None if we no longer listen."""
        try:
            message = await jsonrpc.decode(frame)
        except RpcError as error:
            return self._spawn(self._send(jsonrpc.failure(None, error))) if self._open else None
        if not self._open:
            return None
        # Tasks start in the order made and locks are fair, which is what keeps requests in order.
        entries = message if isinstance(message, list) else [message]
        calls = [self._spawn(self._answerer.answer(entry)) for entry in entries]
        answer = self._spawn(self._answer(calls, is_batch=entries is message))
        if len(calls) > 1:
            await asyncio.sleep(0)  # They all begin in one turn of the loop.
        return answer

    async def _answer(self, calls: list[asyncio.Task[Outcome]], *, is_batch: bool) -> None:
        outcomes = [await call for call in calls]
        if reply := reply_of(outcomes, is_batch=is_batch):
            await self._send(reply)
        for outcome in outcomes:  # Only now, so that no event overtakes the reply to `subscribe`.
            if outcome.subscription:
                self._subscribe(outcome.subscription.after)

    def _subscribe(self, after: int | None) -> None:
        if self._subscription:
            self._subscription.cancel()
        if after is not None and self._open:
            self._subscription = self._spawn(self._send_events(after))

    async def _send_events(self, after: int) -> None:
        async with aclosing(self._client.context.aio.watch(after)) as events:
            async for event in events:
                await self._send(jsonrpc.notification("event", event.to_json()))

    async def _send(self, text: list[Part]) -> None:
        await wire_of(self._socket).send(text, is_text=True)

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
