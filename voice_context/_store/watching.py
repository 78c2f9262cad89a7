"""Follows the journal's events as any process adds them."""

import os
import threading
from collections.abc import Iterator

from voice_context._locate import STATE_FILE
from voice_context._records import Event
from voice_context._store.forgetting import apply_retention
from voice_context._store.store import SIGNAL_FILE, Store

# watchfiles checks for changes once a step: shorter costs idle CPU, longer costs latency.
_STEP_MS, _RELAXED_STEP_MS = 6, 50
_SETUP_SECONDS = 0.1
# Also look this often unasked: a notification can be lost, and some file systems send none.
_RECHECK_MS = 3_000
_POLL_MS = 500  # Where there are no notifications at all.


def follow(store: Store, after: int | None, stop: threading.Event | None) -> Iterator[Event]:
    # Not a generator itself, so that "from now" means from the call, not the first `next`.
    return _follow(store, store.last_seq() if after is None else after, stop or threading.Event())


def _follow(store: Store, after: int, stop: threading.Event) -> Iterator[Event]:
    for _ in changes(store, stop):
        while not stop.is_set() and (events := next_events(store, after)):
            yield from events
            after = events[-1].seq


def next_events(store: Store, after: int) -> list[Event]:
    with store.tolerating("Events could not be read"):
        events = store.events(after, 200)
        # A number beyond the last comes from a journal that has been replaced: start again.
        return events if events or after <= store.last_seq() else store.events(0, 200)
    return []


def changes(store: Store, stop: threading.Event, *, promptly: bool = True) -> Iterator[None]:
    """Yields whenever there may be new events, and adopts direct edits in between."""
    for _ in _signals(store, stop, _STEP_MS if promptly else _RELAXED_STEP_MS):
        yield
        with store.tolerating("A direct edit was not adopted"):
            store.catch_up()
        apply_retention(store)


def _signals(store: Store, stop: threading.Event, step_ms: int) -> Iterator[object]:
    import watchfiles

    with store.tolerating("File notifications are off, so the live view is slower"):
        store.make_directory()
        # A write while the watch is being set up would go unnoticed, so signal one just after.
        nudge = threading.Timer(_SETUP_SECONDS, store.signal)
        nudge.daemon = True
        yield None
        nudge.start()
        yield from watchfiles.watch(
            store.directory,
            watch_filter=lambda _, path: os.path.basename(path) in (SIGNAL_FILE, STATE_FILE),
            debounce=1,
            step=step_ms,
            rust_timeout=_RECHECK_MS,
            yield_on_timeout=True,
            recursive=False,
            stop_event=stop,
        )
    while not stop.wait(_POLL_MS / 1000):
        yield None
