"""The process: one event in, what it causes, and exit status 0 whatever happens."""

import gc
import json
import os
import sys
from collections.abc import Callable

from voice_context._agents.hook import events, failures, files, status
from voice_context._agents.hook.run import HookRun
from voice_context._agents.registry import AGENTS
from voice_context._base.errors import InputError
from voice_context._base.locate import find_state_directory, may_have_a_database

_EVENT_BYTES = 64 * 1024 * 1024
_OPTIONS = ("--dir", "--project", "--root")
_REBRIEF_SECONDS = 600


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
    """Record what the event means. The result is a briefing for the agent, if one is due."""
    event = run.event
    if event.kind in ("start", "stop", "failure", "interrupt", "end"):
        status.close_requests(run)
    match event.kind:
        case "start":
            run.markers.sweep()
            if status.last(run) == "waiting for approval":
                status.cut_short(run, "the session started again")
            run.markers.remove(f"compacted-{run.session}")  # Or a resumed session is told twice.
            return _brief(run)
        case "prompt":
            return _on_prompt(run)
        case "permission":
            status.open_request(run)
        case "question" if event.question()[0]:
            status.open_request(run)
        case "tool":
            _on_tool(run)
        case "stop":
            files.collect_results(run)
            status.end_turn(run)
        case "compaction":
            run.markers.put(f"compacted-{run.session}", event.trigger[:10])
        case "failure":
            reason = ": ".join(filter(None, (event.error, event.reply)))
            status.report(run, "stopped", reason=reason or "an error")
        case "interrupt":
            status.cut_short(run, "it was interrupted")
        case "end":
            status.cut_short(run, "the session ended")
    return None


def _on_prompt(run: HookRun) -> str | None:
    run.begin_turn()
    if excluded := run.excludes():
        run.mark("excluded")
    status.close_requests(run)
    # A subagent's report arrives as a prompt, but the person's request stands.
    resumed = run.event.prompt.startswith("<task-notification>")
    status.report(run, "working", request=None if resumed else run.event.prompt)
    if excluded:
        return None  # Whoever asked is not to hear the person's talk.
    # Gemini has no event after a compaction, and announces only that it may compact. So the
    # next prompt carries the briefing, though not every prompt.
    compacted, briefed = f"compacted-{run.session}", f"briefed-{run.session}"
    is_due = run.markers.get(compacted) == "manual" or run.markers.age(briefed) > _REBRIEF_SECONDS
    if is_due and run.markers.has(compacted):
        run.markers.remove(compacted)
        run.markers.put(briefed)
        return _brief(run)
    return _brief(run, only_news=True)


def _on_tool(run: HookRun) -> None:
    event = run.event
    run.mark("used-tools")  # A failure is worth reporting too.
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
    if event.edited() and not event.failed:
        run.mark("edited")
        status.outdate_check(run)
        files.record_edits(run)
    if event.command:
        status.observe_check(run)
        files.record_command(run)


def _records_a_result(event: events.HookEvent) -> bool:
    if event.is_our_tool:
        return "add_result" in event.tool and not event.failed
    tried = any("result" in (step.ours() or [])[:5] for step in event.steps)
    # Without a status, only the new result's id shows that a sandbox did not block it.
    return tried and (event.succeeded or any("(r-" in text for text in event.output()))


def _brief(run: HookRun, *, only_news: bool = False) -> str | None:
    if not (os.path.isdir(run.directory) or may_have_a_database(run.directory)):
        return None
    marker = f"heard-{run.session}"
    heard = set(run.markers.get(marker).split())
    text, told = run.memory.news(heard) if only_news else run.memory.briefing()
    run.markers.put(marker, " ".join(told), essential=bool(told))
    return text
