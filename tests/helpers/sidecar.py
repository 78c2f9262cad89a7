"""Start a sidecar, in this process or as the real command, and talk to it."""

import asyncio
import itertools
import json
import subprocess
from contextlib import asynccontextmanager, contextmanager

from websockets.asyncio.client import connect

from tests.helpers.cli import COMMAND
from voice_context import RemoteContext
from voice_context._sidecar.files import Announcement
from voice_context._sidecar.server import running

PATIENCE_SECONDS = 20


def in_process(context, **options):
    """An async context manager that gives what `sidecar.json` holds."""
    return running(context, **{"port": 0, **options})


@asynccontextmanager
async def reached(ctx, where):
    """`ctx` itself, or a client of its sidecar."""
    if where == "local":
        yield ctx
        return
    async with in_process(ctx) as sidecar:
        remote = RemoteContext(sidecar.rpc_url, sidecar.tokens.write, read_seconds=5)
        try:
            yield remote
        finally:
            await asyncio.to_thread(remote.close)


@contextmanager
def as_command(directory, *arguments, port=0):
    """Yield the `serve` process and its announcement. `port=None` leaves `--port` out."""
    options = [*arguments, *([] if port is None else [f"--port={port}"])]
    command = [*COMMAND, "serve", "--dir", directory, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            # The banner is printed once the sidecar is listening.
            assert process.stdout.readline(), process.stderr.read()
            yield (
                process,
                Announcement.model_validate_json((directory / "sidecar.json").read_text()),
            )
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()


@asynccontextmanager
async def connected(sidecar, token="write", **options):
    headers = {"Authorization": f"Bearer {getattr(sidecar.tokens, token)}"}
    async with connect(
        sidecar.rpc_url, additional_headers=headers, proxy=None, **options
    ) as socket:
        yield Client(socket)


def request(method, id=None, /, **params):
    """A request, or without an id a notification."""
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    return message if id is None else {**message, "id": id}


class Client:
    """Makes one call at a time, and keeps the events that arrive meanwhile."""

    def __init__(self, socket):
        self.socket = socket
        self._ids = itertools.count(1)
        self._events = []

    async def send(self, message):
        await self.socket.send(json.dumps(message))

    async def receive(self):
        async with asyncio.timeout(PATIENCE_SECONDS):
            return json.loads(await self.socket.recv())

    async def reply_to(self, method, /, **params):
        id = next(self._ids)
        await self.send(request(method, id, **params))
        while "id" not in (message := await self.receive()):
            self._events.append(message["params"])
        assert message["id"] == id
        return message

    async def call(self, method, /, **params):
        reply = await self.reply_to(method, **params)
        assert "result" in reply, reply
        return reply["result"]

    async def error_of(self, method, /, **params):
        return (await self.reply_to(method, **params))["error"]

    async def event(self, kind=None):
        """The next event, or the next one of this kind."""
        while True:
            event = self._events.pop(0) if self._events else (await self.receive())["params"]
            if kind in (None, event["kind"]):
                return event
