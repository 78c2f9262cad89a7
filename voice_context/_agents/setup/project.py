"""What a project has installed, and which state directory it should use."""

import os
from contextlib import suppress
from pathlib import Path

from voice_context._agents.hook.failures import LOG_FILE
from voice_context._agents.setup.agents import AGENTS
from voice_context._agents.setup.commands import Target, installed_program
from voice_context._agents.setup.entries import Hook, our_hooks
from voice_context._agents.setup.jsontext import JsonText
from voice_context._agents.setup.textfile import TextFile
from voice_context._errors import InputError
from voice_context._locate import JOURNAL_FILE, STATE_FILE, find_state_directory
from voice_context._text import checked_label


def hooks_in(path: Path) -> list[Hook]:
    """Raises OSError or ValueError if the file is there but cannot be used."""
    return list(our_hooks(JsonText(TextFile(path).text or "")))


def installed_target(root: Path) -> Target | None:
    for name in (name for agent in AGENTS for name in reversed(agent.hook_files)):
        with suppress(OSError, ValueError, RecursionError):
            for hook in hooks_in(root / name):
                # Paths from before a move, or from a colleague's machine, are no guide.
                if hook.target.root == root:
                    return hook.target
    return None


def choose_target(root: Path, directory: Path | None, project: str | None) -> Target:
    """What is not given stays as the last `init` had it."""
    earlier = installed_target(root)
    if directory is None and earlier and not os.environ.get("VOICE_CONTEXT_DIR"):
        directory = earlier.directory
    directory = Path(
        os.path.abspath(os.path.expanduser(directory or find_state_directory(str(root))))
    )
    if project is None and earlier and earlier.directory == directory:
        project = earlier.project
    elif project is None and not directory.is_relative_to(root):
        project = root.name
    label = checked_label("project", project) if project else None
    return Target(installed_program(), root, directory, label)


def check_directory(target: Target) -> None:
    """Git is told to ignore the whole state directory, so it must not hold the user's work."""
    directory = target.directory
    if target.root.is_relative_to(directory.resolve()):
        problem = "holds the project itself"
    elif not directory.exists():
        return
    elif not directory.is_dir():
        problem = "is a file"
    else:
        names = {name for name in os.listdir(directory) if not name.startswith(".")}
        if not names or names & {JOURNAL_FILE, STATE_FILE, LOG_FILE}:
            return
        problem = "already holds other files"
    raise InputError(
        f"{directory} {problem}. Give the state a folder of its own: --dir .voice-context"
    )
