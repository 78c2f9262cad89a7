"""Puts each message of a host's list into the journal once, in the background.

A list has no ids, and the host may also report the same turns itself, so turns are told apart by
their fingerprints.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from voice_context._base import limits
from voice_context._base.frame import without_frames
from voice_context._base.problems import Problem
from voice_context._base.records import MESSAGE_LIST, Json, Role, Turn
from voice_context._base.text import storable
from voice_context._engines import messages
from voice_context._journal.journal import Journal
from voice_context._journal.turns import FINGERPRINTS_KEPT
from voice_context._journal.values import fingerprint, new_id
from voice_context._language.speech import spoken
from voice_context._memory.gate import Gate, NotRecorded
from voice_context._memory.memory import Memory
from voice_context._memory.writer import Writer

_UNPAIRED_TURNS = 1_000
_LEAD = 2 * limits.TURNS_IN_VIEW  # Those in view are themselves masked by what came before.
OPENING_TURNS = 3  # So many can be the same in two conversations by chance.


@dataclass(frozen=True, slots=True)
class _NewTalk:
    """Turns that are new to this session, and how things stood when they were said."""

    turns: list[Turn]
    at: datetime
    seq: int
    private: bool
    may_be_old: bool = False


def fingerprint_of(turn: Turn) -> bytes:
    return fingerprint(turn.role, turn.text)


def turns_of(
    memory: Memory, session: str, talk: Sequence[Json], earlier: Sequence[Json] = ()
) -> list[list[Turn]]:
    """Those of each message. The `earlier` messages may show that a number is a secret."""
    in_view: deque[tuple[str, str]] = deque(maxlen=limits.TURNS_IN_VIEW)
    lead = [each for each in earlier[-_LEAD:] if each["role"] in ("user", "assistant")]
    found = []
    for message in [*lead, *talk]:
        found.append(turns := [*_turns_in(memory, session, message, list(in_view))])
        in_view.extend((turn.role, turn.text) for turn in turns if turn.speaker is None)
    return found[len(lead) :]


def _turns_in(
    memory: Memory, session: str, message: Json, before: list[tuple[str, str]]
) -> Iterator[Turn]:
    role: Role = "user" if message["role"] == "user" else "assistant"
    speaker = None if message["role"] == role else storable(message["role"][:40])
    if (text := messages.text_of(message)).startswith(messages.SPLIT_CUE):
        return  # It was stored whole when it was split.
    said = [
        (speaker, spoken(text) if message["role"] == "assistant" else text),
        *(("attachment", _describe(part)) for part in messages.attachments(message)),
        *(
            ("tool call", messages.describe_tool_call(call))
            for call in messages.tool_calls_of(message)
        ),
    ]
    for speaker, whole in said:
        # Mask before cutting: half of a key is no longer recognised as one.
        clean, whole = memory.cleaner, without_frames(storable(whole)).strip()
        whole = clean.masked(whole) if speaker else clean.turn(role, whole, before.copy)
        for start in range(0, len(whole), limits.TURN_CHARS):
            yield Turn(
                id=new_id("turn"),
                role=role,
                text=whole[start : start + limits.TURN_CHARS],
                at=memory.clock(),
                session=session,
                speaker=speaker,
                source=MESSAGE_LIST,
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
        rest = [*map(messages.describe_tool_call, messages.tool_calls_of(message))]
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


class Transcript:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._memory, self._session = gate, gate.memory, gate.session or ""
        self._looking = threading.Lock()  # Never held while writing.
        self._given: list[int] = []
        self._returned: list[int] | None = None
        self._seen: dict[int, None] = {}
        self._before: _NewTalk | None = None
        self._request: _NewTalk | None = None
        """The user's last words wait for the next list: they may be a guess at a transcript."""
        self._waiting: deque[_NewTalk] = deque()
        self._writing = threading.Lock()  # Between the host's turns and ours.
        self._from_host: deque[tuple[bytes, Turn | None]] = deque(maxlen=_UNPAIRED_TURNS)
        self._from_list: deque[tuple[bytes, Turn | None]] = deque(maxlen=_UNPAIRED_TURNS)

    def observe(self, entries: list[object]) -> None:
        keys, talk = _keyed(entries)
        with self._looking, self._memory.store.snapshot() as journal:
            at, seq = self._memory.clock(), journal.events.last_seq()
            now = _NewTalk([], at, seq, self._gate.was_paused(journal))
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
                self._waiting.append(self._new_talk([new.pop(0)], talk, before))
            private = self._gate.was_paused(journal, before.seq)
            bulk = len(new) > OPENING_TURNS
            asks = new and new[-1] is talk[-1] and new[-1]["role"] == "user"
            # Whether the last of a long run is old too can only be judged with the rest.
            if asks and (private or not bulk):
                self._request = self._new_talk([new.pop()], talk, now)
            if new:
                state = replace(now, private=private, may_be_old=bulk or not end)
                self._waiting.append(self._new_talk(new, talk, state))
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

    def unwritten(self) -> list[_NewTalk]:
        """Ask before taking a snapshot, so that talk being written is in one or the other."""
        return [*filter(None, [*self._waiting.copy(), self._request])]

    def gone_and_stored(
        self, journal: Journal, turns: list[Turn], unwritten: list[_NewTalk]
    ) -> tuple[set[bytes], set[bytes]]:
        """Of these turns' fingerprints: those forgotten or reset, and those in this session."""
        last_seen = journal.turns.last_with(map(fingerprint_of, turns))
        gone = {each for each, (row, _) in last_seen.items() if row <= journal.state.talk_floor}
        for talk in unwritten:
            if journal.events.any_after(talk.seq, "reset"):
                gone.update(map(fingerprint_of, talk.turns))
        return gone, {each for each, (_, session) in last_seen.items() if session == self._session}

    def add_turn(self, given: Turn, key: bytes | None) -> Turn | None:
        """The host's own record of a turn, unless its list has brought that turn already."""
        store, writer = self._memory.store, Writer(self._memory, self._gate)
        said = fingerprint_of(given)
        with self._writing:
            with store.snapshot() as journal:
                is_repeat = key and journal.keyed(key)
            for ours in filter(None, [] if is_repeat else _take(self._from_list, said)):
                with self._gate.transaction(given.at) as journal:
                    journal.turns.set_details(replace(given, id=ours.id))
                    if (turn := journal.turns.get(ours.id)) and key:
                        journal.remember_key(key, turn.id)
                    return turn
            turn = None
            with suppress(NotRecorded):
                turn = writer.add_turn(given, key)
            if not is_repeat:  # Also if it was kept out, or the list would bring it in.
                self._from_host.append((said, turn))
            return turn

    def new_in(self, history: list[Json]) -> list[Turn]:
        """Of messages that a host adds as context: the person's, after the last that is known."""
        talk = _keyed([*history])[1]
        turns = [turn for each in turns_of(self._memory, self._session, talk) for turn in each]
        with self._memory.store.snapshot() as journal:
            known = journal.turns.last_with(map(fingerprint_of, turns))
        end = max(
            (n for n, turn in enumerate(turns, 1) if fingerprint_of(turn) in known), default=0
        )
        return [turn for turn in turns[end:] if turn.role == "user" and turn.speaker is None]

    def _new_talk(self, new: list[Json], talk: list[Json], state: _NewTalk) -> _NewTalk:
        start = next(place for place in reversed(range(len(talk))) if talk[place] is new[0])
        said = turns_of(self._memory, self._session, new, talk[:start])
        return replace(state, turns=[turn for each in said for turn in each])

    def _remember(self, keys: list[int]) -> None:
        self._seen |= dict.fromkeys(keys)
        if len(self._seen) > 2 * FINGERPRINTS_KEPT + len(keys):
            self._seen = dict.fromkeys([*list(self._seen)[-FINGERPRINTS_KEPT:], *keys])

    def _release(self) -> None:
        if self._request:
            self._waiting.append(self._request)
            self._request = None

    def _write_soon(self) -> None:
        if self._waiting:
            self._memory.activity.later(self._record)

    def _record(self) -> None:
        memory = self._memory
        with self._writing, self._gate.tolerating(Problem.RECORD_WAITING):
            while self._waiting:
                from_host = self._from_host.copy()  # Pairs count only once they are committed.
                with memory.store.transaction() as journal:
                    written = self._write(journal, self._waiting[0], from_host)
                self._waiting.popleft()
                self._from_host = from_host
                self._from_list.extend((fingerprint_of(turn), turn) for turn in written)
                memory.talk_changed(len(written))

    def _write(
        self, journal: Journal, talk: _NewTalk, from_host: deque[tuple[bytes, Turn | None]]
    ) -> list[Turn]:
        was_reset = journal.events.any_after(talk.seq, "reset")
        is_refused = talk.private or self._gate.refusal(journal, talk.at, despite_pause=True)
        added = {each for each, _ in from_host}
        old = _known(journal, talk.turns, added) if talk.may_be_old else set()
        written, at = [], None  # A tool result belongs beside the turn before it.
        for turn in talk.turns:
            if theirs := _take(from_host, fingerprint_of(turn)):
                at = theirs[0] and theirs[0].at
            elif not (is_refused or turn.id in old):
                turn, is_spoken = replace(turn, at=at or turn.at), turn.speaker is None
                if was_reset:
                    _put_before_reset(journal, turn, spoken=is_spoken)
                else:
                    journal.turns.add(turn, spoken=is_spoken)
                written.append(turn)
        return written


