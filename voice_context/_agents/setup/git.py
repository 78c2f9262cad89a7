"""What `--local` needs to know from git."""

import os
import re
import subprocess
from pathlib import Path

from voice_context._errors import InputError


def is_tracked(path: Path) -> bool:
    folder = next(parent for parent in path.parents if parent.is_dir())
    return bool(_git(folder, "--literal-pathspecs", "ls-files", "--", str(path)))


def exclude_file(root: Path) -> Path | None:
    """The repository's untracked list of ignore rules; None outside a repository."""
    found = _git(root, "rev-parse", "--git-path", "info/exclude")
    return root / found if found else None


def ignore_rule(root: Path, name: str) -> str:
    """The rule that matches only `root/name`, in a project that may be part of a repository."""
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", _git(root, "rev-parse", "--show-prefix") + name)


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
