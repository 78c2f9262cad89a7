"""How long a live call's write waits while one turn of a long history is forgotten.

    python -m benchmarks.forgetting [--turns 60000] [--database URL]

The history has its summaries, and an injection logged every tenth turn. Five turns are forgotten,
one at a time, while the call writes from another process every 10 ms. The baseline, in the same
run, is how long writers would wait for the plain way to leave no trace in SQLite: rebuilding the
word index, and `VACUUM`.

The older the turn, the more of the log is read, but writers do not wait for that. Their longest
wait still grows with the journal, as two steps read through it.
"""

import multiprocessing
import random
import sqlite3
import statistics
import tempfile
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg

from benchmarks.common import parser_for
from voice_context import Turn, VoiceContext
from voice_context._journal.values import new_id

TURNS_A_CALL, BATCH, ROUNDS = 100, 200, 5


def fill(ctx, count):
    """With summaries, and a logged injection that quotes earlier turns for every tenth turn."""
    rng, turns = random.Random(0), []
    words = ["".join(rng.choices("abcdefghiklmnoprstu", k=rng.randint(3, 9))) for _ in range(8_000)]
    start = datetime.now(UTC) - timedelta(minutes=count + 60)

    def add(journal, n):
        text = " ".join(words[int(len(words) ** rng.random()) - 1] for _ in range(14)) + "."
        at, session = start + timedelta(minutes=n), f"call-{n // TURNS_A_CALL}"
        role = ("user", "assistant")[n % 2]
        turn = Turn(id=new_id("turn"), role=role, text=text, at=at, session=session)
        turns.append(journal.turns.add(turn))
        if n % 10 == 0:
            quoted = "\n".join(f'user: "{each.text}"' for each in rng.choices(turns, k=8))
            journal.events.add("injection", at, {"session": session, "text": quoted})

    for first in range(0, count, BATCH):
        with ctx._memory.store.transaction() as journal:
            for n in range(first, min(first + BATCH, count)):
                add(journal, n)
        if (url := ctx._memory.settings.database) and (first // BATCH).bit_count() == 1:
            with psycopg.connect(url, autocommit=True) as db:
                db.execute("ANALYZE")  # As autovacuum would have, over the months.
    ctx.compact()
    return turns


def talk(settings, stop, waits):
    with VoiceContext(**settings) as ctx, ctx.session() as call:
        call.add_turn("user", "Hello")
        waits.put(None)
        times = []
        while not stop.wait(0.01):
            start = time.time()
            assert call.add_turn("user", "And one more thing")
            times.append((start, time.time() - start))
    waits.put(times)


def plain_way(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        start = time.perf_counter()
        db.execute("INSERT INTO search_words (search_words) VALUES ('rebuild')")
        db.execute("VACUUM")
        return time.perf_counter() - start


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--turns", type=int, default=60_000)
    parser.add_argument("--database", help="a PostgreSQL URL, in place of files")
    args, processes = parser.parse_args(), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        settings = {"directory": Path(folder, "state"), "database": args.database}
        with VoiceContext(**settings | {"person": (person := uuid.uuid4().hex)}) as ctx:
            turns = fill(ctx, args.turns)
            stop, waits, spans = processes.Event(), processes.Queue(), []
            theirs = (settings | {"person": person}, stop, waits)
            (caller := processes.Process(target=talk, args=theirs)).start()
            waits.get()
            for n in range(ROUNDS):  # From the oldest turn, which has the most log after it.
                time.sleep(2)
                start = time.time()
                ctx.forget(turns[n * len(turns) // ROUNDS].id)
                spans.append((start, time.time()))
            stop.set()
            times = waits.get()
            caller.join()
        longest = [max(t for at, t in times if at + t > a and at < b) for a, b in spans]
        print(f"A write, usually: {statistics.median(t for _, t in times) * 1000:.1f} ms")
        print(f"The longest during each forget: {[round(t * 1000) for t in longest]} ms")
        print(f"Each forget took: {[round(b - a, 1) for a, b in spans]} s")
        if not args.database:
            plain = plain_way(ctx.directory / "journal.sqlite3")
            print(f"The plain way: {plain * 1000:.0f} ms; ours waits {max(longest) / plain:.2f}x")


if __name__ == "__main__":
    main()
