"""The Python client, against a real sidecar."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest

from tests.files import events, names
from tests.relay import eventually
from tests.sidecar import as_command, in_process
from voice_context import InputError, RemoteContext, StoreError
from voice_context._sidecar.peer import SESSIONS
from voice_context._store.lock import file_lock
from voice_context.integrations import _bridge
from voice_context.integrations._bridge import Bridge


def client(sidecar, token="write", **options):
    options = {"read_seconds": 10, **options}
    return RemoteContext(sidecar.rpc_url, getattr(sidecar.tokens, token), **options)


def story(context, folder):
    (folder / "post.md").write_text("The boiler is broken")
    records = [
        context.add_draft("Landlord email", "About heating", folder / "post.md", source="test"),
        context.set_pending("Send it", "review", "the inbox"),
        context.clear_pending("cancelled"),
        context.close_draft("Landlord email"),
        context.add_result("Deployed", "task-1", key="once"),
        context.add_result("Again", key="once"),
    ]
    with pytest.raises(InputError, match="no draft named"):
        context.close_draft("Unknown")
    turn = context.add_turn("user", "Hello there", "call-9", "Ada")
    with context.session() as call, context.session(owner=False) as guest:
        block = call.injector.current_block("the landlord email")
        call.injector.confirm(block)
        return [
            [(each.type, each.status, each.fields, each.source) for each in records],
            (turn.text, turn.session, turn.speaker, context.clear_pending()),
            [(hit.type, hit.text, hit.status) for hit in context.search("boiler")],
            (block.text, call.injector.next_injection(), call.tools.declarations("gemini")),
            call.tools.call("expand_history", {"id": "Landlord email"})["text"],
            (guest.tools.names, guest.tools.call("recent_context"), guest.add_turn("user", "x")),
        ]


def test_it_behaves_as_a_local_context_does(ctx, tmp_path):
    with as_command(tmp_path / "far") as (_, sidecar), client(sidecar) as remote:
        told = story(remote, tmp_path)
    assert told == story(ctx, tmp_path)
    assert 'probably mean:\nDraft "Landlord email" (just now, closed' in told[3][0]


def test_it_outlives_the_sidecar_and_a_retried_write_records_once(ctx, state):
    with ThreadPoolExecutor() as pool:
        with as_command(state) as (process, sidecar):
            remote = client(sidecar)
            call = remote.session("call-1")
            remote.add_draft("Before")
            with file_lock(state / ".lock", 5):
                cut_off = pool.submit(call.add_turn, "user", "Said during the crash")
                assert names(call.tools.call("recent_context")) == ["Before"]
                process.kill()
                process.wait()
        assert list(call.tools.call("recent_context")) == ["error"]
        assert call.injector.next_injection() is None
        with as_command(state, port=None), remote:
            assert cut_off.result().session == "call-1"
            assert call.injector.next_injection().kind == "briefing"
    assert len(events(ctx, "turn")) == 1


async def test_a_write_whose_reply_is_lost_records_once(ctx, monkeypatch):
    from voice_context._sidecar.connection import Connection

    send, lost = Connection._send, []

    async def lose_the_first(self, text):
        if lost:
            return await send(self, text)
        lost.append(text)
        return await self._socket.close(1011)

    monkeypatch.setattr(Connection, "_send", lose_the_first)
    async with in_process(ctx) as sidecar:
        with client(sidecar) as remote:
            result = await remote.aio.add_result("Once")
    assert result.id in lost[0]
    assert len(events(ctx, "result")) == 1


async def test_a_sidecar_that_never_answers_costs_a_read_only_its_deadline():
    async with silent_sidecar() as url:
        with RemoteContext(url, "token", read_seconds=0.05, write_seconds=0.05) as remote:
            assert "no answer in 0.05 s" in (await remote.aio.recent_context())["error"]
            assert await Bridge(remote).block("the post") is None
            with pytest.raises(StoreError, match="cannot be reached"):
                await remote.aio.add_draft("A")


async def test_the_wrong_token_says_so(ctx):
    async with in_process(ctx) as sidecar:
        for token, reason in (("relay", "refused the token"), ("read", "needs the write token")):
            with client(sidecar, token) as remote, pytest.raises(StoreError, match=reason):
                await remote.aio.add_draft("A")


async def test_a_remote_list_is_compacted_and_nothing_is_lost(ctx):
    messages = [{"role": "user", "content": f"Message {n}. " + "word " * 400} for n in range(70)]
    async with in_process(ctx) as sidecar:
        with client(sidecar) as remote:
            bridge = Bridge(remote, compact=True)
            shorter = await bridge.compacted(messages)
            assert len(shorter) < 40
            assert await bridge.compacted(shorter) is shorter
            await eventually(lambda: any("Message 0." in hit.text for hit in ctx.search("0")))
            await bridge.aclose()


@asynccontextmanager
async def silent_sidecar():
    held = []
    async with await asyncio.start_server(lambda *pair: held.append(pair), "127.0.0.1") as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/rpc"
        for _, writer in held:
            writer.close()


async def test_calls_to_a_silent_sidecar_hold_up_nobody_else(ctx):
    ctx.set_pending("Paste the launch post")
    async with silent_sidecar() as url:
        with RemoteContext(url, "token", read_seconds=20, write_seconds=20) as remote:
            stuck = []
            for bridge in [Bridge(remote, compact=True) for _ in range(6)]:
                bridge.record("user", "Hello")
                waits = bridge.block("Hi"), bridge.call_tool("x", {}), bridge.compacted([])
                stuck += map(asyncio.create_task, (*waits, remote.aio.add_draft("A")))
            await asyncio.sleep(0.1)
            other = Bridge(ctx)
            other.record("user", "Good morning")
            assert await other.block("Good morning")
            await other.aclose()
            assert len(events(ctx, "turn")) == 1
        ended = await asyncio.gather(*stuck, return_exceptions=True)
    assert "closed" in str(ended[-1])


async def test_a_call_that_ends_during_an_outage_keeps_its_turns_in_order(ctx, monkeypatch):
    monkeypatch.setattr(_bridge, "_SLOW_SECONDS", 0.05)
    async with in_process(ctx) as sidecar:
        remote = client(sidecar)
    with remote:
        tasks, bridge = asyncio.all_tasks(), Bridge(remote)
        for number in range(5):
            bridge.record("user", f"Remark {number}")
        await bridge.aclose()
        left = asyncio.all_tasks() - tasks
        async with in_process(ctx, port=urlsplit(sidecar.rpc_url).port):
            await eventually(lambda: len(events(ctx, "turn")) == 5 and events(ctx, "session_ended"))
    assert [each.data["text"] for each in events(ctx, "turn")] == [f"Remark {n}" for n in range(5)]
    assert not left


@pytest.mark.parametrize("owner", [True, False])
async def test_a_session_outlives_another_of_the_same_name(ctx, owner):
    async with in_process(ctx) as sidecar:
        with client(sidecar) as remote:
            other, call = remote.session("room", owner=owner), remote.session("room")
            other.close()
            other.close()
            assert await call.add_turn_async("user", "Still here")


async def test_guests_do_not_use_up_the_sidecars_sessions(ctx):
    async with in_process(ctx) as sidecar:
        with client(sidecar) as remote:
            for _ in range(SESSIONS):
                remote.session(owner=False)
            assert await remote.session().add_turn_async("user", "Hello")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_client_made_before_a_fork_works_on_both_sides(ctx, state):
    code = """
import os, signal, sys
from voice_context import RemoteContext
remote = RemoteContext(*sys.argv[1:])
remote.add_result("Before")
if os.fork():
    os.wait()
signal.alarm(10)
remote.add_result(f"From {os.getpid()}")
"""
    with as_command(state) as (_, sidecar):
        command = [sys.executable, "-c", code, sidecar.rpc_url, sidecar.tokens.write]
        subprocess.run(command, check=True)
    assert len(events(ctx, "result")) == 3
