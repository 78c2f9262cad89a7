"""Search's speed and recall: python -m benchmarks.search LOCOMO_FOLDER [--mem0]

The last conversation is put in the middle of copies of the others, and its questions are asked. The
figures are the median time, and the share of a question's evidence among the first ten hits. The
baseline is an FTS5 query for any of the question's words. The target is to be three times faster
than that among 100,000 turns.

--mem0 compares with mem0 on that conversation alone, and the target is to be 20 times faster. Run
it in the environment that benchmarks/mem0_baseline.py describes. mem0 has its keyword index, and
MiniLM embeddings through ONNX. benchmarks/locomo.py says what the folder holds, with its credit.
"""

import itertools
import re
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from statistics import mean

from benchmarks import locomo, mem0_baseline
from benchmarks.common import medians, parser_for
from voice_context import Turn, VoiceContext
from voice_context._journal.values import new_id
from voice_context._language.english import STOP_WORDS


def compare(questions, *searches):
    """Each search's median milliseconds and recall@10. A search returns LoCoMo's ids."""
    recalls = [mean(locomo.recall(s(q), evidence) for q, evidence in questions) for s in searches]
    timed = [
        lambda search=search, asked=itertools.cycle(questions): search(next(asked)[0])  # noqa: B008
        for search in searches
    ]
    times = medians(*timed, rounds=len(questions))
    return [(seconds * 1e3, recall) for seconds, recall in zip(times, recalls, strict=True)]


def history(target, others, size):
    """The target conversation once, in the middle of copies of the others.

    The copies take the target's speakers, as one person's history has the same voices throughout.
    """
    copies = (
        turn
        | {
            "dia_id": None,
            "session": f"{number}-{turn['session']}",
            "speaker": target.speakers[other.speakers.index(turn["speaker"])],
            "at": turn["at"] + timedelta(days=number),
        }
        for number, other in enumerate(itertools.cycle(others))
        for turn in other.turns
    )
    filler = list(itertools.islice(copies, max(size - len(target.turns), 0)))
    return filler[: len(filler) // 2] + target.turns + filler[len(filler) // 2 :]


def at_size(folder, target, others, size):
    turns, labels = history(target, others, size), {}

    def ours(question):
        return [labels[hit.id] for hit in ctx.search(question)]

    def plain(question):
        keywords = [word for word in re.findall(r"\w+", question.lower()) if word not in STOP_WORDS]
        query = "SELECT label, text FROM plain WHERE plain MATCH ? ORDER BY rank LIMIT 10"
        return [row[0] for row in db.execute(query, (" OR ".join(f'"{w}"' for w in keywords),))]

    with VoiceContext(folder / "state") as ctx, closing(sqlite3.connect(folder / "plain.db")) as db:
        with ctx._memory.store.transaction() as journal:
            for turn in turns:
                details = {name: turn[name] for name in ("text", "session", "speaker", "at")}
                stored = journal.turns.add(Turn(id=new_id("turn"), role="user", **details))
                labels[stored.id] = turn["dia_id"]
        with db:
            db.execute(
                "CREATE VIRTUAL TABLE plain USING fts5 (label UNINDEXED, text, tokenize = porter)"
            )
            db.executemany("INSERT INTO plain VALUES (:dia_id, :text)", turns)
        return compare(target.questions, ours, plain)


def against_mem0(folder, conversation):
    theirs = mem0_baseline.locomo_searcher(folder, conversation)

    def ours(question):
        return [labels[hit.id] for hit in ctx.search(question)]

    with VoiceContext(folder / "state") as ctx:
        labels = locomo.record(ctx, conversation)
        return compare(conversation.questions, ours, theirs)


def report(turns, rival, ours, theirs):
    print(
        f"{turns:>9,} turns  {ours[0]:.2f} ms, recall@10 {ours[1]:.3f}  {rival} {theirs[0]:.2f} ms,"
        f" recall@10 {theirs[1]:.3f}  {theirs[0] / ours[0]:.1f}x faster"
    )


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("folder")
    parser.add_argument("--mem0", action="store_true")
    parser.add_argument("--turns", type=int, nargs="+", default=[1_000, 100_000])
    arguments = parser.parse_args()
    *others, target = locomo.load(arguments.folder)
    if arguments.mem0:
        with tempfile.TemporaryDirectory() as temporary:
            results = against_mem0(Path(temporary), target)
            report(len(target.turns), "mem0", *results)
    else:
        for size in arguments.turns:
            with tempfile.TemporaryDirectory() as temporary:
                report(size, "FTS5 OR", *at_size(Path(temporary), target, others, size))
