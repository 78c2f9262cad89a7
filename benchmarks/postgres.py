"""PostgreSQL against its floors and against SQLite: python -m benchmarks.postgres PART

It starts a server of its own on loopback, with fsync on.

write     A write against a bare committed INSERT. Ours masks its text and runs about eleven
          statements in three or four round trips, so the ratio is higher on a quicker disk.
block     A warm block against SQLite. Every record shares words with the question, which is the
          slowest case on both and favours the ratio.
distance  A new call's briefing and blocks, with the database 100 ms away. Packets are delayed, but
          bandwidth is not limited. The process has taken a call before: its very first briefing
          can miss the deadline of a second.
people    One person's read and search, among 10,000 people against 10, and the database's size.
recall    benchmarks.days, and benchmarks.locomo with --locomo FOLDER, on both backends.
sidecar   One sidecar's memory, threads and connections, as 2,000 people call, 20 at a time.
soak      Three workers write for 200 people for 45 seconds. They are killed again and again, and
          the server restarts and then crashes. No write may be lost, doubled or seen by another
          person.
"""

import asyncio
import logging
import os
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean, median
from unittest import mock

import psycopg

from benchmarks import days, locomo, postgres_fleet
from benchmarks.common import fill, medians, parser_for
from benchmarks.references import read_scenarios
from tests.helpers.forwarder import Forwarder
from tests.helpers.postgres import Postgres
from voice_context import LiveCall, VoiceContext
from voice_context._db.postgres_schema import TABLES

QUESTION = "What did we say about topic 41 for the launch?"


def compare(name, target, ours, floor, rounds):
    ours, floor = medians(ours, floor, rounds=rounds)
    print(
        f"{name:<44} {ours * 1e3:.3f} ms against {floor * 1e3:.3f} ms  "
        f"{ours / floor:.2f}x (target {target}x)"
    )


def write(server, url):
    fill(None, 1_000, database=url)
    server.as_admin("VACUUM ANALYZE", url)  # As autovacuum would within a minute.
    with VoiceContext(database=url) as ctx, psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE TABLE floor (id serial PRIMARY KEY, subject text)")
        said = "We decided that the pricing page ships on Friday with the usual checks."
        bare = partial(db.execute, "INSERT INTO floor (subject) VALUES (%s)", [said])
        compare("add_result, against a bare INSERT", 4, partial(ctx.add_result, said), bare, 500)
        compare("add_turn", 4, partial(ctx.add_turn, "user", said), bare, 500)


def block(server, url):
    for records in (100, 1_000):
        with tempfile.TemporaryDirectory() as folder:
            place = {"database": url, "person": str(records)}
            fill(folder, records)
            fill(None, records, **place)
            server.as_admin("VACUUM ANALYZE", url)
            with (
                VoiceContext(**place) as ours,
                VoiceContext(folder) as floor,
                ours.session() as first,
                floor.session() as second,
            ):
                blocks = [
                    partial(each.injector.current_block, QUESTION) for each in (first, second)
                ]
                medians(*blocks, rounds=20)
                compare(f"block, {records:,} records, against SQLite", 2, *blocks, 200)


def distance(server, url):
    """A returning caller, in a new context, while the call's own writes go on."""

    async def timed(question):
        start = time.perf_counter()
        return time.perf_counter() - start if await question else float("inf")

    async def talk(ctx):
        async with LiveCall(ctx) as call:
            times = [await timed(call.next_injection())]
            for _ in range(5):
                call.record("user", QUESTION)
                times.append(await timed(call.block(QUESTION)))
                await asyncio.sleep(1)
        return times

    for records in (100, 1_000, 10_000):
        fill(None, records, database=url, person=str(records))
    server.as_admin("VACUUM ANALYZE", url)
    with closing(Forwarder(server.port, round_trip=0.1)) as network:
        far = partial(VoiceContext, database=server.url_by(url, network.port))
        with far(person="earlier") as ctx:
            asyncio.run(talk(ctx))  # The process has taken a call before.
        for records in (100, 1_000, 10_000):
            with far(person=str(records)) as ctx:
                briefing, *blocks = asyncio.run(talk(ctx))
            print(
                f"{records:,} records, 100 ms away: briefing {briefing:.2f} s, "
                f"block {median(blocks):.2f} s, at worst {max(blocks):.2f} s (target 1 s)"
            )


