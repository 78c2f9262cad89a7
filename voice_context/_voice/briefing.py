"""The whole state as lines: the pending action, notes, the roster and talk, sharing one budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from weakref import WeakKeyDictionary

from voice_context._base.agent_status import current_statuses
from voice_context._base.frame import CLOCK, framed
from voice_context._base.problems import Problem
from voice_context._base.records import Item, Turn
from voice_context._base.times import day_and_time, local
from voice_context._memory.activity import still_talking
from voice_context._memory.gate import Gate
from voice_context._recall.day import Day, Entry
from voice_context._recall.recall import Recall
from voice_context._recall.scope import Scope
from voice_context._summaries.lines import EarlierTalk, lines_among, only, unnoted
from voice_context._voice import recalled, sentences
from voice_context._voice.notes import fitted_notes
from voice_context._voice.quotes import sentences_in
from voice_context._voice.roster import Detail, Roster, listed
from voice_context._voice.sentences import tokens_in

FRAME_TOKENS = tokens_in([framed([])])

_ITEM_TOKENS = 300  # Up to here, items come before any talk.
_CLOCK_TOKENS = 14
_HINT_TOKENS = 130
_RECALL_SHARES = (0.2, 0.35)  # Of a block, as the items leave less room or more.
_REDIAL = timedelta(seconds=30)
_TELLING_CHARS = 30  # A shorter text in the host's prompt may be the same as a turn by chance.

_rosters: WeakKeyDictionary[Day, dict[object, Roster]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Composed:
    lines: list[str]
    named: Sequence[Item] = ()
    shown: frozenset[str] = frozenset()
    """The ids of the items that it gives in full, and the sentences that it quotes."""


class Briefer:
    """One for each session, since it may not quote the talk of other live ones."""

    def __init__(self, recall: Recall, gate: Gate) -> None:
        self._recall, self._memory, self._gate = recall, recall.memory, gate
        self._session = gate.session or ""
        self._room = self._memory.settings.briefing_tokens - FRAME_TOKENS
        self.connected_at = self._memory.clock()
        self.joined_late = False
        """Whether the model has had this call's talk since before its first briefing here."""
        self._others = self._awaited = set[str]()
        """The other live sessions, as of the last that was composed and the last that was sent."""
        self._talk: tuple[object, list[str], frozenset[str]] | None = None
        self._steady: tuple[object, Composed] | None = None
        self._preloaded: frozenset[str] | None = None
        """What the host's first prompt held, such as an earlier call."""

    def briefing(self, day: Day, now: datetime) -> Composed:
        return self._compose("briefing", day, now, self._room)

    def refresh(self, day: Day, now: datetime, endings: list[str]) -> Composed:
        return self._compose("refresh", day, now, self._room, endings)

    def block(self, day: Day, now: datetime, about: str | None, scope: Scope) -> Composed:
        """What changes from turn to turn comes last, and has room set aside for it."""
        if self._preloaded is None:
            self._preloaded = frozenset(t for t in scope.held_texts if len(t) >= _TELLING_CHARS)
        steady = self._compose("block", day, now, self._room)
        if about:
            with self._gate.tolerating(Problem.NOT_RECALLED):
                room = self._room - tokens_in(steady.lines)
                return self._with_recalled(steady, day, now, about, scope, room)
        return steady

    def _with_recalled(
        self, steady: Composed, day: Day, now: datetime, about: str, scope: Scope, room: int
    ) -> Composed:
        room = min(room, self._memory.settings.briefing_tokens * 3 // 5)
        scope = replace(scope, others=frozenset(self._others))
        bearing = self._recall.bearing(
            about, scope=scope, tokens=room, day=day, wait_for_model=False
        )
        meant, clock = bearing.meant, [] if steady.lines[-1:] == [_clock(now)] else [_clock(now)]
        room -= tokens_in(clock)
        hint = sentences.meant(meant, now, min(room, 2 * _HINT_TOKENS)) if meant else []
        room = bearing.room(room - tokens_in(hint))
        known = steady.shown | {item.id for item in meant}
        closing = recalled.fitted(bearing.finds, now, room, known).lines(now) + hint
        return replace(steady, lines=steady.lines + clock + closing) if closing else steady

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
    ) -> Composed:
        with self._memory.store.snapshot() as journal:
            live = self._memory.activity.live_sessions(journal) - {self._session}
            self._others = still_talking(journal, live)
            # Not at each turn of another live call: what bears on the words is recalled anyway.
            unseen = live | ({self._session} if kind == "block" else set())
            talk_version = (journal.state.generation, journal.turns.last_row(unseen), self._others)
        # Nothing in a block's first part is finer than a minute, and it is asked for on every turn.
        key = (day, now.replace(second=0, microsecond=0), self.connected_at, talk_version)
        if kind != "block":
            return self._fitted(kind, day, now, room, talk_version, endings)
        if self._steady is None or self._steady[0] != key:
            self._steady = key, self._fitted(kind, day, now, room, talk_version, endings)
        return self._steady[1]

    def _fitted(
        self,
        kind: str,
        day: Day,
        now: datetime,
        room: int,
        talk_version: object,
        endings: Sequence[str],
    ) -> Composed:
        shares = _RECALL_SHARES if kind == "block" else (0, 0)
        whole, least, most = room, int(room * shares[0]), int(room * shares[1])
        lead = _pending(day, now, room, steady=kind == "block")
        for ending in reversed(endings[:6]):
            lead = [ending, *lead] if tokens_in([ending, *lead]) <= room * 2 // 3 else lead
        roster, pending = self._roster_of(day, now), day.window.pending
        if not pending and (roster.tokens(Detail.NAME, 1) or day.window.notes):
            lead.append("Nothing is pending.")
        room -= tokens_in(lead) + _CLOCK_TOKENS + least
        foremost = roster.tokens(Detail.LINE, room // 2, foremost=True)
        agents = _agents(day, now, min(room - foremost, room // 4))
        for_notes = room - foremost - tokens_in(agents)
        for_learned = for_notes
        if any(note.evidence for note in day.window.notes):  # They could fill any room.
            for_learned -= max(roster.tokens(Detail.WHOLE, room // 2) - foremost, 0)
            for_learned -= self._for_last_call(now) if kind != "refresh" else 0
        notes, noted = fitted_notes(day.window, now, for_notes, for_learned)
        room -= tokens_in(notes + agents)

        needed = max(roster.tokens(Detail.LINE, room), roster.tokens(Detail.WHOLE, _ITEM_TOKENS))
        spare = max(room - needed, (room - _ITEM_TOKENS) // 5 * (kind != "block"))
        for_recall = max(min(most - least, spare * 2 // 3), 0)
        room, spare = room - for_recall, spare - for_recall
        if kind == "refresh":  # It comes again and again, so it does not fill all the room.
            spare = min(spare, _ITEM_TOKENS) // 25 * 25
        version = talk_version, day.window.note_count, day.window.totals.get("note")
        talk, quoted = self._earlier_talk(
            kind,
            now,
            spare,
            room // 5,
            roster.nicknames,
            version,
        )
        lines, named, given = roster.fitted(room - tokens_in(talk), quoted)
        if not lines and roster.tokens(Detail.NAME, 1):
            lines = [sentences.MORE]
        lines = lead + notes + agents + lines + talk
        lines += [_clock(now)] if named or notes or agents or talk else []
        if any(sentences.TOO_LONG in line for line in lead) and sentences.MORE not in lines:
            lines += [sentences.MORE] * (tokens_in([*lines, sentences.MORE]) <= whole)
        shown = quoted | {item.id for item in (*day.window.waiting, *noted, *given)}
        return Composed(lines, [*day.window.waiting, *noted, *named], shown)

    def _for_last_call(self, now: datetime) -> int:
        """Tokens to keep free, if one has just ended."""
        from voice_context._voice.handover import ENDING_TOKENS

        since = min(now, self.connected_at) - timedelta(
            seconds=self._memory.settings.handover_seconds
        )
        with self._memory.store.snapshot() as journal:
            last = journal.turns.last_talk(self._others | {self._session}, since, now, 1)
        return ENDING_TOKENS * bool(last)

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

    def _earlier_talk(
        self,
        kind: str,
        now: datetime,
        room: int,
        for_redial: int,
        nicknames: frozenset[str],
        version: object,
    ) -> tuple[list[str], frozenset[str]]:
        """The lines, and the sentences that they quote. The roster has the `nicknames` turns."""
        from voice_context._voice import handover  # Slow to load, and writers never need it.

        if not (seconds := self._memory.settings.handover_seconds):
            return [], frozenset()
        # Choosing is the costly part, and this is asked on every turn, or until it is sent.
        key = (kind, room, for_redial, nicknames, self.connected_at, version)
        if self._talk and self._talk[0] == key:
            return self._talk[1:]
        # A host that builds each prompt has this call's own talk in it.
        has_own_talk = kind == "block" or (kind == "briefing" and self.joined_late)
        with self._memory.store.snapshot() as journal:
            is_resumed = journal.turns.any_before(self._session, self.connected_at)
            hidden, start = self._others, now
            if has_own_talk:
                hidden = hidden if is_resumed else hidden | {self._session}
                start = min(now, self.connected_at)
            since = start - timedelta(seconds=seconds)
            turns = journal.turns.last_talk(hidden, since, now, handover.LOOKED_AT)
            last = unnoted(journal, lines_among(journal, (), now, turns))
        if last and last[-1].turn != turns[-1] and not any(line.is_persons for line in last):
            last = []  # Notes have all that it ended with.
        past, summaries = EarlierTalk(self._memory).for_briefing(hidden)

        def is_earlier(turn: Turn) -> bool:
            is_held = kind == "block" and turn.text in (self._preloaded or ())
            return not is_held and (turn.session != self._session or turn.at < self.connected_at)

        if has_own_talk:
            past = only(past, is_earlier)
        last = [] if kind == "refresh" else only(last, is_earlier)
        past = only(past, lambda turn: turn.id not in nicknames)
        room = max(room, for_redial) if last else room
        lines, quotes = handover.earlier_talk(past, summaries, last, now, room)
        self._talk = key, lines, sentences_in(quotes)
        return self._talk[1:]


def _clock(now: datetime) -> str:
    return f"{CLOCK} {day_and_time(now, now)}."


def _new_roster(day: Day, now: datetime, quotable: frozenset[str]) -> Roster:
    reset_at = day.reset_at  # The roster must not keep its day alive.

    def remarks(entry: Entry) -> list[Turn]:
        since_reset = (turn for turn in entry.remarks if not (reset_at and turn.at <= reset_at))
        return [turn for turn in since_reset if turn.session in quotable]

    entries = listed(day, now)
    stored = sum(count for type, count in day.window.totals.items() if type != "note")
    unlisted = max(stored - sum(entry.item.type != "note" for entry in day.entries), 0)
    total = len(entries) + unlisted * (not any(entry.set_aside for entry in day.entries))
    return Roster(entries, total, now, remarks)


def _pending(day: Day, now: datetime, room: int, *, steady: bool) -> list[str]:
    """All that waits for the person, if need be in few words; else the most pressing."""
    waiting = day.window.waiting

    def lines(count: int, width: int) -> list[str]:
        told = [sentences.described(each, now, width, steady=steady) for each in waiting[:count]]
        if rest := len(waiting) - count:
            told.append(sentences.cue(f"{rest} more are pending"))
        return told

    for count in range(min(len(waiting), 12), 0, -1):
        most = min(room - _CLOCK_TOKENS, max(150, min(70 * count, room // 2)))
        tried = sentences.DOWN_TO_TITLES if count == 1 else sentences.WIDTHS[:-1]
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
