"""Reads a file to import: one of our exports, or records from another program."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from voice_context._base import limits
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import InputError
from voice_context._base.records import FIELDS, ItemType, Json, Role, Status
from voice_context._base.text import parse_json, storable
from voice_context._base.times import iso, parse_time

FORMAT = 2

_LINE_CHARS = 2_000_000
_ARRAY_CHARS = 100_000_000  # It is read whole.
_PADDING = "\ufeff\x1a \t\n"
_SHAPE = (
    'Give one JSON object on each line, or an array of them, like {"role": "user", "text": '
    '"Hello", "ts": "2026-05-13T17:02:11Z", "session": "call-1"}'
)

Time = Annotated[datetime, BeforeValidator(parse_time)]
Label = Annotated[
    str,
    BeforeValidator(lambda given: str(given) if type(given) is int else given),
    Field(min_length=1, max_length=limits.LABEL_CHARS),
]


class Header(BaseModel):
    type: Literal["voice-context"]
    format: int
    lines: int | None = None
    updated_at: Time | None = None
    extras: Json = {}


class ItemLine(BaseModel):
    type: ItemType
    id: Label | None = None
    version: int = Field(1, ge=1, lt=2**31)
    status: Status | None = None
    ts: Time | None = None
    source: Label | None = None
    fields: Json
    shown: bool = True
    text: str | None = Field(None, max_length=2 * limits.KEPT_TEXT_CHARS)


class TurnLine(BaseModel):
    type: Literal["turn"]
    id: Label | None = None
    role: Role
    text: str = Field(max_length=2 * limits.TURN_CHARS)
    ts: Time | None = None
    session: Label = "default"
    speaker: Label | None = None
    source: Label | None = None
    interrupted: bool = False
    learned: Literal["read", "noted"] | None = None


class KeyLine(BaseModel):
    type: Literal["key"]
    digest: str = Field(pattern="^[0-9a-f]{32}$")
    record: Label | None


class EventLine(BaseModel):
    type: Literal["event"]
    kind: Label
    ts: Time
    data: Json


ExportLine = Header | ItemLine | TurnLine | KeyLine | EventLine
_LINE: TypeAdapter[ExportLine] = TypeAdapter(Annotated[ExportLine, Field(discriminator="type")])


def checked_length(lines: Iterator[ExportLine], path: Path, now: datetime) -> int:
    """An export's first line says how many follow. Several exports may have been joined."""
    total, owed, latest = 0, 0, now + timedelta(days=1)
    for total, line in enumerate(lines, 1):
        if isinstance(line, Header):
            if owed > 0:
                break
            # Our own export must import even if a clock ran fast while it was being written.
            owed, latest = (line.lines or 0) + 1, now + timedelta(days=3 * 365)
        elif isinstance(line, TurnLine | ItemLine) and line.ts and line.ts > latest:
            raise InputError(
                f"Nothing was imported. Record {total} of {path} is dated {iso(line.ts)}, in the "
                "future. Correct its ts, or this machine's clock."
            )
        owed -= 1
    if not total:
        raise InputError(f"Nothing was imported: {path} is empty.")
    if owed > 0:
        raise InputError(
            f"Nothing was imported: {path} is cut short, with {owed:,} lines missing. Export it "
            'again, or to take what is there, remove "lines" from its first line.'
        )
    return total


def lines_in(file: TextIO, path: Path, cleaner: Cleaner) -> Iterator[ExportLine]:
    """Masked, but for the text of a turn, which must be read with the turns before it."""
    number, place = 0, "The start"
    try:
        while text := file.readline(_LINE_CHARS + 1):
            number += 1
            if place == "The start" and re.match(r"[\ufeff\s]*\[", text):
                for number, value in enumerate(_array(text, file), 1):
                    place = f"Record {number}"
                    yield _parse(value, cleaner)
            elif len(text) > _LINE_CHARS:
                place = f"Line {number}"
                raise InputError(f"it is over {_LINE_CHARS:,} characters")
            elif text := text.strip(_PADDING):
                place = f"Line {number}"
                yield _parse(_json(text), cleaner)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except ValueError as error:
        reason = str(error).removesuffix(".")
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"{first['loc'][-1] if first['loc'] else 'type'}: {first['msg']}"
        raise InputError(f"Nothing was imported. {place} of {path}: {reason}.") from None


def _array(start: str, rest: TextIO) -> list[object]:
    if len(text := start + rest.read(_ARRAY_CHARS)) > _ARRAY_CHARS:
        raise InputError(f"an array takes up to {_ARRAY_CHARS:,} characters. Use JSON Lines")
    return list(_json(text.strip(_PADDING)))


def _json(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        raise InputError(f"it is not JSON ({error}). {_SHAPE}") from None


def _parse(given: object, cleaner: Cleaner) -> ExportLine:
    if not isinstance(given, dict) or not given.keys() & {"type", "role"}:
        raise InputError(f"it is no record. {_SHAPE}")
    value = dict(given)
    type = value.setdefault("type", "turn")
    if type == "turn":
        if not (key := next((key for key in ("text", "content") if key in value), None)):
            raise InputError(f"the turn has no text. {_SHAPE}")
        said = "" if (said := value.pop(key)) is None else said
        value = cleaner.record(value) | {"text": storable(said) if isinstance(said, str) else said}
    else:
        if isinstance(type, str) and type in FIELDS and "fields" not in value:
            # As the state file and the writers have them, beside the rest.
            names = [name for name in (*FIELDS[type], "pinned", "until") if name in value]
            value["fields"] = {name: value.pop(name) for name in names}
            cleaner.required(FIELDS[type][0], value["fields"].get(FIELDS[type][0]))
            cleaner.day("until", value["fields"].get("until") or None)
        value = cleaner.record(value)
    line = _LINE.validate_python(value)
    if isinstance(line, Header) and line.format > FORMAT:
        raise InputError(f"it has format {line.format}; upgrade voice-context")
    if isinstance(line, ItemLine):
        for name in FIELDS[line.type]:
            cleaner.optional(name, line.fields.get(name), 2 * limits.FIELD_CHARS)
    return line
