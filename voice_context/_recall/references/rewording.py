"""The many ways of saying a thing, brought to the one that `phrase.py` reads."""

import re
from collections.abc import Callable
from itertools import product

from voice_context._recall.references import english
from voice_context._recall.references.times import AGO
from voice_context._recall.references.words import PAUSE, joined, split, stem

Known = Callable[[str], bool]
"""Whether any item holds a stem."""

PENDING = re.compile(rf"\b(?:{english.PENDING})\b")
ASIDE = re.compile(rf"\b(?:{english.ASIDES})\b[^,]*")

_MOST_WORDS = 60
_NEWEST = r"(?:very |most )?(?:last|latest|newest|recent|current)"
_NOUNS = "|".join([*english.TYPE_NOUNS, *(word for group in english.SORTS for word in group)])
_FROM_NEWEST = rf"(?: (?:from|than) (?:the {_NEWEST}|this|that)(?: one)?)?(?= ,|$)"
# Ways of counting become words that `english.ORDINALS` knows. What only looks like one goes.
_COUNTING = [
    (r"\b(?:prior to|just ahead of)\b|(?<=\bone )prior\b", "before"),
    (rf"\b({_NOUNS}) (?:that |did )?(?:you|we) (?:start|started|begin|began) with", r"first \1"),
    (rf"\b(?<!bring )back (?:up )?(?:one|a)(?: ({_NOUNS}))?{_FROM_NEWEST}", r"the previous \1"),
    (
        rf"\b(?<!the )(?<!that )one(?: ({_NOUNS}))? (?:back|earlier){_FROM_NEWEST}",
        r"the previous \1",
    ),
    (rf"\bnot (?:the {_NEWEST}|this|that) ({_NOUNS}) (?:, |go )*the previous ?$", r"previous \1"),
    (rf"\b(?:second|2nd|next) (?:to |from )?(?:the )?{_NEWEST}\b", "previous"),
    (rf"\b(?:third|3rd) (?:to |from )?(?:the )?{_NEWEST}\b", "antepenultimate"),
    (r"\blast (\w+ )?but (?:one|won)\b", r"previous \1"),
    (
        rf"\bnot (?:the {_NEWEST}|this|that) (\w+) (?:, |but )*"
        r"(?:the|a) (?:one before|(?:previous|earlier) (?:one|\1))\b.*",
        r"previous \1",
    ),
    (rf"\bnot (the [^,]*?\b({_NOUNS})) (?:, |but )*the one (before|after)\b.*", r"the \2 \3 \1"),
    (r"\bnot (the [^,]+?) (?:, |but )*the one (before|after)\b.*", r"the one \2 \1"),
    (
        rf"\b(\w+) (?:just |right )?before (?:(?:the |this )?{_NEWEST}|that|this|it|,|$)(?: one)?",
        r"previous \1",
    ),
    (r"\b(?:the earlier|(?:earlier|old)(?= version| one\b| draft))", "the older"),
    (r"\bone (?:more|last) time\b|\blast time\b|(?<=\bit )first(?= ,|$)", "again"),
    (r"\bmost recently\b", "last"),
    (r"\bthe later\b", "the newer"),
    (r"\b(?:never mind|forget) (the [^,]+ ,)(?= .*\bthe\b)", r"not \1"),
    (r"\bof (?:the|those|these) [2-9]\b", ""),
    (r"(?:(?<=draft )|(?<=result )|(?<=one ))(?:on|in) the list\b", ""),
    (r"\b(you|we|i|that|what) just (?=\w)", r"\1 latest , "),
]
_REWRITES = [
    *((re.compile(pattern), replacement) for pattern, replacement in _COUNTING),
    *((re.compile(rf"\b(?:{p})\b"), word) for word, p in english.STATUS_PHRASES.items()),
]
_COURTESY = re.compile(r"(?:^|(?<=, ))(?:ok |okay |great )?thank(?:s| you)\b|\bthanks$")
_LETTERS = re.compile(r"\b[a-z](?: [a-z]\b)+")
_PIECES = re.compile(r"\b\d+(?: (?:, |to |for )?\d+\b)+")
_NUMBERED = re.compile(
    rf"\b(?:the )?(?!task|job)({_NOUNS}) "
    r"(?:number (one|10|[1-9])\b|([2-9]|(?<=draft )one|(?<=result )one)(?= ,|$))"
)
_ORDINAL_WORDS = {position: word for word, position in reversed(english.ORDINALS.items())}
_CORRECTION = re.compile(
    r" , (?:wait |actually |, )*(?:no|sorry|i mean|scratch that|make that)\b(?= )"
)
_CORRECTABLE = [
    AGO,
    re.compile(rf"\b(?:{'|'.join(english.ORDINALS)})\b(?: (?:{_NOUNS})\b)?"),
    re.compile(r"\b(?:\d+|[b-h]|a(?= ,|$))\b"),
]
_CLAUSE_START = re.compile(r"(?: ,|^) (?:the )?")
_NAMED = re.compile(r"\b(?:the|my|our) (\w+)")


