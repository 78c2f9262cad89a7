"""The sidecar's life: claim the directory, listen, announce, stop."""

import asyncio
import logging
import os
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from starlette.applications import Starlette

from voice_context._context import VoiceContext
from voice_context._errors import VoiceContextError
from voice_context._sidecar import files
from voice_context._sidecar.certificate import CA_FILE, loopback_tls
from voice_context._sidecar.feed import Feed
from voice_context._sidecar.listener import Listener
from voice_context._sidecar.relay import Relay, RelayOptions, relay_path
from voice_context._sidecar.routes import RPC_PATH, Routes
from voice_context._times import utc_now

log = logging.getLogger(__name__)


@asynccontextmanager
async def running(
    context: VoiceContext,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    tls: ssl.SSLContext | None = None,
    tls_port: int | None = None,
    rotate_tokens: bool = False,
    origins: Collection[str] = (),
    relaying: RelayOptions = RelayOptions(),  # noqa: B008
) -> AsyncIterator[files.Announcement]:
    """Serve `context` until the block ends. Raises `VoiceContextError` if it cannot start.

    Port 0 picks a free one; None takes the one used last time.
    """
    directory = context.directory
    context._store.prepare()
    async with AsyncExitStack() as stack:
        stack.enter_context(files.claimed(directory))
        identity = files.load_identity(directory, rotate_tokens=rotate_tokens)
        relay = Relay(context, relaying, identity.tokens.relay)
        listener = Listener(host, identity.port if port is None else port, tls)
        stack.enter_context(closing(listener))
        own_tls = loopback_tls(directory, utc_now(), rotate=rotate_tokens)
        if tls_port is None:
            tls_port = 0 if port == 0 else identity.tls_port
        secure = stack.enter_context(closing(_tls_listener(tls_port, listener.port, own_tls)))
        identity.port, identity.tls_port = listener.port, secure.port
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
        stack.push_async_callback(relay.closed)
        app = relay.before(Starlette(routes=routes.table()))
        for each in (listener, secure):
            await stack.enter_async_context(each.serving(app, origins))
        stack.push_async_callback(relay.close)
        stack.push_async_callback(routes.close)

        openai, gemini = (relay_path(identity.tokens.relay, name) for name in ("openai", "gemini"))
        announcement = files.Announcement(
            url=listener.url("http", f"/?token={identity.tokens.write}"),
            rpc_url=listener.url("ws", RPC_PATH),
            openai_url=listener.url("ws", f"{openai}/v1"),
            openai_base_url=listener.url("http", f"{openai}/v1"),
            gemini_url=secure.url("http", gemini),
            gemini_js_url=listener.url("http", gemini),
            ca_file=str(directory / CA_FILE),
            tokens=identity.tokens,
            pid=os.getpid(),
        )
        files.save(directory / files.ANNOUNCEMENT_FILE, announcement)
        yield announcement


def _tls_listener(port: int | None, beside: int, tls: ssl.SSLContext) -> Listener:
    """The first time, the next port up if that is free."""
    if port is None and beside < 65535:
        with suppress(VoiceContextError):
            return Listener("127.0.0.1", beside + 1, tls)
    return Listener("127.0.0.1", port or 0, tls, "--tls-port")


def new_event_loop() -> asyncio.AbstractEventLoop:
    """uvloop pays for what the relay does to each frame. It has no build for Windows."""
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def stop_on_signals() -> asyncio.Event:
    """An event that SIGINT and SIGTERM set, in place of ending the process."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop
