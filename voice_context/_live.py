"""The one driver of a live call. The relay, Pipecat and LiveKit only translate for it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args
from weakref import WeakKeyDictionary

from voice_context._api.context import load_readers
from voice_context._base import limits
from voice_context._base.background import is_set_within, on_this_loop, waited_for, writes
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import VoiceContextError
from voice_context._base.frame import CONTROL_PROMPT
from voice_context._base.records import Json, NewTurn, Role
from voice_context._base.settings import ToolName
from voice_context._memory.tool_results import subject_and_text
from voice_context._providers.gemini_messages import capabilities
from voice_context._providers.machine import Recent
from voice_context._voice.injector import Injection
from voice_context._voice.tools import UNAVAILABLE_REPLY, Dialect

if TYPE_CHECKING:
    from voice_context._api.context import VoiceContext
    from voice_context._remote.context import RemoteContext

T = TypeVar("T")

_READ_SECONDS = 1
_SLOW_SECONDS = 3  # For a tool call or a compaction.
_HANDOVER_SECONDS = 1
_BETWEEN_UPDATES_SECONDS = 0.2  # A busy writer's changes go out together.
_LONGEST_PAUSE_SECONDS = 3.2  # Between updates, while a writer never rests.
_BETWEEN_CALLS_SECONDS = 0.02  # Under a busy writer, so that audio catches up between two updates.
_TRIES = 3  # To compose an injection between two changes.
_BACKLOG = 1_000  # Turns that wait for a stuck store.
_REMEMBERED = 100
_PROMPT_TURNS = 400  # So that a turn does not take longer as the call goes on.
_BLAME_SECONDS = 10
_CAUTION = timedelta(hours=1)

load_readers()  # Now, and not during a call's first turn, which would wait for them.


@dataclass
class _AcrossCalls:
    suspects: dict[str, datetime] = field(default_factory=dict)
    """Models that closed a call just after an injection, and until when they get none."""
    resumable: Recent[str, Any] = field(default_factory=lambda: Recent(_REMEMBERED))
    ending: set[Future[None]] = field(default_factory=set)
    composing: WeakKeyDictionary[object, asyncio.Lock] = field(default_factory=WeakKeyDictionary)
    """For each event loop."""

    async def ended(self) -> None:
        if ending := self.ending.copy():
            await asyncio.wait(map(asyncio.wrap_future, ending), timeout=_HANDOVER_SECONDS)


_across: WeakKeyDictionary[object, _AcrossCalls] = WeakKeyDictionary()


async def calls_ended(context: object) -> None:
    """Give calls that have just ended a moment to store their last turns."""
    await _across.get(context, _AcrossCalls()).ended()


def speaker_among(ids: Iterable[str | None]) -> str | None:
    """For a turn that a host has put together from several transcripts."""
    return " & ".join(dict.fromkeys(str(id) for id in ids if id))[: limits.LABEL_CHARS] or None


class _Pace:
    """Wakes a call at once after a lull. Under a stream of writes it does so ever later, since
    composing competes with everyone's audio; and in step with other calls, which share one read."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake, self._loop = wake, asyncio.get_running_loop()
        self.pause = self.wakes_at = self._changed_at = 0.0

    def note_change(self) -> None:
        now = self._loop.time()
        is_stream, self._changed_at = now - self._changed_at < _BETWEEN_UPDATES_SECONDS * 2, now
        if self.wakes_at <= now:
            self.pause = min(2 * self.pause or 0.025, _LONGEST_PAUSE_SECONDS) if is_stream else 0
            self.wakes_at = now + (self.pause and self.pause - now % self.pause)
            self._loop.call_at(self.wakes_at, self._wake)


