"""Work out every change in memory first, so that one bad file means that none is written."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel

from voice_context._agents.registry import AGENTS, Agent
from voice_context._agents.setup import project
from voice_context._agents.setup.agents import (
    COMMANDS,
    NAME,
    Entries,
    Target,
    files_of,
    plugin_files,
    without_ours,
)
from voice_context._agents.setup.editing import Block, LeftAlone, TextFile, appended
from voice_context._agents.setup.labels import claim_label
from voice_context._base.errors import InputError
from voice_context._base.extras import install_command
from voice_context._base.files import replacing
from voice_context._base.locate import SOLO_FILE

Edit = Callable[[str], str]

_SOLO = "While this file is here, every call on the sidecar's own URL gets this memory.\n"


class _Receipt(BaseModel):
    """What `--remove` cannot tell from the files. Without it, removal is only less exact."""

    folders: list[str] = []
    """The ones that `init` made."""
    originals: dict[str, str] = {}
    """Files that taking our entries out would not quite restore, such as a bare `{}`.

    Each is kept under a digest of what would be left, so it no longer applies after a user's edit.
    """


class Plan:
    """With `local`, no tracked file changes and git is told to overlook the files that we make."""

    def __init__(self, target: Target, *, local: bool) -> None:
        self.target, self._root, self._local = target, target.root, local
        self.notices: list[str] = []
        self._files: dict[str, TextFile] = {}
        self._receipt_path = target.directory / f".init-{_digest(target.root)}.json"
        self._receipt = _Receipt()
        with suppress(OSError, ValueError):
            self._receipt = _Receipt.model_validate(json.loads(self._receipt_path.read_bytes()))

    @property
    def changes(self) -> list[TextFile]:
        return [file for file in self._files.values() if file.changed]

    def shown(self, path: Path) -> str:
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)

    def install(self, agents: Sequence[Agent]) -> None:
        project.check_directory(self.target)
        # A rule inside the directory serves a shared one too, and outlasts `--remove`.
        self._edit(self.target.directory / ".gitignore", "the ignore rule", _ignore_everything)
        self._edit(self.target.directory / SOLO_FILE, "the solo setting", lambda _: _SOLO)
        has_mcp = bool(find_spec("mcp"))
        for agent in agents:
            self._install(Entries(agent, self.target, with_tools=has_mcp))
        if not has_mcp:
            remedy = f"run `{install_command('mcp')}`, then `init` again"
            self.notices.append(f"Skipped the MCP entry: {remedy}.")
        elif re.search(r"\$[\w{]", str(self.target.mcp_entry())):
            self.notices.append("An agent may read the $ in the MCP entry's paths as a variable.")
        if self._local:
            self._hide_from_git()

    def _install(self, ours: Entries) -> None:
        agent, choice = ours.agent, -1 if self._local else 0
        instructions = agent.instruction_files[choice]
        self._put(instructions, "the convention", ours.convention)
        is_new = not (self._root / instructions).exists()
        if agent.plugin and is_new and (self._root / "CLAUDE.md").exists():
            self.notices.append(f"{agent.title} now reads {instructions} in place of CLAUDE.md.")
        if agent.hook_files:
            self._put(agent.hook_files[choice], "the hooks", ours.hooks)
        if agent.mcp_file and ours.with_tools:
            # A server of the user's own under our name may have other tools behind these names.
            ours.with_tools = self._put(agent.mcp_file, "the MCP entry", ours.server)
        has_plugin = False
        for name, template in plugin_files(agent).items():
            has_plugin = self._put(name, "the plugin", partial(ours.plugin, template))

        is_allowed, what = False, "the permissions"
        match agent.allows_by:
            case "plugin":
                is_allowed = has_plugin
            case "rules":
                is_allowed = self._put(agent.hook_files[choice], what, ours.rules)
            case "policy" if self._put(agent.policy_file, what, ours.policy):
                is_allowed = self._put(agent.hook_files[choice], what, ours.policy_path)
            case "sandbox":
                what, directory = "the sandbox's writable root", self.target.directory
                is_shared = not directory.is_relative_to(self._root)
                if self._put(agent.mcp_file, what, ours.writable_root) and is_shared:
                    self.notices.append(f"{agent.title}'s sandbox may write to {directory}.")
        if is_allowed:
            tools = ", and the MCP tools that do the same" if ours.with_tools else ""
            self.notices.append(
                f"{agent.title} may run these of our commands without asking: "
                f"{', '.join(COMMANDS)}{tools}."
            )

    def remove(self, agents: Sequence[Agent]) -> None:
        # A global plugin may serve another project.
        agents = [agent for agent in agents if not self._serves_another(agent)]
        # CLAUDE.md is often a link to AGENTS.md, and the agent that stays still needs it.
        needed = {
            os.path.realpath(self._root / name)
            for agent in AGENTS.values()
            if agent not in agents and self._is_set_up(agent)
            for name in agent.instruction_files
        }
        for name in dict.fromkeys(name for agent in agents for name in files_of(agent)):
            if os.path.realpath(self._root / name) not in needed:
                self._take_out(self._root / name, partial(without_ours, name))
        with suppress(InputError):  # Without git, a leftover rule does no harm.
            self._hide_from_git()

    def apply(self) -> None:
        changes = self.changes
        if locked := [self.shown(file.name) for file in changes if not file.writable]:
            raise InputError(f"No permission to write {', '.join(locked)}. Nothing was changed.")
        for file in changes:
            folders = [str(folder) for folder in file.path.parents]
            self._receipt.folders += [each for each in folders if not os.path.exists(each)]
            file.save()
            for folder in folders:
                if file.text is None and folder in self._receipt.folders:
                    with suppress(OSError):  # It is not empty.
                        os.rmdir(folder)
                        self._receipt.folders.remove(folder)
        if changes and self.target.directory.is_dir():
            self._save_receipt()
        if self.target.project and self.target.directory.is_dir():
            claim_label(self._root, self.target.directory, self.target.project)

    def _save_receipt(self) -> None:
        if not (self._receipt.folders or self._receipt.originals):
            self._receipt_path.unlink(missing_ok=True)
        else:
            with replacing(self._receipt_path) as file:
                file.write(json.dumps(self._receipt.model_dump()).encode())

    def _is_set_up(self, agent: Agent) -> bool:
        has_hooks = bool(project.installed_targets(self._root, agent))
        return has_hooks and not self._serves_another(agent)

    def _serves_another(self, agent: Agent) -> bool:
        roots = {target.root for target in project.installed_targets(self._root, agent)}
        return agent.plugin_is_global and any(root.exists() for root in roots - {self._root})

    def _put(self, name: str, what: str, edit: Edit) -> bool:
        return self._edit(self._root / name, what, edit, partial(without_ours, name))

    def _edit(self, path: Path, what: str, edit: Edit, undo: Edit | None = None) -> bool:
        """False if the file was left alone."""
        with self._reporting(path, what):
            self._check_untracked(path)
            file = self._open(path)
            text, original = edit(file.text or ""), file.original
            file.text = text if text or original is not None else None
            with suppress(LeftAlone):
                if undo and original is not None and undo(original) == original:
                    stripped = undo(text)
                    if stripped != original or not original:
                        self._receipt.originals[_digest(file.path, stripped)] = original
            return True
        return False

    def _take_out(self, path: Path, undo: Edit) -> None:
        with self._reporting(path, "our entries"):
            file = self._open(path)
            if file.text and (stripped := undo(file.text)) != file.text:
                self._check_untracked(path)
                # With nothing left and no original, we made the file.
                digest = _digest(file.path, stripped)
                file.text = self._receipt.originals.pop(digest, stripped or None)

    def _hide_from_git(self) -> None:
        """List the files that we make, and keep those listed before unless they are to go."""
        if (path := project.exclude_file(self._root)) is None:
            return
        prefix = project.ignore_prefix(self._root)
        block = Block(f"# {NAME}: begin {prefix}", f"# {NAME}: end {prefix}")
        with self._reporting(path, "the ignore rules"):
            listed = block.lines(self._open(path).text or "")
        rules = ""
        for name in dict.fromkeys(name for agent in AGENTS.values() for name in files_of(agent)):
            file = self._files.get(os.path.realpath(self._root / name))
            is_made = file and file.text and file.original is None and not os.path.isabs(name)
            is_gone = file and file.text is None
            if is_made or (prefix + name in listed and not is_gone):
                rules += f"{prefix}{name}\n"
        if rules:
            self._edit(path, "the ignore rules", partial(block.put, body=rules), block.remove)
        else:
            self._take_out(path, block.remove)

    def _open(self, path: Path) -> TextFile:
        if (real := os.path.realpath(path)) not in self._files:
            self._files[real] = TextFile(path)
        return self._files[real]

    def _check_untracked(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if self._local and ".git" not in real.parts and project.is_tracked(real):
            raise LeftAlone("git tracks it")

    @contextmanager
    def _reporting(self, path: Path, what: str) -> Iterator[None]:
        try:
            yield
        except LeftAlone as reason:
            self.notices.append(f"Skipped {what} in {self.shown(path)}: {reason}.")
        except InputError:
            raise
        except (OSError, ValueError, RecursionError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InputError(
                f"Cannot use {self.shown(path)}: {cause}. Nothing was changed. "
                "Fix that file and run this again."
            ) from None


def _ignore_everything(text: str) -> str:
    return text if "*" in text.splitlines() else appended(text, "*\n")


def _digest(*parts: object) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
