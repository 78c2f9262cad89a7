"""Finding one's way in the page, and keeping one's place."""

import re
from datetime import UTC

import pytest
from playwright.sync_api import expect

from tests.helpers.page import press, serving, show_list
from tests.helpers.sidecar import PATIENCE_SECONDS
from voice_context._api.parts import parts_of

pytestmark = pytest.mark.usefixtures("width")

SECONDS = r"\d:\d\d:\d\d"


def scroll_to(node):
    """Returns where it then is, once the page has heard of that."""
    node.evaluate("""node => new Promise((resolve) => {
        node.scrollIntoView({ block: "center" });
        requestAnimationFrame(() => requestAnimationFrame(resolve));
    })""")
    return top_of(node)


def top_of(node):
    expect(node).to_be_in_viewport()
    return pytest.approx(node.bounding_box()["y"], abs=2)


def is_at(node, top):
    expect(node).to_be_in_viewport()
    return node.bounding_box()["y"] == top


def ask(call, *numbers):
    for n in numbers:
        call.tools.call("search_history", {"query": f"thing{n}x"})


def test_whole_call_opens_at_the_turn_and_any_page_is_one_step_away(page, ctx):
    for n in range(105):
        ctx.add_turn("user", "The boiler broke" if n == 70 else f"Line {n}.", "long")
    page.fill("#phrase", "boiler")
    page.locator("#hits button").click()
    page.locator("#reader").get_by_text("Whole call").click()
    pager = page.locator("#reader .pager")
    expect(pager).to_contain_text("51–75 of 105")
    expect(page.locator("#reader .sought mark")).to_be_in_viewport()

    for name, shown in (("Last", "101–105"), ("First", "1–25")):
        pager.get_by_role("button", name=name).click()
        expect(pager).to_contain_text(re.compile(rf"\D{shown} of"))
    pager.get_by_label("Page number").fill("4")
    ctx.add_turn("user", "One more", "long")
    expect(pager).to_contain_text("of 106")
    page.keyboard.press("Enter")
    expect(page.locator("#reader").get_by_text("Line 75.")).to_be_in_viewport()


def test_back_returns_to_the_same_spot_in_a_list_and_on_the_board(page, ctx):
    for n in range(25):
        ctx.add_result(f"Job {n}.")
    for n in range(4):
        ctx.add_note(f"Note {n}")
        ctx.add_draft(f"Draft {n}", summary="Some words. " * 20)
    expect(page.locator("#drafts")).to_contain_text("Draft 3")
    link = page.get_by_role("button", name="All 25")
    on_the_board = scroll_to(link)
    link.click()
    row = page.locator("#entries").get_by_text("Job 8.")
    in_the_list = scroll_to(row)
    page.go_back()
    assert is_at(link, on_the_board)
    ctx.add_result("A newer one")
    page.go_forward()
    assert is_at(row, in_the_list)


@pytest.mark.parametrize("where", ["#timeline", "#reader"])
def test_an_unfolded_reply_stays_through_news_and_a_forget(page, ctx, where):
    draft = ctx.add_draft("Surprise party")
    with ctx.session("call") as call:
        call.add_turn("user", "Hello")
        ask(call, *range(8))
        call.tools.call("recent_context")
        ask(call, *range(8, 16))
        if where == "#reader":
            press(page, "Whole call")
            press(page, "What it was told")
        expect(page.locator(f"{where} .entry")).to_have_count(17)
        entry = page.locator(f"{where} .entry", has_text="Asked recent_context")
        entry.get_by_text("The reply").click()
        top = scroll_to(entry.locator("b"))

        ask(call, *range(16, 36))  # Which is more than its page has room for.
        expect(page.locator(where)).to_contain_text("thing35x")
        expect(entry.locator("details pre")).to_be_visible()
        assert is_at(entry.locator("b"), top)
        ctx.forget(draft.id)
        expect(entry).not_to_contain_text("Surprise")
        expect(entry.locator("details pre")).to_be_visible()
        assert is_at(entry.locator("b"), top)


