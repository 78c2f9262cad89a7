"""Decides what to tell a live model, and when. It sends nothing: the host does."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

from voice_context._compaction.lines import line_of
from voice_context._compaction.past import Past
from voice_context._frame import extended
from voice_context._recall.recall import Recall
from voice_context._records import Item, Window
from voice_context._store import sessions
from voice_context._tokens import count_tokens
from voice_context._voice import render
from voice_context._voice.recent import outside_window

Kind = Literal["briefing", "update", "refresh", "block"]

_PRUNED_DRAFTS = 20


@dataclass(frozen=True)
class Injection:
    """Text to put into the model's context without asking for a reply."""

    kind: Kind
    text: str
    tokens: int
    """An estimate that errs high."""
    _covers: tuple[Item, ...] = field(repr=False, compare=False)
    _number: int = field(repr=False, compare=False)


class Injector:
    """One for each voice session. Its methods never raise, and never wait for a writer.

    It gives nothing for a guest, after the session has closed, while the context is paused, or
    when the person has been silent for `idle_seconds`.
    """

    def __init__(self, recall: Recall, *, session: str, is_live: Callable[[], bool]) -> None:
        self._recall, self._session, self._is_live = recall, session, is_live
        self._store = store = recall.store
        self._guard = threading.RLock()
        self._offered = self._confirmed = 0
        self._full_tokens = store.settings.budget_tokens
        self.reset()

    def reset(self) -> None:
        """The model has lost its context, as on a new connection: brief it again."""
        with self._guard:
            self._told: dict[str, Item] = {}
            self._last_full: datetime | None = None
            self._last_speech = self._connected_at = self._store.clock()
            self._turns_since_full, self._awaits_transcript = 0, False
            self._talk: tuple[object, list[str]] | None = None
            self._confirmed = self._offered  # A late confirmation was for the old connection.

    def _continue(self, earlier: "Injector | None") -> None:
        """The provider has restored the model's context, so it needs no briefing."""
        with self._guard:
            if earlier and earlier._last_full:
                self._told, self._last_full = earlier._told, earlier._last_full
            else:
                self._told = {item.id: item for item in self._store.window().items}
                self._last_full = self._store.clock()

    def note_speech(self) -> None:
        """The person took a turn. `Session.add_turn` calls this for you."""
        with self._guard:
            self._turns_since_full += 1
            self._last_speech, self._awaits_transcript = self._store.clock(), True

    def _note_turn(self) -> None:
        """A recorded turn is not a second one if its start has been noted."""
        with self._guard:
            self._turns_since_full += not self._awaits_transcript
            self._last_speech, self._awaits_transcript = self._store.clock(), False

    def next_injection(self) -> Injection | None:
        """What the model should be told now. It is offered again until you `confirm` it."""
        return self._offer(self._next)

    def current_block(self, about: str | None = None) -> Injection | None:
        """The whole current state, for hosts that build the prompt anew on each turn.

        With `about`, the words that the person has just said, it also holds what they refer to.
        """
        if about:
            self._last_speech = self._store.clock()
        return self._offer(lambda window, now: self._block(window, now, about))

    def confirm(self, injection: Injection) -> None:
        """The host has sent this. Only now does it count as delivered."""
        with self._guard:
            if injection._number <= self._confirmed:
                return
            self._confirmed = injection._number
            self._told = {item.id: item for item in injection._covers}
            if injection.kind != "update":
                self._last_full, self._turns_since_full = self._store.clock(), 0
                self._talk = None
        data = {"kind": injection.kind, "text": injection.text, "tokens": injection.tokens}
        self._store.note("injection", {"session": self._session, **data})

    def _offer(self, compose: Callable[[Window, datetime], Injection | None]) -> Injection | None:
        with self._guard, self._store.tolerating("Nothing was injected", self._session):
            now = self._store.clock()
            silence = (now - self._last_speech).total_seconds()
            if not self._is_live() or silence >= self._store.settings.idle_seconds:
                return None
            window = self._store.window()
            # Without the journal we cannot know that the person has not paused us.
            if window.paused or not window.from_journal:
                return None
            return compose(window, now)
        return None

    def _next(self, window: Window, now: datetime) -> Injection | None:
        if self._last_full is None:
            return self._with_talk("briefing", window, now)
        settings = self._store.settings
        # Providers do not report what has rolled out of the model's window, so repeat it all.
        overdue = (now - self._last_full).total_seconds() >= settings.refresh_seconds
        if self._turns_since_full >= (1 if overdue else settings.refresh_turns):
            return self._with_talk("refresh", window, now)
        changed = [
            item
            for item in window.items
            if item.id not in self._told
            or self._told[item.id].fields != item.fields
            or self._told[item.id].version != item.version
        ]
        endings = self._endings(window)
        if not changed and not endings:
            return None
        return self._injection("update", window, changed, now, lead=endings, more=False)

    def _with_talk(self, kind: Kind, window: Window, now: datetime) -> Injection | None:
        """The items, and then as much of the earlier talk as there is room for."""
        items = self._full(kind, window, now)
        if not self._store.last_seq():
            return items
        whole = items or self._empty(kind, window, now)
        room = self._full_tokens - whole.tokens
        # Condensing is the costly part, and this is asked again until something is sent.
        with self._store.reading() as journal:
            key = (room, self._turns_since_full, journal.generation(), sessions.live(journal))
        if self._talk is None or self._talk[0] != key:
            self._talk = (key, self._earlier_talk(kind, now, room))
        return _extended(whole, self._talk[1]) if self._talk[1] else items

    def _earlier_talk(self, kind: Kind, now: datetime, room: int) -> list[str]:
        from voice_context._voice import handover  # Slow to load, and writers never need it.

        if not (seconds := self._store.settings.handover_seconds):
            return []
        with self._store.reading() as journal:
            since = now - timedelta(seconds=seconds)
            last = sessions.last_talk(journal, self._session, since, handover.TURNS)
        past = Past(self._store).for_briefing(self._session, {turn.id for turn in last})
        if kind == "refresh":
            # The last turns are still in the model's window, but may undo an earlier decision.
            past, last = past and [*past, *map(line_of, last)], []
        last = [t for t in last if t.session != self._session or t.at < self._connected_at]
        return handover.earlier_talk(past, last, now, room)

    def _block(self, window: Window, now: datetime, about: str | None) -> Injection | None:
        meant: list[str] = []
        with self._store.tolerating("A reference was not resolved", self._session):
            match = self._recall.resolve(about, patient=False) if about else None
            if match and match.status != "none":
                items = match.items[:1] if match.status == "match" else match.items
                meant = render.meant(items, now, self._store.settings.budget_tokens)
        if not meant:
            return self._full("block", window, now)
        spare = count_tokens("\n".join(meant)) + 1
        block = self._full("block", window, now, spare) or self._empty("block", window, now)
        return _extended(block, meant)

    def _empty(self, kind: Kind, window: Window, now: datetime) -> Injection:
        return self._injection(kind, window, [], now, lead=[], more=False)

    def _full(self, kind: Kind, window: Window, now: datetime, spare: int = 0) -> Injection | None:
        lead = self._endings(window) if kind == "refresh" else []
        if not window.items and not lead:
            return None
        if window.pending is None:
            lead.append("Nothing is pending.")
        more = bool(outside_window(window))
        return self._injection(
            kind, window, list(window.items), now, lead=lead, more=more, spare=spare
        )

    def _endings(self, window: Window) -> list[str]:
        """What the model was told that has since ended. A draft that was only pruned has not."""
        current = {item.id for item in window.items}
        if window.pending and window.pending.is_approval:  # The action beneath it has not ended.
            ended = {item.id for item in window.ended}
            current |= {i.id for i in self._told.values() if i.type == "action"} - ended
        statuses = {item.id: item.status for item in window.ended}
        return [
            render.ending(item, statuses.get(item.id))
            for item in render.in_priority(list(self._told.values()))
            if item.id not in current
            and (item.type == "action" or statuses.get(item.id) == "closed")
        ]

    def _injection(
        self,
        kind: Kind,
        window: Window,
        items: list[Item],
        now: datetime,
        *,
        lead: list[str],
        more: bool,
        spare: int = 0,
    ) -> Injection:
        text = render.block(
            items, now, self._store.settings.budget_tokens - spare, lead=lead, more=more
        )
        self._offered += 1
        # A draft that is only pruned is still in the model's mind, and may yet be closed.
        settled = {item.id for item in (*window.items, *window.ended)}
        pruned = [i for i in self._told.values() if i.type == "draft" and i.id not in settled]
        covers = (*pruned[-_PRUNED_DRAFTS:], *window.items)
        return Injection(kind, text, count_tokens(text), covers, self._offered)


def _extended(injection: Injection, lines: list[str]) -> Injection:
    text = extended(injection.text, lines)
    return replace(injection, text=text, tokens=count_tokens(text))
