"""What memory adds to a LiveKit turn: python -m benchmarks.livekit_turn LOCOMO_FOLDER

benchmarks/locomo.py says what the folder holds and whose work it is. A real AgentSession with an
instant LLM is asked one conversation's questions, with memory and without, in turn. The delay runs
from the user's words to the LLM's request. `--mem0 PYTHON` also times mem0 on the same history,
with an interpreter that has what benchmarks/search.py needs for it.
"""

import argparse
import asyncio
import gc
import re
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, llm

from benchmarks import locomo
from voice_context import VoiceContext
from voice_context.integrations.livekit import add_memory

PAUSE_SECONDS = 0.03  # Between turns, so that one turn's recording is not counted in the next.


class InstantLLM(llm.LLM):
    def chat(self, *, chat_ctx, tools=(), conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        self.asked_at, self.request = time.perf_counter(), chat_ctx
        return Okay(self, chat_ctx=chat_ctx, tools=tools, conn_options=conn_options)


class Okay(llm.LLMStream):
    async def _run(self):
        self._event_ch.send_nowait(llm.ChatChunk(id="1", delta=llm.ChoiceDelta(content="Okay.")))


class Call:
    """Each turn's delay and longest hold of the event loop, in milliseconds."""

    def __init__(self):
        self.model, self.delays, self.holds = InstantLLM(), [], []
        handling = {"turn_detection": "manual"}
        self.session = AgentSession(llm=self.model, vad=None, turn_handling=handling)

    async def turn(self, words):
        ticks = [time.perf_counter()]

        async def tick():  # A late tick also shows a worker thread that keeps the interpreter.
            while True:
                await asyncio.sleep(0.001)
                ticks.append(time.perf_counter())

        ticking = asyncio.create_task(tick())
        await self.session.run(user_input=words)
        await asyncio.sleep(PAUSE_SECONDS)
        ticking.cancel()
        self.delays.append((self.model.asked_at - ticks[0]) * 1e3)
        self.holds.append(max(b - a for a, b in pairwise([*ticks, time.perf_counter()])) * 1e3)


async def measure(directory, questions, compact, freeze):
    warm, plain, ours = Call(), Call(), Call()
    for call in (warm, plain):
        await call.session.start(Agent(instructions="Be brief."))
    await warm.turn("Hello")  # LiveKit's own first use is not ours.
    gc.collect()
    if freeze:
        gc.freeze()
    start = time.perf_counter()
    with VoiceContext(directory) as ctx:
        add_memory(ours.session, ctx, compact=compact)
        print(f"opening    {(time.perf_counter() - start) * 1e3:.1f} ms on the loop")
        await ours.session.start(Agent(instructions="Be brief."))
        for question in questions:
            await ours.turn(question)
            await plain.turn(question)
        assert any("launch post" in m.text_content for m in ours.model.request.messages())
        for call in (warm, plain, ours):
            await call.session.aclose()
    return plain, ours


def mem0_milliseconds(python, folder, embedder):
    command = [python, "-m", "benchmarks.search", folder, "--mem0", embedder]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(re.search(r"mem0 ([\d.]+) ms", report)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--mem0", metavar="PYTHON")
    parser.add_argument("--embedder", default="torch", choices=["torch", "onnx"])
    parser.add_argument("--compact", action="store_true")
    parser.add_argument("--freeze", action="store_true", help="keep imports out of collections")
    arguments = parser.parse_args()
    conversation = locomo.load(arguments.folder)[-1]
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary) / "state"
        with VoiceContext(directory) as ctx:
            locomo.record(ctx, conversation)
            for turn in conversation.turns[::10]:  # Something for a reference to be sought among.
                ctx.add_draft(" ".join(turn["text"].split()[:5]), summary=turn["text"])
            ctx.set_pending("Paste the launch post", kind="paste")
        questions = [question for question, _ in conversation.questions]
        plain, ours = asyncio.run(
            measure(directory, questions, arguments.compact, arguments.freeze)
        )
    added = [a - b for a, b in zip(ours.delays, plain.delays, strict=True)]
    print(f"history    {len(conversation.turns)} turns, {len(questions)} questions")
    print(
        f"added      median {median(added):.2f} ms, p95 {quantiles(added, n=20)[-1]:.2f} ms,"
        f" first turn {added[0]:.2f} ms"
    )
    print(
        f"loop held  longest {max(ours.holds):.1f} ms, first turn {ours.holds[0]:.1f} ms;"
        f" without memory {max(plain.holds):.1f} ms (target: 20 ms)"
    )
    if arguments.mem0:
        theirs = mem0_milliseconds(arguments.mem0, arguments.folder, arguments.embedder)
        print(
            f"mem0       median {theirs:.2f} ms; we add {median(added) / theirs:.3f} (target: 0.1)"
        )


if __name__ == "__main__":
    main()
