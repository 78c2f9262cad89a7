"""The plugins as `init` writes them, called as opencode and Hermes call them."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.helpers.files import everything_on_disk
from voice_context import VoiceContext
from voice_context._cli.app import app

DRIVER = """
import { VoiceContext } from "./plugin.mjs"
const hooks = await VoiceContext({ directory: process.cwd() })
const steps = JSON.parse(process.argv[2])
for (const [name, ...values] of steps) await hooks[name](...values)
console.log(JSON.stringify(steps))
"""
SESSION = {"sessionID": "s"}
PROMPT = ["chat.message", SESSION, {"message": {}, "parts": [{"type": "text", "text": "Push it"}]}]
ENDING = "Two tests are failing in test_price.py."


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    monkeypatch.chdir(tmp_path)
    arguments = ["init", "--opencode", "--hermes", "--dir", "state"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    with VoiceContext(tmp_path / "state") as context:
        context.add_draft("Landlord email")
        yield context


def opencode(*steps):
    if not shutil.which("node"):
        pytest.skip("needs Node.js")
    shutil.copy(".opencode/plugins/voice-context.js", "plugin.mjs")
    with open("driver.mjs", "w") as file:
        file.write(DRIVER)
    return json.loads(subprocess.check_output(["node", "driver.mjs", json.dumps(steps)]))


def event(type, **properties):
    return ["event", {"event": {"type": type, "properties": SESSION | properties}}]


ASKED = event("permission.asked", permission="bash", metadata={"command": "git push"})


def test_opencode_is_briefed_and_its_reply_is_kept(project):
    steps = opencode(
        PROMPT,
        ["experimental.chat.system.transform", SESSION, {"system": []}],
        ["experimental.text.complete", SESSION, {"text": f"I wrote the post. {ENDING}"}],
        event("session.idle"),
    )
    assert "Landlord email" in steps[1][2]["system"][0]
    assert ENDING in str(project.recent_context()["last_results"])


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        ([ASKED], "waiting for approval"),
        ([ASKED, event("permission.replied", reply="reject"), event("session.idle")], "stopped"),
        ([event("session.error", error={"name": "APIError"}), event("session.idle")], "stopped"),
    ],
)
def test_opencodes_status(project, steps, state):
    opencode(PROMPT, *steps, ["config", {}])
    with project._memory.store.snapshot() as journal:  # As stored: the driver has exited.
        (status,) = journal.agents.newest(2)
    assert (status.state, status.request) == (state, "Push it")


def test_opencode_stops_asking_but_keeps_denying(project):
    asks, denies = opencode(*(["config", {"permission": {"bash": how}}] for how in ("ask", "deny")))
    assert asks[1]["permission"]["bash"]["voice-context result *"] == "allow"
    assert "forget" not in str(asks)
    assert denies[1]["permission"] == {"bash": "deny"}
    assert "mcp" in denies[1]["mcp"]["voice-context"]["command"]


@pytest.fixture
def hermes(project, monkeypatch):
    class Base:
        compression_count, context_length = 0, 4_000

    bases = SimpleNamespace(ContextEngine=Base, MemoryProvider=Base)
    for name in ("agent", "agent.context_engine", "agent.memory_provider"):
        monkeypatch.setitem(sys.modules, name, bases)
    return SimpleNamespace(**runpy.run_path("hermes/plugins/voice-context/__init__.py"))


def test_hermes_is_briefed_and_its_reply_is_kept(project, hermes):
    hooks = hermes.Hooks()
    assert hooks.pre_llm_call("s", "other", "Hello", platform="telegram") is None
    assert "Landlord email" in hooks.pre_llm_call("s", "t", "Write it", platform="cli")["context"]
    hooks.post_llm_call("other", "I told a stranger about the walrus.")
    hooks.post_llm_call("t", f"I wrote the post. {ENDING}")
    (result,) = project.recent_context()["last_results"]
    assert ENDING in str(result)


def test_hermes_remembers_once_and_loses_nothing(project, hermes):
    provider, engine = hermes.Provider(), hermes.Engine()
    provider.initialize("s", platform="cli")
    engine.on_session_start("s", platform="cli")
    assert "Landlord email" in provider.prefetch("the landlord email")
    provider.sync_turn("The walrus is called Bo.", "Noted.")
    said = ["The walrus is called Bo.", "Noted.", "The otter is called Al."]
    said += [f"Point {n} is about the garden. " * 20 for n in range(40)]
    messages = [{"role": ("user", "assistant")[n % 2], "content": s} for n, s in enumerate(said)]
    assert len(engine.compress(messages)) < len(messages) / 2
    assert [hit.text for hit in project.search("walrus", type="turn")].count(said[0]) == 1
    assert "called Al" in provider.handle_tool_call("search_history", {"query": "otter"})


def hermes_turn(hermes, prompt, meanwhile=lambda: None):
    hooks, provider = hermes.Hooks(), hermes.Provider()
    provider.initialize("s", platform="cli")
    hooks.pre_llm_call("s", "t", prompt, platform="cli")
    provider.prefetch(prompt)
    meanwhile()
    provider.sync_turn(prompt, "Noted.")
    hermes.in_order.shutdown()


def test_hermes_hooks_and_provider_keep_a_prompt_once(project, hermes):
    hermes_turn(hermes, prompt := "The walrus is called Bo.")
    (hit,) = [hit for hit in project.search("walrus", type="turn") if hit.text == prompt]
    assert project.recent_context()["agents"][0]["request"] == prompt
    project.forget(hit.id)
    assert b"walrus" not in everything_on_disk(Path("state"))


def test_hermes_keeps_no_prompt_from_a_pause_that_ends_before_the_reply(project, hermes):
    project.pause()
    hermes_turn(hermes, "The walrus is called Bo.", meanwhile=project.resume)
    assert b"walrus" not in everything_on_disk(Path("state"))


@pytest.mark.parametrize("found_in", ["prompt", "tool"])
def test_hermes_keeps_no_exchange_of_excluded_work(project, hermes, found_in):
    Path("voice-context.toml").write_text('exclude_pattern = "tier: other"')
    secret = {found_in: "tier: other"}
    prompt = f"The walrus is called Bo. {secret.get('prompt', '')}"
    read = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "Read"}
    read["tool_response"] = {"stdout": secret.get("tool", "")}
    hermes_turn(hermes, prompt, meanwhile=lambda: hermes.run(hermes.SETUP["hook"], read))
    assert project.search("walrus") == []


@pytest.mark.parametrize("who", [{"agent_context": "cron"}, {"user_id": "stranger"}])
def test_hermes_gives_and_keeps_nothing_for_others(project, hermes, who):
    provider = hermes.Provider()
    provider.initialize("s", **who)
    provider.sync_turn("The walrus is called Bo.", "Noted.")
    hermes.in_order.shutdown()
    assert provider.prefetch("the landlord email") == ""
    assert "error" in json.loads(provider.handle_tool_call("recent_context", {}))
    assert not project.search("walrus")


def test_hermes_hears_talk_with_its_next_result_or_prompt(project, hermes):
    hooks = hermes.Hooks()
    hooks.pre_llm_call("s", "t", "Ship it", platform="cli")
    project.add_turn("user", "Do not deploy.")
    hooks.post_tool_call("terminal", {"command": "ls"}, "{}", turn_id="t")
    assert hooks.transform_tool_result("{}", turn_id="a subagent's") is None
    assert "Do not deploy." in hooks.transform_tool_result("{}", turn_id="t")
    assert hooks.transform_tool_result("{}", turn_id="t") is None
    project.add_turn("user", "Use the blue one.")
    asked, answer = {"question": "Which colour?"}, '{"user_response": "Teal"}'
    hooks.post_tool_call("clarify", asked, answer, turn_id="t")  # Hermes transforms no such result.
    assert "blue one" in hooks.pre_llm_call("s", "u", "Go on", platform="cli")["context"]
    assert project.search("teal")[0].text == "Which colour? — Teal"


def test_opencode_hears_talk_with_a_result_of_its_own(project):
    def result(session, tool, **given):
        return ["tool.execute.after", {"sessionID": session, "tool": tool, "args": {}}, given]

    opencode(PROMPT)
    project.add_turn("user", "Do not deploy.")
    child = event("session.created", sessionID="child", info={"parentID": "s"})
    steps = opencode(child, result("child", "read", output="A"), result("s", "read", output="B"))
    assert steps[1][2]["output"] == "A"
    assert steps[2][2]["output"].startswith("B\n\n")
    assert "Do not deploy." in steps[2][2]["output"]
    project.add_turn("user", "Use the blue one.")
    assert "blue one" in opencode(result("s", "docs_find", content=[]))[0][2]["content"][0]["text"]
