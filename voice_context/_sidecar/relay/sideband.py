"""A memory for a WebRTC or SIP call, through a second socket that OpenAI opens on it."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from starlette.responses import Response

from voice_context._base.errors import InputError
from voice_context._live.provider_call import ProviderCall
from voice_context._providers.registry import OPENAI, PROTOCOLS, Api
from voice_context._sidecar.access import Caller
from voice_context._sidecar.calls import Calls
from voice_context._sidecar.relay.bridge import Bridge
from voice_context._sidecar.relay.door import RelayOptions
from voice_context._sidecar.relay.upstream import Upstream

if TYPE_CHECKING:
    from voice_context._api.context import VoiceContext
    from voice_context._remote.context import RemoteContext

IDLE_SECONDS = 600
_SIDEBANDS = {each.sideband.api: each.sideband for each in PROTOCOLS if each.sideband}

_running: set[asyncio.Task[None]] = set()  # The loop itself holds a task only weakly.


class _NotAttached(InputError):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


async def attach(
    context: "VoiceContext | RemoteContext",
    call_id: str,
    *,
    api_key: str,
    base_url: str = f"{OPENAI.upstream}/v1",
    api: Api = "realtime",
    inject: bool = True,
    transcribe: bool = False,
    tools: bool = True,
    idle_seconds: float = IDLE_SECONDS,
) -> asyncio.Task[None]:
    """Give the owner's WebRTC or SIP call a memory, and return once it has one.

    The task that is returned ends with the call, or after `idle_seconds` without a sign of it.
    Cancel it to leave sooner; the call goes on without our tools. Pass `tools=False` if the app
    answers every tool call itself. Raises `InputError` if it cannot attach.
    """
    open_call = partial(ProviderCall, context)
    return await _attach(
        open_call, call_id, api_key, base_url, api, inject, transcribe, tools, idle_seconds
    )


async def _attach(
    open_call: Callable[..., ProviderCall],
    call_id: str,
    api_key: str,
    base_url: str,
    api: Api,
    inject: bool,
    transcribe: bool,
    tools: bool = True,
    idle_seconds: float = IDLE_SECONDS,
) -> asyncio.Task[None]:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", call_id or ""):
        raise InputError("call_id takes only the id, such as the last part of the Location header.")
    if not re.fullmatch(r"[!-~]+", api_key or ""):
        raise InputError("api_key is empty, or has a space or a character that no key has.")
    if api not in _SIDEBANDS:
        raise InputError(f"api is one of: {', '.join(_SIDEBANDS)}.")
    if not idle_seconds > 0:
        raise InputError("idle_seconds must be more than 0.")
    try:
        base = urlsplit(base_url)
        upstream = Upstream("base_url", base._replace(path="").geturl())
    except (ValueError, InputError):
        raise InputError("base_url takes a URL like https://api.openai.com/v1.") from None
    target = base.path.rstrip("/") + _SIDEBANDS[api].path.format(call_id)

    headers = [(b"authorization", f"Bearer {api_key}".encode())]
    socket = await upstream.open_socket(target, headers)
    if isinstance(socket, Response):  # Not its body, which can quote the key.
        status = socket.status_code
        cause = {401: "refused the key", 404: "has no such call", 502: "could not be reached"}
        raise _NotAttached(
            status,
            f"Could not attach to {call_id}: {upstream.host} "
            f"{cause.get(status, 'refused')} (HTTP {status}).",
        )
    try:
        machine = _SIDEBANDS[api].machine
        call = open_call(source=machine.dialect)
        bridge = Bridge(None, socket, call, machine, inject, transcribe, idle_seconds, tools)
        await bridge.await_injection()
    except BaseException:
        await socket.close()
        raise
    _running.add(task := asyncio.create_task(bridge.run()))
    task.add_done_callback(_running.discard)
    try:
        await asyncio.sleep(0)  # A task that is cancelled before it starts does not clean up.
        await bridge.settled()
    except asyncio.CancelledError:
        task.cancel()
        raise
    return task


async def attach_for(
    calls: Calls, options: RelayOptions, caller: Caller, call_id: str, **given: Any
) -> None:
    """A sidecar's, for one of its clients. It outlasts the connection that asked."""
    given["transcribe"] |= options.transcribe
    base_url = f"{options.upstream_of(OPENAI).strip().rstrip('/')}/v1"

    def open_call(source: str) -> ProviderCall:
        id = call_id if place.is_anonymous else None  # By which it can be identified.
        call = ProviderCall(
            place.context, session_id=id, anonymous=place.is_anonymous, source=source
        )
        place.take(call)
        return call

    with calls.noting_refusal(caller, "sideband"):
        await calls.line.wait()
    with ExitStack() as stack:
        admitted = calls.admitted(caller, "sideband", call_id, anonymous=caller.is_nobody)
        place = stack.enter_context(admitted)
        try:
            task = await _attach(open_call, call_id, base_url=base_url, **given)
        except _NotAttached as error:
            calls.refused_by_provider(place, error.status)
            raise
        admission = stack.pop_all()

    def leave() -> Awaitable[object]:
        task.cancel()
        return asyncio.wait([task])

    place.leave = leave
    task.add_done_callback(lambda _: admission.close())
