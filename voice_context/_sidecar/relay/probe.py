"""Asks a real model, with the user's key, whether it takes silent injection."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from starlette.responses import Response
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from voice_context._base.errors import InputError, VoiceContextError
from voice_context._base.frame import framed
from voice_context._base.records import Json
from voice_context._providers.gemini_messages import silent_content
from voice_context._providers.machine import dig, encode, parse
from voice_context._providers.openai import system_item
from voice_context._sidecar.relay.upstream import Upstream, raw

_NAME = "Marmalade"
_NOTES = framed([f'Draft "{_NAME}" (just now)'])
_REPLY_SECONDS = 30


@dataclass(frozen=True)
class _Script:
    target: str
    key_header: tuple[str, str]
    opening: list[Json]
    is_ready: Callable[[Json], bool]
    say: Callable[[str], list[Json]]
    injection: Json
    is_reply: Callable[[Json], bool]
    words: Callable[[Json], str]
    is_done: Callable[[Json], bool]


@dataclass(frozen=True)
class Verdict:
    works: bool
    reason: str


def _key(*names: str) -> str:
    if key := next(filter(None, map(os.environ.get, names)), None):
        return key.strip()
    raise InputError(f"Set {names[0]} to your key first. The check makes one short, billed call.")


def _gemini(model: str) -> _Script:
    def words(message: Json) -> str:
        return dig(message, "serverContent", "outputTranscription").get("text") or ""

    def is_done(message: Json) -> bool:
        content = dig(message, "serverContent")
        status = content.get("interactionStatus")
        return status == "IDLE" or (bool(content.get("turnComplete")) and status != "IN_PROGRESS")

    setup = {
        "model": model if "/" in model else f"models/{model}",
        "generationConfig": {"responseModalities": ["AUDIO"]},
        "outputAudioTranscription": {},
    }
    return _Script(
        target="/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
        key_header=("x-goog-api-key", _key("GEMINI_API_KEY", "GOOGLE_API_KEY")),
        opening=[{"setup": setup}],
        is_ready=lambda message: "setupComplete" in message,
        say=lambda text: [{"realtimeInput": {"text": text}}],
        injection=silent_content(_NOTES),
        # Not a transcript, which can trail the reply before.
        is_reply=lambda message: "modelTurn" in dig(message, "serverContent"),
        words=words,
        is_done=is_done,
    )


def _openai(model: str) -> _Script:
    def say(text: str) -> list[Json]:
        content = [{"type": "input_text", "text": text}]
        item = {"type": "message", "role": "user", "content": content}
        return [{"type": "conversation.item.create", "item": item}, {"type": "response.create"}]

    def words(event: Json) -> str:
        has_words = str(event.get("type")).endswith(("transcript.delta", "text.delta"))
        return str(event.get("delta")) if has_words else ""

    return _Script(
        target=f"/v1/realtime?model={quote(model)}",
        key_header=("Authorization", f"Bearer {_key('OPENAI_API_KEY')}"),
        opening=[],
        is_ready=lambda event: event.get("type") == "session.created",
        say=say,
        injection={"type": "conversation.item.create", "item": system_item("vc_probe", _NOTES)},
        is_reply=lambda event: event.get("type") == "response.created",
        words=words,
        is_done=lambda event: event.get("type") == "response.done",
    )


async def probe(provider: str, model: str, url: str, quiet_seconds: float) -> Verdict:
    """One exchange, an injection, a wait for silence, then a question that only it answers."""
    script = _gemini(model) if provider == "gemini" else _openai(model)
    socket = await Upstream("--upstream", url).open_socket(script.target, raw([script.key_header]))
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


async def _try_injection(
    socket: ClientConnection, script: _Script, quiet_seconds: float
) -> Verdict:
    with suppress(TimeoutError):
        await _exchange(socket, script, [script.injection], script.is_reply, quiet_seconds)
        return Verdict(False, "it answered the injection aloud")
    question = script.say("What is the name of my draft?")
    words = await _exchange(socket, script, question, script.is_done)
    with suppress(TimeoutError):
        async with asyncio.timeout(quiet_seconds):  # For a transcript that trails its turn.
            while _NAME.lower() not in words.lower():
                words += script.words(parse(await socket.recv()) or {})
        return Verdict(True, "it stayed silent, then used what it was told")
    return Verdict(False, "it stayed silent, but did not use what it was told")


async def _exchange(
    socket: ClientConnection,
    script: _Script,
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
