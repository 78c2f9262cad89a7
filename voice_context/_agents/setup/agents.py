"""What a coding agent is given: which files, and our entries in each.

An entry is made by a function from a file's text to its new text. ValueError means that the text
cannot be parsed.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path, PurePath
from string import Template
from typing import NamedTuple, Self

import tomlkit

from voice_context._agents.registry import AGENTS, Agent
from voice_context._agents.setup.editing import (
    Block,
    JsonText,
    Key,
    LeftAlone,
    TextFile,
    toml_value,
    with_new_toml_values,
    with_toml_values,
)
from voice_context._base.locate import STATE_FILE

NAME = "voice-context"
# What needs no prompt. Named one by one, so that nothing new is ever allowed by accident.
COMMANDS = (
    *("draft", "close", "pending", "done", "cancel", "result", "note"),
    *("recent", "search", "history", "list"),
)
TOOLS = (
    *("add_draft", "close_draft", "set_pending", "clear_pending", "add_result", "add_note"),
    *("recent_context", "search_history", "describe_history", "expand_history"),
)

_CLAUDE_TOOLS = [f"mcp__{NAME}__{tool}" for tool in TOOLS]
_USER_POLICIES = "~/.gemini/policies"
_TOML_SERVER = f"mcp_servers.{NAME}"
_SANDBOX = "sandbox_workspace_write"
_ROOTS = f"{_SANDBOX}.writable_roots"
_OUR_ROOTS = re.compile(rf"^writable_roots = .* # {NAME}\r?$", re.MULTILINE)
_INSTRUCTIONS = Block(f"<!-- {NAME}: begin (init rewrites this part) -->", f"<!-- {NAME}: end -->")
_WHOLLY_OURS = f"{NAME}: init rewrites this file"
_SETUP = re.compile(r"^((?:const )?SETUP = )(\{.*\})", re.MULTILINE)


def home_of(agent: Agent) -> Path:
    chosen = agent.home_variable and os.environ.get(agent.home_variable)
    return Path(os.path.abspath(os.path.expanduser(chosen or f"~/.{agent.name}")))


def plugin_files(agent: Agent) -> dict[str, str]:
    """Each file with its template. A name is absolute, or starts at the project."""
    folder = home_of(agent) if agent.plugin_is_global else Path()
    return {(folder / name).as_posix(): template for name, template in agent.plugin.items()}


def hook_files(agent: Agent) -> tuple[str, ...]:
    return agent.hook_files or tuple(plugin_files(agent))[:1]


def files_of(agent: Agent) -> list[str]:
    names = (*agent.instruction_files, *agent.hook_files, agent.mcp_file, agent.policy_file)
    return [*filter(None, names), *plugin_files(agent)]


def detect(root: Path) -> list[Agent]:
    """Those on the PATH or with files here or at home. A global plugin must be asked for."""

    def is_in_use(agent: Agent) -> bool:
        traces = [home_of(agent), *(root / name for name in (f".{agent.name}", *agent.traces))]
        return bool(shutil.which(agent.name)) or any(map(os.path.exists, traces))

    return [agent for agent in AGENTS.values() if not agent.plugin_is_global and is_in_use(agent)]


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

    @property
    def command(self) -> str:
        """What goes before `draft`, `result` and the like."""
        return shlex.join([*self.program, "--dir", self.directory.as_posix()])

    @property
    def allowed_commands(self) -> list[str]:
        """As the convention spells them, and by the bare name."""
        return [f"{start} {command}" for start in (self.command, NAME) for command in COMMANDS]

    def hook_arguments(self, agent: str) -> list[str]:
        places = ["--dir", self.directory.as_posix(), "--root", self.root.as_posix()]
        return [*self.program, "hook", agent, *places, *self.label]

    @classmethod
    def from_hook_command(cls, command: object) -> Self | None:
        """None unless we could have written it."""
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

    @property
    def mcp_arguments(self) -> list[str]:
        return [*self.program[1:], "mcp", "--dir", self.directory.as_posix(), *self.label]

    def mcp_entry(self) -> dict[str, object]:
        return {"command": self.program[0], "args": self.mcp_arguments}


def _is_our_program(words: list[str]) -> bool:
    if len(words) == 1:
        return PurePath(words[0]).stem == NAME
    return words[1:] == ["-m", "voice_context"]


def convention(target: Target) -> str:
    """What coding agents are told about writing."""
    return Template(_template("setup/convention.md")).substitute(
        command=target.command,
        label="".join(f" {shlex.quote(word)}" for word in target.label),
        file=(target.directory / STATE_FILE).as_posix(),
    )


def _template(path: str) -> str:
    return files("voice_context._agents").joinpath(path).read_text("utf-8")


@dataclass
class Entries:
    """Puts in those of one agent."""

    agent: Agent
    target: Target
    with_tools: bool

    def convention(self, text: str) -> str:
        return _INSTRUCTIONS.put(text, convention(self.target))

    def hooks(self, text: str) -> str:
        settings, agent = JsonText(text), self.agent
        missing = {event: agent.matchers.get(event) for event in agent.events}
        # One that is right stays as it is, with any timeout that the user gave it.
        for hook in _json_hooks(settings):
            matcher = settings.get(*hook.group, "matcher")
            if hook.target == self.target and (hook.event, matcher) in missing.items():
                del missing[hook.event]
            else:
                _delete_hook(settings, hook)
        # Agents may expand $NAME in their settings before a shell sees the quotes. Every $ is
        # inside single quotes here, so an empty pair parts it from the name and changes nothing.
        command = shlex.join(self.target.hook_arguments(agent.name)).replace("$", "$''")
        for event, matcher in missing.items():
            timeout = agent.timeout_caps.get(event, agent.timeout)
            group = {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}
            settings.append(
                "hooks", event, value={"matcher": matcher} | group if matcher else group
            )
        return settings.text

    def server(self, text: str) -> str:
        entry = self.target.mcp_entry()
        if self.agent.mcp_file.endswith(".toml"):
            return _with_toml_server(text, entry)
        settings = JsonText(text)
        _check_server(settings.get("mcpServers", NAME))
        for key, value in entry.items():
            settings.set("mcpServers", NAME, key, value=value)
        return settings.text

    def rules(self, text: str) -> str:
        """Claude Code's `permissions.allow`."""
        settings = JsonText(text)
        wanted = [f"Bash({prefix}:*)" for prefix in self.target.allowed_commands]
        wanted += _CLAUDE_TOOLS if self.with_tools else []
        _set_our_items(settings, ("permissions", "allow"), _is_our_rule, wanted)
        return settings.text

    def policy(self, text: str) -> str:
        """For Gemini CLI. Naming a command in its `tools.allowed` would forbid every other one."""
        allow = {"decision": "allow", "priority": 0}  # The lowest, so that the user's rules win.
        prefixes = tomlkit.item(self.target.allowed_commands).multiline(True)
        rules = [{"toolName": "run_shell_command", "commandPrefix": prefixes, **allow}]
        if self.with_tools:
            rules.append({"mcpName": NAME, "toolName": list(TOOLS), **allow})
        return _whole_file(text, "#", tomlkit.dumps({"rule": rules}))

    def policy_path(self, text: str) -> str:
        settings, path = JsonText(text), self.target.root / self.agent.policy_file
        if not settings.get("policyPaths"):  # Naming any path turns the usual folder off.
            settings.append("policyPaths", value=_USER_POLICIES)
        _set_our_items(settings, ("policyPaths",), _is_our_policy, [path.as_posix()])
        return settings.text

    def writable_root(self, text: str) -> str:
        """Codex asks nothing for a command in its sandbox, but that writes only in the project."""
        if self.target.directory.resolve().is_relative_to(self.target.root.resolve()):
            return _without_writable_root(text)
        directory = self.target.directory.as_posix()
        ours = {"writable_roots": tomlkit.item([directory]).comment(NAME)}
        roots, personal = _roots(text), home_of(self.agent) / "config.toml"
        # A project's list replaces the personal one, so ours must not hide that.
        if not roots and personal.is_file():
            roots = _roots(TextFile(personal).text or "")
        if directory in roots:
            return text
        if _OUR_ROOTS.search(text) and len(_roots(text)) == 1:
            return with_toml_values(text, _SANDBOX, ours)
        if roots:
            raise LeftAlone(f"add {directory} to your own {_ROOTS}")
        return with_new_toml_values(text, _SANDBOX, ours)

    def plugin(self, template: str, text: str) -> str:
        target = self.target
        setup = {
            "hook": target.hook_arguments(self.agent.name),
            "python": sys.executable,
            "directory": target.directory.as_posix(),
            "mcp": [target.program[0], *target.mcp_arguments] if self.with_tools else [],
            "commands": target.allowed_commands,
            "tools": TOOLS,
        }
        # JSON of only strings and lists is a literal in both JavaScript and Python.
        literal = json.dumps(setup, ensure_ascii=False)
        body = _SETUP.sub(lambda found: found[1] + literal, _template(f"plugins/{template}"))
        return _whole_file(text, "//" if template.endswith(".js") else "#", body)


