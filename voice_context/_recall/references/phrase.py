"""What a phrase asks for: describing words, sort, order, time, status and exclusions."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from voice_context._recall.references import english, grammar
from voice_context._recall.references.grammar import word_at
from voice_context._recall.references.related import is_everyday
from voice_context._recall.references.rewording import ASIDE, PENDING, Known, reworded
from voice_context._recall.references.sounds import likeness
from voice_context._recall.references.times import When, take_time
from voice_context._recall.references.words import PAUSE, joined, split, stem
from voice_context._records import ItemType

_UNITS = frozenset(map(stem, english.UNITS))
_ACTION_VERBS = frozenset(map(stem, english.ACTION_VERBS))
# How alike an unknown word must sound to pass for each noun.
_PASSES = dict.fromkeys(["draft", "result", "email", "task", "post", "document"], 0.72)
_PASSES_BARE = _PASSES | {"draft": 0.48, "result": 0.6}  # After "that", a sort is expected.
_PASSES_IN_NAME = {"draft": 0.72}  # "The front desk" is no task.

_VERSION = re.compile(r"\b(?:version|v|revision) (?:number )?(\d{1,4}|one)\b")
# "I'm after the draft" is no order in time.
_RELATIVE = re.compile(
    r"(?<!\bi )(?<!^and )\b(?:just |right )?(before|after) (?=(?:the|that|my|we|you) )"
)
_EXCLUSION = re.compile(
    r"\b(?:except(?: for)?|excluding|besides|(?:other|rather) than|instead of|apart from"
    r"|(?<=\bone )without|(?:(?<=, )|(?<=but |hat |was )|(?<=is ))not(?! sure)"
    r"|not(?= (?:the|that|this|my|for|to|about|from|version|draft|mention|have)\b)) "
    r"([^,]+?)(?= ,| but | the other|$|(?<=\bone) the )"
)
_CAPITALISED = re.compile(r"(?:(?<=[a-z] )|(?<=[DM]r\. )|(?<=Mrs\. ))[A-Z][a-z]+")


@dataclass
class Term:
    word: str
    place: int
    describing: bool = True
    """False for a word that is only said about the item: "make the post *shorter*"."""
    named: bool = False
    """In a noun phrase, so that it cannot be dismissed as a misheard scrap."""
    proper: bool = False
    """Written as a name."""
    specific: bool = False
    """A proper name, or something whose existence is in question: "is there *a florist*?"."""
    amount: bool = False
    """A number that counts something, and so names nothing: "*three* weeks"."""
    qualifies: list[int] = field(default_factory=list)
    """The places of the words that it narrows down: "*spring* newsletter", "email to *Ana*"."""

    @property
    def is_sort(self) -> bool:
        return self.word in grammar.SORTS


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
    def open(self) -> bool:
        """Whether it asks for whatever there is: "anything…?", "what…?"."""
        return not english.OPEN_QUESTIONS.isdisjoint(self.words)

    @property
    def description(self) -> list[Term]:
        return [term for term in self.terms if term.describing and term is not self.head]


def parse(phrase: str, now: datetime, known: Known) -> Request:
    """`known` says whether an item holds a word, which tells "first aid" from "first draft"."""
    text = reworded(phrase, known)
    excluded = [_clause(clause, now, known) for clause in _EXCLUSION.findall(text)]
    text = _EXCLUSION.sub(PAUSE, text)
    request = _clause(text, now, known)
    if not request.when and (found := _RELATIVE.search(text)):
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
            term.proper = term.specific = True
            term.describing |= request.head is not None and term.place == request.head.place + 1
        if term.word.isdecimal() and not term.amount:
            asked = "task" in request.words and len(term.word) > 2
            term.describing |= asked or known(joined("task", term.word))
    return request


def _clause(text: str, now: datetime, known: Known) -> Request:
    when, text = take_time(text, now)
    if when:
        text = ASIDE.sub("", text)
    text, pending = PENDING.subn(PAUSE, text)
    words = _mended(text.split(), known, timed=bool(when))
    other = any(
        word == "other" and grammar.is_noun(after or "one")
        for word, after in pairwise([*words, ""])
    )
    request = Request(words, when=when, pending=bool(pending), other=other)
    if found := _VERSION.search(text):
        request.version = 1 if found[1] == "one" else int(found[1])
    request.of_versions = not {"version", "revision"}.isdisjoint(words)
    head, inserted, remarks = (
        None,
        grammar.inserted(words),
        grammar.remarks(words, timed=bool(when)),
    )
    for place, word in enumerate(words):
        before, after = words[place - 1] if place else "", word_at(words, place + 1)
        label = english.LABELS.get(word)
        if (
            label
            and grammar.is_content(before)
            and grammar.ends_name(word, after)
            and known(joined(before, label))
        ):
            words[place] = label
            request.terms.append(Term(label, place))
        elif grammar.is_verb(words, place) or (
            word in english.ORDINALS and grammar.is_part(words, place + 1)
        ):
            continue
        elif grammar.is_ordinal(before, word, after, known):
            request.position = _counted(request.position, english.ORDINALS[word])
            noun = grammar.is_content(after) and after not in ("version", "revision", "today")
            if head is None and noun and not grammar.is_noun(word_at(words, place + 2)):
                head = place + 1
        elif place in inserted:
            continue
        elif place in remarks:
            if grammar.is_content(word):
                request.terms.append(Term(word, place, describing=False))
        elif grammar.is_noun(word) and not grammar.is_subject(before, word, after, known):
            request.type = request.type or english.TYPE_NOUNS.get(word)
            if word in grammar.SORTS:
                request.terms.append(Term(word, place))
            if (head is None or head == place - 1) and grammar.is_definite(words, place):
                head = place
        elif grammar.is_content(word):
            loose = len(word) < 3 and before in english.FUNCTION_WORDS
            amount = word.isdecimal() and (loose or stem(after) in _UNITS)
            vague = word in english.VAGUE and (grammar.is_content(before) or not known(stem(word)))
            describing = not vague and not grammar.is_incidental(word)
            request.terms.append(Term(word, place, describing, amount=amount))
    # "Find me…" is an order, so any other verb says more.
    verbs = [word for at, word in enumerate(words) if at not in remarks and (at or word != "find")]
    hints = (english.TYPE_VERBS.get(word) for word in sorted(verbs, key="find".__eq__))
    request.hint = next(filter(None, hints), None)
    if request.position is not None and (head is None or words[head] in english.PLACEHOLDERS):
        # "There were two messages, the earlier one."
        head = next((term.place for term in request.terms if term.is_sort), head)
    _link(request, head)
    # "Read that again."
    if not request.description and {"it", "that"} & set(words) and english.REPEATS & set(words):
        request.pointed = True
    request.presumed = head is not None and words[head] in english.PLACEHOLDERS
    request.doubted = not english.WHETHER.isdisjoint(words[:1])
    request.leaning = "result" if english.QUESTIONS.intersection(words[:2]) else None
    if any(term.is_sort for term in request.terms) or "one" in words:
        request.leaning = "draft"
    asked = [stem(term.word) in _ACTION_VERBS for term in request.description]
    if any(asked) and (request.pending or all(asked)):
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
        if opener == "that" and start > 1 and words[start - 2] in ("anything", "something"):
            term.named = False  # A verb: "anything that *needs* me".
        term.specific = opener in ("a", "an", "any")
        if not term.named:
            continue
        term.qualifies += range(place + 1, end)
        moved = not english.TRANSFERS.isdisjoint(words[:start]) and not term.is_sort
        if word_at(words, end) in (
            ("about", "from") if moved else ("to", "for", "on", "about", "from")
        ):
            link = end + (2 if word_at(words, end + 1) in english.DETERMINERS else 1)
            while link in terms:
                terms[link].qualifies.append(place)
                link += 1
    if head is None:
        return
    request.pointed = True
    start, end = head, head
    while start - 1 in terms:
        start -= 1

    after, placeholder = word_at(words, head + 1), words[head] in english.PLACEHOLDERS
    linked = after in english.LINKS and word_at(words, head + 2) not in (
        "me",
        "us",
        "say",
        "make",
        "be",
    )
    sent = words[head] in english.TYPE_NOUNS and not english.TRANSFERS.isdisjoint(words[:head])
    if sent and after in ("to", "with", "in"):  # "Share the draft *with the team*".
        linked = False
    clause = after in ("i", "we", "you") or after.endswith("ing")
    sought = start > 0 and words[start - 1] in ("a", "an")  # "Did *a* letter go out to Ana?"
    if linked or clause or placeholder or sought or after.isdecimal():
        # The description runs up to the first pause that comes after some of it.
        said = min(
            (at for at, t in terms.items() if at > head and t.describing), default=len(words)
        )
        end = next((at for at in range(said, len(words)) if words[at] == PAUSE), len(words))
    elif head + 1 in terms and (len(after) == 1 or after == "version"):
        end = head + 2
    if head in terms and (terms[head].is_sort or request.position is not None):
        request.head = terms[head]
    if placeholder and request.position is None and not request.when:
        start = 0
    for place, term in terms.items():
        term.describing = term.describing and start <= place <= end


def _counted(before: int | None, position: int) -> int:
    """ "Skip the newest, give me the previous one": the newest is only where counting starts."""
    return position if before is None or before == -1 else before


def _mended(words: list[str], known: Known, *, timed: bool) -> list[str]:
    """Undo slips of recognition: "that raft" for a sort, and "one" or "1" for each other."""
    mended = []
    for place, word in enumerate(words):
        before = words[place - 1] if place else ""
        if word == "one" and len(before) == 1 and any(known(before + n) for n in "1234"):
            word = "1"  # "Q one", where quarters are numbered.
        elif word == "1" and not known(joined(before, word)) and before not in ("v", "version"):
            word = "one"
        elif grammar.is_content(word) and not (
            known(stem(word)) or grammar.is_noun(word) or grammar.is_incidental(word)
        ):
            bare = not grammar.is_content(word_at(words, place + 1)) and (
                before in ("that", "this")
                or before in english.ORDINALS
                or (timed and before == "the")
            )
            passes = _PASSES_BARE if bare else _PASSES
            if grammar.is_content(before) and not bare and is_everyday(stem(word)):
                passes = _PASSES_IN_NAME
            margin, noun = max(
                (max(likeness(word, noun), likeness(stem(word), noun)) - least, noun)
                for noun, least in passes.items()
            )
            word = noun if margin >= 0 else word
        mended.append(word)
    return mended
