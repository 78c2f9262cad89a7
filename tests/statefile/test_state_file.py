"""The file as a two-way convention: found files, direct edits and stale copies."""

import json
import os
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.files import (
    NAME,
    events,
    everything_on_disk,
    load,
    names,
    save,
    statuses,
    subjects,
)
from voice_context import VoiceContext
from voice_context._base.times import iso, parse_time
from voice_context._statefile import file as statefile

FOUND = {
    "updated_at": "2026-05-13T17:02:11Z",
    "active_drafts": [{"name": "Café post", "summary": "Short", "path": "a.md"}, {"name": "B"}],
    "pending_action": {"kind": "paste", "what": "Paste it", "where": "the blog"},
    "last_results": [{"task_id": "task-1", "subject": "Deployed", "ts": "2026-05-13T16:00:00Z"}],
}
CLEAN = json.dumps(FOUND, indent=2, ensure_ascii=False)


def adopt(ctx):
    """Adopt the file, checking that readers were already given what adoption stores."""
    before = ctx.recent_context()
    ctx._memory.store.catch_up()
    assert ctx.recent_context() == before
    return load(ctx.directory)


def test_a_found_file_is_read_without_touching_the_directory(ctx, state):
    save(state, FOUND)
    reply = ctx.recent_context()
    assert (names(reply), reply["updated_at"]) == (["Café post", "B"], FOUND["updated_at"])
    assert reply["pending_action"]["ts"] == FOUND["updated_at"]
    assert os.listdir(state) == [NAME]
    assert subjects(adopt(ctx)) == ["Deployed"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("é", "e\u0301").encode(),
        CLEAN.replace("Short", "\\u001b[1mShort\\u001b[0m").encode(),
        f"```json\n{CLEAN}\n```\n".encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        ("// mine\n" + CLEAN.replace('"B"', '"B", /* soon */')).encode(),
        CLEAN.replace('"active_drafts"', '"ActiveDrafts"').replace('"name"', '"NAME"').encode(),
        CLEAN.replace('"2026-05-13T16:00:00Z"', "1778688000").encode(),
        json.dumps({**FOUND, "active_drafts": [FOUND["active_drafts"][0], "B"]}).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(ctx, state, content):
    save(state, CLEAN.encode())
    clean = ctx.recent_context()
    save(state, content)
    assert ctx.recent_context() == clean


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-05-13T17:02:11Z", "2026-05-13 19:02:11+02:00", "2026-05-13t17:02:11z"),
        *("20260513T170211Z", "2026-05-13 17:02:11 UTC", "Wed, 13 May 2026 17:02:11 GMT"),
        *("Wed May 13 10:02:11 PDT 2026", "May 13, 2026 5:02:11 PM UTC", "13.05.2026 17:02:11Z"),
        *("5/13/2026 17:02:11 +0000", "Wed May 13 2026 19:02:11 GMT+0200 (Central European Time)"),
        *(1778691731, 1778691731.0, "1778691731", 1778691731000, 1778691731000000),
    ],
)
def test_spellings_of_a_time(spelling):
    assert parse_time(spelling) == datetime(2026, 5, 13, 17, 2, 11, tzinfo=UTC)


@pytest.mark.parametrize("spelling", ["01/02/2026", "17:02", "May", "soon", "", True, 0, 1e300, []])
def test_a_time_that_is_partial_or_ambiguous_is_not_guessed(spelling):
    assert parse_time(spelling) is None


def test_keys_of_their_own_survive(ctx, state):
    draft = {"name": "A", "id": 7, "tags": ["x", {"y": 1}], "ts": "teatime", "api_key": "hunter"}
    save(state, {"project": {"name": "blog"}, "active_drafts": [draft, {"colour": "red"}]})
    ctx.add_draft("A", summary="Newer")
    file = load(state)
    assert file["project"] == {"name": "blog"}
    assert file["active_drafts"][0]["colour"] == "red"
    kept = {"id": "7", "tags": draft["tags"], "original_ts": "teatime", "api_key": "[masked]"}
    assert kept.items() <= file["active_drafts"][1].items()


def test_an_edit_of_a_stale_copy_changes_only_what_its_editor_changed(ctx, state, clock):
    kept = ctx.add_draft("Kept", summary="Old", at=clock.ago(hours=8))
    ctx.add_draft("Removed")
    ctx.set_pending("Old action")
    stale = load(state)
    ctx.add_draft("Unseen")
    ctx.set_pending("Unseen action")
    stale["active_drafts"][1] = {"name": "Added"}
    del stale["last_results"]
    ctx.add_result("Unseen result")
    save(state, stale)
    file = adopt(ctx)
    assert names(file) == ["Kept", "Unseen", "Added"]
    assert file["active_drafts"][0]["ts"] == iso(kept.at)
    assert (file["pending_action"]["what"], subjects(file)) == ("Unseen action", ["Unseen result"])
    assert statuses(ctx, "draft")["Removed"] == "closed"


