"""Single items, worded for a model. No I/O.

A model completes a cut sentence with inventions. So a width never cuts one: a text loses its last
sentences, or is left out.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from voice_context._base import limits
from voice_context._base.agent_status import AgentStatus
from voice_context._base.frame import framed, quoted
from voice_context._base.records import Authority, Item
from voice_context._base.text import whole_start
from voice_context._base.times import day_and_time, local, spoken_age
from voice_context._language.tokens import count_tokens

WIDTHS = (450, 160, 60, 0)  # Characters for each field, tried in turn.
DOWN_TO_TITLES = (*WIDTHS[:-1], 1, 0)  # At 1 only a title is left, and at 0 not even that.
IN_PART = " (in part)"
TOO_LONG = "(too long to quote)"

_LABEL_CHARS = 60
_OUTCOMES = {"done": "done", "cancelled": "cancelled", "superseded": "replaced"}


class Cue(str):
    """A line that names a tool. It knows its parts, since the model may not have that tool."""

    lead: str
    tool: str


def cue(lead: str, tool: str = "recent_context", rest: str = ": call {}.") -> Cue:
    line = Cue(lead + rest.format(tool))
    line.lead, line.tool = lead, tool
    return line


MORE = cue("More exists")


def injected(lines: Sequence[str], tools: Sequence[str] | None) -> str:
    """The text of an injection, for a model that has these tools. None stands for all."""

    def worded(line: str) -> str:
        if tools is None or not isinstance(line, Cue) or line.tool in tools:
            return line
        others = (tool for tool in ("recent_context", "search_history") if tool in tools)
        return next((cue(line.lead, tool) for tool in others), f"{line.lead}.")

    return framed([*map(worded, lines)])


def tokens_in(lines: Sequence[str]) -> int:
    return sum(count_tokens(f"{line}\n") for line in lines)


def widest(
    word: Callable[[int], list[str]], room: int, widths: Sequence[int] = WIDTHS
) -> list[str]:
    """The lines at the greatest width that fits; none if none does."""
    return next((lines for lines in map(word, widths) if tokens_in(lines) <= room), [])


def said(text: str, width: int) -> str:
    """Quoted, as far as whole sentences fit. Empty if not even the first does."""
    start = whole_start(text, width)
    return start and quoted(start) + IN_PART * (start != text)


def label(value: object, width: int = _LABEL_CHARS) -> str:
    """A name, quoted whole or not at all."""
    return quoted(str(value)) if value and len(str(value)) <= min(width, _LABEL_CHARS) else ""


def own_summary(item: Item) -> str:
    """A draft's, unless it has no name, so that this is its title already."""
    is_named = item.type == "draft" and item.fields.get("name")
    return str(item.fields.get("summary") or "") if is_named else ""


def meant(items: Sequence[Item], now: datetime, room: int) -> list[str]:
    """What the user's words refer to."""
    verdict = "may mean any of these; ask which" if len(items) > 1 else "probably mean"
    heading = f"The user's last words {verdict}:"
    return widest(lambda w: [heading, *(described(i, now, w) for i in items)], room, WIDTHS[:-1])


def ending(item: Item) -> str:
    """Says that something the model was told of no longer holds."""
    title = said(item.title, WIDTHS[1])
    if item.type == "draft":
        return f"Draft {title} is closed." if title else "A draft with a long name is closed."
    if item.type == "note":
        unnamed = cue("A note no longer holds", rest=": call {} before relying on one.")
        return f"The note {title} no longer holds." if title else unnamed
    outcome = _OUTCOMES.get(item.status)
    return f"{title or 'The action'} is no longer pending{f' ({outcome})' if outcome else ''}."


def has_ended(item: Item) -> bool:
    return item.status != "active" and item.type != "result"


def agent_line(status: AgentStatus, now: datetime, width: int) -> str:
    where, request = label(status.project), said(status.request or "", width)
    line = f"Agent {label(status.agent)}{where and f' in {where}'}{request and f' on {request}'}"
    line += f": {status.state} since {day_and_time(status.since, now)}"
    details = (said(text or "", width * 2) for text in (status.reason, status.question))
    line = ", ".join([line, *filter(None, details)])
    options = [said(option, width) for option in status.options]
    return line + (f" Options: {' '.join(options)}" if options and all(options) else "")


def is_the_assistants(note: Item) -> bool:
    """Whether it was learned from the assistant's words, and so is no fact about the person."""
    return note.evidence.get("role") == "assistant"


def caveats(note: Item, now: datetime) -> list[str]:
    """What a model must know of a note, however short its line is."""
    marks = ["only a claim: written notes overrule it"] * bool(note.fields.get("claim"))
    if until := note.until:
        marks.append(f"until {until.day} {until:%b}" + f" {until.year}" * (until.year != now.year))
    return marks


def standing_note(note: Item, now: datetime, width: int) -> str:
    """It holds until it is superseded, so it has a date and is never stale."""
    topic = label(note.fields.get("topic"))
    details = [day_and_time(note.at, now)]
    if note.authority == Authority.HEARD:
        details.append("heard by voice")
    elif note.authority == Authority.LEARNED:
        details.append(f"learned from the {'assistant' if is_the_assistants(note) else 'user'}")
    elif width >= WIDTHS[1] and (source := label(note.source)):
        details.append(f"by {source}")
    details += caveats(note, now) + [note.status] * has_ended(note)
    text = said(note.title, width * 2) or TOO_LONG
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
    if source := label(item.source, width):
        details.append(f"by {source}")
    if project := label(item.fields.get("project"), width):
        details.append(f"project {project}")
    when = ", ".join(details)

    # The title is the last to go.
    title = said(item.title, width and max(width, WIDTHS[1])) or TOO_LONG
    if item.type == "draft":
        summary = said(own_summary(item), width)
        return f"Draft {title} ({when}){summary and f': {summary}'}"
    if item.type == "result":
        task = label(item.fields.get("task_id")) if item.fields.get("subject") else ""
        return f"Result{task and f' {task}'} ({when}): {title}"
    kind = label(item.fields.get("kind"), width) if item.fields.get("kind") != "other" else ""
    where = said(str(item.fields.get("where") or ""), width)
    name = "Past action" if has_ended(item) else "Pending"
    return f"{name}{kind and f' {kind}'} ({when}): {title}{where and f' in {where}'}"
