"""Files that the agent wrote: prose becomes a draft, and a delivered answer a result."""

import os
import time

from voice_context import _limits
from voice_context._agents.hook.markers import tag
from voice_context._agents.hook.scene import Scene, inside, key

_RECENT_SECONDS = 300
_RESULTS_AT_ONCE = 20


def written(scene: Scene, place: str, content: str, *, by_shell: bool = False) -> None:
    """`content` is what the event says was written, for a file that is already gone."""
    path = scene.relative(place)
    if not by_shell:
        scene.note("edited")
    if scene.rules.is_result(path):
        _result(scene, place, read(place) or content)
    elif scene.excludes(place, path):
        scene.note("reported")  # The closing reply would describe it.
        if scene.rules.is_draft(path):
            _keep_out(scene, place)
    # A program's redirected output is generated, whatever its name.
    elif (content or not by_shell) and is_draft(scene, place):
        text = read(place)
        _draft(scene, place, content if text is None and not by_shell else text or "")


def is_draft(scene: Scene, place: str) -> bool:
    state = os.path.realpath(scene.directory)
    ours = inside(place, state) and not inside(scene.root, state)
    return not ours and scene.rules.is_draft(scene.relative(place))


def kept_out(scene: Scene, place: str) -> bool:
    return scene.markers.has(f"excluded-{tag(scene.session, place)}")


def _keep_out(scene: Scene, place: str) -> None:
    # A follow-up such as "make it shorter" matches no pattern, yet is the same work.
    scene.markers.put(f"excluded-{tag(scene.session, place)}", essential=True)


def read(place: str) -> str | None:
    """None if there is no such file, and empty if it is not text."""
    from voice_context._text import decode

    if not os.path.isfile(place):  # Opening a pipe would wait for ever.
        return None
    try:
        with open(place, "rb") as file:
            data = file.read(_limits.DRAFT_FILE_BYTES)
    except FileNotFoundError:
        return None
    text = decode(data, partial=len(data) == _limits.DRAFT_FILE_BYTES).rstrip("\0\x1a")
    return "" if text.count("\0") > 1 + len(text) // 1000 else text


def _draft(scene: Scene, place: str, text: str) -> None:
    from voice_context._agents.hook import prose

    if scene.excludes(text) or kept_out(scene, place):
        scene.note("reported")
        _keep_out(scene, place)
    elif text.strip() and not prose.is_generated(text):
        from pathlib import Path

        name, summary = prose.describe(scene.opening(text), place)
        scene.capture.draft(Path(place), scene.shown(place), name, summary, text)


def _result(scene: Scene, place: str, text: str) -> None:
    from voice_context._agents.hook import prose, replies

    if not text.strip():
        return
    scene.note("reported")
    if _is_known(scene, place, text):
        return
    excluded = scene.excludes(place, scene.relative(place), text)
    if not excluded and not replies.is_idle(text):
        task = os.path.splitext(os.path.basename(place))[0]
        subject = replies.subject(scene.opening(text)) or prose.spoken_name(place)
        occasion = _changed(place) or scene.turn_began()
        scene.capture.result(subject, text, task_id=task, key=key(place, text, occasion))
        scene.note("reported")  # The state directory may be new.
    scene.markers.put(f"result-{tag(place)}", tag(text), essential=excluded)


def _is_known(scene: Scene, place: str, text: str) -> bool:
    """Only the file's last text counts: a return to an earlier one is news."""
    return scene.markers.get(f"result-{tag(place)}") == tag(text)


def collect_results(scene: Scene) -> None:
    """Look for answers that some program wrote, as no event names those."""
    since = min(time.time() - _RECENT_SECONDS, scene.turn_began() or time.time())
    found = sorted({(_changed(place), place) for place in _candidates(scene)})
    for changed, name in found[-_RESULTS_AT_ONCE:]:
        place = os.path.realpath(name)
        if changed < since or not scene.rules.is_result(scene.relative(place)):
            continue
        text = read(place) or ""
        if not _is_known(scene, place, text):
            _result(scene, place, text)


def _candidates(scene: Scene) -> list[str]:
    places: list[str] = []
    for pattern in scene.rules.result_globs:
        pattern += "*" if pattern.endswith("/") else ""
        fixed = os.path.dirname(pattern.replace("?", "*").replace("[", "*").partition("*")[0])
        wild = pattern[len(fixed) :].lstrip("/")
        homes = {os.path.join(base, fixed.lstrip("/")) for base in (scene.root, scene.cwd)}
        for folder in filter(os.path.isdir, homes | {os.path.join(scene.root, fixed)} - {"/"}):
            # A folder may hold thousands, so in mid-turn only a change to it is worth a look.
            marker, version = f"folder-{tag(folder, wild)}", str(_changed(folder))
            if scene.event.kind == "stop" or scene.markers.get(marker) != version:
                from glob import glob

                scene.markers.put(marker, version)
                home = os.path.realpath(folder)
                names = glob(wild, root_dir=home, recursive=True)
                places += [os.path.join(home, name) for name in names]
    return places


def just_changed(place: str) -> bool:
    return time.time() - _changed(place) < _RECENT_SECONDS


def _changed(place: str) -> float:
    try:
        return os.stat(place).st_mtime
    except OSError:
        return 0
