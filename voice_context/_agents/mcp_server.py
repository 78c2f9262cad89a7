"""The context as an MCP server over standard input and output."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import orjson
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from voice_context._context import VoiceContext
from voice_context._errors import InputError, VoiceContextError
from voice_context._records import Json

STATE_URI = "voice-context://state"

Request = ServerRequestContext[Any]


@dataclass(frozen=True)
class _Writer:
    """A method of `VoiceContext` as a tool. Every argument is text."""

    description: str
    arguments: dict[str, str]
    required: tuple[str, ...] = ()

    @property
    def properties(self) -> Json:
        described = {**self.arguments, "key": "A repeat with the same key records nothing."}
        return {name: {"type": "string", "description": text} for name, text in described.items()}


_WRITERS = {
    "add_draft": _Writer(
        "Record a draft when it is written, picked or revised, so that the user's voice assistant "
        "knows it. The same name again makes a new version, which keeps what you leave out.",
        {
            "name": "What the user calls it.",
            "summary": "One plain sentence, to be spoken. No code or secrets.",
            "path": "The absolute path of its file, whose text is copied now.",
            "text": "The full text, if it has no file.",
        },
        ("name",),
    ),
    "close_draft": _Writer(
        "Take a draft that was sent or abandoned out of the active list. History keeps it.",
        {"name": "The draft's name or id."},
        ("name",),
    ),
    "set_pending": _Writer(
        "Record what is waiting to be done. There is one pending action: this supersedes the last.",
        {
            "what": "One plain sentence, to be spoken.",
            "kind": "Usually paste, review or other.",
            "where": "Where it is to be done.",
        },
        ("what",),
    ),
    "clear_pending": _Writer(
        "End the pending action once it has happened or been dropped.",
        {"outcome": "done (the default) or cancelled.", "id": "End it only if it has this id."},
    ),
    "add_result": _Writer(
        "Record a task that finished, well or badly. This does not end the pending action.",
        {
            "subject": "One plain sentence, to be spoken.",
            "task_id": "Your own id for the task.",
            "text": "The full text behind it.",
        },
        ("subject",),
    ),
}


async def serve(ctx: VoiceContext, *, read_only: bool) -> None:
    server = build_server(ctx, read_only=read_only)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def build_server(ctx: VoiceContext, *, read_only: bool) -> Server[Any]:
    # The low-level server takes schemas as data, so the read tools are declared in one place.
    tools, state = _Tools(ctx, {} if read_only else _WRITERS), _State(ctx)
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


class _Tools:
    def __init__(self, ctx: VoiceContext, writers: dict[str, _Writer]) -> None:
        self._ctx, self._writers = ctx, writers

    async def declare(self, request: Request, params: object) -> types.ListToolsResult:
        readers = [
            types.Tool(
                name=tool["name"],
                description=tool["description"],
                input_schema=tool["parameters"],
                annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
            )
            for tool in self._ctx.tools.declarations("json-schema")
        ]
        writers = [
            types.Tool(
                name=name,
                description=writer.description,
                input_schema={
                    "type": "object",
                    "properties": writer.properties,
                    "required": list(writer.required),
                },
                annotations=types.ToolAnnotations(destructive_hint=False, open_world_hint=False),
            )
            for name, writer in self._writers.items()
        ]
        return types.ListToolsResult(tools=readers + writers)

    async def call(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        names = (*self._ctx.tools.names, *self._writers)
        try:
            if params.name not in names:
                raise InputError(f"There is no such tool. Use one of: {', '.join(names)}.")
            if params.name in self._writers:
                reply, failed = await self._write(params.name, params.arguments or {}), False
            else:
                reply = await self._ctx.tools.call_async(params.name, params.arguments)
                failed = "error" in reply
        except VoiceContextError as error:
            reply, failed = {"error": str(error)}, True
        text = types.TextContent(type="text", text=orjson.dumps(reply).decode())
        return types.CallToolResult(content=[text], structured_content=reply, is_error=failed)

    async def _write(self, name: str, arguments: Json) -> Json:
        writer = self._writers[name]
        given = {key: value for key, value in arguments.items() if value is not None}
        # Dropping a misspelt argument would lose its text without a word.
        if unknown := sorted(given.keys() - writer.properties.keys()):
            known = ", ".join(writer.properties)
            raise InputError(f"There is no argument {unknown[0]!r:.80}. Use: {known}.")
        if missing := [key for key in writer.required if key not in given]:
            raise InputError(f"The argument {missing[0]} is missing.")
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
        task = asyncio.create_task(self._announce_changes(await self._content()))
        try:
            yield
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def _announce_changes(self, last: object) -> None:
        # By content, not by event: a reset changes the state too, and a tool call does not.
        async with aclosing(self._ctx.aio._changes()) as signals:
            async for _ in signals:
                if (content := await self._content()) == last:
                    continue
                last = content
                await self.bus.publish(ResourceUpdated(uri=STATE_URI))
                if self._subscriber:
                    await self._subscriber.session.send_resource_updated(STATE_URI)

    async def _content(self) -> object:
        window = await asyncio.to_thread(self._ctx._store.window)
        return window.items, window.extras, window.problem


def _check_uri(uri: str) -> None:
    if uri != STATE_URI:
        raise MCPError(types.INVALID_PARAMS, f"There is no such resource. Use {STATE_URI}.")
