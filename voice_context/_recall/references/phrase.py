"""What a phrase asks for: describing words, sort, order, time, status and exclusions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import product, takewhile

from voice_context._base.records import ItemType
from voice_context._language import english
from voice_context._language.spoken_time import AGO, SpokenTime, spoken_times
from voice_context._language.words import PAUSE, joined, spoken_words, stem

Known = Callable[[str], bool]
"""Whether any item holds a stem; with "$" after it, as the end of a draft's name."""

_MOST_WORDS = 60
_INCIDENTAL = frozenset(map(stem, english.INCIDENTAL | english.TYPE_VERBS.keys()))
_ACTION_VERBS = frozenset(map(stem, english.ACTION_VERBS))
_SORTS = frozenset(form for word in english.SORTS for form in (word, f"{word}s"))
_NOUNS = "|".join([*english.TYPE_NOUNS, *english.SORTS])
_NEWEST = r"(?:very |most )?(?:last|latest|newest|recent|current)"
_FROM_NEWEST = rf"(?: from the {_NEWEST}(?: one)?)?(?= ,|$)"
# Other ways of counting, as words that `english.ORDINALS` knows.
_REWRITES = [
    (rf"\b(?<!bring )back (?:up )?(?:one|a)(?: ({_NOUNS}))?{_FROM_NEWEST}", r"the previous \1"),
    (rf"(?<=go )one(?: ({_NOUNS}))? back{_FROM_NEWEST}", r"the previous \1"),
    (rf"\b({_NOUNS}) (?:that |did )?(?:you|we) (?:start|started) with", r"first \1"),
    (rf"\b(?:second|2nd|next) (?:to |from )?(?:the )?{_NEWEST}\b", "previous"),
    (r"\blast (\w+ )?but one\b", r"previous \1"),
    (
        rf"\bnot (?:the {_NEWEST}|this|that) (\w+) (?:, |but )*the (?:one before|previous)\b.*",
        r"previous \1",
    ),
    (
        rf"\b(\w+) (?:just )?before (?:(?:the |this )?{_NEWEST}|that|this|it|,|$)(?: one)?",
        r"previous \1",
    ),
    (r"\bthe earlier\b|\bold(?= version| one\b)", "the older"),
    (r"\bthe later\b", "the newer"),
    (r"\bone more time\b|\blast time\b|\bof (?:the|those|these) [2-9]\b", ""),
    (r"\b(you|we|i|that|what) just (?=\w)", r"\1 latest , "),
    (r"\bcall(?:ed)? off\b", "cancelled"),
]
_PENDING = re.compile(rf"\b(?:{english.PENDING})\b")
_ANYTHING_FOR_ME = re.compile(
    r"(?=.*\b(?:any|some)thing\b(?! about))(?=.*(?<!tell )\b(?:me|my)\b).*,$"
)
_PIECES = re.compile(r"\b\d+(?: (?:, )?\d+\b)+|\b[a-z](?: [a-z]\b)+")
_NUMBERED = re.compile(
    rf"\b(?:the )?(?!task|job)({_NOUNS}) (?:number |(?=\d(?: ,|$)))(one|10|[1-9])\b"
)
_CORRECTION = re.compile(
    r" , (?:wait |actually |, )*(?:no|sorry|i mean|(?:make|scratch) that)\b(?= )"
)
_CORRECTABLE = [
    AGO,
    re.compile(rf"\b(?:{'|'.join(english.ORDINALS)})\b(?: (?:{_NOUNS})\b)?"),
    re.compile(r"\b(?:\d+|[b-h]|a(?= ,|$))\b"),
]
_VERSION = re.compile(r"\b(?:version|v|revision) (?:number )?(\d{1,4}|one)\b")
_RELATIVE = re.compile(r"(?<!\bi )\b(before|after) (?=(?:the|that|my|we|you) )")
_EXCLUSION = re.compile(
    r"\b(?:except(?: for)?|(?:other|rather) than|instead of|never mind"
    r"|(?:(?<=, )|(?<=but |hat |was )|(?<=is ))not(?! sure)|not(?= (?:the|that|this|my|for|to)\b)) "
    r"([^,]+?)(?= ,| but | the other|$|(?<=\bone) the )"
)
_INNER_WORD = re.compile(r"(?:(?<=\w )|(?<=[DM]r\. )|(?<=Mrs\. ))\w\w+")


@dataclass
class Term:
    word: str
    place: int
    describing: bool = True
    """False for a word that is only said about the item: "make the post *shorter*"."""
    is_sort: bool = False
    """A sort of writing: "email", or the word that a draft's name ends in."""
    definite: bool = False
    """In a noun phrase that starts with "the", "that" or the like."""
    proper: bool = False
    """Written as a name."""
    qualifies: list[int] = field(default_factory=list)
    """The places of the words that it narrows down: "*spring* newsletter", "email to *Ana*"."""


