"""`hook`, for `--help`. Real calls leave `__main__` before the command-line library loads."""

from pathlib import Path
from typing import Annotated

import typer

from voice_context._cli.common import DirOption, leading_directory


def hook(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="claude, codex or gemini.")],
    directory: DirOption = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Label what is recorded with this project.")
    ] = None,
    root: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="The project's folder, where path patterns start."),
    ] = None,
) -> None:
    """Record a coding agent's event from standard input. `init` sets this up."""
    from voice_context._agents.hook import entry

    options = {"--dir": directory or leading_directory.get(), "--project": project, "--root": root}
    entry.main([agent, *(f"{name}={value}" for name, value in options.items() if value)])