def _known(journal: Journal, turns: list[Turn], added: set[bytes]) -> set[str]:
    """The ids of those that were carried over from earlier talk, or have been forgotten."""
    places = [place for place, turn in enumerate(turns) if turn.speaker is None]
    count = carried_over(journal, [fingerprint_of(turns[place]) for place in places])
    # What the host has just added is stored but not old, and nor are the tool calls among it.
    end = max((n + 1 for n in places[:count] if fingerprint_of(turns[n]) not in added), default=0)
    last_seen = journal.turns.last_with(map(fingerprint_of, turns))
    forgotten = {each for each, (row, _) in last_seen.items() if not row}
    return {turn.id for n, turn in enumerate(turns) if n < end or fingerprint_of(turn) in forgotten}


def carried_over(journal: Journal, fingerprints: list[bytes]) -> int:
    """How many of a list's first spoken turns take up where stored conversations ended."""
    talks = journal.turns.spoken_fingerprints()
    known = {each for talk in talks for each in talk}
    # Passing over the rest, such as what was said while paused.
    places = [place for place, each in enumerate(fingerprints) if each in known]
    ours = [fingerprints[place] for place in places]
    if len(ours) > OPENING_TURNS and any(b"".join(ours) in b"".join(t) for t in talks):
        return places[-1] + 1
    ending = defaultdict(list)
    for talk in talks:
        ending[talk[-1]].append(talk)
    done, starts = 0, [0]  # A list may have been through several sessions.
    for end, each in enumerate(ours, 1):
        if any(
            talk[start - end :] == ours[start:end]
            and (end - start > OPENING_TURNS or places[start] == (start and places[start - 1] + 1))
            for talk in ending[each]
            for start in starts
        ):
            done = places[end - 1] + 1
            starts.append(end)
    return done


def _put_before_reset(journal: Journal, turn: Turn, *, spoken: bool) -> None:
    """Only possible while no turn has followed the reset; else it counts as forgotten."""
    if journal.turns.last_row() > journal.state.talk_floor:
        journal.turns.add_fingerprint(turn, spoken=spoken)
    else:
        journal.turns.add(turn, spoken=spoken)
        journal.turns.set_aside()
