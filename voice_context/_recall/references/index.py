"""Every item in memory, by word and by time."""

from bisect import bisect_left, insort
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from voice_context._recall.references import english
from voice_context._recall.references.sounds import outline, sound
from voice_context._recall.references.words import PAUSE, joined, split, stem
from voice_context._records import FIELDS, Item

_DAY = 86_400
_MOST_RECENT = 150
_MOST_CHARS = 600
# How much a word counts, by where it stands. Titles count in full.
_DETAIL, _PATH, _EARLIER = 0.9, 0.6, 0.9


@dataclass(eq=False, slots=True)
class Entry:
    """One candidate: an item with all of its versions."""

    key: int
    versions: list[Item]
    at: float
    words: dict[str, float]
    """Stems, also of neighbours joined, and how much each counts."""
    name: frozenset[str]
    """The stems of a draft's name."""

    @property
    def item(self) -> Item:
        return self.versions[-1]

    @property
    def pending(self) -> bool:
        return self.item.type == "action" and self.item.status == "active"


def text_of(item: Item) -> str:
    names = [name for name in FIELDS[item.type] if name not in ("path", "task_id", "kind")]
    return ". ".join(str(item.fields[name]) for name in names if item.fields.get(name))[
        :_MOST_CHARS
    ]


class Stretch:
    """The current stretch of work, and its words."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        """Oldest first."""
        self.members = set(entries)
        self.words = set[str]().union(*(entry.words for entry in entries))
        self.spellings = sorted(self.words)
        self.outlines = list(map(outline, self.spellings))


class Index:
    def __init__(self) -> None:
        self.by_id: dict[str, Entry] = {}
        self.by_key: dict[int, Entry] = {}
        self.timeline: list[Entry] = []
        """Oldest first."""
        self.postings: dict[str, dict[Entry, None]] = {}
        """The entries that hold a stem, in the order of writing."""
        self.by_sound: dict[str, set[str]] = defaultdict(set)
        self.actions: dict[Entry, None] = {}
        self._keys = 0
        self._stretch: Stretch | None = None

    def put(self, versions: list[Item]) -> Entry | None:
        """Add or replace an item. Returns its entry unless only the status changed."""
        item = versions[-1]
        old = self.by_id.get(item.id)
        if old and [(v.at, v.fields) for v in old.versions] == [(v.at, v.fields) for v in versions]:
            old.versions = versions
            return None
        self.remove(item.id)
        words: dict[str, float] = {}
        for version in versions:
            for text, weight in _texts(version):
                weight *= 1 if version is item else _EARLIER
                for word in _stems(text):
                    words[word] = max(weight, words.get(word, 0))
        name = split(item.title[:_MOST_CHARS]) if item.type == "draft" else []
        name[-1:] = [english.LABELS[w] if w in ("a", "one") else w for w in name[-1:]]
        name = [
            w for w in name if (_counts(w) or w == name[-1] == "a") and w not in english.TYPE_NOUNS
        ]
        self._keys += 1
        entry = Entry(self._keys, versions, item.at.timestamp(), words, frozenset(map(stem, name)))
        self.by_id[item.id] = self.by_key[entry.key] = entry
        insort(self.timeline, entry, key=age_order)
        if item.type == "action":
            self.actions[entry] = None
        for word in words:
            if word not in self.postings:
                self.postings[word] = {}
                if sound(word):
                    self.by_sound[sound(word)].add(word)
            self.postings[word][entry] = None
        return entry

    def remove(self, id: str) -> None:
        self._stretch = None
        if entry := self.by_id.pop(id, None):
            del self.by_key[entry.key]
            self.actions.pop(entry, None)
            del self.timeline[bisect_left(self.timeline, age_order(entry), key=age_order)]
            for word in entry.words:
                del self.postings[word][entry]

    def knows(self, word: str) -> bool:
        return bool(self.postings.get(word))

    def around(self, at: float, count: int) -> list[Entry]:
        """Up to `count` entries on each side of a time."""
        middle = bisect_left(self.timeline, (at, 0), key=age_order)
        return self.timeline[max(middle - count, 0) : middle + count]

    def stretch(self) -> Stretch:
        self._stretch = self._stretch or Stretch(self._recent())
        return self._stretch

    def _recent(self) -> list[Entry]:
        """The items since the last break, or else one day."""
        newest = self.timeline[-_MOST_RECENT:]
        start = len(newest) - 1
        while start > 0 and newest[start].at - newest[start - 1].at < 3 * _DAY:
            start -= 1
        if newest and newest[-1].at - newest[start].at > 6 * _DAY:
            return [entry for entry in newest if newest[-1].at - entry.at < _DAY]
        return newest[start:]


def age_order(entry: Entry) -> tuple[float, int]:
    return entry.at, entry.key


def holds(item: Item) -> set[str]:
    """The stems of one version."""
    return {word for text, _ in _texts(item) for word in _stems(text)}


def neighbours(item: Item, word: str) -> set[str]:
    """The stems that stand next to a stem in an item."""
    pairs = (pair for text, _ in _texts(item) for pair in _pairs(text))
    return {
        first if second == word else second for first, second in pairs if word in (first, second)
    }


@lru_cache(maxsize=1000)
def _pairs(text: str) -> tuple[tuple[str, str], ...]:
    return tuple(pairwise(stem(word) for word in split(text) if _counts(word)))


def _texts(item: Item) -> list[tuple[str, float]]:
    texts = []
    for name in FIELDS[item.type]:
        text = str(item.fields.get(name) or "")[:_MOST_CHARS]
        if name == "path":
            # A folder often gives the sort ("mail/ana.md"); the rest of a long path is noise.
            texts.append(
                (" , ".join(text.replace("\\", "/").rsplit(".", 1)[0].split("/")[-2:]), _PATH)
            )
        else:
            texts.append((text, _DETAIL if name in ("summary", "where") else 1.0))
    if project := item.fields.get("project"):
        texts.append((str(project)[:_MOST_CHARS], _DETAIL))
    return texts


def _counts(word: str) -> bool:
    return word != PAUSE and word not in english.FUNCTION_WORDS


@lru_cache(maxsize=1000)  # Labels and earlier versions come again and again.
def _stems(text: str) -> tuple[str, ...]:
    words = split(text)
    stems = [stem(word) for word in words if _counts(word)]
    for first, second in pairwise(words):
        if _counts(first) and second in ("a", "one") and (second == "one" or second == words[-1]):
            stems += [english.LABELS[second], joined(first, second)]
        elif _counts(first) and (_counts(second) or second in ("up", "back", "off", "out")):
            stems.append(joined(first, second))
    return tuple(stems)
