"""The events that we subscribe to, and one shape for every agent's dialect."""

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Tool events have no matcher: any tool's end may be the answer to an approval.
SUBSCRIPTIONS: dict[str, dict[str, str | None]] = {
    "claude": {
        "SessionStart": None,
        "UserPromptSubmit": None,
        "PermissionRequest": None,
        "PostToolUse": None,
        "PostToolUseFailure": None,
        "Stop": None,
        "SessionEnd": None,
    },
    "codex": {
        "SessionStart": None,
        "UserPromptSubmit": None,
        "PermissionRequest": None,
        "PostToolUse": None,
        "Stop": None,
    },
    "gemini": {
        "SessionStart": None,
        "BeforeAgent": None,
        "Notification": None,
        "AfterTool": None,
        "AfterAgent": None,
        "PreCompress": None,
        "SessionEnd": None,
    },
}

_KINDS = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "BeforeAgent": "prompt",
    "PermissionRequest": "permission",
    "PostToolUse": "tool",
    "PostToolUseFailure": "tool",
    "AfterTool": "tool",
    "Stop": "stop",
    "AfterAgent": "stop",
    "PreCompress": "compaction",
    "SessionEnd": "end",
}
_FILE_TOOLS = {"Write", "Edit", "MultiEdit", "write_file", "replace"}
_PATCH_HEADS = ("*** Add File:", "*** Update File:", "*** Move to:")


class Event:
    """A field that is missing or of another type is empty: agents add and drop them freely."""

    def __init__(self, raw: "dict[str, Any]") -> None:
        self.name = _text(raw, "hook_event_name")
        self.kind = _KINDS.get(self.name)
        self.session = _text(raw, "session_id")
        self.cwd = _text(raw, "cwd")
        self.prompt = _text(raw, "prompt")
        self.reply = _text(raw, "last_assistant_message", "prompt_response")
        self.trigger = _text(raw, "trigger")
        self.tool = _text(raw, "tool_name")
        self.call_id = _text(raw, "tool_use_id")
        self.arguments = _table(raw, "tool_input")
        if _text(raw, "notification_type") == "ToolPermission":  # Gemini's permission request.
            self.kind, self.arguments = "permission", _table(raw, "details")
            self.tool = " ".join(_text(self.arguments, n) for n in ("serverName", "toolName"))
        self._response = raw.get("tool_response") or raw.get("error")
        self.path = _text(self.arguments, "file_path", "filePath")
        self.content = _text(self.arguments, "content")
        self.description = _text(self.arguments, "description")
        self.command = _command(self.arguments)
        self.patch = ""
        if self.tool == "apply_patch" or self.command.startswith("apply_patch"):
            self.patch, self.command = self.command or _text(self.arguments, "input", "patch"), ""

    def output(self) -> list[str]:
        """Every text in the tool's response, whatever its shape."""
        return strings(self._response)

    def failed(self) -> bool:
        response = self._response
        if self.name == "PostToolUseFailure":
            return True
        if isinstance(response, dict):
            if any(response.get(name) for name in ("error", "interrupted", "exit_code")):
                return True
            response = response.get("llmContent")
            lines = response.split("\n")[:-9:-1] if isinstance(response, str) else []
        else:
            lines = (
                response.partition("Output:")[0].split("\n")[:8]
                if isinstance(response, str)
                else []
            )
        # Gemini gives the status after the output and Codex before it. The output may quote one.
        for line in map(str.lower, lines if self.command or self.patch else []):
            if line.startswith(("exit code:", "process exited with code ")):
                return line.split()[-1].lstrip("-0").isdecimal()
        return False

    def edited(self) -> list[str]:
        """The files that an editing tool wrote, as it named them."""
        if self.tool in _FILE_TOOLS:
            return [self.path] if self.path else []
        heads = (line for line in self.patch.split("\n") if line.startswith(_PATCH_HEADS))
        return [line.partition(":")[2].strip() for line in heads]

    def call(self) -> str:
        """What a permission request and the tool's end have in common. They share no id."""
        return self.command or self.patch or self.path or self.tool.strip()


def parse(data: bytes) -> Event:
    try:
        raw = json.loads(data, strict=False)
    except UnicodeDecodeError:
        from voice_context._text import decode

        raw = json.loads(decode(data), strict=False)
    if not isinstance(raw, dict) or not _text(raw, "hook_event_name"):
        raise ValueError("not an event")
    return Event(raw)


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


def _command(arguments: "dict[str, Any]") -> str:
    words = arguments.get("command")
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return str(words[2]) if words[1:-1] in (["-c"], ["-lc"]) else " ".join(words)
    return _text(arguments, "command", "cmd")
