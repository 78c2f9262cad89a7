"""Reads the state file as people and agents really save it."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from voice_context._base import limits
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import InputError
from voice_context._base.records import FIELDS, SECTIONS, ItemType, Json
from voice_context._base.text import decode
from voice_context._base.times import parse_time

_TOP_KEYS = ("revision", "updated_at", *SECTIONS.values())
_OTHER_TIME_KEYS = ("timestamp", "updated_at", "created_at", "time", "at", "date")


@dataclass(frozen=True)
class FileEntry:
    """One item as the file gives it."""

    fields: Json
    id: str | None
    at: datetime | None
    source: str | None


@dataclass(frozen=True)
class Edit:
    revision: int | None
    updated_at: datetime | None
    sections: dict[ItemType, list[FileEntry]]
    """Only the sections that the file has: leaving one out changes nothing."""
    extras: Json


def parse(content: bytes, cleaner: Cleaner, latest: datetime) -> Edit:
    """Raises InputError with the reason. Times after `latest` count as unreadable."""
    if len(content) > limits.FILE_BYTES:
        raise InputError(f"it is larger than {limits.FILE_BYTES:,} bytes")
    document = _load(decode(content).strip(" \t\n\x00\x1a"))
    if not isinstance(document, dict):
        raise InputError("it must hold a JSON object")
    known, extras = _split(document, _TOP_KEYS)
    sections = {type: _listed(known[key]) for type, key in SECTIONS.items() if key in known}
    if sum(map(len, sections.values())) > limits.FILE_ITEMS:
        raise InputError(f"it has more than {limits.FILE_ITEMS:,} items")
    revision = re.fullmatch(r"(\d{1,15})(\.0+)?", str(known.get("revision")).strip())
    return Edit(
        revision=int(revision[1]) if revision else None,
        updated_at=_time(known.get("updated_at"), latest),
        sections={
            type: [entry for value in values if (entry := _entry(type, value, cleaner, latest))]
            for type, values in sections.items()
        },
        extras=_extras(extras, cleaner),
    )


def _load(text: str) -> Any:
    if text.startswith("```") and text.endswith("```"):  # As a language model may write it.
        text = text[:-3].partition("\n")[2]
    if not text:
        raise InputError("it is empty")
    try:
        return json.loads(text, strict=False)
    except RecursionError:
        raise InputError(f"it is nested deeper than {limits.NESTING} levels") from None
    except ValueError as error:
        import pyjson5  # Comments, trailing commas, single quotes.

        try:
            return pyjson5.decode(text, maxdepth=limits.NESTING + 2)
        except (pyjson5.Json5Exception, ValueError):
            raise InputError(f"it is not valid JSON: {error}") from None


def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).casefold()


def _split(source: Json, names: tuple[str, ...]) -> tuple[Json, Json]:
    """The keys that we know, in any case or style, and the rest as they are."""
    spellings = {_plain(name): name for name in names}
    known, rest = {}, {}
    for key, value in source.items():
        name = spellings.get(_plain(key))
        if name and name not in known and (key == name or name not in source):
            known[name] = value
        else:
            rest[key] = value
    return known, rest


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _time(value: Any, latest: datetime) -> datetime | None:
    moment = parse_time(value)
    return moment if moment and moment <= latest else None


def _entry(type: ItemType, value: Any, cleaner: Cleaner, latest: datetime) -> FileEntry | None:
    if not value or (isinstance(value, str) and value.strip().lower() in ("none", "null")):
        return None
    if isinstance(value, str):
        value = {FIELDS[type][0]: value}
    if not isinstance(value, dict):
        raise InputError(f"{SECTIONS[type]} must hold objects, not {value!r:.40}")
    known, rest = _split(value, (*FIELDS[type], "id", "ts", "source"))
    texts = {
        name: text
        for name, raw in known.items()
        if raw is not None and (text := cleaner.optional(name, _as_text(raw, cleaner)))
    }
    fields = {name: texts[name] for name in FIELDS[type] if name in texts} | _extras(rest, cleaner)
    if not fields:
        return None
    others = _split(rest, _OTHER_TIME_KEYS)[0]
    times = (known.get("ts"), *(others.get(name) for name in _OTHER_TIME_KEYS))
    if "ts" in texts and _time(known["ts"], latest) is None:
        fields["original_ts"] = texts["ts"]  # We cannot use it, but it is theirs.
    return FileEntry(
        fields=fields,
        id=texts.get("id"),
        at=next((moment for raw in times if (moment := _time(raw, latest))), None),
        source=texts.get("source"),
    )


def _as_text(value: Any, cleaner: Cleaner) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else orjson.dumps(cleaner.json(value)).decode()


def _extras(values: Json, cleaner: Cleaner) -> Json:
    extras: Json = cleaner.json(values)
    if len(orjson.dumps(extras)) > limits.EXTRA_BYTES:
        raise InputError(f"keys of its own take more than {limits.EXTRA_BYTES:,} bytes")
    return extras
