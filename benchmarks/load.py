"""What a sidecar carries: python -m benchmarks.load [PART [ARGUMENT...]]

Each call is another person's, in a directory, with --inject. It has 20 ms audio frames both ways at
all times, and an exchange with transcript deltas every eight seconds. The baseline is a bare
websockets proxy on uvloop, which carries as many calls at the same time. The callers and the
provider are stand-ins, and share the machine with both. Without a PART, all are run.

delay [CALLS]          An audio frame's round trip, alone and then among 50 calls.
cpu [CALLS [SECONDS]]  A call's CPU among 50, while another process writes. About two thirds is the
                       event loop's. The rest is storing and recalling, which the baseline does not.
large [PATTERN]        Another call's longest round trip, during each of 47 large or many frames
                       and requests, and how much of it was the sidecar's own CPU.
overload [CALLS]       How many of 520 calls at once are admitted, and how those fare.
descriptors            200 calls without audio, under a hard limit of 1,024 descriptors. They are
                       all new people, and making their journals takes about 20 seconds. Until then
                       briefings come late and turns wait.
"""

import asyncio
import json
import multiprocessing
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from functools import cache, partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import psutil
import uvloop
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from benchmarks.common import fill, parser_for
from benchmarks.peers import (
    APPEND,
    CREATED,
    DELTA,
    Peer,
    connected,
    dial,
    events_of_turn,
    every_frame,
    frame,
)
from voice_context import VoiceContext

MIB = 1024 * 1024
REALTIME, LIVE = "/openai/v1/realtime", "/openai/v1/live/sessions"
GEMINI = "/gemini/ws/BidiGenerateContent"
END = '{"type":"the end"}'
spawning = multiprocessing.get_context("spawn")


# What is large.


