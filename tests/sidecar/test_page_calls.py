"""What the page says of calls and of its own connection is what happened. In a real Chromium."""

import json
import re
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from urllib.parse import urlsplit

import httpx
import pytest
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect
from starlette.responses import JSONResponse
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.helpers import chat
from tests.helpers.cli import run
from tests.helpers.forwarder import Forwarder
from tests.helpers.page import close, events, fits_its_width, press, show_list
from tests.helpers.people import relay_url
from tests.helpers.relay import eventually, relay
from tests.helpers.standins import gemini, openai, openai_live
from tests.sidecar.test_operator import Line
from voice_context import LiveCall, attach
from voice_context._api import views
from voice_context._api.parts import parts_of
from voice_context._base.person import PersonKey
from voice_context._cli.tokens import _revoke
from voice_context._sidecar import refusals

pytestmark = pytest.mark.usefixtures("width", "brisk")

FAILED_SOCKET = "WebSocket connection"
GEMINI_PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"


class Rig:
    """Servers on a loop of their own, since Playwright holds this thread's."""

    def __init__(self, portal, stack, tab):
        self.run, self._portal, self._stack, self._tab = portal.call, portal, stack, tab

    def start(self, server):
        return self._stack.enter_context(self._portal.wrap_async_context_manager(server))

    def sidecar(self, ctx, token=None, **options):
        """With its page open."""
        sidecar = self.start(relay(ctx, **options))
        self._stack.callback(self._tab.close)  # Or it would try to reconnect.
        self.origin = sidecar.url.partition("/?")[0]
        self._tab.goto(f"{self.origin}/?token={token or sidecar.tokens.write}")
        return sidecar

    def until(self, check):
        return self.run(eventually, check)


@pytest.fixture
def rig(tab, ctx):
    with start_blocking_portal() as portal, ExitStack() as stack:
        yield Rig(portal, stack, tab)
        assert tab.is_closed() or fits_its_width(tab)


@pytest.fixture
def line(state, clock):
    return Line(state, clock)


@pytest.fixture
def everyones(line):
    with line.context() as own:
        yield own


def dial(url, key=openai.KEY, **ours):
    headers = {"Authorization": f"Bearer {key}"}
    headers |= {f"Voice-Context-{name}": value for name, value in ours.items()}
    return connect(url, additional_headers=headers, proxy=None, max_queue=None)


@contextmanager
def realtime(base, **options):
    with dial(f"{base}/realtime", **options) as app:
        receive(app, "session.created")
        yield app


def dial_gemini(sidecar):
    return dial(sidecar.openai_url.replace("/openai/v1", "/gemini") + GEMINI_PATH, gemini.KEY)


def receive(app, wanted):
    while wanted not in str(app.recv(20)):
        pass


def refusal_of(base, **options):
    with pytest.raises(InvalidStatus) as refusal:
        dial(f"{base}/realtime", **options)
    return refusal.value.response.status_code


def lost(tab):
    return tab.locator("#timeline > li", has=tab.get_by_text("Not delivered", exact=True))


def cards(tab):
    return tab.locator("#sessions .session")


# Injections that did not arrive.


def test_a_refused_briefing_is_not_told_here_or_in_the_terminal(rig, tab, ctx, state, monkeypatch):
    monkeypatch.setattr(openai, "_ID_LENGTH", 12)
    ctx.add_note("Prefers mornings")
    provider = rig.start(openai.serve_openai())
    sidecar = rig.sidecar(ctx, openai=provider.url, inject=True, transcribe=True)
    with realtime(sidecar.openai_url):
        expect(lost(tab)).to_contain_text(re.compile("Briefing.*String too long.*mornings"))
        expect(tab.locator("#spent")).to_be_empty()
        rig.run(provider.calls[0].say, "Hello there")
        cards(tab).get_by_text("Okay.").click()
        expect(tab.locator("#reader")).to_contain_text("What the model had been told by then")
        expect(tab.locator("#reader")).not_to_contain_text("mornings")
    listed = run("list", "told", "--dir", state).stdout
    assert re.search("not delivered.*String too long", listed) and ", 0 tokens" in listed
    assert re.search("last delivery +None yet", run("doctor", "--dir", state).stdout)


def test_an_update_that_live_refuses_leaves_the_total_as_it_was(rig, tab, ctx):
    ctx.add_note("Prefers mornings")
    provider = rig.start(openai_live.serve_live())
    sidecar = rig.sidecar(ctx, openai=provider.url, inject=True)
    with dial(f"{sidecar.openai_url}/live/sessions") as app:
        app.send(json.dumps({"type": "session.start", "session": {"model": openai_live.MODEL}}))
        expect(tab.locator("#spent")).to_contain_text("tokens in all")
        total, call = tab.inner_text("#spent"), provider.calls[0]
        call.refuses_injections = True
        ctx.add_note("Lives in Porto")
        expect(lost(tab)).to_contain_text(re.compile("Update.*An audio fixture is active.*Porto"))
        expect(tab.locator("#spent")).to_have_text(total)
    call.errors.clear()


def test_a_sideband_loses_only_the_update_on_which_it_is_closed(rig, tab, ctx):
    ctx.add_note("Prefers mornings")
    provider = rig.start(openai.serve_openai())
    rig.sidecar(ctx)
    call = provider.dial("rtc_1")
    rig.run(partial(attach, ctx, "rtc_1", api_key=openai.KEY, base_url=f"{provider.url}/v1"))
    rig.until(lambda: call.injections)
    call._on_conversation_item_create = lambda event: call.close(1011)
    ctx.add_note("Lives in Porto")
    expect(lost(tab)).to_contain_text(re.compile("Update.*code 1011.*Porto"))
    expect(tab.locator("#timeline > .injection")).to_contain_text("Briefing")


@pytest.mark.parametrize("refused", ["setup", "update"])
def test_gemini_closes_on_it(rig, tab, ctx, clock, refused):
    ctx.add_note("Prefers mornings")
    service = rig.start(gemini.serving(gemini.Gemini(clock=clock, refuses_content=["*"])))
    sidecar = rig.sidecar(ctx, gemini=service.url, inject=True)
    with dial_gemini(sidecar) as app:
        model = "models/gemini-3.8-live" if refused == "update" else "unknown"
        app.send(json.dumps({"setup": {"model": model}}))
        if refused == "setup":
            expect(lost(tab)).to_contain_text(re.compile("Briefing.*code 1007"))
            expect(cards(tab)).to_contain_text(re.compile("Refused.*before it began"))
            return
        receive(app, "setupComplete")
        rig.run(service.call.user_says, "Hello")
        receive(app, "turnComplete")
        ctx.add_note("Lives in Porto")
        expect(lost(tab)).to_contain_text(re.compile("Update.*code 1007.*Porto"))
        expect(tab.locator("#timeline > .injection")).to_contain_text("Briefing")


def test_a_block_in_a_chat_request_that_is_refused(rig, tab, ctx):
    ctx.add_note("Prefers mornings")
    model = rig.start(chat.serve_chat())
    model.replies.append(JSONResponse({"error": {"message": f"Bad key {chat.KEY}"}}, 401))
    sidecar = rig.sidecar(ctx, chat=model.url)
    request = {"model": "m", "messages": [chat.user("Hello")]}
    headers = {"Authorization": f"Bearer {chat.KEY}"}
    httpx.post(
        f"{sidecar.chat_url}/chat/completions", json=request, headers=headers, trust_env=False
    )
    expect(lost(tab)).to_contain_text(re.compile("Context block.*HTTP 401.*mornings"))
    expect(tab.locator("#spent")).to_be_empty()
    assert chat.KEY not in tab.content()


# Causes.


@pytest.mark.parametrize("ids", [("one", "two"), ("same", "same")])
def test_a_redial_is_warned_again(rig, tab, ctx, clock, ids):
    provider = rig.start(openai.serve_openai())
    sidecar = rig.sidecar(ctx, openai=provider.url)
    warnings = tab.locator("#timeline > .problem")
    for count, id in enumerate(ids, 1):
        with realtime(sidecar.openai_url, Call=id, Timezone="Mars/Olympus") as app:
            rig.run(provider.calls[-1].say, "Hello")
            receive(app, "response.done")
            clock.advance(seconds=20)
            for problem in ("no input transcription", "time zone"):
                expect(warnings.filter(has_text=problem)).to_have_count(count)
                expect(cards(tab).filter(has_text=id)).to_contain_text(problem)


def test_a_pause_is_named_as_the_cause_also_after_it(rig, tab, ctx):
    ctx.add_note("Prefers mornings")
    provider = rig.start(openai.serve_openai())
    sidecar = rig.sidecar(ctx, openai=provider.url, inject=True, transcribe=True)
    ctx.pause()
    with realtime(sidecar.openai_url, Call="quiet"):
        expect(cards(tab)).to_contain_text(re.compile("Live.*Memory was paused"))
        assert not re.search("--inject|--transcribe", tab.content())
    expect(cards(tab)).to_contain_text("Not live")
    press(tab, "Resume")
    expect(tab.locator("#notices")).to_be_empty()
    expect(cards(tab)).to_contain_text("Memory was paused")
    press(tab, "Whole call")
    expect(tab.locator("#reader")).to_contain_text(re.compile("was paused.*No transcript"))
    press(tab, "What it was told")
    expect(tab.locator("#reader")).to_contain_text(re.compile("was told.*was paused"))
    assert not re.search("--inject|--transcribe", tab.content())
    close(tab)

    with realtime(sidecar.openai_url, Call="later"):
        expect(cards(tab)).to_contain_text(["later"])
        expect(cards(tab)).not_to_contain_text(["paused"])
        ctx.pause()
        expect(cards(tab)).to_contain_text(["Memory was paused"])


@pytest.mark.parametrize("inject", [False, True])
def test_the_option_is_blamed_only_if_the_call_lacked_it(rig, tab, ctx, inject):
    """With it, there is nothing to tell."""
    provider = rig.start(openai.serve_openai())
    sidecar = rig.sidecar(ctx, openai=provider.url, inject=inject)
    with realtime(sidecar.openai_url):
        rig.until(lambda: events(ctx))
        press(tab, "Whole call")
        press(tab, "What it was told")
        expect(tab.locator("#reader")).to_contain_text("What the model was told")
        told = expect(tab.locator("#reader"))
        (told.not_to_contain_text if inject else told.to_contain_text)("serve --inject")
        assert "--transcribe" not in tab.content()


def test_a_gemini_call_without_transcription_says_so(rig, tab, ctx, clock):
    service = rig.start(gemini.serving(gemini.Gemini(clock=clock)))
    with dial_gemini(rig.sidecar(ctx, gemini=service.url)) as app:
        app.send(json.dumps({"setup": {"model": "models/gemini-3.8-live"}}))
        receive(app, "setupComplete")
        expect(cards(tab)).to_contain_text("Live")
        assert "--transcribe" not in tab.content()
        audio = {"data": "AAAA" * 100, "mimeType": "audio/pcm;rate=16000"}
        app.send(json.dumps({"realtimeInput": {"audio": audio}}))
        rig.until(lambda: len(service.call.received) == 2)
        rig.run(service.call.user_says, "Hello")
        expect(cards(tab)).to_contain_text("--transcribe")


