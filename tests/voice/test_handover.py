import subprocess
import sys

import pytest

from voice_context import VoiceContext
from voice_context._language.speech import quotable_spans
from voice_context._voice.history import describe_history


def briefing(ctx):
    ctx.close()
    with ctx.session() as call:
        return getattr(call.injector.next_injection(), "text", "")


def without_farewells(text):
    return " ".join(text[start:end] for start, end in quotable_spans(text))


def test_only_a_recent_finished_conversation_is_drawn_on(ctx, clock):
    with ctx.session("first") as first:
        first.add_turn("user", "Use the playful title. Ok, bye!")
        assert briefing(ctx) == ""
    assert 'user: "Use the playful title."\n' in briefing(ctx)
    clock.advance(minutes=31)
    assert "How the last call ended" not in briefing(ctx)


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
    assert injection.tokens <= 850
    assert "Paste the post" in injection.text
    assert "Point 39" in injection.text


@pytest.mark.parametrize(
    "farewell",
    [
        *("Goodbye!", "Talk to you later.", "That's all for today.", "Please end the call."),
        *("再见。", "Stop listening.", "Okay, go to sleep.", "Ich lege jetzt auf."),
    ],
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


@pytest.mark.parametrize(
    "order",
    [
        "Stop listening on port 80.",
        "The kids go to sleep at eight.",
        "Dr. Patel will see you on Thursday at 10.",
        "Take care with hot drinks.",
    ],
)
def test_what_only_sounds_like_a_farewell_stays(order):
    assert without_farewells(order) == order


def test_earlier_talk_is_dated_and_an_interrupted_reply_stays_marked(ctx, clock):
    said_at = f"{clock().astimezone():%H:%M}"
    ctx.add_turn("assistant", "The refund will reach your card on Friday.", interrupted=True)
    for n in range(80):
        ctx.add_turn("user", f"Wow, thanks, that sounds so lovely, and I am so glad! {n}")
    clock.advance(hours=2)
    ctx.compact()
    assert describe_history(ctx._memory)["summaries"]
    dated = f'{said_at}:\nassistant (interrupted): "The refund will reach your card on Friday."'
    assert dated in briefing(ctx)


def test_a_plan_is_never_shown_without_its_later_cancellation(ctx, clock):
    ctx.add_turn("user", "Keep migrating the invoices to Postgres.")
    for n in range(160):
        ctx.add_turn("user", f"The garden fence needs panel {n} painted before the winter.")
        if n == 80:
            ctx.add_turn("user", "Drop that migration.")
    clock.advance(hours=2)
    ctx.compact()
    assert "Drop that migration." in briefing(ctx)
    outline = [each["text"] for each in describe_history(ctx._memory)["summaries"]]
    assert "fence" in outline[0]
    assert not any("Keep migrating" in text for text in outline)


def test_an_outlines_topics_are_what_was_said_and_not_who_said_it_or_when(ctx, clock):
    for text in ("We chose oak for the 3 shelves.", "We booked the ferry for 9 people."):
        ctx.add_turn("user", text, "call", speaker="Bartholomew")
        clock.advance(days=1)
    for _ in range(80):
        ctx.add_turn("user", "Wow, thanks, that sounds so lovely, and I am so glad!", "call")
    ctx.compact()
    about = describe_history(ctx._memory)["summaries"][0]["text"]
    assert "shelves" in about and "ferry" in about
    assert "Bartholomew" not in about and str(clock().year) not in about


RAMBLE = "There was a lot of talk about the office plants at lunch today. " * 4


@pytest.mark.parametrize(
    "parting",
    [
        "cancel the migration bye",
        "Cancel the migration and hang up.",
        f"{RAMBLE}Cancel the migration. {RAMBLE}",
    ],
)
def test_a_cancellation_outlives_the_shortening_of_its_turn(ctx, parting):
    ctx.add_turn("user", "We decided to migrate to Postgres.")
    ctx.add_turn("user", parting)
    text = briefing(ctx).lower()
    assert "cancel the migration" in text
    assert "bye" not in text and "hang up" not in text


def test_phantoms_and_noises_are_not_handed_over_but_short_answers_are(ctx):
    for thing in ("box", "lid", "jar"):
        ctx.add_turn("assistant", f"Is the {thing} broken?", interrupted=thing == "jar")
        ctx.add_turn("user", "Yes.")
    for text in (*["Please subscribe to my channel"] * 5, "Uh, whoops."):
        ctx.add_turn("user", text)
    text = briefing(ctx)
    assert text.count('"Yes."') == 3
    assert "subscribe" not in text and "whoops" not in text
    ctx.add_note("Refunds take a week")
    *_, question, answer = ctx.recent_context()["last_talk"]
    assert (question["interrupted"], answer["text"]) == (True, "Yes.")


def test_earlier_talk_names_no_tool_that_the_model_lacks(state, clock):
    with VoiceContext(state, clock=clock, tools=[]) as ctx:
        ctx.add_turn("user", "We decided to migrate the invoices to Postgres.")
        clock.advance(days=1)
        text = briefing(ctx)
    assert "Postgres" in text and "search_history" not in text