class LiveCall:
    """Gives one call a memory: it records talk, answers our tools, and says what to inject.

    Use it on an event loop. No method blocks the loop or raises for a fault of ours, and whatever
    is awaited has a deadline. A guest (`owner=False`) is told nothing, and nothing is recorded.
    """

    def __init__(
        self,
        context: "VoiceContext | RemoteContext",
        *,
        session_id: str | None = None,
        owner: bool = True,
        compact: bool = False,
        source: str | None = None,
    ) -> None:
        self._session = context.session(session_id, owner=owner)
        self.id, self._injector, self._source = self._session.id, self._session.injector, source
        self._settings, self._clock = context._settings, context._clock
        self._across = _across.setdefault(context, _AcrossCalls())
        self._compacts = compact and self._session.owner  # An engine may keep what it is shown.
        self._due: Injection | None = None
        self._is_new, self._is_over = True, False
        self._is_receptive: Callable[[], bool] = lambda: True
        """Whether notes could be sent now, if the host can tell without having any."""
        self._changes, self._changed = 0, asyncio.Event()
        self._keeping: asyncio.Task[None] | None = None
        self._writes: deque[Future[None]] = deque()
        self._turn_ids: Recent[str | None, str] = Recent(_REMEMBERED)
        self.begin_turn()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    # Tools.

    def declarations(self, dialect: Dialect) -> list[Json]:
        return self._session.tools.declarations(dialect)

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Json:
        answer = self._session.tools.call_async(name, arguments, compact=True)
        return await self._within(_SLOW_SECONDS, answer) or dict(UNAVAILABLE_REPLY)

    async def with_notes(self, reply: Json) -> Json:
        """For a model that takes no content mid-call: a tool's reply, with what is due."""
        if (injection := await self.next_injection()) is None:
            return reply
        self.confirm(injection)
        return {**reply, "session_notes": injection.text}

    # What is said.

    def note_speech(self) -> None:
        """The person has begun a turn."""
        self._tell(self._injector.note_speech)

    def record(
        self,
        role: Role,
        text: str,
        *,
        speaker: str | None = None,
        interrupted: bool = False,
        key: str | None = None,
        at: datetime | None = None,
    ) -> None:
        """Store a turn, in order and in the background. `key` is the host's own id for it."""
        if not self._session.owner or (role == "user" and CONTROL_PROMPT.match(text)):
            return
        if role == "user":
            self._tell(partial(self._injector._note_turn, text))
        at, unique = at or self._session._now(), key and f"{self.id} {key}"
        said = NewTurn(role, text, speaker, interrupted, at, self._source, unique)

        def write() -> None:
            if turn := self._session._keep_turn(said):
                self._turn_ids[key] = turn.id

        self._write("A turn", write)

    def mark_interrupted(self, key: str) -> None:
        """A reply that was recorded with this `key` turns out to have been cut off."""

        def write() -> None:
            if id := self._turn_ids.get(key):
                self._session._mark_interrupted(id)

        self._write("An interruption", write)

    def record_tool_result(self, name: str, arguments: object, result: object) -> None:
        """Store what one of the app's own tools returned, if `capture_tools` names that tool."""
        wanted = any(fnmatchcase(name, pattern) for pattern in self._settings.capture_tools)
        if not (wanted and self._session.owner) or name in get_args(ToolName):
            return
        at, cleaner = self._session._now(), Cleaner(self._settings.mask_secrets)

        def write() -> None:
            subject, text = subject_and_text(name, arguments, result, cleaner)
            self._session._keep_result(subject, text, at, self._source)

        self._write("A tool's result", write)

    def report(self, problem: str) -> None:
        """Say in the log, the page and `doctor` that this call gets less than full memory."""
        self._session._report(problem)

    # What the model is told.

    async def block(
        self, user_text: str = "", prompt: Sequence[str | None] | None = None
    ) -> Injection | None:
        """For a host that builds each prompt: the whole state, and what bears on these words.

        `prompt` has the texts of the turns that the model is sent anyway, which are left out.
        """
        held = prompt and prompt[-_PROMPT_TURNS:]
        return await self._ask(partial(self._injector.current_block, user_text, held))

    async def next_injection(self) -> Injection | None:
        """For a host that keeps a session: what is due now. The first is the briefing."""
        for _ in range(_TRIES):
            changes = self._changes
            injection = await self._ask(self._injector.next_injection)
            if changes == self._changes:  # Else it may hold what was just sent, or forgotten.
                self._due = injection
                return injection
        return None

    def confirm(self, injection: Injection) -> None:
        """It has been sent. Until then it is offered again."""
        self._tell(partial(self._injector.confirm, injection))

    def reset(self) -> None:
        """The model has lost its context, so brief it again."""
        self._tell(self._injector.reset)

    async def keep_informed(self, send: Callable[[str], Awaitable[bool]]) -> None:
        """Send each injection as it becomes due, until cancelled or the call is closed.

        `send` returns False if it is not a safe moment. It is then asked again shortly.
        """
        if self._is_over or not self._session.owner:
            return
        self._keeping = task = asyncio.current_task()
        loop, pace = asyncio.get_running_loop(), _Pace(self._changed.set)
        one_at_a_time = self._across.composing.setdefault(loop, asyncio.Lock())

        @on_this_loop
        def wake() -> None:
            self._due, self._changes = None, self._changes + 1
            pace.note_change()

        def ring() -> None:
            self._due = None  # At once: the loop may get to a frame before it gets to `wake`.
            wake()

        stop_listening = self._session._listen(ring)
        try:
            while True:
                if pace.pause:  # Also when it is our own confirmation that has woken us.
                    await asyncio.sleep(pace.wakes_at - loop.time())
                while pace.pause and not self._is_receptive():
                    await asyncio.sleep(_BETWEEN_UPDATES_SECONDS)
                async with one_at_a_time:
                    if pace.pause:
                        await asyncio.sleep(_BETWEEN_CALLS_SECONDS)
                    self._changed.clear()
                    await self.next_injection()
                while due := self._due:
                    if await self._within(None, send(due.text)):
                        self.confirm(due)
                    await asyncio.sleep(_BETWEEN_UPDATES_SECONDS)
                # A refresh comes due by time alone.
                await is_set_within(self._changed, min(self._settings.refresh_seconds / 4, 15))
        finally:
            if self._keeping is task:  # After a handoff, its successor has begun already.
                self._keeping = None
            stop_listening()

    def takes_content(self, model: str) -> bool:
        """Whether this Gemini model can be sent notes mid-call."""
        known = capabilities(model.rpartition("/")[2], self._settings.gemini_channels)
        return known.channel == "content" and not self._is_suspect(model)

    # A host's own message list.

    def begin_turn(self) -> None:
        self._turn, self._is_first_request = self._session.begin_turn(), True

    async def compacted(self, messages: list[Any]) -> list[Any]:
        """With `compact=True`, a shorter list if one is needed. Else the very same list."""
        if not self._compacts:
            return messages
        is_first, self._is_first_request = self._is_first_request, False
        step = self._turn.preflight_async if is_first else self._turn.before_request_async
        shorter = await self._within(_SLOW_SECONDS, step(messages))
        return shorter if shorter and shorter != messages else messages

    # The end.

    async def aclose(self) -> None:
        """Turns that are not stored within a moment are still stored afterwards."""
        await asyncio.wait([asyncio.wrap_future(self._end())], timeout=_SLOW_SECONDS)

    def _end(self) -> Future[None]:
        self._is_over = True
        if self._keeping:
            self._keeping.cancel()
        self._across.ending.add(ending := writes.submit(self._session.close, self._session))
        ending.add_done_callback(self._across.ending.discard)
        return ending

    # For a host that sees the provider's connection.

    def _tell_ahead(self) -> None:
        """For a model that takes nothing while the person speaks."""
        self._tell(self._injector._tell_ahead)

    def _is_suspect(self, model: str) -> bool:
        until = self._across.suspects.get(model)
        return until is not None and self._clock() < until

    def _closed_by_provider(self, model: str, code: int, injected_at: float | None) -> None:
        now = self._clock()
        if code in (1007, 1011) and now.timestamp() - (injected_at or 0) < _BLAME_SECONDS:
            self._across.suspects[model] = now + _CAUTION
            self.report(
                f"{model or 'The model'} closed a call ({code}) just after an injection. For an "
                "hour it gets only the cautious channel: no mid-call content."
            )

    def _resumable_as(self, handle: str) -> None:
        self._across.resumable[handle] = self._injector

    def _resume(self, handle: str) -> None:
        self._tell(partial(self._injector._continue, self._across.resumable.get(handle)))

    def _invalidate(self) -> None:
        self._due, self._changes = None, self._changes + 1
        self._changed.set()

    def _tell(self, news: Callable[[], None]) -> None:
        """In order with what is asked of the injector, whose lock the loop must not wait for."""
        waited_for.submit(news, self)
        self._invalidate()

    async def _ask(self, question: Callable[[], T]) -> T | None:
        if self._is_new:  # It is to be told the last turns of a call that has just ended.
            self._is_new = False
            await self._across.ended()
        answer = asyncio.wrap_future(waited_for.submit(question, self))
        result = await self._within(_READ_SECONDS, answer)
        if answer.cancelled():
            self._changed.set()  # Too slow this time, so `keep_informed` must ask again.
        return result

    def _write(self, what: str, write: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                write()
            except Exception as error:
                self.report(f"{what} was not recorded: {error}")

        while self._writes and self._writes[0].done():
            self._writes.popleft()
        if len(self._writes) < _BACKLOG:
            self._writes.append(writes.submit(guarded, self._session))
        else:
            self.report(f"{what} was not recorded: {_BACKLOG:,} are waiting for the store.")

    async def _within(self, seconds: float | None, work: Awaitable[T]) -> T | None:
        try:
            async with asyncio.timeout(seconds):
                return await work
        except Exception as error:
            # Only our own errors' words: another's could quote what was said.
            cause = error if isinstance(error, VoiceContextError) else type(error).__name__
            self.report(f"The turn goes on without memory: {cause}")
            return None
