"""Our entries in each kind of file: text in, text out. ValueError means it cannot be parsed."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from voice_context._agents.hook.events import SUBSCRIPTIONS
from voice_context._agents.setup.agents import Agent
from voice_context._agents.setup.blocks import Block, appended, cut
from voice_context._agents.setup.commands import NAME, Target, is_our_mcp_entry
from voice_context._agents.setup.convention import convention
from voice_context._agents.setup.jsontext import JsonText
from voice_context._agents.setup.textfile import newline_of

_INSTRUCTIONS = Block(f"<!-- {NAME}: begin (init rewrites this part) -->", f"<!-- {NAME}: end -->")
_TOML_TABLE = re.compile(
    rf"^\[mcp_servers\.{NAME}\]\r?\ncommand = \".*\"\r?\nargs = \[.*\](\r?\n|\Z)", re.MULTILINE
)


class LeftAlone(Exception):
    """The file is sound, but our entry cannot be changed without harm to the user's own."""


class Hook(NamedTuple):
    event: str
    group: int
    position: int
    matcher: object
    target: Target


def put_convention(text: str, target: Target) -> str:
    return _INSTRUCTIONS.put(text, convention(target))


def our_hooks(settings: JsonText) -> Iterator[Hook]:
    events = settings.data.get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for number, group in _objects(groups):
            for position, hook in _objects(group.get("hooks")):
                if target := Target.from_hook_command(hook.get("command")):
                    yield Hook(event, number, position, group.get("matcher"), target)


def _objects(value: object) -> list[tuple[int, dict[str, Any]]]:
    items = value if isinstance(value, list) else []
    return [(number, item) for number, item in enumerate(items) if isinstance(item, dict)]


def put_hooks(text: str, agent: Agent, target: Target) -> str:
    settings, missing = JsonText(text), dict(SUBSCRIPTIONS[agent.name])
    # One that is right stays as it is, with any timeout that the user gave it.
    for hook in reversed(list(our_hooks(settings))):
        if hook.target == target and (hook.event, hook.matcher) in missing.items():
            del missing[hook.event]
        else:
            _delete_hook(settings, hook)
    handler = {
        "type": "command",
        "command": target.hook_command(agent.name),
        "timeout": agent.timeout,
    }
    settings.ensure("hooks", empty={})
    for event, matcher in missing.items():
        settings.ensure("hooks", event, empty=[])
        group = {"matcher": matcher} if matcher is not None else {}
        settings.append("hooks", event, value={**group, "hooks": [handler]})
    return settings.text


def _delete_hook(settings: JsonText, hook: Hook) -> None:
    group = ("hooks", hook.event, hook.group)
    if len(settings.get(*group, "hooks")) == 1:
        settings.delete(*group)
    else:
        settings.delete(*group, "hooks", hook.position)


def put_server(text: str, agent: Agent, target: Target) -> str:
    if agent.mcp_file.endswith(".toml"):
        return _put_toml_server(text, target)
    settings = JsonText(text)
    settings.ensure("mcpServers", empty={})
    _check_ours(settings.get("mcpServers").get(NAME))
    settings.ensure("mcpServers", NAME, empty={})
    for key, value in target.mcp_entry().items():
        settings.set("mcpServers", NAME, key, value=value)
    return settings.text


def _check_ours(entry: object) -> None:
    if entry is not None and not is_our_mcp_entry(entry):
        raise LeftAlone(f"it has a {NAME} server of your own")


def _put_toml_server(text: str, target: Target) -> str:
    entry, old = target.mcp_entry(), _toml_server(text)
    _check_ours(old)
    if old and entry.items() <= old.items():
        return text
    # JSON's strings and lists of strings are valid TOML.
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entry.items())
    table = f"[mcp_servers.{NAME}]\n{''.join(lines)}"
    if found := _TOML_TABLE.search(text):
        text = text[: found.start()] + table.replace("\n", newline_of(text)) + text[found.end() :]
    else:
        text = appended(text, table)
    try:
        tomllib.loads(text)
    except ValueError:
        raise LeftAlone(f"its layout needs mcp_servers.{NAME} set by hand, to {entry}") from None
    return text


def _toml_server(text: str) -> Any:
    servers = tomllib.loads(text).get("mcp_servers", {})
    if not isinstance(servers, dict):
        raise ValueError("mcp_servers must be a table")
    return servers.get(NAME)


def without_ours(text: str, name: str) -> str:
    """The file called `name` with all of our entries taken out; empty if nothing else is left."""
    if name.endswith(".json"):
        return _json_without_ours(text)
    if name.endswith(".toml"):
        return _toml_without_ours(text)
    return _INSTRUCTIONS.remove(text)


def _json_without_ours(text: str) -> str:
    settings = JsonText(text)
    before = settings.text
    for hook in reversed(list(our_hooks(settings))):
        _delete_hook(settings, hook)
    servers = settings.data.get("mcpServers")
    if isinstance(servers, dict) and is_our_mcp_entry(servers.get(NAME)):
        settings.delete("mcpServers", NAME)
    if settings.text == before:
        return text
    return "" if settings.blank else settings.text


def _toml_without_ours(text: str) -> str:
    if not is_our_mcp_entry(entry := _toml_server(text)):
        return text
    if len(entry) > 2 or not (found := _TOML_TABLE.search(text)):
        raise LeftAlone(f"you have edited mcp_servers.{NAME}, so delete that table by hand")
    return cut(text, *found.span())
