"""A list has no times, so a later session must work out what in it may be from a pause."""

import pytest

from tests.engines.test_engine_lossless import look, said, stored

OPEN = [said("My boiler leaks"), said("Since when?", "assistant")]
PRIVATE = [said("Off the record, I broke it"), said("I will not tell", "assistant")]
BACK = [said("Send someone"), said("On Friday", "assistant")]


def texts(*messages):
    return dict.fromkeys((each["content"] for each in messages), 1)


def call_with(ctx, clock, *messages):
    with ctx.session() as call:
        look(call, *messages)
    ctx._memory.activity.flush()
    clock.advance(minutes=5)


def next_call(ctx, *history):
    with ctx.session() as call:
        look(call, *history, BACK[0])
        look(call, *history, *BACK)


@pytest.mark.parametrize("seen", [0, 1, 2])
def test_paused_talk_at_the_end_of_a_list_stays_out(ctx, clock, seen):
    with ctx.session() as call:
        look(call, *OPEN)
        clock.advance(minutes=1)
        ctx.pause()
        look(call, *OPEN, *PRIVATE[:seen])
    clock.advance(minutes=1)
    ctx.resume()
    next_call(ctx, *OPEN, *PRIVATE)
    assert stored(ctx) == texts(*OPEN, *BACK)


def test_so_does_a_call_that_was_paused_throughout(ctx, clock):
    ctx.pause()
    call_with(ctx, clock, *PRIVATE)
    ctx.resume()
    call_with(ctx, clock, *OPEN[:1])
    next_call(ctx, *PRIVATE)
    assert stored(ctx) == texts(OPEN[0], *BACK)


@pytest.mark.parametrize("is_continued", [True, False])
def test_a_pause_that_it_cannot_be_from_costs_nothing(ctx, clock, is_continued):
    ctx.pause()
    clock.advance(minutes=1)
    ctx.resume()
    clock.advance(minutes=1)
    if is_continued:
        call_with(ctx, clock, *OPEN)
    next_call(ctx, *OPEN, *PRIVATE)
    assert stored(ctx) == texts(*OPEN, *PRIVATE, *BACK)


@pytest.mark.parametrize("session", ["paused", "another"])
def test_days_later_only_the_paused_calls_own_history_is_suspect(ctx, clock, session):
    ctx.pause()
    with ctx.session("paused") as call:
        look(call, *PRIVATE)
    ctx._memory.activity.flush()
    clock.advance(minutes=5)
    ctx.resume()
    clock.advance(days=2)
    with ctx.session(session) as call:
        look(call, *(PRIVATE if session == "paused" else OPEN), BACK[0])
    assert stored(ctx) == (texts(BACK[0]) if session == "paused" else texts(*OPEN, BACK[0]))
