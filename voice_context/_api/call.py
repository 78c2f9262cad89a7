"""All that a host may ask of a call.

A method that is marked `@request` is in the table from which the sidecar's JSON-RPC methods and
`RemoteCall` are both made. `RemoteCall` has its own way with the few that are not.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from voice_context._api.operations import request
from voice_context._base import limits
from voice_context._base.errors import InputError
from voice_context._base.measures import Tally
from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json, Role, Turn
from voice_context._base.text import checked_label, shorten
from voice_context._engines.guarded import GuardedEngine
from voice_context._engines.transcript import Transcript
from voice_context._engines.turn_budget import TurnBudget
from voice_context._journal.journal import Journal
from voice_context._memory.capture import Capture
from voice_context._memory.gate import Gate, NotRecorded
from voice_context._memory.handles import is_anothers, keep_handle
from voice_context._memory.memory import TURNS_BETWEEN_LOOKS
from voice_context._memory.waiting import Origin
from voice_context._memory.writer import Writer
from voice_context._voice.announcer import Announcer
from voice_context._voice.injector import Teller
from voice_context._voice.toolbox import Toolbox, ToolSource
from voice_context._voice.voice_notes import VoiceNotes

if TYPE_CHECKING:
    from voice_context._api.parts import Parts

Moment = Literal["preflight", "before_request", "after_tool_result", "after_overflow"]


def call_id(given: str | None) -> str:
    return f"call-{os.urandom(4).hex()}" if given is None else checked_label("session", given)


def secret_call_id() -> str:
    """For an anonymous call on a sidecar, which is whoever's knows its id."""
    return f"call-{os.urandom(16).hex()}"


