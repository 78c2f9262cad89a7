"""What the operator's list costs a sidecar: `python -m benchmarks.people PLACE [PEOPLE]`.

PLACE is `directory` or `database`. Everyone is a copy of one person with a call of 20 turns. The
baseline reads each person in a transaction of their own. A ping shows what audio would wait.
"""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import jwt
import psutil
from websockets.asyncio.client import connect

from tests.helpers.postgres import Postgres
from tests.helpers.sidecar import Client, as_command
from voice_context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.person import PersonKey

SECRET = "a-dummy-secret-for-this-benchmark-only"
NOWHERE = ["--upstream-openai=http://127.0.0.1:9", "--upstream-gemini=http://127.0.0.1:9"]
CARRY_ON_SECONDS, RECHECK_SECONDS, WATCHED_SECONDS = 0.4, 3, 30  # The first two are the page's.


def fill(state, server, url, count):
    with VoiceContext(state, person="first", database=url) as first, first.session() as call:
        for n in range(20):
            call.add_turn("user", f"About order {n}")
    people = {PersonKey.of(name := f"+1415{n:07}"): name for n in range(count - 1)}
    if url:
        rows = ", ".join(f"('{key.hex()}'::uuid, '\"{name}\"')" for key, name in people.items())
        copying = f"""SET search_path = voice_context;
            INSERT INTO state (owner, name) VALUES {rows};
            INSERT INTO events (owner, seq, kind, at, data)
            SELECT state.owner, seq, kind, at - random() * 1e6, data FROM state, events
            WHERE state.owner <> events.owner; ANALYZE"""
        server.as_admin(copying, url)
        return
    for key, name in people.items():
        shutil.copytree(first.directory, state / key.folder)
        with closing(parts_of(first).memory.of(key)) as theirs, theirs.store.transaction() as each:
            each.state.name = json.dumps(name)


def baseline(state, url):
    with VoiceContext(state, database=url) as own:
        memory, began = parts_of(own).memory, time.process_time()
        for key in memory.commons.people(anonymous=False):
            with closing(memory.of(key)) as theirs, theirs.store.snapshot() as journal:
                assert journal.state.name and journal.events.last_at()
        return time.process_time() - began


async def operate(announced, process, count):
    token = jwt.encode({"anyone": True, "grant": "read", "exp": time.time() + 3600}, SECRET)
    url = f"{announced.rpc_url}?token={token}"
    async with connect(url, proxy=None) as socket, connect(url, proxy=None) as other:
        client, pings, descriptors = Client(socket), [], []

        async def ping():
            while True:
                pings.append(await (await other.ping()))
                descriptors.append(process.num_fds())
                await asyncio.sleep(0.02)

        async def measure(label, is_done, **asked):
            pings.clear()
            began, cpu, waits = time.monotonic(), sum(process.cpu_times()[:2]), []
            while True:
                sent = time.monotonic()
                reply = await client.call("_page.people", **asked)
                waits.append(time.monotonic() - sent)
                if is_done(reply, seconds := time.monotonic() - began):
                    break
                await asyncio.sleep(
                    CARRY_ON_SECONDS if reply["is_going_round"] else RECHECK_SECONDS
                )
            print(
                f"{label}: {seconds:.1f} s, {sum(process.cpu_times()[:2]) - cpu:.2f} s of CPU, "
                f"{len(waits)} requests of at most {max(waits):.2f} s, slowest ping "
                f"{max(pings, default=0) * 1000:.0f} ms, {descriptors[0]}-{max(descriptors)} fds"
            )

        pinging = asyncio.create_task(ping())
        await asyncio.sleep(2)
        print(f"idle: slowest ping {max(pings) * 1000:.0f} ms")
        await measure("first round", lambda reply, _: reply["total"] == count)
        await measure("left open", lambda _, seconds: seconds > WATCHED_SECONDS)
        await measure("a search", lambda reply, _: reply["total"], search="(415) 000-0012")
        pinging.cancel()


def main(place, count="2000"):
    with ExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "state"
        server = stack.enter_context(closing(Postgres())) if place == "database" else None
        fill(state, server, url := server and server.new_database(), int(count))
        print(f"baseline: {baseline(state, url):.2f} s of CPU for {count} people")
        os.environ["VOICE_CONTEXT_TOKEN_SECRET"] = SECRET
        options = [*NOWHERE, *(["--database", url] if url else [])]
        process, announced = stack.enter_context(as_command(state, *options))
        asyncio.run(operate(announced, psutil.Process(process.pid), int(count)))


if __name__ == "__main__":
    main(*sys.argv[1:])
