"""JSON that is too large to parse at once.

A C parser holds the GIL, so on any thread it would stop every call's audio. Here a message is gone
through in small steps, and stand-ins take the place of what is too much to read. Whatever is made
of the rest is then sent with the originals put back.
"""

import asyncio
import hashlib
import os
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Container, Generator, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeVar

import orjson

T = TypeVar("T")
Data = bytes | bytearray
Part = bytes | bytearray | memoryview
Path = tuple[bytes, ...]
"""The keys that lead to something. A list adds none."""

STEP_BYTES = 32 * 1024
"""So much takes a millisecond or two, whatever it holds."""
READ_BYTES = 1024 * 1024
READ_VALUES = 50_000
LEFT_UNREAD = "besides audio and images, only 1 MiB and 50,000 values of one are read."

_MEDIA = (b"audio", b"data", b"delta", b"file_data", b"image_url", b"url")
_HEAD_BYTES = 128 * 1024  # Of a long text: more than is stored of one.
_SMALL_BYTES = 2_000
_DEPTH = 64
_HELD_BYTES = 64 * 1024 * 1024
_PASSING_BYTES = 16 * 1024 * 1024
_MOST_SPANS = 8_000
# Each is written as orjson would write it again. With a name, one passes for a tool among tools.
_FORMS = {'"': b" [%b]", "[": b'{"name":"%b"}', "{": b'"%b":0'}

_IN_STRING = rb'(?:[^"\\]++|\\.)*+'
_STRING = b'"%b"' % _IN_STRING
_START = re.compile(rb'\s*+(?:"(%b)"\s*+:\s*+)?(["\[{])' % _IN_STRING, re.DOTALL)
_REST_OF_STRING = re.compile(_IN_STRING, re.DOTALL)
# Where a string can be cut: never within an escape, a character or a pair of surrogates.
_CUT = re.compile(rb"[ \xc2-\xf4]|(?<!\\)\\u(?=[^dD]|[dD][0-9abAB])|(?<=[^\\]{6})[ -~]")
_WORDS = re.compile(rb'"role"\s*:\s*"user"|"text"\s*:')
_AFTER = re.compile(rb"\s*+([,\]}])")


@cache
def _members() -> re.Pattern[bytes]:
    """As many whole members of a list or an object as there are, up to a comma or its end."""
    inside = rb'(?:[^"\[\]{}]++|%b)*+' % _STRING
    for _ in range(_DEPTH):
        inside = rb'(?:[^"\[\]{}]++|%b|[\[{]%b[\]}])*+' % (_STRING, inside)
    member = rb'(?>(?:[^"\[\]{},]++|%b|[\[{]%b[\]}])*)(?=[,\]}])' % (_STRING, inside)
    return re.compile(rb"%b(?:,%b)*" % (member, member), re.DOTALL)


async def has_more_values(data: Data, most: int) -> bool:
    """Counting keys too, and roughly: it is a measure of what parsing would cost."""
    if len(data) <= most:
        return False
    for total in _counts(data, 0, len(data)):
        if total > most:
            return True
        await asyncio.sleep(0)
    return False


def values_in(data: Data, start: int = 0, end: int | None = None) -> int:
    """The same count, all at once."""
    return max(_counts(data, start, len(data) if end is None else end), default=0)


def _counts(data: Data, at: int, end: int) -> Iterator[int]:
    """The total so far, after each step."""
    total = is_in_string = 0
    while at < end:
        step = bytes(data[at : min(at + STEP_BYTES, end)]).replace(b"\\\\", b"")
        at += STEP_BYTES + step.endswith(b"\\")
        parts = step.replace(b'\\"', b"").split(b'"')
        outside = b"".join(parts[is_in_string::2])
        is_in_string ^= (len(parts) - 1) & 1
        total += len(outside) - len(outside.translate(None, b"[{,:"))
        yield total


def _mending(data: Data, start: int, end: int) -> int:
    """As so many values: what it would cost if each of these escapes were half a character."""
    if data.find(b"\\", start, end) < 0:
        return 0
    return 3 * (data.count(b"\\ud", start, end) + data.count(b"\\uD", start, end))


