"""The day as a model is shown it, and what the person said about each item."""

import random
import re
from datetime import datetime

import pytest

from tests.helpers.files import everything_on_disk, load, names
from voice_context import VoiceContext

NICKNAME = "Let's call that the grumpy one."
HINT = "The user's last words"


@pytest.fixture
def clock(clock):
    clock.now = datetime(2026, 5, 13, 17).astimezone()
    return clock


def briefing(ctx):
    with ctx.session() as call:
        return getattr(call.injector.next_injection(), "text", "")


def drain(call):
    """Everything that is due, confirmed."""
    sent = []
    while injection := call.injector.next_injection():
        call.injector.confirm(injection)
        sent.append(injection)
        assert len(sent) < 100
    return sent


def fill(ctx, clock, count):
    for n in range(count):
        ctx.add_draft(f"Note {n}", f"Says what shelf {n} of the store room holds this week")
        clock.advance(seconds=20)


def nicknamed(ctx, clock, talk):
    """A draft that `talk`, a context or a session, names. Others then take over the window."""
    draft = ctx.add_draft("Reply to Dana", "Refuses a refund")
    clock.advance(seconds=20)
    turn = talk.add_turn("user", NICKNAME)
    clock.advance(minutes=2)
    fill(ctx, clock, 4)
    return draft, turn


def test_the_day_is_listed_in_time_order_beyond_the_window(ctx, clock, state):
    ctx.add_result("Deployed", at=clock.ago(minutes=30))
    for hours, name in [(2, "D"), (24, "B"), (72, "A"), (3, "C"), (1, "E")]:
        ctx.add_draft(name, at=clock.ago(hours=hours))
    ctx.set_pending("Paste E", at=clock.ago(minutes=20))
    ctx.clear_pending("cancelled", at=clock.ago(minutes=20))
    assert briefing(ctx).splitlines()[1:-1] == [
        "Nothing is pending.",
        "Sun 10 May, 3 days ago:",
        '17:00 draft "A"',
        "Yesterday:",
        '17:00 draft "B"',
        "Today:",
        '14:00 draft "C"',
        '15:00 draft "D"',
        '16:00 draft "E"',
        '16:30 result "Deployed"',
        '16:40 cancelled action "Paste E"',
        "It is now Wed 13 May 17:00.",
    ]
    assert names(load(state)) == ["C", "D", "E"]


def test_what_is_open_stays_and_what_has_ended_leaves_after_two_weeks(ctx, clock):
    for name in ("Still open", "Long closed"):
        ctx.add_draft(name)
    ctx.close_draft("Long closed")
    assert 'closed draft "Long closed"' in briefing(ctx)
    clock.advance(days=15)
    fill(ctx, clock, 3)
    assert "Still open" in briefing(ctx)
    assert "Long closed" not in briefing(ctx)


def test_older_lines_shrink_to_names_and_then_to_a_count(ctx, clock):
    fill(ctx, clock, 150)
    text = briefing(ctx)
    lines = re.findall(r'(?m)^(\d\d:\d\d )?draft "Note (\d+)"(: "Says)?', text)
    left = int(re.search(r"(\d+) more not listed: call recent_context", text)[1])
    assert [int(n) for _, n, _ in lines] == list(range(left, 150))
    whole = [bool(time and summary) for time, _, summary in lines]
    assert whole == sorted(whole)
    assert set(whole) == {False, True}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "words",
    [
        "the landlord boiler invoice 1046 rescheduled Q3",
        "письмо арендодателю котёл счёт перенос",
        "発布草稿 東京旅行の計画 請求書 大家",
        "رسالة المالك فاتورة الغلاية",
        "मकान मालिक चिट्ठी बॉयलर",
        '🎉 👩‍👩‍👧 "a" <b> x_9/Zq.md',
    ],
    ids=["latin", "cyrillic", "japanese", "arabic", "devanagari", "symbols"],
)
def test_every_injection_keeps_to_its_cap(state, clock, words, seed):
    pick = random.Random(f"{words}{seed}")

    def text(most):
        return " ".join(pick.choices(words.split(), k=pick.randint(1, most)))

    def work(call, steps):
        for n in range(steps):
            clock.advance(minutes=pick.choice([1, 1, 30, 900]))
            pick.choice([ctx.add_draft, ctx.add_result])(f"{text(12)} {n}", text(40))
            if pick.random() < 0.2:
                ctx.set_pending(text(30), where=text(8))
            call.add_turn("user", text(40))

    cap = pick.randint(120, [150, 300, 600, 1200][seed])
    sizes = {"briefing_tokens": cap, "budget_tokens": pick.randint(120, 400)}
    with VoiceContext(state, clock=clock, **sizes) as ctx, ctx.session() as call:
        work(call, pick.randint(1, 30))
        sent = drain(call)
        work(call, 4)
        sent += drain(call)
        clock.advance(minutes=9)
        call.add_turn("user", text(5))
        sent += [*drain(call), call.injector.current_block(ctx.add_draft(text(9), text(40)).title)]
    assert {"briefing", "refresh", "block"} <= {injection.kind for injection in sent}
    for injection in sent:
        assert injection.tokens <= (sizes["budget_tokens"] if injection.kind == "update" else cap)


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({}, 850),
        ({"briefing_tokens": 1200}, 1200),
        ({"budget_tokens": 120}, 850),
        ({"briefing_tokens": 250, "budget_tokens": 600}, 250),
    ],
)
def test_only_briefing_tokens_sizes_a_briefing(state, clock, settings, size):
    with VoiceContext(state, clock=clock, **settings) as ctx, ctx.session() as call:
        fill(ctx, clock, 70)
        call.injector.note_speech()
        assert size - 70 < call.injector.next_injection().tokens <= size
        assert call.injector.current_block().tokens <= size


