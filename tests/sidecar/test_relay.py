"""What the relay does for any protocol: pass through, refuse, and keep secrets."""

import asyncio
import json
import logging
import ssl
from contextlib import asynccontextmanager, closing

import httpx
import pytest
from cryptography import x509
from starlette.responses import StreamingResponse
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.helpers.files import events, everything_on_disk
from tests.helpers.relay import eventually, relay
from tests.helpers.sidecar import as_command, in_process
from voice_context import InputError
from voice_context._providers.gemini import GeminiLive
from voice_context._sidecar import calls
from voice_context._sidecar.listener import Listener

LIVE = "/ws/google.ai.generativelanguage.v1.GenerativeService.BidiGenerateContent"


async def echo(socket):
    async for frame in socket:
        await socket.send(frame)


@asynccontextmanager
async def through(ctx, handler=echo, **options):
    """Yield the sidecar, and a plain Gemini URL that leads to `handler`."""
    async with serve(handler, "127.0.0.1", 0, max_size=None, **options) as server:
        upstream = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with relay(ctx, gemini=upstream, openai=upstream, inject=True) as sidecar:
            yield sidecar, sidecar.gemini_js_url.replace("http", "ws", 1) + LIVE


@pytest.mark.real_deadlines
@pytest.mark.parametrize("provider", ["gemini", "openai"])
async def test_other_frames_pass_byte_for_byte(ctx, provider):
    frames = ['{ "z":1.0,\n"a":"\\u00e9"}', b'{"x": 1}', "not json", b"\xff\x00", "", "[]", "null"]
    frames += ['{"type": 5, "serverContent": 7, "toolCall": 1}', "A" * 10_000_000]
    async with through(ctx) as (sidecar, url):
        url = url if provider == "gemini" else sidecar.openai_url + "/realtime"
        async with connect(url, max_size=None) as app:
            for frame in frames:
                await app.send(frame)
                assert await app.recv() == frame


async def test_calls_that_come_at_once_keep_to_the_limit(ctx, monkeypatch):
    monkeypatch.setitem(calls.MOST, "relay", 3)
    async with through(ctx) as (_, url):
        apps = await asyncio.gather(*(connect(url) for _ in range(8)), return_exceptions=True)
        refused = [each.response.status_code for each in apps if isinstance(each, InvalidStatus)]
        await asyncio.gather(*(each.close() for each in apps if not isinstance(each, Exception)))
    assert refused == [503] * 5


async def test_the_handshake_passes_and_no_credential_is_kept(ctx, state, caplog):
    caplog.set_level(logging.DEBUG, "voice_context")
    seen = []

    async def provider(socket):
        seen.append(socket.request)

    async with through(ctx, provider, subprotocols=["realtime"]) as (sidecar, url):
        offered = ["insecure-key.SUBPROTOCOL-KEY", "realtime"]
        headers = {"Authorization": "Bearer HEADER-KEY"}
        async with connect(
            url + "/a%2Fb?key=QUERY-KEY&x=%20", subprotocols=offered, additional_headers=headers
        ) as app:
            assert app.subprotocol == "realtime"
    assert seen[0].path == LIVE + "/a%2Fb?key=QUERY-KEY&x=%20"
    assert seen[0].headers["Authorization"] == "Bearer HEADER-KEY"
    assert sidecar.tokens.relay not in str(seen[0])
    ctx.close()
    assert b"-KEY" not in everything_on_disk(state)
    assert "-KEY" not in caplog.text
    assert sidecar.tokens.relay not in caplog.text


@pytest.mark.parametrize("code", [1000, 1008, 1011, 4001, 1005, 1006])
@pytest.mark.parametrize("closer", ["app", "provider"])
async def test_a_close_reaches_the_other_side_as_it_was(ctx, code, closer):
    heard = []

    async def end(socket, side):
        if side == closer:
            await socket.send("last words")
            if code == 1006:
                socket.transport.close()
            else:
                await (socket.close(None) if code == 1005 else socket.close(code, "why"))
            return
        heard.append(await socket.recv())
        with pytest.raises(ConnectionClosed):
            await socket.recv()
        heard.append((socket.close_code, socket.close_reason))

    async with through(ctx, lambda socket: end(socket, "provider")) as (_, url):
        await end(await connect(url), "app")
        await eventually(lambda: len(heard) == 2)
    assert heard == ["last words", (code, "" if code in (1005, 1006) else "why")]


@pytest.mark.parametrize("status", [401, 429, 302])
async def test_a_refusal_stays_a_refusal_and_a_redirect_is_not_followed(ctx, status):
    paths = []

    def refuse(socket, request):
        paths.append(request.path)
        response = socket.respond(status, "No, thank you")
        response.headers["Location"] = "/elsewhere"
        return response

    class Unfollowing(connect):
        def process_redirect(self, exc):
            return exc

    async with through(ctx, process_request=refuse) as (_, url):
        with pytest.raises(InvalidStatus) as refusal:
            await Unfollowing(url)
    assert (refusal.value.response.status_code, paths) == (status, [LIVE])
    assert refusal.value.response.body == b"No, thank you"
    (problem,) = events(ctx, "problem")
    assert f"HTTP {status}" in problem.data["message"] and "thank you" not in str(events(ctx))


async def test_only_the_relay_token_opens_it(ctx):
    async with through(ctx) as (sidecar, url):
        for token in (sidecar.tokens.write, "", "é"):
            with pytest.raises(InvalidStatus, match="403"):
                await connect(url.replace(sidecar.tokens.relay, token))
        with pytest.raises(InvalidStatus, match="403"):
            await connect(url, origin="http://localhost:3000")


async def test_an_allowed_origin_gets_in(ctx):
    async with (
        relay(ctx, origins=["http://localhost:3000"]) as sidecar,
        httpx.AsyncClient() as http,
    ):
        answer = await http.get(sidecar.url, headers={"Origin": "http://localhost:3000"})
    assert answer.status_code == 200


async def test_an_upstream_that_is_down_is_a_502(ctx):
    with closing(Listener("127.0.0.1", 0)) as unused:
        upstream = unused.url("ws", "")
    async with relay(ctx, openai=upstream) as sidecar:
        with pytest.raises(InvalidStatus, match="502"):
            await connect(sidecar.openai_url + "/realtime")


@pytest.mark.parametrize(
    "url", ["example.com", "https://example.com/v1", "https://u:p@example.com"]
)
async def test_an_upstream_is_a_scheme_and_a_host(ctx, url):
    with pytest.raises(InputError, match="--upstream-openai takes a scheme and a host"):
        async with relay(ctx, openai=url):
            pass


async def test_a_reader_that_stalls_slows_its_sender_and_loses_nothing(ctx):
    sent = []

    async def flood(socket):
        for n in range(400):
            await socket.send(n.to_bytes(2) * 125_000)
            sent.append(n)

    async with through(ctx, flood) as (_, url), connect(url, max_queue=1) as app:
        await asyncio.sleep(0.5)
        assert len(sent) < 300
        assert [int.from_bytes(frame[:2]) async for frame in app] == list(range(400))


async def test_a_bug_of_ours_does_not_end_the_call(ctx, monkeypatch):
    def broken(*arguments):
        raise KeyError("a frame's text")

    for name in ("from_app", "from_provider", "tick", "release", "finish"):
        monkeypatch.setattr(GeminiLive, name, broken)
    async with through(ctx) as (_, url), connect(url) as app:
        for frame in ('{"setup": {}}', "again"):
            await app.send(frame)
            assert await app.recv() == frame
    assert [event.data["message"] for event in events(ctx, "problem")] == [
        "The relay went on without memory: it met a KeyError."
    ]


async def test_rest_calls_are_streamed_and_unrecorded(ctx):
    first_arrived = asyncio.Event()

    async def provider(scope, receive, send):
        async def chunks():
            yield body + b" " + scope["raw_path"] + b"?" + scope["query_string"]
            await first_arrived.wait()
            yield dict(scope["headers"])[b"authorization"]

        body = b""
        while body != b"hello":
            body += (await receive())["body"]
        await StreamingResponse(chunks(), 201, {"x-request-id": "r1"})(scope, receive, send)

    with closing(Listener("127.0.0.1", 0)) as upstream:
        async with (
            upstream.serving(provider, ()),
            relay(ctx, openai=upstream.url("http", "")) as sidecar,
            httpx.AsyncClient(headers={"Authorization": "Bearer key"}) as http,
            http.stream("POST", sidecar.openai_base_url + "/files?a=b", content=b"hello") as answer,
        ):
            chunks = answer.aiter_raw()
            assert await anext(chunks) == b"hello /v1/files?a=b"
            first_arrived.set()
            assert await anext(chunks) == b"Bearer key"
            assert (answer.status_code, answer.headers["x-request-id"]) == (201, "r1")
    assert events(ctx) == []


async def test_the_certificate_is_a_lasting_leaf(ctx, state):
    async with in_process(ctx) as first:
        trusted = (state / first.ca_file).read_bytes()
    async with in_process(ctx, port=None) as second:
        tls = ssl.create_default_context(cadata=trusted.decode("ascii", "ignore"))
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        async with httpx.AsyncClient(verify=tls) as http:
            assert (await http.get(second.gemini_url.partition("/relay")[0])).status_code == 401
    assert second.gemini_url == first.gemini_url
    extensions = x509.load_pem_x509_certificate(trusted).extensions
    assert not extensions.get_extension_for_class(x509.BasicConstraints).value.ca


async def test_stopping_closes_calls_with_1001(ctx):
    async with through(ctx) as (_, url):
        app = await connect(url)
    await app.wait_closed()
    assert app.close_code == 1001
    assert [event.kind for event in events(ctx)] == ["session_started", "session_ended"]


def test_serve_says_what_it_records_and_logs_no_token(state):
    with as_command(state, "--transcribe", "--solo") as (process, sidecar):
        assert json.loads((state / "sidecar.json").read_text())["gemini_url"].startswith("https:")
        process.terminate()
        printed = process.stdout.read() + process.stderr.read()
    for phrase in ("may bill", "journal.sqlite3", "the owner", "websocket_base_url=", "baseUrl"):
        assert phrase in printed
    assert sidecar.tokens.relay not in printed


async def test_a_socket_that_we_do_not_know_passes_and_is_reported(ctx):
    async with through(ctx) as (sidecar, _), connect(sidecar.openai_url + "/responses") as app:
        await app.send(frame := '{"type": "session.update", "session": {"tools": []}}')
        assert await app.recv() == frame
    (problem,) = await eventually(lambda: events(ctx, "problem"))
    assert "without memory" in problem.data["message"]
