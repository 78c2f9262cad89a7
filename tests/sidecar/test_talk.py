"""`talk` without a browser: which model and key it uses, and who may spend that key."""

import json
import time
from contextlib import asynccontextmanager
from urllib.parse import urljoin

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.helpers import cli
from tests.helpers.relay import UNUSED, eventually, relay
from tests.helpers.standins.openai import KEY
from voice_context._providers.registry import OPENAI_REALTIME
from voice_context._sidecar.files import load_signer
from voice_context._sidecar.talk import TalkOptions

NO_KEYS = {"OPENAI_API_KEY": "", "GEMINI_API_KEY": "", "GOOGLE_API_KEY": ""}
BOTH = [f"--upstream-{name}=ws://127.0.0.1:9" for name in ("openai", "gemini")]


@asynccontextmanager
async def talking(ctx, upstream=UNUSED, key=KEY):
    options = TalkOptions(protocol=OPENAI_REALTIME, model="gpt-realtime-2.1", key=key)
    async with relay(ctx, openai=upstream, inject=True, talking=options) as sidecar:
        yield sidecar, options


def page_of(sidecar, token, **options):
    return connect(urljoin(sidecar.rpc_url, f"/talk?token={token}&call=c1"), proxy=None, **options)


async def test_only_the_sidecars_own_write_token_spends_the_key(ctx, state, provider):
    async with talking(ctx, provider.url) as (sidecar, _):
        signer, tokens = load_signer(state, None), sidecar.tokens
        signed = [signer.issue(person, "write", time.time() + 600) for person in ("ana", None)]
        for token in ("", "wrong", tokens.read, tokens.relay, *signed):
            with pytest.raises(InvalidStatus, match=r"40[13]"):
                await page_of(sidecar, token)
        with pytest.raises(InvalidStatus, match="403"):
            await page_of(sidecar, tokens.write, origin="https://example.com")
        assert provider.requests == []

        with pytest.raises(InvalidStatus, match="401"):  # Another app must bring its own.
            await connect(f"{sidecar.openai_url}/realtime", proxy=None)
        async with page_of(sidecar, tokens.write, additional_headers={"Cookie": "a=b"}) as page:
            assert json.loads(await page.recv())["type"] == "session.created"
    request = provider.requests[-1]
    assert request.path == "/v1/realtime?model=gpt-realtime-2.1"
    assert "Cookie" not in request.headers


async def test_serve_spends_no_key(ctx, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    async with relay(ctx, openai=provider.url) as sidecar:
        with pytest.raises(InvalidStatus, match="404"):
            await page_of(sidecar, sidecar.tokens.write)
    assert provider.requests == []


@pytest.mark.parametrize("when", ["at the handshake", "in the call"])
async def test_a_server_that_quotes_the_key_does_not_give_it_to_the_page(ctx, when):
    def admit(socket, request):
        said = json.dumps({"error": {"message": f"Bad: {request.headers['Authorization']}"}})
        return socket.respond(401, said) if when == "at the handshake" else None

    async def handle(socket):
        said = f"Bad: {socket.request.headers['Authorization']}"
        await socket.send(json.dumps({"type": "error", "error": {"message": said}}))
        await socket.send(said.encode())
        await socket.close(1008, said)

    seen = []
    async with serve(handle, "127.0.0.1", 0, process_request=admit) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with talking(ctx, url) as (sidecar, _):
            page = await page_of(sidecar, sidecar.tokens.write)
            try:
                while True:
                    seen.append(await page.recv())
            except ConnectionClosed as closed:
                seen.append(closed.rcvd.reason)
    assert str(seen).count("Bad: Bearer (key)") == (1 if when == "at the handshake" else 3)
    assert KEY not in str(seen)


async def test_a_close_after_a_reply_is_not_blamed_on_the_briefing(ctx, provider):
    ctx.add_draft("Spring launch")
    provider.model = lambda window: "Okay."
    async with talking(ctx, provider.url) as (sidecar, _):
        for index in range(3):
            async with page_of(sidecar, sidecar.tokens.write) as page:
                call = await provider.call(index)
                await eventually(lambda call=call: call.injections)
                call.say("Hello")
                while json.loads(await page.recv())["type"] != "response.done":
                    pass
                call.close(1011)
                await page.wait_closed()
    assert all("Spring launch" in call.injections[0] for call in provider.calls)


async def test_the_address_given_to_the_browser_works_once(ctx):
    async with talking(ctx) as (sidecar, options), httpx.AsyncClient(trust_env=False) as web:
        tickets = ("guess", "é", options.ticket, options.ticket)
        replies = [await web.get(urljoin(sidecar.url, f"/talk/{each}")) for each in tickets]
    given = [sidecar.tokens.write in reply.headers["location"] for reply in replies]
    assert given == [False, False, True, False]


@pytest.mark.parametrize(
    ("keys", "arguments", "model", "key"),
    [
        ({"OPENAI_API_KEY": "a", "GEMINI_API_KEY": "b"}, BOTH, "gpt-realtime", "in OPENAI_API_KEY"),
        ({"OPENAI_API_KEY": " ", "GOOGLE_API_KEY": "b\n"}, BOTH, "gemini-3", "in GOOGLE_API_KEY"),
        ({"OPENAI_API_KEY": "a"}, [*BOTH, "--model=gemini-4-live"], "gemini-4", "with no key"),
        ({"GEMINI_API_KEY": "b"}, [BOTH[0], "--model=mine"], "mine", "with no key"),
        ({"OPENAI_API_KEY": "a"}, [f"--upstream-openai={UNUSED}"], "gpt", "without OPENAI_API_KEY"),
    ],
)
def test_the_model_and_the_key_that_are_chosen(state, keys, arguments, model, key):
    arguments = ["talk", "--dir", state, "--port=0", "--no-browser", *arguments]
    with cli.running(*arguments, env=NO_KEYS | keys) as talk:
        line = next(line for line in talk.stdout if line.startswith("  Model"))
    assert line.split()[1].startswith(model)
    assert key in line


@pytest.mark.parametrize(
    ("keys", "arguments", "advice"),
    [
        ({}, [], "Set OPENAI_API_KEY or GEMINI_API_KEY to yours. To use a local server"),
        ({"OPENAI_API_KEY": "a"}, ["--model=gemini-4-live"], "Set GEMINI_API_KEY"),
        ({"OPENAI_API_KEY": "“secret”"}, BOTH, "OPENAI_API_KEY has a space or other odd"),
        ({}, ["--upstream-openai=localhost:8765"], "takes a scheme and a host"),
        ({}, [*BOTH, "--hang-up-minutes=nan"], "--hang-up-minutes takes a number above 0"),
    ],
)
def test_what_is_missing_is_named_before_anything_starts(state, keys, arguments, advice):
    done = cli.run("talk", "--dir", state, "--no-browser", *arguments, env=NO_KEYS | keys, status=1)
    assert advice in done.stderr
    assert "secret" not in done.stderr
    assert not state.exists()