@dataclass(slots=True)
class _Span:
    kind: Literal['"', "[", "{"]
    """The inside of a long string, or else some members of a list or an object."""
    path: Path
    start: int
    end: int
    rank: int = 1
    """The lowest are read first."""
    values: int = 0
    has_words: bool = False
    """Of a person's, and not only tool results or images."""
    read_to: int = 0


def _outline(
    data: Data, at: int, path: Path, spans: list[_Span], depth: int = 0
) -> Generator[None, None, int]:
    """Of the large member that starts there. Returns its end. Raises ValueError."""
    if not (found := _START.match(data, at, at + STEP_BYTES)) or depth > _DEPTH:
        raise ValueError
    path, at = (*path, bytes(found[1])) if found[1] is not None else path, found.end()
    if found[2] == b'"':
        start, values = at, 0
        while data[at : at + 1] != b'"':
            rest = _REST_OF_STRING.match(data, at, at + STEP_BYTES)
            if not rest or rest.end() == at:
                raise ValueError
            at, values = rest.end(), values + _mending(data, *rest.span())
            yield
        spans.append(_Span('"', path, start, at, values=values))
        return at + 1
    runs: list[_Span] = []
    while True:
        yield
        if members := _members().match(data, at, at + STEP_BYTES):
            runs.append(run := _Span("[" if found[2] == b"[" else "{", path, *members.span()))
            run.values = values_in(data, run.start, run.end)
            run.values += _mending(data, run.start, run.end)
            run.has_words = bool(_WORDS.search(data, run.start, run.end))
            spans.append(run)
            at = run.end
        else:
            at = yield from _outline(data, at, path, spans, depth + 1)
        if not (after := _AFTER.match(data, at, at + STEP_BYTES)):
            raise ValueError
        at = after.end()
        if after[1] != b",":
            # What is new comes last.
            for rank, run in enumerate(sorted(runs, key=lambda r: (not r.has_words, -r.start))):
                run.rank = 0 if run is runs[0] or run is runs[-1] else rank
            return at


def _choose(data: Data, spans: list[_Span]) -> None:
    """How much of each to read. Raises ValueError if there is too much between them."""
    room = READ_BYTES - (len(data) - sum(each.end - each.start for each in spans))
    values = READ_VALUES
    if room < 0:
        raise ValueError
    for span in sorted(spans, key=lambda s: (s.end - s.start > _SMALL_BYTES, s.rank, -s.start)):
        span.read_to = span.start
        if _is_media(span) or (values < 0 and span.values):
            continue
        if span.end - span.start <= room and span.values <= max(values, 0):
            span.read_to, values = span.end, values - span.values
        elif span.kind == '"':
            head = min(span.start + min(_HEAD_BYTES, room), span.end)
            cut = _CUT.search(data, max(head - 16, span.start), head)
            span.read_to = cut.start() if cut else span.start
            values -= _mending(data, span.start, span.read_to)
        room -= span.read_to - span.start


def _is_media(span: _Span) -> bool:
    return span.kind == '"' and bool(span.path) and span.path[-1] in _MEDIA


