import io
import json
import os
import signal
from datetime import timedelta

import pytest
from rich.console import Console

from tests.cli import running
from voice_context import Event
from voice_context._cli.live_view import render
from voice_context._records import Window
from voice_context._times import utc_now

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs signals and pseudo-terminals")


def frame(ctx, now, *events, window=None, width=100, height=30):
    console = Console(file=io.StringIO(), width=width, height=height, color_system=None)
    feed = [Event(seq=1, kind=kind, at=now, data=data) for kind, data in events]
    console.print(render(console, ctx.directory, window or ctx._store.window(), feed, now))
    return console.file.getvalue()


def test_json_lines_resume_and_then_follow(ctx, state):
    ctx.add_draft("Seen")
    seen = str(ctx._store.last_seq())
    ctx.add_draft("Missed")
    with running("watch", "--json", "--after", seen, "--dir", state) as watcher:
        assert json.loads(watcher.stdout.readline())["data"]["name"] == "Missed"
        ctx.add_result("Live")
        assert json.loads(watcher.stdout.readline())["data"]["subject"] == "Live"


@posix_only
def test_a_pipe_gets_plain_lines_and_ctrl_c_is_quiet(ctx, state):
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
    assert 'briefing, 12 tokens: Nothing is pending. Draft "Draft A"' in shown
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
