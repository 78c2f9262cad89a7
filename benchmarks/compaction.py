"""The cost of a turn, with summarising, as history grows: python -m benchmarks.compaction LOCOMO"""

import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

from voice_context import VoiceContext

STRETCH = 10_000


def utterances(folder):
    for path in sorted(Path(folder).glob("*.json")):
        stack = [json.loads(path.read_text(encoding="utf-8"))]
        while stack:
            value = stack.pop()
            if isinstance(value, dict) and "dia_id" in value:
                yield value["text"]
            elif isinstance(value, dict | list):
                stack += reversed(value.values() if isinstance(value, dict) else value)


def main(folder):
    texts, first = itertools.cycle(utterances(folder)), None
    with tempfile.TemporaryDirectory() as state, VoiceContext(state) as ctx:
        for stretch in range(1, 11):
            start = time.process_time()
            for n in range(STRETCH):
                ctx.add_turn(("user", "assistant")[n % 2], next(texts), f"{stretch}-{n // 500}")
            ctx.compact()
            per_turn = (time.process_time() - start) / STRETCH
            first, start = first or per_turn, time.perf_counter()
            ctx.tools.call("describe_history")
            outline = time.perf_counter() - start
            print(
                f"{stretch * STRETCH:>7,} turns  {per_turn * 1e3:.2f} ms of CPU a turn "
                f"({per_turn / first:.2f}x the first)  outline {outline * 1e3:.1f} ms  "
                f"{psutil.Process().memory_info().rss / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1])
