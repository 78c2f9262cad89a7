"""The lists that the page and `voice-context list` share."""

import json
from uuid import uuid4

import pytest

from tests.helpers.cli import run
from voice_context import VoiceContext
from voice_context._api import views


@pytest.fixture(params=["sqlite", "postgres"])
def either(request, state, clock):
    place = {}
    if request.param == "postgres":
        place = {"database": request.getfixturevalue("database"), "person": uuid4().hex}
    with VoiceContext(state, clock=clock, **place) as context:
        yield context


def test_items_are_paged_with_whole_totals(either):
    for n in range(28):
        either.add_draft(f"Letter {n}")
    either.add_draft("Letter 27", "A second version")
    either.close_draft("Letter 0")
    either.add_note("Tuesday", "launch")
    either.add_note("Friday", "launch")
    last = views.listing(either, "drafts", 2)
    assert [entry["title"] for entry in last["entries"]] == ["Letter 2", "Letter 1"]
    assert (last["total"], last["pages"]) == (27, 2)
    assert views.listing(either, "drafts", 2**70) == last
    assert views.listing(either, "drafts", ended=True)["total"] == 28
    assert [entry["title"] for entry in views.listing(either, "notes")["entries"]] == ["Friday"]
    assert views.state(either, None)["totals"]["draft"] == 27
    newest = [item["title"] for item in views.state(either, None)["items"]]
    assert newest == ["Friday", "Letter 25", "Letter 26", "Letter 27"]


def test_turns_are_listed_from_the_page_of_any_of_them(either):
    either.add_turn("user", "In another call", "other")
    turns = [either.add_turn("user", f"Line {n}", "long") for n in range(27)]
    ids = (turns[24].id, turns[25].id, "forgotten")
    pages = [views.listing(either, "turns", call="long", around=id)["page"] for id in ids]
    assert pages == [1, 2, 1]


def test_calls_and_what_each_was_told(either, clock):
    name = 'a "call" 100%'
    either.add_draft("Post")
    with either.session(name) as call:
        call.injector.confirm(briefing := call.injector.next_injection())
        clock.advance(seconds=1)
        turn = call.add_turn("user", "Where were we?")
        clock.advance(seconds=1)
        call.tools.call("recent_context")
        call._call.report("host", "Transcription failed")
    clock.advance(seconds=1)
    with either.session("silent") as call:
        call.tools.call("search_history", {"query": "where", "session": name})
    either._memory.activity.flush()

    calls = views.listing(either, "calls")["entries"]
    assert [(each["id"], each["turns"]) for each in calls] == [("silent", 0), (name, 1)]
    assert views.listing(either, "turns", call=name)["problems"] == ["Transcription failed"]
    assert views.listing(either, "told", call=name)["total"] == 3
    by_then = views.listing(either, "told", turn=turn.id)
    assert [entry["data"]["text"] for entry in by_then["entries"]] == [briefing.text]
    assert by_then["tokens"] == briefing.tokens


def test_the_timeline_looks_past_any_number_of_other_events(ctx, clock):
    ctx.add_draft("Post")
    ctx.pause()
    ctx.tools.call("search_history", {"query": "private"})
    ctx._memory.activity.flush()
    with ctx._memory.store.transaction() as journal:
        for _ in range(2_100):
            journal.events.add("agent", clock(), {})
    asked, paused = views.state(ctx, None)["timeline"]["entries"]
    assert (paused["kind"], asked["tokens"]) == ("paused", 0)
    assert "paused" in asked["blank"]


def test_the_command(ctx, state):
    def listed(*arguments, status=0):
        return run("list", *arguments, "--dir", state, status=status)

    for n in range(26):
        ctx.add_draft(f"Letter {n} \x1b[2J")
    ctx.add_turn("user", "Hello there", "monday")
    ctx.tools.call("recent_context")
    ctx.close()
    first = listed("drafts").stdout
    assert first.endswith("26 in all. Page 1 of 2. Add --page 2 for more.\n")
    assert "\x1b" not in first
    assert len(json.loads(listed("drafts", "--page=2", "--json").stdout)["entries"]) == 1
    assert "monday | 1 turn | Hello there" in listed("calls").stdout
    assert "user | Hello there" in listed("turns", "--session=monday").stdout
    assert "recent_context() answered" in listed("told").stdout
    assert listed("agents").stdout == "0 in all.\n"
    assert "The last page is 2" in listed("drafts", "--page=3", status=2).stderr
    assert "--session" in listed("turns", status=2).stderr


def test_recent_shows_a_note_when_there_is_only_talk_beside_it(ctx, state):
    ctx.add_turn("user", "We talked the launch through for an hour.")
    ctx.add_note("Launch is on Friday")
    assert "Launch is on Friday" in run("recent", "--dir", state).stdout
