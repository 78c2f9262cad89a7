"""The process: one event in, what it causes, and exit status 0 whatever happens."""

import gc
import json
import os
import sys
from collections.abc import Callable

from voice_context._agents.hook import checks, events, failures, files, status, telling
from voice_context._agents.hook.run import HookRun
from voice_context._agents.registry import AGENTS
from voice_context._base.errors import InputError
from voice_context._base.locate import find_state_directory

_EVENT_BYTES = 64 * 1024 * 1024
_OPTIONS = ("--dir", "--project", "--root")


def main(arguments: list[str]) -> None:
    gc.disable()  # The process is brief, and collecting during imports only costs time.
    failures.install_deadline()
    output = respond(arguments, _read_input)
    _write(1, json.dumps(output))  # Always JSON: Codex and Gemini accept nothing else.
    gc.freeze()  # Or Python would still collect once more at exit.


def respond(arguments: list[str], read: Callable[[], bytes]) -> dict[str, object]:
    """Act on one event, and give the output for the agent. Never raises."""
    words, options = _split(arguments)
    name, event = " ".join(words), None
    try:
        if not (agent := AGENTS.get(name)):
            agents, flags = ", ".join(AGENTS), ", ".join(_OPTIONS)
            raise InputError(f"expected one of {agents}, then any of {flags}.")
        event = events.parse(read(), agent)
        directory = _directory(options, event)
        run = HookRun(agent, event, directory, options.get("--root"), options.get("--project"))
        try:
            run.markers.put(f"fired-{name}")
            briefing = _handle(run)
        finally:
            failures.set_deadline(running=False)
            run.close()
    except BaseException as error:
        failures.set_deadline(running=False)
        _report(error, name, options, event)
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


def _directory(options: dict[str, str], event: events.HookEvent | None) -> str:
    if chosen := options.get("--dir"):
        return os.path.abspath(os.path.expanduser(chosen))
    return find_state_directory(event.cwd if event and os.path.isdir(event.cwd) else None)


def _report(
    error: BaseException, agent: str, options: dict[str, str], event: events.HookEvent | None
) -> None:
    where = f"hook {agent[:60]} {event.name[:40] if event else ''}".strip()
    try:
        message = failures.explained(error, where)
        _write(2, f"voice-context {message}")
        failures.log_failure(_directory(options, event), message)
    except Exception:
        pass  # There is nowhere left to say it.


def _write(descriptor: int, line: str) -> None:
    # Unbuffered: a failed flush at exit would change the exit status.
    try:  # noqa: SIM105 (contextlib is slow to load)
        os.write(descriptor, f"{line}\n".encode(errors="replace"))
    except OSError:
        pass


def _handle(run: HookRun) -> str | None:
    """Record what the event means. The result is what the agent is to be told, if anything."""
    event = run.event
    if event.kind in ("start", "stop", "failure", "interrupt", "end"):
        status.close_requests(run)
    match event.kind:
        case "start":
            run.markers.sweep()
            if status.last(run) == "waiting for approval":
                status.cut_short(run, "the session started again")
            return telling.at_start(run)
        case "prompt":
            from voice_context._agents.hook import turns

            turns.begin(run)
            return telling.at_prompt(run)
        case "permission":
            status.open_request(run)
        case "before" if event.tool == run.agent.delegating_tool:
            telling.delegates(run)
        case "before" if event.question()[0]:
            status.open_request(run)
        case "tool":
            _on_tool(run)
            return telling.at_tool(run)
        case "stop":
            from voice_context._agents.hook import turns

            files.collect_results(run)
            turns.end(run)
        case "compaction":
            run.markers.put(f"compacted-{run.session}", event.trigger[:10])
        case "failure":
            reason = ": ".join(filter(None, (event.error, event.reply)))
            status.report(run, "stopped", reason=reason or "an error")
        case "interrupt":
            from voice_context._base.agent_status import INTERRUPTED

            status.cut_short(run, INTERRUPTED)
        case "end":
            status.cut_short(run, "the session ended")
    return None


def _on_tool(run: HookRun) -> None:
    event = run.event
    run.mark("used-tools")  # A failure is worth reporting too.
    checks.observe(run)  # Before the store, which may be locked: a lost failure makes a false pass.
    # An edit shows only its own file, which is judged by itself.
    if not event.edited() and not run.marked("excluded") and run.was_shown_excluded_work():
        run.mark("excluded")
        if status.last(run) == "working":
            status.report(run, "working")  # Takes the request out of it.
    status.tool_ran(run)
    if not event.only_looks():
        run.mark("acted")
    if _records_a_result(event):
        run.mark("reported")
    if event.is_question_tool:
        from voice_context._agents.hook import turns

        turns.keep_answers(run)
    if event.edited() and not event.failed:
        run.mark("edited")
        files.record_edits(run)
    if event.command:
        files.record_command(run)


def _records_a_result(event: events.HookEvent) -> bool:
    if event.is_our_tool:
        return "add_result" in event.tool and not event.failed
    tried = any("result" in (step.ours() or [])[:5] for step in event.steps)
    # Without a status, only the new result's id shows that a sandbox did not block it.
    return tried and (event.succeeded or any("(r-" in text for text in event.output()))
