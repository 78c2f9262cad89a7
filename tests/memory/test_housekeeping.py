import json

import pytest

from tests.helpers.cli import run
from tests.helpers.files import events, everything_on_disk, load, names, save, statuses
from voice_context import InputError, VoiceContext
from voice_context._api.upkeep import health_of
from voice_context._base.settings import Settings
from voice_context._memory.backups import export
from voice_context._memory.importing import import_file


def test_reset_empties_the_window_and_keeps_history(ctx, state):
    for name in ("Alpha", "Beta", "Gamma", "Delta"):
        ctx.add_draft(name)
    ctx.set_pending("Paste")
    ctx.add_result("Deployed")
    ctx.add_turn("user", "Use the playful title", "earlier")
    ctx.recent_context("alpha")
    ctx.reset()
    file = load(state)
    assert (names(file), file["pending_action"], file["last_results"]) == ([], None, [])
    with ctx.session() as call:
        assert call.injector.next_injection() is None
    assert ctx.search("playful")[0].text == "Use the playful title"
    assert ctx.recent_context("alpha")["match"]["items"][0]["status"] == "closed"
    ctx.add_draft("New")
    assert names(load(state)) == ["New"]


def test_forget_leaves_no_trace_on_disk_or_in_another_process(ctx, state):
    ctx.add_draft("Kept")
    ctx.add_draft("Zebrafish", summary="quokka", text="axolotl " * 5000)
    draft = ctx.add_draft("Zebrafish", summary="narwhal")
    save(state, b'{"active_drafts": [{"name": "Zebrafish"')
    ctx.add_result("Sets the broken file aside")
    stale = load(state) | {"pending_action": {"what": "From a stale copy"}}
    with VoiceContext(state) as other, other.session() as call:
        call.injector.confirm(call.injector.next_injection())
        call.tools.call("recent_context", {"about": "zebrafish"})
        call.tools.call("search_history", {"query": "axolotl"})
        other._memory.activity.flush()
        assert ctx.forget(draft.id) == 1
        for word in (b"zebrafish", b"quokka", b"axolotl", b"narwhal"):
            assert word not in everything_on_disk(state).lower()
        assert other.search("axolotl narwhal") == []
        assert "Zebrafish" not in str(other.recent_context("zebrafish"))
    save(state, stale)
    assert names(ctx.recent_context()) == ["Kept"]
    assert health_of(ctx.directory, Settings()).index_problem is None


def test_forget_by_session(ctx, state):
    for id in ("private", "other"):
        with ctx.session(id) as call:
            call.add_turn("user", f"About the {id}ish matter")
            call.tools.call("search_history", {"query": f"{id}ish"})
    assert ctx.forget(session="private") == 1
    assert b"private" not in everything_on_disk(state)
    assert [hit.session for hit in ctx.search("matter")] == ["other"]


def test_retention_removes_old_records_and_old_versions(state, clock):
    with VoiceContext(state, clock=clock, retention_days=30) as ctx:
        ctx.add_turn("user", "ancient words")
        ctx.add_draft("Post", text="bygone wording")
        clock.advance(days=20)
        ctx.add_draft("Post", text="current wording")
        assert len(ctx.search("ancient bygone")) == 2
        clock.advance(days=11)
        ctx.add_result("Any write")
        assert [hit.version for hit in ctx.search("wording")] == [2]
        assert b"ancient" not in everything_on_disk(state)
        assert b"bygone" not in everything_on_disk(state)


def test_the_forget_command_asks_first(ctx, state):
    draft = ctx.add_draft("A")
    assert "Say what to forget" in run("forget", "--dir", state, status=1).stderr
    assert "1 record" in run("forget", draft.id, "--dir", state, input=b"n\n", status=1).stderr
    assert names(load(state)) == ["A"]
    run("forget", draft.id, "--dir", state, input=b"y\n")
    assert names(load(state)) == []


