"""A project as `init` finds it: what is installed, where its state belongs, and what git tracks."""

import os
import re
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from voice_context._agents.hook.failures import LOG_FILE
from voice_context._agents.registry import AGENTS, Agent
from voice_context._agents.setup.agents import NAME, Hook, Target, hook_files, our_hooks
from voice_context._agents.setup.editing import TextFile
from voice_context._agents.setup.labels import default_label
from voice_context._base.errors import InputError
from voice_context._base.locate import JOURNAL_FILE, PERSON_PREFIX, STATE_FILE, find_state_directory
from voice_context._base.text import checked_label


def hooks_in(path: Path, agent: Agent) -> list[Hook]:
    """Raises OSError or ValueError if the file is there but cannot be used."""
    return our_hooks(TextFile(path).text or "", agent)


def installed_targets(root: Path, agent: Agent) -> list[Target]:
    """Those of its hooks, the personal file's first."""
    targets = []
    for name in reversed(hook_files(agent)):
        with suppress(OSError, ValueError, RecursionError):
            targets += [hook.target for hook in hooks_in(root / name, agent)]
    return targets


def choose_target(root: Path, directory: Path | None, project: str | None) -> Target:
    """What is not given stays as the last `init` had it."""
    installed = (target for agent in AGENTS.values() for target in installed_targets(root, agent))
    # Paths from before a move, or from a colleague's machine, are no guide.
    earlier = next((target for target in installed if target.root == root), None)
    if directory is None and earlier and not os.environ.get("VOICE_CONTEXT_DIR"):
        directory = earlier.directory
    chosen = directory or find_state_directory(str(root))
    directory = Path(os.path.abspath(os.path.expanduser(chosen)))
    # An earlier release gave the folder's name without looking whether another had it.
    if project is None and earlier and earlier.directory == directory:
        is_default = earlier.project == root.name
        project = default_label(root, directory) if is_default else earlier.project
    elif project is None and not directory.is_relative_to(root):
        project = default_label(root, directory)
    label = checked_label("project", project) if project else None
    return Target(_installed_program(), root, directory, label)


def _installed_program() -> tuple[str, ...]:
    """How to run this installation. Links stay: resolving them would leave its environment."""
    script = Path(sysconfig.get_path("scripts"), NAME + (".exe" if os.name == "nt" else ""))
    for path in (Path(os.path.abspath(sys.argv[0])), script):
        if path.stem == NAME and path.is_file() and os.access(path, os.X_OK):
            return (path.as_posix(),)
    return (Path(sys.executable).as_posix(), "-m", "voice_context")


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
        has_people = any(directory.glob(f"{PERSON_PREFIX}*/{JOURNAL_FILE}"))
        if not names or has_people or names & {JOURNAL_FILE, STATE_FILE, LOG_FILE}:
            return
        problem = "already holds other files"
    advice = "Give the state a folder of its own: --dir .voice-context"
    raise InputError(f"{directory} {problem}. {advice}")


def is_tracked(path: Path) -> bool:
    folder = next(parent for parent in path.parents if parent.is_dir())
    return bool(_git(folder, "--literal-pathspecs", "ls-files", "--", str(path)))


def exclude_file(root: Path) -> Path | None:
    """The repository's untracked list of ignore rules; None outside a repository."""
    found = _git(root, "rev-parse", "--git-path", "info/exclude")
    return root / found if found else None


def ignore_prefix(root: Path) -> str:
    """How an ignore rule names the project, which may be only a part of a repository."""
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", _git(root, "rev-parse", "--show-prefix"))


def _git(folder: Path, *arguments: str) -> str:
    if not any(os.path.exists(each / ".git") for each in (folder, *folder.parents)):
        return ""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except FileNotFoundError:
        raise InputError("git is needed to tell which files are tracked. Install it.") from None
    except subprocess.CalledProcessError as error:
        reason = os.fsdecode(error.stderr).strip()
        raise InputError(f"git cannot tell which files are tracked: {reason}") from None
    return os.fsdecode(done.stdout).removesuffix("\n")