def test_an_edited_field_joins_a_newer_version(ctx, state):
    draft = ctx.add_draft("A", summary="One", path="a.md", text="")
    stale = load(state)
    ctx.add_draft("A", summary="Two")
    stale["active_drafts"][0]["path"] = "b.md"
    save(state, stale)
    [entry] = adopt(ctx)["active_drafts"]
    assert (entry["id"], entry["summary"], entry["path"]) == (draft.id, "Two", "b.md")


def test_saving_a_stale_copy_again_does_not_bring_back_what_has_ended(ctx, state):
    ctx.add_result("Base")
    stale = load(state) | {"pending_action": {"what": "Paste"}, "active_drafts": [{"name": "A"}]}
    save(state, stale)
    ctx.clear_pending()
    ctx.close_draft("A")
    stale["last_results"].append({"subject": "New"})
    save(state, stale)
    file = adopt(ctx)
    assert (file["pending_action"], names(file), subjects(file)) == (None, [], ["Base", "New"])


def test_an_action_set_again_from_a_current_copy_is_new(ctx, state):
    first = ctx.set_pending("Paste")
    ctx.clear_pending()
    save(state, load(state) | {"pending_action": {"what": "Paste"}})
    assert adopt(ctx)["pending_action"]["id"] != first.id


def test_an_action_written_over_the_old_one_does_not_inherit_its_age(ctx, state, clock):
    ctx.set_pending("Old", at=clock.ago(days=4))
    file = load(state)
    file["pending_action"]["what"] = "New"
    save(state, file)
    adopt(ctx)
    assert ctx.recent_context()["pending_action"]["age"] == "just now"
    assert statuses(ctx, "action") == {"Old": "superseded", "New": "active"}


@pytest.mark.parametrize(("minutes_ago", "winner"), [(1, "Edited"), (9, "Written")])
def test_the_later_of_two_actions_wins(ctx, state, clock, minutes_ago, winner):
    ctx.add_result("Base", at=clock.ago(hours=1))
    stale = load(state)
    ctx.set_pending("Written", at=clock.ago(minutes=5))
    stale.update(pending_action={"what": "Edited"}, updated_at=iso(clock.ago(minutes=minutes_ago)))
    save(state, stale)
    assert adopt(ctx)["pending_action"]["what"] == winner
    assert sorted(statuses(ctx, "action").values()) == ["active", "superseded"]


def test_without_a_revision_only_what_the_editor_could_have_seen_is_removed(ctx, state, clock):
    ctx.add_draft("Closed", at=clock.ago(hours=4))
    ctx.close_draft("Closed", at=clock.ago(hours=4))
    ctx.add_draft("Seen", at=clock.ago(hours=3))
    ctx.add_draft("Unseen", at=clock.ago(hours=1))
    drafts = [{"name": "Closed"}, {"name": "New"}]
    save(state, {"updated_at": iso(clock.ago(hours=2)), "active_drafts": drafts})
    assert names(adopt(ctx)) == ["New", "Unseen"]


def test_a_new_item_takes_the_modification_time_if_updated_at_stood_still(ctx, state, clock):
    ctx.add_draft("Old", at=clock.ago(days=2))
    save(state, load(state) | {"pending_action": {"what": "Paste"}})
    os.utime(state / NAME, (clock.ago(hours=3).timestamp(),) * 2)
    assert adopt(ctx)["pending_action"]["ts"] == iso(clock.ago(hours=3))


def test_emptying_a_list_keeps_it_empty_and_pruning_one_closes_nothing(ctx, state):
    for name in "ABCDE":
        ctx.add_draft(name)
    file = load(state)
    save(state, file | {"active_drafts": [*file["active_drafts"][1:], {"name": "F"}]})
    assert names(adopt(ctx)) == ["D", "E", "F"]
    assert set(statuses(ctx, "draft").values()) == {"active"}
    save(state, load(state) | {"active_drafts": []})
    assert names(adopt(ctx)) == []


@pytest.mark.parametrize("restore", [lambda state, old: (state / NAME).unlink(), save])
def test_a_missing_or_earlier_file_is_no_edit(ctx, state, restore):
    ctx.add_draft("A")
    old = (state / NAME).read_bytes()
    ctx.add_draft("B")
    restore(state, old)
    assert names(adopt(ctx)) == ["A", "B"]
    assert len(events(ctx)) == 2


def test_the_same_file_is_adopted_once(ctx, state):
    save(state, FOUND)
    ctx.clear_pending()
    count = len(events(ctx))
    save(state, FOUND)
    assert adopt(ctx)["pending_action"] is None
    assert len(events(ctx)) == count


