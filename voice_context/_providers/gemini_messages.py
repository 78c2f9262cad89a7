"""Gemini Live's messages: how to read them, and what each model lets us add to them.

Their keys come in either casing, even within one frame.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from voice_context._base.records import Json
from voice_context._base.settings import Channel
from voice_context._providers.machine import Frame, objects, parse

_MEDIA_INPUT = re.compile(
    r'\s*\{\s*"realtime_?[iI]nput"\s*:\s*\{\s*"(?:audio|video|media_?[cC]hunks)"\s*:\s*[{\[]'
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


# Reading.


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def spelling(message: Json, name: str) -> str:
    """The key under which `message` has, or should get, the camelCase field `name`."""
    return _snake(name) if _snake(name) in message and message.get(name) is None else name


def get(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(spelling(value, name)) if isinstance(value, dict) else None
    return value


def listed(value: object) -> list[Any]:
    """A repeated field. Gemini also takes null for none, and a lone value for a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def members(value: object, *names: str) -> list[Json]:
    """The objects in a repeated field."""
    return objects(listed(get(value, *names)))


def is_media_input(frame: Frame) -> bool:
    head = frame[:120]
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


# What may be added.


@dataclass(frozen=True)
class Capabilities:
    channel: Channel = "cautious"
    """`content`: silent `clientContent` mid-call, which can collide with speech that has only just
    begun. `cautious`: only setup and tool replies, whose notes no real model was seen to read."""
    must_ask_to_block: bool = False
    """Its calls do not wait for their reply unless the declaration says so."""
    converses: bool = True
    """False for a model that takes only audio: no tools, instruction or content."""


# The first pattern that fits decides. None was tried on a real model: `gemini-4-live` and
# `gemini-live-1` are as Pipecat 1.19 assumes.
_MODELS = {
    "*-translate*": Capabilities(converses=False),
    "*-transcribe*": Capabilities(converses=False),
    "gemini-3.8-live*-thinking*": Capabilities("content"),
    "gemini-3.8-live*": Capabilities("content", must_ask_to_block=True),
    "gemini-4-live*-thinking*": Capabilities("content"),
    "gemini-4-live*": Capabilities("content", must_ask_to_block=True),
    "gemini-live-1": Capabilities("content"),
    "gemini-live-1[-.]*": Capabilities("content"),
    # Pipecat's source says that 2.5 overlooks silent content when the next turn is spoken, and 3.1
    # is reported to close calls over it.
    "*": Capabilities("cautious"),
}


def capabilities(model: str, overrides: Mapping[str, Channel]) -> Capabilities:
    known = next(each for pattern, each in _MODELS.items() if fnmatchcase(model, pattern))
    chosen = (channel for pattern, channel in overrides.items() if fnmatchcase(model, pattern))
    return replace(known, channel=next(chosen, known.channel))


def _all_objects(value: object) -> bool:
    return all(isinstance(each, dict) for each in listed(value))


def _knows_tools(tools: object) -> bool:
    return _all_objects(tools) and all(
        isinstance(get(declaration, "name"), str)
        for tool in listed(tools)
        for declaration in listed(get(tool, "functionDeclarations"))
    )


def knows_instruction(given: object) -> bool:
    if isinstance(given, dict):
        return given.keys() <= {"role", "parts"} and _all_objects(given.get("parts"))
    return given is None or isinstance(given, str)


def why_untouchable(setup: object) -> str | None:
    """The reason that nothing at all may be added to this call."""
    if not isinstance(model := get(setup, "model"), str):
        return "it does not begin with a setup that names a model"
    if not _knows_tools(get(setup, "tools")):
        return "its setup's `tools` has an unknown shape"
    if not knows_instruction(get(setup, "systemInstruction")):
        return "its setup's `systemInstruction` has an unknown shape"
    translates = get(setup, "generationConfig", "translationConfig") is not None
    if translates or not capabilities(model.rpartition("/")[2], {}).converses:
        return "a model that translates or transcribes takes neither tools nor instructions"
    return None


def why_no_tools(tools: object, *, vertex: bool) -> str | None:
    if not _knows_tools(tools):
        return "the app's new `tools` has an unknown shape"
    has_built_in = any(
        value is not None and kind != spelling(tool, "functionDeclarations")
        for tool in listed(tools)
        for kind, value in tool.items()
    )
    if vertex and has_built_in:
        return "Vertex may refuse functions beside a built-in tool such as Google Search"
    return None


def with_functions(tools: list[Json], ours: list[Json]) -> list[Json]:
    """All functions in one entry, as Google's SDK has them. Given two, a model may call none."""
    kept: list[Json] = []
    functions: list[Json] | None = None
    for tool in tools:
        key = spelling(tool, "functionDeclarations")
        if tool.get(key) is None:
            kept.append(tool)
        elif functions is None:
            functions = members(tool, key)
            kept.append({**tool, key: functions})
        else:
            functions += members(tool, key)
            if rest := {k: v for k, v in tool.items() if k != key and v is not None}:
                kept.append(rest)
    if functions is None:
        return [*kept, {"functionDeclarations": ours}]
    functions += ours
    return kept


def add_instruction(holder: Json, text: str) -> None:
    key = spelling(holder, "systemInstruction")
    given = holder.get(key) or {}
    given = {"parts": [{"text": given}]} if isinstance(given, str) else given
    holder[key] = {**given, "parts": [*listed(given.get("parts")), {"text": text}]}


def silent_content(text: str) -> Json:
    turns = [{"role": "user", "parts": [{"text": text}]}]
    return {"clientContent": {"turns": turns, "turnComplete": False}}
