"""Reading Gemini Live's frames, whose keys come in either casing, even within one frame."""

import re
from functools import cache
from typing import Any

from voice_context._providers.machine import Frame, parse
from voice_context._records import Json

_MEDIA_INPUT = re.compile(
    r'\s*\{\s*"realtime_?[iI]nput"\s*:\s*\{\s*"(?:audio|video|media_?[cC]hunks)"'
)
_MIME_TYPE = rb'"mimeType" : "[^"]*"'
_AUDIO_HEAD = re.compile(
    (
        rb' \{ "serverContent" : \{ "modelTurn" : \{ "parts" : \[ \{ "inlineData" : \{ '
        rb'(?:%b , )?"data" : "' % _MIME_TYPE
    ).replace(b" ", rb"\s*")
)
_AUDIO_TAIL = re.compile(rb'"(?:\s*,\s*%b)?[\s\]}]*' % _MIME_TYPE.replace(b" ", rb"\s*"))
_DATA = re.compile(rb'"data"\s*:\s*"')


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def spelling(message: Json, name: str) -> str:
    """The key under which `message` has, or should get, the camelCase field `name`."""
    return _snake(name) if _snake(name) in message else name


def get(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(spelling(value, name)) if isinstance(value, dict) else None
    return value


def is_media_input(frame: Frame) -> bool:
    head = frame[:80]
    return bool(_MEDIA_INPUT.match(head if isinstance(head, str) else head.decode("latin-1")))


def is_only_audio(frame: Frame) -> bool:
    """Whether a server frame is one piece of audio and nothing else, as most are."""
    data = frame if isinstance(frame, bytes) else frame.encode()
    head = _AUDIO_HEAD.match(data)
    return bool(head and _AUDIO_TAIL.fullmatch(data, max(data.find(b'"', head.end()), 0)))


def skim(frame: Frame) -> Json | None:
    """A server frame without its audio, which shares frames with what we need to see."""
    data = frame if isinstance(frame, bytes) else frame.encode()
    if b'"inlineData"' not in data[:400]:
        return parse(data)
    kept, position = [], 0
    while start := _DATA.search(data, position):
        end = data.find(b'"', start.end())
        if end < 0 or data[end - 1 : end] == b"\\":
            return parse(data)  # Not base64 after all.
        kept.append(data[position : start.end()])
        position = end
    return parse(b"".join([*kept, data[position:]]))
