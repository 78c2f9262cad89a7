"""A backup can be trusted, and put back."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers.cli import COMMAND, run
from tests.helpers.injections import delivered
from tests.helpers.sidecar import as_command, connected
from voice_context import StoreError, VoiceContext

JOURNAL = "journal.sqlite3"
posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX limits and modes")


def fill(state):
    with VoiceContext(state) as ctx:
        ctx.add_draft("Plan", text="The walrus paragraph")
        for n in range(19):
            ctx.add_turn("user", f"Harbour point {n}")


def found(state, query):
    with VoiceContext(state) as ctx:
        return sum(query in hit.text.lower() for hit in ctx.search(query, 100))


def damage(state):
    (state / JOURNAL).write_bytes(b"not a database" * 1000)


@pytest.fixture
def export(state, tmp_path):
    fill(state)
    run("export", path := tmp_path / "b.jsonl", "--dir", state)
    return path


@pytest.fixture
def copy(state, tmp_path):
    fill(state)
    path = tmp_path / "copy.sqlite3"
    with closing(sqlite3.connect(state / JOURNAL)) as old, closing(sqlite3.connect(path)) as new:
        old.backup(new)
    return path


@pytest.fixture(params=["export", "copy"])
def backup(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("fault", ["damaged", "emptied", "deleted", "mistyped"])
def test_a_failed_export_leaves_the_last_one(state, export, fault):
    before = export.read_bytes()
    if fault == "damaged":
        damage(state)
    elif fault == "emptied":
        (state / JOURNAL).write_bytes(b"")
    elif fault == "deleted":
        (state / JOURNAL).unlink()
    directory = state.with_name("staet") if fault == "mistyped" else state
    assert run("export", export, "--dir", directory, status=1).stderr
    assert export.read_bytes() == before
    assert sorted(path.name for path in export.parent.iterdir()) == ["b.jsonl", "state"]


@pytest.mark.parametrize(("kept", "cause"), [(8, "cut short"), (1, "cut short"), (0, "empty")])
@pytest.mark.parametrize("command", ["import", "restore"])
def test_a_cut_export_is_refused(export, tmp_path, command, kept, cause):
    export.write_bytes(b"".join(export.read_bytes().splitlines(keepends=True)[:kept]))
    assert cause in run(command, export, "--dir", tmp_path / "other", status=1).stderr
    assert found(tmp_path / "other", "harbour") == 0


def test_an_imported_problem_without_a_message(state, tmp_path):
    line = {"type": "event", "kind": "problem", "ts": "2024-01-01T00:00:00Z", "data": {}}
    (path := tmp_path / "in.jsonl").write_text(json.dumps(line))
    run("import", path, "--dir", state)
    run("doctor", "--dir", state)


@pytest.mark.parametrize("first", [["recent"], ["result", "Goes on"]], ids=lambda c: c[0])
def test_a_vanished_journal_is_reported(state, first):
    fill(state)
    (state / JOURNAL).write_bytes(b"")
    assert "voice-context restore" in run("doctor", "--dir", state, status=1).stdout
    assert "voice-context restore" in run(*first, "--dir", state).stderr
    command = [*COMMAND, "doctor", "--dir", state]
    assert b"voice-context restore" in subprocess.run(command, capture_output=True).stdout


def test_a_read_of_a_vanished_journal_does_not_cost_the_backup(state, export):
    (state / JOURNAL).write_bytes(b"")
    run("recent", "--dir", state)
    assert "voice-context restore" in run("export", export, "--dir", state, status=1).stderr
    assert "Harbour" in export.read_text()


@pytest.mark.parametrize("fault", ["damaged", "emptied"])
def test_restoring_as_advised(state, backup, fault):
    with VoiceContext(state) as ctx:
        ctx.set_pending("Newer than the backup")
    damage(state) if fault == "damaged" else (state / JOURNAL).write_bytes(b"")
    assert "voice-context restore" in run("doctor", "--dir", state, status=1).stdout
    run("restore", backup, "--dir", state)
    assert (found(state, "harbour"), found(state, "walrus")) == (19, 1)
    with VoiceContext(state) as ctx:
        assert ctx.recent_context()["pending_action"]["what"] == "Newer than the backup"
    run("doctor", "--dir", state)


def test_restoring_with_the_old_log_left(state, backup):
    code = (
        "import os, sys, voice_context as v; c = v.VoiceContext(sys.argv[1])\n"
        "for n in range(30): c.add_turn('user', f'Later {n}')\nos._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, state], check=True)
    assert (state / f"{JOURNAL}-wal").stat().st_size
    run("restore", backup, "--dir", state)
    assert (found(state, "harbour"), found(state, "later")) == (19, 0)
    run("doctor", "--dir", state)


@posix
async def test_restoring_beside_a_sidecar(state, backup):
    with as_command(state) as (_, sidecar):
        async with connected(sidecar) as client:
            await client.call("add_turn", role="user", text="Discarded remark")
            assert "Discarded" in str(await client.call("search", query="discarded"))
            run("restore", backup, "--dir", state)
            assert "Discarded" not in str(await client.call("search", query="discarded"))
            for n in range(5):
                await client.call("add_turn", role="user", text=f"Afterwards {n}")
            assert found(state, "afterwards") == 5
    assert (found(state, "harbour"), found(state, "afterwards")) == (19, 5)
    run("doctor", "--dir", state)


@posix
async def test_a_subscriber_hears_of_writes_after_a_restore(state, backup):
    with VoiceContext(state) as ctx:
        for n in range(10):
            ctx.add_turn("user", f"Later {n}")
    with as_command(state) as (_, sidecar):
        async with connected(sidecar) as client:
            await client.call("subscribe")
            run("restore", backup, "--dir", state)
            await client.call("add_result", subject="Afterwards")
            assert (await client.event("result"))["data"]["subject"] == "Afterwards"


def test_a_restore_does_not_end_a_pause(state, backup):
    run("pause", "--dir", state)
    run("restore", backup, "--dir", state)
    with VoiceContext(state) as ctx:
        assert ctx.paused


@pytest.mark.parametrize("fault", ["cut", "foreign"])
def test_a_bad_copy_changes_nothing(state, copy, fault):
    if fault == "cut":
        copy.write_bytes(copy.read_bytes()[:20_000])
    else:
        copy.unlink()
        with closing(sqlite3.connect(copy)) as db:
            db.execute("CREATE TABLE recipes (name)")
    assert "Nothing was changed" in run("restore", copy, "--dir", state, status=1).stderr
    assert found(state, "harbour") == 19


# The first run loads every module, while Python's own files can still be read.
HAMPERED = """
import contextlib, os, resource, signal, sys
from voice_context.__main__ import main
fault, healthy, state, *command = sys.argv[1:]
sys.argv[1:] = [*command, "--dir", healthy]
with contextlib.suppress(SystemExit):
    main()
