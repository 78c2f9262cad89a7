"""What the session is doing: at work, waiting for the person, or done.

Markers repeat its state and its open requests, so that most tool events need no store.
"""

from collections.abc import Sequence

from voice_context._agents.hook.run import HookRun, key, tag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from voice_context._base.agent_status import AgentState

_SIGN_OF_LIFE_SECONDS = 300
_ABANDONED_SECONDS = 1800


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
        _take_back_typed(run)
    open_ids = map(run.markers.get, run.markers.names(f"approval-{run.session}-"))
    run.memory.status.set(
        run.session,
        state,
        request=request and run.opening(request)[:2000],
        question=question,
        options=options,
        reason=reason,
        pid=run.agent_pid,
        approvals=list(filter(None, open_ids)),
        turn_is_over=run.event.kind == "stop" and state == "waiting for an answer",
    )
    run.markers.put(f"status-{run.session}", state)


def _take_back_typed(run: HookRun) -> None:
    for marker in run.markers.names(f"turn-{run.session}-typed-"):
        run.memory.typed.take_back(run.markers.get(marker))
        run.markers.remove(marker)


def cut_short(run: HookRun, reason: str) -> None:
    if last(run).startswith(("working", "waiting")):
        run.markers.put(f"status-{run.session}", run.memory.status.end(run.session, reason) or "")


def open_request(run: HookRun) -> None:
    """The agent waits for an approval or an answer."""
    from voice_context._agents.hook import checks, prose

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
    failure = checks.as_reason(checks.verdict(run))
    if question or event.is_question_tool:
        report(run, "waiting for an answer", question=question, options=options, reason=failure)
    else:
        report(run, "waiting for approval", question=wish, reason=failure)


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
    """A refusal sends no event."""
    for marker in run.markers.names("approval-"):
        if marker.startswith(f"approval-{run.session}-") or _is_abandoned(run, marker):
            _end_request(run, marker, "closed")


def _is_abandoned(run: HookRun, marker: str) -> bool:
    """For a killed agent whose process was not known."""
    if run.event.kind != "start" or run.markers.age(marker) <= _ABANDONED_SECONDS:
        return False
    status = run.memory.status.get(marker.split("-")[1])
    return not (status and status.is_alive())


def _end_request(run: HookRun, marker: str, outcome: "Literal['done', 'closed']") -> None:
    if id := run.markers.get(marker):
        run.memory.capture.answered(id, outcome=outcome)
        run.markers.put(f"answered-{run.session}", id)
    run.markers.remove(marker)


def _request_marker(run: HookRun) -> str:
    # An agent that does not name its tool calls asks one thing at a time.
    tool_call = run.event.tool_call() if run.agent.names_tool_calls else ""
    return f"approval-{run.session}-{tag(tool_call)}"
