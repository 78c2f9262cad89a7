"""Passes a chat completion to the model with the block added, and records the talk."""

import asyncio
import re
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import unquote

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.large_json import LEFT_UNREAD, in_steps
from voice_context._base.limits import RELAY_FRAME_BYTES
from voice_context._base.problems import Problem
from voice_context._base.records import Injection
from voice_context._providers.registry import OPENAI
from voice_context._sidecar.access import (
    Access,
    Caller,
    TurnedAway,
    Unready,
    content_of,
    is_withheld,
)
from voice_context._sidecar.calls import Calls
from voice_context._sidecar.chat.calls import ChatCalls, Open
from voice_context._sidecar.chat.platforms import PLATFORMS
from voice_context._sidecar.chat.reply import Reply
from voice_context._sidecar.chat.request import ChatRequest, own_headers_removed, own_query_removed
from voice_context._sidecar.relay.upstream import Upstream, paced
from voice_context._sidecar.tokens import is_name

_MEMORY_SECONDS = 1.5  # A platform asks again after four silent ones.
_NO_UPSTREAM = (
    "The chat proxy has no model. Start the sidecar with --upstream-chat and the base URL of an "
    "OpenAI-compatible server, such as https://api.openai.com/v1."
)
_FINGERPRINT = re.compile(rb'("system_fingerprint": ?)"[^"]*"')


@dataclass
class _Exchange:
    """One request of a call, from its arrival until its reply has ended."""

    opened: Open
    request: ChatRequest
    at: datetime
    block: Injection | None = None
    reply: Reply = field(default_factory=Reply)
    status: int = 0
    """Of the answer, once that has begun."""
    is_over: bool = False

    def end(self) -> None:
        if not self.is_over:
            self.is_over, call, reply = True, self.opened.call, self.reply
            self.opened.requests -= 1
            if self.block and (reply.is_whole or reply.text):
                call.confirm_block(self.block, self.at)
            elif self.status >= 300:
                self._report_refusal()
            call.end_request(self.request.talk, self.at, reply.text, is_cut=not reply.is_whole)
            for result in self.request.new_tool_results():
                call.record_result_once(*result)

    def _report_refusal(self) -> None:
        """Only its status: the server's words can quote a key, or the request."""
        cause = f"the request to the model failed (HTTP {self.status})."
        if self.block:
            self.opened.call.not_delivered(self.block, Problem.NOT_DELIVERED, cause)
        else:
            self.opened.call.has_problem(Problem.REQUEST_FAILED, f"HTTP {self.status}.")


