"""Words the window for a model, within a token budget. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from voice_context import _limits
from voice_context._frame import framed, quoted
from voice_context._records import Item
from voice_context._text import shorten
from voice_context._times import spoken_age
from voice_context._tokens import count_tokens

_WIDTHS = (240, 140, 80, 50)  # Characters for each field, tried in turn.
_LEAST_TOKENS = 110  # The frame and a short pending action.
_OUTCOMES = {"done": "done", "cancelled": "cancelled", "superseded": "replaced"}

MORE = "More exists: call recent_context."


def in_priority(items: Sequence[Item]) -> list[Item]:
    """The pending action, then the newest draft and the newest result, and so on down."""
    drafts, results = ([i for i in reversed(items) if i.type == t] for t in ("draft", "result"))
    ranked = [(-1, item) for item in items if item.type == "action"]
    ranked += [*enumerate(drafts), *enumerate(results)]
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]


def block(items: Sequence[Item], now: datetime, budget: int, *, lead: list[str], more: bool) -> str:
    """The `lead` sentences and the items: shortened before any is dropped, the last first."""
    ranked = in_priority(items)
    whole = [_line(item, now, _limits.FIELD_CHARS) for item in ranked]
    attempts = [(len(ranked), width) for width in _WIDTHS]
    attempts += [(count, _WIDTHS[-1]) for count in range(len(ranked) - 1, 0, -1)]
    attempts += [(1, 25), (1, 12)]
    # The lead's first sentence is about the action. Its others go before the first item does.
    for leading in (lead, lead[:1], []):
        for count, width in attempts:
            kept = sorted(ranked[:count], key=lambda item: item.type)
            lines = [_line(item, now, width) for item in kept]
            cut = sorted(lines) != sorted(whole) or leading != lead
            text = framed([*leading, *lines, *([MORE] if more or cut else [])])
            if count_tokens(text) <= budget:
                return text
    return framed([MORE])


def meant(items: Sequence[Item], now: datetime, budget: int) -> list[str]:
    """What the user's words refer to, leaving the rest of the block its least share of `budget`."""
    heading = "may mean any of these; ask which" if len(items) > 1 else "probably mean"
    for width in _WIDTHS:
        lines = [f"The user's last words {heading}:", *(_line(i, now, width) for i in items)]
        if count_tokens("\n".join(lines)) < budget - _LEAST_TOKENS:
            return lines
    return []


def ending(item: Item, status: str | None) -> str:
    """Says that something the model was told of no longer holds."""
    title = quoted(shorten(item.title, 40))
    if item.type == "draft":
        return f"Draft {title} is closed."
    outcome = _OUTCOMES.get(status or "")
    return f"{title} is no longer pending{f' ({outcome})' if outcome else ''}."


def _line(item: Item, now: datetime, width: int) -> str:
    def field(name: str) -> str:
        value = item.fields.get(name)
        return quoted(shorten(str(value), width)) if value else ""

    age = (now - item.at).total_seconds()
    details = [spoken_age(age)]
    if has_ended := item.status != "active" and item.type != "result":
        details.append(item.status)
    elif age >= _limits.STALE_SECONDS:
        details.append("stale: confirm first")
    if item.version > 1 and item.type == "draft":
        details.append(f"version {item.version}")
    if item.source and width > _WIDTHS[-1] // 2:
        details.append(f"by {quoted(shorten(item.source, 30))}")
    if item.fields.get("project"):
        details.append(f"project {quoted(shorten(str(item.fields['project']), 30))}")
    when = ", ".join(details)

    title = quoted(shorten(item.title, width))
    if item.type == "draft":
        summary = field("summary") if item.fields.get("name") else ""
        return f"Draft {title} ({when}){summary and f': {summary}'}"
    if item.type == "result":
        task = field("task_id") if item.fields.get("subject") else ""
        return f"Result{task and f' {task}'} ({when}): {title}"
    kind = field("kind") if item.fields.get("kind") != "other" else ""
    where = field("where")
    label = "Past action" if has_ended else "Pending"
    return f"{label}{kind and f' {kind}'} ({when}): {title}{where and f' in {where}'}"
