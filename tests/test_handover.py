import subprocess
import sys

import pytest

from voice_context._voice.handover import without_farewells


def briefing(ctx):
    ctx.close()
    with ctx.session() as call:
        return getattr(call.injector.next_injection(), "text", "")


def test_only_a_recent_finished_conversation_is_drawn_on(ctx, clock):
    with ctx.session("first") as first:
        first.add_turn("user", "Use the playful title. Ok, bye!")
        assert briefing(ctx) == ""
    assert 'The user said "Use the playful title."\n' in briefing(ctx)
    clock.advance(minutes=31)
    assert "Where the talk stood" not in briefing(ctx)


def test_a_session_whose_process_died_is_finished(ctx, state):
    code = """
import os, sys
from voice_context import VoiceContext
ctx = VoiceContext(sys.argv[1])
ctx.session("killed").add_turn("user", "Ship on Friday")
ctx.close()
os._exit(1)
"""
    subprocess.run([sys.executable, "-c", code, state], check=False)
    assert "Ship on Friday" in briefing(ctx)


def test_long_talk_keeps_to_the_budget_with_the_action_and_the_newest_turn(ctx):
    ctx.set_pending("Paste the post")
    for n in range(40):
        ctx.add_turn("user", f"Point {n}: " + "and so on " * 30, session="long")
    with ctx.session() as call:
        injection = call.injector.next_injection()
    assert injection.tokens <= 300
    assert "Paste the post" in injection.text
    assert "Point 39" in injection.text


@pytest.mark.parametrize(
    "farewell",
    ["Goodbye!", "Talk to you later.", "That's all for today.", "Please end the call.", "再见。"],
)
def test_farewells_go_and_the_rest_stays(farewell):
    kept = "I see you took the bypass, that is all we changed. Take care of it, or sign off on it."
    assert without_farewells(f"{kept} {farewell}") == kept


@pytest.mark.parametrize("lead", ["", "I have been thinking about this for a while. " * 8])
def test_a_parting_cancellation_reaches_the_very_next_call(ctx, lead):
    with ctx.session() as call:
        call.add_turn("user", "We decided to migrate to Postgres.")
        call.add_turn("user", f"{lead}Cancel the Postgres migration, thank you, bye.")
    with ctx.session() as call:
        text = call.injector.next_injection().text
    assert 'Cancel the Postgres migration"' in text
    assert "bye" not in text


def test_an_unsent_briefing_loses_what_is_forgotten(ctx):
    ctx.add_draft("A")
    turn = ctx.add_turn("user", "We decided to migrate to Postgres.")
    with ctx.session() as call:
        assert "Postgres" in call.injector.next_injection().text
        ctx.forget(turn.id)
        assert "Postgres" not in call.injector.next_injection().text
