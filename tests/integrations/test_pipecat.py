"""Real Pipecat pipelines: a cascade, and both live services against the stand-ins."""

import asyncio
import json
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

pytest.importorskip("pipecat")

from aiohttp import test_utils, web
from google.genai.types import HttpOptions
from pipecat.frames import frames
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.google.gemini_live.llm import GeminiLiveLLMService
from pipecat.services.google.llm import GoogleLLMService
from pipecat.services.llm_service import LLMService
from pipecat.services.openai.realtime import events as realtime
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.services.qwen.llm import QwenLLMService
from pipecat.turns.user_turn_strategies import EagerUserTurnStrategies

from tests.helpers.files import events
from tests.helpers.pipecat_call import TextModel, calling
from tests.helpers.relay import A_FEW_LOOKS, eventually, pending, settle, until_heard
from tests.helpers.sidecar import in_process, reached
from tests.helpers.standins import gemini, openai
from tests.helpers.standins.chat_template import blocks, refusals
from voice_context import LiveCall, RemoteContext, VoiceContext
from voice_context._base.frame import OPENING
from voice_context._sidecar.files import CA_FILE, loopback_tls

pytestmark = pytest.mark.usefixtures("brisk")

GREET = {"role": "developer", "content": "Greet the user."}


@pytest.fixture(autouse=True)
def _work(ctx):
    ctx.add_draft("Landlord email", summary="About the broken boiler")
    for name in ("Pricing page", "Launch post", "Release notes"):
        ctx.add_draft(name)
    ctx.set_pending("Paste the launch post")


@pytest.fixture(params=["local", "remote"])
async def either(request, ctx):
    async with reached(ctx, request.param) as context:
        yield context


def said(ctx):
    return [(each.data["role"], each.data["text"]) for each in events(ctx, "turn")]


async def weather(params):
    """Tell the weather."""
    params.context.add_message({"role": "developer", "content": "The tool was here."})
    await params.result_callback({"sky": "clear"})


# A cascade.


async def test_an_anonymous_caller_is_identified(ctx, state, clock):
    with VoiceContext(state, person="alice", clock=clock) as alice:
        alice.add_note("Takes insulin")
        llm = TextModel()
        async with calling(ctx, llm, anonymous=True) as call:
            await call.say("[BEEP] My boiler leaks.")
            assert await call.memory.identify("alice")
            await call.say("Send a plumber.")
        assert blocks(llm.requests[0].messages) == [] and "insulin" in llm.requests[1].block
        assert [text for _, text in said(alice)][::2] == [
            "[BEEP] My boiler leaks.",
            "Send a plumber.",
        ]
    assert said(ctx) == []


@pytest.mark.parametrize("run_llm", [False, None])
async def test_history_that_is_put_back_is_stored_once(ctx, either, run_llm):
    async with calling(either, TextModel("What is your PIN?", "Thanks.")) as first:
        await first.say("My boiler leaks.")
        await first.say("4829")
    await eventually(lambda: len(said(ctx)) == 4)
    history = [*first.history.get_messages(), {"role": "user", "content": "Typed meanwhile"}]
    async with calling(either, TextModel()) as second:
        await second.send(frames.LLMMessagesAppendFrame(history, run_llm=run_llm))
        typed = [{"role": "user", "content": "My boiler leaks."}]
        await second.send(frames.LLMMessagesAppendFrame(typed, run_llm=True))
        await second.reply()
    heard = [text for role, text in said(ctx) if role == "user"]
    assert heard == ["My boiler leaks.", "[masked]", "Typed meanwhile", "My boiler leaks."]


async def test_speakers_are_stored_and_only_what_the_prompt_lacks_is_recalled(ctx, either, clock):
    ctx.add_turn("assistant", "Your seat is 23C.", "earlier", at=clock.ago(days=3))
    llm = TextModel()
    async with calling(either, llm) as call:
        await call.say("My locker is number 417.", "ana")
        await call.say("Which seat am I in, and which locker is hers?", "ben")
    assert "23C" in llm.requests[-1].block.split("It is now")[1]
    assert "417" not in llm.requests[-1].block.split("It is now")[1]
    assert [each.data["speaker"] for each in events(ctx, "turn")][1::2] == ["ana", "ben"]


