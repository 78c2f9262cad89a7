"""`LiveCall`, as someone who writes a host uses it."""

import asyncio
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import pytest

from tests.helpers.relay import eventually
from voice_context import LiveCall, VoiceContext
from voice_context._base.files import file_lock
from voice_context._db.sqlite import WRITE_LOCK_FILE
from voice_context._live.provider_call import ProviderCall
from voice_context._memory.store import Store
from voice_context._voice.injector import Teller

EXAMPLE = Path(__file__).parents[1] / "examples" / "custom_host.py"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True)


def spy(monkeypatch, owner, *names):
    """The threads on which these methods are called from now on."""
    threads = []
    for name in names:
        real = getattr(owner, name)

        def noted(*arguments, real=real, **options):
            threads.append(threading.current_thread())
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, noted)
    return threads


@asynccontextmanager
async def informed(ctx):
    """A call, and the list of what its model has been sent."""
    sent = []

    async def send(text):
        sent.append(text)
        return True

    async with asyncio.TaskGroup() as tasks, LiveCall(ctx) as call:
        tasks.create_task(call.keep_informed(send))
        yield call, sent


@pytest.fixture(autouse=True)
def _something_to_tell(ctx):
    ctx.add_result("The build passed")


def test_the_example_host_is_briefed_and_answers_a_tool():
    told, reply = python(EXAMPLE).stdout.split("told:")[1].split("tool reply:")
    assert "Lunch invitation" in told
    assert "Lunch invitation" in reply


async def test_the_store_is_never_touched_on_the_loop(ctx, monkeypatch):
    threads = spy(monkeypatch, type(ctx._memory.store.backend), "read", "write", "version")
    windows = spy(monkeypatch, Store, "window")
    async with informed(ctx) as (call, sent):
        await eventually(lambda: sent)
        call.note_speech()
        call.record("user", "Did it pass?")
        call.record("assistant", "It did", key="reply")
        call.mark_interrupted("reply")
        assert "build" in str(await call.call_tool("recent_context"))
        assert "build" in (await call.block("the build")).text
    assert threads
    assert threading.current_thread() not in threads + windows


async def test_an_idle_call_reads_nothing(ctx, monkeypatch):
    async with informed(ctx) as (_, sent):
        await eventually(lambda: sent)
        reads = spy(monkeypatch, Teller, "next_injection", "current_block")
        for _ in range(3):  # Its own start is a change too, and may be noticed late.
            reads.clear()
            await asyncio.sleep(3)
            if not reads:
                break
        assert (reads, len(sent)) == ([], 1)


async def test_a_write_in_another_process_wakes_it_and_is_sent_once(ctx, state):
    write = "import sys, voice_context as v; v.VoiceContext(sys.argv[1]).add_result('Fares rose')"
    async with informed(ctx) as (call, sent):
        await eventually(lambda: sent)
        await asyncio.to_thread(python, "-c", write, state)
        await eventually(lambda: len(sent) > 1)
        assert await call.next_injection() is None
    assert ["Fares rose" in text for text in sent] == [False, True]


async def test_one_persons_held_lock_delays_no_other_person(ctx, tmp_path):
    with ExitStack() as contexts:
        # More people than there are threads to begin with.
        folders = [tmp_path / f"stuck-{n}" for n in range(6)]
        stuck = [contexts.enter_context(VoiceContext(folder)) for folder in folders]
        with ExitStack() as locks:
            for context, folder in zip(stuck, folders, strict=True):
                context.add_result("Before the lock")
                locks.enter_context(file_lock(folder / WRITE_LOCK_FILE, 5))
            calls = [LiveCall(context) for context in stuck]
            for call in calls:
                call.record("user", "Waiting walrus")
            async with informed(ctx) as (call, sent):
                call.record("user", "Prompt penguin")
                await eventually(lambda: sent and ctx.search("penguin"))
            assert not any(context.search("walrus") for context in stuck)
        await asyncio.gather(*(call.aclose() for call in calls))
        await eventually(lambda: all(context.search("walrus") for context in stuck))


@pytest.mark.real_deadlines
async def test_a_turn_goes_on_without_a_read_that_hangs(ctx, monkeypatch, caplog):
    may_end = threading.Event()
    monkeypatch.setattr(Teller, "current_block", lambda *_: may_end.wait(60))
    async with LiveCall(ctx) as call:
        assert await call.block("the build") is None
        may_end.set()
    assert re.search(r"no answer came within \S+ s. \(no_answer", caplog.text)


