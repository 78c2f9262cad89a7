"""The chat proxy's first token beside a bare proxy's: python -m benchmarks.chat LOCOMO_FOLDER

The model is instant, and 1,000 turns are stored in a directory. Each of 60 questions goes through
both proxies in turn, with the same history. The target is to add at most 15 ms.

A call's first block chooses among all earlier talk, as a briefing does, and later ones reuse that
choice. Home Assistant starts a new call for most questions, so it often pays for a first block.
benchmarks/locomo.py says what the folder holds and whose work it is.
"""

import asyncio
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median, quantiles

import httpx
from starlette.requests import Request
from starlette.responses import StreamingResponse

from benchmarks import locomo
from benchmarks.common import parser_for
from voice_context import VoiceContext
from voice_context._base.frame import OPENING
from voice_context._sidecar.listener import Listener
from voice_context._sidecar.server import run_until_stopped

STORED = 1_000
QUESTIONS = 60
PAUSE_SECONDS = 0.1  # In which the exchange is stored. A real caller leaves seconds.


@contextmanager
def started(target, *arguments):
    ports = multiprocessing.Queue()
    process = multiprocessing.Process(target=target, args=(ports, *arguments), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{ports.get(timeout=30)}"
    finally:
        process.kill()


def listen(app, ports):
    async def run(stop):
        with closing(Listener("127.0.0.1", 0)) as listener:
            async with listener.serving(app, ()):
                ports.put(listener.port)
                await stop.wait()

    run_until_stopped(run)


def model(ports):
    async def app(scope, receive, send):
        has_block = OPENING.encode() in await Request(scope, receive).body()

        async def events():
            for delta, reason in (({"content": f"Told: {has_block}."}, None), ({}, "stop")):
                choice = {"delta": delta, "finish_reason": reason}
                yield f"data: {json.dumps({'choices': [choice]})}\n\n"
                await asyncio.sleep(0.01)

        await StreamingResponse(events(), media_type="text/event-stream")(scope, receive, send)

    listen(app, ports)


def bare_proxy(ports, upstream):
    client = httpx.AsyncClient(trust_env=False)

    async def app(scope, receive, send):
        content = await Request(scope, receive).body()
        async with client.stream("POST", upstream, content=content) as answer:
            await StreamingResponse(answer.aiter_raw())(scope, receive, send)

    listen(app, ports)


async def first_token(client, url, messages, headers, expected):
    content = json.dumps({"model": "m", "stream": True, "messages": messages})
    start, seconds, whole = time.perf_counter(), None, ""
    async with client.stream("POST", url, content=content, headers=headers) as answer:
        async for text in answer.aiter_text():
            seconds, whole = seconds or time.perf_counter() - start, whole + text
    assert f"Told: {expected}." in whole
    await asyncio.sleep(PAUSE_SECONDS)
    return seconds * 1e3


async def measure(ours, bare, questions, talk):
    cases = {
        "a call with an id": ({"Voice-Context-Call": "a"}, [], True),
        "a call known by its history": ({}, [], True),
        "the first turn of each call": ({}, [], False),
        "a history of 400 messages": ({}, talk[:400], True),
    }
    async with httpx.AsyncClient(trust_env=False) as client:
        for name, (headers, history, goes_on) in cases.items():
            messages, times = [{"role": "system", "content": f"This is {name}."}, *history], []
            for _ in range(QUESTIONS):
                asked = [*messages, {"role": "user", "content": next(questions)}]
                floor = await first_token(client, bare, asked, headers, False)
                times.append((await first_token(client, ours, asked, headers, True), floor))
                if goes_on:
                    messages = [*asked, {"role": "assistant", "content": "Told: True."}]
            added = [ms - floor for ms, floor in times]
            proxied, floor = map(median, zip(*times, strict=True))
            print(
                f"{name}: {proxied:.1f} ms, bare {floor:.1f} ms, {proxied / floor:.1f}x; added: "
                f"median {median(added):.1f} ms (target 15), "
                f"p95 {quantiles(added, n=20)[-1]:.1f} ms, first {added[0]:.1f} ms"
            )


def main(data):
    conversations = locomo.load(data)[::-1]
    texts = [turn["text"] for each in conversations for turn in each.turns]
    talk = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    questions = (words for each in conversations for words, _ in each.questions)
    with tempfile.TemporaryDirectory() as folder, started(model) as upstream:
        with VoiceContext(folder) as ctx:
            for n, message in enumerate(talk[:STORED]):
                ctx.add_turn(message["role"], message["content"], f"call-{n // 25}")
            ctx.set_pending("Paste the launch post", kind="paste", where="the blog editor")
            ctx.compact()  # Or what is left to summarise would compete with the first turn.
        command = [sys.executable, "-m", "voice_context", "serve", "--solo", "--port=0"]
        command += ["--dir", folder, "--upstream-chat", upstream]
        with (
            started(bare_proxy, upstream) as bare,
            subprocess.Popen(command, stdout=subprocess.PIPE) as sidecar,
        ):
            try:
                sidecar.stdout.readline()
                ours = json.loads(Path(folder, "sidecar.json").read_text())["chat_url"]
                urls = f"{ours}/chat/completions", bare
                asyncio.run(measure(*urls, questions, talk[STORED:]))
            finally:
                sidecar.terminate()


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("folder")
    main(parser.parse_args().folder)
