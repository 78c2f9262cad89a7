"""`talk` in a real Chromium, whose microphone is a file, against the stand-ins."""

import asyncio
import base64
import json
import math
import re
import wave
from array import array
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.helpers import cli
from tests.helpers.browser import (
    MARKUP,
    REPORT_VIOLATIONS,
    WATCH_SPEAKER,
    chromium,
    collect_errors,
)
from tests.helpers.coding_agent import Agent
from tests.helpers.relay import UNUSED, eventually, relay, settle
from tests.helpers.sidecar import PATIENCE_SECONDS
from tests.helpers.standins import gemini, openai
from voice_context import VoiceContext
from voice_context._providers.registry import GEMINI_LIVE, OPENAI_REALTIME
from voice_context._sidecar.talk import TalkOptions

pytestmark = pytest.mark.asyncio(loop_scope="module")
fixture = pytest_asyncio.fixture(loop_scope="module")

PITCH = 440
WATCH_MICROPHONE = """
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const stream = await ask(wanted);
  [window.microphone] = stream.getAudioTracks();
  return stream;
};
"""


class OpenAI:
    """What these tests need of a provider, in the same words for each."""

    protocol, key, rate = OPENAI_REALTIME, openai.KEY, 24_000

    def __init__(self):
        self.reply, self.audio = "Okay.", array("h")

    @asynccontextmanager
    async def serving(self):
        async with openai.serve_openai(lambda window: self.reply) as self.service:
            yield self
        assert [error["code"] for call in self.calls for error in call.errors] in (
            [],
            ["session_expired"],
        )

    @property
    def calls(self):
        return self.service.calls

    async def call(self, index=0):
        """Once it is set up. From then on its audio is kept."""
        await wait(lambda: len(self.calls) > index and self.is_set_up(self.calls[index]))
        call, receive = self.calls[index], self.calls[index].receive

        def keeping(frame):
            if found := re.search(r'"(?:audio|data)":"([^"]+)"', frame):
                self.audio.frombytes(base64.b64decode(found[1]))
            receive(frame)

        call.receive = keeping
        return call

    def is_set_up(self, call):
        return "voice assistant" in call.session["instructions"]

    def knows(self, call):
        return call.window().text

    def says(self, call, words):
        call.say(words)

    def expires(self, call):
        call.expire()


class Gemini(OpenAI):
    protocol, key, rate = GEMINI_LIVE, gemini.KEY, 16_000

    @asynccontextmanager
    async def serving(self):
        self.service = gemini.Gemini(lambda call: self.reply and gemini.Reply(self.reply))
        async with gemini.serving(self.service):
            yield self
        assert self.service.refusals == []

    def is_set_up(self, call):
        return call.setup

    def knows(self, call):
        return call.context

    def says(self, call, words):
        call.user_says(words)

    def expires(self, call):
        call.go_away()


async def wait(check):
    return await eventually(check, PATIENCE_SECONDS)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(tmp_path_factory):
    path = tmp_path_factory.mktemp("microphone") / "beeps.wav"
    # In bursts, since noise suppression removes a steady tone.
    tone = (math.sin(2 * math.pi * PITCH * n / 48_000) for n in range(12_000))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 48_000, 0, "NONE", ""))
        file.writeframes(array("h", [int(12_000 * each) for each in tone] + [0] * 24_000))
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(**chromium(path))
        yield browser
        await browser.close()


@fixture
async def window(browser):
    window = await browser.new_context(permissions=["microphone"])
    for script in (REPORT_VIOLATIONS, WATCH_SPEAKER, WATCH_MICROPHONE):
        await window.add_init_script(f"if (isSecureContext) {{{script}}}")
    yield window
    await window.close()


@fixture
async def tab(window):
    errors = collect_errors(tab := await window.new_page())
    yield tab
    # The page outlives its sidecar.
    assert [error for error in errors if not re.search("net::ERR_|WebSocket conn", error)] == []


@pytest_asyncio.fixture(loop_scope="module", params=[OpenAI, Gemini])
async def provider(request):
    async with request.param().serving() as provider:
        yield provider


def only(kind):
    return pytest.mark.parametrize("provider", [kind], indirect=True)


@pytest.fixture
def ctx(state):
    with VoiceContext(state, solo=True, announce=True, voice_notes=True) as context:
        yield context


