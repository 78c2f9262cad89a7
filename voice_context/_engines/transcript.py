"""One call's talk on its way to the reader: an engine's lists, a proxy's requests, and the turns
that the host reports itself."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from voice_context._base.problems import Problem
from voice_context._base.records import CHAT_PROXY, Json, Turn
from voice_context._engines import alignment
from voice_context._engines.pieces import Piece, fingerprint_of, is_the_persons, pieces_of
from voice_context._engines.reader import Look, Moment, Reader, take_pair
from voice_context._journal.journal import Journal
from voice_context._memory.gate import Gate, NotRecorded
from voice_context._memory.writer import Writer


class Transcript:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._memory, self._session = gate, gate.memory, gate.session or ""
        self._looking = threading.Lock()  # Never held while writing.
        self._newest: Look | None = None
        self._held: Look | None = None
        self._waiting: deque[Look] = deque()
        self._ours: set[Piece] = set()
        """What an engine has put into the list, such as its summary."""
        self._writing = threading.Lock()  # Between the host's turns and ours. It guards the reader.
        self._reader = Reader(gate)

    def observe(self, entries: list[object]) -> None:
        """A list that an engine is shown. It is stored in the background."""
        pieces = [each for each in pieces_of(entries) if each not in self._ours]
        with self._looking, self._memory.store.snapshot() as journal:
            if pieces == (before := self._newest.pieces if self._newest else []):
                return
            self._release(if_in=pieces[:-1])
            self._newest = look = Look(pieces, self._moment(journal, self._memory.clock()))
            # We see no reply, so the person's last words wait for the next list to bear them out.
            asks = pieces and is_the_persons(pieces[-1])
            if asks and len(pieces) - len(before) <= alignment.OPENING_TURNS:
                self._held, look = look, replace(look, pieces=pieces[:-1])
            self._store_soon(look)

    def returning(self, entries: list[object]) -> None:
        """The host is offered this list in place of the last."""
        with self._looking:
            if look := self._newest:
                self._ours |= set(pieces := pieces_of(entries)) - set(look.pieces)
                look.offered[:] = [each for each in pieces if each not in self._ours]
                if look.offered[-1:] != look.pieces[-1:]:
                    self._release(if_in=look.pieces)

    def close(self) -> None:
        with self._looking:
            if self._newest and (self._held or self._waiting):
                self._held = None
                self._store_soon(self._newest)

    def store_request(
        self, talk: list[Json], at: datetime, reply: str, is_cut: bool, has_id: bool
    ) -> None:
        """A list that was sent to a model `at` that time. Raises `StoreError`."""
        with self._memory.store.snapshot() as journal:
            when = self._moment(journal, at)
            look = Look(pieces_of([*talk]), when, CHAT_PROXY, reply, is_cut, has_id)
            if not has_id and self._went_on_elsewhere(journal, look):
                return
        with self._writing:
            self._reader.read(look)

    def _went_on_elsewhere(self, journal: Journal, look: Look) -> bool:
        """While it waited for the store, a later request has brought its talk to another sidecar,
        which knew no id for the call."""
        if not look.reply:
            return False
        marks = {*map(fingerprint_of, self._reader.turns(look.talk, max(len(look.talk) - 2, 0)))}
        found = journal.turns.last_with(marks)
        sessions = {session for _, session in found.values()}
        if (
            len(found) < 2
            or len(sessions) > 1
            or (other := sessions.pop()) in (None, self._session)
        ):
            return False
        return journal.turns.closing(str(other), 1)[0].at > look.when.at

    def gone_and_stored(self, turns: list[Turn]) -> tuple[set[bytes], set[bytes]]:
        """Of these turns' fingerprints: those forgotten or reset, and those in this session."""
        # First, so that what is being written is in one of the two.
        waiting = [*filter(None, [self._held, *self._waiting.copy()])]
        with self._memory.store.snapshot() as journal:
            last = journal.turns.last_with(map(fingerprint_of, turns))
            gone = {each for each, (row, _) in last.items() if row <= journal.state.talk_floor}
            reset = [each for each in waiting if journal.events.any_after(each.when.seq, "reset")]
        for look in reset:
            gone.update(map(fingerprint_of, self._reader.turns(look.pieces)))
        return gone, {each for each, (_, session) in last.items() if session == self._session}

    def add_turn(self, given: Turn, key: bytes | None, card: str | None = None) -> Turn | None:
        """The host's own record of a turn, unless its list has brought that turn already."""
        store, writer = self._memory.store, Writer(self._memory, self._gate)
        said = fingerprint_of(given)
        with self._writing:
            with store.snapshot() as journal:
                is_repeat = key and journal.keyed(key)
            for ours in filter(None, [] if is_repeat else take_pair(self._reader.from_list, said)):
                with self._gate.transaction(given.at) as journal:
                    journal.turns.set_details(replace(given, id=ours.id))
                    if (turn := journal.turns.get(ours.id)) and key:
                        journal.remember_key(key, turn.id)
                    return turn
            turn = None
            with suppress(NotRecorded):
                turn = writer.add_turn(given, key, card)
            if not is_repeat:  # Also if it was kept out, or the list would bring it in.
                self._reader.from_host.append((said, turn))
            return turn

    def new_in(self, history: list[Json]) -> list[Turn]:
        """Of messages that a host adds as context: the person's, after the last that is known."""
        turns = self._reader.turns(pieces_of([*history]))
        with self._memory.store.snapshot() as journal:
            known = journal.turns.last_with(map(fingerprint_of, turns))
        end = max(
            (n for n, turn in enumerate(turns, 1) if fingerprint_of(turn) in known), default=0
        )
        return [*filter(is_the_persons, turns[end:])]

    def _moment(self, journal: Journal, at: datetime) -> Moment:
        return Moment(at, journal.events.last_seq(), self._gate.was_paused(journal))

    def _release(self, if_in: list[Piece]) -> None:
        if self._held and self._held.pieces[-1] in if_in:
            self._store_soon(self._held)
        self._held = None

    def _store_soon(self, look: Look) -> None:
        if look.pieces:
            self._waiting.append(look)
            self._memory.activity.later(self._read_waiting)

    def _read_waiting(self) -> None:
        with self._writing, self._gate.tolerating(Problem.RECORD_WAITING):
            while self._waiting:
                self._reader.read(self._waiting[0])
                self._waiting.popleft()
