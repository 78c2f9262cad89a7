"""The list of commands. Each imports what it needs when it runs, so that start-up stays fast."""

from collections.abc import Callable
from typing import Annotated

import typer

from voice_context._cli import demo, doctor, hook, init, mcp, reading, serve, upkeep, voice, writing
from voice_context._cli.common import DirOption, leading_directory

_COMMANDS: dict[str, list[Callable[..., object]]] = {
    "Start here": [demo.demo, init.init, serve.serve],
    "Write": [
        writing.draft,
        writing.close,
        writing.pending,
        writing.done,
        writing.cancel,
        writing.result,
    ],
    "Read": [reading.recent, reading.search, reading.history, reading.watch],
    "Voice": [voice.pause, voice.resume, upkeep.reset],
    "Run by coding agents": [hook.hook, mcp.mcp],
    "Upkeep": [doctor.doctor, upkeep.export, upkeep.import_, upkeep.forget],
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for heading, commands in _COMMANDS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=heading)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"voice-context {version('voice-context')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    directory: DirOption = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Session memory for live voice assistants."""
    leading_directory.set(directory)
