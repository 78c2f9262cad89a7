"""Google's own SDKs, through the real relay, to a local stand-in for Gemini Live."""

import asyncio
import json
import os
import shutil
import sqlite3
import ssl
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from google import genai
from google.genai import errors
from google.oauth2.credentials import Credentials
from websockets.exceptions import InvalidStatus

from tests.helpers.files import events, everything_on_disk
from tests.helpers.relay import A_FEW_LOOKS, eventually, relay, until_heard
from tests.helpers.standins.gemini import AUDIO, KEY, Gemini, Reply, serving
from voice_context import StoreError, VoiceContext

pytestmark = pytest.mark.usefixtures("brisk")

ROOT = Path(__file__).parents[2]
CONTENT, CAUTIOUS = "gemini-3.8-live", "gemini-3.1-flash-live-preview"
OURS = "recent_context"
WEATHER = [{"function_declarations": [{"name": "weather"}]}]
TRANSCRIBED = {"input_audio_transcription": {}, "output_audio_transcription": {}}


def looks_up(*tools):
    """A model that calls these tools, and then says what it has learnt."""

    def script(call):
        if call.window[-1].role != "tool":
            return Reply(calls=list(tools))
        return Reply("The paste is waiting." if "Paste Draft A" in call.context else "No idea.")

    return script


@pytest.fixture
async def gemini(clock):
    async with serving(Gemini(clock=clock)) as service:
        yield service
    assert service.refusals == []
    assert not any(call.disturbances for call in service.calls)


