"""The reply of `recent_context`."""

import logging
from datetime import datetime
from functools import lru_cache

import orjson

from voice_context import _limits
from voice_context._recall.recall import Recall
from voice_context._records import SECTIONS, Json, Window
from voice_context._store.statefile import document
from voice_context._times import spoken_age

log = logging.getLogger("voice_context")

NOTHING_YET = "no context recorded yet; ask the user what they mean rather than guess"
_STALE = "This context was last updated {}. Say how old it is, or confirm it, before acting on it."
_UNKNOWN = "It is not known when this context was written. Confirm it before acting on it."


def recent_context(recall: Recall, about: object, *, patient: bool) -> Json:
    store = recall.store
    reply: Json = {"error": "The context could not be read. Ask the user what they mean."}
    with store.tolerating("The context could not be read"):
        reply = _reply(store.window(), store.clock().timestamp())
    if about is not None and (about := str(about).strip()):
        reply["match"] = {"status": "none", "items": [], "note": "History could not be read."}
        with store.tolerating("A reference was not resolved"):
            match, now = recall.resolve(about, patient=patient), store.clock()
            items = [aged(item.to_json(), item.at, now) for item in match.items]
            reply["match"] = {"status": match.status, "items": orjson.loads(orjson.dumps(items))}
    if log.isEnabledFor(logging.INFO):
        log.info(
            "recent_context updated_at=%s drafts=%d pending=%d results=%d",
            reply.get("updated_at"),
            len(reply.get("active_drafts", ())),
            reply.get("pending_action") is not None,
            len(reply.get("last_results", ())),
        )
    return reply


def aged(entry: Json, at: datetime, now: datetime) -> Json:
    return _add_age(entry, (now - at).total_seconds())


def _add_age(entry: Json, seconds: float) -> Json:
    entry["age"] = spoken_age(seconds)
    if seconds >= _limits.STALE_SECONDS:
        entry["stale"] = True
    return entry


def _reply(window: Window, now: float) -> Json:
    if window.updated_at is None:
        return {"error": window.problem} if window.problem else {"note": NOTHING_YET}
    template, times = _timeless(window)
    reply: Json = orjson.loads(template)  # The quickest deep copy.
    pending = [reply["pending_action"]] if reply["pending_action"] else []
    entries = [*reply["active_drafts"], *pending, *reply["last_results"]]
    for entry, at in zip(entries, times, strict=True):
        _add_age(entry, now - at)

    age = now - window.updated_at.timestamp()
    if not window.dated or age < -_limits.CLOCK_SKEW_SECONDS:
        reply.update(freshness="unknown", note=_UNKNOWN)
    else:
        reply["age_hours"] = round(max(age, 0) / 3600, 1)
        if age >= _limits.STALE_SECONDS:
            reply.update(stale=True, note=_STALE.format(spoken_age(age)))
    if window.problem:
        reply["warning"] = f"This is the last good state. {window.problem}"
    return reply


@lru_cache(maxsize=8)
def _timeless(window: Window) -> tuple[bytes, list[float]]:
    """What stays the same until the window changes, and the time of each entry in it."""
    reply = document(window)
    if left_out := outside_window(window):
        reply["more"] = (
            f"Not shown: {left_out}, older or finished. Pass `about`, or search_history."
        )
    times = [item.at.timestamp() for type in SECTIONS for item in window.of(type)]
    return orjson.dumps(reply), times


def outside_window(window: Window) -> str:
    """Such as "2 drafts, 1 result"; empty if the window shows everything."""
    counts = {type: window.totals.get(type, 0) - len(window.of(type)) for type in SECTIONS}
    return ", ".join(f"{n} {type}{'s' * (n > 1)}" for type, n in counts.items() if n > 0)
