"""A memory for a WebRTC or SIP call, through a second socket that OpenAI opens on it."""

import asyncio
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from starlette.responses import Response

from voice_context._base.errors import InputError
from voice_context._providers.openai import OpenAIRealtime
from voice_context._providers.openai_live import OpenAILive
from voice_context._sidecar.people import People
from voice_context._sidecar.relay.call import Call
from voice_context._sidecar.relay.upstream import Upstream

if TYPE_CHECKING:
    from voice_context._api.context import VoiceContext
    from voice_context._remote.context import RemoteContext

Api = Literal["realtime", "live"]

IDLE_SECONDS = 600
_CALLS = 500
_TARGETS = {"realtime": "/realtime?call_id={}", "live": "/live/sessions/{}/attach"}

_running: set[asyncio.Task[None]] = set()  # The loop itself holds a task only weakly.


async def attach(
    context: "VoiceContext | RemoteContext",
    call_id: str,
    *,
    api_key: str,
    base_url: str = "https://api.openai.com/v1",
    api: Api = "realtime",
    inject: bool = True,
    transcribe: bool = False,
    idle_seconds: float = IDLE_SECONDS,
) -> asyncio.Task[None]:
    """Give the owner's WebRTC or SIP call a memory, and return once it has one.

    The task that is returned ends with the call, or after `idle_seconds` without a sign of it.
    Cancel it to leave sooner; the call goes on. Raises `InputError` if it cannot attach.
    """
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", call_id or ""):
        raise InputError("call_id takes only the id, such as the last part of the Location header.")
    if not re.fullmatch(r"[!-~]+", api_key or ""):
        raise InputError("api_key is empty, or has a space or a character that no key has.")
    if api not in _TARGETS:
        raise InputError(f"api is one of: {', '.join(_TARGETS)}.")
    if not idle_seconds > 0:
        raise InputError("idle_seconds must be more than 0.")
    try:
        base = urlsplit(base_url)
        upstream = Upstream("base_url", base._replace(path="").geturl())
    except (ValueError, InputError):
        raise InputError("base_url takes a URL like https://api.openai.com/v1.") from None
    target = base.path.rstrip("/") + _TARGETS[api].format(call_id)
    protocol = OpenAILive if api == "live" else OpenAIRealtime

    headers = [(b"authorization", f"Bearer {api_key}".encode())]
    socket = await upstream.open_socket(target, headers)
    if isinstance(socket, Response):  # Not its body, which can quote the key.
        status = socket.status_code
        cause = {401: "refused the key", 404: "has no such call", 502: "could not be reached"}
        raise InputError(
            f"Could not attach to {call_id}: {upstream.host} "
            f"{cause.get(status, 'refused')} (HTTP {status})."
        )
    try:
        call = Call(None, socket, context, protocol, inject, transcribe, idle_seconds)
        await call.await_notes()
    except BaseException:
        await socket.close()
        raise
    _running.add(task := asyncio.create_task(call.run()))
    task.add_done_callback(_running.discard)
    try:
        await asyncio.sleep(0)  # A task that is cancelled before it starts does not clean up.
        await call.greeted()
    except asyncio.CancelledError:
        task.cancel()
        raise
    return task


Attach = Callable[[str, str, Api, bool, bool], None]


class Sidebands:
    """Those that a sidecar holds for its clients. They outlast the connection that asked."""

    def __init__(self, people: People, upstream: str, *, transcribe: bool) -> None:
        self._people, self._transcribe = people, transcribe
        self._base_url = f"{upstream.strip().rstrip('/')}/v1"
        self._loop = asyncio.get_running_loop()
        self._calls: dict[str, asyncio.Task[None]] = {}

    def of(self, person: str | None) -> Attach:
        """How this person's client attaches, from a thread other than the loop's."""
        return lambda *given: asyncio.run_coroutine_threadsafe(
            self._attach(person, *given), self._loop
        ).result()

    async def _attach(
        self, person: str | None, id: str, api_key: str, api: Api, inject: bool, transcribe: bool
    ) -> None:
        self._calls = {each: task for each, task in self._calls.items() if not task.done()}
        if id in self._calls:  # Webhooks are retried, and two of us would both answer.
            raise InputError("That call already has a memory.")
        if len(self._calls) >= _CALLS:
            raise InputError(f"The sidecar is already attached to {_CALLS} calls.")
        if why := self._people.over_share(person, "calls"):
            raise InputError(why)
        if opening := asyncio.current_task():
            self._calls[id] = opening
        with ExitStack() as stack:
            self._calls[id] = task = await attach(
                stack.enter_context(self._people.using(person, "calls")),
                id,
                api_key=api_key,
                base_url=self._base_url,
                api=api,
                inject=inject,
                transcribe=transcribe or self._transcribe,
            )
            in_use = stack.pop_all()
            task.add_done_callback(lambda _: in_use.close())

    async def close(self) -> None:
        for task in self._calls.values():
            task.cancel()
        await asyncio.gather(*self._calls.values(), return_exceptions=True)
