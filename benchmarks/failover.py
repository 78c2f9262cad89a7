"""Each way of losing a PostgreSQL primary, with the real deadlines: python -m benchmarks.failover

It starts a primary and a synchronous standby on loopback for each. Six writers retry with a key,
while six live calls record turns and ask for blocks. The standby is promoted a second after the
failure. The time to recover runs from a primary being ready until every writer has written and
every call has had a block. The target is 20 seconds, with nothing lost or doubled.

The primary is frozen with SIGSTOP, crashes, restarts with no promotion, comes back as a standby or
turns read-only. The first of two hosts goes silent, or the only address goes silent and moves.
Last, the standby is down for 15 seconds.
"""

import asyncio
import itertools
import logging
import os
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing

from benchmarks.common import parser_for
from tests.helpers.forwarder import Forwarder
from tests.helpers.postgres import Postgres
from voice_context import LiveCall, StoreError, VoiceContext
from voice_context._base.background import on_own_thread

WRITERS, CALLS = 6, 6
TARGET_SECONDS, GIVE_UP_SECONDS = 20, 60


class Cluster:
    """Each failure is a method that returns the next primary, once that is ready."""

    def __init__(self, ending):
        self.primary = ending.enter_context(closing(Postgres(durable=True)))
        self.url = self.primary.new_database()
        self.standby = ending.enter_context(
            closing(Postgres(durable=True, standby_of=self.primary))
        )
        self.primary.set("synchronous_standby_names", "*")
        self.address = ending.enter_context(closing(Forwarder(self.primary.port)))

    def url_for(self, failure):
        ports = {
            "unreachable": [self.address.port, self.standby.port],
            "moved": [self.address.port],
        }
        both = [self.primary.port, self.standby.port]
        return self.primary.url_by(self.url, *ports.get(failure, both))

    def _promoted(self):
        time.sleep(1)
        self.standby.promote()
        return self.standby

    def frozen(self):
        self.primary.freeze()
        return self._promoted()

    def crashed(self):
        self.primary.stop("immediate")
        return self._promoted()

    def restarted(self):
        self.primary.stop()
        time.sleep(1)
        self.primary.start()
        return self.primary

    def demoted(self):
        self.primary.come_back_as_standby()
        return self._promoted()

    def read_only(self):
        self.primary.set("default_transaction_read_only", "on")
        return self._promoted()

    def unreachable(self):
        self.address.go_silent()
        return self._promoted()

    def moved(self):
        self.unreachable()
        self.address.to = self.standby.port
        self.address.come_back()
        return self.standby

    def standby_down(self):
        self.standby.stop()
        time.sleep(15)
        self.standby.start()
        return self.primary


FAILURES = [name for name in vars(Cluster) if not name.startswith(("_", "url"))]


class Traffic:
    def __init__(self, url):
        self.url, self.is_over = url, False
        self.written, self.said, self.errors, self.longest_wait = [], [], 0, 0.0
        self.ready_at, self.recovered = float("inf"), {}

    def _worked(self, who):
        if (now := time.monotonic()) > self.ready_at:
            self.recovered.setdefault(who, now - self.ready_at)

    def write(self, person):
        with VoiceContext(database=self.url, person=person) as ctx:
            for n in itertools.count():
                while not self.is_over and not self._wrote(ctx, f"{person} {n}"):
                    time.sleep(0.1)
                if self.is_over:
                    return
                self._worked(person)
                time.sleep(0.05)

    def _wrote(self, ctx, subject):
        began = time.monotonic()
        try:
            self.written.append(ctx.add_result(subject, key=subject).title)
        except StoreError:
            self.errors += 1
            return False
        finally:
            self.longest_wait = max(self.longest_wait, time.monotonic() - began)
        return True

    async def talk(self, person):
        with VoiceContext(database=self.url, person=person) as ctx:
            ctx.add_note("Prefers mornings")
            async with LiveCall(ctx) as call:
                for n in itertools.count():
                    self.said.append(said := f"{person} says thing {n}")
                    call.record("user", said)
                    asked_at = time.monotonic()
                    if await call.block(said) and asked_at > self.ready_at:
                        self._worked(person)
                    await asyncio.sleep(0.5)
                    if self.is_over:
                        return

    async def calls(self):
        await asyncio.gather(*(self.talk(f"caller {n}") for n in range(CALLS)))


def lost_and_doubled(server, url, query, expected):
    stored = Counter(text for (text,) in server.as_admin(query, url))
    return sum(not stored[each] for each in expected), sum(n > 1 for n in stored.values())


def run(failure):
    with ExitStack() as ending:
        cluster = Cluster(ending)
        traffic = Traffic(cluster.url_for(failure))
        work = [lambda n=n: traffic.write(f"writer {n}") for n in range(WRITERS)]
        work.append(lambda: asyncio.run(traffic.calls()))
        threads = [on_own_thread(each, "traffic") for each in work]
        time.sleep(4)
        server = getattr(cluster, failure)()
        traffic.ready_at = time.monotonic()
        deadline = traffic.ready_at + GIVE_UP_SECONDS
        while len(traffic.recovered) < WRITERS + CALLS and time.monotonic() < deadline:
            time.sleep(0.1)
        time.sleep(3)
        traffic.is_over = True
        for each in threads:
            each.result(GIVE_UP_SECONDS)
        subjects = "SELECT fields::json->>'subject' FROM voice_context.items WHERE type = 'result'"
        writes = lost_and_doubled(server, cluster.url, subjects, traffic.written)
        said = "SELECT text FROM voice_context.turns"
        turns = lost_and_doubled(server, cluster.url, said, traffic.said)
    is_whole = len(traffic.recovered) == WRITERS + CALLS
    seconds = max(traffic.recovered.values()) if is_whole else float("inf")
    print(
        f"| {failure} | {seconds:.1f} | {traffic.longest_wait:.1f} | {traffic.errors} "
        f"| {len(traffic.written)} | {writes[0]} | {writes[1]} "
        f"| {len(traffic.said)} | {turns[0]} | {turns[1]} |",
        flush=True,
    )
    return any((*writes, *turns)) or seconds > TARGET_SECONDS


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--only", choices=FAILURES)
    only = parser.parse_args().only
    logging.disable(logging.WARNING)
    print(
        "| Failure | Seconds to recover | Longest wait | Errors | Writes acknowledged | Lost "
        "| Doubled | Turns | Lost | Doubled |"
    )
    failed = [run(failure) for failure in ([only] if only else FAILURES)]
    print(f"target {TARGET_SECONDS} s, load {os.getloadavg()[0]:.1f}")
    sys.exit(any(failed))
