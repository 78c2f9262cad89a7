"""What the Pipecat and LiveKit benchmarks share: flags, history, measurement and report."""

import asyncio
import gc
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from benchmarks import locomo
from benchmarks.common import parser_for
from voice_context import VoiceContext

METHOD = """
One LoCoMo conversation of 680 turns is stored, with 50 drafts. Its questions are asked of a call
without memory and of one with it, in turn. A heartbeat measures the longest hold of the event loop,
for which the target is 20 ms. In a long run a full garbage collection can hold it for much longer;
`gc.freeze()` after the imports shortens that, and --freeze shows it. benchmarks/locomo.py says what
the folder holds and whose work it is.
"""
HEARTBEAT_SECONDS = 0.001
PAUSE_SECONDS = 0.03  # After a reply. Recording happens then, and may hold the loop too.
DRAFTS = 50
PENDING = "Paste the launch post"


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


async def measure(calling, directory, questions, arguments):
    async def take(turn, words):
        seconds = await turn(words)
        await asyncio.sleep(PAUSE_SECONDS)
        return seconds

    async with calling(None, compact=False) as turn:
        await turn("Hello")  # The framework's own first use is not ours.
    gc.collect()
    if arguments.freeze:
        gc.freeze()
    ours, bare = [], []
    first, held, bare_held = Heartbeat(), Heartbeat(), Heartbeat()
    with VoiceContext(directory) as ctx:  # Anew, so the first turn is cold.
        async with (
            calling(None, compact=False) as bare_turn,
            calling(ctx, compact=arguments.compact) as turn,
        ):
            for words in questions:
                bare.append(await bare_held.during(take(bare_turn, words)))
                ours.append(await (held if ours else first).during(take(turn, words)))

    added = [(a - b) * 1e3 for a, b in zip(ours, bare, strict=True)]
    p95 = quantiles(added, n=20, method="inclusive")[-1]
    print(f"{len(questions)} turns; without memory {median(bare) * 1e3:.2f} ms each")
    print(f"added: median {median(added):.2f} ms, p95 {p95:.2f} ms, first turn {added[0]:.2f} ms")
    print(f"loop held at most: first turn {first}, later {held}, without memory {bare_held}")


def main(calling, description):
    """`calling(ctx or None, compact=)` opens a call, and yields a function from words to delay."""
    parser = parser_for(description + METHOD)
    parser.add_argument("folder")
    parser.add_argument("--compact", action="store_true")
    parser.add_argument("--freeze", action="store_true", help="gc.freeze() after the imports")
    parser.add_argument("--questions", type=int, default=60, help="at least 2")
    arguments = parser.parse_args()
    conversation = locomo.load(arguments.folder)[-1]
    questions = [words for words, _ in conversation.questions][: arguments.questions]
    with tempfile.TemporaryDirectory() as folder:
        directory = Path(folder, "state")
        with VoiceContext(directory) as ctx:
            locomo.record(ctx, conversation)
            # LoCoMo has no drafts, and a reference needs some to be resolved against.
            for number, each in enumerate(conversation.turns[:DRAFTS]):
                ctx.add_draft(f"Note {number}", summary=each["text"][:120])
            ctx.set_pending(PENDING, kind="paste", where="the blog editor")
            ctx.compact()  # Or what is left to summarise would compete with the first turn.
        print(f"history: {len(conversation.turns)} turns and {DRAFTS} drafts")
        asyncio.run(measure(calling, directory, questions, arguments))
