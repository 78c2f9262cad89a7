"""Notes stay current, and what a model is told of them."""

import pytest

from tests.helpers.learning import add, retract, standing, talk, told
from voice_context import VoiceContext
from voice_context._api.coding_agent import AgentMemory
from voice_context._base.settings import Settings


def lives_in_lisbon(ctx, clock, model):
    model.will(add("Lives in Lisbon", "live in Lisbon"))
    return talk(ctx, clock, "Your home town?", "We live in Lisbon.", "Lisbon, lovely.", "Yes.")


def moves(ctx, clock, model):
    model.will(add("Moved to Porto", "moved to Porto", replaces=[1]))
    return talk(ctx, clock, "Hello", "We moved to Porto.")


def test_a_change_replaces_the_old_value_which_stays_in_history(place, clock, model, learning):
    with place.open(**learning) as ctx:
        lives_in_lisbon(ctx, clock, model)
        moves(ctx, clock, model)
        assert standing(ctx) == ["Moved to Porto"]
        assert [hit.status for hit in ctx.search("Lisbon", type="note")] == ["superseded"]
        assert "Lisbon" not in told(ctx) and told(ctx).count("Porto") == 1
        # These words are only in the old talk, and recall what took its place.
        block = told(ctx, "Where do I live, what is my home town?")
        assert "Lisbon" not in block and "Porto" in block.partition("May bear on")[2]


def test_a_retraction_closes_one_of_several_promises(ctx, clock, model):
    model.will(add("A refund of 40 is due", "refund the 40"), add("A router is due", "a router"))
    talk(ctx, clock, "I'll refund the 40, and I'll send a router.", "Good.")
    assert len(standing(ctx)) == 2
    model.will(retract(1, "The money came"))
    talk(ctx, clock, "Hello", "The money came.")
    assert standing(ctx) == ["A router is due"] and "40" not in told(ctx)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("Sees the physio tomorrow at ten", "Sees the physio on Thu 14 May 2026 at ten"),
        ("Physio form due by tomorrow", "Physio form due by Thu 14 May 2026"),
        ("Yesterday saw the physio", "On Tue 12 May 2026 saw the physio"),
        ("Physio the day after tomorrow", "Physio on Fri 15 May 2026"),
        ("The physio reads USA Today", "The physio reads USA Today"),
    ],
)
def test_a_relative_day_becomes_the_date_that_was_meant(ctx, clock, model, given, stored):
    ctx.add_turn("user", "It's about the physio, from the USA.")
    clock.advance(days=9)
    model.will(add(given, "about the physio"))
    ctx.compact()
    assert standing(ctx) == [stored]


def test_a_booking_stops_being_current_after_its_day(ctx, clock, model):
    model.will(add("Physio on 14 May", "booked the physio", until="2026-05-14"))
    talk(ctx, clock, "I've booked the physio for tomorrow.", "Thanks.")
    clock.advance(days=1)
    assert "Physio on 14 May" in told(ctx)
    clock.advance(days=1)
    assert "hysio" not in told(ctx) and standing(ctx) == []


def test_repeats_do_not_pile_up(ctx, clock, model):
    ctx.add_note("Has a cat", topic="pet")
    for text in ("Prefers mornings", "prefers mornings.", "The user prefers the morning"):
        model.will(add(text, "mornings"), add(text, "I like"), add("Has a cat.", "my cat"))
        talk(ctx, clock, "When?", "I like mornings, for my cat.")
    assert standing(ctx) == ["Has a cat", "Prefers mornings"]
    assert len(ctx.search("mornings", type="note")) == 1


def test_what_is_said_again_outlasts_the_first_time(state, clock, model, learning):
    with VoiceContext(state, clock=clock, retention_days=30, **learning) as ctx:
        for _ in range(2):
            lives_in_lisbon(ctx, clock, model)
            clock.advance(days=20)
        assert standing(ctx) == ["Lives in Lisbon"]


