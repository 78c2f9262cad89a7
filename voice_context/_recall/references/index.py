"""Items as words, and which of those a spoken word may be."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from rapidfuzz import fuzz, process

from voice_context._base.lazy import cached_property
from voice_context._base.records import FIELDS, Item
from voice_context._base.text import sentences
from voice_context._language import english
from voice_context._language.words import joined, spoken_words, stem
from voice_context._recall.day import Entry, tells_of_writing
from voice_context._recall.references.phrase import is_content

_DAY = 86_400
_MOST_CHARS = 600
_ALIKE = 78  # Of 100: from here on, one spelling passes for another.


@dataclass(eq=False, slots=True)
class Candidate:
    entry: Entry
    order: int
    """Its place in time among the others."""
    words: frozenset[str]
    """Stems from its versions' fields, also of neighbours joined."""
    remarked: frozenset[str]
    """Stems from what the person said just after it."""

    @property
    def item(self) -> Item:
        return self.entry.item

    @property
    def times(self) -> list[float]:
        return [version.at.timestamp() for version in (*self.entry.earlier, self.item)]

    @property
    def pending(self) -> bool:
        return self.item.type == "action" and self.item.status == "active"


class Index:
    def __init__(self, entries: Sequence[Entry]) -> None:
        # Nobody means an approval that is over, and a day's work leaves dozens.
        entries = [e for e in entries if e.item.status == "active" or not e.item.is_approval]
        self.day = [_candidate(entry, order) for order, entry in enumerate(entries)]
        self.all = self.day
        self.holders = Counter(word for each in self.day for word in each.words)
        self.remarks = Counter(word for each in self.day for word in each.remarked)

    def with_older(self, entries: Sequence[Entry]) -> "Index":
        """A copy that also holds these, which were fetched for one phrase."""
        more, ids = Index(entries), {entry.item.id for entry in entries}
        orders = {each.item.id: each.order for each in self.day if each.item.id in ids}
        for each in more.day:
            each.order = orders.get(each.item.id, each.order - len(entries))
        more.all = more.day + [each for each in self.day if each.item.id not in ids]
        more.day = sorted((each for each in more.all if each.order >= 0), key=order_of)
        more.holders.update(self.holders)
        more.remarks.update(self.remarks)
        more.spellings = self.spellings
        return more

    def knows(self, word: str) -> bool:
        return word in self.holders

    def rarity(self, word: str) -> float:
        """From 1, for a word of one item, down towards 0."""
        count = self.holders.get(word) or self.remarks.get(word, 1)
        return 1 - math.log(count) / math.log(len(self.all) + 10)

    @cached_property
    def spellings(self) -> list[str]:
        return sorted(word for word in self.holders.keys() | self.remarks.keys() if word.isalpha())

    def readings(self, word: str) -> dict[str, float]:
        """The stems that a word may be, and how surely: misheard, or in another form."""
        word = stem(word)
        found = {word: 1.0}
        if word.isdecimal() and len(word) > 2 and not self.knows(word):
            # Recognition drops one of a doubled digit: "401" for "forty-four oh one".
            longer = (word[: n + 1] + word[n:] for n in range(len(word)))
            found |= {other: 0.75 for other in longer if self.knows(joined("task", other))}
        elif len(word) > 3 and not self.knows(word):
            alike = process.extract(word, self.spellings, scorer=fuzz.ratio, score_cutoff=_ALIKE)
            found = {other: score / 110 for other, score, _ in alike} | found
        return found

    @cached_property
    def stretch(self) -> list[Candidate]:
        """The current stretch of work: the items since the last break, or else one day."""
        times = [each.item.at.timestamp() for each in self.day]
        start = len(times) - 1
        while start > 0 and times[start] - times[start - 1] < 3 * _DAY:
            start -= 1
        if times and times[-1] - times[start] > 6 * _DAY:
            return [each for each, at in zip(self.day, times, strict=True) if times[-1] - at < _DAY]
        return self.day[start:]


def order_of(candidate: Candidate) -> int:
    return candidate.order


def _candidate(entry: Entry, order: int) -> Candidate:
    texts = [text for item in (*entry.earlier, entry.item) for text in texts_of(item)]
    if entry.report:  # Only the sentence that tells of it: the rest may be about other work.
        own, told = stems_of(texts), sentences(entry.report.title[:_MOST_CHARS])
        texts += [each for each in told if tells_of_writing(each) or own & _stems(each)][:1]
    remarks = (turn.text[:_MOST_CHARS] for turn in (*entry.remarks, *entry.shared_remarks))
    name = spoken_words(entry.item.title[:_MOST_CHARS]) if entry.item.type == "draft" else []
    sort = {f"{stem(word)}$" for word in name[1:][-1:]}
    return Candidate(entry, order, stems_of(texts) | sort, stems_of(remarks))


def texts_of(item: Item) -> list[str]:
    fields = {name: str(item.fields.get(name) or "") for name in (*FIELDS[item.type], "project")}
    # A folder often gives the sort ("mail/ana.md"); the rest of a long path is noise.
    path = fields.pop("path", "").replace("\\", "/").rsplit(".", 1)[0]
    return [text[:_MOST_CHARS] for text in (*fields.values(), *path.split("/")[-2:]) if text]


def stems_of(texts: Iterable[str]) -> frozenset[str]:
    return frozenset[str]().union(*map(_stems, texts))


def name_of(item: Item) -> frozenset[str]:
    """The stems of a draft's name."""
    return _name_stems(item.title[:_MOST_CHARS] if item.type == "draft" else "")


@lru_cache(maxsize=1_000)
def _name_stems(name: str) -> frozenset[str]:
    return frozenset(stem(w) for w in _labelled(name) if w and w not in english.TYPE_NOUNS)


def _labelled(text: str) -> list[str]:
    """Its content words, with "" for the others. A closing "A" or "one" is a label."""
    words = spoken_words(text)
    kept = [word if is_content(word) else "" for word in words]
    if len(words) > 1 and words[-1] in ("a", "one"):
        kept[-1] = english.LABELS[words[-1]]
    return kept


@lru_cache(maxsize=5_000)
def _stems(text: str) -> frozenset[str]:
    words = _labelled(text)
    pairs = [joined(first, second) for first, second in pairwise(words) if first and second]
    return frozenset([*map(stem, filter(None, words)), *pairs])
