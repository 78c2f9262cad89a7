"""The tools of one call, or of none: which are on offer, and answering them."""

from contextlib import suppress
from typing import Protocol

from voice_context._base.errors import InputError, VoiceContextError
from voice_context._base.problems import Problem
from voice_context._base.records import Json
from voice_context._base.text import json_copy
from voice_context._base.times import day_and_time
from voice_context._engines.guarded import FAILED_REPLY, GuardedEngine
from voice_context._memory.gate import Gate
from voice_context._recall.recall import Recall
from voice_context._voice.tools import (
    GUEST_REPLY,
    READING_TOOLS,
    Asked,
    Tool,
    declared_only,
    engine_tool,
    schemas_of,
    voice_note_tools,
)
from voice_context._voice.voice_notes import VoiceNotes

WRITING = ("remember", "forget_that")


class ToolSource(Protocol):
    """Here or on a sidecar. Neither method raises for a fault of ours."""

    def schemas(self) -> list[Json] | None:
        """As plain JSON Schema. None stands for the usual ones."""

    def answer(self, name: str, arguments: object, compact: bool = False) -> Json: ...


class Toolbox:
    """Without `notes`, it only reads."""

    def __init__(
        self,
        recall: Recall,
        gate: Gate,
        engine: GuardedEngine | None = None,
        notes: VoiceNotes | None = None,
    ) -> None:
        self._recall, self._memory, self._gate = recall, recall.memory, gate
        chosen = self._memory.settings.tools
        self._tools = {n: t for n, t in READING_TOOLS.items() if chosen is None or n in chosen}
        if notes and self._memory.settings.voice_notes:
            writers = voice_note_tools(notes)
            picked = [name for name in WRITING if name in (chosen or ())] or WRITING
            self._tools |= {name: writers[name] for name in picked}
        self._unasked, self._opened_at = engine, self._memory.clock()

    def _all(self) -> dict[str, Tool]:
        """Ours and then the engine's, which cannot replace one of ours."""
        if (engine := self._unasked) and (schemas := engine.tool_schemas()) is not None:
            theirs = {each["name"]: engine_tool(engine, each) for each in schemas}
            self._tools, self._unasked = self._tools | theirs | self._tools, None
        return self._tools

    def schemas(self) -> list[Json]:
        tools = self._all() if self._gate.is_owners else {}
        if not tools.keys().isdisjoint(WRITING) and self._is_paused():
            tools = {name: tool for name, tool in tools.items() if name not in WRITING}
        return schemas_of(tools)

    def _is_paused(self) -> bool:
        """A call asks on its event loop, so it goes by what is known. The gate still refuses."""
        if self._gate.session:
            return self._memory.store.was_paused
        return self._memory.window(self._gate).paused

    def answer(
        self, name: str, arguments: object, compact: bool = False, receipt: str | None = None
    ) -> Json:
        if self._gate.session and isinstance(name, str) and name in READING_TOOLS:
            with self._memory.store.at_once():
                return self._answer(name, arguments, compact, receipt)
        return self._answer(name, arguments, compact, receipt)

    def _answer(self, name: str, arguments: object, compact: bool, receipt: str | None) -> Json:
        gate = self._gate
        if not gate.is_owners:
            return dict(GUEST_REPLY)
        reply: Json = dict(FAILED_REPLY)
        with gate.tolerating(Problem.TOOL_FAILED):
            given: Json = {}
            before = gate.window()
            try:
                tool = None
                if isinstance(name, str):  # Ours come first, so that they never wait for an engine.
                    tool = self._tools.get(name) or self._all().get(name)
                if tool is None:
                    names = ", ".join(self._tools)
                    raise InputError(f"There is no such tool. Use one of: {names}.")
                given = declared_only(tool, arguments)
                reply = tool.answer(Asked(self._recall, gate, given, compact))
                if compact and name in READING_TOOLS:
                    reply["now"] = day_and_time(now := self._memory.now(), now)
            except VoiceContextError as error:
                reply = {"error": str(error)}
            if self._memory.activity.logs_reads:
                if gate.session and self._has_forgotten_lately():
                    given = {}  # The model still knows the words, and may ask with them.
                # A copy, as the caller may change the reply before it is recorded.
                data = {"name": str(name)[:100], "arguments": given, "reply": json_copy(reply)}
                gate.log("tool_call", data | ({"receipt": receipt} if receipt else {}), before)
        return reply

    def _has_forgotten_lately(self) -> bool:
        with suppress(VoiceContextError), self._memory.store.snapshot() as journal:
            at = journal.events.last_break("forgotten")
            return at is not None and at >= self._opened_at
        return True
