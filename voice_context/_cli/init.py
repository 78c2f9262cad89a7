"""`voice-context init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._cli.common import DirOption, leading_directory, open_context, print_line
from voice_context._errors import InputError
from voice_context._locate import find_state_directory

if TYPE_CHECKING:
    from voice_context._agents.setup.plan import Plan


def init(
    claude: Annotated[bool, typer.Option("--claude", help="For Claude Code.")] = False,
    codex: Annotated[bool, typer.Option("--codex", help="For Codex CLI.")] = False,
    gemini: Annotated[bool, typer.Option("--gemini", help="For Gemini CLI.")] = False,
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
    from voice_context._agents.setup.agents import AGENTS, detect
    from voice_context._agents.setup.plan import Plan
    from voice_context._agents.setup.project import choose_target

    root = Path.cwd()
    named = {"claude": claude, "codex": codex, "gemini": gemini}
    agents = [agent for agent in AGENTS if named[agent.name]]
    agents = agents or (list(AGENTS) if remove else detect(root))
    if not agents:
        raise InputError(
            "Found no coding agent on the PATH, in this folder or in your home folder. "
            "Name yours with --claude, --codex or --gemini."
        )
    target = choose_target(root, directory or leading_directory.get(), project)
    plan = Plan(target, local=local)
    (plan.remove if remove else plan.install)(agents)
    if not dry_run:
        if not remove:
            with open_context(target.directory) as ctx:
                ctx._store.prepare()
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
            print_line(f"Next, for {agent.title}: {agent.approval}.")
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
    for note in plan.notes:
        print_line(note)