def test_a_refused_call_is_on_its_callers_page_and_the_operators(
    rig, tab, line, everyones, monkeypatch
):
    monkeypatch.setattr("voice_context._sidecar.people.EACH", 2)
    provider = rig.start(openai.serve_openai())
    sidecar = rig.sidecar(everyones, line.token("ann", "read"), openai=provider.url)
    anns = relay_url(sidecar, line.token("ann", "relay"))
    refused = cards(tab).filter(has=tab.locator(".status.refused"))

    assert refusal_of(anns, key="a-wrong-key") == 401
    expect(refused).to_contain_text(re.compile("the provider did not take it .HTTP 401.*API key"))
    with realtime(anns), realtime(anns):
        assert refusal_of(anns) == 429
        expect(refused).to_contain_text(re.compile("sidecar did not.*429.*already has 2 calls"))
        monkeypatch.setattr("voice_context._sidecar.calls.MOST", {"relay": 2})
        assert refusal_of(anns) == 503
        expect(refused).to_contain_text(re.compile("HTTP 503.*another sidecar may have taken it"))
        assert refusal_of(relay_url(sidecar, line.token("bob", "relay"))) == 503
        show_list(tab, "Calls")
        expect(tab.locator("#entries > li", has_text="was refused")).to_have_count(3)
        assert "a-wrong-key" not in tab.content()

        tab.goto(f"{rig.origin}/?token={line.for_anyone('read')}")
        expect(tab.locator("#persons li", has_text="HTTP 503")).to_have_count(2)


def test_bad_tokens_store_nothing_and_a_flood_stores_little(rig, tab, line, everyones, monkeypatch):
    monkeypatch.setattr("voice_context._sidecar.calls.MOST", {"relay": 0})
    monkeypatch.setattr(refusals, "IN_ALL", 5)
    sidecar = rig.sidecar(everyones, line.for_anyone("read"))
    _revoke(parts_of(everyones), revoked := line.token("eve", "relay"))
    forged = line.token("eve", "relay", secret="another secret, of more than 32 bytes")
    for token in (revoked, forged, line.token("eve", "relay", exp=1), line.token("eve", "read")):
        assert refusal_of(relay_url(sidecar, token)) == 403
    for person in ["ann"] * 8 + ["bob", "cy", "di", "ed"]:
        assert refusal_of(relay_url(sidecar, line.token(person, "relay"))) == 503
    expect(tab.locator("#persons li", has_text="HTTP 503")).to_have_count(3)
    stored = parts_of(everyones).memory.commons.people(anonymous=False)
    assert set(stored) == set(map(PersonKey.of, ["ann", "bob", "cy"]))
    with line.context("ann") as ann:
        rig.until(lambda: views.listing(ann, "calls")["total"] == refusals.ALIKE)
    assert not [each for each in events(everyones) if each.kind == "problem"]


# The page's own connection.


@pytest.mark.parametrize(
    ("whose", "end", "remedy"),
    [
        ("ann", "expired", "whoever gave you this one.*token PERSON --grant write"),
        ("ann", "revoked", "whoever gave you this one"),
        (None, "expired", "token --anyone --grant write"),
    ],
)
def test_a_token_that_ends_gets_its_own_remedy(rig, tab, line, everyones, whose, end, remedy):
    tab.expected_errors = ["401", FAILED_SOCKET]
    token = line.token(whose, "write") if whose else line.for_anyone("write")
    rig.sidecar(everyones, token)
    expect(tab.locator("#status")).to_have_text("Connected")
    if end == "expired":
        line.clock.advance(hours=1)
    else:
        _revoke(parts_of(everyones), token)
    for _and_on_opening in range(2):
        expect(tab.locator("#notices")).to_contain_text(re.compile(f"has (been )?{end}.*{remedy}"))
        expect(tab.locator("#notices")).not_to_contain_text(re.compile("serve|not answering"))
        tab.goto(f"{rig.origin}/?token={token}")


@pytest.mark.parametrize(
    ("limit", "words"),
    [("people.EACH", "429.*already has 0 connections"), ("web.CONNECTIONS", "503.*0 clients")],
)
def test_a_full_sidecar_says_so_and_the_page_recovers(
    rig, tab, line, everyones, monkeypatch, limit, words
):
    tab.expected_errors = ["429", "503"]
    line.store("ann")
    tab.add_init_script(
        "const look = () => (window.blamed ||= /not answering/.test(document.body?.innerText));"
        "new MutationObserver(look).observe(document, { childList: true, subtree: true })"
    )
    with monkeypatch.context() as patch:
        patch.setattr(f"voice_context._sidecar.{limit}", 0)
        rig.sidecar(everyones, line.token("ann", "read"))
        expect(tab.locator("#notices")).to_contain_text(re.compile(words))
    expect(tab.locator("#notes")).to_contain_text("Ticket of ann")
    expect(tab.locator("#notices")).to_be_empty()
    assert not tab.evaluate("window.blamed")