@asynccontextmanager
async def talking(ctx, provider, tab, url=None, **changes):
    protocol = provider.protocol
    options = {"protocol": protocol, "model": protocol.default_model, "key": provider.key}
    upstream = {protocol.provider.name: url or provider.service.url}
    talk = TalkOptions(**options | changes)
    async with relay(ctx, inject=True, transcribe=True, talking=talk, **upstream) as sidecar:
        await tab.goto(sidecar.url)
        await shows(tab, "Not in a call")
        yield sidecar


@fixture
async def call(ctx, provider, tab):
    """The provider's side of a call that is under way."""
    async with talking(ctx, provider, tab):
        await press(tab, "Talk")
        call = await provider.call()
        await shows(tab, "Listening")
        yield call


async def press(tab, name):
    await tab.get_by_role("button", name=name, exact=True).click()


async def shows(tab, state):
    await expect(tab.locator("#talk-state")).to_have_text(state)
    await expect(tab.locator("#talk")).to_be_visible()


async def tells(tab, pattern):
    await expect(tab.locator("#talk-notice")).to_contain_text(re.compile(pattern, re.DOTALL))


async def types(tab, text):
    await tab.get_by_label("Type a message").fill(text)
    await tab.keyboard.press("Enter")


async def becomes(tab, condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not await tab.evaluate(condition):
            await asyncio.sleep(0.05)


async def minutes_pass(tab, count):
    await tab.evaluate("(n) => { const { now } = Date; Date.now = () => now() + n * 6e4 }", count)
    await tab.evaluate("new Promise((done) => setTimeout(done, 300))")  # For the call to notice.


def pitches(samples, rate):
    """Of each loud twentieth of a second."""
    size = rate // 20
    pieces = (samples[at : at + size] for at in range(0, len(samples) - size, size))
    loud = (each for each in pieces if min(max(each[:200]), max(each[-200:])) > 1000)
    return [20 * sum(a < 0 <= b for a, b in pairwise(piece)) for piece in loud]


async def test_from_the_command_to_a_spoken_answer(provider, tab, state, tmp_path):
    Agent(state).write("post.md", "# Spring launch\n\nWe ship in April.\n")
    opened, side = tmp_path / "opened", provider.protocol.provider
    (opener := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > "{opened}"\n')
    opener.chmod(0o700)
    env = {"OPENAI_API_KEY": "", "GEMINI_API_KEY": "", "GOOGLE_API_KEY": "", "BROWSER": str(opener)}
    urls = {"openai": UNUSED, "gemini": UNUSED, side.name: provider.service.url}
    arguments = ["--dir", state, "--port=0", *(f"--upstream-{n}={url}" for n, url in urls.items())]
    received = []
    tab.on("websocket", lambda socket: socket.on("framereceived", lambda f: received.append(f)))
    with cli.running("talk", *arguments, env=env | {side.key_variables[0]: provider.key}) as talk:
        await tab.goto(await wait(lambda: opened.exists() and opened.read_text().strip()))
        call = await provider.call()
        await wait(lambda: len(pitches(provider.audio, provider.rate)) > 4)
        heard = sorted(pitches(provider.audio, provider.rate))
        assert heard[len(heard) // 2] == pytest.approx(PITCH, abs=40)
        assert await tab.evaluate("microphone.getSettings().echoCancellation")
        await wait(lambda: "Spring launch" in provider.knows(call))
        assert "remember" in call.tools

        provider.reply = "It is the spring launch post."
        provider.says(call, "What did it write?")
        await expect(tab.locator(".session .turn p")).to_have_text(
            ["What did it write?", "It is the spring launch post."]
        )
        await expect(tab.locator("#timeline")).to_contain_text("Spring launch")
        await becomes(tab, "played.seconds > 0.09")

        await press(tab, "Hang up")
        await wait(lambda: call.closed)
        assert await tab.evaluate("microphone.readyState") == "ended"
        await tab.reload()
        await shows(tab, "Not in a call")
        assert len(provider.calls) == 1

        token = json.loads((state / "sidecar.json").read_text())["tokens"]["write"]
        await press(tab, "Talk")
        await shows(tab, "Listening")
        talk.terminate()
        await tells(tab, "The sidecar has stopped")
        assert await tab.evaluate("microphone.readyState") == "ended"
        output = "".join(await asyncio.to_thread(talk.communicate))
    assert (talk.returncode, len(provider.calls)) == (0, 2)
    assert token not in opened.read_text() + output
    assert received
    assert provider.key not in str(received) + output


async def test_speaking_over_a_reply_stops_it(provider, tab, call, monkeypatch):
    monkeypatch.setattr(gemini, "AUDIO", half_a_second := bytes(24_000))
    monkeypatch.setattr(openai, "AUDIO", base64.b64encode(half_a_second).decode())
    provider.reply = "Onwards " * 60
    provider.says(call, "Tell me everything.")
    await shows(tab, "Speaking")
    await becomes(tab, "played.seconds > 0.2")
    if provider.protocol is GEMINI_LIVE:
        call.generating = True  # As long as it reckons that the reply is playing.
        call.hear("Wait")
    else:
        call.start_speaking()
    await becomes(tab, "played.stopped > 0")
    await expect(tab.locator("#talk-state")).not_to_have_text("Speaking")
    if provider.protocol is OPENAI_REALTIME:
        (cut,) = await wait(lambda: call.sent("conversation.item.truncate"))
        heard = await tab.evaluate("played.seconds * 1000")
        assert heard >= 500
        assert heard - 1 <= cut["audio_end_ms"] <= heard + 1000  # It counts only whole pieces.
        await expect(tab.locator(".session .turn .tag")).to_have_text("interrupted")


async def test_a_muted_microphone_sends_nothing(provider, tab, call):
    await press(tab, "Mute")
    await shows(tab, "Muted")
    await types(tab, "I am muted")  # What was sent before it has arrived with it.
    await wait(lambda: "I am muted" in provider.knows(call))
    before = call.audio_bytes
    await settle(0.5)
    assert call.audio_bytes == before
    await tab.locator("#mute").dblclick()
    await expect(tab.locator("#mute")).to_have_text("Unmute")
    await press(tab, "Unmute")
    await shows(tab, "Listening")
    before = call.audio_bytes
    await wait(lambda: call.audio_bytes > before + 100_000)


@only(OpenAI)
async def test_words_just_before_a_hang_up_are_kept(provider, tab, call):
    await tab.clock.install()
    call.late_transcripts = True
    call.start_speaking()
    await shows(tab, "Hearing you")
    await tab.clock.pause_at(await tab.evaluate("Date.now() / 1000") + 60)
    await press(tab, "Hang up")
    await settle()
    call.stop_speaking("Stop, don't deploy.")
    call.send_transcripts()
    await wait(lambda: call.responses and not call.outbox)
    await tab.clock.resume()
    await expect(tab.locator(".session .turn.user p")).to_have_text("Stop, don't deploy.")
    await wait(lambda: call.closed)


async def test_a_drop_before_the_answer_is_not_passed_over(provider, tab, call):
    provider.reply = openai.Hold() if provider.protocol is OPENAI_REALTIME else None
    await types(tab, "Did it work?")
    await shows(tab, "Thinking…")
    call.close(1001)
    await tells(tab, "say that again")
    provider.reply = "Yes."
    provider.says(await provider.call(1), "Did it work?")
    await expect(tab.locator("#talk-notice")).to_be_hidden()


async def test_typed_words_are_answered_and_kept_as_text(provider, tab, call):
    provider.reply = "Noted."
    await tab.get_by_label("Type a message").press_sequentially("and/or")
    await tab.keyboard.press("Enter")
    await expect(tab.locator(".session .turn p")).to_have_text(["and/or", "Noted."])
    await types(tab, labelled := f"[TODO] {MARKUP}")  # From another app, that is a prompt.
    await expect(tab.locator(".session .turn.user p")).to_have_text(["and/or", labelled])
    assert await tab.locator(".planted").count() == 0


@only(OpenAI)
async def test_typing_over_a_reply_cancels_it_and_is_answered(provider, tab, call):
    provider.reply = openai.Hold("Well")
    call.say("Tell me everything.")
    await becomes(tab, "played.seconds > 0")
    provider.reply = "Stopped."
    await types(tab, "Never mind")
    await expect(tab.locator(".session .turn p")).to_have_text(
        ["Tell me everything.", "Well", "Never mind", "Stopped."]
    )


@pytest.mark.parametrize("how", ["drops", "expires"])
async def test_a_lost_session_carries_on_with_a_briefing(provider, tab, call, how):
    provider.says(call, "Our dog is called Biscuit.")
    await becomes(tab, "played.seconds > 0")
    await expect(tab.locator(".session .turn")).to_have_count(2)
    call.close(1011, "Internal error") if how == "drops" else provider.expires(call)
    second = await provider.call(1)
    await wait(lambda: "Biscuit" in provider.knows(second) and second.audio_bytes)
    await wait(lambda: call.closed)
    provider.says(second, "Are you there?")
    await expect(tab.locator(".session .turn.user p")).to_have_text(
        ["Our dog is called Biscuit.", "Are you there?"]
    )
    await expect(tab.locator(".session")).to_have_count(1)
    await expect(tab.locator("#talk-notice")).to_be_hidden()


@only(OpenAI)
async def test_only_a_second_close_on_the_briefing_stops_injections(ctx, provider, tab, call):
    ctx.add_draft("Spring launch")
    for index in (1, 2):
        await wait(lambda call=call: call.injections)
        call.close(1011)
        call = await provider.call(index)
    await expect(tab.locator(".session .problems")).to_contain_text("gets no injections")
    assert call.injections == []


@only(OpenAI)
async def test_what_is_typed_between_sessions_is_sent_or_given_back(provider, tab, call):
    provider.service.key = "revoked meanwhile"
    await tab.evaluate("""() => {
      window.WebSocket = class extends WebSocket {
        constructor(url) {
          super(url);
          queueMicrotask(() => { say.value = "Still there?"; typing.requestSubmit(); });
          window.WebSocket = Object.getPrototypeOf(WebSocket);
        }
      };
    }""")
    call.close(1011)
    await tells(tab, "HTTP 401.*Set OPENAI_API_KEY")
    await expect(tab.get_by_label("Type a message")).to_have_value("Still there?")

    provider.service.key = provider.key
    await press(tab, "Send")
    second = await provider.call(1)
    await wait(lambda: second.windows and second.windows[-1].heard == "Still there?")


async def test_a_wrong_key_says_what_to_do(ctx, provider, tab):
    async with talking(ctx, provider, tab, key="a-wrong-key"):
        await press(tab, "Talk")
        await tells(tab, f"HTTP 401.*Set {provider.protocol.provider.key_variable} to a valid key")
        await shows(tab, "Not in a call")
        assert await tab.evaluate("microphone.readyState") == "ended"


@only(OpenAI)
async def test_a_server_that_is_not_running_says_what_to_do(ctx, provider, tab):
    async with openai.serve_openai() as gone:
        pass
    async with talking(ctx, provider, tab, gone.url, key=None):
        await press(tab, "Talk")
        await tells(tab, "could not reach.*that your own server is running")


@only(Gemini)
async def test_a_refused_model_says_what_to_do(ctx, provider, tab, monkeypatch):
    reason = "models/gemini-9 is not found <b>here</b>"
    monkeypatch.setattr(gemini.Call, "_set_up", lambda call, setup: call.close(1008, reason))
    async with talking(ctx, provider, tab, model="gemini-9"):
        await press(tab, "Talk")
        await tells(tab, f"{reason}.*--model")
        await shows(tab, "Not in a call")
    assert len(provider.calls) == 1


@only(OpenAI)
async def test_a_failed_reply_says_what_to_do_until_one_works(provider, tab, call):
    details = {"type": "failed", "error": {"code": "insufficient_quota"}}
    call._emit("response.done", response={"id": "r", "status": "failed", "status_details": details})
    await tells(tab, "insufficient_quota.*credit")
    call.say("And now?")
    await expect(tab.locator("#talk-notice")).to_be_hidden()


@only(OpenAI)
async def test_without_a_microphone_nothing_is_billed_and_typing_works(ctx, provider, tab, window):
    await window.clear_permissions()
    async with talking(ctx, provider, tab):
        await window.grant_permissions([])
        await press(tab, "Talk")
        await tells(tab, "microphone was refused. Allow it")
        assert provider.service.requests == []
        await types(tab, "Hello")
        await expect(tab.locator(".session .turn p")).to_have_text(["Hello", "Okay."])
        await becomes(tab, "played.seconds > 0")
        await shows(tab, "Muted")


@only(OpenAI)
async def test_a_long_silence_hangs_up_unless_an_agent_is_at_work(provider, tab, call, state):
    await minutes_pass(tab, 8)
    (agent := Agent(state)).prompt("Run the long migration")
    await expect(tab.locator("#agents")).to_contain_text("working")
    await minutes_pass(tab, 25)
    assert not call.closed

    agent.stop("Migrated. Shall I push it?")
    await wait(lambda: call.responses)  # Its announcement.
    await becomes(tab, "played.seconds > 0")
    await shows(tab, "Listening")
    await minutes_pass(tab, 8)
    assert not call.closed
    await minutes_pass(tab, 3)
    await tells(tab, "Hung up after 10 minutes of silence")
    await wait(lambda: call.closed)
    assert len(provider.calls) == 1


@only(OpenAI)
async def test_an_approval_counts_as_work_for_a_while(tab, call, state):
    Agent(state).ask("make long-test")
    await becomes(tab, "played.seconds > 0")
    await shows(tab, "Listening")
    await minutes_pass(tab, 20)
    assert not call.closed
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not call.closed:
            await minutes_pass(tab, 15)
    await tells(tab, "Hung up")


async def test_an_agent_that_needs_the_person_is_announced(provider, tab, call, state):
    provider.reply = "Claude wants to push."
    (agent := Agent(state)).prompt("Fix the tests")
    tests = {"tool_name": "Bash", "tool_input": {"command": "pytest"}}
    agent.send("PostToolUseFailure", **tests, error="2 failed, 10 passed")
    agent.ask("git push")
    await expect(tab.locator("#agents")).to_contain_text(re.compile("git push.*2 failed"))
    await expect(tab.locator(".session .turn p")).to_have_text(["Claude wants to push."])
    assert re.search("2 failed.*git push", provider.knows(call))
    await expect(tab.locator("#timeline .entry", has_text="Announcement")).to_contain_text("push")
    await becomes(tab, "played.seconds > 0")


@only(OpenAI)
async def test_a_second_tab_takes_the_call_over(ctx, provider, tab, window):
    async with talking(ctx, provider, tab) as sidecar:
        await press(tab, "Talk")
        first = await provider.call()
        await (other := await window.new_page()).goto(sidecar.url)
        await press(other, "Talk")
        await shows(other, "Listening")
        await tells(tab, "another tab")
        await wait(lambda: first.closed)
        assert [bool(call.closed) for call in provider.calls] == [True, False]


@only(OpenAI)
async def test_a_page_that_may_not_call_offers_no_call(ctx, provider, tab):
    async with talking(ctx, provider, tab) as sidecar:
        await tab.goto(sidecar.url.replace(sidecar.tokens.write, sidecar.tokens.read) + "&talk")
        await expect(tab.locator("#read-only")).to_be_visible()
        await expect(tab.locator("#talk")).to_be_hidden()
    assert provider.service.requests == []


@only(OpenAI)
async def test_the_controls_stay_in_reach_on_a_phone(ctx, provider, tab, call):
    await tab.set_viewport_size({"width": 390, "height": 700})
    for number in range(4):
        ctx.add_draft(f"Draft {number}", summary="Some words about it. " * 5)
    await expect(tab.locator("#drafts")).to_contain_text("Draft 3")
    for control in ("#say", "#mute", "#hang-up"):
        await expect(tab.locator(control)).to_be_in_viewport(ratio=1)
    assert await tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_desktop_notifications_tell_only_of_news_and_can_be_turned_off(ctx, tab, state):
    await tab.add_init_script("""
      window.raised = [];
      window.Notification = class {
        static permission = "default";
        static requestPermission = async () => (Notification.permission = "granted");
        constructor(title, { body }) { raised.push([title, body]); }
      }""")
    (earlier := Agent(state, "codex")).prompt("Tidy up")
    earlier.ask("rm -r build")
    async with relay(ctx) as sidecar:
        await tab.goto(sidecar.url)
        await expect(tab.locator("#agents")).to_contain_text("rm -r build")
        await press(tab, "Desktop notifications")
        await expect(tab.locator("#notify")).to_have_attribute("aria-pressed", "true")
        (agent := Agent(state)).prompt("Fix the tests")
        agent.ask("git push")
        await becomes(tab, "raised.length")
        Agent(state, session="twin").ask("git push")
        await becomes(tab, "raised.length == 2")
        await press(tab, "Desktop notifications")
        agent.stop("Pushed.")
        await expect(tab.locator("#agents")).to_contain_text("finished")
        (title, body), _ = await tab.evaluate("raised")
    assert re.fullmatch("Claude Code.*: waiting for approval", title)
    assert "git push" in body