class StandIns:
    """What has been left out of one call's messages, until it is put back."""

    def __init__(self, lasting: Container[bytes] = (), passing: Container[bytes] = ()) -> None:
        """What is under a `lasting` key may be sent again and again, and under a `passing` key
        until much more has come. The rest is sent only once."""
        self._lasting, self._passing, self._secret = lasting, passing, os.urandom(8).hex()
        self._originals: dict[bytes, Part] = {}
        self._lasts: set[bytes] = set()
        self._passes: deque[bytes] = deque()
        self._hiding_words: set[str] = set()
        self.has_left_unread = False
        """More than audio and images, of the last message."""

    def __bool__(self) -> bool:
        return bool(self._originals)

    def hides_words(self, member: object) -> bool:
        """For a member of a list."""
        return isinstance(member, dict) and str(member.get("name")) in self._hiding_words

    def _let_pass(self) -> None:
        while sum(len(self._originals[each]) for each in self._passes) > _PASSING_BYTES:
            self._lasts.remove(oldest := self._passes.popleft())
            del self._originals[oldest]

    async def shortened(
        self, data: Data, edit: Callable[[Path, Part], Part] = lambda path, members: members
    ) -> bytes:
        """One that is quick to parse. Members of a list that are left out go through `edit`."""
        self.has_left_unread = False
        if len(data) <= READ_BYTES:
            room = READ_VALUES - _mending(data, 0, len(data))
            if room > 0 and not await has_more_values(data, room):
                return bytes(data)
        self._let_pass()
        spans: list[_Span] = []
        view, kept, at = memoryview(data), list[Part](), 0
        try:
            if sum(map(len, self._originals.values())) > _HELD_BYTES:
                raise ValueError
            for _ in _outline(data, 0, (), spans):
                if len(spans) > _MOST_SPANS:
                    raise ValueError
                await asyncio.sleep(0)
            _choose(data, spans)
        except ValueError:
            self.has_left_unread = data[:STEP_BYTES].lstrip()[:1] in (b"{", b"")
            return await self._stand_in(b"%b", view, lasts=False)
        for span in spans:
            if span.read_to < span.end:
                self.has_left_unread |= not _is_media(span)
                original: Part = view[span.read_to : span.end]
                if span.kind == "[":
                    original = edit(span.path, original)
                key = span.path[0] if span.path else None
                lasts = key in self._lasting or key in self._passing
                stand_in = await self._stand_in(_FORMS[span.kind], original, lasts=lasts)
                if key in self._passing:
                    self._passes = deque([*(s for s in self._passes if s != stand_in), stand_in])
                if span.has_words and span.kind == "[":
                    self._hiding_words.add(orjson.loads(stand_in)["name"])
                kept += view[at : span.read_to], stand_in
                at = span.end
        return b"".join([*kept, view[at:]])

    async def _stand_in(self, form: bytes, original: Part, *, lasts: bool) -> bytes:
        id = os.urandom(8).hex()
        if lasts:  # Once for each content, and as a copy, which lets go of the rest of its message.
            digest, copy = hashlib.blake2b(digest_size=8), bytearray()
            for piece in pieces([original], READ_BYTES):
                digest.update(piece)
                copy += piece
                await asyncio.sleep(0)
            id, original = digest.hexdigest(), copy
        stand_in = form % f"left out {self._secret}{id}".encode()
        self._originals[stand_in] = original
        if lasts:
            self._lasts.add(stand_in)
        await asyncio.sleep(0)
        return stand_in

    def restored(self, message: bytes) -> list[Part]:
        """Its parts, which are too large to join."""
        if self._secret.encode() not in message:
            return [message]
        mark = rb"left out %b\w{16}" % self._secret.encode()
        forms = b"|".join(re.escape(form) % mark for form in (*_FORMS.values(), b"%b"))
        parts: list[Part] = re.split(b"(%b)" % forms, message)
        for place in range(1, len(parts), 2):
            stand_in = bytes(parts[place])
            parts[place] = self._originals.get(stand_in, stand_in)
            if stand_in not in self._lasts:
                self._originals.pop(stand_in, None)
        return parts


async def aside(data: Data, work: Callable[[], T]) -> T:
    """On a thread, if it goes through much `data` in Python, which gives up the GIL as it goes."""
    return work() if len(data) <= STEP_BYTES else await asyncio.to_thread(work)


async def in_steps(parts: list[Part]) -> AsyncIterator[bytes]:
    for piece in pieces(parts, READ_BYTES):
        yield piece
        await asyncio.sleep(0)


def pieces(parts: list[Part], size: int) -> Iterator[bytes]:
    """The same bytes in pieces of one size, but for the last."""
    gathered, room = list[Part](), size
    for each in parts:
        part = memoryview(each)
        while len(part) > room:
            yield b"".join([*gathered, part[:room]])
            gathered, room, part = [], size, part[room:]
        gathered.append(part)
        room -= len(part)
    yield b"".join(gathered)
