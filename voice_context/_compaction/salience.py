"""How much one sentence matters, judged alone so that a second pass agrees with the first."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from voice_context._compaction import cues

WORTH_KEEPING = 1.5

_WORD = re.compile(r"\w+|[,;:—–]| - ")
_BREAKS = frozenset([",", ";", ":", "—", "–", " - "])
_NAME = re.compile(r"(?<=\w )[A-Z]\w+")  # Not after a comma: that is usually who is addressed.
_DIGIT = re.compile(r"\d")
_ALL = cues.CHANGE | cues.CONTRAST | cues.DECIDE | cues.CONSTRAIN | cues.OPEN | cues.FEELING
_PHRASES = {tuple(cue.split("_")): cue for cue in _ALL if "_" in cue}
_OPENINGS = frozenset(phrase[:2] for phrase in _PHRASES)
_PLAIN = cues.EVERYDAY | cues.FEELING | cues.CHANGE | cues.ANSWER | {"^", "$"}


@dataclass(frozen=True, slots=True)
class Salience:
    score: float
    subjects: frozenset[str]  # Stems of its uncommon words.
    changes: bool  # It takes something back.
    contrasts: bool  # It might, if it shares a subject with something earlier.
    points_back: bool  # It means nothing without what came before.
    asks: bool
    answers: bool


def weigh(sentence: str, speakers: frozenset[str]) -> Salience:
    """`speakers` are in lower case: naming who you are talking to says nothing."""
    words = _words(sentence)
    found = {*words, *_phrases(words)}
    rare = set(words) - _PLAIN - speakers
    asks = sentence.endswith(("?", "？"))
    changes = not asks and not found.isdisjoint(cues.CHANGE)
    decides = not found.isdisjoint(cues.DECIDE)
    constrains = not found.isdisjoint(cues.CONSTRAIN)
    is_open = not found.isdisjoint(cues.OPEN)
    orders = not asks and words[1] in cues.ORDER
    names = {name.lower() for name in _NAME.findall(sentence)} & rare - cues.DATE
    # Scripts without spaces have few "words", however much they say.
    substance = len(rare) + (len(sentence.encode(errors="replace")) - len(sentence)) // 8

    marks = decides + constrains + is_open + orders
    score = (
        0.5 * min(substance, 4)
        + 2.0 * len(rare) / (len(words) + 2)
        + (1.0 + 0.5 * marks if marks else 0)
        + 0.7 * bool(names)
        + 1.2 * (not found.isdisjoint(cues.NUMBER) or bool(_DIGIT.search(sentence)))
        + 1.0 * (not found.isdisjoint(cues.DATE))
        + 0.4 * ("the" in found)
        + 0.4 * ("we" in found)
        - 1.3 * min(len(found & cues.FEELING), 3)
        - 0.6 * min(len(found & cues.STORY), 3)
        - 1.0 * sentence.endswith("!")
        - 1.5 * (asks and not is_open)
        - 1.0 * (not substance)
    )
    if changes:
        score = max(score + 4, 8 if found.isdisjoint(cues.FEELING) else 0)
    topic = rare - cues.DECIDE - cues.CONSTRAIN - cues.ORDER - cues.CONTRAST
    points = not found.isdisjoint(cues.POINTER)
    return Salience(
        score=score,
        subjects=frozenset(word.removesuffix("s")[:6] for word in topic - cues.NUMBER),
        changes=changes,
        contrasts=not asks and not found.isdisjoint(cues.CONTRAST),
        points_back=words[1] in cues.POINTER or len(topic) <= points + changes - (not points),
        asks=asks,
        answers=not asks and (words[1] in cues.ANSWER or len(words) <= 7),
    )


def _words(sentence: str) -> list[str]:
    """With `^` and `$` around each clause, and without the fillers that open one."""
    text = sentence.lower().replace("’", "'").replace("'ll", " ll").replace("'", "")
    words = ["^"]
    for word in _WORD.findall(text):
        if word in _BREAKS:
            if words[-1] != "^":
                words += "$", "^"
        elif words[-1] != "^" or word not in cues.FILLER:
            words.append(word)
    return [*words, "$"]


def _phrases(words: list[str]) -> Iterable[str]:
    pairs = _OPENINGS.intersection(zip(words, words[1:], strict=False))  # noqa: RUF007
    if not pairs:
        return ()
    triples = zip(words, words[1:], words[2:], strict=False)
    return filter(None, map(_PHRASES.get, [*pairs, *triples]))
