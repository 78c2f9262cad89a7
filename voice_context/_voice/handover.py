"""Tells a model what was said earlier, and how the last conversation ended. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from voice_context._base.frame import quoted
from voice_context._base.text import is_question
from voice_context._base.times import day_of, from_epoch
from voice_context._journal.summaries import Node
from voice_context._language import english
from voice_context._language.speech import quotable_spans
from voice_context._language.words import words
from voice_context._summaries.extractive import PHANTOM, condense
from voice_context._summaries.lines import Line, model_lines, only
from voice_context._summaries.particulars import read
from voice_context._voice.quotes import worded
from voice_context._voice.sentences import cue, tokens_in

LOOKED_AT = 40  # Of a conversation's last turns, many of which may be noise.
ENDING_TOKENS = 100  # The least, when there is also an earlier past to make room for.
_TURNS = 12
_TURN_CHARS = 300
_ANSWER_WORDS = 3
_SUMMARIES = 2
_EARLIER = cue(
    "From earlier talk; later lines and the statuses above overrule it",
    "search_history",
    ". {} has more.",
)
_ENDING = "How the last call ended:"


def last_words(lines: Sequence[Line]) -> list[list[Line]]:
    """What may be quoted of each of the last turns, without noises and a recogniser's guesses at
    silence. A turn that only repeats is given once."""
    turns = [line.turn for line in lines if line.turn]
    said = [tuple(words(turn.text[:_TURN_CHARS])) for turn in turns]
    times, last = Counter(said), {each: n for n, each in enumerate(said)}
    # Someone may say a thing twice. Several things twice is how silence is transcribed.
    doubled = sum(
        times[said[n]] > 1 and turns[n].role == "user" and len(said[n]) > 1 for n in last.values()
    )
    kept, follows = [], True
    for n, turn in enumerate(turns):
        line = replace(lines[n], follows=follows and lines[n].follows)
        answers = n > 0 and turns[n - 1].role != turn.role and is_question(turns[n - 1].text)
        is_noise = english.NOISES.issuperset(said[n])
        if times[said[n]] > 1:
            matters = any(each.changes or each.numbers for each in read(line.text))
            is_phantom = times[said[n]] >= PHANTOM or (doubled > 1 and not answers)
            is_noise |= last[said[n]] != n or (is_phantom and not matters)
        is_answer = answers and len(said[n]) <= _ANSWER_WORDS
        runs = _shortened(line) if is_answer or not is_noise else []
        kept += [runs] if runs else []
        follows = bool(runs)
    return kept


def _shortened(line: Line) -> list[Line]:
    """A plan at the start of a long turn must not lose its cancellation in the middle."""
    if len(line.text) <= _TURN_CHARS:
        return line.runs(quotable_spans(line.text))
    said = read(line.text)
    objections = [each for each in said if each.objects][-2:]
    spans = sorted({(each.start, each.end) for each in (*said[:1], *objections, *said[-1:])})
    return replace(line, is_part=len(spans) < len(said)).runs(spans)


def earlier_talk(
    past: Sequence[Line], summaries: Sequence[Node], last: Sequence[Line], now: datetime, room: int
) -> tuple[list[str], list[Line]]:
    """What is particular in all of the `past`, then the `last` turns, within `room` tokens.

    Returns the text, and what it quotes.
    """
    turns, in_last = last_words(last), {line.turn.id for line in last if line.turn}
    has_past = any(line.turn and line.turn.id not in in_last for line in past)
    share = min(max(room // 3, ENDING_TOKENS), room) if has_past else room
    ending = _newest_that_fit(turns, now, share)
    closing = [_ENDING, *worded(ending, now)] if ending else []
    # Neither the ending nor what it passed over as noise may come again.
    others = {runs[0].turn for runs in turns} - {line.turn for line in ending}
    past = only(past, lambda turn: turn.id not in in_last or turn in others)
    room -= tokens_in([*closing, _EARLIER])
    written = _by_a_model(summaries, now, room // 3)
    kept = condense(past, room - tokens_in(written), lambda lines: tokens_in(worded(lines, now)))
    opening = [_EARLIER, *written, *worded(kept, now)] if written or kept else []
    return opening + closing, kept + ending


def _newest_that_fit(turns: list[list[Line]], now: datetime, room: int) -> list[Line]:
    kept: list[Line] = []
    for runs in reversed(turns[-_TURNS:]):
        if tokens_in([_ENDING, *worded(runs + kept, now)]) > room:
            break
        kept = runs + kept
    return kept


def _by_a_model(summaries: Sequence[Node], now: datetime, room: int) -> list[str]:
    """The newest. They are nobody's words, so they stand apart from the quotes."""
    shown: list[str] = []
    for node in reversed(summaries[-_SUMMARIES:]):
        days = dict.fromkeys(day_of(from_epoch(at), now) for at in (node.first_at, node.last_at))

        def lines(kept: list[Line], days: str = " to ".join(days)) -> list[str]:
            return [f"A model's summary of {days}: {quoted(' '.join(map(str, kept)))}"]

        spare = room - tokens_in(shown)
        whole = [run for line in model_lines(node) for run in line.runs(quotable_spans(line.text))]
        fits = tokens_in(lines(whole)) <= spare
        if kept := whole if fits else condense(whole, spare, lambda kept: tokens_in(lines(kept))):
            shown = lines(kept) + shown
    return shown
