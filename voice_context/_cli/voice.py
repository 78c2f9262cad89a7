"""Commands that switch the voice side off and on."""

from voice_context._cli.common import DirOption, open_context, print_line


def pause(directory: DirOption = None) -> None:
    """Stop injecting context and recording talk."""
    with open_context(directory) as ctx:
        ctx.pause()
    print_line("Paused: nothing is injected and no talk is recorded until `voice-context resume`.")


def resume(directory: DirOption = None) -> None:
    """Inject context and record talk again."""
    with open_context(directory) as ctx:
        ctx.resume()
    print_line("Resumed.")
