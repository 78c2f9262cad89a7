"""Carries out one client's JSON-RPC requests, however they arrive."""

import asyncio
import inspect
import logging
from collections.abc import Hashable
from contextlib import nullcontext
from typing import NamedTuple

from voice_context._api.operations import as_json
from voice_context._api.parts import parts_of
from voice_context._base.errors import InputError, StoreError
from voice_context._base.large_json import Part
from voice_context._sidecar.access import Unready
from voice_context._sidecar.rpc import jsonrpc
from voice_context._sidecar.rpc.jsonrpc import Code, RpcError, RpcRequest
from voice_context._sidecar.rpc.methods import Client, Subscription

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    reply: list[Part] | None
    subscription: Subscription | None = None
    is_unready: bool = False


class Answerer:
    """Reads run in the order begun and so do writes, but a read never waits for a write."""

    def __init__(self, client: Client) -> None:
        self._client, self._parts = client, parts_of(client.context)
        self._arrival_order = asyncio.Lock()
        self._write_order = asyncio.Lock()

    async def close_sessions(self) -> None:
        """After the requests that name them have begun, but without waiting for writes."""
        async with self._arrival_order:
            self._client.close()

    async def answer(self, entry: object) -> Outcome:
        try:
            request = jsonrpc.request_of(entry)
        except RpcError as error:
            return Outcome(jsonrpc.failure(jsonrpc.id_of(entry), error))
        try:
            return await self._call(request)
        except Exception as error:
            refusal = _as_rpc_error(error)
            if request.is_notification or refusal.code in (Code.STORE_FAILED, Code.INTERNAL_ERROR):
                log.warning("%.80r failed: %s", request.method, refusal)
            reply = None if request.is_notification else jsonrpc.failure(request.id, refusal)
            return Outcome(reply, is_unready=refusal.code == Code.UNREADY)

    async def _call(self, request: RpcRequest) -> Outcome:
        def outcome(result: object) -> Outcome:
            reply = None if request.is_notification else jsonrpc.success(request.id, result)
            return Outcome(reply, result if isinstance(result, Subscription) else None)

        async def run(lane: Hashable = None) -> Outcome:
            """A result can be long, so it is encoded, and freed, off the loop too."""
            return await self._parts.workers.run(lambda: outcome(as_json(work())), lane)

        async with self._arrival_order:
            order, work = self._client.prepare(request)
            if order == "reads":
                return await run()
        if inspect.iscoroutinefunction(work):
            return outcome(await work())
        async with self._write_order if order == "writes" else nullcontext():
            return await run(self._parts.lane if order == "writes" else None)


def reply_of(outcomes: list[Outcome], *, is_batch: bool) -> list[Part]:
    """Empty if there were only notifications."""
    parts: list[Part] = []
    for outcome in outcomes:
        parts += (b",", *outcome.reply) if outcome.reply else ()
    return [b"[", *parts[1:], b"]"] if parts and is_batch else parts[1:]


def _as_rpc_error(error: Exception) -> RpcError:
    match error:
        case RpcError():
            return error
        case Unready():
            return RpcError(Code.UNREADY, str(error))
        case InputError():
            return RpcError(Code.INVALID_PARAMS, str(error))
        case StoreError():
            return RpcError(Code.STORE_FAILED, str(error))
        case _:
            return RpcError(Code.INTERNAL_ERROR, f"This is a bug in voice-context: {error!r}")
