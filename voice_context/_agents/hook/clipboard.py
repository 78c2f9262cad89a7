"""Text put on the clipboard is waiting to be pasted."""

from voice_context._agents.hook import files, prose
from voice_context._agents.hook.scene import Scene, key
from voice_context._agents.hook.shell import Step
from voice_context._text import shorten


def record(scene: Scene, step: Step) -> None:
    event, text = scene.event, step.text
    output = "\n".join(event.output()).lower()
    if any(f"{step.program}: {why}" in output for why in ("command not found", "not found")):
        return  # A later step hid its exit status.
    place = scene.place(step.source, step.folder) if step.source else ""
    if place and files.is_draft(scene, place):  # Any other file may be a key.
        text = files.read(place) or ""
    if scene.excludes(event.command, place, text) or files.kept_out(scene, place):
        scene.note("reported")
        return
    if len(text.split()) < 2 and text.isascii() and not text.startswith(("http://", "https://")):
        text = ""  # A lone word is often a password, which no pattern can recognise.
    if text and place:
        what = f"Paste {prose.describe(scene.opening(text), place)[0]} from the clipboard"
    elif text:
        what = f"Paste from the clipboard: {shorten(' '.join(scene.opening(text).split()), 100)}"
    elif event.description:
        what = f"Paste from the clipboard ({shorten(scene.opening(event.description), 100)})"
    else:
        what = "Paste the text that is on the clipboard"
    occasion = event.call_id or scene.turn_began()
    scene.capture.clipboard(what, text or None, key=key(scene.session, occasion, event.command))
