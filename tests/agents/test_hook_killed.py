"""An agent that is killed sends no event. What it waited for must end all the same."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.helpers import cli, coding_agent
from tests.helpers.coding_agent import Agent
from tests.helpers.relay import eventually
from voice_context import LiveCall, VoiceContext
from voice_context._api import views
from voice_context._api.coding_agent import AgentMemory
from voice_context._base.agent_status import current_statuses
from voice_context._base.settings import load_settings

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="No process is watched there.")
agent = coding_agent.agent
APPROVAL = "Approve running rm -rf build"


@pytest.fixture
def process(monkeypatch):
    """The parent of the hooks. Like Gemini CLI's, it does not bear the agent's name."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        monkeypatch.setattr(os, "getppid", lambda: child.pid)
        yield child
        child.kill()


def kill(process):
    process.kill()
    process.wait()


@pytest.fixture
def ctx(agent):
    with VoiceContext(agent.state, solo=True) as context:
        context.set_pending("Paste Draft A")
        yield context


@pytest.fixture
def waiting(agent, ctx, process):
    agent.prompt("Clean up")
    agent.ask("rm -rf build")
    assert ctx.recent_context()["pending_action"]["what"] == APPROVAL
    return agent


def briefing(ctx, agent):
    with ctx.session() as session:
        return session.injector.next_injection().text


def block(ctx, agent):
    with ctx.session() as session:
        return session.injector.current_block("What is pending?").text


def file_after_a_write(ctx, agent):
    with VoiceContext(agent.state) as writer:
        writer.add_draft("Draft B")
    return agent.pending


def file_after_a_read(ctx, agent):
    cli.run("--dir", str(agent.state), "recent")
    return agent.pending


@pytest.mark.parametrize(
    "read",
    [
        briefing,
        block,
        file_after_a_write,
        file_after_a_read,
        lambda ctx, _: json.dumps(ctx.recent_context("the pending one")),
        lambda ctx, _: json.dumps(views.state(ctx, None)["items"]),
        lambda _, agent: Agent(agent.state, session="next").send("SessionStart"),
    ],
)
def test_every_reader_gets_the_earlier_action_back(waiting, ctx, process, read):
    kill(process)
    shown = read(ctx, waiting)
    assert "Paste Draft A" in shown
    assert "rm -rf" not in shown


def test_a_reader_does_not_wait_for_the_journal_to_follow(waiting, ctx, process):
    with ctx._memory.store.transaction():
        kill(process)
        at_once = ctx.recent_context()
    (before,) = current_statuses(views.window_of(ctx).agents, ctx._memory.clock())
    ctx._memory.store.catch_up(10)
    assert at_once["pending_action"]["what"] == waiting.pending == "Paste Draft A"
    assert views.window_of(ctx).agents == (before,)
    assert (before.state, before.reason) == ("stopped", "its process has ended")


async def test_a_live_call_learns_of_it_without_a_write(waiting, ctx, process, brisk):
    sent = []

    async def send(text):
        sent.append(text)
        return True

    async with LiveCall(ctx) as call:
        informing = asyncio.create_task(call.keep_informed(send))
        await eventually(lambda: APPROVAL in "".join(sent))
        kill(process)
        await eventually(lambda: "no longer pending" in "".join(sent))
        await eventually(lambda: "its process has ended" in "".join(sent))
        informing.cancel()


def test_it_ends_in_a_database_too(place, process):
    with place.open() as ctx:
        given = {"person": "alice", "database": place.database}
        settings = load_settings(place.state, given)
        with closing(AgentMemory(str(place.state), None, "claude", settings)) as memory:
            id = memory.capture.approval(APPROVAL, None, key="1").id
            memory.status.set("s", "waiting for approval", pid=process.pid, approvals=[id])
        assert ctx.recent_context()["pending_action"]["what"] == APPROVAL
        kill(process)
        assert ctx.recent_context()["pending_action"] is None
    with place.open() as ctx, ctx._memory.store.snapshot() as journal:
        assert journal.items.get(id).status == "closed"


@pytest.mark.skipif(sys.platform != "linux", reason="It takes /proc.")
def test_neither_a_zombie_nor_a_later_process_with_its_id_is_the_agent(waiting, ctx, process):
    (status,) = views.window_of(ctx).agents
    assert status.is_alive()
    assert replace(status, started="1").is_alive() is False
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert status.is_alive() is False


def test_a_live_agent_waits_for_as_long_as_it_takes(waiting, ctx):
    for marker in (waiting.state / "hooks").glob("approval-*"):
        os.utime(marker, (1e9, 1e9))
    Agent(waiting.state, session="next").send("SessionStart")
    later = ctx._memory.clock() + timedelta(hours=3)
    assert current_statuses(views.window_of(ctx).agents, later)[0].state == "waiting for approval"
    assert waiting.pending == APPROVAL


def test_a_wrapper_that_ends_with_each_hook_is_not_the_agent(agent, ctx, monkeypatch):
    for send in (lambda: agent.prompt("Clean up"), lambda: agent.ask("rm -rf build")):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as wrapper:
            monkeypatch.setattr(os, "getppid", lambda: wrapper.pid)
            send()
    assert ctx.recent_context()["pending_action"]["what"] == APPROVAL


def test_a_session_that_is_resumed_elsewhere_is_alive_again(waiting, ctx, process, monkeypatch):
    kill(process)
    monkeypatch.setattr(os, "getppid", os.getpid)
    waiting.prompt("Go on")
    assert ctx.recent_context()["agents"][0]["state"] == "working"


@pytest.mark.skipif(not os.path.exists("/bin/ps"), reason="It takes ps.")
def test_without_proc_the_process_is_asked_of_ps(agent, ctx, process, monkeypatch):
    monkeypatch.setattr("voice_context._base.processes._HAS_PROC", False)
    agent.prompt("Clean up")
    agent.ask("rm -rf build")
    assert ctx.recent_context()["pending_action"]["what"] == APPROVAL
    kill(process)
    assert ctx.recent_context()["pending_action"]["what"] == "Paste Draft A"


@pytest.mark.parametrize("ending", ["quit", "kill"])
@pytest.mark.parametrize(
    ("reply", "at_first"),
    [
        ("Added the store. Anything else?", "finished"),
        ("Added the store. Should I push it?", "waiting for an answer"),
        ("Tienda añadida. ¿Algo más?", "waiting for an answer"),
    ],
)
def test_leaving_after_the_turn_is_no_stop(agent, ctx, process, reply, at_first, ending):
    agent.prompt("Add the store")
    agent.stop(reply)
    (before,) = views.window_of(ctx).agents
    kill(process) if ending == "kill" else agent.send("SessionEnd")
    (after,) = current_statuses(views.window_of(ctx).agents, ctx._memory.clock())
    assert (before.state, after.state, after.since) == (at_first, "finished", before.since)


def test_a_quit_in_mid_work_is_a_stop(waiting, ctx):
    waiting.send("SessionEnd")
    assert ctx.recent_context()["agents"][0]["reason"] == "the session ended"
