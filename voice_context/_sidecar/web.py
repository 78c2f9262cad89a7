"""What the sidecar serves at each path: the page, JSON-RPC and MCP."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from voice_context._base.background import is_set_within
from voice_context._base.extras import install_command
from voice_context._base.limits import FRAME_BYTES
from voice_context._sidecar.access import PAGE_PATH, Access, Caller, TurnedAway, content_of
from voice_context._sidecar.calls import Calls
from voice_context._sidecar.people import People
from voice_context._sidecar.relay.door import RelayOptions
from voice_context._sidecar.rpc.connection import Connection
from voice_context._sidecar.rpc.methods import NAME_SOMEONE, Client
from voice_context._sidecar.rpc.post import answer_post
from voice_context._sidecar.tokens import Claims

RPC_PATH, MCP_PATH = "/rpc", "/mcp"
CONNECTIONS = 200

_INDEX = "index.html"
# Not `mimetypes`: on Windows it reads the registry, where ".js" is often plain text.
_PAGE_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Routes:
    """What is served at each path. Each checks its own token, since they take different ones."""

    def __init__(
        self,
        people: People,
        calls: Calls,
        access: Access,
        relaying: RelayOptions,
        more: list[BaseRoute],
    ) -> None:
        self._people, self._calls, self._access, self._relaying = people, calls, access, relaying
        self._connections: set[Connection] = set()
        # Read once, so that no name from a request reaches the file system.
        self._page = {
            file.name: Response(file.read_bytes(), headers=_PAGE_HEADERS, media_type=type)
            for file in Path(__file__).with_name("page").iterdir()
            if (type := _PAGE_TYPES.get(file.suffix))
        }
        self.app = Starlette(
            routes=[
                Route("/", self._front_door, methods=["GET", "POST"]),
                Route(PAGE_PATH, self._page_file),
                Route(PAGE_PATH + "{name}", self._page_file),
                WebSocketRoute(RPC_PATH, self._rpc),
                Route(RPC_PATH, self._rpc_post, methods=["POST"]),
                *(Route(path, _Mcp(people, access)) for path in (MCP_PATH, f"{MCP_PATH}/")),
                *more,
            ]
        )

    async def close(self) -> None:
        """Take leave of every client."""
        await asyncio.gather(*(connection.go_away() for connection in self._connections))

    async def _front_door(self, request: Request) -> Response:
        page, is_opened = self._page[_INDEX], "text/html" in request.headers.get("accept", "")
        try:
            caller = await self._access.to_read(request)
            if not is_opened:  # The page asks here, as a browser hides why a socket was refused.
                self._refuse_if_full(caller)
        except TurnedAway as why:
            if why.response.status_code == 401 and is_opened:
                return Response(page.body, 401, page.headers)  # It tells a person how to get in.
            return why.response
        return page

    async def _page_file(self, request: Request) -> Response:
        """Needs no token, so that the page can be reloaded once that has left the address bar."""
        name = request.path_params.get("name", _INDEX)
        return self._page.get(name, PlainTextResponse("Not Found", 404))

    async def _rpc(self, socket: WebSocket) -> None:
        try:
            await self._converse(socket, await self._access.to_read(socket))
        except TurnedAway as why:
            await socket.send_denial_response(why.response)

    async def _rpc_post(self, request: Request) -> Response:
        try:
            caller = await self._access.to_read(request)
            content = await content_of(request, FRAME_BYTES)
            with self._people.using(caller, None) as context:
                client = Client(context, caller, self._calls, self._relaying)
                return await answer_post(client, content)
        except TurnedAway as why:
            return why.response
        except ClientDisconnect:
            return Response(status_code=400)

    def _refuse_if_full(self, caller: Caller) -> None:
        self._people.refuse_past_share(caller, "connections")
        if len(self._connections) >= CONNECTIONS:
            raise TurnedAway(503, f"{CONNECTIONS} clients are connected. Close one first.")

    async def _converse(self, socket: WebSocket, caller: Caller) -> None:
        self._refuse_if_full(caller)
        with self._people.using(caller, "connections") as context:
            connection = Connection(socket, Client(context, caller, self._calls, self._relaying))
            self._connections.add(connection)
            expiry = asyncio.create_task(self._end_with_token(connection, caller.claims))
            try:
                await connection.serve()
            finally:
                expiry.cancel()
                self._connections.remove(connection)

    async def _end_with_token(self, connection: Connection, claims: Claims) -> None:
        if claims.digest is None:
            return
        revoked = asyncio.Event()
        with self._access.revocations.watching(claims, revoked.set):
            # Not one long sleep, which stands still while the machine does.
            while self._access.seconds_left(claims) > 0 and not await is_set_within(revoked, 1):
                pass
        why = "The token has been revoked." if revoked.is_set() else "The token has expired."
        await connection.go_away(WS_1008_POLICY_VIOLATION, why)


class _Mcp:
    def __init__(self, people: People, access: Access) -> None:
        self._people, self._access = people, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            caller = await self._access.to_read(Request(scope))
            answer = await asyncio.to_thread(_load_mcp)  # The SDK is slow to import.
            body = await content_of(Request(scope, receive), FRAME_BYTES)
            read_only = caller.claims.grant != "write"
            refusal = NAME_SOMEONE if caller.has_no_memory else ""
            with self._people.using(caller, None) as context:
                await answer(
                    context, body, scope, receive, send, read_only=read_only, refusal=refusal
                )
        except TurnedAway as why:
            await why.response(scope, receive, send)
        except ClientDisconnect:
            return


def _load_mcp() -> Callable[..., Awaitable[None]]:
    try:
        from voice_context._mcp.http import answer
    except ImportError:
        remedy = f"run `{install_command('mcp')}`, and restart it"
        raise TurnedAway(501, f"For MCP the sidecar needs the extra `mcp`: {remedy}.") from None
    return answer