def without_ours(name: str, text: str) -> str:
    """The file called `name` with all of our entries taken out; empty if nothing else is left."""
    if _is_wholly_ours(text):
        return ""
    if name.endswith(".json"):
        return _json_without_ours(text)
    if name.endswith(".toml"):
        return _without_toml_server(_without_writable_root(text))
    return _INSTRUCTIONS.remove(text)


def _json_without_ours(text: str) -> str:
    settings = JsonText(text)
    before = settings.text
    for hook in _json_hooks(settings):
        _delete_hook(settings, hook)
    _set_our_items(settings, ("permissions", "allow"), _is_our_rule, [])
    paths = settings.get("policyPaths")
    _set_our_items(settings, ("policyPaths",), _is_our_policy, [])
    if paths != settings.get("policyPaths") == [_USER_POLICIES]:  # It was there only for ours.
        settings.delete("policyPaths")
    if _is_our_server(settings.get("mcpServers", NAME)):
        settings.delete("mcpServers", NAME)
    if settings.text == before:
        return text
    return "" if settings.blank else settings.text


def _is_wholly_ours(text: str) -> bool:
    return _WHOLLY_OURS in text.partition("\n")[0]


def _whole_file(text: str, comment: str, body: str) -> str:
    if text and not _is_wholly_ours(text):
        raise LeftAlone("it is a file of your own")
    return f"{comment} {_WHOLLY_OURS}\n{body}"


