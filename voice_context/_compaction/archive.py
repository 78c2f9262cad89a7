"""Puts what compaction drops into the journal: once, in the background, and never while paused."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from voice_context import _limits
from voice_context._compaction import messages
from voice_context._compaction.compactor import nudge
from voice_context._compaction.lines import Line
from voice_context._frame import without_frames
from voice_context._records import Json, Role, Turn
from voice_context._store import archiving
from voice_context._store.journal import Journal, digest, new_id
from voice_context._store.store import Note, Store, recorder
from voice_context._text import storable

_REMEMBERED_TURNS = 5_000


@dataclass(frozen=True, slots=True)
class Entry:
    """One turn's worth of a message."""

    place: int
    """Of its message in the whole conversation, which tells one "yes" from the next."""
    key: str
    role: Role
    speaker: str | None
    text: str
    at: datetime

    @property
    def line(self) -> Line:
        return Line(self.speaker or self.role, self.text, self.at)


def entries_of(store: Store, place: int, message: Json) -> Iterator[Entry]:
    role: Role = "user" if message["role"] == "user" else "assistant"
    speaker = None if message["role"] == role else storable(message["role"][:40])
    if (text := messages.text_of(message)).startswith(messages.SPLIT_CUE):
        return  # It was stored whole when it was split.
    said = [
        (speaker, text),
        *(("attachment", _describe(part)) for part in messages.attachments(message)),
        *(("tool call", messages.describe_call(call)) for call in messages.calls_of(message)),
    ]
    for number, (speaker, whole) in enumerate(said):
        # Mask before cutting: half of a key is no longer recognised as one.
        whole = store.cleaner.masked(without_frames(storable(whole))).strip()
        for start in range(0, len(whole), _limits.TURN_CHARS):
            text = whole[start : start + _limits.TURN_CHARS]
            key = f"{place}.{number}.{start} {role} {digest(text.encode()).hex()}"
            yield Entry(place, key, role, speaker, text, store.clock())


def _describe(part: object) -> str:
    """The journal holds text, so inline images and audio are only named."""
    if isinstance(part, dict):
        return ", ".join(f"{key}: {_describe(value)}" for key, value in part.items())
    text = str(part)
    inline = text.startswith("data:") or (len(text) > 2_000 and " " not in text)
    return "(not kept)" if inline else text


class Archive:
    def __init__(self, store: Store, session: str) -> None:
        self._store, self._session = store, store.cleaner.masked(session)
        self._waiting: deque[Entry] = deque()
        self._writing = threading.Lock()  # Between the host's turns and ours; `keep` never waits.
        self._has_written = False
        # A turn that the host added and the journal lacks was forgotten, or said while paused.
        self._added: deque[int] = deque(maxlen=_REMEMBERED_TURNS)
        self._private: set[int] = set()
        self._seen, self._was_paused = 0, False

    def observe(self, count: int) -> None:
        """The conversation has `count` messages. Those that came during a pause stay unstored."""
        paused = self._store.window().paused
        if paused or self._was_paused:
            self._private.update(range(self._seen, count if paused else count - 1))
        self._seen, self._was_paused = count, paused
        if not paused:
            self.keep([])

    def keep(self, entries: list[Entry]) -> None:
        """Store these, and any that a pause or a fault has held back."""
        self._waiting.extend(entry for entry in entries if entry.place not in self._private)
        if self._waiting:
            recorder.add(self._record, ("archive", self._store.clock(), {}))

    def takes_all(self, entries: list[Entry]) -> bool:
        return self._private.isdisjoint(entry.place for entry in entries)

    def waiting(self) -> list[Entry]:
        return list(self._waiting.copy())

    def unstored(self, entries: list[Entry]) -> list[Entry]:
        with self._store.reading() as journal:
            known = archiving.turns_saying(journal, self._session, (each.text for each in entries))
        return [entry for entry in entries if entry.text not in known]

    def add_for_host(
        self, role: Role, text: str, key: str | None, add: Callable[[], Turn | None]
    ) -> Turn | None:
        """Run the host's own `add`, unless compaction has stored that turn already."""
        with self._writing:
            if self._has_written:
                with self._store.recording() as journal:
                    if turn := archiving.adopt(journal, self._session, role, text, key):
                        return turn
            turn = add()
            self._added.append(hash((role, text)))
            return turn

    def _record(self, notes: list[Note]) -> None:
        store = self._store
        if not os.path.isdir(store.directory):
            return  # Never bring back a directory that was erased.
        with self._writing, store.tolerating("Compacted talk is not stored yet", self._session):
            if not (entries := self.waiting()):
                return
            with store.recording() as journal:
                if journal.paused():
                    return
                self._write(journal, entries)
            for _ in entries:
                self._waiting.popleft()
            nudge(store)

    def _write(self, journal: Journal, entries: list[Entry]) -> None:
        known = archiving.turns_saying(journal, self._session, (each.text for each in entries))
        at = None  # A tool result belongs beside the turn before it, not at the time of writing.
        for entry in entries:
            if not archiving.first_time(journal, f"{self._session}\n{entry.key}"):
                continue
            if added := (mark := hash((entry.role, entry.text))) in self._added:
                self._added.remove(mark)
            if turn := archiving.pair(journal, known[entry.text], entry.role, archived=False):
                at = turn.at
            elif not added:
                self._has_written = True
                journal.put_turn(
                    Turn(
                        id=new_id("turn"),
                        role=entry.role,
                        text=entry.text,
                        at=at or entry.at,
                        session=self._session,
                        speaker=entry.speaker,
                        source=archiving.SOURCE,
                    )
                )
