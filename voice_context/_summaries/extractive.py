"""Talk made smaller without a model: its most particular sentences, word for word.

A sentence is kept only with those that it would mislead without: its question or answer, and what
may have overruled it later.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise

from voice_context._base.text import sentences
from voice_context._language.tokens import count_tokens
from voice_context._language.words import is_unspaced, words
from voice_context._summaries.lines import Line, joined
from voice_context._summaries.particulars import (
    WEIGHTS,
    Reading,
    Vocabulary,
    differ,
    read,
    subjects_of,
    substance,
)

PHANTOM = 3  # Said this often word for word, it is routine, or a recogniser's guess at silence.
# With so few subjects, a sentence needs its question, or the sentence before.
_NEEDS_QUESTION, _NEEDS_LEAD = 2, 1
_RARE = 2  # A word in no more sentences than this names one particular thing.
_RARE_CALLS = 3  # The same, in calls.
_OWN, _OTHERS = 1.0, 2.5  # The tilt at which the same speaker, or another, may overrule a sentence.
_ALIKE, _LATER_VALUES = 0.7, 2  # What a later name or number must share, and how many are kept.
_REACH = 2  # How many lines back "drop that" can point.
_LARGEST_GROUP, _LOOK_BACK = 12, 50  # Keep the time linear when every sentence depends on another.
_LINE_TOKENS, _DATE_TOKENS = 3, 6  # What a line and a day cost before they say anything.
_LONG_TURN_WORDS = 30


@dataclass(eq=False, slots=True)
class _Sentence:
    line: int
    text: str
    said: Reading
    tilt: float = 0
    """Its worth, apart from that of its words."""
    stands: bool = False
    """It is worth quoting for its own sake."""
    needs: list["_Sentence"] = field(default_factory=list)


def condense(
    lines: Sequence[Line],
    tokens: int,
    size_of: Callable[[list[Line]], int] = lambda lines: count_tokens(joined(lines)),
) -> list[Line]:
    """The sentences worth keeping, in spoken order, a line for each unbroken run of them.

    `size_of` counts the tokens that such lines take as they will be shown.
    """
    if tokens <= 2 * _LINE_TOKENS:
        return []
    turns = [
        [_Sentence(n, line.text[each.start : each.end], each) for each in read(line.text)]
        for n, line in enumerate(lines)
    ]
    said = [each for turn in turns for each in turn]
    calls = (line.call for line in lines)
    vocabulary = Vocabulary([(c, [e.said for e in t]) for c, t in zip(calls, turns, strict=True)])
    _weigh(turns, lines, vocabulary)
    _mute_repeats(said)
    _link_answers(turns, lines, vocabulary)
    _link_retractions(said, lines)
    _link_subjects(said, lines)
    _link_values(turns, lines, vocabulary)
    # What joined sentences save shows only afterwards, so start with a little too much.
    groups = _choose(said, lines, vocabulary, tokens + tokens // 10 + _DATE_TOKENS)
    while groups and size_of(kept := _runs(groups, lines)) > tokens:
        groups.pop()
    return kept if groups else []


@lru_cache(maxsize=64)  # Each outline asks about the same summaries.
def topics(summary: str, turns: tuple[str, ...], count: int) -> tuple[str, ...]:
    """The words that say best what a summary is about, each as it was first said.

    If it quotes these `turns`, only their words count, and not its dates and speakers.
    """
    kept = [sentence for turn in turns for sentence in sentences(turn) if sentence in summary]
    text = "\n".join(kept) or summary
    weights: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for spoken, times in Counter(re.findall(r"[^\s.,;:!?()\"'’…。，、！？]{1,24}", text)).items():
        for subject in subjects_of(found := words(spoken)):
            # Length stands in for a list of each language's function words.
            weights[subject] += times * min(len(subject), 6) ** 2
            spellings.setdefault(subject, subject if is_unspaced(found[0]) else spoken)
    ranked = sorted(weights, key=lambda subject: (-weights[subject], subject))
    return tuple(dict.fromkeys(spellings[subject] for subject in ranked))[:count]


def _question_before(
    turns: list[list[_Sentence]], lines: Sequence[Line], n: int
) -> _Sentence | None:
    if n and lines[n].replies_to(lines[n - 1]):
        return next((each for each in turns[n - 1][::-1][:2] if each.said.asks), None)
    return None


def _weigh(turns: list[list[_Sentence]], lines: Sequence[Line], vocabulary: Vocabulary) -> None:
    for n, (turn, line) in enumerate(zip(turns, lines, strict=True)):
        question = _question_before(turns, lines, n)
        answers = bool(line.is_persons and question and not vocabulary.is_routine(question.said))
        size = min(sum(each.said.size for each in turn), _LONG_TURN_WORDS)
        # What shares a turn with small talk is likely to be small talk too.
        chat = sum(each.said.chat for each in turn)
        signs = {
            "the person's": line.is_persons,
            "answer": answers,
            "long turn": math.log((size + 1) / _LONG_TURN_WORDS),
            "greeting": not line.is_persons and (n == 0 or lines[n - 1].call != line.call),
            "recent": n / len(lines),
        }
        base = sum(WEIGHTS[name] * amount for name, amount in signs.items())
        for this in turn:
            said = this.said
            this.tilt = base + sum(map(WEIGHTS.__getitem__, said.signs))
            this.tilt += WEIGHTS["opens its turn"] * (this is turn[0])
            if answers and this is turn[0] and said.subjects and said.size <= 3 and not said.names:
                this.tilt += WEIGHTS["bare answer"] * max(map(substance, said.subjects))
            this.tilt += WEIGHTS["chat"] * (
                said.chat + (not said.changes) * min(chat - said.chat, 2) / 2
            )
            if said.changes:  # At the very start, what it takes back may be in another summary.
                this.stands = bool(said.subjects) or n <= _REACH
            elif said.numbers or said.names or (answers and said.subjects):
                this.stands = said.chat < 2 and not (said.is_fragment and this.text[-1] in ",-—")
            else:
                fewest = max(said.chat, "commitment" not in said.signs) + 1
                this.stands = len(said.subjects) >= fewest and not said.is_fragment


def _mute_repeats(said: list[_Sentence]) -> None:
    """The last time counts, as the same thing may have been taken back in between."""
    times = Counter(each.text.lower() for each in said)
    last = {each.text.lower(): each for each in said}
    for this in said:
        if times[text := this.text.lower()] > 1 and not this.said.changes:
            is_firm = this.said.numbers or {"commitment", "shared"} <= this.said.signs
            this.stands &= last[text] is this and bool(times[text] < PHANTOM or is_firm)


def _link_answers(
    turns: list[list[_Sentence]], lines: Sequence[Line], vocabulary: Vocabulary
) -> None:
    """A question goes with its answer, and an answer that names too little with its question."""
    for n, turn in enumerate(turns):
        for before, this in pairwise(turn):
            if _leans_back(this.said, _NEEDS_LEAD) and (this.said.names or this.said.numbers):
                this.needs.append(before)  # "They're doing the cataract. It's June 9."
        if objection := next((each for each in turn[:0:-1] if each.said.objects), None):
            for each in turn[: turn.index(objection)]:
                each.needs += [objection] if each.said.names or each.said.numbers else []
        if turn and (question := _question_before(turns, lines, n)):
            # "Um." or "Let me see." comes before the answer itself.
            answer = next((each for each in turn[:3] if each.said.subjects), turn[0])
            question.needs += dict.fromkeys([turn[0], answer])
            if vocabulary.is_routine(question.said):
                continue
            for each in turn[: turn.index(answer) + 1]:
                if _leans_back(each.said, _NEEDS_QUESTION):
                    each.needs.append(question)
            # "I can do the fifth. Does that suit you?" is an offer, which may have been refused.
            place = turns[n - 1].index(question)
            if place and not lines[n - 1].is_persons and len(question.said.subjects) <= 1:
                turns[n - 1][place - 1].needs.append(question)


def _leans_back(said: Reading, most: int) -> bool:
    """Whether it has too few words of its own to say what it is about."""
    own = said.subjects - said.names - said.numbers
    return len(own) <= most * (3 if any(map(is_unspaced, own)) else 1)


def _link_retractions(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """Tie "drop that" to what it drops."""
    for index, (before, this) in enumerate(pairwise(said), 1):
        line, subjects = lines[this.line], this.said.subjects
        is_answer = before.said.asks and lines[before.line].speaker != line.speaker
        # "You know what, don't" has no cue of a change, but unasked it can only be an objection.
        objects = this.said.contrasts and len(line.text) <= 40 and not is_answer
        objects &= len(subjects) <= 1 and not (this.said.is_fragment or this.said.chat)
        if objects or (this.said.changes and len(subjects) <= 2):  # Too few to say what it means.
            near = [
                each
                for each in said[max(index - 6, 0) : index]
                if this.line - each.line <= _REACH and lines[each.line].call == line.call
            ]
            for each in near:
                each.needs.append(this)
            if len(subjects) <= 1:
                this.needs += [each for each in near if each.stands and not each.said.changes][-1:]
        if before.line == this.line and (
            before.said.changes  # "Forget the train. We're driving."
            or (before.said.numbers and this.said.numbers)  # In any language, it may correct it.
            or (this.said.is_fragment and len(line.text) <= 80)  # "It costs too much. Flat files."
        ):
            before.needs.append(this)


def _link_subjects(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """A sentence is kept only with the later ones that may overrule it."""
    mentions: dict[str, list[_Sentence]] = defaultdict(list)
    for this in said:
        for subject in this.said.subjects if this.stands else ():
            mentions[subject].append(this)
    for subject, group in mentions.items():
        for index, this in enumerate(group[1:], 1):
            if this.said.changes or len(group) <= _RARE + this.said.contrasts:
                for each in group[max(index - _LOOK_BACK, 0) : index]:
                    # Someone else who takes up the subject is mostly just replying.
                    own = lines[each.line].speaker == lines[this.line].speaker
                    least = _OWN - 3 * this.said.contrasts if own else _OTHERS
                    rivals = this.tilt >= least or differ(each.said, this.said)
                    if this.said.changes or (rivals and not is_unspaced(subject)):
                        each.needs.append(this)


def _link_values(
    turns: list[list[_Sentence]], lines: Sequence[Line], vocabulary: Vocabulary
) -> None:
    """A name or number goes with another that a later call gave for the same rare subject."""
    holders: dict[str, list[_Sentence]] = defaultdict(list)
    likeness: dict[_Sentence, dict[_Sentence, float]] = defaultdict(lambda: defaultdict(float))
    for n, turn in enumerate(turns):
        stated = [e for e in turn if e.stands and (e.said.numbers or e.said.names)][
            -_LARGEST_GROUP:
        ]
        if not stated:
            continue
        around = [*turn, *filter(None, [_question_before(turns, lines, n)])]
        for subject in {word for each in around for word in each.said.subjects}:
            if 1 < (calls := vocabulary.calls[subject]) <= _RARE_CALLS:
                for earlier in holders[subject][-_LOOK_BACK:]:
                    for this in stated if lines[earlier.line].call != lines[n].call else ():
                        if differ(earlier.said, this.said):
                            near = (subject in earlier.said.subjects) + (
                                subject in this.said.subjects
                            )
                            likeness[earlier][this] += substance(subject) * (2 + near) / 2 / calls
                holders[subject] += stated
    for earlier, later in likeness.items():
        best = heapq.nlargest(_LATER_VALUES, later, key=later.__getitem__)
        earlier.needs += [each for each in best if later[each] >= _ALIKE]


def _choose(
    said: list[_Sentence], lines: Sequence[Line], vocabulary: Vocabulary, room: int
) -> list[set[_Sentence]]:
    """Best first. A group may need those before it, but none after."""
    worthy = [each for each in said if each.stands]
    groups: list[set[_Sentence]] = []
    kept, opened, days = set[_Sentence](), set[int](), set[object]()

    def rank(this: _Sentence) -> float:
        size = sum([each.said.size + _LINE_TOKENS for each in {this, *this.needs} - kept])
        return this.tilt + vocabulary.news_in(this.said) + WEIGHTS["length"] * math.log(size + 2)

    # Ranks fall as words are covered, so only the best need be worked out again. Newer wins a tie.
    queue = [(-rank(each), -index) for index, each in enumerate(worthy)]
    heapq.heapify(queue)
    while queue and room > 2 * _LINE_TOKENS:
        former, index = heapq.heappop(queue)
        if (this := worthy[-index]) in kept or len(this.text) > room * 6:  # It cannot fit.
            continue
        if (now := -rank(this)) > former:
            heapq.heappush(queue, (now, index))
            continue
        if len(group := _with_needs(this, kept)) > _LARGEST_GROUP:
            continue
        new = {each.line for each in group} - opened
        new_days = {lines[n].at.date() for n in new} - days
        cost = sum(count_tokens(each.text) for each in group)
        cost += _LINE_TOKENS * len(new) + _DATE_TOKENS * len(new_days)
        if cost <= room:
            groups.append(group)
            kept, opened, days, room = kept | group, opened | new, days | new_days, room - cost
            for each in group:
                vocabulary.cover(each.said)
    return groups


def _with_needs(first: _Sentence, kept: set[_Sentence]) -> set[_Sentence]:
    group: set[_Sentence] = set()
    waiting = [first]
    while waiting and len(group) <= _LARGEST_GROUP:
        if (this := waiting.pop()) not in kept and this not in group:
            group.add(this)
            waiting += this.needs
    return group


def _runs(groups: list[set[_Sentence]], lines: Sequence[Line]) -> list[Line]:
    spans = defaultdict(list)
    for this in sorted(set().union(*groups), key=lambda each: (each.line, each.said.start)):
        spans[this.line].append((this.said.start, this.said.end))
    return [
        run
        for n, kept in spans.items()
        for run in replace(lines[n], follows=lines[n].follows and n - 1 in spans).runs(kept)
    ]
