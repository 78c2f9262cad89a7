"""The language model that works in the background: the host's function, or a chat server."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from functools import partial

from voice_context._base.background import on_own_thread
from voice_context._base.frame import without_frames
from voice_context._base.settings import Summariser
from voice_context._base.text import storable
from voice_context._memory.memory import Memory

Complete = Callable[[str, int], str]
"""From a prompt, and the most tokens that the answer may take, to the answer."""

_REST = timedelta(minutes=1)
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_TOO_SLOW = "no answer within summariser.timeout_seconds"


class ModelError(Exception):
    """Its message is ours, so it is safe to show: a server's may quote the key or the talk."""


class BackgroundModel:
    def __init__(self, memory: Memory, custom: Complete | None) -> None:
        self._memory, self._settings = memory, memory.settings.summariser
        self._complete = custom or partial(_from_server, self._settings)
        self._exists = bool(custom or self._settings.url)
        self._overdue: Future[str] | None = None
        self._rests_until = memory.clock()

    def is_ready(self) -> bool:
        """A backlog must not wait out one timeout, and leave one thread, for every question."""
        if self._overdue is None:
            return self._exists
        return self._overdue.done() and self._memory.clock() >= self._rests_until

    def ask(self, prompt: str, max_tokens: int) -> str:
        """Its answer, fit to be stored; empty if it was cut off. Raises only `ModelError`."""
        answer = on_own_thread(partial(self._complete, prompt, max_tokens), "summariser")
        if not wait([answer], min(self._settings.timeout_seconds, threading.TIMEOUT_MAX)).done:
            self._overdue, self._rests_until = answer, self._memory.clock() + _REST
            raise ModelError(_TOO_SLOW)
        if error := answer.exception():
            is_ours = isinstance(error, ModelError)
            raise ModelError(str(error) if is_ours else f"it raised {type(error).__name__}")
        if not isinstance(text := answer.result(), str):
            raise ModelError(f"it returned {type(text).__name__}, not text")
        text = _THINKING.sub("", without_frames(storable(text)))
        return self._memory.cleaner.masked(text).strip()


def _from_server(settings: Summariser, prompt: str, max_tokens: int) -> str:
    import httpx

    body = {"model": settings.model, "messages": [{"role": "user", "content": prompt}]}
    try:
        base = httpx.URL(settings.url or "")
        post = partial(
            httpx.post,
            base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions"),
            # Some local servers want a key, though any will do.
            headers={"Authorization": f"Bearer {settings.api_key or 'none'}"},
            timeout=settings.timeout_seconds,
            follow_redirects=True,
        )
        reply = post(json=body | {"max_tokens": max_tokens})
        # Local servers know the old name; some hosted models accept only the new one.
        if reply.status_code == 400 and "max_completion_tokens" in reply.text:
            reply = post(json=body | {"max_completion_tokens": max_tokens})
    except httpx.TimeoutException:
        raise ModelError(_TOO_SLOW) from None
    except (httpx.HTTPError, httpx.InvalidURL):
        raise ModelError("cannot reach the server; check summariser.url") from None
    if not reply.is_success:
        raise ModelError(
            f"the server answered {reply.status_code}; check summariser.url, model and api_key"
        )
    choice = reply.json()["choices"][0]
    # What is cut off is the newest talk, which may reverse the part that is left.
    return "" if choice.get("finish_reason") == "length" else choice["message"].get("content") or ""
