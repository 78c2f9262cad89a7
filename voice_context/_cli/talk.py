"""The command that gives a person something to talk to."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from voice_context._base.errors import InputError
from voice_context._cli.common import DirOption, open_browser
from voice_context._cli.serve import LEARNING, GeminiOption, LearnOption, PortOption, run_sidecar

if TYPE_CHECKING:
    from voice_context import VoiceContext
    from voice_context._providers.registry import WireProtocol
    from voice_context._sidecar.files import Announcement
    from voice_context._sidecar.relay.door import RelayOptions

_KEYLESS = "To use a local server, which needs no key, give its address with --upstream-openai."


def talk(
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: OpenAI's or Gemini's, by the key that is set."),
    ] = None,
    voice: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the provider's voices.")
    ] = None,
    upstream_openai: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Another Realtime server. A local one needs no key."),
    ] = None,
    upstream_gemini: GeminiOption = None,
    hang_up_minutes: Annotated[
        float, typer.Option(metavar="N", help="End a call after this much silence and no work.")
    ] = 10,
    announce: Annotated[
        bool, typer.Option(help="Have the model speak up when an agent needs you or finishes.")
    ] = True,
    browser: Annotated[bool, typer.Option(help="Open the page, and start the call.")] = True,
    port: PortOption = None,
    learn: LearnOption = False,
    directory: DirOption = None,
) -> None:
    """Talk to a voice model that knows what your coding agents are doing. The call is billed."""
    from urllib.parse import urljoin

    from voice_context._api.parts import parts_of
    from voice_context._sidecar.relay.door import RelayOptions
    from voice_context._sidecar.talk import TALK_PATH, TalkOptions

    if not 0 < hang_up_minutes <= 1440:
        raise InputError("--hang-up-minutes takes a number above 0, and up to 1440.")
    upstreams = {"openai": upstream_openai, "gemini": upstream_gemini}
    relaying = RelayOptions(upstreams=upstreams, inject=True, transcribe=True)
    protocol = _protocol_for(model, relaying)
    key, of_key = _key_for(protocol, relaying)
    options = TalkOptions(
        protocol=protocol,
        model=(model or "").strip() or protocol.default_model,
        voice=voice,
        key=key,
        silence_seconds=hang_up_minutes * 60,
    )

    def greet(context: "VoiceContext", sidecar: "Announcement") -> str:
        if browser:
            open_browser(urljoin(sidecar.url, f"{TALK_PATH}/{options.ticket}"))
        # Anything but a terminal is probably a log, where a token does not belong.
        directory = parts_of(context).root
        page = sidecar.url if sys.stdout.isatty() else f'the "url" in {directory / "sidecar.json"}'
        opening = "Allow the microphone, and speak. If no page opens, open" if browser else "Open"
        learning = LEARNING * parts_of(context).settings.learn_notes
        return f"""\
voice-context is serving {directory}

  Page   {page}
  Model  {options.model} at {relaying.upstream_of(protocol.provider)}, {of_key}

{opening} that address and press Talk.
What is said is kept as text. Audio is never stored.{learning}
A call ends after {hang_up_minutes:g} silent minutes with no agent at work. Ctrl+C stops it all."""

    settings = {
        "solo": True,
        "voice_notes": True,
        "announce": announce,
        "learn_notes": learn or None,
    }
    # Without `drain_seconds`, so SIGTERM stops it at once.
    run_sidecar(directory, settings, greet, port=port, relaying=relaying, talking=options)


def _protocol_for(model: str | None, relaying: "RelayOptions") -> "WireProtocol":
    """A server that was named decides, then the model's name, then the key that is set."""
    from voice_context._providers.registry import PROTOCOLS, protocol_of

    every = [each for each in PROTOCOLS if each.default_model]
    named = [each for each in every if relaying.upstreams.get(each.provider.name)]
    if len(named) == 1:
        return named[0]
    if model:
        return protocol_of(model)
    if usable := [each for each in every if each.provider.has_key] or named:
        return usable[0]
    variables = " or ".join(each.provider.key_variable for each in every)
    raise InputError(f"There is no key. Set {variables} to yours. {_KEYLESS}")


def _key_for(protocol: "WireProtocol", relaying: "RelayOptions") -> tuple[str | None, str]:
    """The key, and how the banner says so."""
    from voice_context._sidecar.relay.upstream import Upstream

    provider = protocol.provider
    if url := relaying.upstreams.get(provider.name):
        upstream = Upstream(f"--upstream-{provider.name}", url)
        if not provider.has_key:
            return None, "with no key"
        if upstream.is_exposed:
            return None, f"without {provider.key_variable}, which would cross a network unencrypted"
    return provider.key(), f"with the key in {provider.key_variable}"
