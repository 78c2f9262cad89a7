"""One live conversation."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Self

from voice_context._base.background import writes
from voice_context._base.errors import Hopeless, StoreError
from voice_context._base.records import NewTurn, Role, Turn
from voice_context._base.text import checked_label
from voice_context._engines.guarded import GuardedEngine
from voice_context._engines.transcript import Transcript
from voice_context._engines.turn_budget import TurnBudget
from voice_context._memory.capture import Capture
from voice_context._memory.watching import Watcher
from voice_context._memory.writer import Writer
from voice_context._recall.recall import Recall
from voice_context._voice.injector import Injector
from voice_context._voice.tools import Tools
from voice_context._voice.voice_notes import VoiceNotes

_KEEP_SECONDS = 600


class SessionBase(ABC):
    """What a local and a remote session share, and what `LiveCall` needs of either."""

    def __init__(self, id: str | None, *, owner: bool, is_over_a_network: bool) -> None:
        self._is_over_a_network = is_over_a_network
        self.id = checked_label("session", id) if id is not None else f"call-{os.urandom(4).hex()}"
        self.owner = self._live = owner is True  # A truthy "false" must not open the gate.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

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
        """Record something said in this conversation; None if nothing was recorded.

        A fault in the store, or a role that is neither, is reported and not raised: it must not
        end the call.
        """
        return self._try_to_add(NewTurn(role, text, speaker, interrupted, at, source, key))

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

        turn = NewTurn(role, text, speaker, interrupted, at, source, key)
        adding = writes.submit(partial(self._try_to_add, turn), self)
        return await asyncio.shield(asyncio.wrap_future(adding))

    def _try_to_add(self, turn: NewTurn) -> Turn | None:
        if not self.owner:
            return None
        if turn.role in ("user", "assistant"):
            try:
                return self._add_turn(turn)
            except StoreError as error:
                reason = str(error)
        else:
            reason = f"its role is {turn.role!r:.80}, not 'user' or 'assistant'."
        self._report(f"A turn was not recorded: {reason}")
        return None

    def _keep_turn(self, turn: NewTurn) -> Turn | None:
        """For a turn whose start has been noted. It waits out a fault in the store."""
        if self._is_over_a_network:  # There a write can succeed and its answer be lost.
            turn = turn._replace(key=turn.key or os.urandom(16).hex())
        deadline = time.monotonic() + _KEEP_SECONDS
        while True:
            try:
                return self._store_turn(turn)
            except StoreError as error:
                if isinstance(error, Hopeless) or time.monotonic() > deadline:
                    raise
                self._report(f"A turn waits to be recorded: {error}")
                time.sleep(1)

    def _add_turn(self, turn: NewTurn) -> Turn | None:
        return self._store_turn(turn)

    @abstractmethod
    def _store_turn(self, turn: NewTurn) -> Turn | None: ...

    @abstractmethod
    def _keep_result(
        self, subject: str, text: str, at: datetime | None, source: str | None
    ) -> None:
        """Like talk, it is not recorded while paused, and is forgotten with its call."""

    @abstractmethod
    def _mark_interrupted(self, id: str) -> None: ...

    @abstractmethod
    def _report(self, message: str) -> None: ...

    @abstractmethod
    def _listen(self, ring: Callable[[], None]) -> Callable[[], None]:
        """Call `ring` when an injection may have become due. Returns how to stop that."""

    @abstractmethod
    def _now(self) -> datetime | None:
        """None if turns are dated where they are stored: this machine's clock may not agree."""


class Session(SessionBase):
    """What a voice model may see during one conversation. A guest's gives and records nothing.

    Opening and closing one never waits for the disk, so both are safe on an event loop.
    """

    def __init__(
        self, recall: Recall, watcher: Watcher, id: str | None, *, owner: bool, engine: object
    ) -> None:
        super().__init__(id, owner=owner, is_over_a_network=bool(recall.memory.settings.database))
        self._memory, self._watcher = recall.memory, watcher
        self._transcript = Transcript(self._memory, self.id)
        self._engine = GuardedEngine(
            self._memory, self.id, engine, self._transcript if self.owner else None
        )
        self.injector = Injector(recall, session=self.id, is_live=lambda: self._live)
        self._notes = VoiceNotes(self._memory, self.id, lambda: self.injector._awaits_transcript)
        self.tools = Tools(
            recall,
            session=self.id,
            allowed=self.owner,
            engine=self._engine,
            notes=self._notes,
            lane=self,
        )
        if self.owner:
            self._memory.activity.session_opened(self.id)
            recall.warm_up()

    def close(self) -> None:
        if self._live:
            self._live = False
            self._transcript.close()
            self._engine.close()
            self._memory.activity.session_closed(self.id)

    def begin_turn(self) -> TurnBudget:
        """For a host that owns its message list: this turn's compactions, under a fresh cap."""
        return TurnBudget(self._engine)

    def _add_turn(self, turn: NewTurn) -> Turn | None:
        writer = Writer(self._memory)
        writer.stamp(turn.at, turn.source, turn.key)  # A caller's own mistake is raised.
        if (text := writer.spoken_text(turn.text)) and turn.role == "user":
            self.injector._note_turn(text)
        with self._memory.activity.tolerating("A turn was not recorded", self.id):
            return self._store_turn(turn)
        return None

    def _store_turn(self, turn: NewTurn) -> Turn | None:
        return None if self._notes.withdraws(turn.role) else self._transcript.add_turn(turn)

    def _keep_result(
        self,
        subject: str,
        text: str,
        at: datetime | None,
        source: str | None,
        key: str | None = None,
    ) -> None:
        Capture(self._memory, source or "app").tool_result(subject, text, self.id, at, key)

    def _mark_interrupted(self, id: str) -> None:
        with self._memory.store.transaction() as journal:
            journal.turns.mark_interrupted(id)

    def _report(self, message: str) -> None:
        self._memory.activity.report(message, self.id)

    def _listen(self, ring: Callable[[], None]) -> Callable[[], None]:
        return self._watcher.listen_to_window(ring)

    def _now(self) -> datetime:
        return self._memory.clock()
