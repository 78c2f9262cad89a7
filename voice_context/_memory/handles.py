"""Whose call a provider's resumption handle came from. Google restores it for whoever asks."""

import time

from voice_context._base.background import Backlog
from voice_context._journal.values import digest
from voice_context._memory.memory import Memory

_KEPT_SECONDS = 86_400  # As long as Vertex honours one.


def keep_handle(memory: Memory, handle: str) -> None:
    """In the background. An anonymous call's restores nothing but that call's own talk."""
    if not memory.person.is_anonymous:
        _waiting.add((memory, handle))


def is_anothers(memory: Memory, handle: str) -> bool:
    _waiting.flush()
    key, ours = _marks(memory, handle)
    holders = memory.commons.marks(key)
    return bool(holders) and ours not in holders


def _marks(memory: Memory, handle: str) -> tuple[str, str]:
    named = handle.encode(errors="surrogatepass")
    return f"handle {digest(named).hex()}", digest(named + memory.person).hex()


def _keep(entries: list[tuple[Memory, str]]) -> None:
    for memory, handle in entries:
        memory.commons.mark(*_marks(memory, handle), time.time() + _KEPT_SECONDS)


_waiting = Backlog(_keep)