class Call:
    """One live conversation. Opening and closing it never wait for the disk."""

    def __init__(
        self,
        parts: "Parts",
        id: str | None,
        *,
        owner: bool,
        may_write: bool = True,
        is_over: bool = False,
        opened_at: float | None = None,
    ) -> None:
        """One that `is_over` is never live. It only stores what arrives after its end."""
        self.id = call_id(id)
        self.owner = owner is True  # A truthy "false" must not open the gate.
        self._is_open = self.owner and not is_over
        self.settings, self.clock, self.workers = parts.settings, parts.clock, parts.workers
        self.may_lose_replies = bool(parts.settings.database) or parts.is_served
        """Whether a write that has succeeded may be tried again, and so needs a key."""
        self._parts = parts
        self._gate = gate = Gate(
            parts.memory,
            self.id,
            owner=self.owner,
            # A sidecar's client opens the same call again after a reconnect.
            continues=self.id if parts.is_served else None,
            # Whoever may only read must not add to the log of a call that it names.
            logged_as=None if may_write or id is None else f"{call_id(None)} (reading {self.id})",
            opened_at=opened_at,
        )
        self._writer, self._transcript = Writer(parts.memory, gate), Transcript(gate)
        self._engine = GuardedEngine(
            gate, parts.engine, self._transcript if self._is_open else None
        )
        self._teller = teller = Teller(parts.recall, gate, lambda: self._is_open)
        self._announcer = Announcer(gate, lambda: self._is_open, parts.announced)
        self._notes = VoiceNotes(gate, lambda: teller.awaits_transcript)
        self._turn: tuple[str, TurnBudget] | None = None
        notes = self._notes if may_write else None
        self._toolbox = Toolbox(parts.recall, gate, self._engine, notes)
        self.tools: ToolSource = self._toolbox
        parts.memory.talk_changed(TURNS_BETWEEN_LOOKS)
        if self._is_open:
            parts.memory.activity.session_opened(gate)
            parts.recall.warm_up()
            parts.tidy_soon()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._transcript.close()
            self._engine.close()
            self._parts.memory.activity.session_closed(self._gate)
            if self._parts.model.exists:  # It reads each call as that ends.
                self._parts.memory.talk_changed(TURNS_BETWEEN_LOOKS)

    def clean_up(self) -> None:
        """After `close`, what is left to do that may wait for the disk."""

    def cut_off(self) -> None:
        """The call goes on, but from now as a guest's."""
        self.close()
        self._gate.is_owners = False

    def identify(self, person: str) -> None:
        """For an anonymous one."""
        raise NotImplementedError

    def is_erased(self, journal: Journal) -> bool:
        return self._gate.is_erased(journal)

    def origin(self) -> Origin | None:
        """None if none of its talk is to wait on disk."""
        return self._gate.origin()

    def look_for_a_resume(self) -> None:
        self._gate.look_for_a_resume()

    def tallies(self) -> list[Tally]:
        return [self._gate.tally]

    def now(self) -> datetime:
        """To date what is stored later."""
        return self.clock()

    def listen(self, ring: Callable[[], None]) -> Callable[[], None]:
        """Call `ring` when an injection may have become due. Returns how to stop that."""
        return self._parts.watcher.listen_to_window(ring)

    @request("told", "write")
    def report(self, code: str, cause: str, lost: str | None = None) -> None:
        """`lost` is the receipt of a tool's reply that this has kept from the model."""
        cause, lost = shorten(cause, limits.LABEL_CHARS), lost and checked_label("lost", lost)
        self._parts.memory.activity.report(Problem[code.upper()], cause, self._gate, lost)

    @request("asked", is_slow=True)  # An engine's tool may be.
    def answer_tool(
        self, name: str, receipt: str, arguments: Any = None, compact: bool = False
    ) -> Json:
        """For a host that may give up waiting, and then reports that `receipt` as lost."""
        return self._toolbox.answer(name, arguments, compact, checked_label("receipt", receipt))

    # What is said. Those that store raise `StoreError`.

    @request("told", is_public=True)
    def note_speech(self) -> None:
        self._teller.hear_speech()

    @request("told")
    def hear(self, text: str) -> None:
        """The person's words, which may recall something before they are stored."""
        if said := self._writer.spoken_text(text):
            self._teller.hear_turn(said)

    @request("stored", "write")
    def store_turn(
        self,
        role: Role,
        text: str,
        speaker: str | None = None,
        interrupted: bool = False,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Turn | None:
        stamp = self._writer.stamp(at, source, key)  # A caller's own mistake is raised.
        self._writer.checked_text(text)
        if self._notes.withdraws(role):
            return None
        try:
            turn = self._writer.checked_turn(role, text, self.id, speaker, interrupted, stamp)
            return self._transcript.add_turn(*turn)
        except NotRecorded:
            return None
        except InputError as error:  # What came from a recogniser must not end the call.
            self._gate.report(Problem.NOT_RECORDED, str(error))
            return None

    @request("stored", "write")
    def store_result(
        self,
        subject: str,
        text: str,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> None:
        """What one of the app's own tools returned. It is forgotten with its call."""
        capture = Capture(self._parts.memory, source or "app", self._gate)
        with suppress(NotRecorded):
            capture.tool_result(subject, text, self.id, at, key)

    @request("stored", "write")
    def mark_interrupted(self, key: str) -> None:
        """The turn that was stored with this key."""
        kept_as = self._writer.stamp(None, None, key).key_for("add_turn") or b""
        with suppress(NotRecorded), self._gate.transaction(despite_pause=True) as journal:
            if (stored := journal.keyed(kept_as)) and stored[0]:
                journal.turns.mark_interrupted(stored[0])

    # What the model is told.

    @request("asked", is_public=True)
    def next_injection(self) -> Injection | None:
        return self._teller.next_injection()

    @request("asked", is_public=True)
    def current_block(
        self, about: str | None = None, prompt: list[str | None] | None = None
    ) -> Injection | None:
        return self._teller.current_block(about, prompt)

    @request("asked", is_public=True)
    def next_announcement(self) -> Injection | None:
        return self._announcer.next_announcement()

    @request("asked")
    def announces(self) -> bool | None:
        """None from a sidecar that is out of reach."""
        return self._announcer.is_on

    @request("asked")
    def awaits_agents(self) -> bool | None:
        return self._announcer.awaits_agents()

    @request("told", is_public=True)
    def confirm_injection(self, id: int) -> None:
        self.injection_sent(id, self.clock())

    @request("told", "write")
    def injection_sent(self, id: int, at: datetime) -> None:
        """For a confirmation that has waited its turn: `at` is by this machine's clock."""
        at = min(at.astimezone(UTC), self.clock())
        (self._announcer if self._announcer.has_offered(id) else self._teller).confirm(id, at)

    @request("told", "write")
    def injection_lost(self, id: int, code: str, cause: str) -> None:
        """It was sent, but this problem kept it from the model."""
        self._teller.lose(id, Problem[code.upper()], shorten(cause, limits.LABEL_CHARS))

    @request("told", "write")
    def gets_no_injections(self, why: str) -> None:
        """By its host's choice, which is no problem."""
        self._gate.log("not_injecting", {"message": shorten(why, limits.LABEL_CHARS)})

    @request("told", is_public=True)
    def reset_injector(self) -> None:
        self._teller.reset()

    @request("told")
    def tell_ahead(self) -> None:
        """This model takes nothing while the person speaks, so news cannot wait for them to."""
        self._teller.tells_ahead = True

    @request("told")
    def has_tools(self, names: list[str]) -> None:
        """The model is offered only these, so it is told to call no other."""
        self._teller.tools = names

    @request("told")
    def drop_cues(self, id: int) -> None:
        """This injection is being sent without its cues to call our tools."""
        self._teller.drop_cues(id)

    @request("told")
    def holds_talk(self, seconds: float) -> None:
        """The model has been connected for this long already, so it needs none of that talk."""
        self._teller.connected(self.clock() - timedelta(seconds=min(max(seconds, 0), 86_400)))

    @request("told")
    def leave_resumable(self, handle: str) -> None:
        self._parts.resumable[handle] = self._teller
        self._announcer.leave_as(f"handle {handle}")

    @request("told")
    def resume(self, handle: str) -> None:
        """The provider has restored the model's context. If we know what is in it, it needs no
        briefing; if another process told it, anything may have changed since."""
        if (earlier := self._parts.resumable.get(handle)) and (known := earlier.knowledge()):
            self._teller.carry_on(known)
        self._announcer.carry_on(f"handle {handle}")

    def keep_handle(self, handle: str) -> None:
        """The provider has given this call a handle, by which another connection can resume it."""
        keep_handle(self._parts.memory, self._parts.memory.person, handle)

    def may_resume(self, handle: str) -> bool:
        return not is_anothers(self._parts.memory, self._parts.memory.person, handle)

    # A host's own message list.

    @request("stored", "write")
    def store_history(
        self, messages: list[Json], source: str | None = None, at: datetime | None = None
    ) -> None:
        """Messages that a host adds as context, which may be old talk."""
        for turn in self._transcript.new_in(messages):
            self._transcript.add_turn(replace(turn, source=source, at=at or turn.at), None)

    @request("stored", "write")
    def store_request(
        self, talk: list[Json], at: datetime, reply: str, is_cut: bool, has_id: bool
    ) -> None:
        """The messages that a model was sent, and what it replied."""
        self._transcript.store_request(talk, at, reply, is_cut, has_id)

    def begin_turn(self) -> TurnBudget:
        return TurnBudget(self._engine)

    @request("asked", "write", is_public=True, is_slow=True)  # It records what it drops.
    def compact_messages(
        self,
        turn: str,
        moment: Moment,
        messages: list[Any],
        usage: Json | None = None,
        with_counts: bool = False,
    ) -> Any:
        """For a host that cannot hold a `TurnBudget`. A new `turn` begins one."""
        if (current := self._turn) is None or current[0] != turn:
            self._turn = current = (turn, self.begin_turn())
        budget = current[1]
        budget.record_usage(usage)
        shorter = getattr(budget, moment)(messages)
        reply = {"messages": None if shorter == messages else shorter}
        counts = {name: getattr(budget, name) for name in ("attempts", "max_attempts", "retained")}
        return reply | counts if with_counts else reply["messages"]
