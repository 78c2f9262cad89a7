"""Who may talk to the sidecar: its own tokens, people's tokens, and a browser's Origin and Host."""

import ipaddress
import math
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

import jwt
from pydantic import BaseModel, Field
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from voice_context._base.errors import InputError
from voice_context._base.times import Clock

Grant = Literal["read", "write", "relay"]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,}$", repr=False)]

_ALGORITHM = "HS256"
_SECRET_BYTES = 32  # RFC 7518 asks for a key as long as the hash.
_NAME_CHARS = 400  # The token must fit in a request's first line.
_SKEW_SECONDS = 60
_MAKE_ONE = "Make one with `openssl rand -hex 32`."
_GIVE_A_TOKEN = (
    "Give the read or write token from sidecar.json in the state directory, or a person's,\n"
    "as `Authorization: Bearer TOKEN` or `?token=TOKEN`."
)


class Tokens(BaseModel):
    read: Token
    write: Token
    relay: Token

    @classmethod
    def generate(cls) -> "Tokens":
        return cls(**{name: secrets.token_hex(24) for name in cls.model_fields})


class Refused(Exception):
    """Why a token opens nothing. It never quotes the token."""


@dataclass(frozen=True)
class Claims:
    grant: Grant
    person: str | None = field(default=None, repr=False)
    """None for the sidecar's own tokens."""
    expires: float = math.inf


class Signer:
    """A token for one person is a JWT that names them, one grant, and when it expires."""

    def __init__(self, secret: str) -> None:
        self._key = secret.encode(errors="surrogateescape")
        if len(self._key) < _SECRET_BYTES:
            raise InputError(f"token_secret must have at least {_SECRET_BYTES} bytes. {_MAKE_ONE}")
        try:
            jwt.encode({}, self._key, _ALGORITHM)
        except jwt.InvalidKeyError:
            problem = "token_secret must be random text, not a key file."
            raise InputError(f"{problem} {_MAKE_ONE}") from None

    def issue(self, person: str, grant: Grant, expires: float) -> str:
        if not _is_name(person):
            raise InputError(f"A person's name takes 1 to {_NAME_CHARS} characters, not all blank.")
        claims = {"sub": person, "grant": grant, "exp": math.ceil(expires)}
        return jwt.encode(claims, self._key, _ALGORITHM)

    def verify(self, token: str, now: float) -> Claims:
        """Raises `Refused`."""
        try:
            given = jwt.decode(
                token.encode(errors="replace"),
                self._key,
                [_ALGORITHM],
                # Expiry goes by our own clock, below. An issuer's may run ahead of it.
                options={"verify_exp": False, "verify_iat": False, "verify_sub": False},
                leeway=_SKEW_SECONDS,
            )
        except jwt.ImmatureSignatureError:
            raise Refused("The token is not valid yet. Check its `nbf`.") from None
        except jwt.InvalidAudienceError:
            raise Refused("The token is meant for another service. Leave `aud` out.") from None
        except jwt.PyJWTError:
            raise Refused(
                f"The token is not signed with {_ALGORITHM} and this sidecar's secret. Issue it "
                "with the same token_secret, or from the same state directory."
            ) from None
        person, grant, expires = (given.get(name) for name in ("sub", "grant", "exp"))
        if not _is_name(person):
            raise Refused(f"The token needs `sub`: text of 1 to {_NAME_CHARS} characters.")
        if grant is None or grant not in get_args(Grant):
            raise Refused("The token needs `grant`: relay, read or write.")
        # The bound also catches milliseconds, which would make a token last for ever.
        if not (isinstance(expires, int | float) and expires < 1e11):
            raise Refused("The token needs `exp`: seconds since 1970, as a number.")
        if expires <= now:
            raise Refused("The token has expired. Ask for a new one.")
        return Claims(grant, person, expires)


def _is_name(person: object) -> bool:
    return isinstance(person, str) and bool(person.strip()) and len(person) <= _NAME_CHARS


class Access:
    """Each check gives what a token allows, or the answer for a client that it does not let in."""

    def __init__(self, tokens: Tokens, signer: Signer, clock: Clock) -> None:
        self._tokens, self._signer, self._clock = tokens, signer, clock

    def to_read(self, connection: HTTPConnection) -> Claims | Response:
        """The token is a Bearer header or `?token=`."""
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = connection.query_params.get("token", "")
        try:
            claims = self._claims(given.strip(), _GIVE_A_TOKEN)
        except Refused as why:
            return PlainTextResponse(f"{why}\n", 401, {"WWW-Authenticate": "Bearer"})
        if claims.grant == "relay":
            return PlainTextResponse("The relay token opens only the relay.\n", 403)
        return claims

    def to_relay(self, token: str) -> Claims | Response:
        try:
            claims = self._claims(token, "Wrong relay token. Copy the URL from sidecar.json.")
        except Refused as why:
            return PlainTextResponse(f"{why}\n", 403)
        if claims.grant != "relay":
            return PlainTextResponse("Wrong relay token. Its grant must be relay.\n", 403)
        return claims

    def seconds_left(self, claims: Claims) -> float:
        return claims.expires - self._clock().timestamp()

    def _claims(self, token: str, if_unknown: str) -> Claims:
        for grant in get_args(Grant):
            if secrets.compare_digest(token.encode(), getattr(self._tokens, grant).encode()):
                return Claims(grant)
        if "." not in token:
            raise Refused(if_unknown)
        return self._signer.verify(token, self._clock().timestamp())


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
        allowed = (f"http://{host}", f"https://{host}", *self._origins)
        app = self._app
        if not self._is_our_name(host):
            app = PlainTextResponse("Unknown Host. Connect to 127.0.0.1 or localhost.\n", 403)
        elif origin is not None and origin.lower() not in allowed:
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
