"""The command that runs the sidecar."""

import gc
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voice_context._base.errors import InputError
from voice_context._base.locate import JOURNAL_FILE
from voice_context._base.problems import HOW_TO_LEARN
from voice_context._cli.common import DirOption, open_context
from voice_context._cli.guard import logging_as_a_service

if TYPE_CHECKING:
    from voice_context import VoiceContext
    from voice_context._sidecar.files import Announcement
    from voice_context._sidecar.relay.door import RelayOptions

_NAMING = """\
get a token with `voice-context token --anyone --grant relay`,
and name each caller in the URL: /relay/TOKEN/for/PERSON/openai/v1"""
_SOLO = f"Whoever uses these URLs counts as you, the owner.\nFor other people, {_NAMING}"
_NOT_SOLO = f"""
A call on these URLs names nobody, so it remembers only its own talk.
If every call is yours, add --solo.
If not, {_NAMING}"""
LEARNING = "\nEach call is sent to the summariser model, which turns it into notes."

PortOption = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="0 picks a free one. Default: the same as last time."),
]
GeminiOption = Annotated[
    str | None, typer.Option(metavar="URL", help="Another host for Gemini, such as Vertex's.")
]
LearnOption = Annotated[
    bool,
    typer.Option("--learn", help="Have the summariser model turn calls into notes. May be billed."),
]


def serve(
    port: PortOption = None,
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
    upstream_gemini: GeminiOption = None,
    upstream_chat: Annotated[
        str | None,
        typer.Option(metavar="BASE_URL", help="The chat proxy's model server, up to its /v1."),
    ] = None,
    tls_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The loopback TLS port, for google-genai.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="Let this site's pages connect.")
    ] = None,
    directory: DirOption = None,
    voice_notes: Annotated[
        bool,
        typer.Option("--voice-notes", help="Let the voice model keep notes and withdraw talk."),
    ] = False,
    solo: Annotated[
        bool, typer.Option("--solo", help="Every call on the sidecar's own URL is yours.")
    ] = False,
    learn: LearnOption = False,
    announce: Annotated[
        bool,
        typer.Option("--announce", help="Have the model say when an agent needs you or finishes."),
    ] = False,
    drain_seconds: Annotated[
        float, typer.Option(metavar="N", help="On SIGTERM, how long live calls may go on.")
    ] = 600,
) -> None:
    """Run the sidecar: the live page, the relay and chat proxy for voice apps, JSON-RPC and MCP."""
    # Else httpx loads its own command line, with rich and pygments: 3.5 MB that we never use.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from voice_context._sidecar.listener import load_tls
    from voice_context._sidecar.relay.door import RelayOptions

    if tls_key and not tls_cert:
        raise InputError("--tls-key needs --tls-cert too.")
    if not drain_seconds >= 0:
        raise InputError("--drain-seconds must be 0 or more.")
    relaying = RelayOptions(
        upstreams={"openai": upstream_openai, "gemini": upstream_gemini, "chat": upstream_chat},
        inject=inject,
        transcribe=transcribe,
    )
    flags = {"voice_notes": voice_notes, "solo": solo, "learn_notes": learn, "announce": announce}
    run_sidecar(
        directory,
        {name: on or None for name, on in flags.items()},
        lambda context, announcement: _banner(context, announcement, relaying),
        host=host,
        port=port,
        tls=load_tls(tls_cert, tls_key) if tls_cert else None,
        tls_port=tls_port,
        rotate_tokens=rotate_tokens,
        origins=allow_origin or (),
        relaying=relaying,
        drain_seconds=drain_seconds,
    )


