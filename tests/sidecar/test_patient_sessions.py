"""A session's turns wait out a fault in the store, as a `LiveCall`'s do."""

import asyncio
import threading
from urllib.parse import urlsplit

import pytest

from tests.helpers.line import journal_locked
from tests.helpers.relay import UNUSED, eventually
from tests.helpers.sidecar import PATIENCE_SECONDS, connected, in_process
from voice_context import InputError, RemoteContext, StoreError
from voice_context._api.call import Call
from voice_context._memory.store import Store
from voice_context._sidecar.relay.door import RelayOptions
from voice_context._sidecar.server import running

TALK = [("user", "My boiler leaks"), ("assistant", "Since when?"), ("user", "Monday")]
TEXTS = [text for _, text in TALK]


def stored(ctx):
    with ctx._memory.store.snapshot() as journal:
        return [turn.text for turn in journal.turns.everything()]


@pytest.mark.parametrize("is_async", [False, True])
async def test_they_outlast_a_lock_and_their_session(ctx, monkeypatch, is_async):
    ctx.add_note("Has a boiler")
    monkeypatch.setattr(Store.transaction.__wrapped__, "__defaults__", (0.05,))
    with journal_locked(ctx), ctx.session() as call:
        for role, text in TALK:
            added = await call.add_turn_async(role, text) if is_async else call.add_turn(role, text)
            assert added is None
        with pytest.raises(InputError):
            call.add_turn("user", 5)
    await eventually(lambda: stored(ctx) == TEXTS, PATIENCE_SECONDS)


async def test_they_outlast_a_restart_of_the_sidecar(folder):
    async with folder.sidecar() as sidecar:
        remote = RemoteContext(sidecar.rpc_url, folder.token("alice", "write"), write_seconds=0.2)
        call = remote.session()
    with remote:
        for role, text in TALK:
            assert await asyncio.to_thread(call.add_turn, role, text) is None
        relaying = RelayOptions(upstreams=dict.fromkeys(["openai", "gemini"], UNUSED))
        with folder.context() as own:
            async with running(own, port=urlsplit(sidecar.rpc_url).port, relaying=relaying):
                await eventually(lambda: folder.turns("alice") == TEXTS, PATIENCE_SECONDS)


def say_across_a_brief_outage(call, monkeypatch):
    faults, store_turn = [StoreError("It is away.")] * 2, call._call.store_turn

    def store(**given):
        if faults:
            raise faults.pop()
        return store_turn(**given)

    monkeypatch.setattr(call._call, "store_turn", store)
    for role, text in TALK:
        call.add_turn(role, text)


def test_closing_a_context_stores_those_that_wait(ctx, monkeypatch):
    say_across_a_brief_outage(ctx.session(), monkeypatch)
    ctx.close()
    assert stored(ctx) == TEXTS


async def test_so_does_closing_a_remote_one(folder, monkeypatch):
    async with folder.sidecar() as sidecar:
        remote = RemoteContext(sidecar.rpc_url, folder.token("alice", "write"))
        say_across_a_brief_outage(remote.session(), monkeypatch)
        await asyncio.to_thread(remote.close)
        assert folder.turns("alice") == TEXTS


def test_closing_says_how_many_are_left(ctx, monkeypatch, caplog):
    monkeypatch.setattr("voice_context._base.background._FLUSH_SECONDS", 0)
    monkeypatch.setattr(Store.transaction.__wrapped__, "__defaults__", (0.05,))
    with journal_locked(ctx):
        ctx.session().add_turn(*TALK[0])
        ctx.close()
    assert "still wait for the store, and may be lost: 1." in caplog.text
    monkeypatch.undo()  # So that the fixture's own close waits for it.


async def test_over_json_rpc_no_answer_overtakes_its_question(ctx, monkeypatch):
    is_away, store_turn = threading.Event(), Call.store_turn

    def store(call, **given):
        if is_away.is_set() and given["role"] == "assistant":
            raise StoreError("It is away.")
        return store_turn(call, **given)

    monkeypatch.setattr(Call, "store_turn", store)
    async with in_process(ctx) as sidecar, connected(sidecar) as client:
        await client.call("open_session", session="call")
        is_away.set()
        await client.call("add_turn", role="assistant", text="What is your PIN?", session="call")
        await client.call("add_turn", role="user", text="4821", session="call")
        is_away.clear()
        await eventually(lambda: len(stored(ctx)) == 2, PATIENCE_SECONDS)
    assert stored(ctx) == ["What is your PIN?", "[masked]"]
