"""The list of commands. Each imports what it needs when it runs, so that start-up stays fast."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from voice_context._cli import agents, demo, doctor, records, serve, talk, tokens, upkeep
from voice_context._cli.common import (
    DatabaseOption,
    DirOption,
    PersonOption,
    choose,
    chosen_settings,
)

_COMMANDS: dict[str, list[Callable[..., object]]] = {
    "Start here": [demo.demo, agents.init, talk.talk, serve.serve],
    "Write": [
        records.draft,
        records.close,
        records.pending,
        records.done,
        records.cancel,
        records.result,
        records.note,
    ],
    "Read": [records.recent, records.list_, records.search, records.history, records.watch],
    "Voice": [upkeep.pause, upkeep.resume, upkeep.reset],
    "Run by coding agents": [agents.hook, agents.mcp],
    "Upkeep": [
        doctor.doctor,
        upkeep.compact,
        upkeep.export,
        upkeep.import_,
        upkeep.restore,
        upkeep.forget,
    ],
    "Many people": [tokens.token, upkeep.erase],
}
_BY_SETTINGS_ONLY = ("demo", "init", "hook")
_WITHOUT_PERSON_OPTION = (*_BY_SETTINGS_ONLY, "token", "erase")


class _Group(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:
            # Typer checks choices with pydantic, and passes its prefix on.
            error.message = error.message.removeprefix("Value error, ")
            raise


app = typer.Typer(
    cls=_Group,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _for_any_person(command: Callable[..., object]) -> Callable[..., object]:
    """The command with `--person` and `--database` added."""

    @wraps(command)
    def run(person: PersonOption = None, database: DatabaseOption = None, **own: object) -> object:
        choose(person=person, database=database)
        return command(**own)

    run.__annotations__ = {"person": PersonOption, "database": DatabaseOption}  # Lost in `wraps`.
    added = list(signature(run, follow_wrapped=False).parameters.values())[:2]
    parameters = [*signature(command).parameters.values(), *added]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return run


for heading, commands in _COMMANDS.items():
    for command in commands:
        name = command.__name__.rstrip("_")
        register = app.command(name, rich_help_panel=heading)
        register(command if name in _WITHOUT_PERSON_OPTION else _for_any_person(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"voice-context {version('voice-context')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    invoked: typer.Context,
    directory: DirOption = None,
    person: PersonOption = None,
    database: DatabaseOption = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Session memory for live voice assistants."""
    chosen_settings.clear()
    choose(person=person, database=database)
    if chosen_settings and invoked.invoked_subcommand in _BY_SETTINGS_ONLY:
        raise typer.BadParameter("For hooks, put `person` and `database` in voice-context.toml.")
