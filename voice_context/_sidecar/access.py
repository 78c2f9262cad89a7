"""Who may talk to the sidecar, and whose memory a request opens."""

import ipaddress
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import get_args
from urllib.parse import parse_qsl, unquote_to_bytes, urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from voice_context._base.errors import InputError
from voice_context._base.person import PersonKey
from voice_context._base.text import checked_label
from voice_context._base.times import Clock
from voice_context._sidecar.revocations import Revocations
from voice_context._sidecar.tokens import NAME_RULE, Claims, Grant, Refused, Signer, Tokens, is_name

HEALTH_PATH, READY_PATH, PAGE_PATH = "/healthz", "/readyz", "/page/"
OUR_HEADERS = b"voice-context-"
# How a withheld number is given: as a word, that word spelt on a keypad, or an unset variable.
# In a query, a + is read as a space.
_WITHHELD = re.compile(
    rb"(client:|sips?:|tel:)?[+ ]?(|anonymous(@.*)?|blocked|private|restricted|unavailable|unknown"
    rb"|withheld|266696687|2562533|7378742833|86282452253|8656696|none|null|undefined)",
    re.IGNORECASE,
)
_GIVE_A_TOKEN = (
    "Give the read or write token from sidecar.json in the state directory, or a person's,\n"
    "as `Authorization: Bearer TOKEN` or `?token=TOKEN`."
)


class TurnedAway(InputError):
    """The sidecar does not take this request."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        self.response: Response = PlainTextResponse(f"{why}\n", status, headers)
        self.is_logged = False


class Unready(TurnedAway):
    """Another sidecar may take the call."""

    def __init__(self, why: str) -> None:
        super().__init__(503, why)


@dataclass(frozen=True)
class Caller:
    claims: Claims
    person: str | PersonKey | None = field(repr=False)
    """From the token or the request. With None, a signed token opens no memory."""
    timezone: object
    call: str | None
    """The app's own id for it."""
    is_nobody: bool
    """Whether their calls are anonymous."""

    @property
    def has_no_memory(self) -> bool:
        """A backend that has named nobody."""
        return self.claims.is_for_anyone and self.person is None


class Access:
    """Each check says who is calling, or raises `TurnedAway`."""

    def __init__(
        self, tokens: Tokens, signer: Signer, revocations: Revocations, clock: Clock, *, solo: bool
    ) -> None:
        self._tokens, self._signer, self._clock = tokens, signer, clock
        self.revocations, self._is_solo = revocations, solo

    async def to_read(self, connection: HTTPConnection) -> Caller:
        """The token is a Bearer header or `?token=`, and the person may be `?person=`."""
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = connection.query_params.get("token", "")
        claims = await self._claims(given.strip(), 401, _GIVE_A_TOKEN)
        self.refuse_if_expired(claims, 401)
        if claims.grant == "relay":
            raise TurnedAway(403, "The relay token opens only the relay.")
        query = connection.scope["query_string"].decode("latin-1")
        pairs = parse_qsl(query, keep_blank_values=True, encoding="latin-1")
        named = [value.encode("latin-1") for name, value in pairs if name == "person"]
        return self._caller(claims, connection, named)

    async def to_relay(self, connection: HTTPConnection, token: str, person: str | None) -> Caller:
        """Both come from the path, still percent-encoded. The token may have expired."""
        claims = await self._claims(
            token, 403, "Wrong relay token. Copy the URL from sidecar.json."
        )
        if claims.grant != "relay":
            raise TurnedAway(403, "Wrong relay token. Its grant must be relay.")
        named = [] if person is None else [unquote_to_bytes(person.encode("latin-1"))]
        return self._caller(claims, connection, named)

    def seconds_left(self, claims: Claims) -> float:
        return claims.expires - self._clock().timestamp()

    def refuse_if_expired(self, claims: Claims, status: int = 403) -> None:
        if self.seconds_left(claims) <= 0:
            raise TurnedAway(status, "The token has expired. Ask for a new one.")

    async def _claims(self, token: str, status: int, if_unknown: str) -> Claims:
        for grant in get_args(Grant):
            if secrets.compare_digest(token.encode(), getattr(self._tokens, grant).encode()):
                return Claims(grant)
        if "." not in token:
            raise TurnedAway(status, if_unknown)
        try:
            claims = self._signer.verify(token, self._clock().timestamp())
        except Refused as why:
            raise TurnedAway(status, str(why)) from None
        if await self.revocations.has(claims):
            raise TurnedAway(status, "The token has been revoked. Ask for a new one.")
        return claims

    def _caller(self, claims: Claims, connection: HTTPConnection, named: list[bytes]) -> Caller:
        if claims.is_for_anyone and _other_origin(connection):
            raise TurnedAway(403, "A token for anyone must stay on your backend, not in a browser.")
        named = [*named, *filter(None, _given(connection, "person"))]
        if claims.is_for_anyone:  # With another token, to name nobody opens that token's memory.
            named = [each for each in named if not is_withheld(each)]
        person = _one("person", named)
        if person is not None and not is_name(person):
            raise TurnedAway(400, NAME_RULE)
        if not claims.is_for_anyone and person not in (None, claims.person):
            raise TurnedAway(403, "To name a person, use a token from `token --anyone`.")
        try:
            call = _one("call", _given(connection, "call"))
            call = checked_label("Voice-Context-Call", call) if call else None
        except InputError as error:
            raise TurnedAway(400, str(error)) from None
        timezone = _one("timezone", _given(connection, "timezone")) or claims.timezone or None
        person = person or claims.person
        is_nobody = person is None and (claims.is_for_anyone or not self._is_solo)
        return Caller(claims, person, timezone, call, is_nobody)


def is_withheld(given: bytes) -> bool:
    """A platform passes on the caller ID as it is, and strangers must not share a withheld one."""
    return bool(given.strip() and _WITHHELD.fullmatch(given))


async def content_of(request: Request, most: int) -> bytearray:
    """Raises `TurnedAway` as soon as it is known to have more bytes."""
    content, too_large = bytearray(), TurnedAway(413, f"A request takes at most {most:,} bytes.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    async for chunk in request.stream():
        content += chunk
        if len(content) > most:
            raise too_large
    return content


def _given(connection: HTTPConnection, name: str) -> list[bytes]:
    wanted = OUR_HEADERS + name.encode()
    return [value for key, value in connection.headers.raw if key.lower() == wanted]


def _one(name: str, values: list[bytes]) -> str | None:
    """Strictly, since two names that were mended could become one."""
    if len(set(values)) > 1:
        raise TurnedAway(400, f"The request gives more than one {name}.")
    try:
        return values[0].decode() if values else None
    except UnicodeError:
        raise TurnedAway(400, f"The {name} must be given in UTF-8.") from None


def _other_origin(connection: HTTPConnection) -> str | None:
    """The site whose page has made this request, unless it is the sidecar's own."""
    host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
    is_ours = origin is None or origin.lower() in (f"http://{host}", f"https://{host}")
    return None if is_ours else str(origin).lower() or "null"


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
        connection = HTTPConnection(scope)
        host, origin = connection.headers.get("host", "").lower(), _other_origin(connection)
        app = self._app
        # A load balancer's probe may give any Host, or none.
        if not (self._is_our_name(host) or scope["path"] in (HEALTH_PATH, READY_PATH)):
            app = PlainTextResponse("Unknown Host. Connect to 127.0.0.1 or localhost.\n", 403)
        # The page's files are public. Behind a proxy, it needs them to say why it is refused.
        elif origin not in (None, *self._origins) and not scope["path"].startswith(PAGE_PATH):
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
