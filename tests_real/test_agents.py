"""Each coding agent, after `voice-context init`."""

import json
from collections.abc import Iterator

import pytest

from tests_real.agents import Agent, Claude, Codex, Gemini, Hermes, Opencode
from tests_real.machine import Machine, wait_until
from tests_real.model import Model
from tests_real.terminal import Terminal
from voice_context import VoiceContext

EVERY_AGENT = [Claude, Codex, Gemini, Opencode, Hermes]


def on(*kinds: object) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("agent", kinds, ids=lambda kind: kind.name, indirect=True)


@pytest.fixture
def agent(request: pytest.FixtureRequest, machine: Machine) -> Iterator[Agent]:
    with Model() as model:
        yield request.param(machine, model)


@pytest.fixture
def ctx(agent: Agent) -> Iterator[VoiceContext]:
    with VoiceContext(agent.machine.state) as ctx:
        yield ctx


@on(*EVERY_AGENT)
def test_two_turns_of_work(agent: Agent, ctx: VoiceContext) -> None:
    ctx.add_draft("Landlord email")
    ctx.add_turn("user", "Keep the tone playful", session="call")
    ctx.add_result("Boiler fixed", text="The plumber charged ninety euros.")

    sent = agent.ask(
        "Write the launch post",
        agent.write("launch.md", "# Spring launch\n\nWe ship in April.\n"),
        agent.ours('note "Prices stay as they are"'),
        agent.tool("search_history", query="plumber"),
        "I wrote the post. I could not check the links.",
    )

    for briefed in ("Keep the voice context current", "Landlord email", "Keep the tone playful"):
        assert briefed in sent[0]
    assert "ninety euros" not in sent[2]
    assert "ninety euros" in sent[3]
    now = ctx.recent_context()
    assert [draft["name"] for draft in now["active_drafts"]] == ["Landlord email", "Spring launch"]
    assert [note["text"] for note in now["notes"]] == ["Prices stay as they are"]
    assert now["last_results"][-1]["subject"] == "I wrote the post. I could not check the links."
    assert now["pending_action"] is None
    [status] = now["agents"]
    assert (status["agent"], status["state"]) == (agent.name, "finished")
    assert status["request"] == "Write the launch post"
    assert "hook last fired" in agent.machine.voice_context("doctor")

    ctx.add_note("Launch moved to May")
    sent = agent.ask("Carry on", "I changed the date.", again=True)

    assert "# Spring launch" in sent[0], "It is the same session."
    assert sent[0].count("Launch moved to May") == 1
    [status] = ctx.recent_context()["agents"]
    assert (status["state"], status["request"]) == ("finished", "Carry on")


@on(Claude, Codex, Gemini, Opencode, Hermes)
def test_an_agent_in_mid_turn_shows_as_working(agent: Agent) -> None:
    sent = agent.ask("Look around", agent.ours("recent --json"), "Nothing is waiting.")

    # Each API wraps a command's output in its own number of quotings.
    assert '"state": "working"' in sent[1].replace("\\", "")


# Codex asks nothing inside its sandbox, and Hermes asks only about what it deems dangerous.
@on(Claude, Gemini, Opencode)
def test_tools_may_write_but_other_commands_still_need_approval(
    agent: Agent, ctx: VoiceContext
) -> None:
    agent.ask(
        "Tidy up",
        agent.ours('result "By command"'),
        agent.tool("add_draft", name="By tool"),
        agent.ours("pause"),
        "That was refused.",
    )

    now = ctx.recent_context()
    assert [result["subject"] for result in now["last_results"]] == ["By command"]
    assert [draft["name"] for draft in now["active_drafts"]] == ["By tool"]
    assert not ctx.paused
    assert now["pending_action"] is None


@on(*EVERY_AGENT)
def test_an_api_error_shows_as_stopped(agent: Agent, ctx: VoiceContext) -> None:
    agent.ask("Write the launch post", 400)

    now = ctx.recent_context()
    assert [status["state"] for status in now["agents"]] == ["stopped"]
    assert not now.get("last_results")


@on(*EVERY_AGENT)
def test_talk_reaches_an_agent_at_work(agent: Agent, ctx: VoiceContext) -> None:
    sent = agent.ask(
        "Ship the page",
        agent.ours("recent"),
        lambda: ctx.add_turn("user", "Stop, do not deploy", session="call"),
        agent.write("page.html", "<p>Hello</p>\n"),
        lambda: ctx.add_turn("user", "Wait for Ana", session="call"),
        agent.ours("close nothing"),  # It fails.
        lambda: ctx.add_turn("user", "Friday is better", session="call"),
        agent.tool("search_history", query="plumber"),
        "I have held off.",
    )

    # Hermes lets nothing be added to the result of a memory provider's tool.
    after_ours = 5 if agent.name == "hermes" else 4
    for said, first in (("Stop, do not", 2), ("Wait for Ana", 3), ("Friday is", after_ours)):
        assert [request.count(said) for request in sent] == [0] * first + [1] * (5 - first)
    assert "hold off on that step" in sent[2]
    assert [hit.text for hit in ctx.search("ship", type="turn")][:1] == ["Ship the page"]


@on(Claude, Gemini)
def test_an_approval_ends_when_granted_and_when_the_agent_is_killed(
    agent: Agent, ctx: VoiceContext
) -> None:
    def in_the_file() -> str:
        state = json.loads((agent.machine.state / "voice-session-context.json").read_text())
        return state["pending_action"]["what"]

    ctx.set_pending("Paste the launch post")
    agent.model.steps = [agent.shell("mkdir build"), agent.shell("rm -rf build"), "Done."]
    terminal = Terminal(agent.machine, *agent.interactive, "Clean up")
    wait_until(lambda: in_the_file() == "Approve running mkdir build")
    terminal.wait_for(r"1\. (Yes|Allow)")  # Its tips are numbered too.
    terminal.press("Enter")
    wait_until(lambda: in_the_file() == "Approve running rm -rf build")
    wait_until(lambda: "rm -rf" in ctx.recent_context()["agents"][0].get("question", ""))
    assert [action["what"] for action in ctx.recent_context()["also_pending"]] == [
        "Paste the launch post"
    ]

    terminal.kill()

    wait_until(lambda: ctx.recent_context()["agents"][0]["state"] == "stopped")
    now = ctx.recent_context()
    assert now["pending_action"]["what"] == "Paste the launch post"
    assert now["agents"][0]["reason"] == "its process has ended"
    wait_until(lambda: in_the_file() == "Paste the launch post")
    assert (agent.machine.project / "build").is_dir()
