"""The relay's door: `/relay/TOKEN/PROVIDER/…` goes to that provider's one configured upstream."""

import asyncio
import re
from dataclasses import dataclass

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from voice_context._api.context import VoiceContext
from voice_context._providers.gemini import GeminiLive, GeminiLiveConstrained
from voice_context._providers.machine import Machine, MemoryPort
from voice_context._providers.openai import OpenAIRealtime
from voice_context._providers.openai_live import OpenAILive, OpenAILiveAttached
from voice_context._sidecar.access import Gate
from voice_context._sidecar.people import People
from voice_context._sidecar.relay.call import Call
from voice_context._sidecar.relay.upstream import Upstream, passed_on, raw

CALLS = 500
_PATH = re.compile(r"/relay/([^/]*)/(openai|gemini)(/.*)?", re.DOTALL)
_LIVE_PATH = re.compile(r"/live/sessions(?:/[^/]+/(fork|attach))?/?$")


@dataclass(frozen=True, kw_only=True)
class RelayOptions:
    openai: str = "https://api.openai.com"
    gemini: str = "https://generativelanguage.googleapis.com"
    inject: bool = False
    transcribe: bool = False


def relay_path(token: str, provider: str) -> str:
    return f"/relay/{token}/{provider}"


class _Unknown(Machine):
    """Any other socket of a provider."""

    def __init__(self, memory: MemoryPort) -> None:
        super().__init__(memory)
        known = "OpenAI Realtime, OpenAI Live and Gemini Live"
        memory.report(f"A socket passes through without memory: the relay knows only {known}.")


def _protocol_of(provider: str, path: str) -> type[Machine]:
    if provider == "openai" and path.rstrip("/").endswith("/realtime"):
        return OpenAIRealtime
    if provider == "openai" and (live := _LIVE_PATH.search(path)):
        return OpenAILiveAttached if live[1] == "attach" else OpenAILive
    if provider == "gemini" and ("BidiGenerateContent" in path or path == "/"):
        return GeminiLiveConstrained if "Constrained" in path else GeminiLive
    return _Unknown


class Relay:
    """Middleware rather than a route: the rest of the path must reach the provider undecoded."""

    def __init__(self, people: People, gate: Gate, options: RelayOptions) -> None:
        self._people, self._gate = people, gate
        self._options = options
        self._upstreams = {
            "openai": Upstream("--upstream-openai", options.openai),
            "gemini": Upstream("--upstream-gemini", options.gemini),
        }
        self._calls: set[Call] = set()

    def before(self, app: ASGIApp) -> ASGIApp:
        async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
            found = _PATH.fullmatch(scope["raw_path"].decode("latin-1"))
            await (self._serve(found, scope, receive, send) if found else app(scope, receive, send))

        return dispatch

    async def close(self) -> None:
        calls = [asyncio.create_task(call.go_away()) for call in self._calls]
        if calls:
            await asyncio.wait(calls, timeout=1)

    async def closed(self) -> None:
        for upstream in self._upstreams.values():
            await upstream.close()

    async def _serve(
        self, found: re.Match[str], scope: Scope, receive: Receive, send: Send
    ) -> None:
        token, provider, path = found[1], found[2], found[3] or "/"
        query = scope["query_string"].decode("latin-1")
        target = f"{path}?{query}" if query else path
        # A proxy in front of us, or a browser's Referer, may repeat the URL in a header.
        scope["headers"] = [h for h in scope["headers"] if token.encode() not in h[1]]
        use = "requests" if scope["type"] == "http" else "calls"
        refusal: Response | None = None
        # Checked only here, so that a token's expiry never cuts a call.
        if isinstance(claims := self._gate.to_relay(token), Response):
            refusal = claims
        elif why := self._people.over_share(claims.person, use):
            refusal = PlainTextResponse(f"{why}\n", 429)
        elif use == "calls" and len(self._calls) >= CALLS:
            refusal = PlainTextResponse(f"The relay already carries {CALLS} calls.\n", 503)
        else:
            with self._people.using(claims.person, use) as context:
                if use == "calls":
                    app = WebSocket(scope, receive, send)
                    refusal = await self._call(context, app, provider, path, target)
                else:
                    await self._upstreams[provider].forward(target, scope, receive, send)
        if refusal:
            await refusal(scope, receive, send)

    async def _call(
        self, context: VoiceContext, app: WebSocket, provider: str, path: str, target: str
    ) -> Response | None:
        upstream = self._upstreams[provider]
        socket = await upstream.open_socket(target, app.scope["headers"], app.scope["subprotocols"])
        if isinstance(socket, Response):
            return socket
        async with socket:
            headers = raw(socket.response.headers.raw_items()) if socket.response else []
            await app.accept(socket.subprotocol, passed_on(headers))
            protocol, options = _protocol_of(provider, path), self._options
            call = Call(app, socket, context, protocol, options.inject, options.transcribe)
            self._calls.add(call)
            try:
                await call.await_notes()
                await call.run()
            finally:
                self._calls.remove(call)
        return None