def test_an_unfolded_summary_stays_through_a_forget_and_back(page, ctx, clock):
    # Background work would summarise each turn as it came, and so give the tree another shape.
    with parts_of(ctx).memory.store.backend.lock("summarising", PATIENCE_SECONDS):
        for n in range(36):
            said = f"We decided on plan {n}. " + "The garden wall needs new stone by spring. " * 22
            ctx.add_turn("user", said, "earlier", at=clock.ago(days=1, minutes=-n))
    ctx.compact()
    draft = ctx.add_draft("Surprise party")
    page.reload()
    page.locator("#summaries button").last.click()
    page.locator("#reader summary").first.click()
    time = page.locator("#reader details .when").nth(2)
    top = scroll_to(time)

    ctx.forget(draft.id)
    expect(page.locator("#drafts")).to_be_empty()
    assert is_at(time, top)
    time.click()
    expect(page.locator("#reader-title")).to_have_text("A turn in earlier")
    page.go_back()
    assert is_at(time, top)


def test_a_transcript_that_is_being_read_holds_still(page, ctx):
    with ctx.session("call") as call:
        for n in range(58):
            call.add_turn("user", f"Line {n}.")
        expect(page.locator(".session .turn")).to_have_count(58)
        top = scroll_to(line := page.get_by_text("Line 30."))
        for n in range(58, 64):
            call.add_turn("user", f"Line {n}.")
        expect(page.locator(".session")).to_contain_text("Line 63.")
        assert is_at(line, top)


def test_a_word_said_once_is_one_hit_and_the_search_outlasts_a_reload(page, ctx):
    for said in ("Hello", "Nice day", "Who fixes the boiler?", "Marek does", "Thanks", "Bye"):
        ctx.add_turn("user", said, "call")
    page.fill("#phrase", "boiler")
    for _ in ("typed", "reloaded"):
        expect(page.locator("#hit-count")).to_have_text("· 1 hit")
        expect(page.locator("#hits .excerpt")).to_have_text(["Who fixes the boiler?"])
        context = ["context, beforeYou: Nice day", "context, afterYou: Marek does"]
        expect(page.locator("#hits .beside")).to_have_text(context)
        show_list(page, "Calls")
        page.go_back()
        page.reload()
    page.fill("#phrase", "boilr")
    expect(page.locator("#hits li")).to_have_text([re.compile("the boiler.*found by sound")])
    page.keyboard.press("Escape")
    expect(page.locator("#found")).to_be_hidden()
    page.reload()
    expect(page.locator("#board")).to_be_visible()
    expect(page.locator("#phrase")).to_have_value("")


def test_a_turn_gains_its_day_at_midnight_and_keeps_its_seconds(page, ctx, clock):
    clock.now = clock.now.astimezone().replace(hour=12).astimezone(UTC)  # Far from midnight.
    with ctx.session("call") as call:
        call.add_turn("user", "Hello")
        ask(call, 1)
    times = [page.locator(".turn .when"), page.locator(".tool_call .hint")]
    day = f"{clock().astimezone().day}, {clock().astimezone().year}"
    for time in times:
        expect(time).to_contain_text(re.compile(rf"^\d?{SECONDS}"))
    clock.advance(days=1)
    ctx.add_result("The next day")
    for time in times:
        expect(time).to_contain_text(re.compile(f"{day}.*{SECONDS}"))


def test_a_click_while_offline_opens_nothing_later(tab, ctx):
    tab.expected_errors = ["ERR_CONNECTION"]
    ctx.add_draft("Landlord email")
    with serving(ctx) as sidecar:
        tab.goto(sidecar.url)
        expect(tab.locator("#drafts")).to_contain_text("Landlord")
    expect(tab.locator("#status")).to_have_text("Offline")
    press(tab, "Landlord email")
    expect(tab.locator("#flash")).to_contain_text("cannot be opened")
    tab.fill("#phrase", "landlord")
    with serving(ctx, port=None, tls_port=0):
        expect(tab.locator("#hits")).to_contain_text("Landlord")  # Whatever is open follows it.
        show_list(tab, "Drafts")
        expect(tab.locator("#entries")).to_contain_text("Landlord")
        expect(tab.locator("#reader")).to_be_hidden()
