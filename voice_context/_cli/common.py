"""What every command shares. Importing it must stay cheap: `--help` does."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voice_context._base.names import person_option, spelt_out
from voice_context._base.text import printable
from voice_context._base.times import parse_day, parse_time, utc_now

if TYPE_CHECKING:
    from voice_context import VoiceContext

# `--person` and `--database`, from before or after the command's name.
chosen_settings: dict[str, Any] = {}


def _or_leading_directory(invoked: typer.Context, directory: Path | None) -> Path | None:
    """`--dir` can also come before the command's name."""
    return directory or invoked.find_root().params.get("directory")


EXACT_NAMES = "Names must match exactly: `voice-context list people` shows them."

DirOption = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        metavar="DIR",
        callback=_or_leading_directory,
        help="The state directory. Default: $VOICE_CONTEXT_DIR, the nearest one, or ./state.",
    ),
]
PersonOption = Annotated[
    str | None, typer.Option("--person", metavar="NAME", help="Whose memory, if there are many.")
]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        help="PostgreSQL in place of files. $VOICE_CONTEXT_DATABASE hides a password from `ps`.",
    ),
]


def choose(**settings: str | None) -> None:
    chosen_settings.update({name: value for name, value in settings.items() if value is not None})


def open_context(directory: Path | None, **settings: Any) -> "VoiceContext":
    from voice_context import VoiceContext

    return VoiceContext(directory, **(chosen_settings | settings))


def open_stored(directory: Path | None, **settings: Any) -> "VoiceContext":
    """For a command that expects records: a mistyped name must not look like lost memory."""
    context = open_context(directory, **settings)
    if "person" in chosen_settings:
        from voice_context._api.people import is_a_stranger

        if is_a_stranger(context):
            name = spelt_out(chosen_settings["person"])
            print_line(
                f'warning: Nothing is stored under the name "{name}". {EXACT_NAMES}', err=True
            )
    return context


def command(words: str) -> str:
    """For a hint: the command line that does that for the same person."""
    option = "person" in chosen_settings and person_option(chosen_settings["person"])
    return f"voice-context {words} {option}" if option else f"voice-context {words}"


def read_day(text: str) -> date:
    if day := parse_day(text):
        return day
    raise typer.BadParameter(f"Give a date such as 2027-05-14, not {text!r:.80}.")


def read_time(text: str) -> datetime:
    """A time as people write it, or an age such as `90m`, `2h` or `7d`."""
    if age := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([mhd])", text.strip().lower()):
        return utc_now() - timedelta(minutes=float(age[1]) * {"m": 1, "h": 60, "d": 1440}[age[2]])
    if moment := parse_time(text):
        return moment
    raise typer.BadParameter(
        f"Cannot read {text!r:.80}. Give a time like 2026-05-13T17:02:11Z, or an age like 2h."
    )


def open_browser(url: str) -> None:
    import webbrowser
    from threading import Thread

    # On a thread, as some ways of opening a browser return only when it closes.
    Thread(target=webbrowser.open, args=[url], daemon=True).start()


def print_line(text: str, *, err: bool = False) -> None:
    """Print one flushed line, in which stored text cannot act on the terminal."""
    typer.echo(printable(text), err=err)
