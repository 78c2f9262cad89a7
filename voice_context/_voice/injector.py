"""Decides what to tell a live model, and when. It sends nothing: the host does."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from voice_context._base.agent_status import AgentStatus, current_statuses
from voice_context._base.errors import InputError
from voice_context._base.problems import Problem
from voice_context._base.recent import Recent
from voice_context._base.records import Injection, InjectionKind, Item, Window
from voice_context._language.tokens import count_tokens
from voice_context._memory.gate import Gate
from voice_context._recall.day import ITEMS, Day
from voice_context._recall.recall import Recall
from voice_context._recall.scope import Scope
from voice_context._voice import sentences
from voice_context._voice.briefing import FRAME_TOKENS, Briefer, Composed
from voice_context._voice.quotes import sentences_in
from voice_context._voice.reminders import Reminders
from voice_context._voice.roster import listed

_ById = dict[str, Item]
_Compose = Callable[[Window, datetime], "_Offer | None"]

_WITHDRAWN = {
    "action": "The action that was pending is no longer pending.",
    "note": sentences.cue("A note was withdrawn", rest=": call {} before relying on one."),
}
_RESET = "The context was reset: earlier drafts and actions no longer hold."

_HELD_TURNS = 40  # Of its own call, that a host is taken to hold if it does not say.
_SLACK_TURNS = 4  # A prompt's messages and the stored turns do not quite pair up.
_IDLE_TOKENS = 1_500  # In one silence, for a model that must be told ahead.
_GRANT_WAIT = timedelta(seconds=10)  # For the next approval, if the model must be told ahead.
UNCONFIRMED = 16  # Injections that can still be confirmed.


@dataclass(frozen=True)
class _Offer:
    """An injection's lines, and what the model will know once it has them."""

    kind: InjectionKind
    lines: list[str]
    covers: _ById
    shows: frozenset[str] = frozenset()
    agents: frozenset[tuple[str, str]] | None = None
    recalled_for: str | None = None


class _Offered(NamedTuple):
    offer: _Offer
    injection: Injection
    window: Window
    at: datetime


class _Sent(NamedTuple):
    receipt: str
    """What names it in the log."""
    tokens: int
    told_before: _ById
    shown_before: frozenset[str]


class Knowledge(NamedTuple):
    told: _ById
    shown: frozenset[str]
    briefed_at: datetime


