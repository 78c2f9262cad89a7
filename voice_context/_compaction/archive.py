"""Puts each message of a host's list into the journal when it is first seen, in the background."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from voice_context import _limits
from voice_context._compaction import messages
from voice_context._frame import without_frames
from voice_context._records import Json, Role, Turn
from voice_context._store import archiving, sessions
from voice_context._store.journal import HEARD_TURNS, Journal, mark_of, new_id
from voice_context._store.store import Note, Store, recorder
from voice_context._store.writer import Stamp, Writer
from voice_context._text import storable

_UNPAIRED_TURNS = 1_000


@dataclass(frozen=True, slots=True)
class _Sighting:
    """Turns that are new to this session, and how things stood when they were said."""

    turns: list[Turn]
    seq: int
    private: bool
    may_be_old: bool = False


def mark(turn: Turn) -> bytes:
    return mark_of(turn.role, turn.text)


def turns_of(store: Store, session: str, message: Json) -> Iterator[Turn]:
    role: Role = "user" if message["role"] == "user" else "assistant"
    speaker = None if message["role"] == role else storable(message["role"][:40])
    if (text := messages.text_of(message)).startswith(messages.SPLIT_CUE):
        return  # It was stored whole when it was split.
    said = [
        (speaker, text),
        *(("attachment", _describe(part)) for part in messages.attachments(message)),
        *(("tool call", messages.describe_call(call)) for call in messages.calls_of(message)),
    ]
    for speaker, whole in said:
        # Mask before cutting: half of a key is no longer recognised as one.
        whole = store.cleaner.masked(without_frames(storable(whole))).strip()
        for start in range(0, len(whole), _limits.TURN_CHARS):
            yield Turn(
                id=new_id("turn"),
                role=role,
                text=whole[start : start + _limits.TURN_CHARS],
                at=store.clock(),
                session=session,
                speaker=speaker,
                source=archiving.SOURCE,
            )


def _describe(part: object) -> str:
    """The journal holds text, so inline images and audio are only named."""
    if isinstance(part, dict):
        return ", ".join(f"{key}: {_describe(value)}" for key, value in part.items())
    text = str(part)
    inline = text.startswith("data:") or (len(text) > 2_000 and " " not in text)
    return "(not kept)" if inline else text


def _keyed(entries: list[object]) -> tuple[list[int], list[Json]]:
    """The talk in a list, each message with a key that is cheaper to make than its turns."""
    keys, talk = [], []
    for message in map(messages.view, entries[messages.head_length(entries) :]):
        text = without_frames(messages.text_of(message)).strip()
        rest = [*map(messages.describe_call, messages.calls_of(message))]
        rest += map(_describe, messages.attachments(message))
        if (text or rest) and not text.startswith(messages.SPLIT_CUE):
            keys.append(hash((message["role"], text, *rest)))
            talk.append(message)
    return keys, talk


def _end_of(old: list[int], new: list[int]) -> int:
    """Where `old` ends in `new`, either end of it perhaps cut off. 0 if they share nothing."""
    present = set(new)
    old = [key for key in old if key in present]

    def overlap(end: int) -> int:
        most = min(end, len(old))
        return next((n for n in range(most) if new[end - 1 - n] != old[-1 - n]), most)

    return max(range(len(new) + 1), key=overlap)


def _take(unpaired: deque[tuple[bytes, Turn | None]], wanted: bytes) -> list[Turn | None]:
    for place, (found, turn) in enumerate(unpaired):
        if found == wanted:
            del unpaired[place]
            return [turn]
    return []


class Archive:
    def __init__(self, store: Store, session: str) -> None:
        self._store, self._session = store, store.cleaner.masked(session)
        self._looking = threading.Lock()  # Never held while writing.
        self._given: list[int] = []
        self._returned: list[int] | None = None
        self._seen: dict[int, None] = {}
        self._before: _Sighting | None = None
        self._request: _Sighting | None = None
        """The user's last words wait for the next list: they may be a guess at a transcript."""
        self._waiting: deque[_Sighting] = deque()
        self._writing = threading.Lock()  # Between the host's turns and ours.
        self._from_host: deque[tuple[bytes, Turn | None]] = deque(maxlen=_UNPAIRED_TURNS)
        self._from_list: deque[tuple[bytes, Turn | None]] = deque(maxlen=_UNPAIRED_TURNS)

    def observe(self, entries: list[object]) -> None:
        keys, talk = _keyed(entries)
        with self._looking, self._store.reading() as journal:
            now = _Sighting([], journal.last_seq(), journal.paused())
            before, given = self._before or now, self._given
            end = len(given)
            if keys[:end] != given:  # The host has taken our shorter list, or edited its own.
                end = _end_of(given if self._returned is None else self._returned, keys)
            new = [m for i, m in enumerate(talk) if i >= end or keys[i] not in self._seen]
            if self._request and given[-1] not in keys:
                self._request = None
            if new:
                self._release()
            # We do not see when each was said. A reply follows the last look; a request is new.
            if new and end and new[0]["role"] == "assistant":
                self._waiting.append(self._sighting([new.pop(0)], before))
            private = now.private or archiving.last(journal, "resumed") > before.seq
            bulk = len(new) > archiving.OPENING_TURNS
            asks = new and new[-1] is talk[-1] and new[-1]["role"] == "user"
            # Whether the last of a long run is old too can only be judged with the rest.
            if asks and (private or not bulk):
                self._request = self._sighting([new.pop()], now)
            if new:
                state = replace(now, private=private, may_be_old=bulk or not end)
                self._waiting.append(self._sighting(new, state))
            self._given, self._returned, self._before = keys, None, now
            self._remember(keys)
        self._write_soon()

    def returning(self, entries: list[object]) -> None:
        """The host is offered this list in place of the last, and may or may not take it."""
        keys, _ = _keyed(entries)
        with self._looking:
            self._returned = keys
            self._remember(keys)  # An engine's own summary is not talk.
            if keys[-1:] != self._given[-1:]:
                self._release()
        self._write_soon()

    def close(self) -> None:
        with self._looking:
            self._release()
        self._write_soon()

    def sort(self, journal: Journal, turns: list[Turn]) -> tuple[set[bytes], set[bytes]]:
        """Of these turns' marks: the forgotten or reset, and those stored in this session."""
        floor, reset = sessions.floor(journal), archiving.last(journal, "reset")
        fates = archiving.fates(journal, map(mark, turns))
        gone = {each for each, (row, _) in fates.items() if row <= floor}
        for sighting in filter(None, [*self._waiting.copy(), self._request]):
            if sighting.seq < reset:
                gone.update(map(mark, sighting.turns))
        return gone, {each for each, (_, session) in fates.items() if session == self._session}

    def add_turn(
        self, role: Role, text: str, speaker: str | None, interrupted: bool, stamp: Stamp
    ) -> Turn | None:
        """The host's own record of a turn, unless its list has brought that turn already."""
        store, writer = self._store, Writer(self._store)
        said = mark_of(role, writer.spoken_text(text))
        with self._writing:
            with store.reading() as journal:
                repeat = archiving.is_repeat(journal, stamp.key)
            name = store.cleaner.optional("speaker", speaker, _limits.LABEL_CHARS) or None
            for ours in filter(None, [] if repeat else _take(self._from_list, said)):
                with store.recording() as journal:
                    details = (name, stamp.source, bool(interrupted))
                    return archiving.adopt(journal, ours.id, details, stamp.key)
            turn = writer.add_turn(role, text, self._session, speaker, interrupted, stamp)
            if not repeat:
                self._from_host.append((said, turn))
            return turn

    def _sighting(self, talk: list[Json], state: _Sighting) -> _Sighting:
        turns = [turn for each in talk for turn in turns_of(self._store, self._session, each)]
        return replace(state, turns=turns)

    def _remember(self, keys: list[int]) -> None:
        self._seen |= dict.fromkeys(keys)
        if len(self._seen) > 2 * HEARD_TURNS + len(keys):
            self._seen = dict.fromkeys([*list(self._seen)[-HEARD_TURNS:], *keys])

    def _release(self) -> None:
        if self._request:
            self._waiting.append(self._request)
            self._request = None

    def _write_soon(self) -> None:
        if self._waiting:
            recorder.add(self._record, ("archive", self._store.clock(), {}))

    def _record(self, notes: list[Note]) -> None:
        store = self._store
        if not os.path.isdir(store.directory):
            return  # Never bring back a directory that was erased.
        with self._writing, store.tolerating("Some talk is not stored yet", self._session):
            while self._waiting:
                from_host = self._from_host.copy()  # Pairs count only once they are committed.
                with store.recording() as journal:
                    written = self._write(journal, self._waiting[0], from_host)
                self._waiting.popleft()
                self._from_host = from_host
                self._from_list.extend((mark(turn), turn) for turn in written)
                store.on_talk(len(written))

    def _write(
        self, journal: Journal, sighting: _Sighting, from_host: deque[tuple[bytes, Turn | None]]
    ) -> list[Turn]:
        erased = sighting.seq < archiving.last(journal, "forgotten") and not sessions.closing_turns(
            journal, self._session, 1
        )
        was_reset = sighting.seq < archiving.last(journal, "reset")
        added = {each for each, _ in from_host}
        old = _known(journal, sighting.turns, added) if sighting.may_be_old else set()
        written, at = [], None  # A tool result belongs beside the turn before it.
        for turn in sighting.turns:
            if theirs := _take(from_host, mark(turn)):
                at = theirs[0] and theirs[0].at
            elif not (sighting.private or erased or turn.id in old):
                turn, spoken = replace(turn, at=at or turn.at), turn.speaker is None
                if was_reset:
                    archiving.put_before_reset(journal, turn, spoken=spoken)
                else:
                    journal.put_turn(turn, spoken=spoken)
                written.append(turn)
        return written


def _known(journal: Journal, turns: list[Turn], added: set[bytes]) -> set[str]:
    """The ids of those that were carried over from earlier talk, or have been forgotten."""
    places = [place for place, turn in enumerate(turns) if turn.speaker is None]
    count = archiving.carried_over(journal, [mark(turns[place]) for place in places])
    # What the host has just added is stored but not old, and nor are the tool calls among it.
    end = max((n + 1 for n in places[:count] if mark(turns[n]) not in added), default=0)
    fates = archiving.fates(journal, map(mark, turns))
    forgotten = {each for each, (row, _) in fates.items() if not row}
    return {turn.id for n, turn in enumerate(turns) if n < end or mark(turn) in forgotten}
