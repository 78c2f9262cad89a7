"""What the page's first view shows, and that all of the page fits the screen."""

import json

import pytest
from playwright.sync_api import expect

from tests.helpers import files
from tests.helpers.coding_agent import Agent
from tests.helpers.page import agent_reports, close, press, serving, show_list
from tests.helpers.relay import UNUSED
from tests.sidecar.test_operator import Line
from voice_context._agents.registry import AGENTS
from voice_context._providers.registry import OPENAI_REALTIME
from voice_context._sidecar.relay.door import RelayOptions
from voice_context._sidecar.talk import TalkOptions

pytestmark = pytest.mark.usefixtures("width")

# Whatever is beyond the window's sides, or has more in it than its own width shows.
CUT = """() => [...document.querySelectorAll("body *:not(input, svg *)")]
    .filter((node) => node.checkVisibility())
    .filter((node) => {
        const { left, right } = node.getBoundingClientRect();
        const hides = getComputedStyle(node).overflowX !== "visible";
        return left < 0 || right > innerWidth || (hides && node.scrollWidth > node.clientWidth + 1);
    })
    .map((node) => node.outerHTML.slice(0, 80))"""


@pytest.fixture
def agent(state, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Agent(state)


def test_the_newest_are_shown_whoever_recorded_them(page, ctx, clock, state, agent):
    for n in range(3):
        ctx.add_result(f"Result {n}", at=clock.ago(minutes=9 - n))
        ctx.add_draft(f"Draft {n}", at=clock.ago(minutes=9 - n))
    agent.prompt("Write the pricing post")
    agent.write("pricing.md", "# Simpler pricing\n\nFrom Monday there are two plans.")
    agent.stop("I wrote the pricing post.")
    expect(page.locator("#results b")).to_contain_text(["pricing post", "Result 2", "Result 1"])
    expect(page.locator("#drafts b")).to_have_text(["Simpler pricing", "Draft 2", "Draft 1"])
    assert agent.subjects == ["Result 0", "Result 1", "Result 2"]

    edited = agent.file
    edited["active_drafts"][-1] = {"name": "By hand"}
    (state / files.NAME).write_text(json.dumps(edited))
    expect(page.locator("#drafts")).to_contain_text("By hand")
    expect(page.locator("#drafts")).not_to_contain_text("Draft 2")
    ctx.reset()
    expect(page.locator("#results li, #drafts li")).to_have_count(0)


def test_an_agents_request_is_answered_only_in_its_terminal(page, ctx, agent):
    ctx.set_pending("Ring the bank")
    agent.ask("git push")
    question = {"questions": [{"question": "Which database?", "options": [{"label": "SQLite"}]}]}
    asking = Agent(agent.state, session="s2")
    asking.send("PermissionRequest", tool_name="AskUserQuestion", tool_input=question)
    for words, heading, verb in (
        ("git push", "approval", "Approve or refuse"),
        ("Which database", "question", "Answer"),
    ):
        card = page.locator(".action", has_text=words)
        expect(card.locator(".kind")).to_have_text(heading)
        expect(card).to_contain_text(f"{verb} it in Claude Code's terminal")
        expect(card.locator("button")).to_have_text(["Dismiss reminder", "Details"])
    expect(page.locator(".action", has_text="the bank").locator(".kind")).to_have_text("to do")

    card.get_by_text("Details").click()
    expect(page.locator("#reader")).to_contain_text("Answer it in Claude Code's terminal")
    expect(page.locator("#reader-buttons button")).to_have_text(
        ["Dismiss reminder", "Forget action"]
    )
    page.locator("#reader").get_by_text("Dismiss reminder").click()
    expect(page.locator("#flash")).to_contain_text("told the agent nothing")
    expect(card).to_have_count(0)
    expect(page.locator("#agents .waiting")).to_have_count(2)


def test_every_agent_has_its_title_and_a_failure_its_own_line(page, state):
    for name in AGENTS:
        agent_reports(state, name, "finished", agent=name, reason="its last test or build failed")
    show_list(page, "Agents")
    for name, agent in AGENTS.items():
        row = page.locator("#entries .agent", has_text=f"{agent.title} · {name}")
        expect(row.locator("p")).to_have_text(["finished", "Its last test or build failed"])


def test_nothing_is_cut_and_the_call_bar_leaves_the_screen_to_the_page(tab, ctx):
    ctx.add_note("The launch is on Friday", "launch")
    ctx.set_pending("Paste the post", where="the blog editor")
    for n in range(26):
        ctx.add_turn("user", f"The boiler broke again, for time number {n}", "call")
    talk = TalkOptions(protocol=OPENAI_REALTIME, model=OPENAI_REALTIME.default_model, key="dummy")
    relaying = RelayOptions(upstreams={"openai": UNUSED, "gemini": UNUSED})

    def is_whole(selector):
        expect(tab.locator(selector).first).to_be_visible()
        assert tab.evaluate(CUT) == []

    with serving(ctx, relaying=relaying, talking=talk) as sidecar:
        tab.goto(sidecar.url)
        is_whole("#board")
        is_whole("#talk")
        assert tab.locator("#talk").bounding_box()["height"] < 80
        tab.evaluate("scrollTo(0, document.body.scrollHeight)")
        main, bar = (tab.locator(part).bounding_box() for part in ("#main", "#talk"))
        assert main["y"] + main["height"] <= bar["y"] + 1

        tab.fill("#phrase", "boiler")
        is_whole("#hits li")
        press(tab, "Whole call")
        is_whole("#reader .pager")
        press(tab, "Forget call")
        is_whole("#confirm")
        press(tab, "Keep it")
        close(tab)
        press(tab, "Add a note")
        tab.fill("#note-text", "On Monday")
        tab.fill("#note-topic", "launch")
        press(tab, "Save")
        is_whole("#note-others li")
        tab.close()  # Before its sidecar stops, or it would try to reconnect.


def test_the_list_of_people_and_a_long_name_are_not_cut(tab, state, clock):
    line = Line(state, clock)
    line.store(*(f"customer-{n}" for n in range(25)), name := "a.very.long.name" * 6)
    with line.page(tab, line.for_anyone("read")):
        expect(tab.locator("#people-pager")).to_contain_text("of 26")
        assert tab.evaluate(CUT) == []
        press(tab, name)
        press(tab, "Ticket of")
        expect(tab.locator("#reader .whose")).to_contain_text(name)
        assert tab.evaluate(CUT) == []
