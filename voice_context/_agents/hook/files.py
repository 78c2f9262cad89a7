"""What the agent wrote or copied: prose is a draft, an answer a result, and a copy a paste."""

import os
import time

from voice_context._agents.hook.run import HookRun, changed_at, inside, key, tag
from voice_context._agents.hook.shell import Step
from voice_context._base import limits
from voice_context._base.globs import matches
from voice_context._base.secret_files import is_secret_file

_DEFAULT_GLOBS = {
    "draft_globs": ["*.md", "*.mdx", "*.markdown", "*.txt", "*.rst", "*.adoc", "*.org", "*.eml"],
    "result_globs": ["results/task-*.txt"],
    "ignore_globs": [],
}
_NOT_PROSE = """
    node_modules/ vendor/ site-packages/ venv/ *.egg-info/ *.dist-info/ build/ _build/ dist/
    target/ coverage/ generated/ *.generated.* logs/ log.txt *.log.* *-log.txt *_log.txt
    fixtures/ testdata/ __snapshots__/ requirements*.txt *requirements.txt requirements/*.txt
    constraints*.txt cmakelists.txt robots.txt llms*.txt runtime.txt version.txt
    license license.* licence.* copying.* notice.txt changelog.*
    claude.md claude.local.md agents.md agents.override.md gemini.md skill.md memory.md
    results/*.txt pending-questions.md
"""
# They bear the project's name, and nobody sends them. A pattern can ask for one by name.
_ABOUT_THE_PROJECT = "readme.* readme_*.* contributing.* code_of_conduct.* /security.* /authors.*"
_RECENT_SECONDS = 300
_RESULTS_AT_ONCE = 20


def record_edits(run: HookRun) -> None:
    for path in run.event.edited():
        _written(run, run.place(path), run.event.content, by_shell=False)


def record_command(run: HookRun) -> None:
    failed = run.event.failed
    for step in run.event.steps:
        for path in step.outputs:
            place = run.place(path, step.folder)
            # A later step may be what failed.
            if not failed or time.time() - changed_at(place) < _RECENT_SECONDS:
                _written(run, place, step.text, by_shell=True)
        if step.copies() and not failed:
            _copied(run, step)
    collect_results(run)


def _written(run: HookRun, place: str, content: str, *, by_shell: bool) -> None:
    """`content` is what the event says was written, for a file that is already gone."""
    if _is_result(run, place):
        if (text := _read(place) or content).strip():
            run.mark("reported")
            _result(run, place, text)
    elif run.excludes(place, run.relative(place)):
        run.mark("withheld")  # The closing reply would describe it.
        if _is_draft(run, place):
            _keep_out(run, place)
    # A program's redirected output is generated, whatever its name.
    elif (content or not by_shell) and _is_draft(run, place):
        is_gone = not os.path.isfile(place)
        _draft(run, place, content if is_gone and not by_shell else _read(place))


def _read(place: str) -> str:
    """Empty if there is no such file, or it is not text."""
    from voice_context._base.text import decode

    if not os.path.isfile(place):  # Opening a pipe would wait for ever.
        return ""
    try:
        with open(place, "rb") as file:
            text = decode(file.read(limits.DRAFT_FILE_BYTES)).rstrip("\0\x1a")
    except FileNotFoundError:
        return ""
    return "" if text.count("\0") > 1 + len(text) // 1000 else text


def _draft(run: HookRun, place: str, text: str) -> None:
    from voice_context._agents.hook import prose

    if run.excludes(text) or _is_kept_out(run, place):
        run.mark("withheld")
        _keep_out(run, place)
    elif text.strip() and not prose.is_generated(text):
        from pathlib import Path

        name, summary = prose.describe(run.opening(text), place)
        run.memory.capture.draft(Path(place), run.shown(place), name, summary, text)


def _keep_out(run: HookRun, place: str) -> None:
    # A follow-up such as "make it shorter" matches no pattern, yet is the same work.
    run.markers.put(f"excluded-{tag(run.session, place)}", essential=True)


def _is_kept_out(run: HookRun, place: str) -> bool:
    return run.markers.has(f"excluded-{tag(run.session, place)}")


