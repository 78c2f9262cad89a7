"""How soon a subscriber hears of another process's write, and what an idle sidecar costs.

Run with `python -m benchmarks.sidecar`. It exits 1 if a target is missed.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import psutil
import watchfiles

from benchmarks.common import fill
from tests.helpers.sidecar import as_command, connected
from voice_context import VoiceContext

ROUNDS = 60
IDLE_SECONDS = 15
MAX_RATIO, MAX_CPU_PERCENT, MAX_MEGABYTES = 1 / 5, 1, 80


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
        for _ in range(ROUNDS):
            ours.append(await seconds_until(client.event(), lambda: context.add_result("Done")))
            floor.append(await seconds_until(anext(changes), (plain / "file").touch))
    return statistics.median(ours), statistics.median(floor)


async def idle_cost(pid):
    process = psutil.Process(pid)
    process.cpu_percent()
    await asyncio.sleep(IDLE_SECONDS)
    return process.cpu_percent(), process.memory_info().rss / 1e6


async def meets_targets(records, root):
    state, plain = root / "state", root / "plain"
    plain.mkdir()
    fill(state, records)
    with as_command(state) as (_, sidecar), VoiceContext(state) as context:
        async with connected(sidecar, "read") as client:
            await client.call("subscribe")
            ours, floor = await delays(context, client, plain)
            watched, _ = await idle_cost(sidecar.pid)
        cpu, megabytes = await idle_cost(sidecar.pid)
    print(
        f"{records:,} records\n"
        f"  write to subscriber: p50 {ours * 1e3:.1f} ms, watchfiles {floor * 1e3:.1f} ms, "
        f"ratio {ours / floor:.2f} (target {MAX_RATIO})\n"
        f"  idle: {cpu:.1f}% of a core, {watched:.1f}% with a subscriber "
        f"(target {MAX_CPU_PERCENT}), "
        f"{megabytes:.0f} MB (target {MAX_MEGABYTES})"
    )
    return (
        ours / floor <= MAX_RATIO
        and max(cpu, watched) < MAX_CPU_PERCENT
        and megabytes < MAX_MEGABYTES
    )


def main():
    met = []
    for records in (1_000, 100_000):
        with tempfile.TemporaryDirectory() as root:
            met.append(asyncio.run(meets_targets(records, Path(root))))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