def test_only_budget_tokens_sizes_an_update(state, clock):
    sizes = {"briefing_tokens": 120, "budget_tokens": 600}
    with VoiceContext(state, clock=clock, **sizes) as ctx, ctx.session() as call:
        ctx.add_draft("Pricing post")
        drain(call)
        fill(ctx, clock, 3)
        ctx.add_result("The build of the pricing page has passed. " * 10)
        assert 150 < call.injector.next_injection().tokens <= 600


def test_a_nickname_goes_with_its_item(ctx, clock):
    with ctx.session() as call:
        draft, _ = nicknamed(ctx, clock, call)
        line = f'17:00 draft "Reply to Dana": "Refuses a refund" 17:00 user: "{NICKNAME}"'
        assert line in call.injector.next_injection().text.splitlines()
        block = call.injector.current_block("read me the grumpy one").text
        assert line in block.splitlines()
        assert "Reply to Dana" in block.split(HINT)[1]
    match = ctx.recent_context("the grumpy one")["match"]
    assert match["status"] == "match"
    assert (match["items"][0]["id"], match["items"][0]["remarks"]) == (draft.id, [NICKNAME])
    assert draft.id in [hit.id for hit in ctx.search("grumpy")]


def test_only_the_persons_words_soon_after_an_item_are_remarks(ctx, clock):
    ctx.add_turn("user", "Said before")
    ctx.add_draft("Reply to Dana")
    ctx.add_turn("assistant", "Said by the model")
    clock.advance(minutes=6)
    ctx.add_turn("user", "Said much later")
    assert '17:00 draft "Reply to Dana"' in briefing(ctx).splitlines()


def test_an_item_beyond_the_newest_300_is_found_by_nickname_name_and_keywords(ctx, clock):
    draft, _ = nicknamed(ctx, clock, ctx)
    fill(ctx, clock, 300)
    for asked in [("the grumpy one",), ("the reply to Dana",), ("el reembolso", "refund")]:
        assert ctx.recent_context(*asked)["match"]["items"][0]["id"] == draft.id
    text = briefing(ctx)
    assert f"{301 - text.count('draft ')} more not listed" in text


def test_a_nickname_leaves_with_its_turn(ctx, clock, state):
    with ctx.session() as call:
        _, turn = nicknamed(ctx, clock, call)
        assert "grumpy" in call.injector.current_block().text
        assert ctx.recent_context("the grumpy one")["match"]["status"] == "match"
        with VoiceContext(state, clock=clock) as other:
            other.forget(turn.id)
        assert "grumpy" not in call.injector.current_block().text
        assert "grumpy" not in call.injector.next_injection().text
    reply = ctx.recent_context("the grumpy one")
    assert reply["match"]["status"] == "none"
    assert "grumpy" not in str(reply)
    assert ctx.search("grumpy") == []
    ctx.close()
    assert b"grumpy" not in everything_on_disk(state)


def test_a_nickname_does_not_bring_back_a_forgotten_item(ctx, clock):
    draft, _ = nicknamed(ctx, clock, ctx)
    assert "Dana" in briefing(ctx)
    ctx.forget(draft.id)
    assert "Dana" not in f"{briefing(ctx)}{ctx.recent_context('the grumpy one')}"
    assert draft.id not in [hit.id for hit in ctx.search("grumpy")]


