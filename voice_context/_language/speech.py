"""Which of a turn's words were spoken, and which of those may be quoted to a live model."""

import re
from functools import cache

from voice_context._base.text import sentence_spans
from voice_context._language import english

_THOUGHT = "(?:think|thinking|thought|reasoning)"
# Some chat templates write the opening tag themselves, and an interrupted reply has no closing one.
_THINKING = rf"(?is)<{_THOUGHT}>.*?(?:</{_THOUGHT}>|\Z)|\A(?:(?!<{_THOUGHT}>).)*?</{_THOUGHT}>"
# SSML, and what speech engines add to it. Any other tag may be what the talk is about.
_DIRECTIONS = (
    r"(?i)</?(?:speak|break|prosody|emphasis|say-as|phoneme|voice|lang|mark|emotion|spell|speed"
    r"|volume|(?:amazon|mstts|google):[\w-]+|sub(?= alias))(?:\s[^<>]{0,300})?/?>"
)
_WITHIN_SSML = r"(?i)</?(?:p|s|w|sub|audio)(?:\s[^<>]{0,300})?/?>"
_ASIDE_WORDS = 3  # Of "thanks so much, bye" or "bye for now", beside the farewell itself.


def spoken(reply: str) -> str:
    """A model's reply without its reasoning and its directions to the speech engine."""
    if "<" not in reply:
        return reply
    markup = [_THINKING, _DIRECTIONS, *([_WITHIN_SSML] if "<speak" in reply else [])]
    for pattern in markup:
        reply = re.sub(pattern, "\0", reply)
    return re.sub(r" ?\0[\0 ]*", " ", re.sub(r"\0+(?=[.,!?])", "", reply)).strip()


def quotable_spans(text: str) -> list[tuple[int, int]]:
    """Where the sentences are, but for farewells: a model that is shown one hangs up."""
    spans = sentence_spans(text)
    if not _farewell().search(text):
        return spans
    kept = (_without_farewell(text, start, end) for start, end in spans)
    return [span for span in kept if span]


def _without_farewell(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Only clauses that say nothing else go, from either end: "Cancel the order, thanks, bye"."""
    sentence = text[start:end]
    if not _farewell().search(sentence):
        return start, end
    marks = [found.span() for found in re.finditer(english.CLAUSE_END, sentence)]
    clauses = zip([0, *(m[1] for m in marks)], [*(m[0] for m in marks), len(sentence)], strict=True)
    said = [(a, b) for a, b in clauses if not _only_takes_leave(sentence[a:b])]
    rest = sentence[said[0][0] : said[-1][1]] if said else ""
    if not rest.strip() or _farewell().search(rest):
        return None
    start += said[0][0] + len(rest) - len(rest.lstrip())
    return start, start + len(rest.strip())


def _only_takes_leave(clause: str) -> bool:
    rest, farewells = _farewell().subn(" ", clause)
    is_aside = farewells and len(rest.split()) <= _ASIDE_WORDS and not re.search(r"\d", rest)
    return bool(is_aside or re.fullmatch(english.COURTESY, rest))


@cache
def _farewell() -> re.Pattern[str]:
    return re.compile(english.FAREWELL)
