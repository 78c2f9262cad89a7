"""A stand-in for a coding agent, which the other hook tests share."""

import json
from pathlib import Path

import pytest

from tests.helpers import files
from voice_context._agents.hook.entry import respond
from voice_context._agents.hook.failures import recent_failures

RECORDINGS = Path(__file__).parents[1] / "fixtures" / "agent-events"


class Agent:
    """Sends events in process. A failure that the hook swallowed fails the test."""

    def __init__(self, state, name="claude", session="s1", root=None, options=()):
        self.state, self.name, self.session = state, name, session
        self.root, self.options = root or state.parent, options

    def event(self, name, **fields):
        common = {"hook_event_name": name, "session_id": self.session, "cwd": str(self.root)}
        return json.dumps(common | fields).encode()

    def send(self, name, **fields):
        arguments = [self.name, "--dir", str(self.state), *self.options]
        output = respond(arguments, lambda: self.event(name, **fields))
        assert recent_failures(self.state) == []
        return output.get("hookSpecificOutput", {}).get("additionalContext")

    def replay(self, recording):
        """Send recorded events as this session, giving each one's name once it is handled."""
        for line in (RECORDINGS / f"{recording}.jsonl").read_text("utf-8").splitlines():
            fields = json.loads(line.replace("/project", self.root.as_posix()))
            name = fields.pop("hook_event_name")
            self.send(name, **fields | {"session_id": self.session})
            yield name

    def save(self, path, text):
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        return str(file)

    def write(self, path, text):
        self.send("PostToolUse", tool_name="Write", tool_input={"file_path": self.save(path, text)})

    def shell(self, command, event="PostToolUse"):
        return self.send(event, tool_name="Bash", tool_input={"command": command})

    def ask(self, command):
        self.shell(command, "PermissionRequest")

    def prompt(self, text):
        return self.send("UserPromptSubmit", prompt=text)

    def stop(self, text):
        self.send("Stop", last_assistant_message=text)

    def configure(self, text):
        (self.state.parent / "voice-context.toml").write_text(text)

    @property
    def file(self):
        if (self.state / files.NAME).exists():
            return files.load(self.state)
        return {"active_drafts": [], "pending_action": None, "last_results": []}

    @property
    def names(self):
        return files.names(self.file)

    @property
    def subjects(self):
        return files.subjects(self.file)

    @property
    def pending(self):
        return (self.file["pending_action"] or {}).get("what")


@pytest.fixture
def agent(state, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    state.mkdir()
    return Agent(state)