def run_sidecar(
    directory: Path | None,
    settings: dict[str, bool | None],
    greet: "Callable[[VoiceContext, Announcement], str]",
    **options: Any,
) -> None:
    """Until it is stopped. `greet` gives what to print once it listens."""
    from asyncio import to_thread

    from voice_context._api.parts import parts_of
    from voice_context._api.upkeep import NO_MODEL
    from voice_context._sidecar.draining import Stop
    from voice_context._sidecar.server import run_until_stopped, running

    async def run(stop: Stop) -> None:
        with open_context(directory, **settings) as context:
            if (parts := parts_of(context)).settings.learn_notes and not parts.model.exists:
                raise InputError(NO_MODEL)
            serving = running(context, at_once=stop.at_once, owns_process=True, **options)
            async with serving as announcement:
                gc.freeze()  # So that no collection holds up the audio to look at all our modules.
                print(await to_thread(greet, context, announcement), flush=True)
                await stop.wait()

    with logging_as_a_service():
        run_until_stopped(run)


def _banner(context: "VoiceContext", announcement: "Announcement", relaying: "RelayOptions") -> str:
    from voice_context._api.parts import parts_of
    from voice_context._api.upkeep import has_talk

    directory, addresses = parts_of(context).root, announcement.model_dump()
    store = (
        "the database" if parts_of(context).settings.database else context.directory / JOURNAL_FILE
    )
    # Anything but a terminal is probably a service's log, where a token does not belong.
    on_terminal = sys.stdout.isatty()

    def value(key: str) -> str:
        return json.dumps(addresses[key]) if on_terminal else f'sidecar["{key}"]'

    # Node's `openai` always uses TLS, so it needs the port that Gemini's Python SDK uses.
    node_url = (
        json.dumps(addresses["gemini_url"].removesuffix("gemini") + "openai/v1")
        if on_terminal
        else f'{value("gemini_url")}.replace(/gemini$/, "openai/v1")'
    )
    gives = "tools and silent injections" if relaying.inject else "tools (--inject adds injections)"
    records = (
        "It turns transcription on at the provider, which may bill for it, and records both sides"
        if relaying.transcribe
        else "It records typed turns and whatever your app has transcription on for"
    )
    chat = (
        f"# A platform's custom LLM, or any chat client. It always injects and records.\n"
        f"  base_url = {value('chat_url')}"
        if relaying.upstreams.get("chat")
        else "# For a platform's custom LLM, or any chat client, add --upstream-chat."
    )
    learning = (
        LEARNING
        if parts_of(context).settings.learn_notes
        else f"\nNothing is learned from talk. {HOW_TO_LEARN}" * has_talk(context)
    )
    whose = _SOLO if parts_of(context).is_solo else _NOT_SOLO
    return f"""\
voice-context is serving {directory}

  Page      {announcement.url if on_terminal else 'open the "url" in sidecar.json'}
  JSON-RPC  {announcement.rpc_url}
  MCP       {announcement.mcp_url}
  Tokens    {directory / "sidecar.json"}{"" if on_terminal else " (below, `sidecar` is its JSON)"}

To give a voice app a memory, point its SDK at the relay:

  # OpenAI, Python
  from openai import AsyncOpenAI
  client = AsyncOpenAI(websocket_base_url={value("openai_url")})
  # OpenAI Agents SDK
  model_config = {{"url": {value("openai_url")} + "/realtime?model=gpt-realtime-2.1"}}
  // OpenAI, Node
  import {{ readFileSync }} from "node:fs";
  import OpenAI from "openai";
  import {{ OpenAIRealtimeWS }} from "openai/realtime/ws";
  const realtime = new OpenAIRealtimeWS(
    {{model: "gpt-realtime-2.1", options: {{ca: readFileSync({value("ca_file")})}}}},
    new OpenAI({{baseURL: {node_url}}}));
  # Gemini, Python
  import ssl
  from google import genai
  tls = ssl.create_default_context(cafile={value("ca_file")})
  client = genai.Client(http_options={{"base_url": {value("gemini_url")}, \
"async_client_args": {{"ssl": tls, "verify": tls}}, "client_args": {{"verify": tls}}}})
  // Gemini, JavaScript
  import {{ GoogleGenAI }} from "@google/genai";
  const ai = new GoogleGenAI({{httpOptions: {{baseUrl: {value("gemini_js_url")}}}}});
  {chat}

The relay gives the model {gives}.
{records},
as text in {store}. Audio is never stored.{learning}
{whose}

Open the page, or run `voice-context watch`, to see it live. Ctrl+C stops it."""