def test_remarks_of_another_call_are_injected_only_once_it_has_ended(ctx, clock):
    with ctx.session() as other, ctx.session() as call:
        nicknamed(ctx, clock, other)
        ctx.close()  # Waits for what is recorded in the background.
        assert "grumpy" not in call.injector.next_injection().text
        assert "grumpy" not in call.injector.current_block("the reply to Dana").text
        other.close()
        ctx.close()
        assert "grumpy" in call.injector.current_block().text


def test_no_remark_is_injected_with_handover_off(state, clock):
    with VoiceContext(state, clock=clock, handover_seconds=0) as ctx, ctx.session() as call:
        nicknamed(ctx, clock, call)
        for injection in (call.injector.next_injection(), call.injector.current_block("Dana")):
            assert "Reply to Dana" in injection.text
            assert "grumpy" not in injection.text


def test_nothing_from_before_a_reset_is_listed(ctx, clock):
    nicknamed(ctx, clock, ctx)
    ctx.add_result("Deployed")
    ctx.set_pending("Paste it")
    ctx.reset()
    assert briefing(ctx) == ""
    clock.advance(minutes=1)
    ctx.add_draft("Fresh")
    with ctx.session() as call:
        for injection in (call.injector.next_injection(), call.injector.current_block()):
            assert re.findall('"(.+?)"', injection.text) == ["Fresh"]
            assert "not listed" not in injection.text
    assert ctx.recent_context("the reply to Dana")["match"]["status"] == "match"


def test_nothing_from_before_a_reset_is_hinted(ctx, clock):
    nicknamed(ctx, clock, ctx)
    ctx.reset()
    with ctx.session() as call:
        assert call.injector.current_block("read me the reply to Dana") is None


@pytest.mark.parametrize("count", [5, 60])
def test_every_item_written_during_a_call_is_told_once(ctx, clock, count):
    ctx.add_draft("First")
    with ctx.session() as call:
        drain(call)
        for n in range(count):
            ctx.add_draft(f"Note {n}", "Says what a shelf holds")
            ctx.add_result(f"Batch {n}")
        sent = drain(call)
    told = re.findall(r'"((?:Note|Batch) \d+)"', "".join(each.text for each in sent))
    assert sorted(told) == sorted(f"{kind} {n}" for kind in ("Note", "Batch") for n in range(count))
    assert all(each.kind == "update" and each.tokens <= 300 for each in sent)


def test_an_item_that_ends_between_two_injections_is_told_as_ended(ctx):
    ctx.add_draft("First")
    with ctx.session() as call:
        drain(call)
        ctx.close_draft(ctx.add_draft("Brief").id)
        ctx.set_pending("Paste it")
        ctx.clear_pending("cancelled")
        [update] = drain(call)
    assert 'Draft "Brief" (just now, closed)' in update.text
    assert 'Past action (just now, cancelled): "Paste it"' in update.text


@pytest.mark.parametrize("count", [5, 90])
def test_a_block_starts_the_same_from_turn_to_turn(ctx, clock, count):
    fill(ctx, clock, count)
    ctx.set_pending("Paste the post")
    clock.advance(minutes=6)  # What is said from here on is no remark.
    blocks = []
    with ctx.session() as call:
        for said in ("Lovely weather", "Read me note 3", "What's pending?", "Hm"):
            clock.advance(minutes=25)
            call.add_turn("user", said)
            blocks.append(call.injector.current_block(said).text)
    [start] = {block.split("It is now")[0] for block in blocks}
    assert f"Note {count - 1}" in start
    assert [HINT in block for block in blocks] == [False, True, True, False]


@pytest.mark.parametrize("said", ["Read me the zebra report.", "Lovely weather in Lisbon."])
def test_the_words_being_answered_do_not_name_the_newest_item(ctx, clock, said):
    ctx.add_draft("Reply to Dana", "Refuses a refund")
    clock.advance(seconds=20)
    with ctx.session() as call:
        call.add_turn("user", said)
        assert HINT not in call.injector.current_block(said).text
        assert call.tools.call("recent_context", {"about": said})["match"]["status"] == "none"


def test_asking_twice_does_not_make_a_nickname(ctx, clock):
    ctx.add_draft("Reply to Dana", "Refuses a refund")
    with ctx.session() as call:
        for said in ("Read me the zebra report.", "I said the zebra report."):
            clock.advance(seconds=10)
            call.add_turn("user", said)
        assert call.tools.call("recent_context", {"about": said})["match"]["status"] == "none"
        assert HINT not in call.injector.current_block(said).text