async def test_each_request_has_one_current_block_behind_an_unchanged_prefix(ctx, either):
    llm = TextModel("One.", "Two.", "Three.")
    async with calling(either, llm, LLMContext([GREET])) as call:
        await call.say("Hello")
        ctx.set_pending("Review the budget")
        await call.say("And now?")
        await call.say("And now?")
        assert not blocks(call.history.messages)
    first, second, third = llm.requests
    assert "Paste the launch post" in pending(first.block)
    assert "Review the budget" in pending(second.block) and "launch" not in pending(second.block)
    assert third.messages[:3] == second.messages[:3]
    assert third.messages[-1] == {"role": "user", "content": f"{third.block}\n\nAnd now?"}
    assert [text for _, text in said(ctx)] == [
        *("Hello", "One.", "And now?", "Two.", "And now?", "Three.")
    ]
    assert not call.errors


async def test_the_block_holds_what_the_words_refer_to(ctx, either):
    for number in range(80):  # More than the roster holds.
        ctx.add_draft(f"Sketch {number}", summary="A logo")
    llm = TextModel()
    async with calling(either, llm) as call:
        await call.say("Hello")
        await call.say("Read me the landlord email")
    assert ["boiler" in each.block for each in llm.requests] == [False, True]


async def test_a_greeting_is_briefed_and_stays_the_last_message(ctx):
    llm = TextModel()
    async with calling(ctx, llm, LLMContext([GREET])) as call:
        await call.send(frames.LLMRunFrame())
        await call.reply()
    (request,) = llm.requests
    assert request.messages == [GREET | {"content": f"{request.block}\n\nGreet the user."}]
    assert said(ctx) == [("assistant", "Okay.")]


