"""The full-screen view of `watch`. Stored text only ever goes into `Text`, never into markup."""

import signal
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from voice_context._api.context import VoiceContext
from voice_context._api.views import last_seq, window_of
from voice_context._base.agent_status import current_statuses
from voice_context._base.limits import CLOCK_SKEW_SECONDS, STALE_SECONDS
from voice_context._base.records import Event, Item, Window
from voice_context._base.text import printable
from voice_context._base.times import spoken_age, utc_now
from voice_context._cli.common import command
from voice_context._cli.wording import HEADINGS, describe_agent, describe_event, describe_item

_FEED_EVENTS = 100
_NOTES = 3
_LINES_PER_EVENT = 3
_LABEL_WIDTH = 10
_BORDER_LINES = 2
_NARROW_COLUMNS = 60
_COLOURS = {
    "action": "yellow",
    "agent": "blue",
    "note": "white",
    "draft": "cyan",
    "result": "green",
    "tool_call": "magenta",
    "injection": "magenta",
    "paused": "yellow",
    "problem": "red",
}

Row = tuple[Text, Text, Text]


def show_live(ctx: VoiceContext, after: int | None, console: Console) -> None:
    """Redraw on every event, and every second for the ages, until interrupted."""
    feed: deque[Event] = deque(maxlen=_FEED_EVENTS)
    if after is None:
        after = max(0, last_seq(ctx) - _FEED_EVENTS)

    def frame() -> RenderableType:
        return render(console, ctx.directory, window_of(ctx), tuple(feed), utc_now())

    # Being killed must give the terminal back, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Live(console=console, get_renderable=frame, screen=True, refresh_per_second=1) as live:
        for event in ctx.watch(after):
            feed.append(event)
            if event.seq >= last_seq(ctx):  # Draw a backlog once, not once per event.
                live.refresh()


def render(
    console: Console, directory: Path, window: Window, feed: Sequence[Event], now: datetime
) -> RenderableType:
    """One frame. Where the terminal is short, the feed gives way first and the action last."""
    top = [_header(directory, window)]
    if window.problem:
        top += _wrapped(console, Text(printable(window.problem), "red"), console.width)
    room = console.height - len(top) - _BORDER_LINES
    rows = _context_rows(window, now, narrow=console.width < _NARROW_COLUMNS)
    if len(rows) > room > 1:
        rows[room - 1 :] = [(Text(), Text(f"and {len(rows) - room + 1} more", "dim"), Text())]
    panels = [_panel("Context", rows)]
    if (room := room - len(rows) - _BORDER_LINES) > 0:
        panels.append(_panel("Activity, newest first", _feed_rows(console, feed, now, room)))
    return Group(*top, *panels)


def _header(directory: Path, window: Window) -> Text:
    state = (" PAUSED ", "black on yellow") if window.paused else ("watching", "green")
    place = (f"{printable(str(directory))}  Ctrl-C quits", "dim")
    name = ("voice-context", "bold")
    return Text.assemble(" ", name, "  ", state, "  ", place, no_wrap=True, overflow="ellipsis")


def _panel(title: str, rows: list[Row]) -> Panel:
    grid = Table.grid(padding=(0, 1), expand=True)
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True, ratio=1)
    grid.add_column(no_wrap=True, justify="right")
    for row in rows:
        grid.add_row(*row)
    return Panel(grid, title=Text(title, "bold"), title_align="left", border_style="bright_black")


def _context_rows(window: Window, now: datetime, *, narrow: bool) -> list[Row]:
    statuses = current_statuses(window.agents, now)
    if not (window.items or window.notes or statuses):
        hints = ("Nothing here yet. In another terminal, try:", command('draft "Draft A"'))
        return [(Text(), Text(hints[0]), Text()), (Text(), Text(hints[1], "cyan"), Text())]
    rows: list[Row] = []

    def add(kind: str, heading: str, entries: list[tuple[tuple[str, str], Text]]) -> None:
        label = Text(heading[0] if narrow else heading, f"bold {_COLOURS[kind]}")
        if not entries and kind in HEADINGS:
            rows.append((label, Text("none", "dim"), Text()))
        for (title, details), age in entries:
            rows.append((label, Text.assemble(title, "  ", (details, "dim")), age))
            label = Text()

    def listed(items: Sequence[Item]) -> list[tuple[tuple[str, str], Text]]:
        return [(describe_item(item.type, item.fields), _item_age(item, now)) for item in items]

    add("action", "Pending", listed(window.waiting))
    add("agent", "Agents", [(describe_agent(s.to_json()), _age(s.since, now)) for s in statuses])
    add("draft", "Drafts", listed(window.of("draft")[::-1]))
    add("result", "Results", listed(window.of("result")[::-1]))
    add("note", "Notes", listed(window.notes[::-1][:_NOTES]))
    return rows


def _feed_rows(console: Console, feed: Sequence[Event], now: datetime, room: int) -> list[Row]:
    if not feed:
        return [(Text(), Text("Writes, tool answers and injections appear here.", "dim"), Text())]
    width = max(10, console.width - _LABEL_WIDTH - len("| 59 minutes ago   |"))
    rows: list[Row] = []
    for event in reversed(feed):
        name, text = describe_event(event)
        label = Text(name, _COLOURS.get(event.kind, "blue"))
        label.truncate(_LABEL_WIDTH, overflow="ellipsis")
        first, *rest = _wrapped(console, Text(text), width)
        rows.append((label, first, _age(event.at, now)))
        rows += [(Text(), line, Text()) for line in rest]
        if len(rows) >= room:
            break
    return rows[:room]


def _wrapped(console: Console, text: Text, width: int) -> list[Text]:
    # Cut first: wrapping all of a very long turn would stall the view.
    lines = list(text[: width * (_LINES_PER_EVENT + 1)].wrap(console, width))
    if len(lines) > _LINES_PER_EVENT:
        last = lines[_LINES_PER_EVENT - 1]
        last.truncate(width - 1)
        last.append("…")
    return lines[:_LINES_PER_EVENT] or [text]


def _item_age(item: Item, now: datetime) -> Text:
    is_stale = item.type != "note" and (now - item.at).total_seconds() >= STALE_SECONDS
    return Text.assemble(("stale " if is_stale else "", "bold red"), _age(item.at, now))


def _age(moment: datetime, now: datetime) -> Text:
    seconds = (now - moment).total_seconds()
    if seconds < -CLOCK_SKEW_SECONDS:
        return Text("age unknown", "dim")
    return Text(f"{max(0, int(seconds))}s ago" if seconds < 60 else spoken_age(seconds), "dim")
