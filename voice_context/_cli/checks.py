"""What `doctor` looks at. Nothing here creates or changes a file."""

import json
import os
import shlex
import shutil
import stat
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from voice_context._agents.hook.events import SUBSCRIPTIONS
from voice_context._agents.hook.failures import recent_failures
from voice_context._agents.setup.agents import AGENTS, Agent
from voice_context._agents.setup.project import hooks_in
from voice_context._errors import VoiceContextError
from voice_context._limits import STALE_SECONDS
from voice_context._locate import JOURNAL_FILE, STATE_FILE
from voice_context._settings import Settings, load_settings
from voice_context._store import health
from voice_context._store.lock import file_lock
from voice_context._store.store import WRITE_LOCK_FILE, Store
from voice_context._times import spoken_age, utc_now

_RECENT = timedelta(days=1)


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    topic: str
    text: str
    fix: str | None = None


def examine(directory: Path, start: Path) -> Iterator[Finding]:
    """Check the state directory, and the hooks of the project that `start` is in."""
    settings = Settings.model_validate({})
    try:
        settings = load_settings(directory, {})
        yield Finding("ok", "settings", "Valid.")
    except VoiceContextError as error:
        yield Finding("FAIL", "settings", str(error), "Correct it: no command runs until then.")
    if os.path.isdir(directory):
        yield from _permissions(directory)
        store = _QuietStore(directory, settings, utc_now)
        try:
            yield from _store(store)
        finally:
            store.close()
        yield _sidecar(directory)
    elif os.path.lexists(directory):
        yield Finding("FAIL", "store", f"{directory} is no directory.", "Name another with --dir.")
    else:
        fix = "Run `voice-context init` in your project, or name the directory with --dir."
        yield Finding("warn", "store", f"{directory} does not exist yet.", fix)
    yield from _hooks(directory, start)
    fix = "Remove that cause. The agent was not held up, but the event was not recorded."
    yield from _recent("hooks", "failure", recent_failures(directory), fix)


class _QuietStore(Store):
    def report(self, message: str, session: str | None = None) -> None:
        """Looking at a problem must not record it as another."""


def _permissions(directory: Path) -> Iterator[Finding]:
    quoted = shlex.quote(str(directory))
    ours = (directory / JOURNAL_FILE, directory / STATE_FILE, directory / WRITE_LOCK_FILE)
    files = [path for path in (*ours, *directory.glob("sidecar*")) if os.path.exists(path)]
    usable = os.R_OK | os.W_OK
    if not os.access(directory, usable | os.X_OK) or not all(os.access(f, usable) for f in files):
        fix = f"Run as its owner, or: chmod -R u+rwX {quoted}"
        yield Finding("FAIL", "permissions", "You cannot read and write all of the state.", fix)
    elif os.name == "posix" and _is_exposed(directory, files):
        text = "Other users can read or change the state."
        yield Finding("FAIL", "permissions", text, f"chmod 700 {quoted}")
    else:
        text = "Private to you." if os.name == "posix" else "You can read and write the state."
        yield Finding("ok", "permissions", text)


def _is_exposed(directory: Path, files: list[Path]) -> bool:
    mode = directory.stat().st_mode
    if mode & (stat.S_IWGRP | stat.S_IWOTH) and mode & (stat.S_IXGRP | stat.S_IXOTH):
        return True
    secret = [path for path in files if path.suffix in (".json", ".sqlite3")]
    return bool(mode & 0o011) and any(path.stat().st_mode & 0o066 for path in secret)


