"""What a directory costs with 1,000 records and with 100,000: python -m benchmarks.store

A read is set against opening and parsing the file. A write is set against a synced replace of the
file plus a `FULL` commit. Each pair takes turns, and the figures are medians.

A new process runs `voice-context recent "the post"`. Its first run is apart, as it would pay for
anything that is built once and kept, and so is a run after a `forget`, which could undo that. The
target is at most twice the time and peak memory with the larger history.

Another process's write reaches a subscriber of the sidecar, against watchfiles with its defaults on
a plain file. Last comes the cost of an idle sidecar, with and without that subscriber.
"""

import asyncio
import itertools
import json
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import aclosing, closing
from pathlib import Path

import psutil
import watchfiles

from benchmarks.common import fill, medians, parser_for
from tests.helpers.sidecar import as_command, connected
from voice_context import VoiceContext

WATCH_ROUNDS = 60
IDLE_SECONDS = 15
COMMAND = Path(sysconfig.get_path("scripts"), "voice-context")
RSS_BYTES = 1 if sys.platform == "darwin" else 1024
# A small process runs the command: on Linux, a child's peak memory starts at its parent's.
COST_OF_COMMAND = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def read_and_write(folder):
    file = folder / "state" / "voice-session-context.json"
    content, numbers = file.read_bytes(), itertools.count()

    def plain_read():
        with open(file) as source:
            return json.loads(source.read())

    def plain_write():
        with open(folder / "staged", "wb") as staged:
            staged.write(content)
            staged.flush()
            os.fsync(staged.fileno())
        os.replace(folder / "staged", folder / "floor.json")
        with db:
            db.execute("INSERT INTO floor VALUES (?)", ("Pricing page deployed",))

    def write():
        ctx.add_result("Pricing page deployed", task_id=f"task-{next(numbers)}")

    with VoiceContext(folder / "state") as ctx, closing(sqlite3.connect(folder / "floor.db")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE floor (subject)"
        )
        for name, target, pair, rounds in (
            ("recent_context(), warm", 4, (ctx.recent_context, plain_read), 5000),
            ("durable write", 2, (write, plain_write), 500),
        ):
            ours, floor = medians(*pair, rounds=rounds)
            print(
                f"  {name}: {ours * 1e3:.3f} ms, floor {floor * 1e3:.3f} ms"
                f", {ours / floor:.2f}x (target {target}x)"
            )


def new_process(state):
    def run(*command):
        # An installed package has its bytecode, so this one must be allowed to write it.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        return subprocess.check_output([*command, "--dir", state], env=env)

    def report(label):
        cost = run(sys.executable, "-c", COST_OF_COMMAND, COMMAND, "recent", "the post")
        seconds, peak = map(float, cost.split())
        print(f"  a new process, {label}: {seconds:.2f} s, {peak * RSS_BYTES / 1e6:.0f} MB")

    run(COMMAND, "recent", "--help")  # Compiles the bytecode.
    report("first run")
    report("second run")
    newest = json.loads(run(COMMAND, "recent", "--json"))["last_results"][-1]
    run(COMMAND, "forget", newest["id"], "--yes")
    report("after a forget")


async def seconds_until(heard, write):
    """From the start of the write, so that its own cost counts."""
    heard = asyncio.ensure_future(heard)
    await asyncio.sleep(random.uniform(0.05, 0.1))  # Out of step with both watchers' timers.
    start = time.perf_counter()
    await asyncio.gather(heard, asyncio.to_thread(write))
    return time.perf_counter() - start


async def delays(context, client, plain):
    """Median seconds for the sidecar, and for watchfiles on a plain file, taking turns."""
    ours, floor = [], []
    async with aclosing(watchfiles.awatch(plain)) as changes:
        for _ in range(WATCH_ROUNDS):
            ours.append(await seconds_until(client.event(), lambda: context.add_result("Done")))
            floor.append(await seconds_until(anext(changes), (plain / "file").touch))
    return statistics.median(ours), statistics.median(floor)


async def idle_cost(pid):
    process = psutil.Process(pid)
    process.cpu_percent()
    await asyncio.sleep(IDLE_SECONDS)
    return process.cpu_percent(), process.memory_info().rss / 1e6


async def watch(state, plain):
    plain.mkdir()
    with as_command(state) as (_, sidecar), VoiceContext(state) as context:
        async with connected(sidecar, "read") as client:
            await client.call("subscribe")
            ours, floor = await delays(context, client, plain)
            watched, _ = await idle_cost(sidecar.pid)
        cpu, megabytes = await idle_cost(sidecar.pid)
    print(
        f"  write to subscriber: {ours * 1e3:.1f} ms, watchfiles {floor * 1e3:.1f} ms, "
        f"{ours / floor:.2f}x (target 0.2x)\n"
        f"  idle sidecar: {cpu:.1f}% of a core, {watched:.1f}% with a subscriber (target 1%), "
        f"{megabytes:.0f} MB (target 80)"
    )


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[1_000, 100_000])
    for records in parser.parse_args().records:
        with tempfile.TemporaryDirectory() as temporary:
            print(f"{records:,} records")
            folder = Path(temporary)
            fill(folder / "state", records)
            new_process(folder / "state")
            read_and_write(folder)
            asyncio.run(watch(folder / "state", folder / "plain"))
