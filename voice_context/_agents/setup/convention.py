"""What coding agents are told about writing. The text is in convention.md."""

import shlex
from importlib.resources import files
from string import Template

from voice_context._agents.setup.commands import NAME, Target
from voice_context._locate import STATE_FILE


def convention(target: Target | None = None) -> str:
    """With the commands for `target`; without one, as this repository's CLAUDE.md has it."""
    values = {"command": NAME, "label": "", "file": f"state/{STATE_FILE}"}
    if target:
        values = {
            "command": shlex.join([*target.program, "--dir", target.directory.as_posix()]),
            "label": "".join(f" {shlex.quote(word)}" for word in target.label),
            "file": (target.directory / STATE_FILE).as_posix(),
        }
    text = files("voice_context._agents.setup").joinpath("convention.md").read_text("utf-8")
    return Template(text).substitute(values)
