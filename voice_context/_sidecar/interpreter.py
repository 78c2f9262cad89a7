"""Python's own pauses, kept short enough for audio."""

import gc
import sys
from collections.abc import Callable

# The loop needs the GIL anew for each frame, and waits this long for a thread that is computing.
# Less is worse: every thread that waits for the GIL wakes this often.
_SWITCH_SECONDS = 0.001
# By default, parsing many small lists sets off one collection after another, and soon a full one.
_THRESHOLDS = (10_000, 1, 2**30)
_GROWTH_WHEN_IDLE, _GROWTH = 1.1, 2
_LOOKS = 240  # A minute's worth, so that no one message counts as growth.


class Collector:
    """A full collection stops everything for a tenth of a second or more. So it waits until there
    is no call, or until memory has doubled."""

    def __init__(
        self,
        size: Callable[[], int] = sys.getallocatedblocks,
        collect: Callable[[], object] = gc.collect,
    ) -> None:
        self._size, self._collect = size, collect
        self._collected_to, self._looks_over = size(), 0

    def look(self, has_calls: bool) -> None:
        is_over = self._size() > self._collected_to * (_GROWTH if has_calls else _GROWTH_WHEN_IDLE)
        self._looks_over = self._looks_over + 1 if is_over else 0
        if self._looks_over > (_LOOKS if has_calls else 0):
            self._collect()
            self._collected_to, self._looks_over = self._size(), 0


def tune_for_audio() -> Collector:
    """For good, so only in a process that is the sidecar's own. Have it `look` now and then."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(*_THRESHOLDS)
    return Collector()
