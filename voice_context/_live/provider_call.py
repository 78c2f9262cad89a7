"""What our own hosts may ask of a `LiveCall` besides: they see the provider's connection."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from voice_context._base.problems import Problem
from voice_context._base.records import Injection
from voice_context._live.call import LiveCall
from voice_context._providers.machine import MemoryPort
from voice_context._voice.tools import Dialect

_BLAME_SECONDS = 10
_CAUTION = timedelta(hours=1)


class ProviderCall(LiveCall):
    @property
    def due(self) -> Injection | None:
        """The last that `next_injection` gave, unless anything has changed since."""
        return self._due

    @property
    def compacts(self) -> bool:
        return self._compacts

    def has_problem(self, problem: Problem, cause: str) -> None:
        self._call.report(problem.code, cause)

    def tell_ahead(self) -> None:
        """For a model that takes nothing while the person speaks."""
        self._tell(self._call.tell_ahead)

    def compose_only_when(self, is_receptive: Callable[[], bool]) -> None:
        """For a host that can tell whether an injection could be sent, without having one."""
        self._is_receptive = is_receptive

    def port(self, dialect: Dialect) -> MemoryPort:
        """This call, as a protocol's machine sees it."""
        return MemoryPort(
            declarations=self.declarations(dialect),
            now=lambda: self._call.clock().timestamp(),
            note_speech=self.note_speech,
            brief_again=self.reset,
            resumed=lambda handle: self._tell(partial(self._call.resume, handle)),
            is_suspect=self._is_suspect,
            record_tool_result=self.record_tool_result,
            report=self.has_problem,
            gemini_channels=self._call.settings.gemini_channels,
        )

    def closed_by_provider(self, model: str, code: int, injected_at: float | None) -> None:
        now = self._call.clock()
        if code in (1007, 1011) and now.timestamp() - (injected_at or 0) < _BLAME_SECONDS:
            self._across.suspects[model] = now + _CAUTION
            self.has_problem(
                Problem.CLOSED_ON_INJECTION,
                f"code {code}. For an hour, {model or 'the model'} gets only the cautious channel: "
                "no mid-call content.",
            )

    def end(self, handle: str | None) -> None:
        """`aclose` without the wait. The provider lets a later call resume this one by `handle`."""
        if handle:
            self._call.leave_resumable(handle)
        self._end()
