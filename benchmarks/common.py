"""What the benchmarks share."""

import argparse
import statistics
import time
from datetime import UTC, datetime, timedelta

from voice_context import Item, Turn, VoiceContext
from voice_context._journal.values import new_id


def parser_for(method):
    """A command line whose --help prints the method as it was written."""
    return argparse.ArgumentParser(
        description=method, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def fill(directory, records, **settings):
    """Write a history in one transaction: half turns, the rest drafts and results."""
    start = datetime.now(UTC) - timedelta(minutes=records + 10)
    with VoiceContext(directory, **settings) as ctx:
        with ctx._memory.store.publishing() as journal:
            for n in range(records):
                at = start + timedelta(minutes=n)
                words = f"Notes on topic {n % 977} for the launch of feature {n}"
                if n % 2:
                    session = f"call-{n // 200}"
                    turn = Turn(id=new_id("turn"), role="user", text=words, at=at, session=session)
                    journal.turns.add(turn)
                    continue
                type, status, fields = (
                    ("draft", "active", {"name": f"Draft {n}", "summary": words, "path": f"{n}.md"})
                    if n % 4
                    else ("result", "done", {"task_id": f"task-{n}", "subject": words})
                )
                journal.items.put(
                    Item(id=new_id(type), type=type, status=status, at=at, fields=fields)
                )
                journal.touch(at)
        ctx.set_pending("Paste the launch post", kind="paste", where="the blog editor")


def medians(*functions, rounds):
    """Median seconds of each function, taking turns so that all of them meet the same noise."""
    samples = [[] for _ in functions]
    for _ in range(rounds):
        for function, times in zip(functions, samples, strict=True):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]
