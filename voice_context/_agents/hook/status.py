"""What the session is doing: at work, waiting for the person, or done, and how well.

Markers repeat its state and its open requests, so that most tool events need no store.
"""

import os
import re
import time
from collections.abc import Sequence

from voice_context._agents.hook.run import HookRun, key, tag
from voice_context._agents.hook.shell import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from voice_context._base.agent_status import AgentState

_SIGN_OF_LIFE_SECONDS = 300
_ABANDONED_SECONDS = 1800
_RUNNERS = ("pytest", "tox", "nox", "jest", "vitest", "rspec", "ctest", "mypy", "tsc", "ninja")
_TASK_RUNNERS = ("make", "npm", "pnpm", "yarn", "bun", "cargo", "go", "dotnet", "mvn", "gradle")
_TASKS = ("test", "build", "check")


def last(run: HookRun) -> str:
    return run.markers.get(f"status-{run.session}")


def report(
    run: HookRun,
    state: "AgentState",
    *,
    request: str | None = None,
    question: str | None = None,
    options: Sequence[str] = (),
    reason: str | None = None,
) -> None:
    if run.marked("withheld") or run.excludes(question or "", reason or "", *options):
        if not last(run):
            return
        # Or the session would seem to be still at its last request.
        request, question, options, reason = "excluded work", None, (), None
    run.memory.status.set(
        run.session,
        state,
        request=request and run.opening(request)[:2000],
        question=question,
        options=options,
        reason=reason,
        pid=_agent_pid(run),
    )
    run.markers.put(f"status-{run.session}", state)


def cut_short(run: HookRun, reason: str) -> None:
    if last(run).startswith(("working", "waiting")):
        report(run, "stopped", reason=reason)


def _agent_pid(run: HookRun) -> int | None:
    """Only a parent that bears the agent's name: the shell between us ends when we do."""
    pid = os.getppid()
    for _generation in range(2):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                name, _, rest = file.read().partition(b"(")[2].rpartition(b")")
        except OSError:
            break
        if name == run.agent.name.encode():
            return pid
        if not name.endswith(b"sh"):
            break
        pid = int(rest.split()[1])
    return None


def open_request(run: HookRun) -> None:
    """The agent waits for an approval or an answer."""
    from voice_context._agents.hook import prose

    event, marker = run.event, _request_marker(run)
    if run.markers.has(marker):
        return
    places = [run.place(path) for path in event.edited() or [event.path] if path]
    texts = (
        event.tool_call(),
        event.description,
        event.content,
        *places,
        *map(run.relative, places),
    )
    question, options = event.question()
    doing = [step for step in event.steps if step.program != "cd"]
    id = wish = ""
    if run.excludes(*texts, question, *options):
        question, options = "", []
    elif event.is_our_tool or (doing and all(step.ours() is not None for step in doing)):
        # No action, or the `done` that it asks about would end that.
        wish = "Approve using voice-context"
    else:
        wish = prose.request(event, places, run.opening)
        # The same command may be asked about again, but only after an answer.
        occasion = event.tool_call_id or run.markers.get(f"answered-{run.session}")
        once = key(marker, occasion, run.turn_began())
        item = run.memory.capture.approval(wish, run.agent.title, key=once)
        id = item.id if item else ""
    run.markers.put(marker, id)
    if question or event.is_question_tool:
        report(run, "waiting for an answer", question=question, options=options)
    else:
        report(run, "waiting for approval", question=wish)


def tool_ran(run: HookRun) -> None:
    """So any request for it was granted, and unless another is open the agent is at work."""
    answered = run.markers.has(marker := _request_marker(run))
    _end_request(run, marker, "done")
    if run.markers.names(f"approval-{run.session}-"):
        return
    state = last(run)
    if state == "working":
        due = run.markers.age(f"status-{run.session}") > _SIGN_OF_LIFE_SECONDS
    else:  # A late tool call does not undo a stop, and a subagent's does not answer a question.
        due = answered or (state not in ("", "stopped") and not run.event.from_subagent)
    if due:
        report(run, "working")


