"""A summary without a model: the sentences that matter most, as they were spoken."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from voice_context._compaction.lines import Line
from voice_context._compaction.salience import NOTABLE, WORTH_KEEPING, Salience, weigh
from voice_context._text import sentences
from voice_context._tokens import count_tokens

_RECENCY = 0.4  # What the newest sentence gains over the oldest.
_REACH = 3  # How many lines back "that" can point.
_MENTIONS = 3  # A word used more often is the theme, and links only to a change or a contrast.
_CONTRAST = 1.6  # How much less notable an update may be if it sounds like one.
_SHORT_REPLY, _SHORT_TURN, _SHORT_CORRECTION = 60, 80, 45  # Characters.
_ANSWERED = 4.0  # What a question and its short answer gain together.
_FIRM = 9.0  # The rank from which one speaker overrules another without a word of contrast.
_PER_CHARACTER = 0.015  # What a sentence loses for the lesser ones that it needs.
_WORN = 6.0  # What a sentence loses if all of its subjects also come up in small talk.
_LARGEST_GROUP = 24  # Keeps the time linear when every sentence depends on another.
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e)\.$")


@dataclass(eq=False, slots=True)
class _Sentence:
    line: int
    text: str
    salience: Salience
    score: float
    worn: float = 0
    needs: list["_Sentence"] = field(default_factory=list)  # It would mislead without these.

    @property
    def rank(self) -> float:
        return self.score + self.salience.tilt - self.worn


def condense(lines: Sequence[Line], tokens: int) -> list[Line]:
    """The whole sentences worth keeping, in spoken order, within `tokens` when joined by lines."""
    speakers = frozenset(line.speaker.lower() for line in lines if line.speaker)
    said = [
        _Sentence(number, text, salience := weigh(text, speakers), salience.score)
        for number, line in enumerate(lines)
        for text in _split(line.text)
    ]
    _link_neighbours(said, lines)
    _link_fragments(said, lines)
    _mute_repeats(said, lines)
    _link_subjects(said, lines)
    _discount_chatter(said)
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


def _link_neighbours(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """Tie an answer to its question, and "drop that" to what it drops."""
    for index, this in enumerate(said[1:], 1):
        before, salience = said[index - 1], this.salience
        if before.salience.asks and before.score > -_ANSWERED and _replies(this, before):
            before.needs.append(this)
            if this.score < NOTABLE or this.text.count(" ") < 4:  # Else it stands alone.
                this.needs.append(before)
            # A long reply speaks for itself; a bare "Yes" is worth what it answers.
            if before in this.needs and len(lines[this.line].text) <= _SHORT_REPLY:
                this.score = max(this.score, min(before.score, 2 * _ANSWERED) + _ANSWERED)
        if salience.changes:
            near = _near(said, index)
            for each in near:
                each.needs.append(this)
            if salience.points_back:
                this.needs += _antecedents(near)
        elif salience.points_back and this.score >= WORTH_KEEPING:
            this.needs.append(before)
        # "Forget the train. We're driving.": the second half says what holds now.
        if before.line == this.line and before.salience.changes and this.score >= NOTABLE - 2:
            before.needs.append(this)


def _link_fragments(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """People often change their mind in a few words that hold no cue."""
    corrections = set()
    for index, this in enumerate(said[1:], 1):
        before, line, salience = said[index - 1], lines[this.line], this.salience
        together = before.line == this.line
        # "The pass loses money. Single tickets."
        if together and len(line.text) <= _SHORT_TURN and min(before.score, this.score) >= 0:
            before.needs.append(this)
            this.needs.append(before)
        repairs = salience.repairs and len(this.text) <= _SHORT_TURN
        clipped = salience.clipped and len(line.text) <= _SHORT_CORRECTION
        if repairs or (clipped and not together and not before.salience.asks):
            own = [each for each in _near(said, index) if lines[each.line].speaker == line.speaker]
            # Not in a chain, or one decision would need every clipped remark after it.
            if own and (repairs or own[-1] not in corrections):
                own[-1].needs.append(this)
                corrections.add(this)


def _near(said: list[_Sentence], index: int) -> list[_Sentence]:
    earlier = said[max(0, index - 8) : index]
    return [each for each in earlier if said[index].line - each.line <= _REACH]


def _replies(this: _Sentence, question: _Sentence) -> bool:
    picks = " or " in question.text and not this.salience.asks
    return this.line > question.line and (this.salience.answers or picks)


def _antecedents(near: list[_Sentence]) -> list[_Sentence]:
    """The last thing of substance that was said, and the last notable one if that is another."""
    topical = [each for each in near if each.salience.subjects and each.score >= 0]
    return topical[-1:] + [each for each in topical if each.score >= NOTABLE][-1:]


def _mute_repeats(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """The last time counts, as the same thing may have been taken back in between."""
    seen = set()
    for this in reversed(said):
        if this.score < WORTH_KEEPING:
            continue
        context = (each.text for each in this.needs if each.line <= this.line)
        key = (lines[this.line].speaker, this.text.lower(), *context)
        if key in seen:
            this.score = -math.inf
        seen.add(key)


def _link_subjects(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """A sentence is kept only with the later ones that may overrule it."""
    mentions: dict[str, list[_Sentence]] = defaultdict(list)
    for this in said:
        if this.score < WORTH_KEEPING:
            continue
        salience = this.salience
        opposes = salience.changes or (salience.contrasts and this.rank >= NOTABLE)
        updates = max(this.score, this.rank) + _CONTRAST * salience.contrasts >= NOTABLE
        speaker = lines[this.line].speaker
        for subject in salience.subjects:
            earlier = mentions[subject]
            if opposes or (updates and len(earlier) < _MENTIONS):
                for each in earlier[-_LARGEST_GROUP:]:
                    # Someone else who takes up the subject is mostly just replying.
                    if opposes or this.rank >= _FIRM or lines[each.line].speaker == speaker:
                        each.needs.append(this)
            earlier.append(this)


def _discount_chatter(said: list[_Sentence]) -> None:
    """What people keep chatting about is less likely to be news than what comes up once."""
    chatter = Counter(
        subject for each in said if each.score < NOTABLE for subject in each.salience.subjects
    )
    for this in said:
        if this.score >= WORTH_KEEPING and not this.salience.changes:
            subjects = this.salience.subjects
            worn = sum(chatter[each] > (this.score < NOTABLE) for each in subjects)
            this.worn = _WORN * worn / max(len(subjects), 1)


def _choose(said: list[_Sentence], lines: Sequence[Line], room: int) -> set[_Sentence]:
    worthy = [each for each in said if each.score >= WORTH_KEEPING]
    worthy.sort(
        key=lambda each: each.rank - _drag(each) + _RECENCY * each.line / len(lines), reverse=True
    )
    kept: set[_Sentence] = set()
    costs: dict[_Sentence, int] = {}
    for this in worthy:
        if len(this.text) > room * 4:  # Cannot fit, so need not be counted.
            continue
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


def _drag(this: _Sentence) -> float:
    """What a sentence loses for the room that its far lesser companions take."""
    lesser = [each for each in _with_needs(this, set()) if each.rank < this.rank - 2]
    return _PER_CHARACTER * sum(len(each.text) for each in lesser)


def _with_needs(first: _Sentence, kept: set[_Sentence]) -> set[_Sentence]:
    group: set[_Sentence] = set()
    waiting = [first]
    while waiting and len(group) <= _LARGEST_GROUP:
        if (this := waiting.pop()) not in kept and this not in group:
            group.add(this)
            waiting += this.needs
    return group
