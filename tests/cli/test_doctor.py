"""`doctor`, without a model."""

import re
import sqlite3
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from tests.helpers.cli import run
from voice_context._cli.app import app
from voice_context._sidecar.files import claimed


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def command(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return re.sub(" +", " ", result.output)


def test_it_creates_nothing(state):
    assert "voice-context init" in command("doctor", "--repair")
    assert not state.exists()
    state.mkdir()
    (state / "voice-session-context.json").write_text("{")
    assert "FAIL state file" in command("doctor", status=1)
    assert len(list(state.iterdir())) == 1


@pytest.mark.parametrize("agent", ["claude", "opencode", "hermes"])
def test_a_sound_setup(ctx, state, agent, monkeypatch):
    monkeypatch.delenv("HERMES_HOME", raising=False)
    command("init", f"--{agent}")
    assert re.search(r"warn hooks .* has never fired.\n Fix: ", command("doctor"))
    event = b'{"hook_event_name": "SessionStart", "session_id": "s"}'
    run("hook", agent, "--dir", state, input=event)
    assert "hook last fired just now" in command("doctor")
    ctx.add_result("Deployed")
    assert "last delivery None yet" in command("doctor")
    ctx.tools.call("recent_context")
    ctx.close()
    output = command("doctor")
    assert all(line.startswith("ok") for line in output.splitlines())
    assert "last write Just now" in output
    assert "last delivery Just now" in output


def test_warnings_come_with_a_fix(ctx, clock, state):
    ctx.set_pending("Paste it", at=clock.ago(hours=878))
    ctx.pause()
    (state / "voice-session-context.json").write_text("{")
    ctx.recent_context()
    ctx.add_result("Replaces the broken file")
    ctx.close()
    (state / "sidecar.json").write_text('{"pid": 1}')
    warned = re.findall(r"warn (\w+) .*\n Fix: ", command("doctor"))
    assert warned == ["paused", "pending", "problems", "sidecar", "hooks"]


def test_a_running_sidecar(ctx, state):
    ctx.add_result("Deployed")
    with claimed(state):
        (state / "sidecar.json").write_text('{"pid": 77}')
        assert "Running as process 77" in command("doctor")


def test_a_broken_index_is_repaired(ctx, state):
    ctx.add_result("Walrus deployed")
    with closing(sqlite3.connect(state / "journal.sqlite3")) as db, db:
        db.execute("DELETE FROM search_documents")
    assert "doctor --repair" in command("doctor", status=1)
    command("doctor", "--repair")
    assert ctx.search("walrus")


def test_every_failure_is_reported_at_once(state, tmp_path):
    state.mkdir()
    state.chmod(0o777)
    (state / "journal.sqlite3").write_text("not a database" * 100)
    (tmp_path / "voice-context.toml").write_text("window_size = 0")
    failed = re.findall(r"FAIL (\w+)", command("doctor", status=1))
    assert failed == ["settings", "permissions", "store"]


def test_hooks_whose_program_is_gone(tmp_path, monkeypatch):
    program = tmp_path / "voice-context"
    program.touch(0o755)
    monkeypatch.setattr(sys, "argv", [str(program)])
    command("init", "--gemini")
    program.unlink()
    assert "init --gemini" in command("doctor", status=1)
    command("init", "--gemini")
    command("doctor")


def test_a_failed_hook_shows(ctx, state, tmp_path):
    ctx.add_result("Deployed")
    run("hook", "claude", "--dir", state, "--root", tmp_path, input=b"{")
    assert "The last failure was just now" in command("doctor")
