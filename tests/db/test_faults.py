"""Crashes, contention and broken disks, with real processes and real files."""

import errno
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers.files import NAME, load, names, statuses, subjects
from voice_context import StoreError, VoiceContext
from voice_context._base.files import file_lock
from voice_context._db import sqlite_schema
from voice_context._statefile.file import StateFile

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX limits and modes")

WRITER = """
import sys
from voice_context import VoiceContext
ctx = VoiceContext(sys.argv[1])
for n in range(int(sys.argv[3])):
    print(ctx.add_result(f"{sys.argv[2]}-{n}").title, flush=True)
"""


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_eight_processes_lose_nothing_and_every_read_is_whole(ctx, state):
    writers = [python(WRITER, state, n, 40) for n in range(8)]
    revisions = []
    while any(writer.poll() is None for writer in writers):
        if (state / NAME).exists():
            revisions.append(load(state)["revision"])
            assert not {"warning", "error"} & set(ctx.recent_context())
        time.sleep(0.001)
    acknowledged = {line for writer in writers for line in writer.communicate()[0].split()}
    assert len(acknowledged) == 320
    assert set(statuses(ctx, "result")) == acknowledged
    assert revisions == sorted(revisions)
    assert load(state)["revision"] == 320


def test_kill_loses_no_acknowledged_write(ctx, state):
    chance, acknowledged = random.Random(7), set()
    for round in range(4):
        writers = [python(WRITER, state, f"{round}.{n}", 10**6) for n in range(3)]
        for writer in writers:
            acknowledged.add(writer.stdout.readline().strip())
            time.sleep(chance.uniform(0, 0.02))
            writer.kill()
            acknowledged.update(writer.stdout.read().split("\n")[:-1])
            writer.wait()
            writer.stdout.close()
        json.loads((state / NAME).read_bytes())
    ctx._memory.store.catch_up()
    assert acknowledged <= set(statuses(ctx, "result"))
    assert subjects(load(state)) == subjects(ctx.recent_context())
    assert not list(state.glob("*.broken-*"))
    with closing(sqlite3.connect(state / "journal.sqlite3")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_an_edit_displaced_just_before_a_crash_is_adopted_by_the_next_writer(ctx, state):
    ctx.add_draft("A")
    edit = load(state) | {"pending_action": {"what": "Nearly lost"}}
    Path(StateFile(state).displaced).write_text(json.dumps(edit))
    ctx.add_draft("B")
    assert load(state)["pending_action"]["what"] == "Nearly lost"


def test_a_write_stands_if_only_publishing_fails(ctx, state, monkeypatch, caplog):
    def refuse(self):
        raise PermissionError(errno.EACCES, "in use")

    ctx.add_draft("A")
    with monkeypatch.context() as patch:
        patch.setattr(StateFile, "publish", refuse)
        ctx.add_draft("B")
    assert "state file is behind" in caplog.text
    assert names(ctx.recent_context()) == ["A", "B"]
    ctx._memory.store.catch_up()
    assert names(load(state)) == ["A", "B"]


def test_a_full_disk_under_the_state_file_fails_the_whole_write(ctx, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    ctx.add_draft("A")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Free some space"):
        patch.setattr(os, "fsync", full)
        ctx.add_draft("Refused")
    ctx.add_draft("B")
    assert names(ctx.recent_context()) == ["A", "B"]


@posix
def test_a_full_disk_under_the_journal_names_the_remedy_and_recovers(ctx, state):
    code = """
import resource, sys
from voice_context import StoreError, VoiceContext
ctx = VoiceContext(sys.argv[1])
ctx.add_draft("A")
soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, hard))
try:
    ctx.add_draft("Refused", text="x" * 90_000)
except StoreError as error:
    message = str(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
ctx.add_draft("B")
print(message)
"""
    assert "Free some space" in python(code, state).communicate()[0]
    assert names(load(state)) == ["A", "B"]


@posix
def test_a_read_only_directory_can_be_read_and_names_the_remedy():
    code = """
import os, sys
from voice_context import StoreError, VoiceContext
with VoiceContext(sys.argv[1]) as ctx:
    ctx.add_draft("A")
for name in os.listdir(sys.argv[1]):
    os.chmod(os.path.join(sys.argv[1], name), 0o444)
os.chmod(sys.argv[1], 0o555)
if os.geteuid() == 0:
    os.seteuid(65534)  # Modes do not bind root.
print(ctx.recent_context()["active_drafts"][0]["name"])
try:
    ctx.add_draft("B")
except StoreError as error:
    print(error)
"""
    with tempfile.TemporaryDirectory() as folder:
        read, error = python(code, folder).communicate()[0].splitlines()
    assert read == "A"
    assert "Fix its permissions" in error


def test_a_damaged_journal_never_ends_a_call_and_its_remedy_works(ctx, state):
    draft = ctx.add_draft("A")
    ctx.close()
    (state / "journal.sqlite3").write_bytes(b"not a database" * 500)
    with pytest.raises(StoreError, match="move it aside"):
        ctx.add_draft("B")
    with ctx.session() as call:
        reply = call.tools.call("recent_context")
        assert names(reply) == ["A"]
        assert "damaged" in reply["warning"]
        assert call.add_turn("user", "Hello") is call.injector.next_injection() is None
    ctx.close()
    (state / "journal.sqlite3").rename(state / "damaged")
    ctx.add_draft("B")
    assert (load(state)["active_drafts"][0]["id"], load(state)["revision"]) == (draft.id, 2)


def test_a_newer_format_is_left_untouched(ctx, state):
    ctx.add_draft("A")
    with closing(sqlite3.connect(state / "journal.sqlite3")) as db:
        db.execute("PRAGMA user_version = 999")
    with pytest.raises(StoreError, match="Upgrade voice-context"):
        ctx.add_draft("B")
    ctx.close()
    assert "Upgrade" in VoiceContext(state).recent_context()["warning"]
    assert names(load(state)) == ["A"]


def test_a_migration_that_fails_changes_nothing_and_can_be_run_again(ctx, state, monkeypatch):
    ctx.add_draft("A")
    released, step = sqlite_schema.MIGRATIONS, "CREATE TABLE later (x)"
    monkeypatch.setattr(sqlite_schema, "MIGRATIONS", [*released, [step, "NOT SQL"]])
    with pytest.raises(StoreError):
        ctx.add_draft("B")
    monkeypatch.setattr(sqlite_schema, "MIGRATIONS", [*released, [step]])
    ctx.add_draft("B")
    assert names(load(state)) == ["A", "B"]


def test_a_stuck_writer_stops_writes_with_a_reason_but_not_reads(ctx, state):
    ctx.add_draft("A")
    with file_lock(state / ".lock", 1), closing(sqlite3.connect(state / "journal.sqlite3")) as db:
        db.execute("BEGIN IMMEDIATE")
        assert "warning" not in VoiceContext(state).tools.call("recent_context")
        with pytest.raises(StoreError, match="locked"), ctx._memory.store.publishing(timeout=0.01):
            pass


def test_a_deleted_directory_starts_afresh(ctx, state):
    ctx.add_draft("A")
    shutil.rmtree(state)
    assert list(ctx.recent_context()) == ["note"]
    ctx.add_draft("B")
    assert names(VoiceContext(state).recent_context()) == ["B"]


def test_a_file_in_place_of_the_directory(ctx, state):
    state.write_text("")
    with pytest.raises(StoreError, match="not a directory"):
        ctx.add_draft("A")
    assert list(ctx.recent_context()) == ["error"]
