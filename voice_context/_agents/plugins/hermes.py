# mypy: ignore-errors
"""Hooks, a MemoryProvider and a context engine for Hermes Agent.

This runs in Hermes's environment, so it leaves the work to voice-context's own, in a subprocess.
"""

import json
import logging
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from agent.context_engine import ContextEngine
from agent.memory_provider import MemoryProvider

SETUP = {}
NAME = "voice-context"
# Not a subagent, a scheduled job, or a chat gateway, where other people can talk.
OWN_PLATFORMS = ("", "cli", "tui", "desktop", "acp")
TOOLS = {"terminal": "Bash", "write_file": "Write", "patch": "Edit", "clarify": "AskUserQuestion"}

log = logging.getLogger(__name__)
in_order = ThreadPoolExecutor(1, NAME)


def run(command, request):
    """The reply, or {}: a fault of ours never stops the agent."""
    try:
        data = json.dumps(request, default=str).encode()
        # Hermes may point these at its own packages.
        env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        done = subprocess.run(
            command, input=data, env=env, capture_output=True, timeout=30, check=True
        )
        return json.loads(done.stdout or "{}")
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.warning("%s failed: %s", NAME, getattr(error, "stderr", None) or error)
        return {}


def ask(operation, **arguments):
    bridge = [SETUP["python"], "-P", "-m", "voice_context._agents.hermes_bridge"]
    return run([*bridge, SETUP["directory"], operation], arguments)


def as_questions(args):
    options = [{"label": choice} for choice in args.get("choices") or ()]
    return {"questions": [{"question": args.get("question"), "options": options}]}


