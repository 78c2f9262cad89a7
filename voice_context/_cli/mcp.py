"""`voice-context mcp`."""

from typing import Annotated

import typer

from voice_context._cli.common import DirOption, open_context
from voice_context._errors import VoiceContextError


def mcp(
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Offer no writers, as suits a voice host.")
    ] = False,
    project: Annotated[str | None, typer.Option(help="A label for the items written.")] = None,
    directory: DirOption = None,
) -> None:
    """Serve the context to an MCP client over standard input and output."""
    import asyncio

    try:
        from voice_context._agents.mcp_server import serve
    except ImportError as error:
        if not (error.name or "").startswith("mcp"):
            raise
        from voice_context._agents.setup.plan import MCP_INSTALL

        raise VoiceContextError(f"The MCP SDK is missing or too old: {MCP_INSTALL}.") from None

    with open_context(directory, project) as ctx:
        asyncio.run(serve(ctx, read_only=read_only))
