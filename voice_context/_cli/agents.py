"""The commands that set up a coding agent, and those that it then runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._base.errors import InputError, VoiceContextError
from voice_context._base.locate import find_state_directory
from voice_context._cli.common import DirOption, open_context, print_line

if TYPE_CHECKING:
    from voice_context._agents.setup.plan import Plan


def init(
    claude: Annotated[bool, typer.Option("--claude", help="For Claude Code.")] = False,
    codex: Annotated[bool, typer.Option("--codex", help="For Codex CLI.")] = False,
    gemini: Annotated[bool, typer.Option("--gemini", help="For Gemini CLI.")] = False,
    opencode: Annotated[bool, typer.Option("--opencode", help="For opencode.")] = False,
    hermes: Annotated[bool, typer.Option("--hermes", help="For Hermes Agent.")] = False,
    local: Annotated[bool, typer.Option("--local", help="Change no file that git tracks.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Undo it. The state stays.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    project: Annotated[
        str | None,
        typer.Option(help="A label for its items. Default: the folder's name, if DIR is shared."),
    ] = None,
    directory: DirOption = None,
) -> None:
    """Set this project up so that its coding agents keep the context current."""
    from voice_context._agents.registry import AGENTS
    from voice_context._agents.setup.agents import detect
    from voice_context._agents.setup.plan import Plan
    from voice_context._agents.setup.project import choose_target
    from voice_context._api.upkeep import prepare

    root = Path.cwd()
    named = {
        "claude": claude,
        "codex": codex,
        "gemini": gemini,
        "opencode": opencode,
        "hermes": hermes,
    }
    agents = [AGENTS[name] for name, is_named in named.items() if is_named]
    agents = agents or (list(AGENTS.values()) if remove else detect(root))
    if not agents:
        raise InputError(
            "Found no coding agent on the PATH, in this folder or in your home folder. "
            "Name yours with --claude, --codex or --gemini, or with --opencode or --hermes."
        )
    target = choose_target(root, directory, project)
    plan = Plan(target, local=local)
    (plan.remove if remove else plan.install)(agents)
    if not dry_run:
        if not remove:
            with open_context(target.directory) as ctx:
                prepare(ctx)
        plan.apply()
    _print_changes(plan, dry_run)

    if dry_run:
        print_line("This was a dry run: nothing was written.")
    elif not remove:
        label = f', with items labelled "{target.project}"' if target.project else ""
        print_line(f"The state is in {target.directory}{label}.")
        if Path(find_state_directory()).resolve() != target.directory.resolve():
            print_line("Commands that you type need --dir or VOICE_CONTEXT_DIR to find it.")
        for agent in agents:
            print_line(f"Next, for {agent.title}: {agent.next_step}.")
        print_line("Then run `voice-context talk` to speak with a model that follows the work.")
        if plan.changes and not local:
            print_line("These files name paths of this machine. --local keeps them out of git.")
    elif target.directory.is_dir():
        print_line(f"The state in {target.directory} was kept.")


def _print_changes(plan: "Plan", dry_run: bool) -> None:
    for file in plan.changes:
        verb = "create" if file.original is None else "delete" if file.text is None else "update"
        done = f"Would {verb}" if dry_run else f"{verb.capitalize()}d"
        print_line(f"{done} {plan.shown(file.name)}")
    if not plan.changes:
        print_line("Nothing to change.")
    for notice in plan.notices:
        print_line(notice)


def hook(
    agent: Annotated[
        str, typer.Argument(metavar="AGENT", help="claude, codex, gemini, opencode or hermes.")
    ],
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

    options = {"--dir": directory, "--project": project, "--root": root}
    entry.main([agent, *(f"{name}={value}" for name, value in options.items() if value)])


def mcp(
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Offer no writers, as suits a voice host.")
    ] = False,
    project: Annotated[str | None, typer.Option(help="A label for the items written.")] = None,
    directory: DirOption = None,
) -> None:
    """Serve the context to an MCP client over standard input and output."""
    import asyncio

    from voice_context._base.extras import install_command

    try:
        from voice_context._mcp.server import serve
    except ImportError as error:
        if not (error.name or "").startswith("mcp"):
            raise
        remedy = f"run `{install_command('mcp')}`"
        raise VoiceContextError(f"The MCP SDK is missing or too old: {remedy}.") from None

    with open_context(directory, project=project) as ctx:
        asyncio.run(serve(ctx, read_only=read_only))