def _store(store: Store) -> Iterator[Finding]:
    restore = (
        f"Stop what uses it, move {JOURNAL_FILE}* aside, and restore a backup or import an export."
    )
    try:
        found = health.inspect(store)
    except VoiceContextError as error:
        yield Finding("FAIL", "store", str(error))  # The message has the remedy.
        return
    if found.damage:
        yield Finding("FAIL", "store", f"The journal is damaged: {found.damage}", restore)
        return
    count = f"{found.records:,} record{'' if found.records == 1 else 's'}"
    yield Finding("ok", "store", f"{count} in {store.directory}.")
    if found.index_problem:
        yield Finding("FAIL", "index", found.index_problem, "Run `voice-context doctor --repair`.")
    else:
        yield Finding("ok", "index", "In step with the journal.")
    window = store.window()
    if window.problem:
        yield Finding("FAIL", "state file", window.problem)
    if window.paused:
        text = "Nothing is injected and no talk is recorded."
        yield Finding("warn", "paused", text, "Run `voice-context resume`.")
    if window.pending and (utc_now() - window.pending.at).total_seconds() >= STALE_SECONDS:
        fix = "If it is over, run `voice-context done` or `voice-context cancel`."
        yield Finding("warn", "pending", f"The action was set {_ago(window.pending.at)}.", fix)
    for topic, at in (("last write", found.last_write), ("last delivery", found.last_delivery)):
        yield Finding("ok", topic, f"{_ago(at).capitalize()}." if at else "None yet.")
    fix = "If it goes on, remove that cause. `voice-context watch` shows each as it happens."
    yield from _recent("problems", "problem", found.problems, fix)


def _sidecar(directory: Path) -> Finding:
    from voice_context._sidecar.files import ANNOUNCEMENT_FILE, LOCK_FILE

    announcement = directory / ANNOUNCEMENT_FILE
    if not _is_held(directory / LOCK_FILE):
        if not os.path.exists(announcement):
            return Finding("ok", "sidecar", "Not running. Only the relay and the page need it.")
        text = f"Not running, but {ANNOUNCEMENT_FILE} still sends clients to it."
        return Finding("warn", "sidecar", text, "Run `voice-context serve`, or delete that file.")
    try:
        pid = int(json.loads(announcement.read_bytes())["pid"])
    except (OSError, ValueError, LookupError, TypeError):
        text = f"Running, but clients cannot find it: {ANNOUNCEMENT_FILE} is missing or damaged."
        return Finding("warn", "sidecar", text, "Unless it is just starting, restart it.")
    return Finding("ok", "sidecar", f"Running as process {pid}.")


def _is_held(lock: Path) -> bool:
    # The lock tells the truth where a process id, which is used again, may not.
    if not os.path.exists(lock):
        return False
    try:
        with file_lock(lock, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _hooks(directory: Path, start: Path) -> Iterator[Finding]:
    for root in (start, *start.parents):
        findings = [
            finding
            for agent in AGENTS
            for name in agent.hook_files
            if (finding := _hook_file(agent, root, name, directory))
        ]
        if findings:
            yield from findings
            return
        if os.path.exists(root / ".git"):
            break
    text = "None in this project, so nothing is recorded unless an agent remembers to."
    yield Finding("warn", "hooks", text, "Run `voice-context init` in the project's folder.")


def _hook_file(agent: Agent, root: Path, name: str, directory: Path) -> Finding | None:
    try:
        hooks = hooks_in(root / name)
    except (OSError, ValueError, RecursionError) as error:
        return Finding("FAIL", "hooks", f"Cannot read {root / name}: {error}.", "Fix that file.")
    if not hooks:
        return None
    local = " --local" if name != agent.hook_files[0] else ""
    again = f"Run `voice-context init --{agent.name}{local}` in {root}."
    for target in (hook.target for hook in hooks):
        if not shutil.which(target.program[0]):
            text = f"{agent.title} runs {target.program[0]}, which is gone or not executable."
            return Finding("FAIL", "hooks", text, again)
        if os.path.realpath(target.root) != os.path.realpath(root):
            return Finding("FAIL", "hooks", f"{agent.title} is set up for {target.root}.", again)
        if os.path.realpath(target.directory) != os.path.realpath(directory):
            fix = f"Check that one with --dir {shlex.quote(str(target.directory))}"
            return Finding("warn", "hooks", f"{agent.title} writes to another directory.", fix)
    if missing := sorted(SUBSCRIPTIONS[agent.name].keys() - {hook.event for hook in hooks}):
        return Finding("warn", "hooks", f"{agent.title} lacks {', '.join(missing)}.", again)
    return Finding("ok", "hooks", f"Installed for {agent.title} in {name}.")


def _recent(
    topic: str, noun: str, events: Sequence[tuple[datetime, str]], fix: str
) -> Iterator[Finding]:
    if recent := [event for event in events if utc_now() - event[0] < _RECENT]:
        at, message = max(recent)
        yield Finding("warn", topic, f"The last {noun} was {_ago(at)}: {message}", fix)


def _ago(at: datetime) -> str:
    return spoken_age((utc_now() - at).total_seconds())
