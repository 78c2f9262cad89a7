"""How a record stands in a tool's reply: long for a program, or short for a model.

The short form has no long ids, no timestamps and no usual values.
"""

from contextlib import nullcontext, suppress
from datetime import datetime

from voice_context._base import limits
from voice_context._base.errors import VoiceContextError
from voice_context._base.records import OUR_ID, Json
from voice_context._base.times import day_and_time, local, spoken_age
from voice_context._journal.journal import Journal
from voice_context._memory.memory import Memory

_SHORT_ID_CHARS = 7
_UNNEEDED = ("ts", "from", "revision", "captured", "depth", "session", "call", "evidence")
_USUAL = {"version": 1, "status": "active", "kind": "other"}


def close_age(seconds: float) -> str:
    """Within a working day, whole hours would hide which of two things came first."""
    return f"{seconds // 60:.0f} min ago" if 3_600 <= seconds < 21_600 else spoken_age(seconds)


def lean(fields: Json) -> Json:
    """Without what a model does not need, or can take for granted."""
    usual = _USUAL | ({"status": "done"} if fields.get("type") == "result" else {})
    return {k: v for k, v in fields.items() if k not in _UNNEEDED and v != usual.get(k)}


class Form:
    def __init__(self, memory: Memory, journal: Journal | None = None, *, short: bool) -> None:
        """Give the `journal` if one is open, so that no second connection is taken."""
        self.now, self.is_short = memory.now(), short
        self.spoken = close_age if short else spoken_age
        self._store, self._journal = memory.store, journal

    def record(self, fields: Json) -> Json:
        if not self.is_short:
            return fields
        kept = lean(fields)
        return kept | ({"id": self._short_id(kept["id"])} if "id" in kept else {})

    def age(self, at: datetime) -> str:
        return self.spoken((self.now - at).total_seconds())

    def dated(self, fields: Json, at: datetime) -> Json:
        """The record with its age, and its day and time."""
        age, now = self.age(at), self.now
        if age == "1 day ago" and (local(now, now).date() - local(at, now).date()).days > 1:
            age = "2 days ago"  # Or it would be taken for yesterday.
        stale = {"stale": True} if (now - at).total_seconds() >= limits.STALE_SECONDS else {}
        return self.record(fields) | {"age": age, **stale, "when": day_and_time(at, now)}

    def _short_id(self, id: str) -> str:
        """The shortest start that no other record's id has."""
        if not OUR_ID.fullmatch(id):
            return id
        reading = nullcontext(self._journal) if self._journal else self._store.snapshot()
        with suppress(VoiceContextError), reading as journal:
            starts = (id[:size] for size in range(_SHORT_ID_CHARS, len(id)))
            return next((start for start in starts if len(journal.ids_starting(start)) == 1), id)
        return id
