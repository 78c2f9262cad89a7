"""The sidecar's life: claim the directory, listen, announce, stop."""

import asyncio
import logging
import os
import signal
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

from starlette.applications import Starlette

from voice_context._context import VoiceContext
from voice_context._sidecar import files
from voice_context._sidecar.feed import Feed
from voice_context._sidecar.listener import Listener
from voice_context._sidecar.routes import RPC_PATH, Routes

log = logging.getLogger(__name__)


@asynccontextmanager
async def running(
    context: VoiceContext,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    tls: ssl.SSLContext | None = None,
    rotate_tokens: bool = False,
) -> AsyncIterator[files.Announcement]:
    """Serve `context` until the block ends. Raises `VoiceContextError` if it cannot start.

    Port 0 picks a free one; None takes the one used last time.
    """
    directory = context.directory
    context._store.prepare()
    async with AsyncExitStack() as stack:
        stack.enter_context(files.claimed(directory))
        identity = files.load_identity(directory, rotate_tokens=rotate_tokens)
        listener = Listener(host, identity.port if port is None else port, tls)
        stack.enter_context(closing(listener))
        identity.port = listener.port
        files.save(directory / files.IDENTITY_FILE, identity)
        if listener.is_exposed:
            log.warning(
                "Listening on %s without TLS: anyone on the network path can read your context "
                "and tokens. Add --tls-cert and --tls-key, or use an SSH tunnel.",
                host,
            )

        feed = Feed(context)
        routes = Routes(context, identity.tokens, feed)
        await stack.enter_async_context(feed.watching())
        await stack.enter_async_context(listener.serving(Starlette(routes=routes.table())))
        stack.push_async_callback(routes.close)

        announcement = files.Announcement(
            url=listener.url("http", f"/?token={identity.tokens.read}"),
            rpc_url=listener.url("ws", RPC_PATH),
            tokens=identity.tokens,
            pid=os.getpid(),
        )
        files.save(directory / files.ANNOUNCEMENT_FILE, announcement)
        yield announcement


def stop_on_signals() -> asyncio.Event:
    """An event that SIGINT and SIGTERM set, in place of ending the process."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop
