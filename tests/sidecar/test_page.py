"""The page in a real Chromium."""

import asyncio
import json
import logging
import os
import queue
import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.helpers.browser import MARKUP
from tests.helpers.cli import run
from tests.helpers.files import everything_on_disk
from tests.helpers.learning import Scripted, add, talk
from tests.helpers.page import (
    agent_reports,
    close,
    events,
    fits_its_width,
    inject,
    press,
    serving,
    show_list,
)
from tests.helpers.relay import eventually
from tests.helpers.sidecar import PATIENCE_SECONDS
from tests.helpers.standins.openai import Call, script
from tests.sidecar.test_relay_openai import running
from voice_context import VoiceContext
from voice_context._api import views
from voice_context._base.problems import Problem
from voice_context._memory.gate import Gate
from voice_context._recall.semantic import Semantic
from voice_context._sidecar.relay.door import RelayOptions


def test_from_empty_to_a_call(page, ctx, clock):
    expect(page.locator("#welcome")).to_contain_text("voice-context draft")
    ctx.add_draft("Old post", text="Slow down!", at=clock.ago(hours=7))
    ctx.add_result("Deployed", at=clock.ago(minutes=12))
    with ctx.session("call-1") as call:
        call.add_turn("user", "Where were we?")
        injection = inject(call)
        call.tools.call("recent_context", {"about": "the post"})

        for _ in ("as it happens", "as history"):
            expect(page.locator("#drafts .stale")).to_be_visible()
            expect(page.locator("#results")).to_contain_text("12 min ago")
            expect(page.locator("#results .stale")).to_be_hidden()
            expect(page.locator(".session")).to_contain_text(re.compile("Live.*Where were we"))
            expect(page.locator(".injection .given p")).to_have_text(injection.text.split("\n"))
            expect(page.locator(".injection .tokens")).to_have_text(f"{injection.tokens} tokens")
            expect(page.locator(".tool_call .tokens")).to_be_visible()
            expect(page.locator(".tool_call details")).to_contain_text("Old post")
            expect(page.locator("#welcome")).to_be_hidden()
            page.reload()
    expect(page.locator(".session .status")).to_have_text("Not live")


def test_ages_tick_and_turn_stale_with_no_help_from_the_sidecar(tab, ctx, clock):
    tab.expected_errors = ["ERR_CONNECTION"]
    ctx.add_draft("Post", at=clock.ago(hours=5))
    with serving(ctx) as sidecar:
        tab.goto(sidecar.url)
        expect(tab.locator("#drafts .age")).to_have_text("5 hours ago")
    tab.evaluate("() => { const now = Date.now; Date.now = () => now() + 3600e3 }")
    expect(tab.locator("#drafts .age")).to_have_text("6 hours ago")
    expect(tab.locator("#drafts .stale")).to_be_visible()


def test_ending_actions_and_pausing(page, ctx):
    for button, status in (("Mark done", "done"), ("Cancel it", "cancelled")):
        action = ctx.set_pending(f"To be {status}")
        press(page, button)
        expect(page.locator("#action")).to_be_empty()
        assert ctx.tools.call("expand_history", {"id": action.id})["status"] == status

    ctx.set_pending("First")
    overtaken = page.get_by_role("button", name="Mark done").element_handle()
    ctx.set_pending("Second")
    expect(page.locator("#action")).to_contain_text("Second")
    overtaken.evaluate("button => button.click()")
    expect(page.locator("#flash")).to_contain_text("no longer pending")
    assert ctx.recent_context()["pending_action"]["what"] == "Second"

    page.locator("#pause").dblclick(delay=300)
    expect(page.locator(".notice.paused")).to_be_visible()
    assert ctx.paused
    press(page, "Resume")
    expect(page.locator(".notice.paused")).to_be_hidden()
    assert not ctx.paused


