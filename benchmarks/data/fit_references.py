"""Fit the resolver's weights to the tuning files.

python -m benchmarks.data.fit_references [--write]

The model is a softmax over the candidates and "nothing recorded". Each scenario is asked on its
own, with a long history behind it, and buried under another scenario. It is also asked another
scenario's descriptions, which should find nothing. It needs the `semantic` extra.
"""

import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import parser_for
from benchmarks.references import NOW, history, read_scenarios, record
from voice_context import VoiceContext
from voice_context._recall.references import scoring
from voice_context._recall.references.resolver import Choice

NAMES = list(scoring.WEIGHTS)
# Weights are drawn towards these, which settles the signals that the data seldom shows.
PRIOR = {"base": -3, "same": 3, "alike": 2, "label": 5, "status": 4, "remark": 3, "whole name": 2}
PRIOR |= {"sort": 1, "incidental": 1, "share": 1, "no label": -8, "no qualifier": -3}
PRIOR |= {"no proper name": -3, "no sort": -1, "wrong type": -2, "old": -2, "old, in part": -4}
PRIOR |= {"similarity": 6, "lead": 6}
IMPORTANCE = {"said": 1, "heard": 0.5, "history": 0.3, "buried": 0.1, "foreign": 0.25}


def questions(scenarios, n, setting):
    """Each phrase to ask, how it counts, and the ids of the events that it means."""
    for query in scenarios[n]["queries"]:
        if setting == "alone":
            yield from ((query[f], f, query["targets"]) for f in ("said", "heard") if query.get(f))
        elif query["class"] in ("name", "topic"):
            yield query["said"], setting, query["targets"]
    for query in scenarios[n - 3]["queries"] if setting == "alone" else ():
        if query["class"] in ("topic", "paraphrase", "ambiguous"):
            yield query["said"], "foreign", []


def examples(scenarios, semantic):
    """Each candidate's signals, with "nothing" last; the share of the truth that each has."""
    for n, scenario in enumerate(scenarios):
        for setting in ("alone", "history", "buried"):
            with (
                tempfile.TemporaryDirectory() as directory,
                VoiceContext(directory, clock=lambda: NOW, semantic=semantic) as ctx,
                mock.patch.object(Choice, "match", autospec=True, side_effect=Choice.match) as spy,
            ):
                with ctx._memory.store.publishing() as journal:
                    for item in history(150 if setting == "history" else 0):
                        journal.items.put(item)
                        journal.touch(item.at)
                age = 30_000 if setting == "buried" else 0
                ids = {
                    event["id"]: record(ctx, event | {"minutes_ago": event["minutes_ago"] + age})
                    for event in scenario["events"]
                }
                for event in scenarios[n - 1]["events"] if age else ():
                    record(ctx, event)
                for phrase, form, targets in questions(scenarios, n, setting):
                    ctx.recent_context(about=phrase)
                    choice, meant = spy.call_args.args[0], {ids[id] for id in targets}
                    asked, fits = choice.request, choice.fits
                    if not asked.describes:
                        continue
                    if asked.pending or asked.when or asked.position is not None:
                        continue
                    truth = np.array(
                        [f.candidate.item.id in meant for f in fits] + [not meant], float
                    )
                    rows = [[fit.signals.get(name, 0) for name in NAMES] for fit in fits]
                    if truth.any():
                        signals = np.array([*rows, [0] * len(NAMES)], float)
                        yield IMPORTANCE[form], signals, truth / truth.sum()


def fitted(examples):
    """Newton's method, damped."""
    prior = np.array([PRIOR.get(name, 0) for name in NAMES], dtype=float)
    found, pull = prior.copy(), np.ones(len(NAMES))
    lacks = np.array([name.startswith("no ") for name in NAMES])
    for _ in range(20):
        # Lacking a word must never help, or a long enough phrase would match anything.
        prior[lacks & (found > 0.05)], pull[lacks & (found > 0.05)] = 0, 1000
        slope, curve = pull * (found - prior), np.diag(pull)
        for importance, rows, truth in examples:
            odds = np.exp(rows @ found - (rows @ found).max())
            odds /= odds.sum()
            centred = rows - odds @ rows
            slope += importance * (odds - truth) @ rows
            curve += importance * (centred.T * odds) @ centred
        found -= 0.5 * np.linalg.solve(curve, slope)
    return dict(zip(NAMES, (found.round(1) + 0).tolist(), strict=True))


def table(scenarios, semantic):
    return fitted(list(examples(scenarios, semantic)))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--write", action="store_true", help="put the weights in the source")
    write = parser.parse_args().write
    data = Path(__file__).parent
    files = [data / "days-tune.jsonl", *sorted(data.glob("references-tune*.jsonl"))]
    scenarios = [scenario for path in files for scenario in read_scenarios(path)]
    with ProcessPoolExecutor() as pool:
        core, semantic = pool.map(table, [scenarios] * 2, (False, True))
    path = Path(scoring.__file__)
    source = path.read_text("utf-8")
    for name in NAMES:
        pair = (0 if name in ("similarity", "lead") else core[name], semantic[name])
        source = re.sub(rf'(?<="{name}": )\(.*?\)', str(pair), source)
    if write:
        path.write_text(source, "utf-8")
    else:
        print(source)


if __name__ == "__main__":
    main()
