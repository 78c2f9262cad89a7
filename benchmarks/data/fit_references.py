"""Fit the resolver's weights and thresholds, with cross-validation by scenario.

python -m benchmarks.data.fit_references FILE... [--write]

The model is a softmax over the candidates and "nothing recorded". Each scenario is asked on its
own, with a long history behind it, and buried under another scenario. It is also asked another
scenario's descriptions, which should find nothing.
"""

import argparse
import itertools
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.references import NOW, history, judge, record
from voice_context import VoiceContext
from voice_context._recall.references import resolver, weights
from voice_context._recall.references.choosing import Choice, decide

NAMES = list(weights.CORE)
FOLDS = 5
# Weights are drawn towards these, which settles the signals that the data seldom shows.
PRIOR = {"base": -3, "same": 3, "alike": 3, "synonym": 3, "status": 4, "whole name": 2, "sort": 1}
PRIOR |= {"incidental": 1, "related": 1, "faint": 1, "faint, odd": 1, "share": 1}
PRIOR |= {"no label": -8, "no qualifier": -3, "no proper name": -2, "no sort": -1}
PRIOR |= {"no word of another": -1, "no object": -2, "no head": -1, "wrong type": -2}
PRIOR |= {"old": -2, "old, in part": -2, "similarity": 6, "lead": 6}
PRIOR |= {"no qualifier, a name": -5, "no such thing": -1}
PRIOR |= {"alike in place": 2, "rival in place": -1}
PRIOR |= {"alike, odd": 3, "label": 5, "no sort, in part": -1}
PULL = 1.0
IMPORTANCE = {"said": 1, "heard": 1, "history": 0.3, "buried": 0.1, "foreign": 0.25}
WRONG_MATCH = 1  # What it costs beyond the missed answer.
REPORTED = [("said", "right"), ("heard", "right"), ("heard", "wrong"), ("foreign", "wrong")]
THRESHOLDS = {
    "ENOUGH": (0.5, 0.75, 1, 1.25),
    "MARGIN": (0.25, 0.5),
    "MARGIN_SAME_WORDS": (1.5, 2),
}


@dataclass
class Case:
    fold: int
    form: str
    query: dict
    ids: dict
    asked: tuple
    """The arguments of `decide`."""


def cases(scenarios, semantic):
    folds = {id: n % FOLDS for n, id in enumerate(dict.fromkeys(s["id"] for s in scenarios))}
    for n, scenario in enumerate(scenarios):
        first = n == [s["id"] for s in scenarios].index(scenario["id"])  # Or only heard anew.
        for setting in ("alone", "history", "buried") if first else ("alone",):
            with (
                tempfile.TemporaryDirectory() as directory,
                VoiceContext(directory, clock=lambda: NOW, semantic=semantic) as ctx,
                mock.patch.object(resolver, "decide", wraps=decide) as spy,
            ):
                with ctx._store.writing() as journal:
                    for item in history(150 if setting == "history" else 0):
                        journal.put(item)
                        journal.touch(item.at)
                age = 30_000 if setting == "buried" else 0
                ids = {
                    event["id"]: record(ctx, event | {"minutes_ago": event["minutes_ago"] + age})
                    for event in scenario["events"]
                }
                for event in scenarios[n - 1]["events"] if age else ():
                    record(ctx, event)
                for query in scenario["queries"]:
                    if age and query["class"] not in ("name", "topic"):
                        continue
                    if setting == "history" and query["expect"] == "none":
                        continue  # The history may hold it after all.
                    forms = ["said"] * first + ["heard"] if setting == "alone" else [setting]
                    for form in forms:
                        if phrase := query.get(form, query["said"]):
                            ctx.recent_context(about=phrase)
                            yield Case(folds[scenario["id"]], form, query, ids, spy.call_args.args)
                for query in scenarios[n - 3]["queries"] if first and setting == "alone" else ():
                    if query["class"] in ("topic", "paraphrase", "ambiguous"):
                        ctx.recent_context(about=query["said"])
                        none = query | {"expect": "none", "targets": []}
                        yield Case(folds[scenario["id"]], "foreign", none, ids, spy.call_args.args)