def repeated(unit, size):
    return (unit := unit.encode()) * (int(size) // len(unit))


def item(part):
    start = b'{"type":"conversation.item.create","item":{"role":"user","content":[%b]}}'
    return start % part


def image():
    return item(b'{"text":"What is this?"},{"image_url":"%b"}' % repeated("QUJD", 31 * MIB))


def typed(unit, size):
    return item(b'{"text":"%b"}' % repeated(unit, size))


def lists(size):
    return item(repeated("[],", size) + b"0")


def tools():
    properties = {f"p{n}": {"type": "string", "description": "Some words."} for n in range(5)}
    schema = {"type": "object", "properties": properties}
    return [{"type": "function", "name": f"t{n}", "parameters": schema} for n in range(5_000)]


def session_update():
    session = {"instructions": "Sé breve. " * 300_000, "tools": tools()}
    return json.dumps({"type": "session.update", "session": session})


def gemini_setup():
    setup = {"model": "models/gemini-live-1", "systemInstruction": "Sé breve. " * 300_000}
    return json.dumps({"setup": setup | {"tools": [{"functionDeclarations": tools()}]}})


def in_fragments(payload, size, masked):
    starts = range(0, len(payload), size)
    kinds = (0x80 * (at == starts[-1]) | (at == 0) for at in starts)
    pairs = zip(starts, kinds, strict=True)
    return b"".join(frame(payload[at : at + size], masked=masked, first=k) for at, k in pairs)


def whole(make, first=0x81):
    return lambda masked: frame(make(), masked=masked, first=first)


# The path of each, and its bytes on the wire.
FRAMES = {
    "31 MiB of [],": (REALTIME, whole(partial(lists, 31 * MIB))),
    "70 KB of [],": (REALTIME, whole(partial(lists, 70_000))),
    "31 MiB image": (REALTIME, whole(image)),
    "31 MiB not ASCII": (REALTIME, whole(partial(typed, "é😀 ", 31 * MIB))),
    "1 MiB of half characters": (REALTIME, whole(partial(typed, r"\ud83d ", MIB - 200))),
    "31 MiB binary": (GEMINI, whole(partial(bytes, 31 * MIB), 0x82)),
    "31 MiB of [], on Live": (LIVE, whole(partial(lists, 31 * MIB))),
    "5,000 tools": (REALTIME, whole(session_update)),
    "5,000 tools on Gemini": (GEMINI, whole(gemini_setup)),
    "100,000 fragments": (REALTIME, lambda masked: in_fragments(lists(400_000), 4, masked)),
    "50,000 tiny frames": (REALTIME, lambda masked: frame("{}", masked=masked) * 50_000),
    "50,000 pings": (REALTIME, lambda masked: frame("", masked=masked, first=0x89) * 50_000),
}


def chat(messages):
    return b'{"model":"m","messages":[%b{"role":"user","content":"And now?"}]}' % messages


def one_text(unit):
    return chat(b'{"role":"user","content":"%b"},' % repeated(unit, 31 * MIB))


def rpc(method, params):
    return b'{"jsonrpc":"2.0","id":1,"method":"%b","params":{%b}}' % (method.encode(), params)


def draft(unit):
    return rpc("add_draft", b'"name":"A","text":"%b"' % repeated(unit, 3.9 * MIB))


def mcp(arguments):
    return rpc("tools/call", b'"name":"add_draft","arguments":{"name":"A",%b}' % arguments)


def batch():
    return b"[%b]" % b",".join([rpc("search", b'"query":"%b"' % b"topic 7")] * 100)


TALK = '{"role":"user","content":"Is it far?"},{"role":"assistant","content":"No.","time":1},'
CHAT = "/chat/v1/chat/completions"
REQUESTS = {
    "chat, 31 MiB of messages": (CHAT, lambda: chat(repeated(TALK, 31 * MIB))),
    "chat, 8,000 messages": (CHAT, lambda: chat(TALK.encode() * 4_000)),
    "chat, one text of 31 MiB": (CHAT, partial(one_text, "é😀 ")),
    "chat, 31 MiB of [],": (CHAT, lambda: chat(repeated("[],", 31 * MIB))),
    "chat, a reply of 31 MiB": (f"{CHAT}?whole", partial(chat, b"")),
    "chat, 20,000 events at once": (f"{CHAT}?events", partial(chat, b"")),
    "REST, 31 MiB each way": ("/openai/v1/files?whole", partial(bytes, 31 * MIB)),
    "REST, 20,000 tiny chunks": ("/openai/v1/files?chunks", lambda: b"1\r\nx\r\n" * 20_000),
    "rpc, 4 MiB of [],": ("/rpc", lambda: rpc("search", b'"q":[%b0]' % repeated("[],", 4e6))),
    "rpc, 49,000 of [],": ("/rpc", lambda: rpc("search", b'"q":[%b0]' % (b"[]," * 49_000))),
    "rpc, a text of digits": ("/rpc", partial(draft, "pin 4111 1111 12 ")),
    "rpc, a text of accents": ("/rpc", partial(draft, "e\u0301\u0323")),
    "rpc, a batch of 100": ("/rpc", batch),
    "rpc, export of 20,000": ("/rpc", partial(rpc, "export", b"")),
    "mcp, 4 MiB of [],": ("/mcp", lambda: mcp(b'"x":[%b0]' % repeated("[],", 4e6))),
    "mcp, 49,000 of [],": ("/mcp", lambda: mcp(b'"x":[%b0]' % (b"[]," * 49_000))),
    "mcp, a text of 4 MiB": ("/mcp", lambda: mcp(b'"text":"%b"' % repeated("é😀 ", 4e6))),
}


def http_reply(query):
    body, type = b"{}", b"application/json"
    if query == "whole":
        body = b'{"choices":[{"message":{"content":"%b"}}]}' % repeated("é😀 ", 31 * MIB)
    elif query == "events":
        event = b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n'
        body, type = event * 20_000, b"text/event-stream"
    start = (
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
    )
    return [start % (type, len(body)), body]


# The other processes.


async def provider(tell):
    talking, turns, audio = [], cache(events_of_turn), frame(DELTA, masked=False)
    numbers, replies = count(), {query: http_reply(query) for query in ("", "whole", "events")}

    def speak(peer, frames):
        turn, at = divmod(frames + peer.ahead, 400)
        if peer.is_loud:
            peer.write(audio)
        if event := turns(turn).get(at):
            peer.write(event)

    async def answer(peer):
        head = await peer.head
        if head.startswith("POST"):
            size = re.search(r"(?i)content-length: (\d+)", head)
            while peer.received < (int(size[1]) if size else 20_000):
                await asyncio.sleep(0.01)
            peer.transport.writelines(replies.get(re.search(r"\?(\w+)|$", head)[1], replies[""]))
            return
        asked = re.search(r"\?(\w+)=(\d+)", head)
        large = [*FRAMES.values()][int(asked[2])][1](False) if asked[1] == "out" else b""
        peer.accept(head)
        peer.write(frame(CREATED, masked=False))
        if asked[1] in ("talk", "mute"):
            peer.ahead, peer.is_loud = next(numbers) * 37 % 400, asked[1] == "talk"
            talking.append(peer)
            await peer.closed.wait()
            talking.remove(peer)
            return
        peer.listen(is_client=False)
        while (message := await peer.wire.receive()) is not None:
            if message == APPEND:
                peer.write(audio)
            elif message == END:
                peer.transport.writelines([large, frame(END, masked=False)])

    def accept():
        tasks.add(asyncio.ensure_future(answer(peer := Peer())))
        return peer

    tasks = set()
    server = await asyncio.get_running_loop().create_server(accept, "127.0.0.1", 0, backlog=1024)
    tell.send(server.sockets[0].getsockname()[1])
    await every_frame(talking, speak)


async def bare_proxy(tell, upstream):
    async def pump(source, sink):
        async for message in source:
            await sink.send(message)

    async def forward(app):
        async with connect(f"ws://127.0.0.1:{upstream}{app.request.path}", **plain) as socket:
            await asyncio.gather(pump(app, socket), pump(socket, app), return_exceptions=True)

    plain = {"compression": None, "ping_interval": None}
    async with serve(forward, "127.0.0.1", 0, **plain) as server:
        tell.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()


async def bystander(tell, port, path, pid):
    """Another person's call. Whenever it is asked, it tells its round trips since the last time,
    and of each the part in which the sidecar was running, which a busy machine does not add to."""
    clock = ~pid << 3 | 2 if sys.platform == "linux" else time.CLOCK_MONOTONIC
    peer, trips = await dial(port, f"{path}?echo=0", listens=True), []
    await peer.until("session.created")
    tell.send(0)
    while True:
        began, used = time.perf_counter(), time.clock_gettime(clock)
        peer.wire.send_now(APPEND)
        await peer.until("audio.delta")
        trip = time.perf_counter() - began
        trips.append((trip, min(trip, time.clock_gettime(clock) - used)))
        if tell.poll():
            tell.recv()
            tell.send([*zip(*trips, strict=True)])
            trips = []
        await asyncio.sleep(0.004)


def run(target, *arguments):
    uvloop.run(target(*arguments))


@contextmanager
def started(target, *arguments):
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=run, args=(target, theirs, *arguments), daemon=True)
    process.start()
    theirs.close()

    async def ask():
        ours.send(None)
        return await asyncio.to_thread(ours.recv)

    try:
        yield SimpleNamespace(port=ours.recv(), process=psutil.Process(process.pid), ask=ask)
    finally:
        process.kill()