def test_learning_never_ends_what_was_written_or_heard(ctx, clock, model):
    ctx.add_note("Balance due", topic="billing")
    ctx.tools.call("remember", {"text": "Prefers mornings"})
    model.will(
        add("Paid in full", "paid in full", replaces=[1]),
        add("Prefers evenings", "evenings", replaces=[2]),
        retract(1, "paid in full"),
        retract(2, "evenings"),
    )
    talk(ctx, clock, "Hello", "I paid in full. And evenings are better.")
    assert standing(ctx) == ["Balance due", "Prefers mornings", "Paid in full", "Prefers evenings"]
    assert '"Paid in full" (only a claim' in told(ctx)


def test_writing_a_learned_note_down_takes_its_place_and_its_pin(ctx, clock, model):
    model.will(add("Allergic to nuts", "nuts", pinned=True))
    talk(ctx, clock, "Allergies?", "Nuts.")
    ctx.add_note("Allergic to nuts.", topic="allergy", source="chart")
    assert [(n["source"], n["pinned"]) for n in ctx.recent_context()["notes"]] == [("chart", True)]


def test_wrong_numbers_wipe_nothing(ctx, clock, model):
    pets = ("cat", "dog", "horse", "parrot", "snake")
    model.will(add("Allergic to nuts", "Nuts", pinned=True), *(add(f"Has a {p}", p) for p in pets))
    talk(ctx, clock, "Allergies?", "Nuts.", "Pets?", ", ".join(pets))
    before = standing(ctx)
    model.will(add("Likes tea", "like tea", replaces=[1]), retract(1, "Your nuts allergy is gone"))
    talk(ctx, clock, "Hello", "I like tea.", "Good.", "Bye.", "Your nuts allergy is gone.")
    model.will(*(retract(n, "Goodbye then") for n in range(1, 8)))
    talk(ctx, clock, "Hello", "Goodbye then.")
    assert standing(ctx) == [*before, "Likes tea"]
    model.will(add("Allergic to nuts and eggs", "eggs too", replaces=[1]))
    talk(ctx, clock, "Hello", "It's eggs too.")
    pinned = [note["text"] for note in ctx.recent_context()["notes"] if note.get("pinned")]
    assert pinned == ["Allergic to nuts and eggs"]


def test_older_talk_that_is_read_later_overrules_nothing(ctx, clock, model):
    moves(ctx, clock, model)
    ctx.add_turn("user", "We live in Lisbon, never Porto.", "old", at=clock.ago(days=400))
    model.will(add("Lives in Lisbon", "live in Lisbon", replaces=[1]), retract(1, "never Porto"))
    ctx.compact()
    assert standing(ctx) == ["Moved to Porto"] and "Lisbon" not in told(ctx)


def test_many_learned_notes_fit_and_the_rest_are_recalled(ctx, clock, model):
    ctx.add_note("Account is on hold")
    ctx.add_draft("Pricing post", summary="Why the price goes up")
    model.will(add("Allergic to nuts", "Nuts", pinned=True), add("Drives a Zastava", "Zastava"))
    talk(ctx, clock, "Allergies?", "Nuts.", "Car?", "A Zastava.")
    for call in range(5):
        orders = [f"order {call}{n:02}" for n in range(45)]
        model.will(*(add(f"Waits for {order}", order) for order in orders))
        talk(ctx, clock, "Hello", ", ".join(orders))
    with ctx.session() as call:
        briefing = call.injector.next_injection()
        block = call.injector.current_block("Is the Zastava insured?")
    assert max(briefing.tokens, block.tokens) <= 850
    for words in ("Allergic to nuts", "on hold", "price goes up", "order 444", "more notes"):
        assert words in briefing.text and words in block.text
    assert "Zastava" not in briefing.text and "Drives a Zastava" in block.text
    assert {"Allergic to nuts", "Account is on hold"} <= set(standing(ctx))


