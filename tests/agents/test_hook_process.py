"""The hook as a process: it never blocks the agent, and loads little."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import cli, coding_agent, files
from voice_context._agents.hook.failures import LOG_FILE, log_failure, recent_failures
from voice_context._agents.registry import AGENTS
from voice_context._base.files import file_lock

agent = coding_agent.agent


def hook(agent, data, *arguments, **options):
    arguments = arguments or ("hook", "claude")
    finished = cli.run("--dir", str(agent.state), *arguments, input=data, **options)
    assert json.loads(finished.stdout) == {}
    return finished


@pytest.mark.parametrize("data", [b"", b'{"private words', b"[1]", b"\xff\xfe\x00", b"[" * 9999])
def test_bad_input_is_logged_without_its_text(agent, data):
    hook(agent, data)
    ((_, message),) = recent_failures(agent.state)
    assert "standard input" in message
    assert "private" not in message


@pytest.mark.parametrize("arguments", [["hook"], ["hook", "vim"], ["hook", "claude", "--x"]])
def test_bad_arguments_do_not_block(agent, arguments):
    assert "claude, codex, gemini" in hook(agent, b"{}", *arguments).stderr


def test_fields_of_any_type_are_tolerated(agent):
    fields = ["session_id", "tool_name", "tool_input", "tool_response", "prompt", "prompt_response"]
    for name in {*AGENTS["claude"].events, *AGENTS["gemini"].events, "Unknown"}:
        for value in (None, [1], "../\ud800", {"command": 3, "file_path": []}):
            agent.send(name, **dict.fromkeys(fields, value))


def test_a_bad_exclusion_pattern_captures_nothing(agent):
    agent.configure('exclude_pattern = "("')
    hook(agent, agent.event("Stop", last_assistant_message="Fixed the page."))
    assert agent.subjects == []
    assert "exclude_pattern" in recent_failures(agent.state)[0][1]


def test_a_bad_glob_setting_is_logged_with_its_file(agent):
    agent.configure("draft_globs = [1]")
    hook(agent, agent.event("PostToolUse", tool_name="Edit", tool_input={"file_path": "a.py"}))
    assert "voice-context.toml" in recent_failures(agent.state)[0][1]


@pytest.mark.skipif(sys.platform == "win32", reason="There is no alarm signal.")
def test_a_locked_store_is_given_up_on(agent):
    impatient = (
        "from voice_context._agents.hook import entry, failures\n"
        "failures._WAIT_SECONDS = 1\n"
        f"entry.main(['claude', '--dir', {str(agent.state)!r}])"
    )
    data = agent.event("Stop", last_assistant_message="Fixed the page.")
    with file_lock(agent.state / ".lock", 1):
        output = subprocess.check_output([sys.executable, "-c", impatient], input=data)
    assert json.loads(output) == {}
    assert "gave up" in recent_failures(agent.state)[0][1]


def test_the_failure_log_is_short_private_and_ages_out(state):
    for n in range(60):
        log_failure(str(state), f"{n}\npassword=hunter22")
    assert [message for _, message in recent_failures(state)][49:] == ["59 password=[masked]"]
    assert sys.platform == "win32" or (state / LOG_FILE).stat().st_mode & 0o777 == 0o600
    (state / LOG_FILE).write_text("2020-01-01T00:00:00Z old\nrubbish\n")
    assert recent_failures(state) == []


def test_parallel_deliveries_record_once(agent, ctx):
    path = agent.save("a.md", "# A")
    events = [
        agent.event("PostToolUse", tool_name="Write", tool_input={"file_path": path}),
        agent.event("PermissionRequest", tool_name="Bash", tool_input={"command": "git push"}),
        agent.event("Stop", session_id="s2", last_assistant_message="Fixed the page."),
    ]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda data: hook(agent, data), events * 2))
    kinds = [event.kind for event in files.events(ctx, "draft", "action", "result")]
    assert sorted(kinds) == ["action", "draft", "result"]


def test_the_directory_is_found_from_the_event(agent, ctx, tmp_path_factory):
    ctx.add_result("First")
    agent.save("deep/er/x", "")
    data = agent.event("Stop", cwd=str(agent.root / "deep/er"), last_assistant_message="Fixed it.")
    cli.run("hook", "claude", input=data, cwd=tmp_path_factory.mktemp("elsewhere"))
    assert agent.subjects == ["First", "Fixed it."]


def test_an_event_that_records_nothing_loads_nothing_heavy(agent):
    agent.configure('ignore_globs = ["old/"]')
    agent.prompt("The first event after a change reads the settings.")
    agent.save("results/other.txt", "")
    for data in (
        agent.event("PostToolUse", tool_name="Edit", tool_input={"file_path": "a.py"}),
        agent.event("PostToolUse", tool_name="Bash", tool_input={"command": "make > x.log"}),
        agent.event("PostToolUse", tool_name="Bash", tool_input={"command": "pytest -q"}),
    ):
        report = hook(agent, data, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        ours = report.partition("| voice_context\n")[2]
        loaded = {line.rpartition("|")[2].strip() for line in ours.splitlines()}
        assert "json" in loaded
        assert not loaded & {"pydantic", "typer", "pathlib", "typing", "tomllib", "sqlite3"}
