"""The language model that works in the background: the host's function, or a chat server."""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from voice_context._base.background import on_own_thread
from voice_context._base.measures import measure
from voice_context._base.records import Json
from voice_context._base.settings import Summariser
from voice_context._base.text import printable, storable
from voice_context._language.speech import THOUGHT
from voice_context._language.tokens import count_tokens
from voice_context._memory.memory import Memory

if TYPE_CHECKING:
    import httpx

Complete = Callable[[str, int], str]
"""From a prompt, and the most tokens that the answer may take, to the answer."""

_REST = timedelta(minutes=1)
_THINKING_TOKENS = 4_000  # Only those that are used are billed.
# Some chat templates write the opening tag themselves, and a model that is cut off never closes it.
_THINKING = re.compile(rf"\A.*</{THOUGHT}>|\A\s*<{THOUGHT}>.*", re.DOTALL)
_NO_TAGS = str.maketrans("<>", "‹›")
_TOO_SLOW = "no answer within summariser.timeout_seconds"

_spellings: dict[tuple[str | None, str, bool], list[str]] = {}
"""The optional parameters that each server and model last took."""


class ModelError(Exception):
    """Its message is ours, so it is safe to show: a server's may quote the key or the talk."""


def tagged(tag: str, lines: list[str]) -> str:
    """A part of a prompt that no line can close."""
    inside = (printable(line).translate(_NO_TAGS) for line in lines)
    return "\n".join([f"<{tag}>", *inside, f"</{tag}>"])


class BackgroundModel:
    def __init__(self, memory: Memory, custom: Complete | None) -> None:
        self._clock, self._settings, self._custom = memory.clock, memory.settings.summariser, custom
        self.exists = bool(custom or self._settings.url)
        self._overdue: Future[str] | None = None
        self._rests_until = memory.clock()
        self._has_thought = False

    def is_ready(self) -> bool:
        """A backlog must not wait out one timeout, and leave one thread, for every question."""
        if self._overdue is None:
            return self.exists
        return self._overdue.done() and self._clock() >= self._rests_until

    def ask(
        self, prompt: str, tokens: int, *, as_json: bool = False, may_think: bool = True
    ) -> str:
        """Its answer, without reasoning and not yet masked. Empty if it was cut off.

        Unless it `may_think`, a function that has never done so gets no room beyond `tokens`.
        Raises only `ModelError`.
        """
        complete = self._custom or partial(_from_server, self._settings, as_json=as_json)
        most = tokens + _THINKING_TOKENS * (may_think or self._has_thought or not self._custom)
        began, outcome = time.monotonic(), "failed"
        try:
            text, outcome = self._in_time(partial(complete, prompt, most)), "answered"
        finally:
            measure("model_requests", outcome)
            measure("model_seconds", outcome, time.monotonic() - began)
        measure("model_tokens", "prompt", count_tokens(prompt))
        measure("model_tokens", "answer", count_tokens(text))
        said, thoughts = _THINKING.subn("", text)
        self._has_thought |= bool(thoughts)
        return said.strip()

    def _in_time(self, complete: Callable[[], str]) -> str:
        answer = on_own_thread(complete, "summariser")
        if not wait([answer], min(self._settings.timeout_seconds, threading.TIMEOUT_MAX)).done:
            self._overdue, self._rests_until = answer, self._clock() + _REST
            raise ModelError(_TOO_SLOW)
        if error := answer.exception():
            is_ours = isinstance(error, ModelError)
            raise ModelError(str(error) if is_ours else f"it raised {type(error).__name__}")
        if not isinstance(text := answer.result(), str):
            raise ModelError(f"it returned {type(text).__name__}, not text")
        return storable(text)


def _from_server(settings: Summariser, prompt: str, max_tokens: int, *, as_json: bool) -> str:
    import httpx

    body = {"model": settings.model, "messages": [{"role": "user", "content": prompt}]}
    optional = {
        "max_tokens": max_tokens,
        "max_completion_tokens": max_tokens,
        "response_format": {"type": "json_object"},
    }
    server = (settings.url, settings.model, as_json)
    names = _spellings.get(server, ["max_tokens", *["response_format"] * as_json])
    try:
        while not (reply := _post(settings, body | {n: optional[n] for n in names})).is_success:
            names = _respelt(names, reply)
    except httpx.TimeoutException:
        raise ModelError(_TOO_SLOW) from None
    except (httpx.HTTPError, httpx.InvalidURL):
        raise ModelError("cannot reach the server; check summariser.url") from None
    _spellings[server] = names
    try:
        choice = reply.json()["choices"][0]
        content = choice["message"].get("content") or ""
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelError("its reply is no chat completion; check summariser.url") from None
    if isinstance(content, list):  # In parts, of which reasoning is one.
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    # What is cut off is the newest talk, which may reverse the part that is left.
    return "" if choice.get("finish_reason") == "length" else content


def _post(settings: Summariser, body: Json) -> "httpx.Response":
    """No OPENAI_* variable is read: the server may be anyone's, and must not get that key."""
    import httpx

    base = httpx.URL(settings.url or "")
    return httpx.post(
        base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions"),
        json=body,
        # Some local servers want a key, though any will do.
        headers={"Authorization": f"Bearer {settings.api_key or 'none'}"},
        timeout=settings.timeout_seconds,
        follow_redirects=True,
    )


def _respelt(names: list[str], refusal: "httpx.Response") -> list[str]:
    """The optional parameters to try next. Raises `ModelError` if they were not the cause."""
    is_invalid, why = refusal.status_code in (400, 422), refusal.text
    # Local servers know the old name; some hosted models accept only the new one.
    if is_invalid and "max_tokens" in names and "max_completion_tokens" in why:
        return ["max_completion_tokens", *names[1:]]
    limits = [name for name in names if name != "response_format"]
    if is_invalid and limits and "token" in why:  # More than this model gives.
        return names[1:]
    if limits != names and (is_invalid or "response_format" in why):
        return limits
    causes = "it may refuse this talk, or " * is_invalid
    advice = f"{causes}check summariser.url, model and api_key"
    raise ModelError(f"the server answered {refusal.status_code}; {advice}")
