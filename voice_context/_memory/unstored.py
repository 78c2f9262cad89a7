"""Logs that are waiting for a database to come back. One thread tries them all again."""

import os
import time
from collections.abc import Callable

from voice_context._base.background import fork_safe_lock, on_own_thread

_MOST_LOGS = 2_000
_RETRY_SECONDS = 1


class _Unstored:
    def __init__(self) -> None:
        self._retries: set[Callable[[], None]] = set()
        self._guard, self._tried_by = fork_safe_lock(), 0

    def add(self, retry: Callable[[], None]) -> None:
        """It is called once, in a moment, and must not wait."""
        with self._guard:
            if self._tried_by != os.getpid():  # What a child inherits is its parent's to do.
                self._retries, self._tried_by = set(), os.getpid()
                on_own_thread(self._keep_trying, "unstored")
            if len(self._retries) < _MOST_LOGS:
                self._retries.add(retry)

    def _keep_trying(self) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            with self._guard:
                retries, self._retries = self._retries, set()
                if not retries:
                    self._tried_by = 0
                    return
            for retry in retries:
                retry()


try_again_soon = _Unstored().add
