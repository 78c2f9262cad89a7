import io
import json
import os
import re
import signal
from datetime import timedelta

import pytest
from rich.console import Console

from tests.helpers.cli import run, running
from voice_context import Event
from voice_context._base.records import Window
from voice_context._base.times import utc_now
from voice_context._cli.live_view import render

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs signals and pseudo-terminals")


def frame(ctx, now, *events, window=None, width=100, height=30):
    console = Console(file=io.StringIO(), width=width, height=height, color_system=None)
    feed = [Event(seq=1, kind=kind, at=now, data=data) for kind, data in events]
    console.print(render(console, ctx.directory, window or ctx._memory.store.window(), feed, now))
    return console.file.getvalue()


def test_json_lines_resume_and_then_follow(ctx, state):
    ctx.add_draft("Seen")
    seen = str(ctx._memory.store.last_seq())
    ctx.add_draft("Missed")
    with running("watch", "--json", "--after", seen, "--dir", state) as watcher:
        assert json.loads(watcher.stdout.readline())["data"]["name"] == "Missed"
        ctx.add_result("Live")
        assert json.loads(watcher.stdout.readline())["data"]["subject"] == "Live"


@pytest.fixture
def ctrl_c_is_heard():
    """A background job ignores SIGINT, and so would its children, unless it has a handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@posix_only
def test_a_pipe_gets_plain_lines_and_ctrl_c_is_quiet(ctx, state, ctrl_c_is_heard):
    ctx.set_pending("Paste it", where="the blog")
    with running("watch", "--after", "0", "--dir", state) as watcher:
        assert watcher.stdout.readline().endswith(" pending: Paste it (the blog)\n")
        watcher.send_signal(signal.SIGINT)
        assert (watcher.wait(), watcher.stderr.read()) == (130, "")


def test_a_closed_pipe_is_quiet(ctx, state):
    ctx.add_draft("A")
    with running("watch", "--after", "0", "--dir", state) as watcher:
        watcher.stdout.readline()
        watcher.stdout.close()
        ctx.add_draft("B")
        assert watcher.stderr.read() == ""


@posix_only
def test_a_terminal_gets_the_live_view_and_is_restored(ctx, state):
    def read_until(wanted):
        shown = b""
        while wanted not in shown:
            shown += os.read(screen, 4096)
        return shown

    screen, terminal = os.openpty()
    try:
        with running("watch", "--dir", state, stdout=terminal, env={"TERM": "xterm"}) as watcher:
            read_until(b"Nothing here yet")
            ctx.add_draft("Draft A")
            read_until(b"Drafts")
            watcher.terminate()
            read_until(b"\x1b[?1049l")  # Leaves the alternate screen.
            assert watcher.stderr.read() == ""
    finally:
        os.close(screen)
        os.close(terminal)


def test_ages_tick_and_turn_stale(ctx):
    at = ctx.set_pending("Paste it").at
    assert " 7s ago" in frame(ctx, at + timedelta(seconds=7))
    assert "  5 hours ago" in frame(ctx, at + timedelta(hours=5))
    assert "stale 4 days ago" in frame(ctx, at + timedelta(hours=97))


def test_a_pause_and_a_problem_stand_out(ctx):
    shown = frame(ctx, utc_now(), window=Window(paused=True, problem="The file is broken"))
    assert "PAUSED" in shown
    assert "The file is broken" in shown


def test_the_feed_shows_answers_injections_and_unknown_kinds(ctx):
    ctx.add_draft("Draft A")
    with ctx.session() as call:
        reply, briefing = call.tools.call("recent_context", {}), call.injector.next_injection()
    shown = frame(
        ctx,
        utc_now(),
        ("tool_call", {"name": "recent_context", "arguments": {}, "reply": reply}),
        ("injection", {"kind": "briefing", "tokens": 12, "text": briefing.text}),
        ("novel", {"count": 3}),
    )
    assert "recent_context() answered: Draft A" in shown
    assert re.search(r'briefing, 12 tokens: Nothing is pending. Today: \S+ draft "Draft A"', shown)
    assert '{"count": 3}' in shown


def test_stored_text_is_neither_markup_nor_escapes(ctx):
    text = "[/bold] :smile: \x1b[2J"
    shown = frame(ctx, ctx.add_draft(text, summary=text).at, ("problem", {"message": text}))
    assert shown.count("[/bold] :smile:") == 3
    assert "\x1b" not in shown


@pytest.mark.parametrize(("width", "height"), [(80, 24), (40, 12), (30, 6)])
def test_the_view_fits_and_keeps_the_pending_action(ctx, width, height):
    for name in "ABC":
        ctx.add_draft(name, summary="long " * 100)
        ctx.add_result(name)
    turns = [("turn", {"role": "user", "text": "word " * 500})] * 50
    shown = frame(ctx, ctx.set_pending("Paste it").at, *turns, width=width, height=height)
    assert len(shown.splitlines()) <= height
    assert "Paste it" in shown


def test_agents_notes_and_every_pending_action_are_shown(ctx, state):
    asked = {"questions": [{"question": "Which database?", "options": [{"label": "SQLite"}]}]}
    event = {"hook_event_name": "PermissionRequest", "session_id": "s", "tool_input": asked}
    event["tool_name"] = "AskUserQuestion"
    run("hook", "claude", "--dir", state, "--project", "shop", input=json.dumps(event).encode())
    run("pending", "Paste the post", "--dir", state, "--project", "blog")
    run("note", "Launch is on Friday", "--dir", state)
    who = "Claude Code in shop: waiting for an answer"
    for shown in (run("recent", "--dir", state).stdout, frame(ctx, utc_now(), width=140)):
        for text in (who, "Which database? (SQLite)", "Paste the post", "Launch is on Friday"):
            assert text in shown
    status = {"agent": "codex", "state": "stopped", "reason": "rate \x1b[2Jlimit"}
    shown = frame(ctx, utc_now(), ("agent", status))
    assert "Codex: stopped: rate" in shown and "\x1b" not in shown
