"""Whose call a provider's resumption handle came from. Google restores it for whoever asks."""

import time
from collections import deque
from pathlib import Path

from voice_context._base.background import Backlog, fork_safe_lock
from voice_context._base.errors import StoreError
from voice_context._base.person import PersonKey
from voice_context._base.recent import Recent
from voice_context._db.backend import Commons
from voice_context._journal.values import digest
from voice_context._memory.memory import Memory

_KEPT_SECONDS = 86_400  # As long as Vertex honours one.
_IN_MEMORY = 20_000

_Mark = tuple[Commons, str, str]

_lock = fork_safe_lock()
_seen: Recent[tuple[Path, str], frozenset[str]] = Recent(_IN_MEMORY)
"""The holders of the handles that this process has passed on, for when the store is away."""
_unkept: deque[_Mark] = deque(maxlen=_IN_MEMORY)


def keep_handle(memory: Memory, holder: PersonKey, handle: str) -> None:
    """In the background."""
    key, ours = _marks(holder, handle)
    with _lock:
        _seen[memory.root, key] = _seen.get((memory.root, key), frozenset()) | {ours}
    _waiting.add((memory.commons, key, ours))


def is_anothers(memory: Memory, holder: PersonKey, handle: str) -> bool:
    """While the store is away, so is any that this process has not seen to be theirs."""
    key, ours = _marks(holder, handle)
    if ours in (seen := _seen.get((memory.root, key), frozenset())):
        return False
    _waiting.flush()
    try:
        holders = seen | memory.commons.marks(key)  # Another sidecar may have identified its call.
    except StoreError:
        return True
    return bool(holders) and ours not in holders


def _marks(holder: PersonKey, handle: str) -> tuple[str, str]:
    named = handle.encode(errors="surrogatepass")
    return f"handle {digest(named).hex()}", digest(named + holder).hex()


def _keep(marks: list[_Mark]) -> None:
    """Those from an outage follow the first that succeed, so that other sidecars know them too."""
    _unkept.extend(marks)
    while _unkept:
        commons, key, value = _unkept[-1]
        try:
            commons.mark(key, value, time.time() + _KEPT_SECONDS)
        except StoreError:
            return
        _unkept.pop()


_waiting = Backlog(_keep)
