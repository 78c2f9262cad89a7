"""Talk that waits on disk: how it is made fit to be kept there, and how it is stored at last."""

import time
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import reduce

from voice_context._api.call import Call
from voice_context._api.operations import REQUESTS, Request, checked_arguments
from voice_context._api.parts import Parts
from voice_context._base import limits
from voice_context._base.cleaning import Cleaner
from voice_context._base.errors import Hopeless, InputError, StoreError
from voice_context._base.masking.card_parts import without_parts
from voice_context._base.problems import Problem
from voice_context._base.records import Json
from voice_context._base.text import storable
from voice_context._journal.turns import WITHHELD_SECONDS
from voice_context._memory.identifying import past_heirs
from voice_context._memory.waiting import Waiting as Waiting
from voice_context._memory.waiting import history_marks as history_marks
from voice_context._memory.waiting import history_without as history_without
from voice_context._memory.waiting import read_waiting as read_waiting
from voice_context._memory.waiting import waiting_files as waiting_files

_Talk = Sequence[tuple[str, str]]


def for_the_disk(given: Json, before: _Talk, known: int, cleaner: Cleaner, cards: set[str]) -> Json:
    """A write's arguments as JSON, without the secrets that the journal would not keep either.

    The `cards` that it shows are added to that set, for `without_cards`.
    """
    talk: list[tuple[str, str]] = []

    def turn(role: str, text: str) -> str:
        text = storable(text[: limits.TURN_CHARS + 1])
        if card := cleaner.card_shown_by(role, text, lambda: talk[-limits.TURNS_OF_A_CARD :]):
            cards.add(card)
        talk.append((role, cleaner.turn(role, text, lambda: talk[-limits.TURNS_IN_VIEW :])))
        return talk[-1][1]

    for role, text in before:
        turn(role, text)
    given = {k: v.isoformat() if isinstance(v, datetime) else v for k, v in given.items()}
    if "role" in given:
        given["text"] = turn(given["role"], given["text"])
    for name in given.keys() & {"talk", "messages"}:
        seen = min(known, 2 * limits.TURNS_IN_VIEW)
        messages = given[name][known - seen :]
        given[name] = [m | {"content": turn(m["role"], m["content"])} for m in messages][seen:]
    if "reply" in given:
        given["reply"] = turn("assistant", given["reply"])
    return given


def without_cards(given: Json, cards: Collection[str]) -> Json:
    """A later write can show that this one has part of a card's number."""

    def masked(text: str) -> str:
        return reduce(without_parts, cards, text)

    changed: Json = {name: masked(given[name]) for name in given.keys() & {"text", "reply"}}
    for name in given.keys() & {"talk", "messages"}:
        changed[name] = [each | {"content": masked(each["content"])} for each in given[name]]
    return given | changed


def store_waiting(beside: Parts, waiting: Waiting) -> None:
    """As its call would have, so the gate decides. Doing it again stores nothing twice.

    Raises `Hopeless` if it is too old, and another `StoreError` if it must wait.
    """
    origin = waiting.origin
    if origin.has_database != bool(beside.settings.database):
        place = "with its `database` setting" if origin.has_database else "without a database"
        raise StoreError(f"It is stored once the sidecar runs {place} again.")
    if time.time() - origin.opened_at > WITHHELD_SECONDS:
        raise Hopeless("After a week, nothing shows whether it has been forgotten or erased.")
    writes = [_checked(*each) for each in waiting.writes]
    person, zone = origin.name or origin.person, origin.timezone
    if origin.person.is_anonymous:
        if not (heirs := past_heirs(beside.memory, origin.person, since=origin.opened_at)):
            return  # Its memory has ended with it.
        person, zone = heirs[0][0], heirs[0][1] or zone
    with closing(beside.of(person, zone)) as parts:
        if (parts.memory.last_erased() or 0) >= origin.opened_at:
            return  # Before the store is touched, which would bring back their place.
        call = Call(parts, origin.call, owner=True, is_over=True, opened_at=origin.opened_at)
        for request, given in writes:
            try:
                request.method(call, **given)
            except InputError as error:
                call.report(Problem.NOT_RECORDED.code, str(error))
        # What the call itself reported may have ended with its process.
        call.report(Problem.RECORD_WAITING.code, "it was out of reach, and is back.")


def _checked(method: str, given: Json) -> tuple[Request, Json]:
    with suppress(KeyError, InputError):
        if (request := REQUESTS[method]).manner == "stored":
            return request, checked_arguments(request.method, given)
    raise StoreError("A file in waiting/ holds a write that this version does not know.")
