"""A sidecar that is told to stop."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.helpers.chat import Conversation, Held, assistant, post, user, words_of
from tests.helpers.cli import run
from tests.helpers.line import get
from tests.helpers.people import answer_to, calling, relay_refusal
from tests.helpers.relay import eventually, relay, settle
from tests.helpers.sidecar import PATIENCE_SECONDS, as_command, connected, in_process, request
from tests.sidecar.test_relay_openai import turns
from voice_context import LiveCall, RemoteContext, VoiceContext

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


def serving(state, provider, *arguments):
    upstreams = ("--upstream-openai", provider.url, "--upstream-gemini", provider.url)
    return as_command(state, "--solo", *upstreams, *arguments)


async def until_unready(sidecar):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while (await get(sidecar, "/readyz")).status_code != 503:
            await asyncio.sleep(0.02)


async def status_of(process):
    return await asyncio.to_thread(process.wait, PATIENCE_SECONDS)


def said(state):
    with VoiceContext(state) as context:
        return [text for role, text, _ in turns(context) if role == "user"]


@asynccontextmanager
async def stoppable(ctx, **options):
    """A sidecar in this process, and a function that begins its drain and gives its end."""
    started, stop, at_once = asyncio.Future(), asyncio.Event(), asyncio.Event()

    async def serve():
        async with relay(ctx, drain_seconds=600, at_once=at_once, **options) as sidecar:
            started.set_result(sidecar)
            await stop.wait()

    async def drain():
        stop.set()
        await until_unready(started.result())
        return serving

    serving = asyncio.create_task(serve())
    try:
        yield await asyncio.wait_for(started, PATIENCE_SECONDS), drain
    finally:
        at_once.set()
        stop.set()
        await serving


@posix_only
async def test_sigterm_lets_a_live_call_finish_and_takes_no_other(state, provider):
    with serving(state, provider) as (process, sidecar):
        async with calling(sidecar, provider, sidecar.tokens.relay) as app:
            await answer_to(app, "Before the deploy")
            process.terminate()
            await until_unready(sidecar)
            assert (await get(sidecar, "/healthz")).status_code == 200
            refusal = await relay_refusal(sidecar, sidecar.tokens.relay)
            assert refusal == (503, "The sidecar is stopping.\n")
            await answer_to(app, "During the deploy")
        assert await status_of(process) == 0
    assert said(state) == ["Before the deploy", "During the deploy"]


@posix_only
@pytest.mark.parametrize(
    ("seconds", "signals"),
    [
        ("0.3", [signal.SIGTERM]),
        ("600", [signal.SIGTERM, signal.SIGTERM]),
        ("600", [signal.SIGTERM, signal.SIGINT]),
        ("600", [signal.SIGINT]),
    ],
)
async def test_the_limit_a_second_signal_or_ctrl_c_ends_the_call(state, provider, seconds, signals):
    with serving(state, provider, "--drain-seconds", seconds) as (process, sidecar):
        async with calling(sidecar, provider, sidecar.tokens.relay) as app:
            await answer_to(app, "My last words")
            for number in signals[:-1]:
                process.send_signal(number)
                await until_unready(sidecar)
            process.send_signal(signals[-1])
            with pytest.raises(ConnectionClosed) as closed:
                await app.until("nothing")
        assert closed.value.rcvd.code == 1001
        assert await status_of(process) == 0
        assert "end=stopped" in process.stderr.read()
    assert said(state) == ["My last words"]


@pytest.mark.parametrize("seconds", ["-1", "nan"])
def test_a_drain_needs_a_length(state, seconds):
    failure = run("serve", "--dir", state, "--drain-seconds", seconds, status=1)
    assert "--drain-seconds must be 0 or more" in failure.stderr


async def test_a_chat_call_goes_on_until_it_is_quiet(ctx, clock, model):
    async with stoppable(ctx, chat=model.url) as (sidecar, drain):
        call = Conversation(sidecar.chat_url, headers={"Voice-Context-Call": "live"})
        await call.say("I have a question about my boiler")
        stopped = await drain()
        assert (await post(sidecar.chat_url, [user("Hello, I am new")])).status_code == 503
        await call.say("It rattles at night")
        # One that began on another sidecar would end on a refusal.
        moved = [user("About my roof"), assistant("Yes?"), user("It leaks")]
        assert words_of(await post(sidecar.chat_url, moved))
        assert not stopped.done()
        model.replies.append(held := Held("One moment,", " please."))
        clock.advance(seconds=20)
        moved += [assistant("Okay."), user("Above the stairs")]
        asking = asyncio.create_task(post(sidecar.chat_url, moved))
        await held.begun.wait()
        clock.advance(seconds=11)
        # Its own call has ended, so it only finishes the reply that is under way.
        async with asyncio.timeout(PATIENCE_SECONDS):
            while (await post(sidecar.chat_url, moved[:3])).status_code != 503:
                await asyncio.sleep(0.05)
        held.go.set()
        assert words_of(await asking) == "One moment, please."
        await eventually(stopped.done)
    assert {"It rattles at night", "It leaks"} <= {text for _, text, _ in turns(ctx)}


async def test_a_reply_that_is_being_streamed_is_finished(folder, model):
    model.replies.append(held := Held("One moment,", " please."))
    with folder.context() as own:  # The request names nobody, so it is of no call.
        async with stoppable(own, chat=model.url) as (sidecar, drain):
            asking = asyncio.create_task(post(sidecar.chat_url, [user("Are you open?")]))
            await held.begun.wait()
            stopped = await drain()
            await settle()
            assert not stopped.done()
            held.go.set()
            assert words_of(await asking) == "One moment, please."
            await eventually(stopped.done)


async def test_a_session_is_waited_for_but_a_connection_is_not(ctx):
    async with stoppable(ctx) as (sidecar, drain), connected(sidecar) as client:
        await client.call("open_session", session="live")
        stopped = await drain()
        assert (await client.error_of("open_session"))["code"] == -32002
        attaching = request("attach", 1, call_id="rtc_1", api_key="dummy")
        async with httpx.AsyncClient(trust_env=False) as http:
            url = sidecar.rpc_url.replace("ws", "http", 1)
            refusal = await http.post(url, params={"token": sidecar.tokens.write}, json=attaching)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (503, -32002)
        await client.call("add_turn", role="user", text="Still here", session="live")
        await client.call("close_session", session="live")
        await eventually(stopped.done)
    assert [text for _, text, _ in turns(ctx)] == ["Still here"]


async def test_a_remote_contexts_new_call_gets_memory_from_the_next_sidecar(ctx):
    ctx.set_pending("Confirm the dentist")
    async with stoppable(ctx) as (sidecar, drain):
        remote = RemoteContext(sidecar.rpc_url, sidecar.tokens.write, read_seconds=5)
        first = LiveCall(remote)
        assert await first.block()
        stopped = await drain()
        second = LiveCall(remote)
        await eventually(stopped.done)  # Both have left, to connect anew.
    async with in_process(ctx, port=urlsplit(sidecar.rpc_url).port):
        for call in (first, second):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not (block := await call.block()):
                    await asyncio.sleep(0.05)
            assert "dentist" in block.text
            await call.aclose()
        await asyncio.to_thread(remote.close)


@posix_only
def test_the_rolling_restart_example(postgres, tmp_path):
    if not (shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed.")
    example = [sys.executable, ROOT / "examples/fleet/rolling_restart.py"]
    env = os.environ | {"VOICE_CONTEXT_DATABASE": postgres.new_database()}
    ran = subprocess.run(example, env=env, cwd=tmp_path, text=True, capture_output=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "Sidecar 2 has restarted." in ran.stdout and "0 lost, 0 stored twice" in ran.stdout
