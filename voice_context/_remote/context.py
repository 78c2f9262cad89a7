"""`VoiceContext`'s methods, on a sidecar elsewhere."""

import asyncio
import os
import ssl
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec, Self, TypeVar
from urllib.parse import urlsplit

from voice_context import _limits
from voice_context._errors import InputError
from voice_context._records import Hit, HitType, Item, Json, Role, Turn
from voice_context._remote.calls import Calls, apology, turn_of
from voice_context._remote.link import Link
from voice_context._remote.session import RemoteSession, RemoteTools
from voice_context._store.places import read_draft

P = ParamSpec("P")
T = TypeVar("T")


class RemoteContext:
    """A client of `voice-context serve`. `url` and `token` are in its `sidecar.json`.

    It connects in the background and reconnects by itself. A write is retried for `write_seconds`
    and recorded once. A read gives up after `read_seconds`, so that a turn goes on without memory.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        read_seconds: float = 0.5,
        write_seconds: float = 15,
        ssl: ssl.SSLContext | None = None,
    ) -> None:
        if urlsplit(url).scheme not in ("ws", "wss"):
            raise InputError("url must be the sidecar's rpc_url, like ws://127.0.0.1:8737/rpc.")
        self._calls = Calls(Link(url, token, ssl), read_seconds, write_seconds)
        self.tools = RemoteTools(self._calls, None, allowed=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._calls.link.close()

    @cached_property
    def aio(self) -> "RemoteCoroutines":
        return RemoteCoroutines(self)

    def add_draft(
        self,
        name: str,
        summary: str | None = None,
        path: str | os.PathLike[str] | None = None,
        text: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        """The file at `path` is read here, as the sidecar never opens one."""
        path = None if path is None else os.fspath(path)
        if text is None and path:
            text = read_draft(path, Path.cwd())[1]
        text = text and text[: 2 * _limits.KEPT_TEXT_CHARS]  # More would only be cut.
        fields = {"name": name, "summary": summary, "path": path, "text": text}
        return _item(self._calls.record("add_draft", fields, at, source, key))

    def close_draft(
        self,
        name: str,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        return _item(self._calls.record("close_draft", {"name": name}, at, source, key))

    def set_pending(
        self,
        what: str,
        kind: str = "other",
        where: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        fields = {"what": what, "kind": kind, "where": where}
        return _item(self._calls.record("set_pending", fields, at, source, key))

    def clear_pending(
        self,
        outcome: Literal["done", "cancelled"] = "done",
        id: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item | None:
        ended = self._calls.record("clear_pending", {"outcome": outcome, "id": id}, at, source, key)
        return _item(ended) if ended else None

    def add_result(
        self,
        subject: str,
        task_id: str | None = None,
        text: str | None = None,
        *,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Item:
        text = text and text[: 2 * _limits.KEPT_TEXT_CHARS]
        fields = {"subject": subject, "task_id": task_id, "text": text}
        return _item(self._calls.record("add_result", fields, at, source, key))

    def add_turn(
        self,
        role: Role,
        text: str,
        session: str = "default",
        speaker: str | None = None,
        *,
        interrupted: bool = False,
        at: datetime | None = None,
        source: str | None = None,
        key: str | None = None,
    ) -> Turn | None:
        fields = {"role": role, "text": text, "speaker": speaker, "interrupted": interrupted}
        return turn_of(self._calls.record("add_turn", fields | {"label": session}, at, source, key))

    def pause(self) -> None:
        self._calls.write("pause", {})

    def resume(self) -> None:
        self._calls.write("resume", {})

    def recent_context(self, about: str | None = None) -> Json:
        return dict(self._calls.read_or(apology, "recent_context", {"about": about}))

    def search(
        self,
        query: str,
        limit: int = 10,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        session: str | None = None,
        type: HitType | None = None,
    ) -> list[Hit]:
        filters = {"since": since, "until": until, "session": session, "type": type}
        hits = self._calls.read("search", {"query": query, "limit": limit, **filters})
        return [Hit(at=datetime.fromisoformat(hit.pop("ts")), **hit) for hit in hits]

    def session(self, id: str | None = None, *, owner: bool = True) -> RemoteSession:
        return RemoteSession(self._calls, id, owner=owner)


class RemoteCoroutines:
    """Each method takes the arguments of its namesake on the context."""

    def __init__(self, context: RemoteContext) -> None:
        self.add_draft = _apart(context.add_draft)
        self.close_draft = _apart(context.close_draft)
        self.set_pending = _apart(context.set_pending)
        self.clear_pending = _apart(context.clear_pending)
        self.add_result = _apart(context.add_result)
        self.add_turn = _apart(context.add_turn)
        self.pause = _apart(context.pause)
        self.resume = _apart(context.resume)
        self.close = _apart(context.close)
        self.recent_context = _apart(context.recent_context)
        self.search = _apart(context.search)


def _apart(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """On a thread that ends with the call: waiting for a sidecar would fill the shared pools."""

    @wraps(function)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        thread = ThreadPoolExecutor(1, thread_name_prefix="voice-context-remote")
        result = thread.submit(function, *args, **kwargs)
        thread.shutdown(wait=False)
        return await asyncio.wrap_future(result)

    return run


def _item(record: Json) -> Item:
    known = {name: record.pop(name, None) for name in ("id", "type", "status", "version", "source")}
    return Item(at=datetime.fromisoformat(record.pop("ts")), fields=record, **known)
