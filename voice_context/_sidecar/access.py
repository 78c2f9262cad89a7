"""Who may talk to the sidecar."""

import ipaddress
import secrets
from collections.abc import Collection
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

Grant = Literal["read", "write", "relay"]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,}$", repr=False)]


class Tokens(BaseModel):
    read: Token
    write: Token
    relay: Token

    @classmethod
    def generate(cls) -> "Tokens":
        return cls(**{name: secrets.token_hex(24) for name in cls.model_fields})

    def grant(self, connection: HTTPConnection) -> Grant | None:
        """Which token the request carries, as a Bearer header or as `?token=`."""
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = connection.query_params.get("token", "")
        known: dict[Grant, str] = {"read": self.read, "write": self.write, "relay": self.relay}
        for grant, token in known.items():
            if secrets.compare_digest(given.strip().encode(), token.encode()):
                return grant
        return None


def refusal_to_read(grant: Grant | None) -> Response | None:
    """The answer for a client that may not read; None for one that may."""
    if grant is None:
        return PlainTextResponse(
            "Give the read or write token from sidecar.json in the state directory,\n"
            "as `Authorization: Bearer TOKEN` or `?token=TOKEN`.\n",
            status_code=401,
            headers={"WWW-Authenticate": "Bearer"},
        )
    if grant == "relay":
        return PlainTextResponse("The relay token opens only the relay.\n", status_code=403)
    return None


class BrowserGuard:
    """Keeps out other sites' pages, which a browser lets connect to any address."""

    def __init__(
        self, app: ASGIApp, origins: Collection[str], *, loopback_name: str | None
    ) -> None:
        """`loopback_name` is the host that we listen on, or None if other machines can reach it."""
        self._app = app
        self._origins = {origin.lower().rstrip("/") for origin in origins}
        self._loopback_name = loopback_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = HTTPConnection(scope).headers
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        app = self._app
        if not self._is_our_name(host):
            app = PlainTextResponse("Unknown Host. Connect to 127.0.0.1 or localhost.\n", 403)
        elif origin is not None and origin.lower() not in (
            f"http://{host}",
            f"https://{host}",
            *self._origins,
        ):
            app = PlainTextResponse("Another Origin needs `serve --allow-origin`.\n", 403)
        await app(scope, receive, send)

    def _is_our_name(self, host: str) -> bool:
        """A site that points its own name at loopback (DNS rebinding) passes the Origin check."""
        if self._loopback_name is None:
            return True
        try:
            name = urlsplit(f"//{host}").hostname or ""
            is_named = name in ("localhost", self._loopback_name.lower())
            return is_named or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False
