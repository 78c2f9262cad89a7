"""Finds, in the journal, the call that a chat request goes on from."""

from collections import defaultdict
from contextlib import closing
from datetime import timedelta

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._base.person import PersonKey
from voice_context._base.records import CHAT_PROXY, Turn
from voice_context._engines.alignment import TAIL, align, likeliest
from voice_context._engines.pieces import Piece, turns_of
from voice_context._memory.identifying import past_heirs
from voice_context._memory.memory import Memory


def proxied_call_of(context: VoiceContext, talk: list[Piece]) -> str | None:
    """The id of the call that this talk goes on from, if it has lately been through any proxy."""
    memory, calls = parts_of(context).memory, defaultdict[str, list[Turn]](list)
    now, idle = memory.clock(), timedelta(seconds=memory.settings.idle_seconds)
    with memory.store.at_once(), memory.store.snapshot() as journal:
        # A first turn can only follow a guess at itself, just before.
        is_first = sum(each.role == "user" for each in talk) <= 1 and len(talk) <= 2
        for turn in journal.turns.recent(now - idle, TAIL if is_first else 5 * TAIL):
            if turn.source == CHAT_PROXY:
                calls[turn.session].append(turn)
    shown = _as_stored(memory, talk) if calls else []
    known = [
        (id, [*map(Piece.of, turns)], (now - turns[-1].at).total_seconds())
        for id, turns in calls.items()
    ]
    return likeliest(known, shown)


def heir_of_call(
    context: VoiceContext, id: str, talk: list[Piece]
) -> tuple[PersonKey, str | None] | None:
    """Whom this anonymous call has been given to, with their time zone.

    An id can be used again for a stranger, so the talk must go on from that person's too.
    """
    parts = parts_of(context)
    call = PersonKey.of_anonymous(id, is_a_backends=parts.is_a_backends)
    for heir in past_heirs(parts.memory, call):
        with closing(parts.memory.of(heir[0])) as theirs, theirs.store.snapshot() as journal:
            known = [*map(Piece.of, journal.turns.closing(id, TAIL))]
        shown = _as_stored(parts.memory, talk)
        kept, seen, shared, _ = align(known, shown, shown)
        has_words = seen < len(shown) and any(each.role == "user" for each in shown[:seen])
        # As for any turn, the last exchange may have been corrected.
        if has_words and 2 * shared >= seen and len(known) - kept <= 2:
            return heir
    return None


def _as_stored(memory: Memory, talk: list[Piece]) -> list[Piece]:
    """Its end, masked."""
    return [*map(Piece.of, turns_of(memory, "", talk, max(len(talk) - TAIL, 0)))]
