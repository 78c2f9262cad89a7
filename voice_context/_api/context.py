"""The front door."""

import os
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from voice_context._api.call import Call
from voice_context._api.operations import AsyncVoiceContext, operation
from voice_context._api.parts import OPENERS, PARTS, Parts
from voice_context._api.session import Session, Tools
from voice_context._api.writes import Unstored
from voice_context._base.background import shared
from voice_context._base.errors import InputError, StoreError
from voice_context._base.lazy import cached_property
from voice_context._base.locate import find_state_directory
from voice_context._base.records import Event, Hit, HitType, Item, Json, Role, Turn
from voice_context._base.settings import load_settings
from voice_context._base.times import Clock, utc_now
from voice_context._journal.values import Selection
from voice_context._learning.learner import NO_MODEL
from voice_context._memory.forgetting import forget
from voice_context._memory.gate import Gate, NotRecorded
from voice_context._voice.recent import recent_context
from voice_context._voice.toolbox import Toolbox
from voice_context._voice.voice_notes import VoiceNotes

if TYPE_CHECKING:
    from voice_context._engines.engine import ContextEngine

Sentence = Annotated[str, "One plain sentence, to be spoken."]
Summary = Annotated[str | None, "One plain sentence, to be spoken. No code or secrets."]
DraftPath = Annotated[
    str | os.PathLike[str] | None, "The absolute path of its file, whose text is copied now."
]
Outcome = Annotated[Literal["done", "cancelled"], "done (the default) or cancelled."]
Topic = Annotated[str | None, "A few words that say what it settles, like launch date."]
Key = Annotated[str | None, "A repeat with the same key records nothing."]


def load_readers() -> None:
    """What is otherwise imported when it is first needed, so that a writer starts quickly."""
    for name in (
        "_recall.bearing",
        "_summaries.summarising",
        "_voice.handover",
        "_learning.lesson",
        "_learning.prompt",
    ):
        import_module(f"voice_context.{name}")
    for name in ("Stemmer", "text_to_num.lang"):
        import_module(name)


if hasattr(os, "register_at_fork"):
    # A child would wait for ever for an import that another thread of its parent had begun.
    os.register_at_fork(before=load_readers)


