"""Python's own pauses, kept short enough for audio."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# The loop needs the GIL anew for each frame, and waits this long for a thread that is computing.
_SWITCH_SECONDS = 0.0002
# By default, parsing many small lists sets off one collection after another.
_YOUNG_OBJECTS = 10_000


@contextmanager
def tuned_for_audio() -> Iterator[None]:
    """A program that has frozen its objects tunes the interpreter itself, and is left to that."""
    if gc.get_freeze_count() > _YOUNG_OBJECTS:
        yield
        return
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.freeze()  # Or each full collection would go through all that has been imported.
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
