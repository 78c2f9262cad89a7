"""What a tool call showed the agent. Work for others can be read without being written."""

import os
from collections.abc import Iterator

from voice_context._agents.hook.events import strings
from voice_context._agents.hook.scene import Scene

_PATH_CHARS = 1024


def is_excluded(scene: Scene) -> bool:
    return any(map(scene.rules.excludes, _seen(scene)))


def _seen(scene: Scene) -> Iterator[str]:
    event = scene.event
    arguments = strings(event.arguments)
    for text in (*arguments, *event.output()):
        yield text
        # Searches and listings give a path on each line.
        yield from (
            line.removeprefix("./") for line in text.replace(scene.root + os.sep, "").split("\n")
        )
    names = {("", text) for text in arguments}
    if event.command:
        from voice_context._agents.hook.shell import steps

        for step in steps(event.command):
            words = (*step.words, step.source)
            names |= {(step.folder, word.rpartition("=")[2]) for word in words}
    for folder, name in names:
        if 0 < len(name) < _PATH_CHARS and (folder + name).isprintable():
            place = scene.place(name, folder)
            end = "/" if os.path.isdir(place) else ""
            yield from (place + end, scene.relative(place) + end)