@dataclass
class Phrase:
    words: list[str]
    terms: list[Term] = field(default_factory=list)
    type: ItemType | None = None
    likely_type: ItemType | None = None
    """What a verb suggests: "what you *wrote*"."""
    sort: Term | None = None
    """What was asked for: "the *email*"."""
    pointed: bool = False
    """Whether there is a noun such as "the draft" or "that one" to go by."""
    position: int | None = None
    version: int | None = None
    when: SpokenTime | None = None
    pending: bool = False
    is_question: bool = False
    excluded: list["Phrase"] = field(default_factory=list)
    beside: "tuple[int, Phrase] | None" = None
    """-1 or 1, and the item that the wanted one came before or after."""

    @property
    def is_english(self) -> bool:
        return any(len(word) > 2 and word in english.FUNCTION_WORDS for word in self.words)

    @property
    def describes(self) -> bool:
        """Whether its words say which item it is, and not only its sort, order or time."""
        return bool(self.description or (self.terms and not self.pointed))

    @property
    def has_subject(self) -> bool:
        """Whether a thing is named, as "*the bill*" is but "the draft on *the list*" is not."""
        lead = list(takewhile(lambda word: not _is_noun(word), self.words))
        return any(term.definite and term.place < len(lead) for term in self.description)

    @property
    def of_versions(self) -> bool:
        return not {"version", "revision"}.isdisjoint(self.words)

    @property
    def description(self) -> list[Term]:
        return [term for term in self.terms if term.describing and term is not self.sort]


