"""Commands that show the context."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from voice_context._cli.common import (
    DirOption,
    JsonOption,
    open_context,
    print_json,
    print_line,
    read_time,
)
from voice_context._cli.wording import describe_event, describe_history_reply, describe_reply
from voice_context._errors import StoreError
from voice_context._records import HitType
from voice_context._text import shorten
from voice_context._times import iso


def recent(
    about: Annotated[
        str | None, typer.Argument(help='Words to resolve, such as "the landlord email".')
    ] = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Show what the voice model gets from its recent_context tool."""
    with open_context(directory) as ctx:
        reply = ctx.recent_context(about)
    if as_json:
        print_json(reply, indent=2)
    else:
        for line in describe_reply(reply):
            typer.echo(line)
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
    with open_context(directory) as ctx:
        hits = ctx.search(query, limit, since=since, until=until, session=session, type=type)
    if as_json:
        print_json([hit.to_json() for hit in hits], indent=2)
        return
    for hit in hits:
        who = hit.speaker or ", ".join(filter(None, (hit.type, hit.status)))
        print_line(
            f"{hit.at.astimezone():%Y-%m-%d %H:%M} {hit.id} ({who}) {shorten(hit.text, 300)}"
        )
    if not hits:
        print_line("Nothing was found.")


def history(
    id: Annotated[str | None, typer.Argument(help="A summary, turn or item to open.")] = None,
    page: Annotated[int, typer.Option(min=1)] = 1,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Show the outline of all talk, or open one part of it."""
    from voice_context._voice.history import expand_history
    from voice_context._voice.outline import describe_history

    with open_context(directory) as ctx:
        arguments = {"id": id, "page": page}
        reply = expand_history(ctx._recall, arguments) if id else describe_history(ctx._store)
    if as_json:
        print_json(reply, indent=2)
    else:
        for line in describe_history_reply(reply):
            typer.echo(line)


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
    with open_context(directory) as ctx:
        if not as_json and sys.stdout.isatty() and not console.is_dumb_terminal:
            show_live(ctx, after, console)
            return
        for event in ctx.watch(after):
            if as_json:
                print_json(event.to_json())
            else:
                label, text = describe_event(event)
                print_line(f"{event.seq} {iso(event.at)} {label}: {text}")
