"""Random bytes for ids and masks, which are needed by the thousand."""

import os

_SIZE = 8

_drawn: list[bytes] = []


def random_bytes(count: int) -> bytes:
    """Up to eight. `os.urandom` gives up the GIL for an instant, and a thread that does so in a
    tight loop takes it back each time, before any other can have it or ask for it."""
    while True:
        try:
            return _drawn.pop()[:count]
        except IndexError:
            drawn = os.urandom(1_024 * _SIZE)
            _drawn.extend([drawn[at : at + _SIZE] for at in range(0, len(drawn), _SIZE)])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drawn.clear)