@pytest.mark.parametrize(
    ("whose", "is_allowed", "words"),
    [
        ("ann", False, "serve with --allow-origin http://127"),
        (None, False, "token for anyone works only there"),
        (None, True, "token for anyone works only there"),
    ],
)
def test_behind_a_proxy_the_address_is_blamed(rig, tab, line, everyones, whose, is_allowed, words):
    tab.expected_errors = ["403", FAILED_SOCKET]
    with closing(Forwarder(None)) as proxy:
        address = f"http://127.0.0.1:{proxy.port}"
        sidecar = rig.start(relay(everyones, origins=[address] * is_allowed))
        proxy.to = urlsplit(sidecar.url).port
        proxy.on_the_way = lambda sent: re.sub(rb"\nHost: \S+", b"\nHost: localhost", sent)
        token = line.token(whose, "read") if whose else line.for_anyone("read")
        tab.goto(f"{address}/?token={token}")
        expect(tab.locator("#notices")).to_contain_text(words)
        expect(tab.locator("#status")).to_have_text("No access")


def test_an_operator_sees_fifty_people_and_whole_names(rig, tab, line, everyones):
    name = "Maximiliane Oberhauser-Featherstonehaugh of Accounts"
    line.store(*(f"Caller {n}" for n in range(49)), name)
    rig.sidecar(everyones, line.for_anyone("write"))
    expect(tab.locator("#people-total")).to_have_text("50 in all")
    expect(tab.locator("#welcome")).to_be_hidden()
    assert fits_its_width(tab)
    press(tab, name)
    press(tab, "Ticket of")
    press(tab, "Forget note")
    expect(tab.locator("#confirm-whose")).to_have_text(f"Memory of {name}")
    assert tab.locator("#confirm").evaluate("node => node.scrollWidth <= node.clientWidth")

    tab.goto(f"{rig.origin}/?token={line.for_anyone('write')}&person=Caler%207")
    expect(tab.locator("#stranger")).to_contain_text("Nothing is stored under this name")
    expect(tab.locator("#similar .name").first).to_have_text("Caller 7")
    expect(tab.locator("#note-command")).to_contain_text("--person")


# Time.


def test_an_injection_is_dated_when_it_was_sent(rig, tab, ctx, clock):
    ctx.add_note("Prefers mornings")
    rig.sidecar(ctx)
    busy = threading.Event()

    async def begin():
        call = LiveCall(ctx, session_id="loaded")
        briefing = await call.next_injection()
        call._workers.reads.submit(busy.wait, call)
        call.confirm(briefing)
        clock.advance(seconds=1)
        await call.call_tool("recent_context")
        clock.advance(seconds=1)
        call.record("assistant", "Good morning.")
        return call

    try:
        call = rig.run(begin)
        expect(tab.locator("#timeline")).to_contain_text("Asked recent_context")
        clock.advance(seconds=5)
    finally:
        busy.set()
    order = [re.compile("^Asked recent_context"), re.compile("^Briefing")]
    expect(tab.locator("#timeline > li")).to_have_text(order)
    cards(tab).get_by_text("Good morning.").click()
    expect(tab.locator("#reader .entry")).to_have_text(order)
    rig.run(call.aclose)


def test_a_card_is_headed_by_when_the_call_began(rig, tab, ctx, clock):
    rig.sidecar(ctx)
    began, id = clock(), "call-" + "0f" * 60
    with ctx.session(id) as call:
        clock.advance(hours=2)
        call.add_turn("user", "Hello")
        expect(cards(tab)).to_contain_text("Hello")
        style = "{ dateStyle: 'medium', timeStyle: 'short' }"
        when = tab.evaluate(f"ts => new Date(ts).toLocaleString([], {style})", began.isoformat())
        expect(cards(tab).get_by_role("heading")).to_have_text(f"Call of {when}")
        expect(cards(tab).get_by_text(id)).to_be_visible()
        assert fits_its_width(tab)
