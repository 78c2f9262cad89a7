"""The tree of summaries."""

import json
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.cli import run
from tests.helpers.files import everything_on_disk
from voice_context import VoiceContext
from voice_context._summaries import compactor

CHATTER = "It was a lovely day and we had such a nice time, really. " * 4


def talk(ctx, count, session="call"):
    return [ctx.add_turn("user", f"{CHATTER}Point {n}.", session).id for n in range(count)]


def outline(ctx):
    return ctx.tools.call("describe_history")


def turns_under(ctx, entry):
    """As a model would get there: through the tools alone."""
    if entry["type"] == "turn":
        return [entry["id"]]
    pages = [ctx.tools.call("expand_history", {"id": entry["id"]})]
    while "more" in pages[-1]:
        pages.append(ctx.tools.call("expand_history", {"id": entry["id"], "page": len(pages) + 1}))
    return [id for page in pages for source in page["sources"] for id in turns_under(ctx, source)]


def covered(ctx):
    return [id for top in outline(ctx)["summaries"] for id in turns_under(ctx, top)]


def failing(prompt, tokens):
    raise RuntimeError("down")


SUMMARISERS = {
    "none": None,
    "failing": failing,
    "growing": lambda prompt, tokens: prompt * 2,
    "empty": lambda prompt, tokens: "",
    "flaky": lambda prompt, tokens: "They talked of a day." if len(prompt) % 2 else failing("", 0),
}


@settings(max_examples=15)
@given(
    st.sampled_from(list(SUMMARISERS)),
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 30), st.booleans()), max_size=6),
)
def test_every_turn_is_reachable_exactly_once(tmp_path_factory, summariser, stretches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compactor, "_CHUNK_CHARACTERS", 900)
        patch.setattr(compactor, "_FAN", 2)
        with VoiceContext(
            tmp_path_factory.mktemp("tree"), summariser=SUMMARISERS[summariser]
        ) as ctx:
            said = []
            for session, count, forgets in stretches:
                said += talk(ctx, count, session)
                ctx.compact()
                if forgets:
                    ctx.forget(said.pop(len(said) // 2))
            ctx.compact()
            reached = covered(ctx)
            with ctx._memory.store.snapshot() as journal:
                tail = [turn.id for turn in journal.turns.lately((), 0, 1_000)]
    assert sorted(reached + tail) == sorted(said)
    assert len(tail) <= compactor.FRESH_TURNS + 4


def test_a_short_session_pays_nothing(state):
    prompts = []
    with VoiceContext(state, summariser=lambda prompt, tokens: prompts.append(prompt)) as ctx:
        talk(ctx, 14)
        assert (ctx.compact(), prompts, outline(ctx)["turns_not_summarised"]) == (0, [], 14)


def test_it_runs_in_the_background_while_reads_and_writes_go_on(state):
    started, may_finish = threading.Event(), threading.Event()

    def slow(prompt, tokens):
        started.set()
        may_finish.wait(30)
        return "They spoke of a lovely day at the harbour."

    with VoiceContext(state, summariser=slow) as ctx:
        talk(ctx, 40)
        assert started.wait(10)
        ctx.add_draft("Not held up")
        assert outline(ctx)["summaries"] == []
        may_finish.set()
        ctx.compact()
        assert ctx.search("harbour", type="summary")[0].id == outline(ctx)["summaries"][0]["id"]
        hits = ctx.tools.call("search_history", {"query": "lovely day"})["hits"]
        assert [hit["type"] for hit in hits] == ["turn"] * 5 + ["summary"]


def test_two_processes_and_a_crash_cover_nothing_twice(ctx, state):
    ctx._memory.talk_listeners.clear()
    said = talk(ctx, 200)
    code = """
import os, sys
from voice_context import VoiceContext
calls = []
def summarise(prompt, tokens):
    calls.append(prompt)
    return "A day was discussed." if len(calls) < int(sys.argv[2]) else os._exit(1)
VoiceContext(sys.argv[1], summariser=summarise).compact()
"""
    for limits in ([3], [99, 99]):
        processes = [subprocess.Popen([sys.executable, "-c", code, state, str(n)]) for n in limits]
        assert [process.wait() for process in processes] == [int(n < 99) for n in limits]
    reached = covered(ctx)
    assert reached == said[: len(reached)]
    assert len(reached) > 160


def test_forget_reaches_what_a_model_carried_forward(state):
    def carrying(prompt, tokens):
        return "They named the quokka." if "quokka" in prompt else "They spoke of their day."

    with VoiceContext(state, summariser=carrying) as ctx:
        secret = ctx.add_turn("user", "The quokka is the code name.", "call")
        talk(ctx, 80)
        ctx.compact()
        assert len(ctx.search("quokka", type="summary")) > 1
        ctx.forget(secret.id)
        assert b"quokka" not in everything_on_disk(state)
        ctx.compact()
        assert len(covered(ctx)) > 50


def briefing(ctx):
    ctx._memory.activity.flush()
    with ctx.session() as call:
        return getattr(call.injector.next_injection(), "text", "")


def test_a_briefing_carries_an_early_decision_but_not_from_a_live_call_or_past_a_reset(ctx):
    with ctx.session("call") as call:
        call.add_turn("user", "We decided to launch on March 3 with Postgres.")
        talk(ctx, 150)
        ctx.compact()
        assert briefing(ctx) == ""
    text = briefing(ctx)
    assert 'user: "We decided to launch on March 3 with Postgres."' in text
    assert "search_history" in text
    ctx.reset()
    talk(ctx, 150)
    ctx.compact()
    assert "Postgres" not in briefing(ctx)


def test_a_refresh_carries_the_calls_own_past(ctx):
    with ctx.session("call") as call:
        ctx.add_draft("A")
        call.injector.confirm(call.injector.next_injection())
        call.add_turn("user", "We decided to launch on March 3 with Postgres.")
        for _ in range(45):
            call.add_turn("user", CHATTER)
        refresh = call.injector.next_injection()
    assert (refresh.kind, "March 3" in refresh.text, refresh.tokens <= 300) == (
        "refresh",
        True,
        True,
    )


def test_dropped_work_is_never_presented_without_its_ending(ctx):
    ctx.add_turn("user", "We must keep migrating the billing tables to Postgres.", "call")
    talk(ctx, 20)
    ctx.add_turn("user", "Actually, drop the billing migration.", "call")
    talk(ctx, 200)
    ctx.compact()
    assert "drop the billing migration" in briefing(ctx)


def test_the_history_command_walks_down(ctx, state):
    said = talk(ctx, 40)
    ctx.compact()
    top = json.loads(run("history", "--json", "--dir", state).stdout)["summaries"][0]["id"]
    assert top in run("history", "--dir", state).stdout
    assert said[0] in run("history", top, "--dir", state).stdout
    assert "Point 1." in run("history", said[0], "--dir", state).stdout
