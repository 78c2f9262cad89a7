"""`voice-context serve`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._cli.common import DirOption, open_context
from voice_context._cli.guard import log_as_a_service
from voice_context._errors import InputError
from voice_context._locate import JOURNAL_FILE

if TYPE_CHECKING:
    from voice_context._sidecar.files import Announcement
    from voice_context._sidecar.relay import RelayOptions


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
    inject: Annotated[
        bool, typer.Option("--inject", help="Also tell relayed models what changes, silently.")
    ] = False,
    transcribe: Annotated[
        bool,
        typer.Option("--transcribe", help="Turn on transcription at the provider. May be billed."),
    ] = False,
    upstream_openai: Annotated[
        str | None, typer.Option(metavar="URL", help="Another host for OpenAI, such as Azure's.")
    ] = None,
    upstream_gemini: Annotated[
        str | None, typer.Option(metavar="URL", help="Another host for Gemini, such as Vertex's.")
    ] = None,
    tls_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The loopback TLS port, for google-genai.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="Let this site's pages connect.")
    ] = None,
    directory: DirOption = None,
) -> None:
    """Run the sidecar: the live page, the relay for voice apps, and JSON-RPC for programs."""
    # Imported here, so that the other commands start fast.
    import asyncio

    from voice_context._sidecar.listener import load_tls
    from voice_context._sidecar.relay import RelayOptions
    from voice_context._sidecar.server import new_event_loop, running, stop_on_signals

    if tls_key and not tls_cert:
        raise InputError("--tls-key needs --tls-cert too.")
    tls = load_tls(tls_cert, tls_key) if tls_cert else None
    relaying = RelayOptions(
        openai=upstream_openai or RelayOptions.openai,
        gemini=upstream_gemini or RelayOptions.gemini,
        inject=inject,
        transcribe=transcribe,
    )

    async def run() -> None:
        stop = stop_on_signals()
        with open_context(directory) as context:
            sidecar = running(
                context,
                host=host,
                port=port,
                tls=tls,
                tls_port=tls_port,
                rotate_tokens=rotate_tokens,
                origins=allow_origin or (),
                relaying=relaying,
            )
            async with sidecar as announcement:
                print(_banner(context.directory, announcement, relaying), flush=True)
                await stop.wait()

    log_as_a_service()
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(run())


def _banner(directory: Path, announcement: "Announcement", relaying: "RelayOptions") -> str:
    # Anything but a terminal is probably a service's log, where a token does not belong.
    on_terminal = sys.stdout.isatty()

    def value(key: str) -> str:
        return json.dumps(getattr(announcement, key)) if on_terminal else f'sidecar["{key}"]'

    gives = "tools and silent injections" if relaying.inject else "tools (--inject adds injections)"
    records = (
        "It turns transcription on at the provider, which may bill for it, and records both sides"
        if relaying.transcribe
        else "It records typed turns and whatever your app has transcription on for"
    )
    return f"""\
voice-context is serving {directory}

  Page      {announcement.url if on_terminal else value("url")}
  JSON-RPC  {announcement.rpc_url}
  Tokens    {directory / "sidecar.json"}{"" if on_terminal else " (below, `sidecar` is its JSON)"}

To give a voice app a memory, point its SDK at the relay:

  # OpenAI, Python
  client = AsyncOpenAI(websocket_base_url={value("openai_url")})
  # OpenAI Agents SDK
  model_config = {{"url": {value("openai_url")} + "/realtime?model=gpt-realtime"}}
  # Gemini, Python
  tls = ssl.create_default_context(cafile={value("ca_file")})
  client = genai.Client(http_options={{"base_url": {value("gemini_url")}, \
"async_client_args": {{"ssl": tls, "verify": tls}}, "client_args": {{"verify": tls}}}})
  // Gemini, JavaScript
  const ai = new GoogleGenAI({{apiKey, httpOptions: {{baseUrl: {value("gemini_js_url")}}}}});

The relay gives the model {gives}.
{records},
as text in {directory / JOURNAL_FILE}. Audio is never stored.
Whoever uses these URLs counts as you, the owner.

Open the page, or run `voice-context watch`, to see it live. Ctrl+C stops it."""
