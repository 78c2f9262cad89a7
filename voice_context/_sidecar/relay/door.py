"""The relay's door: `/relay/TOKEN[/for/PERSON]/PROVIDER/…` goes to that provider's upstream."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketState

from voice_context._base.problems import Problem
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.machine import Machine, MemoryPort
from voice_context._providers.registry import PROTOCOLS, PROVIDERS, Provider, machine_for
from voice_context._sidecar.access import OUR_HEADERS, Access, Caller, TurnedAway
from voice_context._sidecar.calls import Calls, Place, logging_refusal
from voice_context._sidecar.people import People
from voice_context._sidecar.relay.bridge import Bridge
from voice_context._sidecar.relay.upstream import Upstream, passed_on, raw

CHAT = "chat"

_NAMES = "|".join([*PROVIDERS, CHAT])
_PATH = re.compile(rf"/relay/([^/]*)(?:/for/([^/]*))?/({_NAMES})(/.*)?", re.DOTALL)
_SHAPE = f"Use /relay/TOKEN/for/PERSON/{_NAMES}/…, with PERSON percent-encoded."

Chat = Callable[[Caller, str, Scope, Receive, Send], Awaitable[None]]
"""Serves a request to the chat proxy, given the rest of its path."""


@dataclass(frozen=True, kw_only=True)
class RelayOptions:
    upstreams: Mapping[str, str | None] = field(default_factory=dict)
    """By provider, where that is not its own host; and for the chat proxy, its base URL."""
    inject: bool = False
    transcribe: bool = False

    def upstream_of(self, provider: Provider) -> str:
        return self.upstreams.get(provider.name) or provider.upstream


def relay_path(token: str, provider: str) -> str:
    return f"/relay/{token}/{provider}"


class _Unknown(Machine):
    """Any other socket of a provider."""

    def __init__(self, memory: MemoryPort) -> None:
        super().__init__(memory)
        known = ", ".join(each.title for each in PROTOCOLS)
        memory.report(Problem.PASSED_THROUGH, f"the relay knows only {known}.")


class Relay:
    """Middleware rather than a route: the rest of the path must reach the provider undecoded."""

    def __init__(
        self, people: People, calls: Calls, access: Access, options: RelayOptions, chat: Chat
    ) -> None:
        self._chat = chat
        self._people, self._calls, self._access, self._options = people, calls, access, options
        self._upstreams = {
            name: Upstream(f"--upstream-{name}", options.upstream_of(provider))
            for name, provider in PROVIDERS.items()
        }

    def before(self, app: ASGIApp) -> ASGIApp:
        async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
            if found := _PATH.fullmatch(path := scope["raw_path"].decode("latin-1")):
                await self._serve(found, scope, receive, send)
            elif re.match("/relay/[^/]*/for/", path):
                await TurnedAway(404, _SHAPE).response(scope, receive, send)
            else:
                await app(scope, receive, send)

        return dispatch

    async def close(self) -> None:
        for upstream in self._upstreams.values():
            await upstream.close()

    async def _serve(
        self, found: re.Match[str], scope: Scope, receive: Receive, send: Send
    ) -> None:
        provider, refusal = found[3], None
        is_a_call = provider == CHAT or scope["type"] == "websocket"
        try:
            with (
                logging_refusal("chat" if provider == CHAT else "relay")
                if is_a_call
                else nullcontext()
            ):
                refusal = await self._pass(found, scope, receive, send)
        except TurnedAway as why:
            refusal = why.response
        if refusal:
            await refusal(scope, receive, send)

    async def _pass(
        self, found: re.Match[str], scope: Scope, receive: Receive, send: Send
    ) -> Response | None:
        token, person, provider, path = found[1], found[2], found[3], found[4] or "/"
        query = scope["query_string"].decode("latin-1")
        target = f"{path}?{query}" if query else path
        with self._calls.awaited():
            caller = await self._access.to_relay(HTTPConnection(scope), token, person)
        # A proxy in front of us, or a browser's Referer, may repeat the URL in a header.
        scope["headers"] = [
            (name, value)
            for name, value in scope["headers"]
            if token.encode() not in value and not name.lower().startswith(OUR_HEADERS)
        ]
        if provider == CHAT:
            await self._chat(caller, path, scope, receive, send)
            return None
        self._access.refuse_if_expired(caller.claims)  # Only here, so that it cuts no call.
        if scope["type"] == "http":
            with self._people.using(caller, "requests"):
                await self._upstreams[provider].forward(target, scope, receive, send)
            return None
        with self._calls.awaited(), self._calls.noting_refusal(caller, "relay"):
            await self._calls.line.wait()
        with self._calls.admitted(
            caller, "relay", caller.call, anonymous=caller.is_nobody
        ) as place:
            return await self.carry(place, WebSocket(scope, receive, send), provider, target)

    async def carry(
        self, place: Place, app: WebSocket, provider: str, target: str, *, is_our_page: bool = False
    ) -> Response | None:
        """One call, to its end. Returns the provider's refusal, if it does not take the call."""
        upstream, path = self._upstreams[provider], target.partition("?")[0]
        socket = await upstream.open_socket(target, app.scope["headers"], app.scope["subprotocols"])
        if isinstance(socket, Response):
            self._calls.refused_by_provider(place, socket.status_code)
            return socket
        async with socket:
            headers = raw(socket.response.headers.raw_items()) if socket.response else []
            if app.application_state is WebSocketState.CONNECTING:
                await app.accept(socket.subprotocol, passed_on(headers))
            machine, options = machine_for(PROVIDERS[provider], path) or _Unknown, self._options
            call = ProviderCall(
                place.context,
                session_id=place.id,
                anonymous=place.is_anonymous,
                source=machine.dialect,
            )
            call.is_our_page = is_our_page
            bridge = Bridge(app, socket, call, machine, options.inject, options.transcribe)
            place.take(call)
            place.leave = bridge.go_away
            await bridge.await_injection()
            await bridge.run()
        return None
