"""Work that callers must not wait for. Each kind has one thread for the whole process."""

import logging
import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_BACKLOG = 1_000  # Entries for each task. Past it they are dropped: memory stays bounded.
_FLUSH_SECONDS = 2

log = logging.getLogger("voice_context")


class Worker(Generic[T]):
    """Calls each task with the entries that have gathered for it. Its thread ends when idle."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[Callable[[list[T]], None], list[T]] = {}
        self._busy: object = None
        self._running = False

    def add(self, task: Callable[[list[T]], None], entry: T) -> None:
        with self._changed:
            entries = self._waiting.setdefault(task, [])
            if len(entries) < _BACKLOG:
                entries.append(entry)
            if not self._running:
                name = f"voice-context-{self._name}"
                try:
                    threading.Thread(target=self._run, name=name, daemon=True).start()
                    self._running = True
                except RuntimeError as error:  # No more threads, or Python is shutting down.
                    log.debug("Background %s must wait: %s", self._name, error)

    def flush(self, task: object = None) -> None:
        """Wait, briefly, until that task or every task is done."""

        def finished() -> bool:
            mine = task is None or task in self._waiting or task == self._busy
            return not (self._running and mine)

        with self._changed:
            self._changed.wait_for(finished, _FLUSH_SECONDS)

    def cancel(self, task: Callable[[list[T]], None]) -> None:
        """Drop what is waiting for this task, and wait briefly for a run that has begun."""
        with self._changed:
            self._waiting.pop(task, None)
        self.flush(task)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._busy = task = next(iter(self._waiting), None)
                self._changed.notify_all()
                if task is None:
                    self._running = False
                    return
                entries = self._waiting.pop(task)
            try:
                task(entries)
            except Exception as error:
                log.warning("Background %s failed: %s", self._name, error)
