"""The parts of benchmarks/postgres.py that run other processes: `sidecar` and `soak`."""

import asyncio
import itertools
import logging
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import jwt
import psutil

from voice_context import StoreError, VoiceContext
from voice_context._api.upkeep import export_lines

SECRET = "a-dummy-secret-for-this-benchmark-only"
CALLERS, AT_ONCE = 2_000, 20
PEOPLE, WORKERS, SOAK_SECONDS = 200, 3, 45


def sidecar(server, url):
    """Each person makes one call through the relay, says one thing and gets one reply."""
    # Here, or each of the soak's workers would spend its short life loading them.
    from openai import AsyncOpenAI

    from tests.helpers.sidecar import as_command
    from tests.helpers.standins.openai import KEY, serve_openai

    async def call(announced, person, lines):
        claims = {"sub": person, "grant": "relay", "exp": time.time() + 600}
        base = announced.openai_url.replace(announced.tokens.relay, jwt.encode(claims, SECRET))
        client = openai.with_options(websocket_base_url=base)
        async with (
            lines,
            asyncio.timeout(60),
            client.realtime.connect(model="gpt-realtime-2.1") as line,
        ):
            content = [{"type": "input_text", "text": f"This is {person}, about my order."}]
            item = {"type": "message", "role": "user", "content": content}
            await line.conversation.item.create(item=item)
            await line.response.create()
            while (await line.recv()).type != "response.done":
                pass

    def count(source):
        return server.as_admin(f"SELECT count(*) FROM {source}", url)[0][0]

    def report(when, process):
        ours = count("pg_stat_activity WHERE application_name = 'voice-context'")
        print(
            f"{when:>12}: {process.memory_info().rss / 1e6:.0f} MB, "
            f"{process.num_threads()} threads, "
            f"{process.num_fds()} descriptors, {ours} connections, "
            f"{count('voice_context.turns'):,} turns stored",
            flush=True,
        )

    async def run(folder):
        async with serve_openai(lambda window: "It is on its way.") as provider:
            options = ["--inject", "--transcribe", "--upstream-openai", provider.url]
            with as_command(folder, *options) as (process, announced):
                lines, process = asyncio.Semaphore(AT_ONCE), psutil.Process(process.pid)
                for start in range(0, CALLERS, step := CALLERS // 5):
                    names = (f"person {n}" for n in range(start, start + step))
                    await asyncio.gather(*(call(announced, name, lines) for name in names))
                    report(f"{start + step:,} people", process)
                await asyncio.sleep(5)
                report("5 s later", process)

    openai = AsyncOpenAI(api_key=KEY)
    settings = {"VOICE_CONTEXT_DATABASE": url, "VOICE_CONTEXT_TOKEN_SECRET": SECRET}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict("os.environ", settings):
        asyncio.run(run(Path(folder)))


def work(url, name):
    """Write for any person, retrying by key, and print what was acknowledged or seen."""
    logging.disable()
    for n in itertools.count():
        person = random.randrange(PEOPLE)
        said = f"Order owner{person}x mark{name}n{n}x has shipped"
        with VoiceContext(database=url, person=str(person)) as ctx, ctx.session() as call:
            while True:
                with suppress(StoreError):
                    if n % 2:
                        ctx.add_turn("user", said, call.id, key=said)
                    else:
                        ctx.add_result(said, key=said)
                    break
                time.sleep(0.1)
            print("stored", said, flush=True)
            with suppress(StoreError):
                seen = (call.injector.current_block("the order"), ctx.search("order shipped"))
                print("crossed" if strangers(person, seen) else "read", flush=True)


def strangers(person, seen):
    return set(re.findall(r"owner(\d+)x", str(seen))) - {str(person)}


def soak(server, url):
    end, names = time.monotonic() + SOAK_SECONDS, itertools.count()
    code = "import sys; from benchmarks.postgres_fleet import work; work(*sys.argv[1:])"

    def run_and_kill(_):
        lines = []
        while time.monotonic() < end:
            command = [sys.executable, "-c", code, url, str(next(names))]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
                lines.append(worker.stdout.readline())
                time.sleep(random.uniform(3, 10))
                assert worker.poll() is None, "a worker died by itself"
                worker.kill()
                lines += worker.stdout
        return [line.strip() for line in lines if line.endswith("\n")]

    with ThreadPoolExecutor(WORKERS) as pool:
        outputs = pool.map(run_and_kill, range(WORKERS))
        for mode in ("fast", "immediate"):
            time.sleep(SOAK_SECONDS / 3)
            server.stop(mode)
            time.sleep(1)
            server.start()
        lines = list(itertools.chain(*outputs))
    stored, crossed = Counter(), lines.count("crossed")
    for person in range(PEOPLE):
        with VoiceContext(database=url, person=str(person)) as ctx:
            records = list(export_lines(ctx)) if ctx._memory.store.backend.exists() else []
        crossed += len(strangers(person, records))
        stored.update(r["text"] for r in records if r["type"] == "turn")
        stored.update(r["fields"]["subject"] for r in records if r["type"] == "result")
    acknowledged = {line.removeprefix("stored ") for line in lines if line.startswith("stored ")}
    faults = {
        "lost": len(acknowledged - stored.keys()),
        "doubled": sum(count > 1 for count in stored.values()),
        "crossed": crossed,
    }
    print(
        f"{len(acknowledged):,} writes, {lines.count('read'):,} reads, {next(names)} kills", faults
    )
    return any(faults.values())
