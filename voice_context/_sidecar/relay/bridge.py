"""The thin shell that carries one call's frames between its sockets and a state machine."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.websockets import WebSocket
from websockets.frames import EXTERNAL_CLOSE_CODES
from websockets.protocol import State

from voice_context._base.background import is_set_within
from voice_context._base.large_json import LEFT_UNREAD, STEP_BYTES, Part, StandIns
from voice_context._base.problems import Problem
from voice_context._base.records import Injection
from voice_context._base.times import from_epoch
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.machine import (
    OF_A_RESPONSE,
    OF_A_SESSION,
    CallTools,
    Delivered,
    Effect,
    Frame,
    Machine,
    Said,
    ToApp,
    ToProvider,
)
from voice_context._sidecar.sockets import ProviderSocket, wire_of
from voice_context._sidecar.wire import Large, Wire

_TICK_SECONDS = 0.2
_GREETING_SECONDS = 1
_SETTLING_SECONDS = 4  # For the provider to change its tools, and for a tool call under way.

_NORMAL_CODES = (1000, 1001, 1005)
_NOT_INJECTING = "The relay injects only with serve --inject."
_NOT_INJECTING_BESIDE = "Its sideband was attached with inject turned off."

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


class Bridge:
    """Without an app it is our own sideband, which ends after `idle_seconds` of nothing."""

    def __init__(
        self,
        app: WebSocket | None,
        provider: ProviderSocket,
        call: ProviderCall,
        protocol: type[Machine],
        inject: bool,
        transcribe: bool,
        idle_seconds: float = 0,
        tools: bool = True,
    ) -> None:
        self._app, self._provider, self._injects = app, provider, inject
        self._stand_ins = StandIns(OF_A_SESSION, OF_A_RESPONSE)
        # What goes to our own page must pass its socket's `send`, which takes the key out.
        self._app_wire = wire_of(app) if app and not call.is_our_page else None
        self._idle_seconds, self._is_active = idle_seconds, False
        self._is_sending, self._frames_waiting, self._asked_at = False, 0, 0.0
        self._to_app, self._to_provider = _Outbox(self._send_app), _Outbox(self._send_provider)
        self._greeted, self._heard = asyncio.Event(), asyncio.Event()
        self._is_leaving = self._is_closed = False
        self._call, self._kept_handle = call, ""
        self._connection = os.urandom(4).hex()  # A provider may number each one's items anew.
        call.compose_only_when(lambda: time.monotonic() - self._asked_at < 2 * _TICK_SECONDS)
        if not inject:
            call.gets_no_injections(_NOT_INJECTING if app else _NOT_INJECTING_BESIDE)
        if protocol.waits_for_silence:
            call.tell_ahead()
        port = replace(
            call.port(protocol.dialect),
            injection=self._injection,
            injects=inject,
            transcribe=transcribe,
            sideband=app is None or "call_id" in app.query_params,
        )
        self._machine = protocol(port if tools else replace(port, declarations=[]))

    async def await_injection(self) -> None:
        """Any change withdraws what was due, and some frames cannot go without it.

        Call it before `run` too, so that the first frames need not wait for the briefing.
        """
        if self._injects and not self._call.due:
            self._frames_waiting += 1
            try:
                await self._call.next_injection()
            finally:
                self._frames_waiting -= 1

    def _injection(self) -> Injection | None:
        self._asked_at = time.monotonic()
        if self._is_leaving or self._frames_waiting:  # A tick must not take it before a frame.
            return None
        due = None if self._is_sending else self._call.due
        self._is_sending |= due is not None
        return due

    async def _offer(self, _: str) -> bool:
        """The machine takes it at a safe moment, and it is confirmed once it is on the wire."""
        await self._perform(self._safely(self._machine.tick))
        return False

    async def _announce(self) -> None:
        async for announcement in self._call.announcements():
            if not self._is_leaving:
                await self._perform(self._safely(partial(self._machine.announce, announcement)))

    async def run(self) -> None:
        """Until either side closes; then closes the other in the same way."""
        if self._machine.memory.sideband:  # Here we are the first to speak.
            self._queue(self._safely(self._machine.tick))
        from_app = asyncio.create_task(self._read_app(self._app) if self._app else self._idle())
        from_provider = asyncio.create_task(self._read_provider())
        tasks = [from_app, from_provider, asyncio.create_task(self._tick())]
        tasks.append(asyncio.create_task(self._announce()))
        if self._injects:
            tasks.append(asyncio.create_task(self._call.keep_informed(self._offer)))
        try:
            try:
                await self._to_provider.flush()
                await asyncio.wait([from_app, from_provider], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await self._leave()
        finally:
            for task in tasks:
                task.cancel()
            done = (t for t in (from_app, from_provider) if t.done() and not t.cancelled())
            ended = next(done, None)
            code, reason = ended.result() if ended else (1001, "")
            # Before the other side hears of it: an app may reconnect at once.
            self._end(code if ended is from_provider else None)
            await asyncio.gather(*tasks, return_exceptions=True)
            if ended is from_provider:
                await self._to_app.flush()
                await self._close_app(code, reason)
            await self._close_provider(code, reason)

    async def _leave(self) -> None:
        """A call that goes on must not be left with tools, or calls, that nobody answers."""
        machine = self._machine
        if not machine.is_beside_call or machine.is_over:
            return
        self._is_leaving = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLING_SECONDS):
                if effects := self._safely(machine.withdraw):
                    await self._perform(effects)
                    await self._until(lambda: machine.is_settled)
                await self._until(lambda: not machine.may_owe_answers)

    async def settled(self) -> None:
        """Returns once our tools are in the session, or are known not to get there."""
        try:
            async with asyncio.timeout(_SETTLING_SECONDS):
                await self._until(lambda: self._machine.is_settled)
        except TimeoutError:
            if self._machine.memory.declarations:
                self._call.has_problem(Problem.NO_TOOLS, "the provider has not yet confirmed them.")

    async def _until(self, is_so: Callable[[], bool]) -> None:
        while not (is_so() or self._machine.is_over or self._is_closed):
            self._heard.clear()
            await self._heard.wait()

    def _end(self, providers_code: int | None) -> None:
        machine, call = self._machine, self._call
        self._queue(self._safely(machine.release) + self._safely(machine.finish))
        if providers_code is not None:
            call.closed_by_provider(machine.model, providers_code, machine.injected_at)
            if providers_code not in _NORMAL_CODES:
                self._report_break(providers_code)
        call.end(machine.handle)

    def _report_break(self, code: int) -> None:
        """Only its code: the provider's reason can quote a key."""
        call = self._call
        for injection in self._machine.receipts.outstanding():
            cause = f"the connection broke (code {code}) before the provider acknowledged it."
            call.not_delivered(injection, Problem.NOT_DELIVERED, cause)
        if self._app is None:
            call.has_problem(Problem.SIDEBAND_LOST, f"its sideband was cut off ({code}).")
        elif not self._machine.has_begun:
            cause = f"the provider closed it before it began (code {code})."
            call.has_problem(Problem.CALL_REFUSED, cause)

    async def go_away(self) -> None:
        await self._close_app(1001, "The voice-context relay is stopping")

    async def _await_greeting(self) -> None:
        """So that our tools and briefing are in place before the app can ask for a reply."""
        if self._machine.provider_speaks_first:
            await is_set_within(self._greeted, _GREETING_SECONDS)

    async def _idle(self) -> Close:
        """When a browser is closed, the provider may never say so."""
        now = self._machine.memory.now
        active_at = now()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if self._machine.is_over:
                return 1000, ""
            is_overdue = now() - active_at >= self._idle_seconds
            # Someone who waits to be told about an agent has no reason to speak.
            if self._is_active or (is_overdue and await self._call.awaits_agents()):
                active_at, self._is_active = now(), False
            elif is_overdue:
                break
        cause = f"its sideband left, as it was silent for {self._idle_seconds:g} seconds."
        self._call.has_problem(Problem.SIDEBAND_LOST, cause)
        return 1000, ""

    async def _read_app(self, app: WebSocket) -> Close:
        await self._await_greeting()
        wire, machine = wire_of(app), self._machine
        wire.shortcut = _shortcut(machine.passes_in, self._to_provider, self._provider.wire)
        while (frame := await self._next(wire)) is not None:
            with suppress(Exception):  # `_carry` meets the same fault, and reports it.
                if machine.prepare_for(frame):
                    await _rest_after(frame)
                    if handle := machine.handle_in(frame):
                        machine.may_resume = await self._call.may_resume(handle)
                    await _rest_after(frame)
                    await self.await_injection()
            await self._carry(machine.from_app, ToProvider, frame)
        message = await app.receive()
        # The server reports a dropped connection as 1005 without a reason.
        return (message["code"], message["reason"] or "") if "reason" in message else (1006, "")

    async def _read_provider(self) -> Close:
        wire, machine = self._provider.wire, self._machine
        try:
            while (frame := await self._next(wire)) is not None:
                if machine.provider_speaks_first and not self._greeted.is_set():
                    await self.await_injection()
                await self._carry(machine.from_provider, ToApp, frame)
                if self._app_wire and not wire.shortcut:
                    wire.shortcut = _shortcut(machine.passes_out, self._to_app, self._app_wire)
                self._greeted.set()
                self._heard.set()
            close = self._provider.protocol.close_rcvd
            return (close.code, close.reason) if close else (1006, "")
        finally:
            self._is_closed = True
            self._heard.set()

    async def _next(self, wire: Wire) -> Frame | None:
        """Of a large one, the machine gets as much as it can read in a moment."""
        if not isinstance(message := await wire.receive(), Large):
            return message
        frame = await self._stand_ins.shortened(message.data)
        if self._stand_ins.has_left_unread:
            self._machine.memory.report_once(Problem.TOO_LARGE, LEFT_UNREAD)
        return frame.decode() if message.is_text else frame

    async def _tick(self) -> None:
        """For the machine's own deadlines. It reads nothing."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            await self._perform(self._safely(self._machine.tick))

    async def _carry(
        self,
        step: Callable[[Frame], list[Effect]],
        unchanged: type[ToApp | ToProvider],
        frame: Frame,
    ) -> None:
        try:
            effects = step(frame)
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
        self._is_sending = False
        with suppress(Exception):
            kind = type(error).__name__  # Not its message, which could quote a frame.
            self._call.has_problem(Problem.RELAY_FAULT, f"it met a {kind}.")
            return self._machine.release()
        return []

    def _queue(self, effects: list[Effect]) -> CallTools | None:
        calls = None
        for effect in effects:
            if isinstance(effect, ToProvider):
                self._to_provider.waiting.append(effect)
            elif isinstance(effect, ToApp):
                self._is_active = True  # Unlike the echo of an injection, which is never passed on.
                self._to_app.waiting.append(effect)
            elif isinstance(effect, CallTools):
                calls = effect
            elif isinstance(effect, Delivered):
                self._call.confirm(effect.announcement)
            elif isinstance(effect, Said):
                self._is_active, at = True, from_epoch(effect.at)
                key = effect.key and f"{self._connection} {effect.key}"
                self._call.record(
                    effect.role, effect.text, interrupted=effect.interrupted, key=key, at=at
                )
            else:
                self._call.mark_interrupted(f"{self._connection} {effect.key}")
        return calls

    async def _perform(self, effects: list[Effect]) -> None:
        calls = self._queue(effects)
        if (handle := self._machine.issued_handle) != self._kept_handle:  # Before the app has it.
            self._kept_handle = handle
            self._call.keep_handle(handle)
        # Only the outboxes that were added to: a stalled direction must not stall the other.
        kinds = set(map(type, effects))
        if ToProvider in kinds:
            await self._to_provider.flush()
        if ToApp in kinds:
            await self._to_app.flush()
        if calls:
            replies = await asyncio.gather(*(self._call.call_tool(*each) for each in calls.calls))
            await self.await_injection()  # Some models get it with a tool's reply.
            await self._perform(self._safely(lambda: self._machine.answered(replies)))

    async def _send_app(self, effect: ToApp) -> None:
        parts = self._restored(effect.frame)
        if self._app_wire:
            await self._app_wire.send(parts, is_text=isinstance(effect.frame, str))
        elif self._app:
            data = b"".join(parts)
            frame = {"text": data.decode()} if isinstance(effect.frame, str) else {"bytes": data}
            with suppress(Exception):  # Not an ending: its reader reports how it closed.
                await self._app.send({"type": "websocket.send", **frame})

    async def _send_provider(self, effect: ToProvider) -> None:
        parts, is_open = self._restored(effect.frame), self._provider.state is State.OPEN
        await self._provider.wire.send(parts, is_text=isinstance(effect.frame, str))
        if effect.carries and is_open:
            self._is_sending = False
            self._call.confirm(effect.carries)

    def _restored(self, frame: Frame) -> list[Part]:
        data = frame.encode() if isinstance(frame, str) else frame
        return self._stand_ins.restored(data) if self._stand_ins else [data]

    async def _close_app(self, code: int, reason: str) -> None:
        if self._app is None:
            return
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


def _shortcut(
    passes: Callable[[Frame], bool], outbox: _Outbox, wire: Wire
) -> Callable[[Frame], bool]:
    """Audio goes from one socket to the other without waking a task, if nothing is before it."""

    def carry(frame: Frame) -> bool:
        try:
            if outbox.waiting or not wire.is_free or not passes(frame):
                return False
        except Exception:  # `_carry` meets the same fault, and reports it.
            return False
        wire.send_now(frame)
        return True

    return carry


async def _rest_after(frame: Frame) -> None:
    if len(frame) > STEP_BYTES:
        await asyncio.sleep(0)


def _can_send(code: int) -> bool:
    return code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000
