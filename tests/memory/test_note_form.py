"""Bringing a note back, in a directory and in a database."""

from voice_context._api.note_form import Seen, save_note


def standing(ctx):
    return [note["text"] for note in ctx.recent_context()["notes"]]


def test_forgetting_a_note_that_was_brought_back_restores_the_one_it_replaced(place, clock):
    with place.open() as ctx:
        old = ctx.add_note("Launch on Tuesday", "launch")
        clock.advance(days=1)
        new = ctx.add_note("Launch on Friday", "launch")
        clock.advance(days=1)
        refused = save_note(ctx, old.title, "launch", Seen(old.id, 1, has_ended=True))
        assert [note["id"] for note in refused["would_replace"]] == [new.id]
        assert standing(ctx) == [new.title]

        save_note(ctx, old.title, "launch", Seen(old.id, 1, has_ended=True, rivals=[new.id]))
        assert standing(ctx) == [old.title]
        ctx.forget(old.id)
        assert standing(ctx) == [new.title]
