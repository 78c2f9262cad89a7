"""The entry point. Hooks pass through it on every tool call, so it imports nothing up front."""


def main() -> None:
    from voice_context._cli.guard import guarded

    with guarded():
        from voice_context._cli.app import app

        app(prog_name="voice-context")


if __name__ == "__main__":
    main()
