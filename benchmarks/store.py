"""Reads and writes against their floors: python -m benchmarks.store"""

import itertools
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.common import fill, medians
from voice_context import VoiceContext


def measure(folder, records):
    fill(folder / "state", records)
    file = folder / "state" / "voice-session-context.json"
    content, numbers = file.read_bytes(), itertools.count()

    def plain_read():
        with open(file) as source:
            return json.loads(source.read())

    def plain_write():
        with open(folder / "staged", "wb") as staged:
            staged.write(content)
            staged.flush()
            os.fsync(staged.fileno())
        os.replace(folder / "staged", folder / "floor.json")
        with db:
            db.execute("INSERT INTO floor VALUES (?)", ("Pricing page deployed",))

    def write():
        ctx.add_result("Pricing page deployed", task_id=f"task-{next(numbers)}")

    with VoiceContext(folder / "state") as ctx, closing(sqlite3.connect(folder / "floor.db")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE floor (subject)"
        )
        for name, target, pair, rounds in (
            ("recent_context(), warm", 4, (ctx.recent_context, plain_read), 5000),
            ("durable write", 2, (write, plain_write), 500),
        ):
            ours, floor = medians(*pair, rounds=rounds)
            print(
                f"{records:>7,} records  {name:<23} {ours * 1e3:.3f} ms  floor {floor * 1e3:.3f} ms"
                f"  {ours / floor:.2f}x (target {target}x)"
            )


if __name__ == "__main__":
    for size in (1_000, 100_000):
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(temporary), size)
