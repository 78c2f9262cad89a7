"""A wrong clock does no lasting harm."""

import json
from datetime import timedelta

import pytest

from tests.helpers.cli import run
from tests.helpers.files import events, load, names
from voice_context import VoiceContext


@pytest.fixture(params=[2, 24 * 365], ids=["2 hours", "a year"])
def hours(request):
    return request.param


def test_a_new_draft_is_shown_after_a_fast_clock(ctx, clock, state, hours):
    clock.advance(hours=hours)
    for name in "ABC":
        ctx.add_draft(name)
    clock.advance(hours=-hours)
    ctx.add_draft("New")
    assert names(ctx.recent_context()) == names(load(state)) == ["B", "C", "New"]


def test_versions_and_actions_follow_a_fast_clock(ctx, clock, hours):
    clock.advance(hours=hours)
    ctx.add_draft("A", summary="old")
    ctx.set_pending("Old")
    clock.advance(hours=-hours)
    ctx.add_draft("A", summary="new")
    ctx.set_pending("New")
    reply = ctx.recent_context()
    assert reply["active_drafts"][0]["summary"] == "new"
    assert reply["pending_action"]["what"] == "New"


def test_an_action_of_a_fast_clock_can_be_ended(ctx, clock, hours):
    clock.advance(hours=hours)
    ctx.set_pending("Old")
    clock.advance(hours=-hours)
    assert ctx.clear_pending()


@pytest.mark.parametrize("act", ["resume", "forget"])
def test_talk_is_recorded_after_a_fast_clock(ctx, clock, hours, act):
    ctx.add_turn("user", "Something early", "call")
    if act == "resume":
        ctx.pause()
    clock.advance(hours=hours)
    ctx.resume() if act == "resume" else ctx.forget(before=clock.ago(minutes=1))
    clock.advance(hours=-hours, minutes=10)
    with ctx.session("later") as call:
        assert call.add_turn("user", "The plumber comes on Friday")


def test_what_is_written_under_a_slow_clock_is_shown(ctx, clock, hours):
    for name in "ABC":
        ctx.add_draft(name)
    ctx.set_pending("Old")
    clock.advance(hours=-hours)
    ctx.add_draft("New")
    ctx.set_pending("New")
    clock.advance(hours=hours)
    reply = ctx.recent_context()
    assert "New" in names(reply)
    assert reply["pending_action"]["what"] == "New"


def test_a_jump_erases_nothing(state, clock):
    with VoiceContext(state, clock=clock, retention_days=30) as ctx:
        ctx.add_turn("user", "The harbour plan")
        clock.advance(days=365)
        for n in range(3):
            ctx.add_result(f"Ahead {n}")
            clock.advance(hours=2)
        assert "forget --before 30d" in events(ctx, "problem")[0].data["message"]
        clock.advance(days=-365)
        ctx.add_result("Right again")
        assert ctx.search("harbour")
        clock.advance(days=31)
        ctx.add_result("A month on")
        assert not ctx.search("harbour")


def test_a_jump_seen_first_by_a_writer_without_retention(state, clock):
    with VoiceContext(state, clock=clock, retention_days=30) as ctx:
        ctx.add_turn("user", "The harbour plan")
        clock.advance(days=365)
        with VoiceContext(state, clock=clock) as hook:
            hook.add_result("From a hook")
        ctx.add_result("Ahead")
        assert ctx.search("harbour")


def test_confirming_a_jump_starts_retention_again(state, clock):
    clock.advance(days=-365)
    with VoiceContext(state, clock=clock, retention_days=30) as ctx:
        ctx.add_turn("user", "The harbour plan")
        clock.advance(days=365)
        ctx.add_turn("user", "The orchard plan")
        assert ctx.search("harbour")
        run("forget", "--before", "30d", "--yes", "--dir", state)
        assert not ctx.search("harbour")
        clock.advance(days=31)
        ctx.add_result("A month on")
        assert not ctx.search("orchard")


@pytest.mark.parametrize("header", [[], [{"type": "voice-context", "format": 1, "lines": 1}]])
def test_an_import_from_the_future_is_refused(ctx, state, clock, tmp_path, header):
    ts = (clock.now + timedelta(days=36 * 365)).isoformat()
    lines = [*header, {"type": "turn", "role": "user", "text": "The harbour plan", "ts": ts}]
    (path := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "future" in run("import", path, "--dir", state, status=1).stderr
    assert not ctx.search("harbour")
