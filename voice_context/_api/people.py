"""Everyone in one directory or database, as an operator sees them. Looking stores nothing."""

import heapq
import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from voice_context._api.call_views import why_blank
from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.views import PAGE_SIZE, paging
from voice_context._base.errors import StoreDamaged, StoreError
from voice_context._base.names import finder, folded, nearest, spelt_out
from voice_context._base.person import PersonKey
from voice_context._base.problems import Problem
from voice_context._base.records import Json
from voice_context._base.times import from_epoch, iso
from voice_context._db.backend import Backend
from voice_context._db.folders import SIGNAL_FILE
from voice_context._db.sqlite import SQLite
from voice_context._journal.glances import Glance, Reported, glance, glances_in_postgres
from voice_context._memory.activity import is_held
from voice_context._memory.memory import Memory

_AT_ONCE_IN_A_DATABASE, _AT_ONCE_IN_A_DIRECTORY = 1_000, 10
_REST_SECONDS = 2
_REST_FOR_WORK = 10  # However many people there are, going round takes a tenth of the time.
_FILE_TIME_SECONDS = 2  # Two writes within so long may leave a file with the same time.
_SIMILAR = 5
_DAY = 86_400
_ID = re.compile("[0-9a-f]{8,32}")
_SENTENCES = {each.code: each.value or "The app reported a problem" for each in Problem}


class _Known(NamedTuple):
    glance: Glance
    folded: str
    signalled: float | None = None
    """In a directory: when their journal had last said that it changed."""


class Census:
    """What was last read of each person, so that all can be sorted and searched.

    Names are stored only with their own records, so there is no index to ask: this goes round
    everyone, a few at a time. Whoever is shown is read again first. Use it on one thread at a time.
    """

    def __init__(self, context: VoiceContext) -> None:
        self._memory = parts_of(context).memory.of(PersonKey.of(None))
        self._known: dict[PersonKey, _Known] = {}
        self._due: list[PersonKey] = []
        self._has_gone_round = False
        self._worked = self._rests_until = 0.0

    def go_round(self, seconds: float) -> None:
        """Carry on for about that long, if a round is under way or due."""
        began, commons = time.monotonic(), self._memory.commons
        if not self._due:
            if began < self._rests_until:
                return
            self._due = [*commons.people(anonymous=False), *commons.people(anonymous=True)]
            self._known = {key: self._known[key] for key in self._due if key in self._known}
            self._worked = 0
        in_database = self._memory.settings.database
        step = _AT_ONCE_IN_A_DATABASE if in_database else _AT_ONCE_IN_A_DIRECTORY
        while self._due:
            self._read(self._due[-step:], closely=False)
            del self._due[-step:]
            if time.monotonic() - began >= seconds:
                break
        self._worked += time.monotonic() - began
        if not self._due:
            # The first round of a directory opens every journal, and later ones hardly any.
            earned = _REST_FOR_WORK * self._worked if self._has_gone_round else 0
            self._rests_until = time.monotonic() + max(_REST_SECONDS, earned)
            self._has_gone_round = True

    def listing(self, search: str = "", page: int = 1, calling: Collection[str] = ()) -> Json:
        """Those on a call first, then the most recent. A page past the end gives the last one.

        A journal may lack its name, which is then known if it is `search` or among those `calling`.
        """
        search = search if search.strip() else ""
        names = {PersonKey.of(name): name for name in filter(None, [search, *calling])}
        # These need not wait for the round, which among very many people takes a while.
        self._read([key for key in names if not self._is_live(key)], closely=False)
        found = self._found(self._known, search, names)
        reply = paging(len(found), page)
        shown = heapq.nlargest(reply["page"] * PAGE_SIZE, found, self._rank)
        shown = shown[(reply["page"] - 1) * PAGE_SIZE :]
        self._read(shown, closely=True)
        still = sorted(self._found(shown, search, names), key=self._rank, reverse=True)
        live = list(filter(self._is_live, self._known))
        anonymous = sum(key.is_anonymous for key in live)
        return reply | {
            "total": len(found) - len(shown) + len(still),
            "entries": [self._entry(key, names.get(key)) for key in still],
            "live": len(live) - anonymous,
            "live_anonymous": anonymous,
            **self._progress(),
        }

    def similar(self, name: str) -> Json:
        """Those who may have been meant by a name under which nothing is stored."""
        best = nearest(name, {each.folded for each in self._known.values()} - {""}, _SIMILAR)
        keys = [key for key, each in self._known.items() if each.folded in best]
        keys = sorted(keys, key=lambda key: best.index(self._known[key].folded))[:_SIMILAR]
        self._read(keys, closely=True)
        entries = [self._entry(key) for key in keys if key in self._known]
        others = [each for each in entries if each["person"] not in (None, name)]
        return {"entries": others, **self._progress()}

    def by_id(self, after: str, limit: int) -> Json:
        """Those whose ids follow `after`: an order that holds while a program turns the pages."""
        everyone = self._memory.commons.people(anonymous=False)
        following = heapq.nsmallest(limit + 1, (key for key in everyone if key.hex() > after))
        self._read(keys := following[:limit], closely=True)
        return {
            "people": [self._entry(key) for key in keys if key in self._known],
            "next": keys[-1].hex() if following[limit:] else None,
        }

    def _progress(self) -> Json:
        unread = 0 if self._has_gone_round else len(self._due)
        return {"unread": unread, "is_going_round": bool(self._due)}

    def _found(
        self, among: Iterable[PersonKey], search: str, names: dict[PersonKey, str]
    ) -> list[PersonKey]:
        has_it, id = finder(search), _ID.fullmatch(search.strip().lower())
        return [
            key
            for key in among
            if (known := self._known.get(key)) and not key.is_anonymous
            if has_it(known.folded or folded(names.get(key, "")))
            or (id and key.hex().startswith(id[0]))
        ]

    def _is_live(self, key: PersonKey) -> bool:
        return key in self._known and bool(_live_calls(self._known[key].glance))

    def _rank(self, key: PersonKey) -> tuple[bool, float, PersonKey]:
        return self._is_live(key), self._known[key].glance.last_at or 0, key

    def _entry(self, key: PersonKey, name: str | None = None) -> Json:
        seen = self._known[key].glance
        name, live = seen.name or name, _live_calls(seen)
        calls = live or ({seen.last_call} if seen.last_call else set())
        refused = (seen.last_call, Problem.CALL_REFUSED.code)  # Perhaps beside live ones.
        problems = dict.fromkeys(
            (each.code, why_blank({"message": each.message}) or each.message)
            for each in _unexpired(self._memory, seen.problems)
            if each.session in calls or (each.session, each.code) == refused or seen.last_at is None
        )
        return {
            "id": key.hex(),
            "person": name and re.sub("[\ud800-\udfff]", "\ufffd", name),
            "label": name and spelt_out(name),
            "ts": iso(from_epoch(seen.last_at)) if seen.last_at else None,
            "live": bool(live),
            "problems": [{"code": code, "message": message} for code, message in problems],
        }

    def _read(self, people: Sequence[PersonKey], *, closely: bool) -> None:
        if not self._memory.settings.database:
            for key in people:
                self._read_folder(key)
        elif people:
            with self._memory.store.backend.read() as tx:
                glances = glances_in_postgres(tx, people, closely=closely)
            for key, seen in zip(people, glances, strict=True):
                self._keep(key, seen)

    def _read_folder(self, key: PersonKey) -> None:
        """Always closely: opening the journal is what costs, so that is done once for a change."""
        folder, signalled = self._memory.root / key.folder, None
        with suppress(OSError):
            changed = os.stat(folder / SIGNAL_FILE).st_mtime
            signalled = changed if time.time() - changed > _FILE_TIME_SECONDS else None
        if signalled and key in self._known and self._known[key].signalled == signalled:
            return
        try:
            with closing(SQLite(folder)) as journal:
                self._keep(key, _glance_at(journal, closely=True), signalled)
        except StoreError as error:  # One damaged journal must not hide the rest.
            fault, now = Problem.STORE_FAULT, self._memory.clock().timestamp()
            problem = Reported(now, None, fault.code, fault.because(str(error)))
            self._keep(key, Glance(problems=(problem,)))

    def _keep(self, key: PersonKey, seen: Glance | None, signalled: float | None = None) -> None:
        if seen is None:
            self._known.pop(key, None)
        else:
            self._known[key] = _Known(seen, folded(seen.name or ""), signalled)


