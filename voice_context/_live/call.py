"""A call, as a host on an event loop sees it."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args
from weakref import WeakKeyDictionary

from voice_context._api.context import load_readers
from voice_context._api.parts import OPENERS
from voice_context._api.session import Tools
from voice_context._api.writes import Write, Writes
from voice_context._base import limits
from voice_context._base.background import is_set_within, on_this_loop
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import InputError, VoiceContextError
from voice_context._base.measures import timed
from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json, Role
from voice_context._base.settings import ToolName
from voice_context._base.text import checked_label
from voice_context._memory.tool_results import subject_and_text
from voice_context._providers.registry import GEMINI_LIVE
from voice_context._voice.toolbox import WRITING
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
_BETWEEN_LOOKS_SECONDS = 0.5  # For an announcement: nothing is written when an agent is killed.
_TRIES = 3  # To compose an injection between two changes.
_PROMPT_TURNS = 400  # So that a turn does not take longer as the call goes on.

load_readers()  # Now, and not during a call's first turn, which would wait for them.


@dataclass
class _AcrossCalls:
    """For each context, so that one person's call cannot turn injections off for everyone."""

    suspects: dict[str, datetime] = field(default_factory=dict)
    """Models that closed a call just after an injection, and until when they get none."""
    closed_at: dict[str, datetime] = field(default_factory=dict)
    """When each model last did so."""
    ending: set[Future[None]] = field(default_factory=set)
    composing: WeakKeyDictionary[object, asyncio.Lock] = field(default_factory=WeakKeyDictionary)
    """For each event loop."""

    def wait_for(self, last_write: Future[None]) -> None:
        self.ending.add(last_write)
        last_write.add_done_callback(self.ending.discard)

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

    def changed(self) -> None:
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
    An `anonymous` call has a memory of its own talk only, until `identify` gives it to a person.
    """

    def __init__(
        self,
        context: "VoiceContext | RemoteContext",
        *,
        session_id: str | None = None,
        owner: bool = True,
        anonymous: bool = False,
        compact: bool = False,
        source: str | None = None,
    ) -> None:
        self._call = call = OPENERS[context](session_id, owner=owner, anonymous=anonymous)
        self.id, self._source, self._workers = call.id, source, call.workers
        self._tools = Tools(call.tools, call.workers)
        self._is_anonymous = anonymous and call.owner
        self._across = _AcrossCalls() if anonymous else _across.setdefault(context, _AcrossCalls())
        self._compacts = compact and call.owner  # An engine may keep what it is shown.
        self._due: Injection | None = None
        self._being_sent: Injection | None = None
        self._is_new = True
        self._is_receptive: Callable[[], bool] = lambda: True
        self._changes, self._changed = 0, asyncio.Event()
        self._keeping: asyncio.Task[None] | None = None
        self._writes = Writes(call)
        self._last_turns: deque[tuple[str, str]] = deque(maxlen=2 * limits.TURNS_IN_VIEW)
        self.begin_turn()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def identify(self, person: str) -> bool:
        """Give this anonymous call to a person: its talk moves to them, and the model is briefed.

        False if that has not happened within a moment. While the store is away, it is tried again.
        """
        if not self._is_anonymous:
            raise InputError("Only an anonymous call can be identified. Pass anonymous=True.")
        checked_label("person", person)
        if self._writes.is_over:
            raise InputError("This call has ended, and its talk has been erased.")
        # After the turns that are to move with it.
        move = Write("identify", partial(dict, person=person), lost=Problem.NOT_IDENTIFIED)
        if tried := self._writes.add(move):
            await asyncio.wait([asyncio.wrap_future(tried)], timeout=_SLOW_SECONDS)
        self._invalidate()
        return move.is_done

    # Tools.

    def declarations(self, dialect: Dialect) -> list[Json]:
        return self._tools.declarations(dialect)

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Json:
        receipt = os.urandom(4).hex()
        lane = self._call if name in WRITING else None  # After the turns that it is about.
        answer = partial(self._call.answer_tool, name, receipt, arguments, compact=True)
        with timed("tool"):
            reply = await self._within(_SLOW_SECONDS, self._workers.run(answer, lane), receipt)
        return reply or dict(UNAVAILABLE_REPLY)

    async def with_notes(self, reply: Json) -> Json:
        """For a model that takes no content mid-call: a tool's reply, with what is due."""
        if (injection := await self.next_injection()) is None:
            return reply
        self.confirm(injection)
        return {**reply, "session_notes": injection.text}

    # What is said.

    def note_speech(self) -> None:
        """The person has begun a turn."""
        self._tell(self._call.note_speech)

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
        if role == "user":
            self._tell(partial(self._call.hear, text))
        self._write(
            "store_turn",
            role=role,
            text=text,
            speaker=speaker,
            interrupted=interrupted,
            at=at or self._call.now(),
            source=self._source,
            key=f"{self.id} {key}" if key else self._new_key(),
        )
        self._last_turns.append((role, text))

    def mark_interrupted(self, key: str) -> None:
        """A reply that was recorded with this `key` turns out to have been cut off."""
        self._write("mark_interrupted", key=f"{self.id} {key}")

    def record_tool_result(self, name: str, arguments: object, result: object) -> None:
        """Store what one of the app's own tools returned, if `capture_tools` names that tool."""
        settings = self._call.settings
        wanted = any(fnmatchcase(name, pattern) for pattern in settings.capture_tools)
        if not wanted or name in get_args(ToolName):
            return
        at, key = self._call.now(), self._new_key()

        def given() -> Json:
            cleaner = Cleaner(settings.mask_secrets)
            subject, text = subject_and_text(name, arguments, result, cleaner)
            return {"subject": subject, "text": text, "at": at, "source": self._source, "key": key}

        self._writes.add(Write("store_result", given))

    def report(self, problem: str) -> None:
        """Say in the log, the page and `doctor` that this call gets less than full memory."""
        self._call.report(Problem.HOST.code, str(problem))

    # What the model is told.

    async def block(
        self, user_text: str = "", prompt: Sequence[str | None] | None = None
    ) -> Injection | None:
        """For a host that builds each prompt: the whole state, and what bears on these words.

        `prompt` has the texts of the turns that the model is sent anyway, which are left out.
        """
        held = None if prompt is None else [*prompt[-_PROMPT_TURNS:]]
        with timed("block"):
            return await self._ask(partial(self._call.current_block, user_text, held))

    async def next_injection(self) -> Injection | None:
        """For a host that keeps a session: what is due now. The first is the briefing."""
        with timed("injection"):
            return await self._compose()

    async def _compose(self, *, may_be_late: bool = False) -> Injection | None:
        for _ in range(_TRIES):
            changes = self._changes
            injection = await self._ask(self._call.next_injection, may_be_late=may_be_late)
            if changes == self._changes:  # Else it may hold what was just sent, or forgotten.
                self._due = injection
                return injection
        return None

    def confirm(self, injection: Injection) -> None:
        """It has been sent. Until then it is offered again."""
        self._confirm(injection, self._call.now())

    def _confirm(self, injection: Injection, at: datetime) -> None:
        """Dated here, as a worker may get to it only after the reply that follows."""
        self._tell(partial(self._call.injection_sent, injection.id, at))

    def reset(self) -> None:
        """The model has lost its context, so brief it again."""
        self._tell(self._call.reset_injector)

    async def keep_informed(self, send: Callable[[str], Awaitable[bool]]) -> None:
        """Send each injection as it becomes due, until cancelled or the call is closed.

        `send` returns False if it is not a safe moment. It is then asked again shortly.
        """
        if self._writes.is_over or not self._call.owner:
            return
        self._keeping = task = asyncio.current_task()
        loop, pace = asyncio.get_running_loop(), _Pace(self._changed.set)
        one_at_a_time = self._across.composing.setdefault(loop, asyncio.Lock())

        @on_this_loop
        def wake() -> None:
            self._due, self._changes = None, self._changes + 1
            pace.changed()

        def ring() -> None:
            self._due = None  # At once: the loop may get to a frame before it gets to `wake`.
            wake()

        stop_listening = self._call.listen(ring)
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
                    await self._compose(may_be_late=True)
                while due := self._due:
                    self._being_sent = due
                    if await self._within(None, send(due.text)):
                        self.confirm(due)
                    await asyncio.sleep(_BETWEEN_UPDATES_SECONDS)
                # A refresh comes due by time alone.
                await is_set_within(self._changed, min(self._call.settings.refresh_seconds / 4, 15))
        finally:
            if self._keeping is task:  # After a handoff, its successor has begun already.
                self._keeping = None
            stop_listening()

    async def keep_announcing(self, speak: Callable[[str], Awaitable[bool]]) -> None:
        """With `announce`, have the model say each announcement, until the call is closed.

        `speak` sends the text and asks for a reply, or returns False if anyone is speaking.
        """
        async for announcement in self._announcements():
            if await self._within(None, speak(announcement.text)):
                self.confirm(announcement)

    async def _announcements(self) -> AsyncIterator[Injection]:
        """What is due, read anew each time, so that what is no longer so is never said."""
        is_on = None
        while self._call.owner and not self._writes.is_over and is_on is not False:
            if is_on is None:
                is_on = await self._look(self._call.announces)
            changes = self._changes  # One may be the confirmation of what is being read.
            due = await self._look(self._call.next_announcement) if is_on else None
            if due and changes == self._changes and not self._writes.is_over:
                yield due
            await asyncio.sleep(_BETWEEN_LOOKS_SECONDS)

    async def _look(self, question: Callable[[], T]) -> T | None:
        """Without a deadline, as no turn waits for it."""
        answer = asyncio.wrap_future(self._workers.reads.submit(question, self))
        return await self._within(None, answer)

    def takes_content(self, model: str) -> bool:
        """Whether this Gemini model can be sent an injection mid-call."""
        return GEMINI_LIVE.takes_content(model, self._call.settings) and not self._is_suspect(model)

    # A host's own message list.

    def begin_turn(self) -> None:
        self._turn, self._is_first_request = self._call.begin_turn(), True

    async def compacted(self, messages: list[Any]) -> list[Any]:
        """With `compact=True`, a shorter list if one is needed. Else the very same list."""
        if not self._compacts:
            return messages
        is_first, self._is_first_request = self._is_first_request, False
        step = partial(self._turn.preflight if is_first else self._turn.before_request, [*messages])
        shorter = await self._within(_SLOW_SECONDS, self._workers.run(step))
        return shorter if shorter and shorter != messages else messages

    # The end.

    async def aclose(self) -> None:
        """Turns that are not stored within a moment are still stored afterwards."""
        await asyncio.wait([asyncio.wrap_future(self._end())], timeout=_SLOW_SECONDS)

    def _end(self) -> Future[None]:
        self._writes.is_over = True
        if self._keeping:
            self._keeping.cancel()
        self._workers.writes.submit(self._call.close, self._call)
        ending = self._workers.writes.submit(self._call.clean_up, self._call)
        self._across.wait_for(ending)
        return ending

    def _is_suspect(self, model: str) -> bool:
        until = self._across.suspects.get(model)
        return until is not None and self._call.clock() < until

    def _invalidate(self) -> None:
        self._due, self._changes = None, self._changes + 1
        self._changed.set()

    def _tell(self, news: Callable[[], None]) -> None:
        """In order with what is asked of the injector, whose lock the loop must not wait for."""
        self._workers.reads.submit(news, self)
        self._invalidate()

    async def _ask(self, question: Callable[[], T], *, may_be_late: bool = False) -> T | None:
        """An answer `may_be_late` if no turn waits for it, as with a distant database."""
        if self._is_new:  # It is to be told the last turns of a call that has just ended.
            self._is_new = False
            await self._across.ended()
        answer = asyncio.wrap_future(self._workers.reads.submit(question, self))
        if may_be_late:
            await self._within(_READ_SECONDS, asyncio.wait([answer]))  # Only to report it.
            return await self._within(None, answer)
        result = await self._within(_READ_SECONDS, answer)
        if answer.cancelled():
            self._changed.set()  # Too slow this time, so `keep_informed` must ask again.
        return result

    def _new_key(self) -> str | None:
        return os.urandom(16).hex() if self._call.may_lose_replies else None

    def _write(self, method: str, **given: object) -> Future[None] | None:
        return self._writes.add(Write(method, given.copy, tuple(self._last_turns)))

    async def _within(
        self, seconds: float | None, work: Awaitable[T], receipt: str | None = None
    ) -> T | None:
        try:
            async with asyncio.timeout(seconds):
                return await work
        except Exception as error:
            # Only our own errors' words: another's could quote what was said.
            cause = error if isinstance(error, VoiceContextError) else type(error).__name__
            if seconds and isinstance(error, TimeoutError):
                cause = f"no answer came within {seconds:g} s."
            self._call.report(Problem.NO_ANSWER.code, str(cause), receipt)
            return None
