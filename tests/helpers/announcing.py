"""A context that announces, and a coding agent whose hooks go by the test's clock."""

import asyncio

import pytest

from tests.helpers.coding_agent import Agent
from tests.helpers.relay import A_FEW_LOOKS, settle, until_heard
from voice_context import VoiceContext


class TimedAgent(Agent):
    def __init__(self, state, clock, name="claude", session="s1", project="shop"):
        super().__init__(state, name, session, options=["--project", project])
        self.clock = clock

    def send(self, name, **fields):
        self.clock.advance(milliseconds=1)
        return super().send(name, **fields)

    def finish(self, reply="Added the cart page."):
        self.prompt("Add a cart page")
        self.shell("npm install left-pad")
        self.stop(reply)


@pytest.fixture
def ctx(state, clock):
    with VoiceContext(state, clock=clock, solo=True, announce=True) as context:
        yield context


@pytest.fixture
def agent(state, clock, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("voice_context._api.coding_agent.utc_now", clock)
    state.mkdir(exist_ok=True)
    return TimedAgent(state, clock)


def confirmed(ctx):
    told = (event.data for event in ctx._memory.store.events(0, 10_000))
    return [each for each in told if each.get("kind") == "announcement"]


async def waited(clock, check):
    """The first true value of `check()`, while the clock runs on in steps of a pause."""
    async with asyncio.timeout(20):
        while not (value := check()):
            clock.advance(seconds=2)
            await settle(0.05)
            await until_heard()
    return value


async def quietly(clock, **amount):
    """Let this much time pass, and give a `brisk` call the chance to speak."""
    await until_heard()
    await settle(0.05)
    clock.advance(**amount)
    await settle(A_FEW_LOOKS)
    await until_heard()
