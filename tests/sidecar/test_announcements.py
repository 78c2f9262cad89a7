"""From a hook's event to the model's speech, through each way into the sidecar."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from openai import AsyncOpenAI

from tests.helpers.announcing import TimedAgent, agent, confirmed, ctx, quietly, waited  # noqa: F401
from tests.helpers.files import events
from tests.helpers.relay import eventually, relay
from tests.helpers.sidecar import connected, in_process, reached
from tests.helpers.standins.gemini import Reply
from tests.helpers.standins.openai import KEY, serve_openai
from tests.helpers.standins.openai_live import MODEL, serve_live
from tests.sidecar import test_relay_gemini as google
from tests.sidecar.test_relay_gemini import _no_ambient_google, gemini  # noqa: F401
from tests.sidecar.test_relay_openai import App, calling, words
from tests.sidecar.test_relay_openai_live import listening
from tests.sidecar.test_sideband import ID, attaching
from voice_context import LiveCall, VoiceContext
from voice_context._base.frame import SPEAK_UP

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("brisk")

DONE = "Claude is done."


def obedient(window):
    return DONE if SPEAK_UP in window.text else "Okay."


def turns(ctx):
    """Those of calls, and not the prompts that were typed to the agent."""
    with ctx._memory.store.snapshot() as journal:
        stored = sorted(journal.turns.everything(), key=lambda turn: turn.at)
    return [(t.role, t.text, t.interrupted) for t in stored if t.session.startswith("call-")]


@pytest.mark.parametrize("inject", [False, True])
async def test_openai_says_it_once_after_a_long_silence(ctx, agent, clock, inject):
    async with calling(ctx, obedient, inject=inject) as app:
        await app.ask("Tell me when it's done")
        await quietly(clock, minutes=20)
        agent.finish()
        await waited(clock, lambda: len(app.call.windows) == 2)
        assert words(await app.reply()) == [DONE]
        assert "Added the cart page." in app.call.windows[1].text
        await eventually(lambda: app.call.sent("conversation.item.delete"))
        await quietly(clock, minutes=1)
        assert words(await app.ask("Thanks")) == ["Okay."]
        assert await app.saw_nothing_of_ours() and len(app.call.windows) == 3
        await eventually(lambda: len(turns(ctx)) == 5)
    assert turns(ctx)[2] == ("assistant", DONE, False) and not events(ctx, "problem")


async def test_what_piles_up_during_speech_becomes_one_without_what_was_settled(
    ctx, agent, state, clock
):
    async with calling(ctx, obedient) as app:
        app.call.start_speaking()
        await app.until("input_audio_buffer.speech_started")
        agent.finish()
        other = TimedAgent(state, clock, session="s2")
        other.ask("rm -rf build")
        await quietly(clock, seconds=30)
        other.shell("rm -rf build")
        other.ask("git push")
        await quietly(clock, seconds=30)
        app.call.stop_speaking("And that is all")
        await app.reply()
        await waited(clock, lambda: confirmed(ctx))
        await quietly(clock, minutes=1)
        reply, announcement = (window.text for window in app.call.windows)
    assert "cart page" not in reply and "rm -rf" not in announcement
    assert "cart page" in announcement and "git push" in announcement


@pytest.mark.parametrize("settings", [{"solo": True}, {"announce": True}])
async def test_not_without_the_setting_nor_in_an_anonymous_call(state, agent, clock, settings):
    with VoiceContext(state, clock=clock, **settings) as ctx:
        async with calling(ctx, obedient, inject=True) as app:
            await quietly(clock, seconds=5)
            agent.finish()
            await quietly(clock, seconds=5)
            await app.configure()
            assert app.call.sent("response.create") == []


async def test_a_reconnect_hears_the_gap_and_nothing_twice(ctx, agent, state, clock):
    async with serve_openai(obedient) as provider, relay(ctx, openai=provider.url) as sidecar:

        @asynccontextmanager
        async def connect():
            named = {"model": "gpt-realtime-2.1", "extra_headers": {"Voice-Context-Call": "talk-1"}}
            async with (
                AsyncOpenAI(api_key=KEY, websocket_base_url=sidecar.openai_url) as client,
                client.realtime.connect(**named) as connection,
            ):
                await (app := App(connection, provider.calls[-1])).configure()
                yield app

        async with connect():
            agent.finish()
            await waited(clock, lambda: confirmed(ctx))
        await eventually(lambda: provider.calls[0].closed)
        TimedAgent(state, clock, session="s2").ask("git push")
        clock.advance(seconds=5)
        async with connect() as app:
            (window,) = await waited(clock, lambda: app.call.windows)
    assert "git push" in window.text and "cart page" not in window.text


@pytest.mark.parametrize("where", ["local", "remote"])
async def test_a_silent_sideband_stays_for_an_agent_at_work(ctx, agent, clock, where):
    async with serve_openai(obedient) as provider, reached(ctx, where) as context:
        call = provider.dial(ID)
        agent.prompt("Add a cart page")
        task = await attaching(context, provider, inject=False)
        await eventually(lambda: "session_started" in str(ctx._memory.store.events(0, 100)))
        await quietly(clock, minutes=20)
        agent.finish()
        await waited(clock, lambda: confirmed(ctx))
        assert "Added the cart page." in call.windows[0].text and call.errors == []
        task.cancel()
        await asyncio.wait([task])


async def test_what_gemini_had_no_time_to_say_is_left_to_the_next_connection(
    ctx, agent, gemini, clock
):
    gemini.script = lambda call: None
    options = {"session_resumption": {}}
    async with relay(ctx, gemini=gemini.url) as sidecar:
        for _ in range(2):
            async with google.connect(sidecar, google.CONTENT, **options) as app:
                options = {"session_resumption": {"handle": gemini.call.offer_handle()}}
                await google.next_message(app)
                if len(gemini.calls) == 1:
                    agent.finish()
                await waited(clock, lambda: "cart page" in str(gemini.call.received))
            await eventually(lambda: gemini.call.closed)
    assert confirmed(ctx) == []


@pytest.mark.parametrize("model", [google.CONTENT, google.CAUTIOUS])
async def test_gemini_is_told_in_a_lull_and_not_again_once_resumed(
    ctx, agent, gemini, state, clock, model
):
    def prompts():
        received = (body for call in gemini.calls for _, body in call.received)
        return [body["text"] for body in received if "text" in body]

    gemini.script = lambda call: Reply(DONE)
    async with relay(ctx, gemini=gemini.url, transcribe=True) as sidecar:
        async with google.connect(sidecar, model, session_resumption={}) as app:
            gemini.call.speak("Let me think")
            await google.next_message(app)
            agent.finish()
            await quietly(clock, seconds=60)
            assert prompts() == []
            gemini.call.complete()
            await google.turn(app)
            await waited(clock, prompts)
            await google.turn(app)
            handle = gemini.call.offer_handle()
            await google.next_message(app)
        await eventually(lambda: gemini.call.closed)
        TimedAgent(state, clock, session="s2").ask("git push")
        clock.advance(seconds=5)
        async with google.connect(sidecar, model, session_resumption={"handle": handle}) as app:
            await waited(clock, lambda: len(prompts()) == 2)
            await google.turn(app)
    first, second = prompts()
    assert "cart page" in first and "git push" in second and "cart page" not in second
    await eventually(lambda: len(turns(ctx)) == 3)
    assert {role for role, _, _ in turns(ctx)} == {"assistant"}


async def test_openai_live_gets_commentary_and_again_after_a_refusal(ctx, agent, clock):
    async with (
        serve_live() as provider,
        relay(ctx, openai=provider.url) as sidecar,
        AsyncOpenAI(api_key=KEY, websocket_base_url=sidecar.openai_url) as client,
        listening(client.live.connect()) as (app, seen),
    ):
        await app.send({"type": "session.start", "session": {"model": MODEL}})
        call = await provider.call()
        call.refuses_injections = True
        call.says("input", "Hello")
        await eventually(lambda: len(seen) == 2)
        agent.finish()
        await quietly(clock, seconds=3)
        assert call.errors == []  # An answer may be coming.
        await waited(clock, lambda: call.errors)
        call.refuses_injections, call.errors = False, []
        await waited(clock, lambda: confirmed(ctx))
        await quietly(clock, minutes=1)
    (commentary,) = call.commentary
    assert "Added the cart page." in commentary and len(seen) == 2


async def test_a_program_asks_for_it_apart_from_its_silent_injections(ctx, agent, clock):
    async with in_process(ctx) as sidecar, connected(sidecar) as client:
        await client.call("open_session", session="mine")
        agent.finish()
        clock.advance(seconds=2)
        assert SPEAK_UP not in (await client.call("next_injection", session="mine"))["text"]
        due = await client.call("next_announcement", session="mine")
        assert due["kind"] == "announcement" and "Added the cart page." in due["text"]
        await client.call("confirm_injection", session="mine", id=due["id"])
        assert await client.call("next_announcement", session="mine") is None


async def test_a_live_call_asks_its_host_until_that_speaks(ctx, agent, clock):
    asked = []

    async def speak(text):
        asked.append(text)
        if len(asked) == 1:
            raise OSError("The host's own fault")
        return len(asked) == 3

    async with LiveCall(ctx) as call:
        keeping = asyncio.create_task(call.keep_announcing(speak))
        agent.finish()
        await waited(clock, lambda: confirmed(ctx))
        await quietly(clock, minutes=1)
    await asyncio.wait_for(keeping, 10)
    assert len(asked) == 3
