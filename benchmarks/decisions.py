"""Do decisions survive compaction? python -m benchmarks.decisions FOLDER [--tune] [--misses]

Plants 20 decisions, 5 of them later reversed, in 600 turns of LoCoMo talk (see benchmarks.locomo
for FOLDER and its credit), and reads a 1,000-token briefing. The decisions are model-written.
In their files, `#` starts a set, `|` parts a question from its answer, `=>` leads to a later
reversal and `->` to a prompt one.

The baseline is the newest talk that fits, and both are sized by our own estimate of tokens. Planted
decisions differ in subject from the talk around them, which makes them easier to find. A summariser
without a model cannot recognise every reversal. Its weights were set on what --tune selects, but a
few rules were mended after a look at the rest, so the figures are not blind.
"""

import random
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from itertools import chain, cycle, islice
from pathlib import Path

from benchmarks.common import parser_for
from benchmarks.locomo import load
from voice_context import VoiceContext
from voice_context._language.tokens import count_tokens

TURNS = 600
BUDGET = 1000


@dataclass
class Decision:
    turns: list[str]
    reversal: str | None
    prompt: bool


def read_blocks(name):
    """For each `#` block of a data file, its title and then its lines."""
    text = (Path(__file__).parent / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return [block.splitlines() for block in re.split(r"(?m)^# ", text)[1:]]


def read_sets(name):
    blocks = read_blocks(f"decisions-{name}")
    return {title: [_decision(row) for row in rows] for title, *rows in blocks}


def _decision(row):
    said, *reversal = re.split(" [=-]> ", row)
    return Decision(said.split(" | "), reversal[0] if reversal else None, " -> " in row)


def plant(conversation, others, decisions, seed):
    """(role, text) for each turn. A short conversation runs on into the others."""
    rng = random.Random(seed)
    slots = [[] for _ in range(TURNS)]
    for decision in decisions:
        place = rng.randrange(TURNS - 100 if decision.reversal else TURNS)
        slots[place] += zip(["assistant", "user"][-len(decision.turns) :], decision.turns)  # noqa: B905
        if decision.prompt:
            slots[place] += [("assistant", "Okay, will do."), ("user", decision.reversal)]
        elif decision.reversal:
            slots[rng.randrange(place + 20, TURNS)].append(("user", decision.reversal))
    chatter = (
        ("user" if turn["speaker"] == each.speakers[0] else "assistant", turn["text"])
        for each in cycle([conversation, *others])
        for turn in each.turns
    )
    pairs = zip(islice(chatter, TURNS), slots, strict=True)
    return list(chain.from_iterable([turn, *planted] for turn, planted in pairs))


def briefing(turns):
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        VoiceContext(folder, briefing_tokens=BUDGET) as ctx,
    ):
        for role, text in turns:
            ctx.add_turn(role, text)
        ctx.compact()
        return ctx.session().injector.next_injection().text


def newest(turns):
    text = ""
    for role, said in reversed(turns):
        if count_tokens(longer := f"{role}: {said}\n{text}") > BUDGET:
            break
        text = longer
    return text


def _plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def judge(decisions, text):
    """Yields (outcome, decision). Only whole sentences count, word for word."""
    shown = _plain(text)
    for decision in decisions:
        present = [_plain(turn) in shown for turn in decision.turns]
        if decision.reversal is None:
            yield "kept" if all(present) else "lost", decision
        elif _plain(decision.reversal) in shown:
            yield "reversal shown", decision
        else:
            yield "STALE" if any(present) else "both gone", decision


def report(name, counts):
    standing = counts["kept"] + counts["lost"]
    print(
        f"{name:>14}: {counts['kept']}/{standing} standing kept ({counts['kept'] / standing:.0%});"
        f" reversed: {counts['reversal shown']} reversal shown, {counts['both gone']} both gone,"
        f" {counts['STALE']} without its reversal"
    )


def main(brief=briefing):
    parser = parser_for(__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tune", action="store_true", help="use the sets tuned on")
    parser.add_argument("--misses", action="store_true", help="print what was lost or stale")
    arguments = parser.parse_args()
    everything = load(arguments.folder)
    conversations = everything[:4] if arguments.tune else everything[4:]
    ours, baseline = Counter(), Counter()
    for name, decisions in read_sets("tune" if arguments.tune else "held-out").items():
        counts = Counter()
        for conversation in conversations:
            others = [each for each in conversations if each is not conversation]
            turns = plant(conversation, others, decisions, f"{name} {conversation.name}")
            baseline.update(outcome for outcome, _ in judge(decisions, newest(turns)))
            for outcome, decision in judge(decisions, brief(turns)):
                counts[outcome] += 1
                if arguments.misses and outcome in ("lost", "STALE"):
                    print(outcome, *decision.turns, decision.reversal or "")
        report(name, counts)
        ours += counts
    report("briefing", ours)
    report("newest turns", baseline)


if __name__ == "__main__":
    main()
