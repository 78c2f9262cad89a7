"""Digests, ids and JSON, as the journal stores them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import orjson

from voice_context._base.errors import InputError
from voice_context._base.randomness import random_bytes
from voice_context._base.records import ItemType, Json, title_of
from voice_context._base.text import checked_label, normalised
from voice_context._db.backend import Transaction


def dumps(value: object) -> str:
    return orjson.dumps(value).decode()


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def value_digest(value: object) -> str:
    return digest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hex()


def fingerprint(role: str, text: str) -> bytes:
    """Tells a turn that a host's message list brings again, even once it is forgotten."""
    return digest(f"{role}\n{text}".encode())[:8]


def new_id(type: str) -> str:
    return f"{type[0]}-{random_bytes(7).hex()}"


def wording_of(text: str) -> str:
    """The same whatever its case, spacing and closing mark."""
    return _plain(text).rstrip(". !。")  # Format 3's migration has these marks too.


def _plain(text: str) -> str:
    return " ".join(normalised("NFKC", text).casefold().split())


def identity_of(type: ItemType, fields: Json) -> str:
    """What makes two entries the same thing, when no id says so."""
    title = title_of(type, fields)
    name = wording_of(str(fields.get("topic") or title)) if type == "note" else _plain(title)
    if type == "result" and name:
        return f"{name}\n{fields.get('task_id', '')}"
    return name or value_digest(fields)


def keep_passage(tx: Transaction, text: str | None) -> bytes | None:
    """Store a long text, unless it is there already. Returns what points at it."""
    if not text:
        return None
    key = digest(text.encode())
    tx.run("INSERT INTO passages (digest, text) VALUES (?, ?) ON CONFLICT DO NOTHING", key, text)
    return key


TYPED = "typed to an agent"
"""The source of a turn that is there to be searched. It is no talk: nobody said it in a call."""
IS_TALK = f"coalesce(turns.source, '') <> '{TYPED}'"
PINNED_RANK = 1e11  # Beyond any time, so that a pinned note outranks all others.
CURRENT = "(until IS NULL OR until >= ?)"  # Of an item, given today's date.
PASSAGE = "(SELECT passages.text FROM passages WHERE digest = passage)"


@dataclass(frozen=True)
class Selection:
    """Records that fit every part that is given."""

    id: str | None = None
    session: str | None = None
    before: datetime | None = None

    def __post_init__(self) -> None:
        if self.id is None and self.session is None and self.before is None:
            raise InputError("Say what to forget: an id, a session, or a time to forget before.")
        for name in ("id", "session"):  # They are stored trimmed, in one Unicode form.
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked_label(name, given))
        if self.before is not None and not getattr(self.before, "tzinfo", None):
            raise InputError(
                f"before must be a datetime with a time zone, not {self.before!r:.80}."
            )


def conditions(tests: Mapping[str, object]) -> tuple[str, list[object]]:
    """The tests that have a value, each after AND, and their values."""
    given = {test: value for test, value in tests.items() if value is not None}
    values = [v.timestamp() if isinstance(v, datetime) else v for v in given.values()]
    return "".join(f" AND {test}" for test in given), values