@contextmanager
def sidecar(upstream, descriptors=None):
    def limit():
        if descriptors:
            resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    ours, url = [sys.executable, "-m", "voice_context"], f"http://127.0.0.1:{upstream}"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [*ours, "serve", "--dir", folder, "--port=0", "--inject"]
        command += [f"--upstream-{name}={url}" for name in ("openai", "gemini", "chat")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, preexec_fn=limit) as it:
            try:
                it.stdout.readline()
                told = json.loads((Path(folder) / "sidecar.json").read_text())
                token = [*ours, "token", "--anyone", "--grant=relay", "--dir", folder]
                token = subprocess.check_output(token, text=True).strip()
                yield SimpleNamespace(
                    folder=folder,
                    port=urlsplit(told["url"]).port,
                    process=psutil.Process(it.pid),
                    tokens=told["tokens"],
                    path=lambda person, rest=REALTIME: f"/relay/{token}/for/{person}{rest}",
                    log=lambda: (log.seek(0), log.read())[1],
                )
            finally:
                it.kill()


def beside(ours):
    return started(bystander, ours.port, ours.path("other"), ours.process.pid)


@asynccontextmanager
async def speaking():
    calls, audio = [], frame(APPEND, masked=True)
    task = asyncio.create_task(every_frame(calls, lambda peer, _: peer.write(audio)))
    try:
        yield calls
    finally:
        task.cancel()
        for peer in calls:
            peer.transport.abort()


async def calls_on_both(ours, bare, people):
    lines = [(ours.port, ours.path(each)) for each in people] + [(bare.port, "/")] * len(people)
    return await asyncio.gather(*(dial(port, f"{path}?talk=0") for port, path in lines))


def metric(ours, name):
    headers = {"Authorization": f"Bearer {ours.tokens['read']}"}
    text = httpx.get(f"http://127.0.0.1:{ours.port}/metrics", headers=headers, trust_env=False).text
    return sum(map(float, re.findall(rf"(?m)^voice_context_{name}(?:{{.*}})? (.*)$", text)))


def turns_of(ours, people):
    total = 0
    for person in people:
        with VoiceContext(ours.folder, person=person) as ctx, ctx._memory.store.snapshot() as read:
            total += read._tx.rows("SELECT count(*) FROM turns")[0][0]
    return total


def percentile(trips, share):
    return f"{sorted(trips)[int(len(trips) * share)] * 1e3:.2f} ms"


# The sections.


async def delay(upstream, calls=50):
    with (
        sidecar(upstream) as ours,
        started(bare_proxy, upstream) as bare,
        beside(ours) as relayed,
        started(bystander, bare.port, "/", bare.process.pid) as proxied,
    ):

        async def report(label, target):
            await asyncio.sleep(4)
            await asyncio.gather(relayed.ask(), proxied.ask())
            await asyncio.sleep(10)
            (trips, _), (floor, _) = await asyncio.gather(relayed.ask(), proxied.ask())
            ratio = statistics.median(trips) / statistics.median(floor)
            print(
                f"A frame's round trip {label}: p50 {percentile(trips, 0.5)}, bare "
                f"{percentile(floor, 0.5)}, {ratio:.2f}x; p99 {percentile(trips, 0.99)}, bare "
                f"{percentile(floor, 0.99)} (target {target}x)"
            )

        await report("alone", 1.3)
        async with speaking() as live:
            live += await calls_on_both(ours, bare, [f"p{n}" for n in range(int(calls))])
            await report(f"among {calls} calls", 2)


async def cpu(upstream, calls=50, seconds=16):
    calls, seconds = int(calls), int(seconds)
    people = [f"p{n}" for n in range(calls)]
    with sidecar(upstream) as ours, started(bare_proxy, upstream) as bare:
        contexts = [VoiceContext(ours.folder, person=person) for person in people]
        for ctx in contexts:
            ctx.add_note("Prefers the morning for the dentist")
            ctx.add_draft("Reply to Dana", "Refuses a refund")

        def write():
            for ctx in contexts:
                ctx.add_result("The invoice for March was sent")
                time.sleep(seconds / calls / 2)

        async with speaking() as live:
            live += await calls_on_both(ours, bare, people)
            await asyncio.sleep(4)
            tokens, turns = metric(ours, "injected_tokens_total"), turns_of(ours, people)
            before, began = [sum(e.process.cpu_times()[:2]) for e in (ours, bare)], time.monotonic()
            await asyncio.gather(asyncio.to_thread(write), asyncio.sleep(seconds))
            each, floor = (
                (sum(e.process.cpu_times()[:2]) - then) / calls / (time.monotonic() - began)
                for e, then in zip((ours, bare), before, strict=True)
            )
            tokens = metric(ours, "injected_tokens_total") - tokens
            turns = turns_of(ours, people) - turns
    print(
        f"{calls} calls for {seconds} s, {turns} turns stored, {tokens:,.0f} tokens injected: "
        f"{each * 1e3:.2f} ms of CPU a second each, bare {floor * 1e3:.2f} ms, "
        f"{each / floor:.2f}x (target 1.3x)"
    )


async def relayed(ours, number, way):
    """Makes ready, and returns how to send it and wait until it has arrived."""
    path, make = [*FRAMES.values()][number]
    peer = await dial(ours.port, ours.path("sender", path) + f"?{way}={number}", listens=True)
    await peer.until("session.created")
    data = make(True) if way == "in" else b""

    async def send():
        peer.transport.writelines([data, frame(END, masked=True)])
        await peer.until("the end")
        peer.transport.close()

    return send


async def posted(ours, path, make):
    body, peer = make(), await connected(ours.port)
    size = f"Content-Length: {len(body)}"
    if "chunks" in path:
        size, body = "Transfer-Encoding: chunked", body + b"0\r\n\r\n"
    token = f"Authorization: Bearer {ours.tokens['write']}\r\n"
    if path not in ("/rpc", "/mcp"):
        path, token = ours.path(f"sender{time.monotonic_ns()}", path), ""
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n{size}\r\n{token}"
        "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\r\n"
    )

    async def send():
        peer.transport.writelines([head.encode(), body])
        await peer.closed.wait()
        assert re.match("HTTP/1.1 (200|413)", await peer.head), await peer.head

    return send


