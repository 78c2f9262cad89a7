"""What every command shares. Importing it must stay cheap: `--help` does."""

import re
from contextvars import ContextVar
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._text import printable
from voice_context._times import parse_time, utc_now

if TYPE_CHECKING:
    from voice_context import VoiceContext

DirOption = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        metavar="DIR",
        help="The state directory. Default: $VOICE_CONTEXT_DIR, the nearest one, or ./state.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# A `--dir` that came before the command's name.
leading_directory: ContextVar[Path | None] = ContextVar("leading_directory", default=None)


def open_context(directory: Path | None, project: str | None = None) -> "VoiceContext":
    from voice_context import VoiceContext

    return VoiceContext(directory or leading_directory.get(), project=project)


def read_time(text: str) -> datetime:
    """A time as people write it, or an age such as `90m`, `2h` or `7d`."""
    if age := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([mhd])", text.strip().lower()):
        return utc_now() - timedelta(minutes=float(age[1]) * {"m": 1, "h": 60, "d": 1440}[age[2]])
    if moment := parse_time(text):
        return moment
    raise typer.BadParameter(
        f"Cannot read {text!r:.80}. Give a time like 2026-05-13T17:02:11Z, or an age like 2h."
    )


def print_line(text: str, *, err: bool = False) -> None:
    """Print one flushed line, in which stored text cannot act on the terminal."""
    typer.echo(printable(text), err=err)


def print_json(value: object, *, indent: int | None = None) -> None:
    import json

    # ASCII escapes are valid in every encoding, and leave nothing for a terminal to interpret.
    typer.echo(json.dumps(value, indent=indent))
