"""The one reader of a host's message lists: each thing said is stored once, as finally heard.

It stores an exchange as soon as it has ended, and replaces that if the next list corrects it. So
the next list may go to another process.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import dropwhile, takewhile
from typing import NamedTuple

from voice_context._base import limits
from voice_context._base.records import CHAT_PROXY, MESSAGE_LIST, Turn
from voice_context._engines import alignment
from voice_context._engines.alignment import TAIL
from voice_context._engines.pieces import (
    Piece,
    cards_in,
    fingerprint_of,
    is_a_reply,
    is_the_persons,
    turns_of,
    turns_of_each,
)
from voice_context._journal.events import Dated
from voice_context._journal.journal import Journal
from voice_context._journal.turns import FINGERPRINTS_KEPT, Heard
from voice_context._memory.derived import mask_card_parts
from voice_context._memory.gate import Gate

_UNPAIRED_TURNS = 1_000
_LONG_CALL = timedelta(hours=1)
_CARRIED_ON_WITHIN = timedelta(days=1)
"""For so long, a history that we cannot place may be that of another call, which was paused."""

_Unpaired = deque[tuple[bytes, Turn | None]]


class Moment(NamedTuple):
    at: datetime
    seq: int
    is_private: bool = False


@dataclass(frozen=True)
class Look:
    pieces: list[Piece]
    when: Moment
    source: str = MESSAGE_LIST
    reply: str = ""
    """To this list, where we have seen it pass."""
    is_cut: bool = False
    has_id: bool = True
    """If not, it may be of another call that opened in the same way."""
    offered: list[Piece] = field(default_factory=list)
    """The shorter list that the host was offered for this one, and may or may not take."""

    @property
    def talk(self) -> list[Piece]:
        return [*self.pieces, Piece("assistant", self.reply)] if self.reply else self.pieces


class _Place(NamedTuple):
    """Where a list takes up."""

    seen: int
    gone: list[Heard]
    """The session's last turns that the list does not have."""
    inserted: Sequence[int] = ()
    last: Look | None = None
    """The look that it follows. None if another process has read a later one."""