@pytest.mark.parametrize("exchange", [True, False])
def test_a_save_that_lands_during_a_write_is_kept(ctx, state, monkeypatch, exchange):
    ctx.add_draft("A")
    edits = [load(state) | {"pending_action": {"what": "Just in time"}}]
    publish = statefile.StateFile.publish

    def save_then_publish(self):
        if edits:
            save(state, edits.pop())
        publish(self)

    monkeypatch.setattr(statefile.StateFile, "publish", save_then_publish)
    if not exchange:
        monkeypatch.setattr(statefile, "_exchange", lambda: lambda a, b: False)
    ctx.add_draft("B")
    assert (names(load(state)), load(state)["pending_action"]["what"]) == (
        ["A", "B"],
        "Just in time",
    )


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"active_drafts": [{"na', "not valid JSON"),
        (b"", "empty"),
        (b"[1]", "JSON object"),
        (b'{"active_drafts": [5]}', "must hold objects"),
        (b"[" * 100_000, "nested"),
        (b'{"a":' + b"[" * 40 + b"]" * 40 + b"}", "nested"),
        (b" " * 5_000_000, "larger than"),
        (json.dumps({"last_results": ["x"] * 2001}).encode(), "more than 2,000 items"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_survived_and_set_aside(ctx, state, content, reason):
    ctx.add_draft("Good")
    save(state, content)
    reply = VoiceContext(state).recent_context()
    assert names(reply) == ["Good"]
    assert reason in reply["warning"]
    ctx._memory.store.catch_up()
    assert (state / NAME).read_bytes() == content
    ctx.add_draft("Next")
    assert [path.read_bytes() for path in state.glob("*.broken-*")] == [content]
    assert names(load(state)) == ["Good", "Next"]
    assert "warning" not in ctx.recent_context()


def test_secrets_in_an_edit_are_masked_even_if_it_is_broken(ctx, state):
    token = "ghp_" + "Ab3" * 12
    for content in ({"active_drafts": [{"name": token}]}, f'{{"what": "{token}'.encode()):
        save(state, content)
        ctx.add_result("R")
    assert token.encode() not in everything_on_disk(state)


def test_a_linked_state_file_stays_linked(ctx, state, tmp_path):
    save(tmp_path, FOUND)
    state.mkdir()
    (state / NAME).symlink_to(tmp_path / NAME)
    ctx.add_draft("C")
    assert names(load(tmp_path)) == ["Café post", "B", "C"]


@given(st.lists(st.tuples(st.sampled_from(["write", "copy", "save"]), st.booleans()), max_size=12))
def test_writers_and_a_stale_editor_lose_and_double_nothing(tmp_path_factory, steps):
    state = tmp_path_factory.mktemp("merge")
    with VoiceContext(state, window_size=50) as ctx:
        expected = [ctx.add_result("start").title]
        copy = load(state)
        for n, (step, keep_revision) in enumerate(steps):
            if step == "write":
                expected.append(ctx.add_result(f"r{n}").title)
            elif step == "copy":
                copy = load(state)
            else:
                expected.append(f"r{n}")
                copy["last_results"].append({"subject": f"r{n}"})
                save(state, copy if keep_revision else {"last_results": copy["last_results"]})
                ctx._memory.store.catch_up()
        written = [e.data["id"] + e.data["subject"] for e in events(ctx, "result")]
        assert len(set(written)) == len(expected)
        assert set(statuses(ctx, "result")) == set(expected)


def test_serving_a_model_dates_a_found_action_before_the_next_edit_can(ctx, state, clock):
    found = {"updated_at": iso(clock.ago(hours=97)), "pending_action": {"what": "Paste"}}
    save(state, found)
    ctx.tools.call("recent_context")
    ctx.close()
    save(state, found | {"updated_at": iso(clock()), "last_results": ["Unrelated"]})
    assert ctx.recent_context()["pending_action"]["age"] == "4 days ago"


def test_an_editor_without_revisions_can_set_an_action_again(ctx, state, clock):
    for minutes, what in ((30, "Paste A"), (20, "Review B"), (10, "Paste A")):
        save(state, {"updated_at": iso(clock.ago(minutes=minutes)), "pending_action": what})
        assert adopt(ctx)["pending_action"]["what"] == what


def test_an_old_file_does_not_reopen_a_draft(ctx, state, clock):
    ctx.add_draft("A", at=clock.ago(hours=5))
    ctx.close_draft("A")
    draft = {"name": "A", "summary": "Other"}
    save(state, {"updated_at": iso(clock.ago(hours=4)), "active_drafts": [draft]})
    assert names(adopt(ctx)) == []


def test_an_undated_file_removes_only_what_came_from_the_file(ctx, state):
    save(state, {"active_drafts": ["A"]})
    ctx.add_draft("B")
    ctx.set_pending("Paste")
    save(state, {"active_drafts": ["C"], "pending_action": None})
    file = adopt(ctx)
    assert (names(file), file["pending_action"]["what"]) == (["B", "C"], "Paste")


def test_an_entry_written_over_another_is_a_new_draft(ctx, state):
    letter = ctx.add_draft("Letter", summary="To the landlord", path="draft.md", text="Dear")
    file = load(state)
    file["active_drafts"][0].update(name="Post", summary="On pricing")
    save(state, file)
    assert adopt(ctx)["active_drafts"][0]["id"] != letter.id
