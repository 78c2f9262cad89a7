"""Asks a real model, with the user's key, whether it takes silent injection."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.responses import Response
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from voice_context._base.errors import VoiceContextError
from voice_context._base.records import Json
from voice_context._providers.machine import dig, encode, parse
from voice_context._providers.probes import DRAFT_NAME, Script
from voice_context._providers.registry import WireProtocol
from voice_context._sidecar.relay.upstream import Upstream, raw

_REPLY_SECONDS = 30


@dataclass(frozen=True)
class Verdict:
    works: bool
    reason: str


async def probe(protocol: WireProtocol, model: str, url: str, quiet_seconds: float) -> Verdict:
    """One exchange, an injection, a wait for silence, then a question that only it answers."""
    script, provider = protocol.probe(model), protocol.provider
    headers = raw([provider.key_header(provider.key())])
    socket = await Upstream("--upstream", url).open_socket(protocol.target(model), headers)
    if isinstance(socket, Response):
        raise VoiceContextError(
            f"Could not connect (HTTP {socket.status_code}). Check the key and the network."
        )
    async with socket:
        try:
            await _exchange(socket, script, script.opening, script.is_ready)
            await _exchange(socket, script, script.say("Say hello."), script.is_done)
        except (ConnectionClosed, TimeoutError, VoiceContextError) as error:
            reason = str(error) or "no reply"
            raise VoiceContextError(
                f"The call failed before any injection ({reason}). Check the model's name."
            ) from None
        try:
            return await _try_injection(socket, script, quiet_seconds)
        except (ConnectionClosed, TimeoutError, VoiceContextError) as error:
            return Verdict(False, f"the call failed after it ({str(error) or 'no reply'})")


async def _try_injection(socket: ClientConnection, script: Script, quiet_seconds: float) -> Verdict:
    with suppress(TimeoutError):
        await _exchange(socket, script, [script.injection], script.is_reply, quiet_seconds)
        return Verdict(False, "it answered the injection aloud")
    question = script.say("What is the name of my draft?")
    words = await _exchange(socket, script, question, script.is_done)
    with suppress(TimeoutError):
        async with asyncio.timeout(quiet_seconds):  # For a transcript that trails its turn.
            while DRAFT_NAME.lower() not in words.lower():
                words += script.words(parse(await socket.recv()) or {})
        return Verdict(True, "it stayed silent, then used what it was told")
    return Verdict(False, "it stayed silent, but did not use what it was told")


async def _exchange(
    socket: ClientConnection,
    script: Script,
    frames: list[Json],
    until: Callable[[Json], bool],
    seconds: float = _REPLY_SECONDS,
) -> str:
    for frame in frames:
        await socket.send(encode(frame))
    words = ""
    async with asyncio.timeout(seconds):
        while True:
            message = parse(await socket.recv()) or {}
            if error := dig(message, "error"):
                raise VoiceContextError(str(error.get("code") or error.get("type")))
            words += script.words(message)
            if until(message):
                return words
