"""Refit the summariser's table of wording: python -m benchmarks.data.fit_wording

A logistic regression tells decisions and reversals from small talk. The score from the cues is one
of its inputs, so the table holds only what the cues miss, and is written in their units.
"""

from collections import Counter

import numpy as np

from benchmarks.decisions import read_blocks, read_sets
from voice_context._compaction import salience, wording
from voice_context._text import sentences

TOPICS = 8  # A word is common if this many sets or conversations use it.
SENTENCES = 4  # A pair needs this many uses.
PULL = 3.0
TRUST = 0.7  # Talk in other styles is served best by less than the full weights.


def examples():
    """(topic, sentence, whether to keep it)."""
    for title, decisions in [*read_sets("tune").items(), *read_sets("fit").items()]:
        for decision in decisions:
            if len(decision.turns) == 1:
                yield from ((title, each, True) for each in sentences(decision.turns[0]))
            yield from ((title, each, True) for each in sentences(decision.reversal or ""))
    for title, *turns in read_blocks("small-talk"):
        yield from ((title, each, False) for text in turns for each in sentences(text))


def fitted(rows, truth):
    """Newton's method. The first two columns, a constant and the cues' score, are left free."""
    pull = np.array([0.01, 0.01] + [PULL] * (rows.shape[1] - 2))
    found = np.zeros(len(pull))
    for _ in range(10):
        odds = 1 / (1 + np.exp(-rows @ found))
        curve = (rows.T * (odds * (1 - odds))) @ rows + np.diag(pull)
        found -= np.linalg.solve(curve, rows.T @ (odds - truth) + pull * found)
    return found


def main():
    data = [(topic, text, salience.words_of(text), keep) for topic, text, keep in examples()]
    spread = Counter(word for _, word in {(t, w) for t, _, words, _ in data for w in words})
    common = {word for word, count in spread.items() if count >= TOPICS and not word.isdecimal()}
    found = [wording.features(words, text[-1], common) for _, text, words, _ in data]
    uses = Counter(feature for features in found for feature in features)
    names = sorted(feature for feature, count in uses.items() if count >= SENTENCES)
    scores = [
        min(salience.weigh(text, frozenset()).score, salience._CEILING) for _, text, _, _ in data
    ]
    rows = [
        [1, s, *(name in each for name in names)] for s, each in zip(scores, found, strict=True)
    ]
    weights = fitted(np.array(rows, dtype=float), np.array([keep for *_, keep in data]))
    tenths = np.rint(10 * TRUST * weights[2:] / weights[1]).astype(int)
    lines = [
        f"{name}\t{weight}\n"
        for name, weight in zip(names, tenths, strict=True)
        if name in common or abs(weight) > 1
    ]
    wording.TABLE.write_text("".join(lines), "utf-8")
    print(f"{len(lines)} weights from {len(data)} sentences")


if __name__ == "__main__":
    main()
