"""The sidecar's life: claim the directory, listen, announce, stop."""

import asyncio
import logging
import os
import signal
import ssl
import sys
import threading
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.upkeep import learn_what_waits, prepare, sweep_place
from voice_context._api.views import on_change
from voice_context._base.background import Workers, unhurried, wrap_up
from voice_context._base.errors import StoreBusy, StoreDown, StoreError, VoiceContextError
from voice_context._base.times import utc_now
from voice_context._providers.registry import PROVIDERS
from voice_context._sidecar import files
from voice_context._sidecar.access import Access
from voice_context._sidecar.calls import Calls
from voice_context._sidecar.chat.calls import ChatCalls
from voice_context._sidecar.chat.proxy import ChatProxy
from voice_context._sidecar.draining import Drain, Stop
from voice_context._sidecar.health import Health
from voice_context._sidecar.interpreter import tune_for_audio
from voice_context._sidecar.listener import Listener
from voice_context._sidecar.people import People
from voice_context._sidecar.relay.door import CHAT, Relay, RelayOptions, relay_path
from voice_context._sidecar.revocations import Revocations
from voice_context._sidecar.talk import Talk, TalkOptions
from voice_context._sidecar.web import MCP_PATH, RPC_PATH, Routes

SWEEP_SECONDS = 60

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
    talking: TalkOptions | None = None,
    drain_seconds: float = 0,
    at_once: asyncio.Event | None = None,
    owns_process: bool = False,
) -> AsyncIterator[files.Announcement]:
    """Serve `context`, and every person in the same place, until the block ends.

    Live calls may then go on for `drain_seconds`, or until `at_once` is set.
    Raises `VoiceContextError` if it cannot start, or has lost any talk.
    Port 0 picks a free one; None takes the one used last time.
    """
    parts = parts_of(context)
    directory, secret = parts.root, parts.settings.token_secret
    _prepare(context)
    async with AsyncExitStack() as stack:
        stack.enter_context(files.claimed(directory))
        parts.workers = await stack.enter_async_context(_workers())
        parts.is_served = True
        stack.callback(setattr, parts, "is_served", False)
        identity = files.load_identity(directory, rotate_tokens=rotate_tokens)
        signer = files.load_signer(directory, secret, rotate=rotate_tokens)
        revocations = Revocations(parts)
        access = Access(identity.tokens, signer, revocations, parts.clock, solo=parts.is_solo)
        people = People(context)
        calls = Calls(context, people, revocations)
        chat_calls = ChatCalls(context, people, calls)
        chat = ChatProxy(context, calls, chat_calls, access, relaying.upstreams.get(CHAT))
        relay = Relay(people, calls, access, relaying, chat.serve)
        talk = Talk(talking, context, calls, access, relay, identity.tokens.write)
        health, drain = Health(parts, calls, access), Drain(calls)
        stack.enter_context(health.measuring())
        routes = Routes(people, calls, access, relaying, [*talk.routes, *health.routes])
        listener = Listener(host, identity.port if port is None else port, tls)
        stack.enter_context(closing(listener))
        own_tls = files.loopback_tls(directory, utc_now(), rotate=rotate_tokens)
        if tls_port is None:
            tls_port = 0 if port == 0 else identity.tls_port
        secure = stack.enter_context(closing(_tls_listener(tls_port, listener.port, own_tls)))
        identity.port, identity.tls_port = listener.port, secure.port
        identity.has_database = parts.settings.database is not None
        files.save(directory / files.IDENTITY_FILE, identity)
        if listener.is_exposed:
            log.warning(
                "Listening on %s without TLS: anyone on the network path can read your context "
                "and tokens. Add --tls-cert and --tls-key, or use an SSH tunnel.",
                host,
            )

        # Even with nobody listening: the watcher is also what adopts direct edits.
        # Those of a named person's file wait until their context is in use.
        stack.callback(on_change(context, lambda: None))
        sweeping = _keep_doing(lambda stop, first: sweep_place(context, stop, is_forced=first))
        collector = tune_for_audio() if owns_process else None
        chores = [revocations.follow(), calls.load.follow(collector), sweeping]
        chores += [calls.keeper.follow(), calls.keeper.store_left()]
        if relaying.upstreams.get(CHAT):
            chores.append(chat_calls.end_idle())
        if parts.settings.learn_notes:  # Apart, as the sweep must not wait for a slow model.
            chores.append(_keep_doing(lambda stop, _: learn_what_waits(context, stop)))
        for chore in chores:
            stack.callback(asyncio.create_task(chore).cancel)
        stack.push_async_callback(calls.erase_ended)
        stack.push_async_callback(relay.close)
        stack.push_async_callback(people.close)
        if owns_process:
            stack.callback(wrap_up)  # Once the talk is safe, the rest is not worth a long wait.
        stack.push_async_callback(calls.keep_talk)
        stack.push_async_callback(chat.close)
        app = drain.before(relay.before(routes.app))
        for each in (listener, secure):
            await stack.enter_async_context(each.serving(app, origins))
        stack.push_async_callback(calls.close)
        stack.push_async_callback(routes.close)

        addresses = {
            key: (secure if address.needs_tls else listener).url(
                address.scheme, relay_path(identity.tokens.relay, name) + address.path
            )
            for name, provider in PROVIDERS.items()
            for key, address in provider.addresses.items()
        }
        announcement = files.Announcement(
            url=listener.url("http", f"/?token={identity.tokens.write}"),
            rpc_url=listener.url("ws", RPC_PATH),
            mcp_url=listener.url("http", MCP_PATH),
            chat_url=listener.url("http", f"{relay_path(identity.tokens.relay, CHAT)}/v1"),
            **addresses,
            ca_file=str(directory / files.CA_FILE),
            tokens=identity.tokens,
            pid=os.getpid(),
        )
        files.save(directory / files.ANNOUNCEMENT_FILE, announcement)
        yield announcement
        await drain.wait(drain_seconds, at_once or asyncio.Event())
    if lost := calls.keeper.lost:
        raise StoreError(f"Turns that could be neither stored nor kept: {lost}. The log says why.")


