"""Calls that come in a crowd begin one by one.

Opening a person's memory takes as much CPU as seconds of audio. And by the time that a call's turn
comes, those before it have shown what they cost, so it is refused only if there is really no room.
"""

import asyncio
import time
from math import inf

from voice_context._sidecar.access import Unready

_AT_ONCE, _BETWEEN_SECONDS = 10, 0.035
_HALF_SPEED = 20
_LONGEST = 200  # Seven seconds' worth: a client usually gives up after ten.


class Line:
    """Use it on the loop only."""

    def __init__(self) -> None:
        self._waiting, self._first, self._next_at = 0, asyncio.Lock(), -inf

    async def wait(self) -> None:
        """Only a call that then `begins` holds up the next, so refusals come together."""
        if self._waiting >= _LONGEST:
            raise Unready("Too many calls are waiting to begin. Start another sidecar.")
        self._waiting += 1
        try:
            async with self._first:
                if (seconds := self._next_at - time.monotonic()) > 0:
                    await asyncio.sleep(seconds)
        finally:
            self._waiting -= 1

    def begins(self, behind: int = 0) -> None:
        """We are `behind` by the calls that have ended, and that we have had no time to store."""
        earliest = time.monotonic() - _AT_ONCE * _BETWEEN_SECONDS
        self._next_at = max(self._next_at, earliest) + _BETWEEN_SECONDS * (1 + behind / _HALF_SPEED)