def parse_phrase(phrase: str, now: datetime, known: Known) -> Phrase:
    said = [word for word in spoken_words(phrase) if word not in english.FILLERS]
    text = _corrected(" ".join(said[:_MOST_WORDS]))
    text = _PIECES.sub(lambda found: _whole(found[0], known), text)
    text = _NUMBERED.sub(lambda found: _numbered(found, known), text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    excluded = [_clause(clause, now, known) for clause in _EXCLUSION.findall(text)]
    text = _EXCLUSION.sub(PAUSE, text)
    request = _clause(text, now, known)
    if not request.when and (found := _RELATIVE.search(text)):
        wanted = _clause(text[: found.start()], now, known)
        if not wanted.description and (wanted.pointed or wanted.likely_type) and not wanted.pending:
            request = wanted
            step = -1 if found[1] == "before" else 1
            request.beside = step, _clause(text[found.end() :], now, known)
    request.excluded, request.is_question = excluded, "?" in phrase
    for clause in excluded:  # "Not this draft, go back one."
        request.type = request.type or (None if request.sort else clause.type)
    names = spoken_words(" ".join(word for word in _INNER_WORD.findall(phrase) if word.istitle()))
    for term in request.terms:
        term.proper = term.word in names and not term.is_sort
        term.describing |= term.word.isdecimal() and len(term.word) > 2 and "task" in request.words
    return request


def is_content(word: str) -> bool:
    return word not in ("", PAUSE) and word not in english.FUNCTION_WORDS


def _is_noun(word: str) -> bool:
    return word in english.TYPE_NOUNS or word in english.PLACEHOLDERS or word in _SORTS


def _corrected(text: str) -> str:
    """What is said anew takes the place of its like: "the second draft, no, the third"."""
    if not (marker := _CORRECTION.search(text)):
        return text
    slip, rest = text[: marker.start()], text[marker.end() :]
    for start, kind in product(re.finditer(r"(?: ,|^) (?:the )?", rest), _CORRECTABLE):
        wrong = list(kind.finditer(slip))
        if wrong and (right := kind.match(rest, start.end())):
            noun = wrong[-1][0].split()[1:] if " " not in right[0] else []
            mended = [slip[: wrong[-1].start()], right[0], *noun, slip[wrong[-1].end() :]]
            return _corrected(" ".join(" ".join([*mended, rest[right.end() :]]).split()))
    return text


def _whole(pieces: str, known: Known) -> str:
    """A number or an abbreviation that was heard in pieces: "10.46", "F A Q"."""
    whole = re.sub("[ ,]", "", pieces)
    return whole if len(whole) > 2 and known(stem(whole)) else pieces


def _numbered(found: re.Match[str], known: Known) -> str:
    """The second draft for "draft number two", unless drafts have numbers in their names."""
    noun, number = found[1], int(found[2].replace("one", "1"))
    if known(joined(noun, str(number))):
        return f"{noun} {number}"
    return f"the {english.COUNTING[number - 1]} {noun}"


def _clause(text: str, now: datetime, known: Known) -> Phrase:
    when = next((each for each in spoken_times(text, now) if each.looks_back), None)
    if when:
        start, end = when.place
        text = f"{text[:start].removesuffix('from ')} , {text[end:]}"
    text, pending = _PENDING.subn(PAUSE, text)
    words = text.split()
    request = Phrase(words, when=when, pending=bool(pending))
    request.pending |= bool(_ANYTHING_FOR_ME.search(text)) and not when
    if found := _VERSION.search(text):
        request.version = int(found[1].replace("one", "1"))
    head = None  # The place of the noun that the phrase is about.
    for place, word in enumerate(words):
        before = words[place - 1] if place else ""
        after = words[place + 1] if place + 1 < len(words) else ""
        label = english.LABELS.get(word)
        if label and is_content(before) and known(joined(before, label)) and not is_content(after):
            words[place] = label
            request.terms.append(Term(label, place))
        elif _is_ordinal(before, word, after, known):
            if request.position in (None, -1):  # "Skip the newest, give me the previous one."
                request.position = english.ORDINALS[word]
            if head is None and is_content(after) and after not in ("version", "revision", "today"):
                head = place + 1
        elif _is_noun(word) and not (is_content(after) and known(joined(word, after))):
            request.type = request.type or english.TYPE_NOUNS.get(word)
            if word in _SORTS:
                request.terms.append(Term(word, place, is_sort=True))
            if head in (None, place - 1) and _is_definite(words, place):
                head = place
        elif head is None and _ends_a_name(before, word, after, known):
            head = place
            request.terms.append(Term(word, place, is_sort=True))
        elif is_content(word):
            incidental = stem(word) in _INCIDENTAL and word not in english.STATUS_WORDS
            request.terms.append(Term(word, place, describing=not incidental))
    request.likely_type = next(filter(None, map(english.TYPE_VERBS.get, words[::-1])), None)
    _link(request)
    if head is not None:
        _narrow(request, head, known)
    elif not request.description and {"it", "that"} & set(words) and english.REPEATS & set(words):
        request.pointed = True  # "Read that again."
    if any(stem(term.word) in _ACTION_VERBS for term in request.description):
        request.likely_type = "action"
    return request


def _is_ordinal(before: str, word: str, after: str, known: Known) -> bool:
    """Not in "first aid", if an item says so, or in "having second thoughts"."""
    if word not in english.ORDINALS:
        return False
    counts = english.ORDINALS[word] < 0 or before in ("", PAUSE, *english.DETERMINERS)
    counts |= after in ("", PAUSE) and before != "it"  # "Which did you write *first*?"
    return _is_noun(after) or (counts and not known(joined(word, after)))


def _ends_a_name(before: str, word: str, after: str, known: Known) -> bool:
    """Whether it is a sort of the person's own: "the menu", beside a draft "Summer Menu"."""
    return before in english.DEFINITE and known(f"{stem(word)}$") and not is_content(after)


def _is_definite(words: list[str], place: int) -> bool:
    start = place
    while start and (is_content(words[start - 1]) or words[start - 1] in ("very", "most", "other")):
        start -= 1
    if start and words[start - 1] in ("a", "an"):
        return words[place] not in english.PLACEHOLDERS
    if start and words[start - 1] in english.DETERMINERS:
        return True
    is_order = words[place + 1 : place + 2] in (["the"], ["me"], ["it"])  # "*Post* the one…"
    return not is_order and place - start < 3 and (not start or words[start - 1] == PAUSE)


def _link(request: Phrase) -> None:
    """Work out which words narrow down which, from where they stand."""
    words, terms = [*request.words, "", ""], {term.place: term for term in request.terms}
    for place, term in terms.items():
        start, end = place, place + 1
        while start - 1 in terms:
            start -= 1
        while end in terms:
            end += 1
        term.definite = words[start - 1] in english.DEFINITE
        if words[start - 1] in english.DETERMINERS or words[start - 1] in english.LINKS:
            term.qualifies += range(place + 1, end)
            link = end + 1 + (words[end + 1] in english.DETERMINERS)
            while words[end] in ("to", "for", "on", "about", "from") and link in terms:
                terms[link].qualifies.append(place)
                link += 1


def _narrow(request: Phrase, head: int, known: Known) -> None:
    """Only the words around the noun describe the item. The rest is said about it."""
    words, terms = [*request.words, "", ""], {term.place: term for term in request.terms}
    request.pointed = True
    start, end, after = head, head, words[head + 1]
    while start - 1 in terms:
        start -= 1
    vague = words[head] in english.PLACEHOLDERS
    linked = after in english.LINKS and words[head + 2] not in ("me", "us", "say", "make", "be")
    if words[head] in english.TYPE_NOUNS and after in ("to", "with", "in") and start > 1:
        linked = any(known(stem(t.word)) for t in request.terms if t.place > head)  # Or it is sent.
    sought = words[start - 1] in ("a", "an")  # "Did *a* letter go out to Ana?"
    if linked or vague or sought or after in ("i", "we", "you") or after.endswith("ing"):
        # The description runs up to the first pause that comes after some of it.
        said = min((at for at, t in terms.items() if at > head and t.describing), default=head)
        end = next((at for at in range(said, len(words)) if words[at] == PAUSE), len(words))
    if head in terms and (terms[head].is_sort or request.position is not None):
        request.sort = terms[head]
    if vague and request.position is None and not request.when:
        start = 0
    for place, term in terms.items():
        term.describing &= start <= place <= end
