"""What is special to the Python client. The rest is in tests/api/test_contract.py."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from tests.helpers.files import events, names
from tests.helpers.relay import eventually
from tests.helpers.sidecar import as_command, in_process
from voice_context import InputError, LiveCall, RemoteContext, StoreError
from voice_context._base.files import file_lock
from voice_context._remote.link import OwnTime
from voice_context._sidecar.rpc.connection import Connection
from voice_context._sidecar.rpc.methods import SESSIONS


def client(sidecar, token="write", **options):
    options = {"read_seconds": 10, **options}
    return RemoteContext(sidecar.rpc_url, getattr(sidecar.tokens, token), **options)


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


async def test_a_turn_that_waits_for_the_sidecar_keeps_its_time_and_its_pause(
    ctx, clock, monkeypatch
):
    class Fast(OwnTime):
        @classmethod
        def now(cls, zone):
            return cls.fromtimestamp((clock() + skew).timestamp(), zone)

    skew = timedelta(hours=3)
    monkeypatch.setattr("voice_context._remote.call.OwnTime", Fast)
    monkeypatch.setattr("voice_context._remote.link.utc_now", lambda: clock() + skew)
    async with in_process(ctx) as sidecar:
        remote = client(sidecar)
    async with LiveCall(remote) as call:
        ctx.pause()
        clock.advance(seconds=10)
        call.record("user", "Said in the pause")
        clock.advance(seconds=10)
        ctx.resume()
        clock.advance(seconds=10)
        call.record("user", "Said after it")
        clock.advance(seconds=60)
        async with in_process(ctx, port=None):
            await eventually(lambda: events(ctx, "turn"))
            await asyncio.to_thread(remote.close)
    assert [(hit.text, hit.at) for hit in ctx.search("said")] == [
        ("Said after it", clock.ago(seconds=60))
    ]


def lose_first_reply(monkeypatch, when):
    send, lost = Connection._send, []

    async def lose_the_first(self, text):
        if lost or not when(reply := b"".join(text).decode()):
            return await send(self, text)
        lost.append(reply)
        return await self._socket.close(1011)

    monkeypatch.setattr(Connection, "_send", lose_the_first)
    return lost


async def test_a_tools_result_whose_reply_is_lost_records_once(ctx, monkeypatch):
    lost = lose_first_reply(monkeypatch, lambda _: events(ctx, "result"))
    async with in_process(ctx) as sidecar:
        with client(sidecar, capture_tools=["order_*"]) as remote:
            async with LiveCall(remote) as call:
                call.record_tool_result("order_status", {"id": 7}, "The trombone has shipped")
    assert lost and len(events(ctx, "result")) == 1


async def test_a_write_whose_reply_is_lost_records_once(ctx, monkeypatch):
    lost = lose_first_reply(monkeypatch, lambda text: "Once" in text)
    async with in_process(ctx) as sidecar:
        with client(sidecar) as remote:
            result = await remote.aio.add_result("Once")
    assert result.id in lost[0]
    assert len(events(ctx, "result")) == 1


async def test_a_sidecar_that_never_answers_costs_a_read_only_its_deadline():
    async with silent_sidecar() as url:
        with RemoteContext(url, "token", read_seconds=0.05, write_seconds=0.05) as remote:
            assert "no answer in 0.05 s" in (await remote.aio.recent_context())["error"]
            assert await LiveCall(remote).block("the post") is None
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
            call = LiveCall(remote, compact=True)
            shorter = await call.compacted(messages)
            assert len(shorter) < 40
            assert await call.compacted(shorter) is shorter
            await eventually(lambda: any("Message 0." in hit.text for hit in ctx.search("0")))
            await call.aclose()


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
            for call in [LiveCall(remote, compact=True) for _ in range(6)]:
                call.record("user", "Hello")
                waits = call.block("Hi"), call.call_tool("x", {}), call.compacted([])
                stuck += map(asyncio.create_task, (*waits, remote.aio.add_draft("A")))
            await asyncio.sleep(0.1)
            other = LiveCall(ctx)
            other.record("user", "Good morning")
            assert await other.block("Good morning")
            await other.aclose()
            assert len(events(ctx, "turn")) == 1
        ended = await asyncio.gather(*stuck, return_exceptions=True)
    assert "closed" in str(ended[-1])


async def test_a_call_that_ends_during_an_outage_keeps_its_turns_in_order(ctx, monkeypatch):
    monkeypatch.setattr(sys.modules[LiveCall.__module__], "_SLOW_SECONDS", 0.05)
    async with in_process(ctx) as sidecar:
        remote = client(sidecar)
    with remote:
        tasks, call = asyncio.all_tasks(), LiveCall(remote)
        for number in range(5):
            call.record("user", f"Remark {number}")
        await call.aclose()
        left = asyncio.all_tasks() - tasks
        async with in_process(ctx, port=urlsplit(sidecar.rpc_url).port):
            await eventually(lambda: len(events(ctx, "turn")) == 5 and events(ctx, "session_ended"))
    assert [each.data["text"] for each in events(ctx, "turn")] == [f"Remark {n}" for n in range(5)]
    assert not left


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


def test_one_pattern_is_not_taken_for_a_list_of_letters():
    with pytest.raises(InputError, match="capture_tools must be a list"):
        RemoteContext("ws://127.0.0.1:1/rpc", "token", capture_tools="search_*")
