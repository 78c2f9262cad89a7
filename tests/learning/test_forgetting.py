"""What was learned goes with its talk, and does not come back."""

import json
import random

import pytest

from tests.helpers.cli import run
from tests.helpers.learning import add, part, retract, say, standing, talk, told
from tests.learning.test_current import lives_in_lisbon, moves
from voice_context import VoiceContext
from voice_context._api.upkeep import erase_person
from voice_context._api.views import listing


@pytest.fixture
def ctx(place, learning):
    with place.open(voice_notes=True, **learning) as context:
        yield context


def summaries(ctx):
    return [call["summary"] for call in listing(ctx, "calls")["entries"] if call["turns"]]


@pytest.mark.parametrize("by", ["turn", "call", "time", "person"])
def test_forgetting_talk_erases_its_notes_and_its_summary(ctx, place, clock, model, by):
    model.will(add("Holidays on a spice island", "Zanzibar", pinned=True), summary="Of cloves.")
    turns = talk(ctx, clock, "Where to?", "Zanzibar.", "And?", "Nothing else.", id="one")
    with ctx.session() as call:
        call.injector.confirm(call.injector.next_injection())
        call.tools.call("recent_context")
    clock.advance(seconds=1)
    choices = {"turn": {"id": turns[1].id}, "call": {"session": "one"}, "time": {"before": clock()}}
    erase_person(ctx) if by == "person" else ctx.forget(**choices[by])
    ctx.compact()
    ctx.close()
    assert not any(word in place.raw() for word in ("zanzibar", "spice", "cloves"))
    assert summaries(ctx) == ["Nothing new."] * (by == "turn")


def test_a_note_goes_with_any_record_that_it_has_words_from(ctx, place, clock, model):
    model.will(add("Sees Dr Achterberg", "The second one"), add("Likes tea", "I like tea"))
    turns = talk(ctx, clock, "Dr Pym or Dr Achterberg?", "The second one.", "And?", "I like tea.")
    model.will(add("Owes Achterberg a form", "owe her a form"), summary="A form for Achterberg.")
    talk(ctx, clock, "Hello", "I owe her a form.")
    assert ctx.forget(turns[0].id) == 3
    assert standing(ctx) == ["Likes tea"]
    ctx.close()
    assert "achterberg" not in place.raw()


@pytest.mark.parametrize("end", ["forget", "close_draft"])
def test_an_ended_note_is_not_learned_again_from_the_same_talk(ctx, clock, model, end):
    turns = lives_in_lisbon(ctx, clock, model)
    getattr(ctx, end)(ctx.recent_context()["notes"][0]["id"])
    model.will(add("Home is Lisbon", "live in Lisbon"), summary="Made again.")
    ctx.forget(turns[-1].id)  # So the call is read again, for its summary.
    ctx.compact()
    assert summaries(ctx) == ["Made again."] and "Lisbon" not in told(ctx)
    lives_in_lisbon(ctx, clock, model)
    assert standing(ctx) == ["Lives in Lisbon"]


@pytest.mark.parametrize("end", ["forget", "close_draft"])
def test_nor_is_one_that_was_heard_and_ended_during_the_call(ctx, clock, model, end):
    model.will(add("Home is Lisbon", "live in Lisbon"))
    with ctx.session() as call:
        say(call, clock, "Hello", "We live in Lisbon.")
        getattr(ctx, end)(call.tools.call("remember", {"text": "Lives in Lisbon"})["id"])
    ctx.compact()
    assert model.prompts and standing(ctx) == []


def test_forgetting_a_change_brings_back_what_it_ended(ctx, clock, model):
    lives_in_lisbon(ctx, clock, model)
    porto = moves(ctx, clock, model)[1]
    model.will(add("Now in Faro", "in Faro", replaces=[1]))
    faro = talk(ctx, clock, "Hello", "We are in Faro.")[1]
    model.will(retract(1, "left Faro"))
    left = talk(ctx, clock, "Hello", "We left Faro.")[1]
    for turn, stands in ((porto, []), (left, ["Now in Faro"]), (faro, ["Lives in Lisbon"])):
        ctx.forget(turn.id)
        assert standing(ctx) == stands


def test_only_a_pinned_note_outlasts_retention_and_without_its_talk(place, clock, model, learning):
    with place.open(retention_days=30, **learning) as ctx:
        model.will(
            add("Allergic to nuts", "Nuts, ever since Zanzibar", pinned=True),
            add("Likes oolong", "oolong"),
            summary="Of cloves.",
        )
        talk(ctx, clock, "Allergies?", "Nuts, ever since Zanzibar. I like oolong.")
        clock.advance(days=31)
        assert standing(ctx) == ["Allergic to nuts"] and "Allergic to nuts" in told(ctx)
    assert not any(word in place.raw() for word in ("zanzibar", "oolong", "cloves"))


