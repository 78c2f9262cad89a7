"""What is listed as told is what the model got."""

import asyncio
import threading

import pytest

from tests.helpers.cli import run
from tests.helpers.files import events
from tests.helpers.relay import eventually
from tests.helpers.sidecar import in_process
from tests.helpers.standins import openai
from voice_context import LiveCall, RemoteContext, attach
from voice_context._api.call_views import timeline
from voice_context._base.background import Workers
from voice_context._voice import toolbox


def shown(ctx, after=None):
    ctx._memory.activity.flush()
    with ctx._memory.store.snapshot() as journal:
        return timeline(journal, after)


@pytest.fixture
def may_answer(monkeypatch):
    """Until it is set, a tool call hangs."""
    event, check = threading.Event(), toolbox.declared_only
    monkeypatch.setattr(toolbox, "declared_only", lambda *given: event.wait() and check(*given))
    yield event
    event.set()


async def test_a_reply_that_came_too_late_is_not_told(ctx, state, may_answer, monkeypatch):
    ctx.add_note("Prefers mornings")
    async with LiveCall(ctx) as call:
        with monkeypatch.context() as patch:
            patch.setattr("voice_context._live.call._SLOW_SECONDS", 0.01)
            # Or on a busy machine it would be cancelled before it began.
            patch.setattr(Workers, "run", lambda *job, run=Workers.run: asyncio.shield(run(*job)))
            assert "error" in await call.call_tool("recent_context")
        seen = shown(ctx)["seq"]  # A page that is open has the problem before the reply.
        may_answer.set()
        await eventually(lambda: events(ctx, "tool_call"))
        news = shown(ctx, seen)
        (late,) = news["entries"]
        assert "no answer came" in late["undelivered"] and news["whole"] and not news["tokens"]

        assert "mornings" in str(await call.call_tool("recent_context"))
        news = shown(ctx, news["seq"])
        assert not news["entries"][0]["undelivered"] and news["tokens"] and not news["whole"]
    listed = (await asyncio.to_thread(run, "list", "told", "--dir", state)).stdout
    assert listed.count("not delivered") == 1


async def test_nor_is_one_for_which_a_remote_program_did_not_wait(ctx, may_answer):
    async with in_process(ctx) as sidecar:
        remote = RemoteContext(sidecar.rpc_url, sidecar.tokens.write)
        call = remote.session()
        await eventually(lambda: events(ctx, "session_started"))
        for _ in range(2):
            assert "error" in await call.tools.call_async("recent_context")
        may_answer.set()
        await eventually(lambda: len(events(ctx, "tool_call") + events(ctx, "problem")) == 4)
        assert [bool(each["undelivered"]) for each in shown(ctx)["entries"]] == [True, True]
        await remote.aio.close()


async def test_an_injection_is_logged_as_a_model_without_our_tools_got_it(ctx):
    for n in range(80):
        ctx.add_note(f"Their parcel number {n} goes to the depot in street {n * 7}")
    async with openai.serve_openai() as provider:
        call, base_url = provider.dial("rtc_1"), f"{provider.url}/v1"
        task = await attach(ctx, "rtc_1", api_key=openai.KEY, base_url=base_url, tools=False)
        (sent,) = await eventually(lambda: call.injections)
        (logged,) = await eventually(lambda: shown(ctx)["entries"])
        task.cancel()
        await asyncio.wait([task])
    assert "more notes not listed." in sent and logged["data"]["text"] == sent
