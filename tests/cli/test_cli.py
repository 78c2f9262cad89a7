import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.helpers.cli import run, running

HOSTILE = "[/bold] [red]x \x1b]0;title\x07 \x9b2J \u202eend\nnext"


@pytest.fixture
def cli(state):
    return lambda *arguments, **options: run("--dir", state, *arguments, **options)


def test_what_is_written_can_be_read(cli):
    assert cli("draft", "Draft A", "--summary", "On pricing").stdout.startswith("Draft: Draft A (")
    cli("pending", "Paste it", "--kind", "paste", "--where", "the blog")
    cli("result", "Deployed", "--task-id", "task-41", "--source", "agent")

    reply = json.loads(cli("recent", "--json").stdout)
    assert reply["active_drafts"][0]["summary"] == "On pricing"
    assert reply["pending_action"].items() >= {"kind": "paste", "where": "the blog"}.items()
    assert reply["last_results"][0].items() >= {"task_id": "task-41", "source": "agent"}.items()
    assert "Pending\n  Paste it (just now)\n    paste, the blog\n" in cli("recent").stdout


def test_close_takes_a_draft_out(cli, ctx):
    ctx.add_draft("Draft A")
    assert cli("close", "Draft A").stdout.startswith("Closed: Draft A")
    assert ctx.recent_context()["active_drafts"] == []


@pytest.mark.parametrize(("command", "status"), [("done", "done"), ("cancel", "cancelled")])
def test_ending_an_action(cli, ctx, command, status):
    old, new = ctx.set_pending("Old"), ctx.set_pending("New")
    assert "nothing changed" in cli(command, "--id", old.id).stdout
    ended = json.loads(cli(command, "--json").stdout)
    assert (ended["id"], ended["status"]) == (new.id, status)
    assert json.loads(cli(command, "--json").stdout) is None


def test_an_old_item_is_marked_stale(cli):
    cli("pending", "Paste it", "--at", "2020-01-01T00:00:00Z")
    assert "years ago, stale)" in cli("recent").stdout


def test_a_repeated_key_records_nothing(cli):
    assert cli("result", "One", "--key", "k").stdout == cli("result", "Two", "--key", "k").stdout


def test_text_comes_from_standard_input(cli, state):
    cli("draft", "A", "--text", "-", input="Piped café".encode("utf-16"))
    assert any("Piped café".encode() in path.read_bytes() for path in state.glob("journal*"))


def test_pause_and_resume(cli, ctx):
    cli("pause")
    assert ctx.paused
    cli("resume")
    assert not ctx.paused


def test_the_last_dir_wins_and_outranks_the_variable(tmp_path):
    env = {"VOICE_CONTEXT_DIR": "variable"}
    run("--dir", "before", "draft", "A", "--dir", "after", env=env, cwd=tmp_path)
    assert os.listdir(tmp_path) == ["after"]


def test_an_empty_directory_says_so(cli):
    assert "No context recorded yet" in cli("recent").stdout


def test_version():
    assert run("--version").stdout == f"voice-context {version('voice-context')}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["close", "Missing"], "Missing"), (["draft", " "], "name")],
)
def test_refused_input_is_one_line(cli, arguments, cause):
    refused = cli(*arguments, status=1)
    [line] = refused.stderr.splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert refused.stdout == ""


def test_an_unreadable_time_shows_a_good_one(cli):
    assert "2026-05-13T17:02:11Z" in cli("draft", "A", "--at", "soon", status=2).stderr


@pytest.mark.parametrize(
    "arguments", [["list"], ["search", "words", "--type"], ["token", "alice", "--grant"]]
)
def test_a_wrong_choice_is_named_plainly(cli, arguments):
    assert "': 'bogus' is not one of" in cli(*arguments, "bogus", status=2).stderr


def test_a_warning_leaves_standard_output_clean(cli):
    finished = cli("draft", "A", "--path", "missing.md", "--json")
    assert finished.stderr.startswith("warning: ")
    assert json.loads(finished.stdout)["path"] == "missing.md"


@pytest.mark.parametrize(("debug", "shown"), [("", False), ("1", True)])
def test_a_bug_shows_its_traceback_only_on_request(debug, shown):
    code = "from voice_context._cli.guard import guarded\nwith guarded(): 1 / 0"
    env = {**os.environ, "VOICE_CONTEXT_DEBUG": debug}
    failed = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert failed.returncode == 1
    assert "ZeroDivisionError" in failed.stderr
    assert ("Traceback" in failed.stderr) is shown


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_is_one_line(state):
    with open("/dev/full", "w") as full, running("recent", "--dir", state, stdout=full) as process:
        assert len(process.stderr.readlines()) == 1
        assert process.wait() == 1


def test_stored_text_cannot_act_on_the_terminal(cli):
    for output in cli("draft", HOSTILE), cli("recent"), cli("recent", "--json"):
        assert "[red]x" in output.stdout
        assert not set(output.stdout) & set("\x1b\x07\x9b\u202e")


def test_a_terminal_without_utf8(cli):
    latin = {"PYTHONIOENCODING": "cp1252"}
    assert "Draft ??" in cli("draft", "Draft 草稿", env=latin).stdout
    reply = json.loads(cli("recent", "--json", env=latin).stdout)
    assert reply["active_drafts"][0]["name"] == "Draft 草稿"


@pytest.mark.skipif(os.name == "nt", reason="arguments are never bytes there")
def test_an_undecodable_argument(cli):
    assert cli("draft", b"caf\xe9").stdout.startswith("Draft: caf")


def test_listing_the_commands_loads_nothing_heavy():
    code = "import sys, voice_context._cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "uvicorn", "watchfiles", "sqlite3"} & set(loaded)
