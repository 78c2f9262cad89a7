"""How much more this process can carry."""

import asyncio
import time
from collections.abc import Callable

_TICK_SECONDS = 0.25
_FULL = 0.85


class Load:
    """Use it on the loop only."""

    def __init__(self, calls: Callable[[], int]) -> None:
        """`calls` counts those whose frames we carry, from the moment that each is admitted."""
        self._calls = calls
        self.share = 0.0
        """Of one core, lately."""
        self.on_delay: Callable[[float], None] = lambda seconds: None
        """Told several times a second how long a frame that came just then had to wait."""

    async def follow(self) -> None:
        """Until it is cancelled."""
        while True:
            began, used = time.monotonic(), time.process_time()
            await asyncio.sleep(_TICK_SECONDS)
            passed = time.monotonic() - began
            self.share += ((time.process_time() - used) / passed - self.share) / 8
            self.on_delay(max(passed - _TICK_SECONDS, 0))

    def why_full(self) -> str | None:
        """Why one more call would make the others late, or fail."""
        if self._calls() and self.share > _FULL:
            return "The sidecar's core is fully used. Start another sidecar."
        return None
