"""Did it work? What the end of a turn leaves to be heard."""

import pytest

from tests.helpers import coding_agent
from tests.helpers.coding_agent import Agent

agent = coding_agent.agent
FAILED = "The last test or build failed (2 failed, 10 passed)."


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_a_recorded_turn_with_failing_tests(agent, name):
    agent.save("drafts/pricing.md", "# Why we changed our pricing\n\nTwelve dollars.")
    list(Agent(agent.state, name).replay(f"{name}-pricing"))
    assert agent.names == ["Why we changed our pricing"]
    (subject,) = agent.subjects
    assert subject.startswith(f"{FAILED} I wrote the pricing post")
    assert subject.endswith("Two tests are failing in test_price.py.")
    paste = "Paste Why we changed our pricing from the clipboard"
    assert agent.pending == (None if name == "codex" else paste)  # Codex had no xclip.


@pytest.mark.parametrize(
    ("recording", "subjects"),
    [
        ("gemini-narration", ["I could not fix the tests: the database is missing."]),
        ("codex-tests", [f"{FAILED} Refactored the billing module."]),
        ("codex-sandbox", ["I finished the billing migration."]),
        ("codex-recorded", []),
        ("codex-copy", ["The copy failed: there is no display."]),
    ],
)
def test_success_is_not_assumed(agent, recording, subjects):
    list(Agent(agent.state, recording.partition("-")[0]).replay(recording))
    assert (agent.subjects, agent.pending) == (subjects, None)


@pytest.mark.parametrize(
    ("name", "command", "response", "verdict"),
    [
        ("claude", "npm run build", {"stdout": "ok"}, " The last test or build passed."),
        ("claude", "npm run build | tail", {"stdout": "ok"}, ""),
        ("claude", "cat old.log", {"stdout": "2 failed"}, ""),
        ("codex", "npm run build", "ok", ""),
        ("codex", "pytest", "3 passed in 1s", " The last test or build passed (3 passed)."),
        ("opencode", "make test", {"exit_code": 0}, " The last test or build passed."),
    ],
)
def test_a_pass_is_told_only_where_the_event_shows_it(agent, name, command, response, verdict):
    agent = Agent(agent.state, name)
    agent.prompt("Fix it")
    arguments = {"command": command}
    agent.send("PostToolUse", tool_name="Bash", tool_input=arguments, tool_response=response)
    agent.stop("Fixed it.")
    assert agent.subjects == [f"Fixed it.{verdict}"]


def test_an_edit_outdates_a_pass(agent):
    arguments = {"command": "pytest"}
    agent.send("PostToolUse", tool_name="Bash", tool_input=arguments, tool_response="3 passed")
    agent.write("app.py", "x = 1")
    agent.stop("Fixed it.")
    assert agent.subjects == ["Fixed it."]


def test_a_long_reply_keeps_its_opening_and_its_caveat(agent):
    agent.stop("Moved billing.\n\n" + "- One more module\n" * 300 + "\nRefunds are still broken.")
    (subject,) = agent.subjects
    assert subject.startswith("Moved billing. …")
    assert subject.endswith("Refunds are still broken.")
    assert len(subject) <= 280


@pytest.mark.parametrize(
    ("reply", "is_news"),
    [
        ("NO_REPLY", False),
        ("没有新任务。", False),
        ("You've hit your limit · resets 3pm", False),
        ("Checked the queue at 10:05. No new tasks.", False),
        ("Completed 3 tasks. The queue is empty.", True),
        ("2 new emails. Nothing else.", True),
        ("测试失败。", True),
    ],
)
def test_idle_passes_leave_the_real_result(agent, reply, is_news):
    agent.stop("Deployed the shop.")
    agent.prompt("Check the queue")
    agent.shell("python poll.py")
    agent.stop(reply)
    assert agent.subjects == ["Deployed the shop.", *([reply] if is_news else [])]


@pytest.mark.parametrize(
    ("prompt", "reply", "is_news"),
    [
        ("Is main green?", "Yes, main is green.", True),
        ("Is anything pending?", "No, nothing.", True),
        ("主分支正常吗", "正常。", True),
        ("tell me the port", "8080.", True),
        ("<task-notification>Done</task-notification>", "There are three rivals.", True),
        ("<task-notification>Done</task-notification>", "Nothing new.", False),
        ("Thanks, great work!", "Any time.", False),
    ],
)
def test_an_answer_needs_no_tool(agent, prompt, reply, is_news):
    agent.prompt(prompt)
    agent.stop(reply)
    assert agent.subjects == [reply] * is_news


def test_a_subagents_findings_follow_the_word_that_it_has_started(agent):
    list(agent.replay("claude-subagent"))
    assert agent.subjects == ["Child found three competitors.", "Mock side reply."]


def test_a_loop_that_asks_is_answered_once(agent):
    for minute in range(3):
        agent.prompt("Any new tasks?")
        agent.stop(["No new tasks.", "Nothing yet.", "Idle."][minute])
    assert agent.subjects == ["No new tasks."]
