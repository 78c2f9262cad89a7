"""The context as an MCP server over standard input and output."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

import orjson
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from voice_context._api.context import VoiceContext
from voice_context._api.operations import OPERATIONS, Operation, checked_arguments, parameters_of
from voice_context._api.upkeep import leave_reads_unrecorded, reading_tools
from voice_context._api.views import on_change, window_of
from voice_context._base.background import on_this_loop, shared
from voice_context._base.errors import InputError, VoiceContextError
from voice_context._base.records import Json

STATE_URI = "voice-context://state"
_NOT_FOR_AGENTS = ("at", "source")

Request = ServerRequestContext[Any]


async def serve(ctx: VoiceContext, *, read_only: bool) -> None:
    server = build_server(ctx, read_only=read_only, is_local=True)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def build_server(ctx: VoiceContext, *, read_only: bool, is_local: bool = False) -> Server[Any]:
    """Only for a client that `is_local` is a draft's path opened."""
    if not read_only:  # Only a voice host goes without writers.
        leave_reads_unrecorded(ctx)
    # The low-level server takes schemas as data, so the read tools are declared in one place.
    writers = {name: each for name, each in OPERATIONS.items() if each.for_agents}
    tools, state = _Tools(ctx, {} if read_only else writers, is_local), _State(ctx)
    return Server(
        "voice-context",
        version=version("voice-context"),
        lifespan=state.watching,
        on_list_tools=tools.declare,
        on_call_tool=tools.call,
        on_list_resources=state.declare,
        on_read_resource=state.read,
        on_subscriptions_listen=ListenHandler(state.bus),
        on_subscribe_resource=state.subscribe,
        on_unsubscribe_resource=state.unsubscribe,
    )


def _schema_of(writer: Operation) -> Json:
    """Only type, description and enum: some agents' models refuse the rest of JSON Schema."""
    schema = parameters_of(writer.method, _NOT_FOR_AGENTS).model_json_schema()
    properties = {}
    for name, whole in schema["properties"].items():
        plain = whole | whole.get("anyOf", [{}])[0]  # The other choice is null.
        properties[name] = {k: plain[k] for k in ("type", "description", "enum") if k in plain}
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}


class _Tools:
    def __init__(self, ctx: VoiceContext, writers: dict[str, Operation], is_local: bool) -> None:
        self._ctx, self._writers, self._is_local = ctx, writers, is_local
        self._readers = reading_tools(ctx)  # An agent has add_note, and is in no call.

    async def declare(self, request: Request, params: object) -> types.ListToolsResult:
        readers = [
            types.Tool(
                name=tool["name"],
                description=tool["description"],
                input_schema=tool["parameters"],
                annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
            )
            for tool in self._readers.declarations("json-schema")
        ]
        writers = [
            types.Tool(
                name=name,
                description=writer.for_agents,
                input_schema=_schema_of(writer),
                annotations=types.ToolAnnotations(destructive_hint=False, open_world_hint=False),
            )
            for name, writer in self._writers.items()
        ]
        return types.ListToolsResult(tools=readers + writers)

    async def call(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        names = (*self._readers.names, *self._writers)
        try:
            if params.name not in names:
                raise InputError(f"There is no such tool. Use one of: {', '.join(names)}.")
            if params.name in self._writers:
                reply, failed = await self._write(params.name, params.arguments or {}), False
            else:
                reply = await self._readers.call_async(params.name, params.arguments)
                failed = "error" in reply
        except VoiceContextError as error:
            reply, failed = {"error": str(error)}, True
        text = types.TextContent(type="text", text=orjson.dumps(reply).decode())
        return types.CallToolResult(content=[text], structured_content=reply, is_error=failed)

    async def _write(self, name: str, arguments: Json) -> Json:
        given = {key: value for key, value in arguments.items() if value is not None}
        method = self._writers[name].method
        given = checked_arguments(method, given, is_local=self._is_local, without=_NOT_FOR_AGENTS)
        item = await getattr(self._ctx.aio, name)(**given)
        return item.to_json() if item else {"note": "No such action was pending; nothing changed."}


class _State:
    """The resource, and word of its changes by any process."""

    def __init__(self, ctx: VoiceContext) -> None:
        self._ctx = ctx
        self.bus = InMemorySubscriptionBus()
        self._subscriber: Request | None = None  # Clients before protocol 2026-07-28 have no bus.

    async def declare(self, request: Request, params: object) -> types.ListResourcesResult:
        resource = types.Resource(
            uri=STATE_URI,
            name="state",
            description="The current drafts, pending action and results, each with its age.",
            mime_type="application/json",
        )
        return types.ListResourcesResult(resources=[resource])

    async def read(
        self, request: Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        _check_uri(params.uri)
        text = orjson.dumps(await self._ctx.aio.recent_context()).decode()
        content = types.TextResourceContents(uri=STATE_URI, mime_type="application/json", text=text)
        return types.ReadResourceResult(contents=[content])

    async def subscribe(
        self, request: Request, params: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        _check_uri(params.uri)
        self._subscriber = request
        return types.EmptyResult()

    async def unsubscribe(
        self, request: Request, params: types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        _check_uri(params.uri)
        self._subscriber = None
        return types.EmptyResult()

    @asynccontextmanager
    async def watching(self, server: object) -> AsyncIterator[None]:
        changed = asyncio.Event()
        task = asyncio.create_task(self._announce(changed, await self._content()))
        stop_listening = on_change(self._ctx, on_this_loop(changed.set))
        try:
            yield
        finally:
            stop_listening()
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def _announce(self, changed: asyncio.Event, last: object) -> None:
        # By content, not by event: a reset changes the state too, and a tool call does not.
        while await changed.wait():
            changed.clear()
            if (content := await self._content()) != last:
                last = content
                await self.bus.publish(ResourceUpdated(uri=STATE_URI))
                if self._subscriber:
                    await self._subscriber.session.send_resource_updated(STATE_URI)

    async def _content(self) -> object:
        window = await shared.run(partial(window_of, self._ctx))
        return window.items, window.extras, window.problem


def _check_uri(uri: str) -> None:
    if uri != STATE_URI:
        raise MCPError(types.INVALID_PARAMS, f"There is no such resource. Use {STATE_URI}.")
