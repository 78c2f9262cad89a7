"""Commands that record drafts, actions and results."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._cli.common import (
    DirOption,
    JsonOption,
    open_context,
    print_json,
    print_line,
    read_time,
)
from voice_context._errors import InputError
from voice_context._limits import GIVEN_TEXT_CHARS
from voice_context._text import decode, shorten

if TYPE_CHECKING:
    from voice_context import Item


At = Annotated[
    datetime | None,
    typer.Option(parser=read_time, metavar="TIME", help="When it happened. Default: now."),
]
Source = Annotated[str | None, typer.Option(help="Who is writing.")]
Key = Annotated[str | None, typer.Option(help="A repeat with the same key records nothing.")]
Project = Annotated[str | None, typer.Option(help="A label, where projects share a directory.")]
FullText = Annotated[str | None, typer.Option(help="The full text, or - to read standard input.")]
ActionId = Annotated[str | None, typer.Option(help="Only if this action is the pending one.")]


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
    with open_context(directory, project) as ctx:
        item = ctx.add_draft(name, summary, path, _given(text), at=at, source=source, key=key)
    _confirm("Draft" if item.version == 1 else f"Draft, version {item.version}", item, as_json)


def close(
    name: Annotated[str, typer.Argument(help="The draft's name or id.")],
    at: At = None,
    source: Source = None,
    key: Key = None,
    project: Project = None,
    as_json: JsonOption = False,
    directory: DirOption = None,
) -> None:
    """Take a draft out of the active list. History keeps it."""
    with open_context(directory, project) as ctx:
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
    with open_context(directory, project) as ctx:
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
    with open_context(directory, project) as ctx:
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
    with open_context(directory, project) as ctx:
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
    with open_context(directory, project) as ctx:
        item = ctx.add_result(subject, task_id, _given(text), at=at, source=source, key=key)
    _confirm("Result", item, as_json)


def _given(text: str | None) -> str | None:
    if text != "-":
        return text
    most = 4 * GIVEN_TEXT_CHARS  # A character takes up to four bytes.
    data = sys.stdin.buffer.read(most + 1)
    if len(data) > most:
        raise InputError(f"The text is over {GIVEN_TEXT_CHARS:,} characters. Send less of it.")
    return decode(data)


def _confirm(label: str, item: "Item", as_json: bool) -> None:
    if as_json:
        print_json(item.to_json())
    else:
        print_line(f"{label}: {shorten(item.title, 80)} ({item.id})")


def _confirm_ending(item: "Item | None", id: str | None, as_json: bool) -> None:
    if item:
        _confirm(item.status.capitalize(), item, as_json)
    elif as_json:
        print_json(None)
    else:
        print_line(f"{id} is not pending; nothing changed." if id else "Nothing was pending.")