print("HAMPERED", flush=True)
if fault == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
elif os.getuid() == 0:
    os.setuid(65534)
sys.argv[1:] = [*command, "--dir", state]
main()
"""


@posix
@pytest.mark.parametrize("command", [["search", "harbour"], ["export"]], ids=lambda c: c[0])
@pytest.mark.parametrize("log", ["closed", "killed"])
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_reads_go_on_when_newly_opened(tmp_path, fault, log, command):
    fill(tmp_path / "healthy")
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder)
        code = "import os, sys, voice_context as v; c = v.VoiceContext(sys.argv[1]); "
        code += "c.add_turn('user', 'Harbour lights'); "
        code += "os._exit(0)" if log == "killed" else "c.close()"
        subprocess.run([sys.executable, "-c", code, state], check=True)
        if fault == "read-only":
            for path in (*state.iterdir(), state):
                path.chmod(0o555)
        arguments = [sys.executable, "-c", HAMPERED, fault, tmp_path / "healthy", state, *command]
        finished = subprocess.run(arguments, capture_output=True, text=True)
        state.chmod(0o700)
    assert finished.returncode == 0, finished.stderr
    assert "Harbour lights" in finished.stdout.partition("HAMPERED")[2]


@pytest.mark.parametrize("feature", ["fts5", "json_each"])
def test_an_sqlite_that_lacks_a_feature_is_named(state, monkeypatch, feature):
    """Each is renamed in our SQL, so SQLite gives the error that it would without it."""

    class Lacking(sqlite3.Connection):
        def execute(self, sql, *values):
            return super().execute(sql.replace(feature, f"{feature}_absent"), *values)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Lacking))
    with pytest.raises(StoreError, match="lacks a feature"), VoiceContext(state) as ctx:
        ctx.add_turn("user", "Hello there")
        ctx.forget(session="default")


@pytest.fixture
def export_after_a_reset(ctx, clock, state, tmp_path):
    clock.advance(hours=-2)  # An import dates nothing later than the real time.
    ctx.add_turn("user", "My dog is called Biscuit.", "call-1")
    clock.advance(hours=1)
    ctx.reset()
    clock.advance(hours=1)
    ctx.add_turn("user", "My cat is called Marzipan.", "call-2")
    run("export", path := tmp_path / "b.jsonl", "--dir", state)
    return path


@pytest.mark.parametrize("command", ["import", "restore"])
def test_talk_from_before_a_reset_is_not_briefed_again(
    export_after_a_reset, clock, tmp_path, command
):
    run(command, export_after_a_reset, "--dir", tmp_path / "new")
    with VoiceContext(tmp_path / "new", clock=clock) as new, new.session() as call:
        briefing = delivered(call)
        assert "Marzipan" in briefing and "Biscuit" not in briefing
        assert any("Biscuit" in hit.text for hit in new.search("Biscuit"))


def test_an_imported_reset_hides_none_of_a_journals_own_talk(export_after_a_reset, clock, tmp_path):
    with VoiceContext(tmp_path / "new", clock=clock) as new:
        new.add_turn("user", "My boat is called Wanderer.", at=clock.ago(days=1))
        run("import", export_after_a_reset, "--dir", tmp_path / "new")
        with new.session() as call:
            assert "Wanderer" in delivered(call)


def test_a_reset_that_is_imported_again_hides_no_more(ctx, clock, state, tmp_path):
    clock.advance(hours=-1)
    ctx.reset()
    ctx.add_turn("user", "My boat is called Wanderer.", at=clock.ago(hours=1))
    run("export", path := tmp_path / "b.jsonl", "--dir", state)
    run("import", path, "--dir", state)
    with ctx.session() as call:
        assert "Wanderer" in (delivered(call) or "")
