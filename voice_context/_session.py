"""One live conversation."""

import os
from datetime import datetime
from typing import Self

from voice_context._compaction.archive import Archive
from voice_context._compaction.attempts import TurnBudget
from voice_context._compaction.slot import Slot
from voice_context._recall.recall import Recall
from voice_context._records import Role, Turn
from voice_context._store.writer import Writer
from voice_context._text import checked_label
from voice_context._voice.injector import Injector
from voice_context._voice.tools import Tools


class Session:
    """What a voice model may see during one conversation. A guest's gives and records nothing.

    Opening and closing one never waits for the disk, so both are safe on an event loop.
    """

    def __init__(
        self, recall: Recall, id: str | None, *, owner: bool, engine: object = None
    ) -> None:
        self.id = checked_label("session", id) if id is not None else f"call-{os.urandom(4).hex()}"
        self.owner = owner is True  # A truthy "false" from a config file must not open the gate.
        self._store = store = recall.store
        self._live = self.owner
        self._archive = Archive(store, self.id)
        self._slot = Slot(store, self.id, engine, self._archive if self.owner else None)
        self.tools = Tools(recall, session=self.id, allowed=self.owner, slot=self._slot)
        self.injector = Injector(recall, session=self.id, is_live=lambda: self._live)
        if self.owner:
            store.note("session_started", {"session": self.id})
            recall.warm_up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._live:
            self._live = False
            self._archive.close()
            self._slot.close()
            self._store.note("session_ended", {"session": self.id})

    def begin_turn(self) -> TurnBudget:
        """For a host that owns its message list: this turn's compactions, under a fresh cap."""
        return TurnBudget(self._slot)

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

        A fault in the store is reported, not raised: it must not end the call.
        """
        if not self.owner:
            return None
        writer = Writer(self._store)
        stamp = writer.stamp(at, source, key)
        spoken = writer.spoken_text(text)
        if role == "user" and spoken:
            self.injector._note_turn()
        with self._store.tolerating("A turn was not recorded", self.id):
            return self._archive.add_turn(role, text, speaker, interrupted, stamp)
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
        """`add_turn` without blocking the event loop."""
        from voice_context._threads import writing

        return await writing(self.add_turn)(
            role, text, speaker, interrupted=interrupted, at=at, source=source, key=key
        )
