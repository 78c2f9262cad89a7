"""The command lines that we give to agents, and how to know them again."""

import os
import shlex
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Self

NAME = "voice-context"


@dataclass(frozen=True)
class Target:
    """One project, and where its agents write."""

    program: tuple[str, ...]
    root: Path
    directory: Path
    project: str | None = None

    @property
    def label(self) -> list[str]:
        return ["--project", self.project] if self.project else []

    def hook_command(self, agent: str) -> str:
        places = ["--dir", self.directory.as_posix(), "--root", self.root.as_posix()]
        line = shlex.join([*self.program, "hook", agent, *places, *self.label])
        # Agents may expand $NAME in their settings before a shell sees the quotes. Every $ is
        # inside single quotes here, so an empty pair parts it from the name and changes nothing.
        return line.replace("$", "$''")

    @classmethod
    def from_hook_command(cls, command: object) -> Self | None:
        """None unless `hook_command` could have written it."""
        try:
            words = shlex.split(command) if isinstance(command, str) else []
            at = words.index("hook")
            options = dict(zip(words[at + 2 :: 2], words[at + 3 :: 2], strict=True))
            root, directory = Path(options["--root"]), Path(options["--dir"])
        except (ValueError, KeyError):
            return None
        if not _is_our_program(words[:at]):
            return None
        return cls(tuple(words[:at]), root, directory, options.get("--project"))

    def mcp_entry(self) -> dict[str, object]:
        arguments = [*self.program[1:], "mcp", "--dir", self.directory.as_posix(), *self.label]
        return {"command": self.program[0], "args": arguments}


def is_our_mcp_entry(entry: object) -> bool:
    """Whether `mcp_entry` could have written it. Any other is the user's own."""
    match entry:
        case {"command": str(command), "args": [*start, "mcp", "--dir", _]} | {
            "command": str(command),
            "args": [*start, "mcp", "--dir", _, "--project", _],
        }:
            return os.path.isabs(command) and _is_our_program([command, *start])
    return False


def _is_our_program(words: list[str]) -> bool:
    if len(words) == 1:
        return PurePath(words[0]).stem == NAME
    return words[1:] == ["-m", "voice_context"]


def installed_program() -> tuple[str, ...]:
    """How to run this installation. Links stay: resolving them would leave its environment."""
    script = Path(sysconfig.get_path("scripts"), NAME + (".exe" if os.name == "nt" else ""))
    for path in (Path(os.path.abspath(sys.argv[0])), script):
        if path.stem == NAME and path.is_file() and os.access(path, os.X_OK):
            return (path.as_posix(),)
    return (Path(sys.executable).as_posix(), "-m", "voice_context")
