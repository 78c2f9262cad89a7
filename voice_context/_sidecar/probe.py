"""Asks a real model, with the user's key, whether it takes silent injection."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote

from starlette.responses import Response
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from voice_context._errors import InputError, VoiceContextError
from voice_context._frame import framed
from voice_context._providers.gemini import silent_content
from voice_context._providers.machine import dig, encode, parse
from voice_context._providers.openai import system_item
from voice_context._records import Json
from voice_context._sidecar.upstream import Upstream, raw

_NAME = "Marmalade"
_NOTES = framed([f'Draft "{_NAME}" (just now)'])
_REPLY_SECONDS = 30


@dataclass(frozen=True)
class _Script:
    target: str
    headers: dict[str, str]
    opening: list[Json]
    is_ready: Callable[[Json], bool]
    say: Callable[[str], list[Json]]
    injection: Json
    spoken: Callable[[Json], str | None]
    """The words in a frame; "" for output without words, None for no output."""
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
    def spoken(message: Json) -> str | None:
        content = dig(message, "serverContent")
        speaks = "modelTurn" in content or "outputTranscription" in content
        return dig(content, "outputTranscription").get("text", "") if speaks else None

    setup = {
        "model": model if "/" in model else f"models/{model}",
        "generationConfig": {"responseModalities": ["AUDIO"]},
        "outputAudioTranscription": {},
    }
    return _Script(
        target="/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
        headers={"x-goog-api-key": _key("GEMINI_API_KEY", "GOOGLE_API_KEY")},
        opening=[{"setup": setup}],
        is_ready=lambda message: "setupComplete" in message,
        say=lambda text: [{"realtimeInput": {"text": text}}],
        injection=silent_content(_NOTES),
        spoken=spoken,
        is_done=lambda message: bool(dig(message, "serverContent").get("turnComplete")),
    )


def _openai(model: str) -> _Script:
    def say(text: str) -> list[Json]:
        item = {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": text}],
        }
        return [{"type": "conversation.item.create", "item": item}, {"type": "response.create"}]

    def spoken(event: Json) -> str | None:
        type = str(event.get("type"))
        if type.endswith(("transcript.delta", "text.delta")):
            return str(event.get("delta"))
        return "" if type == "response.created" else None

    return _Script(
        target=f"/v1/realtime?model={quote(model)}",
        headers={"Authorization": f"Bearer {_key('OPENAI_API_KEY')}"},
        opening=[],
        is_ready=lambda event: event.get("type") == "session.created",
        say=say,
        injection={"type": "conversation.item.create", "item": system_item("vc_probe", _NOTES)},
        spoken=spoken,
        is_done=lambda event: event.get("type") == "response.done",
    )


async def probe(provider: str, model: str, url: str, quiet_seconds: float) -> Verdict:
    """One exchange, an injection, a wait for silence, then a question that only it answers."""
    script = _gemini(model) if provider == "gemini" else _openai(model)
    socket = await Upstream("--upstream", url).open_socket(
        script.target, raw(script.headers.items()), []
    )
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
    def speaks(message: Json) -> bool:
        return script.spoken(message) is not None

    try:
        await _exchange(socket, script, [script.injection], speaks, quiet_seconds)
        return Verdict(False, "it answered the injection aloud")
    except TimeoutError:
        question = script.say("What is the name of my draft?")
    if _NAME.lower() in (await _exchange(socket, script, question, script.is_done)).lower():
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
            words += script.spoken(message) or ""
            if until(message):
                return words
