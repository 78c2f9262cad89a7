"""What was said comes back when it bears on the person's words."""

import json

import pytest

from tests.helpers import dated
from voice_context import VoiceContext

RECALLED = "May bear on the user's last words"
SEAT = "I've put you in seat 23C."

clock, ctx = dated.clock, dated.ctx


def called(ctx, clock, *texts):
    """A call that the person opens, and then a day passes."""
    with ctx.session() as call:
        for n, text in enumerate(texts):
            clock.advance(seconds=10)
            call.add_turn("assistant" if n % 2 else "user", text)
    clock.advance(days=1)


def crowd(ctx, clock):
    """More particulars than a briefing holds, and newer than what came before."""
    things = "boiler lease menu fence piano kayak orchard ferry quilt lantern saddle".split()  # noqa: SIM905
    for n, thing in enumerate(things * 4):
        name = f"Zed{thing}{'abcd'[n // 11]}"
        said = f"My friend {name} still owes me {100 + n} euros for mending the {thing}."
        called(ctx, clock, said, "Noted.")


def recalled(ctx, said, **options):
    with ctx.session() as call:
        block = call.injector.current_block(said, **options)
    return block.text.partition(RECALLED)[2].splitlines()[1:-1] if block else []


def deliver(call):
    if injection := call.injector.next_injection():
        call.injector.confirm(injection)
    return injection


def test_an_answer_comes_with_its_question_and_a_change_with_what_it_changes(ctx, clock):
    called(
        ctx, clock, "Hello.", "Which hotel do you want, the Bellevue or the Astoria?", "The second."
    )
    crowd(ctx, clock)
    called(ctx, clock, "Cancel the Astoria, I'm staying with Ines.")
    assert recalled(ctx, "What was my hotel again?") == [
        "Mon 2 Mar:",
        'assistant: "Which hotel do you want, the Bellevue or the Astoria?"',
        'user: "The second."',
        "Thu 16 Apr, from 10:15:",
        '''user: "Cancel the Astoria, I'm staying with Ines."''',
    ]


@pytest.mark.parametrize(
    ("question", "said"),
    [
        (
            "When does my flight leave?",
            ["My flight to Seville leaves on Tuesday at 9.", "I'm not going to Seville after all."],
        ),
        (
            "¿Cuándo sale mi vuelo?",
            ["Mi vuelo a Sevilla sale el martes a las 9.", "Al final cancelé lo de Sevilla."],
        ),
        (
            "What is my locker code?",
            [
                "My locker code is 7741.",
                "I changed the locker to 1234, the Riverside one.",
                "Riverside made me pick 9999.",
            ],
        ),
    ],
)
def test_the_last_word_on_a_subject_comes_last(ctx, clock, question, said):
    for text in said:
        called(ctx, clock, text)
    assert recalled(ctx, question)[-1] == f'user: "{said[-1]}"'
    assert ctx.recent_context(question)["talk"][-1].endswith(said[-1])


