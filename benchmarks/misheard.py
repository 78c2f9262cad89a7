"""Search across a recogniser's spellings: python -m benchmarks.misheard [FILE...] [--errors]

The files are reference scenarios with `said` and `heard`, by default those in benchmarks/data.
Wherever the two differ by a few words, one side is stored and those words of the other side are
searched for, with nothing around them to help. Much of it is garbled beyond any repair. The
respellings of search, and their threshold, were chosen on these files.
"""

import re
import tempfile
from collections import defaultdict
from difflib import SequenceMatcher
from pathlib import Path
from statistics import mean

from benchmarks.common import parser_for
from benchmarks.references import NOW, read_scenarios
from voice_context import Turn, VoiceContext
from voice_context._journal.values import new_id
from voice_context._language.english import NUMERALS, STOP_WORDS

HITS = 5
MOST_WORDS = 5


def tokens(text):
    return re.findall(r"\w+", re.sub(r"['’]\w+", "", text))


def has(text, phrase):
    return f" {phrase.lower()} " in f" {' '.join(tokens(text)).lower()} "


def differences(query):
    """Yields the kind, the words as said and the words as heard."""
    said, heard = tokens(query["said"]), tokens(query["heard"])
    lower = [[word.lower() for word in side] for side in (said, heard)]
    for change, start, end, first, last in SequenceMatcher(None, *lower).get_opcodes():
        if change != "replace" or max(end - start, last - first) > MOST_WORDS:
            continue
        if STOP_WORDS.issuperset(lower[0][start:end]) or STOP_WORDS.issuperset(
            lower[1][first:last]
        ):
            continue
        is_number = not NUMERALS.isdisjoint(lower[0][start:end])
        is_name = any(word.istitle() for word in said[max(start, 1) : end])
        kind = "numbers" if is_number else "names" if is_name else "other words"
        yield kind, " ".join(said[start:end]), " ".join(heard[first:last])


def trials(queries):
    """Yields the kind, the words sought, the words stored, and the hits' texts."""
    pairs = sorted({pair for query in queries for pair in differences(query)})
    for side in ("said", "heard"):
        with tempfile.TemporaryDirectory() as folder, VoiceContext(folder) as ctx:
            with ctx._memory.store.transaction() as journal:
                for query in queries:  # Each in a session of its own, so that none has neighbours.
                    details = {"text": query[side], "session": new_id("call"), "at": NOW}
                    journal.turns.add(Turn(id=new_id("turn"), role="user", **details))
            for kind, said, heard in pairs:
                sought, stored = (heard, said) if side == "said" else (said, heard)
                yield kind, sought, stored, [hit.text for hit in ctx.search(sought, HITS)]


def report(paths, errors=False):
    queries = [q for path in paths for each in read_scenarios(path) for q in each["queries"]]
    found, strays = defaultdict(list), defaultdict(list)
    for kind, sought, stored, texts in trials(queries):
        if sum(has(text, sought) for text in texts) == HITS:
            continue  # The spelling that was asked for rightly comes first.
        found[kind].append(any(has(text, stored) for text in texts))
        parts = [stored, *tokens(sought)]
        strays[kind].append(sum(not any(has(text, each) for each in parts) for text in texts))
        if errors and not found[kind][-1]:
            print(f"  {kind}: {sought!r} does not find {stored!r}")
    for kind, results in sorted(found.items()):
        print(
            f"{kind:12} {mean(results):6.1%} ({sum(results)}/{len(results)}) among {HITS} hits,"
            f" and {mean(strays[kind]):.2f} hits with neither spelling"
        )


if __name__ == "__main__":
    parser = parser_for(__doc__)
    ours = sorted((Path(__file__).parent / "data").glob("references-*.jsonl"))
    parser.add_argument("files", nargs="*", type=Path, default=ours)
    parser.add_argument("--errors", action="store_true", help="list the misses")
    arguments = parser.parse_args()
    report(arguments.files, arguments.errors)
