"""A session's turns wait out a fault in the store, as a `LiveCall`'s do."""

import asyncio
from urllib.parse import urlsplit

import pytest

from tests.helpers.line import journal_locked
from tests.helpers.relay import UNUSED, eventually
from tests.helpers.sidecar import PATIENCE_SECONDS
from voice_context import InputError, RemoteContext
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