class VoiceContext:
    """One person's context, in a directory or a `database`. Safe across threads and processes.

    With `person`, many people share that place and nothing else.

    Keyword arguments are settings, and outrank `VOICE_CONTEXT_*` and `voice-context.toml`.
    `summariser` may also be your own function from a prompt and a token limit to an answer.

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
        root = Path(directory or find_state_directory()).expanduser().absolute()
        custom = summariser if callable(summariser) else None
        settings["summariser"] = None if custom else summariser
        self._open(Parts(root, load_settings(root, settings), clock, engine, custom, shared))
        # From a file it may be meant for another program, which brings its own function.
        if settings.get("learn_notes") and not self._parts.model.exists:
            raise InputError(NO_MODEL)

    def _open(self, parts: Parts) -> None:
        PARTS[self], OPENERS[self] = parts, parts.open_call
        self._parts, self._memory, self._writer = parts, parts.memory, parts.writer
        self.directory, self._recall = parts.memory.directory, parts.recall
        self._gate = gate = Gate(parts.memory)
        self._unstored = Unstored()
        self.tools = Tools(Toolbox(parts.recall, gate, notes=VoiceNotes(gate)), parts.workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish background recording and release the files. Later use reopens them."""
        self._unstored.flush()
        self._parts.close()

    @cached_property
    def aio(self) -> AsyncVoiceContext:
        """The same methods as coroutines that never block the event loop."""
        return AsyncVoiceContext(self, self._parts.workers, self._parts.lane, self._watch_async)

    @operation(
        "write",
        "Record a draft when it is written, picked or revised, so that the user's voice assistant "
        "knows it. The same name again makes a new version, which keeps what you leave out.",
    )
    def add_draft(
        self,
        name: Annotated[str, "What the user calls it."],
        summary: Summary = None,
        path: DraftPath = None,
        text: Annotated[str | None, "The full text, if it has no file."] = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: Key = None,
    ) -> Item:
        """Record a draft, with a copy of `text` or, without that, of the file at `path`.

        The same name again makes a new version with the same id, and keeps what is left out.
        """
        stamp = self._writer.stamp(at, source, key)
        return self._writer.add_draft(name, summary, path, text, stamp)

    @operation(
        "write", "Take a draft that was sent or abandoned out of the active list. History keeps it."
    )
    def close_draft(
        self,
        name: Annotated[str, "The draft's name or id."],
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: Key = None,
    ) -> Item:
        """Close a draft by its name or id, or a note by its topic or id. History keeps it."""
        return self._writer.close_draft(name, self._writer.stamp(at, source, key))

    @operation(
        "write", "Record what is waiting to be done. This supersedes the last pending action."
    )
    def set_pending(
        self,
        what: Sentence,
        kind: Annotated[str, "Usually paste, review or other."] = "other",
        where: Annotated[str | None, "Where it is to be done."] = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: Key = None,
    ) -> Item:
        """Record what is waiting to be done. It supersedes the last action."""
        return self._writer.set_pending(what, kind, where, self._writer.stamp(at, source, key))

    @operation("write", "End the pending action once it has happened or been dropped.")
    def clear_pending(
        self,
        outcome: Outcome = "done",
        id: Annotated[str | None, "End it only if it has this id."] = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: Key = None,
    ) -> Item | None:
        """End the pending action; with `id`, only if it is that one. None if nothing ended."""
        return self._writer.clear_pending(outcome, id, self._writer.stamp(at, source, key))

    @operation(
        "write", "Record a task that finished, well or badly. This does not end the pending action."
    )
    def add_result(
        self,
        subject: Sentence,
        task_id: Annotated[str | None, "Your own id for the task."] = None,
        text: Annotated[str | None, "The full text behind it."] = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: Key = None,
    ) -> Item:
        """Record finished work: one sentence, and optionally the full `text` behind it."""
        return self._writer.add_result(subject, task_id, text, self._writer.stamp(at, source, key))

    @operation(
        "write",
        "Record a decision or a lasting fact, which the user's voice assistant is then always "
        "told. A note on the same topic supersedes the last.",
    )
    def add_note(
        self,
        text: Sentence,
        topic: Topic = None,
        *,
        pinned: Annotated[bool, "For what must never be left out, such as an allergy."] = False,
        until: Annotated[date | None, "Its last day as YYYY-MM-DD, such as a booking's."] = None,
        at: datetime | None = None,
        source: str | None = None,
        key: Key = None,
    ) -> Item:
        """Record a decision or a lasting fact. It supersedes the last note on the same topic.

        A `pinned` one is always told, and outlasts `retention_days`. One with `until` is no longer
        current after that day.
        """
        stamp = self._writer.stamp(at, source, key)
        return self._writer.add_note(text, topic, stamp, pinned=pinned, until=until)

    @operation("write")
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
        key: Key = None,
    ) -> Turn | None:
        """Record something said. None while paused, or if it was blank or our own injection."""
        stamp = self._writer.stamp(at, source, key)
        turn = self._writer.checked_turn(role, text, session, speaker, interrupted, stamp)
        with suppress(NotRecorded):
            return self._writer.add_turn(*turn)
        return None

    @operation("write")
    def pause(self) -> None:
        """Stop injecting and recording talk, in every process, until `resume`."""
        self._writer.set_paused(True)

    @operation("write")
    def resume(self) -> None:
        self._writer.set_paused(False)

    @operation("write", is_slow=True)
    def compact(self) -> int:
        """Summarise what is due, and with `learn_notes` learn from it, now and however old it is.

        Returns how many summaries it made, and stretches of talk it learned from.
        """
        return self._parts.learner.run() + self._parts.compactor.run()

    @operation("write")
    def reset(self) -> None:
        """Empty the window: nothing older is injected again, but history stays searchable."""
        self._writer.reset()

    @operation("write")
    def forget(
        self, id: str | None = None, *, session: str | None = None, before: datetime | None = None
    ) -> int:
        """Erase, for good, the records that fit all that is given. Returns how many."""
        return forget(self._memory, Selection(id, session, before))

    @property
    def paused(self) -> bool:
        return self._memory.window().paused

    @operation("read")
    def recent_context(self, about: str | None = None, keywords: str | None = None) -> Json:
        """The drafts, pending action and results, with their ages. Never raises.

        With `about`, the person's own words, the reply also says which item of the whole
        journal they mean, and lists the next candidates. `keywords` are guesses at the words of
        that item: plain names, synonyms, translations.
        """
        try:
            self._memory.refuse_if_overdue()
        except StoreError as error:
            return {"error": str(error)}
        return recent_context(self._recall, self._gate, about, keywords)

    @operation("read")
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
        self._memory.refuse_if_overdue(for_a_model=False)
        return self._recall.search(
            query, limit, since=since, until=until, session=session, type=type, wait_for_model=True
        )

    def session(self, id: str | None = None, *, owner: bool = True) -> Session:
        """One live conversation. It is live from now until it is closed or its `with` ends."""
        return Session(Call(self._parts, id, owner=owner), self._unstored)

    def watch(
        self, after: int | None = None, *, stop: threading.Event | None = None
    ) -> Iterator[Event]:
        """Yield events from every process until `stop` is set.

        It starts after the sequence number `after` (0 for all of history), by default from now.
        """
        after = self._memory.store.last_seq() if after is None else after
        return self._parts.watcher.follow(after, stop or threading.Event())

    def _watch_async(self, after: int | None) -> AsyncGenerator[Event, None]:
        after = self._memory.store.last_seq() if after is None else after
        return self._parts.watcher.follow_async(after)


class ContextOf(VoiceContext):
    """For our own shells, which have put its parts together themselves."""

    def __init__(self, parts: Parts) -> None:
        self._open(parts)
