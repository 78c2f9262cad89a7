"""Follows the journal as any process changes it. One look serves all who listen to a context."""

import os
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, cast

from voice_context._base.background import Pool, fork_safe_lock, on_own_thread, on_this_loop, shared
from voice_context._base.errors import StoreError
from voice_context._base.problems import Problem
from voice_context._base.records import Event
from voice_context._db import folders
from voice_context._db.sqlite import SQLite
from voice_context._memory.memory import Memory

if TYPE_CHECKING:
    from voice_context._db.postgres import PostgreSQL

_POLL_SECONDS = 0.5  # Where there are no notifications at all.
_BATCH = 200

Ring = Callable[[], None]

_looks = Pool("watch", threads=1, stuck_seconds=0.03)


class Watcher:
    """It only rings a bell. Each listener then reads at its own pace, so no queue can fill."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._guard = memory, fork_safe_lock()
        self._bells: dict[Ring, bool] = {}
        self._outlook: object = None
        self._run: tuple[int, bool, Callable[[], None]] | None = None

    def listen(self, ring: Ring, *, promptly: bool) -> Callable[[], None]:
        """Call `ring` whenever there may be new events. Returns how to stop that.

        Watching `promptly` costs some CPU even when nothing happens.
        """
        self._adjust(lambda: self._bells.update({ring: promptly}))
        return lambda: self._adjust(lambda: self._bells.pop(ring, None))

    def listen_to_window(self, ring: Ring) -> Callable[[], None]:
        """As `listen`, but only for what could change an injection: not for every turn."""
        seen: object = None

        def filtered() -> None:
            nonlocal seen
            if seen != (seen := self._outlook):
                ring()

        both = ExitStack()
        both.callback(self.listen(filtered, promptly=False))
        both.callback(self._memory.store.on_own_change(ring))
        return both.close

    def events_after(self, after: int) -> list[Event]:
        store = self._memory.store
        with self._memory.activity.tolerating(Problem.NOT_WATCHED):
            events = store.events(after, _BATCH)
            # A number beyond the last comes from a journal that has been replaced: start again.
            return events if events or after <= store.last_seq() else store.events(0, _BATCH)
        return []

    def follow(self, after: int, stop: threading.Event) -> Iterator[Event]:
        changed = threading.Event()
        stop_listening = self.listen(changed.set, promptly=True)
        try:
            changed.set()
            while not stop.is_set():
                if changed.wait(0.1):
                    changed.clear()
                    while not stop.is_set() and (events := self.events_after(after)):
                        yield from events
                        after = events[-1].seq
        finally:
            stop_listening()

    async def follow_async(self, after: int) -> AsyncGenerator[Event, None]:
        import asyncio

        changed = asyncio.Event()
        stop_listening = self.listen(on_this_loop(changed.set), promptly=True)
        try:
            while True:
                changed.clear()  # Before the read, so that a write during it is not missed.
                while events := await shared.run(partial(self.events_after, after)):
                    for event in events:
                        yield event
                    after = events[-1].seq
                await changed.wait()
        finally:
            stop_listening()

    def _adjust(self, change: Callable[[], object]) -> None:
        with self._guard:
            change()
            wanted = (os.getpid(), any(self._bells.values())) if self._bells else None
            if wanted == (self._run and self._run[:2]):
                return
            if self._run:
                self._run[2]()
            self._run = wanted and (*wanted, self._start(promptly=wanted[1]))

    def _start(self, *, promptly: bool) -> Callable[[], None]:
        """Returns how to stop."""
        backend, stop = self._memory.store.backend, threading.Event()
        if not isinstance(backend, SQLite):
            changes = cast("PostgreSQL", backend).changes(stop, promptly=promptly)
            on_own_thread(partial(self._watch, changes, stop), "watch")
            return stop.set
        is_asked = False

        def look(first: Callable[[], None]) -> None:
            nonlocal is_asked
            is_asked = False
            with self._memory.activity.tolerating(Problem.NOT_WATCHED):
                if not stop.is_set():
                    first()
                    self._changed()

        def ask(first: Callable[[], None] = lambda: None) -> None:
            nonlocal is_asked
            if not is_asked:
                is_asked = True
                _looks.submit(partial(look, first), self)

        ask(backend.make_directory)
        both = ExitStack()
        both.callback(folders.watch(os.path.dirname(backend.name), ask, promptly=promptly))
        both.callback(stop.set)
        return both.close

    def _watch(self, changes: Iterator[object], stop: threading.Event) -> None:
        with self._memory.activity.tolerating(Problem.NOT_WATCHED):
            for _ in changes:
                self._changed()
        while not stop.wait(_POLL_SECONDS):
            self._changed()

    def _changed(self) -> None:
        memory, bells = self._memory, self._bells.copy()
        relaxed = [ring for ring, promptly in bells.items() if not promptly]
        for ring in bells.keys() - relaxed:
            ring()
        if relaxed:
            window = memory.store.window()  # First, or it would need a second connection.
            with suppress(StoreError), memory.store.snapshot() as journal:
                self._outlook = (window, memory.activity.live_sessions(journal))
        for ring in relaxed:
            ring()
        with memory.activity.tolerating(Problem.STORE_FAULT):
            memory.store.catch_up()
        memory.apply_retention()
