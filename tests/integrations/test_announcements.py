"""Announcements in real Pipecat pipelines and real LiveKit sessions."""

import asyncio

import aiohttp
import pytest

pytest.importorskip("pipecat")

from livekit.plugins.openai.realtime import GPTLiveModel
from pipecat.frames import frames
from pipecat.services.openai.live.llm import OpenAILiveLLMService
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies

from tests.helpers.announcing import agent, confirmed, ctx, quietly, waited  # noqa: F401
from tests.helpers.livekit_fakes import FakeLLM, FakeSTT, offline_session, started, talk
from tests.helpers.pipecat_call import TextModel, calling
from tests.helpers.relay import eventually
from tests.helpers.standins.gemini import Reply
from tests.helpers.standins.openai import script
from tests.helpers.standins.openai_live import KEY, MODEL, serve_live
from tests.integrations.test_livekit_realtime import with_gemini, with_openai
from tests.integrations.test_pipecat import gemini_call, greeted, openai_call  # noqa: F401
from voice_context._base.frame import SPEAK_UP

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("brisk")

NEWS, DONE = "Added the cart page.", "Claude is done."


@pytest.fixture
def announced_once(ctx, agent, clock):
    async def announced_once():
        agent.finish()
        await waited(clock, lambda: confirmed(ctx))
        await quietly(clock, minutes=1)
        return len(confirmed(ctx)) == 1

    return announced_once


async def test_a_pipecat_cascade_waits_for_the_user_and_keeps_its_history_clean(ctx, agent, clock):
    llm = TextModel("Will do.", DONE)
    async with calling(ctx, llm) as call:
        await call.start_turn()
        await eventually(lambda: call.memory._floor._user_speaks)
        agent.finish()
        await quietly(clock, minutes=1)
        assert llm.requests == []
        await call.end_turn("Tell me when it is done.")
        await call.reply()
        await waited(clock, lambda: confirmed(ctx))
        assert await call.reply() == DONE
        await quietly(clock, minutes=1)
        await call.say("Thanks.")
    _, announcement, later = (each.messages for each in llm.requests)
    assert NEWS in announcement[-1]["content"] and SPEAK_UP in announcement[-1]["content"]
    assert DONE in str(later) and SPEAK_UP not in str(later) and not call.errors


async def test_a_pipecat_cascade_says_it_later_if_it_was_cut_off_before_a_word(ctx, agent, clock):
    llm = TextModel(lambda _: asyncio.Event().wait(), "Hello.", DONE)
    async with calling(ctx, llm) as call:
        agent.finish()
        await waited(clock, lambda: llm.requests)
        assert await call.say("Hello?") == "Hello." and not confirmed(ctx)
        await waited(clock, lambda: confirmed(ctx))
        assert await call.reply() == DONE


async def test_pipecat_with_openai(ctx, announced_once):
    async with openai_call(ctx, script("Hi.", DONE)) as (call, provider):
        await greeted(call)
        assert await announced_once() and await call.reply() == DONE
        wire = provider.calls[0]
        await eventually(lambda: wire.sent("conversation.item.delete"))
    _, window = wire.windows
    assert NEWS in window.text and SPEAK_UP in window.text
    assert SPEAK_UP not in wire.window().text and not call.errors


async def test_pipecat_with_gemini(ctx, gemini_call, announced_once):
    async with gemini_call(ctx, Reply("Hi."), Reply(DONE)) as (call, service):
        await greeted(call)
        assert await announced_once() and await call.reply() == DONE
        await eventually(lambda: len(talk(ctx)) == 2)
    assert service.call.context.count(SPEAK_UP) == 1 and not service.call.disturbances
    assert talk(ctx) == [("assistant", "Hi."), ("assistant", DONE)]


async def test_pipecat_with_openai_live(ctx, announced_once):
    async with serve_live() as provider:
        llm = OpenAILiveLLMService(api_key=KEY, base_url=provider.url)
        turns = ExternalUserTurnStrategies(enable_interruptions=False)
        async with calling(ctx, llm, turns=turns) as call:
            await call.send(frames.LLMRunFrame())
            wire = await provider.call()
            assert await announced_once()
            (commentary,) = await eventually(lambda: wire.commentary)
    assert NEWS in commentary and not call.errors


async def test_a_livekit_cascade_waits_for_the_user_and_keeps_its_history_clean(ctx, agent, clock):
    model, ears = FakeLLM("Will do.", DONE), FakeSTT()
    async with started(offline_session(model, "stt", stt=ears), ctx) as session:
        ears.hear("START_OF_SPEECH")
        await eventually(lambda: session.user_state == "speaking")
        agent.finish()
        await quietly(clock, minutes=1)
        assert model.requests == []
        ears.hear("FINAL_TRANSCRIPT", "Tell me when it is done")
        ears.hear("END_OF_SPEECH")
        await eventually(lambda: len(talk(ctx)) == 2)
        await waited(clock, lambda: confirmed(ctx))
        await quietly(clock, minutes=1)
        await session.run(user_input="Thanks")
    assert len(model.requests) == 3 and SPEAK_UP in model.sent(1)[-1]["content"]
    assert NEWS in model.sent(1)[-1]["content"] and SPEAK_UP not in str(model.sent(2))
    assert [text for _, text in talk(ctx)][1:] == ["Will do.", DONE, "Thanks", "Okay."]


async def test_livekit_with_openai(ctx, announced_once):
    async with with_openai(ctx, DONE) as (_, _, wire):
        assert await announced_once()
    (window,) = wire.windows
    assert window.instructions.startswith("Be brief.") and NEWS in window.instructions
    assert SPEAK_UP not in wire.window().text and talk(ctx) == [("assistant", DONE)]


async def test_livekit_with_gemini(ctx, tmp_path, announced_once):
    async with with_gemini(ctx, tmp_path, Reply(DONE)) as (_, gemini):
        assert await announced_once()
        assert await eventually(lambda: talk(ctx)) == [("assistant", DONE)]
    assert gemini.call.context.count(SPEAK_UP) == 1


async def test_livekit_with_openai_live(ctx, announced_once):
    async with serve_live() as provider, aiohttp.ClientSession() as http:
        model = GPTLiveModel(model=MODEL, api_key=KEY, base_url=provider.url, http_session=http)
        async with started(offline_session(model, "realtime_llm"), ctx):
            wire = await provider.call()
            assert await announced_once()
            (commentary,) = await eventually(lambda: wire.commentary)
    assert NEWS in commentary
