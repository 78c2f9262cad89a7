"""The real OpenAI clients, through the real relay, to a local stand-in."""

import asyncio
import json
import os
import sqlite3
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from agents import function_tool
from agents.realtime import RealtimeAgent, RealtimeRunner
from openai import AsyncAzureOpenAI, AsyncOpenAI
from websockets.exceptions import InvalidStatus

from tests.helpers.files import everything_on_disk
from tests.helpers.relay import A_FEW_LOOKS, eventually, relay, until_heard
from tests.helpers.standins.openai import AUDIO, KEY, TOKENS, Call, Hold, script, serve_openai
from voice_context import StoreError
from voice_context._base.frame import OPENING

pytestmark = pytest.mark.usefixtures("brisk")

OURS = Call("recent_context")
PENDING = "Paste Mini Draft A"
TRANSCRIBING = {"input": {"transcription": {"model": "gpt-live-transcribe"}}}


@pytest.fixture(autouse=True)
def _something_pending(ctx, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    ctx.set_pending(PENDING, kind="paste")


def tool(name):
    return {"type": "function", "name": name, "parameters": {"type": "object", "properties": {}}}


def looks_it_up(window):
    if not window.answers:
        return OURS
    return json.loads(window.answers[0])["pending_action"]["what"]


def recorded(ctx, kind):
    return [event.data for event in ctx._memory.store.events(0, 10_000) if event.kind == kind]


def turns(ctx):
    with ctx._memory.store.snapshot() as journal:
        spoken = sorted(journal.turns.everything(), key=lambda turn: turn.at)
    return [(turn.role, turn.text, turn.interrupted) for turn in spoken]


class App:
    """An app on the `openai` SDK, which keeps all that it receives."""

    def __init__(self, connection, call):
        self.connection, self.call, self.seen = connection, call, []

    async def until(self, type):
        async with asyncio.timeout(10):
            while True:
                self.seen.append(event := await self.connection.recv())
                if event.type == type:
                    return event

    async def configure(self, **session):
        await self.connection.session.update(session={"type": "realtime", **session})
        return (await self.until("session.updated")).session

    async def write(self, text):
        content = [{"type": "input_text", "text": text}]
        item = {"type": "message", "role": "user", "content": content}
        await self.connection.conversation.item.create(item=item)

    async def ask(self, text, **response):
        await self.write(text)
        await self.connection.response.create(response=response)
        return await self.reply()

    async def say(self, words):
        self.call.say(words)
        return await self.reply()

    async def reply(self):
        return (await self.until("response.done")).response

    async def answer(self, call, output):
        item = {"type": "function_call_output", "call_id": call.call_id, "output": output}
        await self.connection.conversation.item.create(item=item)
        await self.connection.response.create()
        return await self.reply()

    def count(self, type):
        return sum(type in event.type for event in self.seen)

    async def saw_nothing_of_ours(self):
        await self.configure()  # A round trip, so that nothing is still on its way.
        text = "".join(event.to_json() for event in self.seen)
        hidden = {
            item["id"]
            for item in self.call.items
            if item.get("role") == "system" or item.get("name") == OURS.name
        }
        traces = [OURS.name, "vc_", "pending_action", "Session notes", *map(json.dumps, hidden)]
        return not any(trace in text for trace in traces) and not self.call.errors


def words(response):
    return [part.transcript or part.text for item in response.output for part in item.content]


@asynccontextmanager
async def running(ctx, model=None, *, inject=False, transcribe=False, **options):
    async with (
        serve_openai(model or script(), **options) as provider,
        relay(ctx, openai=provider.url, inject=inject, transcribe=transcribe) as sidecar,
    ):

        @asynccontextmanager
        async def connect(client=None):
            client = client or AsyncOpenAI(api_key=KEY, websocket_base_url=sidecar.openai_url)
            async with client, client.realtime.connect(model="gpt-realtime-2.1") as connection:
                app = App(connection, provider.calls[-1])
                await app.configure()  # The stand-in's user could otherwise speak before any setup.
                yield app

        yield SimpleNamespace(provider=provider, sidecar=sidecar, connect=connect)


@asynccontextmanager
async def calling(ctx, model=None, **options):
    async with running(ctx, model, **options) as setup, setup.connect() as app:
        yield app


# Tools


async def test_a_call_of_ours_looks_like_one_plain_reply(ctx):
    async with calling(ctx, looks_it_up) as app:
        reply = await app.ask("What is pending?", metadata={"topic": "work"})
        assert words(reply) == [PENDING]
        assert reply.metadata == {"topic": "work"}
        assert reply.usage.total_tokens == 2 * TOKENS["total_tokens"]
        assert await app.saw_nothing_of_ours()
    assert app.count("response.created") == app.count("response.done") == 1
    assert {e.response_id for e in app.seen if hasattr(e, "response_id")} == {reply.id}


async def test_speech_before_our_call_stays_in_the_reply(ctx):
    async with calling(ctx, script(["One moment.", OURS], "A paste.")) as app:
        assert words(await app.say("What is pending?")) == ["One moment.", "A paste."]
        added = [e.output_index for e in app.seen if e.type == "response.output_item.added"]
        assert added == [0, 1]
        assert await app.saw_nothing_of_ours()


async def test_our_tools_last_through_every_update(ctx):
    ours = [each["name"] for each in ctx.tools.declarations("openai")]
    async with calling(ctx) as app:
        for names in (["weather"], ["timer", "music"], []):
            session = await app.configure(tools=[tool(name) for name in names])
            assert [each.name for each in session.tools] == names
            await app.configure(instructions="Be brief.")
            assert app.call.tools == names + ours
        await app.ask("Hello", tools=[tool("once")])
        assert app.call.windows[-1].tools == ["once", *ours]
        assert await app.saw_nothing_of_ours()


async def test_tools_that_came_with_a_client_secret_are_kept(ctx):
    async with calling(ctx, session={"tools": [tool("weather")]}) as app:
        assert [each.name for each in (await app.configure()).tools] == ["weather"]
        assert {"weather", OURS.name} <= set(app.call.tools)


async def test_an_out_of_band_response_does_not_get_our_tools(ctx):
    async with calling(ctx, script("Billing")) as app:
        await app.configure(tools=[tool("weather")])
        assert words(await app.ask("Classify this", conversation="none")) == ["Billing"]
        assert app.call.windows[-1].tools == ["weather"]
    assert turns(ctx) == []


async def test_in_a_mixed_batch_we_answer_first_and_the_app_goes_on(ctx):
    async with calling(ctx, script([OURS, Call("weather")], "Both done.")) as app:
        await app.configure(tools=[tool("weather")])
        [call] = (await app.say("Weather, and what is pending?")).output
        assert words(await app.answer(call, "Sunny")) == ["Both done."]
        first, second = app.call.windows[-1].answers
        assert PENDING in first and second == "Sunny"
        assert len(app.call.sent("response.create")) == 1
        assert await app.saw_nothing_of_ours()


async def test_a_whole_call_in_a_cancelled_reply_is_answered_and_no_more(ctx):
    async with calling(ctx, script([OURS, Hold("Let me see")])) as app:
        app.call.say("What is pending?")
        await app.until("response.output_audio.delta")
        await app.connection.response.cancel()
        assert (await app.reply()).status == "cancelled"
        assert await app.saw_nothing_of_ours()
        [answer] = app.call.sent("conversation.item.create")
        assert PENDING in answer["item"]["output"] and app.call.sent("response.create") == []


async def test_barge_in_during_our_call_leaves_the_floor_to_the_user(ctx):
    async with calling(ctx, script(Hold(OURS), "Sure.")) as app:
        app.call.say("What is pending?")
        await eventually(lambda: app.call.active["output"])
        app.call.start_speaking()
        reply = await app.reply()
        assert (reply.status, reply.output) == ("cancelled", [])
        app.call.stop_speaking("Never mind.")
        assert words(await app.reply()) == ["Sure."]
        assert await app.saw_nothing_of_ours()
        assert app.call.sent("response.create") == []


async def test_a_name_that_the_app_declares_is_the_apps(ctx):
    async with calling(ctx, script(OURS, "Yours.", OURS, "Ours.")) as app:
        session = await app.configure(tools=[tool(OURS.name)])
        assert [each.name for each in session.tools] == [OURS.name]
        [call] = (await app.say("What is pending?")).output
        assert words(await app.answer(call, "The app's own")) == ["Yours."]
        assert app.call.windows[-1].answers == ["The app's own"]
        await app.configure(tools=[])
        assert words(await app.say("And now?")) == ["Ours."]


# Injection


async def test_without_inject_there_are_only_tools(ctx):
    async with calling(ctx) as app:
        await app.say("Hello")
        assert await app.saw_nothing_of_ours()
        assert app.call.injections == [] and OURS.name in app.call.tools


async def test_the_model_is_briefed_and_updated_without_being_asked_to_reply(ctx):
    async with calling(ctx, inject=True) as app:
        await app.say("Hello")
        ctx.add_result("Pricing page deployed")
        await eventually(lambda: len(app.call.injections) == 2)
        await app.say("Any news?")
        assert await app.saw_nothing_of_ours()
    briefing, update = app.call.injections
    assert briefing.startswith(OPENING) and PENDING in briefing
    assert "Pricing page deployed" in update and PENDING not in update
    assert app.call.sent("response.create") == []


async def test_the_briefing_comes_before_an_apps_very_first_reply(ctx):
    async with running(ctx, inject=True) as setup:
        client = AsyncOpenAI(api_key=KEY, websocket_base_url=setup.sidecar.openai_url)
        async with client, client.realtime.connect(model="gpt-realtime-2.1") as connection:
            await App(connection, None).ask("Hello")
        [window] = setup.provider.calls[0].windows
        assert PENDING in window.text and OURS.name in window.tools


async def test_an_injection_waits_for_the_end_of_a_reply(ctx):
    async with calling(ctx, script(Hold("A long answer")), inject=True) as app:
        app.call.say("Hello")
        await app.until("response.output_audio.delta")
        ctx.add_result("Pricing page deployed")
        await asyncio.sleep(A_FEW_LOOKS)
        assert len(app.call.injections) == 1
        app.call.resume()
        assert (await app.reply()).status == "completed"
        await eventually(lambda: "Pricing page deployed" in app.call.injections[-1])


@pytest.mark.parametrize("inject", [True, False])
async def test_injection_outlasts_a_window_that_rolls_off(ctx, clock, inject):
    async with calling(ctx, inject=inject, clock=clock, window_seconds=600) as app:
        await app.say(f"Remind me: {PENDING}")
        await eventually(lambda: app.call.injections or not inject)
        for minute in range(1, 16):
            await until_heard()
            clock.advance(minutes=1)
            await app.say("Something else")
            if inject and minute == 8:  # A refresh is due, and our minutes would outrun it.
                await eventually(lambda: len(app.call.injections) == 2)
    assert (PENDING in app.call.windows[-1].text) == inject


# Transcripts


async def test_turns_are_in_spoken_order_although_the_transcript_is_late(ctx):
    async with calling(ctx, script("It is sunny.", "Rain."), late_transcripts=True) as app:
        await app.configure(audio=TRANSCRIBING)
        await app.connection.input_audio_buffer.append(audio=AUDIO)
        await app.say("How is the weather?")
        await app.say("And tomorrow?")
        app.call.send_transcripts()
        await app.until("conversation.item.input_audio_transcription.completed")
        await eventually(lambda: len(turns(ctx)) == 4)
    expected = ["How is the weather?", "It is sunny.", "And tomorrow?", "Rain."]
    assert [text for _, text, _ in turns(ctx)] == expected
    assert [role for role, _, _ in turns(ctx)] == ["user", "assistant"] * 2


async def test_neither_audio_nor_the_key_is_stored(ctx, state):
    async with calling(ctx, transcribe=True) as app:
        await app.connection.input_audio_buffer.append(audio=AUDIO)
        await app.say("Hello")
        assert app.call.audio_bytes == 960
    disk = everything_on_disk(state)
    assert b"Hello" in disk and AUDIO.encode() not in disk and KEY.encode() not in disk


async def test_a_reply_that_is_talked_over_is_marked(ctx):
    async with calling(ctx, script(OURS, Hold("Well"), "Sure.")) as app:
        app.call.say("What is pending?")
        await app.until("response.output_audio.delta")
        assert (await app.say("Stop.")).status == "cancelled"
        await app.reply()
    assert turns(ctx) == [("assistant", "Well", True), ("assistant", "Sure.", False)]


async def test_a_reply_that_is_cut_off_in_playback_is_marked(ctx):
    async with calling(ctx, script("A long answer.")) as app:
        [item] = (await app.say("Hello")).output
        await app.connection.conversation.item.truncate(
            item_id=item.id, content_index=0, audio_end_ms=20
        )
        await app.until("conversation.item.truncated")
    assert turns(ctx) == [("assistant", "A long answer.", True)]


async def test_typed_text_is_a_turn_but_uploaded_history_is_not(ctx):
    async with calling(ctx, inject=True) as app:
        await app.write("Something from last week")
        await app.ask("Something new", output_modalities=["text"])
    assert turns(ctx) == [("user", "Something new", False), ("assistant", "Okay.", False)]


async def test_transcription_is_not_turned_on_unasked(ctx):
    async with calling(ctx) as app:
        await app.say("Hello")
        assert app.call.session["audio"]["input"]["transcription"] is None
    assert turns(ctx) == [("assistant", "Okay.", False)]


async def test_transcribe_records_the_user_and_hides_its_events(ctx):
    async with calling(ctx, transcribe=True) as app:
        session = await app.configure(audio={"input": {"transcription": None}})
        assert session.audio.input.transcription is None
        await app.say("Hello")
        await app.connection.conversation.item.retrieve(item_id=app.call.items[0]["id"])
        item = (await app.until("conversation.item.retrieved")).item
        assert item.content[0].transcript is None
        assert app.count("input_audio_transcription") == 0

        session = await app.configure(audio=TRANSCRIBING)
        assert session.audio.input.transcription.model == "gpt-live-transcribe"
        await app.say("Again")
        assert app.count("input_audio_transcription.completed") == 1
    assert [text for role, text, _ in turns(ctx) if role == "user"] == ["Hello", "Again"]


# A new connection


async def test_a_new_connection_learns_where_the_talk_stood_but_not_the_farewell(ctx):
    model = script("The short title is better.", "Goodbye, talk soon!")
    async with running(ctx, model, inject=True, transcribe=True) as setup:
        async with setup.connect() as first:
            await first.say("Which title do you like?")
            await first.say("Bye for now.")
            first.call.expire()
            assert (await first.until("error")).error.code == "session_expired"
        async with setup.connect() as second:
            assert await second.saw_nothing_of_ours()
    [briefing] = second.call.injections
    assert briefing.startswith(OPENING) and PENDING in briefing
    assert briefing.index("Which title do you like?") < briefing.index("The short title is better.")
    assert "bye" not in briefing.lower()
    assert second.call.windows == []


async def test_a_new_connection_learns_nothing_from_a_live_one(ctx):
    async with running(ctx, inject=True, transcribe=True) as setup, setup.connect() as first:
        await first.say("Something private")
        await eventually(lambda: len(turns(ctx)) == 2)
        async with setup.connect() as second:
            await second.say("Hello")
    assert PENDING in second.call.windows[0].text
    assert "Something private" not in second.call.windows[0].text


# Faults


async def test_the_call_goes_on_when_the_store_fails(ctx, monkeypatch, caplog):
    def fail(*args, **kwargs):
        raise sqlite3.OperationalError("disk I/O error")

    model = script("Hello.", OURS, "I cannot tell.", "Still here.")
    with pytest.raises(StoreError, match="neither stored nor kept"):  # Only as it stops.
        async with calling(ctx, model, inject=True, transcribe=True) as app:
            await app.say("Hello")
            with monkeypatch.context() as patch:
                for method in ("window", "snapshot", "transaction"):
                    patch.setattr(ctx._memory.store, method, fail)
                assert words(await app.say("What is pending?")) == ["I cannot tell."]
                assert "error" in json.loads(app.call.windows[-1].answers[0])
                await eventually(lambda: "not recorded" in caplog.text)
            assert words(await app.say("Are you there?")) == ["Still here."]
            assert await app.saw_nothing_of_ours()
    assert ("assistant", "Still here.", False) in turns(ctx)


async def test_a_refused_injection_is_reported_to_the_user_and_not_to_the_app(ctx, monkeypatch):
    monkeypatch.setattr("tests.helpers.standins.openai._ID_LENGTH", 12)
    async with calling(ctx, inject=True) as app:
        await eventually(lambda: len(recorded(ctx, "problem")) > 1)
        effect, refusal = sorted(recorded(ctx, "problem"), key=lambda each: each["code"])
        assert (refusal["code"], effect["code"]) == ("provider_refused", "no_injections")
        assert "String too long" in refusal["message"]
        assert words(await app.say("Hello")) == ["Okay."]
        assert app.count("error") == 0


# Other clients


async def test_a_wrong_key_is_the_providers_401(ctx):
    async with running(ctx) as setup:
        client = AsyncOpenAI(api_key="wrong", websocket_base_url=setup.sidecar.openai_url)
        with pytest.raises(InvalidStatus, match="401"):
            async with setup.connect(client):
                pass


async def test_the_base_url_variable_is_enough(ctx, monkeypatch):
    async with running(ctx, looks_it_up) as setup:
        monkeypatch.setenv("OPENAI_BASE_URL", setup.sidecar.openai_base_url)
        async with setup.connect(AsyncOpenAI(api_key=KEY)) as app:
            assert words(await app.ask("What is pending?")) == [PENDING]


async def test_the_azure_client(ctx):
    async with running(ctx, looks_it_up) as setup:
        client = AsyncAzureOpenAI(
            api_key=KEY,
            api_version="2025-08-28",
            azure_endpoint="https://unused.invalid",
            websocket_base_url=setup.sidecar.openai_url.removesuffix("/v1") + "/openai",
        )
        async with setup.connect(client) as app:
            assert words(await app.ask("What is pending?")) == [PENDING]
    [request] = setup.provider.requests
    assert request.path == "/openai/realtime?api-version=2025-08-28&deployment=gpt-realtime-2.1"
    assert request.headers["api-key"] == KEY


async def test_the_agents_sdk_with_a_mixed_batch_and_a_change_of_agent(ctx):
    @function_tool
    def weather() -> str:
        return "Sunny"

    async def hear(session, text):
        async with asyncio.timeout(10):
            async for event in session:
                events.append(event)
                raw = event.data if event.type == "raw_model_event" else None
                if getattr(raw, "delta", None) == text:
                    return

    events = []
    model = script([Call("weather"), OURS], "First", OURS, "Second")
    async with running(ctx, model, inject=True) as setup:
        config = {
            "url": f"{setup.sidecar.openai_url}/realtime?model=gpt-realtime-2.1",
            "api_key": KEY,
        }
        runner = RealtimeRunner(RealtimeAgent(name="Helper", tools=[weather]))
        async with await runner.run(model_config=config) as session:
            call = await setup.provider.call()
            await session.send_message("Weather, and what is pending?")
            await hear(session, "First")
            await session.update_agent(RealtimeAgent(name="Other"))
            await session.send_message("And now?")
            await hear(session, "Second")
    answers = call.windows[1].answers
    assert len(answers) == 2 and "Sunny" in answers
    assert PENDING in call.windows[3].answers[0] and "weather" not in call.tools
    assert [event.tool.name for event in events if event.type == "tool_start"] == ["weather"]
    assert [event for event in events if event.type == "error"] == call.errors == []


async def test_the_example(ctx, state):
    async with running(ctx, looks_it_up) as setup:
        example = await asyncio.create_subprocess_exec(
            sys.executable,
            Path(__file__).parents[2] / "examples" / "openai_realtime.py",
            state,
            env=os.environ | {"OPENAI_API_KEY": KEY},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await example.communicate(b"What is pending?\n")
    assert (example.returncode, output.decode().splitlines()[-1]) == (0, PENDING)
    assert setup.provider.calls[0].errors == []
