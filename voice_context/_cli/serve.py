"""`voice-context serve`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._cli.common import DirOption, open_context
from voice_context._errors import InputError

if TYPE_CHECKING:
    from voice_context._sidecar.files import Announcement


def serve(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="0 picks a free one. Default: the same as last time."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, typer.Option(help="Use TLS with this PEM file.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's PEM key.")] = None,
    rotate_tokens: Annotated[
        bool, typer.Option("--rotate-tokens", help="Make new tokens; the old ones stop working.")
    ] = False,
    directory: DirOption = None,
) -> None:
    """Run the sidecar, so that programs in any language can write, read and subscribe."""
    # Imported here, so that the other commands start fast.
    import asyncio

    from voice_context._sidecar.listener import load_tls
    from voice_context._sidecar.server import running, stop_on_signals

    if tls_key and not tls_cert:
        raise InputError("--tls-key needs --tls-cert too.")
    tls = load_tls(tls_cert, tls_key) if tls_cert else None

    async def run() -> None:
        stop = stop_on_signals()
        with open_context(directory) as context:
            sidecar = running(context, host=host, port=port, tls=tls, rotate_tokens=rotate_tokens)
            async with sidecar as announcement:
                print(_banner(context.directory, announcement), flush=True)
                await stop.wait()

    _log_to_stderr()
    asyncio.run(run())


def _banner(directory: Path, announcement: "Announcement") -> str:
    # Anything but a terminal is probably a service's log, where a token does not belong.
    url = announcement.url if sys.stdout.isatty() else announcement.url.partition("?")[0]
    return (
        f"voice-context is serving {directory}\n\n"
        f"  Status    {url}\n"
        f"  JSON-RPC  {announcement.rpc_url}\n"
        f"  Tokens    {directory / 'sidecar.json'}\n\n"
        "Run `voice-context watch` in another terminal to see it live. Ctrl+C stops it."
    )


class _WithoutTraceback(logging.Formatter):
    def formatException(self, ei: tuple[object, object, object]) -> str:
        return f"  {ei[1]!r}"


def _log_to_stderr() -> None:
    """Our own messages from INFO up, and every library's warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutTraceback("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("voice_context").setLevel(logging.INFO)
