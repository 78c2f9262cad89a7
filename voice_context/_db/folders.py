"""Notices writes in state directories. One thread watches all of them, however many they are."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from voice_context._base.background import fork_safe_lock, on_own_thread
from voice_context._base.locate import STATE_FILE

SIGNAL_FILE = ".changed"

_TELLING = (SIGNAL_FILE, STATE_FILE)
# watchfiles cannot add a folder to a watch, and starting one holds the GIL for longer with each
# folder. So the system notifies us of a few, and for the rest the poll has to do.
_MOST_NOTIFIED = 32
_POLL_SECONDS = 0.25
_RECHECK_SECONDS = 3  # Some changes write nothing, such as an agent's death.
_RECHECKS_A_SECOND = 5  # In all, as each reads a journal.
# watchfiles checks for changes once a step: shorter costs idle CPU, longer costs latency.
_STEP_MS, _RELAXED_STEP_MS = 6, 50

log = logging.getLogger("voice_context")


@dataclass(eq=False)
class _Watch:
    folder: str
    ring: Callable[[], None]
    promptly: bool
    stamp: object = None
    rung_at: float = field(default_factory=time.monotonic)


_watches: dict[_Watch, None] = {}  # The oldest first.
_guard = fork_safe_lock()
_rearranged: threading.Event | None = None  # While the thread runs.


def watch(folder: str, ring: Callable[[], None], *, promptly: bool) -> Callable[[], None]:
    """Call `ring`, which must not block, soon after any process has written, and now and then.

    Returns how to stop that.
    """
    global _rearranged
    added = _Watch(folder, ring, promptly)
    with _guard:
        if _rearranged is None:
            on_own_thread(_run, "folders")
            _rearranged = threading.Event()
        _watches[added] = None
        if promptly or len(_watches) <= _MOST_NOTIFIED:
            _rearranged.set()

    def stop() -> None:
        with _guard:
            _watches.pop(added, None)

    return stop


def watched() -> int:
    return len(_watches)


def _run() -> None:
    global _rearranged
    poll_at = 0.0

    def poll_if_due() -> bool:
        nonlocal poll_at
        if is_due := time.monotonic() >= poll_at:
            poll_at = time.monotonic() + 0.9 * _POLL_SECONDS
            for each in _current():
                _check(each, has_changed=False)
        return is_due

    while True:
        with _guard:
            if not _watches:
                _rearranged = None
                return
            _rearranged = rearranged = threading.Event()
        poll_if_due()  # Calls may come so fast that no watch lasts until its first yield.
        notified = _to_be_notified()
        for folders in _notifications(notified, rearranged):
            for each in _current() if folders else ():
                if each.folder in folders:
                    _check(each, has_changed=True)
            if poll_if_due() and (not _watches or notified != _to_be_notified()):
                break


def _current() -> list[_Watch]:
    with _guard:
        return list(_watches)


def _to_be_notified() -> dict[_Watch, int]:
    """With each folder's inode, since one that is made anew must be watched anew."""
    chosen = sorted(_current(), key=lambda each: not each.promptly)[:_MOST_NOTIFIED]
    return {each: stamp[0] for each in chosen if (stamp := _stamp(each.folder))}


def _notifications(watches: Iterable[_Watch], stop: threading.Event) -> Iterator[set[str]]:
    """The folders that were written to. It yields at least once for each poll."""
    if folders := {each.folder for each in watches}:
        try:
            import watchfiles

            for changes in watchfiles.watch(
                *folders,
                watch_filter=None,
                debounce=1,
                step=_STEP_MS if any(each.promptly for each in watches) else _RELAXED_STEP_MS,
                rust_timeout=int(_POLL_SECONDS * 1000),
                yield_on_timeout=True,
                recursive=False,
                stop_event=stop,
            ):
                paths = (os.path.split(path) for _, path in changes)
                yield {folder for folder, name in paths if name in _TELLING}
        except Exception as error:  # Such as a folder that has just gone, or no inotify left.
            log.debug("Changes are found by polling: %s", error)
    while not stop.wait(_POLL_SECONDS):
        yield set()


def _check(each: _Watch, *, has_changed: bool) -> None:
    now, stamp = time.monotonic(), [_stamp(f"{each.folder}/{name}") for name in _TELLING]
    is_due = now - each.rung_at >= max(_RECHECK_SECONDS, len(_watches) / _RECHECKS_A_SECOND)
    if has_changed or is_due or stamp != each.stamp:
        each.stamp, each.rung_at = stamp, now
        each.ring()


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _in_child() -> None:
    global _rearranged
    _rearranged = None
    _watches.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
