"""Restarts two sidecars behind nginx, one after the other, while calls keep coming.

    pip install ".[postgres]"
    export VOICE_CONTEXT_DATABASE=postgresql://voice:PASSWORD@localhost/voice
    python examples/fleet/rolling_restart.py

It needs nginx, but no provider's key: a stand-in echoes the audio and transcribes the turns.
It fails if a call drops or a turn is lost, and erases the people that it makes up.
"""

import asyncio
import base64
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import httpx
from two_sidecars import COMMAND, SECRET, token
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import WebSocketException

CALLERS, TURNS, FRAMES_A_TURN = 6, 5, 20
AUDIO = base64.b64encode(bytes(960)).decode()  # 20 ms


async def provider(call):
    """As little of OpenAI Realtime as a call needs."""
    session = {"type": "realtime", "audio": {"input": {"transcription": {"model": "stand-in"}}}}
    await call.send(json.dumps({"type": "session.created", "session": session}))
    async for frame in call:
        event = json.loads(frame)
        if event["type"] == "session.update":
            session |= event["session"]
            await call.send(json.dumps({"type": "session.updated", "session": session}))
        elif event["type"] == "input_audio_buffer.append":
            await call.send(json.dumps({"type": "response.output_audio.delta", "delta": AUDIO}))
        elif event["type"] == "input_audio_buffer.commit":
            item = {"item_id": secrets.token_hex(8)}
            await call.send(json.dumps({"type": "input_audio_buffer.committed", **item}))
            heard = {"type": "conversation.item.input_audio_transcription.completed", **item}
            await call.send(json.dumps(heard | {"transcript": event["event_id"]}))


class Caller:
    """Calls again and again."""

    def __init__(self):
        self.name, self.said = f"example-{secrets.token_hex(4)}", []
        self.calls = self.dropped = 0

    async def keep_calling(self, front, stop):
        url = f"ws://{front}/relay/{token(self.name, 'relay')}/openai/v1/realtime"
        while not stop.is_set():
            self.calls += 1
            try:
                async with asyncio.timeout(60), connect(url, proxy=None) as call:
                    for _ in range(TURNS):
                        await self.speak(call)
            except (OSError, WebSocketException) as error:
                print(f"A call dropped: {error!r:.100}")
                self.dropped += 1
                await asyncio.sleep(0.5)

    async def speak(self, call):
        for _ in range(FRAMES_A_TURN):
            await call.send(json.dumps({"type": "input_audio_buffer.append", "audio": AUDIO}))
            await hear(call, "response.output_audio.delta")
            await asyncio.sleep(0.02)
        words = f"This is my turn {len(self.said) + 1}."
        await call.send(json.dumps({"type": "input_audio_buffer.commit", "event_id": words}))
        await hear(call, "conversation.item.input_audio_transcription.completed")
        self.said.append(words)


async def hear(call, type):
    while json.loads(await call.recv())["type"] != type:
        pass


class Sidecar:
    """It keeps its directory from one start to the next, as turns may be waiting there."""

    def __init__(self, directory, upstream):
        self.port, self.process = free_port(), None
        self.command = [*COMMAND, "serve", "--dir", directory, "--port", str(self.port)]
        self.command += ["--tls-port", "0", "--inject", "--drain-seconds", "60"]
        self.command += ["--upstream-openai", upstream, "--upstream-gemini", upstream]

    async def start(self):
        environment = os.environ | {"VOICE_CONTEXT_TOKEN_SECRET": SECRET}
        self.process = await asyncio.create_subprocess_exec(
            *self.command, env=environment, stdout=subprocess.DEVNULL
        )
        await until_ready(f"127.0.0.1:{self.port}", self.process)

    async def stop(self):
        """SIGTERM. It ends once its calls have."""
        if await end(self.process) != 0:
            sys.exit("A sidecar did not stop cleanly.")


async def start_nginx(folder, port, sidecars):
    """With nginx.conf from this folder, but on ports that are free."""
    site = Path(__file__).with_name("nginx.conf").read_text().replace(":8080;", f":{port};")
    for usual, sidecar in zip((8737, 8747), sidecars, strict=True):
        site = site.replace(f":{usual} ", f":{sidecar.port} ")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    configuration = Path(folder, "nginx.conf")
    configuration.write_text(f"daemon off; pid pid; events {{}} http {{ {paths}\n{site}}}")
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or sys.exit("Install nginx.")
    arguments = ("-p", folder, "-c", configuration, "-e", "stderr")
    return await asyncio.create_subprocess_exec(program, *arguments, env={})


async def until_ready(address, process):
    async with httpx.AsyncClient(trust_env=False) as client:
        while process.returncode is None:
            with suppress(httpx.TransportError):
                if (await client.get(f"http://{address}/readyz")).is_success:
                    return
            await asyncio.sleep(0.1)
    sys.exit(f"Nothing started at {address}.")


async def end(process):
    if process.returncode is None:
        process.terminate()
    return await process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


async def stored_then_erased(front, person):
    headers = {"Authorization": f"Bearer {token(person, 'write')}"}
    async with httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as client:

        async def ask(method):
            request = {"jsonrpc": "2.0", "id": 1, "method": method}
            return (await client.post(f"http://{front}/rpc", json=request)).json()["result"]

        lines = await ask("export")
        await ask("erase")
    return [line["text"] for line in lines if line["type"] == "turn"]


async def main():
    if not os.environ.get("VOICE_CONTEXT_DATABASE"):
        sys.exit("Set VOICE_CONTEXT_DATABASE to a PostgreSQL URL.")
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stand_in = await stack.enter_async_context(serve(provider, "127.0.0.1", 0))
        upstream = f"ws://127.0.0.1:{stand_in.sockets[0].getsockname()[1]}"
        sidecars = [Sidecar(Path(folder, name), upstream) for name in ("first", "second")]
        for sidecar in sidecars:
            stack.push_async_callback(sidecar.stop)
        await asyncio.gather(*(sidecar.start() for sidecar in sidecars))
        front = f"127.0.0.1:{(port := free_port())}"
        stack.push_async_callback(end, nginx := await start_nginx(folder, port, sidecars))
        await until_ready(front, nginx)

        callers, stop = [Caller() for _ in range(CALLERS)], asyncio.Event()
        calling = asyncio.gather(*(caller.keep_calling(front, stop) for caller in callers))
        for number, sidecar in enumerate(sidecars, 1):
            await asyncio.sleep(1)
            await sidecar.stop()
            await sidecar.start()  # Until it is ready, the other must not stop.
            print(f"Sidecar {number} has restarted.")
        stop.set()
        await calling

        lost = twice = 0
        await asyncio.sleep(1)  # A turn is stored a moment after it is heard.
        for caller in callers:
            stored = await stored_then_erased(front, caller.name)
            lost += len(set(caller.said) - set(stored))
            twice += len(stored) - len(set(stored))
    dropped = sum(caller.dropped for caller in callers)
    print(f"{sum(caller.calls for caller in callers)} calls: {dropped} dropped.")
    print(
        f"{sum(len(caller.said) for caller in callers)} turns: {lost} lost, {twice} stored twice."
    )
    sys.exit(1 if dropped or lost or twice else 0)


if __name__ == "__main__":
    asyncio.run(main())
