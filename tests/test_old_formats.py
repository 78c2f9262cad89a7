"""Directories and exports of formats 1 and 2 open whole. See fixtures/README.md."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.helpers.files import load, names
from tests.helpers.formats import FIXTURES, exported, layout
from voice_context import VoiceContext
from voice_context._api.upkeep import health_of
from voice_context._base.settings import Settings
from voice_context._memory.backups import import_file


@pytest.fixture
def stored():
    lines = (FIXTURES / "format-1.jsonl").read_bytes().splitlines()
    header, *records = map(json.loads, lines)
    return [header | {"format": 2}, *records]


def test_a_directory_of_format_1_opens_whole(state, stored):
    shutil.copytree(FIXTURES / "format-1", state)
    with VoiceContext(state) as ctx:
        assert exported(ctx) == stored
        assert ctx.paused
        assert ctx.recent_context("the landlord email")["match"]["items"][0]["status"] == "closed"
        assert "still broken" in ctx.search("boiler")[0].text
        summary = ctx.tools.call("describe_history")["summaries"][0]
        assert "March 3" in str(ctx.tools.call("expand_history", {"id": summary["id"]}))
        assert ctx.add_result("A retry", key="deploy-41").title == "Pricing page deployed"
        ctx.add_draft("New")
        assert (names(load(state)), load(state)["theirs"]) == (
            ["Mini Draft B", "发布草稿", "New"],
            {"a": 1},
        )
        checked = health_of(ctx.directory, Settings())
    assert checked.damage is checked.index_problem is None


def test_an_export_of_format_1_imports_whole(ctx, stored):
    import_file(ctx._memory, FIXTURES / "format-1.jsonl", lambda done, total: None)
    assert exported(ctx) == stored


def test_a_directory_and_an_export_of_format_2_open_whole(state, tmp_path):
    path = FIXTURES / "format-2.jsonl"
    stored = [json.loads(line) for line in path.read_bytes().splitlines()]
    shutil.copytree(FIXTURES / "format-2", state)
    then = datetime(2026, 3, 2, 10, tzinfo=UTC)
    with VoiceContext(state, clock=lambda: then) as ctx, VoiceContext(tmp_path / "new") as new:
        import_file(new._memory, path, lambda done, total: None)
        assert exported(ctx) == exported(new) == stored
        reply = ctx.recent_context("the banana")
        assert reply["match"]["items"][0]["name"] == "Mini Draft A"
        assert reply["agents"][0]["options"] == ["Red", "Blue"]
        assert ctx.add_note("A retry", key="launch-2").title == "Launch is on Friday"
        assert ctx.search("autumn")[0].type == "draft"


# Dies, with no chance to roll back, just before the first statement that starts as given.
KILLED = """
import os, sqlite3, sys
from voice_context import VoiceContext
def connect(*arguments, real=sqlite3.connect, **options):
    db = real(*arguments, **options)
    db.execute("PRAGMA cache_size = 1")  # So that the unfinished step reaches the disk.
    db.set_trace_callback(lambda sql: sql.startswith(sys.argv[2]) and os._exit(9))
    return db
sqlite3.connect = connect
VoiceContext(sys.argv[1]).add_draft("Never acknowledged")
"""


@pytest.mark.parametrize("before", ["CREATE INDEX items_latest", "PRAGMA user_version ="])
def test_a_migration_that_is_killed_halfway_starts_again(state, stored, tmp_path, before):
    shutil.copytree(FIXTURES / "format-1", state)
    released = layout(state)
    assert (
        subprocess.run([sys.executable, "-c", KILLED, state, before], check=False).returncode == 9
    )
    assert layout(state) == released
    with VoiceContext(state) as ctx, VoiceContext(tmp_path / "new") as new:
        assert exported(ctx) == stored
        assert ctx.recent_context("the landlord email")["match"]["status"] == "match"
        assert health_of(ctx.directory, Settings()).damage is None
        new.add_draft("A")
    assert layout(state) == layout(tmp_path / "new")
    assert (released[0], layout(state)[0]) == (1, 3)


def test_a_killed_migration_from_format_2_starts_again(state):
    stored = [json.loads(line) for line in (FIXTURES / "format-2.jsonl").read_bytes().splitlines()]
    shutil.copytree(FIXTURES / "format-2", state)
    released, before = layout(state), "CREATE INDEX summaries_unquoted"
    killed = subprocess.run([sys.executable, "-c", KILLED, state, before], check=False)
    assert (killed.returncode, layout(state)) == (9, released)
    with VoiceContext(state, clock=lambda: datetime(2026, 3, 2, 10, tzinfo=UTC)) as ctx:
        assert exported(ctx) == stored


def test_talk_under_a_released_summary_is_still_briefed_when_it_is_old(state):
    shutil.copytree(FIXTURES / "format-1", state)
    with VoiceContext(state) as ctx:
        summary = ctx.tools.call("describe_history")["summaries"][0]["id"]
        text = ctx.tools.call("expand_history", {"id": summary})["text"]
        ctx.resume()
        for _ in range(410):
            ctx.add_turn("user", "Okay.", "later")
        ctx.compact()
        assert ctx.tools.call("expand_history", {"id": summary})["text"] == text
        with ctx.session() as call:
            assert "March 3" in call.injector.next_injection().text