async def over_socket(ours, make):
    token = f"Authorization: Bearer {ours.tokens['write']}\r\n"
    peer, data = await dial(ours.port, "/rpc", listens=True, headers=token), make()
    data = frame(data, masked=True)

    async def send():
        peer.write(data)
        assert await peer.wire.receive()
        peer.transport.close()

    return send


async def large(upstream, word=""):
    cases = {
        f"{name}, {way}": partial(relayed, number=number, way=way)
        for number, name in enumerate(FRAMES)
        for way in ("in", "out")
    }
    for name, (path, make) in REQUESTS.items():
        cases[name] = partial(posted, path=path, make=make)
        if path == "/rpc":
            cases[f"{name}, socket"] = partial(over_socket, make=make)
    with sidecar(upstream) as ours, beside(ours) as other:
        fill(ours.folder, 20_000)
        await (await posted(ours, "/mcp", partial(rpc, "tools/list", b"")))()  # It loads the SDK.
        quiet = []
        print("The longest round trip of another person's call (target: 50 ms over quiet)")
        for name in filter(partial(re.search, word), cases):
            send = await cases[name](ours)
            await other.ask()
            await asyncio.sleep(0.2)
            quiet.append(max((await other.ask())[0]))
            began = time.monotonic()
            await send()
            took = time.monotonic() - began
            await asyncio.sleep(0.2)
            while "chat" in name and metric(ours, "turns_waiting"):
                await asyncio.sleep(0.2)
            worst, ours_alone = (max(each) * 1e3 for each in await other.ask())
            print(f"  {name}: {worst:.0f} ms ({ours_alone:.0f} of our CPU), during {took:.1f} s")
        print(f"  quiet: {statistics.median(quiet) * 1e3:.0f} ms, at worst {max(quiet) * 1e3:.0f}")


async def overload(upstream, offered=520):
    with sidecar(upstream) as ours, beside(ours) as other:
        people = (ours.path(f"p{n}") + "?talk=0" for n in count())
        async with speaking() as live:

            async def offer(after=0):
                await asyncio.sleep(after)
                if peer := await dial(ours.port, next(people)):
                    live.append(peer)

            async def report(label):
                await other.ask()
                await asyncio.sleep(5)
                trips, _ = await other.ask()
                print(
                    f"{label}: {len(live)} admitted, {metric(ours, 'calls_refused_total'):.0f} "
                    f"refused; p50 {percentile(trips, 0.5)}, p99 {percentile(trips, 0.99)}; "
                    f"{metric(ours, 'load'):.0%} of a core"
                )

            await asyncio.gather(*(offer() for _ in range(int(offered))))
            await asyncio.sleep(5)
            await report(f"{offered} calls at once")
            await asyncio.gather(*(offer(after=n / 10) for n in range(150)))
            await report("150 more, at 10 a second")
        began = time.monotonic()
        while not metric(ours, "ready"):
            await asyncio.sleep(0.1)
        print(f"Ready {time.monotonic() - began:.1f} s after they hung up")


async def descriptors(upstream):
    """With turns, but without audio, of which a slow core does not carry so much."""
    people, seen = [f"p{n}" for n in range(200)], []
    with sidecar(upstream, descriptors=1024) as ours:
        dialling = asyncio.gather(*(dial(ours.port, ours.path(p) + "?mute=0") for p in people))
        for _ in range(300):
            await asyncio.sleep(0.1)
            seen.append((ours.process.num_fds(), ours.process.num_threads()))
        live = [*filter(None, await dialling)]
        most, threads = map(max, zip(*seen, strict=True))
        print(
            f"200 people at once, under a hard limit of 1,024: {len(live)} admitted, "
            f"{turns_of(ours, people)} turns stored, at most {most} descriptors and {threads} "
            f"threads, {ours.log().count('EMFILE')} lines of the log name EMFILE"
        )


def main():
    sections = {each.__name__: each for each in (delay, cpu, large, overload, descriptors)}
    parser = parser_for(__doc__)
    parser.add_argument("part", nargs="?", choices=sections)
    parser.add_argument("arguments", nargs="*")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the others are ended too.
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    for section in [sections[given.part]] if given.part else sections.values():
        with started(provider) as upstream:
            uvloop.run(section(upstream.port, *given.arguments))


if __name__ == "__main__":
    main()
