"""Large messages pass whole and keep their memory, and no step of the way parses much of one."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx
import orjson
import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.helpers.relay import eventually, relay
from voice_context import InputError
from voice_context._base.large_json import READ_BYTES
from voice_context._base.limits import FRAME_VALUES
from voice_context._base.times import utc_now
from voice_context._remote.link import _encode
from voice_context._sidecar.chat.request import ChatRequest
from voice_context._sidecar.files import CA_FILE, loopback_tls

IMAGE = "data:image/png;base64," + "QUJD" * 800_000
INSTRUCTIONS = "Sé breve 😀. " * 150_000
TOOLS = [{"type": "function", "name": f"t{n}", "parameters": {"a": [1] * 9}} for n in range(5_000)]
LISTS = b"[]," * 500_000 + b"0"


@pytest.fixture(autouse=True)
def only_small_parses(monkeypatch):
    """The C parser holds the GIL, and so everyone's audio, for as long as it takes."""
    loads, too_much = orjson.loads, []

    def watched(data):
        lists = data.count("[" if isinstance(data, str) else b"[")
        if len(data) > 1.1 * READ_BYTES or lists > FRAME_VALUES:
            too_much.append(len(data))
        return loads(data)

    monkeypatch.setattr(orjson, "loads", watched)
    yield
    assert not too_much


@asynccontextmanager
async def call(ctx, path, greeting=None):
    """The app's socket and the provider's."""
    providers = asyncio.Queue()

    async def take(socket):
        providers.put_nowait(socket)
        if greeting:
            await socket.send(json.dumps(greeting))
        await socket.wait_closed()

    async with serve(take, "127.0.0.1", 0, max_size=None) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with relay(ctx, openai=url, gemini=url, inject=True) as sidecar:
            root = sidecar.openai_url.removesuffix("/openai/v1").replace("http", "ws", 1)
            async with connect(root + path, max_size=None) as app:
                yield app, await providers.get()


@asynccontextmanager
async def realtime(ctx):
    created = {"type": "session.created", "session": {"object": "realtime.session"}}
    async with call(ctx, "/openai/v1/realtime", created) as (app, provider):
        await app.recv()
        yield app, provider


async def next_large(socket):
    while len(frame := await socket.recv()) < 100_000:
        pass
    return frame


def problems(ctx):
    ctx._memory.activity.flush()
    return {e.data["code"] for e in ctx._memory.store.events(0, 500) if e.kind == "problem"}


@pytest.mark.parametrize(
    "path", ["/openai/v1/realtime", "/openai/v1/live/sessions", "/gemini/ws/BidiGenerateContent"]
)
async def test_frames_pass_whole_and_in_order_both_ways(ctx, path):
    lists, text = b'{"a":[%b]}' % LISTS, json.dumps({"text": INSTRUCTIONS}, ensure_ascii=False)
    frames = [lists.decode(), "{}", text, lists, bytes(range(256)) * 9_000, "é" * 700_000, "{}"]
    async with call(ctx, path) as (app, provider):
        for sender, receiver in ((provider, app), (app, provider)):

            async def send(sender=sender):
                for frame in frames:
                    await sender.send(frame)
                await sender.send(text[at : at + 9_999] for at in range(0, len(text), 9_999))

            sending = asyncio.create_task(send())
            is_same = [await receiver.recv() == frame for frame in [*frames, text]]
            await sending
            assert all(is_same)
        await eventually(lambda: "too_large" in problems(ctx))


async def test_a_turn_typed_beside_an_image_is_recorded(ctx):
    content = [{"type": "input_image", "image_url": IMAGE}, {"text": "What bird is this?"}]
    item = {"id": "i", "role": "user", "content": content}
    async with realtime(ctx) as (app, provider):
        await provider.send(added := json.dumps({"type": "conversation.item.added", "item": item}))
        await provider.send('{"type": "response.created", "response": {"id": "r"}}')
        assert await app.recv() == added
        await eventually(lambda: ctx.search("bird"))
    assert "too_large" not in problems(ctx)