async def test_an_injection_that_takes_longer_than_a_turn_may_wait_is_still_sent(ctx, monkeypatch):
    """As at a great distance from the database, where every answer is late."""
    compose = Teller.next_injection

    def slowly(teller):
        threading.Event().wait(0.1)
        return compose(teller)

    monkeypatch.setattr(Teller, "next_injection", slowly)
    monkeypatch.setattr("voice_context._live.call._READ_SECONDS", 0.01)
    ctx.set_pending("Confirm the dentist")
    async with informed(ctx) as (_, sent):
        await eventually(lambda: sent)
    assert "dentist" in sent[0]


async def test_two_tool_replies_at_once_carry_the_injection_once(ctx):
    async with LiveCall(ctx) as call:
        replies = await asyncio.gather(call.with_notes({}), call.with_notes({}))
    assert sum("session_notes" in reply for reply in replies) == 1


@pytest.mark.parametrize("withdraw", ["pause", "forget"])
async def test_what_waits_for_a_safe_moment_can_be_withdrawn(ctx, withdraw):
    secret, offers = ctx.add_result("The surprise party is booked"), []

    async def not_now(text):
        offers.append(text)
        return False

    async with asyncio.TaskGroup() as tasks, LiveCall(ctx) as call:
        tasks.create_task(call.keep_informed(not_now))
        await eventually(lambda: offers and "surprise" in offers[-1])
        ctx.pause() if withdraw == "pause" else ctx.forget(secret.id)
        offers.clear()
        await asyncio.sleep(0.5)
    assert not any("surprise" in text for text in offers)


async def test_a_call_that_closes_at_once_leaves_no_task(ctx):
    async with asyncio.timeout(10), informed(ctx) as (_, sent):
        pass
    assert sent == []


FLIGHTS = {
    "flights": [{"code": "TP532", "fare": 120}, {"code": "LH1167", "fare": 95}],
    "api_key": "sk-proj-4f9Xk2LmQ8rT7vB1nZ6cW3yH5jD0sA",
}


async def test_an_apps_tool_result_is_kept_in_order_only_if_named(tmp_path):
    with VoiceContext(tmp_path / "own", capture_tools=["search_*"]) as ctx:
        async with LiveCall(ctx, session_id="call") as call:
            call.record_tool_result("search_flights", '{"to": "Berlin"}', FLIGHTS)
            call.record_tool_result("read_mail", {}, "Private words")
            call.record_tool_result("search_history", {}, "Our own reply")
        async with LiveCall(ctx, owner=False) as guest:
            guest.record_tool_result("search_hotels", {}, "A guest's")
        [result] = ctx.recent_context()["last_results"]
        assert result["subject"].startswith("search_flights(to: Berlin) gave: ")
        assert [hit.id for hit in ctx.search("LH1167")] == [result["id"]]
        text = str(ctx.tools.call("expand_history", {"id": result["id"]}))
        assert text.index("1. code: TP532") < text.index("2. code: LH1167")
        assert "4f9Xk2" not in text
        assert ctx.forget(session="call") == 1


async def test_a_tool_result_is_bounded_and_not_kept_while_paused(tmp_path):
    with VoiceContext(tmp_path / "own", capture_tools=["*"]) as ctx:
        async with LiveCall(ctx) as call:
            call.record_tool_result("long", None, ["word " * 50] * 5_000 + ["zebra"])
        ctx.pause()
        async with LiveCall(ctx) as call:
            call.record_tool_result("secret", None, "zebra")
        ctx.resume()
        assert len(ctx.recent_context()["last_results"]) == 1
        assert ctx.search("zebra") == []


async def test_a_call_that_resumes_from_another_worker_misses_nothing(ctx, clock):
    ctx.add_result("Written in the gap")
    async with ProviderCall(ctx) as call:
        clock.advance(seconds=1)
        ctx.add_result("Trombone sold")
        call.reset()
        call.port("gemini").resumed("a handle from another worker")
        update = await call.next_injection()
    assert "Trombone" in update.text
    assert "Written in the gap" in update.text
