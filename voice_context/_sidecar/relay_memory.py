"""What relayed calls take from the context and give to it. No fault here ends a call."""

import asyncio
from datetime import datetime, timedelta

from voice_context._context import VoiceContext
from voice_context._providers.machine import CallTools, CutOff, Machine, Memory, Problem, Said
from voice_context._records import Json
from voice_context._store.writer import Writer
from voice_context._threads import reading, writing
from voice_context._times import from_epoch
from voice_context._voice.injector import Injection, Injector
from voice_context._voice.tools import UNAVAILABLE_REPLY, Dialect

_TOOL_SECONDS = 3
_HANDOVER_SECONDS = 1
_BACKLOG = 1_000  # Turns that wait for a stuck store.
_REMEMBERED = 100
_BLAME_SECONDS = 10
_CAUTION = timedelta(hours=1)


class RelayMemory:
    """What outlasts one call."""

    def __init__(self, context: VoiceContext, *, inject: bool, transcribe: bool) -> None:
        self.context, self.inject, self.transcribe = context, inject, transcribe
        self.suspects: dict[str, datetime] = {}
        self.resumable: dict[str, Injector] = {}
        self.ending: set[asyncio.Task[None]] = set()

    async def settled(self) -> None:
        """Let calls that have just ended store their last turns, for the next to be told."""
        if self.ending:
            await asyncio.wait(self.ending, timeout=_HANDOVER_SECONDS)

    def is_suspect(self, model: str) -> bool:
        return model in self.suspects and self.context._store.clock() < self.suspects[model]


class CallMemory:
    def __init__(self, shared: RelayMemory, dialect: Dialect) -> None:
        self._shared, self._store, self._source = shared, shared.context._store, dialect
        self._session = shared.context.session()
        settings, injector = self._store.settings, self._session.injector
        injector._full_tokens = max(settings.budget_tokens, settings.handover_tokens)
        self._sending: Injection | None = None
        self._turns: asyncio.Queue[Said | CutOff | None] = asyncio.Queue()
        self._recorder = asyncio.create_task(self._record())
        self.for_machine = Memory(
            declarations=self._session.tools.declarations(dialect),
            now=lambda: self._store.clock().timestamp(),
            injection=self._injection,
            note_speech=injector.note_speech,
            forgotten=injector.reset,
            resumed=lambda handle: injector._continue(shared.resumable.get(handle)),
            is_suspect=shared.is_suspect,
            transcribe=shared.transcribe,
        )

    async def prepare(self) -> None:
        """Compose the briefing once off the loop, so that the other calls do not wait for it."""
        if self._shared.inject:
            await reading(self._session.injector.next_injection)()

    def _injection(self) -> Injection | None:
        if not self._shared.inject or self._sending:
            return None
        self._sending = self._session.injector.next_injection()
        return self._sending

    def delivered(self, injection: Injection) -> None:
        self._session.injector.confirm(injection)
        self._sending = None

    async def call_tools(self, effect: CallTools) -> list[Json]:
        async def call(name: str, arguments: Json | str | None) -> Json:
            try:
                answer = self._session.tools.call_async(name, arguments)
                return await asyncio.wait_for(answer, _TOOL_SECONDS)
            except Exception as error:
                self.fault(error)
                return dict(UNAVAILABLE_REPLY)

        return await asyncio.gather(*(call(*each) for each in effect.calls))

    def take(self, effect: Said | CutOff | Problem) -> None:
        if isinstance(effect, Problem):
            self._store.report(effect.message, self._session.id)
        elif self._turns.qsize() < _BACKLOG:
            self._turns.put_nowait(effect)

    def fault(self, error: Exception) -> None:
        self._sending = None
        # Not its message, which could quote a frame.
        message = f"The relay went on without memory after a {type(error).__name__}."
        self._store.report(message, self._session.id)

    def end(self, machine: Machine, provider_code: int | None) -> None:
        shared, now = self._shared, self._store.clock()
        if machine.handle:
            shared.resumable[machine.handle] = self._session.injector
            shared.resumable = dict(list(shared.resumable.items())[-_REMEMBERED:])
        since = now.timestamp() - (machine.injected_at or 0)
        if provider_code in (1007, 1011) and since < _BLAME_SECONDS:
            shared.suspects[machine.model] = now + _CAUTION
            self._store.report(
                f"{machine.model or 'The model'} closed a call ({provider_code}) just after an "
                "injection. For an hour it gets only the cautious channel: no mid-call content.",
                self._session.id,
            )
        self._turns.put_nowait(None)
        shared.ending.add(self._recorder)
        self._recorder.add_done_callback(shared.ending.discard)

    async def _record(self) -> None:
        ids: dict[str | None, str] = {}
        try:
            while turn := await self._turns.get():
                with self._store.tolerating("A turn was not recorded", self._session.id):
                    if isinstance(turn, Said):
                        ids = dict(list(ids.items())[-_REMEMBERED:]) | await self._add(turn)
                    elif turn.key in ids:
                        await writing(Writer(self._store).mark_interrupted)(ids[turn.key])
        finally:
            self._session.close()

    async def _add(self, said: Said) -> dict[str | None, str]:
        turn = await self._shared.context.aio.add_turn(
            said.role,
            said.text,
            self._session.id,
            interrupted=said.interrupted,
            at=from_epoch(said.at),
            source=self._source,
        )
        return {said.key: turn.id} if turn else {}
