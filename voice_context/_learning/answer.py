"""Reads the learning model's answer. One bad entry is dropped, and costs none of the others."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from voice_context._base.records import Json
from voice_context._base.text import storable
from voice_context._base.times import parse_day

_KEYS = {"add", "retract", "summary"}
_MOST_CHARS, _MOST_ENTRIES = 100_000, 60
_STARTS_TRIED = 20


class Nonsense(Exception):
    """Its message does not quote the answer, which may quote the talk."""


@dataclass(frozen=True)
class Change:
    quote: str
    ends: list[int]
    """The numbers of the notes that it replaces or retracts."""
    text: str = ""
    """Empty for a retraction."""
    pinned: bool = False
    until: date | None = None


@dataclass(frozen=True)
class Answer:
    additions: list[Change]
    retractions: list[Change]
    summary: str


def parse_answer(text: str) -> Answer:
    """Raises `Nonsense`."""
    found = _object_in(text[:_MOST_CHARS])
    additions = [
        Change(
            _quote(each),
            _numbers(each.get("replaces")),
            _text(each.get("text")),
            each.get("pinned") in (True, "true"),
            parse_day(_text(each.get("until"))[:10]),
        )
        for each in _entries(found, "add")
        if _text(each.get("text"))
    ]
    others = [value for name, value in found.items() if name not in _KEYS]
    has_strays = "add" not in found and any(isinstance(each, list) and each for each in others)
    if has_strays or (found.get("add") and not additions):
        raise Nonsense("its notes were not in the shape that it was asked for")
    retractions = [
        Change(_quote(each), _numbers(each.get("note"))) for each in _entries(found, "retract")
    ]
    return Answer(additions, retractions, _text(found.get("summary")))


def _object_in(text: str) -> Json:
    """It may stand in a code fence, or among prose that has the prompt's example. The last wins."""
    found: Json | None = None
    end = 0
    starts = re.finditer(r"""\{\s*(?:"(?:add|retract|summary)"|\})|\A\{""", text)
    for start in [each.start() for each in starts][:_STARTS_TRIED]:
        with suppress(ValueError, RecursionError):
            if start >= end:
                value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
                is_empty = not value and not re.sub(r"json|[\s`{}]", "", text)
                is_no_less = _has_changes(value) or not _has_changes(found or {})
                found = value if (is_empty or _KEYS & value.keys()) and is_no_less else found
    if found is None:
        cause = "was not the JSON object that it was asked for" if text else "was empty or cut off"
        raise Nonsense(f"its answer {cause}")
    return found


def _has_changes(answer: Json) -> bool:
    return bool(answer.get("add") or answer.get("retract"))


def _quote(entry: Json) -> str:
    given = entry.get("quote")
    return _text(given[0] if isinstance(given, list) and given else given)


def _entries(answer: Json, name: str) -> list[Json]:
    given = answer.get(name) or []
    given = [given] if isinstance(given, dict) else given
    entries = [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
    if given and not entries:
        raise Nonsense(f'its "{name}" was no list of objects')
    return entries[:_MOST_ENTRIES]


def _text(value: object) -> str:
    return " ".join(storable(value).split()) if isinstance(value, str) else ""


def _numbers(value: object) -> list[int]:
    given = value if isinstance(value, list) else [value]
    return list(dict.fromkeys(int(n) for n in map(str, given) if re.fullmatch("[0-9]{1,6}", n)))