def example(case):
    """Each candidate's signals, with "nothing" last, and the share of the truth that each has."""
    request = case.asked[0]
    by_words = request.description or (request.terms and not request.pointed)
    if not by_words or request.pending or request.when or request.position is not None:
        return None
    fits, targets = Choice(*case.asked).fits, {case.ids[id] for id in case.query["targets"]}
    truth = np.array([fit.entry.item.id in targets for fit in fits] + [not targets], dtype=float)
    rows = [[fit.signals.get(name, 0) for name in NAMES] for fit in fits] + [[0] * len(NAMES)]
    return (case, np.array(rows, dtype=float), truth / truth.sum()) if truth.any() else None


def fitted(examples):
    """Newton's method, damped."""
    prior = np.array([PRIOR.get(name, 0) for name in NAMES], dtype=float)
    found, pull = prior.copy(), np.full(len(NAMES), PULL)
    lacks = np.array([name.startswith("no ") for name in NAMES])
    for _ in range(14):
        # Lacking a word must never help, or a long enough phrase would match anything.
        prior[lacks & (found > 0.05)], pull[lacks & (found > 0.05)] = 0, 1000
        slope, curve = pull * (found - prior), np.diag(pull)
        for case, rows, truth in examples:
            odds = np.exp(rows @ found - (rows @ found).max())
            odds /= odds.sum()
            centred = rows - odds @ rows
            slope += IMPORTANCE[case.form] * (odds - truth) @ rows
            curve += IMPORTANCE[case.form] * (centred.T * odds) @ centred
        found -= 0.5 * np.linalg.solve(curve, slope)
    return dict(zip(NAMES, (found.round(1) + 0).tolist(), strict=True))


def marks(case, choice):
    chosen = choice.chosen()
    guesses = list(dict.fromkeys(chosen + [fit.entry for fit in choice.fits[:3]]))[:3]
    status = "ambiguous" if len(chosen) > 1 else "match" if chosen else "none"
    reply = {"status": status, "items": [{"id": entry.item.id} for entry in guesses]}
    return judge(case.query, reply, case.ids)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help="put the weights in the source")
    arguments = parser.parse_args()
    lines = [line for path in arguments.files for line in path.read_text("utf-8").splitlines()]
    scenarios = [json.loads(line) for line in lines]
    grid = list(itertools.product(*THRESHOLDS.values()))
    for semantic, table in [(False, weights.CORE), (True, weights.SEMANTIC)]:
        every = list(cases(scenarios, semantic))
        examples = list(filter(None, map(example, every)))
        results = {values: [] for values in grid}
        for fold in range(FOLDS):
            table.update(fitted([e for e in examples if e[0].fold != fold]))
            asked = [c for c in every if c.fold == fold and c.form in ("said", "heard", "foreign")]
            choices = [(case, Choice(*case.asked)) for case in asked]
            for values in grid:
                with mock.patch.multiple(weights, **dict(zip(THRESHOLDS, values, strict=True))):
                    results[values] += [(case, marks(case, choice)) for case, choice in choices]
        table.update(fitted(examples))
        print("Semantic" if semantic else "Core", *THRESHOLDS, *map(" ".join, REPORTED), sep=", ")
        gains = {
            values: sum(
                IMPORTANCE[c.form] * (m["right"] - WRONG_MATCH * m["wrong"]) for c, m in rows
            )
            for values, rows in results.items()
        }
        for values in sorted(grid, key=gains.get, reverse=True)[:12]:
            shares = [
                np.mean([m[measure] for case, m in results[values] if case.form == form])
                for form, measure in REPORTED
            ]
            print(" ", values, *(f"{share:.1%}" for share in shares))
    path = Path(weights.__file__)
    source = path.read_text("utf-8")
    for name in NAMES:
        core = 0 if name in ("similarity", "lead") else weights.CORE[name]
        source = re.sub(rf'(?<="{name}": )\(.*?\)', str((core, weights.SEMANTIC[name])), source)
    if arguments.write:
        path.write_text(source, "utf-8")
    else:
        print(source)


if __name__ == "__main__":
    main()
