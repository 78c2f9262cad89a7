"""Makes talk smaller, whatever happens: detailed, then bullets, then without a model."""

import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from voice_context._compaction.endpoint import SummariserError, complete
from voice_context._compaction.extractive import condense
from voice_context._compaction.lines import Line
from voice_context._compaction.prompt import build_prompt, echoes_prompt
from voice_context._frame import without_frames
from voice_context._store.store import Store
from voice_context._text import printable, shorten, storable
from voice_context._tokens import count_tokens

Summarise = Callable[[str, int], str]
Method = Literal["detailed", "bullets", "extractive", "truncated"]

_REST = timedelta(minutes=1)
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_REFUSAL = re.compile(r"(?:I.m sorry|I am sorry|Sorry|I can.t|I cannot|As an AI)\b")
_WORD = re.compile(r"[\u2e80-\ud7ff]|\w+")  # In scripts without spaces, each character.


@dataclass(frozen=True, slots=True)
class Summary:
    text: str
    method: Method


class Summarising:
    def __init__(self, store: Store, custom: Summarise | None) -> None:
        self._store = store
        self._settings = store.settings.summariser
        endpoint = partial(complete, self._settings) if self._settings.url else None
        self._model = custom or endpoint
        self._overdue: Future[str] | None = None
        self._rests_until: datetime | None = None

    def summarise(self, lines: Sequence[Line], tokens: int, *, prior: str | None = None) -> Summary:
        """At most `tokens`, and fewer than `lines` take. Never raises.

        Only a model sees `prior`: that summary is kept too, so quoting it would only repeat it.
        """
        room = min(tokens, count_tokens(_joined(lines)) - 1)
        if self._model and room > 0 and self._is_ready():
            levels: dict[Method, int] = {"detailed": room, "bullets": max(room // 2, 1)}
            try:
                for method, limit in levels.items():
                    prompt = build_prompt(lines, limit, prior=prior, bullets=method == "bullets")
                    text = self._cleaned(self._ask(self._model, prompt, limit))
                    if not (fault := _fault(text, room)):
                        return Summary(text, method)
            except Exception as error:
                ours = isinstance(error, SummariserError)
                fault = str(error) if ours else f"it raised {type(error).__name__}"
            with suppress(Exception):
                self._store.report(f"Summarised without the model: {fault}.")
        return without_model(lines, room)

    def _is_ready(self) -> bool:
        """A backlog must not wait out one timeout, and leave one thread, for every summary."""
        if self._overdue is None or self._rests_until is None:
            return True
        return self._overdue.done() and self._store.clock() >= self._rests_until

    def _ask(self, model: Summarise, prompt: str, limit: int) -> str:
        answer: Future[str] = Future()

        def run() -> None:
            try:
                answer.set_result(model(prompt, limit))
            except Exception as error:
                answer.set_exception(error)
            except BaseException as error:
                answer.set_exception(SummariserError(f"it raised {type(error).__name__}"))

        # A daemon, not a pool: a call that hangs must not stop the process from exiting.
        threading.Thread(target=run, name="voice-context-summariser", daemon=True).start()
        if not wait([answer], min(self._settings.timeout_seconds, threading.TIMEOUT_MAX)).done:
            self._overdue, self._rests_until = answer, self._store.clock() + _REST
            raise SummariserError("no answer within summariser.timeout_seconds")
        return answer.result()

    def _cleaned(self, text: object) -> str:
        if not isinstance(text, str):
            raise SummariserError(f"it returned {type(text).__name__}, not text")
        text = _THINKING.sub("", without_frames(storable(text)))
        return self._store.cleaner.masked(text).strip()


def without_model(lines: Sequence[Line], tokens: int) -> Summary:
    """At most `tokens`, and fewer than it was given; empty only if nothing fits."""
    room = min(tokens, count_tokens(_joined(lines)) - 1)
    if kept := condense(lines, room):
        return Summary(_joined(kept), "extractive")
    return Summary(_truncated(lines, room), "truncated")


def _truncated(lines: Sequence[Line], room: int) -> str:
    """The end of the talk: cutting that off could keep a decision and lose its reversal."""
    text = "\n".join(printable(str(line)) for line in lines)
    size = min(len(text), room * 4)
    while size > 1:
        tail = shorten(text[::-1], size)[::-1]
        if count_tokens(tail) <= room:
            return tail
        size = size * 9 // 10
    return ""


def _fault(text: str, room: int) -> str | None:
    words = _WORD.findall(text.lower())
    if not words:
        return "its summary was empty or cut off"
    if count_tokens(text) > room:
        return "its summary was too long"
    runs = list(zip(words, words[1:], words[2:], strict=False))
    if len(set(runs)) < len(runs) / 2:
        return "its summary repeated itself"
    if echoes_prompt(text):  # A small model that does this goes on to invent turns.
        return "it copied the prompt"
    if _REFUSAL.match(text):
        return "it refused"
    return None


def _joined(lines: Sequence[Line]) -> str:
    return "\n".join(map(str, lines))
