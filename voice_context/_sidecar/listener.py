"""The sockets that the sidecar listens on."""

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
from starlette.types import ASGIApp

from voice_context._base.errors import InputError, VoiceContextError
from voice_context._sidecar.access import BrowserGuard
from voice_context._sidecar.sockets import AppSocket, HttpSocket

DRAIN_SECONDS = 1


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
            http=HttpSocket,
            ws=AppSocket,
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
        # It would give a handshake that has just come a 500, not our 503.
        await asyncio.sleep(0.05)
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
