"""What each kind of event does. A module is loaded only by the events that need it."""

import os
import time

from voice_context._agents.hook import approvals, files
from voice_context._agents.hook.scene import Scene

_CLIPBOARD_HINTS = ("copy", "clip", "xsel")
_REBRIEF_SECONDS = 600


def handle(scene: Scene) -> str | None:
    """Record what the event means. The result is a briefing for the agent, if one is due."""
    match scene.event.kind:
        case "start":
            approvals.close(scene, abandoned_too=True)
            scene.markers.sweep()
            return _brief(scene)
        case "prompt":
            return _on_prompt(scene)
        case "permission":
            approvals.ask(scene)
        case "tool":
            _on_tool(scene)
        case "stop":
            from voice_context._agents.hook import replies

            approvals.close(scene)
            files.collect_results(scene)
            replies.record(scene)
        case "compaction":
            scene.markers.put(f"compacted-{scene.session}", scene.event.trigger[:10])
        case "end":
            approvals.close(scene)
    return None


def _on_prompt(scene: Scene) -> str | None:
    from voice_context._agents.hook.replies import is_chat

    scene.begin_turn()
    if scene.excludes():
        scene.note("excluded")
    if is_chat(scene.event.prompt):
        scene.note("chat")
    approvals.close(scene)
    # Gemini has no event after a compaction, and announces only that it may compact. So the
    # next prompt carries the briefing, though not every prompt.
    trigger = scene.markers.get(f"compacted-{scene.session}")
    waited = time.time() - scene.markers.time(f"briefed-{scene.session}")
    if trigger == "manual" or (trigger is not None and waited > _REBRIEF_SECONDS):
        scene.markers.remove(f"compacted-{scene.session}")
        scene.markers.put(f"briefed-{scene.session}")
        return _brief(scene)
    return None


def _on_tool(scene: Scene) -> None:
    event = scene.event
    approvals.answer(scene)
    scene.note("used-tools")  # A failure is worth reporting too.
    # An edit shows only its own file, which is judged by itself.
    if not event.edited() and scene.rules.has_exclusion and not scene.noted("excluded"):
        from voice_context._agents.hook import reading

        if reading.is_excluded(scene):
            scene.note("excluded")
    failed = event.failed()
    for path in [] if failed else event.edited():
        files.written(scene, scene.place(path), event.content)
    if not failed and approvals.names_us(event.tool) and "add_result" in event.tool:
        scene.note("reported")
    if not event.command:
        return
    copies = any(hint in event.command.lower() for hint in _CLIPBOARD_HINTS)
    if copies or any(hint in event.command for hint in (">", "tee", "voice")):
        from voice_context._agents.hook import shell

        steps = shell.steps(event.command)
        if not failed and any("result" in (step.ours() or [])[:3] for step in steps):
            scene.note("reported")
        for step in steps:
            for path in step.outputs:
                place = scene.place(path, step.folder)
                if not failed or files.just_changed(place):  # A later step may be what failed.
                    files.written(scene, place, step.text, by_shell=True)
            if step.copies() and not failed:
                from voice_context._agents.hook import clipboard

                clipboard.record(scene, step)
    files.collect_results(scene)


def _brief(scene: Scene) -> str | None:
    if not os.path.isdir(scene.directory):
        return None
    store = scene.store
    from voice_context._agents.hook.briefing import briefing

    scene.capture.close_missing_drafts()
    return briefing(store)
