"""Single items, worded for a model. No I/O."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache

from voice_context._base import limits
from voice_context._base.agent_status import AgentStatus
from voice_context._base.frame import quoted
from voice_context._base.records import VOICE, Item
from voice_context._base.text import both_ends, count_tokens, shorten
from voice_context._base.times import day_and_time, local, spoken_age

WIDTHS = (240, 140, 80, 50)  # Characters for each field, tried in turn.
MORE = "More exists: call recent_context."

_OUTCOMES = {"done": "done", "cancelled": "cancelled", "superseded": "replaced"}


def tokens_in(lines: Sequence[str]) -> int:
    return sum(map(_tokens_in_line, lines))


@lru_cache(maxsize=2_000)  # Fitting counts the same lines again and again, and so does each call.
def _tokens_in_line(line: str) -> int:
    return count_tokens(f"{line}\n") + (not line.endswith('"'))


def widest(
    word: Callable[[int], list[str]], room: int, widths: Sequence[int] = WIDTHS
) -> list[str]:
    """The lines at the greatest width that fits; none if none does."""
    return next((lines for lines in map(word, widths) if tokens_in(lines) <= room), [])


def with_cues_for(tools: Sequence[str] | None, lines: list[str]) -> list[str]:
    """A cue must not name a tool that the model was not given."""
    if tools is None:
        return lines
    if "search_history" not in tools:
        lines = [re.sub(r' search_history [^"]*$', "", line) for line in lines]
    if "recent_context" in tools:
        return lines
    ending = ": call search_history." if "search_history" in tools else "."
    return [re.sub(r': call recent_context[^"]*$', ending, line) for line in lines]


def meant(items: Sequence[Item], now: datetime, room: int) -> list[str]:
    """What the user's words refer to."""
    verdict = "may mean any of these; ask which" if len(items) > 1 else "probably mean"
    heading = f"The user's last words {verdict}:"
    return widest(lambda w: [heading, *(described(i, now, w) for i in items)], room, (*WIDTHS, 38))


def ending(item: Item) -> str:
    """Says that something the model was told of no longer holds."""
    title = quoted(shorten(item.title, 40))
    if item.type == "draft":
        return f"Draft {title} is closed."
    if item.type == "note":
        return f"The note {title} no longer holds."
    outcome = _OUTCOMES.get(item.status)
    return f"{title} is no longer pending{f' ({outcome})' if outcome else ''}."


def has_ended(item: Item) -> bool:
    return item.status != "active" and item.type != "result"


def field(item: Item, name: str, width: int) -> str:
    value = item.fields.get(name)
    return quoted(shorten(str(value), width)) if value else ""


def agent_line(status: AgentStatus, now: datetime, width: int) -> str:
    def said(text: str) -> str:
        return quoted(shorten(text, width))

    where = f" in {said(status.project)}" if status.project else ""
    request = f" on {said(status.request)}" if status.request else ""
    since = day_and_time(status.since, now)
    line = f"Agent {said(status.agent)}{where}{request}: {status.state} since {since}"
    if detail := status.question or status.reason:
        line += f", {quoted(shorten(detail, width * 2))}"
    return line + (f" Options: {' '.join(map(said, status.options))}" if status.options else "")


def standing_note(note: Item, now: datetime, width: int) -> str:
    """It holds until it is superseded, so it has a date and is never stale."""
    topic = field(note, "topic", 40)
    details = [day_and_time(note.at, now)]
    if note.source == VOICE:
        details.append("heard by voice")
    elif note.source and width >= WIDTHS[1]:
        details.append(f"by {quoted(shorten(note.source, 30))}")
    details += [note.status] if has_ended(note) else []
    text = quoted(shorten(note.title, width * 2))
    return f"Note{topic and f' on {topic}'} ({', '.join(details)}): {text}"


def described(item: Item, now: datetime, width: int, *, steady: bool = False) -> str:
    """`steady` gives the time of day in place of an age that changes every minute."""
    if item.type == "note":
        return standing_note(item, now, width)
    age = (now - item.at).total_seconds()
    is_stale = age >= limits.STALE_SECONDS
    details = [f"since {local(item.at, now):%H:%M}" if steady and not is_stale else spoken_age(age)]
    if has_ended(item):
        details.append(item.status)
    elif is_stale:
        details.append("stale: confirm first")
    if item.version > 1 and item.type == "draft":
        details.append(f"version {item.version}")
    if item.source and width >= WIDTHS[-1]:
        details.append(f"by {quoted(shorten(item.source, 30))}")
    if project := field(item, "project", min(width, 30)):
        details.append(f"project {project}")
    when = ", ".join(details)

    title = quoted(shorten(item.title, width))
    if item.type == "draft":
        summary = field(item, "summary", width) if item.fields.get("name") else ""
        return f"Draft {title} ({when}){summary and f': {summary}'}"
    if item.type == "result":
        task = field(item, "task_id", width) if item.fields.get("subject") else ""
        if item.captured and "call" not in item.fields:  # An agent's caveat comes last.
            title = quoted(both_ends(item.title, width))
        return f"Result{task and f' {task}'} ({when}): {title}"
    kind = field(item, "kind", width) if item.fields.get("kind") != "other" else ""
    where = field(item, "where", width)
    label = "Past action" if has_ended(item) else "Pending"
    return f"{label}{kind and f' {kind}'} ({when}): {title}{where and f' in {where}'}"
