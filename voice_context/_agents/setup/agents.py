"""Where each coding agent keeps its settings."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Agent:
    name: str
    title: str
    instruction_files: tuple[str, ...]
    """The usual file, then the personal one if the agent has such a thing."""
    hook_files: tuple[str, ...]
    mcp_file: str
    timeout: int
    """For a hook, in the agent's own unit."""
    approval: str

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.instruction_files, *self.hook_files, self.mcp_file)


AGENTS = (
    Agent(
        name="claude",
        title="Claude Code",
        instruction_files=("CLAUDE.md", "CLAUDE.local.md"),
        hook_files=(".claude/settings.json", ".claude/settings.local.json"),
        mcp_file=".mcp.json",
        timeout=15,
        approval="restart it, and approve the MCP server if it asks",
    ),
    Agent(
        name="codex",
        title="Codex CLI",
        # AGENTS.override.md is no personal file: it would hide the project's own instructions.
        instruction_files=("AGENTS.md",),
        hook_files=(".codex/hooks.json",),
        mcp_file=".codex/config.toml",
        timeout=15,
        approval="restart it, trust this project, then trust the hooks with /hooks",
    ),
    Agent(
        name="gemini",
        title="Gemini CLI",
        instruction_files=("GEMINI.md",),
        hook_files=(".gemini/settings.json",),
        mcp_file=".gemini/settings.json",
        timeout=15_000,
        approval="restart it, and trust this folder and its hooks if it asks",
    ),
)


def detect(root: Path) -> list[Agent]:
    """The agents that are on the PATH, or have left files in the project or the home folder."""
    return [agent for agent in AGENTS if shutil.which(agent.name) or _has_traces(agent, root)]


def _has_traces(agent: Agent, root: Path) -> bool:
    folder = f".{agent.name}"
    home = Path(os.path.expanduser("~"))
    traces = (root / folder, root / agent.instruction_files[0], home / folder)
    return any(os.path.exists(trace) for trace in traces)
