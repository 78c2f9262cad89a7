"""`voice-context doctor`."""

from typing import Annotated

import typer

from voice_context._cli.common import print_line


def doctor(
    model: Annotated[
        str,
        typer.Option(help="Make one short call with your key: does it take silent injection?"),
    ],
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where that call goes, if not the provider.")
    ] = None,
    quiet_seconds: Annotated[
        float, typer.Option(min=0, help="How long the model must stay silent.")
    ] = 4,
) -> None:
    """Check that things work, and say how to fix what does not."""
    if not _check_model(model, upstream, quiet_seconds):
        raise typer.Exit(1)


def _check_model(model: str, upstream: str | None, quiet_seconds: float) -> bool:
    import asyncio

    from voice_context._sidecar.probe import probe
    from voice_context._sidecar.relay import RelayOptions

    provider = "gemini" if "gemini" in model.lower() else "openai"
    url = upstream or getattr(RelayOptions(), provider)
    verdict = asyncio.run(probe(provider, model, url, quiet_seconds))
    takes = "takes" if verdict.works else "does not take"
    print_line(f"{model} {takes} silent injection: {verdict.reason}.")
    if provider == "gemini":
        setting = f"{model.rpartition('/')[2]}={'content' if verdict.works else 'cautious'}"
        print_line(f"To tell the relay so, set VOICE_CONTEXT_GEMINI_CHANNELS={setting}")
    elif not verdict.works:
        print_line("Run `serve` without --inject: the tools still work.")
    return verdict.works
