"""What the sidecar serves at each path."""

import asyncio

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from voice_context._context import VoiceContext
from voice_context._sidecar.access import Tokens, refusal_to_read
from voice_context._sidecar.connection import Connection
from voice_context._sidecar.feed import Feed
from voice_context._sidecar.page_files import INDEX, PageFiles
from voice_context._sidecar.peer import Peer

RPC_PATH = "/rpc"
CONNECTIONS = 200


class Routes:
    """Each route checks its own token, since they do not all take the same one."""

    def __init__(self, context: VoiceContext, tokens: Tokens, feed: Feed) -> None:
        self._context = context
        self._tokens = tokens
        self._feed = feed
        self._page = PageFiles()
        self._connections: set[Connection] = set()

    def table(self) -> list[BaseRoute]:
        return [
            Route("/", self._front_door),
            Route("/page/", self._page_file),
            Route("/page/{name}", self._page_file),
            WebSocketRoute(RPC_PATH, self._rpc),
        ]

    async def close(self) -> None:
        """Take leave of every client."""
        await asyncio.gather(*(connection.go_away() for connection in self._connections))

    async def _front_door(self, request: Request) -> Response:
        return refusal_to_read(self._tokens.grant(request)) or self._page.response(INDEX)

    async def _page_file(self, request: Request) -> Response:
        """Needs no token, so that the page can be reloaded once that has left the address bar."""
        return self._page.response(request.path_params.get("name", INDEX))

    async def _rpc(self, socket: WebSocket) -> None:
        grant = self._tokens.grant(socket)
        if refusal := refusal_to_read(grant) or self._refusal_if_full():
            await socket.send_denial_response(refusal)
            return
        peer = Peer(self._context, may_write=grant == "write")
        connection = Connection(socket, peer, self._feed)
        self._connections.add(connection)
        try:
            await connection.serve()
        finally:
            self._connections.remove(connection)

    def _refusal_if_full(self) -> Response | None:
        if len(self._connections) < CONNECTIONS:
            return None
        return PlainTextResponse(f"{CONNECTIONS} clients are connected. Close one first.\n", 503)
