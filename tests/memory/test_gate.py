"""Whatever a call stores, and by whichever way, the same rules keep it out."""

import asyncio

import pytest

from tests.helpers.cli import run
from tests.helpers.files import everything_on_disk
from tests.helpers.relay import eventually
from tests.helpers.sidecar import reached
from tests.remote.test_remote import silent_sidecar
from voice_context import LiveCall, RemoteContext, VoiceContext
from voice_context._api.upkeep import erase_person

WORD = "zanzibar"
TALK = b'{"type": "turn", "role": "user", "text": "Hello", "ts": "2026-01-05T10:00:00Z"}'


def speak(call):
    call.add_turn("user", f"We fly to {WORD}")


def remember(call):
    call.tools.call("remember", {"text": f"They fly to {WORD}"})


def show_a_list(call):
    call.begin_turn().preflight([{"role": "user", "content": f"We fly to {WORD}"}])


def search(call):
    call.tools.call("search_history", {"query": WORD})


def return_a_result(call):
    call._call.store_result(f"flights() gave: {WORD}", WORD)


@pytest.fixture
def ctx(state, clock):
    with VoiceContext(state, clock=clock, voice_notes=True) as context:
        context.add_result("Something earlier")
        yield context


@pytest.mark.parametrize("where", ["local", "remote"])
@pytest.mark.parametrize("act", [speak, remember, show_a_list, search, return_a_result])
@pytest.mark.parametrize("why", [None, "guest", "paused", "erased"])
async def test_what_a_call_may_record(ctx, state, clock, where, act, why):
    def converse(context):
        with context.session("call", owner=why != "guest") as call:
            call.injector.next_injection()  # By now the sidecar knows the session.
            {"paused": ctx.pause, "erased": lambda: erase_person(ctx)}.get(why, bool)()
            clock.advance(seconds=1)
            act(call)
        context.search("anything")  # By now it has closed it.

    async with reached(ctx, where) as context:
        await asyncio.to_thread(converse, context)
    ctx.close()
    assert (WORD.encode() in everything_on_disk(state)) == (why is None)


def test_remember_says_why_it_kept_nothing(ctx, clock):
    with ctx.session() as call:
        erase_person(ctx)
        clock.advance(seconds=1)
        assert "erased" in call.tools.call("remember", {"text": "Likes tea"})["error"]


@pytest.mark.parametrize("where", ["local", "remote"])
@pytest.mark.parametrize("id", ["call", "sip:bob?token=abcdef1234567890abcdef"])
@pytest.mark.parametrize("is_erased", [True, False])
async def test_a_turn_that_outlasts_its_call_meets_the_same_gate(ctx, where, id, is_erased):
    def converse(context):
        with context.session(id) as call:
            call.add_turn("user", "Hello")
            if is_erased:
                erase_person(ctx)
        return call.add_turn("user", WORD)

    async with reached(ctx, where) as context:
        assert (await asyncio.to_thread(converse, context) is None) == is_erased
    assert bool(ctx.search(WORD)) != is_erased


def test_forgetting_something_else_spares_a_calls_opening(ctx, clock):
    first, old = {"role": "user", "content": WORD}, ctx.add_result("Old news")
    with ctx.session() as call:
        call.begin_turn().preflight([first])
        clock.advance(seconds=1)
        ctx.forget(old.id)
        call.begin_turn().preflight([first, {"role": "assistant", "content": "Lovely"}])
    ctx.close()
    assert ctx.search(WORD) and ctx.search("lovely")


async def test_a_reply_from_before_a_pause_is_still_marked_as_cut_off(ctx):
    async with LiveCall(ctx) as call:
        call.record("assistant", WORD, key="reply")
        await eventually(lambda: ctx.search(WORD))
        ctx.pause()
        call.mark_interrupted("reply")
    assert ctx.search(WORD)[0].interrupted


def problems(ctx):
    ctx._memory.activity.flush()
    events = ctx._memory.store.events(0, 100)
    return [(e.data["session"], e.data["code"]) for e in events if e.kind == "problem"]


def test_erasing_starts_no_summary(state):
    run("import", "-", "--person", "a", "--dir", state, input=TALK)
    assert run("erase", "a", "--yes", "--dir", state).stderr == ""


async def test_a_remote_call_logs_a_problem_once_with_its_code(caplog):
    async with silent_sidecar() as url:
        with RemoteContext(url, "token") as remote:
            async with LiveCall(remote, session_id="far") as call:
                call.report("Muted")
                call.report("Muted")
    assert caplog.text.count("Muted (host in 'far')") == caplog.text.count("Muted") == 1


async def test_each_call_reports_its_own_problem_once_a_minute(ctx, clock, caplog):
    for id, owner in [("first", True), ("redial", True), ("guest", False)]:
        async with LiveCall(ctx, session_id=id, owner=owner) as call:
            call.report("The microphone is muted")
            call.report("The microphone is muted")
        assert caplog.text.count(f"The microphone is muted (host in '{id}')") == 1
    assert problems(ctx) == [("first", "host"), ("redial", "host")]


def test_a_broken_state_file_is_a_problem_of_each_call(ctx, state):
    (state / "voice-session-context.json").write_text('{"active_drafts": [')
    for id in ("first", "second"):
        with ctx.session(id) as call:
            assert call.injector.next_injection()
    assert {("first", "store_fault"), ("second", "store_fault")} <= set(problems(ctx))
