"""The tools over MCP's streamable HTTP."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from voice_context._api.context import VoiceContext
from voice_context._base.large_json import Data, has_more_values
from voice_context._base.limits import FRAME_VALUES, TOO_MANY_VALUES
from voice_context._mcp.tools import Tools, server_of


async def answer(
    ctx: VoiceContext,
    body: Data,
    scope: Scope,
    receive: Receive,
    send: Send,
    *,
    read_only: bool,
    refusal: str,
) -> None:
    """Each request has a server of its own, so that nothing of one can reach another person's,
    and the next may go to another sidecar."""
    if await has_more_values(body, FRAME_VALUES):
        await PlainTextResponse(TOO_MANY_VALUES + "\n", 413)(scope, receive, send)
        return
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    server = server_of(Tools(ctx, read_only=read_only, refusal=refusal))
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive_again, send)