def test_the_token_decides_what_the_page_can_do(tab, sidecar, ctx):
    ctx.set_pending("Paste it")
    origin, requests = sidecar.url.partition("/?")[0], []
    tab.on("request", lambda request: requests.append(request))
    tab.goto(f"{origin}/page/")
    expect(tab.locator("#status")).to_have_text("No access")

    tab.goto(f"{origin}/?token={sidecar.tokens.read}")
    expect(tab.locator("#action")).to_contain_text("Paste it")
    expect(tab.locator("#read-only")).to_be_visible()
    changing = tab.get_by_role("button", name=re.compile("Pause|Mark|Cancel|Add|Forget|Correct"))
    expect(changing).to_have_count(0)
    press(tab, "Details")
    expect(tab.locator("#reader")).to_contain_text("Paste it")
    expect(changing).to_have_count(0)
    assert tab.url == f"{origin}/page/"
    assert all(request.url.startswith(origin) for request in requests)
    assert not any(request.headers.get("referer") for request in requests)


def test_looking_leaves_no_trace(page, ctx, clock, caplog):
    ctx.add_draft("Landlord email", text="The boiler is broken. " * 200 + "Regards.")
    # Background work would summarise each turn as it came, and so give the tree another shape.
    with ctx._memory.store.backend.lock("summarising", PATIENCE_SECONDS):
        for n in range(36):
            said = f"We decided on plan {n}. " + "The garden wall needs new stone by spring. " * 22
            ctx.add_turn("user", said, "earlier", at=clock.ago(days=1, minutes=-n))
    ctx.compact()
    page.reload()  # It may have looked while the tree was half built.
    before = events(ctx)
    caplog.set_level(logging.INFO, "voice_context")

    page.fill("#phrase", "the landlord one")
    expect(page.locator("#verdict")).to_contain_text("A match")
    page.locator("#matches button").first.click()
    expect(page.locator("#reader")).to_contain_text("Regards.")
    close(page)
    page.fill("#phrase", "garden wall")
    page.locator("#hits button", has_text="garden").first.click()
    expect(page.locator("#reader .sought")).to_contain_text("garden wall")
    close(page)
    page.locator("#summaries button").last.click()
    page.locator("#reader summary").first.click()
    expect(page.locator("#reader details .turn").first).to_contain_text("We decided on plan 0.")

    assert events(ctx) == before
    assert [record for record in caplog.records if record.name.startswith("voice_context")] == []


def test_markup_stays_text_and_nothing_overflows_a_phone(page, ctx, clock, state):
    text = MARKUP + "w" * 300
    page.set_viewport_size({"width": 320, "height": 640})
    edit = {"active_drafts": [{"name": "Edited", "summary": {"a": MARKUP}, MARKUP: [text]}, {}]}
    (state / "voice-session-context.json").write_text(json.dumps(edit))
    ctx.add_draft(text, summary=text, path=MARKUP, text=text, source=text)
    ctx.set_pending(text, kind=text, where=text, source=text)
    ctx.add_result(text, task_id=text, text=text, source=text)
    for n in range(14):
        ctx.add_turn("user", f"{MARKUP} number {n}. " * 6, "old", MARKUP, at=clock.ago(days=1))
    ctx.compact()
    Gate(ctx._memory, text).report(Problem.HOST, text)
    ctx.add_note(text, text)
    asks = {"question": text, "options": [text], "request": text}
    agent_reports(state, MARKUP, "waiting for an answer", **asks)
    with ctx.session(text) as call:
        call.add_turn("user", text, speaker=text, source=text)
        inject(call)
        call.tools.call("search_history", {"query": text})
        call.tools.call(MARKUP)
        page.fill("#phrase", text)
        expect(page.locator(".tool_call")).to_have_count(2)
        for part in ("action", "drafts", "results", "sessions", "timeline", "matches", "hits"):
            expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
        for part in ("#notes", "#agents", ".problems"):
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert fits_its_width(page)

        rows = "#drafts .row, #notes .row, #results .row, #summaries .row, .whole, .session .when"
        for row in [*page.locator(rows).all(), page.locator("#hits button").first]:
            row.click()
            expect(page.locator("#reader")).to_be_visible()
            assert page.locator(".planted").count() == 0
            assert page.locator("#reader-body").evaluate("e => e.scrollWidth <= e.clientWidth")
            page.keyboard.press("Escape")
    for name in ("Drafts", "Notes", "Calls", "Results", "Actions", "Agents"):
        show_list(page, name)
        expect(page.locator("#list-title")).to_have_text(name)
        expect(page.locator("#entries")).to_contain_text(MARKUP)
        assert fits_its_width(page)
    assert page.locator(".planted").count() == 0
    assert page.title() == "voice-context"


def test_the_keyboard_reaches_everything_and_keeps_its_place(page, ctx):
    ctx.set_pending("Paste it")
    ctx.add_draft("Post", text="Slow down!")
    draft, done = page.locator("#drafts button").last, page.get_by_text("Mark done")
    expect(draft).to_be_visible()
    page.keyboard.press("/")
    expect(page.locator("#phrase")).to_be_focused()
    for _ in ("Notifications", "Pause", "Mark done", "Cancel it", "Details", "Post"):
        page.keyboard.press("Tab")
    ctx.add_draft("Post", summary="Second version")
    expect(draft).to_contain_text("Second version")
    expect(draft).to_be_focused()

    page.keyboard.press("Enter")
    expect(page.locator("#reader")).to_contain_text("Slow down!")
    ctx.add_result("Deployed")
    expect(page.locator("#results")).to_contain_text("Deployed")
    expect(page.locator("#reader")).to_be_visible()
    page.keyboard.press("Escape")
    expect(draft).to_be_focused()

    done.focus()
    ctx.set_pending("Another")
    expect(page.locator("#action")).to_be_focused()  # Not the button of an action yet unread.
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#action")).to_be_empty()


def test_a_long_call_stays_bounded_and_keeps_what_is_open(page, ctx):
    with ctx.session("long") as call:
        call.tools.call("describe_history")
        page.get_by_text("The reply").click()
        for n in range(130):
            call.add_turn("user", f"Turn {n}")
            call.tools.call("recent_context", {"about": f"thing {n}"})
        expect(page.locator(".entry").first).to_contain_text("thing 129")
        expect(page.locator(".entry")).to_have_count(101)
        expect(page.locator(".entry").last.locator("pre")).to_be_visible()
        expect(page.locator(".turn")).to_have_count(60)
        expect(page.locator(".session")).to_contain_text("All 130 turns")
        expect(page.locator("#all-told")).to_have_text("All 131")
        tokens = views.listing(ctx, "told")["tokens"]
        expect(page.locator("#spent")).to_have_text(f"{tokens:,} tokens in all")
        expect(page.get_by_text("Turn 129")).to_be_in_viewport()


def test_what_is_forgotten_leaves_the_screen(page, ctx):
    draft = ctx.add_draft("Surprise party", text="On Friday")
    with ctx.session() as call:
        inject(call)
        call.tools.call("recent_context")
    expect(page.locator(".tool_call .tokens")).to_be_visible()
    page.fill("#phrase", "party")
    page.locator("#matches button").click()
    expect(page.locator("#reader")).to_contain_text("On Friday")
    expect(page.locator("#timeline")).to_contain_text("Surprise")
    ctx.forget(draft.id)
    expect(page.locator("body")).not_to_contain_text(re.compile("Surprise|Friday"))
    expect(page.locator(".tool_call")).to_contain_text('"name": "(forgotten)"')


def test_what_was_found_follows_changes(page, ctx):
    ctx.set_pending("Send the landlord email")
    page.fill("#phrase", "landlord email")
    expect(page.locator("#matches")).to_contain_text("Send the")
    press(page, "Mark done")
    expect(page.locator("#matches .tag").first).to_have_text("done")
    ctx.add_turn("user", "The landlord email bounced")
    expect(page.locator("#hits")).to_contain_text("bounced")


def test_a_phrase_typed_offline_is_answered_on_reconnecting(tab, ctx):
    tab.expected_errors = ["ERR_CONNECTION"]
    ctx.add_draft("Landlord email")
    ctx.add_draft("Pricing post")
    with serving(ctx) as sidecar:
        tab.goto(sidecar.url)
        tab.fill("#phrase", "landlord")
        expect(tab.locator("#hits")).to_contain_text("Landlord")
    expect(tab.locator("#status")).to_have_text("Offline")
    tab.fill("#phrase", "pricing")
    expect(tab.locator("#found")).to_be_hidden()
    expect(tab.locator(".notice")).to_contain_text(["another port"])
    expect(tab.locator(".notice")).to_have_count(1)
    with serving(ctx, port=None, tls_port=0):
        expect(tab.locator("#hits")).to_contain_text("Pricing")


def test_searching_does_not_wait_for_the_embedding_model(ctx, state, monkeypatch):
    asked = []

    def embedder(self, *, wait_for_model):
        asked.append((threading.current_thread(), wait_for_model))

    monkeypatch.setattr(Semantic, "embedder", embedder)
    ctx.add_draft("Landlord email")
    with VoiceContext(state, semantic=True) as semantic:
        assert views.find(semantic, "landlord")["hits"]
    assert {patient for thread, patient in asked if thread is threading.current_thread()} == {False}


def test_a_long_action_is_shown_whole(page, ctx):
    page.set_viewport_size({"width": 320, "height": 640})
    ctx.set_pending("Approve running " + "make build && " * 20, where="the terminal " * 12)
    for part in ("#action h3", "#action p"):
        assert page.locator(part).evaluate("e => e.scrollHeight <= e.clientHeight + 1")


def test_right_to_left_text_starts_at_the_right(page, ctx):
    text = "مرحبا draft جديد"
    ctx.add_draft(text, summary=text)
    ctx.add_turn("user", text)
    starts_at_the_right = """(node) => {
        const range = new Range();
        const left = (at) => {
            range.setStart(node.firstChild, at);
            range.setEnd(node.firstChild, at + 1);
            return range.getBoundingClientRect().left;
        };
        return left(0) > left(node.textContent.length - 1);
    }"""
    for part in ("#drafts b", "#drafts .hint", ".turn p"):
        assert page.locator(part).evaluate(starts_at_the_right)


def test_it_reconnects_after_a_restart_until_the_tokens_change(tab, ctx):
    tab.expected_errors = ["ERR_CONNECTION", "401"]
    ctx.add_draft("Post")
    ctx.tools.call("recent_context")
    with ExitStack() as stack:
        tab.goto(stack.enter_context(serving(ctx)).url)
        expect(tab.locator(".entry")).to_have_count(1)
        stack.close()
        expect(tab.locator("#status")).to_have_text("Offline")
        ctx.tools.call("recent_context")

        stack.enter_context(serving(ctx, port=None, tls_port=0))
        expect(tab.locator("#status")).to_have_text("Connected")
        expect(tab.locator(".entry")).to_have_count(2)
        stack.close()

        stack.enter_context(serving(ctx, port=None, tls_port=0, rotate_tokens=True))
        expect(tab.locator("#status")).to_have_text("No access")


def test_a_relayed_call_is_watched_traced_and_forgotten(tab, state):
    """On the real clock, as the order of turns and notes is what is tested."""
    started, stop = queue.Queue(), threading.Event()

    async def talk(ctx):
        model = script("Hello.", Call("recent_context"), "The paste is waiting.")
        async with running(ctx, model, inject=True, transcribe=True) as rig, rig.connect() as app:
            await eventually(lambda: "injection" in [each.kind for each in events(ctx)])
            await app.say("My neighbour is called Zebulon")
            await app.say("What is left to do")
            started.put(rig.sidecar)
            await asyncio.to_thread(stop.wait)

    with VoiceContext(state, solo=True) as ctx:
        ctx.set_pending("Paste the post")
        thread = threading.Thread(target=lambda: asyncio.run(talk(ctx)))
        thread.start()
        try:
            tab.goto(started.get(timeout=PATIENCE_SECONDS).url)
            expect(tab.locator(".session")).to_contain_text(re.compile("Live.*paste is waiting"))
            for said, asked in (("Hello.", 0), ("The paste is waiting.", 1)):
                tab.locator(".session .turn", has_text=said).locator(".when").click()
                expect(tab.locator("#reader .injection").last).to_contain_text("Paste the post")
                expect(tab.locator("#reader .tool_call")).to_have_count(asked)
                close(tab)

            tab.locator(".session").get_by_text("Zebulon").click()
            press(tab, "Forget turn")
            press(tab, "Forget for good")
            expect(tab.locator("#flash")).to_have_text("The turn is forgotten.")
            expect(tab.locator("body")).not_to_contain_text("Zebulon")
            assert b"Zebulon" not in everything_on_disk(state)

            show_list(tab, "Calls")
            press(tab, "What is left to do")
            press(tab, "What it was told")
            expect(tab.locator("#reader .tool_call")).to_be_visible()
            press(tab, "Forget call")
            expect(tab.locator("#confirm")).to_contain_text("3 turns")
            press(tab, "Forget for good")
            expect(tab.locator("#list-total")).to_have_text("0 in all")
            assert ctx.search("left to do", type="turn") == []
        finally:
            tab.close()  # Or it would try to reconnect.
            stop.set()
            thread.join()


def test_drafts_are_paged_and_closed_or_forgotten_only_when_confirmed(page, ctx):
    for n in range(27):
        ctx.add_draft(f"Letter {n}")
    press(page, "All 27")
    press(page, "Older")
    expect(page.locator("#pager")).to_contain_text("26–27 of 27")
    page.reload()
    press(page, "Letter 0")
    page.get_by_text("Forget draft").dblclick()
    press(page, "Keep it")
    press(page, "Close draft")
    page.keyboard.press("Escape")
    assert views.listing(ctx, "drafts")["total"] == 27

    press(page, "Close draft")
    page.click("#confirm-yes")
    expect(page.locator("#reader .tag").first).to_have_text("closed")
    close(page)
    press(page, "Letter 1")
    press(page, "Forget draft")
    press(page, "Forget for good")
    expect(page.locator("#list-total")).to_have_text("25 in all")
    expect(page.locator("#entries li")).to_have_count(25)
    page.check("#ended")
    expect(page.locator("#list-total")).to_have_text("26 in all")


@pytest.mark.parametrize("topic", ["", "launch date"])
def test_a_note_is_added_and_corrected(page, ctx, topic):
    show_list(page, "Notes")
    press(page, "Add a note")
    page.fill("#note-text", " ")
    press(page, "Save")
    expect(page.locator("#note-error")).to_contain_text("text")
    page.fill("#note-text", "Launch on Tuesday")
    page.fill("#note-topic", topic)
    press(page, "Save")
    press(page, "Launch on Tuesday")
    press(page, "Correct")
    page.fill("#note-text", "Launch on Friday")
    press(page, "Save")
    expect(page.locator("#flash")).to_be_visible()
    expect(page.locator("#reader")).to_be_hidden()
    expect(page.locator("#entries b")).to_have_text(["Launch on Friday"])
    assert [note["text"] for note in ctx.recent_context()["notes"]] == ["Launch on Friday"]


def test_a_learned_note_opens_to_its_words_and_a_call_to_its_summary(page, state, clock):
    model = Scripted()
    with VoiceContext(state, clock=clock, learn_notes=True, summariser=model) as learning:
        model.will(add(MARKUP + " lives in Lisbon", "live in Lisbon"), summary="Said where.")
        talk(learning, clock, "Where are you?", f"{MARKUP} We live in Lisbon, by the river.")
        model.will(add("Lives in Porto", "moved to Porto", replaces=[1]), summary=MARKUP)
        talk(learning, clock, "Hello", "We moved to Porto.")
    show_list(page, "Notes")
    expect(page.locator("#entries")).to_contain_text("learned from the person's words")
    page.check("#ended")
    press(page, "lives in Lisbon")
    expect(page.locator("#reader mark")).to_have_text("live in Lisbon")
    expect(page.locator("#reader")).to_contain_text("Where are you?")
    page.locator("#reader").get_by_role("button", name="Lives in Porto").click()
    expect(page.locator("#reader mark")).to_have_text("moved to Porto")
    page.keyboard.press("Escape")
    show_list(page, "Calls")
    expect(page.locator("#entries b")).to_have_text([MARKUP, "Said where."])
    press(page, "Said where.")
    expect(page.locator("#reader p.prose")).to_have_text("Said where.")
    assert page.locator(".planted").count() == 0


def test_an_open_draft_follows_versions_and_back_closes_it(page, ctx):
    ctx.add_draft("Post", text="First words")
    page.fill("#phrase", "first words")
    page.locator("#hits button").click()
    ctx.add_draft("Post", text="Second thoughts")
    expect(page.locator("#reader .prose")).to_have_text("Second thoughts")
    page.locator(".versions button").last.click()
    expect(page.locator("#reader .prose")).to_have_text("First words")
    page.go_back()
    expect(page.locator("#reader")).to_be_hidden()
    expect(page.locator("#drafts")).to_be_visible()


def test_hits_are_marked_in_sight_and_all_reachable(page, ctx):
    for n in range(15):
        ctx.add_turn("user", "Other things. " * 400 + f"The boilers broke {n}", f"call-{n}")
    page.fill("#phrase", "the boiler")
    expect(page.locator("#hits mark").first).to_have_text("boilers")
    expect(page.locator("#hits mark").first).to_be_in_viewport()
    expect(page.locator("#hits li").first).to_contain_text("call-")
    press(page, "Show more")
    expect(page.locator("#more-hits")).to_be_hidden()
    expect(page.locator("#hits li", has_text="You")).to_have_count(15)
    page.locator("#hits button").first.click()
    expect(page.locator("#reader .sought mark")).to_be_in_viewport()


def test_every_agent_and_all_that_waits_is_shown(page, state, clock):
    for n in range(6):
        agent_reports(state, f"app{n}", "waiting for approval", question=f"Run job {n}")
    for project in ("blog", "shop"):
        with VoiceContext(state, project=project, clock=clock) as ctx:
            ctx.set_pending(f"Review the {project}")
    expect(page.locator("#agents .waiting")).to_have_count(6)
    page.locator(".action", has_text="the blog").get_by_text("Mark done").click()
    expect(page.locator(".action h3")).to_have_text(["Review the shop"])


def test_the_demo_plays_into_the_page_and_leaves_nothing(tab, tmp_path):
    tab.expected_errors = ["ERR_CONNECTION"]
    command = [sys.executable, "-m", "voice_context", "demo", "--page", "--pace", "0"]
    env = {**os.environ, "TMPDIR": str(tmp_path), "VOICE_CONTEXT_DIR": str(tmp_path / "state")}
    with subprocess.Popen(
        command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            tab.goto(demo.stdout.readline().split()[-1])
            expect(tab.locator("#sessions")).to_contain_text("Only the customer email is left")
            expect(tab.locator("#summaries")).to_contain_text("Summary of")
            press(tab, "Mark done")
            expect(tab.locator("#timeline")).to_contain_text('email" is no longer pending')
            expect(tab.locator("#agents")).to_contain_text("waiting for an answer")
            expect(tab.locator(".summarised")).to_contain_text("turns compacted")

            colour = "getComputedStyle(document.body).backgroundColor"
            light = tab.evaluate(colour)
            tab.emulate_media(color_scheme="dark")
            assert tab.evaluate(colour) != light
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_without_solo_the_page_says_why_a_call_is_missing_and_opens_a_named_person(tab, state):
    with VoiceContext(state, person="a&b") as theirs:
        theirs.set_pending("Collect the insulin")
    with socket.create_server(("127.0.0.1", 0)) as free:
        closed = f"http://127.0.0.1:{free.getsockname()[1]}"
    relaying = RelayOptions(upstreams={"openai": closed, "gemini": closed})
    with VoiceContext(state) as own, serving(own, relaying=relaying) as sidecar:
        tab.goto(sidecar.url)
        with pytest.raises(InvalidStatus, match="502"):
            connect(f"{sidecar.openai_url}/realtime", proxy=None)
        expect(tab.locator("#timeline")).to_contain_text(re.compile(r"--solo.*--anyone"))
        expect(tab.locator("#sessions")).to_have_attribute("data-empty", re.compile("names nobody"))

        token = run("token", "--anyone", "--grant", "read", "--dir", state).stdout.strip()
        tab.goto(f"{sidecar.url.partition('?')[0]}?token={token}&person=a%26b")
        tab.reload()
        expect(tab.locator("#action")).to_contain_text("insulin")
        expect(tab.locator("#whose")).to_have_text("Memory of a&b")
        tab.close()  # Before its sidecar stops, or it would try to reconnect.