def people(server, url):
    """The others are copies of one person, made in SQL, so every word is as common as can be."""
    urls = {10_000: url, 10: server.new_database()}
    for count, each in urls.items():
        fill(None, 10, database=each)
        for table in TABLES:
            [(columns,)] = server.as_admin(
                "SELECT string_agg(quote_ident(column_name), ', ') FROM information_schema.columns "
                f"WHERE (table_schema, table_name) = ('voice_context', '{table}') "
                "AND column_name <> 'owner'",
                each,
            )
            server.as_admin(
                f"INSERT INTO voice_context.{table} (owner, {columns}) OVERRIDING SYSTEM VALUE "
                f"SELECT md5(n::text)::uuid, {columns} FROM generate_series(2, {count - 1}) n, "
                f"voice_context.{table} ORDER BY 1",
                each,
            )
        fill(None, 1_000, database=each, person="measured")
        server.as_admin("VACUUM ANALYZE", each)
    [(size,)] = server.as_admin("SELECT pg_database_size(current_database())", url)
    print(f"10,000 people of 10 records take {size / 1e6:.0f} MB; the measured one has 1,000")
    opened = [partial(VoiceContext, database=each, person="measured") for each in urls.values()]

    def first_read(open):
        with open() as ctx:
            ctx.recent_context()

    compare(
        "first read, 10,000 people against 10", 1.5, *[partial(first_read, o) for o in opened], 100
    )
    with opened[0]() as many, opened[1]() as few:
        compare("warm read", 1.5, many.recent_context, few.recent_context, 500)
        compare("search", 1.5, partial(many.search, QUESTION), partial(few.search, QUESTION), 60)


@contextmanager
def on_postgres(module, url):
    """Each context that the other benchmark opens is a new person in the database."""

    def open(directory, **settings):
        return VoiceContext(directory, database=url, person=str(directory), **settings)

    with mock.patch.object(module, "VoiceContext", open):
        yield


def recall(server, url, folder=None):
    def evidence(conversation):
        rows = locomo.measure(conversation, semantic=False)
        return [(found, quoted) for found, _, quoted, _ in rows]

    def reach(day):
        with mock.patch.object(days, "o200k", len):  # Sizes are not compared, so no tokeniser.
            trials = [t for t in days.ordinary_trials(day) if t["block"].query["targets"]]
        return [(each[way].hit,) for each in trials for way in ("briefing", "block", "reply")]

    def report(names, module, measure, cases):
        """`measure` gives rows, with a score for each of `names`."""
        on_sqlite = [row for case in cases for row in measure(case)]
        with on_postgres(module, url):
            rows = [row for case in cases for row in measure(case)]
        for n, name in enumerate(names):
            ours, floor = [row[n] for row in rows], [row[n] for row in on_sqlite]
            differing = sum(a != b for a, b in zip(ours, floor, strict=True))
            print(
                f"{name}: {mean(ours):.3f}, SQLite {mean(floor):.3f} (target: within 0.01); "
                f"{differing} of {len(ours):,} differ",
                flush=True,
            )

    held_out = read_scenarios(Path(__file__).parent / "data/days-held-out.jsonl")
    report(["reach on working days"], days, reach, held_out)
    if folder:
        report(["LoCoMo recall@10", "LoCoMo in the block"], locomo, evidence, locomo.load(folder))


if __name__ == "__main__":
    parts = [write, block, distance, people, recall, postgres_fleet.sidecar, postgres_fleet.soak]
    parts = {part.__name__: part for part in parts}
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--locomo", metavar="FOLDER")
    arguments = parser.parse_args()
    parts["recall"] = partial(recall, folder=arguments.locomo)
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    with closing(Postgres(durable=True)) as server:
        start = time.monotonic()
        failed = parts[arguments.part](server, server.new_database())
        print(f"{time.monotonic() - start:.0f} s, load {os.getloadavg()[0]:.1f}")
    sys.exit(failed)
