"""Which of a turn's words were spoken, and which of those may be quoted to a live model."""

import re
from functools import cache

from voice_context._base.text import sentence_spans
from voice_context._language import english

THOUGHT = "(?:think|thinking|thought|reasoning)"
# A reply may also talk about these tags. An interrupted one has no closing tag, and some chat
# templates write the opening one themselves.
_THINKING = (
    rf"(?s)<{THOUGHT}>(?=[^<\w]{{0,20}}\w)(?:(?!<{THOUGHT}>).)*?</{THOUGHT}>|\A\s*<{THOUGHT}>.*?(?:</{THOUGHT}>|\Z)"
    rf"|\A(?:(?!<{THOUGHT}>).)*?</{THOUGHT}>(?![`.,]| [a-z])"
)
# SSML, and what speech engines add to it. Any other tag may be what the talk is about.
_DIRECTIONS = (
    "speak|break|prosody|emphasis|say-as|phoneme|voice|lang|mark|emotion|spell|speed|volume"
    r"|(?:amazon|mstts|google):[\w-]+|sub(?= alias)"
)
_WITHIN_SSML = "|p|s|w|sub|audio"
_PAUSES = ("break", "p", "s")


def spoken(reply: str) -> str:
    """A model's reply without its reasoning and its directions to the speech engine."""
    if "<" not in reply:
        return reply
    closed = set(re.findall(r"</([\w:-]+)>", reply))

    def heard(tag: re.Match[str]) -> str:
        is_direction = tag["details"] or tag["name"] in closed or tag["name"] == "break"
        return tag[0] if not is_direction else "\0" if tag["name"] in _PAUSES else ""

    names = _DIRECTIONS + _WITHIN_SSML * ("<speak" in reply)
    reply = re.sub(_THINKING, "\0", reply)
    reply = re.sub(rf"</?(?P<name>{names})(?P<details>\s[^<>]{{0,300}}|/)?>", heard, reply)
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
    """Not "if they hang up", which is a condition."""
    return re.fullmatch(english.COURTESY, _farewell().sub(" ", clause)) is not None


@cache
def _farewell() -> re.Pattern[str]:
    return re.compile(english.FAREWELL)
