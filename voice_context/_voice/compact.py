"""A tool's reply in the fewest tokens: no long ids, no timestamps, and nothing said twice."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from voice_context._base import limits
from voice_context._base.records import FIELDS, OUR_ID, SECTIONS, Json
from voice_context._base.times import day_and_time, parse_time, spoken_age

_SHORT_ID_CHARS = 7
_UNNEEDED = ("ts", "from", "revision", "age_hours", "captured", "depth", "session", "call")
_USUAL = {"version": 1, "status": "active", "kind": "other"}


def close_age(seconds: float) -> str:
    """Within a working day, whole hours would hide which of two things came first."""
    return f"{seconds // 60:.0f} min ago" if 3_600 <= seconds < 21_600 else spoken_age(seconds)


def compacted(reply: Json, now: datetime, is_unique: Callable[[str], bool]) -> Json:
    """`is_unique` says whether only one record has an id that starts so."""

    def short(id: str) -> str:
        starts = (id[:size] for size in range(_SHORT_ID_CHARS, len(id)))
        return next(filter(is_unique, starts), id) if OUR_ID.fullmatch(id) else id

    def record(entry: Json) -> Json:
        usual = _USUAL | ({"status": "done"} if entry.get("type") == "result" else {})
        kept = {k: v for k, v in entry.items() if k not in _UNNEEDED and v != usual.get(k)}
        if "age" in kept and (at := parse_time(entry.get("ts"))):
            age = (now - at).total_seconds()
            if age < limits.STALE_SECONDS:
                kept["age"] = close_age(age)
            else:  # Which day it was, for the person.
                kept.setdefault("when", day_and_time(at, now))
        if kept.get("pages") == 1:
            del kept["page"], kept["pages"]
        return kept | ({"id": short(kept["id"])} if "id" in kept else {})

    def records(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(records, value)]
        is_record = isinstance(value, dict) and ("id" in value or "ts" in value)
        return record(value) if is_record else value

    clock = {"now": day_and_time(now, now)}
    if "match" not in reply and "updated_at" not in reply:
        return {key: records(value) for key, value in record(reply).items()} | clock

    brief = {key: value for key, value in reply.items() if key not in _UNNEEDED}
    shown: dict[str, str] = {}
    for section in SECTIONS.values():
        entries = [brief[section]] if isinstance(brief.get(section), dict) else brief.get(section)
        shown |= {entry["id"]: entry["ts"] for entry in entries or ()}
        # expand_history finds these by their titles.
        lean = [record({k: v for k, v in e.items() if k != "id"}) for e in entries or ()]
        if lean:
            brief[section] = lean[0] if section == SECTIONS["action"] else lean
    if at := parse_time(brief.get("updated_at")):
        age = (now - at).total_seconds()
        brief["updated_at"] = None if "freshness" in brief else spoken_age(age)
    if match := brief.get("match"):
        items = [_by_title(i) if shown.get(i["id"]) == i["ts"] else i for i in match["items"]]
        brief["match"] = match | {"items": records(items)}
        brief.pop("more", None)  # The match has its own count.
    for key in brief.keys() & {"notes", "last_talk", "also_pending", "agents"}:
        brief[key] = records(brief[key])
    return brief | clock


def _by_title(entry: Json) -> Json:
    """An item that the reply already has in full."""
    title = FIELDS[entry["type"]][0]
    kept = {key: entry[key] for key in ("id", "type", "remarks") if key in entry}
    return kept | ({title: entry[title]} if title in entry else {})