async def test_a_large_update_gets_our_tools_and_the_apps_own_can_be_sent_again(ctx):
    session = {"instructions": INSTRUCTIONS, "tools": TOOLS}
    async with realtime(ctx) as (app, provider):
        await app.send(json.dumps({"type": "session.update", "session": session}))
        got = json.loads(await next_large(provider))["session"]
        assert got["instructions"] == INSTRUCTIONS and got["tools"][:5_000] == TOOLS
        assert "recent_context" in [tool["name"] for tool in got["tools"][5_000:]]
        await app.send('{"type": "response.create", "response": {"conversation": "none"}}')
        assert json.loads(await next_large(provider))["response"]["tools"] == TOOLS


async def test_a_large_gemini_setup_gets_our_tools_and_briefing(ctx):
    ctx.add_draft("Reply to Dana")
    setup = {"model": "gemini-live-1", "systemInstruction": INSTRUCTIONS}
    async with call(ctx, "/gemini/ws/BidiGenerateContent") as (app, provider):
        await app.send(json.dumps({"setup": setup | {"tools": [{"functionDeclarations": TOOLS}]}}))
        got = json.loads(await provider.recv())["setup"]
    theirs, ours = (part["text"] for part in got["systemInstruction"]["parts"])
    functions = got["tools"][0]["functionDeclarations"]
    assert theirs == INSTRUCTIONS and "Reply to Dana" in ours
    assert functions[:5_000] == TOOLS and "recent_context" in str(functions[5_000:])


@pytest.mark.parametrize("type", ["application/json", "text/event-stream"])
async def test_a_large_chat_keeps_its_block_and_its_turn_and_loses_a_platforms_fields(ctx, type):
    ctx.add_draft("Reply to Dana")
    said = {"content": "A heron.", "audio": {"data": IMAGE}}
    choice = {"message": said, "delta": said, "finish_reason": "stop"}
    reply = ("{}" if "json" in type else "data: {}\n\n").format(json.dumps({"choices": [choice]}))
    asked = []

    async def model(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        size = int(head.partition(b"content-length:")[2].split()[0])
        asked.append(json.loads(await reader.readexactly(size)))
        writer.write(f"HTTP/1.1 200 OK\r\nContent-Type: {type}\r\n\r\n{reply}".encode())
        await writer.drain()
        writer.close()

    results = [{"role": "tool", "content": f"{n} " * 40} for n in range(12_000)]
    last = {"role": "user", "content": [{"image_url": {"url": IMAGE}}, {"text": "What bird?"}]}
    body = {"user_id": "7", "messages": [*({**each, "time": 1} for each in results), last]}
    async with await asyncio.start_server(model, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with relay(ctx, chat=url) as sidecar, httpx.AsyncClient(timeout=60) as client:
            answer = await client.post(f"{sidecar.chat_url}/chat/completions", json=body)
            assert answer.text == reply
            await eventually(lambda: ctx.search("heron") and ctx.search("bird"))
    [*history, newest] = asked[0].pop("messages")
    assert asked == [{}] and history == results and newest["content"][1:] == last["content"]
    assert "Reply to Dana" in newest["content"][0]["text"]


async def test_a_question_before_many_tool_results_gets_the_block_and_is_recorded():
    history = [{"role": "system", "content": "Be brief."}]
    for question in ("Which heron is it?", "And which egret?"):
        history.append({"role": "user", "content": question})
        history += [{"role": "tool", "content": f"{n} " * 7_000} for n in range(70)]
    connection = SimpleNamespace(query_params={}, headers={})
    request = await ChatRequest.read(connection, orjson.dumps({"messages": history}))
    assert [each.text for each in request.talk] == ["Which heron is it?", "And which egret?"]
    sent = json.loads(b"".join(await request.forwarded("A block", is_for_openai=False)))
    history[72]["content"] = "A block\n\nAnd which egret?"
    assert sent == {"messages": history}


@pytest.mark.parametrize("ending", ["at once", "never"])
async def test_a_providers_last_frames_and_close_arrive_whenever_it_ends_tls(
    ctx, tmp_path, monkeypatch, ending
):
    async def take(socket):
        for number in range(300):
            socket.protocol.send_text(b'{"n": %d}' % number)
        socket.protocol.send_close(4008, "Over")
        socket.transport.write(b"".join(socket.protocol.data_to_send()))
        if ending == "at once":
            socket.transport.close()
        else:
            socket.transport.pause_reading()
            await has_heard.wait()
            socket.transport.abort()

    tls, has_heard = loopback_tls(tmp_path, utc_now(), rotate=False), asyncio.Event()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / CA_FILE))
    async with serve(take, "127.0.0.1", 0, ssl=tls) as server:
        url, heard = f"wss://127.0.0.1:{server.sockets[0].getsockname()[1]}", []
        async with relay(ctx, openai=url) as sidecar, connect(f"{sidecar.openai_url}/other") as app:
            with pytest.raises(ConnectionClosed) as closed:
                async with asyncio.timeout(15):  # Less than a keepalive would take.
                    while True:
                        heard.append(json.loads(await app.recv())["n"])
            has_heard.set()
    assert heard == [*range(300)] and closed.value.rcvd.code == 4008


