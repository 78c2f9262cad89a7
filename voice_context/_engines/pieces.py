"""A host's messages as pieces of talk, and those as the journal's turns."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from voice_context._base import limits
from voice_context._base.frame import without_frames
from voice_context._base.records import MESSAGE_LIST, Json, Role, Turn
from voice_context._base.text import storable
from voice_context._engines import messages
from voice_context._journal.values import fingerprint, new_id
from voice_context._language.speech import spoken
from voice_context._memory.memory import Memory

_LEAD = 2 * limits.TURNS_IN_VIEW  # Those in view are themselves masked by what came before.


class Piece(NamedTuple):
    """A message's text, or one of its attachments or tool calls. It is not yet masked."""

    role: Role
    text: str
    speaker: str | None = None
    """None for what the person or the assistant said."""

    @classmethod
    def of(cls, turn: Turn) -> Self:
        return cls(turn.role, turn.text, turn.speaker)


def is_the_persons(said: Piece | Turn) -> bool:
    return said.role == "user" and said.speaker is None


def is_a_reply(said: Piece | Turn) -> bool:
    return said.role == "assistant" and said.speaker is None


def fingerprint_of(turn: Turn) -> bytes:
    return fingerprint(turn.role, turn.text)


def pieces_of(entries: list[object]) -> list[Piece]:
    """All that follows a list's leading instructions."""
    talk = map(messages.view, entries[messages.head_length(entries) :])
    return [piece for message in talk if message for piece in pieces_in(message)]


def pieces_in(message: Json) -> Iterator[Piece]:
    if (text := messages.text_of(message)).startswith(messages.SPLIT_CUE):
        return  # It was stored whole when it was split.
    role: Role = "user" if message["role"] == "user" else "assistant"
    if text := without_frames(text).strip():
        yield Piece(role, text, None if message["role"] == role else message["role"][:40])
    for part in messages.attachments(message):
        yield Piece(role, _describe(part), "attachment")
    for call in messages.tool_calls_of(message):
        yield Piece(role, messages.describe_tool_call(call), "tool call")


def _describe(part: object) -> str:
    """The journal holds text, so inline images and audio are only named."""
    if isinstance(part, dict):
        return ", ".join(f"{key}: {_describe(value)}" for key, value in part.items())
    text = str(part)
    inline = text.startswith("data:") or (len(text) > 2_000 and " " not in text)
    return "(not kept)" if inline else text


def cards_in(memory: Memory, pieces: Sequence[Piece], start: int) -> Iterator[tuple[int, str]]:
    """The digits of each card that a piece from `start` on shows, with that piece's place."""
    for n in range(start, len(pieces)):
        if pieces[n].speaker is None:
            lead = pieces[max(n - limits.TURNS_OF_A_CARD, 0) : n]
            before = [(each.role, each.text) for each in lead if each.speaker is None]
            if card := memory.cleaner.card_shown_by(pieces[n].role, pieces[n].text, before.copy):
                yield n, card


def turns_of(memory: Memory, session: str, pieces: Sequence[Piece], start: int = 0) -> list[Turn]:
    return [turn for turns in turns_of_each(memory, session, pieces, start) for turn in turns]


def turns_of_each(
    memory: Memory, session: str, pieces: Sequence[Piece], start: int = 0
) -> list[list[Turn]]:
    """Those of each piece from `start` on. What comes before may show that a number is a secret."""
    lead = [piece for piece in pieces[:start] if piece.speaker is None][-_LEAD:]
    in_view: deque[tuple[str, str]] = deque(maxlen=limits.TURNS_IN_VIEW)
    clean, found = memory.cleaner, []
    for role, text, speaker in [*lead, *pieces[start:]] if pieces[start:] else ():
        # Mask before cutting: half of a key is no longer recognised as one.
        if speaker:
            text = clean.masked(without_frames(storable(text)).strip())
        else:
            text = storable(spoken(text) if role == "assistant" else text).strip()
            text = clean.turn(role, text, lambda: list(in_view))
            in_view.append((role, text))
        found.append(
            [
                Turn(
                    id=new_id("turn"),
                    role=role,
                    text=text[at : at + limits.TURN_CHARS],
                    at=memory.clock(),
                    session=session,
                    speaker=speaker and storable(speaker),
                    source=MESSAGE_LIST,
                )
                for at in range(0, len(text), limits.TURN_CHARS)
            ]
        )
    return found[len(lead) :]
