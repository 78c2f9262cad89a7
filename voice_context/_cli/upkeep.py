"""Commands that move, clear and erase history."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from voice_context._cli.common import DirOption, open_context, print_line, read_time
from voice_context._errors import InputError


def reset(directory: DirOption = None) -> None:
    """Start with a clean slate. History stays searchable."""
    with open_context(directory) as ctx:
        ctx.reset()
    print_line("The window is empty. History is kept; `forget` erases.")


def forget(
    id: Annotated[str | None, typer.Argument(help="One record, with all its versions.")] = None,
    session: Annotated[str | None, typer.Option(help="One conversation.")] = None,
    before: Annotated[
        datetime | None,
        typer.Option(
            "--before", "--older-than", parser=read_time, metavar="TIME", help="Such as 30d."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    directory: DirOption = None,
) -> None:
    """Erase records for good."""
    from voice_context._store.forgetting import Selection, count

    with open_context(directory) as ctx:
        found = count(ctx._store, Selection(id, session, before))
        if not found and id is not None:
            raise InputError(f"No record has the id {id!r:.80}. `search` and `recent` show ids.")
        if not yes and not typer.confirm(f"Erase {_records(found)} for good?", err=True):
            raise InputError("Nothing was erased.")
        print_line(f"Erased {_records(ctx.forget(id, session=session, before=before))}.")


def export(
    file: Annotated[Path | None, typer.Argument(help="Default: standard output.")] = None,
    directory: DirOption = None,
) -> None:
    """Write all of history as JSON Lines."""
    import orjson

    from voice_context._store import exporting

    with open_context(directory) as ctx, ExitStack() as stack:
        output = sys.stdout.buffer
        if file and str(file) != "-":
            if file.resolve().parent == ctx.directory.resolve() and file.exists():
                raise InputError(f"{file} is in the state directory. Choose another name.")
            output = stack.enter_context(
                open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600))
            )
        show, total = stack.enter_context(_progress("Exporting")), 0
        for done, line in enumerate(exporting.export(ctx._store)):
            output.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))
            show(done, total := total if done else line["lines"])
        output.flush()
    print_line(f"Exported {total + 1:,} lines.", err=True)


def import_(
    file: Annotated[Path, typer.Argument(help="An export, or - for standard input.")],
    directory: DirOption = None,
) -> None:
    """Add an export to this history. What is already here is skipped."""
    import shutil
    import tempfile

    from voice_context._store.importing import import_file

    with open_context(directory) as ctx, ExitStack() as stack:
        if str(file) == "-" or file.is_fifo():  # It is read twice: to check, then to store.
            source = sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
            file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
            with file.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        added = import_file(ctx._store, file, stack.enter_context(_progress("Importing")))
    print_line(f"Imported {_records(added)}.")


def _records(count: int) -> str:
    return f"{count:,} record{'s' * (count != 1)}"


@contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