@asynccontextmanager
async def _workers() -> AsyncIterator[Workers]:
    """The sidecar's own threads. It stops only once they have stored what they can."""
    workers = Workers("sidecar")
    try:
        yield workers
    finally:
        await asyncio.to_thread(workers.writes.drain)


async def _keep_doing(work: Callable[[threading.Event, bool], None]) -> None:
    """`work` is told when to stop, and whether this is its first run."""
    stop, is_first = threading.Event(), True
    try:
        while True:
            await asyncio.wrap_future(unhurried.submit(partial(work, stop, is_first)))
            is_first = False
            await asyncio.sleep(SWEEP_SECONDS)
    finally:
        stop.set()


def _prepare(context: VoiceContext) -> None:
    """A database that does not answer may come back. Any other fault needs someone to mend it."""
    try:
        prepare(context)
    except (StoreBusy, StoreDown) as error:
        if not parts_of(context).settings.database:
            raise
        log.warning("Calls go on without memory until the database answers. %s", error)


def _tls_listener(port: int | None, beside: int, tls: ssl.SSLContext) -> Listener:
    """The first time, the next port up if that is free."""
    if port is None and beside < 65535:
        with suppress(VoiceContextError):
            return Listener("127.0.0.1", beside + 1, tls)
    return Listener("127.0.0.1", port or 0, tls, "--tls-port")


def run_until_stopped(main: Callable[[Stop], Coroutine[None, None, None]]) -> None:
    """Run `main` with an event that SIGINT and SIGTERM set, in place of ending the process."""
    if sys.platform == "win32":
        from asyncio import new_event_loop
    else:  # uvloop pays for what the relay does to each frame. It has no build for Windows.
        from uvloop import new_event_loop

    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        loop, stop = runner.get_loop(), Stop()
        for number in (signal.SIGINT, signal.SIGTERM):
            try:
                loop.add_signal_handler(number, stop.signalled, number)
            except NotImplementedError:  # Windows
                signal.signal(number, lambda n, _: loop.call_soon_threadsafe(stop.signalled, n))
        runner.run(main(stop))
