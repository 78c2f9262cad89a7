"""A turn's two ends: what the person typed, and what the agent replied."""

import time

from voice_context._agents.hook import checks, prose, status
from voice_context._agents.hook.run import HookRun, key
from voice_context._base.text import is_question


def begin(run: HookRun) -> None:
    run.begin_turn()
    if excluded := run.excludes():
        run.mark("excluded")
    status.close_requests(run)
    if run.event.is_notice:  # The person's request stands, and the reply tells what came of it.
        run.mark("asked")
        checks.outdate_passes(run)
        status.report(run, "working")
        return
    checks.begin_request(run)
    status.report(run, "working", request="" if excluded else _keep_prompt(run))


def _keep_prompt(run: HookRun) -> str:
    memory, before = run.memory, run.memory.status.get(run.session)
    text = memory.typed.cleaned(run.event.typed or "", before.question if before else None)
    is_kept = _keep(run, text, "typed to")
    if not prose.is_pleasantry(text):
        run.mark("asked")
        if is_kept and is_question(text):  # Not by a loop, which asks the same every time.
            run.mark("questioned")
    return text


def keep_answers(run: HookRun) -> None:
    """Each with its question, or "Postgres" would be found by nothing else and mean nothing."""
    for question, answer in run.event.answers():
        if not (run.marked("withheld") or run.excludes(question, answer)):
            typed = run.memory.typed
            text = f"{typed.cleaned(question, None)} — {typed.cleaned(answer, question)}"
            _keep(run, text, "answer to")


def _keep(run: HookRun, text: str, how: str) -> bool:
    """With a marker, in case the turn proves to be excluded work."""
    if turn := run.memory.typed.add(run.session, text, f"{how} {run.agent.title}"):
        run.markers.put(f"turn-{run.session}-typed-{turn.id}", turn.id)
    return turn is not None


def end(run: HookRun) -> None:
    """The state that the closing reply leaves, and the reply as a result if it is one."""
    whole = run.event.reply
    if run.marked("withheld") or run.excludes(whole):
        run.mark("excluded")
        status.report(run, "finished")
        return
    reply = run.memory.masked(whole[:1_000_000])
    if run.agent.narrates and run.marked("used-tools"):
        reply = prose.last_message(reply)
    if prose.is_limit_notice(reply):
        status.report(run, "stopped", reason=reply)
        return
    said, question, options = prose.reply_parts(reply)
    check = checks.verdict(run)
    failure = checks.as_reason(check)
    if ((failure and run.marked("acted")) or _is_news(run, said)) and not run.marked("reported"):
        # Without a prompt to tell turns apart, only the newest result can show a repeat.
        began = run.turn_began()
        run.memory.capture.reply(
            prose.subject(said, check),
            whole,
            key=key(run.session, began or time.time(), whole),
            new_work=bool(began) and (run.marked("edited") or run.marked("questioned")),
        )
    if question and (options or not prose.only_offers_more(question)):
        status.report(
            run, "waiting for an answer", question=question, options=options, reason=failure
        )
    elif run.event.awaits_subagents:
        status.report(run, "working")
    else:
        status.report(run, "finished", reason=failure)


def _is_news(run: HookRun, said: list[str]) -> bool:
    if said and run.marked("questioned"):
        return True  # Even "No, nothing."
    is_due = run.marked("asked") or run.marked("acted")
    return prose.tells_of_work(said, is_due=is_due, looked=run.marked("used-tools"))
