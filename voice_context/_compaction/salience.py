"""How much one sentence matters, judged alone so that a second pass agrees with the first."""

import re
from itertools import pairwise
from typing import NamedTuple

from voice_context._compaction import cues, wording

WORTH_KEEPING = 2.0
NOTABLE = 5.5
_CEILING = 13.0
_REVERSAL = 17.0  # Above any decision, as the one that it reverses may be in another summary.

_WORD = re.compile(r"\w+|[$^]")
_BREAK = re.compile(r"[,;:—–]| - ")
_FILLERS = re.compile(rf"\^(?: +(?:(?:{'|'.join(sorted(cues.FILLER))})\b|\$ \^))+")
_NAME = re.compile(r" (?<=\w )([A-Z]\w+)")  # Not after a comma: that is who is being addressed.
_ENDING = re.compile(r"(?<=\w{3})(?:ing|e?s|ed?)$")
_DIGIT = re.compile(r"\d")
_MARKS = cues.CHANGE | cues.CONTRAST | cues.FIRM | cues.DECIDE | cues.CONSTRAIN | cues.OPEN
_PHRASES = {
    tuple(cue.split("_")): cue for cue in _MARKS | cues.REQUEST | cues.FEELING if "_" in cue
}
_OPENINGS = frozenset(phrase[:2] for phrase in _PHRASES)
_PLAIN = cues.EVERYDAY | cues.FEELING | cues.ABSTRACT | cues.CHANGE | cues.ANSWER | {"^", "$"}
_NO_SUBJECT = _MARKS | cues.ORDER | cues.NUMBER
_VAGUE = ("ness", "ful", "ously", "ally", "tely")
# What it adds to use any word of a kind. Fitted on the benchmark's tuning sets, then evened out.
_WEIGHTS = (
    (cues.FIRM, 1.5),
    (cues.DECIDE, 2.2),
    (cues.CONSTRAIN, 1.4),
    (cues.OPEN, 1.8),
    (cues.CONTRAST, 1.5),
    (cues.DATE, 0.8),
    (frozenset(["we", "our", "us"]), 0.7),
    (frozenset(["is", "are", "be"]), 0.5),
    (frozenset(["i", "im", "ive"]), -0.6),
    (frozenset(["my", "me"]), -0.5),
    (frozenset(["maybe", "might", "probably", "sometime", "someday", "considering"]), -1.2),
    (frozenset(["you", "your", "youre"]), -0.8),
    (frozenset(["this", "these", "heres"]), -0.5),
)


class Salience(NamedTuple):
    score: float
    tilt: float  # It changes which sentences get the room, never whether one is worth keeping.
    subjects: set[str]  # Stems of its uncommon words.
    changes: bool  # It takes something back.
    contrasts: bool  # It might, if it shares a subject with something earlier.
    clipped: bool  # It opens with a fragment, as a correction does: "Yellow, blue is taken".
    repairs: bool  # That fragment objects: "No, sorry, Tuesday".
    points_back: bool  # It means nothing without what came before.
    asks: bool
    answers: bool  # It would do as the answer to a question.


def weigh(sentence: str, speakers: frozenset[str]) -> Salience:
    """`speakers` are in lower case: naming who you are talking to says nothing."""
    words = words_of(sentence)
    found = _with_phrases(words)
    rare = {word for word in set(words) - _PLAIN - speakers if not word.endswith(_VAGUE)}
    # Scripts without spaces have few "words", however much they say.
    substance = len(rare) + (len(sentence.encode(errors="replace")) - len(sentence)) // 8
    chatter = 2.4 * len(found & cues.FEELING) + 1.8 * len(found & cues.ABSTRACT)
    asks = sentence.endswith(("?", "？"))
    wonders = asks and found.isdisjoint(cues.REQUEST)
    first = words[1]
    # The past is only a story, unless something follows from it.
    story = len(found & cues.STORY) * (1.5 if found.isdisjoint(cues.DECIDE) else 0.7)

    score = (
        1.4 * min(substance, 3)
        + sum([weight for kind, weight in _WEIGHTS if not found.isdisjoint(kind)])
        + 1.1 * min(words.count("the"), 2)  # Something that both sides already know of.
        + 1.4 * (not found.isdisjoint(cues.NUMBER) or bool(_DIGIT.search(sentence)))
        + 1.3 * (not rare.isdisjoint(map(str.lower, _NAME.findall(sentence))))
        + 0.8 * (first in cues.ORDER and not asks)
        + (1.5 if ", so " in sentence else -story)
        + 0.7 * (first == "the")
        - 1.0 * (sentence.endswith("!") + wonders + (first in cues.POINTER))
        - 0.8 * (first.endswith("ing") and not first.endswith("thing"))
        - 0.08 * min(max(len(words) - 12, 0), 25)  # A long sentence must earn its room.
        - max(chatter - 1.0 * (substance > 3), 0)  # One warm word does not undo a plain fact.
    )
    changes = not wonders and not found.isdisjoint(cues.CHANGE)
    score = max(score + 3, _REVERSAL - 3 * chatter) if changes else min(score, _CEILING)
    topic = rare - _NO_SUBJECT
    pointers = not found.isdisjoint(cues.POINTER)
    clipped = not asks and "$" in words[2:5]
    return Salience(
        score=score,
        tilt=wording.tilt(words, sentence[-1:]),
        subjects={_ENDING.sub("", word)[:6] for word in topic},
        changes=changes and score >= NOTABLE,
        contrasts=not wonders and not found.isdisjoint(cues.CONTRAST),
        clipped=clipped and chatter < 3 and first not in cues.FEELING,
        repairs=clipped and not cues.REPAIR.isdisjoint(words[: words.index("$")]),
        points_back=len(topic) <= pointers + (first in cues.POINTER) and substance <= len(words),
        asks=asks,
        answers=not asks
        and (first in cues.ANSWER or (len(words) <= 8 and first not in cues.FEELING)),
    )


def words_of(sentence: str) -> list[str]:
    """With `^` and `$` around each clause, and without the fillers that open one."""
    text = sentence.lower().replace("’", "'").replace("'ll", " ll").replace("'", "")
    text = _BREAK.sub(" $ ^ ", text.replace("$", " ").replace("^", " "))
    return _WORD.findall(_FILLERS.sub("^", f"^ {text} $"))


def _with_phrases(words: list[str]) -> set[str]:
    found = set(words)
    if "were" in found and words[words.index("were") + 1].endswith("ing"):
        found.add("were_doing")  # Whatever the verb, "we're …ing" states a plan.
    if pairs := _OPENINGS.intersection(pairwise(words)):
        triples = zip(words, words[1:], words[2:], strict=False)
        found.update(filter(None, map(_PHRASES.get, [*pairs, *triples])))
    return found