class Teller:
    """One for each call. The public `Injector` says what its methods do."""

    def __init__(self, recall: Recall, gate: Gate, is_live: Callable[[], bool]) -> None:
        self._recall, self._gate, self._is_live = recall, gate, is_live
        self._memory, self._session = recall.memory, gate.session or ""
        self._briefer = Briefer(recall, gate)
        self._guard = threading.RLock()
        self._offered = self._confirmed = 0
        self._offers: Recent[int, _Offered] = Recent(UNCONFIRMED)
        self._sent: Recent[int, _Sent] = Recent(UNCONFIRMED)
        self.tells_ahead, self._idle_tokens = False, 0
        self.tools: Sequence[str] | None = self._memory.settings.tools
        """Those of ours that the model has, and so can be told to call. None stands for all."""
        self._reminders = Reminders(recall, self._session)
        self.reset()

    def reset(self) -> None:
        with self._guard:
            self._told: _ById = {}
            self._told_agents: frozenset[tuple[str, str]] = frozenset()
            self._shown: frozenset[str] = frozenset()
            """Since the last briefing or refresh: the ids of whole items, and sentences of talk."""
            self._nothing_new_in: Window | None = None
            self._last_full: datetime | None = None
            self._holds_a_grant = self._has_spoken = False
            """Both since `_told_at`."""
            self._told_at = self._last_speech = self._briefer.connected_at = self._memory.clock()
            self._turns_since_full, self.awaits_transcript = 0, False
            self._briefer.joined_late = False
            self._confirmed = self._offered  # A late confirmation was for the old connection.

    def connected(self, at: datetime) -> None:
        with self._guard:
            self._briefer.connected_at, self._briefer.joined_late = at, True

    def knowledge(self) -> Knowledge | None:
        return Knowledge(self._told, self._shown, self._last_full) if self._last_full else None

    def carry_on(self, earlier: Knowledge) -> None:
        """From another connection."""
        with self._guard:
            self._told, self._shown, self._last_full = earlier

    def hear_speech(self) -> None:
        with self._guard:
            self._turns_since_full, self._has_spoken = self._turns_since_full + 1, True
            self._last_speech, self.awaits_transcript = self._memory.clock(), True

    def hear_turn(self, text: str) -> None:
        """A recorded turn is not a second one if its start has been heard."""
        with self._guard:
            self._turns_since_full += not self.awaits_transcript
            self._has_spoken = True
            self._last_speech, self.awaits_transcript = self._memory.clock(), False
            self._reminders.hear(text, self._last_speech)

    def next_injection(self) -> Injection | None:
        return self._offer(self._next, self._while_idle if self.tells_ahead else None)

    def current_block(
        self, about: str | None = None, prompt: Sequence[str | None] | None = None
    ) -> Injection | None:
        if about:
            self._last_speech = self._memory.clock()

        def compose(window: Window, now: datetime) -> _Offer | None:
            scope = Scope(
                session=self._session,
                held_turns=_HELD_TURNS if prompt is None else max(len(prompt) - _SLACK_TURNS, 0),
                held_since=self._briefer.connected_at if prompt is None else None,
                held_texts=frozenset(
                    text.strip() for text in prompt or () if isinstance(text, str)
                ),
                is_unasked=True,
            )
            day = self._recall.day(window)
            return self._whole("block", self._briefer.block(day, now, about, scope), day, now)

        return self._offer(compose)

    def drop_cues(self, id: int) -> None:
        with self._guard:
            if offered := self._offers.get(id):
                self._offers[id] = offered._replace(injection=without_cues(offered.injection))

    def confirm(self, id: int, at: datetime | None = None) -> None:
        with self._guard:
            if id not in self._offers:
                raise InputError(f"Injection {id} is not waiting to be confirmed in that session.")
            offer, injection, *_ = offered = self._offers.pop(id)
            if id <= self._confirmed:
                return
            self._log(offered, at)
            self._confirmed, self._nothing_new_in, self._told = id, None, offer.covers
            if offer.agents is not None:
                self._told_agents = offer.agents
            self._told_at = now = self._memory.clock()
            self._holds_a_grant = self._has_spoken = False
            self._idle_tokens = (self._idle_tokens + injection.tokens) * self._is_idle(now)
            self._shown = offer.shows | (self._shown if offer.kind == "update" else set())
            if offer.recalled_for is not None:
                self._reminders.sent(offer.recalled_for, injection.tokens, now)
            if offer.kind != "update":
                self._last_full, self._turns_since_full = now, 0
                self._briefer.delivered()

    def lose(self, id: int, problem: Problem, cause: str) -> None:
        """It was sent, and perhaps confirmed, but the model did not get it."""
        with self._guard:
            if id in self._offers:
                self._log(self._offers.pop(id), None)
            if sent := self._sent.pop(id, None):
                self._gate.tally.tokens -= sent.tokens
                if id == self._confirmed:  # A connection that resumes this one must be told it.
                    self._told, self._shown = sent.told_before, sent.shown_before
        self._memory.activity.report(problem, cause, self._gate, sent.receipt if sent else None)

    def _log(self, offered: _Offered, at: datetime | None) -> None:
        injection, receipt = offered.injection, os.urandom(4).hex()
        self._sent[injection.id] = _Sent(receipt, injection.tokens, self._told, self._shown)
        if injection.kind == "block":  # It went with its request, however late that is confirmed.
            at = min(at or offered.at, offered.at)
        data = {"kind": injection.kind, "text": injection.text, "tokens": injection.tokens}
        self._gate.log("injection", data | {"receipt": receipt}, offered.window, at)

    def _is_idle(self, now: datetime) -> bool:
        return (now - self._last_speech).total_seconds() >= self._memory.settings.idle_seconds

    def _offer(self, compose: _Compose, while_idle: _Compose | None = None) -> Injection | None:
        with self._guard, self._gate.tolerating(Problem.NOT_INJECTED), self._memory.store.at_once():
            now = self._memory.now()
            if not (self._is_live() and (make := while_idle if self._is_idle(now) else compose)):
                return None
            window = self._gate.window()
            # Without the journal we cannot know that the person has not paused us.
            if window.paused or not window.from_journal or not (offer := make(window, now)):
                return None
            if offer.kind != "update":
                offer = replace(offer, agents=_needs(current_statuses(window.agents, now)))
            self._offered = id = self._offered + 1
            text = sentences.injected(offer.lines, self.tools)
            injection = Injection(
                id=id, kind=offer.kind, text=text, tokens=count_tokens(text), lines=offer.lines
            )
            self._offers[id] = _Offered(offer, injection, window, now)
            return injection
        return None

    def _next(self, window: Window, now: datetime) -> _Offer | None:
        if self._last_full is None or self._briefer.has_missed_talk():
            day = self._recall.day(window)
            kind: InjectionKind = "refresh" if self._last_full else "briefing"
            return self._whole(kind, self._briefer.briefing(day, now), day, now)
        settings = self._memory.settings
        # Providers do not report what has rolled out of the model's window, so repeat it all.
        overdue = (now - self._last_full).total_seconds() >= settings.refresh_seconds
        is_due = self._turns_since_full >= (1 if overdue else settings.refresh_turns)
        if is_due and (refresh := self._refresh(self._recall.day(window), now)):
            return refresh
        return self._news(window, now) or self._recalled(window, now)

    def _while_idle(self, window: Window, now: datetime) -> _Offer | None:
        """Only for how an agent's work turned out, which is what the person will ask first."""
        if self._last_full is None or (self._idle_tokens >= _IDLE_TOKENS):
            return None
        outcomes = (item for item in window.items if item.type != "draft")
        if any(_differs(item, self._told.get(item.id)) for item in outcomes):
            return self._news(window, now)
        return self._of_agents(window, now)

    def _news(self, window: Window, now: datetime) -> _Offer | None:
        if news := self._of_agents(window, now):
            return news
        if window is self._nothing_new_in and not self._holds_a_grant:
            return None
        if (update := self._update(self._recall.day(window), now)) is None:
            self._nothing_new_in = window
        return update

    def _recalled(self, window: Window, now: datetime) -> _Offer | None:
        """A clear hit for the person's last words, if the model has not been told it."""
        settings = self._memory.settings
        room = min(self._reminders.allowance(now), settings.budget_tokens) - FRAME_TOKENS
        # The model still has the talk that a refresh would not yet repeat.
        since = max(self._briefer.connected_at, now - timedelta(seconds=settings.refresh_seconds))
        if (due := self._reminders.due(window, now, room, self._shown, since)) is None:
            return None
        said, untold = due
        shows = sentences_in(untold.talk) | {item.id for item in untold.items}
        update = _offer_of("update", untold.lines(now), self._told, shows)
        return update and replace(update, recalled_for=said)

    def _of_agents(self, window: Window, now: datetime) -> _Offer | None:
        """A question or a stop, and the end of a wait. An approval is told as a pending action."""
        if not window.agents:
            return None
        statuses = current_statuses(window.agents, now)
        needs = _needs(statuses)
        answered = {id for id, state in self._told_agents - needs if state != "stopped"}
        new = needs - self._told_agents
        changed = [s for s in statuses if s.id in answered or _need(s) in new][:2]
        room = self._memory.settings.budget_tokens - FRAME_TOKENS
        lines = sentences.widest(lambda w: [sentences.agent_line(s, now, w) for s in changed], room)
        injection = _offer_of("update", lines, self._told)
        ids = {status.id for status in changed}
        untouched = frozenset(need for need in self._told_agents if need[0] not in ids)
        told = untouched | needs.intersection(map(_need, changed))
        return injection and replace(injection, agents=told)

    def _refresh(self, day: Day, now: datetime) -> _Offer | None:
        endings = self._endings(day)
        refresh = self._briefer.refresh(day, now, list(dict.fromkeys(endings.values())))
        said = {id for id, ending in endings.items() if ending in refresh.lines}
        said |= {item.id for item in refresh.named}
        told = self._told_after(_tellable(day, now), endings, said)
        return _offer_of("refresh", refresh.lines, told, refresh.shown)

    def _update(self, day: Day, now: datetime) -> _Offer | None:
        """What has changed. Whatever does not fit is left for the next one."""
        endings, current = self._endings(day), _tellable(day, now)
        changed = {
            id: item
            for id, item in current.items()
            if id not in endings and _differs(item, self._told.get(id))
        }

        self._holds_a_grant = bool(endings) and not changed and self._can_wait(endings, day, now)
        if self._holds_a_grant:
            return None

        @cache
        def line_of(id: str, width: int) -> str:
            return endings.get(id) or sentences.described(changed[id], now, width)

        def lines_of(ids: list[str], width: int) -> list[str]:
            return list(dict.fromkeys(line_of(id, width) for id in ids))

        # First what is no longer pending, then what is.
        settled = [id for id in endings if self._told[id].type == "action"]
        pending = [item.id for item in day.window.of("action") if item.id in changed]
        due = list(dict.fromkeys([*settled, *pending, *endings, *changed]))
        room, count = self._memory.settings.budget_tokens - FRAME_TOKENS, 1
        width = sentences.WIDTHS[0]
        while count < len(due) and sentences.tokens_in(lines_of(due[: count + 1], width)) <= room:
            count += 1
        said = due[:count]
        lines = sentences.widest(lambda w: lines_of(said, w), room, sentences.DOWN_TO_TITLES)
        if said and (len(changed) >= ITEMS or lines != lines_of(said, 10**6)):
            cued = [*lines, sentences.MORE]
            lines = cued if sentences.tokens_in(cued) <= room else lines
        told = self._told_after(current, endings, set(said))
        return _offer_of("update", lines, told, frozenset(said))

    def _can_wait(self, endings: dict[str, str], day: Day, now: datetime) -> bool:
        """Approvals are granted all day. That goes with other news, or before the person asks."""
        granted = {i.id for i in day.window.ended if i.is_approval and i.status == "done"}
        may_ask = self._has_spoken or (self.tells_ahead and now - self._told_at >= _GRANT_WAIT)
        return granted.issuperset(endings) and not may_ask

    def _endings(self, day: Day) -> dict[str, str]:
        """By id, a sentence for each thing that the model was told of and that has since ended.

        The words come from the journal as it is now: what has been forgotten is not named.
        """
        still_open = {id: item for id, item in self._told.items() if item.status == "active"}
        if not still_open:
            return {}
        current = {item.id: item for item in day.window.ended}
        current |= {entry.item.id: entry.item for entry in day.entries}
        set_aside = {entry.item.id for entry in day.entries if entry.set_aside}
        endings = {}
        for id, told in still_open.items():
            item = current.get(id)
            if item is None and told.type in _WITHDRAWN:
                endings[id] = _WITHDRAWN[told.type]
            elif item and item.status != "active":
                is_draft_reset = id in set_aside and item.type != "action"
                endings[id] = _RESET if is_draft_reset else sentences.ending(item)
        return dict(sorted(endings.items(), key=lambda pair: self._told[pair[0]].type))

    def _told_after(self, current: _ById, endings: dict[str, str], said: set[str]) -> _ById:
        """What the model will know once it has been told of these."""
        # A draft that has only left the day is still in the model's mind, and may yet be closed.
        kept = [
            (id, item)
            for id, item in self._told.items()
            if id not in said and (id in current or id in endings or item.type == "draft")
        ]
        return dict(kept[-2 * ITEMS :]) | {id: current[id] for id in said & current.keys()}

    def _whole(
        self, kind: InjectionKind, composed: Composed, day: Day, now: datetime
    ) -> _Offer | None:
        return _offer_of(kind, composed.lines, _tellable(day, now), composed.shown)


def without_cues(injection: Injection) -> Injection:
    text = sentences.injected(injection.lines, tools=())
    return replace(injection, text=text, tokens=count_tokens(text))


def _offer_of(
    kind: InjectionKind, lines: list[str], covers: _ById, shows: frozenset[str] = frozenset()
) -> _Offer | None:
    return _Offer(kind, lines, covers, shows) if lines else None


def _tellable(day: Day, now: datetime) -> _ById:
    items = [*day.window.waiting, *day.window.notes, *(entry.item for entry in listed(day, now))]
    return {item.id: item for item in items}


def _need(status: AgentStatus) -> tuple[str, str]:
    is_stopped = status.state == "stopped"
    return status.id, "stopped" if is_stopped else f"{status.state} {status.question}"


def _needs(statuses: list[AgentStatus]) -> frozenset[tuple[str, str]]:
    return frozenset(_need(s) for s in statuses if s.state in ("stopped", "waiting for an answer"))


def _differs(item: Item, told: Item | None) -> bool:
    return told is None or (item.version, item.fields) != (told.version, told.fields)
