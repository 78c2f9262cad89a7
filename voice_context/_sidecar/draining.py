"""How a sidecar that is told to stop lets its calls finish first."""

import asyncio
import logging
import signal
import time

from starlette.types import ASGIApp, Receive, Scope, Send

from voice_context._base.background import is_set_within
from voice_context._sidecar.access import Unready
from voice_context._sidecar.calls import STOPPING, Calls

_TICK_SECONDS = 0.05

log = logging.getLogger(__name__)


class Stop(asyncio.Event):
    """Set by any signal. Only a first SIGTERM leaves `at_once` unset."""

    def __init__(self) -> None:
        super().__init__()
        self.at_once = asyncio.Event()

    def signalled(self, number: int) -> None:
        if self.is_set() or number != signal.SIGTERM:
            self.at_once.set()
        self.set()


class Drain:
    def __init__(self, calls: Calls) -> None:
        self._calls, self._is_over = calls, False

    def before(self, app: ASGIApp) -> ASGIApp:
        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            if self._is_over:  # At once: a load balancer tries another on a 503, not on a cut.
                await Unready(STOPPING).response(scope, receive, send)
            elif scope.get("method") == "POST":  # It may be a turn of a call that we do not know.
                with self._calls.awaited():
                    await app(scope, receive, send)
            else:
                await app(scope, receive, send)

        return counted

    async def wait(self, seconds: float, at_once: asyncio.Event) -> None:
        calls, deadline = self._calls, time.monotonic() + seconds
        calls.is_draining = True
        if calls.live and seconds and not at_once.is_set():
            log.info(
                "Stopping within %g s, once the live calls have ended: %d. Another signal stops "
                "it at once.",
                *(seconds, len(calls.live)),
            )
        while (calls.live or calls.requests) and time.monotonic() < deadline:
            if await is_set_within(at_once, _TICK_SECONDS):
                break
        self._is_over = True
