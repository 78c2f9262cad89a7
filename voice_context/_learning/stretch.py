"""What one request is about: a stretch of one call's talk, and the notes that stand."""

from dataclasses import dataclass
from itertools import pairwise

from voice_context._base.frame import is_the_apps, without_frames
from voice_context._base.records import Event, Item, Turn
from voice_context._journal.journal import Journal
from voice_context._journal.learning import Unread
from voice_context._language.speech import spoken
from voice_context._language.tokens import count_tokens
from voice_context._memory.learned import span_of

PAUSE_SECONDS = 1_800  # After this, talk under the same id is another call.
LEAST_OF_A_LIVE_CALL = 1_500  # Characters. In no script are fewer a full stretch.

_TOKENS = 1_400  # Five to ten minutes of talk.
_TURNS = 120
_FRESH_TURNS = 4  # Of a call that goes on. They may yet be corrected or withdrawn.
_TURN_CHARS = 20_000
_NOTES = 1_000


@dataclass(frozen=True)
class Stretch:
    turns: list[Turn]
    talk: dict[Turn, str]
    """Those that were spoken, with the text that the model is shown."""
    notes: list[Item]
    prior: Event | None
    """The summary of the call so far."""
    ends_the_call: bool


def next_stretch(journal: Journal, unread: Unread, *, is_over: bool) -> Stretch | None:
    """None while a call that goes on has less than a full one."""
    session = unread.session
    due = journal.turns.unlearned(session, unread.first_at, unread.tries, _TURNS + _FRESH_TURNS + 1)
    gaps = ((b.at - a.at).total_seconds() for a, b in pairwise(due))
    pauses = (n for n, gap in enumerate(gaps, 1) if gap > PAUSE_SECONDS)
    if end := next(pauses, 0):
        due, is_over = due[:end], True
    count = _fitting(due[:_TURNS])
    if not due or (not is_over and count + _FRESH_TURNS > len(due)):
        return None
    turns = due[:count]
    first_at = turns[0].at.timestamp()
    priors = (each for each in journal.events.call_summaries() if span_of(each)[0] == session)
    leading = [each for each in priors if -1e-3 <= first_at - each.at.timestamp() <= PAUSE_SECONDS]
    return Stretch(
        turns=turns,
        talk={turn: text for turn in turns if (text := _as_talk(turn))},
        notes=journal.items.shown("note", _NOTES),
        prior=leading[-1] if leading else None,
        ends_the_call=is_over and count == len(due),
    )


def _fitting(turns: list[Turn]) -> int:
    """How many make a stretch. It ends with the person, so that no question loses its answer."""
    tokens = 0
    for count, turn in enumerate(turns):
        tokens += count_tokens(_as_talk(turn)) + 3
        if tokens > _TOKENS and count:
            return count - (count > 1 and turns[count - 1].role == "assistant")
    return len(turns)


def _as_talk(turn: Turn) -> str:
    """Empty for what nobody said, such as a tool's output or the app's instructions."""
    if is_the_apps(turn):
        return ""
    text = without_frames(spoken(turn.text) if turn.role == "assistant" else turn.text).strip()
    half = _TURN_CHARS // 2
    return text if len(text) <= _TURN_CHARS else f"{text[:half]} … {text[-half:]}"
