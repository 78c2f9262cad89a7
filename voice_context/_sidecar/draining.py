"""How a sidecar that is told to stop lets its calls finish first."""

import asyncio
import logging
import signal
import time

from starlette.types import ASGIApp, Receive, Scope, Send

from voice_context._base.background import is_set_within
from voice_context._sidecar.access import Unready
from voice_context._sidecar.calls import STOPPING, Calls, log_refusal

_TICK_SECONDS = 0.05
_LAST_REQUESTS_SECONDS = 10  # For those under way, at the end of a drain.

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
        self._calls, self._is_shut = calls, False

    def before(self, app: ASGIApp) -> ASGIApp:
        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            is_socket, is_post = scope["type"] == "websocket", scope.get("method") == "POST"
            if self._is_shut and (is_socket or is_post):
                # A load balancer tries another sidecar on a 503, but not on a reply that is cut.
                if scope["path"].startswith("/relay/"):
                    log_refusal("relay" if is_socket else "chat", 503, STOPPING)
                await Unready(STOPPING).response(scope, receive, send)
            elif is_post:  # It may be a turn of a call that we do not know.
                with self._calls.awaited():
                    await app(scope, receive, send)
            else:
                await app(scope, receive, send)

        return counted

    async def wait(self, seconds: float, at_once: asyncio.Event) -> None:
        """Not for calls that move here meanwhile: a load balancer may never stop sending those."""
        calls, deadline = self._calls, time.monotonic() + seconds
        shuts_at = deadline - min(_LAST_REQUESTS_SECONDS, seconds / 4)
        calls.is_draining, ours = True, calls.live.copy()
        if ours and seconds and not at_once.is_set():
            log.info(
                "Stopping within %g s, once the live calls have ended: %d. Another signal stops "
                "it at once.",
                *(seconds, len(ours)),
            )
        while ((ours := ours & calls.live) or calls.requests) and time.monotonic() < deadline:
            self._is_shut = not ours or time.monotonic() >= shuts_at
            if await is_set_within(at_once, _TICK_SECONDS):
                break
        self._is_shut = calls.is_closed = True
