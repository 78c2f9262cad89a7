"""Reaches the memories that nobody opens: people who do not come back, and abandoned calls."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from voice_context._base.background import unhurried
from voice_context._base.errors import InputError, StoreDown, StoreError
from voice_context._base.person import PersonKey
from voice_context._base.recent import Recent
from voice_context._base.settings import load_settings
from voice_context._memory.memory import Memory
from voice_context._memory.retention import with_retention

_ABANDONED_SECONDS = 120  # Longer than a lease, which a busy store may renew late.
_HOUR = 3_600

_swept: Recent[object, float] = Recent()

log = logging.getLogger("voice_context")


def sweep_now_and_then(memory: Memory) -> None:
    """In the background, for a program without a sidecar. Only if it can have left such work."""
    if memory.settings.retention_days or memory.person.is_anonymous:
        place = (memory.settings.database or memory.root, memory.settings.retention_days)
        if _swept.get(place) != (hour := memory.clock().timestamp() // _HOUR):
            _swept[place] = hour
            unhurried.submit(partial(sweep, memory, threading.Event()))


def sweep(memory: Memory, stop: threading.Event, *, is_forced: bool = False) -> None:
    """Of all the processes that share a place, one applies retention in each hour."""
    try:
        _sweep(memory, stop, is_forced)
    except StoreError as error:
        log.debug("The sweep must wait: %s", error)  # The calls report an outage.


def _sweep(memory: Memory, stop: threading.Event, is_forced: bool) -> None:
    def for_each(look: Callable[[PersonKey], None], *, anonymous: bool) -> None:
        for person in memory.commons.people(anonymous=anonymous):
            try:
                if not stop.is_set():
                    look(person)
            except StoreDown:
                raise
            except StoreError as error:  # One damaged journal must not keep the rest.
                log.warning("A memory could not be swept: %s", error)

    for_each(partial(erase_if_over, memory, for_seconds=_ABANDONED_SECONDS), anonymous=True)
    if (days := memory.settings.retention_days) is None:
        return
    # One that was given for a single person says nothing of how long others are to be kept.
    is_for_all = not any(memory.person) or days == _days_of_the_place(memory)
    turn = f"{memory.clock().timestamp() // _HOUR:.0f} {days} {is_for_all}"
    if memory.commons.mark("swept", turn, time.time() + _HOUR) or is_forced:
        memory.tidy()
        trusts_clock = not any(memory.person) and _has_a_steady_clock(memory)
        for_each(partial(_expire, memory, days, is_for_all, trusts_clock), anonymous=False)


def erase_if_over(beside: Memory, call: PersonKey, for_seconds: float | None = None) -> None:
    """An anonymous call's memory. Nothing in it needs to outlast it, so its place is removed."""
    with closing(beside.of(call)) as memory:
        with memory.store.snapshot() as journal:
            quiet = memory.clock().timestamp() - journal.events.last_at()
            if memory.activity.live_sessions(journal) or (for_seconds and quiet < for_seconds):
                return
        if not memory.store.backend.is_erased():
            memory.store.backend.destroy()


def _days_of_the_place(memory: Memory) -> float | None:
    with suppress(InputError):  # An argument may have outranked a bad setting.
        return load_settings(memory.root, {}).retention_days
    return None


def _has_a_steady_clock(memory: Memory) -> bool:
    """Then someone who has been away for years is not taken for a sign that the clock jumped."""
    with memory.store.transaction() as journal:
        return abs(journal.now - (journal.state.trusted_at or 0)) < _HOUR


def _expire(
    beside: Memory, days: float, is_for_all: bool, trusts_clock: bool, person: PersonKey
) -> None:
    if not is_for_all:
        with closing(beside.of(person)) as memory, memory.store.snapshot() as journal:
            if (theirs := journal.state.retention_days) is None:
                return
        days = max(days, theirs)
    with closing(with_retention(beside.of(person), days)) as memory:
        memory.tidy(trusts_clock=trusts_clock)
