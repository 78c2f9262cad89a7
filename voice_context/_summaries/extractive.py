"""A summary without a model: the sentences that add most of the words that the talk keeps using.

That works in any language. English cues only tilt the choice, and spot a change of mind.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from operator import eq

from voice_context._base.text import count_tokens, sentences
from voice_context._language import english
from voice_context._language.words import is_unspaced, stem, words
from voice_context._summaries.lines import Line

_SHORT_TURN = 80  # Characters. It stays whole: "The pass loses money. Single tickets."
_FEWEST_WORDS = 4
PHANTOM = 3  # Said this often word for word, it is a recogniser's guess at silence.
_REACH = 2  # How many lines back "drop that" can point.
_RARE = 2  # A word in no more sentences than this names one particular thing.
_LARGEST_GROUP, _LOOK_BACK = 12, 50  # Keep the time linear when every sentence depends on another.
_LINE_WORDS = 6  # What a line costs before it says anything.
_CHANGE_WORTH = 8  # A change of mind often names nothing.
_PLAIN = english.STOP_WORDS | english.FRAMING_WORDS | english.EVERYDAY | english.SMALL_TALK
_ABBREVIATION = re.compile(english.ABBREVIATION)
_HESITATION = re.compile(english.HESITATION)
_STUTTER = re.compile(r"\b([a-z']{1,5}(?: [a-z']{1,5})?)(?: \1)+(?= )")
_DIGIT = re.compile(r"\d")
_QUESTION = ("?", "？")
# What it adds to a sentence's rank to hold any cue of a kind. Tuned on the two benchmarks.
_TILTS = (
    (english.CHANGES, 3.0),
    (english.COMMITMENTS, 1.4),
    (english.FIGURES, 1.0),
    (english.STORY, -1.0),
    (english.SHARED, 1.4),
    (english.PERSONAL, -0.8),
)
_CHAT = 1.7  # What each sign of small talk takes off.
_NEW_WORDS = 6.0  # How much uncovered words count against the tilts.
_FIRM = 2.0  # The tilt from which a sentence surely decides something.


@dataclass(eq=False, slots=True)
class _Sentence:
    line: int
    text: str
    size: int  # In words.
    subjects: set[str]  # Stems of its content words.
    tilt: float  # Above zero for what sounds like a decision, below for small talk.
    chat: int  # Signs of small talk.
    changes: bool  # It takes something back.
    contrasts: bool  # It may, if it shares a subject with something earlier.
    stands: bool  # It is worth quoting for its own sake.
    needs: list["_Sentence"] = field(default_factory=list)  # It would mislead without these.


def condense(lines: Sequence[Line], tokens: int) -> list[Line]:
    """The sentences worth keeping, in spoken order, within `tokens` when joined by lines."""
    said = [_read(n, text) for n, line in enumerate(lines) for text in _split(line.text)]
    if sum(each.size for each in said) > tokens:
        _mute_chatter(said)
    _mute_repeats(said)
    _link_neighbours(said, lines)
    _link_subjects(said, lines)
    kept = _choose(said, lines, tokens)
    return [
        replace(lines[number], text=" ".join(each.text for each in group))
        for number, group in groupby(filter(kept.__contains__, said), lambda each: each.line)
    ]


def topics(lines: Sequence[Line], count: int) -> list[str]:
    """The words that say best what the talk was about, each as it was first said."""
    weights: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for line in lines:
        for spoken in re.findall(r"[^\s.,;:!?()\"'’…。，、！？]{1,24}", line.text):
            for subject in _subjects(found := words(spoken)):
                if not is_unspaced(subject) or len(subject) > 1:
                    # Length stands in for a list of each language's function words.
                    weights[subject] += min(len(subject), 6) ** 2
                    spellings.setdefault(subject, subject if is_unspaced(found[0]) else spoken)
    ranked = sorted(weights, key=lambda subject: (-weights[subject], subject))
    return list(dict.fromkeys(spellings[subject] for subject in ranked))[:count]


def takes_back(text: str) -> bool:
    return bool(text) and _read(0, text).changes


def says_something(text: str) -> bool:
    return len(_subjects(words(text))) > 1 or takes_back(text)


def _split(text: str) -> list[str]:
    if len(text) <= _SHORT_TURN and "\n" not in text:
        return [text.strip()] if text.strip() else []
    whole: list[str] = []
    for part in sentences(text):
        if whole and _ABBREVIATION.search(whole[-1][-6:]):
            whole[-1] += f" {part}"
        else:
            whole.append(part)
    return whole


def _subjects(found: Sequence[str]) -> set[str]:
    content = set(found) - _PLAIN
    return {stem(word) for word in content if len(word) > 2 or word.isdigit() or is_unspaced(word)}


def _read(line: int, text: str) -> _Sentence:
    found = words(text)
    if not english.SURELY_ENGLISH.isdisjoint(found):
        tidy = text if english.FILLERS.isdisjoint(found) else _HESITATION.sub("", text).strip(" ,")
        if any(map(eq, found, found[1:])) or any(map(eq, found, found[2:])):
            tidy = _STUTTER.sub(r"\1", tidy)
        if tidy and tidy != text:
            text, found = tidy, words(tidy)
    cues = {*found, *map("_".join, pairwise(["^", *found, "$"]))}
    if ", so " in text:
        cues.add(english.CONSEQUENCE)
    if _DIGIT.search(text):
        cues.add(english.DIGITS)
    subjects, warm, asks = _subjects(found), len(cues & english.SMALL_TALK), text[-1] in _QUESTION
    chat = warm + ("!" in text)
    if len(subjects) <= 1 and not cues.isdisjoint(english.CHANGES_IF_BARE):
        cues.add(english.RETRACTION)
    changes = warm < 2 and not cues.isdisjoint(english.CHANGES)
    tilt = sum([weight for kind, weight in _TILTS if not cues.isdisjoint(kind)])
    if changes:  # At the very start, what it takes back may be in another summary.
        stands = bool(subjects) or line <= _REACH
    else:
        fewest = max(warm, cues.isdisjoint(english.COMMITMENTS)) + 1
        stands = len(subjects) >= fewest and not _is_fragment(text, found)
    contrasts = not asks and not cues.isdisjoint(english.CONTRASTS)
    tilt -= _CHAT * chat + 0.7 * asks
    return _Sentence(line, text, len(found), subjects, tilt, chat, changes, contrasts, stands)


def _is_fragment(text: str, found: list[str]) -> bool:
    """Too short, cut off at either end, or the same few words over and over."""
    unspaced = not text.isascii() and any(map(is_unspaced, found))
    return (
        len(found if unspaced else text.split()) < _FEWEST_WORDS
        or text[0] == "…"
        or text[-1] in ",-—"
        or (text[-1].isalpha() and found[-1] in english.DANGLING)
        or len(set(found)) <= len(found) / 2
    )


def _mute_chatter(said: list[_Sentence]) -> None:
    """What shares a turn with small talk is likely to be small talk too."""
    turns: Counter[int] = Counter()
    for each in said:
        turns[each.line] += each.chat
    for this in said:
        if not this.changes:
            this.tilt -= min(turns[this.line] - this.chat, 2)
            this.stands &= turns[this.line] < 2 or this.tilt >= 0


def _mute_repeats(said: list[_Sentence]) -> None:
    """The last time counts, as the same thing may have been taken back in between."""
    times = Counter(each.text.lower() for each in said)
    last = {each.text.lower(): each for each in said}
    for this in said:
        if times[text := this.text.lower()] > 1 and not this.changes:
            this.stands &= last[text] is this and (times[text] < PHANTOM or this.tilt >= _FIRM)


def _link_neighbours(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """Tie a short answer to its question, and "drop that" to what it drops."""
    for index, (before, this) in enumerate(pairwise(said), 1):
        line = lines[this.line]
        asked = before.text[-1] in _QUESTION and lines[before.line].speaker != line.speaker
        is_curt = len(line.text) <= _SHORT_TURN / 2
        if asked and is_curt and before.subjects and this.size:
            before.needs.append(this)
            this.needs.append(before)
        # "You know what, don't" has no cue of a change, but unasked it can only be an objection.
        objects = this.contrasts and is_curt and not asked and len(this.subjects) <= 1
        objects &= len(this.text.split()) >= _FEWEST_WORDS
        if objects or (this.changes and len(this.subjects) <= 2):  # Too few to say what it means.
            near = [e for e in said[max(index - 6, 0) : index] if this.line - e.line <= _REACH]
            for each in near:
                each.needs.append(this)
            if len(this.subjects) <= 1:
                this.needs += [each for each in near if each.stands and not each.changes][-1:]
        if before.changes and before.line == this.line and this.stands:
            before.needs.append(this)  # "Forget the train. We're driving."


def _link_subjects(said: list[_Sentence], lines: Sequence[Line]) -> None:
    """A sentence is kept only with the later ones that may overrule it."""
    mentions: dict[str, list[_Sentence]] = defaultdict(list)
    for this in said:
        for subject in this.subjects if this.stands else ():
            mentions[subject].append(this)
    for group in mentions.values():
        for index, this in enumerate(group[1:], 1):
            if this.changes or len(group) <= _RARE + this.contrasts:
                for each in group[max(index - _LOOK_BACK, 0) : index]:
                    # Someone else who takes up the subject is mostly just replying.
                    own = lines[each.line].speaker == lines[this.line].speaker
                    least = (-3 if this.contrasts else 0) if own else _FIRM + 1
                    if this.changes or this.tilt >= least:
                        each.needs.append(this)


def _choose(said: list[_Sentence], lines: Sequence[Line], room: int) -> set[_Sentence]:
    worthy = [each for each in said if each.stands]
    # How often each word comes up outside small talk, until a kept sentence covers it.
    worth = Counter({subject: 1 for each in worthy for subject in each.subjects})
    worth.update(subject for each in worthy if each.tilt >= 0 for subject in each.subjects)
    kept: set[_Sentence] = set()

    def rank(this: _Sentence) -> float:
        least = _CHANGE_WORTH if this.changes else 0.1
        gain = least + sum([worth[subject] ** 2 for subject in this.subjects])
        size = _LINE_WORDS + this.size + sum([each.size for each in {*this.needs} - kept])
        ragged = this.text[0].islower() + this.text[-1].isalnum()
        return this.tilt - ragged + _NEW_WORDS * math.log(gain / size)

    # Ranks fall as words are covered, so only the best need be worked out again. Newer wins a tie.
    queue = [(-rank(each), -index) for index, each in enumerate(worthy)]
    heapq.heapify(queue)
    while queue and room > _FEWEST_WORDS:
        former, index = heapq.heappop(queue)
        if (this := worthy[-index]) in kept or len(this.text) > room * 5:  # It cannot fit.
            continue
        if (now := -rank(this)) > former:
            heapq.heappush(queue, (now, index))
            continue
        if len(group := _with_needs(this, kept)) > _LARGEST_GROUP:
            continue
        texts = [f"{replace(lines[each.line], text=each.text)}\n" for each in group]
        # Wide text rounds down.
        cost = sum(count_tokens(text) + (not text.isascii()) for text in texts)
        if cost <= room:
            kept |= group
            room -= cost
            for subject in {subject for each in group for subject in each.subjects}:
                del worth[subject]
    return kept


def _with_needs(first: _Sentence, kept: set[_Sentence]) -> set[_Sentence]:
    group: set[_Sentence] = set()
    waiting = [first]
    while waiting and len(group) <= _LARGEST_GROUP:
        if (this := waiting.pop()) not in kept and this not in group:
            group.add(this)
            waiting += this.needs
    return group
