"""Whose call a provider's resumption handle came from. Google restores it for whoever asks."""

import time

from voice_context._base.background import Backlog
from voice_context._base.person import PersonKey
from voice_context._journal.values import digest
from voice_context._memory.memory import Memory

_KEPT_SECONDS = 86_400  # As long as Vertex honours one.


def keep_handle(memory: Memory, holder: PersonKey, handle: str) -> None:
    """In the background."""
    _waiting.add((memory, *_marks(holder, handle)))


def is_anothers(memory: Memory, holder: PersonKey, handle: str) -> bool:
    _waiting.flush()
    key, ours = _marks(holder, handle)
    holders = memory.commons.marks(key)
    return bool(holders) and ours not in holders


def _marks(holder: PersonKey, handle: str) -> tuple[str, str]:
    named = handle.encode(errors="surrogatepass")
    return f"handle {digest(named).hex()}", digest(named + holder).hex()


def _keep(entries: list[tuple[Memory, str, str]]) -> None:
    for memory, key, value in entries:
        memory.commons.mark(key, value, time.time() + _KEPT_SECONDS)


_waiting = Backlog(_keep)
