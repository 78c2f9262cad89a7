"""What our own hosts may ask of a `LiveCall` besides: they see the provider's connection."""

import time
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from functools import partial

from voice_context._api.writes import Writes
from voice_context._base.frame import is_an_apps_prompt
from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json
from voice_context._live.call import LiveCall
from voice_context._providers.lull import Lull
from voice_context._providers.machine import MemoryPort
from voice_context._providers.openai_live_thinking import Thinking
from voice_context._providers.receipts import BLAME_SECONDS, Receipts
from voice_context._voice.tools import Dialect

_CHECK_SECONDS = 1
_CAUTION = timedelta(hours=1)


class ProviderCall(LiveCall):
    _is_cut_off = False
    providers_code: int | None = None
    """With which the provider has closed the connection."""
    is_our_page = False
    """The app is `talk`, which types only the person's words, and reconnects by itself."""

    @property
    def due(self) -> Injection | None:
        """The last that `next_injection` gave, unless anything has changed since."""
        return self._due

    @property
    def being_sent(self) -> Injection | None:
        """The one whose text `keep_informed` has last given to its `send`."""
        return self._being_sent

    @property
    def compacts(self) -> bool:
        return self._compacts

    @property
    def writes(self) -> Writes:
        return self._writes

    def has_problem(self, problem: Problem, cause: str) -> None:
        self._call.report(problem.code, cause)

    def not_delivered(self, injection: Injection, problem: Problem, cause: str) -> None:
        self._tell(partial(self._call.injection_lost, injection.id, problem.code, cause))

    def gets_no_injections(self, why: str) -> None:
        self._call.gets_no_injections(why)

    def record_typed(self, text: str, *, key: str | None = None) -> None:
        if not is_an_apps_prompt(text, self.has_problem):
            self.record("user", text, key=key)

    def record_history(self, messages: list[Json]) -> None:
        """Messages that the app adds as context. Those that memory lacks are stored."""
        talk = [
            m
            for m in messages
            if m["role"] != "user" or not is_an_apps_prompt(m["content"], self.has_problem)
        ]
        self._write("store_history", messages=talk, source=self._source, at=self._call.now())
        self._last_turns.extend((each["role"], each["content"]) for each in talk)

    def cut_off(self) -> None:
        """Its token has been revoked."""
        if not self._is_cut_off:
            self._is_cut_off = True
            self.has_problem(Problem.REVOKED, "its token has been revoked.")
            self._call.cut_off()
            self._invalidate()

    def keep_handle(self, handle: str) -> None:
        self._call.keep_handle(handle)

    async def may_resume(self, handle: str) -> bool:
        """No if the store does not say in time: it is safer for a call to start afresh."""
        check = self._workers.run(partial(self._call.may_resume, handle))
        return await self._within(_CHECK_SECONDS, check) is True

    def tell_ahead(self) -> None:
        """For a model that takes nothing while the person speaks."""
        self._tell(self._call.tell_ahead)

    def compose_only_when(self, is_receptive: Callable[[], bool]) -> None:
        """For a host that can tell whether an injection could be sent, without having one."""
        self._is_receptive = is_receptive

    def announcements(self) -> AsyncIterator[Injection]:
        """For a host that learns only later whether one was spoken, and confirms it then."""
        return self._announcements()

    def lull(self) -> Lull:
        return Lull(lambda: self._call.clock().timestamp())

    async def awaits_agents(self) -> bool:
        """Whether there may yet be something to announce."""
        return bool(await self._within(_CHECK_SECONDS, self._look(self._call.awaits_agents)))

    def port(self, dialect: Dialect) -> MemoryPort:
        """This call, as a protocol's machine sees it."""
        return MemoryPort(
            declarations=self.declarations(dialect),
            now=lambda: self._call.clock().timestamp(),
            drop_cues=self._drop_cues,
            note_speech=self.note_speech,
            brief_again=self.reset,
            resumed=lambda handle: self._tell(partial(self._call.resume, handle)),
            is_suspect=self._is_suspect,
            record_tool_result=self.record_tool_result,
            report=self.has_problem,
            not_delivered=self.not_delivered,
            gemini_channels=self._call.settings.gemini_channels,
            app_types_prompts=not self.is_our_page,
        )

    def _drop_cues(self, injection: Injection) -> None:
        """In order with its confirmation. It changes nothing of what is due."""
        self._workers.reads.submit(partial(self._call.drop_cues, injection.id), self)

    def thinking(self) -> Thinking:
        """OpenAI Live's silent channel, for a framework that has the connection itself."""
        port = MemoryPort(
            declarations=[],
            now=time.monotonic,
            brief_again=self.reset,
            report=self.has_problem,
            not_delivered=self.not_delivered,
        )
        return Thinking(port, Receipts(port.now))

    def closed_by_provider(self, model: str, code: int, injected_at: float | None) -> None:
        now, self.providers_code = self._call.clock(), code
        if code not in (1007, 1011) or now.timestamp() - (injected_at or 0) >= BLAME_SECONDS:
            return
        last, self._across.closed_at[model] = self._across.closed_at.get(model), now
        # It may be chance, and our page loses little by finding out.
        if not self.is_our_page or (last and now - last < _CAUTION):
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
