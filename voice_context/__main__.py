"""The entry point. Hooks pass through it on every tool call, so it imports nothing up front."""

import sys


def main() -> None:
    if (arguments := _hook_arguments(sys.argv[1:])) is not None:
        from voice_context._agents.hook import entry

        entry.main(arguments)
        return

    from voice_context._cli.guard import guarded

    with guarded():
        from voice_context._cli.app import app

        app(prog_name="voice-context")


def _hook_arguments(arguments: list[str]) -> list[str] | None:
    """The other arguments if the command is `hook`, which only `--dir` can come before."""
    first = arguments[0] if arguments else ""
    position = 2 if first == "--dir" else 1 if first.startswith("--dir=") else 0
    if arguments[position : position + 1] != ["hook"] or {"-h", "--help"} & set(arguments):
        return None
    return arguments[:position] + arguments[position + 1 :]


if __name__ == "__main__":
    main()
