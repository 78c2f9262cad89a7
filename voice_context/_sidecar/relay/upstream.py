"""The provider's side of the relay. Nothing here logs or keeps a credential."""

import asyncio
import ipaddress
import logging
import re
import ssl
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus
from websockets.typing import Subprotocol

from voice_context._base import descriptors
from voice_context._base.errors import InputError
from voice_context._base.large_json import READ_BYTES, STEP_BYTES, Part, in_steps
from voice_context._remote.link import MUTE
from voice_context._sidecar.sockets import ProviderSocket

Headers = list[tuple[bytes, bytes]]
Reader = Callable[[httpx.Response], AsyncIterator[bytes]]

_CONNECT_SECONDS = 20
_ONE_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
_ONE_HOP |= {b"host", b"proxy-authorization", b"proxy-connection", b"expect"}


def passed_on(headers: Iterable[tuple[bytes, bytes]], stale: Iterable[bytes] = ()) -> Headers:
    """Without those that are about one connection, not the message."""
    lowered, left_out = ((name.lower(), value) for name, value in headers), {*_ONE_HOP, *stale}
    return [h for h in lowered if h[0] not in left_out and not h[0].startswith(b"sec-websocket-")]


def raw(headers: Iterable[tuple[str, str]]) -> Headers:
    return [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers]


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Never follow one: we connect only where we were told to. The app can decide."""
        return exc


class Upstream:
    def __init__(self, flag: str, url: str, appended: str = r"/v1\w*(/.*)?$") -> None:
        """`appended` is a pattern for what the URL must not end in."""
        takes = f"{flag} takes a scheme and a host, and perhaps the start of a path"
        try:
            parts = urlsplit(url.strip())
            valid = parts.hostname and parts.port != 0 and "@" not in parts.netloc
        except ValueError:
            valid = False
        if (
            not valid
            or parts.scheme not in ("http", "https", "ws", "wss")
            or (parts.query or parts.fragment)
        ):
            raise InputError(f"{takes}, like https://example.com.")
        self.host, self._path = parts.netloc, parts.path.rstrip("/")
        if last := re.search(appended, self._path):
            raise InputError(f"{takes}. Leave {last[0]} out: each request adds that.")
        self._secure = parts.scheme in ("https", "wss")
        self._is_local = parts.hostname == "localhost"
        with suppress(ValueError):
            self._is_local = ipaddress.ip_address(parts.hostname or "").is_loopback

    @property
    def is_exposed(self) -> bool:
        """Whether traffic may cross a network unencrypted."""
        return not (self._secure or self._is_local)

    def _url(self, scheme: str, target: str) -> str:
        return f"{scheme}{'s' * self._secure}://{self.host}{self._path}/{target.lstrip('/')}"

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()  # Python on a Mac often has no roots of its own.

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        client = httpx.AsyncClient(
            verify=self._tls,
            trust_env=not self._is_local,
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None),
        )
        client.cookies.jar.set_cookie = lambda cookie: None  # type: ignore[method-assign]
        return client

    def warm_up(self) -> None:
        """Making the client is slow, and would otherwise hold up the first request."""
        _ = self._http

    async def close(self) -> None:
        if "_http" in vars(self):
            await self._http.aclose()

    async def open_socket(
        self, target: str, headers: Headers, subprotocols: Sequence[str] = ()
    ) -> ProviderSocket | Response:
        """The connection, or the refusal to give the app."""
        try:
            socket = await _Connect(
                self._url("ws", target),
                additional_headers=[
                    (n.decode(), v.decode("latin-1")) for n, v in passed_on(headers)
                ],
                subprotocols=[Subprotocol(name) for name in subprotocols] or None,
                user_agent_header=None,
                ssl=self._tls if self._secure else None,
                proxy=None if self._is_local else True,
                compression=None,
                create_connection=ProviderSocket,
                open_timeout=_CONNECT_SECONDS,
                ping_timeout=60,
                close_timeout=2,
                logger=MUTE,
            )
        except InvalidStatus as error:
            refusal = Response(bytes(error.response.body), error.response.status_code)
            given = raw(error.response.headers.raw_items())
            refusal.raw_headers = passed_on(given, [b"content-length"])
            return refusal
        except Exception as error:
            return self._unreachable(error)
        assert isinstance(socket, ProviderSocket)
        return socket

    async def forward(self, target: str, scope: Scope, receive: Receive, send: Send) -> None:
        """One plain HTTP request, streamed both ways and not recorded."""
        request = Request(scope, receive)
        has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
        content = request.stream() if has_body else None
        answer = await self._ask(target, scope["method"], passed_on(scope["headers"]), content)
        await _pass_back(answer, httpx.Response.aiter_raw, (), scope, receive, send)

    async def exchange(
        self, target: str, scope: Scope, send: Send, content: list[Part], read: Reader
    ) -> None:
        """A request with other `content`, whose answer is decoded by `read`. Cancel it to leave."""
        stale = (b"content-length", b"accept-encoding")
        headers = [*passed_on(scope["headers"], stale), (b"accept-encoding", b"identity")]
        headers.append((b"content-length", b"%d" % (size := sum(map(len, content)))))
        body = b"".join(content) if size <= READ_BYTES else in_steps(content)
        answer = await self._ask(target, "POST", headers, body)
        stale = (b"content-length", b"content-encoding")
        await _pass_back(answer, read, stale, scope, asyncio.Future, send)

    async def _ask(
        self,
        target: str,
        method: str,
        headers: Headers,
        content: bytes | AsyncIterator[bytes] | None,
    ) -> httpx.Response | Response:
        """The answer, yet to be read, or the refusal to give the app."""
        try:
            outgoing = httpx.Request(
                method,
                self._url("http", target),
                headers=headers,
                content=content,
                extensions={"timeout": self._http.timeout.as_dict()},
            )
            return await self._http.send(outgoing, stream=True)
        except (httpx.HTTPError, httpx.InvalidURL, ClientDisconnect) as error:
            return self._unreachable(error)

    def _unreachable(self, error: Exception) -> Response:
        # Only the system's own words: other messages can quote the URL, and with it a key.
        reason = getattr(error, "strerror", None) or type(error).__name__
        if descriptors.ran_out(error):
            reason = descriptors.shortage()
        message = f"The voice-context relay could not reach {self.host}: {reason}"
        logging.getLogger("voice_context").warning("%s", message)
        return PlainTextResponse(message + "\n", 502)


async def paced(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """One read can bring thousands of tiny ones, and nothing on their way waits."""
    cost = 0
    async for chunk in chunks:
        yield chunk
        if (cost := cost + len(chunk) + STEP_BYTES // 16) >= STEP_BYTES:
            cost = 0
            await asyncio.sleep(0)


async def _pass_back(
    answer: httpx.Response | Response,
    read: Reader,
    stale: Iterable[bytes],
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    if isinstance(answer, Response):
        await answer(scope, receive, send)
        return
    try:
        response = StreamingResponse(paced(read(answer)), answer.status_code)
        response.raw_headers = passed_on(answer.headers.raw, stale)
        # A broken stream is left unfinished, so that the app sees it break too.
        with suppress(httpx.HTTPError, ClientDisconnect):
            await response(scope, receive, send)
    finally:
        await answer.aclose()
