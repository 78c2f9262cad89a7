"""What an agent's event says, in one shape for every dialect."""

import json
from functools import cached_property

from voice_context._agents.hook.shell import Step, steps_of
from voice_context._agents.registry import Agent
from voice_context._base.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILE_TOOLS = {"Write", "Edit", "MultiEdit", "write_file", "replace"}
_READING_TOOLS = ("read", "grep", "glob", "ls", "list", "search")
_PATCH_HEADS = ("*** Add File:", "*** Update File:", "*** Move to:")
# How Gemini and Codex begin the response to a command that has not run to its end.
_UNFINISHED = ("command was ", "command moved to background", "process running with session")


def parse(data: bytes, agent: Agent) -> "HookEvent":
    try:
        raw = json.loads(data, strict=False)
    except (ValueError, RecursionError):
        raw = None
    if not isinstance(raw, dict) or not _text(raw, "hook_event_name"):
        raise InputError(
            f"standard input ({len(data):,} bytes) is not one JSON object with a hook_event_name."
        )
    return HookEvent(raw, agent)


class HookEvent:
    """A field that is missing or of another type is empty: agents add and drop them freely."""

    def __init__(self, raw: "dict[str, Any]", agent: Agent) -> None:
        self.name = _text(raw, "hook_event_name")
        self.kind = agent.events.get(self.name)
        self.session = _text(raw, "session_id")
        self.cwd = _text(raw, "cwd")
        self.prompt = _text(raw, "prompt")
        self.typed: str | None = ""
        """The person's part of the prompt. None if the agent has prompted itself."""
        if self.prompt:
            from voice_context._agents.hook.prompts import persons_words, without_briefing

            self.prompt = without_briefing(self.prompt)
            self.typed = None if raw.get("agent_id") else persons_words(self.prompt)
        self.is_notice = self.typed is None
        self.error = _text(raw, "error").replace("_", " ")
        self.from_subagent = bool(raw.get("agent_id"))
        self.awaits_subagents = any(
            (task.get("type"), task.get("status")) == ("subagent", "running")
            for task in _tables(raw, "background_tasks")
        )
        self.reply = _text(raw, "last_assistant_message", "prompt_response")
        self.trigger = _text(raw, "trigger")

        self.tool = _text(raw, "tool_name")
        self.tool_call_id = _text(raw, "tool_use_id")
        self.arguments = _table(raw, "tool_input")
        if _text(raw, "notification_type") == "ToolPermission":  # Gemini's permission request.
            self.kind, self.arguments = "permission", _table(raw, "details")
            self.tool = " ".join(_text(self.arguments, n) for n in ("serverName", "toolName"))
            if self.arguments.get("type") == "ask_user":
                self.tool = "ask_user"
        elif self.name == "Notification":
            self.kind = None
        self.is_our_tool = "voice-context" in self.tool.lower().replace("_", "-")
        self.is_question_tool = self.tool in ("AskUserQuestion", "ask_user")
        self.path = _text(self.arguments, "file_path", "filePath")
        self.content = _text(self.arguments, "content")
        self.description = _text(self.arguments, "description")
        self.command = _command(self.arguments)
        self.folder = _text(self.arguments, "dir_path", "workdir")
        self.patch = ""
        if self.tool == "apply_patch" or self.command.startswith("apply_patch"):
            self.patch, self.command = self.command or _text(self.arguments, "input", "patch"), ""

        self._response = raw.get("tool_response") or raw.get("error")
        code = self._exit_code()
        self.failed = bool(code)
        # Neither is true if the agent does not say.
        self.succeeded = code == 0 or (code is None and agent.reports_failure)
        self.was_interrupted = bool(raw.get("is_interrupt"))
        self.is_unfinished = self.was_interrupted or self._is_unfinished()
        self.shows_success = self.succeeded and bool(self._response) and not self.is_unfinished

    @cached_property
    def steps(self) -> list[Step]:
        return steps_of(self.command) if self.command else []

    def only_looks(self) -> bool:
        """Whether the tool call can have changed nothing."""
        if self.command:
            return all(step.only_looks() for step in self.steps)
        return self.tool.lower().startswith(_READING_TOOLS)

    def output(self) -> list[str]:
        """Every text in the tool's response, whatever its shape."""
        return strings(self._response)

    def _exit_code(self) -> int | None:
        response = self._response
        if self.name == "PostToolUseFailure":
            return 1
        if isinstance(response, dict):
            if any(response.get(name) for name in ("error", "isError", "interrupted", "exit_code")):
                return 1
            if response.get("exit_code") == 0:
                return 0
        for line in self._status_lines():
            if line.startswith(("exit code:", "process exited with code ")):
                return int(line.split()[-1].lstrip("-0").isdecimal())
        return None

    def _is_unfinished(self) -> bool:
        """Whether a command was cut short, or is still running."""
        response = self._response if isinstance(self._response, dict) else {}
        signs = [self.arguments.get(name) for name in ("run_in_background", "is_background")]
        signs += [response.get(name) for name in ("interrupted", "backgroundTaskId")]
        lines = self._status_lines()
        signs += [line.startswith("signal: ") and "none" not in line for line in lines]
        lines += _text(response, "llmContent")[:200].lower().split("\n")[:2]
        return any(signs) or any(line.startswith(_UNFINISHED) for line in lines)

    def _status_lines(self) -> list[str]:
        """Gemini gives the status after the output and Codex before it. Output may quote one."""
        if not (self.command or self.patch):
            return []
        if isinstance(self._response, dict):
            return _text(self._response, "llmContent")[-2000:].lower().split("\n")[:-9:-1]
        return str(self._response)[:2000].partition("Output:")[0].lower().split("\n")[:8]

    def answers(self) -> list[tuple[str, str]]:
        """Each question of a question tool, with what the person picked or wrote."""
        response = self._response if isinstance(self._response, dict) else {}
        try:  # Gemini has them as JSON in a text, by number.
            given = response.get("answers") or json.loads(_text(response, "llmContent"))["answers"]
        except (ValueError, LookupError, TypeError, RecursionError):
            return []
        if not isinstance(given, dict):
            given = {str(n): each for n, each in enumerate(given)} if type(given) is list else {}
        asked = [_text(each, "question") for each in _tables(self.arguments, "questions")]
        picked = [strings(given.get(each) or given.get(str(n))) for n, each in enumerate(asked)]
        return [(each, ", ".join(said)) for each, said in zip(asked, picked, strict=True) if said]

    def question(self) -> tuple[str, list[str]]:
        """What a question tool asks, and the options if it asks one thing."""
        asked = _tables(self.arguments, "questions")
        options = _tables(asked[0], "options") if len(asked) == 1 else []
        question = " ".join(_text(each, "question") for each in asked).strip()
        return question, [_text(option, "label") for option in options]

    def edited(self) -> list[str]:
        """The files that an editing tool wrote, as it named them."""
        if self.tool in _FILE_TOOLS:
            return [self.path] if self.path else []
        heads = (line for line in self.patch.split("\n") if line.startswith(_PATCH_HEADS))
        return [line.partition(":")[2].strip() for line in heads]

    def may_change_files(self) -> bool:
        """For a tool other than the shell, whose name we may not know."""
        names_one = any("path" in name.lower() or "file" in name.lower() for name in self.arguments)
        may = self.patch or (names_one and not self.is_our_tool and not self.only_looks())
        return bool(may) and not self.failed

    def tool_call(self) -> str:
        """What a permission request and the tool's end have in common. They share no id."""
        return self.command or self.patch or self.path or self.tool.strip()


def strings(value: object) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for each in value for text in strings(each)]
    return [value] if isinstance(value, str) else []


def _text(table: "dict[str, Any]", *names: str) -> str:
    """Without what no path can hold: a NUL, or half of a surrogate pair."""
    text = next((v for name in names if isinstance(v := table.get(name), str) and v), "")
    return text.encode(errors="replace").decode().replace("\0", "")


def _table(table: "dict[str, Any]", name: str) -> "dict[str, Any]":
    value = table.get(name)
    return value if isinstance(value, dict) else {}


def _tables(table: "dict[str, Any]", name: str) -> "list[dict[str, Any]]":
    value = table.get(name)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _command(arguments: "dict[str, Any]") -> str:
    words = arguments.get("command")
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return str(words[2]) if words[1:-1] in (["-c"], ["-lc"]) else " ".join(words)
    return _text(arguments, "command", "cmd")
