"""Makes summaries in the background, off every read and write.

A summary is written with no lock held, and stored only if its sources are still free. So a crash
loses at most some work, and two processes cannot cover a turn twice.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from voice_context._store.background import Worker
from voice_context._store.faults import explain
from voice_context._store.lock import file_lock
from voice_context._store.store import Store

if TYPE_CHECKING:
    from voice_context._compaction.planning import Job
    from voice_context._compaction.summarising import Summarising

_TURNS_BETWEEN_LOOKS = 10
_WORTH_A_MODEL = 800  # Characters.
_WAIT_SECONDS = 600

_worker: Worker[None] = Worker("summaries")


def nudge(store: Store) -> None:
    store.on_talk(_TURNS_BETWEEN_LOOKS)


class Compactor:
    def __init__(self, store: Store, summariser: Callable[[str, int], str] | None) -> None:
        self._store, self._summariser = store, summariser
        self._turns, self._stopped = 0, False
        self._storing = threading.Lock()

    @cached_property
    def _summarising(self) -> "Summarising":
        from voice_context._compaction.summarising import Summarising

        return Summarising(self._store, self._summariser)

    def note_turns(self, count: int) -> None:
        self._turns, self._stopped = self._turns + count, False
        if self._turns >= _TURNS_BETWEEN_LOOKS:
            self._turns = 0
            _worker.add(self._run_in_background, None)

    def stop(self) -> None:
        """Nothing is stored once this returns. It waits only briefly for a model."""
        with self._storing:
            self._stopped = True
        _worker.cancel(self._run_in_background)

    def _run_in_background(self, _: list[None]) -> None:
        # If another process has the lock, it is doing this work.
        with self._store.tolerating("Talk was not summarised"), suppress(TimeoutError):
            if not self._stopped:
                self._run(patience=0)

    def run(self) -> int:
        self._stopped = False
        self._store.flush_notes()  # An engine may have turns waiting there.
        try:
            return self._run(_WAIT_SECONDS)
        except OSError as error:
            raise explain(error, self._store.directory) from error

    def _run(self, patience: float) -> int:
        from voice_context._compaction import planning

        store, made = self._store, 0
        with store.reading() as journal:
            due = planning.sessions_to_cover(journal, store.clock())
            if not due and not planning.next_branch(journal):
                return 0
        with file_lock(store.directory / ".summarising", patience):
            while not self._stopped:
                with store.reading() as journal:
                    job = planning.next_branch(journal)
                    while due and not job:
                        if not (job := planning.next_leaf(journal, due[0][0], is_over=due[0][1])):
                            due.pop(0)
                if job is None:
                    break
                made += self._carry_out(job)
        return made

    def _carry_out(self, job: "Job") -> bool:
        from voice_context._compaction.summarising import without_model
        from voice_context._store import summaries

        if sum(len(line.text) for line in job.lines) < _WORTH_A_MODEL:
            summary = without_model(job.lines, job.tokens)
        else:
            prior = job.prior.text if job.prior else None
            summary = self._summarising.summarise(job.lines, job.tokens, prior=prior)
        shown = job.prior.id if job.prior and summary.method in ("detailed", "bullets") else None
        node = replace(job.node, text=summary.text, method=summary.method, prior=shown)
        with self._storing:
            if self._stopped:
                return False
            with self._store.recording() as journal:
                return summaries.add(journal, node, job.sources)