def reworded(phrase: str, known: Known) -> str:
    text = " ".join([word for word in split(phrase) if word not in english.FILLERS][:_MOST_WORDS])
    text = _COURTESY.sub("", text)
    text = _corrected(text)
    text = _LETTERS.sub(lambda found: _spelled(found[0].split(), known), text)
    text = _PIECES.sub(lambda found: _whole(found[0], known), text)
    text = _NUMBERED.sub(lambda found: _numbered(found, known), text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    # "The kids are in bed, what do you need from me?" asks nothing about children.
    for clause in text.split(PAUSE):
        asked = ASIDE.sub("", clause)
        if PENDING.search(asked) and english.OPEN_QUESTIONS.intersection(asked.split()):
            named = _NAMED.findall(text.replace(clause, ""))
            if not any(known(stem(word)) or word in english.TYPE_NOUNS for word in named):
                return asked.strip()
    return text


def _corrected(text: str) -> str:
    """What is said anew takes the place of its like: "the second draft, no, the third"."""
    if not (marker := _CORRECTION.search(text)):
        return text
    slip, rest = text[: marker.start()], text[marker.end() :]
    for start, kind in product(_CLAUSE_START.finditer(rest), _CORRECTABLE):
        wrong = list(kind.finditer(slip))
        if wrong and (right := kind.match(rest, start.end())):
            # "The second draft, no, the third" still means a draft.
            noun = wrong[-1][0].split()[1:] if " " not in right[0] else []
            mended = [slip[: wrong[-1].start()], right[0], *noun, slip[wrong[-1].end() :]]
            return _corrected(" ".join(" ".join([*mended, rest[right.end() :]]).split()))
    return text


def _spelled(letters: list[str], known: Known) -> str:
    """One word for "F A Q", but not for "draft A I think"."""
    for size in range(len(letters), 1, -1):
        for start in range(len(letters) - size + 1):
            if known(stem(word := "".join(letters[start : start + size]))):
                return " ".join([*letters[:start], word, *letters[start + size :]])
    return ("" if len(letters) > 2 else " ").join(letters)


def _whole(pieces: str, known: Known) -> str:
    """A long number that was heard in pieces: "5.71", "4 to 415"."""
    parts = pieces.split()
    for digits in (parts, [english.LABELS.get(part, part) for part in parts]):
        if len(number := "".join(filter(str.isdecimal, digits))) > 2 and known(number):
            return number
    return pieces


def _numbered(found: re.Match[str], known: Known) -> str:
    """The second draft for "draft number two", unless drafts have numbers in their names."""
    noun, number = found[1], int((found[2] or found[3]).replace("one", "1"))
    if any(known(joined(noun, str(n))) for n in {1, 2, number}):
        return f"{noun} {number}"
    return f"the {_ORDINAL_WORDS[number - 1]} {noun}"
