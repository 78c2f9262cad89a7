"""One session's engine, held so that nothing it does can end a turn."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any, TypeVar

from voice_context._base.background import on_own_thread
from voice_context._base.errors import InputError
from voice_context._base.problems import Problem
from voice_context._base.records import Json
from voice_context._base.text import json_copy
from voice_context._engines.engine import ContextEngine
from voice_context._engines.lossless import LosslessEngine
from voice_context._engines.messages import copied, is_usable
from voice_context._engines.transcript import Transcript
from voice_context._memory.gate import Gate

T = TypeVar("T")

BUILT_IN = "lossless"
GROUP = "voice_context.engines"
FAILED_REPLY = {"error": "The tool failed. Go on without it."}


def load_engine(choice: object) -> ContextEngine:
    if isinstance(choice, str):
        from importlib.metadata import entry_points

        installed = entry_points(group=GROUP)
        if choice not in installed.names:
            names = ", ".join([BUILT_IN, *sorted(installed.names)])
            raise InputError(f"no engine named {choice!r:.80} is installed; choose from {names}")
        choice = installed[choice].load()()
    if not isinstance(choice, ContextEngine):
        raise InputError(f"{choice!r:.80} is not an instance of ContextEngine")
    return choice


class _Job:
    def __init__(self, work: Callable[[], None], seconds: float) -> None:
        self._due = time.monotonic() + min(seconds, threading.TIMEOUT_MAX)
        self.outcome = on_own_thread(work, "engine")

    @property
    def overdue(self) -> bool:
        return not self.outcome.done() and time.monotonic() >= self._due

    def wait(self) -> bool:
        return bool(wait([self.outcome], max(0, self._due - time.monotonic())).done)


class GuardedEngine:
    """Calls a plugged-in engine in order and under a deadline, and else the built-in one."""

    def __init__(self, gate: Gate, choice: object, transcript: Transcript | None) -> None:
        self.gate, self._memory, self._session = gate, gate.memory, gate.session or ""
        self.overhead_tokens = 0
        """What the provider counted beyond our estimate, such as tool declarations."""
        self._transcript = transcript
        self._settings = settings = self._memory.settings.compression
        self._built_in = LosslessEngine(gate, transcript)
        self._built_in.threshold_tokens = int(settings.context_tokens * settings.threshold)
        self._engine: ContextEngine | None = None
        self._last: _Job | None = None
        self._lock = threading.Lock()
        self._generation: int | None = None
        choice = settings.engine if choice is None else choice
        # A guest never meets a plugged-in engine, which may hold the owner's talk or keep theirs.
        if transcript and choice != BUILT_IN:
            self._last = self._begin(lambda: self._start(choice))

    def _start(self, choice: object) -> None:
        engine = load_engine(choice)
        engine.threshold_tokens = self._built_in.threshold_tokens
        self._engine = engine
        self._was_reset()
        engine.on_session_start(self._session)

    def close(self) -> None:
        if (before := self._last) is None:
            return

        def end() -> None:
            before.wait()
            if self._was_reset() and self._engine:
                with self.gate.tolerating(Problem.ENGINE_FAILED):
                    self._engine.on_session_reset(self._session)
            if self._engine:
                self._engine.on_session_end(self._session)

        # Not a daemon: a program that ends now gives the hook until its deadline.
        with self.gate.tolerating(Problem.ENGINE_FAILED):
            threading.Thread(target=self._begin(end).wait, daemon=False).start()

    def observe(self, messages: list[Any]) -> None:
        if self._transcript:
            with self.gate.tolerating(Problem.RECORD_WAITING):
                self._transcript.observe(messages)
        self._notice_reset()

    def update_from_response(self, usage: Json) -> None:
        self._tell(lambda engine: engine.update_from_response(usage))

    def should_compress(self, tokens: int) -> bool:
        answer = self._ask(lambda engine: _yes_or_no(engine.should_compress(tokens)))
        return self._built_in.should_compress(tokens) if answer is None else answer

    def wants_preflight(self, messages: list[Any]) -> bool:
        wish = self._ask(lambda it: _yes_or_no(it.should_compress_preflight(copied(messages))))
        return bool(wish)

    def compress(self, messages: list[Any], tokens: int, *, needed: bool) -> list[Any]:
        def attempt(engine: ContextEngine) -> list[Any]:
            result = engine.compress(copied(messages), tokens)
            if not is_usable(result, messages):
                raise InputError("compress must return messages, each tool call with its result")
            return list(result)

        if not (result := self._ask(attempt)):
            result = self._built_in.compress(messages, tokens) if needed else messages
        if self._transcript:
            self._transcript.returning(result)
        return result

    def tool_schemas(self) -> list[Json] | None:
        """None if the engine did not say."""
        return self._ask(lambda engine: list(map(_checked_schema, engine.get_tool_schemas())))

    def call_tool(self, name: str, arguments: Json) -> Json:
        def call(engine: ContextEngine) -> Json:
            return dict(json_copy({**engine.handle_tool_call(name, arguments)}))

        self._notice_reset()
        reply = self._ask(call)
        return dict(FAILED_REPLY) if reply is None else reply

    def _notice_reset(self) -> None:
        if self._last and self._last.wait() and self._was_reset():
            self._tell(lambda engine: engine.on_session_reset(self._session))

    def _was_reset(self) -> bool:
        with self.gate.tolerating(Problem.STORE_FAULT):
            if not self._memory.store.last_seq():
                self._generation = 0  # No journal yet. Its first generation is not a reset.
                return False
            with self._memory.store.snapshot() as journal:
                known, self._generation = self._generation, journal.state.generation
                if known == 0:
                    return journal.events.any_after(0, "reset", "forgotten")
            return known not in (None, self._generation)
        return False

    def _begin(self, work: Callable[[], None]) -> _Job:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:  # A plugin may even call sys.exit.
                self.gate.report(Problem.ENGINE_FAILED, f"{type(error).__name__}: {error}"[:300])

        return _Job(guarded, self._settings.deadline_seconds)

    def _tell(self, hook: Callable[[ContextEngine], None]) -> _Job | None:
        """Queue a job. Nothing queues behind an overdue one, so threads cannot pile up."""
        with self._lock:
            if (before := self._last) is None or before.overdue:
                return None

            def work() -> None:
                wait([before.outcome])
                if self._engine:
                    hook(self._engine)

            self._last = self._begin(work)
            return self._last

    def _ask(self, question: Callable[[ContextEngine], T]) -> T | None:
        if self._last is None:
            return None
        answers: list[T] = []
        job = self._last.wait() and self._tell(lambda engine: answers.append(question(engine)))
        if not (job and job.wait()):
            cause = "it missed its deadline (compression.deadline_seconds)."
            self.gate.report(Problem.ENGINE_FAILED, cause)
            return None
        return answers[0] if answers else None


def _yes_or_no(answer: object) -> bool:
    if answer not in (True, False):
        raise InputError(f"expected True or False, not {answer!r:.80}")
    return bool(answer)


def _checked_schema(given: Json) -> Json:
    schema = json_copy(given.get("function", given))
    parameters = schema.get("parameters") or {}
    properties = parameters.get("properties", {})
    if not schema["name"].replace("-", "_").isidentifier() or not all(
        isinstance(each.get("type"), str) for each in properties.values()
    ):
        raise InputError("a tool needs a plain name, and one type for each parameter")
    return {
        "name": schema["name"],
        "description": str(schema.get("description", "")),
        "properties": properties,
        "required": tuple(name for name in parameters.get("required", ()) if name in properties),
    }
