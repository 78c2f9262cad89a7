"""Work out every change in memory first, so that one bad file means that none is written."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from voice_context._agents.setup import entries, git
from voice_context._agents.setup.agents import AGENTS, Agent
from voice_context._agents.setup.blocks import Block, appended
from voice_context._agents.setup.commands import NAME, Target
from voice_context._agents.setup.project import check_directory, hooks_in
from voice_context._agents.setup.receipt import Receipt
from voice_context._agents.setup.textfile import TextFile
from voice_context._errors import InputError

MCP_INSTALL = 'run `pip install ".[mcp]"` in the voice-context checkout'

Edit = Callable[[str], str]


class Plan:
    """With `local`, no tracked file changes and git is told to overlook the files that we make."""

    def __init__(self, target: Target, *, local: bool) -> None:
        self.target, self._root, self._local = target, target.root, local
        self.notes: list[str] = []
        self._files: dict[str, TextFile] = {}
        self._receipt = Receipt.load(target.directory, target.root)

    @property
    def changes(self) -> list[TextFile]:
        return [file for file in self._files.values() if file.changed]

    def shown(self, path: Path) -> str:
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)

    def install(self, agents: Sequence[Agent]) -> None:
        check_directory(self.target)
        # A rule inside the directory serves a shared one too, and outlasts `--remove`.
        self._edit(self.target.directory / ".gitignore", "the ignore rule", _ignore_everything)
        choice = -1 if self._local else 0
        for agent in agents:
            convention = partial(entries.put_convention, target=self.target)
            self._put(agent.instruction_files[choice], "the convention", convention)
            hooks = partial(entries.put_hooks, agent=agent, target=self.target)
            self._put(agent.hook_files[choice], "the hooks", hooks)
            if find_spec("mcp"):
                server = partial(entries.put_server, agent=agent, target=self.target)
                self._put(agent.mcp_file, "the MCP entry", server)
        if not find_spec("mcp"):
            self.notes.append(f"Skipped the MCP entry: {MCP_INSTALL}, then `init` again.")
        elif re.search(r"\$[\w{]", str(self.target.mcp_entry())):
            self.notes.append("An agent may read the $ in the MCP entry's paths as a variable.")
        if self._local:
            self._exclude([name for agent in agents for name in agent.files])

    def remove(self, agents: Sequence[Agent]) -> None:
        # CLAUDE.md is often a link to AGENTS.md, and the agent that stays still needs it.
        needed = {
            os.path.realpath(self._root / name)
            for agent in AGENTS
            if agent not in agents and self._has_hooks(agent)
            for name in agent.instruction_files
        }
        for name in dict.fromkeys(name for agent in agents for name in agent.files):
            if os.path.realpath(self._root / name) not in needed:
                self._take_out(self._root / name, partial(entries.without_ours, name=name))
        with suppress(InputError):  # Without git, a leftover rule does no harm.
            self._exclude([])

    def apply(self) -> None:
        changes = self.changes
        if locked := [self.shown(file.name) for file in changes if not file.writable]:
            raise InputError(f"No permission to write {', '.join(locked)}. Nothing was changed.")
        for file in changes:
            folder = file.path.parent
            if not folder.exists():
                self._receipt.folders.append(str(folder))
            file.save()
            if file.text is None and str(folder) in self._receipt.folders:
                with suppress(OSError):  # It is not empty.
                    folder.rmdir()
                    self._receipt.folders.remove(str(folder))
        if changes and self.target.directory.is_dir():
            self._receipt.save(self.target.directory, self._root)

    def _has_hooks(self, agent: Agent) -> bool:
        with suppress(OSError, ValueError):
            return any(hooks_in(self._root / name) for name in agent.hook_files)
        return False

    def _put(self, name: str, what: str, edit: Edit) -> None:
        self._edit(self._root / name, what, edit, partial(entries.without_ours, name=name))

    def _edit(self, path: Path, what: str, edit: Edit, undo: Edit | None = None) -> None:
        with self._reporting(path, what):
            self._check_untracked(path)
            file = self._open(path)
            file.text, original = edit(file.text or ""), file.original
            with suppress(entries.LeftAlone):
                if undo and original is not None and undo(original) == original:
                    stripped = undo(file.text)
                    if stripped != original or not original:
                        self._receipt.remember(file.path, stripped, original)

    def _take_out(self, path: Path, undo: Edit) -> None:
        with self._reporting(path, "our entries"):
            file = self._open(path)
            if file.text and (stripped := undo(file.text)) != file.text:
                self._check_untracked(path)
                file.text = self._receipt.restore(file.path, stripped)

    def _exclude(self, names: list[str]) -> None:
        """List for git the files that hold only our entries: `names`, and any listed before."""
        if (path := git.exclude_file(self._root)) is None:
            return
        prefix = git.ignore_rule(self._root, "")
        block = Block(f"# {NAME}: begin {prefix}", f"# {NAME}: end {prefix}")
        listed: list[str] = []
        with self._reporting(path, "the ignore rules"):
            listed = block.lines(self._open(path).text or "")
        rules = []
        for name in dict.fromkeys(name for agent in AGENTS for name in agent.files):
            file = self._files.get(os.path.realpath(self._root / name))
            if prefix + name in listed:
                wanted = file is None or file.text is not None
            else:
                wanted = name in names and bool(file and file.text and file.original is None)
            if wanted:
                rules.append(prefix + name + "\n")
        if rules:
            put = partial(block.put, body="".join(rules))
            self._edit(path, "the ignore rules", put, block.remove)
        else:
            self._take_out(path, block.remove)

    def _open(self, path: Path) -> TextFile:
        if (real := os.path.realpath(path)) not in self._files:
            self._files[real] = TextFile(path)
        return self._files[real]

    def _check_untracked(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if self._local and ".git" not in real.parts and git.is_tracked(real):
            raise entries.LeftAlone("git tracks it")

    @contextmanager
    def _reporting(self, path: Path, what: str) -> Iterator[None]:
        try:
            yield
        except entries.LeftAlone as reason:
            self.notes.append(f"Skipped {what} in {self.shown(path)}: {reason}.")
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