async def test_a_remote_context_refuses_too_many_values_itself():
    with pytest.raises(InputError, match="100,000 values"):
        _encode("compact_messages", {"messages": [[]] * FRAME_VALUES}, 1)


async def test_json_rpc_and_mcp_say_that_a_message_has_too_many_values(ctx):
    request = b'{"jsonrpc":"2.0","id":1,"method":"search","params":{"query":[%b]}}' % LISTS
    async with relay(ctx) as sidecar, httpx.AsyncClient(timeout=60) as client:
        headers = {"Authorization": f"Bearer {sidecar.tokens.write}"}
        for url in (sidecar.rpc_url.replace("ws", "http", 1), sidecar.mcp_url):
            assert (
                "100,000 values" in (await client.post(url, content=request, headers=headers)).text
            )
        async with connect(sidecar.rpc_url, additional_headers=headers) as socket:
            await socket.send(request)
            assert "100,000 values" in await socket.recv()


async def test_a_large_mcp_request_is_carried_out(ctx):
    params = {"name": "add_draft", "arguments": {"name": "Herons", "text": "Grey. " * 60_000}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    async with relay(ctx) as sidecar, httpx.AsyncClient(timeout=60) as client:
        headers = {"Authorization": f"Bearer {sidecar.tokens.write}", "Accept": "application/json"}
        answer = await client.post(sidecar.mcp_url, json=request, headers=headers)
    assert answer.json()["result"]["structuredContent"]["name"] == "Herons"
    assert ctx.recent_context()["active_drafts"][0]["name"] == "Herons"


async def test_a_body_in_tiny_chunks_is_read_whole_and_its_connection_goes_on(ctx):
    request = b'{"jsonrpc":"2.0","id":1,"method":"export"%b}' % (b" " * 5_000)
    for n in range(30):
        ctx.add_turn("user", f"Turn {n}")
    async with relay(ctx) as sidecar:
        url = httpx.URL(sidecar.mcp_url)
        reader, writer = await asyncio.open_connection(url.host, url.port)
        head = f"POST /rpc HTTP/1.1\r\nHost: {url.host}\r\nTransfer-Encoding: chunked\r\n"
        head += f"Authorization: Bearer {sidecar.tokens.write}\r\n\r\n"
        for _ in range(2):
            writer.write(
                head.encode() + b"".join(b"1\r\n%c\r\n" % c for c in request) + b"0\r\n\r\n"
            )
            answer = (await reader.readuntil(b"\r\n\r\n")).partition(b"content-length:")[2]
            lines = json.loads(await reader.readexactly(int(answer.split()[0])))["result"]
            assert sum("Turn " in str(line) for line in lines) == 30
        writer.close()