class Hook(NamedTuple):
    event: str
    target: Target
    path: tuple[Key, ...] = ()  # Where it is, if in a JSON file.

    @property
    def group(self) -> tuple[Key, ...]:
        return self.path[:-2]


def our_hooks(text: str, agent: Agent) -> list[Hook]:
    if not agent.plugin:
        return _json_hooks(JsonText(text))
    setup = _SETUP.search(text) if _is_wholly_ours(text) else None
    target = setup and Target.from_hook_command(shlex.join(json.loads(setup[2]).get("hook", [])))
    return [Hook(event, target) for event in agent.events] if target else []


def _json_hooks(settings: JsonText) -> list[Hook]:
    return [
        Hook(str(event[-1]), target, hook)
        for event in settings.inside("hooks")
        for group in settings.inside(*event)
        for hook in settings.inside(*group, "hooks")
        if (target := Target.from_hook_command(settings.get(*hook, "command")))
    ]


def _delete_hook(settings: JsonText, hook: Hook) -> None:
    is_alone = len(settings.get(*hook.group, "hooks")) == 1
    settings.delete(*hook.group if is_alone else hook.path)


def _set_our_items(
    settings: JsonText, path: tuple[str, ...], is_ours: Callable[[str], bool], wanted: list[str]
) -> None:
    """In a list that the user may have items in too."""
    found = {item: str(settings.get(*item)) for item in settings.inside(*path)}
    for item, value in found.items():
        if is_ours(value) and value not in wanted:
            settings.delete(*item)
    for value in wanted:
        if value not in found.values():
            settings.append(*path, value=value)


def _is_our_rule(rule: str) -> bool:
    if not (found := re.fullmatch(r"Bash\((.*) (\w+):\*\)", rule)):
        return rule in _CLAUDE_TOOLS
    try:
        words = shlex.split(found[1])
    except ValueError:
        return False
    is_ours = words == [NAME] or (words[-2:-1] == ["--dir"] and _is_our_program(words[:-2]))
    return is_ours and found[2] in COMMANDS


def _is_our_policy(path: str) -> bool:
    return path.endswith(f"/.gemini/{NAME}.toml")


def _is_our_server(entry: object) -> bool:
    """Whether `Target.mcp_entry` could have written it. Any other is the user's own."""
    match entry:
        case {"command": str(command), "args": list(arguments)}:
            match arguments:
                case [*start, "mcp", "--dir", _] | [*start, "mcp", "--dir", _, "--project", _]:
                    return os.path.isabs(command) and _is_our_program([command, *start])
    return False


def _check_server(entry: object) -> None:
    if entry is not None and not _is_our_server(entry):
        raise LeftAlone(f"it has a {NAME} server of your own")


def _with_toml_server(text: str, entry: dict[str, object]) -> str:
    if not isinstance(toml_value(text, "mcp_servers"), dict | None):
        raise ValueError("mcp_servers must be a table")
    _check_server(old := toml_value(text, _TOML_SERVER))
    if not old:
        return with_new_toml_values(text, _TOML_SERVER, entry)
    return text if entry.items() <= old.items() else with_toml_values(text, _TOML_SERVER, entry)


def _without_toml_server(text: str) -> str:
    if _is_our_server(toml_value(text, _TOML_SERVER)):
        text = with_toml_values(text, _TOML_SERVER, {"command": None, "args": None})
        if toml_value(text, _TOML_SERVER) is not None:
            raise LeftAlone(f"you have edited {_TOML_SERVER}, so delete that table by hand")
    return text


def _without_writable_root(text: str) -> str:
    if not _OUR_ROOTS.search(text):
        return text
    if len(_roots(text)) != 1:
        raise LeftAlone(f"you have edited {_ROOTS}, so change it by hand")
    return with_toml_values(text, _SANDBOX, {"writable_roots": None})


def _roots(text: str) -> list[object]:
    roots = toml_value(text, _ROOTS)
    return roots if isinstance(roots, list) else []
