import threading
from contextlib import aclosing, closing

from tests.helpers.files import load, save
from voice_context import VoiceContext


def test_a_watcher_sees_other_writers_and_resumes_from_a_number(ctx, state):
    ctx.add_draft("Before")
    with closing(ctx.watch()) as watcher, VoiceContext(state) as other:
        threading.Timer(0.05, other.add_turn, ("user", "Hello")).start()
        turn = next(watcher)
        other.tools.call("recent_context")
        assert (turn.data["text"], next(watcher).kind) == ("Hello", "tool_call")
    with closing(ctx.watch(after=turn.seq - 1)) as watcher:
        assert next(watcher) == turn


async def test_a_watcher_adopts_direct_edits(ctx, state):
    async with aclosing(ctx.aio.watch()) as watcher:
        save(state, {"active_drafts": [{"name": "By hand"}]})
        assert (await anext(watcher)).data["name"] == "By hand"
    assert load(state)["revision"] == 1


def test_stop_ends_a_watcher(ctx):
    stop = threading.Event()
    threading.Timer(0.05, stop.set).start()
    assert list(ctx.watch(stop=stop)) == []


def test_a_number_from_another_journal_starts_again(ctx):
    ctx.add_draft("A")
    with closing(ctx.watch(after=500)) as watcher:
        assert next(watcher).seq == 1
