"""What memory adds to a Pipecat turn: python -m benchmarks.pipecat_turn LOCOMO_FOLDER

Asks one conversation's questions of a pipeline with memory, of one without, and of mem0, in turn.
A turn lasts from the end of the user's speech until the LLM has its request. benchmarks/search.py
says what mem0 needs; `--mem0-python` names a Python that has it, if not this one.
"""

import argparse
import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from benchmarks import locomo
from voice_context import VoiceContext

HEARTBEAT_SECONDS = 0.001
DRAFTS = 50


def serve_mem0(folder, conversation, onnx):
    """Answers each line of input with the seconds that searching for it took."""
    from benchmarks.search import OnnxMiniLM

    os.environ |= {"MEM0_TELEMETRY": "False", "ORT_DISABLE_TELEMETRY": "1"}
    os.environ["MEM0_DIR"] = str(folder / "mem0")
    from mem0 import Memory

    model = {"model": "sentence-transformers/all-MiniLM-L6-v2"}
    unused = {"provider": "openai", "config": {"api_key": "never-called"}}
    vectors = {"path": str(folder / "qdrant"), "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "llm": unused,
            "embedder": unused if onnx else {"provider": "huggingface", "config": model},
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": str(folder / "history.db"),
        }
    )
    if onnx:
        memory.embedding_model = OnnxMiniLM()
    for turn in conversation.turns:
        memory.add(f"{turn['speaker']}: {turn['text']}", user_id="person", infer=False)
    for question in sys.stdin:
        start = time.perf_counter()
        memory.search(question.strip(), top_k=10, filters={"user_id": "person"})
        print(time.perf_counter() - start, flush=True)


class Heartbeat:
    """The longest gap between two wake-ups, by the clock and by the process's CPU time.

    On a busy machine the first also counts time for which the whole process was not running.
    """

    def __init__(self):
        self.wall = self.cpu = 0

    async def during(self, work):
        task = asyncio.ensure_future(work)
        while not task.done():
            wall, cpu = time.perf_counter(), time.process_time()
            await asyncio.sleep(HEARTBEAT_SECONDS)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            self.wall, self.cpu = max(self.wall, wall), max(self.cpu, min(wall, cpu))
        return task.result()

    def __str__(self):
        return f"{self.wall * 1e3:.1f} ms ({self.cpu * 1e3:.1f} ms while this process ran)"


async def measure(ctx, questions, mem0, freeze):
    from pipecat.processors.aggregators.llm_context import LLMContext

    from tests.pipecat_call import TextModel, calling

    class Model(TextModel):
        def snapshot(self, context):
            return context.get_messages()[-2:]

    async def turn(call, llm, words):
        await call.start_turn()
        start = time.perf_counter()
        await call.end_turn(words)
        await call.reply()
        await asyncio.sleep(0.03)  # Recording happens now, and may hold the loop too.
        return llm.requests[-1].at - start

    def search(words):
        print(words, file=mem0.stdin, flush=True)
        return float(mem0.stdout.readline())

    search("Is mem0 ready?")
    if freeze:
        gc.freeze()
    ours, bare, theirs = [], [], []
    llm, bare_llm = Model(), Model()
    first, held, bare_held = Heartbeat(), Heartbeat(), Heartbeat()
    async with calling(None, bare_llm, LLMContext()) as bare_call, calling(ctx, llm) as call:
        for words in questions:
            bare.append(await bare_held.during(turn(bare_call, bare_llm, words)))
            ours.append(await (held if ours else first).during(turn(call, llm, words)))
            theirs.append(search(words))
    assert all(request.block for request in llm.requests)

    added = [a - b for a, b in zip(ours, bare, strict=True)]
    p95 = quantiles(added, n=20)[-1]
    print(f"{len(questions)} turns; without memory {median(bare) * 1e3:.2f} ms each")
    print(
        f"added: median {median(added) * 1e3:.2f} ms, p95 {p95 * 1e3:.2f} ms,"
        f" first turn {added[0] * 1e3:.2f} ms"
    )
    print(f"mem0 search: {median(theirs) * 1e3:.2f} ms, {median(theirs) / median(added):.1f}x ours")
    print(f"loop held at most: first turn {first}, later {held}, without memory {bare_held}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--mem0", default="torch", choices=["torch", "onnx"])
    parser.add_argument("--mem0-python", default=sys.executable)
    parser.add_argument("--freeze", action="store_true", help="gc.freeze() after the imports")
    parser.add_argument("--serve-mem0", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    conversation = locomo.load(arguments.folder)[-1]
    if arguments.serve_mem0:
        serve_mem0(arguments.serve_mem0, conversation, arguments.mem0 == "onnx")
        return
    with tempfile.TemporaryDirectory() as folder:
        command = [arguments.mem0_python, "-m", __spec__.name, *sys.argv[1:]]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, "--serve-mem0", folder], **pipes) as mem0:
            with VoiceContext(Path(folder, "state")) as ctx:
                locomo.record(ctx, conversation)
                # LoCoMo has no drafts, and a reference needs some to be resolved against.
                for number, each in enumerate(conversation.turns[:DRAFTS]):
                    ctx.add_draft(f"Note {number}", summary=each["text"][:120])
                ctx.set_pending("Paste the launch post", kind="paste", where="the blog editor")
            print(f"history: {len(conversation.turns)} turns and {DRAFTS} drafts")
            with VoiceContext(Path(folder, "state")) as ctx:  # Anew, so the first turn is cold.
                questions = [words for words, _ in conversation.questions]
                asyncio.run(measure(ctx, questions, mem0, arguments.freeze))


if __name__ == "__main__":
    main()