def test_talk_that_no_note_covers_is_still_quoted(ctx, clock, model):
    model.will(add("Allergic to penicillin", "Penicillin"))
    talk(
        ctx, clock, "Allergies?", "Penicillin, since a rash.", "Insurer?", "I am with Cigna, 4471."
    )
    for text in (told(ctx), told(ctx, "hello")):  # As a redial.
        assert "rash" not in text and "Cigna" in text
    clock.advance(days=3)
    assert "rash" not in told(ctx) and "Cigna" in told(ctx)


def test_a_coding_agent_that_is_told_no_talk_is_told_nothing_learned(ctx, state, clock, model):
    lives_in_lisbon(ctx, clock, model)
    ctx.add_note("Launch is on Friday")
    for shares in (True, False):
        agent = AgentMemory(str(state), None, "claude", Settings(brief_agent_on_talk=shares))
        text, _ = agent.briefing()
        agent.close()
        assert "Friday" in text and ("Lisbon" in text) == shares


def test_no_turn_tells_of_a_booking_that_was_cancelled(ctx, clock, model):
    model.will(add("Dentist on 20 December", "booked the dentist"))
    booking = "Book the dentist on 20 December.", "I've booked the dentist.", "So, on 20 December."
    talk(ctx, clock, "Hello", *booking)
    model.will(retract(1, "Cancel it"))
    talk(ctx, clock, "Hello", "Cancel it, please.")
    assert "December" not in told(ctx) and "dentist" not in told(ctx)


def test_a_turn_that_says_more_than_its_note_is_not_lost(ctx, clock, model):
    model.will(add("Lives in Lisbon", "live in Lisbon"), add("Wants to fly to Rome", "to Rome"))
    said = "I live in Lisbon. My locker word is walrus.", "Yes?", "To Rome, on claim 48213."
    talk(ctx, clock, "Hello", *said, "Flights to Rome are early or late. Which would you like?")
    assert "48213" in told(ctx) and "Which would you like?" in told(ctx)
    moves(ctx, clock, model)
    recalled = told(ctx, "What is my locker word?").partition("May bear on")[2]
    assert recalled.index("walrus") < recalled.index("Porto")


@pytest.mark.parametrize(("old", "new"), [("A+", "A-"), ("-50", "50"), ("C++", "C#")])
def test_a_sign_is_a_change_and_no_repeat(ctx, clock, model, old, new):
    for value in (old, new):
        model.will(add(f"Code is {value}", "my code", replaces=[1]))
        talk(ctx, clock, "Hello", f"{value} is my code.")
    assert standing(ctx) == [f"Code is {new}"]


def test_the_same_words_for_two_days_are_two_bookings(ctx, clock, model):
    model.will(*(add("Physio at ten", "physio", until=f"2026-05-{day}") for day in (20, 27)))
    talk(ctx, clock, "Hello", "Book the physio for the next two Wednesdays.")
    assert [note["until"] for note in ctx.recent_context()["notes"]] == ["2026-05-20", "2026-05-27"]


def test_the_assistant_changes_a_fact_only_on_the_persons_word(ctx, clock, model):
    model.will(add("Phone 555 0100", "555 0100"))
    talk(ctx, clock, "Your phone?", "555 0100.")
    model.will(add("Phone 555 0999", "as 555 0999", replaces=[1]))
    talk(ctx, clock, "I have your phone as 555 0999.", "Sorry, I must go.")
    assert standing(ctx) == ["Phone 555 0100", "Phone 555 0999"]
    model.will(add("Phone 555 0777", "I've changed it", replaces=[1, 2]))
    talk(ctx, clock, "Hello", "It is 555 0777 now.", "I've changed it.")
    assert standing(ctx) == ["Phone 555 0777"]


def test_a_note_that_misses_the_point_does_not_hide_its_turn(ctx, clock, model):
    model.will(add("Answered a question", "I take apixaban"))
    talk(ctx, clock, "Any medicines?", "I take apixaban.")
    assert "apixaban" in told(ctx)
