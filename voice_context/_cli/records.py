"""The commands that write drafts, actions, results and notes, and those that read them back."""

import json
import math
import sys
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from voice_context._base.errors import InputError, StoreError
from voice_context._base.limits import GIVEN_TEXT_CHARS
from voice_context._base.records import HitType, Item, Json, ListName
from voice_context._base.text import decode, shorten
from voice_context._base.times import iso
from voice_context._cli import wording
from voice_context._cli.common import (
    DirOption,
    command,
    open_context,
    open_stored,
    print_line,
    read_day,
    read_time,
)

At = Annotated[
    datetime | None,
    typer.Option(parser=read_time, metavar="TIME", help="When it happened. Default: now."),
]
Source = Annotated[str | None, typer.Option(help="Who is writing.")]
Key = Annotated[str | None, typer.Option(help="A repeat with the same key records nothing.")]
Project = Annotated[str | None, typer.Option(help="A label, where projects share a directory.")]
FullText = Annotated[str | None, typer.Option(help="The full text, or - to read standard input.")]
ActionId = Annotated[str | None, typer.Option(help="Only if this action is the pending one.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def draft(
    name: Annotated[str, typer.Argument(help="What the person calls it.")],
    summary: Annotated[str | None, typer.Option(help="What it is, in one sentence.")] = None,
    path: Annotated[str | None, typer.Option(help="Its file. The text is copied now.")] = None,
    text: FullText = None,
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Record a draft, or a new version of one."""
    with open_context(directory, project=project) as ctx:
        item = ctx.add_draft(name, summary, path, _given(text), at=at, source=source, key=key)
    _confirm("Draft" if item.version == 1 else f"Draft, version {item.version}", item, as_json)


def close(
    name: Annotated[str, typer.Argument(help="A draft's name, a note's topic, or an id.")],
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Close a draft or a note. History keeps it."""
    with open_stored(directory, project=project) as ctx:
        item = ctx.close_draft(name, at=at, source=source, key=key)
    _confirm("Closed", item, as_json)


def pending(
    what: Annotated[str, typer.Argument(help="What is waiting to be done.")],
    kind: Annotated[str, typer.Option(help="Free text; usually paste, review or other.")] = "other",
    where: Annotated[str | None, typer.Option(help="Where it is to be done.")] = None,
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Set the pending action. It supersedes the last one."""
    with open_context(directory, project=project) as ctx:
        item = ctx.set_pending(what, kind, where, at=at, source=source, key=key)
    _confirm("Pending" if item.status == "active" else item.status.capitalize(), item, as_json)


def done(
    id: ActionId = None,
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Mark the pending action as done."""
    with open_stored(directory, project=project) as ctx:
        item = ctx.clear_pending("done", id, at=at, source=source, key=key)
    _confirm_ending(item, id, as_json)


def cancel(
    id: ActionId = None,
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Mark the pending action as cancelled."""
    with open_stored(directory, project=project) as ctx:
        item = ctx.clear_pending("cancelled", id, at=at, source=source, key=key)
    _confirm_ending(item, id, as_json)


def result(
    subject: Annotated[str, typer.Argument(help="What was finished, in one sentence.")],
    task_id: Annotated[str | None, typer.Option(help="Your own id for the task.")] = None,
    text: FullText = None,
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Record finished work."""
    with open_context(directory, project=project) as ctx:
        item = ctx.add_result(subject, task_id, _given(text), at=at, source=source, key=key)
    _confirm("Result", item, as_json)


def note(
    text: Annotated[str, typer.Argument(help="A decision or lasting fact, in one sentence.")],
    topic: Annotated[str | None, typer.Option(help="It supersedes the last note on this.")] = None,
    pin: Annotated[
        bool, typer.Option("--pin", help="Always tell it, and keep it past retention.")
    ] = False,
    until: Annotated[
        date | None,
        typer.Option(parser=read_day, metavar="DATE", help="Its last day, such as 2027-05-14."),
    ] = None,
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Record a decision or lasting fact. It stands until it is superseded or closed."""
    with open_context(directory, project=project) as ctx:
        item = ctx.add_note(text, topic, pinned=pin, until=until, at=at, source=source, key=key)
    _confirm("Note" if item.status == "active" else f"Note, {item.status}", item, as_json)


def recent(
    about: Annotated[
        str | None, typer.Argument(help='Words to resolve, such as "the landlord email".')
    ] = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
    keywords: Annotated[
        str | None, typer.Option(help="Guesses at the item's own words, such as synonyms.")
    ] = None,
) -> None:
    """Show what the voice model gets from its recent_context tool."""
    with open_stored(directory) as ctx:
        reply = ctx.recent_context(about, keywords)
    _show(reply, wording.describe_reply(reply), as_json)
    if "error" in reply:
        raise StoreError(reply["error"])


def search(
    query: Annotated[str, typer.Argument(help="Plain words, or a whole question.")],
    limit: Annotated[int, typer.Option(help="The most hits to show.")] = 10,
    since: Annotated[
        datetime | None, typer.Option(parser=read_time, metavar="TIME", help="A time, or an age.")
    ] = None,
    until: Annotated[datetime | None, typer.Option(parser=read_time, metavar="TIME")] = None,
    session: Annotated[str | None, typer.Option(help="Only this conversation.")] = None,
    type: Annotated[HitType | None, typer.Option(help="Only records of this type.")] = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Search everything that was said and written."""
    with open_stored(directory) as ctx:
        hits = ctx.search(query, limit, since=since, until=until, session=session, type=type)
    _show([hit.to_json() for hit in hits], wording.describe_hits(hits), as_json)


def history(
    id: Annotated[str | None, typer.Argument(help="A summary, turn or item to open.")] = None,
    page: Annotated[int, typer.Option(min=1)] = 1,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Show the outline of all talk, or open one part of it."""
    from voice_context._api import views

    with open_stored(directory) as ctx:
        reply = views.history(ctx, id, page)
    _show(reply, wording.describe_history_reply(reply), as_json)


def list_(
    name: Annotated[
        Literal[ListName, "people"],
        typer.Argument(help="Which list. `told` is what the voice model was told."),
    ],
    search: Annotated[str, typer.Argument(help="For people: part of a name or number.")] = "",
    page: Annotated[int, typer.Option(min=1)] = 1,
    ended: Annotated[bool, typer.Option("--all", help="Also closed and replaced items.")] = False,
    session: Annotated[str | None, typer.Option(help="For turns and told: this call.")] = None,
    turn: Annotated[str | None, typer.Option(help="For told: up to this turn of a call.")] = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """List open drafts, notes, past calls, people and more, a page at a time."""
    from voice_context._api import views

    if (turn and name != "told") or (session and name not in ("turns", "told")):
        raise typer.BadParameter("--session goes with turns or told, and --turn with told.")
    if name == "turns" and not session:
        raise typer.BadParameter(f"Give --session. `{command('list calls')}` shows the ids.")
    if name == "people":
        reply = _people(directory, search, page)
        lines = wording.describe_people(reply, search)
    elif search:
        raise typer.BadParameter(f"Only people are found by a text. Use `{command('search')}`.")
    else:
        with open_stored(directory) as ctx:
            reply = views.listing(ctx, name, page, ended=ended, call=session, turn=turn)
        lines = wording.describe_list(name, reply)
    if page > reply["pages"]:  # Or a script that turns pages would never stop.
        raise typer.BadParameter(f"The last page is {reply['pages']}.", param_hint="--page")
    _show(reply, lines, as_json)


def _people(directory: Path | None, search: str, page: int) -> Json:
    from voice_context._api.people import Census, anonymous_problems

    with open_context(directory) as ctx:
        (census := Census(ctx)).go_round(math.inf)
        return census.listing(search, page) | {"anonymous_problems": anonymous_problems(ctx)}


def watch(
    after: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=sys.maxsize,
            metavar="SEQ",
            help="Start after this event number; 0 replays history.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    directory: DirOption = None,
) -> None:
    """Follow writes, tool answers and injections live."""
    from rich.console import Console

    from voice_context._cli.live_view import show_live

    console = Console()
    with open_stored(directory) as ctx:
        if not as_json and sys.stdout.isatty() and not console.is_dumb_terminal:
            show_live(ctx, after, console)
            return
        for event in ctx.watch(after):
            if as_json:
                _print_json(event.to_json())
            else:
                label, text = wording.describe_event(event)
                print_line(f"{event.seq} {iso(event.at)} {label}: {text}")


def _given(text: str | None) -> str | None:
    if text != "-":
        return text
    most = 4 * GIVEN_TEXT_CHARS  # A character takes up to four bytes.
    data = sys.stdin.buffer.read(most + 1)
    if len(data) > most:
        raise InputError(f"The text is over {GIVEN_TEXT_CHARS:,} characters. Send less of it.")
    return decode(data)


def _confirm(label: str, item: Item, as_json: bool) -> None:
    if as_json:
        _print_json(item.to_json())
    else:
        print_line(f"{label}: {shorten(item.title, 80)} ({item.id})")


def _confirm_ending(item: Item | None, id: str | None, as_json: bool) -> None:
    if item:
        _confirm(item.status.capitalize(), item, as_json)
    elif as_json:
        _print_json(None)
    else:
        print_line(f"{id} is not pending; nothing changed." if id else "Nothing was pending.")


def _show(reply: object, lines: Iterable[str], as_json: bool) -> None:
    if as_json:
        _print_json(reply, indent=2)
    else:
        for line in lines:
            typer.echo(line)


def _print_json(value: object, *, indent: int | None = None) -> None:
    # ASCII escapes are valid in every encoding, and leave nothing for a terminal to interpret.
    typer.echo(json.dumps(value, indent=indent))
