"""Permission requests. A marker for each open one spares other events a look at the store."""

import os
import time

from voice_context._agents.hook.markers import tag
from voice_context._agents.hook.scene import Scene, key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

_APPS = {"claude": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI"}
_WISHES = {"AskUserQuestion": "Answer a question", "ExitPlanMode": "Approve the plan"}
_ABANDONED_SECONDS = 1800
_COMMAND_CHARS = 140
_WORD_CHARS = 30


def names_us(tool: str) -> bool:
    return "voice-context" in tool.lower().replace("_", "-")


def ask(scene: Scene) -> None:
    event, marker = scene.event, _marker(scene)
    places = [scene.place(path) for path in event.edited() or [event.path] if path]
    texts = (event.call(), event.description, event.content, *places, *map(scene.relative, places))
    if scene.markers.has(marker) or _is_ours(scene) or scene.excludes(*texts):
        return
    # The same command may be asked about again, but only after an answer.
    occasion = event.call_id or scene.markers.get(f"answered-{scene.session}")
    item = scene.capture.approval(
        _wish(scene, places), _APPS[scene.agent], key=key(marker, occasion, scene.turn_began())
    )
    if item:
        scene.markers.put(marker, item.id)


def answer(scene: Scene) -> None:
    """The tool ran, so its request was granted."""
    _end(scene, _marker(scene), "done")


def close(scene: Scene, *, abandoned_too: bool = False) -> None:
    """A refusal sends no event, and a killed agent none at all."""
    for marker in scene.markers.names("approval-"):
        abandoned = time.time() - scene.markers.time(marker) > _ABANDONED_SECONDS
        if marker.startswith(f"approval-{scene.session}-") or (abandoned_too and abandoned):
            _end(scene, marker, "closed")


def _end(scene: Scene, marker: str, outcome: "Literal['done', 'closed']") -> None:
    if id := scene.markers.get(marker):
        scene.capture.answered(id, outcome=outcome)
        scene.markers.put(f"answered-{scene.session}", id)
        scene.markers.remove(marker)


def _marker(scene: Scene) -> str:
    # Gemini describes a request and its tool differently, but asks one thing at a time.
    call = "" if scene.agent == "gemini" else scene.event.call()
    return f"approval-{scene.session}-{tag(call)}"


def _is_ours(scene: Scene) -> bool:
    from voice_context._agents.hook.shell import steps

    doing = [step for step in steps(scene.event.command) if step.program != "cd"]
    only_ours = bool(doing) and all(step.ours() is not None for step in doing)
    return only_ours or names_us(scene.event.tool)


def _wish(scene: Scene, places: list[str]) -> str:
    from voice_context._text import shorten

    event = scene.event
    if event.tool in _WISHES:
        return _WISHES[event.tool]
    if event.command:
        # Always the command itself: its description is only the agent's claim.
        command = _spoken_command(scene)
        purpose = shorten(scene.opening(event.description), 80)
        return f"Approve running {command}{purpose and f' ({purpose})'}"
    if places:
        verb = "reading" if event.tool == "Read" else "changing"
        return f"Approve {verb} {shorten(', '.join(map(os.path.basename, places)), 100)}"
    tool = " ".join(event.tool.removeprefix("mcp__").replace("_", " ").split())
    return f"Approve using {shorten(tool, 80) or 'a tool'}"


def _spoken_command(scene: Scene) -> str:
    """Any step may be the risky one, so a long command loses detail before it loses steps."""
    from voice_context._agents.hook.shell import outline

    parts = [scene.opening(part).split() for part in outline(scene.event.command)[:500]]
    whole = " ".join(word for part in parts for word in part).rstrip(";")
    if len(whole) <= _COMMAND_CHARS:
        return whole or "a command"
    parts = [part for part in parts if part[:1] != ["cd"] or "$(" in "".join(part)] or parts
    for words in (40, 12, 8, 6, 4, 3, 2, 1):
        brief = list(dict.fromkeys(_abridged(part, words) for part in parts))
        if len(line := " ".join(brief).rstrip(";&| ")) <= _COMMAND_CHARS:
            return line
    return f"{len(parts)} commands: {line[: _COMMAND_CHARS // 2]}…{line[-_COMMAND_CHARS // 3 :]}"


def _abridged(part: list[str], words: int) -> str:
    operator = part[-1] if part and not part[-1].strip("|&") else ""
    part = part[:-1] if operator else part
    while len(part) > 1 and "=" in part[0]:  # Variables come before the program.
        part = part[1:]
    half = _WORD_CHARS // 2
    kept = [w if len(w) <= _WORD_CHARS else f"{w[:half]}…{w[-half:]}" for w in part[:words]]
    cut = "…" if len(part) > words else ""
    return " ".join(kept).rstrip(";") + cut + (f" {operator}" if operator else ";")