def anonymous_problems(context: VoiceContext) -> list[Json]:
    """Of the last day. Anonymous calls leave theirs in the owner's log, outside any call.

    A cause can quote the owner or a stranger, so each is given only in our own fixed words.
    """
    memory, last = parts_of(context).memory, dict[str, float]()
    with suppress(StoreDamaged):
        seen = _glance_at(memory.store.backend, closely=True) or Glance()
        for each in _unexpired(memory, seen.problems):
            is_recent = memory.clock().timestamp() - each.at < _DAY
            if each.session is None and each.code in _SENTENCES and is_recent:
                last.setdefault(each.code, each.at)
    return [
        {"code": code, "message": _SENTENCES[code], "ts": iso(from_epoch(at))}
        for code, at in last.items()
    ]


def is_a_stranger(context: VoiceContext) -> bool:
    """Whether it names a person of whom nothing is stored. Not if the store cannot say."""
    memory = parts_of(context).memory
    with suppress(StoreError):
        return any(memory.person) and _glance_at(memory.store.backend, closely=False) is None
    return False


def _glance_at(journal: Backend, *, closely: bool) -> Glance | None:
    if not journal.exists():
        return None
    with journal.read() as tx:
        return glance(tx, closely=closely)


def _unexpired(memory: Memory, problems: Iterable[Reported]) -> list[Reported]:
    """Retention reaches those who are away only once an hour."""
    days, now = memory.settings.retention_days, memory.clock().timestamp()
    return [each for each in problems if days is None or now - each.at < days * _DAY]


def _live_calls(seen: Glance) -> set[str]:
    return {lease.session for lease in seen.leases if is_held(lease)}