class Hooks:
    """Sends events in the shape of Claude Code's."""

    def __init__(self):
        self.started = set()
        self.turns = {}  # Each one's session, as Hermes renames a session when it compacts.
        self.untold = {}  # By session, what was said aloud and waits for a result to go with.

    def send(self, session, name, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": os.getcwd(), **fields}
        try:
            reply = in_order.submit(run, SETUP["hook"], event).result()
        except RuntimeError:  # Python is exiting.
            reply = run(SETUP["hook"], event)
        return reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    def during(self, turn, name, **fields):
        if (session := self.turns.get(turn)) and (news := self.send(session, name, **fields)):
            self.untold.setdefault(session, []).append(news)

    def pre_llm_call(self, session_id, turn_id, user_message, platform="", sender_id="", **_):
        # Hermes reviews its memory in a copy of the session, which only its thread gives away.
        is_review = threading.current_thread().name == "bg-review"
        if platform not in OWN_PLATFORMS or sender_id or is_review:
            return None
        self.turns[turn_id], briefing = session_id, ""
        if session_id not in self.started:
            self.started.add(session_id)
            briefing = self.send(session_id, "SessionStart", source="startup")
        news = self.send(session_id, "UserPromptSubmit", prompt=user_message)
        return {"context": "\n".join([briefing, *self.untold.pop(session_id, ()), news]).strip()}

    def post_tool_call(self, tool_name, args, result, turn_id="", status=None, **_):
        response = {"isError": status not in (None, "ok")}
        with suppress(ValueError, TypeError, AttributeError):
            shown = json.loads(result)
            response |= {"stdout": shown.get("output"), "exit_code": shown.get("exit_code")}
            response["answers"] = [shown.get("user_response")] if tool_name == "clarify" else None
        if tool_name == "terminal":
            asked = {"command": "command", "workdir": "workdir", "is_background": "background"}
            args = {ours: args.get(theirs) for ours, theirs in asked.items()}
        elif tool_name == "clarify":
            args = as_questions(args)
        elif "path" in args:
            args = {**args, "file_path": args["path"]}
        tool_call = {"tool_name": TOOLS.get(tool_name, tool_name), "tool_input": args}
        self.during(turn_id, "PostToolUse", **tool_call, tool_response=response)

    def transform_tool_result(self, result, turn_id="", **_):
        if isinstance(result, str) and (news := self.untold.pop(self.turns.get(turn_id), None)):
            return "\n\n".join([result, *news])
        return None

    def pre_tool_call(self, tool_name, args, turn_id="", **_):
        if tool_name == "clarify":
            asked = as_questions(args)
            self.during(turn_id, "PermissionRequest", tool_name="AskUserQuestion", tool_input=asked)

    def pre_approval_request(self, command, turn_id="", surface="", **_):
        if surface != "smart":  # There a model decides, and nobody waits.
            tool_call = {"tool_name": "Bash", "tool_input": {"command": command}}
            self.during(turn_id, "PermissionRequest", **tool_call)

    def api_request_error(self, turn_id="", retryable=None, error=None, **_):
        if retryable is False:  # Hermes may then leave the turn without another hook.
            self.during(turn_id, "StopFailure", error=(error or {}).get("message"))

    def post_llm_call(self, turn_id, assistant_response, **_):
        self.during(turn_id, "Stop", last_assistant_message=assistant_response)

    def on_session_end(self, turn_id="", completed=True, interrupted=False, **_):
        """Despite its name, this ends each turn."""
        if interrupted:
            self.during(turn_id, "Interrupt")
        elif not completed:
            self.during(turn_id, "StopFailure", error="the turn was not completed")
        self.turns.pop(turn_id, None)

    def on_session_finalize(self, session_id=None, **_):
        if session_id in self.started:
            self.started.remove(session_id)
            self.send(session_id, "SessionEnd")


class Provider(MemoryProvider):
    name = NAME
    session, is_own, schemas = "", True, None
    prompted = None  # When the turn began, and what its session was called then.

    def is_available(self):
        return os.path.exists(SETUP["python"])

    def initialize(self, session_id, agent_context="primary", platform="", user_id=None, **_):
        self.session = session_id
        self.is_own = agent_context == "primary" and platform in OWN_PLATFORMS and not user_id

    def on_session_switch(self, new_session_id, **_):
        self.session = new_session_id

    def get_tool_schemas(self):
        if self.schemas is None:
            self.schemas = ask("tools").get("tools", [])
        return self.schemas if self.is_own else []

    def handle_tool_call(self, tool_name, args, **_):
        reply = self.is_own and ask("call", name=tool_name, arguments=args)
        return json.dumps(reply or {"error": "Memory is not available. Go on without it."})

    def prefetch(self, query, **_):
        self.prompted = {"at": time.time(), "session": self.session}
        return ask("prefetch", query=query).get("text", "") if self.is_own else ""

    def sync_turn(self, user_content, assistant_content, *, session_id="", **_):
        if self.is_own:
            said = {"user": user_content, "assistant": assistant_content}
            session, prompted, self.prompted = session_id or self.session, self.prompted, None
            in_order.submit(ask, "record", session=session, said=said, prompted=prompted)


class Engine(ContextEngine):
    """In a session that is not the owner's it compacts as for a guest, so nothing is stored."""

    name = NAME
    session, is_own = None, False

    def on_session_start(self, session_id, platform=None, **_):
        self.session = session_id
        if platform is not None:
            self.is_own = platform in OWN_PLATFORMS

    def update_from_response(self, usage):
        self.last_prompt_tokens = usage.get("prompt_tokens", 0)
        self.last_completion_tokens = usage.get("completion_tokens", 0)
        self.last_total_tokens = usage.get("total_tokens", 0)

    def should_compress(self, prompt_tokens=None):
        return (prompt_tokens or self.last_prompt_tokens) >= self.threshold_tokens > 0

    def compress(self, messages, current_tokens=None, focus_topic=None, **_):
        about = {"session": self.session, "owner": self.is_own, "window": self.context_length}
        shorter = in_order.submit(ask, "compress", messages=messages, **about).result()
        self.compression_count += bool(shorter.get("messages"))
        return shorter.get("messages") or messages


def register(ctx):
    # Hermes loads this twice, each time with a context that takes only some of these.
    if hasattr(ctx, "register_memory_provider"):
        ctx.register_memory_provider(Provider())
    if hasattr(ctx, "register_context_engine"):
        ctx.register_context_engine(Engine())
        hooks = Hooks()
        for name in vars(Hooks):
            if name.startswith(("pre_", "post_", "on_", "api_", "transform_")):
                ctx.register_hook(name, getattr(hooks, name))
