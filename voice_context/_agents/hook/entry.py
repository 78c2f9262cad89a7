"""The process: arguments, standard input and output, and exit status 0 whatever happens."""

import gc
import json
import os
import sys

from voice_context._agents.hook import deadline, events
from voice_context._agents.hook.handler import handle
from voice_context._agents.hook.scene import Scene
from voice_context._errors import InputError, VoiceContextError
from voice_context._locate import find_state_directory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_EVENT_BYTES = 64 * 1024 * 1024
_OPTIONS = ("--dir", "--project", "--root")


def main(arguments: list[str]) -> None:
    gc.disable()  # The process is brief, and collecting during imports only costs time.
    deadline.install()
    deadline.allow()
    output = respond(arguments, _read_input)
    _write(1, json.dumps(output))  # Always JSON: Codex and Gemini accept nothing else.
    gc.freeze()  # Or Python would still collect once more at exit.


def respond(arguments: list[str], read: "Callable[[], bytes]") -> dict[str, object]:
    """Act on one event, and give the output for the agent. Never raises."""
    words, options = _split(arguments)
    agent, event = " ".join(words), None
    try:
        if agent not in events.SUBSCRIPTIONS:
            raise InputError(
                f"expected one of {', '.join(events.SUBSCRIPTIONS)}, "
                f"then any of {', '.join(_OPTIONS)}."
            )
        event = _event(read())
        directory = _directory(options, event)
        scene = Scene(agent, event, directory, options.get("--root"), options.get("--project"))
        try:
            briefing = handle(scene)
        finally:
            deadline.allow(0)
            scene.close()
    except BaseException as error:
        deadline.allow(0)
        _report(error, f"hook {agent[:60]} {event.name[:40] if event else ''}", options, event)
        return {}
    if not briefing:
        return {}
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": briefing}}


def _split(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """By hand: argument parsers load slowly, and their exit status 2 would block the agent."""
    words, options, rest = [], {}, iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if name in _OPTIONS:
            options[name] = value if equals else next(rest, "")
        else:
            words.append(argument)
    return words, options


def _read_input() -> bytes:
    return b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read(_EVENT_BYTES)


def _event(data: bytes) -> events.Event:
    try:
        return events.parse(data)
    except (ValueError, RecursionError):
        raise InputError(
            f"standard input ({len(data):,} bytes) is not one JSON object with a hook_event_name."
        ) from None


def _directory(options: dict[str, str], event: events.Event | None) -> str:
    if chosen := options.get("--dir"):
        return os.path.abspath(os.path.expanduser(chosen))
    return find_state_directory(event.cwd if event and os.path.isdir(event.cwd) else None)


def _report(
    error: BaseException, where: str, options: dict[str, str], event: events.Event | None
) -> None:
    if isinstance(error, deadline.Overdue):
        reason = f"gave up after {deadline.SECONDS} s: the store is locked, or input did not end."
    elif isinstance(error, VoiceContextError | OSError):
        reason = str(error)
    else:  # Its message might quote the event.
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"{type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}"
    try:
        from voice_context._agents.hook.failures import log_failure
        from voice_context._secrets import mask

        message = mask(f"{where.strip()}: {reason}")
        _write(2, f"voice-context {message}")
        log_failure(_directory(options, event), message)
    except Exception:
        pass  # There is nowhere left to say it.


def _write(descriptor: int, line: str) -> None:
    # Unbuffered: a failed flush at exit would change the exit status.
    data = f"{line}\n".encode(errors="replace")
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        pass
