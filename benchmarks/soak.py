"""Everything at once in a directory, with kills: python -m benchmarks.soak [MINUTES]

It runs writers, a remote writer, hooks, relayed calls, a subscriber and compaction. Writers are
killed throughout. The sidecar is killed for the first half and then left alone, so that its memory
and descriptors can be watched, as are those of one writer that is never killed. It exits with
status 1 if an acknowledged write was lost or doubled, or an event was out of place.
"""

import asyncio
import itertools
import json
import logging
import random
import sqlite3
import sys
import tempfile
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
from openai import AsyncOpenAI
from websockets.exceptions import WebSocketException

from benchmarks.common import parser_for
from tests.helpers.sidecar import connected
from tests.helpers.standins.openai import KEY, Call, serve_openai
from voice_context import RemoteContext, StoreError
from voice_context._sidecar.files import Announcement

COMMAND = (sys.executable, "-m", "voice_context")
WRITER = """
import itertools, sys, time
from voice_context import VoiceContext
ctx = VoiceContext(sys.argv[1])
with ctx.session() as call:
    for n in itertools.count():
        said = f"We decided that item {n} ships on day {n % 28} with the usual checks. " * 3
        records = ctx.add_result(f"Step {n} is done"), ctx.add_turn("user", said, call.id)
        print(*(record.id for record in records), flush=True)
        time.sleep(0.1)
"""


class Soak:
    def __init__(self, folder, seconds):
        self.folder, self.state, self.seconds = folder, folder / "state", seconds
        self.chance, self.counts = random.Random(1), Counter()
        self.acknowledged, self.hooked, self.seen = set(), set(), []
        self.watched, self.sidecar = {}, None

    async def start(self, *command, **pipes):
        return await asyncio.create_subprocess_exec(*map(str, command), stdout=PIPE, **pipes)

    async def serve(self, upstream):
        calm, port = time.monotonic() + self.seconds / 2, ["--port", 0]
        while True:
            options = ["--inject", "--transcribe", "--upstream-openai", upstream, *port]
            process = await self.start(
                *COMMAND, "serve", "--solo", "--dir", self.state, *options, stderr=DEVNULL
            )
            try:
                await process.stdout.readline()
                announced = (self.state / "sidecar.json").read_text()
                self.sidecar, port = Announcement.model_validate_json(announced), []
                if time.monotonic() > calm:
                    self.watched["sidecar"] = psutil.Process(process.pid)
                    await asyncio.Future()
                await asyncio.sleep(self.chance.uniform(5, 20))
                self.counts["sidecar kills"] += 1
            finally:
                process.kill()
                await process.wait()

    async def write(self, *, mortal):
        while True:
            process = await self.start(sys.executable, "-c", WRITER, self.state)
            if not mortal:
                self.watched["writer"] = psutil.Process(process.pid)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.chance.uniform(1, 8) if mortal else None):
                        async for line in process.stdout:
                            self.acknowledged.update(line.decode().split())
                        raise RuntimeError("a writer died by itself")
                self.counts["writer kills"] += 1
            finally:
                process.kill()
                await process.wait()

    async def write_remotely(self):
        with RemoteContext(self.sidecar.rpc_url, self.sidecar.tokens.write) as remote:
            for n in itertools.count():
                with suppress(StoreError):
                    self.acknowledged.add((await remote.aio.set_pending(f"Remote {n}")).id)
                await asyncio.sleep(0.2)

    async def hook(self):
        for n in itertools.count():
            (file := self.folder / f"note-{n}.md").write_text(f"# Note {n}\n\nA line of prose.")
            event = {
                "hook_event_name": "PostToolUse",
                "cwd": str(self.folder),
                "tool_name": "Write",
            }
            process = await self.start(*COMMAND, "hook", "claude", "--dir", self.state, stdin=PIPE)
            await process.communicate(
                json.dumps(event | {"tool_input": {"file_path": str(file)}}).encode()
            )
            self.hooked.add(f"Note {n}")
            await asyncio.sleep(1)

    async def call(self):
        async with AsyncOpenAI(api_key=KEY, websocket_base_url=self.sidecar.openai_url) as client:
            while True:
                with suppress(OSError, WebSocketException):
                    async with client.realtime.connect(model="gpt-realtime-2.1") as connection:
                        for _ in range(20):
                            await self.exchange(connection)
                await asyncio.sleep(0.5)

    async def exchange(self, connection):
        content = [{"type": "input_text", "text": "What about the last note?"}]
        await connection.conversation.item.create(
            item={"type": "message", "role": "user", "content": content}
        )
        await connection.response.create()
        async with asyncio.timeout(20):
            while (await connection.recv()).type != "response.done":
                pass
        self.counts["relayed replies"] += 1
        await asyncio.sleep(0.5)

    async def subscribe(self):
        while True:
            with suppress(OSError, WebSocketException):
                async with connected(self.sidecar, "read") as client:
                    await client.call("subscribe", after=self.seen[-1] if self.seen else 0)
                    while True:
                        self.seen.append((await client.event())["seq"])
            await asyncio.sleep(0.2)

    async def run(self):
        def model(window):
            return "Here it is." if window.answers else Call("recent_context")

        async with serve_openai(model) as provider, asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.serve(provider.url))]
            while self.sidecar is None:
                await asyncio.sleep(0.1)
            work = [self.write(mortal=n > 0) for n in range(3)]
            work += [self.write_remotely(), self.hook(), self.call(), self.call(), self.subscribe()]
            tasks += map(group.create_task, work)
            for tenth in range(1, 11):
                await asyncio.sleep(self.seconds / 10)
                sizes = (
                    f"{name} {each.memory_info().rss / 1e6:.1f} MB, {each.num_fds()} descriptors"
                    for name, each in self.watched.items()
                )
                print(f"{tenth * 10:>3}%  {'; '.join(sizes)}", flush=True)
            for task in tasks:
                task.cancel()

    def judge(self):
        with closing(sqlite3.connect(self.state / "journal.sqlite3")) as db:
            ids = {id for (id,) in db.execute("SELECT id FROM items UNION SELECT id FROM turns")}
            fields = [json.loads(text) for (text,) in db.execute("SELECT fields FROM items")]
            seqs = [seq for (seq,) in db.execute("SELECT seq FROM events ORDER BY seq")]
            (summaries,) = db.execute("SELECT count(*) FROM summaries").fetchone()
            (integrity,) = db.execute("PRAGMA integrity_check").fetchone()
        faults = {
            "acknowledged writes lost": len(self.acknowledged - ids),
            "hook drafts lost": len(self.hooked - {each.get("name") for each in fields}),
            "remote writes doubled": sum(
                count > 1 for what, count in Counter(e.get("what") for e in fields).items() if what
            ),
            "events out of place": sum(a != b for a, b in zip(self.seen, seqs, strict=False)),
        }
        done = {"writes": len(self.acknowledged), "hooks": len(self.hooked), **self.counts}
        print(done | {"events followed": len(self.seen), "summaries": summaries})
        print(faults, f"integrity: {integrity}")
        return any(faults.values()) or integrity != "ok"


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=10)
    minutes = parser.parse_args().minutes
    logging.getLogger("voice_context").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary:
        soak = Soak(Path(temporary), 60 * minutes)
        asyncio.run(soak.run())
        sys.exit(soak.judge())