@pytest.fixture(autouse=True)
def _no_ambient_google(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _a_pending_action(ctx):
    ctx.set_pending("Paste Draft A", kind="paste")


def problems(ctx, *codes):
    return [each.data["message"] for each in events(ctx, "problem") if each.data["code"] in codes]


def connect(sidecar, model=CONTENT, *, vertex=False, key=KEY, **config):
    trust = ssl.create_default_context(cafile=sidecar.ca_file)
    options = {
        "base_url": sidecar.gemini_url,
        "client_args": {"verify": trust},
        "async_client_args": {"ssl": trust, "verify": trust},
    }
    # A token that never expires, so that nothing looks for other credentials.
    project = {"project": "p", "location": "us-central1", "credentials": Credentials(key)}
    login = {"vertexai": True, **project} if vertex else {"api_key": key}
    return genai.Client(**login, http_options=options).aio.live.connect(model=model, config=config)


@pytest.fixture
def dial(ctx, gemini):
    """One call through a relay of its own."""

    @asynccontextmanager
    async def dial(model=CONTENT, *, inject=False, transcribe=False, context=ctx, **config):
        async with (
            relay(context, gemini=gemini.url, inject=inject, transcribe=transcribe) as sidecar,
            connect(sidecar, model, **config) as app,
        ):
            yield app

    return dial


async def turn(app):
    async with asyncio.timeout(10):
        return [message async for message in app.receive()]


async def next_message(app):
    async with asyncio.timeout(10):
        return await anext(app.receive())


async def exchange(app, gemini, text="Hello"):
    """One turn, and then one frame from the app."""
    gemini.call.user_says(text)
    messages = await turn(app)
    heard = gemini.call.audio_bytes
    await app.send_realtime_input(audio={"data": AUDIO, "mime_type": "audio/pcm;rate=16000"})
    await eventually(lambda: gemini.call.audio_bytes > heard)
    return messages


async def answer(app, message, response=None):
    responses = [
        {"id": call.id, "name": call.name, "response": response or {"sky": "clear"}}
        for call in message.tool_call.function_calls
    ]
    await app.send_tool_response(function_responses=responses)


def shown(messages):
    return "".join(message.model_dump_json(exclude_none=True) for message in messages)


def speech(messages):
    contents = [message.server_content for message in messages if message.server_content]
    return "".join(each.output_transcription.text for each in contents if each.output_transcription)


def batches(call):
    return [
        [response["name"] for response in body["functionResponses"]]
        for kind, body in call.received
        if kind == "toolResponse"
    ]


def talk(ctx):
    turns = [event.data for event in events(ctx, "turn")]
    return [(each["role"], each["text"], bool(each.get("interrupted"))) for each in turns]


async def run(*command, typed="", **environment):
    process = await asyncio.create_subprocess_exec(
        *command,
        env={**os.environ, **environment},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(typed.encode()), 60)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0
    return output.decode()


@pytest.mark.parametrize("vertex", [False, True])
async def test_our_tool_is_answered_out_of_the_apps_sight(dial, gemini, vertex):
    gemini.script = looks_up(OURS)
    async with dial(vertex=vertex, tools=WEATHER, **TRANSCRIBED) as app:
        messages = await exchange(app, gemini, "What is waiting?")
    assert gemini.call.vertex == vertex
    assert {"weather", OURS} <= gemini.call.tools.keys()
    assert speech(messages) == "The paste is waiting."
    assert all(message.server_content for message in messages)
    assert "Draft A" not in shown(messages)
    assert (gemini.call.instruction, gemini.call.contents) == ("", [])  # Tools only.


async def test_a_turn_that_ends_at_our_call_leaves_no_reply_late(dial, gemini):
    gemini.script, gemini.ends_turn_at_call = looks_up(OURS), True
    async with dial(**TRANSCRIBED) as app:
        for _ in range(2):
            assert speech(await exchange(app, gemini)) == "The paste is waiting."


@pytest.mark.parametrize("vertex", [False, True])
async def test_search_on_vertex_leaves_only_the_injections(ctx, dial, gemini, vertex):
    async with dial(inject=True, vertex=vertex, tools=[{"google_search": {}}]) as app:
        await exchange(app, gemini)
        ctx.add_result("Pricing page deployed")
        await eventually(lambda: "Pricing page deployed" in gemini.call.context)
    assert (OURS not in gemini.call.tools) == vertex
    assert "Paste Draft A" in gemini.call.instruction
    assert ["Google Search" in each.data["message"] for each in events(ctx, "problem")] == [
        True
    ] * vertex


async def test_a_translation_is_left_alone(ctx, dial, gemini):
    async with dial("gemini-4-live-translate", inject=True) as app:
        await exchange(app, gemini)
    assert gemini.call.context == "\nHello\nOkay." and not gemini.call.tools
    (problem,) = events(ctx, "problem")
    assert "translates" in problem.data["message"]


async def test_the_environment_alone_redirects_the_sdk(ctx, gemini, monkeypatch):
    gemini.script = looks_up(OURS)
    async with relay(ctx, gemini=gemini.url) as sidecar:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", sidecar.gemini_url)
        monkeypatch.setenv("SSL_CERT_FILE", str(sidecar.ca_file))
        live = genai.Client(api_key=KEY).aio.live
        async with live.connect(model=CONTENT, config=TRANSCRIBED) as app:
            assert speech(await exchange(app, gemini)) == "The paste is waiting."


async def test_the_sdk_is_told_of_a_wrong_key(ctx, gemini):
    async with relay(ctx, gemini=gemini.url) as sidecar:
        with pytest.raises(InvalidStatus, match="401"):
            await connect(sidecar, key="wrong").__aenter__()
    assert gemini.calls == []


@pytest.mark.parametrize(
    ("model", "behavior"),
    [(CONTENT, "BLOCKING"), ("gemini-3.8-live-extended-thinking", None), (CAUTIOUS, None)],
)
async def test_a_model_is_asked_to_wait_only_where_it_can_be(dial, gemini, model, behavior):
    async with dial(model):
        assert gemini.call.tools[OURS].get("behavior") == behavior


@pytest.mark.parametrize(
    ("update", "declarations"),
    [("contextUpdate", "functionDeclarations"), ("context_update", "function_declarations")],
)
async def test_our_tool_outlives_a_tool_update(dial, gemini, update, declarations):
    async with dial(tools=WEATHER) as app:
        # Raw, as older SDKs have no method for it.
        tools = [{declarations: [{"name": "lights"}]}]
        await app._ws.send(json.dumps({update: {"tools": {"tools": tools}}}))
        await eventually(lambda: "lights" in gemini.call.tools)
        assert OURS in gemini.call.tools and "weather" not in gemini.call.tools
        await app._ws.send(json.dumps({update: {"tools": {}}}))
        await eventually(lambda: "lights" not in gemini.call.tools)
        assert OURS in gemini.call.tools


async def test_the_briefing_outlives_a_new_instruction(dial, gemini):
    async with dial(inject=True, system_instruction="Be brief.") as app:
        instruction = {"role": "user", "parts": [{"text": "Be formal."}]}
        await app._ws.send(json.dumps({"contextUpdate": {"systemInstruction": instruction}}))
        await eventually(lambda: gemini.call.instruction.startswith("Be formal."))
    assert gemini.call.instruction.count("Paste Draft A") == 1


async def test_a_mixed_batch_gets_one_merged_response(dial, gemini):
    gemini.script = looks_up(OURS, "weather")
    async with dial(tools=WEATHER, output_audio_transcription={}) as app:
        gemini.call.user_says("What is waiting, and is it raining?")
        message = await next_message(app)
        assert [call.name for call in message.tool_call.function_calls] == ["weather"]
        await answer(app, message)
        assert speech(await turn(app)) == "The paste is waiting."
    assert batches(gemini.call) == [["weather", OURS]]
    assert gemini.call.responses[0]["response"] == {"sky": "clear"}


async def test_our_part_goes_alone_when_the_app_is_slow(dial, gemini, clock):
    async with dial(tools=WEATHER) as app:
        gemini.call.call_tools(OURS, "weather")
        message = await next_message(app)
        clock.advance(seconds=3)
        await eventually(lambda: gemini.call.responses)
        await answer(app, message)
        await turn(app)
    assert batches(gemini.call) == [[OURS], ["weather"]]


async def test_barge_in_cancels_only_the_apps_call_in_its_sight(dial, gemini, clock):
    async with dial(tools=WEATHER) as app:
        _, theirs = gemini.call.call_tools(OURS, "weather")
        await next_message(app)
        gemini.call.hear("Never mind")
        cancellation, interruption, _ = await turn(app)
        clock.advance(seconds=3)
        await exchange(app, gemini)
    assert cancellation.tool_call_cancellation.ids == [theirs]
    assert interruption.server_content.interrupted
    assert batches(gemini.call) == []


async def test_a_cancelled_call_of_ours_is_not_shown(dial, gemini):
    async with dial() as app:
        gemini.call.cancel(*gemini.call.call_tools(OURS))
        messages = await exchange(app, gemini)
    assert all(message.server_content for message in messages)


async def test_a_name_that_the_app_declares_is_the_apps(dial, gemini):
    tools = [{"function_declarations": [{"name": OURS, "description": "The app's own."}]}]
    async with dial(tools=tools) as app:
        gemini.call.call_tools(OURS)
        await answer(app, await next_message(app), {"mine": True})
        await turn(app)
    assert gemini.call.tools[OURS]["description"] == "The app's own."
    assert [each["response"] for each in gemini.call.responses] == [{"mine": True}]


async def test_the_briefing_follows_the_apps_instruction(dial, gemini):
    async with dial(inject=True, system_instruction="Be brief.") as app:
        messages = await exchange(app, gemini)
    assert gemini.call.instruction.startswith("Be brief.\n")
    assert "Paste Draft A" in gemini.call.instruction
    assert gemini.call.contents == []
    assert "Draft A" not in shown(messages)


async def test_news_waits_until_the_model_has_finished(ctx, dial, gemini):
    async with dial(inject=True) as app:
        gemini.call.speak("Well")
        await next_message(app)
        ctx.add_result("Pricing page deployed")
        await asyncio.sleep(A_FEW_LOOKS)
        assert gemini.call.contents == []
        gemini.call.complete()
        await eventually(lambda: gemini.call.contents)
    (news,) = gemini.call.contents
    assert "Pricing page deployed" in news
    assert [entry.role for entry in gemini.call.window] == ["model", "user"]  # And no reply.


async def test_what_has_rolled_off_is_told_again(ctx, dial, gemini, clock):
    async with dial(inject=True) as app:
        ctx.add_draft("Mini Draft B", summary="On rate limits")
        await eventually(lambda: "Mini Draft B" in gemini.call.context)
        for _ in range(6):
            await until_heard()
            clock.advance(minutes=4)
            await exchange(app, gemini)
            await eventually(lambda: "Mini Draft B" in gemini.call.context)
    assert len(gemini.call.contents) < 6


@pytest.mark.parametrize(("model", "tool"), [(CAUTIOUS, OURS), ("gemini-9-live", "weather")])
async def test_a_cautious_model_gets_news_only_in_tool_replies(ctx, dial, gemini, model, tool):
    async with dial(model, inject=True, tools=WEATHER) as app:
        ctx.add_result("Pricing page deployed")
        await exchange(app, gemini)
        gemini.call.call_tools(tool)
        if tool != OURS:
            await answer(app, await next_message(app))
        await turn(app)
    assert "Paste Draft A" in gemini.call.instruction
    assert gemini.call.contents == []
    assert "Pricing page deployed" in gemini.call.responses[0]["response"]["session_notes"]
    (problem,) = problems(ctx, "only_in_replies")
    assert "only in tool replies" in problem and model in problem


@pytest.mark.parametrize(
    ("model", "channel", "count"), [("gemini-9-live", "content", 1), (CONTENT, "cautious", 0)]
)
async def test_a_setting_overrides_the_channel(state, clock, dial, gemini, model, channel, count):
    with VoiceContext(
        state, clock=clock, solo=True, gemini_channels={"gemini-*-live": channel}
    ) as context:
        async with dial(model, inject=True, context=context) as app:
            context.add_result("Pricing page deployed")
            await exchange(app, gemini)
            await asyncio.sleep(A_FEW_LOOKS)
            await eventually(lambda: len(gemini.call.contents) >= count)
    assert len(gemini.call.contents) == count


@pytest.mark.parametrize("code", [1007, 1011])
async def test_a_close_after_an_injection_makes_us_cautious_for_a_while(ctx, gemini, clock, code):
    async def call_with_news(subject, *, arrives):
        async with connect(sidecar) as app:
            await exchange(app, gemini)
            ctx.add_result(subject)
            await exchange(app, gemini)
            await (
                eventually(lambda: gemini.call.contents) if arrives else asyncio.sleep(A_FEW_LOOKS)
            )

    gemini.refuses_content, gemini.refusal_code = [CONTENT], code
    async with relay(ctx, gemini=gemini.url, inject=True) as sidecar:
        async with connect(sidecar) as app:
            await exchange(app, gemini)
            ctx.add_result("First")
            with pytest.raises(errors.APIError) as closed:
                await turn(app)
        assert closed.value.code == code
        gemini.refuses_content, gemini.refusals = [], []
        await call_with_news("Second", arrives=False)
        assert "First" in gemini.call.instruction and gemini.call.contents == []
        await until_heard()
        clock.advance(hours=2)
        await call_with_news("Third", arrives=True)
        assert "Third" in gemini.call.contents[0]
    closed, cautious = problems(ctx, "closed_on_injection", "only_in_replies")
    assert CONTENT in closed and str(code) in closed
    assert "only in tool replies" in cautious and "lately closed" in cautious


async def test_a_much_later_close_is_not_blamed_on_the_injection(ctx, dial, gemini, clock):
    async with dial(inject=True) as app:
        ctx.add_result("Pricing page deployed")
        await eventually(lambda: gemini.call.contents)
        clock.advance(minutes=1)
        gemini.call.close(1011, "Deadline expired")
        with pytest.raises(errors.APIError, match="Deadline expired"):
            await turn(app)
    assert events(ctx, "problem") == []


async def test_transcripts_become_turns_in_spoken_order(ctx, state, dial, gemini):
    async with dial(**TRANSCRIBED) as app:
        gemini.call.hear("Read me the whole post")
        gemini.call.speak("It starts with a joke about")
        gemini.call.user_says("Stop, just paste it")
        await turn(app)
    assert talk(ctx) == [
        ("user", "Read me the whole post", False),
        ("assistant", "It starts with a joke about", True),
        ("user", "Stop, just paste it", False),
        ("assistant", "Okay.", False),
    ]
    assert AUDIO[:40] not in everything_on_disk(state)


async def test_the_persons_words_are_stored_while_a_long_reply_plays(ctx, dial, gemini, clock):
    async with dial(**TRANSCRIBED) as app:
        gemini.call.hear("Stop, don't deploy")
        gemini.call.speak("I see")
        while not (await next_message(app)).server_content.model_turn:
            pass
        clock.advance(seconds=3)
        await eventually(lambda: ctx.search("deploy"))
        gemini.call.user_says("Thanks")
        await turn(app)
        await turn(app)
    assert talk(ctx) == [
        ("user", "Stop, don't deploy", False),
        ("assistant", "I see", True),
        ("user", "Thanks", False),
        ("assistant", "Okay.", False),
    ]


async def test_only_typed_text_that_prompts_a_reply_is_recorded(ctx, dial):
    def said(text):
        return {"role": "user", "parts": [{"text": text}]}

    async with dial() as app:
        await app.send_client_content(turns=said("Old history"), turn_complete=False)
        await app.send_client_content(turns=[said("More history"), said("A question")])
        await turn(app)
        await app.send_realtime_input(text="Another")
        await turn(app)
    assert talk(ctx) == [("user", "A question", False), ("user", "Another", False)]


async def test_transcription_is_never_turned_on_silently(ctx, dial, gemini):
    async with dial(inject=True) as app:
        await exchange(app, gemini)
    assert not any("Transcription" in key for key in gemini.call.setup)
    assert talk(ctx) == []


@pytest.mark.parametrize("asked", [{}, {"output_audio_transcription": {}}])
async def test_transcribe_hides_the_events_that_the_app_did_not_ask_for(ctx, dial, gemini, asked):
    async with dial(**asked) as app:
        without = await exchange(app, gemini, "Where were we?")
    async with dial(transcribe=True, **asked) as app:
        assert await exchange(app, gemini, "Where were we?") == without
    assert talk(ctx)[-2:] == [("user", "Where were we?", False), ("assistant", "Okay.", False)]


async def test_a_new_connection_is_told_where_the_talk_stood(ctx, gemini):
    async with relay(ctx, gemini=gemini.url, inject=True, transcribe=True) as sidecar:
        async with connect(sidecar) as app:
            await exchange(app, gemini, "Make the title shorter.")
            async with connect(sidecar):
                assert "title" not in gemini.call.instruction  # The first call is still live.
            gemini.script = lambda call: Reply("Goodbye!")
            gemini.calls[0].user_says("Thanks, bye.")
            await turn(app)
            gemini.calls[0].close(1011, "Deadline expired")
            with pytest.raises(errors.APIError):
                await turn(app)
        async with connect(sidecar):
            briefing = gemini.call.instruction
    assert "Paste Draft A" in briefing and "Make the title shorter." in briefing
    assert "bye" not in briefing.lower()


async def test_a_resumed_connection_is_told_only_what_it_missed(ctx, gemini):
    async with relay(ctx, gemini=gemini.url, inject=True) as sidecar:
        async with connect(sidecar, session_resumption={}) as app:
            handle = gemini.call.offer_handle()
            gemini.call.go_away(50)
            assert (await next_message(app)).session_resumption_update.new_handle == handle
            assert (await next_message(app)).go_away.time_left == "50s"
        await eventually(lambda: gemini.call.closed)
        ctx.add_result("Pricing page deployed")
        async with connect(sidecar, session_resumption={"handle": handle}) as app:
            await exchange(app, gemini)
            await eventually(lambda: gemini.call.contents)
    assert "systemInstruction" not in gemini.call.setup and OURS in gemini.call.tools
    (news,) = gemini.call.contents
    assert "Pricing page deployed" in news and "Paste Draft A" not in news


@pytest.mark.parametrize("keeps_the_old", [False, True])
async def test_a_resumed_instruction_has_the_briefing(ctx, gemini, keeps_the_old):
    gemini.resumes_instruction = keeps_the_old
    config = {"system_instruction": "Be brief."}
    async with relay(ctx, gemini=gemini.url, inject=True) as sidecar:
        async with connect(sidecar, session_resumption={}, **config) as app:
            handle = gemini.call.offer_handle()
            await next_message(app)
        await eventually(lambda: gemini.call.closed)
        ctx.add_result("Pricing page deployed")
        async with connect(sidecar, session_resumption={"handle": handle}, **config):
            await eventually(lambda: "Pricing page deployed" in gemini.call.context)
    assert gemini.call.instruction.startswith("Be brief.\n")
    assert gemini.call.instruction.count("Paste Draft A") == 1


async def test_the_resumption_index_counts_only_the_apps_frames(ctx, dial, gemini):
    gemini.script = looks_up(OURS)
    async with dial(inject=True, vertex=True, session_resumption={"transparent": True}) as app:
        ctx.add_result("Pricing page deployed")
        await eventually(lambda: gemini.call.contents)
        await exchange(app, gemini)
        gemini.call.offer_handle()
        update = (await next_message(app)).session_resumption_update
    assert len(gemini.call.received) == 4
    assert update.last_consumed_client_message_index == 1  # The setup, and then one audio frame.


async def test_the_call_goes_on_when_the_store_fails(ctx, dial, gemini, monkeypatch, caplog):
    def broken(*arguments, **options):
        raise sqlite3.OperationalError("disk I/O error")

    gemini.script = looks_up(OURS)
    with pytest.raises(StoreError, match="neither stored nor kept"):  # Only as it stops.
        async with dial(inject=True, **TRANSCRIBED) as app:
            await exchange(app, gemini)
            for method in ("window", "snapshot", "transaction"):
                monkeypatch.setattr(ctx._memory.store, method, broken)
            assert speech(await exchange(app, gemini))
            assert "error" in gemini.call.responses[-1]["response"]
            await eventually(lambda: "not recorded" in caplog.text)
            monkeypatch.undo()
            await exchange(app, gemini)
            assert (
                gemini.call.responses[-1]["response"]["pending_action"]["what"] == "Paste Draft A"
            )
    assert "disk I/O error" in caplog.text


async def test_the_javascript_sdk(ctx, gemini):
    installed = shutil.which("node") and (ROOT / "tests/node/node_modules/@google/genai").exists()
    if not installed and not os.environ.get("CI"):
        pytest.skip("needs Node, and `npm ci` in tests/node")
    gemini.script = looks_up(OURS, "weather")
    async with relay(ctx, gemini=gemini.url, inject=True, transcribe=True) as sidecar:
        script = ROOT / "tests/node/gemini.mjs"
        seen = await run("node", script, sidecar.gemini_js_url, KEY, CONTENT)
    assert "weather" in seen and OURS not in seen and "Draft A" not in seen
    assert batches(gemini.call) == [["weather", OURS]]
    assert gemini.call.instruction.startswith("Be brief.\n")
    assert talk(ctx) == [
        ("user", "What is waiting?", False),
        ("assistant", "The paste is waiting.", False),
    ]


async def test_the_example(ctx, state, gemini):
    gemini.script = looks_up(OURS)
    command = [sys.executable, ROOT / "examples/gemini_live.py", "--dir", state]
    async with relay(ctx, gemini=gemini.url):
        output = await run(*command, typed="What is waiting?\n\n", GEMINI_API_KEY=KEY)
    assert "The paste is waiting." in output.splitlines()


@pytest.mark.filterwarnings("ignore:The SDK's ephemeral token")
async def test_an_ephemeral_token_is_reported_and_briefed_again_as_news(ctx, dial, gemini):
    async with dial(inject=True, key=f"auth_tokens/{KEY}"):
        await eventually(lambda: "Paste Draft A" in str(gemini.call.contents))
    (problem,) = events(ctx, "problem")
    assert "ephemeral token" in problem.data["message"]


@pytest.mark.parametrize("inject", [True, False])
async def test_a_cautious_channel_is_reported_before_there_are_injections(
    ctx, dial, gemini, inject
):
    ctx.pause()
    async with dial(CAUTIOUS, inject=inject) as app:
        await exchange(app, gemini)
    ctx.close()
    reports = [each.data["message"] for each in events(ctx, "problem")]
    assert ["only in tool replies" in each for each in reports] == [True] * inject


async def test_the_result_of_the_apps_tool_is_captured(state, clock, dial, gemini):
    with VoiceContext(state, clock=clock, solo=True, capture_tools=["weather"]) as context:
        async with dial(context=context, tools=WEATHER) as app:
            gemini.call.call_tools("weather")
            await answer(app, await next_message(app), {"days": ["sunny", "sleet"]})
            (hit,) = await eventually(lambda: context.search("sleet"))
        assert "2. sleet" in context.tools.call("expand_history", {"id": hit.id})["text"]


async def test_a_result_during_a_long_silence_is_there_before_the_person_asks(
    ctx, clock, gemini, dial
):
    async with dial(inject=True) as app:
        await exchange(app, gemini)
        await until_heard()
        clock.advance(minutes=6)
        ctx.add_draft("Only a draft")
        await asyncio.sleep(A_FEW_LOOKS)
        assert gemini.call.contents == []
        ctx.add_result("The deploy failed")
        await eventually(lambda: "The deploy failed" in gemini.call.context)
