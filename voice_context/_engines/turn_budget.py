"""The four moments of a turn at which a host compacts, under one shared cap."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

from voice_context._base.background import shared
from voice_context._base.problems import Problem
from voice_context._base.settings import attempt_cap
from voice_context._engines.guarded import GuardedEngine
from voice_context._engines.messages import size_of

T = TypeVar("T")


class TurnBudget:
    """One turn's compactions. Get a new one from `Session.begin_turn` for each user turn.

    Each method returns the list to use from then on, leaves the given one alone, and never raises.
    """

    def __init__(self, engine: GuardedEngine) -> None:
        self._engine, self._gate = engine, engine.gate
        warn = partial(self._gate.report, Problem.BAD_SETTING)
        self.max_attempts = attempt_cap(self._gate.memory.settings, warn)
        self.attempts = 0
        self.retained: int | None = None
        """How many of the newest messages this turn's last compaction left whole, if any ran."""
        self._offered_preflight = False
        self._stuck_at: int | None = None
        self._size: int | None = None

    def preflight(self, messages: list[Any]) -> list[Any]:
        """At the start of the turn: as many passes as it takes, while each helps."""
        with self._gate.tolerating(Problem.NOT_COMPACTED):
            self._look_at(messages)
            while (shorter := self._if_needed(messages)) is not None:
                messages = shorter
            offered, self._offered_preflight = self._offered_preflight, True
            if not (offered or self.attempts) and self._engine.wants_preflight(messages):
                messages = self._pass(messages, needed=False) or messages
        return messages

    def before_request(self, messages: list[Any]) -> list[Any]:
        """Before each request: one pass, if the list is over the threshold."""
        with self._gate.tolerating(Problem.NOT_COMPACTED):
            self._look_at(messages)
            return self._if_needed(messages) or messages
        return messages

    def after_tool_result(self, messages: list[Any]) -> list[Any]:
        """After adding tool results: one pass, if the list is over the threshold."""
        return self.before_request(messages)

    def after_overflow(self, messages: list[Any]) -> list[Any] | None:
        """After a context-length error or a 413. None means that a retry would fail as well."""
        with self._gate.tolerating(Problem.NOT_COMPACTED):
            self._look_at(messages)
            if self.attempts < self.max_attempts:
                return self._pass(messages, needed=True)
        return None

    def record_usage(self, usage: object) -> None:
        """Pass on a response's `usage`, as the SDK's object or a dict. It never waits."""
        with self._gate.tolerating(Problem.ENGINE_FAILED):
            if hasattr(usage, "model_dump"):
                usage = usage.model_dump()
            if not isinstance(usage, Mapping):
                return
            counted = usage.get("prompt_tokens", usage.get("input_tokens"))
            if type(counted) is int and counted > 0 and self._size is not None:
                self._engine.overhead_tokens = max(0, counted - self._size)
            self._engine.update_from_response(dict(usage))

    async def preflight_async(self, messages: list[Any]) -> list[Any]:
        return await shared.run(partial(self.preflight, list(messages)))

    async def before_request_async(self, messages: list[Any]) -> list[Any]:
        return await shared.run(partial(self.before_request, list(messages)))

    async def after_tool_result_async(self, messages: list[Any]) -> list[Any]:
        return await shared.run(partial(self.after_tool_result, list(messages)))

    async def after_overflow_async(self, messages: list[Any]) -> list[Any] | None:
        return await shared.run(partial(self.after_overflow, list(messages)))

    @property
    def _tokens(self) -> int:
        return (self._size or 0) + self._engine.overhead_tokens

    def _look_at(self, messages: list[Any]) -> None:
        self._size = size_of(messages)
        self._engine.observe(messages)

    def _if_needed(self, messages: list[Any]) -> list[Any] | None:
        if self.attempts >= self.max_attempts or self._size == self._stuck_at:
            return None
        if not self._engine.should_compress(self._tokens):
            return None
        return self._pass(messages, needed=True)

    def _pass(self, messages: list[Any], *, needed: bool) -> list[Any] | None:
        """A shorter list, or None. A pass that was optional and changed nothing is free."""
        before = size_of(messages)
        self.attempts += needed
        result = self._engine.compress(messages, self._tokens, needed=needed)
        after = size_of(result)
        if after > before or (after == before and (needed or result == messages)):
            self._stuck_at = before if needed else None
            return None
        self.attempts += not needed
        self._size = after
        self._gate.log("compaction", {"message": f"From {before:,} to {after:,} tokens."})
        pairs = enumerate(zip(reversed(messages), reversed(result), strict=False))
        self.retained = next((n for n, (old, new) in pairs if old != new), len(result))
        return result
