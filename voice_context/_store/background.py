"""One thread for the whole process that records what readers did, so that they need not wait."""

import atexit
import logging
import os
import threading
from collections.abc import Callable
from datetime import datetime

from voice_context._records import Json

Note = tuple[str, datetime, Json]
Sink = Callable[[list[Note]], None]

_BACKLOG = 1_000  # Notes for each directory. Past it they are dropped: memory stays bounded.
_FLUSH_SECONDS = 2

log = logging.getLogger("voice_context")


class _Recorder:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[Sink, list[Note]] = {}
        self._busy: Sink | None = None
        self._running = False

    def add(self, sink: Sink, note: Note) -> None:
        with self._changed:
            notes = self._waiting.setdefault(sink, [])
            if len(notes) < _BACKLOG:
                notes.append(note)
            if not self._running:
                threading.Thread(target=self._run, name="voice-context-notes", daemon=True).start()
                self._running = True

    def flush(self, sink: Sink | None = None) -> None:
        def finished() -> bool:
            mine = sink is None or sink in self._waiting or sink == self._busy
            return not (self._running and mine)

        with self._changed:
            self._changed.wait_for(finished, _FLUSH_SECONDS)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._busy = sink = next(iter(self._waiting), None)
                self._changed.notify_all()
                if sink is None:
                    self._running = False
                    return
                notes = self._waiting.pop(sink)
            try:
                sink(notes)
            except Exception as error:
                log.warning("The live view missed %d events: %s", len(notes), error)


recorder = _Recorder()
atexit.register(recorder.flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=recorder.reset)
