"""Commands that show the context."""

import sys
from typing import Annotated

import typer

from voice_context._cli.common import DirOption, JsonOption, open_context, print_json, print_line
from voice_context._cli.wording import describe_event, describe_reply
from voice_context._errors import StoreError
from voice_context._times import iso


def recent(as_json: JsonOption = False, directory: DirOption = None) -> None:
    """Show what the voice model gets from its recent_context tool."""
    with open_context(directory) as ctx:
        reply = ctx.recent_context()
    if as_json:
        print_json(reply, indent=2)
    else:
        for line in describe_reply(reply):
            typer.echo(line)
    if "error" in reply:
        raise StoreError(reply["error"])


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