class ChatProxy:
    def __init__(
        self,
        own: VoiceContext,
        all_calls: Calls,
        calls: ChatCalls,
        access: Access,
        base_url: str | None,
    ) -> None:
        self._activity, self._calls, self._access = parts_of(own).memory.activity, calls, access
        self._all_calls = all_calls
        self._upstream = None
        if base_url is not None:
            self._upstream = Upstream("--upstream-chat", base_url, appended="/chat/completions$")
            self._upstream.warm_up()

    async def close(self) -> None:
        self._calls.close()
        if self._upstream:
            await self._upstream.close()

    async def serve(
        self, caller: Caller, path: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Raises `TurnedAway`."""
        if scope["type"] != "http" or ".." in unquote(path):
            raise TurnedAway(404, "The chat proxy takes HTTP, at …/chat/v1/chat/completions.")
        if (upstream := self._upstream) is None:
            self._access.refuse_if_expired(caller.claims)
            with self._all_calls.noting_refusal(caller, "chat"):
                raise TurnedAway(503, _NO_UPSTREAM)
        path = re.sub("^(/+v1)*/*", "/", path)  # Some platforms add a /v1 of their own.
        query = own_query_removed(scope["query_string"].decode("latin-1"))
        target, incoming = f"{path}?{query}" if query else path, Request(scope, receive)
        outgoing = {**scope, "headers": own_headers_removed(scope["headers"])}
        if scope["method"] != "POST" or path.rstrip("/") != "/chat/completions":
            self._access.refuse_if_expired(caller.claims)
            await upstream.forward(target, outgoing, receive, send)
            return
        with suppress(ClientDisconnect):
            request = await ChatRequest.read(
                incoming, await content_of(incoming, RELAY_FRAME_BYTES)
            )
            caller = _as_the_platform_names(caller, incoming)
            # A token's expiry never cuts a call.
            if self._access.seconds_left(caller.claims) <= 0:
                known = self._calls.known(caller, request)
                if not (known and known.caller.claims == caller.claims):
                    self._access.refuse_if_expired(caller.claims)
            completing = self._complete(upstream, caller, request, target, outgoing, send)
            with self._all_calls.noting_refusal(caller, "chat"):
                await _unless_abandoned(completing, receive)

    async def _complete(
        self,
        upstream: Upstream,
        caller: Caller,
        request: ChatRequest,
        target: str,
        scope: Scope,
        send: Send,
    ) -> None:
        exchange: _Exchange | None = None

        async def pass_back(message: Message) -> None:
            if exchange and "status" in message:
                exchange.status = message["status"]
            await send(message)

        try:
            try:
                async with asyncio.timeout(_MEMORY_SECONDS):
                    if exchange := await self._begin(caller, request):
                        call = exchange.opened.call
                        if request.is_partly_unread:
                            call.has_problem(Problem.TOO_LARGE, LEFT_UNREAD)
                        exchange.block = await call.block_for(request.talk, request.tools)
            except Unready:
                raise
            except Exception as error:
                # Only our own words: another error's could quote the request.
                cause = error if isinstance(error, TurnedAway) else type(error).__name__
                report = exchange.opened.call.has_problem if exchange else self._activity.report
                report(Problem.NO_ANSWER, str(cause))
            block = exchange.block.text if exchange and exchange.block else None
            is_for_openai = OPENAI.upstream.endswith(f"//{upstream.host}")
            content = await request.forwarded(block, is_for_openai=is_for_openai)
            await upstream.exchange(
                target, scope, pass_back, content, lambda answer: _read(answer, request, exchange)
            )
        finally:
            if exchange:
                with self._activity.tolerating(Problem.NOT_RECORDED):
                    exchange.end()

    async def _begin(self, caller: Caller, request: ChatRequest) -> _Exchange | None:
        if request.is_errand or self._calls.is_aside(caller, request):
            return None
        if (opened := await self._calls.open_for(caller, request)) is None:
            return None
        opened.requests += 1
        opened.streams, opened.wants_data = request.is_streamed, request.wants_data
        return _Exchange(opened, request, opened.call.begin_request(request.talk))


async def _read(
    answer: httpx.Response, request: ChatRequest, exchange: _Exchange | None
) -> AsyncIterator[bytes]:
    """The exchange ends before its last bytes pass: the next request may follow those at once."""
    if "event-stream" not in answer.headers.get("content-type", ""):
        content = bytearray()
        async for chunk in paced(answer.aiter_bytes()):
            content += chunk
        if exchange and answer.is_success:
            await exchange.reply.hear_all(content)
            exchange.end()
        async for piece in in_steps([content]):
            yield piece
        return
    is_for_hume = request.is_from_hume  # It takes the server's fingerprint for the call's id.
    async for chunk in answer.aiter_bytes():
        if exchange and not exchange.is_over:
            await exchange.reply.hear_events(chunk)
            if exchange.reply.is_whole:
                exchange.end()
        yield _FINGERPRINT.sub(rb"\1null", chunk) if is_for_hume else chunk


async def _unless_abandoned(work: Coroutine[None, None, None], receive: Receive) -> None:
    """A platform hangs up when the person speaks on, and the model should then stop too."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        working.cancel()
        await asyncio.wait([working])
    if not working.cancelled():
        working.result()


def _as_the_platform_names(caller: Caller, request: Request) -> Caller:
    """Only a backend's token may name people."""
    for header in filter(None, (each.person_header for each in PLATFORMS)):
        person = request.headers.get(header, "")
        if caller.has_no_memory and is_name(person) and not is_withheld(person.encode("latin-1")):
            return replace(caller, person=person, is_nobody=False)
    return caller
