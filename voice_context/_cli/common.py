"""What every command shares. Importing it must stay cheap: `--help` does."""

from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._text import printable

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


def open_context(directory: Path | None) -> "VoiceContext":
    from voice_context import VoiceContext

    return VoiceContext(directory or leading_directory.get())


def print_line(text: str, *, err: bool = False) -> None:
    """Print one flushed line, in which stored text cannot act on the terminal."""
    typer.echo(printable(text), err=err)


def print_json(value: object, *, indent: int | None = None) -> None:
    import json

    # ASCII escapes are valid in every encoding, and leave nothing for a terminal to interpret.
    typer.echo(json.dumps(value, indent=indent))
