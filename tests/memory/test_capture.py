"""How what hooks record stands beside what was recorded on purpose."""

import pytest

from tests.helpers.files import load, names, save, statuses, subjects
from voice_context import VoiceContext
from voice_context._memory.capture import Capture


@pytest.fixture
def capture(ctx):
    return Capture(ctx._memory, "claude")


def pending(ctx):
    return (ctx.recent_context()["pending_action"] or {}).get("what")


def test_deliberate_entries_outrank_captured_ones_until_they_are_stale(ctx, capture, state, clock):
    ctx.add_result("On purpose")
    for n in range(4):
        clock.advance(minutes=1)
        capture.result(f"Captured {n}", None, key=str(n))
    assert subjects(load(state)) == ["On purpose", "Captured 2", "Captured 3"]
    save(state, load(state) | {"pending_action": "An edit"})
    assert subjects(ctx.recent_context()) == ["On purpose", "Captured 2", "Captured 3"]
    clock.advance(hours=7)
    for n in range(3):
        capture.result("Today", None, key=f"today {n}")
    assert subjects(load(state)) == ["Today"] * 3


def test_naming_a_captured_file_takes_it_over_and_the_name_stays(ctx, capture, tmp_path, state):
    file = tmp_path / "a.md"
    file.write_text("One")
    first = capture.draft(file, "a.md", "Title", "Opening", "One")
    assert ctx.add_draft("Mini Draft A", path="a.md").id == first.id
    last = capture.draft(file, "a.md", "New title", "New opening", "Two")
    assert (last.id, last.title, last.captured) == (first.id, "Mini Draft A", False)
    capture.draft(tmp_path / "docs" / "a.md", "docs/a.md", "Title", None, "Other")
    assert names(load(state)) == ["Mini Draft A", "Title"]


def test_an_approval_overlays_the_action_without_ending_it(ctx, capture, clock):
    ctx.set_pending("Paste")
    with ctx.session() as call:
        call.injector.confirm(call.injector.next_injection())
        approval = capture.approval("Approve the deploy", "the terminal", key="1")
        assert pending(ctx) == "Approve the deploy"
        assert "no longer" not in call.injector.next_injection().text
    capture.answered(approval.id)
    assert pending(ctx) == "Paste"


def test_an_action_set_in_the_file_supersedes_the_one_beneath_an_approval(ctx, capture, state):
    ctx.set_pending("Paste")
    capture.approval("Approve", None, key="1")
    save(state, load(state) | {"pending_action": "Review"})
    ctx.clear_pending()
    assert pending(ctx) is None
    assert statuses(ctx, "action")["Paste"] == "superseded"


def test_the_clipboard_gives_way_only_to_an_action_just_set(ctx, capture, clock):
    ctx.set_pending("Paste Draft A")
    capture.clipboard("Paste some text", "text", key="1")
    assert pending(ctx) == "Paste Draft A"
    clock.advance(minutes=5)
    capture.clipboard("Paste other text", "text", key="2")
    assert pending(ctx) == "Paste other text"


def test_projects_that_share_a_directory_keep_their_own_drafts(state):
    for project in ("blog", "shop", "blog"):
        with VoiceContext(state, project=project) as ctx:
            ctx.add_draft("Notes")
    assert [draft["project"] for draft in load(state)["active_drafts"]] == ["shop", "blog"]
