"""The coding agents, one record each. Every hook loads this, so it imports nothing."""

# The records are never changed, and saying so with ClassVar would load `typing`.
# ruff: noqa: RUF012


class Agent:
    """`events` are those that we subscribe to, each with what it means:

    start, end: a session begins or ends. prompt: a turn begins. tool: a tool call has ended.
    permission: the agent waits for the person. before: a call of certain tools begins.
    compaction: it may shorten its context.
    stop, failure, interrupt: a turn ends with a reply, with an error, or at the person's wish.
    """

    name: str
    title: str
    events: dict[str, str]
    matchers: dict[str, str] = {}  # An event's tools, if not all. Any tool may end an approval.
    reports_failure = True  # Whether a shell command's event always shows that it failed.
    names_tool_calls = True  # Whether a permission request and the tool's end describe it alike.
    narrates = False  # Whether the closing reply comes joined to all that the turn said before it.
    delegating_tool: str | None = None  # Runs a subagent whose events pass for the agent's own.

    # The rest is for `init`.
    next_step: str  # What the person must still do after it.
    # The usual file, then the personal one if the agent has such a thing.
    instruction_files: tuple[str, ...] = ("AGENTS.md",)
    hook_files: tuple[str, ...] = ()
    traces: tuple[str, ...] = ()  # Files that show it to be in use, besides the folder of its name.
    timeout = 15  # For a hook, in the agent's own unit.
    timeout_caps: dict[str, int] = {}  # By event. It warns of more at every start.
    mcp_file = ""
    policy_file = ""
    allows_by = ""  # How it lets us record unasked: "rules", "policy", "sandbox" or "plugin".
    plugin: dict[str, str] = {}  # Files with their templates in plugins/, the code first.
    plugin_is_global = False  # Then those start at its home.
    home_variable = ""


_COMMON = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PermissionRequest": "permission",
    "PostToolUse": "tool",
    "Stop": "stop",
    "SessionEnd": "end",
}
# They give a command's status as `exit_code` in `tool_response`, where they know it.
_FROM_OUR_PLUGINS = _COMMON | {"StopFailure": "failure", "Interrupt": "interrupt"}


class _Claude(Agent):
    # It sends no event for Escape or a refusal, so only silence shows that it has stopped.
    name, title = "claude", "Claude Code"
    events = _COMMON | {"PostToolUseFailure": "tool", "StopFailure": "failure"}
    next_step = "restart it, and approve the MCP server if it asks"
    instruction_files = ("CLAUDE.md", "CLAUDE.local.md")
    traces = ("CLAUDE.md",)
    hook_files = (".claude/settings.json", ".claude/settings.local.json")
    mcp_file = ".mcp.json"
    allows_by = "rules"


class _Codex(Agent):
    name, title = "codex", "Codex"
    events = _COMMON | {"Interrupt": "interrupt"}
    reports_failure = False
    next_step = "restart it, trust this project, then trust the hooks with /hooks"
    # AGENTS.override.md is no personal file: it would hide the project's own instructions.
    traces = ("AGENTS.md",)
    hook_files = (".codex/hooks.json",)
    timeout_caps = {"SessionEnd": 3, "Interrupt": 3}
    mcp_file = ".codex/config.toml"
    allows_by = "sandbox"
    home_variable = "CODEX_HOME"


class _Gemini(Agent):
    # Like Claude Code, it sends no event for Escape or a refusal. Version 0.72.0 joins our briefing
    # to a `-p` prompt, and drops that whole message when it resumes the session.
    name, title = "gemini", "Gemini CLI"
    events = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before",  # The notification that follows lacks a question's words.
        "Notification": "permission",
        "AfterTool": "tool",
        "AfterAgent": "stop",
        "PreCompress": "compaction",
        "SessionEnd": "end",
    }
    matchers = {"BeforeTool": "ask_user|invoke_agent"}
    delegating_tool = "invoke_agent"
    names_tool_calls = False
    narrates = True
    next_step = "restart it, and trust this folder and its hooks if it asks"
    instruction_files = ("GEMINI.md",)
    traces = ("GEMINI.md",)
    hook_files = (".gemini/settings.json",)
    timeout = 15_000
    mcp_file = ".gemini/settings.json"
    allows_by = "policy"
    policy_file = ".gemini/voice-context.toml"


class _Opencode(Agent):
    name, title = "opencode", "opencode"
    events = _FROM_OUR_PLUGINS
    reports_failure = False
    next_step = "restart it"
    traces = ("opencode.json", "opencode.jsonc")
    allows_by = "plugin"
    plugin = {".opencode/plugins/voice-context.js": "opencode.js"}


class _Hermes(Agent):
    name, title = "hermes", "Hermes Agent"
    events = _FROM_OUR_PLUGINS
    reports_failure = False
    next_step = (
        "run `hermes plugins enable voice-context`. To use our memory and engine in place of its "
        "own, run `hermes config set memory.provider voice-context` and "
        "`hermes config set context.engine voice-context`"
    )
    plugin = {
        "plugins/voice-context/__init__.py": "hermes.py",
        "plugins/voice-context/plugin.yaml": "hermes.yaml",
    }
    plugin_is_global = True
    home_variable = "HERMES_HOME"


AGENTS = {record.name: record() for record in Agent.__subclasses__()}
