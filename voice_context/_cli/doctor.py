"""`voice-context doctor`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from voice_context._cli.common import DirOption, leading_directory, open_context, print_line
from voice_context._locate import JOURNAL_FILE, find_state_directory
from voice_context._text import printable


def doctor(
    model: Annotated[
        str | None,
        typer.Option(help="Make one short call with your key: does it take silent injection?"),
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where that call goes, if not the provider.")
    ] = None,
    quiet_seconds: Annotated[
        float, typer.Option(min=0, help="How long the model must stay silent.")
    ] = 4,
    repair: Annotated[bool, typer.Option("--repair", help="Rebuild the search index.")] = False,
    directory: DirOption = None,
) -> None:
    """Check that things work, and say how to fix what does not."""
    if upstream and model is None:
        raise typer.BadParameter("--upstream needs --model.")
    chosen = directory or leading_directory.get() or find_state_directory()
    directory = Path(chosen).expanduser().absolute()
    if repair:
        _repair(directory)
    if not (_check_model(model, upstream, quiet_seconds) if model else _check_setup(directory)):
        raise typer.Exit(1)


def _repair(directory: Path) -> None:
    from voice_context._store.health import rebuild_index

    if os.path.exists(directory / JOURNAL_FILE):
        with open_context(directory) as ctx:
            rebuild_index(ctx._store)
        print_line("The search index was rebuilt.")


def _check_setup(directory: Path) -> bool:
    from voice_context._cli.checks import examine

    sound = True
    for level, topic, text, fix in examine(directory, Path.cwd()):
        typer.echo(f"{level:<5} {topic:<14} {printable(text)}")
        if fix:
            typer.echo(f"{'':<20} Fix: {printable(fix)}")
        sound = sound and level != "FAIL"
    return sound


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
