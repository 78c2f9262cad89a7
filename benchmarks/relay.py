"""The relay beside a bare forwarding proxy: python -m benchmarks.relay"""

import asyncio
import base64
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from voice_context import VoiceContext

AUDIO = base64.b64encode(bytes(range(240)) * 4).decode()  # 20 ms at 24 kHz
MEDIA = {"data": AUDIO, "mimeType": "audio/pcm;rate=24000"}
# For each provider: the path, what the app sends, and what comes back.
FRAMES = {
    "openai": (
        "/v1/realtime",
        json.dumps({"type": "input_audio_buffer.append", "audio": AUDIO}),
        json.dumps({"type": "response.output_audio.delta", "item_id": "i", "delta": AUDIO}),
    ),
    "gemini": (
        "/ws/BidiGenerateContent",
        json.dumps({"realtimeInput": {"audio": MEDIA}}),
        json.dumps({"serverContent": {"modelTurn": {"parts": [{"inlineData": MEDIA}]}}}).encode(),
    ),
}


def listen(handler, ports):
    async def run():
        async with serve(handler, "127.0.0.1", 0, compression=None) as server:
            ports.put(server.sockets[0].getsockname()[1])
            await server.serve_forever()

    asyncio.run(run())


def provider(ports):
    async def answer(socket):
        _, audio, reply = FRAMES["openai" if "realtime" in socket.request.path else "gemini"]
        await socket.send('{"type": "session.created", "session": {}, "setupComplete": {}}')
        async for frame in socket:
            if frame == audio:
                await socket.send(reply)

    listen(answer, ports)


def bare_proxy(ports, upstream):
    async def pump(source, sink):
        async for frame in source:
            await sink.send(frame)
        await sink.close()

    async def forward(app):
        async with connect(upstream + app.request.path, compression=None) as socket:
            await asyncio.gather(pump(app, socket), pump(socket, app))

    listen(forward, ports)


def writer(ports, state):
    ports.put(0)
    with VoiceContext(state) as ctx:
        while True:
            ctx.add_result(f"Built at {time.time()}")
            time.sleep(0.05)


@contextmanager
def started(target, *arguments):
    ports = multiprocessing.Queue()
    process = multiprocessing.Process(target=target, args=(ports, *arguments), daemon=True)
    process.start()
    try:
        yield f"ws://127.0.0.1:{ports.get(timeout=30)}"
    finally:
        process.kill()


async def call(base, name):
    socket = await connect(base + FRAMES[name][0], compression=None)
    await socket.recv()
    return socket


async def round_trip(socket, name):
    start = time.perf_counter()
    await socket.send(FRAMES[name][1])
    assert await socket.recv() == FRAMES[name][2]
    return time.perf_counter() - start


async def latency(relay, bare, name):
    sockets, times = [await call(relay, name), await call(bare, name)], ([], [])
    for _ in range(3000):
        for socket, samples in zip(sockets, times, strict=True):
            samples.append(await round_trip(socket, name))
    ours, floor = map(statistics.median, times)
    print(
        f"{name}: {ours * 1e3:.3f} ms, bare {floor * 1e3:.3f} ms, {ours / floor:.2f}x (target 1.3x)"
    )
    for socket in sockets:
        await socket.close()


async def real_time_call(base, name, frames):
    async def speak():
        for n in range(frames):
            await asyncio.sleep(start + n * 0.02 - time.perf_counter())
            await socket.send(FRAMES[name][1])

    async with await call(base, name) as socket:
        start, delays = time.perf_counter(), []
        speaking = asyncio.create_task(speak())
        try:
            while len(delays) < frames:
                assert await asyncio.wait_for(socket.recv(), 5) == FRAMES[name][2]
                delays.append(time.perf_counter() - start - len(delays) * 0.02)
        except TimeoutError:
            speaking.cancel()
        return delays


async def many_calls(bases, label):
    calls = [real_time_call(bases[name], name, 500) for name in [*FRAMES] * 25]
    delays = sorted(delay for each in await asyncio.gather(*calls) for delay in each)
    print(
        f"50 calls for 10 s, {label}: {25_000 - len(delays)} of 25,000 frames lost, "
        f"p50 {delays[len(delays) // 2] * 1e3:.1f} ms, "
        f"p99 {delays[len(delays) * 99 // 100] * 1e3:.1f} ms"
    )


async def an_hour(base, name, process):
    async with await call(base, name) as socket:
        sizes = []
        for _ in range(6):
            for _ in range(600):  # Ten minutes, a second at a time.
                for _ in range(50):
                    await socket.send(FRAMES[name][1])
                for _ in range(50):
                    await socket.recv()
            sizes.append(f"{process.memory_info().rss / 1e6:.1f}")
    print(f"{name}: MB after each ten minutes' worth of frames: {', '.join(sizes)}")


async def measure(state, pid, bare):
    sidecar = json.loads((state / "sidecar.json").read_text())
    root = sidecar["openai_url"].removesuffix("/openai/v1")
    bases = {name: f"{root}/{name}" for name in FRAMES}
    for name, base in bases.items():
        await latency(base, bare, name)
    with started(writer, state):
        await many_calls(bases, "relay")
        await many_calls(dict.fromkeys(FRAMES, bare), "bare")
    for name, base in bases.items():
        await an_hour(base, name, psutil.Process(pid))


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        started(provider) as upstream,
        started(bare_proxy, upstream) as bare,
    ):
        command = [
            sys.executable,
            "-m",
            "voice_context",
            "serve",
            "--solo",
            "--dir",
            folder,
            "--port=0",
        ]
        command += ["--inject", "--upstream-openai", upstream, "--upstream-gemini", upstream]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as relay:
            try:
                relay.stdout.readline()
                asyncio.run(measure(Path(folder), relay.pid, bare))
            finally:
                relay.terminate()


if __name__ == "__main__":
    main()
