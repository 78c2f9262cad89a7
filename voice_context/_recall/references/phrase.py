"""What a phrase asks for: describing words, sort, order, time, status and exclusions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from voice_context._recall.references import english
from voice_context._recall.references.sounds import likeness
from voice_context._recall.references.times import When, take_time
from voice_context._recall.references.words import PAUSE, joined, split, stem
from voice_context._records import ItemType

Known = Callable[[str], bool]

SORTS = frozenset(stem(word) for group in english.SORTS for word in group)
_INCIDENTAL = frozenset(map(stem, english.INCIDENTAL))
_STATUS_PHRASES = [
    (re.compile(rf"\b(?:{p})\b"), word) for word, p in english.STATUS_PHRASES.items()
]
_ACTION_VERBS = frozenset(map(stem, english.ACTION_VERBS))
_COMMON_NOUNS = ("draft", "result", "email", "task", "post")
_PASSES_FOR_NOUN = 0.72
_PASSES_FOR_BARE_NOUN = 0.5  # After "that", with nothing else to go by, a sort is expected.
_MOST_WORDS = 60

_NEWEST = r"(?:very |most )?(?:last|latest|newest|recent|current)"
_NOUNS = "|".join([*english.TYPE_NOUNS, *(word for group in english.SORTS for word in group)])
_PENDING = re.compile(rf"\b(?:{english.PENDING})\b")
_VERSION = re.compile(r"\b(?:version|v|revision) (?:number )?(\d{1,4}|one)\b")
# Each way of counting back becomes one word, which `english.ORDINALS` knows.
_COUNTING_BACK = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"\b(?:second|2nd|next) (?:to |from )?(?:the )?{_NEWEST}\b", "previous"),
        (rf"\b(?:third|3rd) (?:to |from )?(?:the )?{_NEWEST}\b", "antepenultimate"),
        (r"\blast (\w+ )?but one\b", r"previous \1"),
        (
            rf"\bnot (?:the {_NEWEST}|this|that) (\w+) (?:, |but )*"
            r"the (?:one before|(?:previous|earlier) (?:one|\1))\b.*",
            r"previous \1",
        ),
        (
            rf"\bnot (the [^,]*?\b({_NOUNS})) (?:, |but )*the one (before|after)\b.*",
            r"the \2 \3 \1",
        ),
        (r"\bnot (the [^,]+?) (?:, |but )*the one (before|after)\b.*", r"the one \2 \1"),
        (
            rf"\b(\w+) (?:just |right )?before (?:(?:the )?{_NEWEST}|that|this|it|,|$)(?: one)?",
            r"previous \1",
        ),
        (r"\b(?:the earlier|(?:earlier|old)(?= version| one\b| draft))", "the older"),
        (r"\bone (?:more|last) time\b", "again"),
        (r"\bthe later\b", "the newer"),
        (r"\bof (?:the|those|these) [2-9]\b", ""),
        (r"\b(you|we|i|that|what) just (?=\w)", r"\1 latest , "),
    ]
]

_RELATIVE = re.compile(r"\b(?:just |right )?(before|after) (?=(?:the|that|my|we|you) )")
_EXCLUSION = re.compile(
    r"\b(?:except(?: for)?|excluding|besides|(?:other|rather) than|instead of|apart from"
    r"|(?<=\bone )without|(?:(?<=, )|(?<=but |hat |was )|(?<=is ))not(?! sure)"
    r"|not(?= (?:the|that|this|my|for|to|about|from|version|draft|mention|have)\b)) "
    r"([^,]+?)(?= ,| but | the other|$|(?<=\bone) the )"
)
_CAPITALISED = re.compile(r"(?<=[a-z] )[A-Z][a-z]+")


@dataclass
class Term:
    word: str
    place: int
    describing: bool = True
    """False for a word that is only said about the item: "make the post *shorter*"."""
    named: bool = False
    """In a noun phrase, so that it cannot be dismissed as a misheard scrap."""
    specific: bool = False
    """A proper name, or something whose existence is in question: "is there *a florist*?"."""
    qualifies: list[int] = field(default_factory=list)
    """The places of the words that it narrows down: "*spring* newsletter", "email to *Ana*"."""

    @property
    def is_sort(self) -> bool:
        return stem(self.word) in SORTS


@dataclass
class Request:
    words: list[str]
    terms: list[Term] = field(default_factory=list)
    type: ItemType | None = None
    hint: ItemType | None = None
    leaning: ItemType | None = None
    """The type that the form of the sentence suggests. Weaker still than a hint."""
    head: Term | None = None
    """The sort that was asked for: "the *email*"."""
    pointed: bool = False
    """Whether there is a noun such as "the draft" or "that one" to go by."""
    presumed: bool = False
    """Whether it takes for granted that the item exists: "the one where…"."""
    doubted: bool = False
    """Whether it asks if there is one: "did you…?"."""
    position: int | None = None
    version: int | None = None
    of_versions: bool = False
    when: When | None = None
    pending: bool = False
    other: bool = False
    excluded: list["Request"] = field(default_factory=list)
    beside: "tuple[int, Request] | None" = None
    """-1 or 1, and the item that the wanted one came before or after."""

    @property
    def text(self) -> str:
        """What was said, without fillers, times and exclusions."""
        return " ".join(word for word in self.words if word != PAUSE)

    @property
    def description(self) -> list[Term]:
        return [term for term in self.terms if term.describing and term is not self.head]


def parse(phrase: str, now: datetime, known: Known) -> Request:
    """`known` says whether an item holds a word, which tells "first aid" from "first draft"."""
    text = " ".join([word for word in split(phrase) if word not in english.FILLERS][:_MOST_WORDS])
    for pattern, replacement in _COUNTING_BACK + _STATUS_PHRASES:
        text = pattern.sub(replacement, text)
    excluded = [_clause(clause, now, known) for clause in _EXCLUSION.findall(text)]
    text = _EXCLUSION.sub(PAUSE, text)
    request = _clause(text, now, known)
    if found := _RELATIVE.search(text):
        wanted = _clause(text[: found.start()], now, known)
        vague = not wanted.description and (wanted.pointed or wanted.hint or not wanted.terms)
        if vague and not wanted.pending:
            request = wanted
            step = -1 if found[1] == "before" else 1
            request.beside = step, _clause(text[found.end() :], now, known)
    request.excluded = excluded
    names = split(" ".join(_CAPITALISED.findall(phrase)))
    for term in request.terms:
        if term.word in names and not term.is_sort:
            term.specific = True
            term.describing |= request.head is not None and term.place == request.head.place + 1
        if term.word.isdecimal() and known(joined("task", term.word)):
            term.describing = True
    return request


def _clause(text: str, now: datetime, known: Known) -> Request:
    when, text = take_time(text, now)
    text, pending = _PENDING.subn(PAUSE, text)
    words = _mended(text.split(), known)
    request = Request(words, when=when, pending=bool(pending), other="other" in words)
    if found := _VERSION.search(text):
        request.version = 1 if found[1] == "one" else int(found[1])
    request.of_versions = not {"version", "revision"}.isdisjoint(words)
    head = None
    for place, word in enumerate(words):
        before, after = words[place - 1] if place else "", _at(words, place + 1)
        request.hint = request.hint or english.TYPE_VERBS.get(word)
        label = english.LABELS.get(word)
        if (
            label
            and _is_content(before)
            and _ends_name(word, after)
            and known(joined(before, label))
        ):
            words[place] = label
            request.terms.append(Term(label, place))
        elif _is_verb(words, place) or (word in english.ORDINALS and _is_part(words, place + 1)):
            continue
        elif word in english.ORDINALS and (_is_noun(after) or not known(joined(word, after))):
            request.position = _counted(request.position, english.ORDINALS[word])
            noun = _is_content(after) and after not in ("version", "revision", "today")
            if head is None and noun and not _is_noun(_at(words, place + 2)):
                head = place + 1
        elif _is_noun(word):
            request.type = request.type or english.TYPE_NOUNS.get(word)
            if stem(word) in SORTS:
                request.terms.append(Term(word, place))
            if (head is None or head == place - 1) and _is_definite(words, place):
                head = place
        elif _is_content(word):
            request.terms.append(Term(word, place, describing=not _is_incidental(word)))
    _link(request, head)
    request.presumed = head is not None and words[head] in english.PLACEHOLDERS
    request.doubted = not english.WHETHER.isdisjoint(words[:1])
    request.leaning = "result" if english.QUESTIONS.intersection(words[:2]) else None
    if any(term.is_sort for term in request.terms) or "one" in words:
        request.leaning = "draft"
    if request.description and all(stem(t.word) in _ACTION_VERBS for t in request.description):
        request.hint = "action"
    return request


def _link(request: Request, head: int | None) -> None:
    """Work out which words narrow down which, from where they stand."""
    words, terms = request.words, {term.place: term for term in request.terms}
    for place, term in terms.items():
        start, end = place, place + 1
        while start - 1 in terms:
            start -= 1
        while end in terms:
            end += 1
        opener = words[start - 1] if start else ""
        term.named = opener in english.DETERMINERS or opener in english.LINKS
        term.specific = opener in ("a", "an", "any")
        if not term.named:
            continue
        term.qualifies += range(place + 1, end)
        moved = not english.TRANSFERS.isdisjoint(words[:start]) and not term.is_sort
        if _at(words, end) in (
            ("about", "from") if moved else ("to", "for", "on", "about", "from")
        ):
            link = end + (2 if _at(words, end + 1) in english.DETERMINERS else 1)
            if link in terms:
                terms[link].qualifies.append(place)
    if head is None:
        return
    request.pointed = True
    start, end = head, head
    while start - 1 in terms:
        start -= 1

    after, placeholder = _at(words, head + 1), words[head] in english.PLACEHOLDERS
    linked = after in english.LINKS and _at(words, head + 2) not in (
        "me",
        "us",
        "say",
        "make",
        "be",
    )
    clause = after in ("i", "we", "you") or after.endswith("ing")
    if linked or clause or placeholder or after.isdecimal():
        end = len(words)
    elif head + 1 in terms and (len(after) == 1 or after == "version"):
        end = head + 2
    if head in terms and (terms[head].is_sort or request.position is not None):
        request.head = terms[head]
    if not placeholder or request.position is not None or request.when:
        for place, term in terms.items():
            term.describing = term.describing and start <= place <= end


def _counted(before: int | None, position: int) -> int:
    """ "Skip the newest, give me the previous one": the newest is only where counting starts."""
    return position if before in (None, -1) else before or 0


def _mended(words: list[str], known: Known) -> list[str]:
    """Undo two slips of recognition: "that raft" for a sort, and "the Paris 1" for "one"."""
    mended = []
    for place, word in enumerate(words):
        before = words[place - 1] if place else ""
        if word == "1" and not known(joined(before, word)) and before not in ("v", "version"):
            word = "one"
        elif _is_content(word) and not (
            known(stem(word)) or _is_noun(word) or _is_incidental(word)
        ):
            bare = before in ("that", "this") and not _is_content(_at(words, place + 1))
            like, noun = max((likeness(word, noun), noun) for noun in _COMMON_NOUNS)
            if like >= (_PASSES_FOR_BARE_NOUN if bare else _PASSES_FOR_NOUN):
                word = noun
        mended.append(word)
    return mended


def _at(words: list[str], place: int) -> str:
    return words[place] if place < len(words) else ""


def _is_content(word: str) -> bool:
    return word not in ("", PAUSE) and word not in english.FUNCTION_WORDS


def _is_incidental(word: str) -> bool:
    if word in english.STATUS_WORDS and word not in english.TYPE_VERBS:
        return False
    derived = word.endswith(("ion", "ions", "ment", "ments", "er", "ers", "al"))  # "Discussion".
    return (
        word in english.INCIDENTAL
        or word in english.TYPE_VERBS
        or (stem(word) in _INCIDENTAL and not derived)
    )


def _is_noun(word: str) -> bool:
    if word in english.TYPE_NOUNS or word in english.PLACEHOLDERS:
        return True
    return _is_content(word) and stem(word) in SORTS and not word.endswith(("ed", "ally"))


def _is_verb(words: list[str], place: int) -> bool:
    """Whether a word for a sort is an order instead: "*post* the one about…"."""
    opens = not place or words[place - 1] in (PAUSE, "you", "and")
    return opens and stem(words[place]) in SORTS and _at(words, place + 1) in ("the", "my", "our")


def _is_part(words: list[str], place: int) -> bool:
    """Whether what is counted lies inside an item: "the second *verse* of the song"."""
    word = _at(words, place)
    countable = _is_noun(word) or word in ("version", "revision") or not _is_content(word)
    inside = _at(words, place + 1) in ("in", "of") and _at(words, place + 2) in english.DETERMINERS
    return inside and not countable


def _is_definite(words: list[str], place: int) -> bool:
    while place and (
        _is_content(words[place - 1]) or words[place - 1] in ("very", "most", "other")
    ):
        place -= 1
    if place and words[place - 1] in ("a", "an"):
        return words[place] not in english.PLACEHOLDERS
    return not place or words[place - 1] in english.DETERMINERS or words[place - 1] == PAUSE


def _ends_name(word: str, after: str) -> bool:
    """Whether a word that sounds like a label is one: "draft A, please", not "a bit"."""
    if word == "a":
        return not _is_content(after) and after not in english.PLACEHOLDERS
    return word not in ("to", "for") or after in ("", PAUSE)
