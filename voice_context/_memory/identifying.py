"""Gives an anonymous call to a person. It may be live in any process that shares the place.

Such a call is a person of its own, whose key is made from the call's id. Its records are copied to
the real person, whose key is written into its journal as the heir, and it is emptied. The call
finds that key at its next read or write, and moves there.
"""

import threading
import time
from contextlib import closing, suppress

from voice_context._base.errors import InputError
from voice_context._base.person import PersonKey
from voice_context._journal.journal import Journal
from voice_context._journal.turns import WITHHELD_SECONDS
from voice_context._memory.forgetting import EVERYTHING, forget
from voice_context._memory.gate import Gate, NotRecorded
from voice_context._memory.memory import Memory
from voice_context._memory.rivals import in_place_of

_ARRIVAL_SECONDS = 1.5

# Each holds one connection to the database while it needs a second.
_at_once = threading.Semaphore(3)


def find_and_hand_over(session: str, to: Memory, zone: str | None) -> int:
    """For a call on any sidecar. One that has just connected may not have said so yet."""
    deadline = time.monotonic() + _ARRIVAL_SECONDS
    while True:
        for is_a_backends in (True, False):
            key = PersonKey.of_anonymous(session, is_a_backends=is_a_backends)
            with closing(to.of(key)) as anonymous:
                with anonymous.store.snapshot() as journal:
                    is_there = journal.events.last_seq() or anonymous.activity.live_sessions(
                        journal
                    )
                if is_there:
                    return hand_over(anonymous, session, to, zone)
        with to.store.snapshot() as journal:
            if session in to.activity.live_sessions(journal) or journal.turns.count(session):
                return 0  # A repeat.
        if time.monotonic() > deadline:
            raise InputError(
                "There is no anonymous call with that id. Give the id that the call was opened "
                "with, while it lasts or just after."
            )
        time.sleep(0.05)


def hand_over(anonymous: Memory, session: str, to: Memory, zone: str | None = None) -> int:
    """Returns how many records moved. Doing it again is harmless, so a crash loses nothing."""
    anonymous.activity.flush()
    moved = 0
    with _at_once, anonymous.store.transaction() as source:
        if heir := heir_of(source):  # What is there now is from a later connection.
            if heir[0] != to.person:
                raise InputError("That call has already been identified as someone else's.")
            return 0
        with suppress(NotRecorded), Gate(to, session).transaction(publishing=True) as target:
            moved = _copy(source, target)
        source.state.heir = heirs = f"{to.person.hex()} {zone or ''}"
        source.state.erased_at = time.time()  # The call's next write or read then follows.
    now = time.time()
    to.commons.mark(_mark_of(anonymous.person), f"{now} {heirs}", now + WITHHELD_SECONDS)
    forget(anonymous, EVERYTHING)
    to.talk_changed(moved)
    return moved


def heir_of(journal: Journal) -> tuple[PersonKey, str | None] | None:
    """With their time zone, if that was given."""
    return None if journal.state.heir is None else _heir_in(journal.state.heir)


def past_heirs(
    beside: Memory, call: PersonKey, since: float = 0
) -> list[tuple[PersonKey, str | None]]:
    """Those who were given a call with that id, in order. This outlasts the call's own memory."""
    marks = (each.partition(" ") for each in sorted(beside.commons.marks(_mark_of(call))))
    return [_heir_in(heir) for at, _, heir in marks if float(at) >= since]


def _mark_of(call: PersonKey) -> str:
    return f"heir {call.hex()}"


def _heir_in(text: str) -> tuple[PersonKey, str | None]:
    person, _, zone = text.partition(" ")
    return PersonKey.fromhex(person), zone or None


def _copy(source: Journal, target: Journal) -> int:
    turns = list(source.turns.everything())
    there = target.turns.these([turn.id for turn in turns])
    new = [turn for turn in turns if turn.id not in there]
    for turn in new:
        target.turns.add(turn)
    items = [each for each in source.items.everything() if not target.items.get(each[0].id)]
    for item, _, text in items:
        if item.type == "note" and item.status == "active":
            in_place_of(target, item, is_dated=True)
        else:
            target.items.put(item, text)
        target.touch(item.at)
    for key, record in list(source.write_keys()):
        target.remember_key(key, record)
    for event in list(source.events.without_record()):
        if event.kind in ("injection", "tool_call", "problem"):
            target.events.add(event.kind, event.at, event.data)
    return len(new) + len(items)