class Reader:
    """For one call, and one thread at a time."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._memory, self._session = gate, gate.memory, gate.session or ""
        self._last: Look | None = None
        self._heard: set[tuple[int, bytes]] = set()
        """The end of the session, as that look left it."""
        self._seen: set[int] = set()
        self.from_host: _Unpaired = deque(maxlen=_UNPAIRED_TURNS)
        """Turns that the host has reported itself, and no list has had yet."""
        self.from_list: _Unpaired = deque(maxlen=_UNPAIRED_TURNS)
        """And the reverse."""

    def turns(self, pieces: list[Piece], start: int = 0) -> list[Turn]:
        return turns_of(self._memory, self._session, pieces, start)

    def read(self, look: Look) -> None:
        if (last := self._last) and last.talk == look.pieces and not look.reply:
            self._last = look
            return
        from_host = self.from_host.copy()  # Pairs count only once they are committed.
        with self._memory.store.transaction() as journal:
            self._gate.follow_if_identified(journal)
            place = self._place(journal, look)
            if _is_behind(look, place):
                return
            gone, dated = self._changes(journal, look, self._corrected(look, place))
            journal.retract(gone)
            written = self._write(journal, dated, from_host)
            cards = [*cards_in(self._memory, look.talk, place.seen)]
            for n, card in cards:
                since = len(look.talk) - n + limits.TURNS_OF_A_CARD
                turns = journal.turns.closing(self._session, since)
                mask_card_parts(self._memory, journal, turns, card)
            heard = journal.turns.heard_in(self._session, TAIL)
        if cards:
            self._memory.activity.later(self._memory.tidy)
        self._last, self._heard, self.from_host = look, {h.id for h in heard}, from_host
        self._seen = self._seen if len(self._seen) < FINGERPRINTS_KEPT else set()
        self._seen.update(map(hash, look.talk))
        for turn in gone:
            with suppress(ValueError):
                self.from_list.remove((fingerprint_of(turn), turn))
        self.from_list.extend((fingerprint_of(turn), turn) for turn in written)
        self._memory.talk_changed(len(written))

    def _place(self, journal: Journal, look: Look) -> _Place:
        shown, added = look.pieces, {mark for mark, _ in self.from_host}
        heard = [h for h in journal.turns.heard_in(self._session, TAIL) if h.mark not in added]
        if (last := self._last) and self._heard.issuperset(each.id for each in heard):
            known = last.talk
            if last.offered and shown[: len(known)] != known:
                known = last.offered
            kept, seen, _, inserted = alignment.align(known, shown, shown)
            marks = [*map(fingerprint_of, self.turns(known, max(kept, len(known) - TAIL)))]
            gone = [each for each in heard[-len(marks) :] if each.mark in marks]
            return _Place(
                seen, gone, [n for n in inserted if hash(shown[n]) not in self._seen], last
            )
        # Masking is slow, so first only the end of the list.
        for start in dict.fromkeys([max(len(shown) - TAIL, 0), 0]) if heard else ():
            turns = turns_of_each(self._memory, self._session, shown, start)
            marks = [fingerprint_of(each[-1]) if each else b"" for each in turns]
            kept, seen, _, _ = alignment.align([each.mark for each in heard], marks, shown[start:])
            if seen:
                return _Place(start + seen, heard[kept:])
        return _Place(0, heard)

    def _corrected(self, look: Look, place: _Place) -> _Place:
        """With only those turns as `gone` that the list corrects."""
        seen = place.seen
        gone = [each for each in place.gone if not (each.turn and each.turn.speaker)]
        said = [Piece.of(each.turn) for each in gone if each.turn]
        if not seen and said and alignment.opens_with(said[-1], look.pieces):
            # All before it has slid.
            return place._replace(gone=gone[-1:] if gone[-1].is_open else [])
        if not seen:  # Then it can only correct a first exchange, which may follow a greeting.
            said = [*dropwhile(is_a_reply, said)]
            gone = gone[len(gone) - len(said) :]
        heard = [*map(Piece.of, self.turns(look.pieces[: seen + TAIL], seen))] if gone else []
        seconds = _age(gone, look)
        if not alignment.corrects(said, heard, seconds, shared=seen, has_id=look.has_id):
            # The host has gone back, or a new conversation opens as the last one did.
            return place._replace(seen=seen if seen > alignment.OPENING_TURNS else 0, gone=[])
        if all(each.is_open for each in gone):
            return place._replace(gone=gone)
        # What was forgotten, summarised or reset does not come back in other words.
        rest = look.pieces[seen:]
        retold = 1 if len(gone) > 1 and rest[1:] and rest[0].role == "user" else 0
        retold += sum(1 for _ in takewhile(is_a_reply, rest[retold:]))
        return place._replace(seen=seen + retold, gone=[])

    def _changes(
        self, journal: Journal, look: Look, place: _Place
    ) -> tuple[list[Turn], list[tuple[Turn, Moment]]]:
        """The turns to take back, and the new ones with when each was said."""
        now = look.when
        carried, new = self._unknown(journal, look, place.seen)
        request = [new.pop()] if new and is_the_persons(new[-1]) else []
        dated = []
        if old := [each.turn for each in place.gone if each.turn]:
            dated = _in_place_of(old, new, now.seq)
        elif (last := place.last) and place.seen and new and new[0].role == "assistant":
            dated = [] if last.reply else [(new[0], last.when)]  # Its reply follows the last look.
        inserted = [turn for n in place.inserted for turn in self.turns(look.pieces[: n + 1], n)]
        if undated := inserted + new[len(dated) :]:
            is_private = now.is_private or self._was_private(journal, look, place)
            if not (is_private or place.seen) and (carried or any(map(is_the_persons, undated))):
                is_private = self._was_private_earlier(journal, carried, now)
            dated += [(turn, now._replace(is_private=is_private)) for turn in undated]
        reply = [
            replace(t, interrupted=look.is_cut) for t in self.turns(look.talk, len(look.pieces))
        ]
        dated += [(turn, now) for turn in request + reply]
        return old, [(replace(turn, source=look.source), when) for turn, when in dated]

    def _unknown(self, journal: Journal, look: Look, seen: int) -> tuple[list[Turn], list[Turn]]:
        """Its turns from `seen` on: those carried over from other talk, and the rest unless they
        were forgotten."""
        turns = self.turns(look.pieces, seen)
        if len(turns) <= (2 if seen else 1):
            return [], turns
        spoken = [n for n, turn in enumerate(turns) if turn.speaker is None]
        marks = [*map(fingerprint_of, turns)]
        talks = journal.turns.spoken_fingerprints(but_for=self._session if seen else None)
        count = alignment.carried_over(talks, [marks[n] for n in spoken])
        # What the host has just added is stored but not old, and nor are the tool calls among it.
        added = {mark for mark, _ in self.from_host}
        end = max((n + 1 for n in spoken[:count] if marks[n] not in added), default=0)
        # What closes a short list has just been said, even if it was once said and forgotten.
        older = marks[:-1] if len(turns) <= alignment.OPENING_TURNS else marks
        forgotten = {each for each, (row, _) in journal.turns.last_with(older).items() if not row}
        forgotten -= added
        return turns[:end], [turns[n] for n in range(end, len(turns)) if marks[n] not in forgotten]

    def _was_private(self, journal: Journal, look: Look, place: _Place) -> bool:
        """Whether talk that first shows in this list may be from a pause, or have been erased."""
        if last := place.last:
            # A request is read after its reply, when a pause may be over already.
            is_over = look.source == CHAT_PROXY and self._gate.was_shut_since(journal, last.when.at)
            return is_over or self._gate.was_paused(journal, last.when.seq)
        if stored := journal.turns.closing(self._session, 1):
            since = stored[0].at
        elif look.source == CHAT_PROXY:  # Another sidecar may have had the call so far.
            since, forgot_at = look.when.at - _LONG_CALL, journal.events.last_break("forgotten")
            is_under_way = sum(each.role == "user" for each in look.pieces) > 1
            if is_under_way and forgot_at and forgot_at >= since:
                return True
        else:
            return False
        return self._gate.was_shut_since(journal, since)

    def _was_private_earlier(self, journal: Journal, carried: list[Turn], now: Moment) -> bool:
        """The same for a history from before this session, which follows the `carried` turns."""
        if not journal.events.last_break("resumed"):
            return False
        # It is read in the background, so there may have been a pause since.
        breaks = [
            each for each in journal.events.dated(["paused", "resumed"]) if each[1] <= now.seq
        ]
        for turn in reversed(carried):
            mark = fingerprint_of(turn)
            _, session = journal.turns.last_with([mark]).get(mark, (0, None))
            stored = journal.turns.closing(session, TAIL) if session else []
            if times := [each.at for each in stored if fingerprint_of(each) == mark]:
                return any(at >= times[-1].timestamp() for at, *_ in breaks)
        since = (now.at - _CARRIED_ON_WITHIN).timestamp()
        paused = _paused_calls(journal, breaks)
        return any(id == self._session or at >= since for id, at in paused)

    def _write(
        self, journal: Journal, dated: list[tuple[Turn, Moment]], from_host: _Unpaired
    ) -> list[Turn]:
        moments = {when for _, when in dated if not when.is_private}
        allowed = {w for w in moments if not self._gate.refusal(journal, w.at, despite_pause=True)}
        reset = {when for when in allowed if journal.events.any_after(when.seq, "reset")}
        written, at = [], None  # A tool result belongs beside the turn before it.
        for turn, when in dated:
            if theirs := take_pair(from_host, fingerprint_of(turn)):
                at = theirs[0] and theirs[0].at
            elif when in allowed:
                written.append(turn := replace(turn, at=at or when.at))
                if when in reset:
                    _put_before_reset(journal, turn)
                else:
                    journal.turns.add(turn, spoken=turn.speaker is None)
        return written


def _paused_calls(journal: Journal, breaks: list[Dated]) -> Iterator[tuple[object, float]]:
    """Those that left no talk by which their lists could be known again, and when each was."""
    silent = {call.id for call in journal.turns.calls() if not call.turns}
    log = [*breaks, *journal.events.dated(["session_started", "session_ended"])]
    is_paused, opened = False, dict[object, float]()
    for at, _, kind, data in sorted(log, key=lambda entry: entry[:2]):
        if kind == "session_ended":
            opened.pop(data.get("session"), None)
        elif kind != "session_started":
            is_paused = kind == "paused"
        elif data.get("session") in silent:
            opened[data["session"]] = at
        # A process that was killed logs no end.
        opened = {id: t for id, t in opened.items() if at - t < _LONG_CALL.total_seconds()}
        if is_paused:
            yield from ((id, at) for id in opened)


def _is_behind(look: Look, place: _Place) -> bool:
    """A host can go back to an older list, and a request can end after a later one."""
    if place.gone and place.seen == len(look.talk):
        return True
    has_gone_on = any(each.turn and each.turn.role == "user" for each in place.gone)
    if has_gone_on and 0 < place.seen == len(look.pieces):
        return _age(place.gone, look) <= alignment.NEXT_TURN_SECONDS
    later = [Piece.of(h.turn) for h in place.gone if h.turn and h.turn.at > look.when.at]
    is_same_talk = place.seen or alignment.is_retold(later, look.pieces[-1:])
    return bool(look.source == CHAT_PROXY and later and is_same_talk)


def _age(heard: list[Heard], look: Look) -> float:
    """In seconds, of the newest."""
    last_at = max((each.turn.at for each in heard if each.turn), default=look.when.at)
    return (look.when.at - last_at).total_seconds()


def _in_place_of(old: list[Turn], new: list[Turn], seq: int) -> list[tuple[Turn, Moment]]:
    """The first of `new`, as far as they have the roles of `old`. They take over their times."""
    pairs = takewhile(lambda pair: pair[0].role == pair[1].role, zip(old, new, strict=False))
    dated = []
    for place, (was, turn) in enumerate(pairs):
        # A host may make several messages of one reply.
        run = takewhile(is_a_reply, new[place:])
        if heard := " ".join(each.text for each in run):
            is_cut = was.interrupted or alignment.is_shortened(was.text, heard)
            turn = replace(turn, interrupted=is_cut)
        dated.append((turn, Moment(was.at, seq)))
    return dated


def take_pair(unpaired: _Unpaired, wanted: bytes) -> list[Turn | None]:
    for place, (found, turn) in enumerate(unpaired):
        if found == wanted:
            del unpaired[place]
            return [turn]
    return []


def _put_before_reset(journal: Journal, turn: Turn) -> None:
    """Only possible while no turn has followed the reset; else it counts as forgotten."""
    if journal.turns.last_row() > journal.state.talk_floor:
        journal.turns.add_fingerprint(turn, spoken=turn.speaker is None)
    else:
        journal.turns.add(turn, spoken=turn.speaker is None)
        journal.turns.set_aside()