@pytest.mark.parametrize("filler", ["Nothing much happened. ", "没事。", ". ", "\n"])
def test_of_a_very_long_turn_only_the_part_that_bears_is_recalled(ctx, clock, filler):
    half = filler * (49_000 // len(filler))
    called(
        ctx, clock, f"Well. {half} Listen now. My locker code is 7741. Understand me. {half} Done"
    )
    [_, line] = recalled(ctx, "What is my locker code?")
    assert "My locker code is 7741." in line and line.endswith("(in part)")
    assert len(json.dumps(ctx.recent_context("What is my locker code?"))) < 5_000


def test_a_correction_that_came_at_once_is_shown_too(ctx, clock):
    called(ctx, clock, "The launch is on Tuesday.", "Noted.", "Actually, make that Friday.")
    assert recalled(ctx, "When is the launch?")[-1] == 'user: "Actually, make that Friday."'


def test_a_question_is_not_followed_by_what_did_not_answer_it(ctx, clock):
    asked = "Your violin is ready. Would you like our monthly newsletter by email or by post?"
    called(
        ctx, clock, "Hello.", asked, "Neither.", "Fine.", "Hm.", "Yes?", "The violin cost a lot."
    )
    lines = recalled(ctx, "Any news of the violin?")
    assert lines[lines.index(f'assistant: "{asked}"') + 1] in ("…", 'user: "Neither."')


def test_recent_context_gives_the_same_in_one_call(ctx, clock):
    called(ctx, clock, "I'm allergic to penicillin, it gives me hives.", SEAT)
    clock.advance(days=3)
    for reply in (
        ctx.recent_context("Which seat am I in?"),
        ctx.tools.call(
            "recent_context", {"about": "¿Mi asiento?", "keywords": "seat"}, compact=True
        ),
    ):
        assert f"Mon 2 Mar, assistant: {SEAT}" in reply["talk"]
    reply = ctx.recent_context("Could I have some antibiotics?")
    assert "talk" not in reply and "penicillin" in reply["background"][0]


def test_search_history_takes_keywords(ctx, clock):
    called(ctx, clock, "我想改一下预约的时间")
    for arguments in ({"query": "預約", "keywords": "预约"}, {"keywords": ["booking", "预约"]}):
        assert "预约" in ctx.tools.call("search_history", arguments)["hits"][0]["text"]


@pytest.mark.parametrize(
    "said", ["Hello, can you hear me?", "Okay, thanks.", "Nice weather today."]
)
def test_small_talk_recalls_nothing(ctx, clock, said):
    called(ctx, clock, "Hello, can you book it?", SEAT, "Okay, thanks.")
    assert recalled(ctx, said) == []


def test_a_fact_is_not_buried_by_being_asked_about(ctx, clock):
    called(ctx, clock, fact := "I parked on level 3, by the lift.")
    for _ in range(25):
        called(ctx, clock, "Where have I parked?", "I don't know where you parked.")
    assert f'user: "{fact}"' in recalled(ctx, "Where have I parked?")
    hits = ctx.tools.call("search_history", {"query": "where have I parked"})["hits"]
    assert fact in [hit["text"] for hit in hits]


def test_a_note_that_the_briefing_left_out_is_recalled_unless_it_was_replaced(ctx, clock):
    ctx.add_note("Allergic to latex", "allergy")
    ctx.add_note("Allergic to penicillin", "allergy")
    for n in range(320):
        ctx.add_note(f"Supplier number {n} delivers on the first Monday of the month")
    [line] = recalled(ctx, "What am I allergic to?")
    assert line == 'Note on "allergy" (Mon 2 Mar 10:00): "Allergic to penicillin"'


def test_what_the_prompt_has_is_left_out(ctx, clock):
    with ctx.session() as call:
        call.add_turn("assistant", SEAT)
        call.add_turn("user", said := "Which seat am I in?")
        assert call.injector.current_block(said) is None
        assert call.injector.current_block(said, prompt=[SEAT, None, said]) is None
        assert SEAT in call.injector.current_block(said, prompt=[said]).text
        for n in range(50):
            call.add_turn("user", f"Step {n} is done.")
        assert SEAT in call.injector.current_block(said).text


def test_an_earlier_call_that_the_host_has_loaded_is_left_out(ctx, clock):
    called(ctx, clock, told := "My locker at the pool is number 417, on the left.")
    with ctx.session() as call:
        assert call.injector.current_block("Which locker?", prompt=[told]) is None


def test_nothing_is_recalled_from_a_live_call_past_a_reset_or_once_forgotten(ctx, clock):
    with ctx.session() as other, ctx.session() as call:
        other.add_turn("assistant", SEAT)
        assert call.injector.current_block("Which seat?") is None
        for tools in (call.tools, ctx.tools):
            assert "23C" not in json.dumps(tools.call("recent_context", {"about": "Which seat?"}))
    assert recalled(ctx, "Which seat?")
    ctx.reset()
    assert recalled(ctx, "Which seat?") == [] and "talk" not in ctx.recent_context("Which seat?")
    turn = ctx.add_turn("assistant", "Your seat is now 9A.")
    assert recalled(ctx, "Which seat?")[1:] == ['assistant: "Your seat is now 9A."']
    ctx.forget(turn.id)
    assert recalled(ctx, "Which seat?") == []


def test_no_talk_is_recalled_with_handover_off(state, clock):
    with VoiceContext(state, clock=clock, handover_seconds=0) as ctx:
        called(ctx, clock, "Book it.", SEAT)
        assert recalled(ctx, "Which seat?") == []


def test_a_clear_hit_goes_into_the_next_update_once(ctx, clock):
    called(ctx, clock, "Book it.", "Your seat is by the window.")
    crowd(ctx, clock)
    with ctx.session() as call:
        assert "window" not in deliver(call).text
        call.add_turn("user", "Lovely morning.")
        assert deliver(call) is None
        call.add_turn("user", "Which seat am I in?")
        assert call.injector.next_injection() == call.injector.next_injection()
        update = deliver(call)
        assert update.kind == "update" and "Your seat is by the window." in update.text
        call.add_turn("user", "Sorry, which seat?")
        assert deliver(call) is None


def test_no_update_repeats_the_briefing_or_the_calls_own_recent_talk(ctx, clock):
    called(ctx, clock, "Book it.", SEAT)
    with ctx.session() as call:
        assert SEAT in deliver(call).text
        for said in ("My locker is number 417.", "Which seat am I in?", "Which locker was it?"):
            call.add_turn("user", said)
            assert deliver(call) is None


def test_recalling_in_updates_keeps_to_a_rate(state, clock):
    with VoiceContext(state, clock=clock, refresh_turns=1_000, refresh_seconds=1e6) as ctx:
        for n in range(120):
            called(
                ctx, clock, f"The key to storeroom {1000 + n} is with the caretaker, Mr. Adu{n}."
            )
        with ctx.session() as call:
            deliver(call)
            sent = []
            for n in range(120):
                clock.advance(seconds=10)
                call.add_turn("user", f"Who has {1000 + n}?")
                sent += filter(None, [deliver(call)])
    assert 1_500 < sum(each.tokens for each in sent) <= 1_200 + 20 * 60