def test_an_export_round_trips_and_a_second_import_adds_nothing(ctx, state, tmp_path, clock):
    save(state, {"theirs": 1, "active_drafts": [{"name": "Found", "tags": ["x"]}]})
    ctx.add_draft("草稿", text="One", at=clock.ago(days=2))
    ctx.add_draft("草稿", text="Two\u2028lines")
    ctx.close_draft("Found")
    ctx.set_pending("First")
    ctx.set_pending("Second", key="k")
    ctx.add_result("Done", text="Details")
    ctx.add_turn("assistant", "Hel", "call", "Ada", interrupted=True)
    ctx.tools.call("recent_context")
    ctx.close()
    file, other = tmp_path / "all.jsonl", tmp_path / "other"
    run("export", file, "--dir", state)
    assert "6 records" in run("import", file, "--dir", other).stdout
    assert "0 records" in run("import", "-", "--dir", other, input=file.read_bytes()).stdout
    with VoiceContext(other) as copy:
        assert list(export(copy._memory)) == list(export(ctx._memory))
        assert load(other) | {"revision": 0} == load(state) | {"revision": 0}
        assert copy.set_pending("A retry", key="k").title == "Second"


def turn_lines(count):
    line = {"type": "turn", "role": "user", "text": "yes", "ts": 1778691731}
    return "\r\n".join([json.dumps(line)] * count) + "\r\n\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_longer_transcript_adds_only_its_new_turns(ctx, tmp_path, encoding):
    for count in (100, 105):
        (tmp_path / "talk.jsonl").write_bytes(turn_lines(count).encode(encoding))
        import_file(ctx._memory, tmp_path / "talk.jsonl", lambda done, total: None)
    assert len(events(ctx, "turn")) == 105


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"type": "turn", "ro', "Line 4"),
        ('{"type": "turn", "role": "user", "text": "x", "ts": "soon"}', "Line 4.*ts"),
        ('{"type": "voice-context", "format": 3}', "upgrade"),
        ("[]", "Line 4"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(ctx, state, tmp_path, line, reason):
    (tmp_path / "bad.jsonl").write_bytes((turn_lines(2) + line).encode())
    with pytest.raises(InputError, match=reason):
        import_file(ctx._memory, tmp_path / "bad.jsonl", lambda done, total: None)
    assert not state.exists()


def test_an_older_imported_action_does_not_displace_the_pending_one(ctx, tmp_path, clock):
    ctx.set_pending("Current")
    line = {"type": "action", "id": "a", "status": "active", "fields": {"what": "Old"}}
    (tmp_path / "old.jsonl").write_text(json.dumps(line | {"ts": str(clock.ago(days=1))}))
    import_file(ctx._memory, tmp_path / "old.jsonl", lambda done, total: None)
    assert statuses(ctx, "action") == {"Current": "active", "Old": "superseded"}


def test_forget_reaches_a_broken_copy_beside_a_linked_state_file(ctx, state, tmp_path):
    draft, elsewhere = ctx.add_draft("Zebrafish"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    linked = state / "voice-session-context.json"
    linked.symlink_to(linked.rename(elsewhere / linked.name))
    linked.write_bytes(b'{"active_drafts": [{"name": "Zebrafish"')
    ctx.add_result("Sets the broken file aside")
    assert list(elsewhere.glob("*.broken-*"))
    ctx.forget(draft.id)
    assert b"Zebrafish" not in everything_on_disk(elsewhere)


@pytest.mark.parametrize("versions", [[3], [1, 3]])
def test_an_imported_draft_whose_earlier_versions_were_forgotten_counts_once(
    ctx, tmp_path, versions
):
    draft = {"type": "draft", "id": "d-1", "status": "active", "fields": {"name": "Alpha"}}
    for version in versions:
        line = draft | {"version": version, "ts": f"2020-01-0{version}T00:00:00Z"}
        (tmp_path / "export.jsonl").write_text(json.dumps(line))
        import_file(ctx._memory, tmp_path / "export.jsonl", lambda *_: None)
    window = ctx._memory.store.window()
    assert [item.version for item in window.items] == [3]
    assert window.totals == {"draft": 1}
    assert health_of(ctx.directory, Settings()).index_problem is None


def test_an_import_whose_first_accent_comes_late(ctx, state, tmp_path):
    line = '{"type": "turn", "role": "user", "text": "%s", "ts": "2024-01-01T00:00:00Z"}\n'
    padding = (" " * 10_000 + "\n") * 150
    (path := tmp_path / "in.jsonl").write_bytes((padding + line % "Lunch with Zoë").encode())
    run("import", path, "--dir", state)
    assert [hit.text for hit in ctx.search("lunch")] == ["Lunch with Zoë"]
