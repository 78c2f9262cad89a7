"""Commands that pause, move, clear and erase history."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated

import orjson
import typer

from voice_context._base.errors import InputError
from voice_context._base.files import replacing
from voice_context._cli.common import (
    DatabaseOption,
    DirOption,
    choose,
    command,
    open_context,
    open_stored,
    print_line,
    read_time,
)
from voice_context._cli.wording import counted

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def pause(directory: DirOption = None) -> None:
    """Stop injecting context and recording talk."""
    with open_stored(directory) as ctx:
        ctx.pause()
    print_line(f"Paused: nothing is injected and no talk is recorded until `{command('resume')}`.")


def resume(directory: DirOption = None) -> None:
    """Inject context and record talk again."""
    with open_stored(directory) as ctx:
        ctx.resume()
    print_line("Resumed.")


def reset(directory: DirOption = None) -> None:
    """Start with a clean slate. History stays searchable."""
    with open_stored(directory) as ctx:
        ctx.reset()
    print_line("The window is empty. History is kept; `forget` erases.")


def compact(
    learn: Annotated[bool, typer.Option("--learn", help="As if learn_notes were set.")] = False,
    directory: DirOption = None,
) -> None:
    """Summarise the talk that is due, and with learn_notes learn from it, however old it is."""
    from voice_context._api.upkeep import calls_to_learn

    with open_stored(directory, learn_notes=learn or None) as ctx:
        done, left = ctx.compact(), calls_to_learn(ctx)
    print_line(f"Read {counted(done, 'piece')} of talk.")
    if left:
        print_line(f"Still to be learned from: {counted(left, 'call')}.")


def forget(
    id: Annotated[str | None, typer.Argument(help="One record, with all its versions.")] = None,
    session: Annotated[str | None, typer.Option(help="One conversation.")] = None,
    before: Annotated[
        datetime | None, typer.Option(parser=read_time, metavar="TIME", help="Such as 30d.")
    ] = None,
    yes: Yes = False,
    directory: DirOption = None,
) -> None:
    """Erase records for good."""
    from voice_context._api.upkeep import count_to_forget

    with open_stored(directory) as ctx:
        found = count_to_forget(ctx, id, session, before)
        if not found and id is not None:
            raise InputError(f"No record has the id {id!r:.80}. `search` and `recent` show ids.")
        _ask(f"Erase {counted(found, 'record')} for good?", yes)
        erased = ctx.forget(id, session=session, before=before)
    print_line(f"Erased {counted(erased, 'record')}.")


def erase(
    person: Annotated[str, typer.Argument(help="Their name, as in tokens and `person=`.")],
    yes: Yes = False,
    directory: DirOption = None,
    database: DatabaseOption = None,
) -> None:
    """Erase a person for good, even during their call."""
    from voice_context._api.upkeep import erase_person

    choose(person=person, database=database)
    with open_stored(directory) as ctx:
        _ask(f"Erase all of {person!r:.80} for good?", yes)
        print_line(f"Erased {counted(erase_person(ctx), 'record')}.")


def export(
    file: Annotated[Path | None, typer.Argument(help="Default: standard output.")] = None,
    directory: DirOption = None,
) -> None:
    """Write one memory's whole history as JSON Lines."""
    from voice_context._api.upkeep import export_lines, named_people_beside

    with open_stored(directory) as ctx, ExitStack() as stack:
        output: IO[bytes] = sys.stdout.buffer
        if file and str(file) != "-":
            if file.resolve().parent == ctx.directory.resolve() and file.exists():
                raise InputError(f"{file} is in the state directory. Choose another name.")
            is_device = file.exists() and not file.is_file()
            output = stack.enter_context(file.open("wb") if is_device else replacing(file))
        show, total = stack.enter_context(_progress("Exporting")), 0
        for done, line in enumerate(export_lines(ctx, file)):
            output.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))
            if done == 0:  # The header says how many lines follow.
                total = line["lines"]
            show(done, total)
        output.flush()
        others = named_people_beside(ctx)
    print_line(f"Exported {total + 1:,} lines.", err=True)
    if others:
        print_line(f"Named people ({others:,}) are not in it. Export each with --person.", err=True)


def import_(
    file: Annotated[
        Path, typer.Argument(help="An export, turns as JSON, or - for standard input.")
    ],
    directory: DirOption = None,
) -> None:
    """Add an export to this history. What is already here is skipped."""
    import tempfile

    from voice_context._api.upkeep import calls_to_learn, import_from

    with open_context(directory) as ctx, ExitStack() as stack:
        if str(file) == "-" or file.is_fifo():  # It is read twice: to check, then to store.
            source = sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
            file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
            with file.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        done = import_from(ctx, file, stack.enter_context(_progress("Importing")))
        due = calls_to_learn(ctx)
    print_line(f"Imported {counted(done.new, 'record')}.")
    if due:
        print_line(f"Run `{command('compact')}` to learn from {counted(due, 'call')}.")
    if done.blank:
        print_line(f"Skipped {counted(done.blank, 'blank turn')}.")
    if done.forgotten:
        print_line(
            f"Skipped {counted(done.forgotten, 'record')} that a forget or retention here has "
            "covered, and the export's log. To bring them back, remove the export's first line."
        )


def restore(
    backup: Annotated[Path, typer.Argument(help="An export, or a copy of journal.sqlite3.")],
    directory: DirOption = None,
) -> None:
    """Put a backup in place of a damaged or lost journal. A sidecar may keep running."""
    from voice_context._api.upkeep import restore_from

    with open_context(directory) as ctx, _progress("Restoring") as show:
        old, forgotten = restore_from(ctx, backup, show)
    print_line(f"Restored from {backup}.")
    if forgotten:
        print_line(f"Left out {counted(forgotten, 'record')} that you have forgotten since.")
    if old:
        advice = "Delete it when done. If it is damaged, the next forget or retention deletes it."
        print_line(f"The old journal is now {old}. {advice}")


def _ask(question: str, yes: bool) -> None:
    if not yes and not typer.confirm(question, err=True):
        raise InputError("Nothing was erased.")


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
