"""The page's own voice call, for `voice-context talk`.

The page speaks the provider's protocol through the relay, like any app. Only the key is added
here, so that no browser ever holds it.
"""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.background import is_set_within
from voice_context._base.errors import InputError
from voice_context._base.records import Json
from voice_context._base.settings import Settings
from voice_context._base.text import checked_label
from voice_context._live.call import calls_ended
from voice_context._providers.machine import dig, parse
from voice_context._providers.registry import WireProtocol
from voice_context._sidecar.access import Access, Caller, TurnedAway, Unready
from voice_context._sidecar.calls import Calls, Place, logging_refusal
from voice_context._sidecar.relay.door import Relay
from voice_context._sidecar.relay.upstream import raw

TALK_PATH = "/talk"

_HANDOVER_SECONDS = 3
_SECRET_CHARS = 8  # A shorter key is a placeholder, which could also occur in the audio.
_ROLE = (
    "You are a voice assistant. The user's coding agents work in their terminal, and you keep "
    "track of that work with them: drafts, pending actions, results, and what each agent is doing "
    "or asking. Answer in a sentence or two, in the user's language. Do not read out code, paths "
    "or ids unless asked. Go by the session notes, and look up what they lack with your tools. "
    "Say that something worked only if the record says so. Use remember for decisions. "
    "You cannot run, edit, stop or approve anything: the user does that in the agent's terminal."
)
_IF_AGENTS_HEAR = (
    "A working agent is shown the user's words at its next step. That may be too late, so for "
    "anything urgent tell them to use its terminal too."
)
_IF_ANNOUNCING = (
    "You will be prompted when an agent finishes, fails or needs the user, so you can promise to "
    "tell them."
)


@dataclass(frozen=True, kw_only=True)
class TalkOptions:
    protocol: WireProtocol
    model: str
    voice: str | None = None
    key: str | None = field(default=None, repr=False)
    silence_seconds: float = 600
    ticket: str = field(default_factory=secrets.token_urlsafe, repr=False)
    """Stands in once for the write token on a browser's command line, which other users see."""


class Talk:
    """Without `options`, as under `serve`, the page is told that it cannot call."""

    def __init__(
        self,
        options: TalkOptions | None,
        context: VoiceContext,
        calls: Calls,
        access: Access,
        relay: Relay,
        write_token: str,
    ) -> None:
        self._options, self._context, self._calls = options, context, calls
        self._access, self._relay, self._write_token = access, relay, write_token
        self._ticket = options and options.ticket
        self._last: tuple[WebSocket, asyncio.Event] | None = None
        """The newest call, and whether it has ended."""
        self.routes: list[BaseRoute] = [
            Route(TALK_PATH, self._describe),
            Route(f"{TALK_PATH}/{{ticket}}", self._redeem),
            WebSocketRoute(TALK_PATH, self._connect),
        ]

    async def _owner(self, connection: HTTPConnection) -> tuple[Caller, TalkOptions]:
        caller = await self._access.to_read(connection)
        if self._options is None:
            raise TurnedAway(404, "To call from the page, run `voice-context talk`.")
        if caller.claims.grant != "write" or caller.claims.digest:
            raise TurnedAway(403, "A call is billed, so it needs the sidecar's own write token.")
        return caller, self._options

    async def _describe(self, request: Request) -> Response:
        try:
            _, options = await self._owner(request)
        except TurnedAway:
            return JSONResponse(None)
        provider = options.protocol.provider
        return JSONResponse(
            {
                "provider": provider.name,
                "key_variable": provider.key_variable,
                "has_key": options.key is not None,
                "model": options.model,
                "voice": options.voice,
                "instructions": _instructions(parts_of(self._context).settings),
                "silence_seconds": options.silence_seconds,
            }
        )

    async def _redeem(self, request: Request) -> Response:
        given = request.path_params["ticket"].encode()
        if not (self._ticket and secrets.compare_digest(given, self._ticket.encode())):
            return RedirectResponse("/page/", 303)
        self._ticket = None
        return RedirectResponse(f"/?token={self._write_token}&talk", 303)

    async def _connect(self, socket: WebSocket) -> None:
        try:
            with logging_refusal("relay"):
                caller, options = await self._owner(socket)
            id = checked_label("call", socket.query_params.get("call", ""))
            with self._calls.admitted(caller, "relay", id, anonymous=False) as place:
                await self._carry(place, _keyed(socket, options), options)
        except Unready as full:
            await socket.accept()  # Or the page would take it that we have stopped.
            refusal = {"status": full.response.status_code, "words": str(full), "is_ours": True}
            await _tell(socket, {"type": "talk.refused"} | refusal)
        except InputError as error:
            why = error if isinstance(error, TurnedAway) else TurnedAway(400, str(error))
            await socket.send_denial_response(why.response)

    async def _carry(self, place: Place, page: WebSocket, options: TalkOptions) -> None:
        await page.accept()  # At once, as a browser does not tell its page why a socket failed.
        ended = asyncio.Event()
        earlier, self._last = self._last, (page, ended)
        try:
            if earlier:  # Two tabs would be billed twice, and would answer each other.
                await _tell(earlier[0], {"type": "talk.moved"})
                await is_set_within(earlier[1], _HANDOVER_SECONDS)
                await calls_ended(self._context)  # The briefing needs its last words.
            provider = options.protocol.provider.name
            target = options.protocol.target(options.model)
            if refusal := await self._relay.carry(place, page, provider, target, is_our_page=True):
                await _tell(page, _explained(refusal))
        finally:
            ended.set()


def _instructions(settings: Settings) -> str:
    agents_hear, announces = settings.brief_agent_on_talk, settings.announce
    return " ".join([_ROLE, *[_IF_AGENTS_HEAR] * agents_hear, *[_IF_ANNOUNCING] * announces])


def _keyed(socket: WebSocket, options: TalkOptions) -> WebSocket:
    """The page's socket with the key as its only header. A server's errors may quote that back."""
    key = options.key or ""

    async def send(message: Message) -> None:
        for name in ("text", "reason", "bytes") if len(key) >= _SECRET_CHARS else ():
            if isinstance(value := message.get(name), str):
                message[name] = value.replace(key, "(key)")
            elif value:
                message[name] = value.replace(key.encode(), b"(key)")
        await socket.send(message)

    headers = raw([options.protocol.provider.key_header(key)] if key else [])
    scope = {**socket.scope, "headers": headers, "subprotocols": [], "query_string": b""}
    return WebSocket(scope, socket.receive, send)


def _explained(refusal: Response) -> Json:
    body = bytes(refusal.body).decode(errors="replace")
    words = dig(parse(body), "error").get("message") or body
    return {"type": "talk.refused", "status": refusal.status_code, "words": str(words).strip()}


async def _tell(page: WebSocket, last: Json) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # It may be gone already.
        await page.send_json(last)
        await page.close()
