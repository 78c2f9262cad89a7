"""The whole state as lines: the pending action, the roster and earlier talk, sharing one budget."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from weakref import WeakKeyDictionary

from voice_context._base.agent_status import current_statuses
from voice_context._base.frame import CLOCK, framed
from voice_context._base.records import Item, Turn
from voice_context._base.text import count_tokens
from voice_context._base.times import day_and_time, local
from voice_context._recall.day import Day, Entry
from voice_context._recall.recall import Recall
from voice_context._summaries.lines import EarlierTalk, line_of
from voice_context._voice import sentences
from voice_context._voice.roster import Detail, Roster, listed
from voice_context._voice.sentences import tokens_in

FRAME_TOKENS = count_tokens(framed([]))

_ITEM_TOKENS = 300  # Up to here, items come before any talk.
_CLOCK_TOKENS = 16
_HINT_TOKENS = 100
_REDIAL = timedelta(seconds=30)

_rosters: WeakKeyDictionary[Day, dict[object, Roster]] = WeakKeyDictionary()


class Briefer:
    """One for each session, since it may not quote the talk of other live ones."""

    def __init__(self, recall: Recall, session: str) -> None:
        self._recall, self._memory, self._session = recall, recall.memory, session
        settings = self._memory.settings
        self.briefing_tokens = self._block_tokens = settings.full_tokens()
        self.connected_at = self._memory.clock()
        self._others = self._awaited = set[str]()
        """The other live sessions, as of the last that was composed and the last that was sent."""
        self._talk: tuple[object, list[str]] | None = None

    def briefing(self, day: Day, now: datetime) -> list[str]:
        return self._compose("briefing", day, now, self.briefing_tokens - FRAME_TOKENS)[0]

    def refresh(self, day: Day, now: datetime, endings: list[str]) -> tuple[list[str], list[Item]]:
        """The lines, and the items that they name."""
        return self._compose("refresh", day, now, self.briefing_tokens - FRAME_TOKENS, endings)

    def block(self, day: Day, now: datetime, about: str | None) -> list[str]:
        """What changes from turn to turn comes last, and has room set aside for it."""
        room, hint = self._block_tokens - FRAME_TOKENS, list[str]()
        with self._memory.activity.tolerating("A reference was not resolved", self._session):
            if about:
                match = self._recall.resolve(about, day=day, wait_for_model=False)
                meant = [each.item for each in match.entries[: match.chosen] if not each.set_aside]
                hint = sentences.meant(meant, now, min(_HINT_TOKENS, room - 60)) if meant else []
        room -= max(tokens_in(hint), _HINT_TOKENS if room > 4 * _HINT_TOKENS else 0)
        return self._compose("block", day, now, room)[0] + hint

    def delivered(self) -> None:
        self._awaited = self._others

    def has_missed_talk(self) -> bool:
        """Whether a call that was still open at the briefing has ended, as after a redial."""
        if not (self._awaited and (seconds := self._memory.settings.handover_seconds)):
            return False
        since = self._memory.clock() - timedelta(seconds=seconds)
        with self._memory.store.snapshot() as journal:
            live = self._memory.activity.live_sessions(journal)
            last = [turn for id in self._awaited - live for turn in journal.turns.closing(id, 1)]
        # One that went on after this call began ran beside it, and is no earlier talk.
        if any(since <= turn.at <= self.connected_at + _REDIAL for turn in last):
            return True
        self._awaited = self._awaited & live
        return False

    def _compose(
        self, kind: str, day: Day, now: datetime, room: int, endings: Sequence[str] = ()
    ) -> tuple[list[str], list[Item]]:
        lead = _pending(day, now, room, steady=kind == "block")
        for ending in reversed(endings[:6]):
            lead = [ending, *lead] if tokens_in([ending, *lead]) <= room * 2 // 3 else lead
        with self._memory.store.snapshot() as journal:
            self._others = self._memory.activity.live_sessions(journal) - {self._session}
            own_talk = (self._session, self.connected_at) if kind == "block" else None
            last_row = journal.turns.last_row(until=own_talk)
            talk_version = (journal.state.generation, last_row, self._others)
        roster, pending = self._roster_of(day, now), day.window.pending
        if not pending and (roster.tokens(Detail.NAME, 1) or day.window.notes):
            lead.append("Nothing is pending.")
        room -= tokens_in(lead) + _CLOCK_TOKENS
        notes, noted = _notes(day, now, room - roster.tokens(Detail.SHORT, room // 2))
        notes += _agents(day, now, min(room - tokens_in(notes), room // 4))
        room -= tokens_in(notes)

        needed = max(roster.tokens(Detail.REMARK, room), roster.tokens(Detail.WHOLE, _ITEM_TOKENS))
        spare = max(room - needed, (room - _ITEM_TOKENS) // 5)
        if kind != "briefing":  # It comes again and again, so it does not fill all the room.
            spare = min(spare, _ITEM_TOKENS) // 25 * 25
        talk = self._earlier_talk(kind, now, spare, talk_version) if last_row else []
        lines, named = roster.fitted(room - tokens_in(talk))
        if not lines and roster.tokens(Detail.NAME, 1):
            lines = [sentences.MORE]
        clock = [f"{CLOCK} {day_and_time(now, now)}."] if named or notes or talk else []
        return lead + notes + lines + talk + clock, [*day.window.waiting, *noted, *named]

    def _roster_of(self, day: Day, now: datetime) -> Roster:
        """The person's calls share one, unless one of them may not quote another's remarks."""
        sessions = frozenset(turn.session for entry in day.entries for turn in entry.remarks)
        quotable = (
            sessions - self._others if self._memory.settings.handover_seconds else frozenset()
        )
        key, rosters = (local(now, now).date(), quotable), _rosters.setdefault(day, {})
        if key not in rosters:
            rosters[key] = _new_roster(day, now, quotable)
        return rosters[key]

    def _earlier_talk(self, kind: str, now: datetime, room: int, version: object) -> list[str]:
        from voice_context._voice import handover  # Slow to load, and writers never need it.

        if not (seconds := self._memory.settings.handover_seconds):
            return []
        # Condensing is the costly part, and this is asked on every turn, or until it is sent.
        key = (kind, room, self.connected_at, version)
        if self._talk and self._talk[0] == key:
            return self._talk[1]
        # A host that builds each prompt has this call's own talk in it already.
        with self._memory.store.snapshot() as journal:
            is_resumed = journal.turns.any_before(self._session, self.connected_at)
            hidden, start = self._others, now
            if kind == "block":
                hidden = hidden if is_resumed else hidden | {self._session}
                start = min(now, self.connected_at)
            since = start - timedelta(seconds=seconds)
            last = journal.turns.last_talk(hidden, since, now, handover.TURNS)
        past = EarlierTalk(self._memory).for_briefing(hidden, {turn.id for turn in last})
        if kind == "refresh":
            # The last turns are still in the model's window, but may undo an earlier decision.
            past, last = past and [*past, *map(line_of, last)], []
        last = [t for t in last if t.session != self._session or t.at < self.connected_at]
        self._talk = key, handover.earlier_talk(past, last, now, room)
        return self._talk[1]


def _new_roster(day: Day, now: datetime, quotable: frozenset[str]) -> Roster:
    from voice_context._voice.handover import without_farewells

    reset_at = day.reset_at  # The roster must not keep its day alive.

    def remarks(entry: Entry) -> list[Turn]:
        return [
            replace(turn, text=text)
            for turn in entry.remarks
            if turn.session in quotable and not (reset_at and turn.at <= reset_at)
            if (text := without_farewells(turn.text))
        ]

    entries = listed(day, now)
    unlisted = max(sum(day.window.totals.values()) - len(day.entries), 0)
    total = len(entries) + unlisted * (not any(entry.set_aside for entry in day.entries))
    return Roster(entries, total, now, remarks)


def _pending(day: Day, now: datetime, room: int, *, steady: bool) -> list[str]:
    """All that waits for the person, if need be in few words; else the most pressing."""
    waiting, widths = day.window.waiting, (*sentences.WIDTHS, 25, 12, 7)

    def lines(count: int, width: int) -> list[str]:
        told = [sentences.described(each, now, width, steady=steady) for each in waiting[:count]]
        if rest := len(waiting) - count:
            told.append(f"{rest} more are pending: call recent_context.")
        return told

    for count in range(min(len(waiting), 12), 0, -1):
        most = min(room - _CLOCK_TOKENS, max(150, min(70 * count, room // 2)))
        tried = widths if count == 1 else sentences.WIDTHS
        if fitting := sentences.widest(partial(lines, count), most, tried):
            return fitting
    return []


def _agents(day: Day, now: datetime, room: int) -> list[str]:
    """One that has finished is told by its result."""
    statuses = [s for s in current_statuses(day.window.agents, now) if s.state != "finished"][:6]

    def lines(count: int, width: int) -> list[str]:
        return [sentences.agent_line(status, now, width) for status in statuses[:count]]

    fitting = (sentences.widest(partial(lines, n), room) for n in range(len(statuses), 0, -1))
    return next(filter(None, fitting), [])


def _notes(day: Day, now: datetime, room: int) -> tuple[list[str], Sequence[Item]]:
    """All of them, shortened if need be; else the newest, and a count of the rest."""
    notes = day.window.notes

    def lines(kept: Sequence[Item], width: int) -> list[str]:
        return [sentences.standing_note(note, now, width) for note in kept]

    whole = sentences.widest(partial(lines, notes), room) if len(notes) < room / 10 else []
    if whole or not notes:
        return whole, notes
    count, spare = 0, room - _CLOCK_TOKENS
    while count < len(notes) and (spare := spare - tokens_in(lines([notes[-1 - count]], 50))) >= 0:
        count += 1
    kept = notes[len(notes) - count :]
    cue = f"{len(notes) - count} older notes not listed: call recent_context."
    return lines(kept, 50) + ([cue] if room >= _CLOCK_TOKENS else []), kept
