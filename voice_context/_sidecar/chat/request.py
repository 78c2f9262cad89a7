"""One request for a chat completion: its talk, its call, and what of it goes to the model."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

import orjson
from starlette.requests import HTTPConnection

from voice_context._base.errors import InputError
from voice_context._base.frame import is_labelled_as_the_apps, without_frames
from voice_context._base.large_json import Data, Part, Path, StandIns, aside
from voice_context._base.records import Json
from voice_context._base.text import checked_label, parse_json
from voice_context._engines import messages
from voice_context._engines.pieces import Piece
from voice_context._providers.machine import dig, objects
from voice_context._sidecar.access import TurnedAway
from voice_context._sidecar.chat.platforms import CHAT_FIELDS, HUME, PLATFORMS, VAPI
from voice_context._sidecar.relay.upstream import Headers

_FIELDS = {name for each in PLATFORMS for name in each.fields}
_MESSAGE_FIELDS = {name for each in PLATFORMS for name in each.message_fields}
_MESSAGE_FIELD = re.compile(f'"(?:{"|".join(_MESSAGE_FIELDS)})"'.encode())
_HEADERS = tuple(start.encode() for each in PLATFORMS for start in each.headers)
_QUERY = {name for each in PLATFORMS for name in each.query} | {"model"}
_ERRAND = re.compile("|".join(errand for each in PLATFORMS for errand in each.errands), re.DOTALL)
_OPENINGS = [each.opening for each in PLATFORMS if each.opening]
_WORD = re.compile(r"\w")
_PROBE_TOKENS = 5  # Too few for a reply that anyone is to hear.
_QUOTED_CHARS = 8


def own_headers_removed(headers: Headers) -> Headers:
    return [each for each in headers if not each[0].startswith(_HEADERS)]


def own_query_removed(query: str) -> str:
    pairs = query.split("&")
    return "&".join(pair for pair in pairs if unquote(pair.partition("=")[0]) not in _QUERY)


class ChatRequest:
    """Whatever is not a chat request has no talk, and passes as it is: the server will say why."""

    @classmethod
    async def read(cls, connection: HTTPConnection, content: Data) -> "ChatRequest":
        stand_ins = StandIns()
        readable = await stand_ins.shortened(content, _cleaned)
        return await aside(readable, partial(cls, connection, readable, stand_ins))

    def __init__(self, connection: HTTPConnection, content: bytes, stand_ins: StandIns) -> None:
        self._connection, self._content, self._body = connection, content, dict[str, object]()
        self._stand_ins, self.is_partly_unread = stand_ins, stand_ins.has_left_unread
        with suppress(ValueError):
            self._body = dig(parse_json(content))
        given = objects(self._body.get("messages"))
        if stand_ins:  # Talk with a gap in it would be taken for a corrected history.
            gaps = (place for place, each in enumerate(given) if stand_ins.hides_words(each))
            given = given[max(gaps, default=0) :]
        self._messages = [*filter(messages.view, given)]
        self.talk = self._talk()
        self.is_streamed = self._body.get("stream") is True
        self.wants_data = str(dig(self._body, "response_format").get("type")).startswith("json")

    def _talk(self) -> list[Piece]:
        """Without tool calls and the app's own prompts. Unmute sends "..." for a silence."""
        return [
            Piece(role, text)
            for each in self._messages[2 if self._has_made_up_opening() else 0 :]
            if (role := each["role"]) in ("user", "assistant")
            and _WORD.search(text := without_frames(messages.text_of(each)).strip())
            and not (role == "user" and is_labelled_as_the_apps(text))
        ]

    def _has_made_up_opening(self) -> bool:
        if [each["role"] for each in self._messages[:2]] != ["system", "user"]:
            return False
        instructions, first = map(messages.text_of, self._messages[:2])
        return any(sign in instructions and first == words for sign, words in _OPENINGS)

    @property
    def tools(self) -> list[str]:
        """Ours are among them if the platform also has our MCP server."""
        return [str(dig(each, "function").get("name")) for each in objects(self._body.get("tools"))]

    def call_id(self, *, must_be_secret: bool) -> str | None:
        for platform in PLATFORMS:
            if platform.has_secret_ids or not must_be_secret:
                with suppress(InputError):
                    return checked_label("call", platform.call_id(self._connection, self._body))
        return None

    def new_tool_results(self) -> Iterator[tuple[str, str, object, str]]:
        """Those that end the list: the id, name and arguments of each call, and its result."""
        results: dict[str, str] = {}
        for each in reversed(self._messages):
            if each["role"] == "tool":
                results[str(each.get("tool_call_id"))] = messages.text_of(each)
                continue
            for call in messages.tool_calls_of(each):
                if (id := str(call.get("id"))) in results:
                    asked = dig(call, "function")
                    yield id, str(asked.get("name")), asked.get("arguments"), results[id]
            return

    # Requests that are not turns.

    @property
    def is_lone(self) -> bool:
        """One text without a history, as a first turn is too."""
        roles = [each["role"] for each in self._messages[messages.head_length(self._messages) :]]
        return roles == ["user"]

    @property
    def is_errand(self) -> bool:
        """A probe, a warm-up, or a request for a title or the like."""
        most = self._body.get("max_completion_tokens") or self._body.get("max_tokens")
        if not self._messages or (isinstance(most, int | float) and 0 <= most <= _PROBE_TOKENS):
            return True
        if self.is_streamed or not self.is_lone:
            return False
        *instructions, text = map(messages.text_of, self._messages)
        return self.wants_data or bool(_ERRAND.match(f"{' '.join(instructions)}\n{text}"))

    def quotes(self, talk: list[Piece]) -> bool:
        """Whether it has both sides of that talk in one text, as to have it summed up."""
        telling = [each for each in talk if len(each.text) >= _QUOTED_CHARS]
        texts = map(messages.text_of, self._messages)
        return any(len({each.role for each in telling if each.text in text}) == 2 for text in texts)

    # What the model gets.

    @property
    def is_from_hume(self) -> bool:
        has_id = HUME.call_id(self._connection, self._body)
        return bool(has_id) or any("models" in each for each in self._messages[-2:])

    async def forwarded(self, block: str | None, *, is_for_openai: bool) -> list[Part]:
        edit = partial(self._edited, block, is_for_openai=is_for_openai)
        return self._stand_ins.restored(await aside(self._content, edit))

    def _edited(self, block: str | None, *, is_for_openai: bool) -> bytes:
        if not self._messages:
            return self._content
        given: Json = self._body
        body = {name: value for name, value in given.items() if name not in _FIELDS}
        if not given.keys().isdisjoint(VAPI.fields):
            body = {name: value for name, value in body.items() if name in CHAT_FIELDS}
        if not all(isinstance(value, str) for value in dig(body, "metadata").values()):
            del body["metadata"]  # OpenAI's has only text.
        if is_for_openai:  # speech-to-speech leaves it out only where it sees OpenAI's address.
            body.pop("chat_template_kwargs", None)
        if model := self._connection.query_params.get("model"):  # Hume has no setting for one.
            body["model"] = model
        if self.is_from_hume:  # It takes only a stream.
            body.setdefault("stream", True)
        body["messages"] = [*map(_without_own_fields, given["messages"])]
        if block:
            body["messages"] = messages.with_block(body["messages"], block)
        try:
            return self._content if body == given else orjson.dumps(body)
        except orjson.JSONEncodeError:
            raise TurnedAway(400, "The request nests too deeply.") from None


def _without_own_fields(message: object) -> object:
    if not isinstance(message, dict) or _MESSAGE_FIELDS.isdisjoint(message):
        return message
    return {name: value for name, value in message.items() if name not in _MESSAGE_FIELDS}


def _cleaned(path: Path, members: Part) -> Part:
    """Messages that we do not read must lose a platform's own fields too."""
    if path == (b"messages",) and _MESSAGE_FIELD.search(members):
        with suppress(ValueError, orjson.JSONEncodeError):
            return orjson.dumps([*map(_without_own_fields, parse_json(b"[%b]" % bytes(members)))])[
                1:-1
            ]
    return members
