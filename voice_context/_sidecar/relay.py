"""The relay's door: `/relay/TOKEN/PROVIDER/…` goes to that provider's one configured upstream."""

import asyncio
import re
import secrets
from dataclasses import dataclass

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from voice_context._context import VoiceContext
from voice_context._providers.gemini import GeminiLive
from voice_context._providers.machine import Machine
from voice_context._providers.openai import OpenAIRealtime
from voice_context._sidecar.relay_call import Call
from voice_context._sidecar.relay_memory import CallMemory, RelayMemory
from voice_context._sidecar.upstream import Upstream, passed_on, raw

CALLS = 500
_PATH = re.compile(r"/relay/([^/]*)/(openai|gemini)(/.*)?", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class RelayOptions:
    openai: str = "https://api.openai.com"
    gemini: str = "https://generativelanguage.googleapis.com"
    inject: bool = False
    transcribe: bool = False


def relay_path(token: str, provider: str) -> str:
    return f"/relay/{token}/{provider}"


class Relay:
    """Middleware rather than a route: the rest of the path must reach the provider undecoded."""

    def __init__(self, context: VoiceContext, options: RelayOptions, token: str) -> None:
        self._context, self._token = context, token
        self._memory = RelayMemory(context, inject=options.inject, transcribe=options.transcribe)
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
        await self._memory.settled()
        for upstream in self._upstreams.values():
            await upstream.close()

    async def _serve(
        self, found: re.Match[str], scope: Scope, receive: Receive, send: Send
    ) -> None:
        token, provider, path = found[1], found[2], found[3] or "/"
        query = scope["query_string"].decode("latin-1")
        target = f"{path}?{query}" if query else path
        refusal: Response | None = None
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            refusal = PlainTextResponse("Wrong relay token. Copy the URL from sidecar.json.\n", 403)
        elif scope["type"] == "http":
            await self._upstreams[provider].forward(target, scope, receive, send)
        elif len(self._calls) >= CALLS:
            refusal = PlainTextResponse(f"The relay already carries {CALLS} calls.\n", 503)
        else:
            refusal = await self._call(WebSocket(scope, receive, send), provider, path, target)
        if refusal:
            await refusal(scope, receive, send)

    async def _call(self, app: WebSocket, provider: str, path: str, target: str) -> Response | None:
        upstream = self._upstreams[provider]
        socket = await upstream.open_socket(target, app.scope["headers"], app.scope["subprotocols"])
        if isinstance(socket, Response):
            return socket
        async with socket:
            await self._memory.settled()
            headers = raw(socket.response.headers.raw_items()) if socket.response else []
            await app.accept(socket.subprotocol, passed_on(headers))
            machine, memory = self._machine(provider, path)
            call = Call(app, socket, machine, memory)
            self._calls.add(call)
            try:
                if memory:  # Only now, so that a stop meanwhile takes leave of this call too.
                    await memory.prepare()
                await call.run()
            finally:
                self._calls.remove(call)
        return None

    def _machine(self, provider: str, path: str) -> tuple[Machine | None, CallMemory | None]:
        """Neither, for a provider's other sockets: those are only passed through."""
        store = self._context._store
        with store.tolerating("A call goes on without memory"):
            if provider == "openai" and path.rstrip("/").endswith("/realtime"):
                memory = CallMemory(self._memory, "openai")
                return OpenAIRealtime(memory.for_machine), memory
            if provider == "gemini" and ("BidiGenerateContent" in path or path == "/"):
                memory = CallMemory(self._memory, "gemini")
                return GeminiLive(memory.for_machine, store.settings.gemini_channels), memory
        return None, None
