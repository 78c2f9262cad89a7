"""A call, here or on a sidecar, as a program without an event loop sees it."""

import os
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Self

from voice_context._api.call import Call
from voice_context._api.writes import Unstored, Write, Writes, may_mend
from voice_context._base.background import Workers
from voice_context._base.errors import InputError
from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json, Role, Turn
from voice_context._engines.turn_budget import TurnBudget
from voice_context._voice.toolbox import WRITING, ToolSource
from voice_context._voice.tools import Dialect, declare


class Tools:
    """Declare these to a model, and pass its calls to `call`."""

    def __init__(self, source: ToolSource, workers: Workers, lane: Hashable = None) -> None:
        self._source, self._workers, self._lane = source, workers, lane

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each["name"] for each in self.declarations("json-schema"))

    def declarations(self, dialect: Dialect) -> list[Json]:
        """Gemini function declarations, OpenAI Realtime function tools, or plain JSON Schema."""
        return declare(dialect, self._source.schemas())

    def call(
        self, name: str, arguments: Mapping[str, Any] | str | None = None, *, compact: bool = False
    ) -> Json:
        """Answer one call. `arguments` may be JSON text. A failure is a reply with `error`.

        `compact` gives the same answer in the fewest tokens, for a model.
        """
        return self._source.answer(name, arguments, compact)

    async def call_async(
        self, name: str, arguments: Mapping[str, Any] | str | None = None, *, compact: bool = False
    ) -> Json:
        """`call` without blocking the event loop."""
        lane = self._lane if name in WRITING else None  # After the turns that it is about.
        return await self._workers.run(partial(self._source.answer, name, arguments, compact), lane)


class Injector:
    """What to tell the model, and when. Its methods never raise, and wait only for retention.

    It gives nothing for a guest, after the session has closed, while the context is paused, or,
    but for an announcement, when the person has been silent for `idle_seconds`.
    """

    def __init__(self, call: Call) -> None:
        self._call = call

    def next_injection(self) -> Injection | None:
        """What the model should be told now. It is offered again until you `confirm` it."""
        return self._call.next_injection()

    def current_block(
        self, about: str | None = None, prompt: Sequence[str | None] | None = None
    ) -> Injection | None:
        """The whole current state, for hosts that build the prompt anew on each turn.

        With `about`, the words that the person has just said, it ends with what bears on them.
        `prompt` has the texts of the turns that the model is sent anyway, which are left out.
        """
        return self._call.current_block(about, None if prompt is None else [*prompt])

    def next_announcement(self) -> Injection | None:
        """With `announce`, news of coding agents that the model should say aloud, however long the
        person has been silent. Ask about once a second. It is offered until you `confirm` it."""
        return self._call.next_announcement()

    def confirm(self, injection: Injection) -> None:
        """The host has sent this. Only now does it count as delivered."""
        with suppress(InputError):  # One from long ago. What it held will be offered again.
            self._call.confirm_injection(injection.id)

    def note_speech(self) -> None:
        """The person took a turn. `Session.add_turn` calls this for you."""
        self._call.note_speech()

    def reset(self) -> None:
        """The model has lost its context, as on a new connection: brief it again."""
        self._call.reset_injector()


class Session:
    """What a voice model may see during one conversation. A guest's gives and records nothing.

    Opening and closing one never waits for the disk, so both are safe on an event loop.
    """

    def __init__(self, call: Call, unstored: Unstored | None = None) -> None:
        self._call, self.id, self.owner = call, call.id, call.owner
        # Its own lane, since the call's waits with a write that is tried again.
        self.tools, self.injector = Tools(call.tools, call.workers, self), Injector(call)
        self._writes, self._unstored = Writes(call), unstored

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._call.close()

    def begin_turn(self) -> TurnBudget:
        """For a host that owns its message list: this turn's compactions, under a fresh cap."""
        return self._call.begin_turn()

    def add_turn(
        self,
        role: Role,
        text: str,
        speaker: str | None = None,
        *,
        interrupted: bool = False,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Turn | None:
        """Record something said in this conversation; None if nothing was recorded yet.

        A fault in the store, or a role that is neither, is reported and not raised: it must not
        end the call. The turn then waits for the store, in order, for up to ten minutes.
        """
        if not self.owner:
            return None
        if role not in ("user", "assistant"):
            cause = f"its role is {role!r:.80}, not 'user' or 'assistant'."
            self._call.report(Problem.NOT_RECORDED.code, cause)
            return None
        if key is None and self._call.may_lose_replies:
            key = os.urandom(16).hex()
        given: Json = {"role": role, "text": text, "speaker": speaker, "interrupted": interrupted}
        given |= {"at": self._call.now() if at is None else at, "source": source, "key": key}
        try:
            if role == "user":
                self._call.hear(text)
            if not self._writes.waiting:
                return self._call.store_turn(**given)
        except InputError:
            raise
        except Exception as error:
            if not may_mend(error):
                self._call.report(Problem.NOT_RECORDED.code, str(error) or type(error).__name__)
                return None
            self._call.report(Problem.RECORD_WAITING.code, str(error))
        if (stored := self._writes.add(Write("store_turn", given.copy))) and self._unstored:
            self._unstored.add(stored)
        return None

    async def add_turn_async(
        self,
        role: Role,
        text: str,
        speaker: str | None = None,
        *,
        interrupted: bool = False,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Turn | None:
        """`add_turn` without blocking the event loop. It is recorded even if this is cancelled."""
        import asyncio

        stamp: Json = {"interrupted": interrupted, "at": at, "source": source, "key": key}
        add = partial(self.add_turn, role, text, speaker, **stamp)
        adding = self._call.workers.writes.submit(add, self)
        return await asyncio.shield(asyncio.wrap_future(adding))
