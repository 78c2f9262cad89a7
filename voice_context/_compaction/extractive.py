"""A summary without a model: the sentences that matter most, as they were spoken."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from voice_context._compaction.lines import Line
from voice_context._compaction.salience import WORTH_KEEPING, Salience, weigh
from voice_context._text import sentences
from voice_context._tokens import count_tokens

_RECENCY = 0.4  # What the newest sentence gains over the oldest.
_REACH = 3  # How many lines back "that" can point.
_MENTIONS = 6  # A word used more often than this is the theme, and links nothing.
_LARGEST_GROUP = 24  # Keeps the time linear when every sentence depends on another.
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e)\.$")


@dataclass(eq=False, slots=True)
class _Sentence:
    line: int
    text: str
    salience: Salience
    score: float
    needs: list["_Sentence"] = field(default_factory=list)  # It would mislead without these.


def condense(lines: Sequence[Line], tokens: int) -> list[Line]:
    """The whole sentences worth keeping, in spoken order, within `tokens` when joined by lines."""
    speakers = frozenset(line.speaker.lower() for line in lines if line.speaker)
    said = [
        _Sentence(number, text, salience := weigh(text, speakers), salience.score)
        for number, line in enumerate(lines)
        for text in _split(line.text)
    ]
    _link_neighbours(said)
    _mute_repeats(said, lines)
    _link_subjects(said)
    kept = _choose(said, lines, tokens)
    return [
        replace(lines[number], text=" ".join(each.text for each in group))
        for number, group in groupby(filter(kept.__contains__, said), lambda each: each.line)
    ]


def _split(text: str) -> list[str]:
    whole: list[str] = []
    for part in sentences(text):
        if whole and _ABBREVIATION.search(whole[-1][-6:]):
            whole[-1] += f" {part}"
        else:
            whole.append(part)
    return whole


def _link_neighbours(said: list[_Sentence]) -> None:
    """Tie an answer to its question, and "drop that" to what it drops."""
    for index, this in enumerate(said[1:], 1):
        before, salience = said[index - 1], this.salience
        if before.salience.asks and salience.answers and this.score > -1:
            this.needs.append(before)
            before.needs.append(this)
            this.score = max(this.score, min(before.score + 2, before.score * 2))
        if salience.points_back and salience.changes:
            near = [
                each for each in said[max(0, index - 8) : index] if this.line - each.line <= _REACH
            ]
            worthy = [each for each in near if each.score >= WORTH_KEEPING]
            this.needs += worthy[-1:] + [each for each in near if each.salience.subjects][-1:]
            for each in worthy:
                each.needs.append(this)
        elif salience.points_back and this.score >= WORTH_KEEPING:
            this.needs.append(before)
        # "Forget the train. We're driving.": the second half says what holds now.
        if before.line == this.line and before.salience.changes and this.score > 0:
            before.needs.append(this)


def _mute_repeats(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """The last time counts, as the same thing may have been taken back in between."""
    seen = set()
    for this in reversed(said):
        context = (each.text for each in this.needs if each.line <= this.line)
        key = (lines[this.line].speaker, this.text.lower(), *context)
        if key in seen:
            this.score = 0
        seen.add(key)


def _link_subjects(said: list[_Sentence]) -> None:
    """A sentence is kept only with the later ones that may overrule it."""
    mentions = defaultdict(list)
    for this in said:
        for subject in this.salience.subjects:
            mentions[subject].append(this)
    for this in said:
        salience = this.salience
        if this.score <= 0 or not (salience.changes or this.score >= WORTH_KEEPING):
            continue
        shared: dict[_Sentence, int] = defaultdict(int)
        for subject in salience.subjects:
            if len(mentions[subject]) <= _MENTIONS:
                for each in mentions[subject]:
                    if each.line < this.line:
                        shared[each] += 1
        for each, count in shared.items():
            if salience.changes or count + salience.contrasts + (this.score > each.score - 1) > 1:
                each.needs.append(this)


def _choose(said: list[_Sentence], lines: Sequence[Line], room: int) -> set[_Sentence]:
    worthy = [each for each in said if each.score >= WORTH_KEEPING]
    worthy.sort(key=lambda each: each.score + _RECENCY * each.line / len(lines), reverse=True)
    kept: set[_Sentence] = set()
    costs: dict[_Sentence, int] = {}
    for this in worthy:
        group = _with_needs(this, kept)
        if len(group) > _LARGEST_GROUP:
            continue
        for each in group - costs.keys():
            text = f"{replace(lines[each.line], text=each.text)}\n"
            costs[each] = count_tokens(text) + (not text.isascii())  # Wide text rounds down.
        if (cost := sum(costs[each] for each in group)) <= room:
            kept |= group
            room -= cost
    return kept


def _with_needs(first: _Sentence, kept: set[_Sentence]) -> set[_Sentence]:
    group: set[_Sentence] = set()
    waiting = [first]
    while waiting and len(group) <= _LARGEST_GROUP:
        if (this := waiting.pop()) not in kept and this not in group:
            group.add(this)
            waiting += this.needs
    return group