def _copied(run: HookRun, step: Step) -> None:
    """Text put on the clipboard is waiting to be pasted."""
    from voice_context._agents.hook import prose

    event, text = run.event, step.text
    output = "\n".join(event.output()).strip()
    if any(f"{step.program}: {why}" in output for why in ("command not found", "not found")):
        return  # A later step hid its exit status.
    if not event.succeeded and output not in event.command:
        return  # With no status to go by: a copy that works prints nothing.
    place = run.place(step.source, step.folder) if step.source else ""
    if place and _is_draft(run, place):  # Any other file may be a key.
        text = _read(place)
    if run.excludes(event.command, place, text) or _is_kept_out(run, place):
        run.mark("withheld")
        return
    if len(text.split()) < 2 and text.isascii() and not text.startswith(("http://", "https://")):
        text = ""  # A lone word is often a password, which no pattern can recognise.
    what = prose.paste_request(run.opening(text), place, run.opening(event.description))
    occasion = event.tool_call_id or run.turn_began()
    run.memory.capture.clipboard(what, text or None, key=key(run.session, occasion, event.command))


def _result(run: HookRun, place: str, text: str) -> None:
    # Only the file's last text counts: a return to an earlier one is news.
    marker = f"result-{tag(place)}"
    if not text.strip() or run.markers.get(marker) == tag(text):
        return
    from voice_context._agents.hook import prose

    excluded = run.excludes(place, run.relative(place), text)
    if excluded:
        run.mark("withheld")
    elif not prose.is_idle(text):
        task = os.path.splitext(os.path.basename(place))[0]
        subject = prose.subject(prose.statements(run.opening(text))) or prose.spoken_name(place)
        occasion = changed_at(place) or run.turn_began()
        run.memory.capture.result(subject, text, task_id=task, key=key(place, text, occasion))
    run.mark("reported")  # Only now is there sure to be a state directory.
    run.markers.put(marker, tag(text), essential=excluded)


def collect_results(run: HookRun) -> None:
    """Look for answers that some program wrote, as no event names those."""
    since = min(time.time() - _RECENT_SECONDS, run.turn_began() or time.time())
    found = sorted({(changed_at(place), place) for place in _candidates(run)})
    for changed, name in found[-_RESULTS_AT_ONCE:]:
        place = os.path.realpath(name)
        if changed >= since and _is_result(run, place):
            _result(run, place, _read(place))


def _candidates(run: HookRun) -> list[str]:
    """Unlike `_matches`, only from the root and the working directory, and letter case counts."""
    places: list[str] = []
    for pattern in _globs(run, "result_globs"):
        pattern += "*" if pattern.endswith("/") else ""
        fixed = os.path.dirname(pattern.replace("?", "*").replace("[", "*").partition("*")[0])
        wild = pattern[len(fixed) :].lstrip("/")
        homes = {os.path.join(base, fixed.lstrip("/")) for base in (run.root, run.cwd)}
        for folder in filter(os.path.isdir, homes | {os.path.join(run.root, fixed)} - {"/"}):
            # A folder may hold thousands, so in mid-turn only a change to it is worth a look.
            marker, version = f"folder-{tag(folder, wild)}", str(changed_at(folder))
            if run.event.kind == "stop" or run.markers.get(marker) != version:
                from glob import glob

                run.markers.put(marker, version)
                home = os.path.realpath(folder)
                names = glob(wild, root_dir=home, recursive=True)
                places += [os.path.join(home, name) for name in names]
    return places


def _is_draft(run: HookRun, place: str) -> bool:
    path, globs = run.relative(place), _globs(run, "draft_globs")
    state = os.path.realpath(run.directory)
    if not matches(path, globs) or (inside(place, state) and not inside(run.root, state)):
        return False
    # A folder named like a draft (example.org/) says nothing about the files in it.
    if globs == _DEFAULT_GLOBS["draft_globs"] and not matches(os.path.basename(path), globs):
        return False
    # What is hidden belongs to tools, unless a pattern asks for it by name.
    asked = [glob for glob in globs if "/." in f"/{glob.removeprefix('./')}"]
    if "/." in f"/{path}" and not matches(path, asked):
        return False
    named = [glob for glob in globs if os.path.basename(glob)[:1].isalpha()]
    if matches(path, _ABOUT_THE_PROJECT.split()) and not matches(path, named):
        return False
    return not _is_barred(run, path) and not matches(path, _NOT_PROSE.split())


def _is_result(run: HookRun, place: str) -> bool:
    path = run.relative(place)
    return matches(path, _globs(run, "result_globs")) and not _is_barred(run, path)


def _is_barred(run: HookRun, path: str) -> bool:
    return is_secret_file(path) or matches(path, _globs(run, "ignore_globs"))


def _globs(run: HookRun, setting: str) -> list[str]:
    if (globs := run.settings.get(setting)) is None:
        globs = _DEFAULT_GLOBS[setting]
    return [os.path.expanduser(glob.strip()) for glob in globs if glob.strip()]
