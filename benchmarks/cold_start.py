"""What a new process pays for `voice-context recent "the post"`, as the history grows.

python -m benchmarks.cold_start [--items 100000] [--rounds 5]

Time and peak memory are those of the whole process: medians, with the two histories taking turns.
The first run is apart, as it would be the one to pay for anything that is built once and kept.
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

FEW = 1_000
TARGET_RATIO = 2
COMMAND = Path(sysconfig.get_path("scripts"), "voice-context")
# An installed package has its bytecode, so this one must be allowed to write it.
ENV = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
RSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def write_history(directory, items):
    """In a process of its own: on Linux, a child's peak memory starts at its parent's."""
    code = f"from benchmarks.references import *; write_history({str(directory)!r}, {items})"
    subprocess.run([sys.executable, "-c", code], check=True)


def run(directory, *arguments):
    command = [COMMAND, *arguments, "--dir", directory]
    return subprocess.run(command, env=ENV, stdout=subprocess.PIPE, check=True).stdout


def recent(directory):
    command, start = [COMMAND, "recent", "the post", "--dir", directory], time.perf_counter()
    with subprocess.Popen(command, env=ENV, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`recent` failed in {directory}.")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * RSS_BYTES / 1e6)


def recent_after_forget(directory):
    newest = json.loads(run(directory, "recent", "--json"))["last_results"][-1]
    run(directory, "forget", newest["id"], "--yes")
    return recent(directory)


def compare(label, measure, directories, rounds):
    costs = [[measure(directory) for directory in directories] for _ in range(rounds)]
    few, many = (
        Cost(median(c.seconds for c in each), median(c.megabytes for c in each))
        for each in zip(*costs, strict=True)
    )
    slower, larger = many.seconds / few.seconds, many.megabytes / few.megabytes
    verdict = "met" if max(slower, larger) <= TARGET_RATIO else "MISSED"
    print(
        f"{label:16}{few.seconds:6.2f} s {many.seconds:6.2f} s {slower:6.2f}x"
        f"{few.megabytes:8.0f} MB {many.megabytes:4.0f} MB {larger:5.2f}x  {verdict}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000, help="in the larger history")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{FEW:,} items against {arguments.items:,}; the target is at most {TARGET_RATIO}x")
    with tempfile.TemporaryDirectory() as folder:
        spare, few, many = (Path(folder, name, "state") for name in ("spare", "few", "many"))
        for directory, items in [(spare, 10), (few, FEW), (many, arguments.items)]:
            write_history(directory, items)
        recent(spare)  # Compiles the bytecode, which would otherwise flatter the first ratio.
        compare("First run", recent, (few, many), 1)
        compare("Later runs", recent, (few, many), arguments.rounds)
        compare("After a forget", recent_after_forget, (few, many), arguments.rounds)


if __name__ == "__main__":
    main()
