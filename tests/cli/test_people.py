"""Commands and hooks for one person among many, in a directory and in a database."""

import json
import os
import re
import shlex
import socket
from contextlib import suppress

import pytest

from tests.helpers import cli
from tests.helpers.files import everything_on_disk
from tests.helpers.postgres import PASSWORD
from voice_context import InputError, VoiceContext
from voice_context._api.upkeep import erase_person


@pytest.fixture(params=["directory", "database"])
def place(request, monkeypatch, state):
    monkeypatch.setenv("VOICE_CONTEXT_DIR", str(state))
    if request.param == "database":
        url = request.getfixturevalue("postgres").new_database()
        monkeypatch.setenv("VOICE_CONTEXT_DATABASE", url)
    return request.param


def run(*arguments, **options):
    done = cli.run(*arguments, **options)
    assert PASSWORD not in done.stdout + done.stderr
    return done.stdout + done.stderr


def test_any_name_is_safe_and_apart(place, state):
    people = ["alice", "Alice", "alice ", "../../up", "a/b", "CON", "\0", "\ud800", "é" * 5_000]
    for number, person in enumerate(people):
        with VoiceContext(person=person) as ctx:
            ctx.add_note(f"Ticket {number}")
    for number, person in enumerate(people):
        with VoiceContext(person=person) as ctx:
            assert [hit.text for hit in ctx.search("ticket")] == [f"Ticket {number}"]
    with VoiceContext() as nobody:
        assert nobody.search("ticket") == []
    assert list(state.parent.iterdir()) == ([state] if place == "directory" else [])
    with pytest.raises(InputError, match="person must not be empty"):
        VoiceContext(person="")


def test_commands_take_a_person_and_erase_one(place, tmp_path):
    run("note", "The diagnosis is gout", "--person", "alice")
    run("--person", "bob", "note", "The parcel is late")
    assert "gout" not in run("recent", "--person", "bob")
    assert "1 record in" in run("doctor", "--person", "alice")
    run("export", backup := tmp_path / "alice.jsonl", "--person", "alice")
    assert "Erased 1 record." in run("erase", "alice", "--yes")
    assert "Nothing is stored" in run("erase", "alice", "--yes", status=1)
    assert "parcel" in run("recent", "--person", "bob")
    run("import", backup, "--person", "carol")
    assert "gout" in run("search", "diagnosis", "--person", "carol")


def test_people_are_listed_found_and_paged(place):
    assert "Nobody is stored" in run("list", "people")
    for person in [*(f"caller {n}" for n in range(25)), "+1 (415) 555-0134", "\x1b[2J\u202eeve\n"]:
        with VoiceContext(person=person) as ctx:
            ctx.add_note("Prefers mornings")
    with VoiceContext(person="caller 3") as ctx, ctx.session("now") as call:
        call._call.report("no_transcript", "it is \x1b[2J off.")
        ctx.close()
        first, problem, second, *_, total = run("list", "people").splitlines()
    assert first.endswith("| on a call | caller 3")
    assert re.fullmatch(r"  Problem: What the .* it is .\[2J off. \(no_transcript\)", problem)
    assert second.endswith("| <U+001B>[2J<U+202E>eve<U+000A>")
    assert total == "27 in all, 1 on a call. Page 1 of 2. Add --page 2 for more."
    assert "Problem: What the" in run("list", "calls", "--person", "caller 3")
    assert len(json.loads(run("list", "people", "--page", "2", "--json"))["entries"]) == 2
    assert "The last page is 2" in run("list", "people", "--page", "3", status=2)
    assert run("list", "people", "415.555 01").endswith("| +1 (415) 555-0134\n1 in all.\n")
    assert "Nobody's name" in run("list", "people", "zebedee")
    assert "Only people" in run("list", "notes", "mornings", status=2)


def test_a_database_that_is_down_is_not_nobody(state):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://voice@127.0.0.1:{closed.getsockname()[1]}/voice"
        for command in (["list", "people"], ["list", "notes", "--person", "alice"]):
            said = run(*command, "--database", url, "--dir", state, status=1)
            assert "cannot be used" in said and "is stored" not in said


def test_a_mistyped_name_is_not_taken_for_lost_memory(place):
    run("note", "The diagnosis is gout", "--person", "Al O'Neil")
    assert "Nothing is stored" not in run("recent", "--person", "Al O'Neil")
    for command in (["search", "gout"], ["history"], ["list", "notes"], ["done"], ["recent"]):
        done = cli.run(*command, "--person", "al o'neil")
        assert re.search('Nothing is stored under the name "al o\'neil".*list people', done.stderr)
    hint = shlex.split(done.stdout.partition("Try: ")[2])
    assert hint == ["voice-context", "draft", "Draft A", "--person", "al o'neil"]
    assert "1 in all" in run("list", "people")
    assert "`voice-context resume --person bob`" in run("pause", "--person", "bob")


def test_a_directory_with_only_named_people_is_found_from_below(tmp_path, monkeypatch):
    monkeypatch.delenv("VOICE_CONTEXT_DIR", raising=False)
    with VoiceContext(tmp_path / "state", person="alice") as ctx:
        ctx.add_note("The diagnosis is gout")
    (tmp_path / "app/state/person-photos").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "app")
    assert "Erased 1 record." in run("erase", "alice", "--yes")


def test_erasing_outlasts_a_watcher_that_puts_a_file_back(state, monkeypatch):
    rmdir = os.rmdir

    def after_a_watcher(path, **options):
        monkeypatch.setattr(os, "rmdir", rmdir)
        with suppress(FileNotFoundError):
            (ctx.directory / ".lock").touch()
        return rmdir(path, **options)

    with VoiceContext(state, person="alice") as ctx:
        ctx.add_note("The diagnosis is gout")
        monkeypatch.setattr(os, "rmdir", after_a_watcher)
        assert erase_person(ctx) == 1
    assert os.rmdir is rmdir and list(state.iterdir()) == []


def test_a_person_is_erased_during_their_call(place, state):
    with VoiceContext(person="alice") as ctx, ctx.session() as call:
        ctx.add_note("The diagnosis is gout")
        call.add_turn("user", "My gout is back")
        call.injector.confirm(call.injector.next_injection())
        ctx.compact()  # Waits for what is recorded in the background.
        run("erase", "alice", "--yes")
        assert call.add_turn("user", "As I said, gout") is None
        assert ctx.search("gout") == []
        assert "gout" not in str(call.tools.call("recent_context"))
    assert b"gout" not in everything_on_disk(state)
    with VoiceContext(person="alice") as ctx, ctx.session() as later:
        assert later.add_turn("user", "A new start")


def test_a_hook_briefs_the_agent_for_its_person(place, monkeypatch, tmp_path):
    monkeypatch.setenv("VOICE_CONTEXT_PERSON", "alice")
    monkeypatch.setenv("HOME", str(tmp_path))
    run("note", "Launch is on Friday")
    event = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(tmp_path)}
    assert "Launch is on Friday" in run("hook", "claude", input=json.dumps(event).encode())


def test_an_export_says_whom_it_leaves_out(state):
    cli.run("note", "Mine", "--dir", state)
    assert "--person" not in cli.run("export", "--dir", state).stderr
    cli.run("note", "Hers", "--dir", state, "--person", "alice")
    assert "Named people (1) are not in it" in cli.run("export", "--dir", state).stderr
    assert "Named" not in cli.run("export", "--dir", state, "--person", "alice").stderr


def test_the_help_explains_the_person():
    assert "Whose memory" in cli.run("note", "--help").stdout
