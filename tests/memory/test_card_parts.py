"""A card number that is given in parts, with nothing to say that it is one until the last."""

import pytest

from tests.engines.test_engine_lossless import look, said
from voice_context._base.masking.secrets import MASK

HALVES = ["It is 4539 1488", "Go on.", "0343 6467"]
FOURS = ["4539", "Yes.", "1488", "Yes.", "0343", "Yes.", "6467"]
READ_BACK = ["4539 1488", "4539 1488, yes.", "0343 6467"]
AGAIN = ["4539 1488", "Sorry, I missed that.", "4539 1488 0343 6467"]
NAMED_LATE = ["4539 1488", "Go on.", "The rest of the card is 0343 6467"]


def messages(texts):
    return [said(text, ("user", "assistant")[n % 2]) for n, text in enumerate(texts)]


def by_turns(ctx, texts):
    with ctx.session("call") as call:
        for each in messages(texts):
            call.add_turn(each["role"], each["content"])
            call.tools.call("search_history", {"query": "4539"})


def by_lists(ctx, texts):
    with ctx.session("call") as call:
        for end in range(1, len(texts) + 1):
            look(call, *messages(texts[:end]))
            ctx._memory.activity.flush()


def by_one_list(ctx, texts):
    with ctx.session("call") as call:
        look(call, *messages(texts))


def stored(ctx):
    for _ in range(2):
        ctx._memory.activity.flush()
    with ctx._memory.store.snapshot() as journal:
        return [turn.text for turn in journal.turns.everything()]


@pytest.mark.parametrize("record", [by_turns, by_lists, by_one_list])
@pytest.mark.parametrize("texts", [HALVES, FOURS, READ_BACK, AGAIN, NAMED_LATE])
def test_the_earlier_parts_are_masked_too(place, record, texts):
    with place.open() as ctx:
        record(ctx, [*texts, "Thanks."])
        kept = stored(ctx)
        assert kept[0] == texts[0].replace("4539 1488", MASK).replace("4539", MASK)
        assert len(kept) == len(texts) + 1
        assert not any(part in str(kept) for part in ("4539", "1488", "0343"))
        assert ctx.search("1488") == []
    assert "4539 1488" not in place.raw()


def test_a_list_does_not_bring_the_first_part_back(ctx):
    by_lists(ctx, [*HALVES, "Thanks."])
    by_one_list(ctx, [*HALVES, "Thanks.", "Goodbye", "Bye."])
    assert stored(ctx) == [f"It is {MASK}", "Go on.", MASK, "Thanks.", "Goodbye", "Bye."]


@pytest.mark.parametrize(
    "texts",
    [
        ["4539 1488", "Go on.", "0343 6468"],  # Its check digit is wrong.
        ["My order number is 4539 1488", "Go on.", "0343 6467"],
        ["I am in flat 4021", "How will you pay?", "4539 1488 0343 6467"],
        ["The one ending in 6467", "Read it out.", "4539 1488 0343 6467"],
    ],
)
def test_other_numbers_stay(ctx, texts):
    by_turns(ctx, texts)
    assert stored(ctx)[0] == texts[0]


def test_all_stay_without_masking(place):
    with place.open(mask_secrets=False) as ctx:
        by_turns(ctx, HALVES)
        assert stored(ctx) == HALVES


@pytest.mark.parametrize(
    "texts",
    [
        ["Call me on 4539 1488", "Thanks.", "My order number is 03436467"],
        ["4539148803", "Thanks.", "Member number 436467"],
        ["You can reach me on 453 914 8803", "Got it.", "436467 is my member number"],
        ["It's 453 914 8803", "Okay.", "I earned 436467 dollars"],
    ],
)
def test_a_number_that_is_said_to_be_something_else_completes_no_card(ctx, texts):
    by_turns(ctx, texts)
    assert stored(ctx) == texts


def test_short_numbers_that_a_card_has_by_chance_stay(ctx):
    texts = ["Order 1488, to 343 Elm Street, flat 914", "That comes to $148."]
    by_turns(ctx, [*texts, "4539 1488 0343 6467"])
    assert stored(ctx) == [*texts, MASK]
