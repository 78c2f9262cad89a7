"""The sidecar's web server: the sockets that it listens on, and what it serves at each path."""

import asyncio
import errno
import ipaddress
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from voice_context._base.background import is_set_within
from voice_context._base.errors import InputError, VoiceContextError
from voice_context._base.limits import RELAY_FRAME_BYTES
from voice_context._sidecar.access import Access, BrowserGuard, Caller, TurnedAway
from voice_context._sidecar.calls import Calls
from voice_context._sidecar.people import People
from voice_context._sidecar.relay.door import RelayOptions
from voice_context._sidecar.rpc.connection import Connection
from voice_context._sidecar.rpc.methods import Client
from voice_context._sidecar.tokens import Claims

RPC_PATH = "/rpc"
CONNECTIONS = 200
DRAIN_SECONDS = 1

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
        self, people: People, calls: Calls, access: Access, relaying: RelayOptions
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
                Route("/", self._front_door),
                Route("/page/", self._page_file),
                Route("/page/{name}", self._page_file),
                WebSocketRoute(RPC_PATH, self._rpc),
            ]
        )

    async def close(self) -> None:
        """Take leave of every client."""
        await asyncio.gather(*(connection.go_away() for connection in self._connections))

    async def _front_door(self, request: Request) -> Response:
        page = self._page[_INDEX]
        try:
            await self._access.to_read(request)
        except TurnedAway as why:
            if why.response.status_code == 401 and "text/html" in request.headers.get("accept", ""):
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

    async def _converse(self, socket: WebSocket, caller: Caller) -> None:
        with self._people.using(caller, "connections") as context:
            if len(self._connections) >= CONNECTIONS:
                raise TurnedAway(503, f"{CONNECTIONS} clients are connected. Close one first.")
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


class Listener:
    """One socket, plain or TLS. It holds its port until `close`, and answers while `serving`."""

    def __init__(
        self, host: str, port: int, tls: ssl.SSLContext | None = None, flag: str = "--port"
    ) -> None:
        self._host = host
        self._tls = tls
        self._socket = _bind(host, port, flag)
        self._address = ipaddress.ip_address(self._socket.getsockname()[0])
        self.port: int = self._socket.getsockname()[1]

    def close(self) -> None:
        self._socket.close()

    @property
    def is_exposed(self) -> bool:
        """Whether traffic may cross a network unencrypted."""
        return not (self._address.is_loopback or self._tls)

    def url(self, scheme: str, path: str) -> str:
        """How this machine reaches `path`. `scheme` is "http" or "ws"; TLS adds the "s"."""
        host = self._host
        if self._address.is_unspecified:
            host = "127.0.0.1" if self._address.version == 4 else "::1"
        if ":" in host:
            host = f"[{host}]"
        return f"{scheme}{'s' if self._tls else ''}://{host}:{self.port}{path}"

    @asynccontextmanager
    async def serving(self, app: ASGIApp, origins: Collection[str]) -> AsyncIterator[None]:
        loopback_name = self._host if self._address.is_loopback else None
        config = uvicorn.Config(
            BrowserGuard(app, origins, loopback_name=loopback_name),
            ws="websockets-sansio",
            ws_max_size=RELAY_FRAME_BYTES,
            ws_per_message_deflate=False,
            ws_ping_timeout=None,  # An app that is slow to answer a ping keeps its call.
            server_header=False,
            date_header=False,
            lifespan="off",
            proxy_headers=False,
            timeout_graceful_shutdown=2 * DRAIN_SECONDS,
            # Below WARNING uvicorn logs URLs, and tokens travel in them.
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,
        )
        config.load()
        config.ssl = self._tls
        # Not `Server.serve`, which takes over the signals and wakes ten times a second when idle.
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([self._socket])
        try:
            yield
        finally:
            await _shut_down(server)


async def _shut_down(server: uvicorn.Server) -> None:
    state = server.server_state

    def cut_off() -> None:
        """A client that has stopped reading would otherwise keep us from stopping."""
        for connection in list(state.connections):
            connection.transport.abort()

    for accepting in server.servers:
        accepting.close()
    if state.connections or state.tasks:  # `shutdown` takes 0.1 s even when there are none.
        timer = asyncio.get_running_loop().call_later(DRAIN_SECONDS, cut_off)
        await server.shutdown()
        timer.cancel()


def _bind(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # Resolved first, so that an empty host is refused rather than taken as "every address".
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        listening = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise VoiceContextError(
                f"Port {port} is already in use. Stop the program that has it, or choose "
                f"another with {flag} (0 picks a free one)."
            ) from None
        raise VoiceContextError(
            f"Cannot listen on {host!r}, port {port}: {error}. Give --host an address of this "
            "machine, and --port a number above 1023."
        ) from None
    # Accepted sockets inherit this. Without it a small frame can wait 40 ms for an acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def load_tls(certificate: Path, key: Path | None) -> ssl.SSLContext:
    """`key` may be None if the certificate's file holds it too."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        tls.load_cert_chain(certificate, key, password="")  # A service cannot answer a prompt.
    except OSError as error:
        raise InputError(
            f"Cannot use {certificate} for TLS: {error.strerror}. Give --tls-cert a PEM "
            "certificate and --tls-key its PEM key, without a passphrase."
        ) from None
    return tls