@pytest.mark.parametrize("opening", [[], [GREET]])
async def test_a_strict_chat_template_takes_every_request_of_a_real_service(ctx, opening):
    sent, replies = [], ["Hi.", None, "The post.", "Bye."]

    async def complete(request):
        sent.append((await request.json())["messages"])
        if problems := refusals(sent[-1]):
            return web.json_response({"error": {"message": problems[0]}}, status=400)
        function = {"name": "recent_context", "arguments": "{}"}
        calls = [{"index": 0, "id": "1", "type": "function", "function": function}]
        delta = {"content": text} if (text := replies.pop(0)) else {"tool_calls": calls}
        chunk = json.dumps({"id": "1", "choices": [{"index": 0, "delta": delta}]})
        return web.Response(text=f"data: {chunk}\n\n", content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/chat/completions", complete)
    async with test_utils.TestServer(app, host="127.0.0.1") as server:
        settings = QwenLLMService.Settings(model="qwen3.5", system_instruction="Be brief.")
        llm = QwenLLMService(api_key="dummy", base_url=str(server.make_url("")), settings=settings)
        async with calling(ctx, llm, LLMContext([*opening])) as call:
            await greeted(call)
            assert [await call.say("What is next?"), await call.say("Thanks")] == [
                *("The post.", "Bye.")
            ]
    assert [len(blocks(each)) for each in sent] == [1, 1, 1, 1] and not call.errors
    assert all(each[0] == {"role": "system", "content": "Be brief."} for each in sent)


async def test_a_gemini_cascade_keeps_its_constructors_tools_in_one_entry_with_ours(ctx):
    sent = []

    async def generate(request):
        sent.append(await request.json())
        reply = {"content": {"role": "model", "parts": [{"text": "Hi."}]}, "finishReason": "STOP"}
        chunk = json.dumps({"candidates": [reply]})
        return web.Response(text=f"data: {chunk}\n\n", content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/{path:.*}", generate)
    async with test_utils.TestServer(app, host="127.0.0.1") as server:
        llm = GoogleLLMService(
            api_key="dummy",
            tools=[{"function_declarations": [{"name": "weather"}]}],
            http_options=HttpOptions(base_url=str(server.make_url(""))),
        )
        async with calling(ctx, llm) as call:
            await call.say("Hello")
    (entry,) = sent[0]["tools"]
    assert {each["name"] for each in entry["functionDeclarations"]} == {"weather", *ctx.tools.names}
    assert "Paste the launch post" in str(sent[0]["contents"])


async def test_the_app_never_finds_the_block_in_its_history(ctx):
    seen = []

    async def save(params):
        """Save the conversation."""
        seen.append(json.dumps(params.context.get_messages()))
        await params.result_callback("Saved")

    async def look(llm):
        async def observer():  # As RTVI does, to show the person their words.
            seen.append(json.dumps(history.messages))

        await asyncio.create_task(observer())
        await llm.run_function_calls([frames.FunctionCallFromLLM("save", "1", {}, history)])
        await eventually(lambda: len(seen) == 2)

    history, llm = LLMContext(tools=[save]), TextModel(look)
    async with calling(ctx, llm, history) as call:
        await call.say("Hello")
    assert llm.requests[0].block and all("Hello" in s and OPENING not in s for s in seen)


async def test_our_tool_answers(either):
    llm = TextModel(("recent_context", {"about": "the landlord email"}))
    async with calling(either, llm) as call:
        await call.say("What was that?")
    assert json.loads(llm.requests[1].messages[-1]["content"])["match"]["status"] == "match"


async def test_the_request_after_a_tool_result_has_a_fresh_block(ctx):
    async def paste(params):
        """Paste it."""
        ctx.clear_pending("done")
        await weather(params)

    llm = TextModel(("paste", {}))
    async with calling(ctx, llm, LLMContext(tools=[paste])) as call:
        await call.say("Do it")
    assert ["Paste the launch" in pending(each.block) for each in llm.requests] == [True, False]
    assert {"role": "developer", "content": "The tool was here."} in call.history.messages


async def test_our_tools_outlive_a_change_of_tools_and_typed_input_is_a_turn(ctx):
    llm = TextModel(("weather", {}))
    async with calling(ctx, llm) as call:
        typed = frames.LLMMessagesAppendFrame([{"role": "user", "content": "Rain?"}], run_llm=True)
        await call.send(frames.LLMSetToolsFrame([weather]), typed)
        await call.reply()
    assert llm.requests[1].tools == ["weather", *ctx.tools.names]
    assert "clear" in str(llm.requests[1].messages)
    assert said(ctx) == [("user", "Rain?"), ("assistant", "Okay.")]


async def test_a_speculative_request_is_the_only_one_and_is_not_counted(ctx):
    llm, words = TextModel(), "Read me the landlord email"
    async with calling(ctx, llm, turns=EagerUserTurnStrategies()) as call:
        await call.start_turn()
        await call.send(frames.EagerTranscriptionFrame(words, "user", ""))
        await eventually(lambda: llm.requests)
        await call.end_turn(words)
        await call.reply()
    (request,) = llm.requests
    assert request.speculation and "boiler" in request.block and "recent_context" in request.tools
    assert said(ctx) == [("user", words), ("assistant", "Okay.")]
    assert not events(ctx, "injection")


async def test_a_speculation_withdrawn_while_we_read_is_never_spoken(ctx, monkeypatch):
    reading, release, block = asyncio.Event(), asyncio.Event(), LiveCall.block

    async def slow(self, *words):
        reading.set()
        await release.wait()
        return await block(self, *words)

    async def repeat(llm):
        words = llm.requests[-1].messages[-1]["content"].splitlines()[-1]
        await llm.push_frame(frames.LLMTextFrame(words))

    monkeypatch.setattr(LiveCall, "block", slow)
    async with calling(ctx, TextModel(repeat, repeat), turns=EagerUserTurnStrategies()) as call:
        await call.start_turn()
        await call.send(frames.EagerTranscriptionFrame("Send it", "user", ""))
        await reading.wait()
        await call.send(frames.UserTurnResponseCancelFrame())
        await settle()
        release.set()
        await settle()
        await call.end_turn("Send it tomorrow")
        assert await call.reply() == "Send it tomorrow"
    assert [text for _, text in said(ctx)] == ["Send it tomorrow"] * 2


async def test_an_interrupted_reply_is_recorded_as_such(ctx):
    async def ramble(llm):
        await llm.push_frame(frames.LLMTextFrame("Well,"))
        await asyncio.Event().wait()

    llm = TextModel(ramble)
    async with calling(ctx, llm) as call:
        await call.start_turn()
        await call.end_turn("Hello")
        await eventually(lambda: llm.requests)
        await settle()
        assert await call.say("Stop") == "Well,"
        await call.reply()
    assert llm.requests[1].block
    assert [bool(e.data.get("interrupted")) for e in events(ctx, "turn")] == [0, 1, 0, 0]


async def test_a_guest_gets_nothing_and_leaves_nothing(ctx, either):
    llm = TextModel()
    async with calling(either, llm, owner=False) as call:
        await call.say("Read me the landlord email")
    assert len(llm.requests[0].messages) == 1 and not llm.requests[0].tools
    assert not said(ctx)


async def test_a_context_used_again_keeps_nothing_of_the_last_callers(ctx):
    history, llm = LLMContext(tools=[weather]), TextModel(("weather", {}))
    async with calling(ctx, TextModel(), history) as call:
        await call.say("Hello")
    async with calling(ctx, llm, history, owner=False) as call:
        await call.say("Rain?")
    assert llm.requests[0].tools == ["weather"] and "clear" in str(llm.requests[1].messages)


async def test_nothing_is_injected_or_recorded_while_paused(ctx):
    ctx.pause()
    llm = TextModel()
    async with calling(ctx, llm) as call:
        await call.say("Hello")
    assert not blocks(llm.requests[0].messages) and not said(ctx)


async def test_an_idle_call_gets_no_block_until_the_user_speaks(ctx, clock):
    llm = TextModel()
    async with calling(ctx, llm) as call:
        await call.say("Hello")
        await settle()
        await until_heard()
        clock.advance(hours=1)
        await call.send(frames.LLMRunFrame())
        await call.reply()
        await call.say("I am back")
    assert [len(blocks(each.messages)) for each in llm.requests] == [1, 0, 1]


async def test_the_turn_goes_on_when_the_sidecar_is_gone(ctx, monkeypatch):
    monkeypatch.setattr("voice_context._api.writes._KEEP_SECONDS", 0)
    monkeypatch.setattr(
        "voice_context._live.call._SLOW_SECONDS", 0.1
    )  # The wait for the last turns.
    async with in_process(ctx) as sidecar:
        url, token = sidecar.rpc_url, sidecar.tokens.write
    with RemoteContext(url, token, read_seconds=0.1, write_seconds=0.1) as remote:
        async with calling(remote, TextModel()) as call:
            assert await call.say("Hello") == "Okay."


@pytest.mark.parametrize("compact", [True, False])
async def test_compaction_shortens_the_list_when_asked(tmp_path, compact):
    turns = [f"Topic {n}: " + "and so on " * 25 for n in range(14)]
    llm = TextModel(*(f"Reply {n}." for n in range(14)))
    with VoiceContext(tmp_path / "small", compression={"context_tokens": 800}) as ctx:
        ctx.set_pending("Paste the launch post")
        async with calling(ctx, llm, LLMContext([GREET]), compact=compact) as call:
            for words in turns:
                await call.say(words)
    last = llm.requests[-1]
    assert (len(last.messages) < 2 * len(turns)) == compact
    assert last.messages[0] == GREET and "\n\nTopic 13" in last.messages[-1]["content"]
    assert str(last.messages).count("Paste the launch post") == 1 and last.block
    assert len(said(ctx)) == 2 * len(turns)


async def test_a_pipecat_without_the_private_tool_list_still_gets_memory(ctx, monkeypatch):
    monkeypatch.setattr(TextModel, "_sync_registered_tool_handlers", lambda *_: None)
    monkeypatch.delattr(LLMService, "_service_tools")
    llm = TextModel()
    async with calling(ctx, llm) as call:
        await call.say("Hello")
    assert llm.requests[0].block and "recent_context" in llm.requests[0].tools


async def test_a_fault_of_ours_does_not_lose_a_speculative_request(ctx, monkeypatch):
    monkeypatch.delattr("voice_context.integrations.pipecat._talk_in")
    llm = TextModel()
    async with calling(ctx, llm, turns=EagerUserTurnStrategies()) as call:
        await call.start_turn()
        await call.send(frames.EagerTranscriptionFrame("Hello", "user", ""))
        await eventually(lambda: llm.requests)
    assert not call.errors


# OpenAI Realtime.


@asynccontextmanager
async def openai_call(ctx, model=lambda window: "Okay.", *, tools=None, **options):
    async with openai.serve_openai(model) as provider:
        heard = realtime.AudioInput(transcription=realtime.InputAudioTranscription())
        session = realtime.SessionProperties(
            audio=realtime.AudioConfiguration(input=heard), tools=tools
        )
        llm = OpenAIRealtimeLLMService(
            api_key=openai.KEY,
            base_url=f"{provider.url}/v1/realtime",
            settings=OpenAIRealtimeLLMService.Settings(session_properties=session),
        )
        async with calling(ctx, llm, LLMContext([GREET]), **options) as call:
            call.llm = llm
            yield call, provider
        assert not [error for each in provider.calls for error in each.errors]


async def greeted(call):
    await call.send(frames.LLMRunFrame())
    await call.reply()


async def test_openai_is_told_silently_and_not_before_the_first_context(ctx, either):
    model = openai.script("Hi.", [openai.Hold(), openai.Call("recent_context")], "The budget.")
    async with openai_call(either, model) as (call, provider):
        wire = await provider.call()
        await asyncio.sleep(A_FEW_LOOKS)
        assert not wire.items
        await greeted(call)
        await eventually(lambda: wire.injections)
        ctx.set_pending("Review the budget")
        await eventually(lambda: len(wire.injections) == 2)
        assert len(wire.windows) == 1
        wire.say("What is next?")
        await settle()  # Pipecat loses a tool call that comes with the turn's own start.
        wire.resume()
        assert await call.reply() == "The budget."
    briefing, update = wire.injections
    assert "Paste the launch post" in briefing and "Review the budget" in update
    assert len(wire.windows) == 3 and "Review the budget" in wire.windows[2].answers[0]
    assert not blocks(call.history.messages) and not call.errors
    assert [text for _, text in said(ctx)] == ["Hi.", "What is next?", "The budget."]


async def test_openai_keeps_its_own_tools_and_is_briefed_again_after_a_reset(ctx):
    model = openai.script(openai.Call("weather"))
    async with openai_call(ctx, model, tools=[weather]) as (call, provider):
        await greeted(call)
        wire = await provider.call()
        assert wire.tools == ["weather", *ctx.tools.names] and "clear" in wire.windows[1].text
        await eventually(lambda: wire.injections)
        await call.llm.reset_conversation()
        ctx.add_result("Deployed")
        wire = await provider.call(1)
        await call.llm._create_response()
        await eventually(lambda: wire.injections)
        await asyncio.sleep(A_FEW_LOOKS)
    (briefing,) = wire.injections
    assert "Paste the launch post" in briefing and "Deployed" in briefing


async def test_openai_tells_a_guest_nothing(ctx):
    async with openai_call(ctx, owner=False) as (call, provider):
        await greeted(call)
        await asyncio.sleep(A_FEW_LOOKS)
    assert not provider.calls[0].injections and not provider.calls[0].tools and not said(ctx)


async def test_injections_go_with_tool_replies_if_private_state_is_gone(ctx, monkeypatch, caplog):
    monkeypatch.setattr(
        "voice_context.integrations._pipecat_live._OpenAI._busy", lambda self: self._llm._renamed
    )
    model = openai.script("Hi.", [openai.Hold(), openai.Call("describe_history")], "Done.")
    async with openai_call(ctx, model) as (call, provider):
        await greeted(call)
        await eventually(lambda: "_renamed" in caplog.text)
        await asyncio.sleep(A_FEW_LOOKS)
        wire = await provider.call()
        wire.say("What is next?")
        await settle()
        wire.resume()
        await call.reply()
    assert caplog.text.count("_renamed") == 1
    assert "Paste the launch post" in json.loads(wire.windows[2].answers[0])["session_notes"]


# Gemini Live.


@pytest.fixture
def gemini_call(tmp_path):
    @asynccontextmanager
    async def dial(ctx, *replies, model="gemini-3.8-live", tools=None):
        remaining = list(replies)

        def script(wire):
            return remaining.pop(0) if remaining else gemini.Reply("Okay.")

        tls = loopback_tls(tmp_path, datetime.now(UTC), rotate=False)
        trust = ssl.create_default_context(cafile=tmp_path / CA_FILE)
        async with gemini.serving(gemini.Gemini(script), ssl=tls) as service:
            options = HttpOptions(
                base_url=service.url.replace("wss", "https"),
                client_args={"verify": trust},
                async_client_args={"ssl": trust, "verify": trust},
            )
            settings = GeminiLiveLLMService.Settings(model=f"models/{model}")
            llm = GeminiLiveLLMService(
                api_key=gemini.KEY, http_options=options, settings=settings, tools=tools
            )
            async with calling(ctx, llm, LLMContext([GREET])) as call:
                await eventually(lambda: service.calls and service.call.setup)
                yield call, service
            assert not service.refusals

    return dial


def turn_ends(wire):
    return sum(bool(body.get("turnComplete")) for _, body in wire.received)


async def test_gemini_is_told_only_in_silence_and_never_asked_to_reply(ctx, either, gemini_call):
    replies = gemini.Reply("Hi."), gemini.Reply(calls=["recent_context"]), gemini.Reply("Budget.")
    async with gemini_call(either, *replies) as (call, service):
        await asyncio.sleep(A_FEW_LOOKS)
        assert not service.call.window
        await greeted(call)
        wire = service.call
        await eventually(lambda: wire.contents)
        wire.user_says("What is next?")
        assert await call.reply() == "Budget."
        wire.speak("One more thing.")
        await settle()
        ctx.set_pending("Review the budget")
        await asyncio.sleep(A_FEW_LOOKS)
        wire.complete()
        await eventually(lambda: len(wire.contents) == 2)
    briefing, update = wire.contents
    assert "Paste the launch post" in briefing and "Review the budget" in update
    assert not wire.disturbances and turn_ends(wire) == 1
    assert "Paste the launch post" in str(wire.responses)
    assert not blocks(call.history.messages) and not call.errors
    assert [text for _, text in said(ctx)] == ["Hi.", "What is next?", "Budget.", "One more thing."]


async def test_gemini_gets_the_apps_own_declarations_and_ours_in_one_entry(ctx, gemini_call):
    own = [{"name": "weather"}, {"name": "search_history", "description": "The app's own."}]
    async with gemini_call(ctx, tools=[{"function_declarations": own}]) as (call, service):
        await greeted(call)
    assert service.call.tools.keys() == {"weather", *ctx.tools.names}
    assert service.call.tools["search_history"]["description"] == "The app's own."


async def test_gemini_is_briefed_once_more_after_a_dropped_connection(ctx, gemini_call):
    async with gemini_call(ctx) as (call, service):
        await greeted(call)
        old = service.call
        await eventually(lambda: old.contents)
        old.close(1011)
        ctx.add_result("Deployed")
        await eventually(lambda: service.call is not old and "Deployed" in service.call.context)
        await asyncio.sleep(A_FEW_LOOKS)
    assert service.call.context.count(OPENING) == 1 and "Paste the launch" in service.call.context


async def test_a_cautious_gemini_gets_injections_at_the_start_and_in_tool_replies(ctx, gemini_call):
    replies = gemini.Reply("Hi."), gemini.Reply(calls=["describe_history"])
    async with gemini_call(ctx, *replies, model="gemini-3.1-flash-live") as (call, service):
        await greeted(call)
        wire = service.call
        assert "Paste the launch post" in wire.context
        ctx.set_pending("Review the budget")
        await asyncio.sleep(A_FEW_LOOKS)
        wire.user_says("What is next?")
        await call.reply()
    assert not wire.contents and "Review the budget" in str(wire.responses)
    assert not blocks(call.history.messages)


# Packaging.


def test_a_missing_pipecat_names_the_install_command():
    code = "import sys; sys.modules['pipecat'] = None; import voice_context.integrations.pipecat"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert " 'pipecat-ai<" in run.stderr.partition("ImportError: Pipecat is not installed")[2]


async def test_the_example_builds_its_pipeline(ctx):
    from examples.pipecat_bot import build

    class Transport:
        input = output = FrameProcessor

    names = [type(each).__name__ for each in build(ctx, Transport, "no-key").processors]
    assert names.index("VoiceMemory") + 1 == names.index("OpenAILLMService")
