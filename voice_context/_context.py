"""The front door."""

import os
import threading
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from voice_context._compaction.compactor import Compactor, nudge
from voice_context._locate import find_state_directory
from voice_context._recall.recall import Recall
from voice_context._records import Event, Hit, HitType, Item, Json, Role, Turn
from voice_context._session import Session
from voice_context._settings import load_settings
from voice_context._store.forgetting import Selection, forget
from voice_context._store.store import Store
from voice_context._store.watching import follow
from voice_context._store.writer import Writer
from voice_context._times import Clock, utc_now
from voice_context._voice.recent import recent_context
from voice_context._voice.tools import Tools

if TYPE_CHECKING:
    from voice_context._aio import AsyncVoiceContext
    from voice_context._compaction.engine import ContextEngine


class VoiceContext:
    """One person's context, kept in one directory. Safe across threads and processes.

    Keyword arguments are settings, and outrank `VOICE_CONTEXT_*` and `voice-context.toml`.
    `summariser` may also be your own function from a prompt and a token limit to a summary.

    Every writer takes `at` (an aware datetime, default now), `source` (who wrote it) and `key`
    (a repeat with the same key records nothing and returns the first record). A writer returns
    once its record is on disk, and raises `InputError` or `StoreError` if nothing was stored.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        *,
        clock: Clock = utc_now,
        engine: "ContextEngine | str | None" = None,
        summariser: Callable[[str, int], str] | Json | None = None,
        **settings: Any,
    ) -> None:
        self.directory = Path(directory or find_state_directory()).expanduser().absolute()
        custom = summariser if callable(summariser) else None
        settings["summariser"] = None if custom else summariser
        self._store = Store(self.directory, load_settings(self.directory, settings), clock)
        self._writer = Writer(self._store)
        self._engine, self._compactor = engine, Compactor(self._store, custom)
        self._store.on_talk = self._compactor.note_turns
        self._recall = Recall(self._store)
        self.tools = Tools(self._recall)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish background recording and release the files. Later use reopens them."""
        self._store.flush_notes()  # First, as what it stores can wake the compactor.
        self._compactor.stop()
        self._recall.stop()
        self._store.close()

    @cached_property
    def aio(self) -> "AsyncVoiceContext":
        """The same methods as coroutines that never block the event loop."""
        from voice_context._aio import AsyncVoiceContext  # Only now: asyncio is slow to load.

        return AsyncVoiceContext(self)

    def add_draft(
        self,
        name: str,
        summary: str | None = None,
        path: str | os.PathLike[str] | None = None,
        text: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        """Record a draft, with a copy of `text` or, without that, of the file at `path`.

        The same name again makes a new version with the same id, and keeps what is left out.
        """
        return self._writer.add_draft(
            name, summary, path, text, self._writer.stamp(at, source, key)
        )

    def close_draft(
        self,
        name: str,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        """Take the draft with this name or id out of the window. History keeps it."""
        return self._writer.close_draft(name, self._writer.stamp(at, source, key))

    def set_pending(
        self,
        what: str,
        kind: str = "other",
        where: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        """Record what is waiting to be done. It supersedes the last action."""
        return self._writer.set_pending(what, kind, where, self._writer.stamp(at, source, key))

    def clear_pending(
        self,
        outcome: Literal["done", "cancelled"] = "done",
        id: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item | None:
        """End the pending action; with `id`, only if it is that one. None if nothing ended."""
        return self._writer.clear_pending(outcome, id, self._writer.stamp(at, source, key))

    def add_result(
        self,
        subject: str,
        task_id: str | None = None,
        text: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        """Record finished work: one sentence, and optionally the full `text` behind it."""
        return self._writer.add_result(subject, task_id, text, self._writer.stamp(at, source, key))

    def add_turn(
        self,
        role: Role,
        text: str,
        session: str = "default",
        speaker: str | None = None,
        *,
        interrupted: bool = False,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Turn | None:
        """Record something said. None while paused, or if it was blank or our own injection."""
        stamp = self._writer.stamp(at, source, key)
        return self._writer.add_turn(role, text, session, speaker, interrupted, stamp)

    def pause(self) -> None:
        """Stop injecting and recording talk, in every process, until `resume`."""
        self._writer.set_paused(True)

    def resume(self) -> None:
        self._writer.set_paused(False)

    def compact(self) -> int:
        """Summarise what is due now, rather than in the background. Returns how many it made."""
        return self._compactor.run()

    def reset(self) -> None:
        """Empty the window: nothing older is injected again, but history stays searchable."""
        self._writer.reset()

    def forget(
        self, id: str | None = None, *, session: str | None = None, before: datetime | None = None
    ) -> int:
        """Erase, for good, the records that fit all that is given. Returns how many."""
        return forget(self._store, Selection(id, session, before))

    @property
    def paused(self) -> bool:
        return self._store.window().paused

    def recent_context(self, about: str | None = None) -> Json:
        """The drafts, pending action and results, with their ages. Never raises.

        With `about`, the person's own words, the reply also says which item of the whole
        journal they mean.
        """
        return recent_context(self._recall, about, patient=True)

    def search(
        self,
        query: str,
        limit: int = 10,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        session: str | None = None,
        type: HitType | None = None,
    ) -> list[Hit]:
        """Turns and items, best first. The query is plain words, such as a whole question."""
        return self._recall.search(
            query, limit, since=since, until=until, session=session, type=type, patient=True
        )

    def session(self, id: str | None = None, *, owner: bool = True) -> Session:
        """One live conversation. It is live from now until it is closed or its `with` ends."""
        nudge(self._store)
        return Session(self._recall, id, owner=owner, engine=self._engine)

    def watch(
        self, after: int | None = None, *, stop: threading.Event | None = None
    ) -> Iterator[Event]:
        """Yield events from every process until `stop` is set.

        It starts after the sequence number `after` (0 for all of history), by default from now.
        """
        return follow(self._store, after, stop)
