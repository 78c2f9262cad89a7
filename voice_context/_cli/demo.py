"""The `demo` command: the story, printed or played into the page."""

from typing import Annotated

import typer

_SPEAKERS = {
    "narrator": ("", "italic"),
    "person": ("Person", "cyan"),
    "agent": ("Coding agent", "green"),
    "injection": ("Voice model", "magenta"),
    "tool": ("Voice model", "magenta"),
    "silence": ("Voice model", "magenta"),
}
_INTRODUCTION = (
    "A person talks to a voice model while a coding agent does the work. The talk is scripted; "
    "the boxes hold what the library really gives the model. Your own state is not touched."
)
_NEXT = """
Try it in two terminals (in a checkout, `source .venv/bin/activate` first):
  voice-context watch
  voice-context draft "Draft A" --summary "The pricing post"
"""


def demo(
    page: Annotated[
        bool, typer.Option("--page", help="Play it into the page of a temporary sidecar.")
    ] = False,
    pace: Annotated[
        float, typer.Option(min=0, max=60, metavar="SECONDS", help="Between steps, with --page.")
    ] = 2,
) -> None:
    """Play the forgotten-draft story. It needs no API key."""
    if page:
        from voice_context._cli.page_demo import play_into_page

        play_into_page(pace)
    else:
        _print_story()


def _print_story() -> None:
    from rich.console import Console
    from rich.panel import Panel
    from rich.table import Table
    from rich.text import Text

    from voice_context._cli.story import play

    script = Table.grid(padding=(0, 2))
    script.add_column(justify="right", style="dim", no_wrap=True)
    script.add_column(no_wrap=True)
    script.add_column(overflow="fold")
    minute = None
    for step in play():
        if step.minute != minute:
            script.add_row()
        speaker, style = _SPEAKERS[step.actor]
        time = "" if step.minute == minute else f"{step.minute} min"
        script.add_row(time, Text(speaker, style), Text(step.text, "" if speaker else style))
        if step.given:
            script.add_row("", "", Panel(Text(step.given), border_style=style))
        minute = step.minute

    console = Console(markup=False, highlight=False)
    console.width = min(console.width, 100)
    console.print("The forgotten draft", style="bold")
    console.print(_INTRODUCTION)
    console.print(script)
    console.print(_NEXT, end="")