def close_requests(run: HookRun) -> None:
    """A refusal sends no event, and a killed agent none at all."""
    for marker in run.markers.names("approval-"):
        abandoned = run.event.kind == "start" and run.markers.age(marker) > _ABANDONED_SECONDS
        if abandoned or marker.startswith(f"approval-{run.session}-"):
            _end_request(run, marker, "closed")


def _end_request(run: HookRun, marker: str, outcome: "Literal['done', 'closed']") -> None:
    if id := run.markers.get(marker):
        run.memory.capture.answered(id, outcome=outcome)
        run.markers.put(f"answered-{run.session}", id)
    run.markers.remove(marker)


def _request_marker(run: HookRun) -> str:
    # An agent that does not name its tool calls asks one thing at a time.
    tool_call = run.event.tool_call() if run.agent.names_tool_calls else ""
    return f"approval-{run.session}-{tag(tool_call)}"


def observe_check(run: HookRun) -> None:
    """Remember how a test or build command ended, such as "failed (2 failed, 10 passed)"."""
    event = run.event
    steps = [step for step in event.steps if not step.only_looks()]
    ending = "\n".join(text[-400:] for text in event.output()[:2])
    pairs = re.findall(r"\b([1-9]\d{0,6}) (failed|errors?|passed)\b", ending)
    # A count of errors alone may be about anything.
    is_tally = " passed" in ending or " failed" in ending
    counts = {word: f"{number} {word}" for number, word in pairs if is_tally}
    if not any(_is_check(step) or (counts and step.ours() is None) for step in steps):
        return
    # After a pipe or a semicolon, the exit status is another program's.
    has_own_status = set("|;&\n").isdisjoint(event.command.replace("&&", "").replace(">&", ""))
    if event.failed or counts.keys() - {"passed"}:
        verdict = "failed"
    else:
        verdict = "passed" if counts or (has_own_status and event.shows_success) else ""
    tally = f" ({', '.join(counts.values())})" if counts else ""
    if verdict + tally != _last_check(run):
        run.markers.put(f"turn-{run.session}-check", verdict + tally)


def outdate_check(run: HookRun) -> None:
    """A pass says nothing about what was edited after it."""
    if _last_check(run).startswith("passed"):
        run.markers.remove(f"turn-{run.session}-check")


def _last_check(run: HookRun) -> str:
    return run.markers.get(f"turn-{run.session}-check")


def _is_check(step: Step) -> bool:
    program, arguments = step.program, step.words[1:3]
    if program.startswith("python") or program == "npx":
        return any(word in (*_RUNNERS, "unittest") for word in arguments)
    has_task = any(word.startswith(_TASKS) for word in arguments)
    return program in _RUNNERS or (program.startswith(_TASK_RUNNERS) and has_task)


def end_turn(run: HookRun) -> None:
    """The state that the closing reply leaves, and the reply as a result if it is one."""
    from voice_context._agents.hook import prose

    whole = run.event.reply
    if run.marked("withheld") or run.excludes(whole):
        run.mark("excluded")
        report(run, "finished")
        return
    reply = run.memory.masked(whole[:1_000_000])
    if run.agent.narrates and run.marked("used-tools"):
        reply = prose.last_message(reply)
    if prose.is_limit_notice(reply):
        report(run, "stopped", reason=reply)
        return
    said, question, options = prose.reply_parts(reply)
    check = _last_check(run)
    failed = check.startswith("failed")
    is_work = prose.tells_of_work(said, acted=run.marked("acted"), looked=run.marked("used-tools"))
    if (failed or is_work) and not run.marked("reported"):
        # Without a prompt to tell turns apart, only the newest result can show a repeat.
        began = run.turn_began()
        run.memory.capture.reply(
            prose.subject(said, check),
            whole,
            key=key(run.session, began or time.time(), whole),
            new_work=bool(began) and run.marked("edited"),
        )
    if question:
        report(run, "waiting for an answer", question=question, options=options)
    elif run.event.awaits_subagents:
        report(run, "working")
    else:
        report(run, "finished", reason=f"its last test or build {check}" if failed else None)