@pytest.mark.parametrize("what", ["turn", "person", "reset"])
def test_what_goes_while_the_model_reads_is_not_learned(ctx, place, clock, model, what):
    def meanwhile(prompt):
        if what == "person":
            erase_person(ctx)
        else:
            ctx.reset() if what == "reset" else ctx.forget(turn.id)
        return json.dumps({"add": [add("Visits Zanzibar", "Zanzibar"), add("Likes tea", "tea")]})

    turn = ctx.add_turn("user", "Zanzibar.")
    ctx.add_turn("user", "I like tea.")
    model.answers.append(meanwhile)
    model.will(add("Likes tea", "tea"))
    ctx.compact()
    assert standing(ctx) == ["Likes tea"] * (what == "turn")
    ctx.close()
    assert ("zanzibar" in place.raw()) == (what == "reset")
    assert ctx._memory.store.backend.exists() == (what != "person")


def test_an_export_carries_what_was_learned_and_what_was_read(tmp_path, clock, model, learning):
    old, new, file = tmp_path / "old", tmp_path / "new", tmp_path / "all.jsonl"
    with VoiceContext(old, clock=clock, **learning) as ctx:
        lives_in_lisbon(ctx, clock, model)
        turn = moves(ctx, clock, model)[1]
        briefing = told(ctx)
    run("export", file, "--dir", old)
    run("import", file, "--dir", new)
    with VoiceContext(new, clock=clock, **learning) as ctx:
        assert (ctx.compact(), told(ctx), summaries(ctx)) == (0, briefing, ["A call."] * 2)
        ctx.forget(turn.id)
        run("import", file, "--dir", new)
        assert standing(ctx) == ["Lives in Lisbon"] and not ctx.search("Porto")


def test_a_backup_from_before_a_note_does_not_have_it_learned_again(state, clock, model, learning):
    with VoiceContext(state, clock=clock, **learning) as ctx:
        ctx.add_turn("user", "We live in Lisbon.")
        run("export", state.parent / "all.jsonl", "--dir", state)
        model.will(add("Lives in Lisbon", "live in Lisbon"))
        ctx.compact()
        ctx.forget(ctx.recent_context()["notes"][0]["id"])
        run("restore", state.parent / "all.jsonl", "--dir", state)
        model.will(add("Lives in Lisbon", "live in Lisbon"))
        ctx.compact()
        assert len(model.prompts) == 2 and standing(ctx) == []


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_forgetting_leaves_no_word_and_loses_no_other(ctx, place, clock, seed, model):
    rng, said = random.Random(seed), {}

    def echo(prompt):
        lines = part(prompt, "conversation").splitlines()
        words = [line.split()[-1] for line in lines if line.startswith("user")]
        notes = [add(f"Owns {word}", word) for word in words]
        return json.dumps({"add": notes, "summary": " ".join(words)})

    model.answers.extend([echo] * 30)
    for _ in range(4):
        words = ["".join(rng.choices("bcdfgklmnprtvz", k=9)) for _ in range(2)]
        turns = talk(ctx, clock, "Hello", f"I have {words[0]}", "And?", f"Also {words[1]}")
        said |= {turns[1].id: words[0], turns[3].id: words[1]}
    for id in rng.sample(sorted(said), 5):
        ctx.forget(id)
        ctx.compact()
        gone = said.pop(id)
        assert sorted(standing(ctx)) == sorted(f"Owns {word}" for word in said.values())
        assert all(word in str(summaries(ctx)) for word in said.values())
        assert gone not in place.raw()


def test_a_forgotten_note_leaves_its_calls_summary(ctx, clock, model):
    model.will(add("Has shingles", "shingles"), summary="Booked, for shingles.")
    talk(ctx, clock, "Hello", "I have shingles.")
    ctx.forget(ctx.recent_context()["notes"][0]["id"])
    assert (ctx.compact(), summaries(ctx)) == (0, [None])


@pytest.mark.parametrize(
    ("old", "new", "stays"),
    [
        ("Has shingles", "Shingles have cleared up", False),
        ("Suffers from shingles", "Suffers from shingles and gout", False),
        ("Suffers from shingles", "Suffers from gout", True),
    ],
)
def test_a_later_note_goes_only_if_it_carries_the_old_value(ctx, clock, model, old, new, stays):
    model.will(add(old, "shingles"))
    turn = talk(ctx, clock, "Hello", "I have shingles.")[1]
    model.will(add(new, "gout", replaces=[1]), summary="No more about shingles.")
    talk(ctx, clock, "Hello", "Now it's gout.")
    ctx.forget(turn.id)
    assert standing(ctx) == [new] * stays and "shingles" not in str(summaries(ctx))
